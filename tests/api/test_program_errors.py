import numpy as np
import pytest
from program_samples import energy, floats, scale, square

import vyre as vy

CAPTURED = floats(3)


@vy.func
def by_position(a, b):
    return a + vy.global_id()


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: square[3](x, [0, 0, 0]), "vy.empty"),
        (lambda x: square[3](x, x.size), "vy.empty"),
        (lambda x: vy.empty(x.size / 2), "//"),
        (lambda x: square[x.size / 2](x, x), "//"),
        (lambda x: square[x.sum()](x, x), "//"),
        (lambda x: square[x.size](x), "square[grid](x, out)"),
        (lambda x: square[x.size](x.astype(vy.f64), x), "declare the parameter with f64"),
        (lambda x: scale[x.size](x, x, x), "one element"),
        (lambda x: vy.ops.reduce(by_position, x, 0), "only its arguments"),
        (lambda x: vy.while_loop(True, print, max_steps=1), "vy.zeros"),
        (lambda x: vy.while_loop(x, None, max_steps=1), "without calling"),
        (lambda x: vy.while_loop(x, lambda state: state, max_steps=1), "name the arrays"),
        (lambda x: vy.while_loop(x, lambda: (x + 1, x), max_steps=1), "in place"),
        (lambda x: vy.while_loop(x, lambda: None, max_steps=1e3), "int()"),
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
        (lambda x, y: vy.empty(x.size - y.size), "VY0310"),
        (lambda x, y: vy.empty((x.size * 2**20, 2**20)), "VY0501"),
        (lambda x, y: x.size // (y.size - 4), "VY0402"),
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
    hoard = eval("lambda value: leaked.append(value)", {"leaked": leaked})
    vy.program(lambda x: hoard(part(x)))(floats(3))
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
        vy.program(lambda x: np.linalg.eig(x))(floats(3))
    square[3](floats(3), out := np.empty(3, np.float32))
    assert out.tolist() == [0, 1, 4]
