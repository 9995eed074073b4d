"""Choose how many lanes a kernel gets, and which of its loops run one lane at a time.

Costs are rough instruction counts. Vectors win on arithmetic and on consecutive memory; they lose
where each lane has its own address, and where lanes idle because their loops differ in length.
A loop along rows may avoid both in the ways that `walks.py` finds.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from vyre.analysis.effects import constant_range, is_slow
from vyre.analysis.induction import Induction, walk_of
from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.devices.cpu.patterns import Pattern, classify, known_strides
from vyre.devices.cpu.shuffles import known_lanes
from vyre.devices.cpu.target import Target
from vyre.devices.cpu.walks import Strip, Tiling, strip_of, tiles_of
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.types import BOOL, I32
from vyre.passes.loop_checks import LEAST, RARE, is_quiet_check

_MAX_WIDTH = 32
_UNKNOWN_TRIPS = 32
# What a scalar branch on data costs, as it is mispredicted now and then.
_MISPREDICTION = 6
_BYTES_PER_FUEL = 10  # From the second cache.
_GATHER = 3.5  # For each lane.
# Two hardware vectors hide latency. Past this size there is enough else to do meanwhile.
_LARGE_KERNEL = 600
_SMALL_KERNEL = 50
_LIGHT_LOOP = 14
# A scalar loop up to this size is written out for so many lanes, which overlap their waiting.
_MAX_ABREAST_LOOP = 20
_ABREAST = 4
_TINY_LOOP = 8  # It gets twice as many.
_ABREAST_COST = 0.6
_TRANSPOSITION = 5  # For each vector that enters or leaves a tile.
_TILED_ROWS = 8  # More rows at once are slower to fetch from memory.
# With so many operations for each tile, 512-bit vectors gain more than their extra rows cost.
_HEAVY_TILE = 16
_LINK = 5  # For an operation that waits for the same one of the iteration before.
_STRIP_COST = 0.7  # The most, beside scalar code, at which strips are worth compiling.
# The length that is assumed for a row, of which strips leave the end to scalar code. Rows that
# differ in length, as a graph's do, are mostly short.
_ROW, _UNEVEN_ROW = 128, 16
# Where 512-bit instructions lower the clock, they have to save so much for each invocation, and
# such a share of its cost.
_WIDE_SAVING, _WIDE_SHARE = 1.5, 0.3


@dataclass(frozen=True)
class Schedule:
    width: int
    lane_bits: int
    serial: Mapping[Op, int]  # The loops that run as scalar code, and for how many lanes at once.
    cost: float  # Of one invocation, with each loop run once.
    full_cost: float  # With each loop run as often as is likely.
    strips: Mapping[Op, Strip] = field(default_factory=dict)  # For loops that scalar code reaches.
    tilings: Mapping[Op, Tiling] = field(default_factory=dict)  # For those that a gang reaches.

    def leaves_gathers(self, loop: Op) -> bool:
        """Whether a gang takes tiles or strips for this loop."""
        return loop in (self.strips if loop in self.serial else self.tilings)

    @property
    def walks_rows(self) -> bool:
        return self.width > 1 and any(map(self.leaves_gathers, (*self.strips, *self.tilings)))


def _usual(region: Region) -> Iterator[Op]:
    """Every operation but those of the loops that are kept for faults."""
    for op in region.ops:
        yield op
        for inner in op.regions[op.attr == RARE :]:
            yield from _usual(inner)


def _is_loaded(value: Value, depth: int = 5) -> bool:
    """Whether it plainly comes from memory."""
    if value.op is None or not depth:
        return False
    sources = (*value.op.args, *(v for arm in value.op.regions for v in arm.yields))
    return value.op.code is ops.LOAD or any(_is_loaded(source, depth - 1) for source in sources)


def _is_collective(op: Op) -> bool:
    return op.code.effect is Effect.COLLECTIVE and op.code is not LEAST


class _Model:
    """The cost of a gang of `width` lanes, and of as many scalar invocations."""

    def __init__(self, kernel: Kernel, contiguous: set[Value], target: Target) -> None:
        self.kernel, self.ranges = kernel, Ranges(kernel)
        self.uniformity = Uniformity(kernel, self.ranges)
        self.contiguous = contiguous
        self.target = target
        self.serial: dict[Op, int] = {}
        self.strips: dict[Op, Strip] = {}
        self.tilings: dict[Op, Tiling] = {}
        self.tiled: set[Op] = set()
        self.is_rare = False
        self.width = 1

    def lane_bits(self, region: Region) -> int:
        """The widest type that accounts for a fair share of the vector work."""
        weights: Counter[int] = Counter()
        known = known_lanes(self.kernel) if self.kernel.workgroup == ops.SUBGROUP_SIZE else {}

        def count(region: Region, weight: int) -> None:
            for op in region.ops:
                # A branch for one lane has no vector work.
                is_solo = op.code is ops.IF and op.args[0] in known and known[op.args[0]].sum() == 1
                for inner in op.regions[int(op.attr == RARE or is_solo) :]:
                    count(inner, weight * (_UNKNOWN_TRIPS if op.is_loop else 1))
                values = op.stored if op.code is ops.STORE else (*op.results, *op.args[-1:])
                for value in values[:2] if not op.regions else ():
                    moves = op.code is ops.STORE or self.uniformity.stride(value) is None
                    # A gang is one subgroup, so its ballot is a scalar.
                    if moves and value.type is not BOOL and not value.made_by(ops.SUBGROUP_BALLOT):
                        weights[value.scalar.bits] += weight

        count(region, 1)
        return max((bits for bits, n in weights.items() if 4 * n >= weights.total()), default=32)

    def waits_in_loops(self, operations: list[Op]) -> bool:
        """Whether its loops mostly wait for the iteration before, which more lanes would hide."""
        loops = [op for op in operations if op.is_loop]
        accesses = (op for op in operations if op.code.effect in (Effect.READ, Effect.WRITE))
        if loops and all(map(self.is_light, loops)) and not any(map(self.is_gather, accesses)):
            return True
        return bool(loops) and len(operations) <= _SMALL_KERNEL and all(map(self.chases, loops))

    def is_light(self, loop: Op) -> bool:
        """Whether it holds few vectors, of which a mask is one."""
        values = (*loop.carried, *loop.body.free_values())
        held = sum(self.uniformity.stride(value) is None for value in values)
        return held + self.uniformity.diverges(loop) <= 2 and len(list(loop.walk())) <= _LIGHT_LOOP

    def chases(self, loop: Op) -> bool:
        """Whether what it gathers decides where it gathers next, as in a search."""
        steered: set[Value] = {v for v in loop.carried if not self.uniformity.is_uniform(v)}
        fetched: set[Value] = set()
        for op in loop.body.ops:
            if not steered.isdisjoint(op.args):
                steered.update(op.results)
                if not fetched.isdisjoint(op.args) or (op.code is ops.LOAD and self.is_gather(op)):
                    fetched.update(op.results)
        return not fetched.isdisjoint(loop.body.yields)

    def is_gather(self, access: Op) -> bool:
        return self.pattern(access) is Pattern.GATHER

    def gathers(self, region: Region) -> bool:
        accesses = (op for op in region.walk() if op.code.effect in (Effect.READ, Effect.WRITE))
        return any(map(self.is_gather, accesses))

    def pattern(self, op: Op) -> Pattern:
        array = op.args[0]
        strides = known_strides(array.array, array in self.contiguous, self.width)
        return classify(op, [self.uniformity.stride(i) for i in op.indices], strides)[0]

    def region(self, region: Region) -> tuple[float, float]:
        costs = [self.operation(op) for op in region.ops]
        return sum(vector for vector, _ in costs), sum(scalar for _, scalar in costs)

    def operation(self, op: Op) -> tuple[float, float]:
        width = self.width
        if op.is_loop:
            return self.loop(op)
        if op.code is ops.IF and op.attr == RARE:
            self.is_rare = True
            self.region(op.body)
            self.is_rare = False
            return self.region(op.regions[1])
        if op.code is ops.IF:
            (then, one), (otherwise, other) = (self.region(arm) for arm in op.regions)
            if self.uniformity.diverges(op) and is_quiet_check(self.kernel, op):
                return then + 8, one + width
            if self.uniformity.diverges(op):
                return then + otherwise + 8, (one + other) / 2 + _MISPREDICTION * width
            return (then + otherwise) / 2 + 1, (one + other) / 2 + width
        if op.code.effect in (Effect.READ, Effect.WRITE, Effect.HINT):
            return self.access(op)
        if op.code.effect is Effect.ALLOCATE:
            clearing = op.result.array.nbytes * width / self.target.vector_bytes
            return clearing, clearing
        scalar = 8 if is_slow(op) else 1
        if op.code is ops.SELECT and not self.uniformity.is_uniform(op.args[0]):
            scalar = 2
        if all(self.uniformity.stride(v) is not None for v in op.results or op.args):
            return scalar, scalar * width
        if op.code is ops.TABLE_SHUFFLE and self.uniformity.is_uniform(*op.args[:2]):
            return 2 * self.vectors(1), 4 * width
        values = [v for v in (*op.results, *op.args[:2]) if v.type is not BOOL]
        size = max((value.scalar.size for value in values), default=4)
        if size == 8 and self.lacks_wide_form(op):
            return (scalar + 2) * width, scalar * width
        return (scalar + 2 * (op.code.effect is not Effect.PURE)) * self.vectors(
            size
        ), scalar * width

    def lacks_wide_form(self, op: Op) -> bool:
        if op.code is ops.CAST and not self.target.has_mask_registers:
            kinds = {(v.scalar.is_float, v.scalar.bits) for v in (op.result, op.args[0])}
            return (False, 64) in kinds and any(is_float for is_float, _ in kinds)
        return op.code in (ops.FLOORDIV, ops.MOD, ops.MULHI)

    def vectors(self, element_bytes: int) -> float:
        return max(1, self.width * element_bytes / self.target.vector_bytes)

    def access(self, op: Op) -> tuple[float, float]:
        array, width = op.args[0], self.width
        if op.code in (ops.ATOMIC, ops.ATOMIC_CAS):
            each = 20 if array.array.is_argument else 3
            return (each + 5) * width, each * width
        vectors = self.vectors(array.array.element.size * op.span)
        gang = {
            Pattern.UNIFORM: 1,
            Pattern.CONSECUTIVE: vectors,
            Pattern.REVERSED: 2 * vectors,
            Pattern.INTERLEAVED: 4 * vectors,
            Pattern.GATHER: _GATHER * width,
        }
        return vectors if op in self.tiled else gang[self.pattern(op)], width

    def loop(self, op: Op) -> tuple[float, float]:
        known = constant_range(op)
        trips = _UNKNOWN_TRIPS if known is None else len(known[:4096])
        may_gain = not self.is_rare and (self.width == 1 or self.gathers(op.body))
        walk = walk_of(op, self.ranges) if may_gain else None
        transposing = self.tile(op, walk) if walk and not self.uniformity.diverges(op) else 0
        vector, scalar = self.region(op.body)
        vector, scalar = vector + 2 + transposing, scalar + 2 * self.width
        scalar = self.strip(op, walk, scalar / self.width) * self.width if walk else scalar
        if self.uniformity.diverges(op):
            # Blending the results, and waiting for the slowest lane.
            uneven = op.code is ops.FOR and any(
                self.uniformity.stride(b) is None for b in op.args[:2]
            )
            vector = (vector + (3 + len(op.results)) * self.vectors(4)) * (2 if uneven else 1.2)
        vector, scalar = vector * trips, scalar * trips
        serial = scalar + self.width * (4 + len(op.args))
        apart = not any(_is_collective(o) or o.code.effect is Effect.ALLOCATE for o in op.walk())
        # With no branch in it, only a fault reaches a rare loop, and scalar code compiles sooner.
        is_spare = self.is_rare and not self.uniformity.diverges(op)
        is_spare = is_spare and (self.gathers(op.body) or not any(o.regions for o in op.body.ops))
        if apart and (serial < vector or is_spare):
            self.serial[op] = self.abreast(op)
            return serial * (_ABREAST_COST if self.serial[op] > 1 else 1), scalar
        return vector, scalar

    def tile(self, op: Op, walk: Induction) -> float:
        """Give a loop tiles for the rows that it would gather, and return what they cost."""

        def is_own_row(access: Op) -> bool:
            array = access.args[0]
            is_dense = array in self.contiguous or array.array.space == "shared"
            return is_dense and self.is_gather(access)

        tiles, cost = tiles_of(op, walk, is_own_row) if self.width > 1 else [], 0.0
        for tile in tiles:
            self.tilings[op] = Tiling(walk, tiles)
            self.tiled.update(tile.offsets)
            vectors = self.vectors(tile.leftmost.args[0].array.element.size)
            cost += _TRANSPOSITION * vectors * (tile.is_read + len(tile.stored))
        return cost

    def tiled_rows(self, lane_bits: int) -> int:
        """How many rows a gang with tiles should walk at once."""
        tilings = self.tilings.values()
        is_heavy = sum(len(t.loop.inside) - _HEAVY_TILE * len(t.tiles) for t in tilings) > 0
        size = self.target.vector_bytes if is_heavy else min(self.target.vector_bytes, 32)
        return max(_TILED_ROWS, size * 8 // lane_bits)

    def strip(self, op: Op, walk: Induction, scalar: float) -> float:
        """Give a loop strips if they beat `scalar`, and return the cost of an iteration."""
        accesses = (o for o in walk.inside if o.code.effect in (Effect.READ, Effect.WRITE))
        # A gang's local arrays interleave its lanes.
        if self.width > 1 and any(access.args[0].array.space == "local" for access in accesses):
            return scalar
        if not (strip := strip_of(op, walk, self.ranges)):
            return scalar
        model = _Model(strip.kernel, self.contiguous, self.target)
        model.uniformity, known = strip.uniformity, constant_range(op)
        strip.lane_bits = model.lane_bits(strip.kernel.body)
        lanes = 2 * self.target.vector_bytes * 8 // strip.lane_bits
        if known and len(known) == _MAX_WIDTH and len(walk.inside) <= _LIGHT_LOOP:
            lanes = _MAX_WIDTH  # One strip is then the whole loop.
        strip.width = model.width = min(lanes, 8 if strip.chain else _MAX_WIDTH)
        vector = model.region(strip.kernel.body)[0] + 4 + 8 * len(strip.hazards)
        vector += sum(model.vectors(total.scalar.size) for total in strip.totals)
        length = _ROW if not any(map(_is_loaded, op.args[:2])) else _UNEVEN_ROW
        share = (
            strip.width / 2 / length
            if known is None
            else len(known) % strip.width / (len(known) or 1)
        )
        cost = (vector / strip.width + _LINK * len(strip.chain)) * (1 - share) + scalar * share
        if cost >= _STRIP_COST * scalar:
            return scalar
        self.strips[op] = strip
        return cost

    def abreast(self, loop: Op) -> int:
        """How many lanes can share a scalar loop's counter."""
        inside = list(loop.body.walk())
        if loop.code is not ops.FOR or self.uniformity.diverges(loop) or loop in self.strips:
            return 1
        plain = not any(op.is_loop or op.code is ops.EXIT for op in inside)
        lanes = _ABREAST * (2 if len(inside) <= _TINY_LOOP else 1)
        return min(lanes, self.width) if plain and len(inside) <= _MAX_ABREAST_LOOP else 1


