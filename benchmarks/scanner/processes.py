"""What the scanner costs a new process: compiling, a long stream's memory, and a short command."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import vyre as vy
from benchmarks.probes import in_new_process, seconds
from benchmarks.rows import Row, limited, memory
from benchmarks.scanner import workloads
from benchmarks.suite import Run, WrongResult

_STREAM_BYTES = 10**10
_STARTS, _START_TARGET = 10, 0.25
_TOKEN = b"ghp_" + b"0123456789abcdefghijklmnopqrstuvwxyz"
_FILLER = b"Nothing on this line is a secret.\n" * 60


def _stream_peak(size: int) -> float:
    scanner = vy.Scanner(workloads.secret_patterns())
    chunk = b"".join(path.read_bytes() for path in workloads.standard_library()[::20])
    scanner.scan_chunks(repeat(chunk, size // len(chunk) + 1))
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage would count the parent's peak too.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def _compile_seconds() -> float:
    with TemporaryDirectory() as empty:  # The suite's cache holds their tables by now.
        os.environ["VYRE_CACHE_DIR"] = empty
        return seconds(lambda: vy.Scanner(workloads.secret_patterns()))


def _startup(title: str, patterns: list[str], run: Run) -> Row:
    output_of = partial(subprocess.run, stdout=subprocess.PIPE, check=True)
    with TemporaryDirectory() as folder:
        path = Path(folder, "small.txt")
        path.write_bytes(_FILLER + _TOKEN + b"\n" + _FILLER)
        command = Path(sysconfig.get_path("scripts"), "vyre")
        scan = partial(output_of, [command, "scan", *patterns, path])
        if not scan().stdout.endswith(b":61:1:" + _TOKEN + b"\n"):
            raise WrongResult(f"vyre scan missed the planted token, with {title}")
        bare = partial(output_of, [sys.executable, "-c", "import numpy"])
        runs = [(seconds(scan), seconds(bare)) for _ in run.repeats(_STARTS)]
    ours, numpy = map(min, zip(*runs, strict=True))
    return limited(f"`vyre scan` over `import numpy`: {title}", ours - numpy, _START_TARGET)


def rows(run: Run) -> Iterator[Row]:
    if "compile" in run.names:
        yield limited("Compiling the secrets", in_new_process(_compile_seconds), 3)
    if "stream" in run.names:
        size = 1 if run.quick else _STREAM_BYTES
        peak = in_new_process(_stream_peak, size)
        yield limited(f"Peak memory: secrets, {size / 1e9:.0f} GB stream", peak, 500e6, memory)
    if "startup" in run.names:
        yield _startup("a literal", ["-F", "-e", _TOKEN.decode()], run)
        yield _startup("the secrets", ["-f", str(workloads.public("secret-patterns.txt"))], run)
