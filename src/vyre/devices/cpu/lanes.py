"""Values and masks of a gang: the invocations that run together, one in each SIMD lane."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from vyre.analysis.uniformity import Stride
from vyre.devices.cpu import llvm
from vyre.devices.cpu.llvm import Code
from vyre.devices.cpu.target import Target
from vyre.ir.types import BOOL, ScalarType


class Reg(NamedTuple):
    """A vector if `stride` is None. Otherwise a scalar: lane 0's value, which the others follow."""

    type: ScalarType
    text: str
    stride: Stride = 0

    @property
    def is_vector(self) -> bool:
        return self.stride is None


class Lanes:
    """Emits code for gangs of `width` lanes. `mask` is the lanes that run; None is all of them.

    Code is reached only while some lane runs, so a uniform value is always one that a real
    invocation computed. Without mask registers, a vector of bools is kept as `mask_bits`-wide
    integers of all ones or all zeros, which is what the hardware compares and blends with.
    """

    def __init__(self, code: Code, target: Target, width: int, lane_bits: int) -> None:
        self.code = code
        self.target = target
        self.width = width
        self.mask_bits = 1 if target.has_mask_registers else lane_bits
        self.mask: Reg | None = None
        self.bits_type = llvm.vector(width, "i1")
        # While lanes run one at a time: which one it is, as an i64.
        self.lane: str | None = None
        # The i64 forms of scalars that have one already.
        self.wide: dict[str, str] = {}
        self.stack_buffers: list[str] = []
        # The vectors that were made ahead of the current loop, by what they were made of.
        self.made_ahead: dict[tuple[str, str], str] = {}
        # The latest mask that was made from bits: its name, its block, and those bits.
        self.widened_bits = "", "", ""

    def element_type(self, type: ScalarType) -> str:
        return f"i{self.mask_bits}" if type is BOOL else llvm.scalar_type(type)

    def type_of(self, type: ScalarType, stride: Stride) -> str:
        if stride is None:
            return llvm.vector(self.width, self.element_type(type))
        return llvm.scalar_type(type)

    def typed(self, reg: Reg) -> str:
        return f"{self.type_of(reg.type, reg.stride)} {reg.text}"

    def size_of(self, reg: Reg) -> int:
        """Enough bytes to store `reg` as it is."""
        size = -(-self.mask_bits // 8) if reg.type is BOOL else reg.type.size
        return size * self.width if reg.is_vector else size

    def constant(self, type: ScalarType, value: float) -> Reg:
        return Reg(type, llvm.constant(type, value))

    def zero(self, type: ScalarType, stride: Stride) -> Reg:
        return Reg(type, "zeroinitializer" if stride is None else llvm.constant(type, 0), stride)

    def splat(self, element: str, scalar: str) -> str:
        if scalar[0] != "%":
            return f"splat ({element} {scalar})"
        if known := self.made_ahead.get((element, scalar)):
            return known
        type = llvm.vector(self.width, element)
        first = self.code(f"insertelement {type} poison, {element} {scalar}, i64 0")
        return self.code(
            f"shufflevector {type} {first}, {type} poison, <{self.width} x i32> zeroinitializer"
        )

    def vector(self, reg: Reg) -> Reg:
        if reg.stride is None:
            return reg
        element, text = self.element_type(reg.type), reg.text
        if reg.type is BOOL and self.mask_bits > 1:
            text = self.code(f"sext i1 {text} to {element}") if text[0] == "%" else str(-int(text))
        text = self.splat(element, text)
        if reg.stride:
            steps = ", ".join(f"{element} {lane * reg.stride}" for lane in range(self.width))
            text = self.code(f"add {self.type_of(reg.type, None)} {text}, <{steps}>")
        return Reg(reg.type, text, None)

    def conform(self, reg: Reg, stride: Stride) -> Reg:
        """`reg` in the form that a merge with this stride holds."""
        return self.vector(reg) if stride is None else reg._replace(stride=stride)

    def to_bits(self, flags: Reg) -> str:
        """A bool as `select` wants it: i1, or a vector of i1."""
        if not flags.is_vector or self.mask_bits == 1:
            return flags.text
        return self.code(f"icmp slt {self.typed(flags)}, zeroinitializer")

    def from_bits(self, bits: str, is_vector: bool) -> Reg:
        if is_vector and self.mask_bits > 1:
            mask = self.code(f"sext {self.bits_type} {bits} to {self.type_of(BOOL, None)}")
            self.widened_bits, bits = (mask, self.code.block, bits), mask
        return Reg(BOOL, bits, None if is_vector else 0)

    def active(self, flags: Reg, negate: bool = False) -> Reg:
        """The running lanes in which `flags` is true, or with `negate` false."""
        flags = self.vector(flags)
        if negate:
            ones = self.vector(self.constant(BOOL, True))
            flags = flags._replace(text=self.code(f"xor {self.typed(flags)}, {ones.text}"))
        if self.mask is None:
            return flags
        return flags._replace(text=self.code(f"and {self.typed(flags)}, {self.mask.text}"))

    def _folded(self, flags: Reg, operation: str) -> tuple[str, int]:
        """Combine halves down to one hardware vector, and take one bit from each of its lanes."""
        text, count, element = flags.text, self.width, f"i{self.mask_bits}"
        while count * self.mask_bits > self.target.vector_bytes * 8:
            type, count = llvm.vector(count, element), count // 2
            low, high = (self.code.shuffle(type, text, range(k, k + count)) for k in (0, count))
            text = self.code(f"{operation} {llvm.vector(count, element)} {low}, {high}")
        if self.mask_bits > 1:
            text = self.code(f"icmp slt {llvm.vector(count, element)} {text}, zeroinitializer")
        return self.code(f"bitcast {llvm.vector(count, 'i1')} {text} to i{count}"), count

    def any(self, flags: Reg) -> str:
        word, count = self._folded(flags, "or")
        return self.code(f"icmp ne i{count} {word}, 0")

    def all(self, flags: Reg) -> str:
        word, count = self._folded(flags, "and")
        return self.code(f"icmp eq i{count} {word}, -1")

    def word(self, flags: Reg) -> str:
        """An i64 with a bit for each lane."""
        is_fresh = self.widened_bits[:2] == (flags.text, self.code.block)
        bits = self.widened_bits[2] if is_fresh else self.to_bits(flags)
        packed = self.code(f"bitcast {self.bits_type} {bits} to i{self.width}")
        return packed if self.width == 64 else self.code(f"zext i{self.width} {packed} to i64")

    def lowest(self, word: str) -> str:
        return self.code.call("i64", "llvm.cttz.i64", ("i64", word), ("i1", "true"))

    def running_ends(self) -> tuple[str, str]:
        """The first and the last lane that runs, as i64s."""
        if self.mask is None:
            return "0", str(self.width - 1)
        word = self.word(self.mask)
        above = self.code.call("i64", "llvm.ctlz.i64", ("i64", word), ("i1", "true"))
        return self.lowest(word), self.code(f"sub i64 63, {above}")

    def select(self, flags: Reg, a: Reg, b: Reg) -> Reg:
        if flags.is_vector or a.stride != b.stride:
            a, b = self.vector(a), self.vector(b)
        type = self.bits_type if flags.is_vector else "i1"
        chosen = self.code(f"select {type} {self.to_bits(flags)}, {self.typed(a)}, {self.typed(b)}")
        return a._replace(text=chosen)

    def at_lane(self, reg: Reg, lane: str) -> Reg:
        """One lane, given as an i64, of a value that is not a vector of bools."""
        if reg.stride is None:
            return Reg(reg.type, self.code(f"extractelement {self.typed(reg)}, i64 {lane}"))
        if not reg.stride:
            return reg
        type = llvm.scalar_type(reg.type)
        step = self.code(f"mul i64 {lane}, {reg.stride}")
        step = step if type == "i64" else self.code(f"trunc i64 {step} to {type}")
        return Reg(reg.type, self.code(f"add {type} {reg.text}, {step}"))

    def memory_type(self, type: ScalarType, is_vector: bool) -> str:
        element = "i8" if type is BOOL else llvm.scalar_type(type)
        return llvm.vector(self.width, element) if is_vector else element

    def to_memory(self, reg: Reg) -> str:
        """A scalar or vector as an array holds it."""
        if reg.type is not BOOL:
            return reg.text
        bits = self.bits_type if reg.is_vector else "i1"
        return self.code(
            f"zext {bits} {self.to_bits(reg)} to {self.memory_type(BOOL, reg.is_vector)}"
        )

    def from_memory(self, type: ScalarType, text: str, is_vector: bool) -> Reg:
        if type is not BOOL:
            return Reg(type, text, None if is_vector else 0)
        bits = self.code(f"icmp ne {self.memory_type(BOOL, is_vector)} {text}, zeroinitializer")
        return self.from_bits(bits, is_vector)

    def load(self, type: ScalarType, pointer: str, is_vector: bool = False) -> Reg:
        loaded = self.code(f"load {self.memory_type(type, is_vector)}, ptr {pointer}, align 1")
        return self.from_memory(type, loaded, is_vector)

    def store(self, reg: Reg, pointer: str) -> None:
        type = self.memory_type(reg.type, reg.is_vector)
        self.code.do(f"store {type} {self.to_memory(reg)}, ptr {pointer}, align 1")

    def buffers(self, count: int) -> Sequence[str]:
        """Stack space for `count` vectors. Every caller gets the same space."""
        while len(self.stack_buffers) < count:
            self.stack_buffers.append(self.code.alloca(f"[{self.width} x i64]", 64))
        return self.stack_buffers[:count]

    def thawed(self, type: ScalarType, buffer: str) -> Reg:
        """The vector in a buffer, of which only the running lanes were written."""
        memory = self.memory_type(type, True)
        loaded = self.code(f"load {memory}, ptr {buffer}")
        return self.from_memory(type, self.code(f"freeze {memory} {loaded}"), True)

    @contextmanager
    def each_lane(self, step: int = 1) -> Iterator[str]:
        """Repeat what the block emits for each running lane, in order, as scalar code.

        A gang without a mask may `step` over lanes.
        """
        code, mask = self.code, self.mask
        word = self.word(mask) if mask else str(sum(1 << k for k in range(0, self.width, step)))
        head, done = code.label("lane"), code.label("lanes")
        pending = code.phi("i64", (word, code.enter(head)))
        self.lane, self.mask = self.lowest(pending.name), None
        yield self.lane
        self.lane, self.mask = None, mask
        rest = code(f"and i64 {pending.name}, {code(f'sub i64 {pending.name}, 1')}")
        pending.add(rest, code.block)
        code.branch(code(f"icmp ne i64 {rest}, 0"), head, done)
        code.start(done)

    @contextmanager
    def one_by_one(self, regs: Sequence[Reg]) -> Iterator[list[Reg]]:
        """Like `each_lane`, and gives that lane of each of `regs`. It takes as many buffers."""
        if self.width == 1 or self.lane is not None:
            yield list(regs)
            return
        self.spill(regs)
        with self.each_lane() as lane:
            yield self.lane_of(regs, lane)

    def spill(self, regs: Sequence[Reg]) -> None:
        for reg, buffer in zip(regs, self.buffers(len(regs)), strict=True):
            if reg.is_vector:
                self.store(reg, buffer)

    def lane_of(self, spilled: Sequence[Reg], lane: str) -> list[Reg]:
        return [
            self.load(reg.type, self.code.offset(buffer, lane, f"[{reg.type.size} x i8]"))
            if reg.is_vector
            else self.at_lane(reg, lane)
            for reg, buffer in zip(spilled, self.buffers(len(spilled)), strict=True)
        ]
