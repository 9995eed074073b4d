"""Complex arithmetic, as formulas on the real and the imaginary part."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from vyre.array.nodes import Const
from vyre.trace.conversions import broadcast_shapes, filled
from vyre.trace.current import current
from vyre.trace.dispatch import implements
from vyre.trace.library.ufuncs import define, like, select
from vyre.trace.rules import following
from vyre.trace.values import Array, python_number, traced, wrap


def compose(real: Any, imag: Any) -> Any:
    shape = broadcast_shapes([real.lengths, imag.lengths])
    return wrap(*filled(real, shape), *filled(imag, shape))


def _part(x: Any, number: int) -> Any:
    if isinstance(x, Array):
        return Array([x.windows[number]], x.is_writeable)
    return python_number(x.parts[number]) if x.is_weak else wrap(x.parts[number])


@implements(np.real, attribute="real")
def real(val: Any) -> Any:
    x = traced(val)
    return _part(x, 0) if x.kind == "c" else x


@implements(np.imag, attribute="imag")
def imag(val: Any) -> Any:
    x = traced(val)
    if x.kind == "c":
        return _part(x, 1)
    if isinstance(x, Array):
        return np.broadcast_to(like(x, 0), x.shape)
    return x.python_type(0) if x.is_weak else like(x, 0)


@implements(method="conj conjugate")
def conjugate(x: Any) -> Any:
    if x.kind != "c":
        return x
    return python_number(*np.conjugate(x).parts) if x.is_weak else np.conjugate(x)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    z = traced(z)
    radians = np.arctan2(z.imag if z.kind == "c" else traced(0), z.real)
    return np.degrees(radians) if deg else radians


def _multiply(a: Any, b: Any) -> Any:
    return compose(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(a: Any, b: Any) -> Any:
    """Smith's method, which never squares the divisor."""
    is_wide = abs(b.real) >= abs(b.imag)
    large, small = select(is_wide, b.real, b.imag), select(is_wide, b.imag, b.real)
    first, second = select(is_wide, a.real, a.imag), select(is_wide, a.imag, a.real)
    ratio = select(large == 0, 0, small / large)
    scale = 1 / select(large == 0, abs(large), large + small * ratio)
    across = (second - first * ratio) * scale
    return compose((first + second * ratio) * scale, select(is_wide, across, -across))


def _exp(z: Any) -> Any:
    length = np.exp(z.real)
    height = length * np.sin(z.imag)
    return compose(
        length * np.cos(z.imag), following(select(z.imag == 0, z.imag, height), lambda: height)
    )


def _sqrt(z: Any) -> Any:
    large = select(np.isinf(z.imag), math.inf, np.sqrt(abs(z) * 0.5 + abs(z.real) * 0.5))
    small = select(np.isinf(z.imag), math.inf, select(large == 0, 0, abs(z.imag) / large * 0.5))
    is_right = z.real >= 0
    root = compose(
        select(is_right, large, small), np.copysign(select(is_right, small, large), z.imag)
    )
    return following(root, lambda: np.exp(np.log(z) * 0.5))


def _power(base: Any, exponent: Any) -> Any:
    """A small whole exponent multiplies, as in NumPy."""
    parts = [part.value for part in exponent.parts if isinstance(part, Const)]
    if len(parts) == 2 and parts[1] == 0 and parts[0] in range(-99, 100) and parts[0] != 0:
        count, square = abs(int(parts[0])), base
        result: Any = None
        while count:
            if count & 1:
                result = square if result is None else result * square
            count, square = count >> 1, square * square
        return np.positive(result) if parts[0] > 0 else np.reciprocal(result)
    at_zero = select(exponent.real > 0, like(base, 0), complex(math.nan, math.nan))
    power = np.exp(exponent * np.log(base))

    def smooth() -> Any:
        """At zero, a whole power is a product, and one below 1 is infinitely steep."""
        near = select((exponent.real > 1) | (exponent == 0), 0, base * math.nan)
        product = base
        for whole in range(1, current().order + 1):
            near, product = select(exponent == whole, product, near), product * base
        return select(base == 0, near, power)

    return following(select(exponent == 0, 1, select(base == 0, at_zero, power)), smooth)


def _turned(z: Any, quarters: int) -> Any:
    """`z` times i or -i, exactly."""
    return compose(-z.imag, z.real) if quarters == 1 else compose(z.imag, -z.real)


def _tanh(z: Any) -> Any:
    x, y = np.tanh(z.real), np.tan(z.imag)
    return compose(x, y) / compose(like(x, 1), x * y)


