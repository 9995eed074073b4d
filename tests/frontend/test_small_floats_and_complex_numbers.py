import cmath
import itertools
import subprocess
import sys

import numpy as np
import pytest
from kernel_text import kernel, refusal

import vyre as vy
from vyre import In, InOut, Out, c64, c128, f16, f32, f64, i32, u16

RANDOM = np.random.default_rng(0)


def blend(a, b, scale, turns):
    """NumPy runs this text too, on scalars, and rounds after each operation."""
    total = a * scale
    for _ in range(turns):
        total = total / b + a if total > b else abs(total - b) * a
    return np.sqrt(abs(total)) - np.floor(b)


@vy.kernel
def blended(x: In[float], y: In, out: Out, wide: Out[f32], counts: InOut):
    i = vy.global_id()
    out[i] = blend(x[i], y[i], x.dtype(0.1), i % 4)
    wide[i] = x[i] * f32(y[i])
    counts[i % 3] += 1


@pytest.mark.parametrize("name", ["f16", "bf16"])
def test_small_floats_round_after_each_operation(device, name):
    dtype = getattr(vy, name)
    x, y = RANDOM.integers(0, 1 << 16, (2, 200)).astype(u16).view(dtype)
    x[100:], y[100:] = RANDOM.normal(size=(2, 100))
    out, wide, counts = np.empty_like(x), np.empty(200, f32), np.zeros(3, dtype)
    blended[200](x, y, out, wide, counts)
    with np.errstate(all="ignore"):
        expected = [blend(x[i], y[i], dtype(0.1), i % 4) for i in range(200)]
        assert np.array_equal(wide, x.astype(f32) * y.astype(f32), equal_nan=True)
    assert np.array_equal(out.astype(f32), f32(expected), equal_nan=True)
    assert counts.tolist() == [67, 67, 66]


@vy.func
def mixed(h: f16, d, v: vy.vec4):
    total = 0.0
    for _ in range(3):
        total += h * 0.1
    kept = vy.local(f16, 1)
    kept[0] = d
    results = total, kept[0], h == 0.1, h + f32(1), vy.bitcast(u16, h), vy.bitcast(f16, u16(0x3C01))
    return (*results, np.sum(v), sum(v), v @ v, h if d > 2 else 0.3, h + vy.bf16(1))


def test_a_small_float_meets_other_numbers_as_in_numpy():
    h, d, v = f16(0.1), 1 + 2**-11 + 2**-40, f16([2048, 1, 1, 1]) / 64
    with vy.device("reference"):
        found = mixed(h, d, v)
    expected = h * 0.1 + h * 0.1 + h * 0.1, f16(d), np.True_, h + f32(1), h.view(u16), f16(1.001)
    expected += np.sum(v), sum(v), v @ v, f16(0.3), f32(h) + 1
    assert repr(found) == repr(expected)


@vy.kernel
def scaled(x: InOut[f16], z: InOut[c64], by: f16, turn: complex):
    i = vy.global_id()
    x[i] *= by
    z[i] *= turn


def test_they_pass_through_programs_and_resident_arrays(host_device):
    @vy.program
    def twice(x, z, by):
        for _ in range(2):
            scaled[len(x)](x, z, by, 1j)

    x, z = RANDOM.normal(size=9).astype(f16), (np.arange(9) + 2j).astype(c64)
    expected = (x * f16(0.3) * f16(0.3)).tolist(), (-z).tolist()
    resident = host_device.array(x), host_device.array(z)
    twice(x, z, 0.3)
    assert (x.tolist(), z.tolist()) == expected
    for _ in range(2):
        scaled[9](*resident, 0.3, 1j)
    assert tuple(array.numpy().tolist() for array in resident) == expected


def orbit(c, w, steps):
    z = 0
    for _ in range(steps):
        z = z * z + c if z != w else 2j
    return (z - 1) / w + w.conjugate() * c.real


@vy.kernel
def orbits(c: In, w: In, out: Out, total: InOut):
    i = vy.global_id()
    out[i] = orbit(c[i], w[i], i % 4)
    total[0] += i - 2j
    vy.atomic_add(total, 1, 1j)
    total[2].imag += 1


def test_complex_arithmetic_has_numpys_bits(device):
    c, w = RANDOM.normal(size=(2, 40, 2)).astype(f32).view(c64)[..., 0]
    orbits[40](c, w, out := np.empty_like(c), total := np.zeros(3, c64))
    assert out.tolist() == [orbit(c[i], w[i], i % 4) for i in range(40)]
    assert total.tolist() == [780 - 80j, 40j, 40j]


