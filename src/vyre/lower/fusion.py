"""Choose the values that are stored. Every other one is computed wherever it is read.

One pass from the last operation to the first finds, for each value, the different ways in which
stored values read it. A value that is read in one way, and once for each element, is never stored.
One that would be computed again is stored unless it is cheap.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from vyre.analysis.footprint import footprint
from vyre.array import primitives as p
from vyre.array.nodes import Const, Op, Program, Region, Value, symbols_of
from vyre.array.sizes import Symbol, axis
from vyre.array.versions import versions
from vyre.array.views import IndexMap
from vyre.ir.types import BOOL, I64
from vyre.lower.host import HOST_FUNCTIONS
from vyre.lower.plan import Reason
from vyre.lower.pointwise import Pointwise, may_fault, pointwise, spliceable

# Costs are rough instruction counts.
_SLOW = {"div": 6, "sqrt": 6, "floordiv": 12, "mod": 12}
_MATH_COST, _LOOP_COST = 40, 1000
# What storing an element and loading it again is worth.
_STORE_COST = 10
# Bounds on one expression, which keep compile times and the number of arguments in hand.
_MAX_COST, _MAX_DEPTH, _MAX_ARRAYS = 4 * _LOOP_COST, 40, 16
_MAX_USES = 16


@dataclass
class Fusion:
    stored: set[Value] = field(default_factory=set)
    # The scalars that a size mentions or a branch tests.
    steering: set[Symbol] = field(default_factory=set)
    # For a reduction that takes a scan's elements as they are made, that scan.
    streams: dict[Op, Op] = field(default_factory=dict)
    # An operation whose result is stored, one that reads it, and why they are apart.
    refusals: list[tuple[Op, Op, Reason]] = field(default_factory=list)
    work: int = 0


class _Use(NamedTuple):
    """One way in which `root`, or else the yields of a region, read a value."""

    root: Op | Region
    # The views, gathers and reductions in between, which decide which element is read.
    path: tuple[IndexMap | Op, ...] = ()
    repeats: bool = False
    # How many later operations may fault or write an input.
    epoch: int = 0


class _Weight(NamedTuple):
    cost: int = 1
    depth: int = 0
    arrays: frozenset[Value] = frozenset()


def choose_stored(program: Program, numbers: set[Value], work: int) -> Fusion:
    """`numbers` are the inputs that the host has. After `work` choices, the rest is stored."""
    chooser = _Chooser(program, numbers, work)
    chooser.weigh(program.body)
    chooser.region(program.body)
    chooser.fusion.refusals.reverse()
    return chooser.fusion


def is_free(op: Op) -> bool:
    """Whether it only says where its elements are."""
    is_copy = op.primitive is p.MAP and op.attr.name == "copy"
    return is_copy or op.primitive in (p.VIEW, p.IOTA, p.EMPTY)


def _own_cost(op: Op) -> int:
    if is_free(op):
        return 0
    if op.primitive is p.MAP:
        return _SLOW.get(op.attr.name, 1) if op.attr.code else _MATH_COST
    if op.primitive is p.LAUNCH:
        return round(footprint(op.attr.kernel).work / 2) + 1
    return _LOOP_COST if op.primitive in (p.REDUCE, p.CONTRACT, p.SCAN) else 2


def _is_broadcast(map: IndexMap) -> bool:
    mentioned = symbols_of(map.indices)
    return any(n != 1 and axis(k) not in mentioned for k, n in enumerate(map.shape))


def _has_whole_rows(value: Value) -> bool:
    """Whether its last axis follows that of the array which it shows, as lanes like it to."""
    view = value.made_by(p.VIEW)
    if view is None or not view.attr.indices or value.shape[-1] == 1:
        return True
    slope, rest = view.attr.indices[-1].split(last := axis(value.rank - 1))
    return slope == 1 and last not in symbols_of((rest, view.attr.indices[:-1]))


_REDUCTIONS = p.REDUCE, p.ORDERED_REDUCE
_FUSIBLE = p.VIEW, p.IOTA, p.EMPTY, p.MAP, p.CAST, p.GATHER, p.REDUCE, p.CONTRACT, p.SCAN, p.LAUNCH


class _Chooser:
    def __init__(self, program: Program, numbers: set[Value], work: int) -> None:
        self.fusion = Fusion()
        self.allowance = work
        self.versions = versions(program)
        self.uses: defaultdict[Value, dict[_Use, None]] = defaultdict(dict)
        self.weights: dict[Value, _Weight] = {}
        self.epoch = 0
        everything = list(program.body.walk())
        self.readers: defaultdict[Value, dict[Op, None]] = defaultdict(dict)
        for op in everything:
            for arg in op.args:
                self.readers[arg][op] = None
        self.launches = {op: pointwise(op) for op in everything if op.primitive is p.LAUNCH}
        # The scalars that follow from numbers and loops' indices alone, without any memory.
        self.on_host: set[Value] = numbers | set(program.dimensions)
        self.uniform = set(self.on_host)
        # The values that must be in memory.
        self.whole: set[Value] = set()
        self.fusion.steering = {s for op in everything for s in symbols_of(_sizes_in(op))}
        self.fusion.steering.update(symbols_of(tuple(each.type for each in program.params)))
        self.fusion.steering.update(op.args[0] for op in everything if op.primitive is p.COND)

    def weigh(self, region: Region) -> None:
        """Estimate each value's expression, and cut those that would be too large."""
        for op in region.ops:
            if op.primitive in (p.FOR, p.WHILE):
                self.on_host.add(op.body.params[0])
                self.uniform.add(op.body.params[0])
            for inner in op.regions:
                self.weigh(inner)
            if op.primitive not in _FUSIBLE or len(op.results) != 1:
                continue
            parts = [self._part(arg, op) for arg in op.args if not isinstance(arg, Const)]
            weight = _Weight(
                _own_cost(op) + sum(part.cost for part in parts),
                1 + max((part.depth for part in parts), default=0),
                frozenset[Value]().union(*(part.arrays for part in parts)),
            )
            if weight.depth > _MAX_DEPTH or len(weight.arrays) > _MAX_ARRAYS:
                continue
            if weight.cost <= _MAX_COST:
                self.weights[op.result] = weight
                self._classify(op)

    def _part(self, value: Value, reader: Op) -> _Weight:
        """An operand that is sure to be stored costs a load."""
        weight = self.weights.get(value, _Weight(1, 0, frozenset([value][: value.rank])))
        is_spread = value.rank < reader.result.rank
        is_spread |= reader.primitive is p.VIEW and _is_broadcast(reader.attr)
        is_shared = len(self.readers[value]) > 1 and weight.cost > _STORE_COST
        return weight._replace(cost=1) if is_spread or is_shared else weight

    def _classify(self, op: Op) -> None:
        sources = {value for value in op.uses() if not isinstance(value, Const)}
        if op.result.rank or op.primitive not in (p.IOTA, p.MAP, p.CAST):
            return
        if sources <= self.uniform and _own_cost(op) < _MATH_COST:
            self.uniform.add(op.result)
        is_known = op.primitive is not p.MAP or op.attr.name in HOST_FUNCTIONS
        types = {value.element for value in (*op.args, op.result)}
        if sources <= self.on_host and is_known and types <= {I64, BOOL}:
            self.on_host.add(op.result)

    def region(self, region: Region) -> None:
        self.epoch += 1
        for value in region.yields:
            self.uses[value][_Use(region, epoch=self.epoch)] = None
        for op in reversed(region.ops):
            uses = self._settle(op)
            for inner in op.regions:
                self.region(inner)
            if op.primitive in (p.FOR, p.WHILE):
                for value in op.body.free_values():
                    self.uses[value] = {u._replace(repeats=True): None for u in self.uses[value]}
            self._pass_on(op, uses)
            if op.regions or self._may_fault(op) or not self.versions.keys().isdisjoint(op.results):
                self.epoch += 1

    def _may_fault(self, op: Op) -> bool:
        if isinstance(launch := self.launches.get(op), Pointwise):
            return may_fault(launch.kernel, launch.whole)
        if op.primitive is p.ORDERED_REDUCE:
            return may_fault(spliceable(op.attr), ())
        return op.primitive.has_effect

    def _settle(self, op: Op) -> list[_Use]:
        """Decide on the operation's results, and return the ways in which it is then evaluated."""
        uses = [use for result in op.results for use in self.uses.pop(result, ())]
        if op.primitive in _FUSIBLE:
            reason = self._obstacle(op, uses)
            if reason is None:
                return uses
            readers = (reader for value in op.results for reader in self.readers[value])
            if not is_free(op) and (reader := next(readers, None)):
                self.fusion.refusals.append((op, reader, reason))
        self.fusion.stored.update(op.results)
        # A step that writes an input must not start before an earlier fault is found.
        writes = not self.versions.keys().isdisjoint(op.results)
        return [_Use(op, epoch=-1 if writes or self._may_fault(op) else self.epoch)]

    def _obstacle(self, op: Op, uses: list[_Use]) -> Reason | None:
        if isinstance(reason := self.launches.get(op), Reason):
            return reason
        if len(op.results) != 1:
            return Reason.OTHER_CONSUMERS
        value = op.result
        if value in self.versions:
            return Reason.OUTLIVES
        if value not in self.weights:
            return Reason.DEVICE_LIMIT
        if value in self.on_host:
            return None
        if value in self.whole or value in self.fusion.steering:
            return Reason.OTHER_INVOCATION
        if is_free(op):
            return None
        if self.fusion.work >= self.allowance:
            return Reason.BUDGET
        self.fusion.work += 1
        is_once = len(uses) == 1 and not uses[0].repeats
        if self._may_fault(op) and not (is_once and self._covers(uses[0])):
            return Reason.FAULT_ORDER
        if op.primitive in (p.REDUCE, p.CONTRACT, p.SCAN):
            return self._obstacle_to_loop(op, uses)
        return None if is_once else self._obstacle_to_repeating(value, uses)

    def _covers(self, use: _Use) -> bool:
        """Whether it reads every element, before anything else can fault or be seen."""
        folds = (isinstance(step, Op) and step.primitive in _REDUCTIONS for step in use.path)
        return use.epoch == self.epoch and all(folds)

    def _obstacle_to_loop(self, op: Op, uses: list[_Use]) -> Reason | None:
        if len(uses) > 1:
            return Reason.OTHER_CONSUMERS
        if not uses:
            return None
        _, path, repeats, _ = uses[0]
        if op.primitive is not p.SCAN:
            return Reason.OTHER_INVOCATION if path or repeats else None
        reader = path[0] if len(path) == 1 and not repeats and op.result.rank == 1 else None
        if not isinstance(reader, Op) or reader.primitive is not p.REDUCE:
            return Reason.OTHER_INVOCATION
        if self.fusion.streams.setdefault(reader, op) is not op:
            return Reason.DIFFERENT_GRID
        self.fusion.stored.add(reader.result)
        return None

    def _obstacle_to_repeating(self, value: Value, uses: list[_Use]) -> Reason | None:
        cost = self.weights[value].cost
        if not value.rank:
            # A compiler moves what follows from numbers alone out of its loops.
            is_cheap = cost <= _STORE_COST // 2 or (value in self.uniform and cost < _MATH_COST)
            return None if is_cheap else Reason.OTHER_INVOCATION
        if any(use.repeats for use in uses) or len(uses) > _MAX_USES:
            return Reason.NOT_PROFITABLE
        return None if cost * (len(uses) - 1) <= _STORE_COST else Reason.OTHER_CONSUMERS

    def _pass_on(self, op: Op, uses: list[_Use]) -> None:
        launch = self.launches.get(op)
        for position, arg in enumerate(op.args):
            step: tuple[IndexMap | Op, ...] = (op,)
            repeats = not arg.rank and any(value.rank for value in (*op.args, *op.results))
            if op.primitive is p.ORDERED_REDUCE:
                repeats = False
            elif op.primitive is p.VIEW:
                step, repeats = (op.attr,), _is_broadcast(op.attr)
            elif op.primitive is p.UPDATE:
                if position == 0 and op.attr.is_identity(arg.shape):
                    continue
                step, repeats = step[position:], bool(position and op.attr.rank > arg.rank)
            elif op.primitive in (p.MAP, p.CAST) or op.regions:
                step = ()
            elif op.primitive is p.GATHER:
                step, repeats = step[position:], repeats or position == 0
            elif op.primitive is p.LAUNCH:
                if isinstance(launch, Pointwise) and position in launch.overwritten:
                    continue
                if arg.rank and not (isinstance(launch, Pointwise) and position in launch.own):
                    self.whole.add(arg)
                step = ()
            elif op.primitive is p.CONTRACT:
                repeats = True
                if position == 1 and op.result.shape[-2] != 1 and not _has_whole_rows(arg):
                    self.whole.add(arg)
            for use in uses:
                passed = use._replace(path=use.path + step, repeats=use.repeats or repeats)
                self.uses[arg][passed] = None


def _sizes_in(op: Op) -> tuple[object, ...]:
    values = (*op.results, *(v for region in op.regions for v in region.params + region.yields))
    return op.attr, *(value.type for value in values)
