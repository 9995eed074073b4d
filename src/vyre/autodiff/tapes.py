"""Keep what the way back through a loop needs, in memory that grows as the root of its length.

The loop is cut into segments. Going forward, it keeps its state at the start of each, and tapes
the steps of the last. Going back, it runs each earlier segment again to tape that one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.builder import Builder
from vyre.array.facts import Facts
from vyre.array.nodes import Const, Op, Region, Value
from vyre.array.sizes import ZERO, Shape, Size, less, maximum, minimum, product, size
from vyre.array.views import IndexMap
from vyre.autodiff.copier import Copier, repeat
from vyre.autodiff.cotangents import Cotangents
from vyre.autodiff.terms import Term
from vyre.autodiff.undoing import Write
from vyre.ir.types import I64

# A tape of this size is not worth cutting.
SEGMENT_BYTES = 16 << 20


class BackStep:
    """One step of the way back through the loop `op`, in terms of that loop's own values.

    `region` takes the `seeds`, which are the cotangents of the `carried` values after the step and
    those of the `free` ones so far, and yields the next. Of the state before the step, it reads the
    values at the positions `whole`, and the arrays that have `logs`, which it yields too. It takes
    the results of some of the step's `reads` as values of its own.
    """

    def __init__(
        self,
        op: Op,
        region: Region,
        carried: Sequence[int],
        free: Sequence[Value],
        seeds: Sequence[Value],
        bounds: Mapping[Size, Value],
        whole: Sequence[int],
        logs: Mapping[int, Sequence[Write]],
        reads: Mapping[Op, Value],
        facts: Facts,
    ) -> None:
        self.op, self.region, self.carried, self.free = op, region, carried, free
        self.seeds, self.bounds, self.logs = seeds, bounds, logs
        self.reads = {Op(op.primitive, op.args, op.attr).result: v for op, v in reads.items()}
        self.params = params = op.body.params[1:]
        self.read = [params[k] for k in (*whole, *logs)]
        self.read += dict.fromkeys(x for x in params if reads and x not in self.read)
        # What a step tapes, by the operation before which it does, or None for its start.
        self.entries: dict[Op | None, list[Value]] = {None: [params[k] for k in whole]}
        self.entries.update((each, []) for each in op.body.ops)
        self.saved: dict[Value, list[Value]] = {}
        own = {*params, *(result for each in op.body.ops for result in each.results)}
        for write in (write for writes in logs.values() for write in writes):
            symbols = {s for map in write.maps for s in map.symbols if isinstance(s, Value)} & own
            self.saved[write.new] = [Op(p.VIEW, [write.old], map).result for map in write.maps]
            self.entries[write.op] += [
                *sorted(symbols, key=lambda s: s.key),
                *self.saved[write.new],
            ]
        for read, entry in zip(reads, self.reads, strict=True):
            self.entries[read].append(entry)
        self.taped = [entry for entries in self.entries.values() for entry in entries]
        self.count = op.attr if op.attr is None or facts.proves(op.attr) else maximum(op.attr, 0)
        arrays = [value for value in (*op.args, *op.body.free_values()) if value.rank]
        self.is_short = op.attr is not None and all(
            _is_small(op.attr, entry, arrays, facts) for entry in self.taped
        )


def _is_small(count: Size, entry: Value, arrays: Sequence[Value], facts: Facts) -> bool:
    """Whether the entry's tape is sure to be no larger than an array that the loop uses anyway."""
    elements = product(entry.shape)
    return any(
        facts.proves(length - count)
        and (not entry.rank or facts.proves(product(x.shape[:k] + x.shape[k + 1 :]) - elements))
        for x in arrays
        for k, length in enumerate(x.shape)
    )


def _row(shape: Shape, slot: Size) -> IndexMap:
    return IndexMap.of(shape, [slot, *views.positions(len(shape))])


def _named(b: Builder, value: Size) -> Size:
    """A count as one symbol. Sizes that nest in each other would grow exponentially."""
    return p.size_of(b.map("max", b.scalar(value), Const(I64, 0)))


def _root(b: Builder, square: Size) -> Size:
    """The greatest power of two that is at most the square root, or 1."""
    root: Value = Const(I64, 1)
    for shift in (16, 8, 4, 2, 1):
        next = b.map("mul", root, Const(I64, 1 << shift))
        fits = b.map("le", b.map("mul", next, next), b.scalar(square))
        root = b.map("select", fits, next, root)
    return p.size_of(root)


