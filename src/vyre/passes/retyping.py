"""The skeleton of a pass that replaces every value of some types by one or more of others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import islice

from vyre.analysis.ranges import Ranges
from vyre.ir.nodes import Const, Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect
from vyre.ir.types import ScalarType, Type
from vyre.passes.formulas import FormulaRewriter


class Retyper(FormulaRewriter):
    """Control flow is handled here. Otherwise only arithmetic may touch the `replaced` types."""

    replaced: Mapping[Type, Sequence[ScalarType]]

    def run(self, kernel: Kernel) -> Kernel:
        if not any(map(self._is_affected, kernel.body.walk())):
            return kernel
        self.ranges = Ranges(kernel)
        self._parts: dict[Value, Sequence[Value]] = {}
        return super().run(kernel)

    def split(self, constant: Const) -> Sequence[Value]:
        raise NotImplementedError

    def lower(self, op: Op) -> Sequence[Value]:
        """Emit arithmetic that has an operand or result of a replaced type."""
        raise NotImplementedError

    def parts(self, old: Value) -> Sequence[Value]:
        if old.type not in self.replaced:
            return [self[old]]
        if isinstance(old, Undefined):
            return [Undefined(type) for type in self.replaced[old.type]]
        return self.split(old) if isinstance(old, Const) else self._parts[old]

    def all(self, old: Sequence[Value]) -> list[Value]:
        return [part for value in old for part in self.parts(value)]

    def bind(self, old: Sequence[Value], new: Sequence[Value]) -> None:
        remaining = iter(new)
        for value in old:
            if value.type in self.replaced:
                self._parts[value] = list(islice(remaining, len(self.replaced[value.type])))
            else:
                self.mapping[value] = next(remaining)

    def types(self, old: Sequence[Value]) -> list[Type]:
        return [type for value in old for type in self.replaced.get(value.type, [value.type])]

    def region(self, old: Region) -> Region:
        params = tuple(map(Value, self.types(old.params)))
        self.bind(old.params, params)
        new = super().region(Region((), old.ops, old.yields))
        new.params = params
        return new

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code.effect is Effect.CONTROL:
            regions = [self.region(region) for region in op.regions]
            types = self.types(op.results)
            return self.append(op.code, self.all(op.args), types, op.attr, regions).results
        if not self._is_affected(op):
            return self.copy(op)
        assert op.code.meaning, f"{op.code} should have been lowered already"
        return self.lower(op)

    def _is_affected(self, op: Op) -> bool:
        return any(value.type in self.replaced for value in (*op.args, *op.results))
