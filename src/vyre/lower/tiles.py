"""A product of matrices on a GPU, as one kernel in which a workgroup makes a square of the result.

The sum goes by slabs. The workgroup computes a slab of each operand into shared memory, and each
invocation adds it to the square of totals that it keeps in registers, in ascending k. The totals
then pass through shared memory a strip at a time, so that the code that uses them is written once
and its stores lie side by side.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from vyre.array.sizes import ZERO, Size, SizeLike, minimum, size
from vyre.ir.types import ScalarType
from vyre.lower.expressions import (
    Apply,
    Buffer,
    Expr,
    Fragment,
    Load,
    apply,
    is_below,
    length,
    number,
)
from vyre.lower.statements import (
    Barrier,
    Block,
    Branch,
    Define,
    Statement,
    assign,
    repeat,
    variable,
)

# A workgroup is a square of invocations with this side.
_ACROSS = 16
GROUP = _ACROSS**2
# The spare elements after each row in shared memory, which keep a subgroup in different banks.
_SPARE = 4


class Tiling(NamedTuple):
    own: int  # The side of an invocation's square.
    run: int  # How many neighbouring elements it fetches at once.
    runs: int = 1  # How many of those it fetches for a slab of one operand.
    has_tensor_cores: bool = False

    @property
    def side(self) -> int:
        return self.own * _ACROSS

    @property
    def depth(self) -> int:
        return GROUP * self.run * self.runs // self.side


LARGE, FOR_TENSOR_CORES = Tiling(8, 4), Tiling(8, 4, 2, has_tensor_cores=True)


def small_tiling(type: ScalarType) -> Tiling:
    return Tiling(4, 2 if type.size == 8 else 4)


class Operand(NamedTuple):
    """Its own axis is the rows of the left operand, or the columns of the right one."""

    at: Callable[[Size, Size], Expr]  # Given an index on its own axis, and k.
    first: Size  # Of the square, on that axis.
    stop: Size  # The length of that axis.
    runs_along_k: bool


def multiply_add(a: Expr, b: Expr, total: Expr) -> Expr:
    if total.type.is_float:
        return Apply("fma", total.type, (a, b, total))
    return apply("add", total, apply("mul", a, b))


def _each(count: int, body: Callable[[Size], Sequence[Statement]]) -> Block:
    return (repeat(size(count), body),) if count > 1 else tuple(body(ZERO))


class Square:
    """Writes what invocation `me` of a workgroup does."""

    def __init__(self, tiling: Tiling, type: ScalarType, me: Size, inner: Size) -> None:
        self.tiling, self.type, self.me, self.inner = tiling, type, me, inner
        self.pitch = tiling.side + _SPARE
        rows = max(2 * tiling.depth, _ACROSS)
        self.shared = Buffer(type, (size(rows * self.pitch),), is_shared=True)
        self.sums = Buffer(type, (size(tiling.own**2),))
        self.fetched = Buffer(type, (size(2 * tiling.runs * tiling.run),))
        # A subgroup is 8 invocations down and 4 across, as tensor cores have it.
        self.down, self.across = length(length(me // 4) % 8), length(me % 4)
        self.first_column = length(length(me // 32) % 4) * 4 * tiling.own
        self.row_number = length(length(me // 128) * 8 + self.down)

    def body(
        self, left: Operand, right: Operand, use: Callable[[Size, Size, Expr], Block]
    ) -> Block:
        """`use` takes a row, a column and the total there."""
        depth = self.tiling.depth
        slabs = length((self.inner - 1) // depth + 1)
        add = self._add_by_fragments if self.tiling.has_tensor_cores else self._add

        def step(slab: Size) -> Block:
            """A slab is on its way from memory while the one before it is added."""
            first = length(slab * depth)
            return (
                *self._fetch(0, left, first),
                *self._fetch(1, right, first),
                Branch(is_below(0, slab), add()),
                Barrier(),
                *self._share(0, left),
                *self._share(1, right),
                Barrier(),
            )

        arrays = map(Define, (self.shared, self.sums, self.fetched))
        return *arrays, repeat(length(slabs + 1), step), self._finish(left, right, use), Barrier()

    def _shared(self, row: SizeLike, column: SizeLike) -> Expr:
        return Load(self.shared, (size(row) * self.pitch + column,))

    def _slab(self, operand: int, k: SizeLike, index: SizeLike) -> Expr:
        return self._shared(size(k) + operand * self.tiling.depth, index)

    def _sum(self, i: SizeLike, j: SizeLike) -> Expr:
        return Load(self.sums, (size(i) * self.tiling.own + j,))

    def _row(self, row_number: Size, i: SizeLike) -> Size:
        """An invocation's rows come in fours, each of which is one wide load from a slab."""
        return row_number * 4 + length(size(i) // 4) * (4 * _ACROSS) + length(size(i) % 4)

    def _column(self, j: SizeLike) -> Size:
        return self.first_column + self.across * self.tiling.own + j

    def _held(self, operand: int, run: Size, n: Size) -> Expr:
        return Load(self.fetched, ((run + operand * self.tiling.runs) * self.tiling.run + n,))

    def _place(self, operand: Operand, run: Size, n: SizeLike) -> tuple[Size, Size]:
        """In a slab, the index and k of an element that this invocation fetches."""
        tiling = self.tiling
        depth = tiling.depth // tiling.runs
        width = (depth if operand.runs_along_k else tiling.side) // tiling.run
        line, along = length(self.me // width), length(self.me % width) * tiling.run + n
        index, k = (line, along) if operand.runs_along_k else (along, line)
        return index, k + run * depth

    def _fetch(self, which: int, operand: Operand, first: Size) -> Block:
        tiling, last = self.tiling, length(operand.stop - 1)
        # Past the end of the sum, each product is -0.0, which changes no total.
        nothing = number(self.type, -0.0 if which and self.type.is_float else 0)

        def inside(run: Size, n: Size) -> Block:
            index, k = self._place(operand, run, n)
            index += operand.first
            index = length(minimum(length(index), last)) if operand.runs_along_k else index
            return (assign(self._held(which, run, n), operand.at(index, first + k)),)

        def at_edge(run: Size, n: Size) -> Block:
            index, k = self._place(operand, run, n)
            held, k = self._held(which, run, n), length(first + k)
            value = operand.at(length(minimum(length(operand.first + index), last)), k)
            arms = (assign(held, value),), (assign(held, nothing),)
            return (Branch(is_below(k, self.inner), *arms),)

        def all_runs(body: Callable[[Size, Size], Block]) -> Block:
            return _each(tiling.runs, lambda run: _each(tiling.run, lambda n: body(run, n)))

        index, k = self._place(operand, size(tiling.runs - 1), tiling.run - 1)
        is_inside = is_below(length(first + k), self.inner)
        if not operand.runs_along_k:
            is_inside = apply("and", is_inside, is_below(operand.first + index, operand.stop))
        return (Branch(is_inside, all_runs(inside), all_runs(at_edge)),)

    def _share(self, which: int, operand: Operand) -> Block:
        def element(run: Size, n: Size) -> Block:
            (index, k), value = self._place(operand, run, n), self._held(which, run, n)
            if self.tiling.has_tensor_cores:
                value = Apply("round_tf32", self.type, (value,))
            return (assign(self._slab(which, k, index), value),)

        tiling = self.tiling
        return _each(tiling.runs, lambda run: _each(tiling.run, lambda n: element(run, n)))

    def _add(self) -> Block:
        own = self.tiling.own

        def row(k: Size, i: Size) -> Block:
            a, setup = variable(self._slab(0, k, self._row(self.row_number, i)))

            def column(j: Size) -> Block:
                total, b = self._sum(i, j), self._slab(1, k, self._column(j))
                return (assign(total, multiply_add(a, b, total)),)

            return *setup, *_each(own, column)

        return _each(self.tiling.depth, lambda k: _each(own, lambda i: row(k, i)))

    def _add_by_fragments(self) -> Block:
        """Any row, column or k may stand for any of a fragment's, so long as all lanes agree.

        These are chosen to give each invocation the totals that it has without tensor cores.
        """

        def fragment(eighth: Size, pair: Size, j: Size) -> Block:
            ks = [eighth * 8 + self.across * 2 + n for n in range(2)]
            rows = [self._row(self.row_number, pair * 2 + n) for n in range(2)]
            a = [self._slab(0, k, row) for k in ks for row in rows]
            b = [self._slab(1, k, self.first_column + self.down * 4 + j) for k in ks]
            c = [self._sum(pair * 2 + n, j + 4 * half) for n in range(2) for half in range(2)]
            parts = (variable(Fragment((*a, *b, *c), part)) for part in range(len(c)))
            totals, setups = zip(*parts, strict=True)
            return *sum(setups, ()), *map(assign, c, totals)

        def eight(eighth: Size) -> Block:
            return _each(4, lambda pair: _each(4, lambda j: fragment(eighth, pair, j)))

        return _each(self.tiling.depth // 8, eight)

    def _finish(
        self, left: Operand, right: Operand, use: Callable[[Size, Size, Expr], Block]
    ) -> Statement:
        """A strip is the first row of each invocation's totals. The others then move up."""
        own, side = self.tiling.own, self.tiling.side
        line, offset = length(self.me // side), length(self.me % side)
        column = length(right.first + offset)

        def put(j: Size) -> Block:
            return (assign(self._shared(self.row_number, self._column(j)), self._sum(0, j)),)

        def move(n: Size) -> Block:
            return (assign(self._sum(0, n), self._sum(1, n)),)

        def strip(i: Size) -> Block:
            def element(n: Size) -> Block:
                row_number = line + n * (GROUP // side)
                row = length(left.first + self._row(row_number, i))
                body = use(row, column, self._shared(row_number, offset))
                return (Branch(is_below(row, left.stop), body),)

            return (
                Barrier(),
                *_each(own, put),
                *_each(own * (own - 1), move),
                Barrier(),
                Branch(is_below(column, right.stop), _each(own, element)),
            )

        return repeat(length(minimum(left.stop - left.first, own)), strip)
