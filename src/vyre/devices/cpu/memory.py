"""Loads, stores and atomics, each in the cheapest form that its indices allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vyre.devices.cpu import llvm
from vyre.devices.cpu.arithmetic import Arithmetic
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.patterns import Pattern
from vyre.ir import ops
from vyre.ir.nodes import Op
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, I64, ScalarType


class View(NamedTuple):
    """An array in memory. Strides are i64 byte counts, known or not."""

    base: str
    sizes: Sequence[Reg]
    strides: Sequence[int | str]
    # A local array interleaves the lanes: this is the distance from one lane's copy to the next.
    lane_bytes: int = 0


class Memory(Arithmetic):
    def widened(self, index: Reg) -> str:
        """A scalar index as an i64. Lane 0 of a strided one may be idle, and so out of range."""
        if index.text in self.wide:
            return self.wide[index.text]
        if index.text[0] != "%" or index.type.bits == 64:
            return index.text
        # It is then below zero if the stride rises, and may be past the signed limit if it falls.
        return self.convert("sext" if (index.stride or 0) > 0 else "zext", index, I64).text

    def address(self, view: View, indices: Sequence[Reg]) -> str:
        """Of lane 0's element, leaving out the indices that are vectors."""
        pointer = view.base
        if self.lane is not None and view.lane_bytes:
            pointer = self._advance(pointer, self.lane, view.lane_bytes)
        for index, stride in zip(indices, view.strides, strict=True):
            if not index.is_vector:
                pointer = self._advance(pointer, self.widened(index), stride)
        return pointer

    def _advance(self, pointer: str, count: str, stride: int | str) -> str:
        if isinstance(stride, int):
            return self.code.offset(pointer, count, f"[{stride} x i8]")
        return self.code.offset(pointer, self.code(f"mul i64 {count}, {stride}"))

    def lane_addresses(self, view: View, indices: Sequence[Reg]) -> Iterator[str]:
        """An address for each lane. Idle lanes get index 0, which the running ones show exists."""
        if mask := self.mask:
            indices = [
                i if i.stride == 0 else self.select(mask, i, self.zero(i.type, None))
                for i in indices
            ]
        first = self.address(view, indices)
        steps = [
            (i.stride, stride) for i, stride in zip(indices, view.strides, strict=True) if i.stride
        ]
        pairs = zip(indices, view.strides, strict=True)
        vectors = [(self._scalars(index), stride) for index, stride in pairs if index.is_vector]
        for lane in range(self.width):
            pointer = self.code.offset(first, lane * view.lane_bytes)
            for step, stride in steps:
                pointer = self._advance(pointer, str(lane * step), stride)
            for scalars, stride in vectors:
                pointer = self._advance(pointer, next(scalars), stride)
            yield pointer

    def _scalars(self, index: Reg) -> Iterator[str]:
        """Each lane as an i64. Leaving the vector unit is dear, so 64 bits leave it at a time."""
        code, bits = self.code, index.type.bits
        chunk = min(64, bits * self.width)
        type = llvm.vector(bits * self.width // chunk, f"i{chunk}")
        words = code(f"bitcast {self.typed(index)} to {type}")
        for k in range(bits * self.width // chunk):
            word = code(f"extractelement {type} {words}, i64 {k}")
            word = word if chunk == 64 else code(f"zext i{chunk} {word} to i64")
            if bits < 64:
                # Hide where the word came from. LLVM 22 may otherwise drop the mask of its low
                # lane, as it does for x[(i & 7) + 1], and so read far outside the array.
                word = code(f'call i64 asm "", "=r,0"(i64 {word}) nounwind memory(none)')
            for shift in range(0, chunk, bits):
                yield code(f"and i64 {code(f'lshr i64 {word}, {shift}')}, {(1 << bits) - 1}")

    def lane_pointers(self, view: View, indices: Sequence[Reg]) -> str:
        """A vector of addresses, of which at least one index is not uniform."""
        pointers = f"ptr {self.address(view, [self.vector(i) if i.stride else i for i in indices])}"
        parts = [
            (i, stride) for i, stride in zip(indices, view.strides, strict=True) if i.stride != 0
        ]
        if view.lane_bytes:
            parts.append((Reg(I64, "0", 1), view.lane_bytes))
        for index, stride in parts:
            index = self.vector(index)
            index = (
                self.cast(index, I64) if index.type.bits != 32 or isinstance(stride, str) else index
            )
            if isinstance(stride, str):
                index, stride = self.binary("mul", index, Reg(I64, stride)), 1
            text = self.code(f"getelementptr [{stride} x i8], {pointers}, {self.typed(index)}")
            pointers = f"{llvm.vector(self.width, 'ptr')} {text}"
        return text

    def _mask_operand(self) -> tuple[str, str]:
        return self.bits_type, self.to_bits(self.mask) if self.mask else "splat (i1 true)"

    def _reversed(self, type: str, value: str) -> str:
        return self.code.shuffle(type, value, range(self.width - 1, -1, -1))

    def read(
        self, type: ScalarType, view: View, indices: Sequence[Reg], pattern: Pattern, step: int
    ) -> Reg:
        """`step` is the distance in bytes between lanes, if the pattern has one."""
        code, memory = self.code, self.memory_type(type, True)
        if pattern is Pattern.UNIFORM:
            return self.load(type, self.address(view, indices))
        # The idle lanes of a local array exist too.
        whole = self.mask is None or view.lane_bytes > 0
        if pattern is Pattern.CONSECUTIVE and whole:
            return self.load(type, self.address(view, indices), is_vector=True)
        if pattern is Pattern.CONSECUTIVE and self.target.has_masked_access(type.size):
            operands = (
                ("ptr", self.address(view, indices)),
                self._mask_operand(),
                (memory, "zeroinitializer"),
            )
            name = f"llvm.masked.load.{llvm.mangled(memory)}.p0"
            return self.from_memory(type, self._masked(memory, name, operands), True)
        if pattern is Pattern.GATHER:
            return self.from_memory(type, self._gather(type, view, indices), True)
        if self.mask is None:
            return self.from_memory(type, self._read_span(type, view, indices, step), True)
        full, partial, done = code.label("full"), code.label("partial"), code.label("loaded")
        code.branch(self._is_inside(view, indices), full, partial)
        code.start(full)
        quick = self._read_span(type, view, indices, step), code.block
        code.jump(done)
        code.start(partial)
        slow = self._read_lanes(type, self.address(view, indices), step), code.block
        code.enter(done)
        return self.from_memory(type, code.phi(memory, quick, slow).name, True)

    def _is_inside(self, view: View, indices: Sequence[Reg]) -> str:
        """Whether the idle lanes' elements exist too, in which case they may as well be read."""
        code, inside = self.code, "true"
        for index, length in zip(indices, view.sizes, strict=True):
            for lane in (0, self.width - 1) if index.stride else ():
                end, limit = self.at_lane(index, str(lane)), self.cast(length, index.type)
                is_below = code(f"icmp ult {self.typed(end)}, {limit.text}")
                inside = code(f"and i1 {inside}, {is_below}")
        return inside

    def _masked(self, result: str, name: str, operands: Sequence[tuple[str, str]]) -> str:
        """Call a masked intrinsic, whose pointers may have any alignment."""
        self.code.declarations[name] = (
            f"declare {result} @{name}({', '.join(t for t, _ in operands)})"
        )
        aligned = [(f"{t} align 1" if "ptr" in t else t, value) for t, value in operands]
        return self.code.call(result, name, *aligned)

    def _read_span(self, type: ScalarType, view: View, indices: Sequence[Reg], step: int) -> str:
        """Load all that lies between the first and last lanes, and pick out their elements."""
        unit = type.size if step % type.size == 0 else 1
        parts, start = type.size // unit, min(0, step * (self.width - 1))
        element = self.memory_type(type, False) if parts == 1 else "i8"
        span = llvm.vector(abs(step) * (self.width - 1) // unit + parts, element)
        pointer = self.code.offset(self.address(view, indices), start)
        loaded = self.code(f"load {span}, ptr {pointer}, align 1")
        order = [
            (lane * step - start) // unit + k for lane in range(self.width) for k in range(parts)
        ]
        picked = self.code.shuffle(span, loaded, order)
        return self.code(
            f"bitcast {llvm.vector(len(order), element)} {picked} to {self.memory_type(type, True)}"
        )

    def _read_lanes(self, type: ScalarType, first: str, step: int) -> str:
        (buffer,), element = self.buffers(1), self.memory_type(type, False)
        memory = self.memory_type(type, True)
        self.code.do(f"store {memory} zeroinitializer, ptr {buffer}")
        with self.each_lane() as lane:
            source = self.code.offset(first, self.code(f"mul i64 {lane}, {step}"))
            value = self.code(f"load {element}, ptr {source}, align 1")
            self.code.do(f"store {element} {value}, ptr {self.code.offset(buffer, lane, element)}")
        return self.code(f"load {memory}, ptr {buffer}")

    def _gather(self, type: ScalarType, view: View, indices: Sequence[Reg]) -> str:
        memory, element = self.memory_type(type, True), self.memory_type(type, False)
        if self.target.has_gathers(type.size):
            pointers = llvm.vector(self.width, "ptr")
            operands = (
                (pointers, self.lane_pointers(view, indices)),
                self._mask_operand(),
                (memory, "zeroinitializer"),
            )
            return self._masked(
                memory,
                f"llvm.masked.gather.{llvm.mangled(memory)}.{llvm.mangled(pointers)}",
                operands,
            )
        result = "poison"
        for lane, pointer in enumerate(self.lane_addresses(view, indices)):
            value = self.code(f"load {element}, ptr {pointer}, align 1")
            result = self.code(f"insertelement {memory} {result}, {element} {value}, i64 {lane}")
        return result

    def write(self, value: Reg, view: View, indices: Sequence[Reg], pattern: Pattern) -> None:
        code, type = self.code, value.type
        if pattern is Pattern.UNIFORM:
            self.store(value, self.address(view, indices))
            return
        value, memory = self.vector(value), self.memory_type(type, True)
        if self.mask is None:
            self._write_all(value, view, indices, pattern)
        elif pattern is Pattern.CONSECUTIVE and view.lane_bytes:
            pointer = self.address(view, indices)
            self.store(self.select(self.mask, value, self.load(type, pointer, True)), pointer)
        else:
            # Masked stores are slow on some processors, and most gangs have no idle lane.
            full, partial, done = code.label("full"), code.label("partial"), code.label("stored")
            mask, self.mask = self.mask, None
            code.branch(self.all(mask), full, partial)
            code.start(full)
            self._write_all(value, view, indices, pattern)
            code.jump(done)
            code.start(partial)
            self.mask = mask
            if pattern is Pattern.CONSECUTIVE and self.target.has_masked_access(type.size):
                operands = (
                    (memory, self.to_memory(value)),
                    ("ptr", self.address(view, indices)),
                    self._mask_operand(),
                )
                self._masked("void", f"llvm.masked.store.{llvm.mangled(memory)}.p0", operands)
            else:
                with self.one_by_one([value, *indices]) as (scalar, *scalars):
                    self.store(scalar, self.address(view, scalars))
            code.enter(done)

    def _write_all(self, value: Reg, view: View, indices: Sequence[Reg], pattern: Pattern) -> None:
        if pattern is Pattern.CONSECUTIVE:
            self.store(value, self.address(view, indices))
            return
        memory, element = self.memory_type(value.type, True), self.memory_type(value.type, False)
        stored = self.to_memory(value)
        if pattern is Pattern.REVERSED:
            last = self.code.offset(
                self.address(view, indices), -value.type.size * (self.width - 1)
            )
            self.code.do(f"store {memory} {self._reversed(memory, stored)}, ptr {last}, align 1")
            return
        for lane, pointer in enumerate(self.lane_addresses(view, indices)):
            scalar = self.code(f"extractelement {memory} {stored}, i64 {lane}")
            self.code.do(f"store {element} {scalar}, ptr {pointer}, align 1")

    def atomic(self, op: Op, view: View, indices: Sequence[Reg], values: Sequence[Reg]) -> Reg:
        """One lane's atomic. All have one order, which x86 gives anyway and AArch64 does not."""
        type, pointer = op.result.scalar, self.address(view, indices)
        if not op.args[0].array.is_argument:  # One thread runs a whole workgroup.
            old = self.load(type, pointer)
            if op.code is ops.ATOMIC_CAS:
                same = self.compare(ops.EQ, self._raw(old), self._raw(values[0]))
                new = self.select(same, values[1], old)
            else:
                new = (
                    values[0]
                    if op.attr == "exchange"
                    else self.apply(ops.OPCODES[op.attr], old, values[0])
                )
            self.store(new, pointer)
            return old
        if op.code is ops.ATOMIC_CAS:
            expected, new = (self._raw(value) for value in values)
            word = llvm.scalar_type(new.type)
            pair = self.code(
                f"cmpxchg ptr {pointer}, {self.typed(expected)}, {self.typed(new)} seq_cst seq_cst"
            )
            bits = new._replace(text=self.code(f"extractvalue {{{word}, i1}} {pair}, 0"))
            return self.cast(bits, type) if type is BOOL else self.convert("bitcast", bits, type)
        operation = {"exchange": "xchg"}.get(op.attr, op.attr)
        if type.is_float and op.attr != "exchange":
            operation = {"add": "fadd", "min": "fminimum", "max": "fmaximum"}[op.attr]
        elif op.attr in ("min", "max") and not type.is_signed:
            operation = "u" + op.attr
        operand = f"{self.memory_type(type, False)} {self.to_memory(values[0])}"
        locked = f"atomicrmw {operation} ptr {pointer}, {operand} seq_cst"
        if op.attr in ("min", "max") and type is not BOOL:
            return self._unless_settled(ops.OPCODES[op.attr], pointer, values[0], locked)
        return self.from_memory(type, self.code(locked), False)

    def _unless_settled(self, extreme: OpCode, pointer: str, value: Reg, locked: str) -> Reg:
        """Most candidates lose, and a plain load can tell so without taking the line."""
        code, type = self.code, llvm.scalar_type(value.type)
        before, lock, done = code.block, code.label("lock"), code.label("updated")
        load = f"load atomic {type}, ptr {pointer} seq_cst, align {value.type.size}"
        seen = value._replace(text=code(load))
        same = self.compare(ops.EQ, self._raw(seen), self._raw(self.apply(extreme, seen, value)))
        code.branch(same.text, done, lock)
        code.start(lock)
        old = code(locked)
        code.enter(done)
        return value._replace(text=code.phi(type, (seen.text, before), (old, lock)).name)

    def _raw(self, value: Reg) -> Reg:
        to = value.type.unsigned
        return self.cast(value, to) if value.type is BOOL else self.convert("bitcast", value, to)
