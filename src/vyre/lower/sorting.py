"""A stable merge sort of every row at once.

Each pass merges neighbouring sorted runs. An invocation makes a short stretch of a merged run: a
binary search finds where the stretch starts in each of the two runs, and it merges from there.
"""

from __future__ import annotations

from collections.abc import Callable

from vyre.array.nodes import Op
from vyre.array.sizes import Shape, Size, Symbol, less, maximum, minimum, size
from vyre.ir.types import I32, I64
from vyre.lower.expressions import Buffer, Expr, Load, apply, as_expr, as_size, cast, length, number
from vyre.lower.reductions import Place
from vyre.lower.statements import (
    Block,
    Define,
    Loop,
    Statement,
    Store,
    assign,
    over,
    repeat,
    variable,
)

_STRETCH = 256


def _precedes(a: Expr, b: Expr) -> Expr:
    """Strictly, with NaN last."""
    if not a.type.is_float:
        return apply("lt", a, b)
    is_before_nan = apply("and", apply("eq", a, a), apply("ne", b, b))
    return apply("or", apply("lt", a, b), is_before_nan)


def _below(a: Size, b: Size) -> Expr:
    return apply("lt", cast(as_expr(a), I32), cast(as_expr(b), I32))


class _Counter:
    """A position in a row, as a variable."""

    def __init__(self, first: Size) -> None:
        self.expr, self.setup = variable(cast(as_expr(first), I32))
        self.size = length(as_size(cast(self.expr, I64)))

    def set(self, condition: Expr, then: Size, otherwise: Size) -> Statement:
        sides = (cast(as_expr(side), I32) for side in (then, otherwise))
        return assign(self.expr, apply("select", condition, *sides))


def sort_rows(
    shape: Shape, key: Callable[[Place], Expr], keys: Buffer, order: Buffer, origin: Op | None
) -> tuple[Block, Size]:
    """`keys` and `order` have `shape` twice over. Also returns the half that ends up sorted."""
    count, step = length(shape[-1]), Symbol()
    width = apply("shl", number(I64, 1), as_expr(step))
    source = length(size(step) % 2)
    # While runs are shorter than a stretch, an invocation merges several pairs of them.
    piece = length(minimum(2 * size(width), _STRETCH))

    def begin(place: Place) -> list[Statement]:
        first, position = (size(0), *place), cast(as_expr(place[-1]), I32)
        return [Store(keys, first, key(place), origin), Store(order, first, position, origin)]

    def merge(place: Place) -> list[Statement]:
        row, first = place[:-1], length(place[-1] * piece)
        run = length(size(width))
        start = length(length(length(first // run) // 2) * 2 * run)
        middle = length(start + minimum(run, count - start))
        end = length(middle + minimum(run, count - middle))

        def key_at(k: Size) -> Expr:
            return Load(keys, (source, *row, length(minimum(k, end - 1))))

        # `low` becomes the first element of the left run that this stretch or a later one takes.
        low = _Counter(length(maximum(start, first - (end - middle))))
        high = _Counter(length(minimum(middle, first)))
        probe = _Counter(length(low.size + (high.size - low.size) // 2))
        is_later, compare = variable(
            _precedes(key_at(middle + first - probe.size - 1), key_at(probe.size))
        )
        narrow = (
            high.set(is_later, probe.size, high.size),
            low.set(is_later, low.size, probe.size + 1),
        )
        search = Loop(
            Symbol(), None, (*probe.setup, *compare, *narrow), _below(low.size, high.size)
        )

        def take(k: Size) -> list[Statement]:
            left, right = low.size, length(middle + first + k - low.size)
            wins = apply("and", _below(right, end), _precedes(key_at(right), key_at(left)))
            wins = apply("or", wins, apply("not", _below(left, middle)))
            sides = (cast(as_expr(side), I32) for side in (right, left))
            taken = (source, *row, as_size(cast(apply("select", wins, *sides), I64)))
            target = (1 - source, *row, first + k)
            moves = [Store(half, target, Load(half, taken), origin) for half in (keys, order)]
            is_right, decide = variable(wins)
            return [*decide, *moves, low.set(is_right, left, left + 1)]

        return [*low.setup, *high.setup, search, repeat(length(minimum(piece, end - first)), take)]

    stretches = over((*shape[:-1], length((count - 1) // piece + 1)), merge)
    passes = length(sum((less(1 << k, count) for k in range(31)), size(0)))
    block = (Define(keys), Define(order), *over(shape, begin), Loop(step, passes, stretches))
    return block, length(passes % 2)
