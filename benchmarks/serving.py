"""Many small jobs on a server, beside direct calls and a pool of Python threads."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.rows import Row, beside, duration
from benchmarks.suite import Run, WrongResult

WORKLOADS = "round_trip", "throughput", "map", "large"
PEERS = ()
METHOD = """
A tiny job is `2 * x + 1` on 8 floats. A round trip is `submit(...).result()`, and its figure is the
median of 20,000 in a row. The job of 20 us is a recurrence that one core must run alone, with its
length chosen so that a direct call takes that long. Each way runs 4,000 of them: all are submitted,
and then all their results are taken. The `ThreadPoolExecutor` has a thread for each core, and makes
the same direct calls. The large job is `tanh` of 4M floats, summed.
"""

_ROUND_TRIP, _JOB = 10e-6, 20e-6
_OVER_DIRECT, _OVER_THREADS, _JOBS_A_SECOND = 1.7, 3, 500_000


@vy.program
def tiny(x):
    return 2 * x + 1


@vy.program
def recurrence(x, steps):
    level = x[0]
    for step in range(steps):
        level = level * np.float32(0.999) + x[step % 8]
    return level


@vy.program
def large(x):
    return np.tanh(x).sum()


X = np.arange(8, dtype=np.float32)


def median_seconds(call: Callable[[], Any], run: Run, count: int = 20_000) -> float:
    """Of a call of `tiny` on X."""
    if not np.array_equal(call(), 2 * X + 1):
        raise WrongResult("a tiny job differs from NumPy")
    run.settle()
    times = []
    for _ in run.repeats(count):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return median(times)


def _costs(ways: dict[str, Callable[[], list[Any]]], run: Run) -> dict[str, float]:
    """For each job. All ways give the same results."""
    first, *others = (np.array(way()) for way in ways.values())
    if any(each.tobytes() != first.tobytes() for each in others):
        raise WrongResult(f"{', '.join(ways)} do not all agree")
    return {name: run.best(way) / len(first) for name, way in ways.items()}


def _round_trip(server: Any, pool: ThreadPoolExecutor, run: Run) -> Iterator[Row]:
    ours = median_seconds(lambda: server.submit("tiny", X).result(), run)
    theirs = median_seconds(lambda: pool.submit(tiny, X).result(), run)
    row = beside("The round trip of a tiny job", ours, {"ThreadPoolExecutor": theirs})
    yield row.judged(f"at most {duration(_ROUND_TRIP)}", ours <= _ROUND_TRIP)


def _throughput(server: Any, pool: ThreadPoolExecutor, run: Run) -> Iterator[Row]:
    steps = 10_000
    for _ in run.repeats(3):
        taken = run.best(lambda n=steps: [recurrence(X, n) for _ in run.repeats(100)]) / 100
        steps = steps if run.quick else round(steps * _JOB / taken)
    calls = [(X + k, steps) for k in run.repeats(4000)]
    ways = {
        "direct calls": lambda: [recurrence(*args) for args in calls],
        "ThreadPoolExecutor": lambda: _results([pool.submit(recurrence, *args) for args in calls]),
        "submit": lambda: _results([server.submit("recurrence", *args) for args in calls]),
        "map": lambda: server.map("recurrence", calls),
    }
    costs = _costs(ways, run)
    for way in "submit", "map":
        for peer, target in ("direct calls", _OVER_DIRECT), ("ThreadPoolExecutor", _OVER_THREADS):
            yield beside(f"Jobs of 20 us, by `{way}`", costs[way], {peer: costs[peer]}, target)


def _results(futures: list[Any]) -> list[Any]:
    return [future.result() for future in futures]


def _map(server: Any, pool: ThreadPoolExecutor, run: Run) -> Iterator[Row]:
    calls = [(X + k,) for k in run.repeats(100_000)]
    ways = {"map": lambda: server.map("tiny", calls), "direct": lambda: [tiny(*a) for a in calls]}
    costs = _costs(ways, run)
    peers = {"direct calls": costs["direct"]}
    row = beside("`map` of tiny jobs", costs["map"], peers, show=lambda s: f"{1 / s:,.0f}/s")
    yield row.judged(f"at least {_JOBS_A_SECOND:,}/s", 1 / costs["map"] >= _JOBS_A_SECOND)


def _large(server: Any, pool: ThreadPoolExecutor, run: Run) -> Iterator[Row]:
    x = np.linspace(-3, 4, 101 if run.quick else 1 << 22, dtype=np.float32)
    ways = {"job": lambda: server.map("large", [(x,)]), "direct": lambda: [large(x)]}
    costs = _costs(ways, run)
    yield beside("One large job", costs["job"], {"a direct call": costs["direct"]})


def rows(run: Run) -> Iterator[Row]:
    measures = dict(zip(WORKLOADS, (_round_trip, _throughput, _map, _large), strict=True))
    served = {"tiny": tiny, "recurrence": recurrence, "large": large}
    with vy.serve(served) as server, ThreadPoolExecutor(run.threads) as pool:
        for name in run.names:
            yield from measures[name](server, pool, run)
