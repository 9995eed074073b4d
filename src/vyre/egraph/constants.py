"""Constant folding, in exact fractions.

Floats would make `(+ (+ 0.1 0.2) 0.3)` differ from `(+ 0.1 (+ 0.2 0.3))`, and a rule that regroups
sums would then prove two numbers equal.
"""

from __future__ import annotations

import math
import re
import sys
from fractions import Fraction
from typing import Any, NamedTuple

import vyre as vy
from vyre.egraph.analysis import Analysis

_OPERATORS = "+", "-", "*", "/"
_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE = range(len(_OPERATORS))
_LIMIT = 2**62  # Numerators and denominators are below it, so that the sum of two fits.
_MAX_CHARACTERS, _MAX_EXPONENT_DIGITS = 600, 4  # Nothing is known of a longer number.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?\d+/0*[1-9]\d*", re.ASCII)


class Constant(NamedTuple):
    """A number that is too long to fold has a denominator of 0, as has what is no number."""

    is_constant: bool
    value: float
    is_symbol: bool
    numerator: int
    denominator: int
    digest: int  # Tells apart the numbers that are too long to fold, as their floats do not.


def _leaf(name: str) -> Constant:
    is_number = bool(_NUMBER.fullmatch(name))
    exponent = name.lower().partition("e")[2].lstrip("+-0")
    if not is_number or len(name) > _MAX_CHARACTERS or len(exponent) > _MAX_EXPONENT_DIGITS:
        return Constant(False, 0.0, not is_number, 0, 0, 0)
    top, bottom = (exact := Fraction(name)).as_integer_ratio()
    if max(abs(top), bottom) < _LIMIT:
        return Constant(True, float(top) / float(bottom), False, top, bottom, 0)
    # However small it is, a condition must not take it for zero.
    size = math.inf if abs(exact) > sys.float_info.max else max(float(abs(exact)), math.ulp(0))
    return Constant(True, size if top > 0 else -size, False, 0, 0, hash(exact))


@vy.func
def _fits(a: int, b: int) -> bool:
    """Whether their product is below the limit. Rounding cannot hide a product that is not."""
    return abs(float(a) * float(b)) < _LIMIT * 0.999


@vy.func
def _lowest(top: int, bottom: int) -> Any:
    common, rest = bottom, abs(top)
    while rest != 0:
        common, rest = rest, common % rest
    return top // common, bottom // common


@vy.func
def _make(node: Any) -> Constant:
    unknown = Constant(False, 0.0, False, 0, 0, 0)
    if node.op < 0 or node.arity > 2 or (node.arity == 1 and node.op != _SUBTRACT):
        return unknown
    a, b = node.child(0), node.child(node.arity - 1)
    p, q, r, s = a.numerator, a.denominator, b.numerator, b.denominator
    if node.arity == 1:
        p, q = 0, 1
    if node.op == _DIVIDE:
        r, s = s if r > 0 else -s, abs(r)
    if q == 0 or s == 0:
        return unknown
    # Common factors go first, or two decimals of ten places would not fit.
    if node.op <= _SUBTRACT:
        y, s = _lowest(q, s)
        x, r = s, r if node.op == _ADD else -r
    else:
        p, s = _lowest(p, s)
        x, q = _lowest(r, q)
        y = 0
    if not (_fits(p, x) and _fits(r, y) and _fits(q, s)):
        return unknown
    top, bottom = _lowest(p * x + r * y, q * s)
    if abs(top) >= _LIMIT:
        return unknown
    return Constant(True, float(top) / float(bottom), False, top, bottom, 0)


@vy.func
def _merge(a: Any, b: Any) -> Constant:
    is_constant, value, _, top, bottom, digest = a if a.is_constant else b
    return Constant(is_constant, value, a.is_symbol or b.is_symbol, top, bottom, digest)


@vy.func
def _conflict(a: Any, b: Any) -> Any:
    is_same = a.numerator == b.numerator and a.denominator == b.denominator
    is_same = is_same and a.value == b.value and a.digest == b.digest
    return a.is_constant and b.is_constant and not is_same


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
