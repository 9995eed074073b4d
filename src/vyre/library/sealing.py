"""Programs that are quicker to call, because nothing that they capture ever changes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from vyre.api.program import program


def sealed(function: Callable[..., Any]) -> Any:
    """A program whose repeated calls do not test the names that it and its kernels capture.

    That makes a call quicker. Use it only where those names never change.
    """
    made = program(function)
    made._staged.is_sealed = True
    return made
