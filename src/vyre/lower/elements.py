"""The expression for one element of a value of the array IR, given where values are stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

from vyre.array import primitives as p
from vyre.array import sizes
from vyre.array.nodes import Const, Op, Primitive, Value, substituted, symbols_of
from vyre.array.sizes import Call, Placeholder, Size, Symbol, product, size
from vyre.array.views import IndexMap, unflattened
from vyre.ir.types import I32, I64
from vyre.lower.expressions import (
    Apply,
    Buffer,
    Expr,
    FastFold,
    Fold,
    Invoke,
    Load,
    Number,
    Reduce,
    Window,
    as_expr,
    as_size,
    cast,
    length,
    number,
)
from vyre.lower.launches import usage
from vyre.lower.reductions import Place


class Elements:
    """A value that has no home is computed from its operands."""

    def __init__(self) -> None:
        self.homes: dict[Value, Buffer] = {}
        # The scalars that do not depend on memory, and the running totals of a scan under way.
        self.known: dict[Value, Expr] = {}
        # What each scalar that sizes mention stands for. It never changes.
        self.sizes: dict[Symbol, Size] = {}
        self.counters: frozenset[Symbol] = frozenset()  # Of the enclosing loops.
        self._found: dict[tuple[Value, Place], Expr] = {}
        self._axes: dict[Value, tuple[Symbol, ...]] = {}

    def scope(self) -> Elements:
        """A copy, for an inner region."""
        inner = copy(self)
        inner.homes, inner.known, inner._found = dict(self.homes), dict(self.known), {}
        return inner

    def settle(self, value: Value, home: Buffer) -> None:
        self.homes[value] = home
        self._found.clear()

    def sized(self, attr: Any) -> Any:
        """A size, a shape or an index map of the array IR, in terms of expressions."""
        symbols = symbols_of(attr)
        sized = substituted(attr, {s: self.sizes[s] for s in symbols if s in self.sizes})
        return _widened(sized, self.counters) if self.counters else sized

    def at(self, value: Value, place: Place) -> Expr:
        """A scalar is the same at every place."""
        if isinstance(value, Const):
            return Number(value.scalar)
        place = place if value.rank else ()
        if value in self.homes:
            return Load(self.homes[value], place)
        if value in self.known:
            return self.known[value]
        if (value, place) not in self._found:
            assert value.op is not None
            self._found[value, place] = self.computed(value, place)
        return self._found[value, place]

    def computed(self, value: Value, place: Place) -> Expr:
        assert value.op is not None
        return _RULES[value.op.primitive](self, value.op, value, place)

    def whole(self, value: Value) -> Buffer | Window:
        """An array, as a user's kernel takes it."""
        if value in self.homes:
            return self.homes[value]
        axes = self._axes.setdefault(value, tuple(Symbol() for _ in value.shape))
        return Window(axes, self.sized(value.shape), self.at(value, tuple(map(size, axes))))

    def leaves(self, value: Value) -> list[Value]:
        """The values that its elements come from, which are stored or are scans."""
        found, leaves = {value: None}, []
        queue = [value]
        for each in queue:
            if each in self.homes or each.made_by(p.SCAN):
                leaves.append(each)
            if each.op and each not in self.homes and each not in self.known:
                fresh = [arg for arg in dict.fromkeys(_read_by(each.op)) if arg not in found]
                found.update(dict.fromkeys(fresh))
                queue += fresh
        return leaves

    def reads(self, value: Value, buffer: Buffer) -> bool:
        return any(self.homes.get(leaf) is buffer for leaf in self.leaves(value))


def _widened(attr: Any, counters: frozenset[Symbol]) -> Any:
    """A kernel divides and compares positions in 32 bits, which `i * n // m` need not fit.

    Where a loop's index is part of such arithmetic, a conversion makes a kernel use 64 bits.
    """
    if isinstance(attr, IndexMap):
        return IndexMap(*_widened((attr.shape, attr.indices), counters))
    if isinstance(attr, tuple):
        return tuple([_widened(part, counters) for part in attr])
    if attr is None or not any(isinstance(atom, Call) for atom in attr.atoms):
        return attr

    def operation(name: str, *sides: Size) -> Size:
        symbols = symbols_of(sides)
        is_position = any(isinstance(symbol, Placeholder) for symbol in symbols)
        if name in ("add", "mul") or is_position or all(map(_is_difference, sides)):
            return sizes.apply(name, *sides)
        wide = {i: size(Apply("cast", I64, (as_expr(i),))) for i in counters if i in symbols}
        return sizes.apply(name, *substituted(sides, wide))

    return attr.fold(size, size, operation)


def _is_difference(value: Size) -> bool:
    """Whether it is one number less another, give or take one."""
    factors = sorted(factor * len(atoms) for atoms, factor in value.terms.items() if atoms)
    most = 1 if factors else I32.max
    return factors in ([], [-1], [1], [-1, 1]) and abs(value.terms.get((), 0)) <= most


def _read_by(op: Op) -> Iterable[Value]:
    overwritten = usage(op).overwritten if op.primitive is p.LAUNCH else ()
    return (arg for k, arg in enumerate(op.args) if k not in overwritten)


def _empty(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    return number(value.element, 0)


def _iota(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    return as_expr(elements.sized(op.attr).at(place)[0])


def _map(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    args = tuple([elements.at(arg, place) for arg in op.args])
    return args[0] if op.attr.name == "copy" else Apply(op.attr.name, value.element, args)


def _cast(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    return cast(elements.at(op.args[0], place), value.element)


def _view(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    return elements.at(op.args[0], elements.sized(op.attr).at(place))


def _gather(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    return elements.at(op.args[0], tuple([as_size(elements.at(i, place)) for i in op.args[1:]]))


def _reduce(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    (x,), axes, index = op.args, op.attr.axes, Symbol()
    lengths = elements.sized(tuple(x.shape[k] for k in axes))
    kept, folded = iter(place), iter(unflattened(lengths, size(index)))
    term = elements.at(x, tuple([next(folded if k in axes else kept) for k in range(x.rank)]))
    return Reduce(op.attr.combine.name, index, product(lengths), term, op)


def _contract(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    (a, b), index = op.args, Symbol()
    *batch, row, column = place
    terms: tuple[Expr, ...] = (
        elements.at(a, (*batch, row, size(index))),
        elements.at(b, (*batch, size(index), column)),
    )
    function, count = "fma", length(elements.sized(a.shape[-1]))
    if not value.element.is_float:
        function, terms = "add", (Apply("mul", value.element, terms),)
    return (FastFold if op.attr else Fold)(
        function, number(value.element, 0), index, count, 1, (), terms
    )


def _launch(elements: Elements, op: Op, value: Value, place: Place) -> Expr:
    launch = usage(op)
    assert launch.is_map

    def operand(position: int, arg: Value) -> Expr | Buffer | None:
        if arg.rank and position not in launch.own:
            return elements.whole(arg)
        return None if position in launch.overwritten else elements.at(arg, place)

    operands = tuple(operand(position, arg) for position, arg in enumerate(op.args))
    grid, output = elements.sized(op.attr.grid), op.attr.writes[op.results.index(value)]
    return Invoke(launch.kernel, grid, place, operands, launch.may_fault, output)


_RULES: dict[Primitive, Callable[[Elements, Op, Value, Place], Expr]] = {
    **{p.EMPTY: _empty, p.IOTA: _iota, p.MAP: _map, p.CAST: _cast, p.VIEW: _view},
    **{p.GATHER: _gather, p.REDUCE: _reduce, p.CONTRACT: _contract, p.LAUNCH: _launch},
}
