"""Compare each workload's final sizes, then its times."""

from __future__ import annotations

import math
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from benchmarks import machine
from benchmarks.egraph import peers
from benchmarks.egraph.workloads import WORKLOADS, Rebuilding, Saturating
from benchmarks.tables import at_least, duration, table
from benchmarks.timing import seconds, settle

_RUNS = 3
_TARGET = 2
_MAX_BYTES = 200

Work = Saturating | Rebuilding


def _egglog(work: Work, threads: int) -> tuple[tuple[int, int], float]:
    """Runs in a new process, as egglog reads its number of threads once."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    shortest = math.inf
    for _ in range(_RUNS):
        graph, call = peers.prepared(work)
        shortest = min(shortest, seconds(call))
    return peers.sizes(graph), shortest


def _theirs(work: Work) -> tuple[tuple[int, int], float]:
    """With one thread or with all, whichever is quicker."""
    results = []
    for threads in sorted({1, machine.usable_cores()}):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results.append(pool.submit(_egglog, work, threads).result())
    return min(results, key=lambda result: result[1])


def _check(work: Work, g: Any, expected: tuple[int, int]) -> None:
    if (g.num_nodes, g.num_classes) != expected:
        ours = f"{g.num_nodes:,} nodes and {g.num_classes:,} classes"
        raise SystemExit(f"{work.title}: vyre has {ours}, and egglog {expected}")


def compare(device: Any) -> str:
    rows = []
    for work in (make(quick=True) for make in WORKLOADS):
        (g, ours), (graph, theirs) = work.ours(device), peers.prepared(work)
        ours(), theirs()
        _check(work, g, peers.sizes(graph))
        rows.append([work.title, f"{g.num_nodes:,}", f"{g.num_classes:,}"])
    note = "egglog ends with the same sizes. Nothing was timed."
    return table("Results", ["Workload", "Nodes", "Classes"], rows, note)


def measure(device: Any) -> str:
    speeds, memory = [], []
    for make in WORKLOADS:
        work, ours = make(quick=False), math.inf
        expected, theirs = _theirs(work)
        settle()
        for _ in range(_RUNS + 1):  # The first compiles.
            g, call = work.ours(device)
            ours = min(ours, seconds(call))
            _check(work, g, expected)
        ratio, size = theirs / ours, g.nbytes / g.num_nodes
        speeds.append([work.title, duration(ours), duration(theirs), *at_least(ratio, _TARGET)])
        small = f"{size:.0f}", f"under {_MAX_BYTES}", "met" if size < _MAX_BYTES else "missed"
        memory.append([work.title, f"{g.num_nodes:,}", f"{g.num_classes:,}", *small])
    header = ["Workload", "vyre", "egglog", "Speed-up", "Target", "Verdict"]
    note = (
        f"Best of {_RUNS}. egglog runs parsed commands through its low-level bindings, on one "
        "thread or on all, whichever is quicker. Neither side bans rules. Rebuilding starts from "
        "1M nodes that have just been rebuilt, and unites 79% or 0.8% of 125,000 pairs of leaves."
    )
    columns = ["Workload", "Nodes", "Classes", "Bytes a node", "Target", "Verdict"]
    sizes = table("Final graphs", columns, memory, "egglog ends with the same nodes and classes.")
    return "\n".join([table("Speed", header, speeds, note), sizes])
