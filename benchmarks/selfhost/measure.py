"""Time each program with and without the optimiser, after comparing their results."""

from __future__ import annotations

import math
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import vyre as vy
from benchmarks import kernels, tables, timing, workloads
from benchmarks.programs import ours
from benchmarks.selfhost.programs import CASES

_SIZE = 1 << 19  # Which fits a processor's cache.
_ROUNDS, _SECONDS = 5, 1.0
_COMPILE = """
import time, numpy as np, vyre as vy
from benchmarks.{module} import {name} as program
began = time.process_time()
vy.compile(program, *{args}, optimise={optimise})
print(time.process_time() - began)
"""


def _launch(kernel, grid):
    return vy.program(lambda *args: (kernel[grid](*args), args[-1])[1])


def _programs(tiny: bool) -> Iterator[tuple[str, object, tuple, object]]:
    rng, size = np.random.default_rng(0), 101 if tiny else _SIZE
    for name, case in CASES.items():
        args = case.inputs(rng, size)
        yield name, case.program, args, case.answer(*args)
    for name in workloads.NAMES:
        work = workloads.make(name, tiny=tiny)
        yield name, _launch(getattr(kernels, name), work.grid), work.args, None
    x = rng.random(size, np.float32)
    image = rng.random((math.isqrt(size),) * 2, np.float32)
    for program, args in [
        *((ours.chain, (x, x + 1, x + 2)), (ours.normalise, (x,))),
        *((ours.blur_threshold, (image, 0.5)), (ours.small_steps, (x[:1000],))),
    ]:
        yield program.__name__, program, args, None


def _pairs(tiny: bool):
    for name, program, args, answer in _programs(tiny):
        plain, optimised = (vy.compile(program, *args, optimise=on) for on in (False, True))
        expected = np.copy(plain(*args))
        if name in workloads.NAMES:  # These write their last argument.
            args[-1].fill(0)
        found = optimised(*args)
        for each in [expected] if answer is None else [expected, answer]:
            if not np.array_equal(found, each):
                raise SystemExit(f"{name}: the optimised result is wrong")
        options = {"out": found} if name in CASES else {}
        runs = [partial(each, *args, **options) for each in (plain, optimised)]
        yield name, runs, "rewritten" in optimised.explain()


def compare() -> str:
    names = [name for name, _, _ in _pairs(tiny=True)]
    return f"The results agree for {', '.join(names)}."


def _side_by_side(runs) -> list[float]:
    """The two take turns, so that a change in the machine's load reaches both."""
    rounds: list[list[float]] = []
    while len(rounds) < _ROUNDS or np.sum(rounds) < _SECONDS:
        rounds.append([timing.seconds(run) for run in runs])
    return np.min(rounds, axis=0).tolist()


def speeds() -> str:
    rows, faster = [], 0
    for name, runs, is_rewritten in _pairs(tiny=False):
        plain, optimised = _side_by_side(runs)
        ratio = plain / optimised
        faster += is_rewritten and ratio >= 1.2
        verdict = (
            tables.at_least(ratio, 0.97) if is_rewritten else [f"{ratio:.2f}x", "", "same code"]
        )
        rows.append([name, tables.duration(plain), tables.duration(optimised), *verdict])
    return tables.table(
        "The optimiser",
        ["Program", "Plain passes", "Optimised", "Speed-up", "Target", "Verdict"],
        rows,
        f"{faster} gain 1.2x or more. The target is 3: {'met' if faster >= 3 else 'missed'}.",
    )


def latency() -> str:
    def seconds(module: str, name: str, args: str, optimise: bool) -> str:
        text = _COMPILE.format(module=module, name=name, args=args, optimise=optimise)
        done = subprocess.run(
            [sys.executable, "-c", text],
            env={**os.environ, "VYRE_CACHE_DIR": cache},
            capture_output=True,
            check=True,
        )
        return tables.duration(float(done.stdout))

    rows, integers = [], "[np.ones(8, np.int32)]"
    with TemporaryDirectory() as cache:
        for module, name, args, note in [
            ("programs.ours", "chain", "[np.ones(8, np.float32)] * 3", "no integer work"),
            ("selfhost.programs", "hour_of_week", integers, "compiles the engine"),
            ("selfhost.programs", "dates", integers, "finds the engine in the cache"),
        ]:
            times = [seconds(module, name, args, optimise) for optimise in (False, True, True)]
            rows.append([f"{name} ({note})", *times])
    return tables.table(
        "vy.compile",
        ["Program", "optimise=False", "First time", "Again"],
        rows,
        "Processor time of the first vy.compile in a new process. The rows share one new cache.",
    )
