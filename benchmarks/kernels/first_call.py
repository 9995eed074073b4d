"""Print how long a first call takes: `python -m benchmarks.kernels.first_call SIDE NAME`."""

from __future__ import annotations

import sys

from benchmarks.kernels import workloads
from benchmarks.probes import seconds


def first_call(side: str, name: str) -> float:
    work = workloads.make(name, tiny=True)
    # Only one side is imported, so that it cannot load LLVM for the other.
    if side == "vyre":
        from benchmarks.kernels import ours

        return seconds(lambda: getattr(ours, name)[work.grid](*work.args))
    from benchmarks.kernels import numba_kernels

    return seconds(lambda: getattr(numba_kernels, name)(*work.typed_inputs, work.out))


if __name__ == "__main__":
    print(first_call(*sys.argv[1:]))
