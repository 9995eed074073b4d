"""Remove what a program does not need, and work out the parts of indices that ranges settle."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from vyre.analysis.footprint import footprint, own_element
from vyre.array import primitives as p
from vyre.array.contractions import as_contraction
from vyre.array.facts import Facts
from vyre.array.nodes import PRIMITIVES, Op, Primitive, Program, Region, Value, substituted
from vyre.array.rewriter import Rewriter
from vyre.array.sizes import Call, Size, Symbol, axis, product, result, size
from vyre.array.versions import versions
from vyre.array.views import IndexMap, reshape
from vyre.ir.nodes import Kernel
from vyre.ir.types import I64, ArrayType

_EFFECTS = [primitive for primitive in PRIMITIVES.values() if primitive.has_effect]


def simplify(program: Program) -> Program:
    # Dead code goes first too, since a value that a loop only passes on hides what it is.
    program = without_dead_code(program)
    return _pruned(_Indices(program).run(program), _EFFECTS)


def with_sizes(program: Program, known: Mapping[Symbol, Size]) -> Program:
    """`program` with sizes in place of some of its inputs' symbols. It still has every input."""
    rewriter = Rewriter()
    rewriter.sizes.update(known)
    params = [Value(substituted(v.type, known), v.name) if v.shape else v for v in program.params]
    rewriter.mapping.update(zip(program.params, params, strict=True))
    with rewriter.inside(Region(tuple(params))) as body:
        rewriter.mapping.update(
            (symbol, rewriter.scalar(value))
            for symbol, value in known.items()
            if isinstance(symbol, Value)
        )
        body.yields = tuple(rewriter.splice(program.body))
    return replace(program, body=body)


