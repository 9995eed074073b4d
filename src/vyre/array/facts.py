"""Prove that a size is not negative, from what is known at a point in a program.

A proof eliminates the latest atom with one of its bounds, again and again, as Fourier and Motzkin
do. What is left at the end mentions only the program's inputs. If that cannot be proved but holds
for the example inputs, it may be assumed, and the program then requires it. So a loop nest needs no
check of its indices, and a slice's length is `n - 2` rather than `max(n - 2, 0)`.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from vyre.array import primitives as p
from vyre.array import sizes
from vyre.array.nodes import Const, Op, Program, Value
from vyre.array.sizes import Atom, Call, Size, SizeLike, Symbol, size
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.types import I64

_MAX_STEPS = 300  # For one proof. Giving up is always safe.

# What must be assumed for a goal to hold, or None if no proof was found.
_Needs: TypeAlias = tuple[Size, ...] | None


class Facts:
    """Each fact is a size that is zero or more."""

    def __init__(self) -> None:
        self.dimensions: set[Symbol] = set()
        # The symbols about which something may be assumed, with their values in the example.
        self.example: dict[Symbol, int] = {}
        self.assumed: tuple[Size, ...] = ()
        # Symbols that are assumed to equal a size, in terms of the others.
        self.equal: dict[Symbol, Size] = {}
        self.counts: dict[Symbol, Size] = {}  # Of the loop that each index belongs to.
        self._local: tuple[Size, ...] = ()
        self._steps = 0
        # The proofs that have been tried since the facts last changed, with their numbers of steps.
        self._state: tuple[object, ...] = (None,)
        self._answers: dict[tuple[Size, bool], tuple[_Needs, int]] = {}
        self._splits: dict[tuple[Size, Atom], tuple[Size, Size, bool]] = {}

    @classmethod
    def of(cls, program: Program) -> Facts:
        facts = cls()
        facts.dimensions.update(program.dimensions)
        facts.assumed = program.requires
        return facts

    def save(self) -> tuple[Any, ...]:
        return self.assumed, self.equal, self._local

    def restore(self, saved: tuple[Any, ...]) -> None:
        self.assumed, self.equal, self._local = saved

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is learnt in the block is forgotten after it."""
        count = len(self._local)
        try:
            yield
        finally:
            self._local = self._local[:count]

    def normal(self, value: SizeLike) -> Size:
        return size(value).substitute(self.equal)

    def learn(self, *facts: SizeLike) -> None:
        new = (fact for fact in map(self.normal, facts) if fact.constant is None)
        self._local += tuple(fact for fact in new if fact not in self._local)

    def learn_index(self, index: Symbol, count: Size) -> None:
        self.counts[index] = count
        self.learn(index, count - 1 - index, count - 1)

    def learn_condition(self, condition: Value, holds: bool) -> None:
        self.learn(*implied(condition, holds))

    def proves(self, *goals: SizeLike) -> bool:
        return all(self._needs(goal, False) is not None for goal in goals)

    def assumes(self, *goals: SizeLike) -> bool:
        """Whether the goals hold, given whatever more has to be assumed about the inputs."""
        before = self.assumed
        for goal in goals:
            needed = self._needs(goal, False)
            if needed is None and (needed := self._needs(goal, True)) is None:
                self.assumed = before
                return False
            self.assumed += needed
        return True

    def assumes_equal(self, a: SizeLike, b: SizeLike) -> bool:
        gap = self.normal(size(a) - b)
        if gap.constant is not None:
            return gap == 0
        if self.in_example(gap) != 0:
            return self.assumes(gap, -gap)
        self.equate(gap)
        return True

    def assumes_different(self, a: SizeLike, b: SizeLike) -> bool:
        gap = self.normal(size(a) - b)
        if self.proves(gap - 1) or self.proves(-gap - 1):
            return True
        return self.assumes(gap - 1) or self.assumes(-gap - 1)

    def in_example(self, value: Size) -> int | None:
        return value.evaluate(self.example) if value.symbols <= self.example.keys() else None

    def equate(self, gap: Size) -> None:
        """Require that `gap` is zero, and if possible write one of its symbols as the others."""
        for symbol in sorted(gap.symbols, key=lambda s: (s in self.dimensions, s.key))[::-1]:
            slope, rest = gap.split(symbol)
            if slope in (1, -1) and symbol not in rest.symbols:
                known = {symbol: -rest * slope}
                # A dimension's equation becomes part of its array's type.
                added = (known[symbol],) if symbol in self.dimensions else ()
                self.equal = {s: v.substitute(known) for s, v in self.equal.items()} | known
                self.assumed = tuple(fact.substitute(known) for fact in self.assumed) + added
                self._local = tuple(fact.substitute(known) for fact in self._local)
                return
        self.assumed += (gap, -gap)

    def requirements(self) -> tuple[Size, ...]:
        """All that has been assumed, less what follows from the rest or is said by types."""
        rest = Facts()
        rest.dimensions = self.dimensions
        kept = list(dict.fromkeys(self.assumed))
        for fact in kept[::-1]:
            rest.assumed = tuple(other for other in kept if other is not fact)
            if rest.proves(fact):
                kept.remove(fact)
        gaps = [value - s for s, value in self.equal.items() if s not in self.dimensions]
        return (*kept, *gaps, *(-gap for gap in gaps))

    def minimum(self, a: SizeLike, b: SizeLike) -> Size:
        """The lesser size. It is expected to be `a`."""
        a, b = self.normal(a), self.normal(b)
        if self.proves(a - b):
            return b
        return a if self.assumes(b - a) else sizes.minimum(a, b)

    def maximum(self, a: SizeLike, b: SizeLike) -> Size:
        """The greater size. It is expected to be `a`."""
        a, b = self.normal(a), self.normal(b)
        if self.proves(b - a):
            return b
        return a if self.assumes(a - b) else sizes.maximum(a, b)

    def simplified(self, value: Size) -> Size:
        """`value` without the calls whose results are known."""

        def operation(name: str, a: Size, b: Size) -> Size:
            if name == "floordiv" and b != 0:
                whole, rest = a.divided(b)
                if self.proves(rest, b - 1 - rest):
                    return whole
            elif name == "lt" and (self.proves(a - b) or self.proves(b - a - 1)):
                return size(int(self.proves(b - a - 1)))
            elif name in ("min", "max") and (self.proves(a - b) or self.proves(b - a)):
                return a if self.proves(a - b) == (name == "max") else b
            return sizes.apply(name, a, b)

        has_calls = any(isinstance(atom, Call) for atom in value.atoms)
        return value.fold(size, size, operation) if has_calls else value

    def _needs(self, goal: SizeLike, may_assume: bool) -> _Needs:
        state = self.assumed, self._local, self.equal
        if not all(map(operator.is_, state, self._state)):
            self._state, self._answers = state, {}
        self._steps = _MAX_STEPS
        return self._prove(self.normal(goal), may_assume)

    def _prove(self, goal: Size, may_assume: bool) -> _Needs:
        """A remembered proof costs its steps again, so no answer depends on earlier ones."""
        if goal.constant is not None:
            return () if goal.constant >= 0 else None
        allowed, known = self._steps, self._answers.get((goal, may_assume))
        if allowed <= 0:
            self._steps = -1
            return None
        if known and (known[1] <= allowed or allowed == _MAX_STEPS):
            self._steps -= known[1]
            return known[0]
        self._steps -= 1
        needs = self._search(goal, may_assume)
        if self._steps >= 0 or allowed == _MAX_STEPS:
            self._answers[goal, may_assume] = needs, allowed - self._steps
        return needs

    def _search(self, goal: Size, may_assume: bool) -> _Needs:
        if may_assume and (value := self.in_example(goal)) is not None:
            return None if value < 0 else () if self._prove(goal, False) == () else (goal,)
        atom = self._latest(goal)
        slope, rest = goal.split(atom)
        signs: dict[int, _Needs] = {}
        for fact in self._bounds(atom):
            if (split := self._splits.get((fact, atom))) is None:
                split = self._splits[fact, atom] = *fact.split(atom), self._latest(fact) == atom
            scale, other, is_bound = split
            needed: _Needs = None
            if scale == slope:
                smaller = rest - other
                needed = () if is_bound or smaller.constant is not None else None
            elif scale.constant and is_bound:
                sign = 1 if scale.constant > 0 else -1
                if sign not in signs:
                    signs[sign] = self._prove(slope * sign, may_assume)
                # The goal is an integer, so a multiple of it may fall short by less than one step.
                smaller, needed = (rest * scale - slope * other + scale) * sign - 1, signs[sign]
            if needed is not None and (more := self._prove(smaller, may_assume)) is not None:
                return needed + more
        if isinstance(atom, Call) and atom.function in ("min", "max"):
            first = self._prove(slope * atom.left + rest, may_assume)
            second = None if first is None else self._prove(slope * atom.right + rest, may_assume)
            return None if first is None or second is None else first + second
        return None

    def _latest(self, value: Size) -> Atom:
        return max(value.atoms, key=lambda a: (not a.symbols <= self.example.keys(), a.key))

    def _bounds(self, atom: Atom) -> Iterator[Size]:
        yield from (fact for fact in (*self._local[::-1], *self.assumed) if atom in fact.atoms)
        value = size(atom)
        if atom in self.dimensions:
            yield from (value, MAX_ELEMENTS - value)
        elif isinstance(atom, Value) and atom.op:
            yield from map(self.normal, _result_bounds(value, atom.op))
        elif isinstance(atom, Call):
            a, b = atom.left, atom.right
            if atom.function == "lt":
                yield from (value, 1 - value)
            elif atom.function != "floordiv":
                sign = 1 if atom.function == "max" else -1
                yield from ((value - a) * sign, (value - b) * sign)
            elif self._prove(b - 1, False) is not None:
                yield from (a - value * b, value * b + b - 1 - a)
                if self._prove(a, False) is not None:
                    yield from (value, a - value)


