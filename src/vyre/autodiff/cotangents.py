"""Add up the cotangent of each value, in place, so that reading an element costs only an element.

An array whose length changes from step to step has its cotangent in a corner of a larger one. So
a cotangent may be longer than its value along any axis, and what lies beyond means nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.builder import Builder, is_view
from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import Const, Type, Value
from vyre.array.sizes import Shape
from vyre.array.views import IndexMap
from vyre.autodiff import inverses, stencils
from vyre.autodiff.copier import Copier
from vyre.autodiff.stand_ins import Function
from vyre.autodiff.terms import Term, Terms

_Place = IndexMap | Sequence[Value]  # A map that selects no element twice, or arrays of indices.
_MAX_WAITING = 32
_ADD = p.Scatter(FUNCTIONS["add"])


def resized(b: Builder, value: Value, shape: Shape, room: Shape) -> Value:
    """An array of the shape `room`, with the elements that `value` has in the corner `shape`."""
    if value.shape == room:
        return value
    corner = b.view(value, views.identity(shape))
    if shape == room:
        return corner
    return b.update(b.empty(value.element, room), views.identity(shape), corner)


class Cotangents:
    """Of the function's values, as `b` has copied them."""

    def __init__(self, b: Copier, function: Function) -> None:
        self.b, self.function, self.terms = b, function, Terms(b)
        self._whole: dict[Value, Term] = {}
        # Parts wait, since a whole term that comes later spares an array of zeros, and parts
        # near each other share a pass. A part that is None clears its place.
        self._parts: defaultdict[Value, list[tuple[_Place, Term | None]]] = defaultdict(list)

    def __contains__(self, value: Value) -> bool:
        return value in self._whole or value in self._parts

    def keeps(self, value: Value) -> bool:
        return value in self.function.activity.after_steep

    def cropped(self, value: Value, term: Term) -> Term:
        shape = self.b[value].shape
        return term.through(lambda x: resized(self.b, x, shape, shape))

    def fitted(self, value: Value, term: Term | None, room: Shape, keeps: bool) -> Value:
        """As a loop or a branch needs it: in a given shape, and marked if it `keeps`."""
        if term is None:
            return self.terms.nothing(Type(value.element, room), keeps).value
        shape = self.b.renamed(value.shape)
        return resized(self.b, self.terms.marked(term, keeps).value, shape, room)

    def add(self, value: Value, term: Term) -> None:
        if value not in self.function.activity:
            return
        if any(part is None for _, part in self._parts.get(value, ())):
            self._settle(value)
        if (known := self._whole.get(value)) is not None:
            if known.value.shape != term.value.shape:
                known, term = self.cropped(value, known), self.cropped(value, term)
            term = self.terms.add(known, term)
        self._whole[value] = term

    def add_repeated(self, value: Value, term: Term) -> None:
        """For an operand that may be a scalar beside arrays."""
        if value in self.function.activity:
            axes = range(0 if value.rank else term.value.rank)
            self.add(value, self.terms.total(term, axes, self.keeps(value)))

    def add_at(self, value: Value, place: _Place, term: Term) -> None:
        self._parts[value].append((place, term))
        if len(self._parts[value]) > _MAX_WAITING:
            self._settle(value)

    def add_outside(self, value: Value, map: IndexMap, term: Term) -> None:
        """Add all of `term` but for the elements that the map selects."""
        if value not in self.function.activity:
            return
        term = self.terms.marked(term, self.keeps(value))
        if value in self:
            blank = self.terms.nothing(Type(value.element), term.is_marked).value
            self.add(value, term.through(lambda x: self.b.update(x, map, blank)))
        else:
            self._whole[value], self._parts[value] = term, [(map, None)]

    def add_through(self, value: Value, map: IndexMap, term: Term) -> None:
        """`term` is the cotangent of that view of the value."""
        b, source, facts = self.b, self.b[value].shape, self.function.facts
        if (back := inverses.inverse(map, source)) is None:
            cut, map = inverses.splitting(map, facts)
            repeated, map = inverses.without_repeats(map)
            term = self.terms.total(
                term.through(lambda x: b.view(x, cut)), repeated, self.keeps(value)
            )
            back = inverses.inverse(map, source)
        if back is not None:
            self.add(value, term.through(lambda x: b.view(x, back)))
        elif inverses.is_one_to_one(map, source, facts):
            self.add_at(value, map, term)
        else:
            indices = [b.emit(p.IOTA, attr=IndexMap(map.shape, (i,))) for i in map.indices]
            self.add_at(value, indices, term)

    def pop(self, value: Value) -> Term | None:
        self._settle(value)
        return self._whole.pop(value, None)

    def pop_all(self, values: Sequence[Value]) -> list[Term | None]:
        """Sums go first, since they may read what another cotangent is about to clear."""
        for value in values:
            if any(term for _, term in self._parts.get(value, ())):
                self._settle(value)
        return [self.pop(value) for value in values]

    def _settle(self, value: Value) -> None:
        if not (parts := self._parts.pop(value, [])):
            return
        keeps = self.keeps(value)
        total, is_marked = self._whole.get(value) or self.terms.nothing(self.b[value].type, keeps)
        is_marked &= keeps
        is_blank, zero = value not in self._whole, Const(value.element, -0.0 if is_marked else 0.0)
        steps = [
            (place, term and self.terms.marked(term, is_marked).value) for place, term in parts
        ]
        while steps:
            if isinstance(place := steps[0][0], IndexMap):
                total = self._slices(total, place, steps, zero, is_blank)
            else:
                total = self.b.emit(p.SCATTER, total, steps.pop(0)[1] or zero, *place, attr=_ADD)
            is_blank = False
        self._whole[value] = Term(total, is_marked)

    def _slices(
        self, total: Value, whole: IndexMap, steps: list[Any], zero: Value, is_blank: bool
    ) -> Value:
        """Do as many of the first steps as one update can. The order of each sum stays the same."""
        b, facts, run = self.b, self.function.facts, [steps.pop(0)]
        while steps and isinstance(map := steps[0][0], IndexMap):
            if map != whole or any(other != whole for other, _ in run):
                wider = stencils.hull(whole, map)
                if not wider or not all(stencils.has_elements(m, facts) for m in (map, run[0][0])):
                    break
                whole = wider
            run.append(steps.pop(0))
        known, absent = None if is_blank else b.view(total, whole), Const(zero.element, -0.0)
        for map, part in run:
            if part is None:
                known = (
                    None if map == whole else stencils.padded(b, zero, map, whole, known or zero)
                )
                continue
            if map != whole:
                part = stencils.padded(b, part, map, whole, absent)
            is_first = known is None and (is_view(part, total, whole) or zero == absent)
            known = part if is_first else b.map("add", known or zero, part)
        # The backward step of `x[i] += y` clears an element and puts it back, which is no work.
        if known and is_view(known, total, whole):
            return total
        return b.update(total, whole, known or zero)
