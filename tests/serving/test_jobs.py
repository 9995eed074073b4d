"""A job gives what a direct call gives, and what goes wrong with one reaches no other."""

import asyncio
import concurrent.futures
import contextlib
import ctypes
import sys
import threading
import time
import traceback

import numpy as np
import pytest
from serving.served import (
    PATIENCE,
    PROGRAMS,
    TABLE,
    WEIGHTS,
    bits,
    held,
    ints,
    positives,
    score,
    take_turn,
    until,
)
from serving.stress import stress

import vyre as vy
from vyre.devices.webgpu.downloads import Reader


def rows(count):
    return np.random.default_rng(count).standard_normal((count, 40), np.float32)


@pytest.fixture
def server(monkeypatch):
    """With one worker, so that the order of jobs can be seen."""
    monkeypatch.setenv("VYRE_NUM_THREADS", "1")
    with vy.serve(PROGRAMS, capacity=128) as opened:
        yield opened


def test_results_have_the_bits_of_direct_calls_and_errors_stay_with_their_jobs(device):
    calls = [(rows(count), scale) for count in (2, 5, 70) for scale in (0.5, 3.0)]
    runs = ints(0)
    with vy.serve(PROGRAMS, capacity=4) as server:
        faulty = server.submit("look_up", TABLE, ints(1, 12), ints(0))
        wrong = server.submit("score", rows(2))
        futures = [server.submit("score", *args) for args in calls]
        sound = server.submit("look_up", TABLE, ints(3, 2), runs)
        mapped = server.map("score", calls)
        server.map("look_up", [(TABLE, ints(1), shared := ints(0))] * 5)
    assert shared == 5
    assert runs == 1  # Leaving the block has finished it, though nothing has asked.
    expected = [bits(score(*args)) for args in calls]
    assert [bits(future.result()) for future in futures] == list(map(bits, mapped)) == expected
    np.testing.assert_allclose(mapped[0]["total"], np.tanh(rows(2) @ WEIGHTS).sum() / 2, 1e-4)
    assert sound.result().tolist() == [9, 4]
    assert (faulty.exception().index, faulty.exception().length) == (12, 10)
    assert isinstance(wrong.exception(), vy.ArgumentError)
    stats = server.stats
    assert (stats.submitted, stats.completed, stats.failed, stats.queue_depth) == (20, 18, 2, 0)
    assert 0 < stats.p50 <= stats.p90 <= stats.p99


def test_any_size_layout_and_kind_of_argument_is_served(server):
    x = np.random.default_rng(0).standard_normal(1 << 20, np.float32)
    for given in x[:0], x[:1], x[:9], x[:1000], x, x[:50:3], vy.device("cpu").array(x[:9]):
        for _ in range(2):  # The second takes a shortcut.
            result = server.submit("positives", given).result()
            assert bits(result) == bits(positives(given))
            assert np.asarray(result).tolist() == [v for v in np.asarray(given).tolist() if v > 0]


def test_artifacts_and_scanners_are_served():
    artifact = vy.compile(positives, np.ones(3, np.float32))
    with vy.serve({"artifact": artifact, "scan": vy.Scanner(["a+b"])}) as server:
        found = server.map("artifact", [(np.float32([-1, k]),) for k in (1, 2, -3)])
        texts = [b"caab ab", b"", b"ab" * 3000, bytearray(b"ab")]
        scans = server.map("scan", [(text,) for text in texts])
        assert isinstance(server.submit("scan", 5).exception(), vy.ArgumentError)
    assert [each.tolist() for each in found] == [[1], [2], []]
    assert scans[0].tolist() == [(0, 1, 4), (0, 5, 7)] and list(map(len, scans)) == [2, 0, 3000, 1]


def test_workers_need_no_gil(server):
    clock, args = ints(0), (rows(300), 1.0)
    server.map("take_turn", [(ints(0),)] * 2)
    server.map("score", [args] * 2)
    with held(server):
        for _ in range(20):
            server.submit("score", *args)
            server.submit("take_turn", clock)
    nap, end = ctypes.PyDLL(None).usleep, time.monotonic() + PATIENCE
    usual = sys.getswitchinterval()
    sys.setswitchinterval(10 * PATIENCE)  # Nothing below lets go of the GIL.
    try:
        while clock[0] < 20 and time.monotonic() < end:
            nap(1000)
        assert clock[0] == 20
    finally:
        sys.setswitchinterval(usual)


