"""Real worker processes. The tests share one cluster, and leave it with two sound workers."""

import os
import pickle
import random
import signal
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import example_scripts as scripts
import numpy as np
import pytest
from distributed import Client, get_worker
from scan_cases import with_e
from scanner.exact_cases import random_text

import vyre as vy
from vyre.cli.scan import progress, remote
from vyre.cli.scan.tasks import Sizes
from vyre.cluster import connection, jobs, worker

X = np.arange(6, dtype=np.int32)
PATTERNS = with_e(["aab", r"K\s*\w+", "(?s)€.{0,300}€"])


@pytest.fixture(scope="module")
def program():
    @vy.kernel
    def divide(x: vy.In[int], by: int, out: vy.Out[int]):
        out[vy.global_id()] = x[vy.global_id()] // by

    @vy.program
    def divided(x, by):
        out = vy.empty_like(x)
        divide[x.size](x, by, out)
        return out + 1

    return divided


@pytest.fixture(scope="module")
def artifact(program):
    return vy.compile(program, X, 2)


@pytest.fixture
def scan_there(scan, client, monkeypatch):
    """The command on the cluster, beside a folder whose first file makes some thirty ranges."""
    monkeypatch.setattr(remote, "SIZES", Sizes(batch=3000, range=4000, lead=200))
    os.mkdir("d")
    rng = random.Random(1)
    for k, length in enumerate([90_000, 0, *range(100, 2000, 200)]):
        Path(f"d/{k}").write_bytes(random_text(rng, length))
    return lambda *words: scan("--scheduler", client.scheduler.address, *words)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def at_step(monkeypatch, step, action):
    """Act once the command has heard of so many stretches of text."""
    steps = iter(range(step, -1_000_000, -1))
    monkeypatch.setattr(progress.Progress, "advance", lambda *_: next(steps) or action())


def leftovers(client):
    def on_scheduler(dask_scheduler):
        return {*dask_scheduler.worker_plugins, *dask_scheduler.tasks}

    return client.run_on_scheduler(on_scheduler)


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def seats_of(client, name="gpu", visible=None):
    """Which of several GPUs each worker would take."""

    def seat(gpus):
        with (
            patch.object(worker, "own_device", lambda name, seat: seat()),
            patch.object(worker, "_devices", {}),
            patch.dict(os.environ, {"CUDA_VISIBLE_DEVICES": gpus}),
        ):
            return worker._device(get_worker(), name)

    pairs = zip(client.nthreads(), visible or ["0,1"] * 2, strict=True)
    return {a: client.submit(seat, gpus, workers=a, pure=False).result() for a, gpus in pairs}


@contextmanager
def other_version(client, address):
    def set_version(version):
        vy.__version__ = version

    client.run(set_version, "9.9", workers=[address])
    try:
        yield
    finally:
        client.run(set_version, vy.__version__, workers=[address])


@pytest.mark.parametrize(
    ("name", "visible", "wanted"),
    [
        ("cuda", ["0,1", "1,0"], [0, 0]),
        ("cuda", ["2,3", "2,3"], [0, 1]),
        ("webgpu", ["0,1", "1,0"], [0, 1]),
    ],
)
def test_workers_that_see_the_gpus_in_other_orders_take_their_first(
    client, artifact, name, visible, wanted
):
    client.gather(vy.cluster.map(client, artifact, [(X, 1)]))
    assert sorted(seats_of(client, name, visible).values()) == wanted


