"""Run a small loop several iterations at a time, with all their loads first.

A GPU's thread waits at the first use of a load, so a plain loop has one load in flight and takes
the latency of memory in every iteration. A loop becomes a series of stages: stretches of 16
iterations, then of 4, then the loop as it was, each going on where the one before stopped.

Where each lane walks a row of its own, neighbouring lanes would touch different cache lines. The
first stage then has 16 lanes load each row's stretch together, and hand the elements over.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.effects import constant_range, written_arrays
from vyre.analysis.ranges import EXACT, Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.types import U32
from vyre.passes.dead_code import remove_dead_code
from vyre.passes.fold import fold
from vyre.passes.formulas import Formula, FormulaRewriter
from vyre.passes.stretches import MAX_SLOPE, Copies, Stretch
from vyre.passes.subexpressions import share_subexpressions

LONG, _SHORT = 16, 4
# In operations: one stage, and all that a kernel may gain.
_MAX_STAGE, _MAX_GROWTH = 320, 1500
_MAX_LOADED_BYTES = 192  # They wait in registers.
_MAX_ROWS = 2


def _first_loads(stretch: Stretch) -> list[Op]:
    """The loads that may come before all the rest of their stretch."""
    written = written_arrays(inner for op in stretch.rest for inner in op.walk())
    found = []
    for op in stretch.rest:
        if op.code in (ops.ASSERT, ops.CHECK_DIVISOR):
            break  # A later load may be in range only because of this.
        if op.code.effect is Effect.READ and op.args[0] not in written:
            found += [op] * stretch.is_early(*op.args)
    return found


class _Batcher(FormulaRewriter):
    def __init__(self, kernel: Kernel, dense: set[Value], kept: set[Op]) -> None:
        super().__init__()
        self._dense, self._kept = dense, kept
        self._ranges = Ranges(kernel)
        self._uniformity = Uniformity(kernel, self._ranges)
        # Whether every lane of a subgroup gets here, unless it has left the kernel.
        self._together = kernel.grid_rank == 1 and kernel.workgroup is None
        self._growth = 0

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.is_loop and self._suits(op):
            return self._stages(op) if op.code is ops.FOR else self._repeated(op)
        together = self._together
        self._together &= not self._uniformity.diverges(op)
        results = super().rewrite(op)
        self._together = together
        return results

    def _suits(self, loop: Op) -> bool:
        inside = list(loop.body.walk())
        effects = {op.code.effect for op in inside if op.code is not ops.EXIT}
        if len(inside) * _SHORT > _MAX_STAGE or self._growth > _MAX_GROWTH or loop in self._kept:
            return False
        if loop.code is ops.LOOP:
            return effects == {Effect.PURE}
        step = loop.args[2]
        return (
            isinstance(step, Const)
            and 0 < step.value < MAX_SLOPE
            and step.scalar.bits >= 32
            and self._ranges.most_trips(loop) > _SHORT
            and not any(op.is_loop or op.code is ops.EXIT for op in inside)
            and effects.isdisjoint((Effect.COLLECTIVE, Effect.ALLOCATE, Effect.OUTPUT))
        )

    def _repeated(self, loop: Op) -> Sequence[Value]:
        """Arithmetic has no loads to gather, but the copies share a look at the fault record."""
        with self.inside(Region(tuple(Value(each.type) for each in loop.carried))) as body:
            carried: Sequence[Value] = body.params
            for _ in range(_SHORT):
                self.bind(loop.carried, carried)
                carried = self.splice(loop.body)
            body.yields = tuple(carried)
        self._growth += len(body.ops)
        return self.copy(loop, [body])

    def _stages(self, loop: Op) -> Sequence[Value]:
        body = self.region(loop.body)
        stretch, (start, stop, step, *carried) = Stretch(body), self.all(loop.args)
        loads, trips = _first_loads(stretch), self._ranges.most_trips(loop)
        is_long = (
            trips >= LONG
            and any(op.code.effect is Effect.READ for op in stretch.rest)
            and not any(op.regions or op.code.effect is Effect.CHECK for op in stretch.rest)
            and LONG * len(stretch.rest) <= _MAX_STAGE
            and LONG * sum(max(op.result.scalar.size, 4) for op in loads) <= _MAX_LOADED_BYTES
        )
        rows, resume = self._rows(loop, stretch, loads) if is_long else [], start
        for count in (LONG, _SHORT) if is_long else (_SHORT,):
            stage = self._stage(stretch, count, loads, rows, (start, stop, step), carried)
            initial = [resume, *carried]
            types = [each.type for each in initial]
            resume, *carried = self.append(ops.LOOP, initial, types, trips, [stage]).results
            if constant_range(loop) and not (trips % count or stretch.tests or rows):
                return carried
            rows = []
        # Here and in a stage, `max` changes nothing, but keeps what is known of the index's range.
        return self.for_(self.emit(ops.MAX, resume, start), stop, step, carried, body)

    def _rows(self, loop: Op, stretch: Stretch, loads: Sequence[Op]) -> list[Op]:
        """The loads that go along a row, if the lanes' rows lie apart."""

        def is_apart(load: Op) -> bool:
            *outer, last = map(self._uniformity.stride, load.indices)
            return last not in (0, 1, -1) or any(stride != 0 for stride in outer)

        if not self._together or loop.args[2] != Const(loop.args[2].scalar, 1):
            return []
        apart = {self[op.args[0]] for op in loop.walk() if op.code is ops.LOAD and is_apart(op)}
        rows = [
            op
            for op in loads
            if op.args[0] in apart & self._dense
            and op.args[0].array.element.size >= 4
            and stretch.walks_a_row(op)
        ]
        return rows if len(rows) <= _MAX_ROWS else []

    def _stage(
        self,
        stretch: Stretch,
        count: int,
        loads: Sequence[Op],
        rows: Sequence[Op],
        bounds: Sequence[Value],
        initial: Sequence[Value],
    ) -> Region:
        """The body of a `loop` that carries the index first, and leaves with what it carries."""
        start, stop, step = bounds
        assert isinstance(step, Const)
        type, stride = start.scalar, step.value
        params = tuple(Value(each.type) for each in (start, *initial))
        with self.inside(Region(params)) as body:
            index, carried = self.emit(ops.MAX, params[0], start), list(params[1:])
            first, end = self.formula(index), self.formula(stop)
            left = (end - first).to(type.unsigned)
            self._leave_unless((first < end) & (left > (count - 1) * stride), bool(rows), params)
            offsets = (Const(type, k * stride) for k in range(1, count))
            later = (self.append(ops.ADD, [index, k], [type], EXACT).result for k in offsets)
            copies = Copies(stretch, self, [index, *later])
            self._leave_unless(self.formula(copies.test()), bool(rows), params)
            for load in rows:
                elements = self._shared_out(load, copies.each[0].all(load.args))
                for copy, element in zip(copies.each, elements, strict=True):
                    copy.bind(load.results, [element.value])
            for copy in copies.each:
                copies.write(copy, [op for op in loads if op not in rows])
            for copy in copies.each:
                copy.bind(stretch.carried, carried)
                copies.write(copy, [op for op in stretch.rest if op not in loads])
                carried = copy.all(stretch.yields)
            following = first + left.apply(ops.MIN, count * stride).to(type)
            body.yields = following.value, *carried
        self._growth += len(body.ops)
        return body

    def _leave_unless(self, condition: Formula, together: bool, results: Sequence[Value]) -> None:
        if together:
            condition = condition.apply(ops.SUBGROUP_BALLOT, type=U32).equals(-1)
        self.append(ops.EXIT, [(~condition).value, *results])

    def _shared_out(self, load: Op, args: Sequence[Value]) -> list[Formula]:
        """Each lane's next `LONG` elements, given the array and the indices of the first."""
        array, *indices = args
        lane = self.formula(self.emit(ops.GLOBAL_ID, attr=0)).to(U32)
        held = []
        for row in range(LONG):
            owner = lane & -LONG | row
            *outer, last = (self.formula(k).apply(ops.SUBGROUP_SHUFFLE, owner) for k in indices)
            place = *outer, last + (lane & LONG - 1).to(last.type)
            self.location = load.location
            held.append(self.formula(self.emit(ops.LOAD, array, *(k.value for k in place))))
        # Transpose the square by swapping ever smaller blocks across its diagonal.
        for distance in (LONG >> k for k in range(1, LONG.bit_length())):
            is_upper = (lane & distance).differs(0)
            for low in (k for k in range(LONG) if not k & distance):
                a, b = held[low], held[low | distance]
                got = a.where(is_upper, b).apply(ops.SUBGROUP_SHUFFLE, lane ^ distance)
                held[low], held[low | distance] = got.where(is_upper, a), b.where(is_upper, got)
        return held


def batch_loops(kernel: Kernel, dense: set[Value], kept: set[Op]) -> Kernel:
    """`kernel` is optimised. Its `dense` arrays are only read, and their rows have no gaps.

    The loops in `kept` stay as they are.

    The result may have subgroup calls without a workgroup. They count on what CUDA does: 32
    neighbouring ids form a subgroup, and a lane that has left the kernel casts no vote.
    """
    if not kernel.uses(ops.FOR, ops.LOOP):
        return kernel
    batched = _Batcher(kernel, dense, kept).run(kernel)
    return remove_dead_code(share_subexpressions(fold(batched)))
