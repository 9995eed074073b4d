"""Read the text that printer.py writes."""

from __future__ import annotations

import json
import math
import re
from typing import Any, cast

from vyre.errors import Location
from vyre.float_mode import in_default_mode
from vyre.ir import ops
from vyre.ir.builder import invalid
from vyre.ir.limits import MAX_NESTING, MAX_OPERATIONS, too_deep, too_many_operations
from vyre.ir.nodes import Const, Function, Kernel, Op, Region, Undefined, Value
from vyre.ir.rules import Mismatch, need
from vyre.ir.types import BOOL, SCALAR_TYPES, ArrayType, ScalarType, Space, Type
from vyre.ir.verifier import verify

_SCALAR = "|".join(SCALAR_TYPES)
_SIZE = r"(?:\?|[0-9]{1,10})"
_ARRAY = rf"(in|out|inout|shared|local)<({_SCALAR});({_SIZE}(?:x{_SIZE})*)>"
_OPERAND = rf"\s*(?:%(\w+)|({_SCALAR})\(([^)]{{1,40}})\))"


@in_default_mode
def parse(text: str) -> Kernel:
    """The verified kernel that `text` describes."""
    if not isinstance(text, str):
        raise invalid(f"expected text, not {type(text).__name__}")
    parser = _Parser(text)
    try:
        kernel = parser.module()
    except Mismatch as mismatch:
        line = parser.line
        column = len(line) - len(line[parser.column :].lstrip())
        place = Location("<ir>", parser.number, column, len(line), line * (len(line) <= 200))
        raise invalid(f"the text {mismatch}", place) from None
    verify(kernel)
    return kernel


class _Parser:
    def __init__(self, text: str) -> None:
        self.lines = enumerate(text.split("\n"), 1)
        self.number, self.line, self.column = 0, "", 0
        self.values: dict[str, Value] = {}
        self.functions: dict[int, Function] = {}
        self.count = 0

    def advance(self) -> bool:
        """Move to the next line that is not blank."""
        need(not self.line[self.column :].strip(), "the line to end here")
        for number, line in self.lines:
            self.number, self.line, self.column = number, line, 0
            if self.line.strip():
                return True
        self.line, self.column = "", 0
        return False

    def take(self, pattern: str) -> re.Match[str] | None:
        match = re.compile(rf"\s*+(?:{pattern})").match(self.line, self.column)
        if match:
            self.column = match.end()
        return match

    def expect(self, pattern: str, what: str) -> re.Match[str]:
        match = self.take(pattern)
        if match is None:
            raise Mismatch(f"needs {what}")
        return match

    def json(self) -> Any:
        self.take("")
        try:
            value, self.column = json.JSONDecoder().raw_decode(self.line, self.column)
        except (ValueError, RecursionError):
            raise Mismatch("needs JSON here") from None
        return tuple(value) if isinstance(value, list) else value

    def record(self, what: str, *types: tuple[type, ...]) -> tuple[Any, ...]:
        fields = self.json()
        need(isinstance(fields, tuple) and len(fields) == len(types), what)
        need(all(type(field) in kinds for field, kinds in zip(fields, types, strict=True)), what)
        return tuple(fields)

    def module(self) -> Kernel:
        while self.advance() and self.take("function"):
            name, number = self.record("[name, number]", (str,), (int,))
            need(number not in self.functions, f"function {number} to be defined once")
            self.functions[number] = Function(name, self.region(0))
        self.expect("kernel", '"function" or "kernel"')
        what = "[name, grid rank, workgroup, checks]"
        name, *options = self.record(what, (str,), (int,), (int, type(None)), (str,))
        kernel = Kernel(name, self.region(0), *options)
        need(not self.advance(), "nothing after the kernel")
        return kernel

    def region(self, depth: int) -> Region:
        if depth > MAX_NESTING:
            raise too_deep()
        need(self.advance() and self.take(r"begin\b"), '"begin"')
        declared = self.declarations()
        region = Region(tuple(Value(type) for _, type, _ in declared))
        self.bind(declared, region.params)
        while self.advance():
            if self.take(r"end\b"):
                region.yields = self.operands()
                return region
            region.ops.append(self.operation(depth))
        raise Mismatch('needs "end"')

    def operation(self, depth: int) -> Op:
        self.count += 1
        if self.count > MAX_OPERATIONS:
            raise too_many_operations()
        declared = self.declarations()
        if declared:
            self.expect("=", '"="')
        name = self.expect(r"(\w+)", "an operation")[1]
        need(name in ops.OPCODES, f"a known operation, not {name!r}")
        code, args = ops.OPCODES[name], self.operands()
        attr = self.json() if self.take("!") else None
        if code is ops.CALL:
            need(type(attr) is int and attr in self.functions, "an earlier function's number")
            attr = self.functions[cast(int, attr)]
        place = Location(*self.record("[file, line]", (str,), (int,))) if self.take("@") else None
        count = {ops.IF: 2, ops.FOR: 1, ops.LOOP: 1}.get(code, 0)
        regions = [self.region(depth + 1) for _ in range(count)]
        op = Op(code, args, [type for _, type, _ in declared], attr, regions, place)
        self.bind(declared, op.results)
        return op

    def declarations(self) -> list[tuple[str, Type, str]]:
        found: list[tuple[str, Type, str]] = []
        while match := self.take("," * bool(found) + r"\s*%(\w+):"):
            found.append((match[1], self.type(), self.json() if self.take('(?=")') else ""))
        return found

    def bind(self, declared: list[tuple[str, Type, str]], values: tuple[Value, ...]) -> None:
        for (label, _, name), value in zip(declared, values, strict=True):
            need(label not in self.values, f"%{label} to be defined once")
            value.name = name
            self.values[label] = value

    def type(self) -> Type:
        if match := self.take(_ARRAY):
            shape = tuple(None if size == "?" else int(size) for size in match[3].split("x"))
            return ArrayType(SCALAR_TYPES[match[2]], shape, cast(Space, match[1]))
        return SCALAR_TYPES[self.expect(rf"({_SCALAR})\b", "a type")[1]]

    def operands(self) -> tuple[Value, ...]:
        found: list[Value] = []
        while match := self.take("," * bool(found) + _OPERAND):
            if match[1]:
                need(match[1] in self.values, f"%{match[1]} to be defined before its use")
                found.append(self.values[match[1]])
            else:
                found.append(_constant(SCALAR_TYPES[match[2]], match[3]))
        return tuple(found)


def _constant(type: ScalarType, text: str) -> Const:
    if text == "?":
        return Undefined(type)
    try:
        if type is BOOL:
            return Const(type, ("False", "True").index(text))
        number = float(text) if type.is_float else int(text)
    except ValueError:
        raise Mismatch(f"needs a {type} constant, not {text!r}") from None
    constant = Const(type, number)
    if type.is_float:
        need("inf" in text or not math.isinf(constant.value), f"a constant that fits {type}")
    else:
        need(constant.value == number, f"a constant that fits {type}")
    return constant
