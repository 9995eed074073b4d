"""Costs as exact integers of several 32-bit words, so that every device adds them alike.

A float is an integer over a power of two. All costs are scaled by the largest such power, and a
sum that outgrows its words says so, which makes extraction start again with more.
"""

from __future__ import annotations

import math
import numbers
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from vyre.egraph.operators import name_of
from vyre.egraph.rows import FIRST_OPERATOR, OP, PRICE, UNPRICED
from vyre.errors import ArgumentError, Code, InputError, brief

Cost = int | float
Costs = Mapping[Any, Cost] | Callable[[str], Cost] | None

# A tree's worth is its height, its cost from the lowest word up, and then one of these states.
# Worths compare from the last word down. In a price, the first word says that it is the caller's.
FINITE, TOO_LARGE, INFINITE = range(3)
MAX_WORDS = 256


def checked(cost: Any, whose: str) -> Cost:
    if type(cost) in (int, float) and cost >= 0:
        return cost  # type: ignore[no-any-return]
    if isinstance(cost, bool) or not isinstance(cost, numbers.Real) or cost < 0 or cost != cost:
        fix = "use an int or a float that is zero or more, or math.inf to forbid it."
        raise InputError(Code.BAD_COST, f"the cost of {whose} is {brief(cost)}", fix)
    value: Any = cost
    is_past_floats = value != math.inf and int(value) > sys.float_info.max
    return int(value) if is_past_floats or isinstance(cost, numbers.Integral) else float(value)


def by_name(costs: Costs, names: Sequence[str]) -> dict[str, Cost]:
    """The caller's costs for `names`, which are the operators that the graph has nodes of."""
    if costs is None:
        return {}
    if isinstance(costs, Mapping):
        table = {name_of(name): cost for name, cost in costs.items()}
        if hasattr(costs, "__missing__"):  # As a defaultdict has.
            table |= {name: costs[name] for name in names if name not in table}
    elif callable(costs):
        table = {name: costs(name) for name in dict.fromkeys(names)}
    else:
        fix = 'give a dict such as {"*": 4}, or a function of an operator\'s name.'
        raise ArgumentError(Code.ARGUMENT_TYPE, f"costs cannot be {brief(costs)}", fix)
    table = {name: checked(cost, repr(name)) for name, cost in table.items()}
    return {name: table[name] for name in names if name in table}


def total(costs: Sequence[Cost]) -> Cost:
    """The exact sum, as an integer if all are, and otherwise as the nearest float."""
    if all(type(cost) is int for cost in costs):
        return sum(costs)
    exact = sum(Fraction(cost) * count for cost, count in Counter(costs).items())
    return float(exact) if exact <= sys.float_info.max else int(exact)


class Prices:
    """A price for each operator, followed by one for each of a file's distinct costs."""

    def __init__(
        self, names: Sequence[str], given: Mapping[str, Cost], own: Sequence[Cost]
    ) -> None:
        # Few costs are distinct, so each is converted once.
        kinds: dict[Cost, int] = {0: 0, 1: 1}
        used = [given.get(name, 1) for name in names]
        every = [*[0] * FIRST_OPERATOR, *used, *own]
        self._kinds = np.array([kinds.setdefault(cost, len(kinds)) for cost in every])
        self._operators = FIRST_OPERATOR + len(names)
        self._is_given = [FIRST_OPERATOR + k for k, name in enumerate(names) if name in given]
        self._is_whole = all(type(cost) is int or cost == math.inf for cost in every)
        ratios = [None if cost == math.inf else cost.as_integer_ratio() for cost in kinds]
        self._scale = max(ratio[1] for ratio in ratios if ratio)
        self._scaled = [ratio and ratio[0] * (self._scale // ratio[1]) for ratio in ratios]
        # With room for sums of at least 2**16 of them.
        self.words = (max(cost or 0 for cost in self._scaled).bit_length() + 47) // 32

    def kinds(self, rows: Any) -> Any:
        """Which cost each row has. The caller's wins, unless the file forbids the node."""
        ops, ranks = rows[:, OP], rows[:, PRICE]
        own = self._kinds[np.where(ranks == UNPRICED, ops, self._operators + ranks.astype(int))]
        is_forbidden = np.array([cost is None for cost in self._scaled])[own]
        return np.where(np.isin(ops, self._is_given) & ~is_forbidden, self._kinds[ops], own)

    def doubles(self) -> Any:
        """Each kind of cost, scaled if need be so that no sum of them overflows."""
        most = max(cost or 0 for cost in self._scaled) // self._scale
        scale = self._scale << max(most.bit_length() - 960, 0)
        return np.array([math.inf if cost is None else cost / scale for cost in self._scaled])

    def cost(self, kind: int) -> Cost:
        scaled = self._scaled[kind] or 0
        return scaled if self._is_whole else self._unscaled(scaled)

    def table(self, words: int, is_free: bool = False) -> Any:
        """If `is_free`, all that is not forbidden costs nothing."""
        infinite, too_large = INFINITE << 32 * words, TOO_LARGE << 32 * words
        worths = (
            (infinite if cost is None else min(cost * (not is_free), too_large)) << 32
            for cost in self._scaled
        )
        packed = b"".join(worth.to_bytes(4 * (words + 2), "little") for worth in worths)
        prices = np.frombuffer(packed, "<u4").reshape(-1, words + 2)[self._kinds]
        prices[self._is_given, 0] = 1
        return prices

    def costs(self, worths: Any) -> list[Cost]:
        packed, size = worths[:, 1:-1].tobytes(), 4 * (worths.shape[1] - 2)
        totals = [
            int.from_bytes(packed[k : k + size], "little") for k in range(0, len(packed), size)
        ]
        return [total if self._is_whole else self._unscaled(total) for total in totals]

    def _unscaled(self, total: int) -> Cost:
        """The nearest float, or an integer if no float is large enough."""
        try:
            return total / self._scale
        except OverflowError:
            return total // self._scale
