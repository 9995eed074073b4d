"""Append operations to regions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vyre.errors import Code, CompileError, Location
from vyre.ir import ops
from vyre.ir.nodes import Function, Op, Region, Value
from vyre.ir.ops import OPCODES, OpCode
from vyre.ir.rules import Mismatch
from vyre.ir.types import ScalarType, Type


def invalid(message: str, location: Location | None = None) -> CompileError:
    fix = "correct the program that produced this IR; docs/internals/ir.md describes it."
    return CompileError(Code.INVALID_IR, f"invalid IR: {message}", fix, location)


class Builder:
    """Builds `body`, a region with the given parameters. New operations get `location`."""

    def __init__(self, *params: Value) -> None:
        self.body = Region(params)
        self.location: Location | None = None
        self._open = [self.body]

    @property
    def current(self) -> Region:
        return self._open[-1]

    @property
    def depth(self) -> int:
        return len(self._open) - 1

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        """Append to `region` for the length of a `with` block."""
        self._open.append(region)
        try:
            yield region
        finally:
            self._open.pop()

    def append(
        self,
        code: OpCode,
        args: Sequence[Value],
        result_types: Sequence[Type] = (),
        attr: Any = None,
        regions: Sequence[Region] = (),
    ) -> Op:
        """Append an operation as given, unchecked."""
        op = Op(code, args, result_types, attr, regions, self.location)
        self._open[-1].ops.append(op)
        return op

    def emit(
        self, code: OpCode | str, *args: Value, attr: Any = None, type: Type | None = None
    ) -> Value:
        """Append an operation that has one result. `type` is for those that cannot infer it."""
        op = self._checked(code, args, attr, type)
        if not op.results:
            raise invalid(f"{code} has no result; append it with `do`", self.location)
        return op.result

    def do(self, code: OpCode | str, *args: Value, attr: Any = None) -> None:
        """Append an operation for its effect."""
        self._checked(code, args, attr, None)

    def cast(self, value: Value, to: ScalarType) -> Value:
        return value if value.type is to else self.emit(ops.CAST, value, type=to)

    def if_(self, condition: Value, then: Region, otherwise: Region) -> tuple[Value, ...]:
        """Append a branch, and return what the chosen region yields."""
        types = [value.type for value in then.yields]
        return self.append(ops.IF, [condition], types, None, [then, otherwise]).results

    def for_(
        self, start: Value, stop: Value, step: Value, initial: Sequence[Value], body: Region
    ) -> tuple[Value, ...]:
        """Append a counted loop, and return the last of the values that `body` carries."""
        types = [value.type for value in initial]
        return self.append(ops.FOR, [start, stop, step, *initial], types, None, [body]).results

    def loop(self, initial: Sequence[Value], body: Region) -> tuple[Value, ...]:
        """Append a loop that only an `exit` in `body` ends, and return that exit's values."""
        types = [value.type for value in initial]
        return self.append(ops.LOOP, initial, types, None, [body]).results

    def call(self, function: Function, *args: Value) -> tuple[Value, ...]:
        """Append a call, and return what the function yields."""
        types = [value.type for value in function.body.yields]
        return self.append(ops.CALL, args, types, function).results

    def _checked(self, code: OpCode | str, args: Sequence[Value], attr: Any, to: Type | None) -> Op:
        if isinstance(code, str):
            if code not in OPCODES:
                raise invalid(f"there is no operation {code!r}", self.location)
            code = OPCODES[code]
        if not all(isinstance(arg, Value) for arg in args):
            raise invalid(f"{code} needs values; write a number as a Const", self.location)
        try:
            result = code.rule([arg.type for arg in args], attr, to)
        except Mismatch as mismatch:
            raise invalid(f"{code} {mismatch}", self.location) from None
        return self.append(code, args, [result] if result else [], attr)
