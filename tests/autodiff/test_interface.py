"""vy.grad and its relatives, as users call them."""

import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy_programs.staged import Staged, trace

import vyre as vy
from vyre.array import interpret
from vyre.array import primitives as p

WEIGHTS = np.array([1.0, 2.0, 3.0])
SCALE = 2.0


def interpreted(function, *args):
    return Staged(lambda *args: function(*args), interpret)(*args)


def weighted(x, power=2):
    return (WEIGHTS * x**power).sum() * SCALE


def cubes(x):
    return (x * x * x).sum()


def test_a_gradient_takes_the_functions_arguments_and_has_their_types():
    x = np.float32([1, 2, 3])
    found = vy.grad(weighted)(x, power=3)
    assert found.dtype == np.float32 and found.tolist() == [6, 48, 162]
    assert vy.grad(weighted) is vy.grad(weighted)
    slope = interpreted(vy.grad(vy.grad(lambda t: t**3)), 2.0)
    assert type(slope) is float and slope == 12


@dataclasses.dataclass
class Model:
    layers: list
    name: str


def test_containers_keep_their_form_and_what_is_no_float_has_none():
    def loss(model, data):
        return model.layers[0]["w"] @ data * model.layers[0]["count"] + model.layers[1], data.size

    model = Model([{"w": np.ones(2), "count": 3}, 0.5], "net")
    both = vy.value_and_grad(loss, argnums=(0, -1), has_aux=True)
    (value, size), (by_model, by_data) = interpreted(both, model, np.array([1.0, 4.0]))
    assert (value, size, by_data.tolist()) == (15.5, 2, [3, 3])
    assert by_model.layers[0].pop("w").tolist() == [3, 12]
    assert by_model == Model([{"count": None}, 1.0], None)


def test_the_derivative_of_a_structured_array_is_a_dict_of_its_fields():
    def energy(bodies):
        return (bodies["count"] * bodies["speed"] ** 2).sum()

    bodies = np.array([(3.0, 2), (1.0, 5)], [("speed", "f8"), ("count", "i4")])
    found = interpreted(vy.grad(energy), bodies)
    assert (found["speed"].tolist(), found["count"]) == ([12, 10], None)
    assert interpreted(vy.jvp, energy, (bodies,), (bodies,))[1] == 46


def test_a_derivative_changes_no_argument_and_no_captured_array():
    seen = np.zeros(2)

    def spoiling(x, y):
        x *= x
        y += x
        seen[...] = y
        return seen.sum()

    x, y = np.array([1.0, 2.0]), np.ones(2)
    assert interpreted(vy.grad(spoiling), x, y).tolist() == [2, 4]
    assert (x.tolist(), y.tolist(), seen.tolist()) == ([1, 2], [1, 1], [0, 0])
    assert interpreted(vy.grad(lambda a, b: a @ b), x, x).tolist() == [1, 2]


