"""Compare each algorithm's results, then its times."""

from __future__ import annotations

import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csgraph

import vyre as vy
from benchmarks.graph import array_peers, inputs, peers
from benchmarks.graph.array_peers import Library
from benchmarks.graph.inputs import GRAPHS
from benchmarks.tables import at_least, at_most, duration, table
from benchmarks.timing import best, seconds

_ITERATIONS = 20
_TARGETS = {
    ("rmat", "bfs"): 5,
    ("rmat", "components"): 8,
    ("rmat", "pagerank"): 2,
    ("roads", "bfs"): 1,
    ("roads", "sssp"): 1,
}
_VERDICT = "Target", "Verdict"


class Contest(NamedTuple):
    name: str
    ours: Callable[[], Any]
    theirs: Callable[[], Any]
    restate: Callable[[Any], Any] = np.asarray  # Turns SciPy's result into vyre's form, untimed.
    tolerance: float = 0
    arrays: Callable[[], Any] | None = None  # The array library's, if it can do this.


def contests(edges: inputs.Edges, device: Any, library: Library | None) -> Iterator[Contest]:
    with device:
        g = vy.graph.Graph.from_edges(*edges).to(device)
    m = peers.matrix(edges)
    source, ranking = int(np.diff(m.indptr).argmax()), peers.PageRank(m)
    arrays = array_peers.queries(library, edges, ranking, source, _ITERATIONS) if library else {}
    yield Contest(
        "bfs",
        partial(vy.graph.bfs, g, source),
        partial(csgraph.breadth_first_order, m, source),
        lambda found: peers.levels(*found),
        arrays=arrays.get("bfs"),
    )
    yield Contest(
        "sssp",
        partial(vy.graph.sssp, g, source),
        partial(csgraph.dijkstra, m, indices=source),
        tolerance=1e-4,
    )
    components = Contest(
        "components",
        partial(vy.graph.connected_components, g),
        partial(csgraph.connected_components, m, connection="weak"),
        lambda found: peers.smallest_members(*found),
        arrays=arrays.get("components"),
    )
    yield components
    with device:
        fresh = vy.graph.Graph.from_edges(*edges).to(device)
    yield components._replace(
        name="components, outgoing edges only",
        ours=partial(vy.graph.connected_components, fresh),
    )
    yield Contest(
        "pagerank",
        partial(vy.graph.pagerank, g, iterations=_ITERATIONS),
        partial(ranking, _ITERATIONS),
        tolerance=1e-3,
        arrays=arrays.get("pagerank"),
    )


def _checked(edges: inputs.Edges, device: Any, library: Library | None) -> Iterator[Contest]:
    for contest in contests(edges, device, library):
        expected = contest.restate(contest.theirs())
        for name, call in ("vyre", contest.ours), ("the array peer", contest.arrays):
            if call and not np.allclose(call(), expected, rtol=contest.tolerance, atol=0):
                raise SystemExit(f"{contest.name}: the result of {name} differs from SciPy's")
        yield contest


def compare(device: Any, names: Sequence[str], library: Library | None = None) -> str:
    rows = [
        [name, "; ".join(contest.name for contest in _checked(GRAPHS[name](8), device, library))]
        for name in names
    ]
    return table("Results", ["Graph", "Agrees with SciPy"], rows, "Nothing was timed.")


def _peak_over_size(edges: inputs.Edges) -> float:
    """On the CPU, where building takes all its memory from NumPy."""
    with vy.device("cpu"):
        vy.graph.Graph.from_edges(*edges)  # Compiling takes memory too.
        tracemalloc.start()
        vy.graph.Graph.from_edges(*edges)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    per_edge = 4 if edges.weights is None else 4 + edges.weights.itemsize
    return peak / (4 * (edges.num_nodes + 1) + per_edge * len(edges.src))


def _building(name: str, edges: inputs.Edges, device: Any, library: Library | None) -> list[str]:
    columns = [device.array(column) for column in edges[:3]]

    def build() -> Any:
        g = vy.graph.Graph.from_edges(*columns, edges.num_nodes)
        device.synchronize()
        return g

    ours, g = best(build), build()
    searching = seconds(partial(vy.graph.bfs, g, 0))
    ranking = seconds(partial(vy.graph.pagerank, g, iterations=0))
    if library:
        theirs, memory = best(array_peers.builder(library, edges)), []
    else:
        peak = max(_peak_over_size(edges), _peak_over_size(edges._replace(weights=None)))
        theirs, memory = seconds(partial(peers.build, edges)), at_most(peak, 3)
    sizes = f"{edges.num_nodes:,}", f"{len(edges.src):,}"
    return [name, *sizes, *map(duration, (ours, theirs, searching, ranking)), *memory]


def _query(name: str, contest: Contest, library: Library | None) -> list[str]:
    ours = best(contest.ours)
    if library:
        peer, theirs = (library.name, contest.arrays) if contest.arrays else ("SciPy", None)
        taken = best(theirs or contest.theirs)
        return [name, contest.name, duration(ours), peer, duration(taken), f"{taken / ours:.2f}x"]
    taken, target = best(contest.theirs), _TARGETS.get((name, contest.name))
    verdict = at_least(taken / ours, target) if target else [f"{taken / ours:.2f}x", "", ""]
    return [name, contest.name, duration(ours), duration(taken), *verdict]


def measure(device: Any, names: Sequence[str], scale: int, library: Library | None = None) -> str:
    queries, builds = [], []
    for name in names:
        edges = GRAPHS[name](scale)
        # A sparse product for each level of a path would take quadratic time.
        contests = _checked(edges, device, None if name == "path" else library)
        queries += [_query(name, contest, library) for contest in contests]
        builds.append(_building(name, edges, device, library))
    peer = library.name if library else "SciPy"
    results = ["Peer", "Its time", "Speed-up"] if library else ["SciPy", "Speed-up", *_VERDICT]
    note = (
        "The graph is resident, and keeps what its first queries derived; sparse products get "
        "a transposed matrix. Results come back to the host. Searches start at a vertex of the "
        f"highest degree. PageRank takes {_ITERATIONS} iterations."
    )
    columns = ["Graph", "Vertices", "Edges", "vyre", peer, "First BFS", "Renumbering"]
    about = (
        f"From resident arrays. {peer} also sorts each row and merges duplicates. The first BFS "
        "sorts out the incoming edges, and the first PageRank renumbers them."
    )
    if not library:
        columns += ["Peak memory", *_VERDICT]
        about += " Peak memory is over the size of the rows, the worse of weighted and unweighted."
    return "\n".join(
        [
            table("Queries", ["Graph", "Algorithm", "vyre", *results], queries, note),
            table("Building", columns, builds, about),
        ]
    )
