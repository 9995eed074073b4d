import math

import numpy as np
import pytest
from kernel_text import assert_values, kernel, refusal

import vyre as vy
from vyre import f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

YES, NO = np.True_, np.False_


def test_a_literal_takes_the_other_operands_type(device):
    expected = {
        "byte + 10": u8(4),
        "3 - byte": u8(9),
        "word * 0xFFFFFFFF": u32(2**32 - 7),
        "1 << long": i64(2**40),
        "double * 0.1": f64(3 * 0.1),
        "single * 0.1": f32(3) * f32(0.1),
        "single + 1": f32(4),
        "byte * 0.5": f64(125),
        "long * 0.1": f64(4),
        "byte ^ (10 if flag else 20)": u8(240),
        "double * (0.1, 0.2)[flag]": f64(3 * 0.2),
        "min(byte, 3)": u8(3),
        "byte if flag else 0": u8(250),
        "single == 3.0000000001": YES,
    }
    numbers = {"byte": u8(250), "word": u32(7), "long": i64(40), "single": f32(3), "double": f64(3)}
    assert_values(expected, flag=YES, **numbers)


def test_literals_alone_are_exact_until_they_get_a_type(device):
    expected = {
        "7": i64(7),
        "0.1": f64(0.1),
        "True": YES,
        "2**70 // 2**68": i64(4),
        "f64(1 / 3)": f64(1 / 3),
        "f64(math.pi)": f64(math.pi),
        "u64((1 << 64) - 1)": u64(2**64 - 1),
        "u8(300)": u8(44),
        "i8(-1e9)": i8(-128),
        "int(2.9)": i64(2),
        "float(3)": f64(3),
        "f32(2**60 + 2**36 + 1)": f32(2**60 + 2**37),
        "round(2.5)": f64(2),
        "math.floor(-0.0)": f64(-0.0),
        "math.ceil(-0.5)": f64(-0.0),
        "min(0.0, -0.0)": f64(-0.0),
        "max(1, math.nan)": f64(math.nan),
        "1 / 0": f64(math.inf),
        'float("-inf")': f64(-math.inf),
        'ord("a")': i64(97),
    }
    assert_values(expected)


def test_two_types_meet_in_the_one_that_holds_the_other(device):
    expected = {
        "u8(n) + i16(n)": i16(14),
        "u16(n) + u8(n)": u16(14),
        "u32(n) - i64(8)": i64(-1),
        "i64(n) + f32(n)": f32(14),
        "f32(n) + f64(n)": f64(14),
        "n / 2": f64(3.5),
        "u8(n) / u16(2)": f64(3.5),
        "i64(n) / n": f64(1),
        "u64(n) / 2": f64(3.5),
        "(n > 0) + (n > 1)": i64(2),
        "(n > 0) & (n > 9)": NO,
        "(n > 0) + u8(255)": u8(0),
        "-(n > 0)": i64(-1),
        "max(u8(n), i8(-1), n)": i32(7),
        "u8(n) << u64(6)": u8(192),
        "math.floor(n / 2)": f64(3),
        "round(f64(n) / 2)": f64(4),
        "math.floor(n)": i32(7),
        "math.sqrt(n + 2)": f64(3),
        "math.dist((n, 0), (4, 4))": f64(5),
    }
    assert_values(expected, n=i32(7))


LOOP = "for k in range(len(x)):\n    "
MIX = "@vy.func\ndef mix(a, b):\n    return a * 31 + b\n"
MIX += "@vy.func\ndef typed_mix(a: u32, b: u32):\n    return a * 31 + b\n"


