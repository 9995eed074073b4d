"""Answer many of the planner's cycle checks at once, as dataflow on vy.graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from vyre.graph import Graph, dataflow
from vyre.planner.ordering import Edge
from vyre.runtime import registry

_WORDS = 32  # Of each vertex's set, in one batch of questions.


def find_detours(after: Mapping[int, set[int]], pairs: Sequence[Edge]) -> list[bool]:
    """For each pair, whether a path of two or more edges leads from its first to its second.

    Each first vertex has a bit. One flow carries it to all that the vertex reaches, and a second
    carries that on by at least one more edge.
    """
    tails = np.repeat(list(after), [len(heads) for heads in after.values()])
    heads = np.fromiter(chain.from_iterable(after.values()), np.int32)
    firsts, seconds = np.array(pairs).T
    sources, numbers = np.unique(firsts, return_inverse=True)
    found = np.zeros(len(pairs), bool)
    with registry.device("cpu"):
        graph = Graph.from_edges(tails, heads, num_nodes=max(after) + 1)
        nothing = np.zeros((graph.num_nodes, _WORDS), np.uint32)
        for start in range(0, len(sources), 32 * _WORDS):
            (asked,) = np.nonzero((start <= numbers) & (numbers < start + 32 * _WORDS))
            words, places = np.divmod(numbers[asked] - start, 32)
            bits, reached = (1 << places).astype(np.uint32), nothing.copy()
            reached[firsts[asked], words] = bits
            for _ in range(2):
                reached, _ = dataflow(graph, reached, nothing)
            found[asked] = reached[seconds[asked], words] & bits
    return list(map(bool, found))
