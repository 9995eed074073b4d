"""On CUDA, one kernel takes the jobs while the host submits them."""

import gc

import numpy as np
import pytest
from devices.cuda import stand_in, wiring
from serving.served import PATIENCE, PROGRAMS, TABLE, bits, hold, ints, until

import vyre as vy
from vyre import In, Out, i32
from vyre.devices.cuda import resident

LONG = 10**12


@vy.kernel(workgroup=48)
def reverse_groups(keys: In[i32], table: In[i32], out: Out[i32]):
    held, i, lane = vy.shared(i32, 48), vy.global_id(), vy.local_id()
    held[lane] = table[keys[i]]
    vy.barrier()
    out[i] = held[47 - lane]


@vy.program
def mixed(keys, table):
    """A workgroup, a constant, a loop that depends on data, and a result whose length does."""
    out = vy.empty_like(keys)
    reverse_groups[len(keys)](keys, table, out)
    out += np.array([1, 2, 3], np.int32)[keys % 3]
    while out[0] < 100:
        out = out * 2
    return out[out % 3 == 0]


def by_numpy(keys):
    out = TABLE[keys].reshape(-1, 48)[:, ::-1].ravel() + 1 + keys % 3
    while out[0] < 100:
        out = out * 2
    return out[out % 3 == 0]


def keys_of(groups):
    return np.random.default_rng(groups).integers(0, 10, 48 * groups, np.int32)


@pytest.fixture
def staying(monkeypatch):
    """The kernel leaves only when it is told to."""
    if not wiring.real_gpu():
        monkeypatch.setattr(resident, "SLICE_NANOSECONDS", LONG)
    monkeypatch.setattr(resident, "IDLE_NANOSECONDS", LONG)


def test_one_launch_serves_jobs_of_many_sizes_as_they_come(cuda, staying):
    table = cuda.array(TABLE)
    mixed(keys_of(1), table).numpy()
    with vy.serve({"mixed": mixed}) as server:
        server.submit("mixed", keys_of(1), TABLE).result(PATIENCE)
        before = cuda.stats
        for groups in 2, 1, 7, 3:
            result = server.submit("mixed", keys := keys_of(groups), TABLE).result(PATIENCE)
            assert bits(result) == bits(by_numpy(keys))
        assert cuda.stats.uploads == before.uploads
        result = server.submit("mixed", keys, table).result(PATIENCE)
        assert result.device is cuda and bits(result.numpy()) == bits(by_numpy(keys))
        assert wiring.real_gpu() or cuda.stats.launches == before.launches

        keys[50] = 10  # One invocation of a workgroup faults, and another job is too large.
        calls = keys, keys_of(1), keys_of(resident.PAYLOAD_BYTES // 192 + 1)
        faulty, *sound = (server.submit("mixed", each, TABLE) for each in calls)
        assert faulty.exception(PATIENCE).index == 10
        assert [bits(each.result()) for each in sound] == [bits(by_numpy(k)) for k in calls[1:]]
    assert (server.stats.submitted, server.stats.failed) == (9, 1)


def test_the_kernel_leaves_when_idle_and_a_long_job_becomes_a_call(cuda, monkeypatch):
    monkeypatch.setattr(resident, "SLICE_NANOSECONDS", 2_000_000)
    hold(ints(1, 0, 0))
    if not wiring.real_gpu():
        stand_in.configure("background", 1)
    try:
        with vy.serve(PROGRAMS) as server:
            kernel = server._collector.resident
            for _ in range(2):
                launches = cuda.stats.launches
                assert server.submit("hold", gate := ints(1, 0, 0)).result(PATIENCE) is None
                assert gate.tolist() == [1, 1, 0] and cuda.stats.launches > launches
                until(lambda: kernel._ended[0] == kernel._launches)
            endless = server.submit("hold", ints(0, 0, 0), timeout=1)
            assert isinstance(endless.exception(PATIENCE), TimeoutError)
            assert server.submit("hold", ints(1, 0, 0)).result(PATIENCE) is None
    finally:
        if not wiring.real_gpu():
            stand_in.configure("background", 0)


@stand_in.isolated
def test_a_lost_device_fails_what_is_pending_and_a_closed_server_frees_all():
    with vy.device("cuda"):
        hold(ints(1, 0, 0))
        before = stand_in.live()
        with vy.serve(PROGRAMS) as server:
            server.submit("hold", ints(1, 0, 0)).result(PATIENCE)
        gc.collect()
        assert stand_in.live() == before

        with vy.serve(PROGRAMS, capacity=4) as server:
            server.submit("hold", ints(1, 0, 0)).result(PATIENCE)
            until(lambda: stand_in.count("kernels run") == 3)
            stand_in.lose(0, stand_in.ILLEGAL_ADDRESS)
            futures = [server.submit("hold", ints(1, 0, 0)) for _ in range(9)]
    assert {future.exception(0).code for future in futures} == {"VY0604"}
