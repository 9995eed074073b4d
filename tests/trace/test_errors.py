"""What cannot be traced is an error at its line, and what NumPy raises is raised."""

import math
import random
import time

import numpy as np
import pytest
from numpy_programs.compare import check
from numpy_programs.staged import Staged, trace
from scipy.linalg import lapack

import vyre as vy
from vyre.array import interpret

X = np.array([3.0, -1.0, 2.0])


def collects(x):
    found = []
    for v in x:
        if v > 0:
            found.insert(0, v)  # Here.
    return found


def mixes(x):
    if x[0] > 0:  # Here.
        y = x
    else:
        y = "none"
    return y


def draws(x):
    while x[0] > 0:
        x = x - random.random()  # Here.
    return x


def descends(x):
    return x if x[0] < 0 else descends(x - 1)  # Here.


def catches(x):
    try:  # Here.
        return x[int(x[0])]
    except IndexError:
        return x[0]


def matches(x):
    match x.ndim:  # Here.
        case 1:
            return x


def adds_a_key(x):
    found = {}
    if x[0] > 0:  # Here.
        found["first"] = x[0]
    return "first" in found


def helper(x):
    return np.linalg.eigvals(np.diag(x))  # Here.


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (collects, "changing an older list"),
        (mixes, "y is an array of float64 with 1 axes on one path and 'none' on another"),
        (draws, "random"),
        (descends, "recursion"),
        (catches, "catching a fault"),
        (matches, "`match`"),
        (adds_a_key, "first exists on one path"),
        (lambda x: helper(x) + 1, "numpy.linalg.eigvals"),
        (lambda x: np.roots(x), "numpy.roots"),  # Here.
        (lambda x: x + np.random.rand(3), "rand"),  # Here.
        (lambda x: np.frexp(len(x)), "numpy.frexp"),  # Here.
        (lambda x: np.linalg.svd(np.diag(x)), "numpy.linalg.svd with vectors"),  # Here.
        (lambda x: lapack.dpttrf(x, x[1:]), "dpttrf"),  # Here.
        (lambda x: x.tobytes(), "numpy.ndarray.tobytes"),  # Here.
        (lambda x: np.sum(x, colour=1), "numpy.sum .* 'colour'"),  # Here.
        (lambda x: x.astype("m8[s]"), "timedelta64"),  # Here.
        (lambda x: np.ones(8) * np.timedelta64(5, "s"), "timedelta64"),  # Here.
        (lambda x: {1.0: 2}[x[0]], "depends on data"),  # Here.
        (lambda x: print(x), "print"),  # Here.
        (lambda x: x[0, 0], "too many indices"),  # Here.
        (lambda x: x[len(x) / 2], "must be an integer"),  # Here.
        (lambda x: np.add(x, 1, out=x.astype(int)), "cannot be put in"),  # Here.
        (lambda x: time.sleep(x), "array"),  # Here.
    ],
)
def test_what_is_not_supported_is_named_at_the_users_line(function, words):
    with pytest.raises(vy.CompileError) as caught:
        trace(function, X)
    assert caught.match(words)
    assert caught.value.file == __file__ and caught.value.location.text.endswith("# Here.\n")


def raises(x, n):
    if x[n] < 0:
        raise ValueError("it is negative")
    return x


def asserts(x, n):
    assert x[n] > 0
    return x


def may_not_assign(x, n):
    for _ in range(1 - n):
        y = x
    return y + 0


def refuses_sizes(x, n):
    if n:
        raise NotImplementedError
    return x


@pytest.mark.parametrize(
    "function",
    [
        raises,
        asserts,
        may_not_assign,
        refuses_sizes,
        lambda x, n: x[n * 3],
        lambda x, n: (None if x[n] < 0 else 1) + 1,
        lambda x, n: min(v for v in x if v > 9 * n),
        lambda x, n: x[np.array([0, n * -4])],
        lambda x, n: x + x[n:],
        lambda x, n: x @ x[n:],
        lambda x, n: x.reshape(3 + n, 1),
        lambda x, n: x[3 * n :].max(),
        lambda x, n: np.zeros(-n),
        lambda x, n: 1 // (n - 1),
        lambda x, n: 1.0 / (n - 1.0),
        lambda x, n: math.sqrt(x[n]),
        lambda x, n: int(x[0] / (1 - n)),
        lambda x, n: x.astype(np.int8) + n * 300,
        lambda x, n: np.arange(3) ** -n,
        lambda x, n: np.linalg.inv(np.diag(x + n)),
        lambda x, n: np.linalg.cholesky(np.diag(x + 2 - 2 * n)),
        lambda x, n: bool(x[: n + 1]),
        lambda x, n: np.bincount(np.array([-n])),
    ],
)
def test_a_call_that_numpy_refuses_raises_the_same_exception(function):
    with np.errstate(all="ignore"), pytest.raises(Exception) as expected:
        function(X, 1)
    for staged in (check(function, (X, 0)), Staged(function, interpret, speculates=False)):
        with pytest.raises(expected.type):
            staged(X, 1)


def factorial(n):
    total = 1
    for k in range(1, n + 1):
        total *= k
    return total


@pytest.mark.parametrize(
    ("function", "last"),
    [(factorial, 20), (lambda n: 3**n, 39), (lambda n: 1 << n, 62), (lambda n: n + n, 2**62 - 1)],
)
def test_an_integer_that_outgrows_64_bits_is_a_fault(function, last):
    staged = check(function, (last,))
    with pytest.raises(OverflowError):
        staged(last + 1)


def test_an_integer_division_by_zero_is_a_fault_where_numpy_only_warns():
    with pytest.raises(ZeroDivisionError):
        Staged(np.floor_divide, interpret)(np.arange(3), np.arange(3))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, n: x[x > n] // (x - 3)[2], ZeroDivisionError),
        (lambda x, n: x[n:] % 0, ZeroDivisionError),
        (lambda x, n: x[n:, None] ** -x, ValueError),
    ],
)
def test_a_bad_divisor_or_exponent_is_no_fault_beside_an_empty_array(function, error):
    staged = check(function, (x := np.arange(1, 4), 3), traces=None)
    with pytest.raises(error):
        staged(x, 1)


def test_an_array_that_is_not_a_plain_one_is_refused():
    with pytest.raises(vy.ArgumentError, match="masked array"):
        trace(np.sum, np.ma.array([1, 2], mask=[True, False]))


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.mean(), np.full(10, 1_700_000_000_000_000_000)),
        (lambda x: (x.astype(int), x.cumsum(dtype=int)), np.full(3, 1.7e12)),
        (lambda x: x.astype(float), np.full(3, 1e300)),
        (lambda x: np.where(x > 0, 0.1, 0.2) * x, X),
        (lambda x: np.where(x > 0, x, np.nan), np.array([2**30 + 1, 0], np.int32)),
        (lambda x: x * x.astype(np.float32), np.array([2**30 + 1])),
    ],
)
def test_no_precision_is_lost_that_numpy_keeps(function, x):
    found, expected = vy.program(function)(x), function(x)
    np.testing.assert_array_equal(found, expected, strict=True)
