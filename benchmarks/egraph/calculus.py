"""Prove goals in algebra and calculus, with rules and goals from files of JSON lines."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

from vyre.egraph import Constants, EGraph, Rule


def _nonzero(e: Any) -> Any:
    return not e.is_constant or e.value != 0


def _is_symbol(e: Any) -> Any:
    return e.is_symbol


def _is_constant(e: Any) -> Any:
    return e.is_constant


def _is_independent(c: Any, x: Any) -> Any:
    return c.id != x.id and (c.is_constant or c.is_symbol)


_CONDITIONS: dict[str, Any] = {
    "is_not_zero": _nonzero,
    "is_sym": _is_symbol,
    "is_const": _is_constant,
    "is_const_or_distinct_var": _is_independent,
}


def _rule(name: str, lhs: str, rhs: str, when: list[list[str]]) -> Rule:
    return Rule(lhs, rhs, name, [partial(_CONDITIONS[test], *held) for test, *held in when])


def read(folder: Path) -> tuple[list[Rule], list[dict[str, Any]]]:
    """The rules and the goals of egg's `math` tests."""
    rules, goals = (
        [json.loads(line) for line in (folder / f"math-{name}.jsonl").read_text().splitlines()]
        for name in ("rules", "goals")
    )
    return [_rule(**fields) for fields in rules], goals


def proves(rules: list[Rule], goal: dict[str, Any], device: Any = None) -> bool:
    g = EGraph(device, analysis=Constants())
    return g.saturate(rules, goal=(g.add(goal["start"]), g.add(goal["goal"]))).stop_reason == "goal"
