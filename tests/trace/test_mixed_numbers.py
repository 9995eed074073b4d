"""A number whose type depends on the path has NumPy's value and type on each."""

import numpy as np
import pytest
from numpy_programs.compare import check
from numpy_programs.staged import trace

import vyre as vy


def darkest(x):
    least = 1000
    for v in x:
        least = min(least, v)
    return least


def last_bright(x):
    found, out = -1, np.zeros(2)
    for v in x:
        if v > 100:
            found = v
    out[1] = found
    return out, found, [5, 7][int(found) % 2], found is None


def floor_sum(x):
    total = 0
    for v in x:
        total += v if v > 100 else 100
    return total


def plain_sum(x):
    total = 0
    for v in x:
        total += v
    return total, np.ones(2, np.float32) * np.sqrt(total * np.float32(1))


def huge(x):
    number, flag = 1e300, x[0] > 0
    if x[0] > 100:
        number, flag = x[0], True
    return float(number), flag + flag


def offsets(x):
    found = [0]
    for v in x:
        found.append(v)
    return np.array(found) * 100


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize(
    "function",
    [darkest, last_bright, floor_sum, plain_sum, huge, offsets, lambda x: max(x[0], 10) * 30],
)
def test_each_path_keeps_its_own_type(function, dtype):
    check(function, *((np.array(x, dtype),) for x in ([1, 2, 3], [250, 7, 240])), traces=None)


def test_it_is_compiled_too():
    check(floor_sum, *((np.array(x, "u1"),) for x in ([1, 2, 3], [250, 7, 240, 1])), run=None)


@pytest.mark.parametrize(
    "function", [lambda x: np.array([max(x[0], 1)]), lambda x: x.astype("i1") * max(x[0], 1)]
)
def test_an_array_whose_dtype_would_depend_on_data_is_refused(function):
    with pytest.raises(vy.CompileError, match="on one path"):
        trace(function, np.ones(2, np.uint8))
