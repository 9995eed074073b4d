"""Products of matrices and reductions along an axis, written in NumPy, beside the libraries."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from benchmarks.cuda import Prepared, sides
from benchmarks.suite import Run

_OF_CUBLAS, _OF_THE_BEST = 0.7, 0.9
_SIDE, _ROWS, _COLUMNS, _TINY = 4096, 1 << 16, 1024, 40


def matmul(a: Any, b: Any) -> Any:
    return a @ b


def dense_layer(x: Any, weights: Any, bias: Any) -> Any:
    return np.maximum(x @ weights.T + bias, 0)


def row_softmax(x: Any) -> Any:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def layer_norm(x: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def row_sums(x: Any) -> Any:
    return x.sum(1)


def column_sums(x: Any) -> Any:
    return x.sum(0)


class _Work(NamedTuple):
    title: str
    function: Callable[..., Any]  # NumPy's functions pass CuPy's arrays on to CuPy.
    ranks: Sequence[int]
    tolerance: float
    has_triton: bool = False


# A product's sums are near 64. TF32 moves them by up to 0.2, so it cannot go unnoticed.
_WORK = {
    "matmul": _Work("A matrix product, f32", matmul, (2, 2), 3e-3, True),
    "tf32": _Work("A matrix product under fast_math", matmul, (2, 2), 0.6, True),
    "dense_layer": _Work("A product with a bias and a ReLU, f32", dense_layer, (2, 2, 1), 3e-3),
    "row_softmax": _Work("Softmax of rows", row_softmax, (2,), 1e-5, True),
    "layer_norm": _Work("Layer norm", layer_norm, (2,), 1e-4, True),
    "row_sums": _Work("Sums of rows", row_sums, (2,), 1e-3),
    "column_sums": _Work("Sums of columns", column_sums, (2,), 0.05),
}


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    work, random = _WORK[name], np.random.default_rng(0)
    is_product = len(work.ranks) > 1
    shape = (_TINY, _TINY) if run.quick else (_SIDE, _SIDE) if is_product else (_ROWS, _COLUMNS)
    args = [random.standard_normal(shape[:rank], np.float32) for rank in work.ranks]
    our = sides.ours(vy.program(work.function, fast_math=name == "tf32"), *args)
    with_cupy = partial(sides.with_cupy, lambda _, *args: work.function(*args), *args)
    makers = {"cuBLAS" if work.function is matmul else "CuPy": with_cupy}
    if name == "tf32":
        makers["cuBLAS"] = partial(sides.in_python, "torch_kernels", name, args)
    elif name != "matmul":
        makers["torch.compile"] = partial(sides.in_python, "torch_kernels", name, args)
    if work.has_triton:
        makers["Triton"] = partial(sides.in_python, "triton_kernels", name, args)
    if peers := (yield from sides.agreeing(name, our, makers, work.tolerance)):
        title = f"{work.title}, {shape[0]} x {shape[1]}"
        target = _OF_CUBLAS if is_product else _OF_THE_BEST
        yield partial(sides.on_the_device, title, our, peers, target, run)
        if not is_product:
            yield partial(sides.bandwidth, name, our, args[0].nbytes + our.call().nbytes, run)
