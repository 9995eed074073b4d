"""The optimiser beside the plain passes."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.kernels import ours as kernels
from benchmarks.kernels import workloads
from benchmarks.optimiser.programs import CASES
from benchmarks.probes import in_new_process, seconds
from benchmarks.programs import ours
from benchmarks.rows import Row, beside, duration
from benchmarks.suite import Run, WrongResult

_PROGRAMS = "chain", "normalise", "blur_threshold", "small_steps"
WORKLOADS = *CASES, *workloads.NAMES, *_PROGRAMS, "latency"
PEERS = ()
METHOD = """
On one thread, with 524,288 elements, which fit the cache. The two versions of a program take turns,
for at least five rounds and a second. The kernels and programs of the suites above are compiled
both ways too, and get a row if the optimiser rewrites them.

The first `vy.compile` is processor time in a new process, with an empty disk cache, so it includes
compiling the e-graph's own kernels; "warm" is another program in the next process.
"""

_SIZE = 1 << 19
_ROUNDS, _SECONDS = 5, 1.0
_NO_SLOWER, _FASTER, _WANTED = 0.97, 1.2, 3


def _program(name: str, tiny: bool) -> tuple[Any, tuple[Any, ...]]:
    rng, size = np.random.default_rng(0), 101 if tiny else _SIZE
    if name in CASES:
        return CASES[name].program, CASES[name].inputs(rng, size)
    if name in workloads.NAMES:
        work, kernel = workloads.make(name, tiny=tiny), getattr(kernels, name)
        return vy.program(lambda *args: (kernel[work.grid](*args), args[-1])[1]), work.args
    x = rng.random(size, np.float32)
    image = rng.random((math.isqrt(size),) * 2, np.float32)
    inputs = (x, x + 1, x + 2), (x,), (image, 0.5), (x[:1000],)
    return getattr(ours, name), inputs[_PROGRAMS.index(name)]


def _checked_calls(name: str, tiny: bool) -> list[Callable[[], object]]:
    """With and without the optimiser, or neither if it leaves the code as it was."""
    program, args = _program(name, tiny)
    optimised, plain = (vy.compile(program, *args, optimise=on) for on in (True, False))
    answers = [np.copy(plain(*args)), *([CASES[name].answer(*args)] if name in CASES else [])]
    if name in workloads.NAMES:  # These write their last argument.
        args[-1].fill(0)
    found = optimised(*args)
    if not all(np.array_equal(found, answer) for answer in answers):
        raise WrongResult(f"{name}: the optimised result is wrong")
    options = {"out": found} if name in CASES else {}
    sides = (optimised, plain) if "rewritten" in optimised.explain() else ()
    return [partial(side, *args, **options) for side in sides]


def _side_by_side(calls: Sequence[Callable[[], object]], run: Run) -> list[float]:
    """They take turns, so that a change in the machine's load reaches both."""
    rounds: list[list[float]] = []
    spent = 0.0
    while len(rounds) < _ROUNDS or (spent < _SECONDS and not run.quick):
        rounds.append([seconds(call) for call in calls])
        spent += sum(rounds[-1])
    return np.min(rounds, axis=0).tolist()


def _speeds(run: Run) -> Iterator[Row | str]:
    unchanged, faster = [], 0
    for name in (name for name in run.names if name != "latency"):
        if calls := _checked_calls(name, run.quick):
            optimised, plain = _side_by_side(calls, run)
            faster += plain / optimised >= _FASTER
            yield beside(name, optimised, {"plain passes": plain}, _NO_SLOWER)
        else:
            unchanged.append(name)
    if set(CASES) <= set(run.names):
        row = Row(f"Programs that gain {_FASTER}x or more", str(faster))
        yield row.judged(f"at least {_WANTED}", faster >= _WANTED)
    if unchanged:
        yield f"These get the same code either way: {', '.join(unchanged)}."


def _first_compile(name: str, optimise: bool, cache: str) -> float:
    os.environ["VYRE_CACHE_DIR"] = cache
    began = time.process_time()
    vy.compile(CASES[name].program, np.ones(8, np.int32), optimise=optimise)
    return time.process_time() - began


def _latency() -> Row:
    with TemporaryDirectory() as one, TemporaryDirectory() as other:
        plain = in_new_process(_first_compile, "hour_of_week", False, one)
        cold = in_new_process(_first_compile, "hour_of_week", True, other)
        warm = in_new_process(_first_compile, "dates", True, other)
    row = beside("First `vy.compile` of integer work", cold, {"plain passes": plain})
    return row._replace(ours=f"{row.ours}, warm {duration(warm)}")


def rows(run: Run) -> Iterator[Row | str]:
    os.environ["VYRE_NUM_THREADS"] = "1"
    yield from _speeds(run)
    if "latency" in run.names:
        yield _latency()
