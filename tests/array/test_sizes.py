"""Sizes and index maps, against Python's integers and NumPy's views."""

import math
import operator
import random

import numpy as np
import pytest

from vyre.array import Type, Value, sizes, views
from vyre.array.sizes import size
from vyre.ir import I64

SYMBOLS = [Value(Type(I64), name) for name in "abc"]
A, B, C = map(size, SYMBOLS)
OPERATIONS = [
    *((f, f) for f in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)),
    (sizes.minimum, min),
    (sizes.maximum, max),
    (sizes.less, lambda a, b: int(a < b)),
]


def expression(rng, known, depth):
    """A random size, and its value."""
    if depth == 0:
        symbol, number = rng.choice(SYMBOLS), rng.randint(-4, 4)
        return rng.choice([(size(symbol), known[symbol]), (size(number), number)])
    (a, x), (b, y) = (expression(rng, known, rng.randrange(depth)) for _ in range(2))
    symbolic, exact = rng.choice(OPERATIONS if y else OPERATIONS[:3])
    return symbolic(a, b), exact(x, y)


def test_a_size_has_the_value_that_python_gives():
    rng = random.Random(0)
    for _ in range(1500):
        known = {symbol: rng.randint(-9, 9) for symbol in SYMBOLS}
        found, expected = expression(rng, known, 5)
        assert found.evaluate(known) == expected
        assert found.substitute({s: size(n) for s, n in known.items()}) == expected


def test_equal_polynomials_are_written_alike():
    assert (A + 1) * (A - 1) == A * A - 1
    assert ((A - 2) * B + 2 * (A - 2)) // (A - 2) == B + 2
    assert (2 * A + 5) // 2 == A + 2
    assert sizes.minimum(A, B) == sizes.minimum(B, A)
    assert len({A - A + 3, size(3), 3}) == 1


def test_a_reshaped_position_adds_up_to_the_flat_one():
    merged = views.reshape((A, B, C), (A * B * C,))
    assert views.flat_index((A, B, C), merged.indices) == views.positions(1)[0]


def test_splitting_an_axis_needs_no_division():
    i, j, k = views.positions(3)
    assert views.reshape((A, B * C), (A, B, C)).indices == (i, j * C + k)


def shown(x, map):
    shape, indices = map.evaluate({})
    return x[tuple(np.broadcast_to(index, shape) for index in indices)]


@pytest.mark.parametrize("old", [(24,), (2, 12), (4, 1, 6), (2, 3, 4), (1, 24, 1)])
@pytest.mark.parametrize("new", [(24,), (3, 8), (6, 2, 1, 2), (2, 3, 4)])
def test_a_view_of_a_view_shows_what_numpy_shows(old, new):
    x = np.arange(math.prod(old)).reshape(old)
    map = views.transpose(sizes.shape(old), range(len(old))[::-1])
    map = map.then(views.reshape(map.shape, sizes.shape(new)))
    map = map.then(views.broadcast(map.shape, sizes.shape((2, *new))))
    assert np.array_equal(shown(x, map), np.broadcast_to(x.T.reshape(new), (2, *new)))
