"""The cloth of examples/cloth.py, forward and backward, beside Warp."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.cloth import example, scalars
from benchmarks.probes import timed
from benchmarks.rows import Row, beside, duration
from benchmarks.suite import Run, WrongResult

# The gradient of a stiffer cloth changes by several percent with the last bit of its inputs.
_SIDE, _STEPS, _STIFFNESS, _TOLERANCE = 64, 1000, np.float32(20), 0.01

WORKLOADS = "warp", "scalars"
PEERS = ("warp-lang",)
METHOD = f"""
The cloth of `examples/cloth.py` has {_SIDE} x {_SIDE} particles in `f32`. It takes {_STEPS:,}
steps of one kernel. The loss is the squared distance that they move, and its gradient is for the
stiffness. Warp runs the same kernel, and agrees within {_TOLERANCE:.0%}. It uses one core of a CPU,
so vyre has a row with one thread too. Warp keeps every step's state, in arrays that are made before
it is timed; vyre allocates its checkpoints, and computes the other states again. The kernel in
scalars reads the same arrays.
"""


def _loss(kernel: Any) -> Callable[..., Any]:
    def loss(stiffness: Any, x: Any, target: Any, steps: int) -> Any:
        v = np.zeros_like(x)
        for _ in range(steps):
            new_x, new_v = np.empty_like(x), np.empty_like(v)
            kernel[x.shape[:2]](x, v, stiffness, new_x, new_v)
            x, v = new_x, new_v
        return np.sum((x - target) ** 2)

    return vy.program(loss)


def _compare(peer: str, ours: Any, theirs: Any) -> None:
    if not np.allclose(ours, theirs, rtol=_TOLERANCE, atol=0):
        raise WrongResult(f"the cloth's loss and gradient are {ours}, and {theirs} with {peer}")


def rows(run: Run) -> Iterator[Row | str]:
    side, steps = (5, 20) if run.quick else (_SIDE, _STEPS)
    args = _STIFFNESS, example.flat(side), example.flat(side), steps
    loss = _loss(example.advance)
    forward, both = partial(loss, *args), partial(vy.value_and_grad(loss), *args)
    results, first = timed(both)
    work = f"{steps:,} steps, forward and backward"
    if "warp" in run.names:
        from benchmarks.cloth.peer import Cloth

        cloth = Cloth(*args)
        _compare("Warp", results, cloth.value_and_grad())
        warp = {"Warp": run.best(cloth.value_and_grad)}
        yield beside(work, run.best(both), warp, 3)
        os.environ["VYRE_NUM_THREADS"] = "1"
        yield beside(f"{work}, 1 thread", run.best(both), warp)
        os.environ["VYRE_NUM_THREADS"] = str(run.threads)
        yield beside(
            f"{steps:,} steps, forward", run.best(forward), {"Warp": run.best(cloth.forward)}
        )
    if "scalars" in run.names:
        plain = partial(vy.value_and_grad(_loss(scalars.advance)), *args)
        _compare("the kernel in scalars", results, plain())
        yield beside(f"{work}, with vec3", run.best(both), {"scalars": run.best(plain)}, 1 / 1.05)
    yield f"The first call of the gradient takes {duration(first)}."
