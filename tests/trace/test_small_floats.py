"""f16 and bf16 in programs, against NumPy and ml_dtypes."""

import inspect
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy_programs.staged import Staged
from runtime.samples import refused

import vyre as vy
from vyre.array import interpret
from vyre.trace.library.ufuncs import LOOPS

SMALL = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
pytestmark = [
    pytest.mark.parametrize("dtype", SMALL, ids=str),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def assert_same(found, expected, steps=0):
    """The same types, and floats that are at most so many `steps` of their own type apart."""
    assert type(found) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, steps)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    share = (
        steps * float(ml_dtypes.finfo(expected.dtype).eps)
        if steps and expected.dtype in SMALL
        else 0
    )
    np.testing.assert_allclose(
        *(x.astype(complex) for x in (found, expected)), max(share, steps * 1e-6)
    )


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


@vy.program
def conversions(small, single, double):
    there_and_back = (x.astype(small.dtype).astype(x.dtype) for x in (single, double))
    return (
        small.astype(np.float32),
        single.astype(small.dtype),
        double.astype(small.dtype),
        *there_and_back,
    )


def test_conversions_are_exact_for_every_value_and_on_both_sides_of_every_tie(device, dtype):
    small = every_value(dtype)[:: 61 if device.name == "reference" else 1]
    after = (small.view(np.uint16) + 1).view(dtype)
    ties = (small.astype(float) + after.astype(float)) / 2
    ends = [65519.99, 65520, -65520, 3.39e38, 3.4e38, 1e300, 1e-300, 0.0, -0.0, np.inf]
    single, double = (
        np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])
        for x in (np.append(ties, ends).astype(kind) for kind in (np.float32, np.float64))
    )
    expected = conversions.__wrapped__(small, single, double)
    for ours, theirs in zip(conversions(small, single, double), expected, strict=True):
        is_number = ~np.isnan(theirs)
        assert ours.dtype == theirs.dtype and (np.isnan(ours) != is_number).all()
        assert ours[is_number].tobytes() == theirs[is_number].tobytes()


def arguments(dtype):
    rng = np.random.default_rng(0)
    x, y, A = (rng.standard_normal(shape).astype(dtype) for shape in (6, 6, (4, 6)))
    more = {"f": np.ones(6, np.float32), "n": np.arange(6, dtype=np.int8), "s": dtype.type(1.7)}
    return {"x": x, "y": y, "A": A, "k": np.array([3, 0, 3, 5]), "w": 0.1, **more}


def updates(x, y, k, f):
    x[1:] += y[:-1] * 3
    x[k] = 0.1
    y[y > 0] /= 3
    np.add.at(y, k, 0.01)
    np.multiply(f, 1.001, out=x[::-1], casting="unsafe", where=y < 0)
    return x[2:], y


def loops(x, y):
    total, best, rows = 0.0, 0.3, []
    for i in range(len(x)):
        total += x[i] * y[i]
        if x[i] > best:
            best = x[i]
        x, y = y, x
        x[i] *= 1.3
        rows.append(x[i] / 3)
    return total, best, x, rows


EXACT = [
    lambda x, y, A: (x * y + x / y - 0.1, np.sqrt(abs(A)) * 3, x**2, -x, x < y, A.T),
    lambda x, f, n, s, w: (x + f, x * n, x * s, x * w, s * s, s + f, x + np.float64(w), x + 1j),
    lambda x, n, w: (
        n.astype(x.dtype),
        x.astype(np.int8),
        x.astype(bool),
        x.dtype.type(w),
        float(x[0]),
    ),
    lambda x: (
        x.astype(np.float16),
        x.astype(ml_dtypes.bfloat16),
        ml_dtypes.bfloat16(x[0]),
        x[1].item(),
    ),
    lambda x, w: (
        np.zeros(3, x.dtype),
        np.full_like(x, w),
        np.eye(2, dtype=x.dtype),
        np.ones_like(x),
    ),
    lambda x, s: (
        np.array([0.1, 0.2], x.dtype),
        np.array([x[0], s]),
        np.array(s),
        np.arange(4, dtype=x.dtype),
    ),
    lambda x, y, k: (
        np.where(x > 0, x, y),
        x[k],
        x[x > 0],
        np.take(x, k),
        x[2],
        np.sort(x),
        np.unique(x[k]),
    ),
    lambda x, A: (
        np.concatenate([x, x]),
        np.stack([x, x]),
        np.tile(x, 2),
        np.roll(x, 1),
        np.pad(x, 1),
    ),
    lambda x, A: (
        np.repeat(x, 2),
        A.T.flatten(),
        A.T.reshape(-1),
        A.copy(),
        np.triu(A),
        np.diag(x),
    ),
    lambda x, A: (
        A.max(0),
        A.min(keepdims=True),
        x.argmax(),
        np.diff(x),
        np.outer(x, x),
        (A @ x).dtype.itemsize,
        np.maximum.accumulate(x),
    ),
    lambda x: (t := x * 2, t[1:], t[::-1], np.clip(x, x[0], x[1])),
    lambda x, k: (np.choose(k % 2, [x[:4], x[2:]]), (k * 0 + 2**24 + 2**16 + 1).astype(x.dtype)),
    updates,
    loops,
]


