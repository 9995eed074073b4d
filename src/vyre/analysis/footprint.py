"""Which elements of its arrays each invocation of a kernel touches."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, TypeAlias

from vyre.analysis.effects import constant_range, is_slow
from vyre.immutable import immutable
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Region, Value
from vyre.ir.ops import Effect

# For each axis of an array, an axis of the grid (or None) and a constant that is added to its id.
# The whole is None if some index is anything else.
Index: TypeAlias = tuple[tuple[int | None, int], ...] | None

_UNKNOWN_TRIPS = 16
_SLOW_COST = 8


class Touch(NamedTuple):
    """One kind of access to the array at a position among the kernel's parameters."""

    position: int
    place: Index
    writes: bool
    atomic: bool
    # Whether every invocation makes it.
    certain: bool

    @property
    def reads(self) -> bool:
        return self.atomic or not self.writes


@immutable
class Footprint:
    touches: tuple[Touch, ...]
    size: int
    # Roughly how many operations an invocation runs.
    work: float
    local_bytes: int
    # Whether its invocations wait for each other, share memory or print.
    is_collective: bool
    prints: bool


def _term(value: Value) -> tuple[int | None, int] | None:
    """Any wrapping on the way is undone, if the sum is an index that is in range."""
    offset = 0
    while not isinstance(value, Const):
        op = value.op
        if op is None or not (value.scalar.is_integer and value.scalar.bits >= 32):
            return None
        if op.code is ops.GLOBAL_ID:
            return (op.attr, offset) if abs(offset) < 1 << 30 else None
        a, b = (op.args[0], op.args[-1]) if op.args else (None, None)
        if op.code is ops.ADD and isinstance(a, Const):
            a, b = b, a
        if a and op.code in (ops.ADD, ops.SUB) and isinstance(b, Const):
            value, offset = a, offset + (b.value if op.code is ops.ADD else -b.value)
        elif (
            a
            and op.code is ops.CAST
            and (a.made_by(ops.GLOBAL_ID) or a.scalar.bits == value.scalar.bits)
        ):
            value = a
        else:
            return None
    return (
        (None, offset + value.value)
        if value.scalar.min <= offset + value.value <= value.scalar.max
        else None
    )


@lru_cache(maxsize=4096)
def footprint(kernel: Kernel) -> Footprint:
    positions = {param: position for position, param in enumerate(kernel.params)}
    touches: dict[Touch, None] = {}

    def scan(region: Region, certain: bool) -> float:
        work = 0.0
        for op in region.ops:
            trips = constant_range(op) if op.is_loop else range(1)
            repeats = _UNKNOWN_TRIPS if trips is None else len(trips[: 1 << 20])
            work += (_SLOW_COST if is_slow(op) else 1) + repeats * sum(
                scan(r, False) for r in op.regions
            )
            if op.code.effect not in (Effect.READ, Effect.WRITE):
                continue
            terms = [term for index in op.indices if (term := _term(index))]
            index = tuple(terms) if len(terms) == len(op.indices) and op.span == 1 else None
            if op.args[0] in positions:
                writes, plain = op.code.effect is Effect.WRITE, op.code in (ops.LOAD, ops.STORE)
                place = index if plain else None
                touch = Touch(positions[op.args[0]], place, writes, writes and not plain, certain)
                touches[touch] = None
        return work

    work, operations = scan(kernel.body, True), list(kernel.body.walk())
    prints = any(op.code is ops.PRINT for op in operations)
    collective = any(
        op.code.effect is Effect.COLLECTIVE or op.code is ops.SHARED for op in operations
    )
    local = sum(op.result.array.nbytes for op in operations if op.code is ops.LOCAL)
    return Footprint(tuple(touches), len(operations), work, local, collective or prints, prints)


def own_element(rank: int) -> Index:
    """The index `[i, j, ...]`."""
    return tuple((axis, 0) for axis in range(rank))
