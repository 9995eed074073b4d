"""Compute sizes and conditions in the host's registers, once, and outside loops if possible."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from vyre.array.sizes import Size, Symbol
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.types import BOOL
from vyre.lower.expressions import Apply, Argument, Buffer, Expr, Index, Length, Load, Number
from vyre.lower.refusals import too_many
from vyre.runtime.instructions import (
    ONE,
    OPERATIONS,
    ZERO,
    Compute,
    Instruction,
    Jump,
    Read,
    Refusal,
    Require,
)


@dataclass
class _Scope:
    # The place of a jump counts from the jump itself, until the routine is finished.
    instructions: list[Instruction] = field(default_factory=list)
    made: dict[Hashable, int] = field(default_factory=dict)


class Registers:
    def __init__(self, slot_of: Callable[[Buffer], int]) -> None:
        self.slot_of = slot_of
        self.values: list[float] = [0, 1]
        self.symbols: dict[Symbol, int] = {}
        self._constants = {"0": ZERO, "1": ONE}
        self._fixed = {ZERO, ONE}
        self._scopes = [_Scope()]
        self._depths = [0, 0]

    def new(self, count: int = 1) -> int:
        self.values += [0] * count
        self._depths += [len(self._scopes) - 1] * count
        return len(self.values) - count

    def constant(self, value: float, text: str = "") -> int:
        if (key := text or str(value)) not in self._constants:
            self._constants[key] = register = self.new()
            self.values[register], self._depths[register] = value, 0
            self._fixed.add(register)
        return self._constants[key]

    def add(self, *instructions: Instruction) -> None:
        self._scopes[-1].instructions += instructions

    @contextmanager
    def inside(self) -> Iterator[list[Instruction]]:
        """Collect the instructions of a loop's body or a branch's arm."""
        self._scopes.append(_Scope())
        yield self._scopes[-1].instructions
        self._scopes.pop()

    @property
    def instructions(self) -> list[Instruction]:
        return [
            each._replace(place=k + each.place) if isinstance(each, Jump) else each
            for k, each in enumerate(self._scopes[0].instructions)
        ]

    def forget(self, buffers: frozenset[Buffer]) -> None:
        """What was read from them may have changed."""
        for scope in self._scopes:
            for buffer in buffers:
                scope.made.pop(buffer, None)

    def compute(self, operation: str, a: int, b: int) -> int:
        if a in self._fixed and b in self._fixed:
            return self.constant(OPERATIONS[operation](int(self.values[a]), int(self.values[b])))
        if (unit := {"add": ZERO, "mul": ONE}.get(operation)) in (a, b):
            return b if a == unit else a
        depth = max(self._depths[a], self._depths[b])
        scope = self._scopes[depth]
        if (operation, a, b) not in scope.made:
            scope.made[operation, a, b] = target = self.new()
            self._depths[target] = depth
            scope.instructions.append(Compute(operation, target, a, b))
        return scope.made[operation, a, b]

    def _found(self, key: Hashable) -> int | None:
        return next((scope.made[key] for scope in self._scopes if key in scope.made), None)

    def require(self, holds: int, error: Refusal, *values: int) -> None:
        if holds != ONE and self._found(("holds", holds)) is None:
            self._scopes[-1].made["holds", holds] = holds
            self.add(Require(holds, error, values))

    def require_length(self, register: int) -> None:
        self.require(self.compute("le", register, self.constant(MAX_ELEMENTS)), too_many, register)

    def of(self, value: Size | Expr) -> int:
        found: dict[Symbol, int] = {}

        def size(value: Size) -> int:
            return value.fold(self.constant, symbol, self.compute)

        def symbol(value: Symbol) -> int:
            if value not in found:
                found[value] = expression(value) if isinstance(value, Expr) else self.symbols[value]
            return found[value]

        def expression(value: Expr) -> int:
            match value:
                case Number(constant) if constant.scalar.is_float:
                    return self.constant(constant.value, repr(constant))
                case Number(constant):
                    return self.constant(int(constant.value))
                case Argument(_, name):
                    return self.symbols[name]
                case Index(inner):
                    register = size(inner)
                    # A length that is made from others is no longer than they are.
                    if isinstance(value, Length) and not any(
                        type(s) is Length for s in inner.symbols
                    ):
                        self.require_length(register)
                    return register
                case Load(buffer):
                    return self._read(buffer)
            assert isinstance(value, Apply)
            return self._apply(value, [symbol(arg) for arg in value.args])

        return size(value) if isinstance(value, Size) else symbol(value)

    def _read(self, buffer: Buffer) -> int:
        if (register := self._found(buffer)) is None:
            self._scopes[-1].made[buffer] = register = self.new()
            self.add(Read(register, self.slot_of(buffer), buffer.element))
        return register

    def _apply(self, value: Apply, args: Sequence[int]) -> int:
        match value.function:
            case "cast":
                return self.compute("ne", args[0], ZERO) if value.type is BOOL else args[0]
            case "neg":
                return self.compute("sub", ZERO, args[0])
            case "not":
                return self.compute("xor", args[0], self.constant(1 if value.type is BOOL else -1))
            case "select":
                gap = self.compute("sub", args[1], args[2])
                return self.compute("add", args[2], self.compute("mul", args[0], gap))
        return self.compute(value.function, *args)
