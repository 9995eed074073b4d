"""Literals whose start or end recurs within them, such as rules of dashes and padded signatures.

A sieve could compare each of them at every byte of a text that repeats in the same way. So it only
picks the stretches that have one of their heads. Aho and Corasick's automaton reads those
backwards, and tells the longest literal that starts at each place. The others there are its
prefixes, and each is looked at only once its previous match has ended.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, func, global_id, i32, kernel, library, u8
from vyre.library import Int32, own_run, runs
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter import sieves, trie
from vyre.scanner.filter.atoms import Atom
from vyre.scanner.filter.trie import BRANCHES, FALLBACK, LONGEST, NEXT_BYTE
from vyre.scanner.hits import Hits, new_hits
from vyre.scanner.schedule import Division

_STRETCH = 256
# A literal's row. Its longest prefix is another row, or -1, and its family is its shortest.
_PATTERN, _LENGTH, _PREFIX, _FAMILY = range(4)


class Tables(NamedTuple):
    heads: Any  # The table of their sieves.
    literals: Any
    nodes: Any
    branches: Any
    spelling: Any
    reach: int  # The length of the longest, less one.


@func
def _step(nodes: Any, branches: Any, node: Int32, byte: Int32) -> Int32:
    while nodes[node, NEXT_BYTE] != byte:
        low, high = nodes[node, BRANCHES], nodes[node + 1, BRANCHES]
        while low < high:
            middle = (low + high) >> 1
            if branches[middle, 0] == byte:
                return Int32(branches[middle, 1])
            low, high = (middle + 1, high) if branches[middle, 0] < byte else (low, middle)
        if node == 0:
            return 0
        node = Int32(nodes[node, FALLBACK])
    return node + 1


@kernel
def _note_heads(heads: Hits, size: Int32, lanes: Int32, has_head: Out[u8]) -> None:
    """If there were too many to list, reading everything is quicker."""
    for k in range(global_id(), heads.size(), max(lanes, 1)):
        has_head[heads.get(k)[1] // size] = 1
    if heads.length[0] > len(heads.keys):
        for k in range(global_id(), len(has_head), max(lanes, 1)):
            has_head[k] = 1


@kernel
def _find_longest(
    text: In[u8],
    bounds: In[i32],
    tables: Tables,
    has_head: In[u8],
    size: Int32,
    run: Int32,
    found: Hits,
) -> None:
    """An entry is a literal's row, and a range of starts at which it is the longest."""
    nodes, reach = tables.nodes, Int32(tables.reach)
    has_room, node, at = True, 0, Int32(len(text))
    first, end = own_run(len(has_head), run)
    for k in range(end - 1, first - 1, -1):  # They fall, so a lane can often just read on.
        if not has_head[k]:
            continue
        low = Int32(k) * size
        high = min(low + size, Int32(len(text)))
        if at > high + reach:
            node, at = 0, high + reach
        piece = piece_at(bounds, at - 1)
        literal, last, steady = -1, 0, -1
        while at > low and has_room:
            while at <= bounds[piece]:
                node, piece, steady = 0, piece - 1, -1
            node = 0 if at == bounds[piece + 1] else node
            at -= 1
            byte = Int32(text[at])
            if byte != steady:
                following = _step(nodes, tables.branches, node, Int32(tables.spelling[byte]))
                node, steady = following, byte if following == node else -1
            if at < high and nodes[node, LONGEST] != literal:
                if literal >= 0:
                    has_room = _note(found, tables.literals, literal, at + 1, last)
                literal, last = Int32(nodes[node, LONGEST]), at
        if literal >= 0:
            has_room = _note(found, tables.literals, literal, low, last)


@func
def _note(found: Any, literals: Any, literal: Int32, first: Int32, last: Int32) -> bool:
    """Two entries, which sort by family: one at `first` has the literal, and the next, `last`."""
    if (k := found.reserve(2)) >= 0:
        family = literals[literal, _FAMILY]
        found.put(k, family, 2 * first, literal)
        found.put(k + 1, family, 2 * first + 1, last)
    return bool(k >= 0)


