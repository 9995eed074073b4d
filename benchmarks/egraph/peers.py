"""The same workloads in egglog, through its low-level bindings and with parsing left untimed."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from egglog import bindings

from benchmarks.egraph.workloads import Rebuilding, Saturating

_NAMES = {"+": "Add", "*": "Mul", "-": "Sub", "neg": "Neg"}
_TERMS = "(datatype T (Leaf String) (Add T T) (Mul T T) (Sub T T) (Neg T))"


def _translated(term: str) -> str:
    def token(found: re.Match[str]) -> str:
        name = found[0]
        return name[1:] if name[0] == "?" else _NAMES.get(name, f'(Leaf "{name}")')

    return re.sub(r"[^\s()]+", token, term)


def _saturating(work: Saturating) -> tuple[str, str]:
    rules = (f"(rewrite {_translated(lhs)} {_translated(rhs)})" for lhs, rhs in work.rules)
    return " ".join([_TERMS, *rules, _translated(work.term)]), f"(run {work.iterations})"


def _rebuilding(work: Rebuilding) -> tuple[str, str]:
    """Rules make the graph. Their helper tables hold no classes, so need no rebuilding."""

    def node(layer: int, i: str) -> str:
        if layer == 0:
            return f"(Leaf {i})"
        partner = f"(+ (* (% (* (/ {i} 2) {work.SCATTER}) {work.width // 2}) 2) (% {i} 2))"
        return f"(F{layer} {node(layer - 1, i)} {node(layer - 1, partner)})"

    layers = " ".join(f"(F{k + 1} T T)" for k in range(work.LAYERS))
    setup = f"""
        (datatype T (Leaf i64) {layers}) (relation Index (i64)) (relation Pair (i64 i64))
        (ruleset build) (ruleset unite) (Index 0)
        (rule ((Index i) (< i {work.width // 2})) ((Index (* 2 i)) (Index (+ (* 2 i) 1)))
              :ruleset build)
        (rule ((Index i)) ({node(work.LAYERS, "i")}) :ruleset build)
        (rule ((Index i) (< i {work.width // 2}) (< (% (* i {work.SCATTER}) 1009) {work.share}))
              ((Pair (* 2 i) (+ (* 2 i) 1))) :ruleset build)
        (rule ((Pair i j)) ((union (Leaf i) (Leaf j))) :ruleset unite)
        (run build 100)
    """
    return setup, "(run unite 1)"


def prepared(work: Saturating | Rebuilding) -> tuple[Any, Callable[[], Any]]:
    """A graph that is ready, and the call to time."""
    setup, timed = _saturating(work) if isinstance(work, Saturating) else _rebuilding(work)
    graph = bindings.EGraph()
    graph.run_program(*graph.parse_program(setup))
    commands = graph.parse_program(timed)
    return graph, lambda: graph.run_program(*commands)


def sizes(graph: Any) -> tuple[int, int]:
    """Its nodes and its classes."""
    tables = [table for table in graph.freeze().functions.values() if table.output_sort == "T"]
    classes = [row.output for table in tables for row in table.rows]
    return len(classes), len(set(classes))
