"""Which values have a derivative: the floats on a path from an input to a result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from vyre.array import primitives as p
from vyre.array.nodes import Const, Op, Region, Value
from vyre.autodiff import partials
from vyre.autodiff.lockstep_slicing import dependences
from vyre.autodiff.marks import CUSTOM, FOLLOW, inputs_of, no_derivative
from vyre.errors import Code, CompileError


class _Edge(NamedTuple):
    source: Value
    target: Value
    is_smooth: bool  # Whether a derivative passes along it.
    is_steep: bool = False  # Whether that may be multiplied by an infinity or a NaN.


def _edges(op: Op) -> Iterator[_Edge]:
    if op.primitive is p.MAP:
        for k, arg in enumerate(op.args):
            is_smooth = op.result.element.is_float and partials.depends_on(op, k)
            if is_smooth or op.attr is not FOLLOW:
                yield _Edge(arg, op.result, is_smooth, is_smooth and partials.is_steep(op, k))
        return
    pairs: list[tuple[Value, Value]] = []
    if op.primitive is p.COND:
        pairs += ((op.args[0], result) for result in op.results)
        pairs += (pair for arm in op.regions for pair in zip(arm.yields, op.results, strict=True))
    elif op.regions:
        params = op.body.params[1:]
        for sources, targets in (op.args, params), (op.body.yields, params), (params, op.results):
            pairs += zip(sources, targets, strict=True)
    else:
        sources = inputs_of(op) if op.primitive is CUSTOM else op.args
        pairs += ((arg, result) for arg in sources for result in op.results)
    is_steep = op.primitive in (p.CONTRACT, p.LAUNCH, p.ORDERED_REDUCE, CUSTOM) or is_product(op)
    for source, target in pairs:
        is_smooth = source.element.is_float and target.element.is_float
        yield _Edge(source, target, is_smooth, is_smooth and is_steep)


def is_product(op: Op) -> bool:
    return combiner(op) == "mul"


def combiner(op: Op) -> str | None:
    is_fold = op.primitive in (p.REDUCE, p.SCAN, p.SCATTER) and op.attr.combine
    return str(op.attr.combine.name) if is_fold else None


def _reached(starts: Iterable[Value], steps: Mapping[Value, Sequence[Value]]) -> set[Value]:
    found, pending = set(), list(starts)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += steps.get(value, ())
    return found


def _graph(pairs: Iterable[tuple[Value, Value]]) -> dict[Value, list[Value]]:
    steps = defaultdict(list)
    for start, end in pairs:
        steps[start].append(end)
    return steps


class Activity:
    """Of a region's yields, with respect to its parameters.

    Of the active values, those `after_steep` lie beyond a factor that may not be finite, as seen
    from the parameters. Those `before_steep` have such a factor still ahead of them.
    """

    def __init__(self, region: Region, results: Sequence[Value]) -> None:
        self.region = region
        self._edges = [
            edge for op in region.walk() for edge in _edges(op) if type(edge.source) is not Const
        ]
        smooth = [edge for edge in self._edges if edge.is_smooth]
        onward = _graph((edge.source, edge.target) for edge in smooth)
        self._back = _graph((edge.target, edge.source) for edge in smooth)
        self._results, self._varied = results, _reached(region.params, onward)
        self.active = self._varied & _reached(results, self._back)
        steep = [e for e in smooth if e.is_steep and {e.source, e.target} <= self.active]
        self.after_steep = _reached((edge.target for edge in steep), onward)
        self.before_steep = _reached((edge.source for edge in steep), self._back)

    def __contains__(self, item: Value | Op) -> bool:
        return not self.active.isdisjoint(item.results if isinstance(item, Op) else [item])

    def check(self) -> None:
        """Refuse a path that no derivative would follow, and whose slope need not be zero."""
        relevant = _reached(self._results, _graph((e.target, e.source) for e in self._edges))
        for op in self.region.walk():
            if op.primitive is CUSTOM and not relevant.isdisjoint(op.results):
                self._check_rule(op)
            elif not self._varied.isdisjoint(op.args):
                self._check_bits(op, relevant)

    def _check_bits(self, op: Op, relevant: set[Value]) -> None:
        """An integer result may hold the bits of a float."""
        hiding = [k for k, x in enumerate(op.results) if x in relevant and not x.element.is_float]
        if hiding and op.primitive is p.LAUNCH:
            params, writes = op.attr.kernel.params, op.attr.writes
            varied = (param for param, x in zip(params, op.args, strict=True) if x in self._varied)
            dependences(op.attr.kernel).slice(varied, (params[writes[k]] for k in hiding))
        elif op.primitive is p.MAP and op.result in relevant and not partials.has_partials(op):
            raise no_derivative("taking the bits of a float", op.location)

    def _check_rule(self, op: Op) -> None:
        if op in self and op.attr.pull_back is None:
            raise no_derivative(op.attr.refusal, op.location)
        around = {**self._back, **dict.fromkeys(inputs_of(op), ())}
        if not _reached(op.args[: op.attr.results], around).isdisjoint(self.region.params):
            message = "a function with a custom gradient uses a differentiated value from outside"
            fix = "pass that value as an argument, and return its gradient too."
            raise CompileError(Code.NO_DERIVATIVE, message, fix, op.location)
