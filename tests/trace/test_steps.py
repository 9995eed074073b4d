"""Launches of users' kernels, and while_loop, among NumPy's operations."""

from functools import partial

import numpy as np
import pytest
from numpy_programs.staged import Staged, trace

import vyre as vy
from vyre.array import interpret, primitives
from vyre.ir import F64, ArrayType, Builder, Kernel, Value
from vyre.trace import steps


def _axpy():
    """`y[i] = a * x[i] + y[i]`, and then `y[i] += x[i]`, which shows whether the two are one."""
    x, y = Value(ArrayType(F64, (None,), "in"), "x"), Value(ArrayType(F64, (None,), "inout"), "y")
    b = Builder(a := Value(F64, "a"), x, y)
    i = b.emit("global_id", attr=0)
    b.do("store", y, i, b.emit("fma", a, b.emit("load", x, i), b.emit("load", y, i)))
    b.do("store", y, i, b.emit("add", b.emit("load", y, i), b.emit("load", x, i)))
    return Kernel("axpy", b.body)


axpy = partial(steps.launch, _axpy())


def on_the_reference(kernel, grid, args):
    with vy.device("reference"):
        vy.kernel(kernel)[grid](*(arg if arg.ndim else arg[()] for arg in args))


run = partial(interpret, launch=on_the_reference)


def test_a_kernel_writes_through_a_view_in_a_loop():
    def sweep(A):
        for k in range(1, len(A)):
            axpy(A.shape[1], [A[k, 0], A[k - 1], A[k, ::-1]])

    staged = Staged(sweep, run)
    for rows in (3, 4):
        A = np.arange(rows * 2.0).reshape(rows, 2)
        expected = A.copy()
        for k in range(1, rows):
            expected[k, ::-1] += (expected[k, 0] + 1) * expected[k - 1]
        staged(A)
        assert np.array_equal(A, expected)
    assert len(staged.traces) == 1


def test_one_view_for_two_parameters_is_one_array_to_the_kernel():
    x = np.array([1.0, 2.0])
    Staged(lambda x: axpy(len(x), [2, x, x]), run)(x)
    assert x.tolist() == [6, 12]


def test_two_written_views_must_be_apart():
    x, y = (Value(ArrayType(F64, (None,), "out"), name) for name in "xy")
    both = partial(steps.launch, Kernel("both", Builder(x, y).body), 1)
    Staged(lambda x, k: both([x[:k], x[k:]]), run)(np.ones(4), 2)
    with pytest.raises(vy.ArgumentError, match="writes both x and y"):
        Staged(lambda x, k: both([x[:k], x[k - 1 :]]), run)(np.ones(4), 2)


def test_a_kernel_gets_only_arrays_of_its_type():
    with pytest.raises(vy.ArgumentError, match="x must be an array of f64"):
        Staged(lambda x: axpy(1, [2, x, x]), run)(np.ones(2, np.float32))


def test_while_loop_runs_its_body_up_to_a_limit():
    def shrink(x, most):
        flag, count = np.array(x.max() > 1), 0

        def body():
            nonlocal count
            x[:] *= 0.5
            flag[...], count = x.max() > 1, count + 1

        steps.while_loop(flag, body, most)
        return count

    staged, x = Staged(shrink, run), np.array([2.0, 8.0])
    assert (staged(x, 3), x.tolist()) == (3, [0.25, 1])
    with pytest.raises(vy.LimitError, match="max_steps=2"):
        staged(np.array([2.0, 8.0]), 2)


def test_a_loop_of_kernels_is_unrolled_if_it_is_short_or_keeps_its_arrays():
    def chain(x, steps, keeps):
        kept = []
        for _ in range(steps):
            axpy(len(x), [np.float64(2), x, y := np.ones_like(x)])
            x = y
            if keeps:
                kept.append(y)
        return x, kept[-2:]

    def launches(*options):
        traced = trace(lambda x: chain(x, *options), np.ones(3))
        return sum(op.primitive is primitives.LAUNCH for op in traced.program.body.walk())

    assert [launches(12, False), launches(40, False), launches(40, True)] == [12, 1, 40]


def test_a_kernel_may_be_defined_while_a_program_is_traced():
    def make(dtype, factor):
        @vy.func
        def scaled(v, by=factor):
            return v * by

        @vy.kernel(workgroup=1)
        def scale(x: vy.InOut[dtype]):
            x[vy.global_id()] = scaled(x[vy.global_id()])

        return scale

    @vy.program
    def run(x, n):
        @vy.kernel
        def shift(x: vy.InOut[vy.f32]):
            x[vy.global_id()] += k

        make(vy.f32, n)[x.size](x)
        for k in range(6):  # noqa: B007 (The kernel reads it.)
            shift[x.size](x)
        return x

    with vy.device("reference"):
        assert [run(np.ones(2, np.float32), n).tolist() for n in (2, 3)] == [[17, 17], [18, 18]]
