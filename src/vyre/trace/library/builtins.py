"""Python's built-in functions and its math module, where an argument is traced."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from vyre.array import sizes
from vyre.array.faults import Fault
from vyre.dispatch.records import StructuredArray
from vyre.trace import control
from vyre.trace.conversions import check, convert, elementwise, result_type, size_of, truncated
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS, implements
from vyre.trace.library.complex_numbers import compose
from vyre.trace.outside import reachable
from vyre.trace.ranges import Range
from vyre.trace.refusals import bad_type
from vyre.trace.values import (
    Array,
    Listed,
    Scalar,
    Traced,
    integer,
    is_number,
    python_number,
    traced,
)

_ONE_ELEMENT = Fault(
    "shape", "an array of {} elements is used as {} number", "use .any() or .all(), or pick one."
)
_DOMAIN = Fault("value", "math domain error", "test the argument, or use NumPy's function.")
_RANGE = Fault("overflow", "math range error", "test the argument, or use NumPy's function.")


def when_traced(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register an implementation, which is needed only if some argument holds a stand-in."""

    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        def either(function: Any, *args: Any, **keywords: Any) -> Any:
            items = reachable(args, keywords)
            is_traced = any(isinstance(x, Traced | Range | np.ndarray) for x in items)
            return (implementation if is_traced else function)(*args, **keywords)

        FUNCTIONS.update((f, functools.partial(either, f)) for f in functions)
        return implementation

    return register


@implements(method="item")
def item(x: Any, *index: Any) -> Any:
    if index:
        x = x.reshape(-1)[index[0]] if len(index) == 1 and is_number(index[0]) else x[index]
    x = only(x)
    if x.kind in "iu":
        return integer(size_of(x))
    return python_number(*convert(x, {"b": bool, "f": float, "c": complex}[x.kind]).parts)


def only(x: Any) -> Any:
    """The one element of an array."""
    if isinstance(x := traced(x), Array):
        current().require_equal(size_of(x.size), size_of(1), _ONE_ELEMENT)
        return x[(0,) * x.ndim]
    return x


@implements(method="tolist")
def tolist(x: Any) -> Any:
    return [tolist(row) for row in x] if x.ndim else item(x)


@implements(bool, operator.truth)
def bool_(x: Any = False) -> Any:
    if isinstance(x, Range):
        return integer(x.steps) > 0
    if isinstance(x, Listed):
        return x.count > 0
    if not isinstance(x, Traced):
        return bool(x)
    number = only(x)
    return number != 0 if number.python_type is int else item(convert(number, bool))


def _real(x: Any) -> Any:
    if not isinstance(x, Traced | np.ndarray) or traced(x).kind == "c":
        raise bad_type("a real number is needed here", "take .real, or pick one element.")
    return only(x)


@when_traced(int)
def int_(x: Any) -> Any:
    x = _real(x)
    return integer(
        truncated(x) if x.kind == "f" else size_of(convert(x, int) if x.kind == "b" else x)
    )


@when_traced(float)
def float_(x: Any) -> Any:
    return item(convert(_real(x), float))


@when_traced(complex)
def complex_(real: Any = 0.0, imag: Any = 0.0) -> Any:
    a, b = (convert(only(x), complex) for x in (real, imag))
    return item(compose(a.real - b.imag, a.imag + b.real))


@when_traced(operator.index)
def index(x: Any) -> Any:
    return integer(size_of(x))


@implements(len)
def len_(items: Any) -> Any:
    if isinstance(items, Range):
        return integer(current().facts.maximum(items.steps, 0))
    if isinstance(items, Listed):
        return items.count
    if isinstance(items, Traced) and not items.ndim:
        raise bad_type("a number has no length", "test np.ndim(x) first.")
    return items.shape[0] if isinstance(items, Traced | StructuredArray) else len(items)


@implements(isinstance)
def isinstance_(x: Any, kinds: Any) -> bool:
    if isinstance(x, StructuredArray):
        return issubclass(np.ndarray, kinds)
    return (
        issubclass(x.python_type, kinds)
        if isinstance(x, Traced | Range | Listed)
        else isinstance(x, kinds)
    )


@implements(type)
def type_(x: Any) -> Any:
    return x.python_type if isinstance(x, Traced | Range | Listed) else type(x)


@when_traced(abs)
def abs_(x: Any) -> Any:
    return operator.abs(traced(x))


@when_traced(divmod)
def divmod_(a: Any, b: Any) -> Any:
    return traced(a) // b, traced(a) % b


@when_traced(pow)
def pow_(base: Any, exp: Any) -> Any:
    return traced(base) ** exp


