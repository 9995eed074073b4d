"""Views, updates in place and changes to arguments are NumPy's."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest
from numpy_programs.compare import check
from numpy_programs.staged import Staged

import vyre as vy
from vyre.array import interpret


def matrices(count=1, dtype=float):
    shapes = (3, 4), (5, 2)
    return [
        tuple(np.arange(m * n, dtype=dtype).reshape(m, n) * k for k in range(1, count + 1))
        for m, n in shapes
    ]


def overlapping(A):
    A[1:] += A[:-1]
    A[:, ::-1] = A
    row, element = A[0], A[0, 0]
    A[[0, 1]] = A[[1, 0]]
    A[0], A[1] = A[1], A[0]
    return row + 0, element


def reshapes(A):
    view, copied, dense = A.reshape(-1), A.T.reshape(-1), A[:, 0].ravel()
    strided = A[:, 0].reshape(-1, 1)
    view[0], copied[1], dense[1], strided[2] = -1, -2, -3, -4
    return view + 0, copied, dense


def conversions(A):
    same, also, other = np.asarray(A), A.astype(A.dtype, copy=False), np.array(A)
    same += 1
    also *= 2
    other -= 1
    np.ascontiguousarray(A)[0] = 0
    np.ascontiguousarray(A.T)[0] = 7
    return other


def a_sum_is_no_view(A):
    a = A.sum()
    b = a
    b += 1
    return a


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("function", [overlapping, reshapes, conversions, a_sum_is_no_view])
def test_a_write_reaches_exactly_the_views_that_it_does_in_numpy(function, dtype):
    check(function, *matrices(1, dtype))


def ping_pong(A, B, steps):
    for _ in range(steps):
        B[1:] = A[1:] + A[:-1]
        A, B = B, A
    A[0] = -1
    return A + 0


def written_only_at_first(A, B, steps):
    for _ in range(steps):
        A[0] += 1
        A = A * 2
    return A + 0


def copied_on_one_path(A, B, steps):
    C = A.copy() if B[1, 1] > steps * 4 else A
    C += 1
    A *= 2
    return C + 0


@pytest.mark.parametrize("function", [ping_pong, written_only_at_first, copied_on_one_path])
def test_a_variable_may_be_one_array_or_another_as_the_program_runs(function):
    check(function, *((*pair, steps) for pair in matrices(2) for steps in range(4)))


def test_a_write_that_cannot_be_followed_is_refused():
    def clear(A):
        row = A[0] if A[0, 1] > 0 else A[1]
        row[:] = 0

    with pytest.raises(vy.CompileError, match="may or may not share") as caught:
        Staged(clear, interpret)(*matrices()[0])
    assert caught.value.location.text.strip() == "row[:] = 0"


def test_results_share_memory_with_arguments_and_with_each_other():
    def split(A, Z, k):
        B, W = A + 1, Z * 2
        return A, A[k:, ::-2].T, Z.imag[k], Z[:k], B, B[k], W.T, W[k], A.copy()

    A, Z = matrices()[0][0], matrices(1, complex)[0][0] * (1 + 2j)
    found, expected = check(split, (A, Z, 1), (A, Z, 2))(A, Z, 1), split(A, Z, 1)
    assert found[0] is A
    for results in (found, expected):
        results[4][1, 0] = results[6][0, 1] = A[2, 3] = Z[1, 1] = Z[0, 0] = 99
    assert all(map(np.array_equal, found, expected))


def test_one_array_may_be_passed_twice():
    def shift(a, b):
        a[0] += 1
        return b[0]

    x, y = np.zeros(3), np.zeros(3)
    check(shift, (x, x), (x, y), (y, y), traces=2)


def test_written_arguments_must_be_writeable_and_apart():
    x, staged = np.zeros(4), Staged(np.copyto, interpret)
    staged(x[::2], x[1::2])
    with pytest.raises(vy.ArgumentError, match="overlap"):
        staged(x[1:], x[:-1])
    with pytest.raises(vy.ArgumentError, match="share memory"):
        staged(np.broadcast_to(0.0, 4), x)


@dataclass
class State:
    u: np.ndarray
    time: float
    log: dict


def test_containers_among_the_arguments_are_changed_too():
    def advance(state, history):
        history.append(state.u.sum())
        state.u = state.u * 2
        state.time += 0.5
        state.log["peak"] = state.u.max()
        del state.log["old"]

    check(advance, *((State(A, 1.5, {"old": 1}), [0]) for (A,) in matrices()))
    state = State(np.ones(2), 0.0, log := {"old": 1})
    Staged(advance, interpret)(state, [])
    assert state.log is log and log == {"peak": 2}


def test_at_a_fault_an_argument_has_the_writes_that_came_before():
    def scatter(x, places):
        for k in places:
            x[k] += 1
        x[:] = 0

    ours = np.zeros(3), np.array([0, -1, 3, 1])
    theirs = copy.deepcopy(ours)
    with pytest.raises(IndexError):
        scatter(*theirs)
    with pytest.raises(IndexError, match="index 3 is out of range for axis 0, of length 3"):
        Staged(scatter, interpret)(*ours)
    assert ours[0].tolist() == theirs[0].tolist() == [1, 0, 1]
