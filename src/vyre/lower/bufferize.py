"""From values to buffers: turn a program of the array IR into statements.

A region owns the buffers that it makes or carries, and updates only those in place. Before it does,
any value that is still needed and would read the old contents is stored. An input that is written
always holds its latest version, so a fault leaves it as NumPy would.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from vyre.array import primitives as p
from vyre.array.nodes import Op, Primitive, Program, Region, Value
from vyre.array.sizes import ZERO, Size, Symbol, product, size
from vyre.array.versions import versions
from vyre.array.views import unflattened
from vyre.ir.rules import ATOMIC_KINDS
from vyre.ir.types import I64
from vyre.lower.dependence import Ranges
from vyre.lower.elements import Elements
from vyre.lower.expressions import (
    Argument,
    Buffer,
    Expr,
    Load,
    Window,
    apply,
    as_expr,
    as_size,
    free_in,
    length,
    number,
)
from vyre.lower.flags import Flag, find_flags
from vyre.lower.fusion import Fusion
from vyre.lower.launches import usage
from vyre.lower.overlap import protected
from vyre.lower.plan import Reason
from vyre.lower.reductions import Partials, Place, in_order
from vyre.lower.scans import Scan
from vyre.lower.search import Search
from vyre.lower.statements import (
    Atomic,
    Block,
    Branch,
    Check,
    Define,
    Launch,
    Loop,
    Move,
    Statement,
    Store,
    over,
    repeat,
)
from vyre.lower.target import Clearing
from vyre.lower.windows import Windows


@dataclass
class _Context:
    fusion: Fusion
    search: Search
    windows: Windows
    flags: Mapping[Op, Flag]
    # For each version of an input that is written, the input.
    inputs: Mapping[Value, Buffer]
    clearing: Clearing
    is_gpu: bool
    # The buffers whose memory may change hands, which the caller's arrays cannot.
    moved: set[Buffer] = field(default_factory=set)


def bufferize(
    program: Program,
    inputs: Mapping[Value, Buffer],
    fusion: Fusion,
    search: Search,
    clearing: Clearing,
    is_gpu: bool,
) -> Block:
    """`inputs` lacks the parameters that are numbers."""
    elements = Elements()
    elements.homes.update(inputs)
    for symbol in (*program.params, *program.dimensions):
        if symbol not in inputs:
            is_size = symbol.element is I64
            known = as_expr(symbol) if is_size else Argument(symbol.element, symbol)
            elements.known[symbol] = known
    written = {version: inputs[param] for version, param in versions(program).items()}
    context = _Context(
        fusion, search, Windows(program), find_flags(program), written, clearing, is_gpu
    )
    walker = _Walker(context, elements, set(written.values()), {})
    walker.name_sizes(program.params)
    for buffer in inputs.values():
        buffer.shape = elements.sized(buffer.shape)
    walker.region(program.body)
    for position, value in enumerate(program.results):
        home = elements.homes.get(value)
        if not (home and home.is_temporary) or home in walker.context.moved:
            home = walker.copy_of(value)
        home.result = position
    return tuple(walker.block)


class _Walker:
    """Lowers one region."""

    def __init__(self, context: _Context, elements: Elements, owned: set[Buffer], ranges: Ranges):
        self.context, self.elements, self.owned, self.ranges = context, elements, owned, ranges
        self.block: list[Statement] = []
        # The values that a later operation or the yields use, the earliest first.
        self.live: list[Value] = []
        # The buffers that the region's yields may be written into, which must keep their memory.
        self.pinned: set[Buffer] = set()
        # For values in a loop's body, the buffer in which a later version must end the step.
        self.destinations: dict[Value, Buffer] = {}
        # The current operation's operands, and the buffers that its results have so far.
        self.operands: tuple[Value, ...] = ()
        self.taken: set[Buffer] = set()

    def region(self, region: Region) -> None:
        fusion, times = self.context.fusion, {op: k for k, op in enumerate(region.ops)}
        # A launch does the updates that put its results into windows.
        done = {
            update: times[op]
            for op in region.ops
            for update in self.context.windows.updates(op).values()
        }
        times |= done
        alive = (op for op in region.ops if op not in fusion.dead)
        last_use = {v: times[op] for op in alive for v in op.free_values()}
        last_use |= dict.fromkeys(region.yields, len(region.ops))
        self.live = [*sorted(region.free_values(), key=lambda v: v.key), *region.params]
        self.name_sizes(region.params)
        for k, op in enumerate(region.ops):
            self.live = [value for value in self.live if last_use.get(value, -1) > k]
            self.operands, self.taken = op.args, set()
            is_stored = op.result in fusion.stored if op.results else op not in fusion.dead
            if is_stored and op not in done:
                _RULES.get(op.primitive, _map)(self, op)
            self.name_sizes(op.results)
            self.live += op.results

    def inner(self, targets: Sequence[Buffer], ranges: Ranges) -> _Walker:
        """For a region whose yields go to `targets`."""
        inner = _Walker(
            self.context, self.elements.scope(), set(targets), {**self.ranges, **ranges}
        )
        scalars = {target for target in targets if not target.shape}
        inner.pinned = {target for target in targets if free_in(target.shape).isdisjoint(scalars)}
        return inner

    def name_sizes(self, values: Iterable[Value]) -> None:
        for value in values:
            is_size = value in self.context.fusion.steering and value.element is I64
            if is_size and value not in self.elements.sizes:
                element = self.elements.at(value, ())
                if value in self.context.inputs:  # It may change, and a size must not.
                    element = Load(self.copy_of(value), ())
                self.elements.sizes[value] = as_size(element)

    def buffer_for(self, value: Value) -> Buffer:
        buffer = Buffer(value.element, self.elements.sized(value.shape), value.name)
        self.owned.add(buffer)
        return buffer

    def new(self, value: Value) -> Buffer:
        self.block.append(Define(buffer := self.buffer_for(value)))
        return buffer

    def filling(self, buffer: Buffer, value: Value) -> Block:
        def body(place: Place) -> list[Statement]:
            return [Store(buffer, place, self.elements.at(value, place), value.op)]

        return protected(over(buffer.shape, body), self.ranges)

    def copy_of(self, value: Value) -> Buffer:
        for leaf in self.elements.leaves(value):
            if leaf not in self.elements.homes and leaf.op:
                _scan(self, leaf.op)
        buffer = self.new(value)
        self.block += self.filling(buffer, value)
        return buffer

    def store(self, value: Value) -> Buffer:
        self.elements.settle(value, home := self.copy_of(value))
        return home

    def vacate(self, buffer: Buffer, needed: Iterable[Value]) -> None:
        """Move what would still read `buffer` elsewhere."""
        for value in needed:
            if self.reads(value, buffer):
                self.store(value)

    def reads(self, value: Value, buffer: Buffer) -> bool:
        return value.op not in self.context.fusion.dead and self.elements.reads(value, buffer)

    def is_spare(self, value: Value, needed: Sequence[Value]) -> bool:
        """Whether its buffer may be overwritten, which it may not if a size reads it."""
        home = self.elements.homes.get(value)
        is_free = home in self.owned and home.is_temporary and value not in needed
        return is_free and value not in self.context.fusion.steering

    def destination(self, value: Value, needed: Sequence[Value]) -> Buffer | None:
        target = self.destinations.get(value)
        is_busy = not target or target in self.taken or any(self.reads(v, target) for v in needed)
        return None if is_busy else target

    def take(
        self, old: Value, new: Value, also: Sequence[Value] = (), keeps: bool = True
    ) -> Buffer:
        """A buffer for `new`, which holds `old` for now if it `keeps` any of that.

        The values in `also` must survive its being written, as the live ones must.
        """
        needed, home = [*self.live, *also], self.elements.homes.get(old)
        keeps = keeps and bool(home or not old.made_by(p.EMPTY) or self.clears(new.op))
        target = self.context.inputs.get(new) or (home if self.is_spare(old, needed) else None)
        # The operation reads its operands after `old` has been put there.
        if target := target or self.destination(new, [*needed, *self.operands * keeps]):
            self.vacate(target, needed)
            if keeps and target is not home:
                self.block += self.filling(target, old)
        else:
            target = self.copy_of(old) if keeps else self.new(old)
        self.taken.add(target)
        return target

    def clears(self, writer: Op | None) -> bool:
        is_launch = writer is not None and writer.primitive is p.LAUNCH
        return self.context.clearing is Clearing.UPDATED and not is_launch

    def hand_over(
        self, targets: Sequence[Buffer], values: Sequence[Value], prefers_copies: bool = False
    ) -> None:
        """Put the values in the targets, as if all at once."""
        homes = self.elements.homes
        pending = {t: v for t, v in zip(targets, values, strict=True) if homes.get(v) is not t}
        moves = [] if prefers_copies else self.exchanges(pending)
        for target in [target for target in pending if target.shape]:
            value = pending.pop(target)
            others = list(pending.values())
            is_spare = self.is_spare(value, others) and homes[value] not in targets
            is_moved = target not in self.pinned or (
                not prefers_copies and (is_spare or not self.fits(target, value))
            )
            if target.is_temporary and is_moved:
                moves.append(Move(homes[value] if is_spare else self.copy_of(value), target))
                self.context.moved.add(target)
            else:
                self.vacate(target, others)
                self.block += self.filling(target, value)
        copies = {target: Load(self.copy_of(value), ()) for target, value in pending.items()}
        self.block += [Store(target, (), copy) for target, copy in copies.items()]
        self.block += moves

    def exchanges(self, pending: dict[Buffer, Value]) -> list[Statement]:
        """Take out the arrays that only trade places, as in `a, b = b, a`, and move those."""
        homes = ((t, self.elements.homes.get(v)) for t, v in pending.items())
        sources = {t: home for t, home in homes if home and t.shape and t.is_temporary}
        while (wanted := set(sources.values())) != sources.keys():
            sources = {t: s for t, s in sources.items() if t in wanted and s in sources}
        spares = {target: replace(target) for target in sources}
        for target in sources:
            del pending[target]
        self.context.moved.update(sources)
        return [
            *(Move(source, spares[target]) for target, source in sources.items()),
            *(Move(spare, target) for target, spare in spares.items()),
        ]

    def fits(self, target: Buffer, value: Value) -> bool:
        """Whether `value` can be computed straight into `target`."""
        return len(self.filling(target, value)) == 1


def _map(walker: _Walker, op: Op) -> None:
    target = walker.destination(op.result, walker.live)
    if target and walker.fits(target, op.result):
        walker.block += walker.filling(target, op.result)
        walker.elements.settle(op.result, target)
    else:
        walker.store(op.result)


def _empty(walker: _Walker, op: Op) -> None:
    if not op.result.rank:
        walker.store(op.result)
    else:
        walker.elements.settle(op.result, walker.new(op.result))


def _constant(walker: _Walker, op: Op) -> None:
    buffer = Buffer(op.result.element, op.result.shape, "constant", contents=op.attr)
    walker.elements.settle(op.result, buffer)


def _update(walker: _Walker, op: Op) -> None:
    (old, new), elements = op.args, walker.elements
    target = walker.take(old, op.result, keeps=not op.attr.is_identity(old.shape))
    map = elements.sized(op.attr)

    def body(place: Place) -> list[Statement]:
        return [Store(target, map.at(place), elements.at(new, place), op)]

    walker.block += (block := protected(over(map.shape, body), walker.ranges, new.op))
    if new.op and any(new.op in statement.origins for statement in block):
        walker.context.search.refusals.append((new.op, op, Reason.NOT_PRODUCER))
    elements.settle(op.result, target)


def _scatter(walker: _Walker, op: Op) -> None:
    (old, new, *indices), (combine, is_unique), elements = op.args, op.attr, walker.elements
    target = walker.take(old, op.result, indices if is_unique else op.args[1:])
    shape = elements.sized(max((index.shape for index in indices), key=len))
    is_atomic = bool(combine and shape and not is_unique and walker.context.is_gpu)
    # Only where the order cannot change the result.
    is_atomic = is_atomic and new.element.kind in ATOMIC_KINDS.get(combine.name, "")
    is_atomic = is_atomic and not (new.element.is_float and combine.name == "add")

    def body(place: Place) -> list[Statement]:
        at = tuple(as_size(elements.at(index, place)) for index in indices)
        value = elements.at(new, place)
        value = apply(combine.name, Load(target, at), value) if combine else value
        return [(Atomic if is_atomic else Store)(target, at, value, op)]

    if is_unique or is_atomic or not shape or not (combine or new.rank):
        walker.block += protected(over(shape, body), walker.ranges)
    else:
        count = length(product(shape))
        walker.block.append(repeat(count, lambda k: body(tuple(unflattened(shape, k)))))
    elements.settle(op.result, target)


def _scan_of(walker: _Walker, op: Op) -> tuple[Scan, Callable[[Place, Size], Place]]:
    (x,), (axis,), elements = op.args, op.attr.axes, walker.elements
    shape = elements.sized(x.shape)

    def place(kept: Place, k: Size) -> Place:
        return (*kept[:axis], k, *kept[axis:])

    def term(kept: Place, k: Size) -> Expr:
        return elements.at(x, place(kept, k))

    kept = shape[:axis] + shape[axis + 1 :]
    return Scan(op.attr.combine.name, x.element, kept, shape[axis], term, op), place


def _scan(walker: _Walker, op: Op) -> None:
    (scan, place), target = _scan_of(walker, op), walker.new(op.result)
    walker.block += scan.into(lambda kept, k: Load(target, place(kept, k)))
    walker.elements.settle(op.result, target)


def _reduce(walker: _Walker, op: Op) -> None:
    source = walker.context.fusion.streams.get(op)
    if source is None or source.result in walker.elements.homes:
        walker.store(op.result)
        return
    scan, _ = _scan_of(walker, source)
    partials = Partials(op.attr.combine.name, op.result.element, (), scan.count)

    def term(k: Size, total: Expr) -> Expr:
        elements = walker.elements.scope()
        elements.known[source.result] = total
        return elements.at(op.args[0], (k,))

    walker.block += scan.reduced(partials, term) + partials.later_passes()
    target = walker.new(op.result)
    walker.block.append(Store(target, (), partials.total(()), op))
    walker.elements.settle(op.result, target)


def _ordered_reduce(walker: _Walker, op: Op) -> None:
    (x, start), elements, target = op.args, walker.elements, walker.new(op.result)
    shape = elements.sized(x.shape)

    def term(k: Size) -> Expr:
        return elements.at(x, tuple(unflattened(shape, k)))

    first = elements.at(start, ())
    walker.block += in_order(op, product(shape), term, first, target)
    elements.settle(op.result, target)


def _check(walker: _Walker, op: Op) -> None:
    def body(place: Place) -> list[Statement]:
        holds, *values = (walker.elements.at(arg, place) for arg in op.args)
        return [Check(holds, tuple(values), op)]

    walker.block += over(walker.elements.sized(op.args[0].shape), body)


def _launch(walker: _Walker, op: Op) -> None:
    (_mapping_launch if usage(op).is_map else _whole_launch)(walker, op)


def _mapping_launch(walker: _Walker, op: Op) -> None:
    elements, writes, targets = walker.elements, op.attr.writes, list[Buffer]()
    # A map reads its own elements before it writes any.
    own = usage(op).own - set(writes)
    for k, result in zip(writes, op.results, strict=True):
        others = [arg for j, arg in enumerate(op.args) if j != k and j not in own]
        targets.append(walker.take(op.args[k], result, others, keeps=False))

    def body(place: Place) -> list[Statement]:
        values = (elements.computed(result, place) for result in op.results)
        return [Store(target, place, next(values), op) for target in targets]

    walker.block += protected(over(elements.sized(op.attr.grid), body), walker.ranges)
    for result, target in zip(op.results, targets, strict=True):
        elements.settle(result, target)


def _whole_launch(walker: _Walker, op: Op) -> None:
    elements, windows = walker.elements, walker.context.windows
    updates, given = windows.updates(op), dict[int, Buffer | Expr]()
    results = dict(zip(op.attr.writes, op.results, strict=True))
    bases = {k: update.args[0] for k, update in updates.items()}
    homes: dict[Value, Buffer] = {}
    for k, result in results.items():
        waiting = [j for j in range(len(op.args)) if j != k and j not in given]
        others = [op.args[j] for j in waiting if not windows.are_apart(op, k, j)]
        others += [bases[j] for j in waiting if j in bases and bases[j].op not in updates.values()]
        if k not in updates:
            keeps = k not in usage(op).overwritten
            given[k] = homes[result] = walker.take(op.args[k], result, others, keeps)
            continue
        new, map = updates[k].result, elements.sized(updates[k].attr)
        homes[new] = homes.get(bases[k]) or walker.take(bases[k], new, others)
        axes = tuple(Symbol() for _ in map.shape)
        given[k] = Window(axes, map.shape, Load(homes[new], map.at([size(a) for a in axes])))
    args = tuple(
        given.get(k) or (elements.whole(arg) if arg.rank else elements.at(arg, ()))
        for k, arg in enumerate(op.args)
    )
    walker.block.append(Launch(op.attr.kernel, elements.sized(op.attr.grid), args, op))
    for value, home in homes.items():
        elements.settle(value, home)


def _loop(walker: _Walker, op: Op) -> None:
    (index, *params), elements, targets = op.body.params, walker.elements, []
    outside, flag = op.body.free_values(), walker.context.flags.get(op)
    # A condition that only tests a flag is not carried.
    firsts, carried, yields, results = (
        values[bool(flag) :] for values in (op.args, params, op.body.yields, op.results)
    )
    for k, (first, param, result) in enumerate(zip(firsts, carried, results, strict=True)):
        is_resized = param.shape != first.shape  # Its shape changes with the carried sizes.
        # Such an array is moved, so it may not take the memory of one that must keep it.
        keepers = [v for v in (first,) if is_resized and elements.homes.get(v) in walker.pinned]
        target = walker.take(first, result, [*outside, *firsts[k + 1 :], *keepers])
        if not first.rank and target.is_temporary:
            elements.sizes[param] = size(Load(target, ()))
        elif is_resized:
            source, target = target, walker.buffer_for(param)
            walker.block.append(Move(source, target))
            walker.context.moved.add(target)
        targets.append(target)
    count, counter = elements.sized(op.attr), Symbol()
    inner = walker.inner(targets, {counter: count})
    inner.elements.counters |= {counter}
    inner.elements.known[index] = as_expr(counter)
    inner.elements.homes.update(zip(carried, targets, strict=True))
    for value, target in zip(yields, targets, strict=True):
        if target.shape and target.is_temporary and target in inner.pinned:
            alike = (v for v in _history(value, op.body) if v.type == value.type)
            inner.destinations.update(dict.fromkeys(alike, target))
    inner.region(op.body)
    # A GPU can repeat a loop by itself only if its arrays stay where they are.
    inner.hand_over(targets, yields, walker.context.is_gpu and op.primitive is p.WHILE)
    condition: Expr | None = Load(targets[0], ()) if op.primitive is p.WHILE else None
    if flag:
        cell = targets[flag.position - 1]
        condition = apply("ne", Load(cell, (ZERO,) * len(cell.shape)), number(cell.element, 0))
    overrun = flag.overrun if flag else None
    walker.block.append(Loop(counter, count, tuple(inner.block), condition, overrun))
    for result, target in zip(results, targets, strict=True):
        elements.settle(result, target)


def _history(value: Value, region: Region) -> list[Value]:
    """The value and its earlier versions, back to the first, or to one from outside `region`."""
    inside, found = set(region.walk()), [value]
    while (op := value.op) and op in inside:
        k = op.results.index(value)
        if op.primitive in (p.UPDATE, p.SCATTER, p.FOR, p.WHILE):
            value = op.args[k]
        elif op.primitive is p.LAUNCH:
            value = op.args[op.attr.writes[k]]
        elif op.primitive is p.COND:
            value = op.body.yields[k]
        else:
            break
        found.append(value)
    return found


def _cond(walker: _Walker, op: Op) -> None:
    elements, handed, targets = walker.elements, dict[Value, Buffer](), list[Buffer]()
    movable: set[Buffer] = set()
    for k, result in enumerate(op.results):
        origins = [_history(region.yields[k], region)[-1] for region in op.regions]
        free = (v for v in origins if v not in handed and v.type == result.type)
        is_input = result in walker.context.inputs
        if origin := next((v for v in free if is_input or walker.is_spare(v, walker.live)), None):
            handed[origin] = target = walker.take(origin, result)
        elif free_in(elements.sized(result.shape)).isdisjoint(targets):
            target = walker.new(result)
        else:  # Each arm will move an array there.
            target = walker.buffer_for(result)
            spares = (elements.homes[v] for v in origins if walker.is_spare(v, walker.live))
            for home in [home for home in spares if home not in walker.pinned | walker.taken]:
                walker.vacate(home, walker.live)
                movable.add(home)
        targets.append(target)
        if not result.rank and target.is_temporary:
            elements.sizes[result] = size(Load(target, ()))
    # An arm may also work in an array that dies here, and that is no result's first version.
    firsts = {_history(v, region)[-1] for region in op.regions for v in region.yields}
    for value in op.free_values():
        if value.rank and value not in firsts and walker.is_spare(value, walker.live):
            home = elements.homes[value]
            is_read = any(walker.reads(other, home) for other in walker.live)
            if not is_read and home not in walker.pinned | walker.taken:
                movable.add(home)
    arms = []
    for region in op.regions:
        inner = walker.inner(targets, {})
        inner.elements.homes.update(handed)
        inner.owned |= movable
        inner.region(region)
        inner.hand_over(targets, region.yields)
        arms.append(tuple(inner.block))
    walker.block.append(Branch(elements.at(op.args[0], ()), arms[0], arms[1]))
    for result, target in zip(op.results, targets, strict=True):
        elements.settle(result, target)


_RULES: dict[Primitive, Callable[[_Walker, Op], None]] = {
    **{p.EMPTY: _empty, p.CONSTANT: _constant, p.UPDATE: _update, p.SCATTER: _scatter},
    **{p.REDUCE: _reduce, p.SCAN: _scan, p.CHECK: _check},
    **{p.LAUNCH: _launch, p.FOR: _loop, p.WHILE: _loop, p.COND: _cond},
    p.ORDERED_REDUCE: _ordered_reduce,
}
