"""Compare results, and then time every scanner on the same work."""

from __future__ import annotations

import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import vyre as vy
from benchmarks import tables, timing
from benchmarks.scanner import peers, workloads
from benchmarks.scanner.workloads import Workload

_STREAM_BYTES = 10**10
_PEERS = """\
vyre gives the pattern, start and end of each pattern's own matches, in order, in an array.
Hyperscan gives only ends, all of them, to a Python callback that keeps them. ahocorasick_rs gives
a list of every occurrence. ripgrep only counts the matches of all patterns as one;
it reads files, and its time to start and compile is taken off. With several threads, Hyperscan and
ahocorasick_rs get the quicker of one call and the text shared among Python threads."""


class Times(NamedTuple):
    vyre: float
    hyperscan: float
    aho_corasick: float | str  # Or why there is no figure.
    ripgrep: float | str


class Result(NamedTuple):
    name: str
    title: str
    size: int
    matches: int
    times: dict[int, Times]  # By the number of threads.
    resident: float | None  # vyre's time with the text already on the device.


def _check(workload: Workload, text: bytes, found: Any, hyperscan: peers.Search) -> None:
    ends = hyperscan(text)
    if workload.is_literal:
        wanted, resume = [], {}
        for number, end in ends:
            start = end - len(workload.patterns[number].encode())
            if start >= resume.get(number, 0):
                wanted.append((number, start, end))
                resume[number] = end
        wanted.sort(key=lambda row: (row[1], row[0]))
    else:
        numbers = {number for number, _ in ends} | set(found["pattern"].tolist())
        wanted = peers.re2_matches(workload, numbers, text)
    if found.tolist() != wanted:
        raise SystemExit(f"vyre and its peers disagree on {workload.title}")


def run(name: str, workload: Workload, thread_counts: list[int], device: Any) -> Result:
    scanner, files = vy.Scanner(workload.patterns, workload.is_literal), workload.files
    hyperscan = peers.hyperscan_search(workload)
    aho_corasick = peers.aho_corasick_search(workload) if workload.is_literal else None

    def scan() -> list[tuple[Any, Any]]:
        return list(scanner.scan_files(files)) if files else [(None, scanner.scan(workload.text))]

    results = scan()
    for path, found in results:
        _check(workload, path.read_bytes() if path else workload.text, found, hyperscan)
    times: dict[int, Times] = {}
    for threads in thread_counts:
        os.environ["VYRE_NUM_THREADS"] = str(threads)
        theirs = [
            peers.seconds(search, workload, threads) if search else "literals only"
            for search in (hyperscan, aho_corasick)
        ]
        if 1 in times:
            theirs = list(map(min, theirs, times[1][1:3]))
        ripgrep = (
            times[1].ripgrep if times and not files else peers.ripgrep_seconds(workload, threads)
        )
        times[threads] = Times(timing.best(scan), *theirs, ripgrep)
    resident = None
    if times and not files and not device.capabilities.shares_host_memory:
        text = device.array(workload.text)
        resident = timing.best(lambda: scanner.scan(text))
    count = sum(len(found) for _, found in results)
    return Result(name, workload.title, len(workload.text), count, times, resident)


def _speed(size: int, seconds: float | str) -> str:
    return seconds if isinstance(seconds, str) else f"{size / seconds / 1e9:.3g}"


def speeds(results: list[Result], threads: int) -> str:
    header = ["Patterns", "MB", "Matches", "vyre", "Hyperscan", "ahocorasick_rs", "ripgrep"]
    header += ["Over Hyperscan"]
    has_resident = any(result.resident for result in results)
    rows = []
    for _, title, size, matches, times, resident in results:
        own = times[threads]
        row = [title, f"{size / 1e6:.0f}", f"{matches:,}", *(_speed(size, time) for time in own)]
        row += [f"{own.hyperscan / own.vyre:.2f}x"]
        rows.append(row + [_speed(size, resident or "")] * has_resident)
    title = f"GB/s on {threads} thread{'s' * (threads > 1)}"
    return tables.table(
        title, header + ["vyre, resident"] * has_resident, rows, _PEERS * (threads == 1)
    )


def _stream_peak(data: Path, device: str) -> float:
    """In MB, for a process that scans a long stream with the secret patterns."""
    scanner = vy.Scanner(workloads.secret_patterns(data))
    chunk = b"".join(path.read_bytes() for path in workloads.standard_library()[::20])
    with vy.device(device):
        scanner.scan_chunks(repeat(chunk, _STREAM_BYTES // len(chunk) + 1))
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, getrusage would count the parent's peak too.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def _compile_seconds(data: Path) -> float:
    return timing.seconds(lambda: vy.Scanner(workloads.secret_patterns(data)))


def _in_new_process(function: Any, *args: Any) -> float:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def _below(what: str, figure: float, limit: int, unit: str) -> list[str]:
    return [
        what,
        f"{figure:.3g} {unit}",
        f"under {limit} {unit}",
        "met" if figure < limit else "missed",
    ]


def targets(results: list[Result], threads: int, names: list[str], data: Path, device: str) -> str:
    rows = []
    for count in sorted({threads, 1}, reverse=True) if results else ():
        on = "all cores" if count == threads else "one thread"
        ratios = [result.times[count].hyperscan / result.times[count].vyre for result in results]
        rows.append(
            [f"Over Hyperscan, {on}: geometric mean", *tables.at_least(geometric_mean(ratios), 1)]
        )
        rows.append([f"Over Hyperscan, {on}: least", *tables.at_least(min(ratios), 0.5)])
    for result in results:
        if result.name in workloads.WORD_LISTS:
            own = result.times[threads]
            ratio = float(own.aho_corasick) / own.vyre
            rows.append(
                [f"Over ahocorasick_rs, all cores: {result.title}", *tables.at_least(ratio, 4)]
            )
    if "compile" in names:
        rows.append(
            _below("Compiling the secrets", _in_new_process(_compile_seconds, data), 3, "s")
        )
    if "stream" in names:
        peak = _in_new_process(_stream_peak, data, device)
        rows.append(_below("Peak memory for the secrets over a 10 GB stream", peak, 500, "MB"))
    note = "Compiling and memory are measured in new processes, and include importing the scanner."
    return tables.table("Targets", ["Of", "Figure", "Target", "Verdict"], rows, note)
