"""How time and memory grow with ten times the edges."""

from __future__ import annotations

import math
import tracemalloc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.graph import inputs
from benchmarks.tables import duration, table
from benchmarks.timing import best

_LINEAR = 15


def _cost(call: Callable[[], Any]) -> tuple[float, int]:
    call()
    taken = best(call)
    vy.device("cpu")._pool.trim(0)  # Or small temporaries would be reused, and not counted.
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return taken, peak


def _costs(edges: inputs.Edges) -> dict[str, tuple[float, int]]:
    build = partial(vy.graph.Graph.from_edges, *edges)
    costs = {"building": _cost(build)}
    g, source = build(), int(np.bincount(edges.src).argmax())
    costs["bfs"] = _cost(partial(vy.graph.bfs, g, source))
    costs["sssp"] = _cost(partial(vy.graph.sssp, g, source))
    costs["components"] = _cost(partial(vy.graph.connected_components, g))
    costs["pagerank"] = _cost(partial(vy.graph.pagerank, g, iterations=5))
    return costs


def measure(names: Sequence[str], scale: int) -> str:
    larger = {
        "rmat": partial(inputs.rmat, scale + 3, degree=20),
        "roads": partial(inputs.roads, scale + math.log2(10)),
    }
    rows = []
    for graph in (name for name in names if name in larger):
        with vy.device("cpu"):
            small, large = _costs(inputs.GRAPHS[graph](scale)), _costs(larger[graph]())
        for name, (time, peak) in small.items():
            growth = large[name][0] / time, large[name][1] / peak
            times = f"{duration(time)} to {duration(large[name][0])}"
            verdict = "met" if max(growth) <= _LINEAR else "missed"
            rows.append([graph, name, times, "{:.1f}x, {:.1f}x".format(*growth), verdict])
    note = (
        f"Ten times the edges, on the CPU; best of at least five runs. Growth of at most "
        f"{_LINEAR}x counts as linear. Memory is the peak that a repeated call allocates."
    )
    return table("Scaling", ["Graph", "Work", "Time", "Time, memory", "Result"], rows, note)
