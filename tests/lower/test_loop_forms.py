"""Loops that are hoisted from, sunk, batched or made serial give NumPy's results at any size."""

import numpy as np
import pytest
from lower.building import on
from numpy_programs.compare import assert_same

import vyre as vy


def whole(*shape):
    """Small whole numbers, so that no order of summation rounds."""
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(np.float64)


def launches(program, *args):
    """Of a call that gives what NumPy gives."""
    ours, theirs = ([np.copy(x) if np.ndim(x) else x for x in args] for _ in range(2))
    with vy.profile() as profile:
        found = program(*ours)
    assert_same([found, ours], [program.__wrapped__(*theirs), theirs], exact=True)
    return sum(not entry.name.startswith("[") for entry in profile.entries)


@vy.program
def along_rows(x):
    for j in range(1, x.shape[1]):
        x[:, j] += x[:, j - 1] / 2


@vy.program
def orbit(x, steps):
    a, b = x.copy(), x * 2
    for _ in range(steps):
        a, b = np.minimum(a + b, 9), a - b / 2
    return a, b


@vy.program
def shifted(x):
    for j in range(1, x.shape[1]):
        x[1:, j] += x[:-1, j - 1]


@on("cpu", "cuda")
def test_a_recurrence_along_rows_is_one_launch(device):
    assert launches(along_rows, whole(70, 30)) == 1
    assert launches(along_rows, whole(70, 1)) == 0


@on("cpu")
def test_elements_stay_in_registers_through_a_loop(device):
    assert launches(orbit, whole(100), 30) <= 3
    launches(orbit, whole(100), 0)


@on("cpu")
def test_rows_that_read_each_other_wait_for_each_step(device):
    assert launches(shifted, whole(200, 30)) >= 29


@vy.program
def spring(x, v, stiffness, steps):
    x, v = x.copy(), v.copy()
    for _ in range(steps):
        x, v = v[::-1] + 1, np.minimum(stiffness @ x, 5)
        x, v = v, x
    return x, v


@on("cpu", "reference")
def test_a_loop_on_tiny_arrays_is_one_kernel(device):
    assert launches(spring, whole(3), whole(3) + 1, whole(3, 3), 20) <= 5
    assert launches(spring, whole(40), whole(40) + 1, whole(40, 40), 3) > 5
    launches(spring, whole(3), whole(3), whole(3, 3), 0)


@vy.program
def triangles(x):
    upper, lower = (np.zeros((x.shape[1], x.shape[1])) for _ in range(2))
    for i in range(x.shape[1]):
        upper[i:, i] = upper[i, i:] = x[:, i] @ x[:, i:] / 2
    for i in range(x.shape[1]):
        lower[: i + 1, i] = lower[i, : i + 1] = x[:, i] @ x[:, : i + 1]
    return upper, lower


@pytest.mark.parametrize("shape", [(20, 101), (9, 48), (3, 1)])
def test_products_in_a_loop_are_taken_in_strips(shape):
    assert launches(triangles, whole(*shape)) <= 4 * shape[1] + 30


@vy.program
def weighted(x, w):
    for t in range(len(x)):
        x[t] += (x[t - 1] * np.sqrt(w[len(x) - 1] ** 2)[:, None]).sum(0)


@on("cpu", "reference")
def test_what_is_hoisted_is_not_read_if_the_loop_never_runs(device):
    launches(weighted, whole(3, 300), whole(3, 2))
    launches(weighted, whole(0, 300), whole(0, 2))


def test_merged_axes_are_cut_at_their_rows():
    program = vy.program(lambda x, y: (x.transpose(1, 0, 2).reshape(-1) + 1, y.T.ravel()[:-5] * 2))
    for shape in (3, 4, 21), (5, 1, 2), (2, 0, 3):
        launches(program, whole(*shape), whole(shape[2], 7))


def relax(p, b, steps):
    for t in range(steps):
        p[1:-1] = (p[2:] + p[:-2]) / 4 + b[1:-1] * t
        p[:, -1] = p[:, -2]
        p[0], p[-1] = p[1], 0


def wave(a, b, steps):
    a, b = a.copy(), b.copy()
    for _ in range(steps):
        c = np.zeros_like(a)
        c[2:-1] = b[2:-1] - a[2:-1] + (b[3:] + b[:-3]) / 2
        a, b = b, c
    return a, b


def periodic(p, b, steps):
    for _ in range(steps):
        b[1:] = p[:-1] + 1
        b[0] = p[-1]
        p[:] = b / 2


@pytest.mark.parametrize("function", [relax, wave, periodic])
def test_stencils_on_large_arrays_go_through_several_steps_in_bands(function, monkeypatch):
    monkeypatch.setattr("vyre.lower.wavefronts.CACHE_BYTES", 20_000)
    monkeypatch.setattr("vyre.lower.wavefronts.BAND_BYTES", 5_000)
    program = vy.program(function)
    small, large = (launches(program, whole(n, 40), whole(n, 40) + 1, 13) for n in (9, 101))
    assert (large > 3 * small) == (function is not periodic)
    for steps in 0, 5, 6:
        launches(program, whole(77, 40), whole(77, 40) + 1, steps)


def guarded(a, b, steps):
    for t in range(steps):
        if len(a) > 2:
            a[1:-1] += a[2:] + a[:-2]
        a = a + (b[:, 0] @ b + t)[0]
    return a


def test_arrays_of_steps_that_never_run_need_no_memory(tmp_path):
    artifact = vy.compile(vy.program(guarded), whole(5), whole(3, 3), 2)
    artifact.save(tmp_path / "a.vyre")
    loaded = vy.load(tmp_path / "a.vyre")
    for count, steps in (5, 2), (1, 2), (0, 1), (5, 0):
        expected = guarded(whole(count), whole(3, 3), steps)
        assert_same(loaded(whole(count), whole(3, 3), steps), expected, exact=True)


@vy.kernel
def looked_up(places: vy.In[vy.i32], table: vy.In[vy.f64], out: vy.Out[vy.f64]):
    i = vy.global_id()
    out[i] = table[places[i]]


@vy.program
def shuffled(x, places, steps):
    for _ in range(steps):
        totals, picked = np.sqrt(x * x) + x[::-1] / 2, np.empty_like(x)
        looked_up[x.size](places, totals, picked)
        x[...] = picked - x
    return x


def test_a_kernel_in_a_tiny_loop_reads_an_array_of_that_loop():
    x, places = whole(3), np.int32([2, 0, 1])
    expected = x.copy()
    for _ in range(4):
        expected = (abs(expected) + expected[::-1] / 2)[places] - expected
    assert shuffled(x, places, 4).tolist() == expected.tolist()
