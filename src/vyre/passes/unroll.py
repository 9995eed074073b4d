"""Write out short loops with constant bounds, so that their indices fold."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.effects import constant_range
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.rewriter import Rewriter

_MAX_TRIPS = 16
_MAX_OPERATIONS = 256
_MAX_GROWTH = 2000


def _unrolled_size(region: Region, max_trips: int) -> int:
    """The size of `region` with its loops written out; past any budget if one cannot be."""
    size = len(region.ops)
    for op in region.ops:
        trips = constant_range(op) if op.is_loop else range(1)
        if trips is None or trips[max_trips:] or op.code in (ops.EXIT, ops.LOCAL, ops.BARRIER):
            return _MAX_OPERATIONS + 1
        size += len(trips) * sum(_unrolled_size(inner, max_trips) for inner in op.regions)
    return size


class _Unroller(Rewriter):
    def __init__(self, max_trips: int) -> None:
        super().__init__()
        self.max_trips, self.growth = max_trips, 0

    def rewrite(self, op: Op) -> Sequence[Value]:
        trips = constant_range(op)
        if trips is None:
            return super().rewrite(op)
        size = _unrolled_size(Region((), [op]), self.max_trips)
        if size > _MAX_OPERATIONS or self.growth > _MAX_GROWTH:
            return super().rewrite(op)
        self.growth += len(trips) * len(op.body.ops)
        carried = self.all(op.initial)
        for index in trips:
            self.bind(op.body.params, [Const(op.args[0].scalar, index), *carried])
            carried = self.splice(op.body)
        return carried


def unroll_short_loops(kernel: Kernel, max_trips: int = _MAX_TRIPS) -> Kernel:
    return _Unroller(max_trips).run(kernel) if kernel.uses(ops.FOR) else kernel
