"""Where a thread has to notice that another has faulted.

A thread that faults fills the record and leaves. The others must then not wait for it, nor loop
on what it failed to write. Barriers and warp intrinsics find that out by counting their threads;
waiting loops, and the places that this module finds, read the record instead.
"""

from __future__ import annotations

from collections.abc import Iterator

from vyre.ir import ops
from vyre.ir.nodes import Op, Region
from vyre.ir.ops import Effect


def first_harms(region: Region) -> Iterator[Op]:
    """On each path, the first operation that a launch must skip after an earlier launch's fault.

    Loads and arithmetic are harmless, and while they run, the read of the record costs no time.
    """
    for op in region.ops:
        if op.code is ops.IF:
            for arm in op.regions:
                yield from first_harms(arm)
        elif (
            op.is_loop
            or op.code.effect is Effect.COLLECTIVE
            or (op.code.effect is Effect.WRITE and op.args[0].array.is_argument)
        ):
            yield op
            return
