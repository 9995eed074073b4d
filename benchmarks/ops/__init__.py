"""vy.ops beside NumPy, or on a CUDA GPU beside CuPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from benchmarks.machine import chosen_device
from benchmarks.ops.cases import CASES
from benchmarks.probes import timed
from benchmarks.rows import Row, beside
from benchmarks.suite import Run, WrongResult

WORKLOADS = tuple(CASES)
PEERS = ("cupy-cuda13x",)
METHOD = """
16,777,216 elements. vyre has all its threads, and NumPy one. Each side allocates its result, and
the results are equal.
"""
SIZE, TINY = 1 << 24, 5001


class Side(NamedTuple):
    name: str
    library: Any
    place: Callable[[Any], Any] = np.asarray
    wait: Callable[[], None] = lambda: None
    fetch: Callable[[Any], Any] = np.asarray

    def call(self, name: str, inputs: Sequence[Any]) -> Callable[[], Any]:
        args = [self.place(a) for a in inputs]

        def run() -> Any:
            result = CASES[name].run(self.library, *args)
            self.wait()
            return result

        return run


def sides() -> tuple[Side, Side]:
    device = chosen_device()
    if device.capabilities.shares_host_memory:
        return Side("vyre", vy.ops), Side("NumPy", np)
    ours = Side("vyre", vy.ops, device.array, device.synchronize)
    if not device.name.startswith("cuda"):
        return ours, Side("NumPy", np)
    import cupy

    return ours, Side("CuPy", cupy, cupy.asarray, cupy.cuda.Device().synchronize, cupy.asnumpy)


def checked_calls(name: str, size: int) -> tuple[Callable[[], Any], Callable[[], Any], float]:
    """vyre's call, its peer's, and the time of the peer's first run."""
    (vyre, peer), inputs = sides(), CASES[name].inputs(size)
    ours, theirs = vyre.call(name, inputs), peer.call(name, inputs)
    result, first = timed(theirs)
    found, expected = vyre.fetch(ours()), peer.fetch(result)
    if found.dtype != expected.dtype or not np.array_equal(found, expected):
        raise WrongResult(f"{name}: the result differs from {peer.name}'s")
    return ours, theirs, first


def rows(run: Run) -> Iterator[Row]:
    peer = sides()[1]
    for name in run.names:
        ours, theirs, first = checked_calls(name, TINY if run.quick else SIZE)
        is_host = peer.library is np  # CuPy's first run compiles.
        taken = run.best(ours), {peer.name: run.best(theirs, *[first] * is_host)}
        target = CASES[name].target if chosen_device().name == "cpu" else None
        yield beside(f"{name.partition('_')[0]}, {CASES[name].data}", *taken, target)
