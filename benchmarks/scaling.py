"""How the time and memory of vy.ops and vy.graph grow with ten times the input."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from benchmarks import graph, ops
from benchmarks.graph import inputs
from benchmarks.machine import chosen_device
from benchmarks.probes import peak_bytes, timed
from benchmarks.rows import Row
from benchmarks.suite import Run

WORKLOADS = *(name for name, case in ops.CASES.items() if case.target), "rmat", "roads"
PEERS = ()
METHOD = """
The inputs of ops and graph, beside inputs with ten times the elements or edges. Growth of up to 15x
counts as linear, since the smaller size partly fits the caches. Memory is the peak that a repeated
call allocates, with its result. PageRank takes 5 iterations. The algorithms that first sort each
vertex's neighbours run only on the roads. Results are compared with NumPy's and
SciPy's only on tiny inputs here. This suite needs several GB of memory.
"""

_LINEAR = 15


class Cost(NamedTuple):
    time: float
    memory: float


def _cost(call: Callable[[], Any], run: Run) -> Cost:
    """Of a call that has been made before."""
    chosen_device()._pool.trim(0)  # Or small temporaries would be reused, and not counted.
    peak, first = timed(partial(peak_bytes, call))
    return Cost(run.best(call, first), peak)


def _growth(small: Cost, large: Cost) -> Cost:
    return Cost(large.time / small.time, large.memory / small.memory)


def _row(work: str, growth: Cost) -> Row:
    row = Row(work, "{:.1f}x time, {:.1f}x memory".format(*growth))
    return row.judged(f"at most {_LINEAR}x", max(growth) <= _LINEAR)


def _operation(name: str, run: Run) -> Row:
    ops.checked_calls(name, ops.TINY)
    size, costs = ops.TINY if run.quick else ops.SIZE, []
    for count in size, 10 * size:
        call = ops.sides()[0].call(name, ops.CASES[name].inputs(count))
        call()
        costs.append(_cost(call, run))
    return _row(name, _growth(*costs))


def _graph_costs(edges: inputs.Edges, run: Run, has_hubs: bool) -> dict[str, Cost]:
    build = partial(vy.graph.Graph.from_edges, *edges)
    g, source = build(), int(np.bincount(edges.src).argmax())
    costs = {"building": _cost(build, run)}
    calls = {
        "bfs": partial(vy.graph.bfs, g, source),
        "sssp": partial(vy.graph.sssp, g, source),
        "components": partial(vy.graph.connected_components, g),
        "pagerank": partial(vy.graph.pagerank, g, iterations=5),
        "strong components": partial(vy.graph.strongly_connected_components, g),
        "dominators": partial(vy.graph.dominators, g, source),
    }
    if not has_hubs:
        calls |= {
            "triangles": partial(vy.graph.triangles, g),
            "cores": partial(vy.graph.core_numbers, g),
            "betweenness": partial(vy.graph.betweenness, g, source),
            "communities": partial(vy.graph.label_propagation, g, 1),
        }
    for name, call in calls.items():
        call()
        costs[name] = _cost(call, run)
    return costs


def _graph(name: str, run: Run) -> Iterator[Row]:
    for contest in graph.contests(inputs.GRAPHS[name](graph.TINY_SCALE), chosen_device(), None):
        contest.check()
    scale = graph.TINY_SCALE if run.quick else graph.SCALE
    small = _graph_costs(inputs.GRAPHS[name](scale), run, name == "rmat")
    if name == "rmat":
        large = _graph_costs(inputs.rmat(scale + 3, degree=20), run, True)
    else:
        large = _graph_costs(inputs.roads(scale + math.log2(10)), run, False)
    growths = {work: _growth(small[work], large[work]) for work in small}
    if name == "roads":  # It has no hubs, so all grow alike.
        worst = max(growths, key=lambda work: max(growths[work]))
        growths = {f"{worst}, the worst of {len(growths)}": growths[worst]}
    yield from (_row(f"{name}: {work}", growth) for work, growth in growths.items())


def rows(run: Run) -> Iterator[Row]:
    for name in run.names:
        yield from _graph(name, run) if name in inputs.GRAPHS else [_operation(name, run)]
