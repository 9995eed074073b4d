"""Emit one invocation's loop with its iterations as lanes.

A sum whose order matters takes its terms from the lanes one by one. The end of the range runs as
scalar code, and so does a strip that fails a check, or in which one iteration might touch what
another stores.
"""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING

from vyre.analysis.effects import constant_range
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.walks import Strip
from vyre.ir import ops
from vyre.ir.nodes import Op, Value
from vyre.ir.ops import Effect
from vyre.ir.types import I32, I64, U32, ArrayType

if TYPE_CHECKING:
    from vyre.devices.cpu.control import Control


def strip_loop(gang: Control, lanes: Control, op: Op, strip: Strip, fuel: int) -> None:
    """`gang` is scalar here, and `lanes` is a new one for the strip's kernel."""
    code, loop, body = gang.code, strip.loop, strip.kernel.body
    for value, param in zip(strip.inputs, body.params[1:], strict=True):
        if isinstance(value.type, ArrayType):
            lanes.views[param] = gang.view(value)
        else:
            lanes.define(param, gang.get(value))
    inside = list(body.walk())
    lanes.begin_addresses(inside, loop.index, {loop.index, *(v for o in inside for v in o.results)})
    first, end = (gang.cast(gang.get(bound), I64) for bound in op.args[:2])
    initial = gang.get_all(op.initial)
    updates = {op.carried.index(param): update for param, update in strip.totals.items()}
    partials = [lanes.vector(_neutral(gang, update, initial[k])) for k, update in updates.items()]
    head, whole, single, done = map(code.label, ("strip", "whole", "single", "stripped"))

    (position, *state), phis = lanes.phis([([first, *initial, *partials], code.enter(head))])
    carried, partials = state[: len(initial)], state[len(initial) :]

    def go_on(at: Reg, state: list[Reg]) -> None:
        for phi, reg in zip(phis, [at, *state], strict=True):
            phi.add(reg.text, code.block)

    following = gang.binary("add", position, gang.constant(I64, loop.step * strip.width))
    order, nearer = ("sle", ops.MIN) if loop.step > 0 else ("sge", ops.MAX)
    index = gang.convert("trunc", position, I32)
    is_whole = gang.test(f"icmp {order}", following, end)
    if strip.hazards:
        gang.define(loop.index, index)
        is_whole = gang.apply(ops.AND, is_whole, gang.apply(ops.NOT, _may_meet(gang, strip)))
    code.branch(is_whole.text, whole, single)

    code.start(whole)
    lanes.define(loop.index, index._replace(stride=loop.step))
    lanes.wide[index.text] = position.text
    lanes.retreat = single
    lanes.region(body)
    terms = dict(zip(strip.terms, lanes.get_all(body.yields), strict=True))
    grown = [
        lanes.apply(update.code, total, terms[update.args[update.args[0] is op.carried[k]]])
        for total, (k, update) in zip(partials, updates.items(), strict=True)
    ]
    chained = _chained(gang, lanes, op, strip, terms, carried)
    gang.burn(2 * fuel + strip.width * len(strip.chain))
    go_on(following, [*chained, *grown])
    code.jump(head)

    code.start(single)
    known = constant_range(op)
    may_retreat = strip.hazards or any(inner.code.effect is Effect.CHECK for inner in inside)
    if may_retreat or known is None or len(known) % strip.width:
        stop = gang.apply(nearer, following, end)
        args = [Value(I32), Value(I32), op.args[2], *(Value(v.type) for v in op.carried)]
        gang.define_all([*args[:2], *args[3:]], [index, gang.cast(stop, I32), *carried])
        rest = Op(ops.FOR, args, [v.type for v in op.results], None, op.regions)
        with gang.unlisted():
            gang.loop(rest, prepaid=True)
        carried = gang.get_all(rest.results)
        gang.burn(strip.width * fuel)
        if may_retreat:
            go_on(stop, [*carried, *partials])
            code.branch(code(f"icmp eq i64 {stop.text}, {end.text}"), done, head)
            code.start(done)
    for total, (k, update) in zip(partials, updates.items(), strict=True):
        carried[k] = gang.apply(update.code, carried[k], lanes.across(update.code, total))
    gang.define_all(op.results, carried)


def _neutral(gang: Control, update: Op, initial: Reg) -> Reg:
    """What may be taken into a total any number of times."""
    if update.code not in (ops.ADD, ops.XOR):
        return initial
    return gang.constant(initial.type, -0.0 if initial.type.is_float else 0)


def _chained(
    gang: Control, lanes: Control, op: Op, strip: Strip, terms: dict[Value, Reg], carried: list[Reg]
) -> list[Reg]:
    """The carried values after each lane's turn at the operations that need their order."""
    pairs = zip(op.carried, op.body.yields, strict=True)
    following = [param if param in strip.totals else new for param, new in pairs]
    used = {*following, *(arg for inner in strip.chain for arg in inner.args)}
    outer = gang.regs
    gang.regs = dict(outer)
    for lane in range(strip.width):
        gang.define_all(op.carried, carried)
        gang.regs |= {v: lanes.pick(reg, str(lane)) for v, reg in terms.items() if v in used}
        for inner in strip.chain:
            gang.straight(inner)
        carried = gang.get_all(following)
    gang.regs = outer
    return carried


def _may_meet(gang: Control, strip: Strip) -> Reg:
    """Whether the places of a store and of another access overlap on every axis, in this strip."""
    loop, pairs = strip.loop, []
    for store, other in strip.hazards:
        axes = zip(store.indices, other.indices, strict=True)
        pairs.append([axis for axis in axes if None not in map(loop.slope, axis)])
    for op in loop.computing(index for axes in pairs for axis in axes for index in axis):
        gang.straight(op)

    def overlaps(span: int, a: Value, b: Value) -> Reg:
        moves = [(loop.slope(index) or 0) * loop.step * (strip.width - 1) for index in (a, b)]
        gap = gang.apply(ops.SUB, *(gang.cast(gang.get(index), U32) for index in (a, b)))
        gap = gang.apply(ops.ADD, gap, gang.constant(U32, max(moves[0], 0) - min(moves[1], 0)))
        return gang.apply(ops.LT, gap, gang.constant(U32, sum(map(abs, moves)) + span))

    meetings = [
        reduce(partial(gang.apply, ops.AND), [overlaps(other.span, *axis) for axis in axes])
        for axes, (_, other) in zip(pairs, strip.hazards, strict=True)
    ]
    return reduce(partial(gang.apply, ops.OR), meetings)