def _result_bounds(value: Size, op: Op) -> list[Size]:
    if op.primitive in (p.FILTER, p.DISTINCT):
        return [value, op.args[0].shape[0] - value]
    if op.primitive is p.CAST and (source := op.args[0].element).kind != "f" and source.bits < 64:
        return [value - source.min, source.max - value]
    if op.primitive is p.MAP and op.attr.name == "select":
        ends = [arg.value for arg in op.args[1:] if isinstance(arg, Const)]
        return [value - min(ends), max(ends) - value] if len(ends) == 2 else []
    if op.primitive is p.MAP and op.attr.name in ("and", "mod"):
        bound = p.size_of(op.args[1]) - (op.attr.name == "mod")
        return [value, bound - value] if bound.constant is not None and bound.constant >= 0 else []
    return []


def implied(condition: Value, holds: bool) -> list[Size]:
    """The facts that follow from a bool scalar's being `holds`."""
    op = condition.made_by(p.MAP)
    name = op.attr.name if op else ""
    if op and name == "not":
        return implied(op.args[0], not holds)
    if op and name == ("and" if holds else "or"):
        return implied(op.args[0], holds) + implied(op.args[1], holds)
    if op and name in ("lt", "le", "eq", "ne") and op.args[0].element is I64:
        gap = p.size_of(op.args[1]) - p.size_of(op.args[0])
        if name in ("lt", "le"):
            gap -= name == "lt"
            return [gap if holds else -gap - 1]
        return [gap, -gap] if holds == (name == "eq") else []
    return []
