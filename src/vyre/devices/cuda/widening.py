"""Give each thread of a streaming kernel several neighbouring invocations.

Their loads and stores then join into accesses of up to 16 bytes. With one element for each thread,
too few bytes are in flight to keep the memory busy. At an edge, at a fault, or if an array is not
aligned, the thread runs its invocations one by one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from vyre.analysis.ranges import EXACT
from vyre.ir import ops
from vyre.ir.nodes import FALSE, Const, Kernel, Op, Region, Value, uncast
from vyre.ir.ops import Effect
from vyre.ir.types import I32
from vyre.passes.formulas import FormulaRewriter
from vyre.passes.rows import loop_over_last_axis
from vyre.passes.stretches import Copies, Stretch

WIDEST = 16
# The attribute of a load that has a result, or a store that has a value, for each invocation.
WIDE = "wide"
# For all of a thread's invocations. A longer kernel is bound by its arithmetic.
_MAX_OPERATIONS = 320


class Widened(NamedTuple):
    kernel: Kernel
    lanes: int = 1
    # The kernel's free values: the thread's first id on the last axis, the step and the stop.
    share: tuple[Value, ...] = ()
    # The step may be 1, with more than one invocation, only if these are aligned for `lanes`.
    arrays: Sequence[Value] = ()


def _offset(stretch: Stretch, access: Op) -> int | None:
    """`c`, if the access goes along a row at the id plus the constant `c`."""
    if access.code not in (ops.LOAD, ops.STORE) or not stretch.walks_a_row(access):
        return None
    index, total = access.indices[-1], access.indices[-1].made_by(ops.ADD)
    if total and uncast(total.args[0]) is stretch.index and isinstance(total.args[1], Const):
        return int(total.args[1].value)
    return 0 if uncast(index) is stretch.index else None


def widen(kernel: Kernel, dense: set[Value]) -> Widened:
    """`kernel` is optimised, and the rows of its `dense` arrays have no gaps."""
    inside = list(kernel.body.walk())
    allowed = Effect.PURE, Effect.READ, Effect.WRITE, Effect.CHECK
    if kernel.workgroup or any(
        op.code.effect not in allowed for op in inside if op.code is not ops.IF
    ):
        return Widened(kernel)
    body = loop_over_last_axis(kernel).body.ops[0].body
    stretch = Stretch(body)
    offsets = {
        op: offset
        for op in stretch.rest
        if (offset := _offset(stretch, op)) is not None and op.args[0] in dense
    }
    lanes = WIDEST // max((op.args[0].array.element.size for op in offsets), default=WIDEST)
    while lanes > 1 and lanes * len(inside) > _MAX_OPERATIONS:
        lanes //= 2
    wide = [op for op, offset in offsets.items() if offset % lanes == 0]
    writes = (op for top in stretch.rest for op in top.walk() if op.code.effect is Effect.WRITE)
    # A narrow store would leave gaps between the threads of a warp.
    if lanes == 1 or not wide or not set(writes) <= set(wide):
        return Widened(kernel)

    b = FormulaRewriter()
    b.body.params, share = kernel.params, (Value(I32), Value(I32), Value(I32))
    # `max` changes nothing, but shows the ranges.
    first, step = (b.formula(v).apply(ops.MAX, low) for low, v in enumerate(share[:2]))
    stop = b.formula(share[2])
    with b.inside(Region()) as whole:
        later = (
            b.append(ops.ADD, [first.value, Const(I32, k)], [I32], EXACT) for k in range(1, lanes)
        )
        copies = Copies(stretch, b, [first.value, *(op.result for op in later)])
        passes = copies.test()
        with b.inside(Region()) as together:
            for op in stretch.rest:
                _write(b, copies, op, op in wide)
        b.if_(passes, together, Region())
        whole.yields = (passes,)
    is_whole = step.equals(1) & (stop - first).equals(lanes)
    (is_done,) = b.if_(is_whole.value, whole, Region(yields=(FALSE,)))
    with b.inside(Region()) as one_by_one:
        b.append(ops.FOR, [first.value, stop.value, step.value], (), lanes, [body])
    b.if_(is_done, Region(), one_by_one)
    arrays = list(dict.fromkeys(op.args[0] for op in wide))
    return Widened(replace(kernel, body=b.body), lanes, share, arrays)


def _write(b: FormulaRewriter, copies: Copies, op: Op, is_wide: bool) -> None:
    """Invocations have no order among them, so they can take turns at each operation."""
    if not is_wide:
        for copy in copies.each:
            copies.write(copy, [op])
        return
    place = copies.each[0].all([op.args[0], *op.indices])
    stored = [copy[value] for copy in copies.each for value in op.stored]
    types = [result.type for _ in copies.each for result in op.results]
    results = b.append(op.code, [*place, *stored], types, WIDE).results
    for copy, result in zip(copies.each, results, strict=False):
        copy.bind(op.results, [result])
