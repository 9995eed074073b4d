"""Each part of the library on a small input, beside the same call on the reference."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from vyre import graph, ops
from vyre.api.program import program
from vyre.conform.checks import Check, expect
from vyre.conform.programs.kernels import latest
from vyre.egraph import EGraph, Rule
from vyre.runtime import registry
from vyre.runtime.device import Device
from vyre.scanner.scanner import Scanner

_SIZE, _VERTICES, _EDGES = 1100, 70, 200


def _keys(below: int = 1 << 16, size: int = _SIZE, seed: int = 0) -> Any:
    return np.random.default_rng(seed).integers(0, below, size, np.uint32)


def _reals() -> Any:
    return np.random.default_rng(0).uniform(1, 2, _SIZE).astype(np.float32)


def _graph(is_acyclic: bool = False) -> graph.Graph:
    a, b = (_keys(_VERTICES, _EDGES, seed).astype(np.int32) for seed in (1, 2))
    if is_acyclic:
        a, b = np.minimum(a, b), np.maximum(a, b) + 1
    return graph.Graph.from_edges(a, b, _keys(9, _EDGES).astype(np.float32), _VERTICES + 1)


def _facts(seed: int) -> Any:
    return (_keys(1 << 32, 2 * _VERTICES + 2, seed) & np.uint32(0x11111111)).reshape(-1, 2)


@program
def _sorted_rows(a: Any) -> Any:
    return np.argsort(a)


def _saturated() -> tuple[Any, ...]:
    egraph = EGraph()
    root = egraph.add("(+ (* a 1) (+ b c))")
    rules = [Rule("(+ ?a ?b)", "(+ ?b ?a)"), Rule("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)")]
    reason = egraph.saturate([*rules, Rule("(* ?a 1)", "?a")]).stop_reason
    return reason, egraph.num_nodes, egraph.num_classes, *egraph.extract(root)


def _scanned() -> tuple[Any, ...]:
    scanner = Scanner(["the", "other", "tok_[0-9]{4}", r"\b[a-z]+ing\b", "(?s)BEGIN.*?END"])
    matches = scanner.scan(b"the other tok_1234 is BEGINning\0\xff\nsomething; END tok_12")
    return matches["pattern"], matches["start"], matches["end"]


_CALLS: dict[str, Callable[[], Any]] = {
    "sum, min and max": lambda: (ops.sum(_reals()), ops.min(_keys()), ops.max(_reals())),
    "argmin, argmax, any and all": lambda: tuple(
        function(_keys(9)) for function in (ops.argmin, ops.argmax, ops.any, ops.all)
    ),
    "cumsum": lambda: (ops.cumsum(_keys(1 << 32)), ops.cumsum(_reals())),
    "reduce and accumulate": lambda: (
        ops.reduce(latest, _keys(2), 0),
        ops.accumulate(latest, _keys(3)),
    ),
    "segment_reduce": lambda: ops.segment_reduce(latest, _keys(3), np.sort(_keys(_SIZE, 9)), 0),
    "argsort": lambda: ops.argsort(_keys().astype(np.int16)),
    "unique": lambda: ops.unique(_keys(200).astype(np.uint8)),
    "bincount": lambda: ops.bincount(_keys(20)),
    "searchsorted and take": lambda: (
        ops.searchsorted(np.sort(_keys()), _keys(seed=1)),
        ops.take(_reals(), _keys(_SIZE)),
    ),
    "compress": lambda: ops.compress(_keys(2), _reals()),
    "bitsets": lambda: ops.bitset.count(
        ops.bitset.union(ops.bitset.pack(_keys(2)), ops.bitset.pack(_keys(2, seed=1)))
    ),
    "rows sorted in a program": lambda: _sorted_rows(_keys(200).astype(np.uint8).reshape(11, -1)),
    "weighted bincount": lambda: ops.bincount(_keys(20), _reals()),
    "advance": lambda: graph.advance(_graph(), [1, 2, 3]),
    "bfs": lambda: graph.bfs(_graph(), 1, parents=True),
    "sssp": lambda: graph.sssp(_graph(), 1),
    "connected_components": lambda: graph.connected_components(_graph()),
    "pagerank": lambda: graph.pagerank(_graph(), iterations=3),
    "topological_levels": lambda: graph.topological_levels(_graph(is_acyclic=True)),
    "dataflow": lambda: graph.dataflow(_graph(), _facts(3), _facts(4)),
    "Scanner": _scanned,
    "egraph": _saturated,
}


def _check(call: Callable[[], Any], device: Device) -> float | None:
    found = call()
    with registry.device("reference"):
        expected = call()
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    errors = [expect(got, want, f"result {k}") for k, (got, want) in enumerate(pairs)]
    return max((error for error in errors if error is not None), default=None)


def checks() -> Iterator[Check]:
    return (Check(name, partial(_check, call)) for name, call in _CALLS.items())
