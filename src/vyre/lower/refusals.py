"""The errors of a routine. They are stored with it, so they must need none of the compiler."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.single_axes import check_axes
from vyre.array.sizes import Size, Symbol
from vyre.errors import ArgumentError, Code, Error, LimitError, Location
from vyre.ir.limits import MAX_ELEMENTS
from vyre.runtime.arguments import checked_grid
from vyre.runtime.variant import Variant


class Unsuited(ArgumentError):
    """The program was made for inputs of other types or sizes. Nothing has run."""

    @classmethod
    def of(cls, name: str, _: object = None) -> Unsuited:
        message = f"{name} was made for inputs of other types or sizes"
        return cls(Code.BAD_SHAPE, message, "trace it again for these.")


def if_negative(
    name: str, sizes: Sequence[Size], symbols: Sequence[Symbol], values: Sequence[int]
) -> Unsuited | None:
    known = dict(zip(symbols, values, strict=True))
    return None if all(size.evaluate(known) >= 0 for size in sizes) else Unsuited.of(name)


def too_many(values: Sequence[int]) -> Error:
    message = f"an operation on {values[0]:,} elements is past the limit of {MAX_ELEMENTS:,}"
    return LimitError(Code.TOO_MANY_ELEMENTS, message, "work on the data in parts.")


def bad_grid(name: str, variant: Variant, location: Location | None, grid: Sequence[int]) -> Error:
    try:
        check_axes(variant.single_axes, checked_grid(tuple(grid), variant.kernel.workgroup), name)
    except Error as error:
        return error.at(location)
    raise AssertionError(grid)
