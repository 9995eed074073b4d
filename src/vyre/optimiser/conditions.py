"""Turn the conditions of rules.py, which are what the tests prove, into conditions of the e-graph.

Each is run once on symbols, which gives inequalities between polynomials. One helper tests them
all, with their coefficients as data, so the number of rules does not add to the time to compile.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from types import SimpleNamespace
from typing import Any

import vyre as vy
from vyre.optimiser.facts import EXACT, is_constant, power
from vyre.optimiser.patterns import COUNTS, Instance, variables

# A factor is what is known of a variable, plus four times the variable's position. Or it is 1.
_LOW, _HIGH, _NONZERO, _POWER = range(4)
_VARIABLES, _TERMS = 3, 3
_ONE = 4 * _VARIABLES
_FACTORS = 16


class _Polynomial:
    """A comparison gives those that must not be positive for it to hold."""

    def __init__(self, terms: dict[tuple[int, ...], int]) -> None:
        self.terms = terms

    @classmethod
    def of(cls, value: Any) -> _Polynomial:
        return value if isinstance(value, cls) else cls({(): value})

    def __add__(self, other: Any) -> _Polynomial:
        terms = Counter(self.terms)
        terms.update(self.of(other).terms)
        return _Polynomial(terms)

    def __mul__(self, other: Any) -> _Polynomial:
        pairs = (
            (x + y, j * k) for x, j in self.terms.items() for y, k in self.of(other).terms.items()
        )
        return sum((_Polynomial({factors: k}) for factors, k in pairs), _Polynomial({}))

    __rmul__ = __mul__

    def __rlshift__(self, number: int) -> _Polynomial:
        ((factor,),) = self.terms
        return _Polynomial({(factor - _LOW + _POWER,): number})

    def __le__(self, other: Any) -> list[_Polynomial]:
        return [self + other * -1]

    def __ge__(self, other: Any) -> list[_Polynomial]:
        return [self * -1 + other]

    def __lt__(self, other: Any) -> Any:
        return self + 1 <= other

    def __gt__(self, other: Any) -> Any:
        return self >= other + 1

    def __eq__(self, other: Any) -> Any:
        return (self <= other) + (self >= other)

    def numbers(self) -> list[int]:
        """The last arguments of `_holds`. A bound of over 60 bits is rounded down."""
        terms = [(factors, k) for factors, k in self.terms.items() if factors]
        assert len(terms) <= _TERMS and all(len(factors) <= 2 for factors, _ in terms)
        packed = [0] * (_TERMS - len(terms))
        for factors, k in terms:
            x, y = (*factors, _ONE)[:2]
            packed.append((k * _FACTORS + x) * _FACTORS + y)
        bound = -self.terms.get((), 0)
        shift = max(bound.bit_length() - 30, 0)
        return [*packed, bound >> shift, shift, min(bound % (1 << shift), 1 << 30)]


@vy.func
def _holds(a: Any, b: Any, c: Any, t: int, u: int, v: int, top: int, shift: int, rest: int) -> Any:
    """Whether the terms `t`, `u` and `v` surely add up to at most `(top << shift) + rest`."""
    factors: Any = ()
    for each in a, b, c:
        count = int(min(max(each.low, 0.0), 64.0))
        factors += each.low, each.high, vy.f64(each.nonzero), power(count)
    factors += (vy.f64(1),)
    total = -(top * power(shift) + rest)
    size = abs(total)
    for term in t, u, v:
        product = (term >> 8) * factors[term >> 4 & 15] * factors[term & 15]
        total, size = total + product, size + abs(product)
    return total <= (0.0 if size < EXACT / 4 else -size * 2.0**-46)


def conditions(instance: Instance) -> Iterator[Any]:
    """What a match must pass. The rule finds no constants of its own."""
    held, known = variables(instance.lhs), dict[str, Any]()
    yield from (partial(is_constant, f"?{each.name}") for each in held if each.is_constant)
    if instance.rule.when is None:
        return
    assert len(held) <= _VARIABLES
    for k, (name, _, is_fixed) in enumerate(held):
        low, high, nonzero = (_Polynomial({(4 * k + n,): 1}) for n in (_LOW, _HIGH, _NONZERO))
        known[name] = low if is_fixed else SimpleNamespace(low=low, high=high, nonzero=nonzero > 0)
    tests = list(instance.ask(instance.rule.when, known))
    for count in (known[name] for name in COUNTS if name in known):
        tests += count >= 0, count < instance.types["T"].bits
    names = [f"?{each.name}" for each in (held * _VARIABLES)[:_VARIABLES]]
    yield from (partial(_holds, *names, *each.numbers()) for test in tests for each in test)
