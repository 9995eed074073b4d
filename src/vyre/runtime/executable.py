"""A kernel that a device has compiled."""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vyre.guards import Guard
from vyre.runtime.listing import Listing
from vyre.runtime.variant import Variant


class Executable(ABC):
    """A variant, compiled. It must stay usable for as long as a queued step refers to it."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant

    @abstractmethod
    def listing(self) -> Listing:
        """What `kernel.inspect` shows of this code."""

    def shortcut(
        self,
        constants: Mapping[int, Any],
        guards: Sequence[Guard],
        launches: ctypes.c_int64,
        fallback: Callable[..., None],
    ) -> Callable[..., None]:
        """Optionally, a quicker `fallback(grid, *args)` for launches on host arrays.

        It passes on every call that it does not recognise, and counts the others in `launches`.
        `constants` are the compile-time arguments, by position in `args`.
        """
        return fallback