def _expm1(z: Any) -> Any:
    across = np.expm1(z.real) * np.cos(z.imag) - 2 * np.sin(z.imag / 2) ** 2
    return compose(across, np.exp(z.real) * np.sin(z.imag))


def _plus(number: float, z: Any) -> Any:
    """This keeps the sign of an imaginary zero, which picks the side of a branch cut."""
    return compose(number + z.real, z.imag)


def _inverse_sine(z: Any, is_cosine: bool) -> Any:
    """Kahan's formulas."""
    a, b = np.sqrt(_plus(1, -z)), np.sqrt(_plus(1, z))
    height = np.arcsinh(a.real * b.imag - a.imag * b.real)
    if is_cosine:
        return compose(2 * np.arctan2(a.real, b.real), -height)
    return compose(np.arctan2(z.real, a.real * b.real - a.imag * b.imag), height)


def _inverse_cosh(z: Any) -> Any:
    turned = np.arccos(z)
    found = compose(abs(turned.imag), np.copysign(turned.real, z.imag))
    return following(found, lambda: np.log(z + np.sqrt(_plus(1, z)) * np.sqrt(_plus(-1, z))))


def _less(a: Any, b: Any, or_equal: bool) -> Any:
    is_ordered = (a.imag == a.imag) & (b.imag == b.imag)
    on_tie = a.imag <= b.imag if or_equal else a.imag < b.imag
    return ((a.real < b.real) & is_ordered) | ((a.real == b.real) & on_tie)


define("add", "c", lambda a, b: compose(a.real + b.real, a.imag + b.imag))
define("subtract", "c", lambda a, b: compose(a.real - b.real, a.imag - b.imag))
define("multiply", "c", _multiply)
define("divide", "c", _divide)
define("power float_power", "c", _power)
define("negative", "c", lambda z: compose(-z.real, -z.imag))
define("conjugate", "c", lambda z: compose(+z.real, -z.imag))
define("absolute", "c", lambda z: np.hypot(z.real, z.imag))
define("sign", "c", lambda z: select(z == 0, 0, compose(z.real / abs(z), z.imag / abs(z))))
define("rint", "c", lambda z: compose(np.rint(z.real), np.rint(z.imag)))
define("exp", "c", _exp)
define("exp2", "c", lambda z: _exp(compose(z.real * math.log(2), z.imag * math.log(2))))
define("log", "c", lambda z: compose(np.log(abs(z)), angle(z)))
define("log2", "c", lambda z: compose(np.log2(abs(z)), angle(z) / math.log(2)))
define("log10", "c", lambda z: compose(np.log10(abs(z)), angle(z) / math.log(10)))
define("sqrt", "c", _sqrt)
define(
    "sinh",
    "c",
    lambda z: compose(np.sinh(z.real) * np.cos(z.imag), np.cosh(z.real) * np.sin(z.imag)),
)
define(
    "cosh",
    "c",
    lambda z: compose(np.cosh(z.real) * np.cos(z.imag), np.sinh(z.real) * np.sin(z.imag)),
)
define("tanh", "c", _tanh)
define("sin", "c", lambda z: _turned(np.sinh(_turned(z, 1)), -1))
define("cos", "c", lambda z: np.cosh(_turned(z, 1)))
define("tan", "c", lambda z: _turned(np.tanh(_turned(z, 1)), -1))
define("expm1", "c", _expm1)
define("log1p", "c", lambda z: np.log(1 + z))
define("arcsin", "c", lambda z: _inverse_sine(z, is_cosine=False))
define("arccos", "c", lambda z: _inverse_sine(z, is_cosine=True))
define("arctanh", "c", lambda z: (np.log(_plus(1, z)) - np.log(_plus(1, -z))) * 0.5)
define("arctan", "c", lambda z: _turned(np.arctanh(_turned(z, 1)), -1))
define("arcsinh", "c", lambda z: _turned(np.arcsin(_turned(z, 1)), -1))
define("arccosh", "c", _inverse_cosh)
define("equal", "c", lambda a, b: (a.real == b.real) & (a.imag == b.imag))
define("not_equal", "c", lambda a, b: (a.real != b.real) | (a.imag != b.imag))
define("less", "c", lambda a, b: _less(a, b, or_equal=False))
define("less_equal", "c", lambda a, b: _less(a, b, or_equal=True))
define("maximum", "c", lambda a, b: select((a >= b) | (a != a), a, b))
define("minimum", "c", lambda a, b: select((a <= b) | (a != a), a, b))
define("isinf", "c", lambda z: np.isinf(z.real) | np.isinf(z.imag))
define("isfinite", "c", lambda z: np.isfinite(z.real) & np.isfinite(z.imag))
