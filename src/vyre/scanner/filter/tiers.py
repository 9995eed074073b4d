"""Share strings among sieves by their lengths.

Long strings allow long grams, which are rarely met by chance, and a long stride. Each sieve costs a
pass, though, and the shortest strings may be few enough for the planes. The cheapest cut wins.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from vyre.scanner.filter import grams, rarity, teddy
from vyre.scanner.filter.grams import Shape

_SHAPES = [
    Shape(gram, stride) for gram in (*range(1, 9), 12, 16) for stride in (1, 2, 4, 6, 8, 12, 16, 24)
]
_SHAPES.append(Shape(3, 1, is_teddy=True))
LONGEST = max(shape.span for shape in _SHAPES)  # Longer strings are treated like these.
_, _STRIDES, _IS_TEDDY, _SPANS, _WORDS = np.array([(*s, s.span, s.words) for s in _SHAPES]).T
_SAMPLED, _SEEN = 32, 48  # The strings of each length that are looked at, and their bytes.
# Each word of a gram costs more where the lanes do not read in a row.
_SAMPLE_COSTS = np.where(_STRIDES <= 4, 0.5 + 0.1 * _WORDS, 0.6 + 0.3 * _WORDS)
_PASS_COST, _TEDDY_COST, _TEDDY_STRING_COST = 0.03, 0.13, 0.004
_MISS_COST, _MOST_MISS_COST = 8e-6, 10  # For each entry, as a larger table misses more caches.
_CACHED_ENTRIES = 1 << 14  # With so many, a candidate waits as long for the index as it works.
_MAX_ENTRIES = 1 << 20  # More take too long to build, for what a longer stride gains.


class Tier(NamedTuple):
    shortest: int
    longest: int
    shape: Shape | None  # None for the planes.


def _cheapest(shortest: int, count: int, rates: Any) -> tuple[float, Shape]:
    entries = count * _STRIDES
    misses = np.minimum(entries * _MISS_COST, _MOST_MISS_COST)
    costs = _PASS_COST + (_SAMPLE_COSTS + misses) / _STRIDES
    plain, tagged = rates
    # Where many strings share a gram, their tags together let most others through.
    marked = tagged + plain * np.minimum(grams.LEAK + (plain * _STRIDES) ** 2, 1)
    walked = marked * (1 + plain * _STRIDES / 4)
    each = rarity.CANDIDATE_COST * (1 + np.minimum(entries / _CACHED_ENTRIES, 1))
    costs += each * (np.minimum(marked, 1 / _STRIDES) + walked) / 2
    # Teddy's probes lie apart, so it meets fewer places than a gram of three bytes does.
    few = _TEDDY_COST / (1 + (count == 1)) + _TEDDY_STRING_COST * count
    few += rarity.CANDIDATE_COST * plain[-1] / 8
    costs[_IS_TEDDY == 1] = few if count <= teddy.MOST_STRINGS else math.inf
    costs[(_SPANS > shortest) | ((entries > _MAX_ENTRIES) & (_STRIDES > 1))] = math.inf
    best = int(costs.argmin())
    return float(costs[best]), _SHAPES[best]


def _sizes(shape: Shape) -> tuple[int, int]:
    return shape.gram, shape.gram + shape.beyond


def _rates(strings: list[bytes], rarities: Any) -> Any:
    """For each string and shape, the share of positions that would hold one of its best grams,
    and the share that would have that gram's tag too."""
    text = np.frombuffer(b"".join([s[:_SEEN].ljust(_SEEN) for s in strings]), np.uint8)
    bits = grams.rarities_in(text, rarities).reshape(-1, _SEEN)
    bits = np.pad(bits.cumsum(1), ((0, 0), (1, 0)))
    lengths = np.array(list(map(len, strings)))[:, None]
    rates, sums = np.empty((len(strings), 2, len(_SHAPES))), {}
    starts = np.arange(_SEEN)
    for size in {size for shape in _SHAPES for size in _sizes(shape)}:
        ends = np.minimum(starts + size, np.minimum(lengths, _SEEN))
        # Bytes late in a gram are often implied by the early ones.
        telling = np.minimum(1, 0.7 + 1.2 / np.maximum(ends - starts, 1))
        each = np.exp2((bits[:, :-1] - np.take_along_axis(bits, ends, 1)).clip(None, 0) * telling)
        sums[size] = np.pad(each.cumsum(1), ((0, 0), (1, 0)))
    rows = np.arange(len(strings))
    for k, shape in enumerate(_SHAPES):
        plain, tagged = (
            sums[n][:, shape.stride :] - sums[n][:, : -shape.stride] for n in _sizes(shape)
        )
        fits = starts[: plain.shape[1]] <= np.minimum(lengths, _SEEN) - shape.span
        best = np.where(fits, tagged + plain * grams.LEAK, math.inf).argmin(1)
        rates[:, 0, k], rates[:, 1, k] = plain[rows, best], tagged[rows, best]
    return rates / _STRIDES


def choose(lengths: Any, strings: list[bytes], rarities: Any, plane_costs: Any) -> list[Tier]:
    """`lengths` go up to `LONGEST`, and `plane_costs` are what each string would cost there."""
    present = np.flatnonzero(np.bincount(lengths)).tolist()  # np.unique would import numpy.ma.
    groups = [np.flatnonzero(lengths == length) for length in present]
    samples = [group[:: len(group) // _SAMPLED + 1] for group in groups]
    sampled = _rates([strings[k] for k in np.concatenate(samples).tolist()], rarities)
    counts, rates, in_planes = [0], [], [0.0]
    for group, sample in zip(groups, samples, strict=True):
        own, sampled = np.split(sampled, [len(sample)])
        counts.append(counts[-1] + len(group))
        rates.append(own.mean(0) * len(group))
        in_planes.append(in_planes[-1] + float(plane_costs[group].sum()))
    best: list[tuple[float, list[Tier]]] = [(0.0, [])]
    for end, longest in enumerate(present, 1):
        options = [(in_planes[end], [Tier(present[0], longest, None)])]
        for first, shortest in enumerate(present[:end]):
            count = counts[end] - counts[first]
            cost, shape = _cheapest(shortest, count, sum(rates[first:end]))
            options.append(
                (best[first][0] + cost, [*best[first][1], Tier(shortest, longest, shape)])
            )
        best.append(min(options, key=lambda option: option[0]))
    return best[-1][1]
