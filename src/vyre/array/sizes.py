"""Symbolic integers, for shapes, indices and trip counts.

A size is a polynomial with integer coefficients, kept in one normal form, so that `(n - 1) + 1`
and `n` are the same size. Its variables are symbols, and the few functions that no polynomial can
express. Sizes are exact: whoever builds one sees to it that its value fits in 64 bits.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache, reduce
from typing import Any, Generic, Literal, TypeAlias, TypeVar

import numpy as np

from vyre.immutable import immutable

T = TypeVar("T")
_serials = itertools.count()
_NO_SYMBOLS: frozenset[Symbol] = frozenset()


class cached(Generic[T]):
    """`functools.cached_property` without the lock that it takes in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute

    def __get__(self, instance: Any, _: object = None) -> T:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class Symbol:
    """An integer that is not known yet. A later symbol has a greater `key`."""

    __slots__ = ("key",)

    def __init__(self) -> None:
        self.key: tuple[Any, ...] = (next(_serials),)

    @property
    def symbols(self) -> frozenset[Symbol]:
        return frozenset([self])


class Placeholder(Symbol):
    """A symbol whose meaning depends on where it is written; see `axis` and `result`."""

    __slots__ = ("letter", "number")

    def __init__(self, letter: str, number: int) -> None:
        self.letter, self.number = letter, number
        self.key = (2**62 + (ord(letter) << 32) + number,)

    def __repr__(self) -> str:
        return f"{self.letter}{self.number}"

    def __reduce__(self) -> tuple[Any, ...]:
        return axis if self.letter == "i" else result, (self.number,)


@cache
def axis(number: int) -> Placeholder:
    """In an index map, the position along an axis of the view."""
    return Placeholder("i", number)


@cache
def result(number: int) -> Placeholder:
    """In the type of an operation's result, the value of an earlier result."""
    return Placeholder("r", number)


@immutable
class Call:
    """`floordiv` by zero gives some integer and does not fault. `lt` gives 0 or 1."""

    function: Literal["floordiv", "min", "max", "lt"]
    left: Size
    right: Size

    def __reduce__(self) -> tuple[Any, ...]:
        return Call, (self.function, self.left, self.right)  # Without its key, which will change.

    def __hash__(self) -> int:
        return self._hash

    @cached
    def _hash(self) -> int:
        return hash((self.function, self.left, self.right))

    @cached
    def symbols(self) -> frozenset[Symbol]:
        return self.left.symbols | self.right.symbols

    @cached
    def key(self) -> tuple[Any, ...]:
        """A call sorts after all that it contains."""
        latest, depth = max((*atom.key, 0)[:2] for atom in self.left.atoms | self.right.atoms)
        return latest, depth + 1, self.function, self.left.key, self.right.key


Atom: TypeAlias = Symbol | Call
Monomial: TypeAlias = tuple[Atom, ...]


def _key(monomial: Monomial) -> tuple[Any, ...]:
    return tuple([atom.key for atom in monomial])


