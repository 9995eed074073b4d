"""Reverse mode: run a region forward, and then send cotangents back through its operations.

A branch runs its arm again before it goes back through it, and a loop does so for each step, from
what tapes.py has kept.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.nodes import Op, Primitive, Program, Region, Type, Value
from vyre.array.simplify import needed, without_dead_code
from vyre.array.sizes import ONE, ZERO, Size, size
from vyre.array.views import IndexMap
from vyre.autodiff import partials
from vyre.autodiff.copier import Copier
from vyre.autodiff.cotangents import Cotangents
from vyre.autodiff.marks import CUSTOM, inputs_of
from vyre.autodiff.stand_ins import Function
from vyre.autodiff.tapes import BackStep, Tape
from vyre.autodiff.terms import Term
from vyre.autodiff.undoing import Write, only_grows, small_reads, writes_of
from vyre.ir.types import I64


class Reverse(Copier):
    def __init__(self, function: Function, is_replay: bool = False) -> None:
        super().__init__(function.is_nested, is_replay)
        self.function, self.activity = function, function.activity
        self.steps: dict[Op, BackStep] = {}
        self.tapes: dict[Op, Tape] = {}
        # The writes to take back on the way, so that no array need be copied to outlive them.
        self.writes: dict[Op, list[Write]] = {}
        self.saved: dict[Value, list[Value]] = {}
        # The results of reads that come from a tape, so that their whole array need not.
        self.reads: dict[Op, Value] = {}
        # For each length that changes between the steps of a loop, the most that it reaches.
        self.bounds: dict[Size, Size] = {}

    def start(self, primals: Sequence[Value]) -> list[Value]:
        """Compute the function's yields."""
        self.bind(self.function.region.params, primals)
        return self.forward(self.function.region)

    def pull(self, cotangents: Sequence[Value]) -> list[Value]:
        """Those of the parameters, from those of the first yields. It may be called again."""
        region = self.function.region
        with self.inside(Region()) as back:
            sums = Cotangents(self, self.function)
            for value, cotangent in zip(region.yields, cotangents, strict=False):
                sums.add(value, Term(cotangent))
            self.backward(region, sums)
            found = (
                (v, sums.pop(v) or sums.terms.nothing(self[v].type, False)) for v in region.params
            )
            back.yields = tuple(sums.terms.plain(sums.cropped(*pair)) for pair in found)
        back = without_dead_code(Program("pull_back", back), [p.CHECK]).body
        self.current.ops += back.ops
        return list(back.yields)

    def forward(self, region: Region) -> list[Value]:
        for op in region.ops:
            self.location = op.location
            for write in self.writes.get(op, ()):
                self.saved[write.new] = [
                    self.view(self[write.old], self.renamed(m)) for m in write.maps
                ]
            if op in self.reads:
                self.bind(op.results, [self.reads[op]])
            elif op.primitive in (p.FOR, p.WHILE) and op in self.activity and not self.grows(op):
                if op not in self.steps:
                    self.steps[op] = self.back_step(op)
                tape = self.tapes[op] = Tape(self.steps[op])
                self.bind(op.results, tape.record(self))
            else:
                self.bind(op.results, self.rewrite(op))
        return self.all(region.yields)

    def grows(self, loop: Op) -> bool:
        """Whether it only makes room, so that cotangents can pass it as they are."""
        params = enumerate(loop.body.params[1:])
        return all(only_grows(loop, k) for k, param in params if param in self.activity)

    def backward(self, region: Region, sums: Cotangents) -> None:
        for op in reversed(region.ops):
            self.location = op.location
            is_wanted = any(result in sums for result in op.results)
            is_loop = is_wanted and op in self.tapes
            # A loop's way back starts from its results, and takes its writes back by itself.
            restored = {op.results[k] for k in self.steps[op].logs} if is_loop else set()
            self.undo(w for w in self.writes.get(op, ()) if w.new not in restored)
            if is_loop:
                firsts = self.tapes[op].unwind(self, sums)
                for write in self.writes.get(op, ()):
                    if write.new in restored:
                        self.bind([write.old], [firsts[op.results.index(write.new)]])
            elif is_wanted and op.primitive in (p.FOR, p.WHILE):
                for old, term in zip(op.args, sums.pop_all(op.results), strict=True):
                    if term:
                        sums.add(old, term)
            elif is_wanted and op.primitive in (p.COND, CUSTOM):
                (_cond if op.primitive is p.COND else _custom)(self, op, sums)
            elif is_wanted and (term := sums.pop(op.result)):
                is_write = op.primitive in (p.UPDATE, p.SCATTER)
                _RULES[op.primitive](
                    self, op, term if is_write else sums.cropped(op.result, term), sums
                )

    def undo(self, writes: Iterable[Write]) -> None:
        for write in writes:
            array = self[write.new]
            for map, saved in zip(write.maps, self.saved[write.new], strict=True):
                array = self.update(array, self.renamed(map), saved)
            self.bind([write.old], [array])

    def back_step(self, op: Op) -> BackStep:
        facts, (index, *params) = self.function.facts, op.body.params
        r = Reverse(self.function, is_replay=True)
        r.steps, sums = self.steps, Cotangents(r, self.function)
        varying = (n for param in params for n in param.shape if n.symbols & set(params))
        bounds = {length: Value(Type(I64)) for length in varying}
        r.bounds = {length: size(bound) for length, bound in bounds.items()}
        carried = [k for k, param in enumerate(params) if param in self.activity]
        free = [value for value in op.body.free_values() if value in self.activity]
        owners = [*(params[k] for k in carried), *free]
        seeds = [Value(Type(v.element, tuple(r.bounds.get(n, n) for n in v.shape))) for v in owners]
        with facts.scope():
            facts.learn(index)
            if op.attr is not None:
                facts.learn_index(index, op.attr)
            found = {k: writes_of(op.body, k, facts) for k in range(len(params))}
            logs = {k: writes for k, writes in found.items() if writes is not None}
            for write in (write for writes in logs.values() for write in writes):
                r.writes.setdefault(write.op, []).append(write)
            reads = (x for k in found if k not in logs for x in small_reads(op.body, k))
            r.reads = {read: Value(read.result.type) for read in reads}
            r.forward(op.body)
            versions = {k: {r[write.new] for write in writes} for k, writes in logs.items()}
            ends = [*(op.body.yields[k] for k in carried), *free]
            for end, owner, seed in zip(ends, owners, seeds, strict=True):
                sums.add(end, Term(seed, sums.keeps(owner)))
            r.backward(op.body, sums)
            back = [
                sums.fitted(owner, term, seed.shape, sums.keeps(owner))
                for owner, term, seed in zip(owners, sums.pop_all(owners), seeds, strict=True)
            ]
        states: dict[int, Value] = {}
        while True:
            r.body.yields = (*back, *states.values())
            used = needed(r.body, [p.CHECK])
            # An array that the replay does not write is still as it was at the start of the step.
            wanted = {
                k: params[k] if used.isdisjoint(versions[k]) else r[params[k]]
                for k in logs
                if params[k] in used
            }
            if wanted == states:
                break
            states = wanted
        region = without_dead_code(Program("back", r.body), [p.CHECK]).body
        whole = [k for k, param in enumerate(params) if param in used and k not in logs]
        logged = {k: logs[k] for k in states}
        taped = {read: value for read, value in r.reads.items() if value in used}
        return BackStep(op, region, carried, free, seeds, bounds, whole, logged, taped, facts)


