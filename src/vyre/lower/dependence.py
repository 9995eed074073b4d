"""Which elements statements touch, and proofs that two accesses cannot meet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from vyre.array.facts import Facts
from vyre.array.sizes import Call, Size, Symbol, size
from vyre.lower.expressions import Buffer, Fold, Invoke, Length, Load, Reduce, Window, free_in
from vyre.lower.statements import Check, Grid, Launch, Loop, Statement, Store, Substitution, walk

# For each index, the count that it stays below. It is never negative.
Ranges: TypeAlias = Mapping[Symbol, Size | None]


class Access(NamedTuple):
    buffer: Buffer
    indices: tuple[Size, ...] | None  # None if it may touch any element.
    is_write: bool


def accesses(statement: Statement) -> Iterator[Access]:
    for inner in statement.walk():
        if isinstance(inner, Store):
            yield Access(inner.buffer, inner.indices, True)
        elif isinstance(inner, Launch):
            whole = (arg for arg in inner.args if isinstance(arg, Buffer))
            yield from (Access(buffer, None, buffer in inner.targets) for buffer in whole)
            parts = (each for each in inner.written if isinstance(each, Load))
            yield from (Access(load.buffer, load.indices, True) for load in parts)
    for expr in statement.expressions:
        if isinstance(expr, Load):
            yield Access(expr.buffer, expr.indices, False)
        elif isinstance(expr, Invoke):
            yield from (Access(arg, None, False) for arg in expr.operands if type(arg) is Buffer)


def ranges_of(statement: Statement) -> dict[Symbol, Size | None]:
    """Of the indices that the statement binds, at any depth."""
    found: dict[Symbol, Size | None] = {}
    for inner in statement.walk():
        if isinstance(inner, Grid):
            found.update(zip(inner.axes, inner.shape, strict=True))
        elif isinstance(inner, Loop):
            found[inner.index] = inner.count
    for expr in statement.expressions:
        if isinstance(expr, Reduce | Fold):
            found[expr.index] = expr.count if isinstance(expr, Reduce) else expr.stop
        elif isinstance(expr, Window):
            found.update(zip(expr.axes, expr.shape, strict=True))
    return found


def _when_positive(count: Size) -> Size:
    atom = count.atom
    if isinstance(atom, Call) and atom.function == "max" and 0 in (atom.left, atom.right):
        return atom.left + atom.right
    return _when_positive(atom.size) if isinstance(atom, Length) else count


class Dependence:
    """Compares accesses that `statements` make, within the loops of `around`."""

    def __init__(self, statements: Iterable[Statement], around: Ranges) -> None:
        statements = list(statements)
        self.inner = {s: n for each in statements for s, n in ranges_of(each).items()}
        self.changed = frozenset[Buffer]().union(*(each.writes for each in statements))
        # The second access of a pair has indices of its own.
        twins = {symbol: Symbol() for symbol in sorted(self.inner, key=lambda s: s.key)}
        self.twin = Substitution({symbol: size(twin) for symbol, twin in twins.items()})
        self.ranges = {**around, **self.inner}
        self.ranges |= {twins[symbol]: self.twin(n) for symbol, n in self.inner.items()}

    def are_apart(self, a: Access, b: Access) -> bool:
        """Whether they touch different elements, whatever the values of the inner indices."""
        if a.indices is None or b.indices is None:
            return False
        pairs = (p for p in zip(a.indices, b.indices, strict=True) if self._is_steady(p))
        return any(self._is_never_zero(first - self.twin(second)) for first, second in pairs)

    def _is_never_zero(self, gap: Size) -> bool:
        # Only the loops that the gap depends on are known to have an iteration.
        facts, indices = Facts(), self._indices_in(gap)
        for index in indices:
            facts.learn(index)
            if count := self.ranges[index]:
                facts.learn((count := _when_positive(count)) - 1 - index)
                indices += [s for s in self._indices_in(count) if s not in indices]
        return facts.proves(gap - 1) or facts.proves(-gap - 1)

    def _indices_in(self, value: Size) -> list[Symbol]:
        return sorted(value.symbols & self.ranges.keys(), key=lambda symbol: symbol.key)

    def meet_only_at_same(self, a: Access, b: Access, indices: Iterable[Symbol]) -> bool:
        """Whether they can touch one element only where each of `indices` has one value."""
        if a.indices is None or b.indices is None:
            return False
        shared = [x for x, y in zip(a.indices, b.indices, strict=True) if x == y]
        return all(any(self._tells(x, index) for x in shared) for index in indices)

    def _tells(self, place: Size, index: Symbol) -> bool:
        slope, rest = place.split(index)
        is_fixed = self._is_steady(rest) and free_in(rest).isdisjoint(self.inner)
        return bool(slope.constant) and is_fixed

    def _is_steady(self, sizes: object) -> bool:
        return free_in(sizes).isdisjoint(self.changed)


def can_fault(*statements: Statement) -> bool:
    invoked = (expr for each in statements for expr in each.expressions if type(expr) is Invoke)
    checks = any(isinstance(inner, Check | Launch) for inner in walk(statements))
    return checks or any(expr.may_fault for expr in invoked)


def _writes_input(statement: Statement) -> bool:
    return any(buffer.input is not None for buffer in statement.writes)


def commute(first: Statement, second: Statement) -> bool:
    """Whether `second` may come before `first`."""
    if first.writes & second.buffers or second.writes & first.reads:
        return False
    # What follows a check relies on it, and must not be what finds the fault.
    if any(isinstance(inner, Check) for inner in first.walk()):
        return False
    return not faults_clash(first, second)


def faults_clash(a: Statement, b: Statement) -> bool:
    pairs = (a, b), (b, a)
    return any(can_fault(x) and (can_fault(y) or _writes_input(y)) for x, y in pairs)