@pytest.mark.parametrize("function", EXACT, ids=lambda f: str(EXACT.index(f)))
def test_each_operation_rounds_and_promotes_as_in_numpy(function, dtype):
    names = inspect.signature(function).parameters
    ours, theirs = ([arguments(dtype)[name] for name in names] for _ in range(2))
    assert_same(Staged(function, interpret)(*ours), function(*theirs))
    assert_same(ours, theirs)


def test_each_ufunc_gives_numpys_type_and_value(dtype):
    x = np.array([0.0, -0.0, 0.3, -0.75, 1.0, 2.0, 7.5, -40.0, np.inf, np.nan], dtype)
    names = [name for name in LOOPS if "f" in LOOPS[name] and hasattr(np, name) and name != "ldexp"]
    for ufunc in (getattr(np, name) for name in names):
        args = (x[:, None], x)[: ufunc.nin]
        assert_same(Staged(ufunc, interpret)(*args), ufunc(*args), ufunc is not np.nextafter)


@vy.program
def totals(x, A):
    return x.sum(), x.mean(), np.cumsum(x), np.dot(A, A.T), A.dot(x)


def test_sums_and_products_of_matrices_accumulate_in_f32_and_round_once(dtype):
    x = np.ones(3001, dtype)  # In their own types, these sums would stop at 256 or 2048.
    A = np.stack([x, x + x])
    expected = totals.__wrapped__(x.astype(float), A.astype(float))
    assert_same(totals(x, A), tuple(total.astype(dtype) for total in expected))


def test_nan_and_infinity_are_known_for_what_they_are(dtype):
    x = np.array([1, np.nan, np.inf], dtype)
    total, finite = Staged(lambda x: (np.nansum(x[:2]), np.nan_to_num(x)), interpret)(x)
    assert (total, finite.tolist()) == (1, [1, 0, ml_dtypes.finfo(dtype).max])


def test_a_mean_does_not_overflow_on_the_way(dtype):
    x = np.tile(np.array([96, 104], dtype), 40_000)
    assert Staged(lambda x: (x.mean(), x.var(), x.std()), interpret)(x) == (100, 16, 4)


@vy.program
def step(x, y, s):
    x[1:] += y[1:] * s
    return x * y + 0.1, x[::2]


def test_arguments_are_read_and_written_in_place_wherever_they_are(device, dtype):
    for place in np.asarray, np.asarray, device.array, device.array:
        given = arguments(dtype)
        x, y, s = place(given["x"].copy()), place(given["A"])[2, ::-1], given["s"]
        expected = step.__wrapped__(given["x"], given["A"][2, ::-1], s)
        found = step(x, y, s)
        assert_same([*map(np.asarray, (*found, x))], [*expected, given["x"]])


def test_an_artifact_keeps_the_types_and_fills_out(dtype):
    def shifted(x, s):
        return x * s + table, x.sum()

    x, table, s = np.array([1, 2], dtype), np.array([0.1, 0.2], dtype), dtype.type(3)
    artifact = pickle.loads(pickle.dumps(vy.compile(vy.program(shifted), x, s, optimise=False)))
    assert_same(artifact(x, s), shifted(x, s))
    artifact(x, s, out=(out := (np.zeros(2, dtype), np.zeros((), dtype))))
    assert_same(out, tuple(map(np.asarray, shifted(x, s))))
    with refused("VY0302"):
        artifact(x.view(np.uint16), s)


def test_what_has_no_small_floats_says_so(dtype):
    with refused("VY0201", "float32", vy.CompileError):
        vy.program(np.linalg.inv)(np.eye(2, dtype=np.float16))
    with refused("VY0302", "astype"):
        vy.ops.sort(np.ones(2, dtype))
