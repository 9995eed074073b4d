"""The range of each integer at each place where it is used.

Unlike `Ranges`, this follows the kernel's flow. It learns from branches, exits and the checks that
have been passed, and it bounds what loops carry. It is slower, so few passes ask for it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from vyre.analysis.conditions import implied
from vyre.analysis.ranges import Interval, Ranges, hull
from vyre.ir import ops
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Const, Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect
from vyre.ir.types import I32, ScalarType

# At one iteration in each cycle, a `loop` would take years to run so often.
_MOST_ITERATIONS = 1 << 60
# A loop's variable may grow by so many close estimates before it gets a type's limit.
_ESTIMATES = 4
_MAX_ROUNDS = 16
_MAX_DRIFTS = 4
_GROWING = ops.ADD, ops.SUB, ops.MUL, ops.NEG, ops.ABS, ops.SHL, ops.FLOORDIV, ops.SUBGROUP_SUM


class _Drift(NamedTuple):
    """A value is a loop's variable plus `step`, unless it has been set anew to a `fresh` one."""

    step: Interval
    fresh: Interval | None = None

    def after(self, count: int) -> _Drift:
        """Of what is left by up to `count` iterations that each drift so."""
        total = Interval(min(self.step.low, 0) * count, max(self.step.high, 0) * count)
        return _Drift(total, self.fresh and _sum(self.fresh, total))

    def plus(self, more: Interval) -> _Drift:
        return _Drift(_sum(self.step, more), self.fresh and _sum(self.fresh, more))

    def then(self, later: _Drift) -> _Drift:
        moved = self.plus(later.step)
        return _Drift(moved.step, _either(moved.fresh, later.fresh))

    def starting(self, start: Interval) -> Interval:
        return _union([_sum(start, self.step), self.fresh])


_STILL = _Drift(Interval(0, 0))


def _sum(a: Interval, b: Interval) -> Interval:
    return Interval(a.low + b.low, a.high + b.high)


def _union(intervals: Iterable[Interval | None]) -> Interval:
    return hull(end for interval in intervals if interval for end in interval)


def _common(a: Interval, b: Interval) -> Interval:
    """If they share nothing, the place is never reached, and `a` will do."""
    low, high = max(a.low, b.low), min(a.high, b.high)
    return Interval(low, high) if low <= high else a


def _whole(type: ScalarType) -> Interval:
    return Interval(type.min, type.max)


def _is_integer(value: Value) -> bool:
    return isinstance(value.type, ScalarType) and value.type.is_integer


class _Source(NamedTuple):
    """What a branch or a loop gets from one path."""

    interval: Interval | None  # None if it is never read.
    drifts: dict[Value, _Drift]


