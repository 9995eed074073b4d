"""The passes that leave only 32-bit words, run on the reference, which also looks for races."""

from functools import partial
from itertools import product

import doubles
import numpy as np
import pytest
from kernel_text import kernel
from passes.lowered import counts, reference_after

import vyre as vy
from vyre import ir
from vyre.conform.case import edge_values, random_values
from vyre.ir import ops
from vyre.ir.types import SCALAR_TYPES
from vyre.passes.float_bits import lower_floats_to_bits
from vyre.passes.inline import inline_calls
from vyre.passes.narrow_integers import widen_narrow_integers
from vyre.passes.pipeline import optimise
from vyre.passes.reroll import reroll_f64
from vyre.passes.subgroups import lower_subgroups
from vyre.passes.wide_integers import split_wide_integers
from vyre.passes.words import address_words

NUMBERS = [name for name in SCALAR_TYPES if name != "bool"]
# Numbers enter and leave as two words, so that no access has a type that is being replaced.
WORDS = """
@vy.func
def get(T, words, i):
    bits = u64(words[i, 0]) | u64(words[i, 1]) << 32
    if T == f32:
        return vy.bitcast(T, u32(bits))
    return vy.bitcast(T, bits) if T == f64 else T(bits)

@vy.func
def put(out, row, i, number):
    x = number
    if x.dtype.kind == "f":
        bits = u64(vy.bitcast(u32 if x.dtype == f32 else u64, x)) if x == x else ~u64(0)
    else:
        bits = u64(x)
    out[row, i, 0], out[row, i, 1] = u32(bits), u32(bits >> 32)
"""
ANY = ["a == b", "a != b", "a < b", "a <= b", "min(a, b)", "max(a, b)", "-a", "abs(a)", "bool(a)"]
ANY += [f"{name}(a)" for name in NUMBERS]
FLOAT = ["math.floor(a)", "math.ceil(a)", "math.trunc(a)", "round(a)", "a * b"]
INTEGER = [f"a {operator} b" for operator in "+ - * // % << >> & | ^".split()] + ["~a", "a >> 3"]
INTEGER += ["vy.mulhi(a, b)", "vy.rotl(a, b)", "vy.popcount(a)", "vy.clz(a)", "vy.ctz(a)"]
TO_WORDS = optimise, lower_floats_to_bits, widen_narrow_integers, split_wide_integers, inline_calls


def types_in(lowered):
    return {str(value.type) for op in lowered.body.walk() for value in op.results}


def agree(main, grid, arguments, passes):
    """Returns what the passes made of the kernel. The last argument is the result."""
    seen, results = [], []
    for device in vy.device("reference"), reference_after([*passes, lambda k: seen.append(k) or k]):
        results.append(arguments[-1].copy())
        with device:
            main[grid](*arguments[:-1], results[-1])
    np.testing.assert_array_equal(results[1], results[0])
    assert results[0].any()
    np.testing.assert_array_equal(*(np.signbit(found[found == 0]) for found in results))
    return seen[0]


@pytest.mark.parametrize("name", NUMBERS)
def test_arithmetic_in_words_gives_the_same_bits(name):
    type, rng = SCALAR_TYPES[name], np.random.default_rng(0)
    pairs = np.array(list(product(edge_values(type), repeat=2)))
    pairs = np.concatenate([pairs, random_values(rng, type, (500, 2))])
    if type.is_float:  # Halves, and numbers that are subnormal as f32.
        pairs[-200:, 0] = [*np.arange(-50, 50) / 4, *rng.normal(0, 1e-39, 100)]
    words = pairs.view(type.unsigned.dtype).astype("u8").view("u4").reshape(-1, 2, 2)
    texts = ANY + (FLOAT if type.is_float else INTEGER)
    body = ["i = vy.global_id()", f"a, b = get({name}, x, i), get({name}, y, i)"]
    body += [f"put(out, {row}, i, {text})" for row, text in enumerate(texts)]
    main = kernel("x: In, y: In, out: Out", "\n".join(body), WORDS, 'checks="quiet"')
    arguments = words[:, 0], words[:, 1], np.zeros((len(texts), len(pairs), 2), "u4")
    lowered = agree(main, len(pairs), arguments, TO_WORDS)
    assert not types_in(lowered) & {"i8", "u8", "i16", "u16", "i64", "u64", "f64"}
    on_floats = {op.code for op in lowered.body.walk() if op.args and op.args[-1].type is ir.F32}
    assert on_floats <= {ops.ADD, ops.MUL, ops.CAST, ops.BITCAST, ops.SELECT}