def test_a_pull_back_is_never_stale(monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", WEIGHTS.copy())
    x = np.ones(3)
    value, pull_back = vy.vjp(weighted, x, 2)
    x[...] = WEIGHTS[...] = 7
    gradient, nothing = pull_back(1.0)
    assert (value, gradient.tolist(), nothing) == (12, [4, 8, 12], None)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    with pytest.raises(vy.CompileError, match="has changed since"):
        pull_back(1.0)


def test_a_pull_back_in_a_program_serves_many_cotangents_after_a_write():
    def jacobian(x):
        _, pull_back = vy.vjp(lambda x: np.cumsum(x * x), x)
        x[...] = 0
        rows = np.empty((x.size, x.size))
        for k in range(x.size):
            rows[k] = pull_back(np.eye(x.size)[k])[0]
        return rows

    assert interpreted(jacobian, WEIGHTS.copy()).tolist() == [[2, 0, 0], [2, 4, 0], [2, 4, 6]]


def test_an_inner_derivative_does_not_take_an_outer_variable_for_its_own():
    def outer(x):
        return x * vy.grad(lambda y: x + y)(x) + vy.jvp(lambda y: x * y * y, (x,), (1.0,))[1]

    assert interpreted(vy.grad(outer), 3.0) == 13


UNTAKEN = [
    (lambda x: np.where(x > 0, np.sqrt(x), 0), [0, 0, 0.25]),
    (lambda x: -np.log(x)[2:], [0, 0, -0.25]),
    (lambda x: np.sqrt(np.maximum(x - 3, 0)), [0, 0, 0.5]),
    (lambda x: np.sqrt(x)[x > 0], [0, 0, 0.25]),
    (lambda x: (np.sqrt(x)[:, None] * np.ones(2))[2], [0, 0, 0.5]),
    (lambda x: (np.sqrt(x[:, None] * np.ones(2)) @ (x[2] * np.ones((2, 2))))[2], [0, 0, 12]),
    (lambda x: np.nansum(x * np.array([np.nan, 1, 2])), [0, 1, 2]),
]


@pytest.mark.parametrize(("function", "expected"), UNTAKEN)
def test_what_is_not_taken_leaks_no_nan(function, expected):
    x = np.array([-1.0, 0.0, 4.0])
    found = interpreted(vy.grad(lambda x: function(x).sum()), x)
    assert found.tolist() == expected and not np.signbit(found[0])
    assert interpreted(vy.jvp, lambda x: function(x).sum(), (x,), (np.ones(3),))[1] == sum(expected)


def test_an_infinite_slope_times_a_true_zero_is_not_taken_for_zero():
    def square_of_root(x):
        return -(np.where(x < 9, np.sqrt(x), 0) ** 2).sum()

    assert np.isnan(interpreted(vy.grad(square_of_root), np.zeros(1)))


def rollout(x, steps):
    for _ in range(steps):
        x = np.where(x > 0, np.sqrt(x), x / 2) + np.sin(x[::-1]) / 4
    return (x[:, None] * x)[::3].sum()


def test_every_device_gives_the_same_bits(device):
    x = np.linspace(-1, 1, 70, dtype=np.float32)
    expected = vy.grad(rollout)(vy.device("cpu").array(x), 5).numpy()
    assert np.isfinite(expected).all() and expected.any()
    assert vy.grad(rollout)(device.array(x), 5).numpy().tobytes() == expected.tobytes()


def test_the_memory_of_a_long_loop_grows_as_the_root_of_its_steps():
    def wander(x, steps):
        for _ in range(steps):
            x = x * (1 - x) * 2.9
        return x.sum()

    x, gradient, peaks = np.full(1 << 17, 0.4), vy.grad(wander), []
    gradient(x, 1)
    for steps in (128, 2048):
        tracemalloc.start()
        found = gradient(x, steps)
        peaks.append(tracemalloc.get_traced_memory()[1] / x.nbytes)
        tracemalloc.stop()
        value, slope = 0.4, 1.0
        for _ in range(steps):
            value, slope = value * (1 - value) * 2.9, slope * (1 - 2 * value) * 2.9
        assert found[5] == pytest.approx(slope, rel=1e-9, abs=0)
    assert 8 < peaks[0] < 3 * 128**0.5 and peaks[1] < 3 * 2048**0.5


def test_a_linear_loop_keeps_nothing():
    def diffused(x, steps):
        for _ in range(steps):
            x[1:-1] = (x[:-2] + x[2:]) / 2
        return x.sum()

    program = trace(vy.grad(diffused), np.ones(9), 4).program
    assert [op.primitive for op in program.body.walk() if op.regions] == [p.FOR]


def test_a_fault_in_the_function_is_raised_by_its_gradient():
    with pytest.raises(IndexError):
        interpreted(vy.grad(lambda x, k: x[k].sum()), WEIGHTS, np.array([3]))


def test_a_gradient_can_be_saved_and_pickled(tmp_path):
    vy.compile(vy.grad(cubes), WEIGHTS).save(tmp_path / "g.vyre")
    assert vy.load(tmp_path / "g.vyre")(np.array([2.0])).tolist() == [12]
    assert pickle.loads(pickle.dumps(vy.grad(cubes)))(WEIGHTS).tolist() == [3, 12, 27]


@vy.custom_vjp
def softplus(x, sharpness=1.0):
    return np.log1p(np.exp(x * sharpness))


softplus.defvjp(
    lambda x, sharpness: (softplus(x, sharpness), (x, sharpness)),
    lambda kept, cotangent: (10 * cotangent / (1 + np.exp(-kept[0] * kept[1])), None),
)


def test_a_custom_gradient_is_used_in_both_modes_at_each_order_and_in_loops():
    def twice(x):
        total = 0.0
        for _ in range(x.size):
            total += softplus(x).sum()
        return total

    zeros = np.zeros(2)
    assert softplus(0.0) == interpreted(softplus, 0.0) == np.log(2)
    assert interpreted(vy.grad(twice), zeros).tolist() == [10, 10]
    assert interpreted(vy.jvp, twice, (zeros,), (zeros + 1,))[1] == 20
    assert interpreted(vy.grad(vy.grad(softplus)), 0.0) == 2.5
    assert interpreted(vy.grad(lambda x: vy.grad(lambda y: y * softplus(x))(1.0)), 0.0) == 5


def with_rule(function, backward):
    function = vy.custom_vjp(function)
    function.defvjp(lambda *args: (function(*args), None), backward)
    return function


def _doubled_in_place(x):
    x *= 2
    return x.sum()


class Box:
    def __init__(self, held):
        self.held = held


MISTAKES = [
    (lambda x: vy.grad(lambda x: (x[0], Box(x)), has_aux=True)(x), "returning a Box"),
    (lambda x: vy.grad(lambda x: vy.vjp(lambda y: lambda: y[0], x)[0]())(x), "returning a"),
    (lambda x: vy.grad(lambda x: with_rule(Box, None)(x).held[0])(x), "returning a Box"),
    (lambda x: vy.jvp(sum, ([x, 2],), ([x, 1.0],)), "with respect to an int"),
    (lambda x: vy.grad(lambda x: x)(x), "one real number.*an array of float64"),
    (lambda x: vy.grad(lambda x: None)(x), "returns None"),
    (lambda x: vy.grad(cubes)(x.size), "with respect to an int"),
    (lambda x: vy.grad(cubes, 1)(x), "argnums names argument 1"),
    (lambda x: vy.grad(cubes, "x")(x), "argnums must be"),
    (lambda x: vy.grad(cubes, has_aux=True)(x), "must return a pair"),
    (lambda x: vy.grad(x)(x), "is not a function"),
    (lambda x: vy.jvp(cubes, x, x), "must be tuples"),
    (lambda x: vy.jvp(cubes, (x,), (x[1:],)), "length 2 where its value has 3"),
    (lambda x: vy.vjp(cubes, x)[1](x), "1 axes where its value has 0"),
    (lambda x: vy.vjp(lambda x: (x, x), x)[1](x), "containers like"),
    (
        lambda x: vy.grad(lambda t: {1.0: t}[t])(1.0),
        "Python needs this value.*being differentiated",
    ),
    (lambda x: vy.grad(vy.custom_vjp(cubes))(x), "no gradient yet"),
    (lambda x: vy.grad(with_rule(cubes, lambda _, ct: ct))(x), "tuple of 1 gradients"),
    (lambda x: vy.grad(with_rule(_doubled_in_place, None))(x), "writing to an argument"),
    (
        lambda x: vy.grad(lambda x: with_rule(lambda y: y @ x, lambda _, ct: (None,))(x))(x),
        "differentiated value from outside",
    ),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES)
def test_a_mistake_is_named(call, message):
    with pytest.raises(vy.Error, match=message):
        call(WEIGHTS)
