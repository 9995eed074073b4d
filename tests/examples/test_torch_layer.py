import torch
from example_scripts import load, runner

example = load("torch_layer")


def in_pytorch(gates, values):
    state = torch.zeros_like(values[0])
    for gate, value in zip(gates, values, strict=True):
        state = torch.lerp(state, value, torch.sigmoid(2 * gate))
    return state


def test_the_layer_and_its_gradients_are_those_of_the_same_loop_in_pytorch():
    generator = torch.Generator().manual_seed(0)
    args = [torch.randn(9, 5, 3, generator=generator, requires_grad=True) for _ in range(2)]
    found, expected = (
        [state := layer(*args), *torch.autograd.grad(state.square().sum(), args)]
        for layer in (example.remember, in_pytorch)
    )
    torch.testing.assert_close(found, expected)


def test_the_model_learns_to_recall_the_marked_number(monkeypatch, capsys):
    errors = [
        float(line.split()[-1]) for line in runner(example, monkeypatch, capsys)().splitlines()
    ]
    assert errors[0] > 0.3 and errors[-1] < 0.02  # A model that ignores the marks scores about 1.
