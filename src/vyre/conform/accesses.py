"""Write array accesses in the patterns that a vectoriser tells apart, without races.

Inputs may be read anywhere. Each element of an output belongs to one invocation, which alone reads
and writes it. Every function has `t`, the invocation's number, and `n`, the number of invocations.
"""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import NamedTuple

from vyre.conform.expressions import INTEGERS, Expressions
from vyre.ir.types import BOOL, I32, U8, ScalarType
from vyre.runtime.backend import Capabilities

# An input that is "roomy" has at least ROOM * n + MARGIN elements, and an "exact" one has n.
ROOM, MARGIN = 3, 16


class Input(NamedTuple):
    name: str
    type: ScalarType
    kind: str  # "roomy", "exact", "grid" (the grid's shape) or "any"
    rank: int = 1


class Owned(NamedTuple):
    """An array of which the invocation has elements to itself. `place` writes an index."""

    name: str
    type: ScalarType
    place: Callable[[], str]
    readable: bool = True
    writable: bool = True
    atomic: bool = False


class Accesses(Expressions):
    def __init__(self, rng: random.Random, quiet: bool, library: bool, has: Capabilities) -> None:
        super().__init__(rng, quiet, library, has)
        self.inputs: list[Input] = []
        self.owned: list[Owned] = []
        self.shared: list[Input] = []
        self.axes: list[str] = []  # The names of the grid's indices, where they are in scope.
        # The share of reads that may be out of range. A few kernels fault, as both devices must.
        self.risk = 0.25 if quiet else self.pick(*[0.0] * 9, 0.05)

    def load(self, depth: int) -> tuple[str, ScalarType]:
        own = [array for array in self.owned if array.readable]
        if own and not self.uniform and depth >= -1 and self.chance(0.25):
            mine = self.rng.choice(own)
            return f"{mine.name}[{mine.place()}]", mine.type
        array = self.rng.choice(self.inputs + self.shared * (0 if self.uniform else 2))
        name, type = array.name, array.type
        if self.uniform or depth < -1:
            return f"{name}[{self.anywhere(array, depth)}]", type
        if array.kind == "roomy" and type is U8 and self.chance(0.5):
            wide = self.type([t for t in self.favourites + INTEGERS if t is not BOOL])
            return f"vy.unpack({wide}, {name}, {self._linear()})", wide
        if array.kind == "any" or self.chance(0.3):
            return f"{name}[{self.anywhere(array, depth)}]", type
        if array.kind == "roomy":
            return f"{name}[{self._linear()}]", type
        if array.kind == "grid" and self.axes:
            return self._stencil(array), type
        return self._guarded(name) if array.kind == "exact" else self._flat(array), type

    def _linear(self) -> str:
        """An index below ROOM * n + MARGIN - 8, give or take the risk."""
        offset = self.rng.randrange(8)
        if self.chance(self.risk):
            return self.pick(f"t - {offset}", f"4 * t + {offset}", f"n - t - {offset}", "t * t")
        return self.either(
            lambda: "t",
            lambda: f"t + {offset}",
            lambda: f"t + {self.small(8, 0)}",
            lambda: f"{self.small(8, 0)} + {self.pick('t', '2 * t')}",
            lambda: f"n - {self.pick('1 - t', 't', 't + 2')}",
            lambda: f"{self.pick('2 * t', 't * 3', '(t << 1)', 't + n', 't + t')} + {offset}",
            lambda: f"{self.pick('u32', 'i64', 'u64')}(t) + {offset}",
            lambda: self.pick("t // 2", "t >> 2", "t ^ 1", "t & ~3", "t % 8", "t // w", "t % w"),
        )

    def _guarded(self, name: str) -> str:
        if self.chance(self.risk):
            return self.pick(f"({name}[t + 1] if t <= n - 1 else 0)", f"{name}[min(t + 2, n)]")
        return self.pick(
            f"{name}[t]",
            f"{name}[n - 1 - t]",
            f"({name}[t {self.pick('+', '-')} 1] if 0 < t < n - 1 else {name}[t])",
            f"({name}[t + 3] if t + 3 < len({name}) else {name}[0])",
            f"({name}[0] if t < 2 else {name}[t - 2])",
            f"{name}[{self.pick('max(t - 1, 0)', 'min(t + 2, n - 1)', '(t + 5) % n')}]",
        )

    def _stencil(self, array: Input) -> str:
        parts = []
        for axis, i in enumerate(self.axes):
            last = f"{array.name}.shape[{axis}] - 1"
            options = [i, i, i, f"max({i} - 1, 0)", f"min({i} + 1, {last})", f"{last} - {i}"]
            parts.append(f"{i} + 1" if self.chance(self.risk) else self.rng.choice(options))
        return f"{array.name}[{', '.join(parts)}]"

    def _flat(self, array: Input) -> str:
        """The element of a grid-shaped array that has the invocation's number."""
        name = array.name
        width, height = f"{name}.shape[-1]", f"{name}.shape[-2]"
        rows = [f"t // {width} // {height}", f"t // {width} % {height}"]
        leading = [[], [f"t // {width}"], rows][array.rank - 1]
        return f"{name}[{', '.join([*leading, f't % {width}'])}]"

    def anywhere(self, array: Input, depth: int = 0) -> str:
        """Any index of `array`."""
        return ", ".join(self._within(f"{array.name}.shape[{k}]", depth) for k in range(array.rank))

    def _within(self, size: str, depth: int) -> str:
        if depth < -1:
            return self.pick("0", f"{size} - 1", f"w % {size}")
        if self.chance(self.risk):
            return self.value(self.type(INTEGERS), depth - 1)
        varying = not self.uniform and self.chance(0.4)
        base = f"(t + {self.pick(-2, 0, 1, 7)})" if varying else self.value(I32, depth)
        return self.pick(
            f"{base} % {size}",
            f"{base} % {size}",
            f"u32({base}) % u32({size})",
            f"min(max({base}, 0), {size} - 1)",
            f"max(min({base}, {size} - 1), 0)",
            f"({base} if 0 <= {base} < {size} else 0)",
        )