def test_f64_in_words_has_numpys_bits():
    body = ["i = vy.global_id()", "x, y, z = get(f64, a, i), get(f64, b, i), get(f64, c, i)"]
    body += [f"put(out, {row}, i, {text})" for row, text in enumerate(doubles.EXPECTED)]
    main = kernel("a: In, b: In, c: In, out: Out", "\n".join(body), WORDS)
    arguments = doubles.operands(50_000)
    out = np.zeros((len(doubles.EXPECTED), arguments.shape[1], 2), "u4")
    with reference_after(TO_WORDS):
        main[out.shape[1]](*arguments.view("u4").reshape(3, -1, 2), out)
    doubles.assert_as_numpy(arguments, out.view("f8")[..., 0])


def test_long_runs_of_f64_are_rolled_into_loops_that_give_the_same_bits():
    texts = ["x * y", "x + y", "x - y", "abs(x * z) - vy.fma(x, -(y - z), y if x < z else z * z)"]
    main, arguments = doubles.formulas([*texts, "x**y"]), doubles.operands(1000)
    out = np.zeros((len(texts) + 1, arguments.shape[1]))
    rolled = agree(main, out.shape[1], (arguments, out), (optimise, reroll_f64))
    assert counts(rolled)["fma"] == counts(rolled)["for"] < 12


@pytest.mark.parametrize(
    "bounds",
    [
        (2**32 - 2, 2**32 + 3, 1),
        (2**63 - 3, 2**63 - 1, 2**40),
        (-(2**63) + 5, -(2**63), -3),
        (5, 5, 1),
        (0, 2**62, 1),
    ],
)
def test_a_range_of_64_bits_counts_as_pythons_does(bounds):
    body = """
    count = 0
    for k in range(get(i64, bounds, 0), get(i64, bounds, 1), get(i64, bounds, 2) or 1):
        if count == 7:
            break
        put(out, 0, count, k)
        count += 1
    out[0, 7, 0] = u32(count)
    """
    main, out = kernel("bounds: In, out: Out", body, WORDS), np.zeros((1, 8, 2), "u4")
    with reference_after([optimise, split_wide_integers]):
        main[1](np.array(bounds, "i8").view("u4").reshape(3, 2), out)
    assert out.view("i8").ravel()[: out[0, 7, 0]].tolist() == list(range(*bounds)[:7])


@pytest.mark.parametrize("has_shuffle", [False, True])
@pytest.mark.parametrize("name", ["i8", "f32", "u64"])
def test_subgroups_are_made_of_shuffles_or_of_shared_memory(name, has_shuffle):
    body = """
    i = vy.global_id()
    out[0, i], out[1, i] = vy.subgroup_sum(x[i]), vy.subgroup_min(x[i])
    out[2, i] = vy.subgroup_shuffle(x[i], i * 7)
    out[3, i] = out.dtype(vy.subgroup_ballot(x[i] > 3) >> i % 32 & 127)
    """
    x = random_values(np.random.default_rng(1), SCALAR_TYPES[name], (128,))
    main = kernel("x: In, out: Out", body, options="workgroup=64")
    passes = optimise, partial(lower_subgroups, has_shuffle=has_shuffle)
    lowered = agree(main, 128, (x, np.zeros((4, 128), x.dtype)), passes)
    left = {op.code.name for op in lowered.body.walk() if op.code.name.startswith("subgroup")}
    assert left == ({"subgroup_shuffle", "subgroup_ballot"} if has_shuffle else set())


@pytest.mark.parametrize("name", ["u8", "i16", "f32", "i64"])
def test_a_store_into_words_leaves_the_neighbours_alone_and_does_not_race(name):
    dtype = SCALAR_TYPES[name].dtype
    memory = np.arange(1, 41).astype(dtype)
    expected = memory.copy()
    expected[30:3:-3] = -np.arange(9)
    main = kernel("a: Out", "a[vy.global_id()] = a.dtype(-vy.global_id())")
    with vy.device("reference"):
        lowered = optimise(ir.parse(main.inspect(9, memory).ir))
        offset, stride = 30 * dtype.itemsize, 2**32 - 3 * dtype.itemsize
        vy.kernel(address_words(lowered, (), 1))[9](memory.view("u4"), offset, 9, stride)
    np.testing.assert_array_equal(memory, expected)


def test_lanes_in_lock_step_take_turns_at_a_64_bit_element():
    main = kernel("a: InOut", "a[1 + vy.global_id()] = vy.atomic_add(a, 0, 2**32 - 1)")
    memory, locks = np.zeros(41, "u8"), np.zeros(2, "u4")
    with vy.device("reference"):
        lowered = optimise(ir.parse(main.inspect(40, memory).ir))
        vy.kernel(address_words(lowered, (), len(locks)))[40](memory.view("u4"), 0, 41, 8, locks)
    assert sorted(memory.tolist()) == [k * (2**32 - 1) for k in range(41)]
    assert not locks.any()
