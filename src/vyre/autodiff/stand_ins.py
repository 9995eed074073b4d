"""Give each operation that has no rule of its own the derivative of simpler ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.builder import Builder
from vyre.array.facts import Facts
from vyre.array.functions import FUNCTIONS, neutral
from vyre.array.nodes import Const, Op, Program, Region, Value
from vyre.array.rewriter import Rewriter
from vyre.array.simplify import simplify
from vyre.array.sizes import Size, product
from vyre.array.views import IndexMap
from vyre.autodiff.activity import Activity, combiner
from vyre.autodiff.copier import repeat
from vyre.autodiff.marks import FOLLOW
from vyre.autodiff.terms import Terms

_ADD = p.Scatter(FUNCTIONS["add"])


class Function(NamedTuple):
    """A region that is ready to be differentiated. `facts` hold wherever it is used."""

    region: Region
    activity: Activity
    facts: Facts
    is_nested: bool


def prepared(region: Region, count: int, facts: Facts, is_nested: bool) -> Function:
    """For the derivative of the first `count` yields with respect to all the parameters."""
    program = simplify(Program("function", region))
    activity = Activity(program.body, program.body.yields[:count])
    activity.check()
    while any(op in activity and _needs_stand_in(op) for op in program.body.walk()):
        program = simplify(_StandIns(activity).run(program))
        activity = Activity(program.body, program.body.yields[:count])
    return Function(program.body, activity, facts, is_nested)


def _needs_stand_in(op: Op) -> bool:
    is_opaque = op.primitive in (p.SORT, p.LAUNCH, p.ORDERED_REDUCE)
    return is_opaque or combiner(op) in ("min", "max", "mul") or bool(_squared_length(op))


def _squared_length(op: Op) -> Op | None:
    """The `hypot` in `abs(z) ** 2`, which has a kink at zero where its square has none."""
    is_square = op.primitive is p.MAP and op.attr.name == "mul" and op.args[0] is op.args[1]
    length = op.args[0].made_by(p.MAP) if is_square else None
    return length if length and length.attr.name == "hypot" else None


class _StandIns(Rewriter):
    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity = activity

    def rewrite(self, op: Op) -> Sequence[Value]:
        results = super().rewrite(op)
        if op not in self.activity or not _needs_stand_in(op):
            return results
        made = results[0].op
        assert made
        stand_ins = _stand_ins(self, made, [arg in self.activity for arg in op.args])
        self.location = op.location
        return [
            self.emit(p.MAP, result, stand_ins[k], attr=FOLLOW) if old in self.activity else result
            for k, (old, result) in enumerate(zip(op.results, results, strict=True))
        ]


def _stand_ins(b: Builder, op: Op, active: Sequence[bool]) -> Sequence[Value]:
    if op.primitive in (p.LAUNCH, p.ORDERED_REDUCE):
        from vyre.autodiff.lockstep import lockstep, ordered_total

        if op.primitive is p.LAUNCH:
            return lockstep(b, op, op.args, active)
        return [ordered_total(b, op.attr, *op.args)]
    if length := _squared_length(op):
        return [b.map("add", *(b.map("mul", part, part) for part in length.args))]
    if op.primitive is p.SORT:
        x, places = op.args[0], views.positions(op.result.rank)[:-1]
        rows = [b.emit(p.IOTA, attr=IndexMap.of(x.shape, [place])) for place in places]
        return [b.emit(p.GATHER, x, *rows, op.results[1])]
    if combiner(op) != "mul" and op.primitive is not p.SCAN:
        return [(_extreme if op.primitive is p.REDUCE else _scattered_extreme)(b, op)]
    return [(_scattered_product if op.primitive is p.SCATTER else _one_by_one)(b, op)]


def _winners(b: Builder, x: Value, best: Value) -> tuple[Value, Value]:
    """The elements that equal the best, and a 1 for each of them. All others are zero."""
    wins = b.map("or", b.map("eq", x, best), b.map("ne", x, x))
    return b.map("select", wins, x, Const(x.element, 0)), b.cast(wins, x.element)


def _extreme(b: Builder, op: Op) -> Value:
    """The mean of the elements that tie."""
    (x,), axes = op.args, op.attr.axes
    parts = _winners(b, x, Terms(b).spread(op.result, x.shape, axes))
    return b.map("div", *(b.reduce("add", part, axes) for part in parts))


def _scattered_extreme(b: Builder, op: Op) -> Value:
    old, new, *indices = op.args
    pairs = zip(
        _winners(b, old, op.result),
        _winners(b, new, b.emit(p.GATHER, op.result, *indices)),
        strict=True,
    )
    return b.map("div", *(b.emit(p.SCATTER, *pair, *indices, attr=_ADD) for pair in pairs))


def _one_by_one(b: Builder, op: Op) -> Value:
    """For a product, this is right even where a division by each factor would meet a zero."""
    (x,), (combine, axes) = op.args, op.attr
    folded = tuple(x.shape[k] for k in axes)
    kept = tuple(n for k, n in enumerate(x.shape) if k not in axes)

    def step(index: Size, carried: Sequence[Value]) -> list[Value]:
        fixed, free = iter(views.unflattened(folded, index)), iter(views.positions(len(kept)))
        map = IndexMap.of(kept, [next(fixed if k in axes else free) for k in range(x.rank)])
        total = b.map(combine.name, carried[0], b.view(x, map))
        return [total, *(b.update(totals, map, total) for totals in carried[1:])]

    running = [b.empty(x.element, x.shape)] if op.primitive is p.SCAN else []
    first = b.broadcast(Const(x.element, neutral(combine, x.element)), kept)
    return repeat(b, product(folded), [first, *running], step)[-1]


def _scattered_product(b: Builder, op: Op) -> Value:
    old, *operands = op.args
    shape = max((operand.shape for operand in operands), key=len)

    def step(index: Size, carried: Sequence[Value]) -> list[Value]:
        at = IndexMap.of((), views.unflattened(shape, index))
        factor, *indices = (b.view(x, at) if x.rank else x for x in operands)
        map = IndexMap.of((), [p.size_of(each) for each in indices])
        return [b.update(carried[0], map, b.map("mul", b.view(carried[0], map), factor))]

    return repeat(b, product(shape), [old], step)[0]
