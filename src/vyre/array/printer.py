"""Write a program as text. Programs that differ only in their source lines have the same text."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable

from vyre.array import primitives as p
from vyre.array.faults import Fault
from vyre.array.nodes import Const, Op, Program, Region, Type, Value
from vyre.array.sizes import Size, Symbol
from vyre.array.views import IndexMap
from vyre.errors import Location
from vyre.ir.nodes import Kernel
from vyre.ir.printer import to_placed_text


def to_text(program: Program) -> str:
    return _text(program, _Printer())


def exact_text(program: Program, identify: Callable[[Kernel], str]) -> str:
    """Also has all that `to_text` leaves out, and is the same in every process."""
    printer = _Exact(identify)
    text = _text(program, printer)
    # The order in which values were made decides how lowering writes new sizes.
    order = [printer.names[value] for value in sorted(printer.names, key=lambda each: each.key)]
    return f"{program.name!r}\n{text}{list(printer.places)}{order}"


def _text(program: Program, printer: _Printer) -> str:
    printer.lines.append(f"program {program.name}({printer.define(program.params)})")
    printer.lines += [f"  requires {printer.show(size)} >= 0" for size in program.requires]
    printer.operations(program.body, "  ")
    for param, last in program.written.items():
        printer.lines.append(f"  write {printer.name(param)} = {printer.name(last)}")
    printer.lines.append(f"  return {printer.show(program.results)}".rstrip())
    return "\n".join(printer.lines) + "\n"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Symbol, str] = {}
        self.taken: Counter[str] = Counter()

    def name(self, symbol: Symbol) -> str:
        if isinstance(symbol, Const) or not isinstance(symbol, Value):
            return repr(symbol)
        if symbol not in self.names:
            stem = symbol.name if symbol.name.replace(".", "_").isidentifier() else ""
            count = self.taken[stem]
            self.taken[stem] += 1
            self.names[symbol] = "%" + (f"{stem}{chr(39) * count}" if stem else str(count))
        return self.names[symbol]

    def define(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self.show(value.type)}" for value in values)

    def show(self, item: object) -> str:
        match item:
            case Symbol():
                return self.name(item)
            case Size():
                return item.text(self.name)
            case Type():
                return f"{item.element}[{self.show(item.shape)}]" if item.shape else repr(item)
            case IndexMap():
                return f"[{self.show(item.shape)}] -> [{self.show(item.indices)}]"
            case p.Fold():
                return f"{item.combine} over {list(item.axes)}"
            case p.Scatter():
                return f"{item.combine or 'set'}{' unique' * item.is_unique}"
            case p.Literal():
                return str(item.array.tolist()) if item.array.size <= 16 else _digest(item.data)
            case p.Launch():
                return f"{self.show(item.kernel)} [{self.show(item.grid)}]"
            case Kernel():
                return f"{item.name!r} {_digest(to_placed_text(item, lambda _: '').encode())}"
            case Fault():
                return f"{item.kind} {item.message!r}"
            case tuple():
                return ", ".join(map(self.show, item))
        return str(item)

    def operations(self, region: Region, indent: str) -> None:
        for op in region.ops:
            self.lines.append(indent + self.operation(op))
            for inner in op.regions:
                self.lines.append(f"{indent}  begin {self.define(inner.params)}".rstrip())
                self.operations(inner, indent + "    ")
                self.lines.append(f"{indent}  end {self.show(inner.yields)}".rstrip())

    def operation(self, op: Op) -> str:
        text = f"{self.define(op.results)} = " if op.results else ""
        text += f"{op.attr if op.primitive is p.MAP else op.primitive} {self.show(op.args)}"
        if op.attr is None or op.primitive in (p.MAP, p.CAST, p.EMPTY, p.COND):
            return text.rstrip()
        return f"{text.rstrip()} ! {self.show(op.attr)}"


class _Exact(_Printer):
    def __init__(self, identify: Callable[[Kernel], str]) -> None:
        super().__init__()
        self.identify = identify
        self.places: dict[Location | None, int] = {}

    def name(self, symbol: Symbol) -> str:
        if isinstance(symbol, Const) or not isinstance(symbol, Value):
            return repr(symbol)
        if symbol not in self.names:
            self.names[symbol] = f"%{len(self.names)}{symbol.name!r}"
        return self.names[symbol]

    def show(self, item: object) -> str:
        match item:
            case p.Literal():
                return f"{item.element}{item.shape} {_digest(item.data)}"
            case Kernel():
                return self.identify(item)
            case Fault() | p.Fold() | p.Scatter():
                return repr(item)
        return super().show(item)

    def operation(self, op: Op) -> str:
        return f"{super().operation(op)} @{self.places.setdefault(op.location, len(self.places))}"
