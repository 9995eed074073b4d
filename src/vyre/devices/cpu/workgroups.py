"""Emit a kernel that has a workgroup: barriers, shared memory and subgroups.

One thread runs a whole workgroup. The kernel is split at its barriers: each gang runs to its next
one, notes where to resume, and lets the next gang run. What is live across a barrier is kept in
the gang's frame. Each gang resumes only from a point that it reached itself, so even a racy
kernel never sees a value that skipped its bounds check.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from vyre.devices.cpu.control import Control
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.memory import View
from vyre.devices.cpu.patterns import Pattern
from vyre.devices.cpu.shuffles import compress, known_lanes
from vyre.devices.cpu.streaming import prefetch
from vyre.ir import ops
from vyre.ir.nodes import Const, Op, Region, Value
from vyre.ir.ops import SUBGROUP_SIZE, Effect
from vyre.ir.types import BOOL, I64, U32

_FINISHED = -1
_MAX_AHEAD = 4096  # Bytes.


def _live_across_barriers(body: Region) -> set[Value]:
    defined_after: dict[Value, int] = {}  # How many barriers precede the definition.
    live: set[Value] = set()
    barriers = 0

    def use(values: Sequence[Value]) -> None:
        live.update(v for v in values if defined_after.get(v, barriers) != barriers)

    def scan(region: Region) -> None:
        nonlocal barriers
        defined_after.update(dict.fromkeys(region.params, barriers))
        for op in region.ops:
            use(op.args)
            barriers += op.code is ops.BARRIER
            before = barriers
            for inner in op.regions:
                scan(inner)
            if op.is_loop and barriers != before:
                use([*op.body.free_values(), *op.args[1:3], *op.body.params[:1]])
            defined_after.update(dict.fromkeys(op.results, barriers))
        use(region.yields)

    scan(Region((), body.ops))
    return live


class Workgroup(Control):
    def emit(self, first_id: str, group_id: str) -> None:
        """Run one workgroup. `first_id` is its first invocation's place on the last axis."""
        code, shared, kernel = self.code, self.shared, self.kernel
        gangs = (kernel.workgroup or 1) // self.width
        for op in kernel.body.walk():
            if op.code is ops.SHARED:
                array = op.result.array
                base = code.offset(shared.scratch, shared.reserve(array.nbytes))
                self.views[op.result] = self.view_at(array, base)
                self.clear(base, array.nbytes)
        self.is_alone = gangs == 1  # Its lanes are always in step, so it never waits.
        self.in_frame = set() if self.is_alone else _live_across_barriers(kernel.body)
        self.known = known_lanes(kernel) if self.width == SUBGROUP_SIZE else {}
        self.slots: dict[Value, int] = {}
        self.locals: dict[Value, int] = {}
        if self.is_alone:
            ids = {ops.LOCAL_ID: "0", ops.GROUP_ID: group_id, kernel.grid_rank - 1: first_id}
            self.ids.update(ids)
            self.region(kernel.body)
            return
        self.frame_bytes = 0
        self.resumptions = [code.label("begin")]
        self.yielded = code.label("yield")
        phases = code.offset(shared.scratch, shared.reserve(4 * gangs))
        self.clear(phases, 4 * gangs)
        self.unfinished = code.alloca("i64")
        code.do(f"store i64 {gangs}, ptr {self.unfinished}")

        # The size of a frame and the places to resume are known only after the body.
        setup, dispatch, done = code.label("setup"), code.label("dispatch"), code.label("group")
        choose = code.label("choose")
        number, self.frame, self.phase = code.fresh(), code.fresh(), code.fresh()
        local_id, global_id = code.fresh(), code.fresh()
        self.ids.update(
            {ops.LOCAL_ID: local_id, ops.GROUP_ID: group_id, kernel.grid_rank - 1: global_id}
        )
        code.jump(setup)
        code.start(self.resumptions[0])
        self.region(kernel.body)
        left = code(f"sub i64 {code(f'load i64, ptr {self.unfinished}')}, 1")
        code.do(f"store i64 {left}, ptr {self.unfinished}")
        self.suspend(_FINISHED)

        code.start(self.yielded)
        following = code(f"add i64 {number}, 1")
        following = code(
            f"select i1 {code(f'icmp eq i64 {following}, {gangs}')}, i64 0, i64 {following}"
        )
        code.branch(
            code(f"icmp eq i64 {code(f'load i64, ptr {self.unfinished}')}, 0"), done, dispatch
        )
        code.start(setup)
        frames = code.offset(shared.scratch, shared.reserve(self.frame_bytes * gangs))
        code.enter(dispatch)
        code.do(f"{number} = phi i64 [0, %{setup}], [{following}, %{self.yielded}]")
        code.do(
            f"{self.frame} = getelementptr [{self.frame_bytes} x i8], ptr {frames}, i64 {number}"
        )
        code.do(f"{self.phase} = getelementptr i32, ptr {phases}, i64 {number}")
        code.do(f"{local_id} = mul i32 {code(f'trunc i64 {number} to i32')}, {self.width}")
        code.do(f"{global_id} = add i32 {first_id}, {local_id}")
        code.enter(choose)
        cases = " ".join(f"i32 {k}, label %{label}" for k, label in enumerate(self.resumptions))
        code.do(
            f"switch i32 {code(f'load i32, ptr {self.phase}')}, label %{self.yielded} [{cases}]"
        )
        code.start(done)

    def forked(self) -> Self:
        inner = super().forked()
        inner.in_frame, inner.slots, inner.locals = set(), {}, {}
        return inner

    def suspends(self, op: Op) -> bool:
        return op.code is ops.BARRIER and not self.is_alone

    def suspend(self, phase: int) -> None:
        self.code.do(f"store i32 {phase}, ptr {self.phase}")
        self.code.jump(self.yielded)

    def claim(self, size: int) -> int:
        alignment = min(1 << (size - 1).bit_length(), 64)
        start = -(-self.frame_bytes // alignment) * alignment
        self.frame_bytes = start + size
        return start

    def define(self, value: Value, reg: Reg) -> None:
        super().define(value, reg)
        if value in self.in_frame and self.lane is None:
            self.slots[value] = self.claim(self.size_of(reg))
            slot = self.code.offset(self.frame, self.slots[value])
            self.code.do(f"store {self.typed(reg)}, ptr {slot}, align 1")

    def received(self, value: Value) -> None:
        if value in self.in_frame:  # The gangs take turns with the scratch space.
            self.define(value, self.get(value))

    def get(self, value: Value) -> Reg:
        reg = super().get(value)
        if value not in self.slots or self.lane is not None:
            return reg
        slot = self.code.offset(self.frame, self.slots[value])
        return reg._replace(
            text=self.code(f"load {self.type_of(reg.type, reg.stride)}, ptr {slot}, align 1")
        )

    def allocate(self, op: Op) -> None:
        if op.code is not ops.LOCAL or op.result not in self.in_frame:
            super().allocate(op)
            return
        size = op.result.array.nbytes * self.width
        self.locals[op.result] = self.claim(size)
        self.views[op.result] = self.view_at(op.result.array, "")
        self.clear(self.view(op.result).base, size)

    def view(self, array: Value) -> View:
        view = self.views[array]
        if array in self.locals:
            return view._replace(base=self.code.offset(self.frame, self.locals[array]))
        return view

    def fetch_ahead(self, view: View, indices: Sequence[Reg], step: int) -> None:
        """A subgroup that walks along a row fetches ahead, or the next row if it is storing."""
        if self.is_alone and len(indices) > 1:
            ahead, most = self.address(view, indices), self.constant(I64, _MAX_AHEAD)
            if any(other.code is ops.STORE for other in self.begun):
                gap = self.apply(ops.MIN, Reg(I64, str(view.strides[-2])), most)
                ahead = self.code.offset(ahead, gap.text)
            prefetch(self.code, ahead, step * self.width)

    def pure(self, op: Op) -> Reg:
        """LLVM folds constants only within a block, and a known mask makes a cheaper blend."""
        lanes = self.known.get(op.result)
        if lanes is None or op.result.type is not BOOL or self.stride(op.result) is not None:
            return super().pure(op)
        element = self.element_type(BOOL)
        return Reg(BOOL, f"<{', '.join(f'{element} {-int(flag)}' for flag in lanes)}>", None)

    def operation(self, op: Op) -> None:
        if self.is_alone and self.code is self.shared.code and self.is_solo(op):
            self.outline([op])
        else:
            super().operation(op)

    def is_solo(self, op: Op) -> bool:
        """Whether it is a branch in which one lane runs loops, which want all the registers."""
        if op.code is not ops.IF or op.results or op.args[0] not in self.known:
            return False
        inside = list(op.walk())
        is_plain = not any(each.code.effect is Effect.ALLOCATE for each in inside)
        return self.known[op.args[0]].sum() == 1 and is_plain and any(o.is_loop for o in inside)

    def straight(self, op: Op) -> None:
        if op.code is ops.BARRIER:
            if self.is_alone:
                return
            self.resumptions.append(self.code.label("resume"))
            self.suspend(len(self.resumptions) - 1)
            self.code.start(self.resumptions[-1])
        elif op.code.effect is Effect.COLLECTIVE:
            result = self.subgroup(op, *self.get_all(op.args))
            self.define(op.result, self.conform(result, self.stride(op.result)))
        else:
            super().straight(op)

    def subgroup(self, op: Op, value: Reg, lane: Reg | None = None) -> Reg:
        """A gang is then exactly one subgroup, with every lane running."""
        value = self.vector(value)
        if op.code is ops.SUBGROUP_BALLOT:
            return Reg(U32, self.code(f"trunc i64 {self.word(value)} to i32"))
        if lane is None:
            return self.across(ops.SUBGROUP_REDUCTIONS[op.code], value)
        if op.code is ops.SUBGROUP_SHUFFLE and isinstance(fixed := op.args[1], Const):
            return self.pick(value, str(fixed.value % SUBGROUP_SIZE))
        if op.code is ops.SUBGROUP_COMPRESS:
            return compress(self, value, self.vector(lane))
        if (sources := self.known.get(op.args[1])) is not None:
            type = self.type_of(value.type, None)
            order = [int(source) % SUBGROUP_SIZE for source in sources]
            moved = value._replace(text=self.code.shuffle(type, value.text, order))
            return moved if lane.stride != 0 else self.pick(moved, "0")
        size = value.type.size
        if lane.stride == 1:  # A rotation is one load from two copies in a row.
            buffer = self.code.alloca(f"[{2 * SUBGROUP_SIZE * size} x i8]", 64)
            for offset in (0, SUBGROUP_SIZE * size):
                self.store(value, self.code.offset(buffer, offset))
            first = self.apply(
                ops.AND, lane._replace(stride=0), self.constant(U32, SUBGROUP_SIZE - 1)
            )
            return self.load(value.type, self.address(View(buffer, (), [size]), [first]), True)
        (buffer,) = self.buffers(1)
        self.store(value, buffer)
        lane = self.apply(ops.AND, lane, self.constant(U32, SUBGROUP_SIZE - 1))
        pattern = Pattern.GATHER if lane.is_vector else Pattern.UNIFORM
        return self.read(value.type, View(buffer, (), [size]), [lane], pattern, 0)