class Tape:
    """One run of a loop. `record` emits its way forward, and `unwind` its way back."""

    def __init__(self, step: BackStep) -> None:
        self.step, self.op = step, step.op
        self.count = self.length = ZERO  # Of the loop, and of a segment.
        self.segments = ZERO  # Before the last.
        self.bounds: dict[Size, Size] = {}
        self.tapes: Sequence[Value] = ()
        self.checkpoints: Sequence[Value] = ()

    def record(self, c: Copier) -> Sequence[Value]:
        """Gives the loop's results."""
        op, step, results = self.op, self.step, None
        if op.primitive is p.WHILE or step.bounds:
            results, c = self._measure(c), c.fork(is_replay=True)
        else:
            self.count = c.renamed(step.count)
        state: Sequence[Value] = c.all(op.args)
        self.length = self.count
        if step.taped and not step.is_short:
            state = self._run_to_last_segment(c, state)
        tapes = self._shelves(c, step.taped, minimum(self.length, self.count))
        if tapes or results is None:
            done = _named(c, self.segments * self.length) if self.checkpoints else ZERO
            last = self._run(c, done, self.count - done, state, tapes)
            results, self.tapes = results or last[: len(state)], last[len(state) :]
        return results

    def _measure(self, c: Copier) -> Sequence[Value]:
        """Run the loop, to find its number of steps and the most that each length reaches."""
        op, c, lengths = self.op, c.fork(), list(self.step.bounds)
        params, count = self.step.params, len(self.op.args)

        def lengths_of(state: Sequence[Value]) -> list[Size]:
            known = c.fork()
            known.bind(params, state)
            return [known.renamed(length) for length in lengths]

        def step(index: Size, carried: Sequence[Value]) -> list[Value]:
            c.bind(op.body.params[:1], [c.scalar(index)])
            state = c.splice(op.body)
            pairs = zip(carried[count + 1 :], lengths_of(state), strict=True)
            return [*state, c.scalar(index + 1), *(c.map("max", a, c.scalar(n)) for a, n in pairs)]

        state = c.all(op.args)
        firsts = [*state, *map(c.scalar, [ZERO, *lengths_of(state)])]
        results = repeat(c, c.renamed(op.attr), firsts, step, c.parameters(params), op.primitive)
        self.count, *bounds = map(size, results[count:])
        self.bounds = dict(zip(lengths, bounds, strict=True))
        return results[:count]

    def _room(self, c: Copier, value: Value) -> Shape:
        return tuple(self.bounds.get(n) or c.renamed(n) for n in value.shape)

    def _shelves(self, c: Copier, values: Sequence[Value], count: Size) -> list[Value]:
        return [c.empty(value.element, (count, *self._room(c, value))) for value in values]

    def _run_to_last_segment(self, c: Copier, state: Sequence[Value]) -> Sequence[Value]:
        def bytes_of(values: Sequence[Value]) -> Size:
            return sum((product(self._room(c, v)) * v.element.size for v in values), size(1))

        step, c = self.step, c.fork()
        each = bytes_of(step.taped)
        balanced = _root(c, self.count * (bytes_of(step.read) // each + 1))
        self.length = p.size_of(
            c.map("max", c.scalar(balanced), c.scalar(size(SEGMENT_BYTES) // each))
        )
        self.segments = _named(c, maximum(self.count - 1, 0) // self.length)
        self.count = _named(c, self.count)

        def segment(number: Size, carried: Sequence[Value]) -> list[Value]:
            now, shelves = carried[: len(state)], carried[len(state) :]
            kept = [
                c.update(s, _row(x.shape, number), x) for s, x in zip(shelves, now, strict=True)
            ]
            return [*self._run(c, _named(c, number * self.length), self.length, now), *kept]

        firsts = [*state, *self._shelves(c, step.params, self.segments)]
        results = repeat(c, self.segments, firsts, segment, c.fork().parameters(step.params))
        self.checkpoints = results[len(state) :]
        return results[: len(state)]

    def _run(
        self,
        c: Copier,
        start: Size,
        count: Size,
        state: Sequence[Value],
        tapes: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """Some of the steps. It gives the state after them, and then the tapes."""
        body, c = self.op.body, c.fork()
        entries = self.step.entries if tapes else {}

        def step(slot: Size, carried: Sequence[Value]) -> list[Value]:
            c.bind(body.params[:1], [c.scalar(start + slot)])
            blank, filled = iter(carried[len(state) :]), []
            for op in (None, *body.ops):
                for entry in entries.get(op, ()):
                    is_saved = entry.op and entry not in c.mapping
                    (value,) = c.rewrite(entry.op) if entry.op and is_saved else [c[entry]]
                    filled.append(c.update(next(blank), _row(value.shape, slot), value))
                if op:
                    c.location = op.location
                    c.bind(op.results, c.rewrite(op))
            return [*c.all(body.yields), *filled]

        return repeat(c, count, [*state, *tapes], step, c.parameters(self.step.params))

    def _fetch(
        self, c: Copier, values: Sequence[Value], shelves: Sequence[Value], slot: Size
    ) -> None:
        for value, shelf in zip(values, shelves, strict=True):
            c.bind([value], [c.view(shelf, _row(c.renamed(value.shape), slot))])

    def unwind(self, c: Copier, sums: Cotangents) -> dict[int, Value]:
        """Send the results' cotangents back. It gives the logged arrays as they were at first."""
        op, step = self.op, self.step
        ends = [*(op.results[k] for k in step.carried), *step.free]
        owners = [*(step.params[k] for k in step.carried), *step.free]
        keeps = [sums.keeps(owner) for owner in owners]
        seeds = [
            sums.fitted(end, sums.pop(end), self._room(c, owner), flag)
            for end, owner, flag in zip(ends, owners, keeps, strict=True)
        ]
        carried: Sequence[Value] = [*seeds, *(c[op.results[k]] for k in step.logs)]
        if self.checkpoints:
            carried = self._unwind_segments(c, carried)
        else:
            carried = self._unwind_steps(c, ZERO, self.count, carried, self.tapes)
        firsts = [*(op.args[k] for k in step.carried), *step.free]
        for first, cotangent, flag in zip(firsts, carried, keeps, strict=False):
            sums.add(first, Term(cotangent, flag))
        return dict(zip(step.logs, carried[len(seeds) :], strict=True))

    def _unwind_segments(self, c: Copier, carried: Sequence[Value]) -> Sequence[Value]:
        count, params = len(carried), self.step.params
        last = self.count - self.segments * self.length

        def segment(turn: Size, values: Sequence[Value]) -> list[Value]:
            number, tapes = self.segments - turn, values[count:]
            start = _named(c, number * self.length)
            with c.inside(Region()) as again:
                replay = c.fork(is_replay=True)
                self._fetch(replay, params, self.checkpoints, number)
                run = self._run(replay, start, self.length, replay.all(params), tapes)
                again.yields = tuple(run[len(params) :])
            is_earlier, types = (
                c.map("lt", Const(I64, 0), c.scalar(turn)),
                tuple(t.type for t in tapes),
            )
            tapes = c.append(p.COND, [is_earlier], types, [again, Region(yields=tuple(tapes))])
            steps = _named(c, last + less(0, turn) * (self.length - last))
            return [
                *self._unwind_steps(c, start, steps, values[:count], tapes),
                *tapes,
            ]

        return repeat(c, self.segments + 1, [*carried, *self.tapes], segment)[:count]

    def _unwind_steps(
        self, c: Copier, start: Size, count: Size, carried: Sequence[Value], tapes: Sequence[Value]
    ) -> Sequence[Value]:
        step, c = self.step, c.fork(is_replay=False)
        c.bind(list(step.bounds.values()), [c.scalar(self.bounds[n]) for n in step.bounds])

        def back(turn: Size, values: Sequence[Value]) -> list[Value]:
            slot = count - 1 - turn
            c.bind(self.op.body.params[:1], [c.scalar(start + slot)])
            c.bind(step.seeds, values[: len(step.seeds)])
            self._fetch(c, step.taped, tapes, slot)
            c.bind(list(step.reads.values()), c.all(list(step.reads)))
            for (k, writes), array in zip(
                step.logs.items(), values[len(step.seeds) :], strict=True
            ):
                for write in reversed(writes):
                    for map, saved in zip(write.maps, step.saved[write.new], strict=True):
                        array = c.update(array, c.renamed(map), c[saved])
                c.bind([step.params[k]], [array])
            return c.splice(step.region)

        return repeat(c, count, carried, back)
