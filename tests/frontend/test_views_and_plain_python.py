import itertools
import math

import numpy as np
import pytest
from kernel_text import evaluate, kernel, refusal

import vyre as vy
from vyre import In, InOut, Out, f32, f64, i32, i64, u8, u32

M = np.random.default_rng(0).integers(-9, 10, (13, 7)).astype(i32)


def digest(row):
    total = len(row)
    for k, value in enumerate(row, 1):
        total += k * value
    return total


def tail(row, count):
    return row[count:]


def survey(m, i):
    """CPython runs this text too."""
    row, rest, k = m[i], m[i], 100
    while len(rest) > 1 and rest[0] < 5:
        rest = tail(rest, 1)
    return (
        digest(rest) + k + m[-1, -2] + row[-1],
        digest(m[:, i % 7][i::-2]) + digest(m[i : i + 3, 2]) + digest(tail(m[i], i)[:-1]),
        sum(m[j, k] * k for j in range(i) for k in range(j % 7) if (j + k) % 3),
        min(m[i]) + 10 * max(a - b for a, b in zip(m[i], m[0, 1:], strict=False)),
        any(m[i, k] > 6 or m[i, k + 1] == 0 for k in range(6)) + 2 * all(v for v in m[i]),
        sum(max(row) for row in m[: i + 1]) + sum((k * k for k in (1, i)), 5) + k,
    )


@vy.kernel
def surveyed(m: In[i32], out: Out[i64], copy: InOut[i32]):
    i = vy.global_id()
    out[i] = survey(m, i)
    window = copy[i, 1::2]
    for k in range(len(window)):
        window[k] += m[i][k]


def test_views_generators_and_plain_helpers_mean_what_they_do_in_python(device):
    surveyed[len(M)](M, out := np.empty((len(M), 6), i64), copy := np.zeros_like(M))
    assert out.tolist() == [list(survey(M, i)) for i in range(len(M))]
    assert copy[:, 1::2].tolist() == M[:, :3].tolist() and not copy[:, ::2].any()


def test_every_slice_is_pythons():
    x, ends = np.arange(1, 6, dtype=i64), ["", "-9", "-2", "0", "n", "far"]
    texts = [
        f"digest(x[{a}:{b}:{c}][::-1])" for a, b, c in itertools.product(ends, ends, (1, 2, -2))
    ]
    above = "def digest(row):\n    return sum(row[k] << 4 * k for k in range(len(row)))"
    scope = {"x": x, "n": u8(3), "far": np.uint64(2**63)}
    with vy.device("reference"):
        values = evaluate(texts, above=above, **scope)
    exec(above, scope)
    assert dict(zip(texts, values, strict=True)) == {text: eval(text, scope) for text in texts}


@pytest.mark.parametrize(
    ("body", "index", "length"),
    [
        ("u[:1][n - 1]", 1, 1),
        ("u[1:][n - 3]", -1, 1),
        ("u[1:][-2]", -2, 1),
        ("u[-3]", -3, 2),
        ("u[n - 3 :]", -1, 2),
        ("len(m[n])", 2, 2),
        ("vy.unpack(u16, b[1:3], n - 1)", 1, 2),
    ],
)
def test_an_index_is_checked_against_the_view(body, index, length):
    fault = refusal(f"v = {body}", kind=IndexError)
    assert (fault.index, fault.length) == (index, length)


def test_a_quiet_view_reaches_nothing_outside_itself(host_device):
    body = "part = x[1:3]\nk = vy.global_id() - 1\nout[k + 1] = part[k]\npart[k] = 0"
    x, out = np.arange(1, 6, dtype=i32), np.empty(4, i32)
    kernel("x: InOut, out: Out", body, options="checks='quiet'")[4](x, out)
    assert (x.tolist(), out.tolist()) == ([1, 0, 0, 4, 5], [0, 2, 3, 0])


def test_a_row_of_another_length_is_no_vector():
    for body in "v = vy.vec3(m[0])", "out[:2] = vy.vec3()":
        assert "must have the length 3" in str(refusal(body, kind=AssertionError))


def test_the_least_of_nothing_is_a_fault():
    assert "no items" in str(refusal("v = min(a for a in x if a > 5)", kind=AssertionError))


def test_a_strict_zip_of_unequal_lengths_is_a_fault():
    body = "for a, c in zip(x, b, strict=True): pass"
    assert "differ in length" in str(refusal(body, kind=AssertionError))


