"""The numbers that rows use for operators. One name with two arities is two operators."""

from __future__ import annotations

import numbers
from typing import Any

from vyre.egraph.rows import FIRST_OPERATOR
from vyre.errors import ArgumentError, Code, brief

Operator = tuple[str, int]  # A name and an arity.
_MAX_LITERAL_BITS = 4096


def name_of(op: Any) -> str:
    """An integer stands for its decimal digits, so `2` is the `2` of a term's text."""
    if isinstance(op, str):
        return str(op)
    is_integer = isinstance(op, numbers.Integral) and not isinstance(op, bool)
    if is_integer and int(op).bit_length() <= _MAX_LITERAL_BITS:
        return str(int(op))
    fix = 'give a name such as "+", or an integer; write any other number as text.'
    raise ArgumentError(Code.ARGUMENT_TYPE, f"an operator cannot be {brief(op)}", fix)


class Operators(dict[Operator, int]):
    """Looking an operator up gives it the next number if it has none."""

    def __init__(self) -> None:
        self.listed: list[Operator] = [("", 2)] * FIRST_OPERATOR

    def __missing__(self, op: Operator) -> int:
        # Written as JSON, two halves of a surrogate pair could not be told from their character.
        whole = op[0].encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
        if whole != op[0]:
            return self[whole, op[1]]
        self[op] = number = len(self.listed)
        self.listed.append(op)
        return number

    @property
    def count(self) -> int:
        """With the engine's own."""
        return len(self.listed)
