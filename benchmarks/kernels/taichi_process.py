"""Time Taichi's kernels. It brings its own LLVM, so it gets a process that never loads llvmlite."""

from __future__ import annotations

import io
import os
from contextlib import redirect_stdout
from functools import cache, partial
from typing import Any

from benchmarks.kernels import workloads
from benchmarks.suite import Run


@cache
def _kernels(threads: int, folder: str) -> Any:
    # Otherwise it reports to its makers' server, and writes in the user's home.
    os.environ.update(TI_SKIP_VERSION_CHECK="ON", XDG_CACHE_HOME=folder)
    os.environ.update(ENABLE_TAICHI_HEADER_PRINT="0")
    import taichi as ti

    with redirect_stdout(io.StringIO()):
        ti.init(
            ti.cpu,
            cpu_max_num_threads=threads,
            fast_math=False,
            offline_cache=False,
            offline_cache_file_path=folder,
            log_level=ti.ERROR,
            unrolling_limit=0,
        )
    from benchmarks.kernels import taichi_kernels

    return taichi_kernels


def seconds(name: str, expected: Any, run: Run, folder: str) -> float:
    """On the CPU, a kernel uses NumPy's arrays where they are, and returns when it has ended."""
    work, kernels = workloads.make(name, tiny=run.quick), _kernels(run.threads, folder)
    has_fields = name == "stencil"
    args = list(map(kernels.field, work.args)) if has_fields else work.args
    launch = partial(getattr(kernels, name), *args)
    launch()
    work.check(name, "Taichi", expected, args[-1].to_numpy() if has_fields else work.out)
    return run.best(launch)
