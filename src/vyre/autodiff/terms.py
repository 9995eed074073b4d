"""Arithmetic on tangents and cotangents that tells "no derivative" from a derivative of zero.

In `where(x > 0, sqrt(x), 0)`, the side that is not taken has the cotangent zero and the slope NaN,
whose product would spoil the gradient. So an element that has no derivative holds -0.0, which sums
and copies keep by themselves, and which `chain` keeps whatever the factor. A true zero is always
0.0, so that zero times infinity is still a NaN rather than a wrong number.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.builder import Builder
from vyre.array.nodes import Const, Op, Type, Value
from vyre.array.sizes import ONE, ZERO, Shape
from vyre.array.views import IndexMap
from vyre.autodiff.partials import Formula, Partial


class Term(NamedTuple):
    """A tangent or a cotangent. Only if it `is_marked` does -0.0 in it mean anything."""

    value: Value
    is_marked: bool = False

    def through(self, change: Callable[[Value], Value]) -> Term:
        """For a change that only moves or adds elements."""
        return Term(change(self.value), self.is_marked)


class Terms:
    """`keeps` says whether a result's marks can still matter. If not, they may be lost."""

    def __init__(self, builder: Builder) -> None:
        self.b = builder

    def nothing(self, type: Type, keeps: bool = True) -> Term:
        return Term(
            self.b.broadcast(Const(type.element, -0.0 if keeps else 0.0), type.shape), keeps
        )

    def _without_negative_zeros(self, value: Value) -> Value:
        return self.b.map("add", value, Const(value.element, 0.0))

    def marked(self, term: Term, keeps: bool = True) -> Term:
        """The same term, which is marked if and only if it `keeps`."""
        is_new = keeps and not term.is_marked
        return Term(self._without_negative_zeros(term.value) if is_new else term.value, keeps)

    def plain(self, term: Term) -> Value:
        """For a user's eyes."""
        return self._without_negative_zeros(term.value) if term.is_marked else term.value

    def present(self, term: Term) -> Value:
        probe = self.b.map("chain", term.value, Const(term.value.element, math.nan))
        return self.b.map("ne", probe, probe)

    def is_used(self, term: Term, axes: Sequence[int]) -> Value:
        """Whether any element along `axes` has a derivative."""
        return self._reduced("or", self.present(term), axes)

    def where(self, condition: Value, term: Term) -> Term:
        absent = Const(term.value.element, -0.0)
        return Term(self.b.map("select", condition, self.marked(term).value, absent), True)

    def add(self, a: Term, b: Term) -> Term:
        return Term(self.b.map("add", a.value, b.value), a.is_marked and b.is_marked)

    def scaled(self, term: Term, factor: Value, keeps: bool) -> Term:
        number = factor.value if isinstance(factor, Const) else math.nan
        if number == 1:
            return term
        if term.is_marked and not (0 < number < math.inf or (math.isfinite(number) and not keeps)):
            return Term(self.b.map("chain", term.value, factor), True)
        args = ("neg", term.value) if number == -1 else ("mul", term.value, factor)
        return Term(self.b.map(*args), term.is_marked)

    def times(self, term: Term, partial: Partial, keeps: bool) -> Term:
        factor = Formula(self.b, term.value).like(partial.factor).value
        term = self.scaled(term, factor, keeps)
        return self.where(partial.where.value, term) if partial.where else term

    def total(self, term: Term, axes: Sequence[int], keeps: bool) -> Term:
        if not axes:
            return term
        total = Term(self._reduced("add", term.value, axes))
        if keeps and term.is_marked:
            return self.where(self.is_used(term, axes), total)
        return total

    def _reduced(self, name: str, value: Value, axes: Sequence[int]) -> Value:
        if any(value.shape[k] != 1 for k in axes):
            return self.b.reduce(name, value, axes)
        places = iter(views.positions(value.rank))
        indices = [ZERO if k in axes else next(places) for k in range(value.rank)]
        kept = [n for k, n in enumerate(value.shape) if k not in axes]
        return self.b.view(value, IndexMap.of(kept, indices))

    def spread(self, value: Value, shape: Shape, axes: Sequence[int]) -> Value:
        """Repeat a value along `axes`, which it lacks."""
        places = [i for k, i in enumerate(views.positions(len(shape))) if k not in axes]
        return self.b.view(value, IndexMap.of(shape, places))

    def product(self, term: Term, matrix: Value, is_left: bool, keeps: bool, like: Op) -> Term:
        """`term @ matrix` if the term `is_left`, and otherwise `matrix @ term`."""
        b, rank = self.b, matrix.rank
        left, right = (term.value, matrix) if is_left else (matrix, term.value)
        shape = (*left.shape[:-1], right.shape[-1])
        if left.shape[-1] == ONE:
            outer = term.through(lambda value: b.broadcast(value, shape))
            return self.scaled(outer, b.broadcast(matrix, shape), keeps)
        # The term's axis that is summed, and its other one.
        inner, own = (rank - 1, rank - 2) if is_left else (rank - 2, rank - 1)
        if term.is_marked:
            is_used = self.spread(self.is_used(term, [own]), matrix.shape, [inner])
            matrix = b.map("select", is_used, matrix, Const(matrix.element, 0))
        factors = (left, matrix) if is_left else (matrix, right)
        result = Term(b.emit(p.CONTRACT, *factors, attr=like.attr))
        if keeps and term.is_marked:
            return self.where(self.spread(self.is_used(term, [inner]), shape, [inner]), result)
        return result
