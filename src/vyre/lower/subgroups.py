"""Give a subgroup to each invocation of a grid that reduces along rows.

Its 32 lanes are the 32 columns of array/orders.py. Each folds its own column, and they then fold
their totals together, so every lane knows the row's total and can go on to use it. They share out
the inner grids too. A short row is left to one invocation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vyre.array.orders import COLUMNS, ROWS
from vyre.array.sizes import ONE, ZERO, Size, Symbol, less, minimum, product, size
from vyre.ir.types import BOOL, I32, U32
from vyre.lower.dependence import Access, ranges_of
from vyre.lower.expressions import (
    Across,
    Apply,
    Buffer,
    Expr,
    Invoke,
    Load,
    Reduce,
    apply,
    as_expr,
    cast,
    free_in,
    is_below,
    is_positive,
    length,
    number,
    subexpressions,
)
from vyre.lower.grids import divisions, flat_place
from vyre.lower.reductions import (
    as_block,
    as_row,
    blocks_in,
    has_free_order,
    is_short,
    later_passes,
    start_of,
)
from vyre.lower.slots import private_to, with_own_scalars
from vyre.lower.statements import (
    Barrier,
    Block,
    Branch,
    Define,
    Grid,
    Loop,
    Statement,
    Store,
    Substitution,
    assign,
    repeat,
    variable,
)

# More totals than this would not stay in registers.
_MAX_TOGETHER = 4
_IDEMPOTENT = "min", "max", "and", "or"
# With nothing else to do for a row, a subgroup is the quicker only above this length.
_SHORT_ALONE = 40
_LIGHT, _PLAIN = 3, ("add", "sub", "mul", "abs", "cast")
_FEW_ROWS, _MANY_BLOCKS = 32, 16
# The longest row whose columns' totals need no further pass.
MAX_ROW_ON_GPU = ROWS * ROWS
_TOGETHER_ON_GPU = 4

Group = tuple[Reduce, ...]  # Reductions that share a loop.


def _suits_lanes(total: Reduce, axes: Sequence[Symbol]) -> bool:
    """Whether lanes along its own index would gather no more than lanes along the last axis."""
    loads = [e for e in subexpressions(total.term) if isinstance(e, Load) and total.index in e.free]
    along, across = (sum(_gathers(load, s) for load in loads) for s in (total.index, *axes[-1:]))
    return along <= across


def _gathers(load: Load, index: Symbol) -> bool:
    flat = flat_place(Access(load.buffer, load.indices, False))
    if flat is not None and all(index not in free_in(call) for call in divisions(flat)):
        slope, rest = flat.split(index)
        if slope == 1 and index not in free_in(rest):
            return False
    return index in free_in(load.indices[:-1])


def row_totals(grid: Grid) -> list[Reduce]:
    """The reductions that a subgroup would share, if it can run the grid."""
    inner = [s for outer in grid.body for s in (outer.inner if _is_row(outer) else [outer])]
    is_plain = all(type(s) is Store or (type(s) is Define and not s.buffer.shape) for s in inner)
    if not (grid.axes and is_plain) or any(type(expr) is Invoke for expr in grid.expressions):
        return []
    found = [total for statement in grid.body for total in _totals_in(statement)]
    changing = {*grid.axes, *grid.writes}
    suits = (_suits_lanes(t, grid.axes) and changing.isdisjoint(free_in(t.count)) for t in found)
    return found if all(suits) and len({total.count for total in found}) == 1 else []


def _is_row(statement: Statement) -> bool:
    return isinstance(statement, Grid) and len(statement.axes) == 1


def _totals_in(statement: Statement) -> list[Reduce]:
    """One that is inside another comes first."""
    inner = ranges_of(statement).keys()
    found = (expr for expr in statement.expressions if isinstance(expr, Reduce))
    own = (t for t in found if not is_short(t.count) and inner.isdisjoint(t.free))
    return sorted(own, key=lambda total: total.key) if isinstance(statement, Store) else []


def with_subgroups(grid: Grid, is_gpu: bool = False) -> Block:
    totals = row_totals(grid)
    is_alone = len(grid.body) == 1
    is_light = is_alone and not is_gpu and len(totals) == 1 and _is_light(totals[0])
    count, shortest = totals[0].count, _SHORT_ALONE if is_alone and not is_gpu else COLUMNS
    writer = _Warp if is_gpu else _Subgroup
    wide = writer(_in_pairs(grid) if is_light else grid, count, is_alone).launches()
    if (is_long := less(shortest, length(count))) == 1:
        return wide

    def shortened(expr: Expr) -> Expr | None:
        if not (isinstance(expr, Reduce) and expr in totals):
            return None
        total = Reduce(expr.function, expr.index, expr.count, copy(expr.term), expr.origin)
        return as_block(total) if shortest > COLUMNS else as_row(total)

    copy = Substitution({}, shortened)
    if is_long == 0:
        return (copy(grid),)
    return (Branch(is_positive(is_long), wide, (with_own_scalars(copy(grid)),)),)


def _is_light(total: Reduce) -> bool:
    """Whether it waits for memory, and not for arithmetic."""
    steps = [expr for expr in subexpressions(total.term) if isinstance(expr, Apply)]
    return len(steps) <= _LIGHT and all(step.function in _PLAIN for step in steps)


def _in_pairs(grid: Grid) -> Grid:
    """A row from each half at once: memory serves two long runs faster than one, or than many.

    A row that is left over pairs with itself.
    """
    (store,), axis, count = grid.body, grid.axes[-1], length(grid.shape[-1])
    assert isinstance(store, Store)
    row, half = size(axis), length(count - count // 2)
    rows = row, length(minimum(row + half * less(row, count // 2), count - 1))
    stores = [Substitution({axis: each})(store) for each in rows]
    values, setups = zip(*(variable(each.value) for each in stores), strict=True)
    ends = (replace(each, value=value) for each, value in zip(stores, values, strict=True))
    return Grid(grid.axes, (*grid.shape[:-1], half), (*sum(setups, ()), *ends))


class _Subgroup:
    """Writes what the subgroup at one place of `grid` does, for rows of more than 32 elements."""

    def __init__(self, grid: Grid, count: Size, is_alone: bool) -> None:
        self.is_alone = is_alone  # Whether its reductions are all that it does.
        self.grid, self.written_count, self.count = grid, count, length(count)
        self.whole, self.rest = length(self.count // COLUMNS), length(self.count % COLUMNS)
        self.blocks = blocks_in(self.count)
        self.axis = Symbol()
        self.lane = size(self.axis)
        self.before: list[Statement] = []

    def launches(self) -> Block:
        body, result = self.grid.body, list[Statement]()
        scalars = private_to(self.grid)
        known: dict[Expr, Expr] = {}
        for place, old in enumerate(body):
            for total in _totals_in(old):
                if total not in known:
                    group = _together(total, body[place:], known)
                    block, found = self.folded(Substitution({}, known.get)(group))
                    result += block
                    known.update(zip(group, found, strict=True))
            new = Substitution({}, known.get)(old)
            if isinstance(new, Grid):
                result += Barrier(), *self.spread(new), Barrier()
            elif isinstance(new, Store) and new.buffer not in scalars:
                value, setup = variable(new.value)
                once = Branch(is_below(self.lane, 1), (replace(new, value=value),))
                result += *setup, Barrier(), once, Barrier()
            else:
                result.append(new)
            known = {total: value for total, value in known.items() if not total.free & old.writes}
        return *self.before, self.launch({}, tuple(result))

    def launch(self, more: dict[Symbol, Size], body: Block) -> Grid:
        axes, shape = (*self.grid.axes, *more), (*self.grid.shape, *more.values())
        return Grid((*axes, self.axis), (*shape, size(COLUMNS)), (*body, Barrier()))

    def memory(self, group: Group, count: Size, index: Size) -> list[Expr]:
        """For each reduction, the lane's place in one of `count` new rows of totals."""
        shape = *self.grid.shape, count, size(COLUMNS)
        buffers = [Buffer(total.type, shape, "partials") for total in group]
        self.before += map(Define, buffers)
        return [Load(each, (*map(size, self.grid.axes), index, self.lane)) for each in buffers]

    def spread(self, grid: Grid) -> Block:
        """Masks are slow, so the last step along a row overlaps the one before."""
        count, is_long = length(grid.shape[0]), grid.shape == (self.written_count,)
        steps, last = length((count - 1) // COLUMNS + 1), length(count - COLUMNS)

        def at(first: Size) -> Block:
            return Substitution({grid.axes[0]: length(length(first) + self.lane)})(grid.body)

        def masked(k: Size) -> Block:
            return (Branch(is_below(self.lane, count - k * COLUMNS), at(k * COLUMNS)),)

        if is_long and not any(buffer.shape for buffer in grid.reads & grid.writes):
            return (repeat(steps, lambda k: at(minimum(k * COLUMNS, last))),)
        if is_long and len(grid.body) == 1 and isinstance(store := at(last)[0], Store):
            value, setup = variable(store.value)
            rest = repeat(length(steps - 1), lambda k: at(k * COLUMNS))
            return *setup, Barrier(), rest, Barrier(), replace(store, value=value)
        return (repeat(steps, masked),)

    def folded(self, group: Group) -> tuple[Block, Sequence[Expr]]:
        (setup, totals), (start, columns) = _started(group), _started(group)
        triples = zip(group, totals, columns, strict=True)
        finish = tuple(assign(x, Across(t.function, x, column)) for t, x, column in triples)
        is_alone = self.is_alone and tuple(row_totals(self.grid)) == group
        if not is_alone and all(map(has_free_order, group)):
            steps = self.steps(group, columns, ZERO, self.whole, ONE)
            return (*setup, *start, *steps, *finish), totals

        def block(k: Size) -> Block:
            steps = self.block(group, columns, k)
            steps = self.unless_shared(group, columns, k, steps) if is_alone else steps
            return *start, *steps, *self.later_passes(group, columns, k, finish)

        return (*setup, repeat(self.blocks, block)), totals

    def block(self, group: Group, columns: Sequence[Expr], k: Size) -> Block:
        count = length(minimum(self.whole - length(k * ROWS), ROWS))
        return self.steps(group, columns, length(k * ROWS), count, less(self.blocks - 2, k))

    def steps(
        self, group: Group, columns: Sequence[Expr], first: Size, count: Size, is_last: Size
    ) -> Block:
        """Add some rows of 32 terms to the columns, and after the last row what is left over."""

        def terms(start: Size) -> list[Expr]:
            index = length(length(start) + self.lane)
            return [Substitution({total.index: index})(total.term) for total in group]

        def turned(total: Reduce, term: Expr) -> Expr:
            """Of the last 32 terms, the one that is new and belongs to this lane."""
            if total.function in _IDEMPOTENT:
                return term
            source = cast(cast(as_expr(self.lane + length(COLUMNS - self.rest)), I32), U32)
            own, start = (
                Apply("shuffle", term.type, (term, source)),
                start_of(total.function, term.type),
            )
            return apply("select", is_below(self.lane, self.rest), own, start)

        rows = repeat(count, lambda k: _added(group, columns, terms((first + k) * COLUMNS)))
        tail = _added(group, columns, list(map(turned, group, terms(self.count - COLUMNS))))
        return rows, Branch(is_below(0, is_last * self.rest), tail)

    def unless_shared(self, group: Group, columns: Sequence[Expr], k: Size, own: Block) -> Block:
        """A few long rows would leave threads idle, so an earlier launch takes their blocks."""
        is_few = less(product(self.grid.shape), _FEW_ROWS) * less(_MANY_BLOCKS, self.blocks)
        if is_few == 0:
            return own
        block, (start, held) = Symbol(), _started(group)
        partials = self.memory(group, length(is_few * self.blocks), size(block))
        body = *start, *self.block(group, held, size(block)), *map(assign, partials, held)
        self.before.append(Branch(is_positive(is_few), (self.launch({block: self.blocks}, body),)))
        loads = tuple(map(assign, columns, Substitution({block: k})(tuple(partials))))
        return (Branch(is_below(0, length(is_few)), loads, own),)

    def later_passes(self, group: Group, columns: Sequence[Expr], k: Size, finish: Block) -> Block:
        """A block's totals go up through the passes like a carry through the digits of its number.

        They wait in memory at the first pass that needs more. Those that get through are finished.
        """
        if (passes := later_passes(self.blocks)) == 0:
            return finish
        waiting = self.memory(group, passes, size(level := Symbol()))
        is_through, setup = variable(number(BOOL, True))
        digits, more = variable(cast(as_expr(k), I32))
        digit = apply("and", digits, last := number(I32, ROWS - 1))
        body = (
            Branch(apply("lt", number(I32, 0), digit), _added(group, columns, waiting)),
            *map(assign, waiting, columns),
            assign(is_through, apply("or", apply("eq", digit, last), is_below(self.blocks - 2, k))),
            assign(digits, apply("floordiv", digits, number(I32, ROWS))),
        )
        return *setup, *more, Loop(level, passes, body, is_through), Branch(is_through, finish)


class _Warp(_Subgroup):
    """The same on a GPU, for rows of up to `MAX_ROW_ON_GPU` elements."""

    def spread(self, grid: Grid) -> Block:
        """Each lane counts its own steps. A row that changes in place is loaded four at a time."""
        steps = length((length(grid.shape[0]) - self.lane + (COLUMNS - 1)) // COLUMNS)

        def at(k: Size) -> Block:
            return Substitution({grid.axes[0]: length(k * COLUMNS + self.lane)})(grid.body)

        def together(k: Size) -> Block:
            stores = [at(k * _TOGETHER_ON_GPU + n)[0] for n in range(_TOGETHER_ON_GPU)]
            held = [(s, *variable(s.value)) for s in stores if isinstance(s, Store)]
            ends = (replace(store, value=value) for store, value, _ in held)
            return *(step for _, _, setup in held for step in setup), *ends

        if len(grid.body) > 1 or not any(buffer.shape for buffer in grid.reads & grid.writes):
            return (repeat(steps, at),)
        whole = length(steps // _TOGETHER_ON_GPU)
        done = whole * _TOGETHER_ON_GPU
        return repeat(whole, together), repeat(length(steps - done), lambda k: at(done + k))

    def unless_shared(self, group: Group, columns: Sequence[Expr], k: Size, own: Block) -> Block:
        return own

    def later_passes(self, group: Group, columns: Sequence[Expr], k: Size, finish: Block) -> Block:
        return finish


def _together(first: Reduce, rest: Block, known: dict[Expr, Expr]) -> Group:
    """With the later reductions that read its arrays and are ready, so that one loop serves."""
    group, written = [first], frozenset[object]()
    for statement in rest:
        for total in _totals_in(statement):
            inner = (e for e in subexpressions(total.term) if isinstance(e, Reduce))
            is_ready = not total.free & written and all(e in known for e in inner)
            is_new = total not in known and total not in group
            if is_ready and is_new and _rows(total) & _rows(first):
                group.append(total)
        written |= statement.writes
    return tuple(group[:_MAX_TOGETHER])


def _rows(total: Reduce) -> set[object]:
    loads = (e for e in subexpressions(total.term) if isinstance(e, Load))
    return {load.buffer for load in loads if total.index in load.free}


def _started(group: Group) -> tuple[Block, Sequence[Expr]]:
    held, setups = zip(*(variable(start_of(t.function, t.type)) for t in group), strict=True)
    return sum(setups, ()), held


def _added(group: Group, held: Sequence[Expr], terms: Sequence[Expr]) -> Block:
    triples = zip(group, held, terms, strict=True)
    return tuple(assign(x, apply(t.function, x, term)) for t, x, term in triples)
