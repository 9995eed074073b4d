"""An acyclic graph whose vertices can be merged, kept in an order in which they can run.

A path between two vertices stays between their places in the order, so testing or merging a pair
looks only there (the method of Pearce and Kelly).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

Edge = tuple[int, int]
# Given each vertex's successors, `has_detour` for many pairs; or None if it cannot run here.
FindDetours = Callable[[Mapping[int, set[int]], Sequence[Edge]], list[bool] | None]

# Past this many visits, loading and running a FindDetours is quicker (benchmarks/optimiser).
BATCH_VISITS = 1_000_000
_SAMPLE = 32


class Ordering:
    def __init__(self) -> None:
        self.places: dict[int, int] = {}
        self.visits = 0
        self._before: dict[int, set[int]] = {}
        self._after: dict[int, set[int]] = {}
        self._detours: dict[Edge, bool] = {}  # The answers that hold until the next merger.

    def add(self, vertex: int, earlier: Iterable[int]) -> None:
        """Vertices are added in an order in which they can run, which is also their numbers'."""
        self.places[vertex] = vertex
        self._before[vertex], self._after[vertex] = set(earlier), set()
        for other in self._before[vertex]:
            self._after[other].add(vertex)

    def _between(self, edges: dict[int, set[int]], start: int, low: int, high: int) -> list[int]:
        """What `start` reaches without leaving the places strictly between `low` and `high`."""
        found, seen = [start], {start}
        for vertex in found:
            for other in edges[vertex]:
                if other not in seen and low < self.places[other] < high:
                    seen.add(other)
                    found.append(other)
        self.visits += len(found) - 1
        return found[1:]

    def has_detour(self, first: int, second: int) -> bool:
        """Whether something must run after `first` and before `second`."""
        if (first, second) in self._detours:
            return self._detours[first, second]
        later = self._between(self._after, first, self.places[first], self.places[second])
        return not self._before[second].isdisjoint(later)

    def span(self, pairs: Iterable[Edge]) -> int:
        """The most vertices that testing all `pairs` could visit."""
        return sum(self.places[second] - self.places[first] for first, second in pairs)

    def foresee(self, pairs: Sequence[Edge], find: FindDetours) -> int:
        """Test `pairs` together if a sample shows that to be quicker, and return how many were."""
        before, pairs = self.visits, [pair for pair in pairs if pair not in self._detours]
        for pair in pairs[::_SAMPLE]:
            self.has_detour(*pair)
            if (self.visits - before) * _SAMPLE >= BATCH_VISITS:
                if (answers := find(self._after, pairs)) is None:
                    break
                self._detours.update(zip(pairs, answers, strict=True))
                return len(pairs)
        return 0

    def merge(self, first: int, second: int, kept: int) -> None:
        """There is no detour. The result goes by `kept`, which is one of the two."""
        self._detours.clear()
        places, dropped = self.places, first + second - kept
        span = places[first], places[second]
        earlier = sorted(self._between(self._before, second, *span), key=places.__getitem__)
        later = sorted(self._between(self._after, first, *span), key=places.__getitem__)
        free = sorted(places[vertex] for vertex in (first, second, *earlier, *later))
        del free[len(earlier)], places[dropped]
        places.update(zip([*earlier, kept, *later], free, strict=True))
        for edges, reverse in ((self._before, self._after), (self._after, self._before)):
            for other in edges.pop(dropped) - {kept}:
                edges[kept].add(other)
                reverse[other].remove(dropped)
                reverse[other].add(kept)
            edges[kept].discard(dropped)
