"""Unroll and jam: run the invocations of several rows of a grid as one.

In `total += a[i, k] * b[k, j]`, every row `i` reads all of `b`. A band of rows reads it once, and
their totals do not wait for each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vyre.analysis.induction import is_innermost_range
from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import I32
from vyre.passes.pipeline import CLEAN_UP, optimise

BAND = 4  # Rows.
# More would not leave the band's totals in registers, or would take long to compile.
_MAX_CARRIED, _MAX_LOOP, _MAX_KERNEL = 1, 16, 80


class _Jammer:
    def __init__(self, kernel: Kernel, down: Uniformity) -> None:
        self.axis, self.down = kernel.grid_rank - 2, down
        self.rows = [Rewriter() for _ in range(BAND)]

    def each(self, values: Sequence[Value]) -> list[Value]:
        return [row[value] for value in values for row in self.rows]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        for k, row in enumerate(self.rows):
            row.bind(old, new[k::BAND])

    def region(self, old: Region, params: Sequence[Value] = ()) -> Region:
        new = Region(tuple(params))
        for op in old.ops:
            if op.regions and not self.down.diverges(op):
                new.ops.append(self.control(op))
                continue
            for k, row in enumerate(self.rows):
                with row.inside(new):
                    row.visit(op)
                    if op.code is ops.GLOBAL_ID and op.attr == self.axis:
                        below = row.emit(ops.ADD, row[op.result], Const(I32, k))
                        row.bind(op.results, [below])
        new.yields = tuple(self.each(old.yields))
        return new

    def control(self, op: Op) -> Op:
        """One branch or loop for all the rows, which carries the values of each."""
        if op.code is ops.IF:
            args, regions = self.rows[0].all(op.args), [self.region(arm) for arm in op.regions]
        else:
            args = [*self.rows[0].all(op.args[:3]), *self.each(op.initial)]
            index, *carried = (Value(value.type) for value in args[2:])
            self.bind(op.body.params, [*[index] * BAND, *carried])
            regions = [self.region(op.body, [index, *carried])]
        types = [value.type for value in regions[0].yields]
        new = Op(op.code, args, types, op.attr, regions, op.location)
        self.bind(op.results, new.results)
        return new


def jam_rows(kernel: Kernel) -> Kernel | None:
    """A kernel that also runs the rows below its own, if a loop of theirs shares its loads."""
    inside = list(kernel.body.walk())
    if kernel.grid_rank < 2 or len(inside) > _MAX_KERNEL or not kernel.uses(ops.FOR):
        return None
    if kernel.uses(ops.LOOP, ops.EXIT, ops.LOCAL, ops.ATOMIC, ops.ATOMIC_CAS, ops.PRINT):
        return None
    ranges = Ranges(kernel)
    along = Uniformity(kernel, ranges)
    down = Uniformity(replace(kernel, grid_rank=kernel.grid_rank - 1), ranges)
    if any(
        down.diverges(op) and (op.results or any(o.is_loop for o in op.walk())) for op in inside
    ):
        return None

    def gains(op: Op) -> bool:
        if not is_innermost_range(op) or along.diverges(op):
            return False
        body = list(op.body.walk())
        loads = (inner.result for inner in body if inner.code.effect is Effect.READ)
        shares = any(down.is_uniform(value) and not along.is_uniform(value) for value in loads)
        return shares and len(op.carried) <= _MAX_CARRIED and len(body) <= _MAX_LOOP

    if not any(map(gains, inside)):
        return None
    body = _Jammer(kernel, down).region(kernel.body, kernel.params)
    return optimise(replace(kernel, body=body), CLEAN_UP)
