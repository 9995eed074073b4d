"""The workloads, as data that both sides build from."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from vyre.egraph import EGraph, Rule

_SUM = [("(+ ?a ?b)", "(+ ?b ?a)"), ("(+ ?a (+ ?b ?c))", "(+ (+ ?a ?b) ?c)")]
_RING = [
    *_SUM,
    ("(* ?a ?b)", "(* ?b ?a)"),
    ("(* ?a (* ?b ?c))", "(* (* ?a ?b) ?c)"),
    ("(* ?a (+ ?b ?c))", "(+ (* ?a ?b) (* ?a ?c))"),
    ("(+ (* ?a ?b) (* ?a ?c))", "(* ?a (+ ?b ?c))"),
    ("(- ?a ?b)", "(+ ?a (neg ?b))"),
    ("(neg (neg ?a))", "?a"),
    ("(* ?a (neg ?b))", "(neg (* ?a ?b))"),
    ("(+ ?a (neg ?a))", "0"),
    ("(+ ?a 0)", "?a"),
    ("(* ?a 0)", "0"),
    ("(* ?a 1)", "?a"),
]


class Saturating(NamedTuple):
    title: str
    term: str
    rules: list[tuple[str, str]]
    iterations: int

    def ours(self, device: Any) -> tuple[EGraph, Callable[[], object]]:
        """A graph that is ready, and the call to time."""
        g, rules = EGraph(device), [Rule(*sides) for sides in self.rules]
        g.add(self.term)
        return g, lambda: g.saturate(rules, self.iterations, np.inf, match_limit=np.inf)


class Rebuilding(NamedTuple):
    """Leaves under three layers of binary nodes, with `width` in each.

    Node `i` of a layer has the children `i` and `partner(i)` in the layer below. Partners keep the
    pairs `2k, 2k + 1` together, so uniting pairs of leaves unites pairs in every layer.
    """

    title: str
    width: int
    share: int  # Of each 1,000 pairs of leaves, so many are united.

    LAYERS = 3
    SCATTER = 40503

    def partner(self, i: Any) -> Any:
        return i // 2 * self.SCATTER % (self.width // 2) * 2 + i % 2

    def ours(self, device: Any) -> tuple[EGraph, Callable[[], object]]:
        g, positions = EGraph(device), np.arange(self.width)
        layer = leaves = g.add_nodes(range(self.width))
        for k in range(self.LAYERS):
            layer = g.add_nodes(f"f{k}", layer, layer[self.partner(positions)])
        g.rebuild()
        pairs = positions[: self.width // 2]
        pairs = pairs[pairs * self.SCATTER % 1009 < self.share]
        even, odd = leaves[2 * pairs], leaves[2 * pairs + 1]
        return g, lambda: (g.union(even, odd), g.rebuild())[1]


def _sum(count: int) -> Saturating:
    term = reduce(lambda total, k: f"(+ {total} x{k})", range(1, count), "x0")
    return Saturating(f"A sum of {count} terms", term, _SUM, 100)


def _ring(iterations: int) -> Saturating:
    term = "(* (+ a b) (* (- c d) (+ e (+ f 1))))"
    return Saturating(f"Ring algebra, {iterations} iterations", term, _RING, iterations)


def _width(quick: bool) -> int:
    return 1000 if quick else 250_000


# Each is given whether the run is a quick one.
LARGE: dict[str, Callable[[bool], Saturating | Rebuilding]] = {
    "sums": lambda quick: _sum(5 if quick else 10),
    "ring": lambda quick: _ring(4 if quick else 9),
    "many_unions": lambda quick: Rebuilding("Rebuilding, many unions", _width(quick), 800),
    "few_unions": lambda quick: Rebuilding("Rebuilding, few unions", _width(quick), 8),
}
SMALL: dict[str, Callable[[bool], Saturating | Rebuilding]] = {
    "small_sum": lambda quick: _sum(5),
    "small_ring": lambda quick: _ring(3),
    "small_unions": lambda quick: Rebuilding("Rebuilding a small graph", 62, 800),
}
MAKERS = LARGE | SMALL
