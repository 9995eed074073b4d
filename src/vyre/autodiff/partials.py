"""The partial derivatives of each function of elements, for both modes.

Where a function has a kink, they are JAX's: `abs` has the slope 1 at zero, and the two operands
of `min` or `max` share a tie equally.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from vyre.array.builder import Builder
from vyre.array.nodes import Const, Op, Value
from vyre.ir.types import BOOL


class Formula:
    """A value with operators. A number beside it takes its type."""

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder, self.value = builder, value

    def like(self, other: Formula | float) -> Formula:
        if isinstance(other, Formula):
            return other
        return Formula(self.builder, Const(self.value.element, other))

    def __call__(self, name: str, *others: Formula | float) -> Formula:
        """The function of that name, with this as its first operand."""
        args = [self.like(other).value for other in others]
        return Formula(self.builder, self.builder.map(name, self.value, *args))

    def __add__(self, other: Formula | float) -> Formula:
        return self("add", other)

    def __sub__(self, other: Formula | float) -> Formula:
        return self("sub", other)

    def __rsub__(self, other: float) -> Formula:
        return self.like(other) - self

    def __mul__(self, other: Formula | float) -> Formula:
        return self("mul", other)

    def __truediv__(self, other: Formula | float) -> Formula:
        return self("div", other)

    def __rtruediv__(self, other: float) -> Formula:
        return self.like(other) / self

    def __neg__(self) -> Formula:
        return self("neg")


class Partial(NamedTuple):
    """An operand counts only `where` that holds."""

    factor: Formula | float
    where: Formula | None = None


def _sign(x: Formula) -> Formula:
    return x("lt", 0)("select", x.like(-1), x.like(1))


def _winning(x: Formula, y: Formula, loses: Formula) -> Partial:
    return Partial(x("eq", y)("select", x.like(0.5), x.like(1)), loses("not"))


def _by_base(x: Formula, y: Formula, _: Formula) -> Partial:
    if isinstance(y.value, Const) and y.value.value in (0, 1, 2, 3):
        whole = int(y.value.value)
        return Partial(whole if whole < 2 else x * 2 if whole == 2 else x * x * 3)
    return Partial(y * x("pow", y - 1), x("ne", 0)("or", y("ne", 0)))


def _bell(x: Formula) -> Formula:
    return (-x * x)("exp") * (2 / math.sqrt(math.pi))


def _quotient(x: Formula, y: Formula, r: Formula) -> Formula:
    return ((r - x) / y)("round")


_Rule = Callable[..., Formula | float | Partial] | float | None

# A rule for each operand, which takes the operands and the result. None is for no dependence.
_RULES: dict[str, tuple[_Rule, ...]] = {
    **dict.fromkeys(["copy", "round_f16", "round_bf16"], (1,)),
    **dict.fromkeys(["floor", "ceil", "trunc", "round"], (None,)),
    **dict.fromkeys(["floor_divide", "eq", "ne", "lt", "le"], (None, None)),
    **dict.fromkeys(["floor_mod", "fmod"], (1, _quotient)),
    "follow": (None, 1),
    "add": (1, 1),
    "sub": (1, -1),
    "neg": (-1,),
    "mul": (lambda x, y, r: y, lambda x, y, r: x),
    "div": (lambda x, y, r: 1 / y, lambda x, y, r: -r / y),
    "fma": (lambda x, y, z, r: y, lambda x, y, z, r: x, 1),
    "chain": (
        lambda d, f, r: Partial(f, d("chain", math.nan)("ne", 0)),
        lambda d, f, r: Partial(d, d("chain", math.nan)("ne", 0)),
    ),
    "abs": (lambda x, r: _sign(x),),
    "copysign": (lambda x, y, r: _sign(x) * x.like(1)("copysign", y), None),
    "nextafter": (1, None),
    "min": (
        lambda x, y, r: _winning(x, y, y("lt", x)),
        lambda x, y, r: _winning(x, y, x("lt", y)),
    ),
    "max": (
        lambda x, y, r: _winning(x, y, x("lt", y)),
        lambda x, y, r: _winning(x, y, y("lt", x)),
    ),
    "select": (None, lambda c, x, y, r: Partial(1, c), lambda c, x, y, r: Partial(1, c("not"))),
    "sqrt": (lambda x, r: 0.5 / r,),
    "cbrt": (lambda x, r: 1 / (r * r * 3),),
    "pow": (_by_base, lambda x, y, r: Partial(r * x("log"), x("ne", 0))),
    "hypot": (
        lambda x, y, r: Partial(x / r, r("ne", 0)),
        lambda x, y, r: Partial(y / r, r("ne", 0)),
    ),
    "exp": (lambda x, r: r,),
    "exp2": (lambda x, r: r * math.log(2),),
    "expm1": (lambda x, r: x("exp"),),
    "log": (lambda x, r: 1 / x,),
    "log2": (lambda x, r: (1 / math.log(2)) / x,),
    "log10": (lambda x, r: (1 / math.log(10)) / x,),
    "log_base": (lambda x, y, r: 1 / (x * y("log")), lambda x, y, r: -r / (y * y("log"))),
    "log1p": (lambda x, r: 1 / (x + 1),),
    "sin": (lambda x, r: x("cos"),),
    "cos": (lambda x, r: -x("sin"),),
    "tan": (lambda x, r: r * r + 1,),
    "asin": (lambda x, r: 1 / ((1 - x) * (x + 1))("sqrt"),),
    "acos": (lambda x, r: -1 / ((1 - x) * (x + 1))("sqrt"),),
    "atan": (lambda x, r: 1 / (x * x + 1),),
    "atan2": (
        lambda y, x, r: x / x("hypot", y) / x("hypot", y),
        lambda y, x, r: -y / x("hypot", y) / x("hypot", y),
    ),
    "sinh": (lambda x, r: x("cosh"),),
    "cosh": (lambda x, r: x("sinh"),),
    "tanh": (lambda x, r: (1 - r) * (r + 1),),
    "asinh": (lambda x, r: 1 / x("hypot", 1),),
    "acosh": (lambda x, r: 1 / ((x - 1)("sqrt") * (x + 1)("sqrt")),),
    "atanh": (lambda x, r: 1 / ((1 - x) * (x + 1)),),
    "erf": (lambda x, r: _bell(x),),
    "erfc": (lambda x, r: -_bell(x),),
}
_BOUNDED = "abs", "copysign", "min", "max", "select"


def has_partials(op: Op) -> bool:
    return op.attr.name in _RULES or op.result.element is BOOL


def depends_on(op: Op, position: int) -> bool:
    rules = _RULES.get(op.attr.name)
    return rules is not None and rules[position] is not None


def is_steep(op: Op, position: int) -> bool:
    """Whether that partial derivative could be infinite or NaN."""
    name, other = op.attr.name, op.args[position - 1]
    if name == "mul" or (name, position) == ("div", 0):
        return not (isinstance(other, Const) and 1e-30 < abs(other.value) < 1e30)
    return callable(_RULES[name][position]) and name not in _BOUNDED


def partial_of(b: Builder, op: Op, position: int, values: list[Value]) -> Partial:
    """`values` stand for the operands and the result."""
    rule = _RULES[op.attr.name][position]
    found = rule(*(Formula(b, value) for value in values)) if callable(rule) else rule
    assert found is not None
    return found if isinstance(found, Partial) else Partial(found)