@when_traced(round)
def round_(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _rounded(np.rint, number)
    x = only(number)
    if not x.is_weak:
        return np.round(x, ndigits)
    if x.kind != "f" or operator.index(ndigits) not in range(8):
        return round(x.specialised(), ndigits)
    # Python rounds the exact product, so what was lost in making it settles a seeming tie.
    value, scale = convert(x, float), 10.0 ** operator.index(ndigits)
    product, high = value * scale, value * (2.0**27 + 1)
    high -= high - value
    lost = (high * scale - product) + (value - high) * scale
    is_moved = (product - np.floor(product) == 0.5) & (lost != 0)
    whole = np.where(is_moved, np.copysign(np.floor(product) + (lost > 0), value), np.rint(product))
    return item(np.where(abs(product) < 2.0**53, whole / scale, value))


@when_traced(sum)
def sum_(items: Any, start: Any = 0) -> Any:
    return start + items.sum(axis=0, dtype=result_type(items, start))


def _extreme(name: str, *args: Any, key: Any = None, **default: Any) -> Any:
    """The first of the best items, so a NaN counts only if it comes first."""
    is_min, items = name == "min", args[0] if len(args) == 1 else args
    if isinstance(items, Array) and items.ndim == 1 and key is None and not default:
        best = np.fmin.reduce(items) if is_min else np.fmax.reduce(items)
        return np.where(items[0] != items[0], items[0], best)[()]
    items = [traced(x) if isinstance(x, np.ndarray) else x for x in items]
    keys = items if key is None else list(map(key, items))
    if not items:
        return getattr(builtins, name)(items, **default)
    best, best_key = items[0], keys[0]
    for x, x_key in zip(items[1:], keys[1:], strict=True):
        if key is None and {type_(best), type_(x)} == {int} and Scalar in (type(best), type(x)):
            extreme = sizes.apply(name, size_of(best), size_of(x))
            best = best_key = integer(current().facts.simplified(extreme))
        else:
            is_better = x_key < best_key if is_min else x_key > best_key
            best, best_key = _chosen(is_better, (x, x_key), (best, best_key))
    return best


def _chosen(test: Any, a: Any, b: Any) -> Any:
    return control.branch(test, lambda: a, lambda: b)


def _search(goal: bool, items: Any) -> Any:
    """`any` and `all`. An item after one that might settle the answer is taken in a branch."""
    if isinstance(items, Array) and items.ndim == 1:
        return bool_(items.any() if goal else items.all())
    end, rest = object(), iter(items)

    def search() -> Any:
        while (x := next(rest, end)) is not end:
            if isinstance(settles := bool_(x) == goal, Traced):
                return control.branch(settles, lambda: goal, search)
            if settles:
                return goal
        return not goal

    if isinstance(items, list | tuple):
        return functools.reduce(
            operator.or_ if goal else operator.and_, map(bool_, items), not goal
        )
    return search()


FUNCTIONS[min], FUNCTIONS[max] = (functools.partial(_extreme, name) for name in ("min", "max"))
FUNCTIONS[any], FUNCTIONS[all] = (functools.partial(_search, goal) for goal in (True, False))


def _rounded(ufunc: np.ufunc, x: Any) -> Any:
    number = _real(x)
    return int_(ufunc(number) if number.kind == "f" else number)


@when_traced(math.isqrt)
def isqrt(n: Any) -> Any:
    whole = convert(integer(size_of(n)), np.int64)
    check(whole >= 0, _DOMAIN)
    root = convert(np.sqrt(whole), np.int64)
    return item(root - (root * root > whole))


@when_traced(math.gcd)
def gcd(*integers: Any) -> Any:
    return item(functools.reduce(np.gcd, map(index, integers), traced(0)))


@when_traced(math.isclose)
def isclose(a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    x, y = (convert(_real(traced(v)), float) for v in (a, b))
    gap, allowed = abs(x - y), np.maximum(rel_tol * np.maximum(abs(x), abs(y)), abs_tol)
    return item((x == y) | (np.isfinite(x) & np.isfinite(y) & (gap <= allowed)))


def _math(name: str, function: Callable[..., Any], fault: Fault | None) -> None:
    """Where NumPy's result stops being finite, Python raises an exception."""

    @when_traced(getattr(math, name))
    def implementation(*args: Any) -> Any:
        operands = [convert(_real(traced(x)), float) for x in args]
        result = function(*operands)
        if fault:
            is_number = functools.reduce(operator.and_, (x == x for x in operands))
            check((result == result) | ~is_number, _DOMAIN)
            is_finite = functools.reduce(operator.and_, map(np.isfinite, operands))
            check(np.isfinite(result) | ~is_finite, fault)
        return item(result)


for (
    _name
) in "atan atan2 tanh asinh cbrt fabs copysign degrees radians isnan isinf isfinite".split():
    _math(_name, getattr(np, _name), None)
for _name in "sqrt log2 log10 log1p sin cos tan asin acos acosh atanh fmod".split():
    _math(_name, getattr(np, _name), _DOMAIN)
for _name in "exp exp2 expm1 sinh cosh pow".split():
    _math(_name, getattr(np, _name), _RANGE)
for _name in ("erf", "erfc"):
    _math(_name, functools.partial(elementwise, _name), None)
_math("log", lambda x, *base: np.log(x) / np.log(*base) if base else np.log(x), _DOMAIN)
_math("hypot", lambda *sides: functools.reduce(np.hypot, sides[1:], abs(sides[0])), None)
for _name in ("floor", "ceil", "trunc"):
    when_traced(getattr(math, _name))(functools.partial(_rounded, getattr(np, _name)))
