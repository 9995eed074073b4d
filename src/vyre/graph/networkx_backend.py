"""NetworkX's functions, as in `nx.triangles(G, backend="vyre")`.

Each has NetworkX's parameters and results. For what vyre cannot do it raises NotImplementedError,
which is how a backend leaves a call to NetworkX.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import networkx as nx
import numpy as np

from vyre import InputError, graph
from vyre.graph import Graph


class Converted:
    """NetworkX keeps it until the graph changes. It has a `Graph` for each weight that was used."""

    __networkx_backend__ = "vyre"

    def __init__(self, original: Any) -> None:
        self.original, self.nodes = original, list(original)
        self.is_directed, self.is_multigraph = original.is_directed, original.is_multigraph
        self._graphs: dict[Any, Graph] = {}

    def graph(self, weight: Any = None) -> Graph:
        if weight not in self._graphs:
            weights = [] if weight is None else self.original.edges(data=weight, default=1)
            are_plain = all(isinstance(w, int | float) and 0 <= w < 2**53 for *_, w in weights)
            _need(are_plain and not callable(weight), "weights that are numbers from 0 to 2**53")
            name = weight if any(w != 1 or isinstance(w, float) for *_, w in weights) else None
            self._graphs[weight] = Graph.from_networkx(self.original, name)
        return self._graphs[weight]

    def named(self, values: Any) -> dict[Any, Any]:
        return dict(zip(self.nodes, values.tolist(), strict=True))

    def of(self, nodes: Any, values: Any) -> Any:
        """The value of one node, or those of several, or of all."""
        found = self.named(values)
        if nodes is None:
            return found
        if nodes in self.original:
            return found[nodes]
        return {node: found[node] for node in self.original.nbunch_iter(nodes)}

    def number(self, source: Any) -> int:
        if source not in self.original:
            raise nx.NodeNotFound(f"Node {source} not found in graph")
        return self.nodes.index(source)

    def nearest_first(self, distances: Any, cutoff: Any) -> dict[Any, Any]:
        limit = np.inf if cutoff is None else max(cutoff, 0)
        near = np.flatnonzero((distances >= 0) & (distances < np.inf) & (distances <= limit))
        near = near[np.argsort(distances[near], kind="stable")]
        return dict(zip((self.nodes[k] for k in near), distances[near].tolist(), strict=True))

    def parts(self, labels: Any, order: Any = None) -> Iterator[set[Any]]:
        found: dict[int, set[Any]] = {}
        for node, label in self.named(labels).items():
            found.setdefault(label, set()).add(node)
        return (found[label] for label in sorted(found, key=order))


def _need(holds: bool, what: str) -> None:
    if not holds:
        raise NotImplementedError(f"vyre needs {what}")


def convert_from_nx(original: Any, *args: Any, **options: Any) -> Converted:
    return Converted(original)


def convert_to_nx(result: Any, *, name: str | None = None) -> Any:
    return result.original if isinstance(result, Converted) else result


def single_source_shortest_path_length(G: Converted, source: Any, cutoff: Any = None) -> Any:
    _need(cutoff is None or cutoff % 1 == 0, "a whole cutoff")
    return G.nearest_first(graph.bfs(G.graph(), G.number(source)), cutoff)


def single_source_dijkstra_path_length(
    G: Converted, source: Any, cutoff: Any = None, weight: Any = "weight"
) -> Any:
    start, g = G.number(source), G.graph(weight)
    try:
        found = G.nearest_first(graph.sssp(g, start), cutoff)
    except InputError as error:
        raise NotImplementedError(error.message) from None
    is_whole = g.weights is None or g._has_whole_weights
    return {node: int(distance) for node, distance in found.items()} if is_whole else found


def connected_components(G: Converted) -> Any:
    return G.parts(graph.connected_components(G.graph()))


weakly_connected_components = connected_components


def strongly_connected_components(G: Converted) -> Any:
    """As in NetworkX, a component comes after all those that it leads to."""
    g = G.graph()
    labels = graph.strongly_connected_components(g)
    src, dst = np.repeat(labels, np.diff(g.offsets)), labels[g.targets]
    backward = Graph.from_edges(dst[src != dst], src[src != dst], num_nodes=g.num_nodes)
    return G.parts(labels, graph.topological_levels(backward).item)


def immediate_dominators(G: Converted, start: Any) -> Any:
    if start not in G.original:
        raise nx.NetworkXError("start is not in G")
    root = G.number(start)
    found = enumerate(graph.dominators(G.graph(), root).tolist())
    return {G.nodes[k]: G.nodes[above] for k, above in found if above >= 0 and k != root}


def triangles(G: Converted, nodes: Any = None) -> Any:
    _need(not G.is_multigraph(), "a graph without parallel edges")
    return G.of(nodes, graph.triangles(G.graph()))


def clustering(G: Converted, nodes: Any = None, weight: Any = None) -> Any:
    is_plain = not (G.is_directed() or G.is_multigraph())
    _need(is_plain and weight is None, "an undirected graph, and no weight")
    return G.of(nodes, graph.clustering(G.graph()))


def core_number(G: Converted) -> Any:
    is_plain = not (G.is_directed() or nx.number_of_selfloops(G.original))
    _need(is_plain, "an undirected graph without self-loops")
    return G.named(graph.core_numbers(G.graph()))


def betweenness_centrality(
    G: Converted,
    k: Any = None,
    normalized: bool = True,
    weight: Any = None,
    endpoints: bool = False,
    seed: Any = None,
) -> Any:
    _need(k is None and weight is None and not endpoints, "no k, weight or endpoints")
    totals, count = graph.betweenness(G.graph()), len(G.nodes)
    pairs = (count - 1) * (count - 2) / (1 if G.is_directed() else 2)
    return G.named(totals / pairs if normalized and count > 2 else totals)


def pagerank(
    G: Converted,
    alpha: float = 0.85,
    personalization: Any = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Any = None,
    weight: Any = "weight",
    dangling: Any = None,
) -> Any:
    if not G.nodes:
        return {}
    _need(nstart is None and dangling is None, "no nstart or dangling")
    tolerance = min(len(G.nodes) * tol, 2)
    is_sure = 0 <= alpha < 1 and max_iter > 0 and 2 * alpha ** (max_iter - 1) < tolerance
    _need(is_sure and tolerance > 1e-14, "a max_iter within which the ranks are sure to converge")
    # Floats, and always given, so that one compiled program serves every call.
    liking = [1.0 if personalization is None else float(personalization.get(v, 0)) for v in G.nodes]
    try:
        ranks = graph.pagerank(
            G.graph(weight), alpha, tolerance=tolerance, weighted=True, personalization=liking
        )
    except InputError as error:
        raise NotImplementedError(error.message) from None
    return G.named(ranks)
