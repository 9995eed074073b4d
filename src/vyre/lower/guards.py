"""Test that a program's inputs suit it, exactly, although the host's registers have 64 bits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from vyre.array.sizes import Size, axis, size
from vyre.lower.refusals import if_negative
from vyre.lower.registers import Registers
from vyre.runtime.instructions import ONE, ZERO

_ROOM = 1 << 62
_BOUNDS = 1 << 31, 1 << 20, 1 << 15, 1 << 10, 1 << 5


def _magnitude(value: Size, bound: int) -> int:
    """The most that any step of computing it can give, if no symbol is past `bound`."""

    def operation(name: str, a: int, b: int) -> int:
        return a + b if name == "add" else a * b if name == "mul" else max(a, b, 1)

    return value.fold(abs, lambda _: bound, operation)


def require_not_negative(registers: Registers, sizes: Sequence[Size], name: str) -> None:
    """The registers decide while the symbols are modest, and Python's integers do otherwise."""
    symbols = sorted({s for value in sizes for s in value.symbols}, key=lambda s: s.key)
    constants = [value.terms.get((), 0) for value in sizes]
    rests = [value - constant for value, constant in zip(sizes, constants, strict=True)]
    bound = next((b for b in _BOUNDS if all(_magnitude(r, b) < _ROOM for r in rests)), -1)

    # A value would take its whole program along when the routine is stored.
    places = [axis(k) for k in range(len(symbols))]
    renamed = dict(zip(symbols, map(size, places), strict=True))
    exactly = partial(if_negative, name, [value.substitute(renamed) for value in sizes], places)

    compute, constant = registers.compute, registers.constant
    values = [registers.symbols[symbol] for symbol in symbols]
    tests = [compute("le", constant(-bound), reduce(partial(compute, "min"), values, ZERO))]
    tests.append(compute("le", reduce(partial(compute, "max"), values, ZERO), constant(bound)))
    for rest, offset in zip(rests, constants, strict=True):
        tests.append(compute("le", constant(max(-_ROOM, min(-offset, _ROOM))), registers.of(rest)))
    registers.require(reduce(partial(compute, "and"), tests, ONE), exactly, *values)
