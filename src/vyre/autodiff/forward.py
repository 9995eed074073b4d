"""Forward mode: compute a tangent beside each active value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

from vyre.array import primitives as p
from vyre.array.nodes import Op, Primitive, Region, Value
from vyre.autodiff import partials
from vyre.autodiff.copier import Copier
from vyre.autodiff.marks import CUSTOM, inputs_of
from vyre.autodiff.reverse import Reverse
from vyre.autodiff.stand_ins import Function, prepared
from vyre.autodiff.terms import Term, Terms


class Forward(Copier):
    def __init__(self, function: Function) -> None:
        super().__init__(function.is_nested)
        self.function, self.activity, self.terms = function, function.activity, Terms(self)
        self.tangents: dict[Value, Term] = {}

    def push(
        self, primals: Sequence[Value], tangents: Sequence[Value], count: int
    ) -> tuple[list[Value], list[Value]]:
        """All the function's yields, and the tangents of the first `count`."""
        region = self.function.region
        self.bind(region.params, primals)
        self.tangents.update(zip(region.params, map(Term, tangents), strict=True))
        results = self.splice(region)
        return results, [self.terms.plain(self.of(value)) for value in region.yields[:count]]

    def keeps(self, value: Value) -> bool:
        return value in self.activity.before_steep

    def of(self, value: Value) -> Term:
        found = self.tangents.get(value)
        return found or self.terms.nothing(self[value].type, self.keeps(value))

    def beside(self, op: Op, value: Value) -> Term:
        """The tangent of an operand, for putting among others."""
        term = self.tangents.get(value) or self.terms.nothing(self[value].type)
        is_marked = any(arg not in self.tangents or self.of(arg).is_marked for arg in op.args[:2])
        return self.terms.marked(term, is_marked and self.keeps(op.result))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.activity and op.regions:
            return self.control(op)
        results = super().rewrite(op)
        if op in self.activity:
            self.bind(op.results, results)
            self.tangents.update(zip(op.results, _RULES[op.primitive](self, op), strict=True))
        return results

    def control(self, op: Op) -> Sequence[Value]:
        """A loop or a branch gives the tangents after its own results."""
        active = [k for k, result in enumerate(op.results) if result in self.activity]
        if op.primitive is not p.COND:
            active = [k for k, param in enumerate(op.body.params[1:]) if param in self.activity]
        owners = op.results if op.primitive is p.COND else op.body.params[1:]
        keeps = [self.keeps(owners[k]) for k in active]

        def tangents(values: Sequence[Value]) -> list[Value]:
            terms = (
                self.tangents.get(values[k]) or self.terms.nothing(self[values[k]].type, flag)
                for k, flag in zip(active, keeps, strict=True)
            )
            return [self.terms.marked(*pair).value for pair in zip(terms, keeps, strict=True)]

        def note(values: Sequence[Value], found: Sequence[Value]) -> None:
            self.tangents.update(
                zip([values[k] for k in active], map(Term, found, keeps), strict=True)
            )

        args, attr, regions = self.all(op.args), self.renamed(op.attr), []
        if op.primitive is p.COND:
            attr += tuple(attr[k] for k in active)
        else:
            args += tangents(op.args)
        for old in op.regions:
            params = self.parameters(old.params)
            if params:
                note(old.params[1:], added := [Value(params[k + 1].type) for k in active])
                params += tuple(added)
            with self.inside(Region(params)) as region:
                region.yields = (*self.splice(old), *tangents(old.yields))
            regions.append(region)
        self.location = op.location
        results = self.append(op.primitive, args, attr, regions)
        note(op.results, results[len(op.results) :])
        return results[: len(op.results)]


def _map(f: Forward, op: Op) -> list[Term]:
    values, keeps = f.all([*op.args, op.result]), f.keeps(op.result)
    parts = (
        f.terms.times(f.of(arg), partials.partial_of(f, op, k, values), keeps)
        for k, arg in enumerate(op.args)
        if arg in f.activity and partials.depends_on(op, k)
    )
    return [reduce(f.terms.add, parts).through(lambda x: f.broadcast(x, values[-1].shape))]


def _linear(f: Forward, op: Op) -> list[Term]:
    """The same operation, on the tangent of its first operand."""
    if op.primitive is p.VIEW:
        return [f.of(op.args[0]).through(lambda x: f.view(x, f.renamed(op.attr)))]
    others = f.all(op.args[1:])
    return [f.of(op.args[0]).through(lambda x: f.emit(op.primitive, x, *others, attr=op.attr))]


def _write(f: Forward, op: Op) -> list[Term]:
    old, new = (f.beside(op, arg) for arg in op.args[:2])
    args, attr = [new.value, *f.all(op.args[2:])], f.renamed(op.attr)
    return [old.through(lambda x: f.emit(op.primitive, x, *args, attr=attr))]


def _reduce(f: Forward, op: Op) -> list[Term]:
    return [f.terms.total(f.of(op.args[0]), op.attr.axes, f.keeps(op.result))]


def _contract(f: Forward, op: Op) -> list[Term]:
    parts = (
        f.terms.product(f.of(arg), f[op.args[1 - k]], k == 0, f.keeps(op.result), op)
        for k, arg in enumerate(op.args)
        if arg in f.activity
    )
    return [reduce(f.terms.add, parts)]


def _custom(f: Forward, op: Op) -> list[Term]:
    """A pull-back is linear, so its own pull-back, at any point, pushes tangents forward."""
    rule, inputs = op.attr, inputs_of(op)
    active = [k for k, value in enumerate(inputs) if value in f.activity]
    copier = Copier(is_nested=True)
    copier.bind(rule.kept, f.all(op.args[rule.results + rule.inputs :]))
    region = copier.region(rule.pull_back)
    region.yields = tuple(region.yields[k] for k in active)
    reverse = Reverse(prepared(region, len(active), f.function.facts, f.is_nested))
    with reverse.inside(f.current):
        reverse.start([f.terms.nothing(param.type, False).value for param in region.params])
        return list(map(Term, reverse.pull([f.terms.plain(f.of(inputs[k])) for k in active])))


_RULES: dict[Primitive, Callable[[Forward, Op], list[Term]]] = {
    **dict.fromkeys([p.CAST, p.VIEW, p.GATHER, p.SCAN], _linear),
    **{p.MAP: _map, p.UPDATE: _write, p.SCATTER: _write, p.REDUCE: _reduce},
    **{p.CONTRACT: _contract, CUSTOM: _custom},
}
