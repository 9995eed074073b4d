"""Products of matrices, in blocks that stay in the caches and tiles that stay in registers.

The sum over k is cut into blocks, and each goes on from the totals that the one before left. So
every element is still one chain in ascending k. For each block, the right operand is copied into
narrow panels, and an invocation takes several rows, which share their loads of a panel. A product
with very few rows reads that operand where it is, a few of its rows at a time.

That is how a CPU does it. A GPU gives a square of the result to each workgroup, as tiles.py says.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeGuard, TypeVar

from vyre.array.nodes import Op
from vyre.array.sizes import ONE, ZERO, Shape, Size, Symbol, less, maximum, minimum, product, size
from vyre.array.views import unflattened
from vyre.ir.types import I32
from vyre.lower import tiles
from vyre.lower.dependence import ranges_of
from vyre.lower.expressions import (
    Apply,
    Buffer,
    Expr,
    FastFold,
    Fold,
    Load,
    apply,
    as_expr,
    cast,
    free_in,
    is_below,
    length,
    subexpressions,
)
from vyre.lower.reductions import Place
from vyre.lower.schedule import is_small
from vyre.lower.statements import (
    Block,
    Branch,
    Define,
    Grid,
    Prefetch,
    Statement,
    Store,
    Substitution,
    assign,
    either,
    over,
    repeat,
    variable,
    with_blocks,
)
from vyre.lower.target import Target

# With two vectors across, six rows leave an AVX2 processor just enough registers for the operands.
_ROWS = 6
_PANEL_BYTES, _STRIP_BYTES = 512, 192 << 10
# Packing costs more than it saves for so few rows.
_FEW = 16
# A sum of a fixed length up to the first stays in its grid, as does a product of so few terms.
_SHORT, _SMALL = 8, 2048


# The length of a block of the sum.
_DEPTH = 256
# A processor fetches ahead in about so many rows at once, and best in runs of so many bytes.
_SWEPT_ROWS, _RUN_BYTES = 6, 24 << 10
# On a GPU: a smaller result would leave most of a square empty, and fewer of the large squares
# would leave some of its multiprocessors idle.
_LEAST_AREA, _MANY_SQUARES = 512, 127

T = TypeVar("T")


def block_products(block: Block, target: Target) -> Block:
    result: list[Statement] = []
    for statement in block:
        if is_small(statement):
            result.append(statement)
        elif isinstance(statement, Grid):
            result += _with_products_first(statement, target)
        else:
            result.append(with_blocks(statement, lambda inner: block_products(inner, target)))
    return tuple(result)


def _with_products_first(grid: Grid, target: Target) -> Block:
    if len(grid.body) != 1 or not isinstance(store := grid.body[0], Store):
        return (grid,)
    folds = (expr for expr in grid.expressions if isinstance(expr, Fold))
    products = [found for fold in folds if (found := _Product.of(fold, grid, store.origin))]
    if target.is_gpu:
        return _in_squares(grid, products, target)
    before: list[Statement] = []
    totals: dict[Expr, Expr] = {}
    for found in products:
        total = Load(store.buffer, store.indices)
        if totals or not _can_hold(store, found.fold, grid):
            total = Load(
                Buffer(found.fold.type, grid.shape, "product"), tuple(map(size, grid.axes))
            )
            before.append(Define(total.buffer))
        before += found.into(total)
        totals[found.fold] = total
    if totals.get(store.value) is not Load(store.buffer, store.indices):
        before.append(Substitution({}, totals.get)(grid))
    return either(sum((found.gains for found in products), ZERO), tuple(before), (grid,))


def _in_squares(grid: Grid, products: Sequence[_Product], target: Target) -> Block:
    """The last product takes the rest of the grid into its kernel. Any others are stored."""
    if not products:
        return (grid,)
    (store,), before, place = grid.body, list[Statement](), tuple(map(size, grid.axes))
    assert isinstance(store, Store)
    *others, last = products
    for found in others:
        totals = Buffer(found.fold.type, grid.shape, "product")
        own = Store(totals, place, found.fold, store.origin)
        before += Define(totals), *found.in_squares(own, target)
        store = found.replaced(store, Load(totals, place))
    gains = sum((found.fills_squares for found in products), ZERO)
    # A square has a last row and a last column.
    gains *= less(0, product(grid.shape))
    return either(gains, (*before, *last.in_squares(store, target)), (grid,))


def _can_hold(store: Store, fold: Fold, grid: Grid) -> bool:
    """Whether the totals can grow where the grid will store what it makes of them."""
    buffer, last = store.buffer, store.indices[-1] if store.indices else ONE
    is_plain = type(store) is Store and not any(
        isinstance(x, Buffer) for x in free_in(store.indices)
    )
    is_own = buffer.input is None and buffer not in grid.reads and buffer.element is fold.type
    return is_plain and is_own and last.split(grid.axes[-1])[0] == 1


def factors_of(fold: Fold) -> Sequence[Expr]:
    if fold.function == "add" and isinstance(term := fold.terms[0], Apply):
        return term.args if term.function == "mul" and not fold.type.is_float else ()
    return fold.terms if fold.function == "fma" else ()


def _runs_along(value: Expr, axis: Symbol) -> bool:
    """Whether the arrays that it reads hold that axis in neighbouring elements."""
    loads = (e for e in subexpressions(value) if isinstance(e, Load) and axis in e.free)
    return all(
        e.indices[-1].split(axis)[0] == 1 and axis not in free_in(e.indices[:-1]) for e in loads
    )


def _is_in_argument(value: Expr) -> TypeGuard[Load]:
    """Whether it is an element of an argument, at a place that takes no load to find."""
    if not isinstance(value, Load) or value.buffer.input is None:
        return False
    return not any(isinstance(x, Buffer) and x.shape for x in free_in(value.indices))


def _blocks(count: Size, each: Size | int) -> Size:
    return length((count - 1) // each + 1)


@dataclass(frozen=True)
class _Product:
    """The axes of a grid: those along which only `left` varies, only `right`, and the others."""

    fold: Fold
    left: Expr
    right: Expr
    rows: dict[Symbol, Size]
    column: Symbol
    columns: Size
    batch: dict[Symbol, Size]
    origin: Op | None

    @staticmethod
    def of(fold: Fold, grid: Grid, origin: Op | None) -> _Product | None:
        axes, factors = dict(zip(grid.axes, grid.shape, strict=True)), factors_of(fold)
        is_short = fold.stop.constant is not None and fold.stop.constant <= _SHORT
        inner = ranges_of(grid).keys() - axes.keys()
        if not factors or is_short or fold.free & inner or free_in(fold.stop) & axes.keys():
            return None
        left, right = factors
        columns = [axis for axis in axes if axis in right.free and axis not in left.free]
        if not columns:
            return None
        count = length(axes.pop(columns[-1]))
        rows = {axis: n for axis, n in axes.items() if axis not in right.free}
        batch = {axis: n for axis, n in axes.items() if axis not in rows}
        return _Product(fold, left, right, rows, columns[-1], count, batch, origin)

    @property
    def height(self) -> Size:
        return length(product(tuple(self.rows.values())))

    @property
    def is_symmetric(self) -> bool:
        """As `x.T @ x` is. Then the tiles above the diagonal are copied from those below."""
        if len(self.rows) != 1 or self.height != self.columns:
            return False
        return Substitution(dict.fromkeys(self.rows, size(self.column)))(self.left) is self.right

    def at(self, value: T, batch: Place, row: Size, k: Size, column: Size) -> T:
        rows = unflattened(tuple(self.rows.values()), row)
        symbols = *self.batch, *self.rows, self.fold.index, self.column
        return Substitution(dict(zip(symbols, (*batch, *rows, k, column), strict=True)))(value)

    @property
    def gains(self) -> Size:
        """1 if it is better done by itself than in its grid, and otherwise 0."""
        is_large = less(_SMALL, self.height * self.fold.stop * self.columns)
        if _runs_along(self.right, self.column):
            return ONE if self.height == 1 else is_large * less(_SHORT, self.fold.stop)
        return is_large * less(2, self.height)

    @property
    def fills_squares(self) -> Size:
        """The same on a GPU, where an invocation for each total is good at very few rows."""
        is_wide = less(_LEAST_AREA, self.height * self.columns) * less(_SHORT, self.fold.stop)
        return is_wide * less(_FEW if _runs_along(self.right, self.column) else 2, self.height)

    def into(self, total: Load) -> Block:
        packed = self.packed(total)
        if not _runs_along(self.right, self.column):
            if len(self.rows) != 1 or not _runs_along(self.right, self.fold.index):
                return packed
            # As in `x @ w.T`. For a few rows, it is they that are packed, and `w` is read in place.
            (row,) = self.rows
            sides = self.right, self.left, {self.column: self.columns}, row, self.height
            turned = _Product(self.fold, *sides, self.batch, self.origin)
            return either(less(_FEW, self.height), packed, turned.packed(total))
        return either(less(_FEW, self.height), packed, self.swept(total))

    def replaced(self, store: Store, total: Expr) -> Store:
        return Substitution({}, lambda expr: total if expr is self.fold else None)(store)

    def in_squares(self, store: Store, target: Target) -> Block:
        """One kernel computes the totals, and does the `store` that uses them."""
        if target.has_tensor_cores and isinstance(self.fold, FastFold):
            return self.squares(tiles.FOR_TENSOR_CORES, store)
        small = self.squares(tiles.small_tiling(self.fold.type), store)
        if self.fold.type.size > 4:
            return small
        counts = (length(n // tiles.LARGE.side) for n in (self.height, self.columns))
        is_large = less(_MANY_SQUARES, product((*self.batch.values(), *counts)))
        return either(is_large, self.squares(tiles.LARGE, store), small)

    def squares(self, tiling: tiles.Tiling, store: Store) -> Block:
        def body(batch: Place, down: Size, across: Size, me: Size) -> Block:
            def use(row: Size, column: Size, total: Expr) -> Block:
                return (self.at(self.replaced(store, total), batch, row, ZERO, column),)

            left = tiles.Operand(
                lambda row, k: self.at(self.left, batch, row, k, ZERO),
                down * tiling.side,
                self.height,
                not any(_runs_along(self.left, axis) for axis in list(self.rows)[-1:]),
            )
            right = tiles.Operand(
                lambda column, k: self.at(self.right, batch, ZERO, k, column),
                across * tiling.side,
                self.columns,
                not _runs_along(self.right, self.column),
            )
            return tiles.Square(tiling, self.fold.type, me, self.fold.stop).body(left, right, use)

        counts = (_blocks(n, tiling.side) for n in (self.height, self.columns))
        return self.over((*counts, size(tiles.GROUP)), body)

    def tile_rows(self, number: Size) -> list[Size]:
        """Past the end, a tile repeats the last row, and stores the same value again."""
        return [length(minimum(number * _ROWS + n, self.height - 1)) for n in range(_ROWS)]

    def over(self, shape: Shape, body: Callable[..., Sequence[Statement]]) -> Block:
        """`body` takes a place in the batch, and then an index for each of `shape`."""
        count = len(self.batch)
        return over((*self.batch.values(), *shape), lambda at: body(at[:count], *at[count:]))

    def in_blocks(self, depth: Size, body: Callable[[Size, Size], Block]) -> Block:
        """`body` takes the first k and the length of a block. A sum of nothing has one too."""
        stop = self.fold.stop
        count = length(maximum(_blocks(stop, depth), 1))
        return (
            repeat(
                count, lambda k: body(length(k * depth), length(minimum(stop - k * depth, depth)))
            ),
        )

    def chains(
        self,
        totals: Sequence[Expr],
        first: Size,
        count: Size,
        factors: Callable[[int, Size], tuple[Expr, Expr]],
    ) -> Block:
        """Carry each of `totals` on through one block."""
        held, setups = zip(*(variable(self.fold.first) for _ in totals), strict=True)
        pairs = list(zip(held, totals, strict=True))

        def steps(k: Size) -> list[Statement]:
            return [assign(x, tiles.multiply_add(*factors(n, k), x)) for n, x in enumerate(held)]

        is_later = apply("lt", cast(as_expr(0), I32), cast(as_expr(first), I32))
        return (
            *(statement for setup in setups for statement in setup),
            Branch(is_later, tuple(assign(x, total) for x, total in pairs)),
            repeat(count, steps),
            *(assign(total, x, self.origin) for x, total in pairs),
        )

    def swept(self, total: Load) -> Block:
        """An invocation takes a run of columns down the right operand, which is read once."""
        row_bytes, stop = self.columns * self.fold.type.size, self.fold.stop
        runs = length(2 * _blocks(row_bytes, 2 * _RUN_BYTES))
        width = length(_blocks(self.columns, maximum(runs, 1) * 16) * 16)
        whole = length(stop // _SWEPT_ROWS)

        def body(batch: Place, run: Size) -> Block:
            first = length(run * width)
            count = length(minimum(self.columns - first, width))

            def ahead(steps: Sequence[Size], column: Size) -> Block:
                """Runs are too short for the processor to see the next rows coming."""
                later = (self.at(self.right, batch, ZERO, k + _SWEPT_ROWS, column) for k in steps)
                return tuple(Prefetch(x) for x in later if _is_in_argument(x))

            def sweep(steps: Sequence[Size], *rows: Size) -> Statement:
                """With no steps, it starts the totals."""

                def column(lane: Size) -> Block:
                    def chain(row: Size) -> Expr:
                        at = partial(self.at, batch=batch, row=row, column=first + lane)
                        value = at(total, k=ZERO) if steps else self.fold.first
                        for k in steps:
                            value = tiles.multiply_add(
                                at(self.left, k=k), at(self.right, k=k), value
                            )
                        return value

                    values, setups = zip(*(variable(chain(row)) for row in rows), strict=True)
                    places = (self.at(total, batch, row, ZERO, first + lane) for row in rows)
                    pairs = zip(places, values, strict=True)
                    stores = (assign(a, b, self.origin) for a, b in pairs)
                    return *ahead(steps, first + lane), *sum(setups, ()), *stores

                return repeat(count, column)

            def each_row(steps: Sequence[Size], start: Size = ZERO) -> Block:
                return (
                    repeat(length(self.height - start), lambda row: [sweep(steps, start + row)]),
                )

            def in_pairs(k: Size) -> Block:
                steps, pairs = (
                    [k * _SWEPT_ROWS + n for n in range(_SWEPT_ROWS)],
                    length(self.height // 2),
                )
                both = [repeat(pairs, lambda n: [sweep(steps, n * 2, n * 2 + 1)])] * (pairs != 0)
                return *both, *each_row(steps, pairs * 2)

            done = whole * _SWEPT_ROWS
            rest = repeat(length(stop - done), lambda k: each_row([done + k]))
            return *each_row([]), repeat(whole, in_pairs), rest

        return self.over((runs,), body)

    def packed(self, total: Load) -> Block:
        type, rows = self.fold.type, self.height
        widest, depth = _PANEL_BYTES // type.size, length(minimum(self.fold.stop, _DEPTH))
        panels, width = _blocks(self.columns, widest), length(minimum(self.columns, widest))
        batches = tuple(self.batch.values())
        right = Buffer(type, (*batches, panels, depth, width), "panels")
        tallest = _STRIP_BYTES // (_DEPTH * type.size * _ROWS)
        tile_count = _blocks(rows, _ROWS)
        # The left operand is packed a strip of tiles at a time.
        each = length(minimum(tile_count, tallest))
        left = Buffer(type, (*batches, length(minimum(each * _ROWS, rows)), depth), "rows")
        needs_packing = ONE
        if isinstance(self.left, Load):  # With few columns, each of its elements is used only once.
            is_ready = _runs_along(self.left, self.fold.index)
            needs_packing = ZERO if is_ready else less(_FEW, self.columns)

        def inside(panel: Size, lane: Size, body: Block) -> Block:
            rest = length(self.columns - panel * widest)
            return (Branch(apply("lt", cast(as_expr(lane), I32), cast(as_expr(rest), I32)), body),)

        def block(first: Size, count: Size) -> Block:
            def pack_left(top: Size, batch: Place, row: Size, k: Size) -> Block:
                value = self.at(self.left, batch, top * _ROWS + row, first + k, ZERO)
                return (Store(left, (*batch, row, k), value, self.origin),)

            def pack_right(batch: Place, k: Size, panel: Size, lane: Size) -> Block:
                value = self.at(self.right, batch, ZERO, first + k, panel * widest + lane)
                return inside(
                    panel, lane, (Store(right, (*batch, panel, k, lane), value, self.origin),)
                )

            def tile(
                top: Size | None, batch: Place, panel: Size, number: Size, lane: Size
            ) -> Block:
                """`top` is the first tile of the packed strip, if the left operand is packed."""
                own = self.tile_rows(number := number + (top or 0))

                def factors(n: int, k: Size) -> tuple[Expr, Expr]:
                    a = self.at(self.left, batch, own[n], first + k, ZERO)
                    a = a if top is None else Load(left, (*batch, own[n] - top * _ROWS, k))
                    return a, Load(right, (*batch, panel, k, lane))

                totals = [self.at(total, batch, row, ZERO, panel * widest + lane) for row in own]
                body = inside(panel, lane, self.chains(totals, first, count, factors))
                is_needed = is_below(length(panel * widest), length((number + 1) * _ROWS))
                return (Branch(is_needed, body),) if self.is_symmetric else body

            def strip(number: Size) -> Block:
                top = length(number * each)
                height = length(minimum(rows - top * _ROWS, each * _ROWS))
                return (
                    *self.over((height, count), partial(pack_left, top)),
                    *self.over((panels, _blocks(height, _ROWS), width), partial(tile, top)),
                )

            packing = self.over((count, panels, width), pack_right)
            packed = repeat(_blocks(tile_count, maximum(each, 1)), strip)
            direct = self.over((panels, tile_count, width), partial(tile, None))
            return *packing, *either(needs_packing, (Define(left), packed), direct)

        def mirror(batch: Place, panel: Size, row: Size, lane: Size) -> Block:
            places = (row, panel * widest + lane), (panel * widest + lane, row)
            upper, lower = (self.at(total, batch, i, ZERO, j) for i, j in places)
            copy = inside(panel, lane, (assign(upper, lower, self.origin),))
            return (Branch(is_below(row, length(panel * widest)), copy),)

        last = self.over((panels, rows, width), mirror) if self.is_symmetric else ()
        return (Define(right), *self.in_blocks(size(_DEPTH), block), *last)