def test_higher_priorities_go_first_and_lower_ones_do_not_starve(server):
    clock, priorities = ints(0), [0, 5, -3, 5, 1000, 0, np.int8(2)]
    with held(server):
        futures = [server.submit("take_turn", clock, priority=p) for p in priorities]
    assert [future.result() for future in futures] == [5, 2, 7, 3, 1, 6, 4]
    clock[0] = 0
    with held(server):
        low = server.submit("take_turn", clock, priority=-1)
        high = [server.submit("take_turn", clock, priority=k) for k in range(100)]
    assert low.result() == 33
    assert sorted(future.result() for future in [low, *high]) == list(range(1, 102))


def test_a_full_ring_makes_submit_wait(server):
    clock, futures = ints(0), []

    def flood():
        futures.extend(server.submit("take_turn", clock) for _ in range(200))

    with held(server) as holding:
        (thread := threading.Thread(target=flood)).start()
        until(lambda: len(futures) == 127)
        with pytest.raises(TimeoutError), vy.timeout(0.05):
            server.submit("take_turn", clock)
        assert (len(futures), server.stats.queue_depth, server.stats.running) == (127, 127, 1)
        assert holding.running() and not futures[0].running()
    thread.join()
    assert [future.result() for future in futures] == list(range(1, 201))


def test_a_waiting_job_can_be_cancelled_or_time_out(server):
    clock, told = ints(0), []
    with held(server) as holding:
        cancelled, late, kept = (
            server.submit("take_turn", clock, timeout=t) for t in (9e9, 0.01, None)
        )
        cancelled.add_done_callback(told.append)
        assert cancelled.cancel() and cancelled.cancel() and not holding.cancel()
        assert isinstance(late.exception(), vy.LimitError) and "0.01 s" in str(late.exception())
        with pytest.raises(TimeoutError):
            kept.result(0.01)
        assert concurrent.futures.wait([cancelled, late, kept], 0).not_done == {kept}
    assert kept.result() == clock[0] == 1 and told == [cancelled]
    with pytest.raises(concurrent.futures.CancelledError):
        cancelled.result()
    assert (server.stats.cancelled, server.stats.timed_out) == (1, 1)


def test_a_running_job_times_out(host_device):
    with vy.serve(PROGRAMS) as server:
        endless = server.submit("hold", ints(0, 0, 0), timeout=0.02)
        with vy.timeout(0.02):
            inherited = server.submit("hold", ints(0, 0, 0))
        assert server.submit("take_turn", ints(4)).result() == 5
    assert all(isinstance(each.exception(), TimeoutError) for each in (endless, inherited))


def test_map_raises_the_first_error_and_stops_the_rest(server):
    with pytest.raises(vy.ArgumentError):
        server.map("hold", [(ints(0, 0, 0),), 5])
    with pytest.raises(IndexError, match="index 11"):
        server.map("look_up", ((TABLE, ints(k), ints(0)) for k in (1, 11, 12, *[1] * 500)))
    assert server.stats.queue_depth == server.stats.running == 0


def test_futures_work_with_asyncio_and_callbacks_may_submit(server):
    async def gathered():
        futures = (server.submit("take_turn", ints(k)) for k in range(300))
        return await asyncio.gather(*map(asyncio.wrap_future, futures))

    assert asyncio.run(gathered()) == list(range(1, 301))
    again = concurrent.futures.Future()
    with held(server) as holding:
        holding.add_done_callback(
            lambda _: again.set_result(
                server.submit("hold", ints(0, 0, 0), timeout=0.06).exception()
            )
        )
    assert isinstance(again.result(PATIENCE), TimeoutError)


def test_callbacks_that_wait_for_room_do_not_nest(server):
    gate, depths = threading.Event(), []

    def flood(_):
        gate.wait(PATIENCE)
        depths.append(len(traceback.extract_stack()))
        with contextlib.suppress(TimeoutError), vy.timeout(0.002):
            while True:
                server.submit("hold", holding)

    holding = ints(0, 0, 0)
    with held(server):
        for _ in range(20):
            server.submit("take_turn", ints(0)).add_done_callback(flood)
    try:
        until(lambda: server.stats.completed == 21)
        gate.set()
        until(lambda: len(depths) == 20)
    finally:
        holding[0] = 1
    assert len(set(depths)) == 1


