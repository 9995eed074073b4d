"""Find the two ways in which an innermost loop that walks along arrays can use whole vectors.

In **strips**, one invocation runs at a time, and the lanes are neighbouring iterations. With
**tiles**, the lanes stay invocations, and a block of each lane's row is transposed into a buffer.
`schedule.py` chooses between them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vyre.analysis.effects import written_arrays
from vyre.analysis.induction import Induction, split_offset
from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import ArrayType

_MAX_TILES = 12
_MAX_HALO = 16
_MAX_CHAIN = 8
_MAX_HAZARDS = 6
_ORDER_FREE = (ops.ADD, ops.AND, ops.OR, ops.XOR, ops.MIN, ops.MAX)
_IDS = (ops.GLOBAL_ID, ops.LOCAL_ID, ops.GROUP_ID)
_ACCESSES = (Effect.READ, Effect.WRITE)


class Tile(NamedTuple):
    """Accesses to one row, each with its distance from the one that is furthest left."""

    offsets: dict[Op, int]
    direction: int

    @property
    def leftmost(self) -> Op:
        return min(self.offsets, key=self.offsets.__getitem__)

    @property
    def is_read(self) -> bool:
        return any(op.code is ops.LOAD for op in self.offsets)

    @property
    def stored(self) -> list[int]:
        return sorted({offset for op, offset in self.offsets.items() if op.code is ops.STORE})


class Tiling(NamedTuple):
    loop: Induction
    tiles: Sequence[Tile]


def tiles_of(op: Op, loop: Induction, is_own_row: Callable[[Op], bool]) -> list[Tile]:
    """`is_own_row` says that an access is a gather from an array with contiguous rows."""
    if not loop.may_read_ahead():
        return []
    rows: defaultdict[Hashable, dict[Op, int]] = defaultdict(dict)
    for access in op.body.ops:  # One in a branch may be out of range where it is skipped.
        if access.code in (ops.LOAD, ops.STORE) and is_own_row(access):
            *leading, last = access.indices
            if loop.slope(last) in (1, -1) and all(map(loop.is_fixed, leading)):
                key, offset = split_offset(last)
                rows[access.args[0], key, *map(split_offset, leading)][access] = offset
    written, tiles = written_arrays(loop.inside), []
    for row in rows.values():
        first, low = next(iter(row)), min(row.values())
        users = (inner for inner in loop.inside if inner.args[:1] == first.args[:1])
        # What is stored in a tile is not in the array yet, so all must look for it in the tile.
        is_whole = all(user in row or user.code is ops.DIM for user in users)
        if max(row.values()) - low <= _MAX_HALO and (is_whole or first.args[0] not in written):
            offsets = {access: offset - low for access, offset in row.items()}
            tiles.append(Tile(offsets, (loop.slope(first.indices[-1]) or 0) * loop.step))
    return tiles[:_MAX_TILES]


@dataclass
class Strip:
    loop: Induction
    # The part of the body that needs nothing carried. It takes the index and `inputs`, and yields
    # `terms`.
    kernel: Kernel
    ranges: Ranges
    uniformity: Uniformity
    inputs: Sequence[Value]
    terms: Sequence[Value]
    # For each carried value that any order gives alike, the operation that takes a term into it.
    totals: dict[Value, Op]
    # The other operations on carried values, which take the lanes one by one.
    chain: Sequence[Op]
    # A store and another access, which different iterations of one strip may make to one element.
    hazards: Sequence[tuple[Op, Op]]
    width: int = 0
    lane_bits: int = 0


def strip_of(op: Op, loop: Induction, ranges: Ranges) -> Strip | None:
    if any(inner.code in (*_IDS, ops.ATOMIC, ops.ATOMIC_CAS) for inner in loop.inside):
        return None
    # A strip that fails a check starts again as scalar code, so it must have stored nothing.
    effects = [inner.code.effect for inner in loop.inside]
    if Effect.WRITE in effects and Effect.CHECK in effects[effects.index(Effect.WRITE) :]:
        return None
    carried, free, chain = set(op.carried), [], []
    for inner in op.body.ops:
        if carried.isdisjoint(Region((), [inner]).free_values() if inner.regions else inner.args):
            free.append(inner)
        else:
            chain.append(inner)
            carried.update(inner.results)
    hazards = _hazards(loop)
    if hazards is None or any(inner.code.effect is not Effect.PURE for inner in chain):
        return None
    used = [*(arg for inner in chain for arg in inner.args), *op.body.yields]
    totals = {
        param: update
        for param, new in zip(op.carried, op.body.yields, strict=True)
        if (update := new.made_by(*_ORDER_FREE)) and param in update.args and _is_order_free(update)
        if used.count(param) == used.count(new) == len(carried.intersection(update.args)) == 1
    }
    chain = [inner for inner in chain if inner not in totals.values()]
    if len(chain) > _MAX_CHAIN:
        return None
    terms = [value for value in dict.fromkeys(used) if value not in carried]
    part = Region((loop.index,), free, tuple(terms))
    inputs, copier = part.free_values(), Rewriter()
    outer = [loop.index, *inputs]
    # The lanes share the invocation's own arrays.
    params = [Value(_shared(v.array), v.name) if _is_local(v) else v for v in outer]
    copier.bind(outer, params)
    kernel = copier.run(Kernel("strip", Region(tuple(params), free, part.yields)))
    known = {
        v: ranges[v] for v in outer if not isinstance(v.type, ArrayType) and ranges.is_exact(v)
    }
    own = Ranges(kernel, known)
    uniformity = Uniformity(kernel, own, strides={loop.index: loop.step})
    return Strip(loop, kernel, own, uniformity, inputs, terms, totals, chain, hazards)


def _is_local(value: Value) -> bool:
    return isinstance(value.type, ArrayType) and value.type.space == "local"


def _shared(array: ArrayType) -> ArrayType:
    return ArrayType(array.element, array.shape, "shared")


def _is_order_free(update: Op) -> bool:
    return update.code is not ops.ADD or not update.result.scalar.is_float or update.attr == "fast"


def _hazards(loop: Induction) -> list[tuple[Op, Op]] | None:
    """None if iterations may meet where no test could tell, or are sure to."""
    accesses = [op for op in loop.inside if op.code.effect in _ACCESSES]
    found = []
    for store in (op for op in accesses if op.code is ops.STORE):
        for other in (op for op in accesses if op.args[0] is store.args[0]):
            is_apart, can_tell = False, False
            for a, b in zip(store.indices, other.indices, strict=True):
                if loop.slope(a) is None or loop.slope(b) is None:
                    continue
                (key, offset), (other_key, other_offset) = split_offset(a), split_offset(b)
                if key != other_key:
                    can_tell = True
                elif other.span == 1:
                    is_apart |= (offset == other_offset) == bool(loop.slope(a))
            if not is_apart:
                if not can_tell:
                    return None
                found.append((store, other))
    return found if len(found) <= _MAX_HAZARDS else None
