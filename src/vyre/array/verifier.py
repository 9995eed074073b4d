"""Check what making an operation cannot: scopes, and the program's interface."""

from __future__ import annotations

from collections.abc import Iterable

from vyre.array import primitives as p
from vyre.array.builder import invalid
from vyre.array.nodes import Const, Program, Region, Type, Value, symbols_of
from vyre.array.sizes import Symbol
from vyre.array.versions import versions
from vyre.errors import Location
from vyre.ir.types import I64


def verify(program: Program) -> None:
    """Raise a CompileError if `program` is not valid."""
    scope: set[Symbol] = set(program.dimensions)
    defined = set(scope)

    def use(values: Iterable[Value], sizes: object, place: Location | None) -> None:
        symbols = symbols_of(sizes)
        for used in (*values, *symbols):
            if used not in scope and not isinstance(used, Const):
                raise invalid(f"{used} is not in scope", place)
        for symbol in symbols:
            if not isinstance(symbol, Value) or symbol.type != Type(I64) or symbol.made_by(p.IOTA):
                raise invalid(f"{symbol} cannot be part of a size", place)

    def define(values: tuple[Value, ...], place: Location | None) -> None:
        for value in values:
            if value in defined or isinstance(value, Const):
                raise invalid(f"{value} is defined twice", place)
            defined.add(value)
            scope.add(value)
        use((), tuple(value.type for value in values), place)

    def visit(region: Region, place: Location | None) -> None:
        define(region.params, place)
        if region is program.body:
            use((), program.requires, place)
        for op in region.ops:
            if op.regions and op.primitive not in (p.COND, p.FOR, p.WHILE):
                raise invalid(f"{op.primitive} takes no regions", op.location)
            if op.primitive is p.FOR and op.attr is None:
                raise invalid("for needs a count", op.location)
            use(op.args, None if op.primitive is p.COND else op.attr, op.location)
            for inner in op.regions:
                visit(inner, op.location)
            define(op.results, op.location)
        use(region.yields, None, place)
        scope.difference_update(region.params, *(op.results for op in region.ops))

    visit(program.body, None)
    writes = set(program.writes) & set(range(len(program.params)))
    if not len(program.writes) == len(writes) <= len(program.body.yields):
        raise invalid("each input that is written needs one last version")
    if any(param.type != last.type for param, last in program.written.items()):
        raise invalid("the last version of an input must have its type")
    versions(program)
