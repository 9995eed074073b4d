"""Write a tree out as the states of a nondeterministic automaton.

A state is three numbers: a test, where to go if it passes, and another way to go, or 0 for none.

| Test            | Passes                                            | The other way              |
|-----------------|---------------------------------------------------|----------------------------|
| A set's number  | If the next byte is in the set, and consumes it   | Is taken if it fails       |
| `~mask`         | If `mask` has the bit for the neighbouring bytes  | Is taken too, but second   |
| `CAPTURE - k`   | Always, and notes the position in slot `k`        |                            |

Jumps are relative, and a piece of code is left at its end, so pieces are joined and repeated as
plain bytes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from struct import Struct
from typing import NamedTuple

from vyre.scanner.tree import (
    Anchor,
    Boundary,
    Bytes,
    Capture,
    Choice,
    Node,
    Repeat,
    Sequence,
    choice,
    sequence,
)

TEST, NEXT, OTHER = range(3)
# What lies on one side of a position. A LETTER is a byte of a word character past ASCII, and a
# STRAY is part of no character. No anchor looks back for one, so a mask has 5 times 6 bits.
PLAIN, WORD, NEWLINE, EDGE, LETTER, STRAY = range(6)
KINDS = STRAY + 1
ALWAYS, ACCEPT = ~((1 << STRAY * KINDS) - 1), ~0
CAPTURE = ALWAYS - 1


def _where(holds: Callable[[int, int], bool]) -> int:
    return ~sum(holds(*divmod(bit, KINDS)) << bit for bit in range(STRAY * KINDS))


_ON_KINDS: dict[Boundary, Callable[[int, int], bool]] = {
    Boundary.TEXT_START: lambda before, after: before == EDGE,
    Boundary.TEXT_END: lambda before, after: after == EDGE,
    Boundary.LINE_START: lambda before, after: before in (EDGE, NEWLINE),
    Boundary.LINE_END: lambda before, after: after in (EDGE, NEWLINE),
    Boundary.AT_LETTER: lambda before, after: after == LETTER,
    Boundary.AT_SIGN: lambda before, after: after == PLAIN,
    Boundary.AT_STRAY: lambda before, after: after == STRAY,
}
# These are told whether a word lies on each side.
ON_WORDS: dict[Boundary, Callable[[bool, bool], bool]] = {
    Boundary.WORD: lambda before, after: before != after,
    Boundary.NOT_WORD: lambda before, after: before == after,
    Boundary.WORD_START: lambda before, after: after and not before,
    Boundary.WORD_END: lambda before, after: before and not after,
    Boundary.AFTER_NO_WORD: lambda before, after: not before,
    Boundary.BEFORE_NO_WORD: lambda before, after: not after,
}


@cache
def anchor_test(kind: Boundary, is_unicode: bool = False) -> int:
    if kind in _ON_KINDS:
        return _where(_ON_KINDS[kind])
    words = (WORD, LETTER) if is_unicode else (WORD,)
    return _where(lambda before, after: ON_WORDS[kind](before in words, after in words))


_STATE = Struct("3i")
_state, STATE_BYTES = _STATE.pack, _STATE.size
# Classes are shared among patterns, so the code of a node that could be one is kept.
_CLASS_SIZE, _CLASS_DEPTH = 4096, 7
_SHARED_PREFIX = 6  # Alternatives share states for this many bytes, which spreads out a word list.


class _Switch(NamedTuple):
    """Alternatives that begin with different bytes, so that at most one of them is followed."""

    firsts: list[int]
    rests: list[Node]


class Writer:
    """`sets` numbers the sets of bytes that the code so far tests."""

    def __init__(self) -> None:
        self.sets: dict[int, int] = {}
        self._known: dict[Node, bytes] = {}

    def write(self, tree: Node) -> bytes:
        done: list[bytes] = []
        # Each node that is open, its parts still to write, where in `done` they begin, and how
        # many switches lie above it.
        path: list[tuple[Node | _Switch, Iterator[Node | _Switch], int, int]] = []
        path.append((Sequence((tree,)), iter([tree]), 0, 0))
        while path:
            node, parts, first, shared = path[-1]
            for part in parts:
                if isinstance(part, _Switch):
                    path.append((part, iter(part.rests), len(done), shared + 1))
                    break
                if (code := self._known.get(part)) is None:
                    path.append((part, iter(_parts(part, shared)), len(done), shared))
                    break
                done.append(code)
            else:
                path.pop()
                done[first:] = [self._join(node, done[first:])]
                if not isinstance(node, _Switch) and _could_be_class(node):
                    self._known[node] = done[-1]
        return done[0] + _state(ACCEPT, 0, 0)

    def count_states(self, node: Node) -> int:
        """Of a node that lies in no choice."""
        return _length(self.write(node)) - 1

    def set_number(self, members: int) -> int:
        return self.sets.setdefault(members, len(self.sets))

    def _join(self, node: Node | _Switch, parts: list[bytes]) -> bytes:
        match node:
            case Bytes(members):
                return _state(self.set_number(members), 1, 0)
            case Anchor(kind, is_unicode):
                return _state(anchor_test(kind, is_unicode), 1, 0)
            case Capture(slot):
                return _state(CAPTURE - slot, 1, 0)
            case Sequence():
                return b"".join(parts)
            case Repeat():
                return _repeat(node, parts[0] or _state(ALWAYS, 1, 0))
            case Choice():
                return _branch([ALWAYS] * (len(parts) - 1), parts)
            case _Switch(firsts):
                return _branch([self.set_number(members) for members in firsts], parts)


def _could_be_class(node: Node) -> bool:
    return node.size <= _CLASS_SIZE and node.depth <= _CLASS_DEPTH


def _length(code: bytes) -> int:
    return len(code) // _STATE.size


def _parts(node: Node, shared: int) -> list[Node | _Switch]:
    match node:
        case Choice(items) if shared < _SHARED_PREFIX:
            return _switches(items)
        case Choice(items) | Sequence(items):
            return list(items)
        case Repeat(item):
            return [item]
    return []


def _switches(items: tuple[Node, ...]) -> list[Node | _Switch]:
    """Gather neighbours by their first byte. Order matters only among those that can both match."""
    runs: list[Node | dict[int, list[Node]]] = []
    used = 0
    for item in items:
        first, *rest = item.items if isinstance(item, Sequence) and item.items else [item]
        if not isinstance(first, Bytes):
            runs.append(item)
            continue
        run = runs[-1] if runs else None
        if not isinstance(run, dict) or (first.members & used and first.members not in run):
            run, used = {}, 0
            runs.append(run)
        run.setdefault(first.members, []).append(sequence(rest))
        used |= first.members
    return [
        _Switch(list(run), [choice(rests) for rests in run.values()])
        if isinstance(run, dict)
        else run
        for run in runs
    ]


def _branch(tests: list[int], bodies: list[bytes]) -> bytes:
    """Each body behind its test, whose other way is the next test. The last may have none."""
    pieces: list[bytes] = []
    later = 0  # The states after the current body.
    for k in reversed(range(len(bodies))):
        body = bodies[k]
        if body and later:
            body += _state(ALWAYS, later + 1, 0)
        if k < len(tests):
            is_last = k == len(bodies) - 1
            body = (
                _state(tests[k], 1 if body else later + 1, 0 if is_last else _length(body) + 1)
                + body
            )
        pieces.append(body)
        later += _length(body)
    return b"".join(reversed(pieces))


def _repeat(node: Repeat, body: bytes) -> bytes:
    def fork(again: int, leave: int) -> bytes:
        return _state(ALWAYS, again, leave) if node.greedy else _state(ALWAYS, leave, again)

    length = _length(body)
    if node.high is not None:
        optional = range(node.high - node.low, 0, -1)
        return body * node.low + b"".join(fork(1, k * (length + 1)) + body for k in optional)
    if node.low:
        return body * node.low + fork(-length, 1)
    if node.item.shortest == 0:
        # As (x+)?, or an empty x would find the loop's fork taken, and lose its turn to leave.
        return fork(1, length + 2) + body + fork(-length, 1)
    return fork(1, length + 2) + body + _state(ALWAYS, -length - 1, 0)
