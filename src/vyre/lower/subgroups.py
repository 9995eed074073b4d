"""Give a subgroup to each invocation of a grid that reduces along rows.

Its 32 lanes are the 32 columns of array/orders.py. Each folds its own column, and they then fold
their totals together, so every lane knows the row's total and can go on to use it. They share out
the inner grids too. A row of at most 32 elements is left to one invocation.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from vyre.array.orders import COLUMNS, ROWS
from vyre.array.sizes import ZERO, Size, Symbol, less, minimum, size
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
    length,
    number,
    subexpressions,
)
from vyre.lower.grids import divisions, flat_place
from vyre.lower.reductions import (
    BLOCK,
    as_row,
    blocks_in,
    has_free_order,
    is_short,
    later_passes,
    start_of,
)
from vyre.lower.slots import private_to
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
    rehomed,
    repeat,
    variable,
)

# More totals than this would not stay in registers.
_MAX_TOGETHER = 4
_IDEMPOTENT = "min", "max", "and", "or"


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
    inner = [s for outer in grid.body for s in (outer.body if _is_row(outer) else [outer])]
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


def with_subgroups(grid: Grid) -> Block:
    totals = row_totals(grid)
    is_long = less(COLUMNS, length(totals[0].count))
    lane = Symbol()
    wide = Grid(
        (*grid.axes, lane), (*grid.shape, size(COLUMNS)), _shared(grid, totals[0].count, size(lane))
    )
    waiting = (s.buffer for s in wide.walk() if isinstance(s, Store) and s.indices)
    block = (*(Define(buffer) for buffer in waiting if buffer not in grid.buffers), wide)
    if is_long == 1:
        return block

    def shortened(expr: Expr) -> Expr | None:
        if not (isinstance(expr, Reduce) and expr in totals):
            return None
        return as_row(Reduce(expr.function, expr.index, expr.count, copy(expr.term), expr.origin))

    copy = Substitution({}, shortened)
    # A scalar that two kernels shared would have to live in memory.
    own = {scalar: Buffer(scalar.element) for scalar in private_to(grid)}
    return (Branch(apply("lt", as_expr(0), as_expr(is_long)), block, (rehomed(copy(grid), own),)),)


def _shared(grid: Grid, count: Size, lane: Size) -> Block:
    body, result = grid.body, list[Statement]()
    known: dict[Expr, Expr] = {}
    for place, old in enumerate(body):
        for total in _totals_in(old):
            if total not in known:
                group = _together(total, body[place:], known)
                block, found = _folded(Substitution({}, known.get)(group), lane, grid)
                result += block
                known.update(zip(group, found, strict=True))
        new = Substitution({}, known.get)(old)
        if isinstance(new, Grid):
            result += Barrier(), *_spread(new, lane, new.shape == (count,)), Barrier()
        elif isinstance(new, Store) and (new.indices or not _defines(body, new)):
            value, setup = variable(new.value)
            first = assign(Load(new.buffer, new.indices), value, new.origin)
            result += *setup, Barrier(), Branch(is_below(lane, 1), (first,)), Barrier()
        else:
            result.append(new)
        known = {total: value for total, value in known.items() if not total.free & old.writes}
    return tuple(result)


def _defines(body: Block, store: Store) -> bool:
    return any(isinstance(s, Define) and s.buffer is store.buffer for s in body)


def _together(first: Reduce, rest: Block, known: dict[Expr, Expr]) -> tuple[Reduce, ...]:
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


def _spread(grid: Grid, lane: Size, is_long: bool) -> Block:
    """Masks are slow, so the last step of a long row overlaps the one before."""
    count = length(grid.shape[0])
    steps, last = length((count - 1) // COLUMNS + 1), length(count - COLUMNS)

    def at(first: Size) -> Block:
        return Substitution({grid.axes[0]: length(length(first) + lane)})(grid.body)

    if is_long and not any(buffer.shape for buffer in grid.reads & grid.writes):
        return (repeat(steps, lambda k: at(minimum(k * COLUMNS, last))),)
    if is_long and len(grid.body) == 1 and isinstance(store := at(last)[0], Store):
        value, setup = variable(store.value)
        rest = repeat(length(steps - 1), lambda k: at(k * COLUMNS))
        return *setup, Barrier(), rest, Barrier(), replace(store, value=value)
    return (
        repeat(steps, lambda k: [Branch(is_below(lane, count - k * COLUMNS), at(k * COLUMNS))]),
    )


def _folded(group: Sequence[Reduce], lane: Size, grid: Grid) -> tuple[Block, Sequence[Expr]]:
    count = length(group[0].count)
    whole, rest = length(count // COLUMNS), length(count % COLUMNS)
    (setup, totals), (start, columns) = _started(group), _started(group)

    def terms(first: Size) -> list[Expr]:
        return [Substitution({t.index: length(length(first) + lane)})(t.term) for t in group]

    def steps(first: Size, count: Size) -> Statement:
        return repeat(count, lambda k: _added(group, columns, terms((first + k) * COLUMNS)))

    def turned(total: Reduce, term: Expr) -> Expr:
        """Of the row's last 32 terms, the one that is new and belongs to this lane."""
        if total.function in _IDEMPOTENT:
            return term
        source = cast(cast(as_expr(lane + length(COLUMNS - rest)), I32), U32)
        own = Apply("shuffle", term.type, (term, source))
        return apply("select", is_below(lane, rest), own, start_of(total.function, term.type))

    tail = _added(group, columns, list(map(turned, group, terms(count - COLUMNS))))
    triples = zip(group, totals, columns, strict=True)
    finish = tuple(assign(x, Across(t.function, x, column)) for t, x, column in triples)
    if all(map(has_free_order, group)):
        return (
            *setup,
            *start,
            steps(ZERO, whole),
            Branch(is_below(0, rest), tail),
            *finish,
        ), totals

    def block(k: Size) -> Block:
        first, ending = length(k * ROWS), length((count - 1) // BLOCK + (1 - less(0, rest)))
        return (
            *start,
            steps(first, length(minimum(whole - first, ROWS))),
            Branch(is_below(ending - 1, k), tail),
            *_later_passes(group, columns, k, lane, grid, finish),
        )

    return (*setup, repeat(blocks_in(count), block)), totals


def _started(group: Sequence[Reduce]) -> tuple[Block, Sequence[Expr]]:
    held, setups = zip(*(variable(start_of(t.function, t.type)) for t in group), strict=True)
    return sum(setups, ()), held


def _added(group: Sequence[Reduce], held: Sequence[Expr], terms: Sequence[Expr]) -> Block:
    triples = zip(group, held, terms, strict=True)
    return tuple(assign(x, apply(t.function, x, term)) for t, x, term in triples)


def _later_passes(
    group: Sequence[Reduce],
    columns: Sequence[Expr],
    block: Size,
    lane: Size,
    grid: Grid,
    finish: Block,
) -> Block:
    """A block's totals go up through the passes like a carry through the digits of its number.

    They wait in memory at the first pass that needs more. Those that get through are finished.
    """
    blocks = blocks_in(length(group[0].count))
    if (passes := later_passes(blocks)) == 0:
        return finish
    level, shape = Symbol(), (*grid.shape, passes, size(COLUMNS))
    place = *map(size, grid.axes), size(level), lane
    waiting = [Load(Buffer(total.type, shape, "waiting"), place) for total in group]
    (is_through, setup), (digits, more) = (
        variable(number(BOOL, True)),
        variable(cast(as_expr(block), I32)),
    )
    digit = apply("and", digits, last := number(I32, ROWS - 1))
    body = (
        Branch(apply("lt", number(I32, 0), digit), _added(group, columns, waiting)),
        *map(assign, waiting, columns),
        assign(is_through, apply("or", apply("eq", digit, last), is_below(blocks - 2, block))),
        assign(digits, apply("floordiv", digits, number(I32, ROWS))),
    )
    return *setup, *more, Loop(level, passes, body, is_through), Branch(is_through, finish)