@kernel
def _resume(
    literals: In[i32], patterns: In[i32], ends: In[i32], free: Out[i32], soonest: Out[i32]
) -> None:
    """Some `patterns`, in order, have a match from an earlier block that `ends` in this one."""
    k, low, high = global_id(), Int32(0), Int32(len(patterns))
    while low < high:
        middle = (low + high) >> 1
        low, high = (
            (middle + 1, high) if patterns[middle] <= literals[k, _PATTERN] else (low, middle)
        )
    free[k] = ends[low - 1] if low and patterns[low - 1] == literals[k, _PATTERN] else 0
    soonest[k] = 0


@kernel
def _choose(
    literals: In[i32], found: Hits, lanes: Int32, free: InOut[i32], soonest: InOut[i32], hits: Hits
) -> None:
    """A family has one shortest prefix, and one lane walks its entries. A literal is `free` from
    the end of its last match, and neither it nor a prefix is free before its `soonest`."""
    count, has_room = found.size(), True
    if global_id() == 0 and found.length[0] > len(found.keys):
        hits.overflow()
    for first in range(2 * global_id(), count, 2 * max(lanes, 1)):
        k, family = Int32(first), found.get(first)[0]
        if k > 0 and found.get(k - 1)[0] == family:
            continue
        while k < count and found.get(k)[0] == family:
            (_, doubled, longest), last = found.get(k), found.lasts[k + 1]
            start, k = doubled >> 1, k + 2
            while (start := max(start, Int32(soonest[longest]))) <= last and has_room:
                literal, wake = longest, start + literals[longest, _LENGTH]
                while literal >= 0 and soonest[literal] <= start:
                    if free[literal] <= start:
                        free[literal] = start + literals[literal, _LENGTH]
                        has_room = hits.add(literals[literal, _PATTERN], start, free[literal])
                    literal, wake = literals[literal, _PREFIX], min(wake, free[literal])
                soonest[longest] = min(wake, soonest[literal]) if literal >= 0 else wake


def build(atoms: list[Atom], head: int, ignores_case: bool) -> tuple[sieves.Form, Tables]:
    """The sieves look for the first `head` bytes of each."""
    heads = {Atom(0, atom.value[:head], atom.care[:head], is_whole=True): None for atom in atoms}
    form, table = sieves.build(list(heads))
    atoms = sorted(atoms, key=lambda atom: atom.value)
    values = [atom.value for atom in atoms]
    rows: Any = [[atom.pattern for atom in atoms], list(map(len, values)), *trie.prefixes(values)]
    spelling = bytes(range(256)).lower() if ignores_case else bytes(range(256))
    automaton = *trie.build([value[::-1] for value in values]), np.array([*spelling], np.uint8)
    literals = np.stack(rows, 1, dtype=np.int32)
    return form, Tables(table, literals, *automaton, max(map(len, values)) - 1)


def sift(
    form: sieves.Form,
    division: Division,
    text: sieves.Text,
    tables: Tables,
    taken: Any,
    hits: Hits,
    sort: Callable[[Hits], None],
) -> None:
    """Steps of a program, which add the literals' matches to `hits`."""
    size, lanes = library.call(max, _STRETCH, tables.reach), min(division.lanes, 1 << 14)
    heads, found = new_hits(4096 + text.bytes.size // 64, True), new_hits(hits.keys.size, False)
    heads.length[:] = found.length[:] = 0
    form.sift(division, text, tables.heads, heads)
    has_head = vy.zeros(runs(text.bytes.size, size), u8)
    _note_heads[lanes](heads, size, lanes, has_head)
    run = has_head.size // division.lanes + 1
    _find_longest[runs(has_head.size, run)](
        text.bytes, text.bounds, tables, has_head, size, run, found
    )
    sort(found)
    free, soonest = (vy.empty(tables.literals.shape[0], i32) for _ in range(2))
    _resume[free.size](tables.literals, *taken, free, soonest)
    _choose[lanes](tables.literals, found, lanes, free, soonest, hits)
