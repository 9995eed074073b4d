"""Where a thread has to notice that another has faulted, or that the host wants it to stop.

A thread that faults fills the record and gives up, and so does one that finds the record filled.
The others must then not wait for it, nor go on with what it failed to write. CUDA does not define a
barrier that only part of a warp reaches, so in a kernel with collectives the thread does not leave
by itself. It raises a flag and skips to the next place that its whole warp passes. The warp leaves
together there, and the rest of the block at the next barrier, which counts its threads.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.rewriter import Rewriter
from vyre.ir.rules import structural

# Give up if the record was filled when the thread started.
HEED = OpCode("heed", Effect.CONTROL, structural)
# Read the record again now and then, and give up if it is filled.
POLL = OpCode("poll", Effect.CONTROL, structural)
# Where threads that have given up since the last one skip to.
MEET = OpCode("meet", Effect.CONTROL, structural)
# The attribute of a barrier before which a warp may have left.
COUNTED = "counted"

# A nest of loops with no more iterations than this in all does not read the record.
_SHORT_NEST = 4096


def _first_harms(region: Region) -> Iterator[Op]:
    """On each path, the first operation that a launch must skip after an earlier launch's fault.

    Loads and arithmetic are harmless, and while they run, the read of the record costs no time.
    """
    for op in region.ops:
        if op.code is ops.IF:
            for arm in op.regions:
                yield from _first_harms(arm)
        elif (
            op.is_loop
            or op.code.effect is Effect.COLLECTIVE
            or (op.code.effect is Effect.WRITE and op.args[0].array.is_argument)
        ):
            yield op
            return


def _unpolled(region: Region, ranges: Ranges, polled: set[Region]) -> int:
    """Add the bodies of long loops to `polled`, and count the iterations of the others."""
    total = 0
    for op in region.ops:
        inside = sum(_unpolled(inner, ranges, polled) for inner in op.regions)
        if op.is_loop:
            inside = ranges.most_trips(op) * max(inside, 1)
        if op.is_loop and inside > _SHORT_NEST:
            polled.add(op.body)
        else:
            total += inside
    return total


def _gives_up(op: Op) -> bool:
    return any(each.code in (HEED, POLL) or each.code.effect is Effect.CHECK for each in op.walk())


def _is_collective(op: Op) -> bool:
    return any(each.code.effect is Effect.COLLECTIVE for each in op.walk())


class _Reader(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._harms, self._polled = set(_first_harms(kernel.body)), set[Region]()
        _unpolled(kernel.body, Ranges(kernel), self._polled)

    def splice(self, region: Region) -> list[Value]:
        if region in self._polled:
            self.append(POLL, ())
        return super().splice(region)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self._harms:
            self.append(HEED, ())
        return super().rewrite(op)


class _Meeter(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        # The whole workgroup goes through these, since they hold collectives.
        collective = (op for op in kernel.body.walk() if op.regions and _is_collective(op))
        self._shared = {kernel.body, *(region for op in collective for region in op.regions)}
        self._last = [op for op in kernel.body.ops if _is_collective(op)][-1]
        self._has_given_up = self._may_have_left = False

    def splice(self, region: Region) -> list[Value]:
        if region not in self._shared:
            return super().splice(region)
        is_past_all = False
        for op in region.ops:
            is_collective = _is_collective(op)
            # C++ allows no jump past the start of a local array.
            if is_collective or (op.code in (ops.EXIT, ops.LOCAL) and not is_past_all):
                self._meet()
            if is_collective and op.regions:
                self._may_have_left |= _gives_up(op)
            may_have_left = self._may_have_left
            self.visit(op)
            # A branch or a loop may end before any barrier in it.
            self._may_have_left |= may_have_left and op.code is not ops.BARRIER
            self._has_given_up |= not is_collective and _gives_up(op)
            is_past_all |= op is self._last
        if not is_past_all:
            self._meet()
        return self.all(region.yields)

    def region(self, old: Region) -> Region:
        may_have_left = self._may_have_left
        new = super().region(old)
        self._may_have_left |= may_have_left  # For the other arm of a branch.
        return new

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.BARRIER:
            return super().rewrite(op)
        self.append(ops.BARRIER, (), attr=COUNTED if self._may_have_left else None)
        self._may_have_left = False
        return ()

    def _meet(self) -> None:
        if self._has_given_up:
            self.append(MEET, ())
            self._has_given_up, self._may_have_left = False, True


def add_stops(kernel: Kernel) -> Kernel:
    kernel = _Reader(kernel).run(kernel)
    has_collectives = kernel.workgroup and any(map(_is_collective, kernel.body.ops))
    return _Meeter(kernel).run(kernel) if has_collectives else kernel
