"""Emit branches and loops for one gang: with masks where its lanes part, or as scalar code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

from vyre.analysis.effects import constant_range
from vyre.devices.cpu.counters import Counter, is_counted, iteration_counts
from vyre.devices.cpu.gang import MAX_BEGUN
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.llvm import UNLIKELY, Phi
from vyre.devices.cpu.outlining import Outlining
from vyre.devices.cpu.schedule import Schedule
from vyre.devices.cpu.strips import strip_loop
from vyre.devices.cpu.tiles import tiled_loop
from vyre.ir import ops
from vyre.ir.nodes import Op, Region, Undefined, Value
from vyre.ir.ops import Effect
from vyre.ir.types import BOOL, I32, I64, U8, U16, U32, U64, ArrayType
from vyre.passes.loop_checks import LEAST, RARE

# An innermost loop that is known to be shorter than this is paid for in one go.
_SHORT_LOOP = 1 << 12
# A branch is paid for as if it were taken once in this many times, which bounds the time to a poll.
_RARITY = 16
# Tiles and strips take too long to begin for a row that is shorter.
_SHORT_ROW = 16
_TIGHT_LOOP = 200
_TURN_FUEL = 1 << 13
_UNSIGNED = {type.bits: type for type in (U8, U16, U32, U64)}

Edge = tuple[Sequence[Reg], str]


def _branch_work(region: Region) -> int:
    """The operations in the branches of `region`, less those in loops, which pay for themselves."""
    arms = [arm for op in region.ops if op.code is ops.IF for arm in op.regions]
    return sum(len(arm.ops) + _branch_work(arm) for arm in arms)


def _fuel(loop: Op, per_operation: int) -> int:
    return 2 + (len(loop.body.ops) + _branch_work(loop.body) // _RARITY) * per_operation


class Control(Outlining):
    is_rare = False  # Whether it runs too seldom to be worth more code.

    def region(self, region: Region) -> None:
        sources = dict(self.streams.sources) if self.streams else {}
        self.operations([op for op in region.ops if op not in self.early])
        if self.streams:  # The addresses of an arm mean nothing after it.
            self.streams.sources = sources

    def begin_row(self) -> None:
        """Compute what is the same for every gang of a row, ahead of the loop over them."""
        inside = list(self.kernel.body.walk())
        is_lane = (op for op in inside if op.code is ops.GLOBAL_ID)
        ids = [op.result for op in is_lane if op.attr == self.kernel.grid_rank - 1]
        if len(ids) != 1 or len(inside) > MAX_BEGUN or any(op.is_loop for op in inside):
            return
        changing = {*ids}
        for op in inside:
            is_fixed = op.code.effect is Effect.PURE and changing.isdisjoint(op.args)
            if is_fixed and not op.regions and op.result not in ids and self.stride(op.result) == 0:
                self.straight(op)
                self.early.add(op)
            else:
                changing.update(op.results)
        self.begin_addresses(inside, ids[0], changing)

    def operation(self, op: Op) -> None:
        if op.code is ops.IF:
            self.branch(op)
        elif op.code is LEAST:
            self.define(op.result, self.least(self.get(op.args[0])))
        elif op.is_loop:
            streams, self.streams = self.streams, None
            with self.unparked(op), self.broadcasts_ahead(op):
                (self.scalar_loop if self.is_scalar else self.gang_loop)(op)
            self.streams = streams
        else:
            self.straight(op)

    @contextmanager
    def broadcasts_ahead(self, loop: Op) -> Iterator[None]:
        """A short loop around a ballot does so little that broadcasts would be half of its work."""
        inside = list(loop.body.walk()) if self.kernel.workgroup == ops.SUBGROUP_SIZE else []
        is_tight = len(inside) <= _TIGHT_LOOP and not any(op.is_loop for op in inside)
        is_tight = is_tight and self._arms.isdisjoint(inside)
        if not (is_tight and any(op.code is ops.SUBGROUP_BALLOT for op in inside)):
            yield
            return
        free = {v for v in Region((), [loop]).free_values() if not isinstance(v.type, ArrayType)}
        fixed = {v for v in free if v in self.regs and self.stride(v) == 0 and v.type is not BOOL}
        for op in (op for op in inside if op.code.meaning and self.stride(op.result) is None):
            if op.code is not ops.TABLE_SHUFFLE:
                for reg in self.get_all([arg for arg in op.args if arg in fixed]):
                    key = self.element_type(reg.type), reg.text
                    self.made_ahead[key] = self.splat(*key)
            elif self.target.byte_shuffle and fixed.issuperset(op.args[:2]):
                key = self.get(op.args[0]).text, self.get(op.args[1]).text
                self.made_ahead[key] = self.shuffled_table(*key, self.target.byte_shuffle[1])
        yield
        self.made_ahead.clear()

    def edge(self, values: Sequence[Value], into: Sequence[Value]) -> Edge:
        """`values` in the forms of `into`, as they leave the current block."""
        pairs = zip(values, into, strict=True)
        return [self.conform(self.get(v), self.stride(to)) for v, to in pairs], self.code.block

    def phis(self, edges: Sequence[Edge]) -> tuple[list[Reg], list[Phi]]:
        regs, phis = [], []
        for k, like in enumerate(edges[0][0]):
            inputs = [(values[k].text, block) for values, block in edges]
            phis.append(self.code.phi(self.type_of(like.type, like.stride), *inputs))
            regs.append(like._replace(text=phis[-1].name))
        return regs, phis

    def define_all(self, values: Sequence[Value], regs: Sequence[Reg]) -> None:
        for value, reg in zip(values, regs, strict=True):
            self.define(value, reg)

    def arm(self, branch: Op, arm: Region) -> None:
        if branch.attr != RARE or arm is not branch.body:
            self.region(arm)
            return
        was_rare, self.is_rare = self.is_rare, True
        with self.unlisted():
            self.region(arm)
        self.is_rare = was_rare

    def branch(self, op: Op) -> None:
        code, condition = self.code, self.get(op.args[0])
        if condition.stride != 0:
            self.divergent_branch(op, condition)
            return
        labels, done = (code.label("then"), code.label("else")), code.label("joined")
        code.branch(condition.text, labels[0], labels[1], UNLIKELY * (op.attr == RARE))
        edges = []
        for label, arm in zip(labels, op.regions, strict=True):
            code.start(label)
            self.arm(op, arm)
            edges.append(self.edge(arm.yields, op.results))
            code.jump(done)
        code.start(done)
        self.define_all(op.results, self.phis(edges)[0])

    def divergent_branch(self, op: Op, condition: Reg) -> None:
        code, outer = self.code, self.mask
        sides = []
        for k, arm in enumerate(op.regions):
            if not arm.ops:
                sides.append(self.edge(arm.yields, op.results)[0])
                continue
            taken, done = code.label("masked"), code.label("joined")
            self.mask = mask = self.active(condition, negate=k == 1)
            skipped = [self.zero(r.scalar, self.stride(r)) for r in op.results], code.block
            code.branch(self.any(mask), taken, done)
            code.start(taken)
            self.arm(op, arm)
            ran = self.edge(arm.yields, op.results)
            code.enter(done)
            sides.append(self.phis([skipped, ran])[0])
            self.mask = outer
        for k, result in enumerate(op.results):
            arms = zip(op.regions, sides, strict=True)
            regs = [side[k] for arm, side in arms if not isinstance(arm.yields[k], Undefined)]
            regs = regs or [sides[0][k]]
            self.define(result, self.select(condition, *regs) if len(regs) == 2 else regs[0])

    @contextmanager
    def unlisted(self) -> Iterator[None]:
        """For a second copy of some code, whose accesses a listing leaves out."""
        count = len(self.shared.accesses)
        yield
        del self.shared.accesses[count:]

    def least(self, value: Reg) -> Reg:
        if value.stride == 0:
            return value
        if value.type is BOOL:
            return self.apply(ops.NOT, Reg(BOOL, self.any(self.active(value, negate=True))))
        if self.mask:
            value = self.select(self.mask, value, self.constant(value.type, value.type.max))
        return self.across(ops.MIN, self.vector(value))

    def scalar_loop(self, op: Op) -> None:
        if not (strip := self.schedule.strips.get(op)):
            self.loop(op)
            return
        lanes = Control(self.shared, strip.kernel, Schedule(strip.width, strip.lane_bits, {}, 0, 0))
        lanes.code, lanes.fuel = self.code, self.fuel
        lanes.ranges, lanes.uniformity = strip.ranges, strip.uniformity
        strip_loop(self, lanes, op, strip, _fuel(op, 1))

    def gang_loop(self, op: Op) -> None:
        code, schedule = self.code, self.schedule
        if not schedule.leaves_gathers(op) or self.uniformity.diverges(op) or constant_range(op):
            self.scheduled_loop(op)
            return
        short, long, done = map(code.label, ("short", "long", "walked"))
        length = self.apply(ops.ABS, self.apply(ops.SUB, *self.get_all(op.args[:2])))
        code.branch(self.apply(ops.LT, length, self.constant(I32, _SHORT_ROW)).text, short, long)
        code.start(short)
        with self.unlisted():
            self.loop(op)
        gathered = self.edge(op.results, op.results)
        code.jump(done)
        code.start(long)
        self.scheduled_loop(op)
        walked = self.edge(op.results, op.results)
        code.enter(done)
        self.define_all(op.results, self.phis([gathered, walked])[0])

    def scheduled_loop(self, op: Op) -> None:
        if op in self.schedule.serial:
            self.serial_loop(op)
        elif tiling := self.schedule.tilings.get(op):
            tiled_loop(self, op, tiling, _fuel(op, 4))
        else:
            self.loop(op)

    def loop(self, op: Op, prepaid: bool = False) -> None:
        code, outer = self.code, self.mask
        diverges = not self.is_scalar and self.uniformity.diverges(op)
        fuel = _fuel(op, 1 if self.is_scalar else 2)
        trips = constant_range(op)
        if not prepaid and trips is not None and not trips[_SHORT_LOOP:]:
            prepaid = True
            self.burn(fuel * len(trips))
        if not diverges and is_counted(op) and self.stride(op.body.params[0]) == 0:
            self.counted_loop(op, 0 if prepaid else fuel)
            return
        counter = Counter(self, op) if op.code is ops.FOR else None

        # The state: what the loop carries, the counter, and the mask and results if lanes part.
        state = [*self.edge(op.initial, op.carried)[0], *(counter.initial() if counter else ())]
        tallies = iteration_counts(op, self.mask_bits) if diverges else {}
        if diverges:
            state.append(outer or self.vector(self.constant(BOOL, True)))
            types = [BOOL if k in tallies else r.scalar for k, r in enumerate(op.results)]
            state += [self.zero(type, None) for type in types]
        head, done = code.label("loop"), code.label("left")
        state, phis = self.phis([(state, code.enter(head))])
        count = len(op.carried)
        self.define_all(op.carried, state[:count])
        results = state[len(state) - count :] if diverges else []
        if diverges:
            self.mask = state[-count - 1]
        edges: list[Edge] = []

        def blended(mask: Reg, values: Sequence[Value]) -> list[Reg]:
            return [
                old
                if k in tallies or isinstance(value, Undefined)
                else self.select(mask, self.get(value), old)
                for k, (value, old) in enumerate(zip(values, results, strict=True))
            ]

        def leave(condition: Reg, values: Sequence[Value], negate: bool = False) -> None:
            stay, mask = code.label("stay"), self.mask if diverges else None
            if mask and condition.stride != 0:
                # Blending before the mask changes is the same for the lanes that leave now.
                results[:] = blended(mask, values)
                self.mask = self.active(condition, negate=not negate)
                edges.append((list(results), code.block))
                code.branch(self.any(self.mask), stay, done)
            elif mask:
                leaving = code.label("leaving")
                code.branch(condition.text, *((stay, leaving) if negate else (leaving, stay)))
                code.start(leaving)
                edges.append((blended(mask, values), code.block))
                code.jump(done)
            else:  # With a block of its own here, LLVM would leave broadcasts inside the loop.
                edges.append(self.edge(values, op.results))
                code.branch(condition.text, *((stay, done) if negate else (done, stay)))
            code.start(stay)

        if counter:
            leave(counter.begin(state[count:]), op.carried, negate=True)
        for is_exit, run in groupby(op.body.ops, lambda inner: inner.code is ops.EXIT):
            if not is_exit:
                self.operations(list(run))
            for inner in run if is_exit else ():
                leave(self.get(inner.args[0]), inner.args[1:])
        state = [*self.edge(op.body.yields, op.carried)[0], *(counter.next() if counter else ())]
        if self.mask and diverges:
            for k in tallies:  # A running lane's mask is -1.
                results[k] = self.binary("sub", results[k], self.mask)
            state += [self.mask, *results]
        if not prepaid:
            self.burn(fuel)
        for phi, reg in zip(phis, state, strict=True):
            phi.add(reg.text, code.block)
        code.jump(head)
        code.start(done)
        self.mask = outer
        zeros = [self.zero(result.scalar, self.stride(result)) for result in op.results]
        results = self.phis(edges)[0] if edges else zeros
        for k, step in tallies.items():
            tally = results[k]._replace(type=_UNSIGNED[self.mask_bits])
            total = self.apply(ops.MUL, self.cast(tally, step.scalar), self.get(step))
            results[k] = self.apply(ops.ADD, total, self.get(op.initial[k]))
        self.define_all(op.results, results)

    def counted_loop(self, op: Op, fuel: int) -> None:
        """An innermost loop, which pays for many steps at a time and counts them in 64 bits.

        Its body is then one block with plain addresses, which LLVM can schedule well.
        """
        code, step = self.code, self.get(op.args[2]).text
        first, end = (self.cast(self.get(bound), I64) for bound in op.args[:2])
        turn, head, tail, done = map(code.label, ("turn", "loop", "turned", "left"))
        skipped = self.edge(op.initial, op.results)
        inside, begun = list(op.body.walk()), dict(self.begun)
        changing = {*op.body.params, *(result for each in inside for result in each.results)}
        self.begin_addresses(inside, op.body.params[0], changing)
        entry = [first, *self.edge(op.initial, op.carried)[0]], code.block
        code.branch(code(f"icmp slt i64 {first.text}, {end.text}"), turn, done)
        code.start(turn)
        state, outer = self.phis([entry])
        limit = end
        if fuel:
            most = self.constant(I64, max(_TURN_FUEL // fuel, 1) * int(step))
            limit = self.apply(ops.MIN, end, self.binary("add", state[0], most))
            span = self.binary("sub", limit, state[0]).text
            steps = code(f"udiv i64 {code(f'add i64 {span}, {int(step) - 1}')}, {step}")
            self.burn(code(f"mul i64 {steps}, {fuel}"))
        (position, *carried), inner = self.phis([(state, code.enter(head))])
        index = self.convert("trunc", position, I32)
        self.define_all(op.body.params, [index, *carried])
        self.wide[index.text] = position.text
        self.operations(op.body.ops)
        del self.wide[index.text]
        self.begun = begun
        following = Reg(I64, code(f"add nsw i64 {position.text}, {step}"))
        state = [following, *self.edge(op.body.yields, op.carried)[0]]
        for phis, stop, again, onward in ((inner, limit, head, tail), (outer, end, turn, done)):
            ran = self.edge(op.body.yields, op.results) if onward is done else skipped
            for phi, reg in zip(phis, state, strict=True):
                phi.add(reg.text, code.block)
            code.branch(code(f"icmp slt i64 {following.text}, {stop.text}"), again, onward)
            code.start(onward)
        self.define_all(op.results, self.phis([skipped, ran])[0])

    def serial_loop(self, op: Op) -> None:
        """Run a loop for one lane after another, as scalar code."""
        inputs = Region((), [op]).free_values()
        inputs = [value for value in inputs if not isinstance(value.type, ArrayType)]
        before = self.get_all(inputs)
        outputs = self.buffers(len(inputs) + len(op.results))[len(inputs) :]
        outer = self.regs
        abreast = self.schedule.serial[op] if self.mask is None and not self.is_rare else 1
        self.spill(before)
        with self.each_lane(abreast) as lane:
            lanes = [lane, *(self.code(f"add i64 {lane}, {k}") for k in range(1, abreast))]
            scopes = {at: dict(zip(inputs, self.lane_of(before, at), strict=True)) for at in lanes}
            self.regs = scopes[lane]
            if abreast > 1:
                self.loop_abreast(op, scopes)
            else:
                self.scalar_loop(op)
            for at, self.regs in scopes.items():
                for result, buffer in zip(op.results, outputs, strict=True):
                    element = self.memory_type(result.scalar, False)
                    self.store(self.get(result), self.code.offset(buffer, at, element))
        self.regs = outer
        for result, buffer in zip(op.results, outputs, strict=True):
            reg, stride = self.thawed(result.scalar, buffer), self.stride(result)
            if stride is not None:
                reg = self.pick(reg, lane)._replace(stride=-stride)
                reg = self.at_lane(reg, lane)._replace(stride=stride)
            self.define(result, reg)

    def loop_abreast(self, op: Op, scopes: dict[str, dict[Value, Reg]]) -> None:
        """Run a `for` whose bounds the lanes share, with each lane's turn in every iteration.

        `scopes` has each lane's values. While one lane waits on memory, the others go on.
        """
        code, counter, count = self.code, Counter(self, op), len(op.carried)
        state: list[Reg] = []
        for self.regs in scopes.values():
            state += self.get_all(op.initial)
        head, stay, done = code.label("loop"), code.label("stay"), code.label("left")
        state, phis = self.phis([(state + counter.initial(), code.enter(head))])
        code.branch(counter.begin(state[count * len(scopes) :]).text, stay, done)
        code.start(stay)
        index, following = self.get(counter.index), []
        for k, (self.lane, self.regs) in enumerate(scopes.items()):
            carried = state[k * count : (k + 1) * count]
            self.define_all([*op.body.params, *op.results], [index, *carried, *carried])
            accesses = len(self.shared.accesses)
            self.region(op.body)
            following += self.get_all(op.body.yields)
            if k:
                del self.shared.accesses[accesses:]
        following += counter.next()
        self.burn(len(scopes) * _fuel(op, 1))
        for phi, reg in zip(phis, following, strict=True):
            phi.add(reg.text, code.block)
        code.jump(head)
        code.start(done)
