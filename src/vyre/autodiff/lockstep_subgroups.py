"""Subgroup operations, as views and gathers along the grid's last axis."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.array import primitives as p
from vyre.array.nodes import Const, Value
from vyre.array.views import IndexMap, positions
from vyre.autodiff.lockstep_lanes import Held, Lanes
from vyre.autodiff.lockstep_memory import Memory
from vyre.ir import ops
from vyre.ir.ops import SUBGROUP_SIZE, OpCode
from vyre.ir.types import I64, U32


def across_subgroups(memory: Memory, code: OpCode, args: Sequence[Value]) -> Value:
    """A subgroup takes a branch as a whole, so no mask is needed."""
    b = memory.lanes
    x, (*rows, id) = b.spread(args[0]), b.ids
    if code in ops.SUBGROUP_REDUCTIONS:
        return _total(b, ops.SUBGROUP_REDUCTIONS[code].name, x)
    one, first = Const(U32, 1), b.value(id - id % SUBGROUP_SIZE, I64)
    own_bit = b.map("shl", one, b.value(id % SUBGROUP_SIZE, U32))
    if code is ops.SUBGROUP_SHUFFLE:
        lane = b.cast(b.map("and", args[1], Const(U32, SUBGROUP_SIZE - 1)), I64)
        return b.emit(p.GATHER, x, *(b.value(i, I64) for i in rows), b.map("add", first, lane))
    votes = _total(b, "or", b.spread(b.select(args[-1], own_bit, Const(U32, 0))))
    if code is ops.SUBGROUP_BALLOT:
        return votes
    ahead = b.map("popcount", b.map("and", votes, b.map("sub", own_bit, one)))
    place: list[Held] = [*rows, b.map("add", first, b.cast(ahead, I64))]
    zeros = b.spread(Const(x.element, 0))
    return memory.store(zeros, place, x, args[1], is_owned=True)


def _total(b: Lanes, name: str, x: Value) -> Value:
    """Lane k is combined with lane k + 16, then with k + 8, and so on."""
    *outer, group, lane = positions(x.rank + 1)
    groups, width = (*x.shape[:-1], x.shape[-1] // SUBGROUP_SIZE), SUBGROUP_SIZE
    x = b.view(x, IndexMap.of((*groups, width), (*outer, group * width + lane)))
    while width := width // 2:
        halves = (IndexMap.of((*groups, width), (*outer, group, lane + k)) for k in (0, width))
        x = b.map(name, *(b.view(x, half) for half in halves))
    return b.view(x, IndexMap.of(b.grid, (*outer, group // SUBGROUP_SIZE, 0)))
