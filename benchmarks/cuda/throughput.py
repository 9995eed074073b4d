"""The ten kernels and a fused chain, beside CUDA C, Triton and torch.compile."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cuda import Prepared, sides
from benchmarks.cuda.sides import Side
from benchmarks.kernels import ours as kernels
from benchmarks.kernels import workloads
from benchmarks.kernels.workloads import Workload
from benchmarks.programs.ours import chain
from benchmarks.suite import Run

_TARGET = 0.95
_SOURCE = Path(__file__).with_name("kernels.cu")
_STREAMING = "saxpy", "hash_mix", "stencil", "chain"
_WIDE = "saxpy", "hash_mix", "stencil", "black_scholes"
_IN_PYTHON = {
    "Triton": ("triton_kernels", ("saxpy", "hash_mix", "chain")),
    "torch.compile": ("torch_kernels", ("saxpy", "black_scholes", "chain")),
}
_CHAIN, _TINY_CHAIN = 1 << 26, 1001


def raw_kernel(name: str) -> Any:
    """Without contraction it does the arithmetic that vyre does, so results can be equal."""
    import cupy

    return cupy.RawKernel(_SOURCE.read_text(), name, options=("--fmad=false",))


def _cuda_c(name: str, work: Workload, width: int) -> Side:
    kernel = raw_kernel(name if width == 1 else f"{name}_wide")
    sizes = np.atleast_1d(work.grid).astype(np.int32)
    if isinstance(work.grid, int):
        dimensions = (-(-work.grid // (256 * width)),), (256,)
    else:  # The last axis lies along x.
        dimensions = (-(-work.out.shape[1] // (32 * width)), -(-work.grid[0] // 8)), (32, 8)
    args = [*sizes, *work.typed_inputs, work.out]
    if name == "binary_search":
        args.insert(2, np.int32(len(args[1])))

    def launch(_: Any, *resident: Any) -> Any:
        kernel(*dimensions, resident)
        return resident[-1]

    return sides.with_cupy(launch, *args)


def _python_peers(name: str, inputs: tuple[Any, ...]) -> dict[str, Callable[[], Side]]:
    known = ((peer, module) for peer, (module, names) in _IN_PYTHON.items() if name in names)
    return {peer: partial(sides.in_python, module, name, inputs) for peer, module in known}


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    if name == "chain":
        count = _TINY_CHAIN if run.quick else _CHAIN
        arrays = inputs = tuple(sides.small_numbers(count, seed) for seed in range(3))
        title, tolerance = f"A fused chain that ends in a sum, {count:,} elements", 0.0
        our, makers = sides.ours(chain, *inputs), {}
    else:
        work = workloads.make(name, tiny=run.quick, for_gpu=True)
        title, tolerance = f"{name}, {work.size}", work.tolerance
        arrays, inputs = work.args, work.inputs

        def launch(*args: Any) -> Any:
            getattr(kernels, name)[work.grid](*args)
            return args[-1]

        our, makers = sides.ours(launch, *work.args), {"CUDA C": partial(_cuda_c, name, work, 1)}
        if name in _WIDE:
            makers["wide"] = partial(_cuda_c, name, work, 4)
    peers = yield from sides.agreeing(name, our, makers | _python_peers(name, inputs), tolerance)
    if peers:
        yield partial(sides.on_the_device, title, our, peers, _TARGET, run)
        if name in _STREAMING:
            moved = sum(each.nbytes for each in arrays if isinstance(each, np.ndarray))
            yield partial(sides.bandwidth, name, our, moved, run)
