"""Write the chosen terms back into the kernel."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from vyre.analysis.ranges import Ranges
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.optimiser.patterns import Bounds, Operator
from vyre.optimiser.terms import Node, Terms, is_term

if TYPE_CHECKING:
    from vyre.optimiser.saturation import Saturated


class _Rebuilder(Rewriter):
    """A value is computed where it was. If its term needs a leaf out of scope, it is copied."""

    def __init__(self, terms: Terms, graph: Saturated, chosen: Mapping[int, Node]) -> None:
        super().__init__()
        self.terms, self.owners, self.chosen = terms, graph.owners, chosen
        self.facts = graph.facts
        self.dividends: dict[Op, Bounds] = {}
        # The classes that have a value here. Leaving a region removes those that it added.
        self.available: dict[int, Value] = {}

    def note(self, old: Value, new: Value) -> None:
        if old in self.terms.numbers:
            self.available.setdefault(self.owners[self.terms.numbers[old]], new)

    def splice(self, region: Region) -> list[Value]:
        count = len(self.available)
        for param in region.params:
            self.note(param, self[param])
        yields = super().splice(region)
        while len(self.available) > count:
            self.available.popitem()
        return yields

    def value(self, owner: int) -> Value | None:
        pending = [owner]
        while pending:
            head, children = self.chosen[top := pending[-1]]
            if isinstance(head, Const):
                self.available[top] = head
            elif top not in self.available:
                if not isinstance(head, Operator):
                    return None
                if missing := [child for child in children if child not in self.available]:
                    pending += missing
                    continue
                args = [self.available[child] for child in children]
                op = self.append(head.code, args, [head.type])
                self.available[top] = op.result
                if head.code in (ops.FLOORDIV, ops.MOD):
                    self.dividends[op] = self.facts[children[0]].bounds
            pending.pop()
        return self.available[owner]

    def rewrite(self, op: Op) -> Sequence[Value]:
        if is_term(op):
            owner = self.owners[self.terms.numbers[op.result]]
            if owner in self.chosen and (value := self.value(owner)):
                return [value]
        results = super().rewrite(op)
        for old, new in zip(op.results, results, strict=True):
            self.note(old, new)
        if op in self.terms.divisors:
            self.note(self.terms.divisors[op], self[op.args[0]])
        return results


class _Masker(Rewriter):
    """A rewritten dividend may no longer show that it is not negative. A needless mask does."""

    def __init__(self, kernel: Kernel, dividends: Mapping[Op, Bounds]) -> None:
        super().__init__()
        self.ranges, self.dividends = Ranges(kernel), dividends

    def rewrite(self, op: Op) -> Sequence[Value]:
        known = self.dividends.get(op)
        if not (known and self.ranges[op.args[0]].low < 0 <= known.low):
            return super().rewrite(op)
        dividend, divisor = self.all(op.args)
        mask = Const(dividend.scalar, (1 << known.high.bit_length()) - 1)
        return [self.emit(op.code, self.emit(ops.AND, dividend, mask), divisor)]


def _prune(region: Region, used: set[Value]) -> None:
    used.update(region.yields)
    kept = []
    for op in reversed(region.ops):
        if op.code.effect is not Effect.PURE or op.result in used:
            kept.append(op)
            used.update(op.args)
            for inner in op.regions:
                _prune(inner, used)
    region.ops = kept[::-1]


def pruned(fresh: Kernel) -> Kernel:
    """Drop unused pure operations, in place. An unused load stays, because it may fault."""
    _prune(fresh.body, set())
    return fresh


def rebuilt(kernel: Kernel, terms: Terms, graph: Saturated, chosen: Mapping[int, Node]) -> Kernel:
    rebuilder = _Rebuilder(terms, graph, chosen)
    result = rebuilder.run(kernel)
    if rebuilder.dividends:
        result = _Masker(result, rebuilder.dividends).run(result)
    return pruned(result)
