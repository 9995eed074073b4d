"""Traced NumPy programs, compiled."""

import functools

import numpy as np
import pytest
from numpy_programs import npbench
from numpy_programs.compare import check
from numpy_programs.staged import traced_call

import vyre as vy
from vyre.lower import Compiled


def runner(device):
    compiled = functools.cache(Compiled)
    return lambda program, inputs: compiled(program)(inputs, vy.device(device))


@pytest.mark.parametrize(
    ("name", "launches"),
    [("cholesky", 1), ("spmv", 1), ("syrk", 1), ("conv2d_bias", 2), ("heat_3d", 2), ("vadv", 4)],
)
def test_a_loop_nest_is_scheduled_as_a_whole(data, name, launches):
    function, arguments = npbench.load(data, name)
    traced = traced_call(function, *arguments(0))
    assert Compiled(traced.trace.program).explain(traced.inputs).plan.launches == launches


def test_a_cumulative_sum_between_maps_and_a_sum_stores_no_array_of_its_size():
    def total(v):
        return (np.cumsum(v * 2) + 1).sum()

    v = np.arange(1 << 18) % 7 * 1.0
    staged = check(total, (v,), run=runner("cpu"))
    assert Compiled(staged.traces[0].program).explain([v]).memory["bytes"] < v.nbytes / 50


def test_arithmetic_on_a_loops_index_may_pass_32_bits():
    def resampled(x, y):
        n, m = x.size, y.size
        for i in range(m):
            y[i] = x[i * n // m : (i + 1) * n // m].sum() + x[i * (i + 1) // 2 % n]

    check(resampled, (np.arange(200_003), np.zeros(50_001, int)), run=runner("cpu"))


def test_arrays_that_trade_places_in_a_loop_are_not_copied():
    def relaxed(x, steps):
        a, b, c = x.copy(), x + 1, x + 2
        for _ in range(steps):
            a[1:] = b[:-1] + c[1:]
            a, b, c = b, c, a
        return a, c

    cpu, x = vy.device("cpu"), np.arange(9.0)
    staged = check(relaxed, (x, 4), (x, 0), (x, 5), run=runner("cpu"), traces=None)
    before = cpu.stats.launches
    staged(x, 100)
    assert cpu.stats.launches - before < 110


def test_a_loop_may_update_what_it_has_just_reversed():
    def turned(x, steps):
        y = x * 1
        for _ in range(steps):
            y[1:] -= y[:-1]
            y[...] = y[::-1]
            y[:2] -= 1
        return y

    check(turned, (np.arange(5.0) ** 2, 2), run=runner("reference"))


def test_an_array_that_shrinks_in_a_loop_leaves_an_outer_loop_its_memory():
    def sifted(x, steps):
        y, total = x * 1, 0.0
        for step in range(steps):
            rest = y
            while rest.size > 2:
                rest = rest[1:] * 2
            total += rest.sum()
            y = x + step
        return y, total

    check(sifted, (np.arange(6.0), 3), run=runner("reference"))


def test_a_branch_moves_an_array_whose_length_it_may_change():
    def padded(x, steps):
        y = x * 1
        for step in range(steps):
            if step % 50 == 0:
                y = np.concatenate([y, x])
        return y

    cpu, x = vy.device("cpu"), np.arange(3.0)
    staged = check(padded, (x, 4), (x, 101), run=runner("cpu"), traces=None)
    before = cpu.stats.launches
    staged(x, 200)
    assert cpu.stats.launches - before < 500
