"""A tiny job on the resident kernel, beside a launch for each job and a CUDA graph."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np

import vyre as vy
from benchmarks.cuda import Prepared
from benchmarks.rows import Row, beside, duration
from benchmarks.serving import X, median_seconds, tiny
from benchmarks.suite import Run
from vyre import In, Out, f32

_ROUND_TRIP = 5e-6


@vy.kernel
def _tiny(x: In[f32], out: Out[f32]):
    i = vy.global_id()
    out[i] = 2 * x[i] + 1


def _launched() -> np.ndarray:
    _tiny[len(X)](X, out := np.empty_like(X))
    return out


def _round_trip(run: Run) -> Row:
    with vy.device("cuda"):
        ways = {"a launch": _launched, "a CUDA graph": partial(tiny, X)}
        peers = {name: median_seconds(way, run, 2000) for name, way in ways.items()}
        with vy.serve({"tiny": tiny}) as server:
            ours = median_seconds(lambda: server.submit("tiny", X).result(), run)
    row = beside("The round trip of a tiny job, with the host", ours, peers)
    return row.judged(f"at most {duration(_ROUND_TRIP)}", ours <= _ROUND_TRIP)


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    _round_trip(run._replace(quick=True))
    yield partial(_round_trip, run)
