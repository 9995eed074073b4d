"""Literals whose start or end recurs within them, such as rules of dashes and padded signatures.

A sieve could compare each of them at every byte of a text that repeats in the same way. So it only
picks the stretches that have one of their heads. Aho and Corasick's automaton reads those
backwards, and tells the longest literal that starts at each place. The others there are its
prefixes, and each is looked at only once its previous match has ended.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.frontend.annotations import In, InOut, i32, u8
from vyre.frontend.source import func
from vyre.ops.common import Int32, own_run, runs
from vyre.runtime.arguments import HostArray
from vyre.scanner.blocks import piece_at
from vyre.scanner.filter import trie
from vyre.scanner.filter.atoms import FULL, Atom, finish, report
from vyre.scanner.filter.overlaps import by_pattern
from vyre.scanner.filter.sieves import NO_HITS, Crowded, Hits, Sieves, reported
from vyre.scanner.filter.trie import BRANCHES, FALLBACK, LONGEST, NEXT_BYTE
from vyre.scanner.filter.work import Resident, Work

_STRETCH = 256
_PATTERN, _LENGTH, _PREFIX = range(3)  # A literal's row. Its longest prefix is another row, or -1.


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
def _find_longest(
    text: In[u8],
    bounds: In[i32],
    nodes: In[i32],
    branches: In[i32],
    spelling: In[u8],
    stretches: In[i32],
    size: Int32,
    reach: Int32,
    run: int,
    batch: Int32,
    hits: InOut[i32],
) -> None:
    """A hit is a literal's row, and a range of starts at which it is the longest."""
    row, node, at = 0, 0, Int32(len(text))
    for k in range(*own_run(len(stretches), run)):  # They fall, so a lane can often just read on.
        low = Int32(stretches[k])
        high = min(low + size, Int32(len(text)))
        if at > high + reach:
            node, at = 0, high + reach
        piece = piece_at(bounds, at - 1)
        literal, last, steady = -1, 0, -1
        while at > low and row != FULL:
            while at <= bounds[piece]:
                node, piece, steady = 0, piece - 1, -1
            node = 0 if at == bounds[piece + 1] else node
            at -= 1
            byte = Int32(text[at])
            if byte != steady:
                following = _step(nodes, branches, node, Int32(spelling[byte]))
                node, steady = following, byte if following == node else -1
            if at < high and nodes[node, LONGEST] != literal:
                if literal >= 0:
                    row = report(hits, row, batch, literal, at + 1, last)
                literal, last = Int32(nodes[node, LONGEST]), at
        if literal >= 0:
            row = report(hits, row, batch, literal, low, last)
    finish(hits, row, batch)


@kernel
def _choose(
    literals: In[i32],
    found: In[i32],
    families: In[i32],
    run: int,
    batch: Int32,
    free: InOut[i32],
    soonest: InOut[i32],
    hits: InOut[i32],
) -> None:
    """A family has one shortest prefix, and one lane walks its rows of `found`. A literal is `free`
    from the end of its last match, and neither it nor a prefix is free before its `soonest`."""
    first, end = own_run(len(families) - 1, run)
    row = 0
    for k in range(families[first], families[end]):
        longest, start = found[k, 0], Int32(found[k, 1])
        while (start := max(start, Int32(soonest[longest]))) <= found[k, 2] and row != FULL:
            literal, wake = longest, start + literals[longest, _LENGTH]
            while literal >= 0 and soonest[literal] <= start:
                if free[literal] <= start:
                    row = report(hits, row, batch, literals[literal, _PATTERN], start, start)
                    free[literal] = start + literals[literal, _LENGTH]
                literal, wake = literals[literal, _PREFIX], min(wake, free[literal])
            soonest[longest] = min(wake, soonest[literal]) if literal >= 0 else wake
    finish(hits, row, batch)


class Repetitive:
    def __init__(self, atoms: list[Atom], head: int, ignores_case: bool) -> None:
        """The sieve looks for the first `head` bytes of each."""
        heads = {Atom(0, atom.value[:head], atom.care[:head]): None for atom in atoms}
        self.sieves = Sieves(list(heads))
        atoms = sorted(atoms, key=lambda atom: atom.value)
        values = [atom.value for atom in atoms]
        prefixes, self._families = trie.prefixes(values)
        rows = [[atom.pattern for atom in atoms], list(map(len, values)), prefixes]
        literals = np.stack(rows, 1, dtype=np.int32)
        self._patterns, self._reach = literals[:, _PATTERN], max(rows[_LENGTH]) - 1
        spelling = bytes(range(256)).lower() if ignores_case else bytes(range(256))
        automaton = trie.build([value[::-1] for value in values])
        self._tables = Resident([literals, *automaton, np.frombuffer(spelling, np.uint8).copy()])

    def find(self, work: Work, rows: int, taken: HostArray) -> Hits:
        """The block's matches, if they fit in so many `rows`. For each pattern, `taken` is where
        its match from an earlier block ends."""
        literals, *automaton = self._tables.on(work.device)
        lanes, batch = work.schedule.lanes, work.schedule.batch
        size = max(_STRETCH, self._reach)
        if not len(stretches := self._stretches(work, rows, size)):
            return NO_HITS
        run = runs(len(stretches), lanes)
        work.clear_hits(rows)
        _find_longest[runs(len(stretches), run)](
            work.text, work.bounds, *automaton, stretches, size, self._reach, run, batch, work.hits
        )
        if not len(hits := reported(work, rows)):
            return hits
        found = hits.rows()
        found = found.take(np.argsort(found[:, 1], kind="stable"), 0)
        order, families = by_pattern(self._families[found[:, :1]])
        firsts = np.flatnonzero(np.diff(families[:, 0], prepend=-1, append=-1)).astype(np.int32)
        run, free = runs(len(firsts) - 1, lanes), taken[self._patterns]
        state = free, np.zeros_like(free)
        work.clear_hits(rows)
        _choose[runs(len(firsts) - 1, run)](
            literals, found.take(order, 0), firsts, run, batch, *state, work.hits
        )
        return reported(work, rows)

    def _stretches(self, work: Work, rows: int, size: int) -> HostArray:
        """Where those that may hold a start begin, from the last to the first."""
        has_head = np.zeros(runs(len(work.text), size), bool)
        try:
            heads = self.sieves.find(work, min(rows, 4096 + len(work.text) // 64))
            has_head[heads.rows()[:, 1] // size] = True
        except Crowded:  # Reading everything is quicker than listing so many.
            has_head[:] = True
        return (np.flatnonzero(has_head)[::-1] * size).astype(np.int32)
