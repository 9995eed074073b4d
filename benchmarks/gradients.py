"""The gradients of NPBench's programs, beside `jax.grad` of their JAX versions."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks import machine
from benchmarks.npbench.cases import Case, fresh, loader, returned
from benchmarks.npbench.sides import best, first_call_of_a_peer, read, write
from benchmarks.npbench.workers import LIMIT, LeftOut, Worker
from benchmarks.rows import Row, beside, limited, mean, times
from benchmarks.suite import Run, WrongResult, public_data

_JAX, _PASSES = 2, 4

WORKLOADS = loader.NAMES
PEERS = ("jax",)
METHOD = f"""
The loss is the sum of the squares of a program's outputs, at NPBench's preset S. Both sides compute
it and its gradient by every array of floats among the arguments, so a program with no such array is
left out. vyre differentiates the NumPy source as it is. JAX has `jax.jit` of `jax.value_and_grad`
of NPBench's JAX version, with the integer arguments as constants, since it can only go back through
loops of a fixed length. It is left out if it fails, if its gradient differs from vyre's, or if its
first call takes over {LIMIT} s of processor time. vyre's gradient is checked against finite
differences of NumPy, or else must agree with JAX's. A forward pass is vyre's program for the loss
alone. Times are taken as for npbench.
"""


def _ours(case: Case, folder: Path) -> tuple[float, float, bool] | None:
    """The times of the gradient and of the loss, and whether finite differences confirm it."""
    import vyre as vy

    warnings.simplefilter("ignore")
    arguments = case.arguments()
    if not (found := loader.loss_of(case.function(), arguments)):
        return None
    loss, inputs, outputs = found
    backward, forward = vy.value_and_grad(loss, inputs), vy.program(loss)
    gradients = backward(*arguments)[1]
    forward(*fresh(arguments))
    write(folder, "gradients", (arguments, inputs, outputs, gradients))
    is_confirmed = loader.matches_differences(loss, arguments, inputs, gradients)
    del found, outputs, gradients
    return best(backward, arguments), best(forward, arguments), is_confirmed


def _theirs(case: Case, folder: Path) -> float:
    import jax

    if not case.source("jax").exists():
        raise LeftOut("has no version")
    jax.config.update("jax_enable_x64", True)
    jax.clear_caches()
    arguments, inputs, outputs, expected = read(folder, "gradients")
    arrays = {k: jax.device_put(x) for k, x in enumerate(arguments) if isinstance(x, np.ndarray)}

    def run(floats: Any, others: Any) -> list[Any]:
        given = {**dict(enumerate(arguments)), **others, **dict(zip(inputs, floats, strict=True))}
        return returned(getattr(function, "__wrapped__", function)(*given.values()))

    with first_call_of_a_peer():
        function = getattr(loader.module(case.source("jax")), case.info["func_name"])
        given = [arrays.pop(k) for k in inputs], arrays
        results = dict(enumerate(jax.jit(run)(*given)))
        chosen = []
        for output in outputs:  # It returns what NumPy's version writes, in an order of its own.
            if not (same := [k for k, x in results.items() if case.is_close(x, output)]):
                raise LeftOut("gives other results")
            chosen.append(same[0])
            del results[same[0]]

        def loss(*args: Any) -> Any:
            found = run(*args)
            return loader.squares([found[k] for k in chosen])

        backward = jax.jit(jax.value_and_grad(loss))
        value, gradients = jax.block_until_ready(backward(*given))
    size = sum(np.linalg.norm(arguments[k]) for k in inputs)
    if not _agree(gradients, expected, 1e-10 * float(value) / size if size else 0):
        raise LeftOut("gives another gradient")
    return best(lambda: jax.block_until_ready(backward(*given)), [])


def _agree(found: Any, expected: Any, noise: float) -> bool:
    gap = sum(np.linalg.norm(np.asarray(a) - b) for a, b in zip(found, expected, strict=True))
    is_single = any(np.finfo(x.dtype).bits == 32 for x in expected)
    return bool(gap <= (1e-2 if is_single else 1e-6) * sum(map(np.linalg.norm, expected)) + noise)


def rows(run: Run) -> Iterator[Row | str]:
    data, costs, passes, left_out = public_data("npbench").parent, [], [], dict[str, list[str]]()
    if not find_spec("jax"):
        raise ModuleNotFoundError(name="jax")
    os.environ.update(VYRE_NUM_THREADS=str(machine.usable_cores()), JAX_PLATFORMS="cpu")
    with Worker() as vyre, Worker() as jax:
        for name in run.names:
            with TemporaryDirectory() as folder:
                case, peers = Case(data, name, 0 if run.quick else "S"), {}
                run.settle()
                if not (found := vyre.call(_ours, case, Path(folder))):
                    continue
                ours, forward, is_confirmed = found
                try:
                    run.settle()
                    peers["jax.grad"] = jax.call(_theirs, case, Path(folder))
                    costs.append((ours, dict(peers)))
                except LeftOut as reason:
                    left_out.setdefault(str(reason), []).append(name)
                    if not is_confirmed:
                        raise WrongResult(f"{name}: nothing confirms the gradient") from None
            passes.append(ours / forward)
            yield beside(name, ours, peers | {"a forward pass": forward})
    if costs:
        yield mean(f"Geometric mean of {len(costs)}", costs, _JAX)
    if passes:
        yield limited(
            f"Forward passes for a gradient, median of {len(passes)}",
            median(passes),
            _PASSES,
            times,
        )
    for reason, names in left_out.items():
        yield f"JAX {reason} for {', '.join(names)}."
