"""Graph algorithms beside SciPy's, or on a CUDA GPU beside CuPy's arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

import vyre as vy
from benchmarks.graph import array_peers, native_peers, peers
from benchmarks.graph.array_peers import Library
from benchmarks.graph.inputs import GRAPHS, Edges
from benchmarks.machine import chosen_device
from benchmarks.probes import peak_bytes, seconds, timed
from benchmarks.rows import Row, beside, duration, limited, times
from benchmarks.suite import Run, WrongResult

WORKLOADS = *native_peers.CONTESTS, *GRAPHS
PEERS = "scipy", "cupy-cuda13x"
METHOD = """
Each graph has 1,048,576 vertices: R-MAT with 16,777,216 edges, a grid of roads with 3,770,572, and
a path. vyre has all its threads, and SciPy one. The graph is resident, and keeps what its first
queries derived, such as incoming edges; "out-edges" is a graph that has derived nothing. SciPy gets
its matrices ready, transposed for PageRank. Searches start at a vertex of the highest degree,
PageRank takes 20 iterations, and results come back to the host.

Building starts from resident arrays; SciPy also sorts each row and merges duplicates. Its peak
memory is over the size of the rows, for the worst graph, weighted or not.
"""
SCALE, TINY_SCALE = 20, 8

_ITERATIONS = 20
_TARGETS = {
    ("rmat", "bfs"): 10,
    ("rmat", "components"): 8,
    ("rmat", "pagerank"): 2,
    ("roads", "bfs"): 1,
    ("roads", "sssp"): 1,
}


class Contest(NamedTuple):
    ours: dict[str, Callable[[], Any]]  # Ways to the same result, by name.
    theirs: Callable[[], Any]
    restate: Callable[[Any], Any] = np.asarray  # Turns SciPy's result into vyre's form, untimed.
    tolerance: float = 0
    arrays: Callable[[], Any] | None = None  # The array library's, if it can do this.

    def check(self) -> float:
        """The time that SciPy took."""
        result, taken = timed(self.theirs)
        expected = self.restate(result)
        for name, call in (self.ours | {"the array peer": self.arrays}).items():
            if call and not np.allclose(call(), expected, rtol=self.tolerance, atol=0):
                raise WrongResult(f"{name}: the result differs from SciPy's")
        return taken


def contests(edges: Edges, device: Any, library: Library | None) -> list[Contest]:
    g, fresh = (vy.graph.Graph.from_edges(*edges).to(device) for _ in range(2))
    m = peers.matrix(edges)
    source, ranking = int(np.diff(m.indptr).argmax()), peers.PageRank(m)
    arrays = array_peers.queries(library, edges, ranking, source, _ITERATIONS) if library else {}
    components = vy.graph.connected_components
    return [
        Contest(
            {"bfs": partial(vy.graph.bfs, g, source)},
            partial(csgraph.breadth_first_order, m, source),
            lambda found: peers.levels(*found),
            arrays=arrays.get("bfs"),
        ),
        Contest(
            {"sssp": partial(vy.graph.sssp, g, source)},
            partial(csgraph.dijkstra, m, indices=source),
            tolerance=1e-4,
            arrays=arrays.get("sssp"),
        ),
        Contest(
            {
                "components": partial(components, g),
                "components, out-edges": partial(components, fresh),
            },
            partial(csgraph.connected_components, m, connection="weak"),
            lambda found: peers.smallest_members(*found),
            arrays=arrays.get("components"),
        ),
        Contest(
            {"pagerank": partial(vy.graph.pagerank, g, iterations=_ITERATIONS)},
            partial(ranking, _ITERATIONS),
            tolerance=1e-3,
            arrays=arrays.get("pagerank"),
        ),
    ]


def _queries(graph: str, edges: Edges, library: Library | None, run: Run) -> Iterator[Row]:
    for contest in contests(edges, chosen_device(), library):
        first = contest.check()
        theirs = {library.name: run.best(contest.arrays)} if library and contest.arrays else {}
        theirs["SciPy"] = run.best(contest.theirs, first)
        for name, call in contest.ours.items():
            target = _TARGETS.get((graph, name)) if chosen_device().name == "cpu" else None
            yield beside(f"{graph}: {name}", run.best(call), theirs, target)


def _building(graph: str, edges: Edges, library: Library | None, run: Run) -> Iterator[Row | str]:
    device = chosen_device()
    columns = [device.array(column) for column in edges[:3]]

    def build() -> Any:
        g = vy.graph.Graph.from_edges(*columns, edges.num_nodes)
        device.synchronize()
        return g

    g, ours = build(), run.best(build)
    theirs = {library.name: run.best(array_peers.builder(library, edges))} if library else {}
    theirs["SciPy"] = run.best(partial(peers.build, edges))
    yield beside(f"{graph}: building", ours, theirs)
    searching = duration(seconds(partial(vy.graph.bfs, g, 0)))
    ranking = duration(seconds(partial(vy.graph.pagerank, g, iterations=0)))
    yield f"On {graph}, the first BFS takes {searching}, and renumbering for PageRank {ranking}."


def _peak_over_size(edges: Edges) -> float:
    build = partial(vy.graph.Graph.from_edges, *edges)
    build()  # Compiling takes memory too.
    per_edge = 4 if edges.weights is None else 4 + edges.weights.itemsize
    return peak_bytes(build) / (4 * (edges.num_nodes + 1) + per_edge * len(edges.src))


def rows(run: Run) -> Iterator[Row | str]:
    device, peaks = chosen_device(), []
    library = array_peers.cupy() if device.name.startswith("cuda") else None
    for name in run.names:
        scale = TINY_SCALE if run.quick else SCALE
        if name in native_peers.CONTESTS:
            yield from native_peers.CONTESTS[name](scale, run) if device.name == "cpu" else ()
            continue
        edges = GRAPHS[name](scale)
        # A sparse product for each level of a path would take quadratic time.
        yield from _queries(name, edges, None if name == "path" else library, run)
        yield from _building(name, edges, library, run)
        if device.name == "cpu":
            peaks += map(_peak_over_size, (edges, edges._replace(weights=None)))
    if peaks:
        yield limited("Peak memory of building", max(peaks), 3, times)
