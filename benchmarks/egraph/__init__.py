"""Equality saturation and rebuilding, beside egglog."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from pathlib import Path

import vyre as vy
from benchmarks.egraph import calculus, peers
from benchmarks.egraph.workloads import MAKERS, SMALL, Rebuilding, Saturating
from benchmarks.machine import chosen_device
from benchmarks.probes import in_new_process, seconds
from benchmarks.rows import Row, beside, limited, memory
from benchmarks.suite import Run, WrongResult, public_data

WORKLOADS = (*MAKERS, "goals")
PEERS = ("egglog",)
METHOD = """
Best of 3, or of 50 for the small graphs, each on a new graph. Both sides end with the same numbers
of nodes and classes, and neither bans rules. egglog runs parsed commands through its low-level
bindings, on one thread or on all, whichever is quicker. Rebuilding starts from 1M nodes, or 248,
that have just been rebuilt, and unites 79% of the pairs of leaves, or 0.8% for few unions. The
goals are those of egg's `math` tests, with constant folding and conditional rules. Their time is
that of a new process, which finds its kernels in the disk cache.
"""

_RUNS, _SMALL_RUNS = 3, 50
_TARGET, _SMALL_TARGET = 5, 1
_MAX_BYTES = 200
_MAX_GOAL_SECONDS = 10


def _egglog(
    work: Saturating | Rebuilding, threads: int, runs: int, run: Run
) -> tuple[float, tuple[int, int] | None]:
    """Runs in a new process, as egglog reads its number of threads once."""
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    shortest = math.inf
    for _ in run.repeats(runs):
        graph, call = peers.prepared(work)
        shortest = min(shortest, seconds(call))
    return shortest, peers.sizes(graph) if threads == 1 else None


def _goals(folder: Path, device: str) -> tuple[float, int]:
    rules, goals = calculus.read(folder)

    def prove() -> None:
        for goal in goals:
            if calculus.proves(rules, goal, device) != goal["provable"]:
                raise WrongResult(f"{goal['name']} is {'not ' * goal['provable']}proved")

    return seconds(prove), len(goals)


def rows(run: Run) -> Iterator[Row]:
    sizes = []
    for name in run.names:
        if name == "goals":
            given = public_data("egg"), vy.device(chosen_device()).name
            ours, count = min(in_new_process(_goals, *given) for _ in run.repeats(2))
            yield limited(f"{count} goals in algebra and calculus", ours, _MAX_GOAL_SECONDS)
            continue
        work, ours = MAKERS[name](run.quick), math.inf
        runs, target = (_SMALL_RUNS, _SMALL_TARGET) if name in SMALL else (_RUNS, _TARGET)
        theirs, expected = in_new_process(_egglog, work, 1, runs, run)
        if run.threads > 1:
            theirs = min(theirs, in_new_process(_egglog, work, run.threads, runs, run)[0])
        run.settle()
        for _ in run.repeats(runs + 1):  # The first compiles.
            g, call = work.ours(chosen_device())
            ours = min(ours, seconds(call))
            if (found := (g.num_nodes, g.num_classes)) != expected:
                raise WrongResult(f"{name}: nodes and classes are {found}, and egglog's {expected}")
        sizes.append(g.nbytes / g.num_nodes)
        yield beside(f"{work.title}: {g.num_nodes:,} nodes", ours, {"egglog": theirs}, target)
    if sizes:
        yield limited("Memory of a node, in the worst of them", max(sizes), _MAX_BYTES, memory)
