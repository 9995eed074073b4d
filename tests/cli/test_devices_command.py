import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import vyre as vy
from vyre.backend import Capabilities
from vyre.cli import devices
from vyre.cli.main import COMMANDS, main
from vyre.runtime import registry
from vyre.runtime.device import Device


@pytest.fixture
def command(capsys):
    def run(*arguments):
        try:
            status = main(arguments)
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def machine(monkeypatch):
    """A machine with one limited device and one that is missing."""
    has = Capabilities(
        "a small\x1b[2J chip",
        types=frozenset("bool i8 i16 i32 i64 u8 u16 u32 u64 f32".split()),
        atomic_types=frozenset("bool i8 i16 i32 i64 u8 u16 u32 u64".split()),
        missing_operations=frozenset(["print"]),
        shared_bytes=16384,
        local_bytes=1000,
        max_workgroup=256,
    )
    findings = [
        registry.Finding(
            "chip", Device("chip", type("Chip", (), {"capabilities": has, "interop": None})())
        ),
        registry.Finding("absent", vy.DeviceError("VY0601", "it has no driver", "install one.")),
    ]
    monkeypatch.setattr(registry, "survey", lambda: findings)


@pytest.mark.usefixtures("machine")
def test_each_device_has_its_limits_or_its_reason(command):
    listing = """\
chip    a small\\x1b[2J chip
        workgroups of up to 256, 16 KiB of shared memory, 1,000 bytes of local memory
        does not support f64, atomics on f32, print
absent  unavailable: it has no driver [VY0601]
        Fix: install one.
"""
    assert command("devices") == (0, listing, "")


@pytest.mark.usefixtures("machine")
def test_json_has_the_same_facts(command):
    chip, absent = json.loads(command("devices", "--json")[1])
    assert chip.items() >= {"name": "chip", "usable": True, "shared_bytes": 16384}.items()
    assert chip["missing_operations"] == ["print"]
    why = {"code": "VY0601", "reason": "it has no driver", "fix": "install one."}
    assert absent == {"name": "absent", "usable": False, **why}


def test_usable_devices_come_first_and_best_first(command):
    records, usable = json.loads(command("devices", "--json")[1]), vy.devices()
    assert [record["name"] for record in records[: len(usable)]] == [d.name for d in usable]
    assert not any(record["usable"] for record in records[len(usable) :])
    assert {"cpu", "cuda", "reference"} <= {record["name"] for record in records}


def test_one_device_can_be_chosen(command):
    status, out, _ = command("devices", "--device", "reference:0")
    assert (status, out.split()[0], out.count("\n")) == (0, "reference", 2)
    assert "used only when named" in out


def test_help_and_version(command):
    assert command("--version") == (0, f"vyre {vy.__version__}\n", "")
    status, out, _ = command("--help")
    assert status == 0 and all(name in out for name in COMMANDS)
    status, out, _ = command("devices", "--help")
    assert status == 0 and "--json" in out


@pytest.mark.parametrize(
    ("arguments", "said", "lines"),
    [
        ([], "choose a command from: conform, devices", 1),
        (["devcies"], "invalid choice", 1),
        (["devices", "--jsno\x1b\n"], "unrecognized arguments: --jsno\\x1b\\n", 1),
        (["devices", "--device"], "see vyre devices --help", 1),
        (["devices", "--json", "--device", "cdua"], "Fix: did you mean cuda?", 2),
    ],
)
def test_a_mistake_is_one_message(command, arguments, said, lines):
    status, out, err = command(*arguments)
    assert (status, out, err.count("\n")) == (2, "", lines)
    assert said in err


@pytest.mark.parametrize(
    ("error", "expected"),
    [(KeyboardInterrupt(), (130, "", "")), (OSError("no room"), (2, "", "vyre: no room\n"))],
)
def test_an_interruption_or_a_system_error_has_no_traceback(command, monkeypatch, error, expected):
    def fail(options):
        raise error

    monkeypatch.setattr(devices, "run", fail)
    assert command("devices") == expected


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_ends_quietly(unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            [sys.executable, "-m", "vyre", "devices", "--device", "cpu"],
            stdout=pipe,
            stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        )
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_console_script_runs_the_command(monkeypatch, capsys):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    script = EntryPoint("vyre", project["scripts"]["vyre"], "console_scripts").load()
    monkeypatch.setattr(sys, "argv", ["vyre", "devices", "--device", "cpu"])
    assert script() == 0 and "cpu" in capsys.readouterr().out
