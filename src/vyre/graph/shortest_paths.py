"""`sssp`: distances in a type that keeps them exact where the weights are whole."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vyre import In, Out, f32, f64, global_id, i32, kernel
from vyre.errors import Code, InputError, brief
from vyre.graph.batched_distances import share_sweeps
from vyre.graph.checking import as_type
from vyre.graph.delta_steps import search
from vyre.graph.exactness import exact_below, first_in_doubt
from vyre.graph.graph import Graph, part
from vyre.graph.hops import Search
from vyre.graph.path_trees import find_parents
from vyre.graph.queries import Queries
from vyre.library import Place, enters_devices


@kernel
def count_hops(levels: In[i32], distances: Out[Any]) -> None:
    level = levels[global_id()]
    distances[global_id()] = distances.dtype(level) if level >= 0 else math.inf


@enters_devices
def _by_weight(g: Graph, queries: Queries, dtype: Any, more: list[Any]) -> Any:
    place = queries.place
    out, are_whole = g._rows(place), g._derived(place, "has whole weights")
    rows = out.rows()._replace(weights=as_type(place, out.weights, dtype))
    results = [place.empty(queries.shape, each) for each in (dtype, *more)]
    shared, schedule = share_sweeps(g, rows, queries, results[0]), g._schedule(place)
    with place.device:
        for k, (starts, distances, *parents) in enumerate(queries.each(results)):
            if k >= shared:
                search(rows, starts, distances, schedule)
            if (in_doubt := first_in_doubt(place, distances, are_whole)) is not None:
                break
            if parents:
                find_parents(out.rows(weights=True), starts, distances, *parents, schedule)
        else:
            return results
    if dtype == f32:
        return _by_weight(g, queries, f64, more)
    message = f"the distance to {brief(g.labels[[in_doubt]].tolist()[0])} is too large to be exact"
    fix = "keep distances below 2**53, or allow rounding with float weights, such as 1.0 in a file."
    raise InputError(Code.BAD_WEIGHT, message, fix)


def sssp(g: Graph, sources: Any, *, parents: bool = False) -> Any:
    """Each vertex's distance from the nearest source, or `inf` if it is not reached.

    Float weights give distances of their type. Integers give exact distances, as floats, or an
    error. Without weights, every edge has length 1. `sources` is a vertex or several. With two
    axes, each row is a search and has a row of results.

    With `parents`, returns `(distances, parents)`. Of the shortest paths with the fewest edges, a
    parent is the smallest vertex before the last. A source is its own, and the unreached have -1.
    """
    queries = Queries(g, sources)
    g._derived(queries.place, "lengths")
    if g._has("weights"):
        results = _by_weight(g, queries, g._out.weights.dtype, [i32] if parents else [])
    else:
        results = _by_hops(g, queries, bool(parents))
    results = [queries.place.result(result) for result in results]
    return tuple(results) if parents else results[0]


@part("type of distances")
def _type_of_hops(g: Graph, _: Place) -> str:
    exact = f32 if min(g.num_nodes, g.num_edges) <= exact_below(f32) else f64
    return str(np.promote_types(g._out.weights.dtype, exact))


@enters_devices
def _by_hops(g: Graph, queries: Queries, parents: bool) -> Any:
    place = queries.place
    levels, *rest = Search(g, place).run(queries, parents)
    distances = place.empty(queries.shape, np.dtype(g._derived(place, "type of distances")))
    pairs = zip(levels, distances, strict=True) if queries.is_batch else [(levels, distances)]
    with place.device:
        for pair in pairs:
            count_hops[g.num_nodes](*pair)
    return [distances, *rest]
