"""The typing rules that the table of operations refers to.

A rule takes the operand types, the attribute and the result type that was asked for (if any), and
returns the result type, or None for an operation without a result. It raises `Mismatch` otherwise.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from vyre.ir.types import BOOL, I32, U8, U32, ArrayType, ScalarType, Type

Rule: TypeAlias = Callable[[Sequence[Type], Any, Type | None], Type | None]

MAX_RANK = 32  # Of a shared or local array.

ATOMIC_KINDS = {
    "add": "iuf",
    "min": "iuf",
    "max": "iuf",
    "and": "iub",
    "or": "iub",
    "xor": "iub",
    "exchange": "iufb",
}


class Mismatch(Exception):
    """An operation does not follow its rule."""


def need(condition: object, what: str) -> None:
    if not condition:
        raise Mismatch(f"needs {what}")


def scalar(type: Type | None, kinds: str = "biuf") -> ScalarType:
    if not (isinstance(type, ScalarType) and type.kind in kinds):
        raise Mismatch(f"cannot use the type {type}")
    return type


def array(types: Sequence[Type]) -> ArrayType:
    if not (types and isinstance(types[0], ArrayType)):
        raise Mismatch("needs an array as its first operand")
    return types[0]


def alike(count: int, kinds: str, result: ScalarType | None = None) -> Rule:
    """`count` operands of one type, which is also the result's unless `result` is given."""

    def rule(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
        need(len(types) == count and len(set(types)) == 1, f"{count} operands of one type")
        need(attr in (None, "fast"), 'no attribute but "fast"')
        operand = scalar(types[0], kinds)
        return result or operand

    return rule


def fixed(*operands: ScalarType, result: ScalarType | None = None) -> Rule:
    def rule(types: Sequence[Type], attr: Any, asked: Type | None) -> Type | None:
        need(tuple(types) == operands and attr is None, f"operands {operands} and no attribute")
        return result

    return rule


def select(types: Sequence[Type], attr: Any, asked: Type | None) -> Type | None:
    need(types and types[0] is BOOL, "a bool condition")
    return alike(2, "biuf")(types[1:], attr, asked)


def cast(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    alike(1, "biuf")(types, attr, asked)
    return scalar(asked)


def bitcast(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    source = scalar(alike(1, "iuf")(types, attr, asked))
    need(scalar(asked, "iuf").bits == source.bits, "types of one size")
    return scalar(asked)


def grid_axis(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    need(not types and type(attr) is int and 0 <= attr < 3, "an axis from 0 to 2")
    return I32


def dim(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    rank = array(types).rank
    need(len(types) == 1 and type(attr) is int and 0 <= attr < rank, "an axis of its array")
    return I32


def allocation(space: str) -> Rule:
    def rule(types: Sequence[Type], attr: Any, asked: Type | None) -> Type | None:
        need(not types and attr is None, "no operands")
        need(
            isinstance(asked, ArrayType)
            and asked.space == space
            and 1 <= asked.rank <= MAX_RANK
            and all(type(size) is int and size > 0 for size in asked.shape),
            f"a {space} array type with 1 to {MAX_RANK} positive sizes",
        )
        return asked

    return rule


def _access(types: Sequence[Type], values: int, refused: tuple[str, ...]) -> ScalarType:
    """An array, an index for each axis, then `values` elements."""
    target = array(types)
    need(target.space not in refused, f'an array that is not "{target.space}"')
    need(len(types) == 1 + target.rank + values, "an index for each axis")
    for index in types[1 : 1 + target.rank]:
        scalar(index, "iu")
    need(all(t is target.element for t in types[1 + target.rank :]), f"{target.element} values")
    return target.element


def load(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    need(attr is None, "no attribute")
    return _access(types, 0, ("out",))


def unpack(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    need(load(types, attr, asked) is U8 and len(types) == 2, "a u8 array of one axis")
    return scalar(asked, "iuf")


def store(types: Sequence[Type], attr: Any, asked: Type | None) -> None:
    need(attr is None, "no attribute")
    _access(types, 1, ("in",))


def prefetch(types: Sequence[Type], attr: Any, asked: Type | None) -> None:
    need(attr is None, "no attribute")
    _access(types, 0, ())


def atomic(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    need(isinstance(attr, str) and attr in ATOMIC_KINDS, f"one of {', '.join(ATOMIC_KINDS)}")
    return scalar(_access(types, 1, ("in", "out")), ATOMIC_KINDS[attr])


def compare_and_swap(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    need(attr is None, "no attribute")
    return _access(types, 2, ("in", "out"))


def shuffle(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    need(len(types) == 2 and types[1] is U32 and attr is None, "a value and a u32 lane")
    return scalar(types[0])


def compress(types: Sequence[Type], attr: Any, asked: Type | None) -> Type:
    need(len(types) == 2 and types[1] is BOOL and attr is None, "a value and a bool")
    return scalar(types[0])


def check_index(types: Sequence[Type], attr: Any, asked: Type | None) -> None:
    need(len(types) == 2 and types[1] is I32, "an index and an i32 length")
    scalar(types[0], "iu")
    need(
        isinstance(attr, tuple) and list(map(type, attr)) == [str, int] and 1 <= attr[1] <= 8,
        "a description and a span from 1 to 8",
    )


def check_divisor(types: Sequence[Type], attr: Any, asked: Type | None) -> None:
    alike(1, "iu")(types, attr, asked)


def assertion(types: Sequence[Type], attr: Any, asked: Type | None) -> None:
    if isinstance(attr, tuple) and len(attr) == 2 and all(isinstance(part, str) for part in attr):
        attr = attr[0]
    need(tuple(types) == (BOOL,) and isinstance(attr, str), "a bool and a message")


def format_problem(sample: object, spec: str) -> str | None:
    """Why `sample` cannot be printed with `spec`, if it cannot."""
    if re.search(r"(?!0)\d{4}", spec):
        return "a width or precision must be below 1000"
    try:
        format(sample, spec)
    except (ValueError, TypeError, OverflowError) as error:
        return str(error)
    return None


def printing(types: Sequence[Type], attr: Any, asked: Type | None) -> None:
    need(
        isinstance(attr, tuple)
        and len(attr) == 2 * len(types) + 1
        and all(isinstance(part, str) for part in attr),
        "text before, between and after the formats of its operands",
    )
    for operand, spec in zip(types, attr[1::2], strict=True):
        kind = scalar(operand)
        if any(format_problem(kind.dtype.type(end), spec) for end in (kind.min, kind.max)):
            raise Mismatch(f"cannot format {operand} as {spec!r}")


def structural(types: Sequence[Type], attr: Any, asked: Type | None) -> None:
    """Control flow is typed by its regions, which the verifier checks."""
