"""The e-graph's analysis: the range of each class, its value if it has one, and where it varies.

Bounds are doubles, which are exact below 2**53 and are moved outwards above it. A constant also has
its exact bits. A leaf's name spells all that is known of it, so one analysis serves every kernel.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import vyre as vy
from vyre import f64, i64, u64
from vyre.egraph import Analysis
from vyre.ir.types import SCALAR_TYPES, ScalarType
from vyre.optimiser.patterns import Bounds
from vyre.optimiser.terms import Fact

EXACT = 2.0**53
_CODES = "add sub mul neg abs not shl cast floordiv mod shr min max and or xor select eq ne lt le"
_ADD, _SUB, _MUL, _NEG, _ABS, _NOT, _SHL, _CAST, _DIV = range(9)  # These may wrap.
_MOD, _SHR, _MIN, _MAX, _AND, _OR, _XOR, _SELECT, _EQ, _NE, _LT, _LE, _OTHER = range(9, 22)
_BOOL, _U64 = 2, 128


def _kind(type: ScalarType) -> int:
    return 2 * type.bits + type.is_signed


_TYPES = {_kind(type): type for type in SCALAR_TYPES.values() if not type.is_float}


class Known(NamedTuple):
    kind: int  # Twice the type's bits, and one more if it is signed.
    is_constant: bool
    value: i64
    low: f64
    high: f64
    nonzero: bool
    varies: bool
    depth: int


def constant_name(type: ScalarType, value: int) -> str:
    return f"{type}:{value}:{value}:0:0:0"


def leaf_name(number: int, type: ScalarType, fact: Fact) -> str:
    return ":".join(map(str, (type, *map(int, (*fact.bounds, fact.varies, fact.depth)), number)))


def _leaf(name: str) -> Known:
    type, *numbers = name.split(":")
    low, high, nonzero, varies, depth = map(int, numbers[:5])
    below = float(low) if float(low) <= low else math.nextafter(low, -math.inf)
    above = float(high) if float(high) >= high else math.nextafter(high, math.inf)
    bits, is_free = (low + 2**63) % 2**64 - 2**63, low != high
    where = bool(varies) and is_free, depth * is_free
    known = not is_free, i64(bits * (not is_free)), f64(below), f64(above)
    return Known(_kind(SCALAR_TYPES[type]), *known, Bounds.of(low, high, bool(nonzero))[2], *where)


def fact_of(known: Any) -> Fact:
    """In Python's integers."""
    type = _TYPES[known.kind]
    low, high = max(int(known.low), type.min), min(int(known.high), type.max)
    low, high = (type.wrap(known.value),) * 2 if known.is_constant else (low, high)
    return Fact(Bounds.of(low, high, known.nonzero), known.varies, known.depth)


def _literal(known: Any) -> str:
    return constant_name(_TYPES[known.kind], _TYPES[known.kind].wrap(known.value))


def _operator(name: str) -> int:
    code, type, _ = name.split(".")
    codes = _CODES.split()
    return (codes.index(code) if code in codes else _OTHER) << 8 | _kind(SCALAR_TYPES[type])


@vy.func
def power(count: Any) -> Any:
    return vy.bitcast(f64, i64(count + 1023) << 52)


@vy.func
def _slack(x: Any) -> Any:
    """More than a few operations can have rounded away."""
    return 0.0 if abs(x) < EXACT / 2 else abs(x) * 2.0**-50


