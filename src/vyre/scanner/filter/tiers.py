"""Share strings among sieves by their lengths.

Long strings allow long grams, which are rarely met by chance, and a long stride. Each sieve costs a
pass, though, and the shortest strings may be few enough for the planes. This finds the cheapest cut.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from vyre.scanner.filter import rarity
from vyre.scanner.filter.grams import Shape

_SHAPES = [
    *(Shape(gram, stride) for gram in range(1, 9) for stride in (1, 2, 4, 8, 16)),
    *(Shape(gram, 3) for gram in range(2, 9)),
    *(Shape(gram, stride) for gram in (12, 16) for stride in (1, 2, 4, 8, 16)),
]
LONGEST = max(shape.span for shape in _SHAPES)  # Longer strings are treated like these.
_GRAMS, _STRIDES, _SPANS, _WORDS = np.array([(*s, s.span, s.words) for s in _SHAPES]).T
# Bytes late in a gram are often implied by the early ones.
_TELLING = np.minimum(_GRAMS, 4 + 0.6 * (_GRAMS - 4))
_SAMPLE_COST, _WORD_COST, _PASS_COST = 0.5, 0.12, 0.03
_CACHED_ENTRIES = 50_000  # A table with more misses the nearer caches.
_MAX_ENTRIES = 1 << 20  # More take too long to build, for what a longer stride gains.


class Tier(NamedTuple):
    shortest: int
    longest: int
    shape: Shape | None  # None for the planes.


def _cheapest(shortest: int, count: int, rates: Any) -> tuple[float, Shape]:
    entries = count * _STRIDES
    misses = 0.3 * np.log2(np.maximum(entries / _CACHED_ENTRIES, 1))
    costs = _PASS_COST + (_SAMPLE_COST + _WORD_COST * _WORDS + misses) / _STRIDES
    costs += rarity.CANDIDATE_COST * (np.minimum(rates, 1 / _STRIDES) + rates / 4)
    costs[(_SPANS > shortest) | ((entries > _MAX_ENTRIES) & (_STRIDES > 1))] = math.inf
    best = int(costs.argmin())
    return float(costs[best]), _SHAPES[best]


def choose(lengths: Any, bits: Any, plane_costs: Any) -> list[Tier]:
    """For each string: its length up to `LONGEST`, its bytes' mean rarity, its cost in planes."""
    present = np.unique(lengths).tolist()
    counts, rates, in_planes = [0], [np.zeros(len(_SHAPES))], [0.0]
    for length in present:
        own = lengths == length
        sample = bits[own][:: int(own.sum()) // 256 + 1]
        counts.append(counts[-1] + int(own.sum()))
        rates.append(rates[-1] + np.exp2(-sample[:, None] * _TELLING).mean(0) * own.sum())
        in_planes.append(in_planes[-1] + float(plane_costs[own].sum()))
    best: list[tuple[float, list[Tier]]] = [(0.0, [])]
    for end, longest in enumerate(present, 1):
        options = [(in_planes[end], [Tier(present[0], longest, None)])]
        for first, shortest in enumerate(present[:end]):
            count = counts[end] - counts[first]
            cost, shape = _cheapest(shortest, count, rates[end] - rates[first])
            options.append(
                (best[first][0] + cost, [*best[first][1], Tier(shortest, longest, shape)])
            )
        best.append(min(options, key=lambda option: option[0]))
    return best[-1][1]
