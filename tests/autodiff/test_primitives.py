"""The derivative of each kind of step, beside finite differences."""

import numpy as np
import pytest
from autodiff.differences import check, check_twice
from numpy_programs.staged import trace

import vyre as vy
from vyre.autodiff import tapes

rng = np.random.default_rng(0)
x, y, cube = rng.uniform(0.5, 2, (4, 5)), rng.uniform(0.5, 2, (4, 5)), rng.uniform(1, 2, (3, 4, 5))
picks = np.array([3, 0, 3, 1, 3])


def overwritten(x, y):
    x[1:] += x[:-1] * y[1:]
    x[0, ::2] = y[1, 2] ** 2
    x[:, 1] *= x[:, 3]
    return x * y


def scattered(x, y):
    x[picks] = y[picks % 2] * y[0]
    x[x > 1.5] *= 3
    return x * x


def combined(x, y):
    found = [x.copy() for _ in range(4)]
    np.add.at(found[0], picks, y[picks[::-1]] ** 2)
    np.multiply.at(found[1], picks, y[0])
    np.maximum.at(found[2], picks, y[picks[::-1]] * y[1])
    np.minimum.at(found[3], (picks, picks), y[2])
    return found


def branched(x, y):
    if x[0, 0] > y[0, 0]:
        x[1] *= np.sin(y[2])
    elif x.sum() > 0:
        y = np.exp(y) * x[3]
    if x.size > 3:
        y = y[y > 1] * x[0, 0]
    return (y * y).sum() * x


def counted(x, y):
    total = 0
    for i in range(x.shape[0] + 3):
        x = np.sin(x) * y + x[i % 4] / 3
        total += (x * x).sum()
    return x, total


def until(x, y):
    while x.sum() < 400:
        x = x * 1.3 + np.cos(x) * y / 4
    for i in range(x.shape[1]):
        if x[0, i] < 0 or i == 3:
            break
        if i == 1:
            continue
        y[0] *= np.tanh(x[1] / 20)
    return x, y


def factorised(x, y):
    a = x[:, :4] + 6 * np.eye(4)
    for i in range(a.shape[0]):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, a.shape[0]):
            for k in range(i):
                a[i, j] -= a[i, k] * a[k, j] * y[i, k]
        if a[i, i] > 7:
            a[i, i] = np.sqrt(a[i, i]) * a[i, 0]
    return a


def followed(x, y):
    row = x[0]
    for step in range(x.shape[1] + 2):
        place = int(abs(row[step % 5]) * 1.7) % 5
        row[place] = np.sin(row[place] * row[(place + 2) % 5]) + y[1, place]
        y[0, place] *= row[0] + 1
        row[step % 5] += np.cos(y[0, (place + 1) % 5])
    return row, y


def listed(x, y):
    path = [x[0]]
    for _ in range(x.size * 2):
        path.append(np.sin(path[-1]) * y[0] + path[-1][::-1] / 2)
    return np.stack(path) ** 2


def shrinking(x, y):
    row = x.ravel()
    while row.size > 2:
        row = np.sin(row[1:]) * row[:-1] + y[0, 0]
    return row


def swapped(x, y):
    for _ in range(x.shape[1]):
        x, y = y, np.cos(x) * y
    return x