def test_each_callback_may_submit_the_next_job(server):
    clock = ints(0)

    def go_on(_):
        if clock[0] < 1000:
            (future := server.submit("take_turn", clock)).result()
            future.add_done_callback(go_on)

    go_on(None)
    until(lambda: clock[0] == 1000)


def test_results_do_not_pile_up_behind_a_slow_callback(server):
    stuck, gate, told = threading.Event(), threading.Event(), []
    with held(server) as holding:
        holding.add_done_callback(lambda _: (stuck.set(), gate.wait(PATIENCE)))
    assert stuck.wait(PATIENCE)
    for _ in range(10):
        with held(server):
            futures = [server.submit("take_turn", ints(0)) for _ in range(60)]
            for future in futures:
                future.add_done_callback(told.append)
        until(lambda: server.stats.queue_depth == 0)
    count = len(told)
    gate.set()
    server.close()
    assert count >= 600 - 2 * 128 and len(told) == len(set(told)) == 600


def test_jobs_that_change_a_programs_state_take_turns(device, monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", "2")

    class Account:
        def __init__(self):
            self.balance, self.turns = ints(0), ints(0)

        @vy.program
        def pay(self, amount):
            self.balance = self.balance + amount
            return self.balance

    account, log = Account(), []
    served = {
        "pay": account.pay,
        "pay too": vy.program(lambda amount: account.pay(amount)),
        "count": vy.program(lambda: take_turn(account.turns)),
        "note": vy.program(lambda log, amount: log.append(amount + amount)),
    }
    with vy.serve(served) as server:
        paid = [server.submit(name, ints(3)) for name in ["pay", "pay too"] * 4]
        assert server.map("count", [()] * 8) == list(range(1, 9))
        server.map("note", [(log, ints(k)) for k in range(3)])
    assert [future.result()[0] for future in paid] == list(range(3, 25, 3))
    assert (account.balance[0], account.turns[0], [x[0] for x in log]) == (24, 8, [0, 2, 4])


def test_map_waits_for_a_job_that_writes_inside_an_argument():
    def calls():
        for k in range(5):
            yield (state,)
            assert state["clock"][0] >= k

    state = {"clock": ints(0)}
    with vy.serve({"tick": vy.program(lambda state: take_turn(state["clock"]))}) as own:
        assert own.map("tick", calls()) == [1, 2, 3, 4, 5]


def test_mistakes_are_explained(server):
    for mistake, message in [
        (lambda: vy.serve([score]), "takes a dict"),
        (lambda: vy.serve({"f": len}), "not a program"),
        (lambda: vy.serve(PROGRAMS, capacity=0), "capacity cannot be 0"),
        (lambda: server.submit("scor"), "did you mean score"),
        (lambda: server.submit("score", priority=0.5), "priority cannot be"),
        (lambda: server.submit("score", timeout=-1), "timeout cannot be"),
        (
            lambda: server.submit("positives", vy.device("reference").zeros(3)).result(),
            "runs on cpu",
        ),
    ]:
        with pytest.raises(vy.ArgumentError, match=message):
            mistake()


def test_no_job_is_lost_or_run_twice():
    assert set(stress(8000)) >= {"completed", "failed", "timed_out"}


def test_jobs_on_webgpu_share_a_wait_but_not_a_fault(webgpu, monkeypatch):
    waits, deliver, go = [], Reader.deliver, threading.Event()

    def counted(reader):
        waits.append(go.wait(PATIENCE))
        deliver(reader)

    def served(keys):
        waits.clear(), go.clear()
        futures = [server.submit("pick", TABLE, ints(key)) for key in keys]
        go.set()
        return [f.exception().index if f.exception() else int(f.result()[0]) for f in futures]

    with vy.serve({"pick": vy.program(lambda table, keys: table[keys])}) as server:
        server.submit("pick", TABLE, ints(0)).result()
        monkeypatch.setattr(Reader, "deliver", counted)
        assert served(range(10)) == TABLE.tolist() and len(waits) <= 4
        assert served([1, 2, 3, 77, 5]) == [1, 4, 9, 77, 25]
