"""However a server ends, each of its jobs ends too, and nothing is left running."""

import gc
import os
import signal
import subprocess
import sys
import threading
import warnings
import weakref
from pathlib import Path

import pytest
from serving.served import PATIENCE, PROGRAMS, held, ints, until

import vyre as vy


def endless(server, count=5):
    return [server.submit("hold", ints(0, 0, 0)) for _ in range(count)]


def codes(futures):
    return {future.exception(0).code for future in futures}


def test_a_closed_server_leaves_nothing_behind():
    gc.collect()
    before = threading.active_count(), len(os.listdir("/dev/fd"))
    with vy.serve(PROGRAMS) as server:
        futures = [server.submit("take_turn", clock := ints(k)) for k in range(50)]
        kept = weakref.ref(clock)
    server.close()
    with pytest.raises(RuntimeError, match=r"closed \[VY0606\]"):
        server.submit("take_turn", clock)
    assert [future.result(0) for future in futures] == list(range(1, 51))
    del clock
    assert kept() is None
    del server, futures
    gc.collect()
    assert (threading.active_count(), len(os.listdir("/dev/fd"))) == before


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_an_idle_server_sleeps():
    def switches():
        names = (f"/proc/self/task/{thread.native_id}/status" for thread in threads)
        lines = (line for name in names for line in Path(name).read_text().splitlines())
        return [line for line in lines if "ctxt_switches" in line or line.startswith("State")]

    def is_still():
        before = switches()
        threading.Event().wait(0.2)
        return before == switches() and "State:\tR (running)" not in before

    with vy.serve(PROGRAMS) as server:
        threads = [thread for thread in threading.enumerate() if thread.name.startswith("vyre-")]
        for k in range(2):
            assert server.submit("take_turn", ints(k)).result(PATIENCE) == k + 1
            until(is_still)
        assert len(threads) > 1


@pytest.mark.parametrize("waiting_in", ["result", "submit", "map", "close", "nothing"])
def test_ctrl_c_fails_what_is_pending(waiting_in):
    with pytest.raises(KeyboardInterrupt), vy.serve(PROGRAMS, capacity=6) as server:
        futures = endless(server)
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        {
            "result": futures[-1].result,
            "submit": lambda: endless(server),
            "map": lambda: server.map("hold", [(ints(0, 0, 0),)]),
            "close": lambda: None,
            "nothing": threading.Event().wait,
        }[waiting_in]()
    assert codes(futures) == {"VY0605"}


def test_a_timeout_ends_the_wait_of_a_closing_server():
    futures = endless(server := vy.serve(PROGRAMS))
    with pytest.raises(TimeoutError), vy.timeout(0.02):
        server.close()
    assert codes(futures) == {"VY0605"}


def test_the_child_of_a_fork_fails_its_copies_and_can_serve_by_itself(monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", "2")
    with vy.serve(PROGRAMS) as server, held(server) as watched, held(server) as unwatched:
        assert not watched.done()
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if not child:
            is_right = False
            try:
                with pytest.raises(vy.DeviceError):
                    server.submit("take_turn", ints(0))
                server.close()
                with vy.serve(PROGRAMS) as own:
                    turn = own.submit("take_turn", ints(1)).result(PATIENCE)
                is_right = turn == 2 and codes([watched, unwatched]) == {"VY0606"}
            finally:
                os._exit(not is_right)
        assert os.waitpid(child, 0)[1] == 0
    assert watched.result() is unwatched.result() is None


def test_an_exit_fails_what_is_pending():
    code = """
import vyre as vy
from serving.served import PROGRAMS, ints
server = vy.serve(PROGRAMS)
for _ in range(5):
    server.submit("hold", ints(0, 0, 0)).add_done_callback(lambda f: print(f.exception().code))
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=environment, capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"VY0605\n" * 5, b"")
