"""A launch and its translation to array operations give the same bits.

`VYRE_TEST_ALL=1` runs many more of the random kernels.
"""

import itertools
import math
import os

import numpy as np
import pytest
from autodiff.sample_kernels import SAMPLES, inputs
from lower.building import on_reference
from numpy_programs.staged import traced_call

import vyre as vy
from vyre.array import interpret, verify
from vyre.array import primitives as p
from vyre.array.rewriter import Rewriter
from vyre.array.simplify import simplify
from vyre.autodiff.lockstep import lockstep, ordered_total
from vyre.conform import compare
from vyre.conform.case import ArrayArgument, SameAs
from vyre.conform.generator import generate
from vyre.lower import Compiled


class Translating(Rewriter):
    def rewrite(self, op):
        args = self.all(op.args)
        if op.primitive is p.ORDERED_REDUCE:
            return [ordered_total(self, op.attr, *args)]
        if op.primitive is not p.LAUNCH:
            return super().rewrite(op)
        return lockstep(self, op, args, [False] * len(args))


def translated(function, *args):
    """The function's program, the same without its launches, and their inputs."""
    call = traced_call(function, *args)
    verify(program := Translating().run(call.trace.program))
    return call.trace.program, simplify(program), call.inputs


def assert_same_bits(found, expected):
    for ours, right in zip(found, expected, strict=True):
        assert not compare.differences({"": np.atleast_1d(right)}, {"": np.atleast_1d(ours)})


@pytest.mark.parametrize("name", SAMPLES)
def test_one_translation_serves_every_size(name):
    with vy.device("reference"):
        original, program, _ = translated(SAMPLES[name], *inputs())
        compiled = Compiled(program)
        for n in {"ordered": (0, 1, 300), "collectives": (6,)}.get(name, (0, 2, 6, 40)):
            expected = interpret(original, inputs(n), on_reference)
            # The interpreter's math is NumPy's, and float atomics have no order.
            found = interpret(program, inputs(n), on_reference)
            np.testing.assert_allclose(found, expected, rtol=1e-13)
            if name != "irregular":
                assert_same_bits(compiled(inputs(n)), expected)


def test_an_ordered_total_keeps_its_order_through_several_passes():
    original, program, given = translated(SAMPLES["ordered"], *inputs(128 * 128 + 130))
    found = interpret(program, given, on_reference)
    assert_same_bits(found, interpret(original, given, on_reference))


def test_a_stencil_needs_no_gather_or_scatter():
    program = translated(SAMPLES["stencil"], *inputs())[1]
    used = {op.primitive for op in program.body.walk()}
    assert used <= {p.VIEW, p.UPDATE, p.MAP, p.CAST, p.IOTA}


@vy.kernel
def guarded(x: vy.In, places: vy.In, out: vy.InOut):
    i = vy.global_id()
    if i < len(x):
        out[places[i]] = x[i] + x[places[i]] + x[0]


def test_arrays_may_be_empty_where_no_invocation_reaches_them(host_device):
    def launch(x, places):
        guarded[4](x, places, out := x * 2)
        return out

    compiled = Compiled(translated(launch, np.ones(3), np.arange(3))[1])
    assert compiled([np.zeros(0), np.arange(0)])[0].tolist() == []
    assert compiled([np.array([1.0, 20.0]), np.array([1, 0])])[0].tolist() == [22, 22]


def check_seed(seed, device):
    case = generate(seed)
    if isinstance(compare.run(case, "reference"), vy.KernelFault):
        return
    kernel, names = vy.from_source(case.source), list(case.arguments)
    firsts = [
        names.index(a.name if isinstance(a, SameAs) else n) for n, a in case.arguments.items()
    ]
    arrays = [k for k, a in enumerate(case.arguments.values()) if isinstance(a, ArrayArgument)]
    given = [
        getattr(case.arguments[names[k]], "contents", case.arguments[names[k]]) for k in firsts
    ]

    def launch(grid, *values):
        copies = {k: value.copy() for k, value in zip(arrays, values, strict=True)}
        kernel[grid](*[copies.get(k, given[k]) for k in firsts])
        return list(copies.values())

    original, program, values = translated(launch, case.grid, *(given[k] for k in arrays))
    known = [k for k, result in enumerate(program.results) if not result.made_by(p.EMPTY)]
    program.body.yields = tuple(program.results[k] for k in known)
    expected = interpret(original, values, on_reference)
    has_math = any(op.primitive is p.MAP and not op.attr.code for op in program.body.walk())
    if device == "interpreter" and not has_math:
        found = interpret(program, values, on_reference)
    else:
        device = vy.device("reference" if device == "interpreter" else device)
        found = Compiled(program)(values, device)
    assert_same_bits(found, [expected[k] for k in known])


def small_seeds(first, count):
    count *= 30 if os.environ.get("VYRE_TEST_ALL") else 1
    seeds = (seed for seed in itertools.count(first) if math.prod(generate(seed).grid) < 200)
    return list(itertools.islice(seeds, count))


@pytest.mark.parametrize("seed", small_seeds(100, 8))
def test_random_kernels_on_the_interpreter(seed):
    check_seed(seed, "interpreter")


@pytest.mark.parametrize("seed", small_seeds(1002, 1))
def test_random_kernels_on_the_cpu(seed):
    check_seed(seed, "cpu")
