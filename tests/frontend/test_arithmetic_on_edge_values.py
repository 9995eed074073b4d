"""Each operation three ways: on the reference, on the CPU, and in the constant folder."""

import csv
import functools
import itertools
import math
import operator
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from kernel_text import TYPES, kernel

import vyre as vy
from vyre.conform.case import edge_values
from vyre.ir.types import SCALAR_TYPES
from vyre.passes.pipeline import optimise

INTEGERS = [name for name in TYPES if name[0] in "iu"]
COMPARISONS = {
    "a < b": operator.lt,
    "a <= b": operator.le,
    "a > b": operator.gt,
    "a >= b": operator.ge,
    "a == b": operator.eq,
    "a != b": operator.ne,
}


def type_name(array):
    return next(name for name, dtype in TYPES.items() if dtype == array.dtype)


def on_a_device(name, expressions, a, b, results):
    lines = ["i = vy.global_id()", "a, b = left[i], right[i]"]
    for k, (text, result) in enumerate(zip(expressions, results, strict=True)):
        lines += [f"y{k}[i] = r = {text}", f"assert r.dtype == {type_name(result)}, {text!r}"]
    outputs = ", ".join(f"y{k}: Out" for k in range(len(results)))
    with vy.device(name):
        kernel(f"left: In, right: In, {outputs}", "\n".join(lines))[len(a)](a, b, *results)


def constants(array):
    name = type_name(array)
    if array.dtype.kind != "f":
        return [f"{name}({value})" for value in array.tolist()]
    return [f"vy.bitcast({name}, u{name[1:]}({bits}))" for bits in array.view(f"u{array.itemsize}")]


def in_the_folder(expressions, a, b, results):
    """Fold a kernel whose operands are constants. Only work on a NaN may be left for run time."""
    outputs = ", ".join(f"y{k}" for k in range(len(results)))
    above = f"@vy.func\ndef compute(i, a, b, {outputs}):\n"
    above += "".join(f"    y{k}[i] = {text}\n" for k, text in enumerate(expressions))
    pairs = enumerate(zip(constants(a), constants(b), strict=True))
    body = "\n".join(f"compute({i}, {x}, {y}, {outputs})" for i, (x, y) in pairs)
    main = kernel(outputs.replace(",", ": Out,") + ": Out", body, above)
    with vy.device("reference"):
        folded = optimise(vy.ir.parse(main.inspect(1, *results).ir))
        vy.kernel(folded)[1](*results)
    stores = [op.args for op in folded.body.walk() if op.code.name == "store"]
    assert len(stores) == len(a) * len(results)
    for array, index, value in stores:
        row = [column[index.value] for column in (a, b, results[folded.params.index(array)])]
        assert isinstance(value, vy.ir.Const) or np.isnan(row).any()


@pytest.fixture(params=["reference", "cpu", "folder"])
def check(request):
    """Compare with `expected`, which maps expressions in `a` and `b` to arrays."""
    folding = request.param == "folder"
    run = in_the_folder if folding else functools.partial(on_a_device, request.param)

    def compare(a, b, expected, rows_to_fold=8):
        if folding:  # Each row is then more code to compile.
            rows = np.random.default_rng(len(expected) + a.itemsize).permutation(len(a))[
                :rows_to_fold
            ]
            a, b = a[rows], b[rows]
            expected = {text: values[rows] for text, values in expected.items()}
        results = [np.zeros_like(values) for values in expected.values()]
        run(list(expected), a, b, results)
        for (text, want), got in zip(expected.items(), results, strict=True):
            rows = zip(a.tolist(), b.tolist(), want.tolist(), got.tolist(), strict=True)
            assert [row for row in rows if repr(row[2]) != repr(row[3])] == [], text

    return compare


def edges(name):
    return edge_values(SCALAR_TYPES[name])


def every_pair(a, b):
    return np.repeat(a, len(b)), np.tile(b, len(a))


