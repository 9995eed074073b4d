"""A workload made ready to launch by vyre, by CuPy and by Numba, each on arrays of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
from numba import cuda
from numpy.typing import NDArray

import vyre as vy
from benchmarks.cuda import numba_kernels
from benchmarks.kernels import ours as kernels
from benchmarks.kernels.workloads import Workload

_SOURCE = Path(__file__).with_name("kernels.cu")
_DEFAULT_STREAM = 0


class Side(NamedTuple):
    launch: Callable[[], object]
    result: Callable[[], NDArray[Any]]
    stream: int


def _on_device(args: Sequence[Any], upload: Callable[[Any], Any]) -> list[Any]:
    return [upload(value) if isinstance(value, np.ndarray) else value for value in args]


def _dimensions(work: Workload) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Blocks and threads. The last axis lies along x."""
    if isinstance(work.grid, int):
        return (-(-work.grid // 256),), (256,)
    rows, columns = work.grid
    return (-(-columns // 32), -(-rows // 8)), (32, 8)


def raw_kernel(name: str) -> Any:
    """Without contraction it does the arithmetic that vyre does, so results can be equal."""
    return cupy.RawKernel(_SOURCE.read_text(), name, options=("--fmad=false",))


def ours(name: str, work: Workload) -> Side:
    device = vy.device("cuda")
    args = _on_device(work.args, device.array)
    launch = partial(getattr(kernels, name)[work.grid], *args)
    return Side(launch, args[-1].numpy, device.backend.interop.stream)


def cuda_c(name: str, work: Workload) -> Side:
    args = _on_device((*work.typed_inputs, work.out), cupy.asarray)
    if name == "binary_search":
        args.insert(1, np.int32(len(args[0])))
    sizes = np.atleast_1d(work.grid).astype(np.int32)
    launch = partial(raw_kernel(name), *_dimensions(work), (*sizes, *args))
    return Side(launch, partial(cupy.asnumpy, args[-1]), _DEFAULT_STREAM)


def numba(name: str, work: Workload) -> Side:
    args = _on_device((*work.typed_inputs, work.out), cuda.to_device)
    launch = partial(getattr(numba_kernels, name)[_dimensions(work)], *args)
    return Side(launch, args[-1].copy_to_host, _DEFAULT_STREAM)
