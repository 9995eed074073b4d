"""Choose the values that are stored. Every other one is computed wherever it is read.

One pass from the last operation to the first finds, for each value, the different ways in which
stored values read it. A value that is read in one way, and once for each element, is never stored.
One that would be computed again is stored unless it is cheap.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from vyre.analysis.footprint import footprint
from vyre.array import primitives as p
from vyre.array.nodes import Const, Op, Program, Region, Value, symbols_of
from vyre.array.sizes import Symbol, axis
from vyre.array.versions import versions
from vyre.array.views import IndexMap
from vyre.ir.types import BOOL, I64
from vyre.lower.host import HOST_FUNCTIONS
from vyre.lower.launches import usage
from vyre.lower.plan import Reason
from vyre.lower.search import Search

# Costs are rough instruction counts.
_SLOW = {"copysign": 2, "chain": 3, "div": 6, "sqrt": 6, "floordiv": 12, "mod": 12}
_SLOW |= {"round_f16": 10, "pack_f16": 14, "unpack_f16": 9}
_SLOW |= {"round_bf16": 6, "pack_bf16": 6, "unpack_bf16": 2}
_MATH_COST, _LOOP_COST = 40, 1000
# Bounds on one expression, which keep compile times and the number of arguments in hand.
_MAX_COST, _MAX_DEPTH, _MAX_ARRAYS = 4 * _LOOP_COST, 40, 16
_MAX_USES = 16
# A GPU computes an operand of a product once for each square of the result that needs it.
_MAX_OPERAND_COST = 12


@dataclass
class Fusion:
    stored: set[Value] = field(default_factory=set)
    # The scalars that a size mentions or a branch tests.
    steering: set[Symbol] = field(default_factory=set)
    # For a reduction that takes a scan's elements as they are made, that scan.
    streams: dict[Op, Op] = field(default_factory=dict)
    # The operations that nothing needs, and those that are computed more than once.
    dead: set[Op] = field(default_factory=set)
    recomputed: set[Op] = field(default_factory=set)


class _Use(NamedTuple):
    """One way in which `root`, or else the yields of a region, read a value."""

    root: Op | Region
    # The views, gathers and reductions in between, which decide which element is read.
    # A number tells one of a kernel's loads from its others.
    path: tuple[IndexMap | Op | int, ...] = ()
    repeats: bool = False
    # How many later operations may fault or write an input.
    epoch: int = 0


class _Weight(NamedTuple):
    cost: int = 1
    depth: int = 0
    arrays: frozenset[Value] = frozenset()


def choose_stored(
    program: Program, numbers: set[Value], search: Search, is_gpu: bool = False
) -> Fusion:
    """`numbers` are the inputs that the host has. Once the budget is spent, the rest is stored."""
    chooser = _Chooser(program, numbers, search, is_gpu)
    chooser.weigh(program.body)
    chooser.region(program.body)
    return chooser.fusion


def is_free(op: Op) -> bool:
    """Whether it only says where its elements are."""
    is_copy = op.primitive is p.MAP and op.attr.name == "copy"
    return is_copy or op.primitive in (p.VIEW, p.IOTA, p.EMPTY)


def own_cost(op: Op) -> int:
    if is_free(op):
        return 0
    if op.primitive is p.MAP:
        return _SLOW.get(op.attr.name, 1 if op.attr.code else _MATH_COST)
    if op.primitive is p.LAUNCH:
        # Counting its local arrays keeps those of a fused kernel within every device's limit.
        found = footprint(usage(op).kernel)
        return min(round(found.work / 2) + 1, _LOOP_COST) + found.local_bytes
    return _LOOP_COST if op.primitive in (p.REDUCE, p.CONTRACT, p.SCAN) else 2


def _is_broadcast(map: IndexMap) -> bool:
    mentioned = symbols_of(map.indices)
    return any(n != 1 and axis(k) not in mentioned for k, n in enumerate(map.shape))


_REDUCTIONS = p.REDUCE, p.ORDERED_REDUCE
_FUSIBLE = p.VIEW, p.IOTA, p.EMPTY, p.MAP, p.CAST, p.GATHER, p.REDUCE, p.CONTRACT, p.SCAN, p.LAUNCH


class _Chooser:
    def __init__(self, program: Program, numbers: set[Value], search: Search, is_gpu: bool) -> None:
        self.fusion, self.search, self.is_gpu = Fusion(), search, is_gpu
        self.store_cost = search.store_cost or 0
        self.versions, self.results = versions(program), set(program.results)
        self.uses: defaultdict[Value, dict[_Use, None]] = defaultdict(dict)
        self.weights: dict[Value, _Weight] = {}
        self.epoch = 0
        everything = list(program.body.walk())
        self.readers: defaultdict[Value, dict[Op, None]] = defaultdict(dict)
        for op in everything:
            for arg in op.args:
                self.readers[arg][op] = None
        self.launches = {op: usage(op) for op in everything if op.primitive is p.LAUNCH}
        # The scalars that follow from numbers and loops' indices alone, without any memory.
        self.on_host: set[Value] = numbers | set(program.dimensions)
        self.uniform = set(self.on_host)
        # The host reads these anyway, and then need not wait again for what follows from them.
        self.lengths = symbols_of(tuple(v.type for op in everything for v in op.results))
        # The values that must be in memory, and why.
        self.whole: dict[Value, Reason] = {}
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
            launch = self.launches.get(op)
            if op.primitive not in _FUSIBLE or (launch and not launch.is_map):
                continue
            parts = [self._part(op, k) for k, arg in enumerate(op.args) if type(arg) is not Const]
            weight = _Weight(
                own_cost(op) + sum(part.cost for part in parts),
                1 + max((part.depth for part in parts), default=0),
                frozenset[Value]().union(*(part.arrays for part in parts)),
            )
            if weight.depth > _MAX_DEPTH or len(weight.arrays) > _MAX_ARRAYS:
                continue
            if weight.cost <= _MAX_COST:
                self.weights.update(dict.fromkeys(op.results, weight))
                self._classify(op)

    def _part(self, reader: Op, position: int) -> _Weight:
        """An operand that is sure to be stored costs a load."""
        value, times = reader.args[position], self._loads(reader, position)
        weight = self.weights.get(value, _Weight(1, 0, frozenset([value][: value.rank])))
        is_spread = value.rank < reader.result.rank
        is_spread |= reader.primitive is p.VIEW and _is_broadcast(reader.attr)
        is_shared = weight.cost * max(times - 1, len(self.readers[value]) > 1) > self.store_cost
        cost = 1 if is_spread or is_shared else weight.cost
        return weight._replace(cost=cost * min(times, _MAX_USES))

    def _loads(self, op: Op, position: int) -> int:
        """How often a kernel is taken to read each element of an operand."""
        launch = self.launches.get(op)
        if launch is None or not op.args[position].rank:
            return 1
        loads = launch.loads.get(position, 0)
        if position in launch.own:
            return 1 if launch.is_map else max(loads, 1)
        return max(loads, 2)

    def _classify(self, op: Op) -> None:
        sources = {value for value in op.uses() if not isinstance(value, Const)}
        if op.result.rank or op.primitive not in (p.IOTA, p.MAP, p.CAST):
            return
        if sources <= self.uniform and own_cost(op) < _MATH_COST:
            self.uniform.add(op.result)
        is_known = op.primitive is not p.MAP or op.attr.name in HOST_FUNCTIONS
        types = {value.element for value in (*op.args, op.result)}
        if sources - self.lengths <= self.on_host and is_known and types <= {I64, BOOL}:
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
        has_kernel = op.primitive in (p.LAUNCH, p.ORDERED_REDUCE)
        return usage(op).may_fault if has_kernel else op.primitive.has_effect

    def _settle(self, op: Op) -> list[_Use]:
        """Decide on the operation's results, and return the ways in which it is then evaluated."""
        uses = list(dict.fromkeys(use for each in op.results for use in self.uses.pop(each, ())))
        is_seen = any(v in self.versions or v in self.fusion.steering for v in op.results)
        if op.primitive in _FUSIBLE and not (uses or is_seen or self._may_fault(op)):
            self.fusion.dead.add(op)
            return []
        if op.primitive in _FUSIBLE:
            reason = self._obstacle(op, uses)
            if reason is None:
                self.fusion.recomputed.update([op] if op.result.rank and len(uses) > 1 else [])
                return uses
            readers = (reader for value in op.results for reader in self._consumers(value))
            self.search.refusals += ((op, reader, reason) for reader in readers)
        self.fusion.stored.update(op.results)
        # A step that writes an input must not start before an earlier fault is found.
        writes = not self.versions.keys().isdisjoint(op.results)
        return [_Use(op, epoch=-1 if writes or self._may_fault(op) else self.epoch)]

    def _consumers(self, value: Value) -> Iterator[Op]:
        for reader in self.readers[value]:
            if is_free(reader) and reader.result not in self.fusion.stored:
                yield from self._consumers(reader.result)
            else:
                yield reader

    def _obstacle(self, op: Op, uses: list[_Use]) -> Reason | None:
        if (launch := self.launches.get(op)) and not launch.is_map:
            return launch.obstacle
        value = op.result
        if not self.versions.keys().isdisjoint(op.results):
            return Reason.OUTLIVES
        if value not in self.weights:
            return Reason.DEVICE_LIMIT
        if value in self.on_host:
            return None
        if value in self.fusion.steering:
            return Reason.OTHER_INVOCATION
        if reason := next((self.whole[v] for v in op.results if v in self.whole), None):
            return reason
        if is_free(op):
            return None
        if reason := self.search.spend():
            return reason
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
            is_cheap = cost <= self.store_cost // 2 or (value in self.uniform and cost < _MATH_COST)
            return None if is_cheap else Reason.OTHER_INVOCATION
        is_bounded = len(uses) <= _MAX_USES and not any(use.repeats for use in uses)
        if is_bounded and cost * (len(uses) - 1) <= self.store_cost:
            return None
        if value in self.results:
            return Reason.OUTLIVES
        is_shared = len(self.readers[value]) > 1
        return Reason.OTHER_CONSUMERS if is_shared else Reason.NOT_PROFITABLE

    def _pass_on(self, op: Op, uses: list[_Use]) -> None:
        for position, arg in enumerate(op.args):
            if op.primitive is p.LAUNCH and arg.rank:
                self._pass_to_kernel(op, position, uses)
                continue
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
            elif op.primitive in (p.MAP, p.CAST, p.LAUNCH) or op.regions:
                step = ()
            elif op.primitive is p.GATHER:
                step, repeats = step[position:], repeats or position == 0
            elif op.primitive is p.CONTRACT:
                repeats = not (self.is_gpu and self._is_light(arg))
            for use in uses:
                passed = use._replace(path=use.path + step, repeats=use.repeats or repeats)
                self.uses[arg][passed] = None

    def _is_light(self, value: Value) -> bool:
        """Whether computing it costs little more than loading it would."""
        weight = self.weights.get(value, _Weight())
        return weight.cost <= _MAX_OPERAND_COST and len(weight.arrays) <= 1

    def _pass_to_kernel(self, op: Op, position: int, uses: list[_Use]) -> None:
        launch, arg = self.launches[op], op.args[position]
        if position in launch.overwritten or not uses:
            return
        if launch.is_map and position in launch.own:
            self.uses[arg].update(dict.fromkeys(uses))
            return
        loads = self._loads(op, position)
        if position in op.attr.writes:  # It is computed into the buffer, before the kernel starts.
            loads, origin = 1, arg.op
            if launch.obstacle and origin and origin.primitive in _FUSIBLE:
                self.search.refusals.append((origin, op, launch.obstacle))
        elif position in launch.packed:
            self.whole[arg] = Reason.OTHER_CONSUMERS
        elif not launch.is_map and (reason := self._obstacle_inside(op, arg)):
            self.whole[arg] = reason
        for use, k in product(uses, range(min(loads, _MAX_USES + 1))):
            self.uses[arg][use._replace(path=(*use.path, op, position, k))] = None

    def _obstacle_inside(self, op: Op, arg: Value) -> Reason | None:
        """Why a kernel that is not a map cannot compute an array that it reads."""
        if arg.op is None or is_free(arg.op):
            return None
        if self.launches[op].is_collective:
            return Reason.BARRIER_OR_ATOMIC
        weights = (self.weights.get(x, _Weight(arrays=frozenset([x]))) for x in op.args if x.rank)
        arrays = frozenset[Value]().union(*(weight.arrays for weight in weights))
        return Reason.DEVICE_LIMIT if len(arrays) > _MAX_ARRAYS else None


def _sizes_in(op: Op) -> tuple[object, ...]:
    values = (*op.results, *(v for region in op.regions for v in region.params + region.yields))
    return op.attr, *(value.type for value in values)
