"""The six kernels of the GAP suite, igraph's dominators, and a search written with the toolkit."""

from __future__ import annotations

import os
import re
import runpy
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from benchmarks.graph.inputs import GRAPHS
from benchmarks.probes import ROOT, seconds, timed
from benchmarks.rows import Row, beside, mean
from benchmarks.suite import Run, Unavailable, WrongResult, public_data

_KINDS = "rmat", "roads"
_COUNTABLE = 1 << 16  # A larger grid has more shortest paths than a double can count.
_GAP_METHOD = (
    "Beside GAP, the graphs are undirected and simple, with weights from 1 to 255, and both sides "
    "have the same threads. BFS gives parents, betweenness has one source, and PageRank stops at a "
    "change of 1e-4. GAP's SSSP has the best of three deltas. A graph keeps what its first query "
    "derived, and vyre counts each vertex's triangles where GAP gives their total. On the roads "
    "GAP's counts of paths overflow, so betweenness is compared only by `--quick` there."
)


class Kernel(NamedTuple):
    ours: Callable[[], Any]
    shown: Callable[[Any], str]  # A pattern that GAP's analysis of the same result must have.
    options: tuple[str, ...] = ("",)  # The best of them counts.


def _simple(name: str, scale: int) -> vy.graph.Graph:
    src, dst, _, count = GRAPHS[name](scale)
    pairs = np.sort(np.minimum(src, dst).astype(np.int64) * count + np.maximum(src, dst))
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    low, high = np.divmod(pairs[pairs // count != pairs % count], count)
    weights = np.random.default_rng(0).integers(1, 256, len(low), np.uint8)
    return vy.graph.Graph.from_edges(low, high, weights, count, directed=False)  # Rows are sorted.


def _serialise(g: vy.graph.Graph, folder: Path) -> None:
    weighted = np.column_stack([g.targets, g.weights.astype(np.int32)])
    for name, edges in ("g.sg", g.targets), ("g.wsg", weighted):
        with open(folder / name, "wb") as file:
            file.write(b"\0")  # It is not directed.
            for part in np.int64([len(edges), g.num_nodes]), g.offsets.astype(np.int64), edges:
                part.tofile(file)


def _kernels(g: vy.graph.Graph, source: int) -> dict[str, Kernel]:
    graph, start, has_hubs = vy.graph, f"-r {source}", np.diff(g.offsets).max() > 4
    return {
        "bfs": Kernel(
            partial(graph.bfs, g, source, parents=True),
            lambda found: f"has {(found[1] >= 0).sum()} nodes",
            (start,),
        ),
        "sssp": Kernel(
            partial(graph.sssp, g, source),
            lambda found: f"reaches {np.isfinite(found).sum()} nodes",
            tuple(f"{start} -d {delta}" for delta in (2, 32, 512)),
        ),
        "pr": Kernel(
            partial(graph.pagerank, g, tolerance=1e-4),
            lambda found: rf"^({'|'.join(map(str, np.argsort(found)[-5:]))}):",
            ("-i 1000 -t 1e-4",),
        ),
        "cc": Kernel(
            partial(graph.connected_components, g),
            lambda found: f"are {len(np.unique(found))} components",
        ),
        "bc": Kernel(
            partial(graph.betweenness, g, source),
            lambda found: rf"^{found.argmax()}:" if g.num_nodes <= _COUNTABLE or has_hubs else "",
            (f"{start} -i 1",),
        ),
        "tc": Kernel(partial(graph.triangles, g), lambda found: f"^{found.sum() // 3} triangles"),
    }


def _gap_seconds(command: list[Any], shown: str, run: Run) -> float:
    is_slow = command[0].name == "tc" and command[2].stat().st_size > 1 << 26
    trials = "1" if run.quick or is_slow else "5"
    settings = os.environ | {"OMP_NUM_THREADS": str(run.threads)}
    text = subprocess.check_output([*command, "-a", "-n", trials], env=settings, text=True)
    if not re.search(shown, text, re.MULTILINE):
        raise WrongResult(f"{command[0].name}: GAP's analysis lacks {shown!r}:\n{text}")
    return min(map(float, re.findall(r"Trial Time:\s*(\S+)", text)))


def gap(scale: int, run: Run) -> Iterator[Row | str]:
    # Three of its programs have the names of Unix tools, so all are taken from the folder of one.
    if not (found := shutil.which("sssp")):
        yield "The GAP suite was left out, because its `sssp` is not on the PATH."
        return
    yield _GAP_METHOD
    for name in _KINDS:
        g, costs = _simple(name, scale), []
        with tempfile.TemporaryDirectory() as folder:
            _serialise(g, Path(folder))
            for program, kernel in _kernels(g, int(np.diff(g.offsets).argmax())).items():
                file = Path(folder, "g.wsg" if program == "sssp" else "g.sg")
                command = [Path(found).resolve().with_name(program), "-f", file]
                result, first = timed(kernel.ours)
                shown = kernel.shown(result)
                theirs = min(_gap_seconds(command + o.split(), shown, run) for o in kernel.options)
                costs.append((run.best(kernel.ours, first), {"GAP": theirs}))
                yield beside(f"{name}: GAP's {program}", *costs[-1], 0.8)
        yield mean(f"{name}: GAP's six kernels", costs, 1.25)


def dominators(scale: int, run: Run) -> Iterator[Row | str]:
    try:
        import igraph

        facts = public_data("dataflow") / "cfg_edge.facts"
    except (ModuleNotFoundError, Unavailable):
        yield "Dominators were left out, because they need igraph and the public test data."
        return
    src, dst = np.loadtxt(facts, str, delimiter="\t", quotechar='"').T
    g = vy.graph.Graph.from_table({"from": src, "to": dst}, "from", "to")
    ends = np.repeat(np.arange(g.num_nodes), np.diff(g.offsets)), g.targets
    peer, root = igraph.Graph(g.num_nodes, np.column_stack(ends), directed=True), g.index(src[0])
    ours, theirs = partial(vy.graph.dominators, g, root), partial(peer.dominator, root)
    expected = np.nan_to_num(np.array(theirs(), float), nan=-1)
    expected[root] = root
    if not np.array_equal(ours(), expected):
        raise WrongResult("the dominators differ from igraph's")
    yield beside("Dominators of a function", run.best(ours), {"igraph": run.best(theirs)}, 1)


def own_search(scale: int, run: Run) -> Iterator[Row | str]:
    bfs = runpy.run_path(str(ROOT / "examples" / "own_bfs.py"))["bfs"]
    for name in _KINDS:
        g = vy.graph.Graph.from_edges(*GRAPHS[name](scale))
        source = int(np.diff(g.offsets).argmax())
        own, library = partial(bfs, g, source), partial(vy.graph.bfs, g, source)
        if not np.array_equal(own(), library()):
            raise WrongResult("the example's levels differ from the library's")
        # They differ by less than a machine drifts, so they take turns.
        turns = [(seconds(own), seconds(library)) for _ in run.repeats(30)]
        ours, theirs = map(min, zip(*turns, strict=True))
        yield beside(f"{name}: a user's own BFS", ours, {"vy.graph.bfs": theirs}, 1 / 1.3)


CONTESTS = {"gap": gap, "dominators": dominators, "own-bfs": own_search}
