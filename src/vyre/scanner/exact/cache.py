"""The steps that a worker has taken, kept as a deterministic automaton that grows as it is used.

A cached state is the address of its row, which has the next state for each class of byte, with
and without seeding. Before the row lie a header and the state's key. An entry is 0 until its step
has been taken, and negative if the step needs more than `glide` does. A full cache is
emptied, so a pattern with exponentially many states costs a step of the Pike machine a byte.
"""

from __future__ import annotations

from typing import Any

from vyre import func, i32, u32
from vyre.library import Int32
from vyre.scanner.exact.memory import IDLE, USED, Memory, clear
from vyre.scanner.exact.pike import BEFORE, MATCHED, NO_MATCH, PATTERN, SEEDED, THREADS

# The header, counted back from the row. MOVE is `dropped << 16 | kept` if the groups that survived
# were neighbours, and SCATTERED otherwise. KEY is where the key begins, and CHAIN is the next state
# in the same bucket.
MOVE, WINNER, KEY, CHAIN = range(-1, -5, -1)
KEY_END = CHAIN
SCATTERED = -1
_MOST_IN_A_MOVE = 1 << 15


@func
def forget_idle_states(memory: Memory) -> None:
    clear(memory, memory.first + IDLE, memory.ring)


@func
def has_threads(memory: Memory, state: Int32) -> bool:
    return bool(memory.words[state + KEY] + THREADS < state + KEY_END)


@func
def _mixed(digest: Any, word: Int32) -> Any:
    return (digest + u32(word)) * 0x9E3779B1


@func
def _bucket(memory: Memory, digest: Any) -> Int32:
    return Int32(memory.buckets + (i32(digest >> 16) & memory.visited - memory.buckets - 1))


@func
def idle_state(memory: Memory, pattern: Int32, before: Int32) -> Int32:
    """The pattern's state with no threads, or 0 if the cache lacks it. This writes nothing."""
    words = memory.words
    state: Int32 = words[_bucket(memory, _mixed(_mixed(_mixed(u32(0), pattern), before), NO_MATCH))]
    while state != 0:
        key = words[state + KEY]
        is_idle = not has_threads(memory, state) and words[key + MATCHED] == NO_MATCH
        if is_idle and words[key + PATTERN] == pattern and words[key + BEFORE] == before:
            break
        state = words[state + CHAIN]
    return state


@func
def intern(memory: Memory, draft_end: Int32, columns: Int32) -> tuple[Int32, bool]:
    """The state whose key is the draft, and whether the cache was emptied to add it."""
    words, draft, length = memory.words, memory.draft, draft_end - memory.draft
    digest = u32(0)
    for k in range(draft, draft_end):
        digest = _mixed(digest, words[k])
    bucket = _bucket(memory, digest)

    state: Int32 = words[bucket]
    while state != 0:
        key, same = words[state + KEY], Int32(0)
        if state + KEY_END - key == length:
            while same < length and words[key + same] == words[draft + same]:
                same += 1
        if same == length:
            return state, False
        state = words[state + CHAIN]

    needed = length - KEY_END + columns
    is_full = memory.cache + words[memory.first + USED] + needed > memory.end
    if is_full:
        clear(memory, memory.buckets, memory.visited)
        forget_idle_states(memory)
        words[memory.first + USED] = 0
    key = memory.cache + words[memory.first + USED]
    words[memory.first + USED] = words[memory.first + USED] + needed
    state = key + length - KEY_END
    clear(memory, state, state + columns)
    for k in range(length):
        words[key + Int32(k)] = words[draft + Int32(k)]
    words[state + MOVE] = _move(memory, draft_end)
    words[state + WINNER] = words[draft + MATCHED]
    words[state + KEY] = key
    words[state + CHAIN], words[bucket] = words[bucket], state
    return state, is_full


@func
def _move(memory: Memory, draft_end: Int32) -> Int32:
    dropped, last, kept = Int32(0), Int32(-1), Int32(0)
    for k in range(memory.draft + THREADS, draft_end):
        origin = ~memory.words[k]
        if 0 <= origin < SEEDED:
            dropped, last, kept = origin if kept == 0 else dropped, origin, kept + 1
    are_neighbours = last - dropped + 1 == kept and last + 1 < _MOST_IN_A_MOVE
    return dropped << 16 | kept if are_neighbours else SCATTERED


@func
def is_plain(memory: Memory, state: Int32) -> bool:
    """Whether entering the state slides the groups along, with no gaps between those it keeps."""
    return bool(memory.words[state + MOVE] != SCATTERED)


@func
def is_steady(memory: Memory, state: Int32) -> bool:
    """Whether entering the state many times in a row does no more than the last time alone."""
    move = memory.words[state + MOVE]
    return bool(0 <= move < 1 << 16 and memory.words[state + WINNER] < move)