def test_a_total_has_the_type_of_its_own_items():
    setup = """
        totals = ()
        for array in (x, whole):
            totals += (sum(v for v in array),)
    """
    texts = ["totals[0]", "totals[1]", "min(v for v in whole)", "sum(x[:0])", "all(x[:0])"]
    with vy.device("reference"):
        values = evaluate(texts, setup, x=f32([0.1, 0.2]), whole=i32([2**31 - 1, 2]))
    expected = f32(0.1) + f32(0.2), i64(2**31 + 1), i32(2), f32(0), np.True_
    assert list(map(repr, values)) == list(map(repr, expected))


def test_a_kernel_sees_a_plain_helper_that_is_defined_again():
    def twice(x):
        return 2 * x

    @vy.kernel
    def main(out: Out[i32]):
        out[0] = twice(5)

    with vy.device("reference"):
        main[1](first := np.zeros(1, i32))
        twice = abs
        main[1](second := np.zeros(1, i32))
    assert (first[0], second[0]) == (10, 5)


UNARY = """
    abs arccos arccosh arcsin arcsinh arctan arctanh cbrt ceil cos cosh deg2rad degrees exp exp2
    expm1 fabs floor isfinite isinf isnan log log10 log1p log2 logical_not negative positive
    real imag conj reciprocal rint round sign signbit sin sinh sqrt square tan tanh
    trunc angle rad2deg
"""
BINARY = """
    add arctan2 copysign divide equal floor_divide fmax fmin fmod greater heaviside hypot isclose
    logaddexp logical_and logical_or logical_xor maximum minimum mod multiply nextafter not_equal
    less power subtract
"""
WHOLE = "bitwise_and bitwise_or bitwise_xor floor_divide fmod maximum remainder"


def test_numpys_functions_of_numbers_are_numpys():
    texts = [f"np.{name}(x[i])" for name in UNARY.split()]
    texts += [f"np.{name}(x[i], y[i])" for name in BINARY.split()]
    texts += [f"np.{name}(m[i], n[i])" for name in WHOLE.split()]
    texts += ["np.round(x[i], 1)", "np.clip(x[i], -1, None)", "np.sign(m[i])", "np.round(m[i], -1)"]
    texts += ["np.where(m[i], x[i], 2)", "np.ldexp(x[i], n[i])", "np.reciprocal(n[i])"]
    pairs = itertools.product([-2.5, -0.0, 0.75, 2.5, math.inf, math.nan], repeat=2)
    x, y = np.array(list(pairs)).T
    m, n = np.resize(i32([-17, 0, 26, 7, -8]), len(x)), np.resize(i32([-4, 1, 3]), len(x))
    body = "\n".join(f"out[{k}, i] = f64({text})" for k, text in enumerate(texts))
    main = kernel(
        "x: In, y: In, m: In, n: In, out: Out", f"i = vy.global_id()\n{body}", "import numpy as np"
    )
    with vy.device("reference"), np.errstate(all="ignore"):
        main[len(x)](x, y, m, n, out := np.empty((len(texts), len(x))))
        for text, row in zip(texts, out, strict=True):
            expected = eval(text, {"np": np, "x": x, "y": y, "m": m, "n": n, "i": ...})
            assert np.allclose(row, expected, rtol=1e-14, atol=0, equal_nan=True), text


@vy.func
def wave(x, turns=2, *, scale: f32 = 1):
    return math.sin(x * turns) * scale, vy.random_u32(7, turns), "done"


def test_python_gets_the_bits_that_a_kernel_gets(host_device):
    @vy.kernel
    def main(x: In, y: Out, words: Out[u32]):
        y[0], words[0], _ = wave(x[0], 3, scale=0.1)

    for dtype in f32, f64:
        main[1](dtype([0.7]), y := np.empty(1, dtype), words := np.empty(1, u32))
        assert repr(wave(dtype(0.7), 3, scale=0.1)) == repr((y[0], words[0], "done"))


def test_python_can_pass_a_helper_arrays_and_other_helpers():
    @vy.func
    def apply(function, x, size: vy.Const[int]):
        x[0] = function(vy.local(i32, size))
        return 2**40 + len(x), 1 if x[0] else 0.5

    with vy.device("reference"):
        x = np.zeros(2, i32)
        assert apply(digest, x, 3) == (2**40 + 2, 1) and x[0] == 3
        with pytest.raises(IndexError):
            apply(digest, x[:0], 3)
        with pytest.raises(vy.ArgumentError, match=r"call it as apply\(function, x, size\)"):
            apply(digest)