@pytest.mark.parametrize(("dtype", "tolerance"), [(c64, 2e-6), (c128, 4e-15)])
def test_complex_functions_are_close_to_numpys(dtype, tolerance):
    names = "sqrt exp log sin cos tan sinh cosh tanh abs angle conj square reciprocal isnan".split()
    texts = [f"np.{name}(z[i])" for name in names]
    texts += ["z[i] ** 3", "z[i] ** -2", "z[i] ** (0.5 - 1j)", "2 ** z[i]", "-z[i]", "z[i] * 2j**2"]
    parts = [-30, -1.5, -0.0, 0.0, 1e-8, 0.6, 1, 3]
    z = np.array([complex(*pair) for pair in itertools.product(parts, parts) if any(pair)], dtype)
    body = "\n".join(f"out[{k}, i] = {text}" for k, text in enumerate(texts))
    main = kernel("z: In, out: Out", f"i = vy.global_id()\n{body}", "import numpy as np")
    with vy.device("reference"):
        main[len(z)](z, out := np.empty((len(texts), len(z)), dtype))
    for text, row in zip(texts, out, strict=True):
        expected = eval(text, {"np": np, "z": z.astype(c128), "i": ...})
        assert np.allclose(row, expected, rtol=tolerance * (8 if "**" in text else 1), atol=0), text


@vy.func
def spinor(x, v: vy.vec2):
    return (
        cmath.sqrt(x),
        cmath.rect(2, 0.0),
        complex(f32(1), 2),
        c128(1, x),
        np.vdot(v, v),
        np.linalg.norm(v),
    )


def test_a_complex_number_has_the_width_of_its_parts():
    with vy.device("reference"):
        found = spinor(-4, c64([3j, 4]))
    assert repr(found) == repr((2j, 2 + 0j, c64(1 + 2j), c128(1 - 4j), c64(25), f32(5)))


@pytest.mark.parametrize(
    ("body", "part"),
    [
        ("h[0] = x[0]", "accept the loss with f16(x[0])"),
        ("h[0] = 2049", "without losing information"),
        ("vy.atomic_add(h, 0, 1)", "write a[j] += v"),
        ("math.nextafter(h[0], 1)", "does not take f16"),
        ("z[0] = c128(1)", "accept the loss with c64"),
        ("z[n] *= 1j", "no atomic can make it"),
        ("z[0] < 1", "expected a real number"),
        ("z[0] // 2", "does not take complex numbers"),
        ("math.floor(z[0])", "does not take complex numbers"),
        ("out[0] = z[0]", "z.real, z.imag or abs(z)"),
    ],
)
def test_a_misuse_is_refused(body, part):
    setup = "h, z = vy.shared(f16, 2), vy.shared(c64, 4)\n"
    assert part in str(refusal(setup + body, options="workgroup=64"))


def test_an_integer_or_an_argument_that_does_not_fit_is_an_error():
    assert "does not fit f16" in str(
        refusal("vy.local(f16, 1)[0] = 2047 + len(x)", kind=OverflowError)
    )
    with pytest.raises(vy.ArgumentError, match="by is f16, and 70000 does not fit"):
        scaled[1](f16([1]), c64([1]), 70000, 1)
    for x, z, part in (f64([1]), c64([1]), "x must hold f16"), (f16([1]), i32([1]), "hold c64"):
        with pytest.raises(vy.ArgumentError, match=part):
            scaled[1](x, z, 1, 1)


def test_an_integer_is_rounded_to_a_bf16_once():
    @vy.func
    def rounded(n):
        return vy.bf16(n)

    with vy.device("reference"):
        assert float(rounded(i32(2**30 + 2**22 + 1))) == 2**30 + 2**23


def test_kernels_have_bf16_without_ml_dtypes():
    script = """if True:
        import sys; sys.modules["ml_dtypes"] = None
        import numpy as np, vyre as vy
        text = "@vy.kernel\\ndef main(x: bf16, out: Out[f32]):\\n    out[0] = x * bf16(3)"
        with vy.device("reference"):
            vy.from_source(text)[1](1.01, out := np.zeros(1, vy.f32))
        print(float(out[0]))
    """
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert float(printed) == float(vy.bf16(1.01) * vy.bf16(3))
