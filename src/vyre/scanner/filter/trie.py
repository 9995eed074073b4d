"""Build Aho and Corasick's automaton, in a few words for each byte of its strings."""

from __future__ import annotations

from array import array

import numpy as np

from vyre.scanner.annotations import HostArray

# A node's row has the byte that leads to the next row, where its other children are listed, the
# node of its longest proper suffix, and the longest string that it ends with. -1 stands for none.
NEXT_BYTE, BRANCHES, FALLBACK, LONGEST = range(4)


def prefixes(strings: list[bytes]) -> tuple[list[int], HostArray]:
    """For each of some sorted strings, the last earlier one that is a prefix of it, or -1, and the
    first that is, which may be itself."""
    longest, shortest, chain = list[int](), list[int](), list[int]()
    for k, string in enumerate(strings):
        while chain and not string.startswith(strings[chain[-1]]):
            chain.pop()
        longest.append(chain[-1] if chain else -1)
        chain.append(k)
        shortest.append(chain[0])
    return longest, np.array(shortest, np.int64)


def _shared(first: bytes, second: bytes) -> int:
    """The length of their common prefix."""
    size = min(len(first), len(second))
    difference = int.from_bytes(first[:size], "big") ^ int.from_bytes(second[:size], "big")
    return size - (difference.bit_length() + 7) // 8


def build(strings: list[bytes]) -> tuple[HostArray, HostArray]:
    """The nodes, and the branches as a byte and a child. Of equal strings, the last is named."""
    next_bytes, path, previous = array("i", [-1]), [0], b""
    branches: dict[int, int] = {}  # By the node, shifted, and the byte.
    ends: dict[int, int] = {}
    tails: dict[int, list[tuple[int, int, int]]] = {}  # By depth: a parent, a byte and a child.
    for k in sorted(range(len(strings)), key=strings.__getitem__):
        string, depth, child = strings[k], _shared(previous, strings[k]), len(next_bytes)
        del path[depth + 1 :]
        if depth < len(string):
            branches[path[-1] << 8 | string[depth]] = child
            tails.setdefault(depth, []).append((path[-1], string[depth], child))
            next_bytes.extend([*string[depth + 1 :], -1])
            path += range(child, len(next_bytes))
        ends[path[-1]], previous = k, string

    fallbacks, longest = array("i", [0]) * len(next_bytes), array("i", [-1]) * len(next_bytes)
    edges: list[tuple[int, int, int]] = []
    for depth in range(max(map(len, strings))):
        edges += tails.get(depth, ())
        for node, byte, child in edges:
            fallback = 0
            while node and not fallback:
                node = fallbacks[node]
                is_next = next_bytes[node] == byte
                fallback = node + 1 if is_next else branches.get(node << 8 | byte, 0)
            fallbacks[child], longest[child] = fallback, ends.get(child, longest[fallback])
        edges = [(n, next_bytes[n], n + 1) for _, _, n in edges if next_bytes[n] >= 0]

    keys, children = np.array(sorted(branches.items()), np.int64).T
    nodes = np.zeros((len(next_bytes) + 1, 4), np.int32)
    nodes[:, BRANCHES] = (keys >> 8).searchsorted(np.arange(len(nodes)))
    nodes[:-1, NEXT_BYTE], nodes[:-1, FALLBACK], nodes[:-1, LONGEST] = (
        next_bytes,
        fallbacks,
        longest,
    )
    return nodes, np.stack([keys & 255, children], 1).astype(np.int32)
