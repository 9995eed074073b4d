"""Write a kernel as text. parser.py reads it back; docs/internals/ir.md gives the grammar."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from vyre.errors import Location
from vyre.ir import ops
from vyre.ir.nodes import Const, Function, Kernel, Op, Region, Value


def place_text(location: Location) -> str:
    return f" @ {json.dumps([location.file, location.line])}"


def to_text(kernel: Kernel) -> str:
    """The text of `kernel` and of the functions that it calls."""
    return to_placed_text(kernel, place_text)


def to_placed_text(kernel: Kernel, place: Callable[[Location], str]) -> str:
    """The same, where `place` writes the source locations."""
    printer = _Printer(place)
    options = [kernel.name, kernel.grid_rank, kernel.workgroup, kernel.checks]
    printer.definition(f"kernel {json.dumps(options)}", kernel.body)
    return "\n".join(printer.lines) + "\n"


class _Printer:
    def __init__(self, place: Callable[[Location], str]) -> None:
        self.place = place
        self.lines: list[str] = []
        self.numbers: dict[Value, int] = {}
        self.functions: dict[Function, int] = {}

    def definition(self, header: str, body: Region) -> None:
        for op in body.walk():
            if op.code is ops.CALL and op.attr not in self.functions:
                number = self.functions[op.attr] = len(self.functions)
                self.definition(f"function {json.dumps([op.attr.name, number])}", op.attr.body)
        self.lines.append(header)
        self.region(body, "")

    def region(self, region: Region, indent: str) -> None:
        self.lines.append(f"{indent}begin {self.define(region.params)}".rstrip())
        for op in region.ops:
            self.lines.append(f"{indent}  {self.operation(op)}")
            for inner in op.regions:
                self.region(inner, indent + "  ")
        self.lines.append(f"{indent}end {self.use(region.yields)}".rstrip())

    def operation(self, op: Op) -> str:
        text = f"{op.code} {self.use(op.args)}".rstrip()
        if op.results:
            text = f"{self.define(op.results)} = {text}"
        if op.attr is not None:
            text += f" ! {json.dumps(self.functions[op.attr] if op.code is ops.CALL else op.attr)}"
        return text + (self.place(op.location) if op.location else "")

    def define(self, values: Sequence[Value]) -> str:
        parts = []
        for value in values:
            self.numbers[value] = len(self.numbers)
            name = f" {json.dumps(value.name)}" if value.name else ""
            parts.append(f"%{self.numbers[value]}: {value.type}{name}")
        return ", ".join(parts)

    def use(self, values: Sequence[Value]) -> str:
        """A value that is not defined shows as %?, so that invalid IR can be looked at too."""
        return ", ".join(
            repr(v) if isinstance(v, Const) else f"%{self.numbers.get(v, '?')}" for v in values
        )
