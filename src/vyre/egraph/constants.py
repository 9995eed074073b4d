"""Constant folding, in exact fractions.

Floats would make `(+ (+ 0.1 0.2) 0.3)` differ from `(+ 0.1 (+ 0.2 0.3))`, and a rule that regroups
sums would then prove two numbers equal.
"""

from __future__ import annotations

import re
from fractions import Fraction
from typing import Any, NamedTuple

import vyre as vy
from vyre.egraph.analysis import Analysis

_OPERATORS = "+", "-", "*", "/"
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE = range(len(_OPERATORS))
_LIMIT = 2**62  # Numerators and denominators are below it, so that the sum of two fits.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\d+/0*[1-9]\d*", re.ASCII)


class Constant(NamedTuple):
    """A number that is too long to fold has a denominator of 0, as has what is no number."""

    is_constant: bool
    value: float
    is_symbol: bool
    numerator: int
    denominator: int


def _leaf(name: str) -> Constant:
    if not _NUMBER.fullmatch(name):
        return Constant(False, 0.0, True, 0, 0)
    top, _, bottom = name.partition("/")
    value = float(top) / float(bottom or 1)
    if len(name) > 200 or len(name.lower().partition("e")[2].lstrip("+-0")) > 2:
        return Constant(value == value, value if value == value else 0.0, False, 0, 0)
    numerator, denominator = Fraction(name).as_integer_ratio()
    if max(abs(numerator), denominator) >= _LIMIT:
        return Constant(True, value, False, 0, 0)
    return Constant(True, float(numerator) / float(denominator), False, numerator, denominator)


@vy.func
def _fits(a: int, b: int) -> bool:
    """Whether their product is below the limit. Rounding cannot hide a product that is not."""
    return abs(float(a) * float(b)) < _LIMIT * 0.999


@vy.func
def _make(node: Any) -> Constant:
    unknown = Constant(False, 0.0, False, 0, 0)
    if node.op < 0 or node.arity > 2 or (node.arity == 1 and node.op != _SUBTRACT):
        return unknown
    a, b = node.child(0), node.child(node.arity - 1)
    p, q, r, s = a.numerator, a.denominator, b.numerator, b.denominator
    if node.arity == 1:
        p, q = 0, 1
    if node.op == _DIVIDE:
        r, s = s if r > 0 else -s, abs(r)
    is_sum = node.op <= _SUBTRACT
    fits = _fits(q, s) and (_fits(p, s) and _fits(r, q) if is_sum else _fits(p, r))
    if q == 0 or s == 0 or not fits:
        return unknown
    top = p * s + (r if node.op == _ADD else -r) * q if is_sum else p * r
    common, rest = q * s, abs(top)
    while rest != 0:
        common, rest = rest, common % rest
    top, bottom = top // common, q * s // common
    if abs(top) >= _LIMIT:
        return unknown
    return Constant(True, float(top) / float(bottom), False, top, bottom)


@vy.func
def _merge(a: Any, b: Any) -> Constant:
    known = a if a.is_constant and a.denominator >= b.denominator else b
    is_symbol = a.is_symbol or b.is_symbol
    return Constant(known.is_constant, known.value, is_symbol, known.numerator, known.denominator)


@vy.func
def _conflict(a: Any, b: Any) -> Any:
    if a.denominator != 0 and b.denominator != 0:
        return a.numerator != b.numerator or a.denominator != b.denominator
    return a.is_constant and b.is_constant and a.value != b.value


@vy.func
def _folds(fact: Any) -> Any:
    return fact.denominator != 0


def _literal(fact: Constant) -> str:
    """An integer, a decimal if a short one is exact, or else a fraction."""
    exact, decimal = Fraction(fact.numerator, fact.denominator), repr(fact.value)
    return decimal if exact.denominator > 1 and Fraction(decimal) == exact else str(exact)


class Constants(Analysis):
    """Folds `+ - * /`. Its facts have `is_constant`, `value` and `is_symbol`."""

    def __init__(self) -> None:
        hooks: dict[str, Any] = {"conflict": _conflict, "folds": _folds, "literal": _literal}
        super().__init__(Constant, _leaf, _make, _merge, _OPERATORS, **hooks)
