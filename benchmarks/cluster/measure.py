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
from benchmarks.timing import seconds
from vyre.cli.main import main

_FILE_BYTES = 512 << 20
_TASKS, _FILES, _WORD_BYTES = 1000, 10_000, 16 << 20
_RUNS = 3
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


class _Run(NamedTuple):
    wall: float
    processor: float
    lines: int
    digest: bytes


def _scan(folder: Path, *arguments: object) -> _Run:
    output = folder / "output"
    wall, processor = time.perf_counter(), time.process_time()
    with output.open("w") as file, redirect_stdout(file):
        if main(["scan", *map(str, arguments)]) > 1:
            raise SystemExit("the scan failed")
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    text = output.read_bytes()
    return _Run(wall, processor, text.count(b"\n"), hashlib.sha256(text).digest())


def _best(client: Client, folder: Path, alone: _Run, *arguments: object) -> _Run:
    shared = "--scheduler", client.scheduler.address
    runs = [_scan(folder, *shared, *arguments) for _ in range(_RUNS)]
    if any(run.digest != alone.digest for run in runs):
        raise SystemExit("the cluster's output differs from that of one machine")
    return min(runs)


def _source_code(size: int) -> bytes:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = b"".join(path.read_bytes() for path in paths)
    return (text * math.ceil(size / len(text)))[:size]


@vy.program
def _total(x):
    return vy.ops.sum(x)


def _tasks(client: Client) -> tuple[float, ...]:
    calls = [(np.full(8, k, np.int32),) for k in range(_TASKS)]
    artifact = vy.compile(_total, *calls[0])

    def run(count: int) -> None:
        results = client.gather(vy.cluster.map(client, artifact, calls[:count]))
        if results != [8 * k for k in range(count)]:
            raise SystemExit("the tasks gave wrong results")

    run(20)
    processor = time.process_time()
    batch = seconds(lambda: run(_TASKS))
    processor = time.process_time() - processor
    single = statistics.median(seconds(lambda: run(1)) for _ in range(100))
    plain = statistics.median(
        seconds(lambda: client.submit(np.sum, *calls[0], pure=False).result()) for _ in range(100)
    )
    return processor / _TASKS, batch / _TASKS, single, plain


def _client_time(client: Client, folder: Path, *arguments: object) -> tuple[float, int]:
    run = _best(client, folder, _scan(folder, *arguments), *arguments)
    return run.processor, run.lines


def costs(client: Client, folder: Path, patterns: str | None, size: float) -> Costs:
    """It leaves the cluster with one worker."""
    text = _source_code(int(min(size, _FILE_BYTES)))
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

    tasks = _tasks(client)
    per_file = _client_time(client, folder, "Copyright", small)[0] / files
    processor, matches = _client_time(client, folder, r"\w{6,}", words, words)
    given = ["-f", patterns] if patterns else [f"--regexp={pattern}" for pattern in _PATTERNS]
    arguments = *given, *[long] * copies
    _scan(folder, *given, words)
    alone = _scan(folder, *arguments)
    two = _best(client, folder, alone, *arguments)
    client.cluster.scale(1)
    while len(client.nthreads()) > 1:
        time.sleep(0.1)
    one = _best(client, folder, alone, *arguments)
    return Costs(size, alone.wall, one.wall, two.wall, per_file, processor / matches, *tasks)
