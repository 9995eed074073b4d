import re

import numpy as np
import pytest
from conforming import assert_conforms

import vyre as vy
from vyre.conform import compare
from vyre.conform.case import LAYOUTS, ArrayArgument, Case
from vyre.conform.generator import generate
from vyre.frontend import intrinsics
from vyre.ir.types import SCALAR_TYPES


@pytest.mark.parametrize("first", range(0, 10, 5))
def test_the_cpu_gives_the_bits_of_the_reference(first):
    assert_conforms(vy.device("cpu"), "kernels", range(first, first + 5))
    assert_conforms(vy.device("cpu"), "short", range(3 * first, 3 * first + 15))


def test_a_seed_always_gives_the_same_case():
    a, b = generate(5), generate(5)
    assert a.source == b.source != generate(6).source
    assert compare.differences(a.allocate()[1], b.allocate()[1]) == []


def test_the_kernels_use_the_whole_language():
    text = "".join(generate(seed).source for seed in range(400))
    used = set(re.findall(r"\w+", text))
    assert {name for name in vy.__all__ if hasattr(intrinsics, name)} - used == set()
    assert set(SCALAR_TYPES) <= used
    assert {"for", "while", "break", "continue", "return", "elif", "quiet", "workgroup"} <= used


def test_most_kernels_run_to_their_end_on_the_reference():
    outcomes = [compare.run(generate(seed), "reference") for seed in range(100, 130)]
    assert sum(isinstance(outcome, vy.KernelFault) for outcome in outcomes) <= 3


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS)))
def test_every_layout_holds_the_contents(layout):
    contents = np.arange(24).reshape(2, 3, 4)
    view, buffer = ArrayArgument(contents, layout).allocate()
    assert view.tolist() == contents.tolist()
    assert np.shares_memory(view, buffer)


def storing(value):
    source = f"@vy.kernel\ndef k(y: Out[f32]):\n    y[vy.global_id()] = {value}\n"
    return Case(source, (3,), {"y": ArrayArgument(np.ones(3, np.float32))})


@pytest.mark.parametrize(
    ("expected", "found", "agree"),
    [
        ("0.0", "-0.0", False),
        ("1.0", "1.0000001", False),
        ("math.nan", "math.inf", False),
        ("math.nan", "vy.bitcast(f32, u32(0xFFC00001))", True),
        ("0.0", "f32(1 // vy.global_id())", False),
        ("f32(1 // vy.global_id())", "0.0", False),
        ("f32(1 // vy.global_id())", "f32(2 // vy.global_id())", True),
    ],
)
def test_only_nan_payloads_are_forgiven_against_the_reference(expected, found, agree):
    outcomes = [compare.run(storing(value), "reference") for value in (expected, found)]
    assert (compare.differences(*outcomes) == []) == agree
