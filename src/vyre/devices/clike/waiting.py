"""Find the loops that might never end once another invocation has faulted."""

from __future__ import annotations

from vyre.analysis.effects import written_arrays
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op

# A waiting loop reads the fault record once in this many iterations.
POLL_PERIOD = 256


def waiting_loops(kernel: Kernel) -> set[Op]:
    """The loops without a bound that read what another thread may write."""
    visible = {a for a in written_arrays(kernel.body.walk()) if a.array.space != "local"}
    reads = ops.LOAD, ops.ATOMIC, ops.ATOMIC_CAS
    return {
        loop
        for loop in kernel.body.walk()
        if loop.code is ops.LOOP
        and any(op.code in reads and op.args[0] in visible for op in loop.walk())
    }
