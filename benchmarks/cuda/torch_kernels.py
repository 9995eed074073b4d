"""The work for torch.compile, which gets each size as a constant."""

import torch

from benchmarks.cuda.sides import Side, placed


def saxpy(a, x, y):
    return a * x + y


def black_scholes(s, k, t, rate, volatility):
    def normal_cdf(x):
        return 0.5 * (1.0 + torch.erf(x * 0.7071067811865476))

    spread = volatility * torch.sqrt(t)
    d1 = (torch.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
    return s * normal_cdf(d1) - k * torch.exp(-rate * t) * normal_cdf(d1 - spread)


def chain(x, y, w):
    d = x - y
    return torch.sum((d * d + 1.0) * w - 0.5 * x)


def tf32(a, b):
    torch.set_float32_matmul_precision("high")
    try:
        return a @ b
    finally:
        torch.set_float32_matmul_precision("highest")


def dense_layer(x, weights, bias):
    return torch.relu(x @ weights.T + bias)


def row_softmax(x):
    return torch.softmax(x, -1)


def layer_norm(x):
    return torch.nn.functional.layer_norm(x, x.shape[-1:])


def row_sums(x):
    return x.sum(1)


def column_sums(x):
    return x.sum(0)


def with_torch(function, inputs):
    args = placed(inputs, lambda array: torch.from_numpy(array).cuda())
    return Side(lambda: function(*args), lambda tensor: tensor.cpu().numpy())


def side(name, inputs):
    if name == "tf32":  # One call of cuBLAS.
        return with_torch(tf32, inputs)
    # Its pool of compiling processes would still be starting while others are timed.
    options = {"compile_threads": 1}
    return with_torch(torch.compile(globals()[name], dynamic=False, options=options), inputs)
