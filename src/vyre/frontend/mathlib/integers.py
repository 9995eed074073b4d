"""Functions of integers that are not single operations."""

from vyre.frontend.mathlib.formats import Integer
from vyre.frontend.source import func


@func
def integer_power(base: Integer, exponent: Integer) -> Integer:
    assert exponent >= 0, "an integer has no negative power; make the base a float, as in 2.0 ** n"
    result = base.dtype(1)
    while exponent > 0:
        if exponent & 1:
            result *= base
        exponent >>= 1
        if exponent > 0:  # A square that nothing needs might overflow.
            base *= base
    return result
