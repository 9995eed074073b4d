"""Carry what a loop has just stored, as in `y[k] = x[k] + a * y[k - 1]`, instead of loading it.

The next iteration then does not wait for memory, and a row that is only so read is not read at all.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vyre.analysis.effects import written_arrays
from vyre.analysis.induction import Induction, split_offset, walk_of
from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.passes.dead_code import remove_dead_code

_MAX_LAG = 4


class _Recurrence(NamedTuple):
    store: Op
    axis: int
    direction: int
    lags: dict[Op, int]  # For each load, how many iterations ago its element was stored.


def _recurrences(op: Op, loop: Induction) -> Iterator[_Recurrence]:
    if not loop.may_read_ahead():
        return
    writes = [inner for inner in loop.inside if inner.code.effect is Effect.WRITE]
    stores = [inner for inner in op.body.ops if inner.code is ops.STORE]
    for store in {inner.args[0]: inner for inner in stores}.values():  # Each array's last.
        moving = [axis for axis, index in enumerate(store.indices) if not loop.is_fixed(index)]
        places = list(map(split_offset, store.indices))
        rivals = (write for write in writes if write.args[0] is store.args[0])
        is_final = all(w in stores and list(map(split_offset, w.indices)) == places for w in rivals)
        if not is_final or len(moving) != 1:
            continue
        (axis,), lags = moving, {}
        direction = (loop.slope(store.indices[axis]) or 0) * loop.step
        for load in op.body.ops if direction in (1, -1) else ():
            if load.code is ops.LOAD and load.args[0] is store.args[0]:
                others = list(map(split_offset, load.indices))
                key, offset = others[axis]
                others[axis], lag = (key, places[axis][1]), (places[axis][1] - offset) * direction
                if others == places and 0 < lag <= _MAX_LAG:
                    lags[load] = lag
        if lags:
            yield _Recurrence(store, axis, direction, lags)


class _Carrier(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        ranges = Ranges(kernel)
        walks = ((op, walk_of(op, ranges)) for op in kernel.body.walk() if _rereads(op))
        self.found = {
            op: (loop, each) for op, loop in walks if loop and (each := [*_recurrences(op, loop)])
        }
        self.recalled: dict[Op, Value] = {}

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op in self.recalled:
            return [self.recalled[op]]
        if op not in self.found:
            return super().rewrite(op)
        (loop, recurrences), (start, stop, step) = self.found[op], self.all(op.args[:3])
        initial = self.all(op.initial)
        # Only a loop that runs shows that the elements before its first are in range.
        with self.inside(Region()) as running:
            earlier = [list(self.before(each, loop, start)) for each in recurrences]
            first = [*initial, *(value for values in earlier for value in values)]
            with self.inside(Region(tuple(Value(v.type) for v in (start, *first)))) as body:
                params = iter(body.params)
                self.bind(op.body.params, [next(params) for _ in op.body.params])
                histories = [[next(params) for _ in values] for values in earlier]
                for each, history in zip(recurrences, histories, strict=True):
                    self.recalled |= {load: history[lag - 1] for load, lag in each.lags.items()}
                body.yields = tuple(self.splice(op.body))
                for each, history in zip(recurrences, histories, strict=True):
                    body.yields += (self[each.store.stored[0]], *history[:-1])
            types = [value.type for value in first]
            results = self.append(ops.FOR, [start, stop, step, *first], types, op.attr, [body])
            running.yields = results.results[: len(initial)]
        runs = self.emit(ops.LT, *((start, stop) if loop.step > 0 else (stop, start)))
        return self.if_(runs, running, Region(yields=tuple(initial)))

    def before(self, recurrence: _Recurrence, loop: Induction, start: Value) -> Iterator[Value]:
        """The elements that iterations before the first would have stored, the latest first."""
        store, axis, direction, lags = recurrence
        self.bind([loop.index], [start])
        for op in loop.computing(store.indices):
            self.visit(op)
        self.location = next(iter(lags)).location
        for lag in range(1, max(lags.values()) + 1):
            indices = self.all(store.indices)
            back = Const(indices[axis].scalar, -lag * direction)
            indices[axis] = self.emit(ops.ADD, indices[axis], back)
            yield self.emit(ops.LOAD, self[store.args[0]], *indices)


def _rereads(op: Op) -> bool:
    inside = op.body.ops if op.code is ops.FOR else []
    written = written_arrays(inside)
    return any(inner.code is ops.LOAD and inner.args[0] in written for inner in inside)


def carry_recurrences(kernel: Kernel) -> Kernel:
    """`kernel` is optimised, and its checks have left its loops."""
    if not any(map(_rereads, kernel.body.walk())):
        return kernel
    carrier = _Carrier(kernel)
    return remove_dead_code(carrier.run(kernel)) if carrier.found else kernel
