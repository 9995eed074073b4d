import math

import numpy as np
import pytest
from program_samples import energy, floats, scale, square

import vyre as vy

CAPTURED = floats(3)


@vy.func
def by_position(a, b):
    return a + vy.global_id()


def assigned(x, key, value):
    x[key] = value


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x if x.sum() > 0 else -x, "vy.ops.where"),
        (lambda x: x if x.size else -x, "vy.Const"),
        (lambda x: min(x.size, 3), "np.minimum"),
        (lambda x: len(x), "x.shape[0]"),
        (lambda x: range(x.size), "vy.while_loop"),
        (lambda x: float(x.sum()), "NumPy's functions"),
        (lambda x: math.sqrt(x.size), "NumPy's functions"),
        (lambda x: math.ceil(x.size / 32), "NumPy's functions"),
        (lambda x: round(x), "np.rint"),
        (lambda x: f"{x.sum():.2f}", "return it"),
        (lambda x: sum(x), "launch a kernel"),
        (lambda x: 3 in x, "launch a kernel"),
        (lambda x: x + CAPTURED, "as an argument"),
        (lambda x: CAPTURED * x, "as an argument"),
        (lambda x: np.add(x, 1, out=CAPTURED), "as an argument"),
        (lambda x: square[3](x, CAPTURED), "vy.empty"),
        (lambda x: vy.ops.sum(CAPTURED), "as an argument"),
        (lambda x: np.zeros(x.size), "vy.zeros"),
        (lambda x: np.zeros(x.shape), "vy.zeros"),
        (lambda x: np.asarray(x), "vy.ops"),
        (lambda x: np.linalg.norm(x), "vy.ops"),
        (lambda x: np.concatenate([x, x]), "vy.ops"),
        (lambda x: np.add.reduce(x), "vy.ops"),
        (lambda x: np.gcd(x, x), "a kernel"),
        (lambda x: x.sum(axis=0), "one axis"),
        (lambda x: np.max(x, 0), "one axis"),
        (lambda x: np.where(x > 0), "a kernel"),
        (lambda x: x.reshape(-1), "before the call"),
        (lambda x: x @ x, "a kernel for a product of matrices"),
        (lambda x: x[1:], "slice the argument"),
        (lambda x: x[x > 0], "vy.ops.where"),
        (lambda x: x[True], "a kernel"),
        (lambda x: assigned(x, x > 0, 1), "vy.ops.where"),
        (lambda x: assigned(x, slice(None), x.astype(vy.f64)), "astype(f32)"),
        (lambda x: x.astype(np.complex64), "f32 or f64"),
        (lambda x: x.astype(vy.i32) + x.astype(vy.u32), "astype(i64)"),
        (lambda x: vy.f32(x.size), "astype(dtype)"),
        (lambda x: pow(x, 2, 3), "a kernel"),
        (lambda x: x.copy(order="F"), "a kernel"),
        (lambda x: x.size[0], "an axis"),
        (lambda x: x.size.reshape(1), "before the call"),
        (lambda x: vy.zeros((1,) * 65), "merge"),
        (lambda x: vy.empty(x.size / 2), "//"),
        (lambda x: square[x.size / 2](x, x), "//"),
        (lambda x: square[x.sum()](x, x), "x.size"),
        (lambda x: square[x.size](x), "square[grid](x, out)"),
        (lambda x: square[x.size](x.astype(vy.f64), x), "declare the parameter with f64"),
        (lambda x: scale[x.size](x, x, x), "one element"),
        (lambda x: vy.ops.reduce(by_position, x, 0), "only its arguments"),
        (lambda x: vy.while_loop(True, print, max_steps=1), "vy.zeros"),
        (lambda x: vy.while_loop(x, None, max_steps=1), "without calling"),
        (lambda x: vy.while_loop(x, lambda state: state, max_steps=1), "name the arrays"),
        (lambda x: vy.while_loop(x, lambda: (x + 1, x), max_steps=1), "in place"),
        (lambda x: vy.while_loop(x, lambda: None, max_steps=1e3), "integers"),
    ],
)
def test_a_mistake_is_shown_at_its_line_with_what_to_write(function, advice):
    with pytest.raises(vy.Error) as caught:
        vy.program(function)(floats(3))
    assert advice in caught.value.fix
    assert caught.value.file == __file__


@pytest.mark.parametrize(
    ("function", "code"),
    [
        (lambda x, y: x + y, "VY0310"),
        (lambda x, y: vy.empty(x.size - y.size), "VY0306"),
        (lambda x, y: vy.empty((x.size * 2**20, 2**20)), "VY0501"),
        (lambda x, y: vy.zeros((2**30, 2**30, 2**30, 0)), "VY0501"),
        (lambda x, y: x.size // (y.size - 4), "VY0303"),
        (lambda x, y: energy(x), "VY0301"),
        (lambda x, y: object(), "VY0112"),
        (lambda x: x, "VY0301"),
    ],
)
def test_what_cannot_run_is_refused(function, code):
    with pytest.raises(vy.Error) as caught:
        vy.program(function)(floats(3), floats(4))
    assert caught.value.code == code


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x.size])
def test_a_traced_value_is_useless_outside_its_program(part):
    leaked = []
    vy.program(lambda x: leaked.append(part(x)))(floats(3))
    with pytest.raises(vy.CompileError, match="not being traced"):
        leaked[0] + 1
    with pytest.raises(vy.CompileError, match="not being traced"):
        vy.program(lambda x: x + leaked[0])(floats(3))


def test_temporaries_and_loops_need_a_program():
    with pytest.raises(vy.CompileError, match=r"np\.zeros"):
        vy.zeros(3)
    with pytest.raises(vy.CompileError, match=r"@vy\.program"):
        vy.while_loop(CAPTURED, print, max_steps=1)


def test_a_failed_trace_leaves_launches_working():
    with pytest.raises(vy.CompileError):
        vy.program(lambda x: len(x))(floats(3))
    square[3](floats(3), out := np.empty(3, np.float32))
    assert out.tolist() == [0, 1, 4]