class Intervals(Ranges):
    """`intervals[value]` holds where the value is defined, and `operands[op]` where `op` runs."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(Kernel(kernel.name, Region(), workgroup=kernel.workgroup))
        self.operands: dict[Op, list[Interval | None]] = {}
        self._unwrapped: dict[Op, Interval | None] = {}
        self._faults = kernel.checks == "fault"
        # A value that is exactly another plus a constant shares all that is learned about that one.
        self._roots: dict[Value, tuple[Value, int]] = {}
        self._learned: dict[Value, Interval] = {}
        self._undo: list[tuple[Value, Interval | None]] = []
        self._drifts: dict[Value, dict[Value, _Drift]] = {}
        self._assumed: dict[Value, Interval] = {}  # Of what loops carry. These only grow.
        self._raised: Counter[Value] = Counter()
        self._exits: list[list[list[_Source]]] = []  # For each loop that is open.
        self._is_stable = True
        self._follow(kernel.body)

    def __getitem__(self, value: Value) -> Interval:
        own = super().__getitem__(value)
        root, offset = self._roots.get(value, (value, 0))
        learned = self._learned.get(root)
        return _common(own, _sum(learned, Interval(offset, offset))) if learned else own

    def may_overflow(self, op: Op) -> bool:
        """Whether the exact result of `op` may be one that its type lacks."""
        if op.code is ops.CAST:
            exact = self.operands[op][0]
        elif op.code in _GROWING:
            exact = self._unwrapped.get(op)
        else:
            return False
        return not (exact and exact.within(*_whole(op.result.scalar)))

    def _interval(self, op: Op) -> Interval | None:
        if op.code.effect is not Effect.COLLECTIVE:
            return super()._interval(op)
        if not _is_integer(op.args[0]):
            return None
        # All lanes come here by the same path, so what is known of one's operand is known of all.
        if op.code is ops.SUBGROUP_COMPRESS:
            return hull((0, *self[op.args[0]]))
        lanes = ops.SUBGROUP_SIZE if op.code is ops.SUBGROUP_SUM else 1
        return hull(end * lanes for end in self[op.args[0]])

    def _learn(self, value: Value, low: int, high: int) -> None:
        if not isinstance(value, Const):
            root, offset = self._roots.get(value, (value, 0))
            found = _common(self[root], Interval(low - offset, high - offset))
            self._undo.append((root, self._learned.get(root)))
            self._learned[root] = found

    def _forget(self, count: int) -> None:
        while len(self._undo) > count:
            root, earlier = self._undo.pop()
            if earlier:
                self._learned[root] = earlier
            else:
                del self._learned[root]

    def _assume(self, condition: Value, truth: bool) -> None:
        for value, holds in implied(condition, truth):
            op = value.made_by(ops.LT, ops.LE, ops.EQ, ops.NE, ops.CAST)
            if op is None or not _is_integer(op.args[0]):
                continue
            a, b = op.args[0], Const(I32, 0) if op.code is ops.CAST else op.args[1]
            if op.code in (ops.LT, ops.LE):
                a, b = (a, b) if holds else (b, a)
                gap, x, y = int((op.code is ops.LT) == holds), self[a], self[b]
                self._learn(a, x.low, y.high - gap)
                self._learn(b, x.low + gap, y.high)
                continue
            for one, other in ((a, b), (b, a)):
                x, y = self[one], self[other]
                if (op.code is ops.EQ) == holds:
                    self._learn(one, *y)
                elif y.low == y.high:
                    self._learn(one, x.low + (x.low == y.low), x.high - (x.high == y.low))

    def _sources(self, values: Sequence[Value]) -> list[_Source]:
        return [
            _Source(self[v], self._drifts.get(v, {}))
            if _is_integer(v) and not isinstance(v, Undefined)
            else _Source(None, {})
            for v in values
        ]

    def _follow(self, region: Region, *known: tuple[Value, bool]) -> list[_Source]:
        """What it yields, and then its parameters, as they are known at its end."""
        count = len(self._undo)
        for condition, truth in known:
            self._assume(condition, truth)
        for op in region.ops:
            self._operation(op)
        yields = self._sources([*region.yields, *region.params])
        self._forget(count)
        return yields

    def _operation(self, op: Op) -> None:
        code = op.code
        self.operands[op] = [self[arg] if _is_integer(arg) else None for arg in op.args]
        if op.is_loop:
            self._settle(op)
        elif code is ops.IF:
            arms = [self._follow(arm, (op.args[0], k == 0)) for k, arm in enumerate(op.regions)]
            for result, *sources in zip(op.results, *arms, strict=True):
                self._merge(result, sources)
        elif code is ops.EXIT:
            count = len(self._undo)
            self._assume(op.args[0], True)
            self._exits[-1].append(self._sources(op.args[1:]))
            self._forget(count)
            self._assume(op.args[0], False)
        elif code is ops.ASSERT:
            self._assume(op.args[0], True)
        elif code.effect in (Effect.READ, Effect.WRITE):
            for index, size in zip(op.indices, op.args[0].array.shape, strict=True):
                if self._faults:
                    self._learn(index, 0, (size or MAX_ELEMENTS) - op.span)
        elif op.results and _is_integer(op.result):
            self._arithmetic(op)

    def _arithmetic(self, op: Op) -> None:
        result, whole = op.result, _whole(op.result.scalar)
        exact = self._unwrapped[op] = self._interval(op)
        self._roots.pop(result, None)
        self._drifts.pop(result, None)
        if not (op.attr == ops.CHECKED or (exact and exact.within(*whole))):
            self._known[result] = whole
            return
        self._known[result] = _common(whole, exact) if exact else whole
        if op.code in (ops.SELECT, ops.MIN, ops.MAX):
            self._drifts[result] = _merged_drifts(self._sources(op.args[-2:]))
        elif op.code is ops.CAST and _is_integer(op.args[0]):
            self._move(result, op.args[0], Interval(0, 0))
            self._learn(op.args[0], *whole)
        elif op.code is ops.SUB:
            self._move(result, op.args[0], hull(-end for end in self[op.args[1]]), op.args[1])
        elif op.code is ops.ADD:
            for a, b in (op.args, op.args[::-1]):
                self._move(result, a, self[b], b)

    def _move(self, result: Value, source: Value, step: Interval, by: Value | None = None) -> None:
        if not isinstance(source, Const) and (by is None or isinstance(by, Const)):
            root, offset = self._roots.get(source, (source, 0))
            self._roots[result] = root, offset + step.low
        for variable, drift in self._drifts.get(source, {}).items():
            if len(own := self._drifts.setdefault(result, {})) < _MAX_DRIFTS:
                own.setdefault(variable, drift.plus(step))

    def _merge(self, result: Value, sources: Sequence[_Source]) -> None:
        if any(source.interval for source in sources):
            self._known[result] = _union(source.interval for source in sources)
            self._drifts[result] = _merged_drifts(sources)
        elif _is_integer(result):
            self._known[result] = Interval(0, 0)

    def _settle(self, loop: Op) -> None:
        """Follow a whole nest of loops until what it assumes of their variables holds."""
        if self._exits:
            self._loop(loop)
            return
        for _ in range(_MAX_ROUNDS):
            self._is_stable = True
            self._loop(loop)
            if self._is_stable:
                return
        carried = (value for op in loop.walk() if op.is_loop for value in op.carried)
        self._assumed |= {value: _whole(value.scalar) for value in carried if _is_integer(value)}
        self._loop(loop)

    def _loop(self, loop: Op) -> None:
        trips = _MOST_ITERATIONS if loop.code is ops.LOOP else self.most_trips(loop)
        if loop.code is ops.FOR:
            index = loop.body.params[0]
            self._known[index] = _common(_whole(index.scalar), self._index(loop))
        starts = self._sources(loop.initial)
        for variable, source in zip(loop.carried, starts, strict=True):
            if _is_integer(variable):
                first = _union([source.interval or Interval(0, 0), self._assumed.get(variable)])
                self._known[variable] = self._assumed[variable] = first
                self._drifts[variable] = {variable: _STILL}
        self._exits.append([])
        yields = self._follow(loop.body)
        if loop.code is ops.FOR and (passed := yields[len(loop.carried)].interval):
            # Each iteration has its own index, and only the last may fail to reach the end.
            trips = min(trips, passed.high - passed.low + 2)
        exits = self._exits.pop()
        for k, variable in enumerate(loop.carried):
            if not _is_integer(variable):
                continue
            start = starts[k].interval or Interval(0, 0)
            inside = _drift_of(variable, [yields[k]]).after(max(trips - 1, 0)).starting(start)
            self._widen(variable, _union([start, yields[k].interval]), inside)
            ends = [leaving[k] for leaving in exits]
            ends += [starts[k], yields[k]] if loop.code is ops.FOR else []
            self._merge(loop.results[k], ends)
            total = _drift_of(variable, [yields[k], *(leaving[k] for leaving in exits)]).after(
                trips
            )
            self._known[loop.results[k]] = _common(self[loop.results[k]], total.starting(start))
            self._drifts[loop.results[k]] = {
                outer: drift.then(total) for outer, drift in starts[k].drifts.items()
            }

    def _widen(self, variable: Value, reached: Interval, counted: Interval) -> None:
        """Both intervals hold for the next iteration, if the assumed one held until this one."""
        (low, high), type = self._assumed[variable], variable.scalar
        trusted = counted if self._raised[variable] < _ESTIMATES else _whole(type)
        if max(reached.low, counted.low) < low:
            limit = next(
                end for end in (0, -1, I32.min, type.min) if type.min <= end <= reached.low
            )
            low = max(limit, trusted.low)
        if min(reached.high, counted.high) > high:
            limit = next(end for end in (I32.max, type.max) if type.max >= end >= reached.high)
            high = min(limit, trusted.high)
        if (low, high) != self._assumed[variable]:
            self._assumed[variable], self._is_stable = Interval(low, high), False
            self._raised[variable] += 1


def _either(*intervals: Interval | None) -> Interval | None:
    return _union(intervals) if any(intervals) else None


def _drift_of(variable: Value, sources: Sequence[_Source]) -> _Drift:
    drifts = [s.drifts.get(variable) or _STILL._replace(fresh=s.interval) for s in sources]
    return _Drift(_union(d.step for d in drifts), _either(*(d.fresh for d in drifts)))


def _merged_drifts(sources: Sequence[_Source]) -> dict[Value, _Drift]:
    variables = list({variable: None for source in sources for variable in source.drifts})
    return {variable: _drift_of(variable, sources) for variable in variables[:_MAX_DRIFTS]}
