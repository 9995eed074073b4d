"""Scans, in the order of array/orders.py.

One pass over the input folds each run. The runs' totals give each run its carry, and a second pass
goes along the runs again, handing each running total to whatever wants it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from vyre.array.nodes import Op
from vyre.array.orders import COLUMNS, SCAN_RUN
from vyre.array.sizes import Shape, Size, Symbol, less, maximum, minimum, size
from vyre.ir.types import ScalarType
from vyre.lower.expressions import (
    Buffer,
    Expr,
    Fold,
    Load,
    apply,
    length,
    number,
)
from vyre.lower.reductions import BLOCK, Partials, Place, start_of
from vyre.lower.statements import (
    Block,
    Define,
    Statement,
    Store,
    assign,
    over,
    repeat,
    variable,
)

# The top level of the longest array is a single run.
_LEVELS = 3


def _runs_in(count: Size) -> Size:
    return length((count - 1) // SCAN_RUN + 1)


def _run_length(count: Size, run: Size) -> Size:
    return length(minimum(count - run * SCAN_RUN, SCAN_RUN))


class Scan:
    """The running totals of `term(kept, k)` for k in `range(count)`, for each place in `kept`."""

    def __init__(
        self,
        function: str,
        type: ScalarType,
        kept: Shape,
        count: Size,
        term: Callable[[Place, Size], Expr],
        origin: Op | None,
    ) -> None:
        self.function, self.kept, self.term, self.origin = function, kept, term, origin
        self.count = length(count)
        # A scan starts from its first element, and only -0.0 can be added without changing that.
        is_sum = function == "add" and type.is_float
        self.identity = number(type, -0.0) if is_sum else start_of(function, type)
        # Nothing needs the total of the last run, so a short row has no levels.
        counts = (maximum(self.count - 1, 0) // SCAN_RUN ** (k + 1) for k in range(_LEVELS))
        self.levels = [Buffer(type, (*kept, length(n)), "totals") for n in counts if n != 0]

    def find_carries(self) -> Block:
        """Fill each level with the running totals of its runs."""
        if not self.levels:
            return ()

        def total_of_run(place: Place) -> list[Statement]:
            k = Symbol()
            term = self.term(place[:-1], place[-1] * SCAN_RUN + k)
            total = Fold(self.function, self.identity, k, size(SCAN_RUN), 1, (), (term,))
            return [Store(self.levels[0], place, total, self.origin)]

        block = (*map(Define, self.levels), *over(self.levels[0].shape, total_of_run))
        for k, level in enumerate(self.levels):
            block += self._scan_level(level, self.levels[k - 1] if k else None)
        return block

    def _scan_level(self, level: Buffer, below: Buffer | None) -> Block:
        def body(place: Place) -> list[Statement]:
            kept, run = place[:-1], place[-1]
            total, setup = variable(self.identity)

            def step(k: Size) -> list[Statement]:
                own = source = Load(level, (*kept, run * SCAN_RUN + k))
                if below:
                    source = Load(below, (*kept, (own.indices[-1] + 1) * SCAN_RUN - 1))
                return [assign(total, apply(self.function, total, source)), assign(own, total)]

            return [*setup, repeat(_run_length(level.shape[-1], run), step)]

        return over((*self.kept, _runs_in(level.shape[-1])), body)

    def carry(self, kept: Place, run: Size) -> Expr:
        carry = self.identity
        for k, level in reversed(list(enumerate(self.levels))):
            before = length(run // SCAN_RUN**k)
            last = Load(level, (*kept, before - 1))
            # A fold of one step or none, since the first of a run has nothing before it.
            steps = length(less(0, before % SCAN_RUN))
            carry = Fold(self.function, carry, Symbol(), steps, 1, (), (last,))
        return carry

    def along_run(
        self, kept: Place, run: Size, use: Callable[[Size, Expr], Sequence[Statement]]
    ) -> Block:
        """`use` takes each position in the run, with the running total there."""
        total, setup = variable(self.carry(kept, run))

        def step(k: Size) -> list[Statement]:
            place = run * SCAN_RUN + k
            following = apply(self.function, total, self.term(kept, place))
            return [assign(total, following, self.origin), *use(place, total)]

        return (*setup, repeat(_run_length(self.count, run), step))

    def into(self, target: Callable[[Place, Size], Expr]) -> Block:
        """Store each running total where `target` loads from."""

        def body(place: Place) -> Block:
            kept = place[:-1]
            return self.along_run(
                kept, place[-1], lambda k, x: [assign(target(kept, k), x, self.origin)]
            )

        return self.find_carries() + over((*self.kept, _runs_in(self.count)), body)

    def reduced(self, partials: Partials, term: Callable[[Size, Expr], Expr]) -> Block:
        """The first pass of a reduction of `term(position, running total)`, storing no total."""
        function, type = partials.function, partials.buffer.element

        def body(place: Place) -> list[Statement]:
            (block,) = place

            def clear(column: Size) -> list[Statement]:
                return [assign(partials.at((), block, column), start_of(function, type))]

            def add(k: Size, total: Expr) -> list[Statement]:
                partial = partials.at((), block, length(k % COLUMNS))
                return [assign(partial, apply(function, partial, term(k, total)), self.origin)]

            first = block * (BLOCK // SCAN_RUN)
            runs = length(minimum(_runs_in(self.count) - first, BLOCK // SCAN_RUN))
            along = repeat(runs, lambda run: self.along_run((), length(first + run), add))
            return [repeat(partials.columns, clear), along]

        first_pass = over((partials.rows,), body)
        return (*self.find_carries(), Define(partials.buffer), *first_pass)
