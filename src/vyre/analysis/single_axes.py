"""The axes of a grid along which a kernel can have only one invocation.

Along an axis that it never reads, every invocation would do the same work. Along one that changes
the value of a store and not its place, they would race.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from vyre.analysis.effects import constant_range
from vyre.errors import ArgumentError, Code
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.ops import Effect

# An axis on which a value depends. None means that it may depend on any.
_Source = int | None


def axes_read(kernel: Kernel) -> set[int]:
    """With one axis an atomic counts too, since invocations can take numbers from a counter."""
    every = range(kernel.grid_rank)
    if kernel.grid_rank == 1 and kernel.uses(ops.ATOMIC, ops.ATOMIC_CAS):
        return {0}
    told = {ops.GROUP_ID: every, ops.LOCAL_ID: every[-1:]}
    return {
        axis
        for op in kernel.body.walk()
        for axis in ([op.attr] if op.code is ops.GLOBAL_ID else told.get(op.code, ()))
    }


class _Sources:
    def __init__(self, kernel: Kernel) -> None:
        self._found: dict[Value, set[_Source]] = {}
        self._follow(kernel.body)

    def of(self, values: Iterable[Value]) -> set[_Source]:
        return {source for value in values for source in self._found.get(value, ())}

    def _follow(self, region: Region) -> None:
        for op in region.ops:
            found = self.of(op.args)
            if op.code is ops.GLOBAL_ID:
                found = {op.attr}
            elif op.is_loop or op.code.effect in (Effect.WRITE, Effect.ALLOCATE):
                found = {None}
            if op.is_loop:
                self._found |= dict.fromkeys(op.carried, found)
            if op.code is ops.FOR:
                self._found[op.body.params[0]] = self.of(op.args[:3])
            for inner in op.regions:
                self._follow(inner)
            for k, result in enumerate(op.results):
                arms = op.regions if op.code is ops.IF else ()
                self._found[result] = found | self.of(arm.yields[k] for arm in arms)


def _certain_stores(region: Region) -> Iterator[Op]:
    for op in region.ops:
        if op.code is ops.EXIT:
            return
        if op.code is ops.STORE and op.args[0].array.is_argument:
            yield op
        elif constant_range(op):
            yield from _certain_stores(op.body)


def _reloads(store: Op) -> bool:
    """Whether it is like `a[0] = a[0] + 1`."""
    step = store.stored[0].made_by(ops.ADD, ops.SUB)
    loads = (arg.made_by(ops.LOAD) for arg in step.args) if step else ()
    return any(load and load.args == store.args[:-1] for load in loads)


def single_axes(kernel: Kernel) -> dict[int, Op | None]:
    """For a kernel without calls. Each axis comes with the store that would race, if it is read."""
    read = axes_read(kernel)
    found: dict[int, Op | None] = {k: None for k in range(kernel.grid_rank) if k not in read}
    # A quiet store may be dropped, and in a workgroup values pass between invocations.
    if kernel.workgroup is None and kernel.checks == "fault":
        sources = _Sources(kernel)
        for store in _certain_stores(kernel.body):
            place, value = sources.of(store.indices), sources.of(store.stored)
            for axis in read - place if None not in place else ():
                if axis in value or _reloads(store):
                    found.setdefault(axis, store)
    return found


def why_single(single: Mapping[int, Op | None], axis: int, name: str) -> tuple[str, str]:
    """The message and the fix."""
    if store := single[axis]:
        array = store.args[0].name or "an array"
        message = f"invocations along axis {axis} store different values in one element of {array}"
        return message, f"index it by vy.global_id({axis}), or combine them with += or an atomic."
    fix = (
        f"use vy.global_id({axis}) in it, or give that axis the size 1. "
        "A grid counts invocations, not blocks and threads."
    )
    return f"{name} never reads axis {axis} of its grid, so would do the same work again", fix


def check_axes(single: Mapping[int, Op | None], grid: Sequence[int], name: str) -> None:
    for axis, store in single.items():
        if grid[axis] > 1 and all(grid):
            place = store.location if store else None
            raise ArgumentError(Code.BAD_GRID, *why_single(single, axis, name), place)
