"""The measurements. The scheduler shares this process, so processor times include its share."""

from __future__ import annotations

import hashlib
import math
import statistics
import sysconfig
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
from distributed import Client

import vyre as vy
from benchmarks.probes import seconds
from benchmarks.suite import Run, WrongResult
from vyre.cli.main import main

_LONG_BYTES, _TINY_BYTES, _FILE_BYTES = 4 * 10**9, 100_000, 512 << 20
_TASKS, _FILES, _WORD_BYTES = 1000, 10_000, 16 << 20
_RUNS, _SINGLE_TASKS = 2, 100
_PATTERNS = [
    r"""(?i)(?:password|secret|token|api_?key)\s*[:=]\s*["'][^"'\n]{6,80}["']""",
    r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    r"https://[^\s/]+",
    r"\b(?:\d{1,3}\.){3}\d{1,3}\b",
    r"\b[0-9a-f]{40}\b",
]


class Costs(NamedTuple):
    """In seconds, but for the sizes."""

    size: int  # Of the long scan.
    alone: float
    one_worker: float
    two_workers: float
    client_per_file: float
    client_per_match: float
    client_per_task: float
    task_in_a_batch: float
    task_by_itself: float
    dask_by_itself: float


class _Scan(NamedTuple):
    wall: float
    processor: float
    lines: int
    digest: bytes


def _scan(folder: Path, *arguments: object) -> _Scan:
    output = folder / "output"
    wall, processor = time.perf_counter(), time.process_time()
    with output.open("w") as file, redirect_stdout(file):
        if main(["scan", *map(str, arguments)]) > 1:
            raise WrongResult("the scan failed")
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    text = output.read_bytes()
    return _Scan(wall, processor, text.count(b"\n"), hashlib.sha256(text).digest())


def _best(client: Client, folder: Path, run: Run, alone: _Scan, *arguments: object) -> _Scan:
    shared = "--scheduler", client.scheduler.address
    scans = [_scan(folder, *shared, *arguments) for _ in run.repeats(_RUNS)]
    if any(scan.digest != alone.digest for scan in scans):
        raise WrongResult("the cluster's output differs from that of one machine")
    return min(scans)


def _source_code(size: int) -> bytes:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = b"".join(path.read_bytes() for path in paths)
    return (text * math.ceil(size / len(text)))[:size]


@vy.program
def _total(x):
    return vy.ops.sum(x)


def _tasks(client: Client, run: Run) -> tuple[float, ...]:
    calls = [(np.full(8, k, np.int32),) for k in range(20 if run.quick else _TASKS)]
    artifact, singles = vy.compile(_total, *calls[0]), run.repeats(_SINGLE_TASKS)

    def send(count: int) -> None:
        results = client.gather(vy.cluster.map(client, artifact, calls[:count]))
        if results != [8 * k for k in range(count)]:
            raise WrongResult("the tasks gave wrong results")

    send(20)
    processor = time.process_time()
    batch = seconds(lambda: send(len(calls)))
    processor = time.process_time() - processor
    single = statistics.median(seconds(lambda: send(1)) for _ in singles)
    plain = statistics.median(
        seconds(lambda: client.submit(np.sum, *calls[0], pure=False).result()) for _ in singles
    )
    return processor / len(calls), batch / len(calls), single, plain


def _client_time(client: Client, folder: Path, run: Run, *arguments: object) -> tuple[float, int]:
    scan = _best(client, folder, run, _scan(folder, *arguments), *arguments)
    return scan.processor, scan.lines


def costs(client: Client, folder: Path, run: Run) -> Costs:
    """It leaves the cluster with one worker."""
    size = _TINY_BYTES if run.quick else _LONG_BYTES
    text = _source_code(min(size, _FILE_BYTES))
    long, words, small = folder / "long", folder / "words", folder / "small"
    files = min(_FILES, len(text) // 10_000)
    long.write_bytes(text)
    words.write_bytes(text[:_WORD_BYTES])
    small.mkdir()
    for k in range(files):
        (small / str(k)).write_bytes(text[k * 100 : k * 100 + 1000])
    copies = max(round(size / len(text)), 1)
    size = copies * len(text)
    del text

    tasks = _tasks(client, run)
    per_file = _client_time(client, folder, run, "Copyright", small)[0] / files
    processor, matches = _client_time(client, folder, run, r"\w{6,}", words, words)
    given = [f"--regexp={pattern}" for pattern in _PATTERNS]
    arguments = *given, *[long] * copies
    _scan(folder, *given, words)
    alone = _scan(folder, *arguments)
    two = _best(client, folder, run, alone, *arguments)
    client.cluster.scale(1)
    while len(client.nthreads()) > 1:
        time.sleep(0.1)
    one = _best(client, folder, run, alone, *arguments)
    return Costs(size, alone.wall, one.wall, two.wall, per_file, processor / matches, *tasks)