class Size:
    """`terms` gives each product of atoms its coefficient. Make one with `size`."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        if 0 in terms.values():
            terms = {monomial: factor for monomial, factor in terms.items() if factor}
        self.terms = terms
        self.constant = None if any(terms) else terms.get((), 0)

    def __eq__(self, other: object) -> bool:
        """Whether the two are written alike. Sizes that are not may still have equal values."""
        return self.terms == other.terms if isinstance(other, Size) else self.constant == other

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (self.terms,)  # Its hash would be wrong in another process.

    @cached
    def _hash(self) -> int:
        return hash(frozenset(self.terms.items()) if self.constant is None else self.constant)

    def __repr__(self) -> str:
        return self.text(repr)

    def __add__(self, other: SizeLike, sign: int = 1) -> Size:
        if not (added := size(other).terms):
            return self
        terms = self.terms.copy()
        for monomial, factor in added.items():
            terms[monomial] = terms.get(monomial, 0) + factor * sign
        return Size(terms)

    def __mul__(self, other: SizeLike) -> Size:
        other = size(other)
        if self.constant == 1 or other.constant == 1:
            return other if self.constant == 1 else self
        for side, scale in ((self, other.constant), (other, self.constant)):
            if scale is not None:
                return Size({monomial: factor * scale for monomial, factor in side.terms.items()})
        terms: dict[Monomial, int] = {}
        for (a, m), (b, n) in itertools.product(self.terms.items(), other.terms.items()):
            monomial = tuple(sorted(a + b, key=lambda atom: atom.key)) if a and b else a + b
            terms[monomial] = terms.get(monomial, 0) + m * n
        return Size(terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return Size({monomial: -factor for monomial, factor in self.terms.items()})

    def __sub__(self, other: SizeLike) -> Size:
        return self.__add__(other, -1)

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: SizeLike) -> Size:
        divisor = size(other)
        if divisor == 0:
            return ZERO
        if self.constant is not None and divisor.constant is not None:
            return size(self.constant // divisor.constant)
        whole, rest = self.divided(divisor)
        if rest.constant is not None and divisor.constant is not None:
            return whole + rest // divisor
        return whole if rest == 0 else whole + size(Call("floordiv", rest, divisor))

    def __mod__(self, other: SizeLike) -> Size:
        # Written so, the positions in a reshaped array add up to the flat position again.
        return self - self // other * other

    def divided(self, divisor: Size) -> tuple[Size, Size]:
        """Long division: `self` is the first result times `divisor`, plus the second."""
        lead, scale = divisor.ordered[0]
        whole, rest, pending = ZERO, ZERO, self
        while pending.terms:
            monomial, factor = pending.ordered[0]
            left = list(monomial)
            if factor % scale == 0 and all(left.count(a) >= lead.count(a) for a in lead):
                for atom in lead:
                    left.remove(atom)
                part = Size({tuple(left): factor // scale})
                whole, pending = whole + part, pending - part * divisor
            else:
                part = Size({monomial: factor})
                rest, pending = rest + part, pending - part
        return whole, rest

    @cached
    def ordered(self) -> list[tuple[Monomial, int]]:
        """The terms, by falling degree."""
        return sorted(self.terms.items(), key=lambda term: (-len(term[0]), _key(term[0])))

    @cached
    def key(self) -> tuple[Any, ...]:
        return tuple((_key(monomial), factor) for monomial, factor in self.ordered)

    @cached
    def atoms(self) -> frozenset[Atom]:
        return frozenset(itertools.chain(*self.terms))

    @cached
    def symbols(self) -> frozenset[Symbol]:
        """Those inside calls too."""
        return _NO_SYMBOLS.union(*[atom.symbols for atom in self.atoms])

    @cached
    def ordered_symbols(self) -> list[Symbol]:
        return sorted(self.symbols, key=lambda symbol: symbol.key)

    @property
    def atom(self) -> Atom | None:
        """The atom that this size is, if it is no more than one."""
        if len(self.terms) != 1:
            return None
        ((monomial, factor),) = self.terms.items()
        return monomial[0] if len(monomial) == 1 and factor == 1 else None

    def split(self, atom: Atom) -> tuple[Size, Size]:
        """`self` is the first result times `atom`, plus the second."""
        slope, rest = {}, {}
        for monomial, factor in self.terms.items():
            if atom in monomial:
                place = monomial.index(atom)
                slope[monomial[:place] + monomial[place + 1 :]] = factor
            else:
                rest[monomial] = factor
        return Size(slope), Size(rest)

    def substitute(self, sizes: Mapping[Symbol, Size]) -> Size:
        if self.constant is not None or sizes.keys().isdisjoint(self.symbols):
            return self
        return self.fold(size, lambda symbol: sizes.get(symbol) or size(symbol), apply)

    def fold(
        self,
        number: Callable[[int], T],
        symbol: Callable[[Symbol], T],
        operation: Callable[[str, T, T], T],
    ) -> T:
        """Compute the size in another algebra, whose operations are add, mul and those of Call."""

        def of_atom(atom: Atom) -> T:
            if isinstance(atom, Symbol):
                return symbol(atom)
            left, right = (side.fold(number, symbol, operation) for side in (atom.left, atom.right))
            return operation(atom.function, left, right)

        total = None
        for monomial, factor in self.ordered:
            factors = [of_atom(atom) for atom in monomial]
            if factor != 1 or not monomial:
                factors.append(number(factor))
            term = reduce(lambda a, b: operation("mul", a, b), factors)
            total = term if total is None else operation("add", total, term)
        return number(0) if total is None else total

    def evaluate(self, known: Mapping[Symbol, Any]) -> Any:
        """The value, where each symbol is a Python integer or an array of i64."""
        total = 0
        for monomial, term in self.terms.items():
            for atom in monomial:
                if isinstance(atom, Call):
                    left, right = atom.left.evaluate(known), atom.right.evaluate(known)
                    term = term * _evaluate(atom.function, left, right)
                else:
                    term = term * known[atom]
            total = total + term
        return total

    def text(self, name: Callable[[Symbol], str]) -> str:
        def of_atom(atom: Atom) -> str:
            if isinstance(atom, Symbol):
                return name(atom)
            return f"{atom.function}({atom.left.text(name)}, {atom.right.text(name)})"

        text = ""
        for monomial, factor in sorted(self.ordered, key=lambda term: term[1] < 0):
            factors = [str(abs(factor))] * (abs(factor) != 1 or not monomial)
            sign = (" - " if text else "-") if factor < 0 else (" + " if text else "")
            text += sign + "*".join([*factors, *map(of_atom, monomial)])
        return text or "0"


SizeLike: TypeAlias = Size | Atom | int
Shape: TypeAlias = tuple[Size, ...]
ZERO, ONE = Size({}), Size({(): 1})


def size(value: SizeLike) -> Size:
    if isinstance(value, Size):
        return value
    return _constant(value) if isinstance(value, int) else Size({(value,): 1})


@lru_cache(maxsize=256)
def _constant(value: int) -> Size:
    return Size({(): int(value)})


def shape(sizes: Iterable[SizeLike]) -> Shape:
    return tuple(map(size, sizes))


def product(sizes: Iterable[SizeLike]) -> Size:
    return reduce(Size.__mul__, sizes, ONE)


def minimum(a: SizeLike, b: SizeLike) -> Size:
    return _extreme("min", size(a), size(b))


def maximum(a: SizeLike, b: SizeLike) -> Size:
    return _extreme("max", size(a), size(b))


def _extreme(function: Literal["min", "max"], a: Size, b: Size) -> Size:
    if (gap := (a - b).constant) is not None:
        return a if (gap < 0) == (function == "min") else b
    return size(Call(function, *sorted((a, b), key=lambda side: side.key)))


def less(a: SizeLike, b: SizeLike) -> Size:
    """1 if `a` is less than `b`, and otherwise 0."""
    gap = (size(a) - b).constant
    return size(Call("lt", size(a), size(b)) if gap is None else int(gap < 0))


_OPERATIONS: dict[str, Callable[[Size, Size], Size]] = {
    "add": Size.__add__,
    "mul": Size.__mul__,
    "floordiv": Size.__floordiv__,
    "min": minimum,
    "max": maximum,
    "lt": less,
}


def apply(operation: str, a: Size, b: Size) -> Size:
    """One of the operations of `Size.fold`, on sizes."""
    return _OPERATIONS[operation](a, b)


def _evaluate(function: str, a: Any, b: Any) -> Any:
    if function == "floordiv":
        return a // (b + (b == 0))
    if function == "lt":
        return (a < b) * 1
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b) if function == "min" else max(a, b)
    return np.minimum(a, b) if function == "min" else np.maximum(a, b)
