from concurrent.futures import Future

import numpy as np
import pytest

import vyre as vy

X = np.arange(6, dtype=np.float32)


@vy.kernel
def gather(x: vy.In[vy.f32], places: vy.In[vy.i32], picked: vy.Out[vy.f32]):
    i = vy.global_id()
    picked[i] = x[places[i]]


@vy.program
def pick(x, places):
    picked = vy.empty(places.size)
    gather[places.size](x, places, picked)
    return picked


@vy.program
def both(x):
    return x + 1, x.sum()


@vy.program
def accumulate(total, x):
    total += x


def places(*numbers):
    return np.array(numbers, np.int32)


def test_out_is_filled_and_returned(device):
    out = np.zeros(12, np.float32)[::2], np.zeros((), np.float32)
    result = vy.compile(both, X)(X, out=out)
    assert result[0] is out[0] and result[1] is out[1]
    assert (out[0].tolist(), out[1]) == ((X + 1).tolist(), 15)


def test_a_parameter_may_be_named_out_too():
    artifact = vy.compile(vy.program(lambda x, out: x + out), X, X)
    for _ in range(2):
        assert artifact(X, X + 1, out=(out := X * 0)) is out and np.array_equal(out, 2 * X + 1)


def test_out_may_be_an_argument(device):
    x = X.copy()
    vy.compile(pick, X, places(0))(x, places(5, 4, 3, 2, 1, 0), out=x)
    assert x.tolist() == X[::-1].tolist()


def test_a_resident_out_needs_no_allocation_or_download(device):
    x, at, out = device.array(X), device.array(places(3, 1)), device.empty(2, np.float32)
    artifact, before = vy.compile(pick, x, at), (device.stats.allocations, device.stats.downloads)
    assert artifact(x, at, out=out) is out
    assert (device.stats.allocations, device.stats.downloads) == before
    assert out.numpy().tolist() == [3, 1]


@pytest.mark.parametrize(
    ("out", "text"),
    [
        (np.zeros(3, np.float32), r"of shape \(2,\)"),
        (np.zeros(2), "must be float32"),
        (np.frombuffer(bytes(8), np.float32), "read-only"),
        ((np.zeros(2, np.float32),) * 2, "returns 1 arrays"),
        (3, "must be an array"),
    ],
)
def test_a_wrong_out_is_refused(out, text):
    with pytest.raises(vy.ArgumentError, match=text):
        vy.compile(pick, X, places(0))(X, places(1, 2), out=out)


def test_submit_runs_on_the_callers_device(device):
    out, launches = np.zeros(2, np.float32), device.stats.launches
    future = vy.compile(pick, X, places(0)).submit(X, places(4, 2), out=out)
    assert isinstance(future, Future) and future.result() is out
    assert (out.tolist(), device.stats.launches) == ([4, 2], launches + 1)


def test_a_future_holds_its_own_error_and_no_other(device):
    artifact, x = vy.compile(pick, X, places(0)), device.array(X)
    fault, wrong, good = (artifact.submit(x, at) for at in (places(6), X, places(5)))
    assert isinstance(fault.exception(), vy.KernelFault)
    assert isinstance(wrong.exception(), vy.ArgumentError)
    assert good.result().numpy().tolist() == [5]


def test_submitted_calls_run_in_order():
    x = X.copy()
    artifact = vy.compile(pick, X, places(0))
    futures = [artifact.submit(x, places(1, 2, 3, 4, 5, 0), out=x) for _ in range(20)]
    assert futures[-1].result().tolist() == np.roll(X, -20).tolist()


def test_map_gives_each_result_in_order(device):
    artifact = vy.compile(pick, X, places(0))
    results = artifact.map((X, places(*range(n))) for n in (3, 0, 5))
    assert [result.tolist() for result in results] == [[0, 1, 2], [], [0, 1, 2, 3, 4]]
    assert artifact.map([]) == []


@pytest.mark.parametrize("last", [X, (X,), (X.copy(), X[:4]), (X.copy(), places(1))])
def test_map_checks_every_call_before_it_runs_one(last):
    total = np.zeros(6, np.float32)
    with pytest.raises(vy.ArgumentError):
        vy.compile(accumulate, total, X).map([(total, X), last])
    assert not total.any()


def test_map_needs_a_batch():
    with pytest.raises(vy.ArgumentError, match="map takes tuples"):
        vy.compile(both, X).map(None)


@pytest.mark.parametrize("method", ["__call__", "submit"])
def test_a_program_cannot_call_an_artifact(method):
    call = getattr(vy.compile(both, X), method)

    @vy.program
    def outer(x):
        call(x)

    with pytest.raises(vy.CompileError, match="cannot call an artifact"):
        outer(X)
