"""Whole programs in the styles that people write, each traced once for two sizes."""

from dataclasses import dataclass

import numpy as np
from numpy_programs.compare import check
from scipy.special import erf, logsumexp


def normal(seed):
    rng = np.random.default_rng(seed)
    return lambda *shape: rng.standard_normal(shape)


@dataclass(frozen=True)
class Grid:
    dx: float
    dz: np.ndarray
    depth: np.ndarray  # The first wet level of each column.


def tridiagonal(a, b, c, d):
    assert a.shape == b.shape and a.shape == c.shape == d.shape
    for k in range(1, a.shape[-1]):
        w = a[..., k] / b[..., k - 1]
        b[..., k] += -w * c[..., k - 1]
        d[..., k] += -w * d[..., k - 1]
    out = np.empty(a.shape, dtype=a.dtype)
    out[..., -1] = d[..., -1] / b[..., -1]
    for k in reversed(range(a.shape[-1] - 1)):
        out[..., k] = (d[..., k] - c[..., k] * out[..., k + 1]) / b[..., k]
    return out


def limited_flux(velocity, tracer, axis):
    if axis == 0:
        shifted = [(slice(1 + n, -2 + n or None), slice(2, -2)) for n in range(-1, 3)]
    else:
        shifted = [(slice(2, -2), slice(1 + n, -2 + n or None)) for n in range(-1, 3)]
    before, here, after, beyond = (tracer[s] for s in shifted)
    u, jump = velocity[shifted[1]], after - here
    ratio = np.where(u > 0.0, here - before, beyond - after) / np.where(
        abs(jump) < 1e-20, 1e-20, jump
    )
    limiter = np.maximum(0.0, np.maximum(np.minimum(1.0, 2 * ratio), np.minimum(2.0, ratio)))
    return u * (after + here) * 0.5 - np.abs(u) * (1.0 - limiter) * jump * 0.5


def ocean(grid, fields, dt, steps):
    tau, later = 0, 1
    tracer = fields["tracer"]
    wet = np.arange(len(grid.dz))[np.newaxis, np.newaxis, :] >= grid.depth[:, :, np.newaxis]
    for step in range(steps):
        now = tracer[..., tau]
        now[:2], now[-2:] = now[-4:-2], now[2:4]
        tendency = np.zeros_like(now)
        for axis, name in enumerate("uv"):
            flux = limited_flux(fields[name], now, axis)
            tendency[2:-2, 2:-2] -= np.diff(flux, axis=axis) / grid.dx
        mixing = dt / grid.dz**2 * wet
        tracer[..., later] = tridiagonal(-mixing, 1 + 2 * mixing, -mixing, now + dt * tendency)
        tracer[..., later][~wet] = 0.0
        if step % 2 == 1:
            tracer[:, :, -1, later] += 0.1 * np.roll(now[:, :, -1], 1, axis=0)
        tau, later = later, tau
    return np.sum(tracer[..., tau] * grid.dz, axis=2), tau


def test_an_ocean_model():
    def arguments(nx, ny, nz, steps):
        made = normal(nx)
        grid = Grid(0.5, np.linspace(1, 2, nz), (made(nx, ny) > 0).astype(np.int32))
        fields = {"tracer": made(nx, ny, nz, 2), "u": made(nx, ny, nz), "v": made(nx, ny, nz)}
        return grid, fields, 0.01, steps

    check(ocean, arguments(7, 6, 3, 2), arguments(6, 8, 4, 3))


def layer_norm(x, g, b, eps=1e-5):
    return (
        g * (x - x.mean(-1, keepdims=True)) / np.sqrt(np.var(x, axis=-1, keepdims=True) + eps) + b
    )


def attention(x, qkv, out, heads, cache):
    q, k, v = (y.reshape(len(x), heads, -1).transpose(1, 0, 2) for y in np.split(x @ qkv, 3, -1))
    k, v = np.concatenate([cache[0], k], axis=1), np.concatenate([cache[1], v], axis=1)
    scores = np.einsum("hqd,hkd->hqk", q, k) / q.shape[-1] ** 0.5
    scores += np.triu(np.full(scores.shape[1:], -np.inf, x.dtype), k.shape[1] - len(x) + 1)
    weights = np.exp(scores - logsumexp(scores, axis=-1, keepdims=True))
    return (weights @ v).transpose(1, 0, 2).reshape(x.shape) @ out, (k, v)


