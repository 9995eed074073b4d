"""Append operations to regions, without repeating one whose result is already in scope."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.faults import Fault
from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import Const, Op, Primitive, Region, Type, Value
from vyre.array.sizes import Shape, SizeLike, size
from vyre.array.views import IndexMap
from vyre.errors import Code, CompileError, Location
from vyre.ir.rules import Mismatch
from vyre.ir.types import BOOL, I64, ScalarType

TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)


def invalid(message: str, location: Location | None = None) -> CompileError:
    fix = "correct the program that produced this IR; docs/internals/lowering.md describes it."
    return CompileError(Code.INVALID_IR, f"invalid array IR: {message}", fix, location)


class Builder:
    """Builds `body`, a region with the given parameters. New operations get `location`."""

    def __init__(self, *params: Value) -> None:
        self.body = self.current = Region(params)
        self.location: Location | None = None
        self._made: ChainMap[Hashable, Op] = ChainMap()

    @contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        """Append to `region` for the length of a `with` block."""
        around = self.current, self._made
        self.current, self._made = region, self._made.new_child()
        try:
            yield region
        finally:
            self.current, self._made = around

    def append(
        self,
        primitive: Primitive,
        args: Sequence[Value],
        attr: Any = None,
        regions: Sequence[Region] = (),
    ) -> tuple[Value, ...]:
        # What `empty` and `copy` make is about to be updated, which is free unless it is shared.
        is_own = regions or primitive in (p.EMPTY, p.LAUNCH, p.ORDERED_REDUCE)
        is_own = is_own or attr is FUNCTIONS["copy"]
        key = (primitive, attr, *args)
        if not is_own and key in self._made:
            return self._made[key].results
        try:
            op = Op(primitive, args, attr, regions, self.location)
        except Mismatch as mismatch:
            types = ", ".join(str(arg.type) for arg in args)
            raise invalid(f"{primitive} of ({types}) {mismatch}", self.location) from None
        self.current.ops.append(op)
        if not is_own:
            self._made[key] = op
        return op.results

    def emit(self, primitive: Primitive, *args: Value, attr: Any = None) -> Value:
        """Append an operation that has one result."""
        (value,) = self.append(primitive, args, attr)
        return value

    def scalar(self, value: SizeLike) -> Value:
        """A size as an i64 scalar."""
        value = size(value)
        if value.constant is not None:
            return Const(I64, value.constant)
        if isinstance(value.atom, Value):
            return value.atom
        return self.emit(p.IOTA, attr=IndexMap((), (value,)))

    def empty(self, element: ScalarType, shape: Shape) -> Value:
        return self.emit(p.EMPTY, attr=Type(element, shape))

    def map(self, name: str, *args: Value) -> Value:
        function = FUNCTIONS[name]
        constants = [arg.data for arg in args if isinstance(arg, Const)]
        # The math library rounds in its own way, so only a device can fold its functions.
        if function.code and len(constants) == len(args):
            element = Op(p.MAP, args, function).result.element
            with np.errstate(all="ignore"):
                return Const(element, function.meaning(*constants).item())
        return self.emit(p.MAP, *args, attr=function)

    def cast(self, value: Value, to: ScalarType) -> Value:
        if value.element is to:
            return value
        if isinstance(value, Const):
            with np.errstate(all="ignore"):
                return Const(
                    to, p.CAST.meaning(None, Op(p.CAST, [value], to), value.data)[0].item()
                )
        return self.emit(p.CAST, value, attr=to)

    def view(self, value: Value, map: IndexMap) -> Value:
        # A scalar is read where it is defined, so that it does not keep its array's version alive.
        if value.rank and (inner := value.made_by(p.VIEW)):
            value, map = inner.args[0], inner.attr.then(map)
        if value.rank and (inner := value.made_by(p.IOTA)):
            map = inner.attr.then(map)
            return self.emit(p.IOTA, attr=map) if map.rank else self.scalar(map.indices[0])
        return value if map.is_identity(value.shape) else self.emit(p.VIEW, value, attr=map)

    def broadcast(self, value: Value, shape: Shape) -> Value:
        return self.view(value, views.broadcast(value.shape, shape))

    def update(self, value: Value, map: IndexMap, new: Value) -> Value:
        return self.emit(p.UPDATE, value, new, attr=map)

    def reduce(self, name: str, value: Value, axes: Sequence[int]) -> Value:
        return self.emit(p.REDUCE, value, attr=p.Fold(FUNCTIONS[name], tuple(axes)))

    def check(self, holds: Value, fault: Fault, *values: Value) -> None:
        if holds != TRUE:
            self.append(p.CHECK, [holds, *values], fault)


def is_view(value: Value, base: Value, map: IndexMap) -> bool:
    """Whether it is written as that view would be, which for a view of a view skips `base`."""
    made = Builder().view(base, map)
    ours, theirs = value.made_by(p.VIEW, p.IOTA), made.op
    if ours is None or theirs is None:
        return isinstance(value, Const) and value == made
    return (ours.primitive, ours.args, ours.attr) == (theirs.primitive, theirs.args, theirs.attr)
