"""Compute exact integers in 32 bits where that gives the same result, and check the others.

The front end does the arithmetic of unnamed integers in 64 bits, and marks it `CHECKED`. Most of it
provably cannot overflow, and much of it fits 32 bits, or is needed only modulo 2**32.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from vyre.analysis.intervals import Intervals
from vyre.analysis.ranges import Interval
from vyre.analysis.uniformity import Uniformity
from vyre.ir import ops
from vyre.ir.limits import check_size
from vyre.ir.nodes import Const, Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect
from vyre.ir.types import BOOL, I32, I64, U32, U64, ScalarType
from vyre.passes import overflow
from vyre.passes.formulas import FormulaRewriter
from vyre.passes.inline import inline_calls, would_have
from vyre.passes.pipeline import CLEAN_UP, optimise

# The low bits of their results depend only on the low bits of their operands.
_MODULAR = {
    ops.ADD,
    ops.SUB,
    ops.MUL,
    ops.NEG,
    ops.AND,
    ops.OR,
    ops.XOR,
    ops.NOT,
    ops.SHL,
    ops.CAST,
}
_OF_WIDTH = {ops.BITCAST, ops.ROTL, ops.MULHI, ops.CLZ, ops.CTZ, ops.POPCOUNT}


def _is_wide(value: Value) -> bool:
    return value.type is I64 or value.type is U64


def _narrow_type(intervals: Iterable[Interval | None]) -> ScalarType | None:
    known = [interval for interval in intervals if interval]
    return next((t for t in (I32, U32) if all(i.within(t.min, t.max) for i in known)), None)


class _Widths:
    """The 32-bit type of each operation, and of each result of a branch or loop, that gets one."""

    def __init__(self, kernel: Kernel, intervals: Intervals, is_optimised: bool) -> None:
        self._is_optimised = is_optimised
        self.types: dict[Op | Value, ScalarType] = {}
        self._intervals = intervals
        self._uniformity = Uniformity(kernel, intervals)
        self._whole: set[Value] = set()  # More than their low bits are needed.
        self._wide: set[Value] = set()  # They are operands of 64-bit operations.
        operations = list(kernel.body.walk())
        # Arithmetic that the user gave 64 bits is left so, unless an unnamed integer enters it.
        self._loose: set[Value] = set()
        for op in operations:
            if op.regions:
                merged = (v for v in (*op.results, *op.body.params) if v.type is I64)
                self._loose.update(v for v in merged if _narrow_type([intervals[v]]))
                self._whole.update(v for region in op.regions for v in region.yields)
            elif op.code.effect in (Effect.READ, Effect.WRITE):
                continue
            elif op.attr == ops.CHECKED or not self._loose.isdisjoint(op.args):
                self._loose.update(filter(_is_wide, op.results))
            elif is_optimised and op.code is ops.CAST and I32.holds(op.args[0].scalar):
                self._loose.update(filter(_is_wide, op.results))
        for op in reversed(operations):
            if op.regions:
                self._control(op)
            else:
                self._operation(op)

    def _must_stay(self, value: Value) -> bool:
        """Widening a value that grows evenly across lanes would hide that it does."""
        return _is_wide(value) and value in self._wide and bool(self._uniformity.stride(value))

    def _control(self, op: Op) -> None:
        intervals = self._intervals
        self._whole.update(op.args)
        for k, result in enumerate(op.results):
            both = (result, op.carried[k]) if op.is_loop else (result,)
            if result.type is I64 and not any(map(self._must_stay, both)):
                if type := _narrow_type(intervals[value] for value in both):
                    self.types |= dict.fromkeys(both, type)
        if op.code is ops.FOR and _is_wide(index := op.body.params[0]):
            type = _narrow_type(intervals.operands[op][:3])
            if type and not self._must_stay(index):
                self.types[index] = type
            else:
                self._wide.update(op.args[:3])

    def _operation(self, op: Op) -> None:
        if op.code.effect in (Effect.READ, Effect.WRITE, Effect.HINT):
            # Once it is known to be in range, an index has only low bits.
            self._whole.update(op.stored if self._is_optimised else op.args)
            return
        if op.code.effect is Effect.CHECK or op.code is ops.EXIT:
            self._whole.update(op.args)
            return
        type = self._type_for(op) if op.results and op.code not in _OF_WIDTH else None
        if type:
            self.types[op] = type
        else:
            self._wide.update(op.args)
        if not (type and op.code in _MODULAR):
            self._whole.update(op.args)

    def _type_for(self, op: Op) -> ScalarType | None:
        intervals, result = self._intervals, op.result
        operands = intervals.operands[op]
        if result not in self._loose and self._loose.isdisjoint(op.args):
            return None
        if self._must_stay(result) or (op.attr == ops.CHECKED and intervals.may_overflow(op)):
            return None
        own = [intervals[result]] if result.scalar.is_integer else []
        if op.code is ops.CAST and not (operands[0] and own):
            return _narrow_type(operands) if operands[0] else None
        if op.code in (ops.SHL, ops.SHR) and not (operands[1] and operands[1].within(0, I32.max)):
            return None
        if op.code not in _MODULAR:
            return _narrow_type(operands + own)
        if result.scalar.bits <= 32:
            return I32
        return _narrow_type(own) or (None if result in self._whole else I32)


class _Narrower(FormulaRewriter):
    """A new value may have a narrower type than the old one, so each use asks for its own."""

    def __init__(self, kernel: Kernel, is_optimised: bool = False) -> None:
        super().__init__()
        self._intervals = Intervals(kernel)
        self._types = _Widths(kernel, self._intervals, is_optimised).types
        self._loops: list[list[ScalarType]] = []

    def _type(self, old: Value) -> ScalarType:
        return self._types.get(old) or old.scalar

    def _as(self, old: Value, type: object) -> Value:
        new = self[old]
        if new.type == type or not isinstance(type, ScalarType):
            return new
        if isinstance(new, Const) and not (new.scalar.is_float or type.is_float):
            return Undefined(type) if isinstance(new, Undefined) else Const(type, new.value)
        return self.cast(new, type)

    def _each(self, old: Sequence[Value], types: Iterable[object]) -> list[Value]:
        return [self._as(value, type) for value, type in zip(old, types, strict=True)]

    def _region(self, old: Region, yields: Sequence[ScalarType]) -> Region:
        new, location = Region(tuple(Value(self._type(p)) for p in old.params)), self.location
        self.bind(old.params, new.params)
        with self.inside(new):
            self.splice(old)
            new.yields = tuple(self._each(old.yields, yields))
        self.location = location
        return new

    def rewrite(self, op: Op) -> Sequence[Value]:
        types = [self._type(result) if op.regions else result.type for result in op.results]
        regions: list[Region] = []
        if op.regions:
            carried = list(map(self._type, op.results))
            bounds = [self._type(op.body.params[0])] * 3 if op.code is ops.FOR else []
            args = self._each(op.args, bounds + carried if op.is_loop else [BOOL])
            self._loops.append(carried)
            regions = [self._region(region, carried) for region in op.regions]
            self._loops.pop()
        elif op.code is ops.EXIT:
            args = self._each(op.args, [BOOL, *self._loops[-1]])
        elif op.code.effect in (Effect.READ, Effect.WRITE, Effect.HINT):
            stored = self._each(op.stored, (value.type for value in op.stored))
            args = [self[op.args[0]], *self.all(op.indices), *stored]
        elif op.code.effect is Effect.CHECK:
            args = self.all(op.args)
        elif op.code is ops.CAST:
            return [self._conversion(op)]
        elif narrow := self._types.get(op):
            args = self._each(op.args, (narrow if _is_wide(v) else v.type for v in op.args))
            types = [narrow if _is_wide(op.result) else op.result.type]
        else:
            args = self._each(op.args, (value.type for value in op.args))
        attr = None if op.attr == ops.CHECKED else op.attr
        results = self.append(op.code, args, types, attr, regions).results
        if op.attr == ops.CHECKED and self._intervals.may_overflow(op):
            known = list(filter(None, self._intervals.operands[op]))
            *operands, result = map(self.formula, (*args, *results))
            holds = overflow.is_exact(op.code, operands, known, result)
            self.do(ops.ASSERT, holds.value, attr=overflow.words(op))
        if results:
            results[0].name = op.results[0].name
        return results

    def _conversion(self, op: Op) -> Value:
        source, type = op.args[0], op.result.scalar
        narrow = self._types.get(op)
        if narrow and _is_wide(op.result):
            return self._as(source, narrow)
        if op.attr != ops.CHECKED or not self._intervals.may_overflow(op):
            is_short = narrow and not type.is_integer  # Most processors convert only 32 bits well.
            return self.cast(self._as(source, narrow) if is_short else self[source], type)
        result, x = self.cast(self[source], type), self.formula(self[source])
        holds = overflow.is_exact_cast(x, self._intervals.operands[op][0], self.formula(result))
        self.do(ops.ASSERT, holds.value, attr=overflow.words(op))
        return result


def _may_narrow(op: Op) -> bool:
    return op.attr == ops.CHECKED or (bool(op.regions) and any(v.type is I64 for v in op.results))


def narrow_integers(kernel: Kernel) -> Kernel:
    """An equivalent kernel with no `CHECKED` operation."""
    check_size(kernel.body)
    if not would_have(kernel, _may_narrow):
        return kernel
    kernel = inline_calls(kernel)
    return _Narrower(kernel).run(kernel)


def narrow_indices(kernel: Kernel) -> Kernel:
    """For an optimised kernel. An index that no check looks at any more needs only 32 bits."""
    accesses = (op for op in kernel.body.walk() if op.code.effect in (Effect.READ, Effect.WRITE))
    if not any(_is_wide(index) for op in accesses for index in op.indices):
        return kernel
    return optimise(_Narrower(kernel, is_optimised=True).run(kernel), CLEAN_UP)
