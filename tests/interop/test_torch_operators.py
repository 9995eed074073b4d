"""Each expected value is what PyTorch's own operations give, or its finite differences."""

import copy
import pickle

import numpy as np
import pytest
import torch
from runtime.samples import refused
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import vyre as vy


def gated(x, w, scale: float):
    return np.tanh(x[1:] * w) * scale, x.argmax()


def in_pytorch(x, w, scale):
    return torch.tanh(x[1:] * w) * scale, x.argmax()


layer = vy.to_torch(gated)
cube = vy.to_torch(lambda x: x * x * x)
positive = vy.to_torch(lambda x: x[x > 0])


def tensors(*shapes, dtype=torch.float64):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(s, dtype=dtype, generator=generator, requires_grad=True) for s in shapes]


def with_gradients(function, *args):
    result, place = function(*args, 0.5)
    return result, place, torch.autograd.grad(result.sin().sum(), args)


def test_results_and_gradients_are_pytorchs():
    args = tensors((4, 5), 5)
    assert_close(with_gradients(layer, *args), with_gradients(in_pytorch, *args))
    assert torch.autograd.gradcheck(lambda *args: layer(*args, 2.0)[0], args)


def test_it_is_a_custom_operator_that_passes_opcheck():
    outcomes = torch.library.opcheck(layer, (*tensors((4, 5), 5), 0.5))
    assert set(outcomes.values()) == {"SUCCESS"}


def test_one_compiled_graph_serves_every_size():
    compiled = torch.compile(
        lambda x, w, scale: layer(x, w=w, scale=scale),
        fullgraph=True,
        dynamic=True,
        backend="aot_eager",
    )
    for stance, rows in ("default", 4), ("fail_on_recompile", 9):
        args = tensors((rows, 5), 5)
        with torch.compiler.set_stance(stance):
            assert_close(with_gradients(compiled, *args), with_gradients(in_pytorch, *args))


def test_a_graph_is_compiled_again_for_sizes_that_give_another_shape():
    head = vy.to_torch(lambda x: x[:5])
    compiled = torch.compile(
        lambda x: head(x).shape[0] + x[0], fullgraph=True, dynamic=True, backend="eager"
    )
    assert [compiled(torch.zeros(n)).item() for n in (8, 3, 4, 9)] == [5, 3, 4, 5]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")  # Forward mode calls it.
def test_forward_mode_and_second_derivatives_are_right(dtype):
    args = tensors(3, dtype=dtype)
    assert torch.autograd.gradcheck(cube, args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(cube, args)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_the_transforms_of_torch_func_compose_with_it():
    x, func = tensors((2, 3))[0].detach(), torch.func
    assert_close(func.vmap(func.grad(lambda x: cube(x).sum()))(x), 3 * x**2)
    assert_close(func.hessian(lambda x: cube(x).sum())(x[0]), torch.diag(6 * x[0]))


def test_a_model_that_holds_a_layer_can_be_pickled():
    args = *tensors((4, 5), 5), 0.5
    assert_close(pickle.loads(pickle.dumps(layer))(*args), in_pytorch(*args))


def test_small_floats_have_gradients_of_their_own_type():
    x = torch.tensor([1.0, 2.0, -3.0], dtype=torch.bfloat16, requires_grad=True)
    assert_close(torch.autograd.grad(cube(x).sum(), x)[0], 3 * x.detach() ** 2)


def test_containers_constants_and_arrays_of_numpy_are_passed_on():
    def mix(weights, x, how, offset=None):
        total = getattr(np, how)(weights["a"] * x, weights["b"][0])
        return {"total": total, "same": x, "offset": offset}

    a, x = tensors(3, 3)
    found = vy.to_torch(mix)({"a": a, "b": [np.ones(3)]}, x, "subtract")
    assert found.pop("offset") is None and found["same"].data_ptr() != x.data_ptr()
    assert_close(found, {"total": a * x - 1, "same": x})
    gradients = torch.autograd.grad(sum(found.values()).sum(), [a, x])
    assert_close(gradients, (x, a + 1))


def test_shapes_are_found_without_data():
    x, w = (torch.empty(shape, device="meta") for shape in [(7, 5), (5,)])
    assert [(y.shape, y.dtype) for y in layer(x, w, 1.0)] == [((6, 5), x.dtype), ((), torch.int64)]
    ramp = vy.to_torch(lambda x, step: np.arange(0.0, len(x), step))
    assert ramp(x, 0.3).shape == np.arange(0.0, 7, 0.3).shape


def test_a_length_that_depends_on_data_is_a_new_symbol():
    graph = make_fx(lambda x: positive(x) * 2, tracing_mode="symbolic")(torch.ones(4))
    assert graph(torch.tensor([1.0, -2.0, 3.0])).tolist() == [2, 6]
    assert "u0" in graph.print_readable(print_output=False)


def test_a_write_between_the_two_passes_is_pytorchs_error():
    x = tensors(3)[0] * 1
    loss = cube(x).sum()
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_change_to_what_the_function_captured_is_seen():
    class Scaled:
        factor = 2.0

        def __call__(self, x):
            return x * self.factor

    scale = vy.to_torch(scaled := Scaled())
    assert scale(torch.ones(2)).tolist() == [2, 2]
    scaled.factor = 3.0
    assert copy.deepcopy(scale)(torch.ones(2)).tolist() == [3, 3]


STATE, CALLS, WEIGHT = np.zeros(3), {"last": 0.0}, torch.ones(3)


def writes_argument(x):
    x[0] = 0
    return x


def writes_captured(x):
    STATE[:] = x
    return x


def assigns(x):
    CALLS["last"] = x.sum()
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (writes_argument, "writes an argument"),
        (writes_captured, "writes an array that it captured"),
        (lambda x: x * WEIGHT, "a captured tensor"),
        (assigns, "assigns to something outside"),
        (lambda x: x if x.sum() > 0 else None, "other than arrays and numbers"),
    ],
)
def test_what_an_operator_cannot_do_is_refused_before_it_runs(function, message):
    with refused("VY0112", message, vy.CompileError):
        vy.to_torch(function)(x := torch.ones(3))
    assert (x.tolist(), STATE.tolist(), CALLS) == ([1, 1, 1], [0, 0, 0], {"last": 0})