def transformer(tokens, past, caches, wte, wpe, blocks, heads):
    x, updated = wte[tokens] + wpe[past : past + len(tokens)], []
    for block, cache in zip(blocks, caches, strict=True):
        mixed, cache = attention(layer_norm(x, **block["norm"]), *block["mix"], heads, cache)
        hidden = (x := x + mixed) @ block["up"]
        x = x + 0.5 * hidden * (1 + erf(hidden / 2**0.5)) @ block["up"].T
        updated.append(cache)
    return x[-1] @ wte.T, updated


def generate(prompt, weights, heads, count):
    nothing = np.zeros((heads, 0, weights["wte"].shape[1] // heads), np.float32)
    caches, text, fresh = [(nothing, nothing)] * len(weights["blocks"]), prompt, prompt
    for _ in range(count):
        logits, caches = transformer(fresh, len(text) - len(fresh), caches, **weights, heads=heads)
        fresh = np.array([int(np.argmax(logits))])
        text = np.append(text, fresh)
        if fresh[0] == 0:
            break
    return text, logits


def test_a_transformer_that_generates_with_a_cache():
    def arguments(width, heads, prompt, count):
        def made(*shape):
            return normal(width + sum(shape))(*shape).astype(np.float32) / 2

        norm, mix = (
            {"g": made(width), "b": made(width)},
            [made(width, 3 * width), made(width, width)],
        )
        blocks = [{"norm": norm, "mix": mix, "up": made(width, 5)}]
        weights = {"wte": made(11, width), "wpe": made(9, width), "blocks": blocks}
        return np.array(prompt), weights, heads, count

    check(generate, arguments(4, 2, [3, 1], 3), arguments(6, 3, [5, 2, 7], 4))


def summarise(keys, values, weights):
    valid = ~np.isnan(values) & (weights > 0)
    keys, values, weights = keys[valid], values[valid], weights[valid]
    low, high = np.percentile(values, [25, 75])
    values = values.clip(low - 1.5 * (high - low), high + 1.5 * (high - low))
    labels, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.bincount(group, weights * values) / np.bincount(group, weights)
    peaks = np.full(len(labels), -np.inf)
    np.maximum.at(peaks, group, values)
    ranks = np.empty(len(values), int)
    ranks[np.argsort(values - means[group], kind="stable")] = np.arange(len(values))
    trend = np.convolve(values, np.ones(3) / 3, mode="valid")
    top = np.argsort(-means)[:2]
    return {"top": labels[top], "counts": counts, "peaks": peaks, "ranks": ranks, "trend": trend}


def test_a_grouped_summary():
    def arguments(n):
        made = normal(n)
        return (made(n) * 2).astype(int), np.where(made(n) > 1, np.nan, made(n)), made(n) + 1

    check(summarise, arguments(30), arguments(45))


def k_means(points, k, tolerance=1e-9):
    centres = points[:k].copy()
    for iteration in range(100):  # noqa: B007
        labels = np.linalg.norm(points[:, None, :] - centres[None], axis=2).argmin(axis=1)
        old = centres.copy()
        for j in range(k):
            members = points[labels == j]
            if len(members):
                centres[j] = members.mean(axis=0)
        if np.allclose(old, centres, atol=tolerance):
            break
    return centres, labels, iteration


def test_k_means():
    check(k_means, (normal(0)(20, 2), 3), (normal(1)(25, 3), 4))


def logistic_regression(X, y, penalty):
    X = np.c_[np.ones(len(X)), (X - X.mean(0)) / X.std(0)]
    w, change = np.zeros(X.shape[1]), np.inf
    while change > 1e-8:
        p = 1 / (1 + np.exp(-X @ w))
        hessian = (X.T * (p * (1 - p))) @ X + penalty * np.eye(len(w))
        step = np.linalg.solve(hessian, X.T @ (p - y) + penalty * w)
        w -= step
        change = np.abs(step).max()
    return w, np.mean((p > 0.5) == y)


def test_newtons_method():
    calls = [(normal(n)(n, k), normal(k)(n) > 0, 0.5) for n, k in ((12, 2), (15, 3))]
    check(logistic_regression, *calls)
