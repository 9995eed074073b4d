"""The graph suite's queries beside CuPy's arrays. SciPy only checks them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import vyre as vy
from benchmarks import graph
from benchmarks.cuda import Prepared, sides
from benchmarks.graph import array_peers
from benchmarks.graph.inputs import GRAPHS
from benchmarks.suite import Run


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    library = array_peers.cupy()
    edges = GRAPHS[name](graph.TINY_SCALE if run.quick else graph.SCALE)
    for contest in graph.contests(edges, vy.device("cuda"), library):
        contest.check()
        query, ours = next(iter(contest.ours.items()))
        yield partial(sides.with_the_host, f"{name}: {query}", ours, {"CuPy": contest.arrays}, run)
