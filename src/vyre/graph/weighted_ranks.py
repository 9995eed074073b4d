"""PageRank with weights or a personalization, in f64 and in the graph's own order."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vyre import In, Out, empty, f64, func, global_id, i32, kernel, ops, program, while_loop
from vyre.errors import Code, InputError
from vyre.graph.graph import Graph, part, place_of
from vyre.library import Place, Static, as_numbers, enters_devices, on_host
from vyre.toolkit import Rows


@func
def add(a: Any, b: Any) -> Any:
    return a + b


@kernel
def take_preferences(given: In[Any], total: f64, count: int, preferences: Out[f64]) -> None:
    assert len(given) == count, "personalization needs a number for each vertex"
    assert given[global_id()] >= 0 and 0 < total < math.inf, "personalization is not usable"
    preferences[global_id()] = f64(given[global_id()]) / total


@kernel
def count_steps(
    damping: f64, iterations: int, tolerance: f64, until_still: Static, remaining: Out[i32]
) -> None:
    assert 0 <= damping <= 1, "damping must be from 0 to 1"
    assert iterations >= 0, "iterations cannot be negative"
    remaining[0] = iterations
    if until_still:
        assert damping < 1, "with damping=1 the ranks may never settle"
        remaining[0] = i32(min(math.log(min(tolerance, 1) / 2) / math.log(damping), 2e9)) + 2


@program
def iterate(
    out: Rows, into: Rows, given: Any, damping: f64, stopping: Any, until_still: Static
) -> Any:
    count, (iterations, tolerance), remaining = out.num_nodes, stopping, empty(1, i32)
    ranks, preferences = empty(count, f64), empty(count, f64)
    ranks[:] = preferences[:] = 1 / count
    if given is not None:
        take_preferences[count](given, given.sum(dtype=f64), count, preferences)
    if out.weights is None:
        leaving = np.diff(out.offsets).astype(f64)
    else:
        leaving = ops.segment_reduce(add, out.weights.astype(f64), out.offsets, 0.0)
    divisors = np.where(leaving > 0, leaving, 1.0)[into.targets]
    parts = (1.0 if into.weights is None else into.weights) / divisors

    def step() -> None:
        taken = ops.segment_reduce(add, ranks[into.targets] * parts, into.offsets, 0.0)
        spread = 1 - damping + damping * np.where(leaving > 0, 0.0, ranks).sum()
        new = damping * taken + spread * preferences
        remaining[:] -= 1
        if until_still:
            remaining[:] *= abs(new - ranks).sum() > tolerance
        ranks[:] = new

    count_steps[1](damping, iterations, tolerance, until_still, remaining)
    while_loop(remaining, step, 2**31 - 1)
    return ranks


def _check_preferences(given: Any, count: int) -> None:
    fix = "give each vertex a finite number of 0 or more, and some vertex more than 0."
    if len(given) != count:
        message = f"personalization has {len(given)} elements, and the graph {count} vertices"
        raise InputError(Code.BAD_GRAPH, message, fix)
    if len(bad := np.flatnonzero(~(np.isfinite(given) & (given >= 0)))):
        raise InputError(Code.BAD_WEIGHT, f"personalization[{bad[0]}] is {given[bad[0]]}", fix)
    if count and not 0 < (total := given.sum(dtype=f64)) < math.inf:
        raise InputError(Code.BAD_WEIGHT, f"personalization adds up to {total}", fix)


@part("finite weights")
@enters_devices
def _check_weights(g: Graph, place: Place) -> None:
    g._derived(place, "lengths")
    with place.device:
        is_infinite = g._has("weights") and on_host(_total(g._rows(place).weights)) == math.inf
    if is_infinite:
        message = "the weights add up to inf, so they give no shares of rank"
        raise InputError(Code.BAD_WEIGHT, message, "use finite weights, or weighted=False.")


@program
def _total(weights: Any) -> Any:
    return weights.sum(dtype=f64)


@enters_devices
def general_ranks(
    g: Graph, damping: Any, stopping: Any, until_still: bool, weighted: bool, given: Any
) -> Any:
    if given is not None:
        given = as_numbers("personalization", given, Code.BAD_WEIGHT)
    place = place_of(g, given)
    if given is not None:
        if not place.is_traced:
            _check_preferences(on_host(given), g.num_nodes)
        given = place.hold(given)
    if weighted:
        g._derived(place, "finite weights")
    if not g._has_nodes():
        return place.result(place.empty(0, f64))
    weighted = weighted and g._has("weights")
    into = g.reversed()._rows(place) if weighted else g._rows(place, backward=True)
    rows = g._rows(place).rows(weighted), into.rows(weighted)
    with place.device:
        return place.result(iterate(*rows, given, damping, stopping, until_still))