def modelled(model, dtype, *operands):
    """Apply `model` to Python's own numbers; integers then wrap."""
    values = [model(*row) for row in zip(*(array.tolist() for array in operands), strict=True)]
    if dtype.kind in "iu":
        return np.array([int(value) % 2**64 for value in values], "u8").astype(dtype)
    with np.errstate(over="ignore"):
        return np.array(values, "f8").astype(dtype)


def test_the_published_32_bit_vectors(check, data):
    def column(texts, name):
        named = {"nan": 0x7FC00000, "": 0}
        words = np.array([named[t] if t in named else int(t, 0) for t in texts], "u4")
        return words.astype(bool) if name == "bool" else words.view(TYPES[name])

    tables = defaultdict(list)
    with open(data / "numeric" / "vectors32.tsv") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            tables[row["expression"], row["operand_type"], row["result_type"]].append(row)
    assert sum(map(len, tables.values())) > 3800
    batches = defaultdict(dict)
    for (text, operand, result), rows in tables.items():
        a, b, want = (tuple(row[key] for row in rows) for key in ("a", "b", "result"))
        batches[operand, a, b][text] = column(want, result)
    for (operand, a, b), expected in batches.items():
        check(column(a, operand), column(b, operand), expected, rows_to_fold=None)


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_are_pythons_wrapped_to_their_width(check, name):
    dtype, width = TYPES[name], int(name[1:])

    def digits(a):
        return format(a % 2**width, f"0{width}b")

    def rotated(a, count):
        return int(digits(a)[count % width :] + digits(a)[: count % width], 2)

    models = {
        "a + b": operator.add,
        "a - b": operator.sub,
        "a * b": operator.mul,
        "a // (b or 3)": lambda a, b: a // (b or 3),
        "a % (b or 3)": lambda a, b: a % (b or 3),
        "a & b": operator.and_,
        "a | b": operator.or_,
        "a ^ b": operator.xor,
        "a << b": lambda a, b: a << b if 0 <= b < width else 0,
        "a >> b": lambda a, b: a >> (b if 0 <= b < width else width),
        "min(a, b)": min,
        "max(a, b)": max,
        "vy.mulhi(a, b)": lambda a, b: a * b >> width,
        "vy.rotl(a, b)": rotated,
        "vy.rotr(a, b)": lambda a, b: rotated(a, -b),
    }
    a, b = every_pair(edges(name), edges(name))
    expected = {text: modelled(model, dtype, a, b) for text, model in models.items()}
    expected |= {text: modelled(f, TYPES["bool"], a, b) for text, f in COMPARISONS.items()}
    check(a, b, expected)

    models = {
        "-a": operator.neg,
        "~a": operator.invert,
        "abs(a)": abs,
        "a ** 3": lambda a: a**3,
        "vy.popcount(a)": lambda a: digits(a).count("1"),
        "vy.clz(a)": lambda a: width - len(digits(a).lstrip("0")),
        "vy.ctz(a)": lambda a: width - len(digits(a).rstrip("0")),
    }
    for k in [1, 2, 7, 64, *([-1, -4, -5] if name[0] == "i" else [])]:
        models[f"a // {k}"], models[f"a % {k}"] = k.__rfloordiv__, k.__rmod__
    a = edges(name)
    check(a, a, {text: modelled(model, dtype, a) for text, model in models.items()})


def extreme(choose):
    def model(a, b):
        return (
            math.nan if a != a or b != b else choose(a, b, key=lambda v: (v, math.copysign(1, v)))
        )

    return model


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_floats_follow_numpy(check, name):
    a, b = every_pair(edges(name), edges(name)[::2])
    with np.errstate(all="ignore"):
        expected = {"a + b": a + b, "a - b": a - b, "a * b": a * b, "a / b": a / b}
        expected |= {text: function(a, b) for text, function in COMPARISONS.items()}
        expected["min(a, b)"] = modelled(extreme(min), a.dtype, a, b)
        expected["max(a, b)"] = modelled(extreme(max), a.dtype, a, b)
        check(a, b, expected)
        a = edges(name)
        expected = {"-a": -a, "abs(a)": abs(a), "round(a)": np.rint(a), "a * 0.1": a * 0.1}
        expected |= {f"math.{f}(a)": getattr(np, f)(a) for f in ("floor", "ceil", "trunc", "sqrt")}
        expected |= {"a + 0": a + 0, "a * 0": a * 0, "a - a": a - a, "0 - a": 0 - a, "a / 3": a / 3}
        check(a, a, expected)


