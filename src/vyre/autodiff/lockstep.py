"""Translate the launch of a kernel to array operations that run all its invocations in lockstep.

The rules for those operations then differentiate kernels too. A variable is an array of the grid's
shape, or a scalar if all invocations agree on it. Both arms of a branch run, each under a mask of
the invocations that take it, and a loop goes on until its last invocation has left. Lockstep is one
of the orders that a launch may take, and a barrier is nothing in it.

The translation checks nothing and prints nothing. It takes for granted that the launch itself has
run first, and has not faulted.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from vyre.analysis.effects import constant_range, written_arrays
from vyre.array import primitives as p
from vyre.array.builder import FALSE, TRUE, Builder
from vyre.array.nodes import Const, Op, Region, Type, Value
from vyre.array.orders import ORDERED_RUN
from vyre.array.sizes import ONE, ZERO, Shape, Size, axis, less, minimum, product, shape, size
from vyre.array.views import IndexMap, flat_index, reshape
from vyre.autodiff.lockstep_lanes import Held, Lanes, Unread, varies
from vyre.autodiff.lockstep_memory import Memory
from vyre.autodiff.lockstep_slicing import MATH, dependences
from vyre.autodiff.lockstep_subgroups import across_subgroups
from vyre.ir import nodes as ir
from vyre.ir import ops
from vyre.ir.ops import Effect
from vyre.ir.types import BOOL, I64, U64, ArrayType

# A short loop of a few operations is written out, so that it fuses with what is around it. A larger
# one is quicker as a loop, since its way back then holds the arrays of only one step at a time.
_MAX_TRIPS, _MAX_UNROLLED = 16, 128
# So many passes leave at most one run of the longest array.
_ORDERED_PASSES = 4


def lockstep(b: Builder, launch: Op, args: Sequence[Value], active: Sequence[bool]) -> list[Value]:
    """The results of `launch` for `args`, of which the `active` ones carry a derivative.

    A result that carries none is `empty` if it depends on the order of atomics.
    """
    return _translated(b, launch.attr, args, active, TRUE)


def ordered_total(b: Builder, kernel: ir.Kernel, x: Value, start: Value) -> Value:
    """The result of `ordered_reduce`, in the passes of `orders.reduced_in_order`."""
    first, is_float = size(axis(0)), x.element.is_float

    def folded(totals: Value, terms: Value, run: Size, skipped: int) -> Value:
        """Each total takes in its run of `terms`, but for the first few."""
        (length,), step = terms.shape, p.Launch(kernel, totals.shape)
        with b.inside(Region((Value(Type(I64)), Value(totals.type)))) as body:
            k, so_far = size(body.params[0]) + skipped, body.params[1]
            left = length - 1 - first * run
            later = b.view(terms, IndexMap.of(totals.shape, [first * run + minimum(k, left)]))
            lefts = b.emit(p.IOTA, attr=IndexMap.of(totals.shape, [left]))
            mask = b.map("le", b.scalar(k), lefts)
            args = so_far, later, so_far
            body.yields = tuple(_translated(b, step, args, [is_float] * 3, mask))
        return b.append(p.FOR, [totals], minimum(run, length) - skipped, [body])[0]

    x = b.view(x, reshape(x.shape, (product(x.shape),)))
    for number in range(_ORDERED_PASSES):
        (length,) = x.shape
        run = ONE + (ORDERED_RUN - 1) * (less(ORDERED_RUN, length) if number else ONE)
        if run != 1:
            heads = b.view(x, IndexMap.of([(length + run - 1) // run], [first * run]))
            x = folded(heads, x, run, 1)
    total = folded(b.broadcast(start, (ONE,)), x, x.shape[0], 0)
    return b.view(total, IndexMap((), (ZERO,)))


def _translated(
    b: Builder, launch: p.Launch, args: Sequence[Value], active: Sequence[bool], mask: Value
) -> list[Value]:
    params = launch.kernel.params
    olds = {params[k]: args[k] for k in launch.writes}
    carriers = [param for param, is_active in zip(params, active, strict=True) if is_active]
    needed = dependences(launch.kernel).slice(carriers, olds)
    if (count := product(launch.grid)) == 0:
        return list(olds.values())
    translator, known = _Translator(launch, args, needed), [k for k in olds if k in needed]
    translator.region(translator.kernel.body, mask)
    body = translator.lanes.body
    body.yields = news = tuple(translator.arrays[param] for param in known)
    if count.constant or not translator.lanes.needs_an_invocation:
        b.current.ops += body.ops
    else:
        runs, idle = b.map("lt", Const(I64, 0), b.scalar(count)), tuple(olds[k] for k in known)
        news = b.append(p.COND, [runs], tuple(x.type for x in idle), [body, Region(yields=idle)])
    found = dict(zip(known, news, strict=True))
    return [found.get(param) or b.empty(old.element, old.shape) for param, old in olds.items()]


def _unrolled_size(op: ir.Op) -> int:
    trips = constant_range(op) if op.is_loop else None
    repeats = 1 if trips is None or trips[_MAX_TRIPS:] else len(trips)
    return 1 + repeats * sum(_unrolled_size(inner) for r in op.regions for inner in r.ops)


class _Translator:
    """A `mask` is a bool that says which invocations run. What the others hold means nothing."""

    def __init__(
        self, launch: p.Launch, args: Sequence[Value], needed: set[ir.Op | ir.Value]
    ) -> None:
        self.dependences, self.needed = dependences(launch.kernel), needed
        self.kernel, self.lanes = self.dependences.kernel, Lanes(launch.grid, args)
        self.memory = Memory(self.lanes, set(args), self.kernel.checks == "quiet")
        self.held: dict[ir.Value, Held] = {}
        self.arrays: dict[ir.Value, Value] = {}  # The latest version of each.
        for param, arg in zip(launch.kernel.params, args, strict=True):
            (self.arrays if isinstance(param.type, ArrayType) else self.held)[param] = arg
        # The variables of loops that have turned out to vary, and the loops that lanes leave apart.
        self.varying: set[ir.Op | ir.Value] = set()

    def __getitem__(self, old: ir.Value) -> Held:
        if isinstance(old, ir.Const):
            return (Unread if isinstance(old, ir.Undefined) else Const)(old.scalar, old.value)
        return self.held[old]

    def value(self, old: ir.Value) -> Value:
        return self.lanes.value(self[old], old.scalar)

    def region(self, region: ir.Region, mask: Value) -> None:
        for op in region.ops:
            self.visit(op, mask)

    def visit(self, op: ir.Op, mask: Value) -> None:
        if op not in self.needed:
            return
        self.lanes.location = op.location
        match op.code.effect:
            case Effect.CONTROL:
                (self.loop if op.is_loop else self.branch)(op, mask)
            case Effect.ALLOCATE:
                lengths = shape(length or 0 for length in op.result.array.shape)
                zero, (owners, _) = Const(op.result.array.element, 0), self.owners(op.result)
                self.arrays[op.result] = self.lanes.broadcast(zero, lengths + owners)
            case Effect.READ:
                self.held[op.result] = self.load(op, mask)
            case Effect.WRITE:
                self.store(op, mask)
            case Effect.COLLECTIVE:
                args = list(map(self.value, op.args))
                self.held[op.result] = across_subgroups(self.memory, op.code, args)
            case _:
                self.held[op.result] = self.pure(op)

    def pure(self, op: ir.Op) -> Held:
        b, group = self.lanes, self.kernel.workgroup or 1
        if op.code is ops.GLOBAL_ID:
            return b.ids[int(op.attr)]
        if op.code is ops.LOCAL_ID:
            return b.ids[-1] % group
        if op.code is ops.GROUP_ID:
            return flat_index(*self.workgroups())
        if op.code is ops.DIM:
            fixed = op.args[0].array.shape[op.attr]
            return size(fixed) if fixed else self.arrays[op.args[0]].shape[int(op.attr)]
        if op.code is MATH:
            return b.map(op.attr, *b.alike(list(map(self.value, op.args))))
        return b.apply(op, [self[arg] for arg in op.args])

    # Memory. A local or shared array has further axes, which say whose it is.

    def workgroups(self) -> tuple[Shape, Shape]:
        b, group = self.lanes, self.kernel.workgroup or 1
        return (*b.grid[:-1], b.grid[-1] // group), (*b.ids[:-1], b.ids[-1] // group)

    def owners(self, array: ir.Value) -> tuple[Shape, Shape]:
        """The lengths of those axes, and an invocation's place along them."""
        if array.array.space == "shared":
            return self.workgroups()
        return ((), ()) if array.array.is_argument else (self.lanes.grid, self.lanes.ids)

    def place(self, access: ir.Op) -> list[Held]:
        return [*(self[index] for index in access.indices), *self.owners(access.args[0])[1]]

    def load(self, op: ir.Op, mask: Value) -> Value:
        b, x, type = self.lanes, self.arrays[op.args[0]], op.result.scalar
        if op.code is not ops.UNPACK:
            return self.memory.load(x, self.place(op), mask)
        (index, *owner), word = self.place(op), type.unsigned
        first, parts = b.value(index, I64), []
        for k in range(op.span):
            byte = self.memory.load(x, [b.map("add", first, Const(I64, k)), *owner], mask)
            parts.append(b.map("shl", b.cast(byte, word), Const(word, 8 * k)))
        bits = reduce(lambda low, high: b.map("or", low, high), parts)
        if self.memory.is_quiet:
            last = b.scalar(x.shape[0] - op.span)
            is_inside = b.both(b.map("le", Const(I64, 0), first), b.map("le", first, last))
            bits = b.select(is_inside, bits, Const(word, 0))
        return b.launched(ops.BITCAST, [bits], type) if type.is_float else b.cast(bits, type)

    def store(self, op: ir.Op, mask: Value) -> None:
        array, new = op.args[0], self.value(op.stored[0])
        if op.results and op.result in self.needed:
            self.held[op.result] = self.load(op, mask)
        combine = op.attr if op.code is ops.ATOMIC and op.attr != "exchange" else None
        self.arrays[array] = self.memory.store(
            self.arrays[array], self.place(op), new, mask, combine, self.dependences.is_owned(op)
        )

    # Control flow.

    def branch(self, op: ir.Op, mask: Value) -> None:
        b, condition = self.lanes, self.value(op.args[0])
        slots = [k for k, result in enumerate(op.results) if result in self.needed]
        arms = []
        for arm, taken in zip(op.regions, (condition, b.negated(condition)), strict=True):
            if taken != FALSE:
                self.region(arm, b.both(mask, taken))
                arms.append([self[arm.yields[k]] for k in slots])
        b.location = op.location
        for k, first, second in zip(slots, arms[0], arms[-1], strict=True):
            self.held[op.results[k]] = b.choose(condition, first, second, op.results[k].scalar)

    def loop(self, op: ir.Op, mask: Value) -> None:
        slots = [k for k, param in enumerate(op.carried) if param in self.needed]
        carried = {k: self[op.initial[k]] for k in slots}
        trips = self.trips(op) if op.code is ops.FOR else None
        count = trips.constant if isinstance(trips, Size) else None
        body = sum(map(_unrolled_size, op.body.ops))
        if count is not None and count <= min(_MAX_TRIPS, _MAX_UNROLLED // max(body, 1)):
            running: Value = TRUE
            for number in range(count):
                carried, running = self.step(op, size(number), carried, mask, running)
        else:
            needed = self.needed
            self.needed = needed - self.hoisted(op)
            carried, self.needed = self.repeat(op, trips, carried, mask), needed
        self.held.update((op.results[k], last) for k, last in carried.items())

    def hoisted(self, loop: ir.Op) -> set[ir.Op]:
        """Emit ahead of a loop what is the same in all its steps. It then has one way back too."""
        inside, done = list(loop.walk()), set[ir.Op]()
        changing = {v for op in inside for region in op.regions for v in region.params}
        changing |= {v for op in inside for v in op.results} | written_arrays(inside)
        for op in inside:
            if op.code.effect in (Effect.PURE, Effect.READ) and op in self.needed:
                if changing.isdisjoint(op.args):
                    self.visit(op, FALSE)  # It may be that no invocation gets there.
                    changing.remove(op.result)
                    done.add(op)
        for arg in dict.fromkeys(arg for op in inside if op in self.needed for arg in op.args):
            if arg not in changing and arg in self.held and arg.scalar.is_float:
                self.lanes.spread(self.value(arg))
        return done

    def trips(self, op: ir.Op) -> Held:
        """A size if it is the same in all invocations. It may be negative."""
        b = self.lanes
        start, stop, step = (b.as_size(self[bound]) for bound in op.args[:3])
        if start is not None and stop is not None and step is not None and step.constant:
            gap = stop - start if step.constant > 0 else start - stop
            if not varies(gap) and b.fits(gap * 2, I64):
                return (gap - 1) // abs(step.constant) + 1
        # The distance between two bounds always fits a u64.
        first, last, stride = map(self.value, op.args[:3])
        zero, one = Const(stride.element, 0), Const(U64, 1)
        rises = b.map("lt", zero, stride)
        low, high = b.select(rises, first, last), b.select(rises, last, first)
        runs = b.both(b.map("lt", low, high), b.map("ne", stride, zero))
        count, stride = b.map("sub", b.cast(high, U64), b.cast(low, U64)), b.cast(stride, U64)
        if (stride := b.select(rises, stride, b.map("neg", stride))) != one:
            count = b.map("add", b.map("floordiv", b.map("sub", count, one), stride), one)
        count = b.select(runs, b.cast(b.map("min", count, Const(U64, I64.max)), I64), Const(I64, 0))
        return count if count.rank else p.size_of(count)

    def step(
        self, op: ir.Op, number: Size, carried: dict[int, Held], mask: Value, running: Value
    ) -> tuple[dict[int, Held], Value]:
        """One pass through a loop's body, for the invocations in `mask` that are still `running`.

        One that has left keeps its results in `carried`.
        """
        b = self.lanes

        def changed(where: Value, sources: Sequence[ir.Value]) -> dict[int, Held]:
            b.location = op.location
            pairs = carried.items()
            return {k: b.choose(where, self[sources[k]], v, sources[k].scalar) for k, v in pairs}

        if op.code is ops.FOR:
            self.held[op.body.params[0]] = self.index(op, number)
        self.held.update((op.carried[k], held) for k, held in carried.items())
        for inner in op.body.ops:
            if inner.code is ops.EXIT:
                leaves = self.value(inner.args[0])
                carried = changed(b.both(running, leaves), inner.args[1:])
                running = b.both(running, b.negated(leaves))
            else:
                self.visit(inner, b.both(mask, running))
        return changed(running, op.body.yields), running

    def index(self, op: ir.Op, number: Size) -> Held:
        b, (first, _, stride) = self.lanes, op.args[:3]
        start, step = b.as_size(self[first]), b.as_size(self[stride])
        if start is not None and step is not None and first.scalar is not U64:
            if all(abs(n) <= 1 << 31 for part in (start, step) for n in part.terms.values()):
                return start + number * step
        covered = b.map("mul", b.value(number, first.scalar), self.value(stride))
        return b.map("add", self.value(first), covered)

    def repeat(
        self, op: ir.Op, trips: Held | None, carried: dict[int, Held], mask: Value
    ) -> dict[int, Held]:
        """A loop of the array IR. Its variables are scalars until they turn out to vary."""
        b, before, limit = self.lanes, dict(self.arrays), self.limit(trips, mask)
        writes = (inner for inner in op.walk() if inner.code.effect is Effect.WRITE)
        written = [a for a in dict.fromkeys(w.args[0] for w in writes) if a in self.needed]
        made = {result for inner in op.walk() for result in inner.results}
        written = [array for array in written if array not in made]
        keys: list[ir.Op | ir.Value] = [op, *(op.carried[k] for k in carried)]
        types = [BOOL, *(op.carried[k].scalar for k in carried)]
        starts = [b.value(*pair) for pair in zip([TRUE, *carried.values()], types, strict=True)]
        is_open = bool(op.exits) or trips is None
        b.needs_an_invocation |= is_open

        def shaped(values: Sequence[Value]) -> list[Value]:
            self.varying.update(key for key, v in zip(keys, values, strict=True) if v.rank)
            pairs = zip(keys, values, strict=True)
            return [b.spread(value) if key in self.varying else value for key, value in pairs]

        while True:
            firsts = [*shaped(starts), *(before[array] for array in written)]
            firsts = [b.in_any(mask)] * is_open + firsts
            params = Value(Type(I64)), *(Value(first.type) for first in firsts)
            number, (running, *variables) = size(params[0]), params[1 + is_open :]
            self.arrays = before | dict(zip(written, variables[len(carried) :], strict=True))
            with b.inside(Region(params)) as body, b.facts.scope():
                b.facts.learn(number, *([trips - 1 - number] if isinstance(trips, Size) else []))
                running = running if running.rank else TRUE
                if isinstance(trips, Value):
                    running = b.both(running, b.map("lt", params[0], trips))
                state: dict[int, Held] = dict(zip(carried, variables, strict=False))
                state, running = self.step(op, number, state, mask, running)
                lasts = [running if is_open else TRUE, *state.values()]
                yields = shaped([b.value(*pair) for pair in zip(lasts, types, strict=True)])
                goes_on = [b.in_any(b.both(mask, running))] if is_open else []
                body.yields = (*goes_on, *yields, *(self.arrays[array] for array in written))
            if [value.type for value in body.yields] == [value.type for value in firsts]:
                break
        b.location = op.location
        results = b.append(p.WHILE if is_open else p.FOR, firsts, limit, [body])[1 + is_open :]
        self.arrays = before | dict(zip(written, results[len(carried) :], strict=True))
        return dict(zip(carried, results, strict=False))

    def limit(self, trips: Held | None, mask: Value) -> Size | None:
        """The most steps that an invocation in `mask` takes."""
        b, zero = self.lanes, Const(I64, 0)
        if isinstance(trips, Value):
            most = b.reduce("max", b.spread(b.select(mask, trips, zero)), range(trips.rank))
            return p.size_of(b.map("max", most, zero))
        if trips is None or mask == TRUE or trips.constant is not None:
            return trips
        return p.size_of(b.select(b.in_any(mask), b.scalar(trips), zero))