def choose(
    kernel: Kernel, contiguous: set[Value], target: Target, width: int | None = None
) -> Schedule:
    """`width` overrides the choice, as far as the kernel allows."""
    model = _Model(kernel, contiguous, target)
    operations = list(_usual(kernel.body))
    lane_bits = model.lane_bits(kernel.body)
    vectors = 1 if len(operations) > _LARGE_KERNEL else 4 if model.waits_in_loops(operations) else 2
    model.width = width or min(vectors * target.vector_bytes * 8 // lane_bits, _MAX_WIDTH)
    steps = [op.args[2] for op in operations if op.code is ops.FOR]
    if vectors == 4 and not width and steps == [Const(I32, _MAX_WIDTH)]:
        model.width = _MAX_WIDTH  # The lanes fill each step, so one gang reads all in order.
    if kernel.workgroup:  # A gang never straddles two workgroups.
        model.width = min(model.width, kernel.workgroup & -kernel.workgroup)
    subgroups = any(_is_collective(op) and op.code is not ops.BARRIER for op in operations)
    waits = kernel.workgroup == ops.SUBGROUP_SIZE and kernel.uses(ops.BARRIER) and not width
    if subgroups or waits:  # One gang passes a barrier at no cost.
        model.width = ops.SUBGROUP_SIZE
    if not (width or subgroups or kernel.uses(ops.GLOBAL_ID, ops.LOCAL_ID)):
        model.width = 1
    vector, scalar = model.region(kernel.body)
    fewer = model.tiled_rows(lane_bits)
    if model.tilings and not (width or subgroups) and scalar > vector and model.width > fewer:
        return choose(kernel, contiguous, target, fewer)
    # Printing keeps the order of the invocations.
    if not subgroups and (kernel.uses(ops.PRINT) or (width is None and scalar <= vector)):
        vector = scalar / model.width
        if model.width > 1 and kernel.uses(ops.FOR):  # More of its loops can have strips now.
            model.width = 1
            model.region(kernel.body)
        model.width, model.serial = 1, {}
    cost = 0.25 * len(operations) * (1 if model.width == 1 else 2 / model.width)
    moved = (op for op in operations if op.code.effect in (Effect.READ, Effect.WRITE))
    cost += sum(op.args[0].array.element.size for op in moved) / _BYTES_PER_FUEL
    return Schedule(
        model.width,
        lane_bits,
        model.serial,
        cost,
        vector / model.width,
        model.strips,
        model.tilings,
    )


def choose_with_vectors(
    kernel: Kernel, contiguous: set[Value], target: Target, width: int | None
) -> tuple[Schedule, Target]:
    """Also the target to compile for, which may keep to narrower vectors than it has."""
    schedule = choose(kernel, contiguous, target, width)
    if not target.slows_at_512_bits:
        return schedule, target
    narrow_target = replace(target, max_vector_bytes=32)
    narrow = choose(kernel, contiguous, narrow_target, width)
    saving = narrow.full_cost - schedule.full_cost
    pays = saving >= max(_WIDE_SAVING, _WIDE_SHARE * narrow.full_cost)
    return (schedule, target) if pays else (narrow, narrow_target)