@vy.func
def _evaluated(code: int, kind: int, a: Any, b: Any) -> Any:
    """The result for constants, before it wraps."""
    x, y, is_huge = a.value, b.value, a.kind == _U64
    is_less = u64(x) < u64(y) if is_huge else x < y
    quotient, by = i64(0), y if y != 0 else i64(1)
    if y != 0 and (code == _DIV or code == _MOD):
        quotient = i64(u64(x) // u64(by)) if is_huge else x // by
    results = (
        *(x + y, x - y, x * y, -x, x if is_huge else abs(x), ~x, x << y),
        *(i64(x != 0) if kind == _BOOL else x, quotient, x - quotient * y if y != 0 else y),
        *(i64(u64(x) >> u64(y)) if is_huge else x >> y, x if is_less else y, y if is_less else x),
        *(x & y, x | y, x ^ y, x, i64(x == y), i64(x != y), i64(is_less), i64(is_less or x == y)),
    )
    return results[code]


@vy.func
def _hull(w: Any, x: Any, y: Any, z: Any) -> Any:
    return min(w, x, y, z), max(w, x, y, z)


@vy.func
def _quotients(a: Any, least: Any, most: Any) -> Any:
    low, high = _hull(a.low / least, a.low / most, a.high / least, a.high / most)
    # Only a dividend that is not exact can have been rounded across a whole number.
    low -= abs(low) * 2.0**-50 if a.low <= -EXACT or a.low >= EXACT else 0.0
    high += abs(high) * 2.0**-50 if a.high <= -EXACT or a.high >= EXACT else 0.0
    return math.floor(low), math.floor(high)


@vy.func
def _interval(code: int, bits: int, a: Any, b: Any) -> Any:
    """The range of the result, before it wraps."""
    low, high = a.low - math.inf, a.high + math.inf
    is_count = b.low >= 0 and b.high < bits
    least, most = power(int(b.low) if is_count else 0), power(int(b.high) if is_count else bits)
    if code == _ADD:
        low, high = a.low + b.low, a.high + b.high
    elif code == _SUB:
        low, high = a.low - b.high, a.high - b.low
    elif code == _MUL:
        low, high = _hull(a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high)
    elif code == _NEG or code == _NOT:
        low, high = -a.high - (code == _NOT), -a.low - (code == _NOT)
    elif code == _ABS:
        low, high = max(a.low, -a.high, 0.0), max(-a.low, a.high)
    elif code == _SHL and is_count:
        low, high = _hull(a.low * least, a.low * most, a.high * least, a.high * most)
    elif code == _CAST and bits > 1:
        low, high = a.low, a.high
    elif code == _DIV and b.low > 0:
        low, high = _quotients(a, b.low, b.high)
    elif code == _DIV:
        low, high = _hull(a.low, a.high, -a.low * (b.low < 0), -a.high * (b.low < 0))
    elif code == _MOD:
        low, high = min(b.low + 1, 0.0), max(b.high - 1, 0.0)
        high = min(high, a.high) if a.low >= 0 else high
    elif code == _SHR:
        # No number reaches the bound at the end of a 64-bit type, so it can be shifted as one less.
        top = a.high - (a.high == power(bits - a.kind % 2)) * a.high * 2.0**-53
        low, high = _hull(a.low / least, a.low / most, top / least, top / most)
        low, high = math.floor(low), math.floor(high)
    elif code == _MIN:
        low, high = min(a.low, b.low), min(a.high, b.high)
    elif code == _MAX:
        low, high = max(a.low, b.low), max(a.high, b.high)
    elif code == _SELECT:
        low, high = _hull(a.low, a.high, b.low, b.high)
    elif code == _AND and (a.low >= 0 or b.low >= 0):
        low, high = f64(0), min(a.high if a.low >= 0 else high, b.high if b.low >= 0 else high)
    elif _AND <= code <= _XOR:
        largest = max(a.high, b.high, -1 - a.low, -1 - b.low, 0.5)
        size = power((vy.bitcast(i64, largest) >> 52) - 1022)
        low, high = -size if min(a.low, b.low) < 0 else f64(0), size - 1
    return low - _slack(low), high + _slack(high)


@vy.func
def _known(kind: int, low: Any, high: Any, nonzero: bool, varies: bool, depth: int) -> Any:
    is_free = low != high or abs(low) >= EXACT
    value, nonzero = i64(0) if is_free else i64(low), nonzero or low > 0 or high < 0
    where = varies and is_free, depth if is_free else 0
    return Known(kind, not is_free, value, low + 0.0, high + 0.0, nonzero, *where)


@vy.func
def _make(node: Any) -> Any:
    code, kind = node.op >> 8, node.op & 255
    bits, is_signed = kind >> 1, kind & 1
    first, b = node.child(0), node.child(node.arity - 1)
    a = node.child(1) if code == _SELECT else first
    if a.is_constant and b.is_constant and code != _SELECT and code != _OTHER:
        value = _evaluated(code, kind, a, b) << (64 - bits)
        value = value >> (64 - bits) if is_signed else i64(u64(value) >> (64 - bits))
        near = f64(value) if is_signed else f64(u64(value))
        return Known(
            kind, True, value, near - _slack(near), near + _slack(near), value != 0, False, 0
        )
    low, high = _interval(code, bits, a, b)
    end = power(bits - is_signed)
    start = -end * is_signed
    if code <= _DIV and (low < start or high >= end):
        low, high = start, end
    varies, depth = first.varies or a.varies or b.varies, max(first.depth, a.depth, b.depth)
    return _known(kind, max(low, start), min(high, end - 1), False, varies, depth)


@vy.func
def _merge(a: Any, b: Any) -> Any:
    low, high, nonzero = max(a.low, b.low), min(a.high, b.high), a.nonzero or b.nonzero
    if a.is_constant or b.is_constant:
        return Known(
            a.kind, True, a.value if a.is_constant else b.value, low, high, nonzero, False, 0
        )
    return _known(a.kind, low, high, nonzero, a.varies and b.varies, min(a.depth, b.depth))


@vy.func
def is_constant(known: Any) -> Any:
    return known.is_constant


RANGES = Analysis(Known, _leaf, _make, _merge, _operator, folds=is_constant, literal=_literal)
