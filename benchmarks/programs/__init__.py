"""Whole programs: fused, unfused, and beside numexpr and jax.jit."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np

import vyre as vy
from benchmarks import machine
from benchmarks.probes import peak_bytes, seconds
from benchmarks.programs import ours
from benchmarks.rows import Row, beside, limited, mean, memory
from benchmarks.suite import Run, WrongResult

WORKLOADS = "chain", "normalise", "blur_threshold", "small_steps", "calls", "planning"
PEERS = "jax", "numexpr"
METHOD = """
Every side has all the cores, and allocates its result. "Unfused" is the same program compiled with
`fuse=False`, and gives the same bits; the peers agree within 1e-4. The chain may allocate 2% of one
input, since a reduction keeps 1/128 as partial sums. Planning is one run of `vy.compile`, tracing
included. The calls are of the chain on 16 to 1,015 elements, with no `vy.compile`: a thousand
sizes that it has not met, or one size a thousand times.
"""


def _inputs(tiny: bool) -> dict[str, tuple[Any, ...]]:
    rng = np.random.default_rng(0)
    n, side = (1001, 37) if tiny else (1 << 24, 4096)
    # Multiples of 1/256 add up exactly, and no mean of nine of them is near the level.
    image = rng.integers(0, 256, (side, side)).astype(np.float32) / 256
    return {
        "chain": tuple(rng.random((3, n), np.float32)),
        "normalise": (rng.random(n, np.float32),),
        "blur_threshold": (image, 0.5002),
        "small_steps": (rng.random(256, np.float32),),
    }


def _checked_calls(name: str, args: tuple[Any, ...]) -> dict[str, Callable[[], Any]]:
    import jax

    from benchmarks.programs import peers

    program, jitted = getattr(ours, name), getattr(peers, name)
    # jax gets arrays of its own, so that it is not charged for converting ours.
    theirs = [jax.device_put(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    calls = {
        "vyre": partial(vy.compile(program, *args), *args),
        "jax.jit": lambda: jitted(*theirs).block_until_ready(),
        "unfused": partial(vy.compile(program, *args, fuse=False), *args),
    }
    if name == "chain":
        calls["numexpr"] = partial(peers.numexpr_chain, *args)
    result = calls["vyre"]()
    for peer, call in list(calls.items())[1:]:
        tolerance = 0 if peer == "unfused" else 1e-4
        if not np.allclose(result, call(), rtol=tolerance, atol=tolerance):
            raise WrongResult(f"{name}: the result differs from {peer}")
    return calls


def _scratch(args: tuple[Any, ...]) -> Row:
    """Allocated by a first run, before the device's pool holds anything to reuse."""
    artifact = vy.compile(ours.chain, *args)
    artifact(*(arg[:1] for arg in args))
    peak = peak_bytes(partial(artifact, *args))
    return limited("Allocated by the chain", peak, args[0].nbytes / 50, memory)


def _calls(run: Run) -> Iterator[Row]:
    count, data = 10 if run.quick else 1000, np.ones(1015, np.float32)
    fresh, repeated = [], []
    for _ in run.repeats(5):
        program = vy.program(ours.chain.__wrapped__)
        sized = [(data[:n], data[:n] * 3, data[:n] * 2) for n in range(16, 16 + count)]
        for _ in range(3):
            if program(data[:8], data[:8] * 3, data[:8] * 2) != 8 * 9.5:
                raise WrongResult("calls: the chain's sum is wrong")
        for taken, calls in (fresh, sized), (repeated, [sized[count // 2]] * count):
            taken.append(seconds(partial(list, starmap(program, calls))) / count)
    yield limited("A repeated call of a small program", min(repeated), 10e-6)
    yield limited("A call at a new size", min(fresh), 2 * min(repeated))


def rows(run: Run) -> Iterator[Row]:
    cores = str(machine.usable_cores())  # jax always takes them all.
    os.environ.update(VYRE_NUM_THREADS=cores, NUMEXPR_NUM_THREADS=cores, JAX_PLATFORMS="cpu")
    inputs, costs = _inputs(run.quick), []
    if "chain" in run.names:
        yield _scratch(inputs["chain"])
    for name, args in ((name, inputs[name]) for name in inputs if name in run.names):
        taken = {side: run.best(call) for side, call in _checked_calls(name, args).items()}
        fused, size = taken.pop("vyre"), " x ".join(f"{n:,}" for n in args[0].shape)
        costs.append((fused, {"jax.jit": taken["jax.jit"]}))
        if name == "chain":
            for peer, target in ("unfused", 4), ("numexpr", 3):
                yield beside(f"{name}, {size}", fused, {peer: taken.pop(peer)}, target)
        yield beside(f"{name}, {size}", fused, taken)
        if name == "small_steps":
            stage = taken["unfused"] / ours.SMALL_STEPS
            yield limited(f"One of its {ours.SMALL_STEPS} stages, unfused", stage, 2e-6)
    if len(costs) == len(inputs):
        yield mean("Geometric mean of the four", costs, 1)
    if "calls" in run.names:
        yield from _calls(run)
    if "planning" in run.names:
        count = 16 if run.quick else 1000
        taken = seconds(partial(vy.compile, ours.tangle(count), inputs["normalise"][0]))
        yield limited(f"Planning {count:,} kernels", taken, 2)
