"""The one kind of record that every benchmark gives, and the ways to make one.

A ratio is always the peer's cost over vyre's, so more than 1x is a win for vyre.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from statistics import geometric_mean
from typing import NamedTuple

MISSED = "missed"


class Row(NamedTuple):
    work: str
    ours: str = ""
    peer: str = ""
    theirs: str = ""
    ratio: str = ""
    target: str = ""
    verdict: str = ""

    def ratios(self) -> list[tuple[str, str]]:
        """Each ratio, with its peer."""
        return list(zip(self.ratio.split(" / "), self.peer.split(" / "), strict=True))

    def judged(self, target: str, is_met: bool) -> Row:
        return self._replace(target=target, verdict="met" if is_met else MISSED)


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3), ("us", 1e-6)):
        if abs(seconds) >= size:
            return f"{seconds / size:.{2 if seconds < 10 * size else 1}f} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def memory(size: float) -> str:
    for unit, scale in (("MB", 1e6), ("kB", 1e3)):
        if abs(size) >= scale:
            return f"{size / scale:,.{2 if size < 10 * scale else 0}f} {unit}"
    return f"{size:.0f} B"


def speed(seconds_per_byte: float) -> str:
    gigabytes = 1e-9 / seconds_per_byte
    return f"{gigabytes:{',.0f' if gigabytes >= 100 else '.3g'}} GB/s"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 1}f}x"


def _compared(row: Row, ratios: Sequence[float], at_least: float | None) -> Row:
    row = row._replace(ratio=" / ".join(map(times, ratios)))
    return row.judged(f"at least {at_least:.3g}x", ratios[0] >= at_least) if at_least else row


def beside(
    work: str,
    ours: float,
    peers: Mapping[str, float],
    at_least: float | None = None,
    show: Callable[[float], str] = duration,
) -> Row:
    """vyre's cost beside those of its peers. The target is for the first of them."""
    row = Row(work, show(ours), " / ".join(peers), " / ".join(map(show, peers.values())))
    return _compared(row, [theirs / ours for theirs in peers.values()], at_least)


def mean(
    work: str, costs: Sequence[tuple[float, Mapping[str, float]]], at_least: float | None
) -> Row:
    """The geometric mean of the ratios, for pairs of vyre's cost and its peers'."""
    peers = costs[0][1]
    ratios = [geometric_mean(theirs[peer] / ours for ours, theirs in costs) for peer in peers]
    return _compared(Row(work, peer=" / ".join(peers)), ratios, at_least)


def limited(work: str, ours: float, at_most: float, show: Callable[[float], str] = duration) -> Row:
    """A figure that has a limit and no peer."""
    limit = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):g}", show(at_most))
    return Row(work, show(ours)).judged(f"at most {limit}", ours <= at_most)
