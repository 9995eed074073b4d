"""The tiled matrix product of examples/matmul.py, beside cuBLAS."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

import numpy as np

from benchmarks.cuda import Prepared, sides
from benchmarks.probes import ROOT
from benchmarks.suite import Run

_TARGET, _SIDE, _TINY = 0.7, 4096, 19
# The sums are near 64. TF32 would move them ten times as far as this, so it cannot go unnoticed.
_TOLERANCE = 3e-3


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    spec = spec_from_file_location("matmul", ROOT / "examples" / "matmul.py")
    spec.loader.exec_module(example := module_from_spec(spec))

    def ours(a: Any, b: Any, out: Any) -> Any:
        example.matmul(a, b, out)
        return out

    side = _TINY if run.quick else _SIDE
    args = np.random.default_rng(0).standard_normal((3, side, side), np.float32)
    our = sides.ours(ours, *args)
    makers = {"cuBLAS": partial(sides.with_cupy, lambda xp, a, b, _: a @ b, *args)}
    if peers := (yield from sides.agreeing(name, our, makers, _TOLERANCE)):
        title = f"A matrix product, f32, {side} x {side}"
        yield partial(sides.on_the_device, title, our, peers, _TARGET, run)
