"""Write one function of LLVM IR as text, which is several times quicker than llvmlite's builder."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from vyre.ir.types import ScalarType

UNLIKELY = ', !prof !{!"branch_weights", i32 1, i32 1048575}'


def scalar_type(type: ScalarType) -> str:
    return ("float" if type.bits == 32 else "double") if type.is_float else f"i{type.bits}"


def constant(type: ScalarType, value: float) -> str:
    if type.is_float:
        return "0x" + struct.pack(">d", value).hex()
    return str(int(value))


def vector(count: int, element: str) -> str:
    return f"<{count} x {element}>"


def mangled(type: str) -> str:
    """A type as it is spelled in the name of an intrinsic."""
    type = type.replace("float", "f32").replace("double", "f64").replace("ptr", "p0")
    return "v" + type[1:-1].replace(" x ", "") if type[0] == "<" else type


class Phi:
    """A phi at the start of the current block, whose inputs may be added later."""

    def __init__(self, code: Code, type: str) -> None:
        self.name = code.fresh()
        self._head = f"{self.name} = phi {type} "
        self._inputs: list[str] = []

    def add(self, value: str, block: str) -> None:
        self._inputs.append(f"[{value}, %{block}]")

    def __str__(self) -> str:
        return self._head + ", ".join(self._inputs)


class Code:
    """The body of a function. Instructions are appended to the block `self.block`."""

    def __init__(self) -> None:
        self.declarations: dict[str, str] = {}
        self._allocas: list[str] = []
        self._lines: list[str | Phi] = []
        self._numbers = itertools.count(1)
        self.block = "entry"

    def sibling(self) -> Code:
        """Another function of the module. No name is used in both by chance."""
        other = Code()
        other.declarations, other._numbers = self.declarations, self._numbers
        return other

    def fresh(self) -> str:
        return f"%v{next(self._numbers)}"

    def label(self, hint: str) -> str:
        return f"{hint}{next(self._numbers)}"

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self.block = label

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def __call__(self, instruction: str) -> str:
        """Append an instruction, and return the name of its result."""
        name = self.fresh()
        self._lines.append(f"{name} = {instruction}")
        return name

    def phi(self, type: str, *inputs: tuple[str, str]) -> Phi:
        phi = Phi(self, type)
        for value, block in inputs:
            phi.add(value, block)
        self._lines.append(phi)
        return phi

    def alloca(self, type: str, align: int = 8) -> str:
        name = self.fresh()
        self._allocas.append(f"{name} = alloca {type}, align {align}")
        return name

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def enter(self, label: str) -> str:
        """Continue in a new block, and return the one before."""
        before = self.block
        self.jump(label)
        self.start(label)
        return before

    def branch(self, condition: str, then: str, otherwise: str, weights: str = "") -> None:
        self.do(f"br i1 {condition}, label %{then}, label %{otherwise}{weights}")

    @contextmanager
    def counting(self, first: str, end: str, step: int) -> Iterator[str]:
        """A loop that runs at least once."""
        head, done = self.label("next"), self.label("counted")
        position = self.phi("i64", (first, self.enter(head)))
        yield position.name
        following = self(f"add nuw nsw i64 {position.name}, {step}")
        position.add(following, self.block)
        self.branch(self(f"icmp slt i64 {following}, {end}"), head, done)
        self.start(done)

    def call(self, result: str, name: str, *args: tuple[str, str]) -> str:
        """Call an external function or an intrinsic, and declare it. `args` are (type, value)."""
        if name not in self.declarations:
            self.declarations[name] = f"declare {result} @{name}({', '.join(t for t, _ in args)})"
        text = f"call {result} @{name}({', '.join(f'{type} {value}' for type, value in args)})"
        if result != "void":
            return self(text)
        self.do(text)
        return ""

    def offset(self, pointer: str, count: str | int, element: str = "i8") -> str:
        return self(f"getelementptr {element}, ptr {pointer}, i64 {count}") if count else pointer

    def prefetch(self, pointer: str) -> None:
        """Start to read a line into every cache. No address can fault."""
        self.call("void", "llvm.prefetch.p0", ("ptr", pointer), *(("i32", n) for n in "031"))

    def shuffle(self, type: str, value: str, lanes: Sequence[int], other: str = "poison") -> str:
        order = ", ".join(f"i32 {lane if lane >= 0 else 'poison'}" for lane in lanes)
        return self(f"shufflevector {type} {value}, {type} {other}, <{len(lanes)} x i32> <{order}>")

    def definition(self, header: str) -> str:
        return "\n".join([f"{header} {{", "entry:", *self._allocas, *map(str, self._lines), "}"])