def test_results_come_in_order_and_arguments_may_be_futures(client, artifact):
    calls = [*((X[:k], k) for k in range(1, 7)), (client.submit(np.flip, X), 1)]
    results = client.gather(vy.cluster.map(client, artifact, iter(calls)))
    wanted = [*(X[:k] // k + 1 for k in range(1, 7)), X[::-1] + 1]
    assert [r.tolist() for r in results] == [w.tolist() for w in wanted]
    assert vy.cluster.map(client, artifact, []) == []


def test_a_scanner_scans(client):
    futures = vy.cluster.map(client, vy.Scanner(["aab"]), [(b"baab",), (b"",)])
    assert [found.tolist() for found in client.gather(futures)] == [[(0, 1, 4)], []]


def test_each_worker_keeps_one_copy_and_uses_one_thread_and_the_named_device(client, artifact):
    def look(held):
        from vyre.devices.cpu.executable import thread_count
        from vyre.runtime.registry import current

        held.calls = getattr(held, "calls", 0) + 1
        return held.calls, thread_count(), current()[0].name

    for address in client.nthreads():
        seen = []
        for name in None, "reference", None:
            shipped = vy.cluster.ship(client, artifact, name)
            seen.append(client.submit(shipped.apply, look, workers=address, pure=False).result())
        assert seen == [(1, 1, "cpu"), (2, 1, "reference"), (3, 1, "cpu")]


def test_programs_and_artifacts_work_in_map_blocks(client, program, artifact):
    x = da.arange(100, chunks=25, dtype=np.int32)
    for function in program, artifact, vy.cluster.ship(client, artifact):
        result = x.map_blocks(function, 3, dtype=np.int32).compute(scheduler=client)
        assert result.tolist() == [k // 3 + 1 for k in range(100)]


def test_a_numpy_program_with_loops_updates_and_structs_gives_numpys_results(client):
    def fall(bodies, settings):
        steps = 0
        while bodies["height"].max() > settings["floor"]:
            if steps % 2:
                bodies["speed"] += 1
            bodies["height"][1:] -= bodies["speed"][1:]
            bodies["height"][0] = 0
            steps += 1
        return {"steps": steps, "bodies": bodies}

    def arguments(n):
        bodies = np.zeros(n, [("height", "f8"), ("speed", "i4")])
        bodies["height"] = np.arange(n) * 10
        return bodies, {"floor": 0.5}

    program, calls = vy.program(fall), [arguments(n) for n in (2, 5)]
    shipped = vy.cluster.map(client, vy.compile(program, *arguments(3)), calls)
    direct = client.submit(lambda: program(*arguments(5)))
    for found, n in zip(client.gather([*shipped, direct]), (2, 5, 5), strict=True):
        np.testing.assert_equal(found, fall(*arguments(n)))


def test_gradients_work_shipped_and_by_themselves(client):
    @vy.custom_vjp
    def squared(x):
        return x * x

    squared.defvjp(lambda x: (x * x, x), lambda x, cotangent: (2 * x * cotangent,))

    def loss(x):
        return (squared(x) * x).sum()

    x, gradient = np.arange(6.0), vy.grad(loss)
    shipped = vy.cluster.ship(client, vy.compile(gradient, x))
    for function in gradient, shipped:
        blocks = da.from_array(x, chunks=3).map_blocks(function, dtype=float)
        assert blocks.compute(scheduler=client).tolist() == (3 * x**2).tolist()


def test_rules_run_on_workers_and_secrets_stay_there(scan_there, client, monkeypatch):
    Path("rules").write_text("[[rules]]\nid = 'token'\nregex = 'tok_([0-9]{4})'")
    Path("d/key").write_text("\n tok_1234")
    results, receive = [], jobs.Workers._result
    monkeypatch.setattr(
        jobs.Workers, "_result", lambda *a: results.append(receive(*a)) or results[-1]
    )
    assert scan_there("--rules=rules", "d") == (0, "d/key:2:2:token:REDACTED\n", "")
    assert b"REDACTED" in (sent := pickle.dumps(results)) and b"1234" not in sent
    assert scan_there("--rules=rules", "--reveal", "d/key")[1] == "d/key:2:2:token:1234\n"
    (future,) = vy.cluster.map(client, vy.secrets.Rules("rules"), [(b"tok_5678",)])
    assert [finding.secret for finding in future.result()] == ["5678"]


def test_a_workers_error_keeps_its_class_code_line_and_fix(client, artifact):
    with pytest.raises(vy.KernelFault) as here:
        artifact(X, 0)
    bad, good = vy.cluster.map(client, artifact, [(X, 0), (X, 1)])
    with pytest.raises(ZeroDivisionError, match="on the worker tcp://") as there:
        bad.result()
    for name in "code", "fix", "line":
        assert getattr(there.value, name) == getattr(here.value, name)
    assert good.result().tolist() == (X + 1).tolist()


def test_a_program_writes_only_to_its_own_copies(client):
    def double(x):
        x *= 2

    with pytest.raises(vy.ArgumentError, match="returns nothing"):
        vy.cluster.map(client, vy.compile(vy.program(double), X), [(X,)])
    doubled = vy.compile(vy.program(lambda batch, y: double(batch["x"]) or y), {"x": X}, X + 1)
    address = min(client.nthreads())
    held, shipped = client.submit(np.copy, X, workers=address), vy.cluster.ship(client, doubled)
    for _ in range(2):
        result = client.submit(
            lambda x: shipped({"x": x}, x), held, workers=address, pure=False
        ).result()
        assert result.tolist() == [0, 2, 4, 6, 8, 10]


def test_mistakes_are_refused_before_anything_is_submitted(client, program, artifact):
    resident = vy.device("cpu").array(X)
    for what, calls in (program, []), (artifact, [X]), (artifact, [(resident, 1)]):
        with pytest.raises(vy.ArgumentError):
            vy.cluster.map(client, what, calls)
    with pytest.raises(vy.DeviceError, match=r"no device cpu:1.*\n.*on the worker"):
        vy.cluster.map(client, artifact, [(X, 1)], device="cpu:1")
    with pytest.raises(vy.DeviceError, match="VY1205"):
        vy.cluster.ship(client, artifact)(X, 1)


def test_another_version_is_refused_at_once_or_by_its_first_task(client, artifact):
    shipped, address = vy.cluster.ship(client, artifact), min(client.nthreads())
    with other_version(client, address):
        with pytest.raises(vy.DeviceError, match=f"{address} has vyre 9.9.*VY1204"):
            vy.cluster.map(client, vy.Scanner(["x"]), [(b"x",)])
        with pytest.raises(vy.DeviceError, match="VY1204"):
            client.submit(shipped, X, 1, workers=address, pure=False).result()


def test_what_a_client_shipped_leaves_with_it_and_spares_other_clients(client, artifact):
    ours = vy.cluster.ship(client, artifact)
    with Client(client.scheduler.address, set_as_default=False) as other:
        theirs = vy.cluster.ship(other, artifact)
        assert any(other.id in name for name in leftovers(client))
    until(lambda: other.id not in str(client.run(lambda dask_worker: list(dask_worker.plugins))))
    assert client.submit(ours, X, 1).result()[-1] == 6
    with pytest.raises(vy.DeviceError, match="VY1205"):
        client.submit(theirs, X, 1).result()


def test_the_command_reports_a_missing_device(scan_there):
    status, output, errors = scan_there("--device", "cpv", "x", "d")
    assert (status, output, errors.count("\n")) == (2, "", 3) and "VY0601" in errors


def test_the_command_reports_a_cluster_with_no_workers(scan_there, client, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.1)
    monkeypatch.setattr(Client, "nthreads", lambda _: {})
    never = client.submit(int, resources={"absent": 1}, pure=False)
    monkeypatch.setattr(jobs.Workers, "_submit", lambda *_: never)
    assert "has no workers [VY1203]" in scan_there("x", "d")[2]


def test_the_command_reports_a_lost_scheduler(scan_there, monkeypatch):
    made, connect = [], jobs.open_client
    monkeypatch.setattr(jobs, "open_client", lambda to: made.append(connect(to)) or made[0])
    at_step(monkeypatch, 3, lambda: made[0].close())
    status, _, errors = scan_there(*PATTERNS, "d")
    assert status == 2 and "was lost [VY1202]" in errors


def test_the_command_needs_no_current_folder_for_absolute_paths(scan_there, tmp_path):
    (tmp_path / "f").write_text("x")
    os.mkdir("gone")
    os.chdir("gone")
    os.rmdir("../gone")
    assert scan_there("x", tmp_path / "f") == (0, f"{tmp_path}/f:1:1:x\n", "")


def test_connect_explains_the_clusters_failures_and_no_others(client, monkeypatch):
    address = client.scheduler.address
    with pytest.raises(KeyError), vy.cluster.connect(address):
        raise KeyError
    with pytest.raises(vy.DeviceError, match="was lost"), vy.cluster.connect(address) as other:
        other.close()
        other.submit(int).result()
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0)
    monkeypatch.setattr(Client, "nthreads", lambda _: {})
    with pytest.raises(vy.DeviceError, match="no workers"), vy.cluster.connect(address):
        pass


def test_near_duplicates_prints_what_one_machine_does(client, tmp_path, monkeypatch, capsys):
    example = scripts.load("near_duplicates")
    monkeypatch.setattr(example, "PIECE", 100)
    monkeypatch.setattr(example, "BATCH", 2000)  # So that files span batches, and those queue.
    for k in range(8):
        (tmp_path / str(k)).write_bytes(random.Random(k % 5).randbytes(500 + k))
    run, before = scripts.runner(example, monkeypatch, capsys), tasks_done(client)
    groups = "".join(f"{tmp_path}/{k}\n{tmp_path}/{k + 5}\n\n" for k in range(3))
    output = run(tmp_path, "--scheduler", client.scheduler.address)
    assert output == run(tmp_path) == f"{groups}3 groups among 8 files\n"
    assert sum(tasks_done(client).values()) >= sum(before.values()) + 10


def test_ctrl_c_leaves_nothing_on_the_cluster(scan_there, client, monkeypatch):
    before = leftovers(client)
    at_step(monkeypatch, 3, lambda: signal.raise_signal(signal.SIGINT))
    status, _, errors = scan_there(*PATTERNS, "d")
    assert (status, errors) == (130, "")
    until(lambda: leftovers(client) <= before)


def test_a_killed_worker_loses_nothing_and_its_successor_takes_work(
    scan, scan_there, client, artifact, monkeypatch
):
    futures = vy.cluster.map(client, artifact, [(X, k) for k in range(1, 21)])
    client.gather(futures)
    wanted, processes, seats = scan(*PATTERNS, "d"), client.run(os.getpid), seats_of(client)
    victim = client.who_has(futures)[futures[0].key][0]

    def running(dask_scheduler):
        return {state.address for state in dask_scheduler.running}

    def kill():
        os.kill(processes[victim], signal.SIGKILL)
        # A worker is listed while it is still loading its plug-ins, and gets no task until then.
        until(lambda: client.run_on_scheduler(running) - processes.keys())

    at_step(monkeypatch, 3, kill)
    assert scan_there(*PATTERNS, "d") == wanted and wanted[1].count("\n") > 1000
    results = [result.tolist() for result in client.gather(futures)]
    assert results == [(X // k + 1).tolist() for k in range(1, 21)]
    (successor,) = client.nthreads().keys() - processes.keys()
    assert tasks_done(client)[successor] > 0
    assert sorted(seats.values()) == [0, 1] and seats_of(client)[successor] == seats[victim]
