"""A kernel as a device compiles it: for particular types, layouts and aliases."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vyre.analysis.collectives import check_collectives
from vyre.analysis.single_axes import single_axes
from vyre.errors import Location
from vyre.ir import ops
from vyre.ir.limits import check_size
from vyre.ir.nodes import Kernel, Op, Value
from vyre.ir.printer import to_placed_text
from vyre.ir.types import ArrayType
from vyre.passes.aliases import merge_aliases
from vyre.passes.inline import inline_calls

# The disk cache keeps a library kernel's canonical text, as printing it is slower than loading it.
known_texts: WeakKeyDictionary[Kernel, str] = WeakKeyDictionary()


def _locations(kernel: Kernel) -> dict[Location, int]:
    found = dict.fromkeys(op.location for op in kernel.body.walk() if op.location)
    return {location: number for number, location in enumerate(found)}


def canonical_text(kernel: Kernel) -> str:
    """Of an inlined kernel, whatever its name and its place in its file."""
    numbers = _locations(kernel)
    return to_placed_text(replace(kernel, name=""), lambda place: f" @{numbers[place]}")


class Summary(NamedTuple):
    """All that must be known of a kernel to load its compiled code. Sets hold names."""

    params: tuple[Value, ...]  # For their names and types only.
    operations: frozenset[str]
    types: frozenset[str]
    atomic_types: frozenset[str]
    atomic_positions: tuple[int, ...]  # Of the parameters that are updated atomically.
    shared_bytes: int
    local_bytes: int

    @staticmethod
    def of(kernel: Kernel) -> Summary:
        operations, params = list(kernel.body.walk()), kernel.params
        types = {value.type for op in operations for value in op.args + op.results}
        types.update(param.type for param in params)
        atomics = [op for op in operations if op.code in (ops.ATOMIC, ops.ATOMIC_CAS)]
        updated = {op.args[0] for op in atomics}
        return Summary(
            params,
            frozenset(op.code.name for op in operations),
            frozenset((t.element if isinstance(t, ArrayType) else t).name for t in types),
            frozenset(op.result.scalar.name for op in atomics),
            tuple(k for k, param in enumerate(params) if param in updated),
            sum(op.result.array.nbytes for op in operations if op.code is ops.SHARED),
            sum(op.result.array.nbytes for op in operations if op.code is ops.LOCAL),
        )


class Variant:
    """`contiguous` holds the positions of the arrays whose last axis has no gaps.

    `aliases` maps a position to an earlier one that receives the same view.

    `planes` has the arrays that are one part of each element of another array, with that one's
    dtype and the part's offset. A shortcut is given the other array. Compiled code ignores this.
    """

    def __init__(
        self,
        kernel: Kernel,
        contiguous: frozenset[int],
        aliases: Mapping[int, int],
        planes: Mapping[int, tuple[np.dtype[Any], int]] | None = None,
    ) -> None:
        check_size(kernel.body)
        self.kernel = kernel
        self.inlined = inline_calls(kernel)
        if aliases:
            self.kernel = self.inlined = merge_aliases(self.inlined, aliases)
        check_collectives(self.inlined)
        self.contiguous = contiguous
        self.aliases = aliases
        self._planes = planes or {}

    def __getstate__(self) -> dict[str, Any]:
        """One from the disk cache can be loaded without a look at its IR."""
        state = vars(self) | {"digest": self.digest, "summary": self.summary}
        return {name: state[name] for name in state if name not in ("locations", "single_axes")}

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self.inlined)

    @cached_property
    def locations(self) -> dict[Location, int]:
        """Compiled code names source lines by these numbers, so a kernel can move in its file."""
        return _locations(self.inlined)

    @cached_property
    def single_axes(self) -> dict[int, Op | None]:
        return single_axes(self.inlined)

    @cached_property
    def digest(self) -> str:
        """Equal for variants that compile to the same code."""
        text = known_texts.get(self.inlined) or canonical_text(self.inlined)
        return hashlib.sha256(f"{sorted(self.contiguous)}\n{text}".encode()).hexdigest()