def test_results_must_keep_their_containers():
    pieces = vy.to_torch(lambda x: tuple(x))
    assert len(pieces(torch.ones(2))) == 2
    with refused("VY0112", "other containers", vy.CompileError):
        pieces(torch.ones(3))


def test_a_call_needs_a_tensor():
    with refused("VY0302", "given no tensor"):
        cube(np.ones(3))


def test_a_missing_framework_is_named_with_its_extra(monkeypatch):
    monkeypatch.setattr("vyre.interop.find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"pip install '\.\[torch\]'"):
        vy.to_torch(gated)


class Scaled:
    def __init__(self):
        self.rate, self.weights, self.shifts = 2.0, np.ones(2), [0.0]

    def __call__(self, x):
        return (x + self.shifts[0]) ** 2 * self.rate * self.weights


CHANGES = {
    "attribute": lambda model: setattr(model, "rate", 3.0),
    "elements": lambda model: model.weights.fill(3),
    "array": lambda model: setattr(model, "weights", np.full(2, 3.0)),
    "list": lambda model: model.shifts.insert(0, 1.0),
}


@pytest.mark.parametrize("change", [*CHANGES, "compiled"])
def test_a_gradient_is_refused_if_what_the_function_read_has_changed(change):
    (x,), call = tensors(2), (operator := vy.to_torch(model := Scaled()))
    if change == "compiled":
        call = torch.compile(lambda x: operator(x), backend="aot_eager", fullgraph=True)
    with vy.device("reference"):
        before = call(x).sum()
        CHANGES.get(change, CHANGES["attribute"])(model)
        after = call(x).sum()
        with refused("VY0113", "has changed", vy.CompileError):
            before.backward()
        after.backward()
    slope = 2 * (x.detach().numpy() + model.shifts[0]) * model.rate * model.weights
    np.testing.assert_allclose(x.grad, slope)


def test_a_numpy_argument_is_saved_as_it_was():
    (x,), weights = tensors((2, 1)), np.full(1, 0.5)
    result, _ = layer(x, weights, 1.0)
    weights[0] = 7
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (result, torch.tanh(x[1:] * 0.5))))


def test_a_copy_of_a_model_reads_its_own_attributes():
    model, (x,) = Scaled(), tensors(2)
    model.operator = vy.to_torch(model.__call__)
    (other := copy.deepcopy(model)).rate = 5.0
    with vy.device("reference"):
        assert_close((model.operator(x), other.operator(x)), (x**2 * 2, x**2 * 5))
