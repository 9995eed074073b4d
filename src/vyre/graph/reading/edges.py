"""What the reader of each format returns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.errors import Code, InputError, Location
from vyre.graph.graph import Graph


class Edges(NamedTuple):
    """`src` and `dst` hold positions in `labels`. Weights that are written whole are integers."""

    src: NDArray[Any]
    dst: NDArray[Any]
    weights: NDArray[Any] | None
    labels: NDArray[Any]
    directed: bool = True
    how: str = ""  # The file was read.
    no_lengths: InputError | None = None  # Only shortest paths need weights, so only they raise it.

    def with_reverses(self, which: NDArray[np.bool_] | bool = True, sign: int = 1) -> Edges:
        """Those undirected edges become two directed ones, unless they are self-loops."""
        back = (self.src != self.dst) & which
        src, dst = np.append(self.src, self.dst[back]), np.append(self.dst, self.src[back])
        weights = self.weights
        weights = None if weights is None else np.append(weights, sign * weights[back])
        return self._replace(src=src, dst=dst, weights=weights, directed=True)

    def graph(self) -> Graph:
        g = Graph.from_edges(*self[:3], len(self.labels), self.directed, labels=self.labels)
        if g._no_lengths:
            g._no_lengths.notes.append("The edges of the file are counted from 0.")
        g._no_lengths = self.no_lengths or g._no_lengths
        return g


def miscount(declared: int, found: int, noun: str, place: Location) -> InputError:
    problem = f"declares {declared:,} {noun} but has {found:,}"
    fix = "correct the count on this line, or remove the extra lines."
    if found < declared:
        problem = f"is cut short: it {problem}"
        fix = "copy or download it again; if lines were removed on purpose, correct this line."
    return InputError(Code.WRONG_COUNT, f"the file {problem}", fix, place)