def sprinkled(x, y):
    row = x.ravel().copy()
    for k in range(row.size - 2):
        places = np.array([k, k + 2])
        row[places] = np.sin(row[places]) * row[k // 2]
    return row


STEPS = {
    "slices": lambda x, y: x[1:, ::2] * y[:-1, ::-2] + x[2, 3] * y[1:, :3],
    "broadcasts": lambda x, y: x[:, None] * y[None] * x[0] / y[:, :1, None] + cube[0],
    "reshapes": lambda x, y: x.T.reshape(2, 10) * y.reshape(10, 2).T + x[1:3].ravel() ** 2,
    "diagonals": lambda x, y: np.diag(x) * np.trace(y) + np.diag(x[0, :4] * y[:, 1])[1],
    "repeats": lambda x, y: (
        np.repeat(x, 2, 0) * np.tile(y, (2, 1)) * np.pad(x, ((1, 3), (0, 0)), "edge")
    ),
    "rolls": lambda x, y: np.roll(x, 2, 1) * np.roll(y, -1) * np.flip(x),
    "windows": lambda x, y: np.convolve(x.ravel(), y[0]) ** 2,
    "joins": lambda x, y: np.concatenate([x * y, np.stack([y[0], x[1] ** 2])]),
    "gathers": lambda x, y: x[picks] * y[picks, picks] + np.take_along_axis(x, x.argsort(0), 0)[0],
    "sums": lambda x, y: (x * y).sum(0) * x.mean() + y.std(1)[:, None] + np.cumsum(x * x, 1),
    "products": lambda x, y: x.prod(0) * y.prod() + np.cumprod(x * (y > 0.7), 1),
    "extremes": lambda x, y: x.max(0) * y.min() + np.sort(x * y) * np.median(y) + np.clip(x, 1, y),
    "accumulated extremes": lambda x, y: np.maximum.accumulate(x * y, 1) ** 2,
    "matrices": lambda x, y: (x @ y.T) @ x * (x[0] @ y[1]) + x.T @ y[:, 0] + cube @ y.T @ x,
    "einsum": lambda x, y: np.einsum("ij,kij,lj->kl", x, cube, y) + np.outer(x[0, :3], y[:, 0]),
    "masked products": lambda x, y: np.where(x[:, :4] > 1, np.exp(x) @ np.sin(y).T, 0),
    "masks": lambda x, y: (x[x > 1] ** 2).sum() * np.where(y > 1, x, y * y),
    "weighted counts": lambda x, y: np.bincount(picks, x[0] * y[0]) ** 2,
    "complex": lambda x, y: np.fft.fft(np.exp(x + 1j * y) / (y - 2j)) @ (x.T * 1j),
    **{f.__name__: f for f in (overwritten, scattered, combined, branched)},
}
LOOPS = counted, until, factorised, followed, listed, shrinking, swapped, sprinkled


@pytest.mark.parametrize("name", STEPS)
def test_a_step_has_the_slope_of_finite_differences(name):
    check(STEPS[name], x, y)


@pytest.mark.parametrize("name", ["slices", "extremes", "masked products", "scattered", "branched"])
def test_so_has_its_derivative(name):
    check_twice(STEPS[name], x, y)


@pytest.fixture(params=["whole", "cut"])
def segments(request, monkeypatch):
    """Tapes of any size are cut into segments, or else only large ones."""
    if request.param == "cut":
        monkeypatch.setattr(tapes, "SEGMENT_BYTES", 1)


@pytest.mark.parametrize("loop", LOOPS)
def test_a_loop_has_the_slope_of_finite_differences(loop, segments):
    check(loop, x, y)


@pytest.mark.parametrize("loop", [sprinkled, listed])
def test_a_step_tapes_what_it_reads_of_an_array_that_it_hardly_changes(loop, monkeypatch):
    steps, make = [], tapes.Tape.__init__
    monkeypatch.setattr(tapes.Tape, "__init__", lambda *args: steps.append(args[1]) or make(*args))
    trace(vy.grad(lambda x, y: loop(x, y).sum()), x, y)
    assert steps and all(not (v.rank and v in step.params) for step in steps for v in step.taped)


def test_so_has_a_loops_derivative(monkeypatch):
    monkeypatch.setattr(tapes, "SEGMENT_BYTES", 1)
    check_twice(swapped, x[:2, :3], y[:2, :3])


@pytest.mark.parametrize("loop", [until, factorised, listed])
def test_so_has_a_compiled_loop(loop, monkeypatch):
    monkeypatch.setattr(tapes, "SEGMENT_BYTES", 1)
    check(loop, x, y, run=None, modes="r")
