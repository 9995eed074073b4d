"""Emit a region of a kernel for one gang: the straight-line operations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Stride, Uniformity
from vyre.devices.cpu.abi import SCRATCH_ALIGNMENT, Worker
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.llvm import UNLIKELY, Code
from vyre.devices.cpu.memory import Memory, View
from vyre.devices.cpu.patterns import Pattern, classify, known_strides
from vyre.devices.cpu.schedule import Schedule
from vyre.devices.cpu.streaming import LINE, Streams
from vyre.devices.cpu.target import Target
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.types import BOOL, F64, I32, I64, U64, ArrayType

# Local arrays go on the stack up to this total, where LLVM can keep small ones in registers.
_STACK_BYTES = 16 << 10
# A longer loop hides the cost of its addresses, and would have no registers for them.
MAX_BEGUN = 200


@dataclass
class Shared:
    """What the bodies of one kernel function have in common."""

    code: Code
    target: Target
    fuel: str  # A stack slot, which LLVM turns into a register.
    scratch: str = ""
    scratch_bytes: int = 0
    functions: list[str] = field(default_factory=list)
    # Checks and prints, by the number with which they report.
    sites: list[Op] = field(default_factory=list)
    accesses: list[tuple[Op, str]] = field(default_factory=list)

    def reserve(self, size: int) -> int:
        start = self.scratch_bytes
        self.scratch_bytes += -(-size // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        return start


class Gang(Memory):
    def __init__(self, shared: Shared, kernel: Kernel, schedule: Schedule) -> None:
        super().__init__(shared.code, shared.target, schedule.width, schedule.lane_bits)
        self.shared = shared
        self.kernel = kernel
        self.schedule = schedule
        self.regs: dict[Value, Reg] = {}
        self.views: dict[Value, View] = {}
        # Of lane 0: by axis for the global id, and by operation for the others.
        self.ids: dict[Any, str] = {}
        self.stack_bytes = 0
        self.fuel = shared.fuel
        # Set where a gang's stores follow those of the gang before, so not inside loops.
        self.streams: Streams | None = None
        self.early: set[Op] = set()  # Those that were computed ahead of the loop over gangs.
        self.repeated_lanes = ""  # An i32, if so many of the first lanes may have run already.
        self.retreat = ""  # If set, the block to which a check that fails goes, with no fault.
        # For an access in a loop: its address so far, and what is left of each index.
        self.begun: dict[Op, tuple[str, Sequence[Value | None]]] = {}

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.kernel)

    @cached_property
    def uniformity(self) -> Uniformity:
        return Uniformity(self.kernel, self.ranges)

    @property
    def is_scalar(self) -> bool:
        return self.width == 1 or self.lane is not None

    def stride(self, value: Value) -> Stride:
        return 0 if self.is_scalar else self.uniformity.stride(value)

    def get(self, value: Value) -> Reg:
        return (
            self.constant(value.scalar, value.value)
            if isinstance(value, Const)
            else self.regs[value]
        )

    def get_all(self, values: Sequence[Value]) -> list[Reg]:
        return [self.get(value) for value in values]

    def define(self, value: Value, reg: Reg) -> None:
        self.regs[value] = reg

    def take_fuel(self) -> str:
        fuel = self.code("load i64, ptr %worker")
        self.code.do(f"store i64 {fuel}, ptr {self.fuel}")
        return fuel

    def return_fuel(self) -> None:
        self.code.do(f"store i64 {self.code(f'load i64, ptr {self.fuel}')}, ptr %worker")

    def stop_without_fuel(self, fuel: str) -> None:
        code = self.code
        stop, go_on = code.label("stop"), code.label("running")
        code.branch(code(f"icmp slt i64 {fuel}, 0"), stop, go_on, UNLIKELY)
        code.start(stop)
        code.do("ret void")
        code.start(go_on)

    def burn(self, fuel: int | str) -> None:
        """Let the runtime share out the work, see Ctrl-C or stop the kernel, every so often."""
        code = self.code
        left = code(f"sub i64 {code(f'load i64, ptr {self.fuel}')}, {fuel}")
        code.do(f"store i64 {left}, ptr {self.fuel}")
        poll, go_on = code.label("poll"), code.label("fuelled")
        code.branch(code(f"icmp slt i64 {left}, 0"), poll, go_on, UNLIKELY)
        code.start(poll)
        code.do("call preserve_allcc void @poll(ptr %worker)")
        self.stop_without_fuel(self.take_fuel())
        code.enter(go_on)

    def straight(self, op: Op) -> None:
        match op.code.effect:
            case Effect.PURE:
                self.define(op.result, self.pure(op))
            case Effect.ALLOCATE:
                self.allocate(op)
            case Effect.READ | Effect.WRITE:
                self.access(op)
            case Effect.HINT:
                self.prefetch(op)
            case Effect.CHECK:
                self.check(op)
            case Effect.OUTPUT:
                with self.one_by_one(self.get_all(op.args)) as values:
                    self.report(Worker.PRINT, op, values)

    def pure(self, op: Op) -> Reg:
        type, stride = op.result.scalar, self.stride(op.result)
        if op.code is ops.DIM:
            return self.views[op.args[0]].sizes[int(op.attr)]
        if op.code.meaning is None:
            first = Reg(
                I32,
                self.ids[op.code if op.attr is None else op.attr],
                self.uniformity.stride(op.result),
            )
            return self.at_lane(first, self.lane) if self.lane else first._replace(stride=stride)
        args = self.get_all(op.args)
        if op.code is ops.SELECT:
            arms = (self.conform(arm, stride) for arm in args[1:])
            return self.select(args[0], *arms)
        if stride:  # The operation is linear, so it need be done only for lane 0.
            bases = [arg._replace(stride=0) for arg in args]
            if op.code is ops.CAST and bases[0].type.bits < type.bits:
                bases[0] = bases[0]._replace(type=I32)
            return self.compute(op.code, bases, type)._replace(stride=stride)
        if stride == 0:  # Strides that cancel.
            args = [arg._replace(stride=0) for arg in args]
        ranges = [self.ranges[arg] for arg in op.args]
        return self.compute(op.code, args, type, ranges, fast=op.attr == "fast")

    def view_at(self, array: ArrayType, base: str) -> View:
        sizes = [self.constant(I32, size or 0) for size in array.shape]
        strides = [stride or 0 for stride in known_strides(array, True, self.width)]
        return View(
            base, sizes, strides, array.element.size * (array.space == "local" and self.width > 1)
        )

    def clear(self, pointer: str, size: int) -> None:
        operands = ("ptr", pointer), ("i8", "0"), ("i64", str(size)), ("i1", "false")
        self.code.call("void", "llvm.memset.p0.i64", *operands)

    def private_space(self, size: int) -> str:
        if self.stack_bytes + size > _STACK_BYTES:
            return self.code.offset(self.shared.scratch, self.shared.reserve(size))
        self.stack_bytes += size
        return self.code.alloca(f"[{size} x i8]", SCRATCH_ALIGNMENT)

    def allocate(self, op: Op) -> None:
        if op.code is ops.LOCAL:  # Shared arrays are made when their workgroup starts.
            size = op.result.array.nbytes * self.width
            self.views[op.result] = view = self.view_at(op.result.array, self.private_space(size))
            self.clear(view.base, size)

    def view(self, array: Value) -> View:
        return self.views[array]

    def access(self, op: Op) -> None:
        view, indices = self.view(op.args[0]), self.get_all(op.indices)
        values = self.get_all(op.stored)
        if op.code in (ops.ATOMIC, ops.ATOMIC_CAS):
            self.shared.accesses.append((op, "scalar"))
            self.update(op, view, indices, values)
            return
        pattern, step = Pattern.UNIFORM, 0
        if not self.is_scalar:
            pattern, step = classify(op, [index.stride for index in indices], view.strides)
        if op in self.begun and pattern is not Pattern.GATHER:
            base, rests = self.begun[op]
            view = view._replace(base=base)
            indices = [
                index if rest is own else self._rest(index, rest)
                for index, own, rest in zip(indices, op.indices, rests, strict=True)
            ]
            if pattern is Pattern.CONSECUTIVE:
                self.fetch_ahead(view, indices, step)
        title = "scatter" if pattern is Pattern.GATHER and values else pattern.value
        self.shared.accesses.append((op, "scalar" if self.is_scalar else title))
        if not values:
            loaded = self.read(op.result.scalar, view, indices, pattern, step)
            self.define(op.result, self.conform(loaded, self.stride(op.result)))
            if self.streams and pattern is Pattern.CONSECUTIVE and not view.lane_bytes:
                row = op.args[0], *op.indices[:-1]
                self.streams.sources[row] = self.address(view, indices), step * self.width
            return
        if self.repeated_lanes:
            values = [self.keeping_repeated(values[0], view, indices, pattern, step)]
        if pattern is Pattern.UNIFORM and values[0].stride != 0:
            # Unless the program has a race, the lanes agree.
            lane = self.lowest(self.word(self.mask)) if self.mask else "0"
            self.write(self.pick(values[0], lane), view, indices, pattern)
        elif self.streams and pattern is Pattern.CONSECUTIVE and self.is_streamable(op):
            self.streams.store(self, self.vector(values[0]), self.address(view, indices))
        else:
            self.write(values[0], view, indices, pattern)

    def prefetch(self, op: Op) -> None:
        view, indices = self.view(op.args[0]), self.get_all(op.indices)
        pattern, step = Pattern.UNIFORM, 0
        if not self.is_scalar:
            pattern, step = classify(op, [index.stride for index in indices], view.strides)
        if pattern is Pattern.GATHER:
            for pointer in self.lane_addresses(view, indices):
                self.code.prefetch(pointer)
            return
        first = self.address(view, indices)
        for offset in range(0, abs(step) * self.width or 1, LINE):
            self.code.prefetch(self.code.offset(first, offset if step > 0 else -offset))

    def keeping_repeated(
        self, value: Reg, view: View, indices: Sequence[Reg], pattern: Pattern, step: int
    ) -> Reg:
        """`value`, but with what is in memory for the lanes that have run before."""
        code, value, count = self.code, self.vector(value), Reg(I32, self.repeated_lanes)
        before, keep, done = code.block, code.label("keep"), code.label("kept")
        code.branch(code(f"icmp ne i32 {count.text}, 0"), keep, done, UNLIKELY)
        code.start(keep)
        old = self.read(value.type, view, indices, pattern, step)
        kept = self.select(self.apply(ops.LT, Reg(I32, "0", 1), count), old, value)
        inputs = (value.text, before), (kept.text, code.enter(done))
        return value._replace(text=code.phi(self.type_of(value.type, None), *inputs).name)

    def fetch_ahead(self, view: View, indices: Sequence[Reg], step: int) -> None:
        """Called for each consecutive access in a counted loop."""

    def begin_addresses(self, inside: Sequence[Op], counter: Value, changing: set[Value]) -> None:
        """Add up ahead of a loop the parts of its addresses that do not change. LLVM would not."""
        for op in inside if len(inside) <= MAX_BEGUN else ():
            if op.code not in (ops.LOAD, ops.STORE) or not op.args[0].array.is_argument:
                continue
            view = self.view(op.args[0])
            base, rests = view.base, list[Value | None](op.indices)
            for k, index in enumerate(op.indices):
                add, rest = index.made_by(ops.ADD), None
                # The counter is not negative, so a sum that is in range has not wrapped.
                if add and counter in add.args and self.ranges[counter].low >= 0:
                    index, rest = add.args[add.args[0] is counter], counter
                if index in changing or (reg := self.get(index)).is_vector:
                    continue
                if rest and reg.stride and (self.mask or any(each.regions for each in inside)):
                    continue  # Lane 0 may be idle, and then its sum may have wrapped.
                count = self.cast(reg._replace(stride=0), I64).text if rest else self.widened(reg)
                base, rests[k] = self._advance(base, count, view.strides[k]), rest
            self.begun[op] = base, rests

    def _rest(self, index: Reg, counter: Value | None) -> Reg:
        return Reg(I64, self.widened(self.get(counter)) if counter else "0", index.stride)

    def is_streamable(self, store: Op) -> bool:
        array = store.args[0].array
        return self.mask is None and array.space == "out" and array.element.size * self.width >= 16

    def pick(self, reg: Reg, lane: str) -> Reg:
        if reg.type is not BOOL or not reg.is_vector:
            return self.at_lane(reg, lane)
        return Reg(
            BOOL, self.code(f"extractelement {self.bits_type} {self.to_bits(reg)}, i64 {lane}")
        )

    def across(self, code: OpCode, value: Reg) -> Reg:
        """Reduce all the lanes of a vector by halves."""
        type, half = self.type_of(value.type, None), self.width
        while half := half // 2:
            order = [k + half if k < half else -1 for k in range(self.width)]
            upper = value._replace(text=self.code.shuffle(type, value.text, order))
            value = self.apply(code, value, upper)
        return self.pick(value, "0")

    def update(self, op: Op, view: View, indices: list[Reg], values: list[Reg]) -> None:
        if self.is_scalar:
            self.define(op.result, self.atomic(op, view, indices, values))
            return
        type = op.result.scalar
        results = self.buffers(len(op.args))[-1]
        with self.one_by_one(indices + values) as scalars:
            old = self.atomic(op, view, scalars[: len(indices)], scalars[len(indices) :])
            self.store(
                old, self.code.offset(results, self.lane or 0, self.memory_type(type, False))
            )
        self.define(op.result, self.thawed(type, results))

    def check(self, op: Op) -> None:
        code, args = self.code, self.get_all(op.args)
        fault, passed = code.label("fault"), code.label("passed")
        subject = args[0]
        if op.code is ops.CHECK_INDEX and subject.stride and args[1].stride == 0:
            # Only the first and the last of the running lanes can be out of range.
            ends = [self.at_lane(subject, lane) for lane in self.running_ends()]
            first, last = (self.fails(op, [end, args[1]]) for end in ends)
            failing, lanes = self.binary("or", first, last).text, None
        elif subject.stride == 0 and args[-1].stride == 0:
            failing, lanes = self.fails(op, args).text, None
        else:
            lanes = self.active(self.fails(op, args))
            failing = self.any(lanes)
        code.branch(failing, self.retreat or fault, passed, UNLIKELY)
        if self.retreat:
            code.start(passed)
            return
        code.start(fault)
        values: list[Reg] = []
        if op.code is ops.CHECK_INDEX:
            values = args
            if lanes is None and subject.stride == 1 == op.attr[1] and not self.mask:
                # Unless the first lane fails, the first to fail is at the array's end.
                end = self.cast(args[1], subject.type)
                values = [self.select(first, ends[0], end), args[1]]
            elif any(arg.stride != 0 for arg in args):
                lane = self.lowest(self.word(lanes or self.active(self.fails(op, args))))
                values = [self.at_lane(arg, lane) for arg in args]
        self.report(Worker.FAULT, op, values)
        code.do("ret void")
        code.start(passed)

    def fails(self, op: Op, args: Sequence[Reg]) -> Reg:
        if op.code is not ops.CHECK_INDEX:
            return self.apply(ops.EQ, args[0], self.constant(args[0].type, 0))
        (index, limit), span = args, op.attr[1]
        if span > 1 or self.ranges[op.args[1]].low < 0:
            limit = self.apply(ops.MAX, limit, self.constant(I32, span - 1))
            limit = self.apply(ops.SUB, limit, self.constant(I32, span - 1))
        # A negative index is a large unsigned one.
        wide = U64 if index.type.bits == 64 else I32.unsigned
        return self.apply(ops.LE, *(self.compute(ops.CAST, [reg], wide) for reg in (limit, index)))

    def report(self, handler: int, op: Op, values: Sequence[Reg]) -> None:
        """Hand a site's number and values to the runtime, each value as a 64-bit word."""
        code, words = self.code, [str(len(self.shared.sites))]
        self.shared.sites.append(op)
        for value in values:
            if value.type.is_signed and value.type.is_integer:
                # The runtime reads only its own bits. LLVM would extend the sign on the usual path.
                value = value._replace(type=value.type.unsigned)
            wide = self.cast(value, F64 if value.type.is_float else I64)
            words.append(self.convert("bitcast", wide, I64).text)
        if handler == Worker.FAULT:
            arguments = ", ".join(f"i64 {word}" for word in (*words, "0", "0")[:3])
            code.do(f"call void @fault(ptr %worker, {arguments})")
            return
        record = code.alloca(f"[{len(words)} x i64]")
        for k, word in enumerate(words):
            code.do(f"store i64 {word}, ptr {code.offset(record, 8 * k)}")
        function = code(f"load ptr, ptr {code.offset('%worker', handler)}")
        code.do(f"call i64 {function}(ptr %worker, ptr {record})")