@pytest.mark.parametrize(
    ("setup", "x", "expected"),
    [
        (f"s = 0\n{LOOP}s += x[k]", u8([200, 200]), i64(400)),
        (f"s = 0\n{LOOP}s += x[k]", u32([2**31, 5]), i64(2**31 + 5)),
        (f"s = 0\n{LOOP}s += x[k]", i64([2**40, 5]), i64(2**40 + 5)),
        (f"s = 0\n{LOOP}s += x[k]\ns = u64(s)", u64([2**63, 5]), u64(2**63 + 5)),
        (f"s = 0\n{LOOP}s += x[k]", f32([0.5, 0.25]), f32(0.75)),
        (f"s = 0.1\n{LOOP}s += x[k]", f64([0.2]), f64(0.1 + 0.2)),
        (f"s = 1e-300\n{LOOP}s += x[k]", f64([0]), f64(1e-300)),
        ("s = x[0]\nif s == 0:\n    s = 1e-300", f64([0]), f64(1e-300)),
        (f"s = 0.0\n{LOOP}s += x[k]", i64([1, 2]), f64(3)),
        (f"s = t = 0\n{LOOP}s += t; t += x[k]", i64([2**40, 1]), i64(2**40)),
        (f"s, t = 0, 1\n{LOOP}s, t = s + x[k], t + 1", u32([2**31]), i64(2**31)),
        (f"s = 0\n{LOOP}s = max(s, x[k])", u32([2**31, 5]), i64(2**31)),
        (f"s = -math.inf\n{LOOP}s = max(s, x[k])", f64([0.1]), f64(0.1)),
        (f"s = 0xFFFFFFFF\n{LOOP}s = min(s, x[k])", u32([2**31]), i64(2**31)),
        (f"s = 0\n{LOOP}s = mix(s, x[k])", u32([1, 2**31]), i64(2**31 + 31)),
        (f"s = 0\n{LOOP}s = typed_mix(s, x[k])", u32([1, 2**31]), i64(2**31 + 31)),
        (f"s = False\n{LOOP}s = s or x[k] > 1", u8([1, 2]), YES),
        (f"s: u8 = 0\n{LOOP}s += x[k]", u8([200, 200]), u8(144)),
        ("s = 0.1\nif x[0] > 9:\n    s = x[0]", f64([1]), f64(0.1)),
        ("s = x[0]\nif s > 0:\n    s = 0.1", f64([1]), f64(0.1)),
        ("s = x[0]\nif s > 5: s = 0.1\nelif s: s = 0.2\nelse: s = 0.3", f64([1]), f64(0.2)),
        ("s = x[0]\nif s > 0:\n    s = 255", u8([1]), u8(255)),
        ("s = 0\nif x[0] > 0:\n    s = x[0]\ns = u64(s)", u64([2**63]), u64(2**63)),
        ("s = 2**24 + 1\ns %= 2\ns = s + x[0]", f32([0.5]), f32(1.5)),
        ("s = x[0]\ns = f32(s) / 2", u8([3]), f32(1.5)),
    ],
)
def test_a_variable_that_starts_as_a_literal_gets_the_type_it_needs(setup, x, expected):
    with vy.device("reference"):
        assert_values({"s": expected}, setup, MIX, x=x)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("v = b[i] + 256", "256 does not fit u8"),
        ("v = u[i] * -1", "-1 does not fit u32"),
        ("v = n & 0xFFFFFFFF", "4294967295 does not fit i32"),
        ("v = x[i] * 1e39", "1e+39 does not fit f32"),
        ("v = i + 2**64", "18446744073709551616 does not fit"),
        ("v = -1\nif n:\n    v = u64(n)\nprint(v)", "-1 does not fit u64"),
        ("v = int(u64(n))\nif n:\n    v = -1 if i else 2\nprint(v)", "-1 does not fit u64"),
        ("v = x[i]\nif n:\n    v = 1e300 if i else 2.0\nprint(v)", "1e+300 does not fit f32"),
        ("v = n + u[i]", "cannot add i32 and u32"),
        ("v = min(i8(n), b[i])", "cannot take the min of i8 and u8"),
        ("v = i64(n) * u64(n)", "cannot multiply i64 and u64"),
        ("v = mix(n, u[i])", "cannot add i32 and u32"),
        ("v = typed_mix(n, u[i])", "cannot store i32 in the parameter a of typed_mix"),
        ("v: u32 = n", "cannot store i32 in the u32 variable v"),
        ("v: int = x[i]", "cannot store f32 in the int variable v"),
        ("v: i32 = i / 2", "cannot store a float in the i32 variable v"),
        ("v = n\nif n:\n    v = u[i]\nprint(v)", "v is u32 on one path and i32 on another"),
    ],
)
def test_numbers_that_do_not_mix_are_refused(body, message):
    assert refusal(body, MIX).message.startswith(message)


HOLDS = {
    "bool": "bool",
    "i8": "bool i8",
    "u8": "bool u8",
    "i16": "bool i8 u8 i16",
    "u16": "bool u8 u16",
    "i32": "bool i8 u8 i16 u16 i32",
    "u32": "bool u8 u16 u32",
    "i64": "bool i8 u8 i16 u16 i32 u32 i64",
    "u64": "bool u8 u16 u32 u64",
    "f32": "bool i8 u8 i16 u16 f32",
    "f64": "bool i8 u8 i16 u16 i32 u32 f32 f64",
}


@pytest.mark.parametrize("target", HOLDS)
def test_a_store_is_allowed_only_if_it_is_exact(target):
    copy = kernel("x: In, y: Out", "y[0] = x[0]")
    for source in HOLDS:
        x, y = np.ones(1, getattr(vy, source)), np.zeros(1, getattr(vy, target))
        with vy.device("reference"):
            if source in HOLDS[target].split():
                copy[1](x, y)
                assert y[0] == 1
                continue
            with pytest.raises(vy.CompileError) as caught:
                copy[1](x, y)
        assert caught.value.fix.endswith(f"accept the loss with {target}(x[0]).")


@pytest.mark.parametrize(("dtype", "literal"), [(u8, 256), (u8, -1), (i32, 0.5), (f32, 2**24 + 1)])
def test_a_literal_that_an_array_cannot_hold_is_refused(dtype, literal):
    with pytest.raises(vy.CompileError, match=r"does not fit|losing"), vy.device("reference"):
        kernel("y: Out", f"y[0] = {literal}")[1](np.zeros(1, dtype))


def test_any_integer_may_index(device):
    names = "bool i8 u8 i16 u16 i32 u32 i64 u64".split()
    assert_values({f"x[{name}(n)]": f32(7) for name in names}, x=f32([5, 7]), n=i32(1))


def test_a_range_counts_exactly_whatever_the_types_of_its_bounds(device):
    setup = """
        a = b = c = d = 0
        for narrow in range(u8(n), 300): a += 1
        for word in range(u32(n)): b += 1
        for down in range(u32(n), -1, -1): c += 1
        for top in range(2**31 - 2 - n // 2, 2**31 - 1, 100): d += 1
    """
    expected = {"narrow": 299, "word": 254, "down": 0, "top": 2**31 - 29}
    expected |= {"a": 45, "b": 255, "c": 256, "d": 2}
    assert_values({name: i64(value) for name, value in expected.items()}, setup, n=i32(255))
