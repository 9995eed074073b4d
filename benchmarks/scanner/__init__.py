"""vy.Scanner beside Hyperscan, ahocorasick_rs and ripgrep."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import vyre as vy
from benchmarks.machine import chosen_device
from benchmarks.rows import Row, beside, mean, speed
from benchmarks.scanner import hyperscan, messages, peers, processes, rebar, workloads
from benchmarks.scanner.workloads import Workload
from benchmarks.suite import Run, WrongResult

WORKLOADS = *workloads.NAMES, "rebar", "messages", "compile", "stream", "startup"
PEERS = ("ahocorasick_rs",)
METHOD = """
The secrets are sought in Python's standard library, and the other four sets in 67 MB of the
Sherlock Holmes text, repeated. vyre's matches are checked against Hyperscan's for literals, and
RE2's otherwise. Messages are cut from the same texts. vyre gets them as a list, which it must join,
or as an Arrow column. Hyperscan reads them where they lie, in a loop in C.

vyre gives the pattern, start and end of each pattern's own matches, in order, in an array.
Hyperscan is the system's library, with a callback in C that stores every end of a match.
ahocorasick_rs gives a list of every occurrence. ripgrep only counts the matches of all patterns as
one; it reads files, and its time to start and compile is taken off. With several threads, Hyperscan
and ahocorasick_rs get the quicker of one call and the text shared among Python threads.

[rebar](https://github.com/BurntSushi/rebar)'s rows are its curated `count` and `count-spans`
benchmarks of 60 kB or more in which Hyperscan takes part, with its flags for Hyperscan. Each side
is one call from Python on one thread, and is checked against rebar's count, or RE2's matches if
there are several patterns.

Compiling, the stream and the command are measured in new processes, and include importing the
scanner. The disk cache is empty for compiling, and warm for the others, so that it holds the
secrets' tables too. The command's figure is the best of 10 runs on a file of 4 kB, less
the best of as many runs of `python -c "import numpy"` between them.
"""

_LEAST, _MEAN, _OVER_AHO_CORASICK = 0.5, 2, 4
_EFFICIENCY = 0.9  # Of each thread, when there are several.

Costs = list[tuple[float, dict[str, float]]]


def _check(workload: Workload, text: bytes, found: Any, theirs: Any) -> None:
    ends = theirs[:, ::2].tolist()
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
        wanted = peers.re2_matches([p.encode() for p in workload.patterns], numbers, text)
    if found.tolist() != wanted:
        raise WrongResult(f"vyre and its peers disagree on {workload.title}")


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def _speeds(name: str, run: Run, costs: dict[int, Costs]) -> Iterator[Row | str]:
    workload, device = workloads.make(name, run.quick), chosen_device()
    title, text, files = workload.title, workload.text, workload.files
    scanner = vy.Scanner(workload.patterns, workload.is_literal)
    searches = {"Hyperscan": peers.database(workload).search}
    if workload.is_literal:
        searches["ahocorasick_rs"] = peers.aho_corasick_search(workload)

    def scan() -> list[tuple[Any, Any]]:
        return list(scanner.scan_files(files)) if files else [(None, scanner.scan(text))]

    def show(seconds: float) -> str:
        return speed(seconds / len(text))

    for path, found in scan():
        part = path.read_bytes() if path else text
        _check(workload, part, found, searches["Hyperscan"](part))
    best = dict.fromkeys(searches, float("inf"))
    for threads in costs:
        os.environ["VYRE_NUM_THREADS"] = str(threads)
        for peer, search in searches.items():
            best[peer] = min(best[peer], peers.seconds(search, workload, threads, run))
        ours, theirs, work = run.best(scan), dict(best), f"{title}, {_threads(threads)}"
        costs[threads].append((ours, {"Hyperscan": best["Hyperscan"]}))
        if threads == 1 and not (run.quick and name.startswith("secrets")):
            ripgrep = peers.ripgrep_seconds(workload)
            if isinstance(ripgrep, str):
                yield f"For {title}, ripgrep {ripgrep}."
            else:
                theirs["ripgrep"] = ripgrep
        slow = theirs.pop("ahocorasick_rs", None)
        yield beside(work, ours, theirs, _LEAST, show)
        if slow and threads == run.threads:
            target = _OVER_AHO_CORASICK if name in workloads.WORD_LISTS else None
            yield beside(work, ours, {"ahocorasick_rs": slow}, target, show)
    if not (files or device.capabilities.shares_host_memory):
        resident = run.best(partial(scanner.scan, device.array(text)))
        yield beside(f"{title}, resident text", resident, costs[run.threads][-1][1], show=show)


def rows(run: Run) -> Iterator[Row | str]:
    yield f"Hyperscan was version {hyperscan.version()}."
    costs: dict[int, Costs] = {threads: [] for threads in sorted({1, run.threads})}
    for name in (name for name in workloads.NAMES if name in run.names):
        yield from _speeds(name, run, costs)
    for threads, each in costs.items():
        if len(each) == len(workloads.NAMES):
            yield mean(
                f"Geometric mean of the six, {_threads(threads)}",
                each,
                _MEAN if threads == 1 else None,
            )
    if run.threads > 1 and len(costs[1]) == len(workloads.NAMES):
        pairs = zip(costs[run.threads], costs[1], strict=True)
        scaling = [(many, {"1 thread": one}) for (many, _), (one, _) in pairs]
        title = f"Geometric mean of the six, {_threads(run.threads)}"
        yield mean(title, scaling, _EFFICIENCY * run.threads)
        one, many = ([peer["Hyperscan"] for _, peer in costs[k]] for k in (1, run.threads))
        theirs = geometric_mean(one) / geometric_mean(many)
        yield f"With {_threads(run.threads)}, Hyperscan was {theirs:.2f} times as fast as with one."
    for name, part in {"rebar": rebar, "messages": messages}.items():
        yield from part.rows(run) if name in run.names else ()
    os.environ["VYRE_NUM_THREADS"] = str(run.threads)
    yield from processes.rows(run)
