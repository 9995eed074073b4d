"""The chart at the top of the performance page: every workload beside its strongest peer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks.rows import Row, times

# What a figure is held against, but no user would choose in vyre's place.
_YARDSTICKS = {"a forward pass", "reading the weights", "vy.graph.bfs", "1 thread", "scalars"}
_YARDSTICKS |= {"plain passes", "unfused", "one worker", "no cluster", "Dask", "plain wgpu"}
_YARDSTICKS |= {"a direct call", "direct calls"}


def ratio_of(row: Row) -> float | None:
    """The least of a workload's ratios. A row that sums up others has none."""
    if not (row.ours and row.ratio) or row.work.startswith("The worst"):
        return None
    return min((float(x[:-1]) for x, peer in row.ratios() if peer not in _YARDSTICKS), default=None)


def draw(path: Path, suites: Mapping[str, Sequence[Row]]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    ratios = {title: list(filter(None, map(ratio_of, rows))) for title, rows in suites.items()}
    ratios = {title: found for title, found in ratios.items() if found}
    figure = Figure((8, 1 + 0.3 * len(ratios)), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="vyre's speed over its strongest peer's")
    for line, found in enumerate(ratios.values()):
        axes.plot(found, [line] * len(found), "o", color="tab:blue", alpha=0.4, mew=0)
        axes.plot(geometric_mean(found), line, "|", color="black", ms=14, mew=2)
    labels = [f"{title}, {times(geometric_mean(found))}" for title, found in ratios.items()]
    axes.set_yticks(range(len(ratios)), labels)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="grey", zorder=0)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "vyre"}):
        figure.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
