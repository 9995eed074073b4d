"""The skeleton of a pass: copy a program, with a hook at each operation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from vyre.array import primitives as p
from vyre.array.builder import Builder
from vyre.array.nodes import Op, Program, Region, Value, substituted
from vyre.array.sizes import Size, Symbol

T = TypeVar("T")


class Rewriter(Builder):
    """Override `rewrite` to replace operations; `self[old]` is the new value for an old one."""

    def __init__(self) -> None:
        super().__init__()
        self.mapping: dict[Value, Value] = {}
        self.sizes: dict[Symbol, Size] = {}

    def __getitem__(self, old: Value) -> Value:
        return self.mapping.get(old, old)

    def all(self, old: Sequence[Value]) -> list[Value]:
        return [self[value] for value in old]

    def renamed(self, attr: T) -> T:
        """A size, a type or an attribute, in terms of the new values."""
        return substituted(attr, self.sizes)

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        self.mapping.update(zip(old, new, strict=True))
        self.sizes.update(p.sizes_of(old, new))

    def run(self, program: Program) -> Program:
        """The parameters keep their identity, so callers can key on them across passes."""
        with self.inside(Region(program.params)) as body:
            body.yields = tuple(self.splice(program.body))
        return replace(program, body=body)

    def rewrite(self, op: Op) -> Sequence[Value]:
        """Emit what replaces `op`, and return what replaces its results."""
        args, attr = self.all(op.args), self.renamed(op.attr)
        if op.primitive is p.VIEW:
            return [self.view(args[0], attr)]
        if op.primitive is p.IOTA and not attr.rank:
            return [self.scalar(attr.indices[0])]
        return self.append(op.primitive, args, attr, [self.region(r) for r in op.regions])

    def splice(self, region: Region) -> list[Value]:
        """Rewrite the operations of `region` into the current one, and return its yields."""
        for op in region.ops:
            self.location = op.location
            self.bind(op.results, self.rewrite(op))
        return self.all(region.yields)

    def parameters(self, old: Sequence[Value]) -> tuple[Value, ...]:
        for param in old:
            self.bind([param], [Value(self.renamed(param.type), param.name)])
        return tuple(self.all(old))

    def region(self, old: Region) -> Region:
        location = self.location
        with self.inside(Region(self.parameters(old.params))) as new:
            new.yields = tuple(self.splice(old))
        self.location = location
        return new
