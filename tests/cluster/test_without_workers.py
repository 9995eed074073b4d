import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

import vyre as vy
from vyre.cluster import connection, worker
from vyre.runtime import registry


def test_an_unreachable_scheduler_is_one_message(scan, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
    status, output, errors = scan("--scheduler", address, "x", ".")
    first, fix = errors.splitlines()
    assert (status, output, fix[:4]) == (2, "", "Fix:")
    assert first == f"vyre: cannot reach a Dask scheduler at {address!r}: nothing answered [VY1202]"
    with pytest.raises(vy.DeviceError, match="nothing answered"), vy.cluster.connect(address):
        pass


def test_an_empty_address_starts_no_cluster(scan, monkeypatch):
    monkeypatch.setattr(connection, "Client", lambda *_, **__: pytest.fail("it made a client"))
    assert "not a network address [VY1202]" in scan("--scheduler=", "x", ".")[2]


def test_without_dask_the_message_names_the_extra(tmp_path):
    code = (
        "import sys; sys.modules['distributed'] = None; from vyre.cli.main import main;"
        "import inspect, vyre; inspect.getmembers(vyre);"
        "sys.exit(main(['scan', '--scheduler=', 'x', '.']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=tmp_path)
    assert done.returncode == 2 and b"VY1201" in done.stderr and b".[cluster]" in done.stderr


def test_map_needs_a_client():
    with pytest.raises(vy.ArgumentError, match="not a Dask client"):
        vy.cluster.map("an address", vy.Scanner(["x"]), [])


@pytest.mark.parametrize(
    ("name", "emulated", "wanted"),
    [
        ("gpu", [], ["gpu:0", "gpu:1", "gpu:2", "gpu:0"]),
        ("gpu:2", [], ["gpu:2"] * 4),
        ("gpu", ["gpu:2"], ["gpu:0", "gpu:1", "gpu", "gpu:0"]),
    ],
)
def test_workers_on_one_machine_take_a_gpu_each(monkeypatch, name, emulated, wanted):
    def device(name):
        capabilities = SimpleNamespace(is_emulated=name in emulated)
        return SimpleNamespace(name=name, capabilities=capabilities)

    monkeypatch.setattr(registry, "count_of", lambda kind: 3)
    monkeypatch.setattr(registry, "device", device)
    assert [worker.own_device(name, lambda k=k: k).name for k in range(4)] == wanted