@pytest.mark.parametrize("name", ["f32", "f64"])
def test_fma_rounds_once_and_plain_arithmetic_twice(check, name):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(2, 100)) * 2.0 ** rng.integers(-30, 30, 100)).astype(TYPES[name])
    product = a * b

    def error(a, b, rounded):
        return float(Fraction(a) * Fraction(b) - Fraction(rounded))

    exact = modelled(error, a.dtype, a, b, product)
    assert exact.all()
    check(a, b, {"vy.fma(a, b, -(a * b))": exact, "a * b + a": product + a})


@pytest.mark.parametrize("name", TYPES)
def test_conversions_wrap_integers_and_saturate_floats(check, name):
    a, expected = edges(name), {}
    for target, dtype in TYPES.items():
        if a.dtype.kind == "f" and dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            whole = [0 if v != v else int(max(low, min(high, v))) for v in a.tolist()]
            expected[f"{target}(a)"] = np.array(whole, dtype)
        else:
            with np.errstate(over="ignore"):
                expected[f"{target}(a)"] = a.astype(dtype)
    check(a, a, expected)


def test_a_64_bit_integer_is_rounded_to_f32_only_once(check):
    a = np.array([2**60 + 2**36 + 1, 2**63 + 2**39 + 1], "u8")
    check(a, a, {"f32(a)": np.array([2**60 + 2**37, 2**63 + 2**40], "f4")})


@pytest.mark.parametrize(
    ("left", "right"),
    [
        *itertools.product(["i8", "i64"], ["u8", "u64"]),
        *itertools.product(["i32", "u64"], ["f32"]),
        ("u32", "i32"),
        ("f64", "i64"),
        ("bool", "i8"),
        ("f32", "f64"),
    ],
)
def test_comparisons_between_types_are_exact(check, left, right):
    a, b = (edges(name)[-19:] if name[0] == "f" else edges(name) for name in (left, right))
    a, b = every_pair(*(np.append(v, abs(v[6:13])) if v.dtype.kind == "f" else v for v in (a, b)))
    check(a, b, {text: modelled(f, TYPES["bool"], a, b) for text, f in COMPARISONS.items()})


@pytest.mark.parametrize("name", ["u8", "i32", "u64", "f32", "f64"])
def test_comparisons_with_literals_are_exact(check, name):
    a, expected = edges(name), {}
    bounds = [-1, 256, 2**24 + 1, 2**31 - 1, 2**64 - 1, -(2**63) - 1, 10**400, 1.5, -0.5]
    for bound, (text, function) in itertools.product(bounds, list(COMPARISONS.items())[:5]):
        written = text.replace("b", "10**400" if bound == 10**400 else f"({bound})")
        expected[written] = np.array([function(value, bound) for value in a.tolist()])
    check(a, a, expected)


@pytest.mark.parametrize(("name", "counts"), [("u8", "i64"), ("i16", "u32"), ("i64", "i8")])
def test_a_shift_has_its_left_operands_type_whatever_the_count(check, name, counts):
    extra = np.array([257, 65537]).astype(TYPES[counts])
    a, b = every_pair(edges(name), np.append(edges(counts), extra))
    width = a.itemsize * 8
    left = modelled(lambda a, b: a << b if 0 <= b < width else 0, a.dtype, a, b)
    right = modelled(lambda a, b: a >> (b if 0 <= b < width else width), a.dtype, a, b)
    check(a, b, {"a << b": left, "a >> b": right})
