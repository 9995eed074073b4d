"""A warm `vyre scan` is quick because of what it leaves out."""

import signal
import subprocess
import sys

PROGRAM = """
import sys
from vyre.cli.main import main
from vyre.scanner import engine_cache
if sys.argv.pop(1) == "warm":
    del engine_cache.Engine
status = main()
print(*sys.modules, file=sys.stderr)
sys.exit(status)
"""
UNWANTED = (
    *("vyre.frontend.lower", "vyre.frontend.context", "vyre.frontend.mathlib"),
    *("vyre.passes.pipeline", "vyre.lower.pipeline", "vyre.optimiser", "vyre.trace.tracing"),
    *("vyre.devices.cpu.codegen", "vyre.devices.cpu.native.translator"),
    *("vyre.devices.cuda", "vyre.devices.webgpu", "vyre.devices.reference"),
    *("vyre.cli.conform", "vyre.cli.devices", "vyre.cli.graph", "vyre.cli.inspect"),
    *("vyre.cluster", "vyre.scanner.filter.folding", "vyre.scanner.filter.repetitive"),
    *("vyre.scanner.filter.factors", "vyre.scanner.filter.grams", "vyre.scanner.filter.tiers"),
    *("numpy.ma.", "importlib.metadata", "fractions", "difflib"),
)


def test_a_warm_scan_loads_no_compiler_and_builds_no_tables(data, tmp_path):
    (tmp_path / "f").write_bytes(b"id = AKIAIOSFODNN7EXAMPLQ\n")
    patterns = data / "text" / "secret-patterns.txt"
    for state in ("cold", "warm"):
        command = [sys.executable, "-c", PROGRAM, state, "scan", "-f", patterns, "f"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert done.stdout == "f:1:6:AKIAIOSFODNN7EXAMPLQ\n"
    loaded = done.stderr.split()
    assert "vyre.scanner.exact" in loaded
    assert [name for name in loaded if name.startswith(UNWANTED)] == []


INTERRUPTED = """
import signal, sys
from _vyre_command import main
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda _, args: args[:1] == ("numpy",) and signal.raise_signal(signal.SIGINT))
main()
"""


def test_ctrl_c_during_the_imports_prints_nothing():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, "devices"], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGINT, b"", b"")
