"""Run a search from one set of sources, or from each of a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from vyre.errors import Code, CompileError, InputError
from vyre.graph.checking import vertices
from vyre.graph.graph import Graph, place_of
from vyre.library import Place, as_numbers, enters_devices


class Queries:
    """`sources` is a vertex, several that start one search together, or a row for each search."""

    def __init__(self, g: Graph, sources: Any) -> None:
        sources = as_numbers("sources", sources, Code.BAD_VERTEX, ranks=(0, 1, 2))
        self.place: Place = place_of(g, sources)
        self.is_batch = sources.ndim == 2
        if self.is_batch and self.place.is_traced:
            message = "a batch of searches cannot run inside a program"
            fix = "search from each set of sources in turn."
            raise CompileError(Code.BAD_TRACE, message, fix)
        self.given, self.has_nodes = sources, g._has_nodes()
        self.shape = (*sources.shape[:-1], g.num_nodes)
        self.sources = self._checked(sources, g.num_nodes)

    def _checked(self, sources: Any, num_nodes: int) -> list[Any]:
        if not self.is_batch:
            return [vertices(self.place, "sources", sources, num_nodes)]
        if isinstance(sources, np.ndarray):
            try:  # All at once is quicker, and row by row gives the position of a mistake.
                flat = vertices(self.place, "sources", sources.ravel(), num_nodes)
            except InputError:
                pass
            else:
                width = sources.shape[1]
                return [flat[k * width : (k + 1) * width] for k in range(len(sources))]
        return [vertices(self.place, f"sources[{k}]", r, num_nodes) for k, r in enumerate(sources)]

    @enters_devices
    def run(self, search: Callable[..., object], dtypes: Sequence[Any]) -> list[Any]:
        """Call `search(sources, *results)` for each query. A result has an element per vertex."""
        results = [self.place.empty(self.shape, dtype) for dtype in dtypes]
        with self.place.device:
            for query in self.each(results):
                search(*query)
        return results

    def each(self, results: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
        """Each query's sources, followed by its own part of each result."""
        for k, sources in enumerate(self.sources if self.has_nodes else ()):
            yield sources, *(result[k] if self.is_batch else result for result in results)