def _map(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    values = r.all([*op.args, op.result])
    for k, arg in enumerate(op.args):
        if arg in r.activity and partials.depends_on(op, k):
            slope = partials.partial_of(r, op, k, values)
            sums.add_repeated(arg, sums.terms.times(term, slope, sums.keeps(arg)))


def _cast(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    sums.add(op.args[0], term.through(lambda x: r.cast(x, op.args[0].element)))


def _view(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    if ZERO not in term.value.shape:
        sums.add_through(op.args[0], r.renamed(op.attr), term)


def _update(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    (old, new), map = op.args, r.renamed(op.attr)
    sums.add_repeated(new, term.through(lambda x: r.view(x, map)))
    sums.add_outside(old, map, term)


def _gather(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    sums.add_at(op.args[0], r.all(op.args[1:]), term)


def _scatter(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    (old, new), indices = op.args[:2], r.all(op.args[2:])
    part = term.through(lambda x: r.emit(p.GATHER, x, *indices))
    if op.attr.combine:
        sums.add(old, term)
    else:
        rest = sums.terms.marked(term, sums.keeps(old))
        blank = sums.terms.nothing(Type(old.element), rest.is_marked).value
        sums.add(old, rest.through(lambda x: r.emit(p.SCATTER, x, blank, *indices, attr=op.attr)))
        if not op.attr.is_unique and (shape := part.value.shape):  # The last to be put there stays.
            flat = views.flat_index(shape, views.positions(len(shape)))
            turn = r.emit(p.IOTA, attr=IndexMap.of(shape, [flat]))
            last = r.emit(p.SCATTER, r.empty(I64, r[old].shape), turn, *indices, attr=op.attr)
            part = sums.terms.where(r.map("eq", r.emit(p.GATHER, last, *indices), turn), part)
    sums.add_repeated(new, part)


def _reduce(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    shape = r[op.args[0]].shape
    sums.add(op.args[0], term.through(lambda x: sums.terms.spread(x, shape, op.attr.axes)))


def _scan(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    shape, (k,) = term.value.shape, op.attr.axes
    places = list(views.positions(len(shape)))
    flip = IndexMap.of(shape, [*places[:k], shape[k] - 1 - places[k], *places[k + 1 :]])
    sums.add(
        op.args[0],
        term.through(lambda x: r.view(r.emit(p.SCAN, r.view(x, flip), attr=op.attr), flip)),
    )


def _contract(r: Reverse, op: Op, term: Term, sums: Cotangents) -> None:
    rank = op.result.rank
    for k, arg in enumerate(op.args):
        if arg in r.activity:
            # A view of a view would read the version of the array that is under both.
            other, keeps = r.map("copy", r[op.args[1 - k]]), sums.keeps(arg)
            if k == 0 and term.value.shape[-2] == ONE:  # A reduction runs along the rows.
                repeated = term.through(partial(r.broadcast, shape=other.shape))
                found = sums.terms.total(
                    sums.terms.scaled(repeated, other, keeps), [rank - 1], keeps
                )
                found = found.through(
                    partial(sums.terms.spread, shape=r[arg].shape, axes=[rank - 2])
                )
            else:
                turned = views.transpose(other.shape, [*range(rank - 2), rank - 1, rank - 2])
                found = sums.terms.product(term, r.view(other, turned), k == 0, keeps, op)
            sums.add(arg, found)


def _custom(r: Reverse, op: Op, sums: Cotangents) -> None:
    rule, copier = op.attr, r.fork(is_replay=False)
    copier.bind(rule.kept, r.all(op.args[rule.results + rule.inputs :]))
    terms, seeds = sums.terms, []
    for param, result in zip(rule.pull_back.params, op.results, strict=True):
        if term := sums.pop(result):
            seeds.append(term := sums.cropped(result, term))
        copier.bind([param], [terms.plain(term or terms.nothing(r[result].type, False))])
    for value, cotangent in zip(inputs_of(op), copier.splice(rule.pull_back), strict=True):
        term = Term(cotangent)
        if all(seed.is_marked for seed in seeds):  # A call that nothing reads adds nothing.
            uses = (terms.is_used(seed, range(rule.batch, seed.value.rank)) for seed in seeds)
            is_used, axes = reduce(partial(r.map, "or"), uses), range(rule.batch, cotangent.rank)
            term = terms.where(terms.spread(is_used, cotangent.shape, axes), term)
        sums.add(value, term)


def _cond(r: Reverse, op: Op, sums: Cotangents) -> None:
    seeds = [sums.pop(result) for result in op.results]
    free = [value for value in op.free_values() if value in r.activity]
    before = [sums.pop(value) for value in free]
    arms: list[tuple[Region, list[Term | None]]] = []
    for old in op.regions:
        with r.inside(Region()) as arm:
            inner = r.fork(is_replay=True)
            inner.forward(old)
            own = Cotangents(inner, r.function)
            for value, term in zip((*free, *old.yields), (*before, *seeds), strict=True):
                if term:
                    own.add(value, term)
            inner.backward(old, own)
            arms.append((arm, own.pop_all(free)))
    r.location, types = op.location, []
    for k, value in enumerate(free):
        room = tuple(r.bounds.get(n, n) for n in r[value].shape)
        types.append(Type(value.element, room))
        for arm, terms in arms:
            with r.inside(arm):
                arm.yields += (sums.fitted(value, terms[k], room, sums.keeps(value)),)
    results = r.append(p.COND, r.all(op.args), tuple(types), [arm for arm, _ in arms])
    for value, result in zip(free, results, strict=True):
        sums.add(value, Term(result, sums.keeps(value)))


_RULES: dict[Primitive, Callable[[Reverse, Op, Term, Cotangents], None]] = {
    **{p.MAP: _map, p.CAST: _cast, p.VIEW: _view, p.UPDATE: _update, p.GATHER: _gather},
    **{p.SCATTER: _scatter, p.REDUCE: _reduce, p.SCAN: _scan, p.CONTRACT: _contract},
}