class _Indices(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__()
        self.facts, self.versions = Facts.of(program), versions(program)

    def view(self, value: Value, map: IndexMap) -> Value:
        if value.rank and (inner := value.made_by(p.VIEW)):
            value, map = inner.args[0], inner.attr.then(map)
        return super().view(value, self.simplified(map))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.primitive is p.UPDATE:
            (x, new), map = self.all(op.args), self.simplified(self.renamed(op.attr))
            if new is x and map.is_identity(x.shape):  # As after a launch that leaves x alone.
                return [x]
            if launch := new.made_by(p.LAUNCH):
                position = launch.attr.writes[launch.results.index(new)]
                if map.is_identity(x.shape) and launch.args[position] is x and self.is_next(launch):
                    return [new]
                if op.result not in self.versions and _is_reshaped_map(launch, position, x, map):
                    return [self.view(new, reshape(map.shape, x.shape))]
            if op.result in self.versions or not map.is_identity(x.shape):
                return [self.update(x, map, new)]
            # Nothing is left of the old version. A copy is where a view's elements are taken.
            is_shared = new.rank and (not new.op or new.made_by(p.VIEW))
            return [self.map("copy", new) if is_shared else self.broadcast(new, x.shape)]
        if op.primitive is p.REDUCE and op.attr.combine.name == "add":
            if total := as_contraction(self, self[op.args[0]], op.attr.axes):
                return [total]
        if op.primitive is p.LAUNCH and (idle := _idle_parameters(op.attr.kernel)):
            return self.launch_without(op, idle)
        return super().rewrite(op)

    def is_next(self, launch: Op) -> bool:
        """Whether only updates have followed it, so that no fault can come between."""
        others = (op for op in reversed(self.current.ops) if op.primitive is not p.UPDATE)
        return next(others, None) is launch

    def launch_without(self, op: Op, idle: frozenset[int]) -> Sequence[Value]:
        """An array that the kernel never mentions, such as an alias, would be kept for nothing."""
        args, kernel = self.all(op.args), _without_parameters(op.attr.kernel, idle)
        kept = [arg for k, arg in enumerate(args) if k not in idle]
        results = iter(self.append(p.LAUNCH, kept, p.Launch(kernel, self.renamed(op.attr.grid))))
        return [args[k] if k in idle else next(results) for k in op.attr.writes]

    def simplified(self, map: IndexMap) -> IndexMap:
        if not any(isinstance(atom, Call) for index in map.indices for atom in index.atoms):
            return map
        with self.facts.scope():
            for k, length in enumerate(map.shape):
                self.facts.learn_index(axis(k), length)
            return IndexMap(map.shape, tuple(self.facts.simplified(i) for i in map.indices))


def _is_reshaped_map(launch: Op, position: int, x: Value, map: IndexMap) -> bool:
    """Whether each invocation writes its own element of all of `x`, in another shape."""
    kernel, grid = launch.attr.kernel, launch.attr.grid
    places = {touch.place for touch in footprint(kernel).touches if touch.position == position}
    is_whole = x.rank > 0 and product(x.shape) == product(grid) and map == reshape(x.shape, grid)
    return is_whole and places == {own_element(len(grid))}


@lru_cache(maxsize=1024)
def _idle_parameters(kernel: Kernel) -> frozenset[int]:
    used = {arg for op in kernel.body.walk() for arg in op.args}
    idle = ((k, param) for k, param in enumerate(kernel.params) if param not in used)
    return frozenset(k for k, param in idle if isinstance(param.type, ArrayType))


@lru_cache(maxsize=1024)
def _without_parameters(kernel: Kernel, idle: frozenset[int]) -> Kernel:
    params = tuple(param for k, param in enumerate(kernel.params) if k not in idle)
    return replace(kernel, body=replace(kernel.body, params=params))


def without_dead_code(program: Program, effects: Collection[Primitive] = _EFFECTS) -> Program:
    """Loops and branches also lose the results that nothing uses, or that they do not change.

    An operation of one of `effects` stays even if its results are not used.
    """
    has_regions = any(op.regions for op in program.body.ops)
    return _pruned(_Forwarding(program).run(program) if has_regions else program, effects)


def _pruned(program: Program, effects: Collection[Primitive]) -> Program:
    return _Pruning(needed(program.body, effects)).run(program)


def needed(body: Region, effects: Collection[Primitive]) -> set[Value | Op]:
    """The values and operations on which the yields depend, or an operation of `effects` does."""
    owners = {inner: op for op in body.walk() for region in op.regions for inner in region.ops}
    carriers = {
        param: (op, k - 1)
        for op in body.walk()
        for region in op.regions
        for k, param in enumerate(region.params)
    }
    inside, found = set(body.walk()), set[Value | Op]()
    pending: list[Value | Op] = [*body.yields, *(o for o in body.walk() if o.primitive in effects)]
    while pending:
        item = pending.pop()
        if item in found:
            continue
        found.add(item)
        if isinstance(item, Op):
            pending += [owners[item]] if item in owners else []
            if not item.regions:
                pending += item.uses()
            elif item.primitive is p.COND:
                pending += item.args
            else:
                pending += [s for s in getattr(item.attr, "symbols", ()) if isinstance(s, Value)]
                pending += item.results[: item.primitive is p.WHILE]
            continue
        pending += [symbol for symbol in item.type.symbols if isinstance(symbol, Value)]
        if item in carriers and carriers[item][1] >= 0:
            pending.append(carriers[item][0].results[carriers[item][1]])
        elif (op := item.op) and op in inside:
            k = op.results.index(item)
            pending += [op, *(region.yields[k] for region in op.regions)]
            if op.primitive in (p.FOR, p.WHILE):
                pending += [op.args[k], op.body.params[k + 1]]
    return found


class _Narrowing(Rewriter):
    def narrowed(self, op: Op, kept: Sequence[int]) -> None:
        """Copy a loop or a branch with only some of its results, and bind those."""
        regions = []
        for old in op.regions:
            params = old.params[:1] + tuple(old.params[k + 1] for k in kept if old.params)
            regions.append(self.region(Region(params, old.ops, tuple(old.yields[k] for k in kept))))
        if op.primitive is p.COND:
            moved: dict[Symbol, Size] = {
                result(k): self.renamed(size(value)) for k, value in enumerate(op.results)
            }
            moved.update((result(k), size(result(place))) for place, k in enumerate(kept))
            args, attr = op.args, substituted(self.renamed(tuple(op.attr[k] for k in kept)), moved)
        else:
            args, attr = tuple(op.args[k] for k in kept), self.renamed(op.attr)
        results = self.append(op.primitive, self.all(args), attr, regions)
        self.bind([op.results[k] for k in kept], results)


class _Forwarding(_Narrowing):
    """Uses a value itself in place of a result that is always that value."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.origins = {value: value for value in program.body.free_values()}

    def origin(self, value: Value) -> Value:
        if value not in self.origins:
            self.origins[value] = value
            if (op := value.op) and op.regions:
                k = op.results.index(value)
                ends = [self.origin(region.yields[k]) for region in op.regions]
                if op.primitive is p.COND:
                    self.origins[value] = ends[0] if ends[0] == ends[1] else value
                elif ends[0] is op.body.params[k + 1] and (k or op.primitive is p.FOR):
                    is_fixed = op.args[k].type == value.type
                    self.origins[value] = self.origin(op.args[k]) if is_fixed else value
                if self.origins[value].type != value.type:
                    self.origins[value] = value
        return self.origins[value]

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not op.regions:
            return super().rewrite(op)
        kept = [k for k, value in enumerate(op.results) if self.origin(value) is value]
        for k in sorted(set(range(len(op.results))) - set(kept)):
            same = [op.results[k], *op.body.params[k + 1 : k + 2]]
            self.bind(same, [self[self.origin(op.results[k])]] * len(same))
        self.narrowed(op, kept)
        return self.all(op.results)


class _Pruning(_Narrowing):
    def __init__(self, needed: set[Value | Op]) -> None:
        super().__init__()
        self.needed = needed

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op not in self.needed:
            return op.results
        if op.primitive is p.FILTER and op.results[1] not in self.needed:
            return [self.reduce("add", self.cast(self[op.args[0]], I64), [0]), op.results[1]]
        if not op.regions:
            return super().rewrite(op)
        self.narrowed(op, [k for k, value in enumerate(op.results) if value in self.needed])
        return self.all(op.results)
