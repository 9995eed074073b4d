"""One step of a Pike machine that finds all the leftmost-first matches in a single pass.

Threads are listed in order of preference, in groups that share a start, earliest first. When one
matches, those after it are cut, and those before it go on and may replace the match. A new group
is seeded behind the survivors even then: it finds the next match, in case the first one stands.

A list of threads is written as a key, which also says what the step that made it did:

    pattern, kind of the byte before, group that matched, ~origin, thread..., ~origin, thread...

Groups are named by their place in the previous list, so a key holds no position in the text, and
the result of a step can be cached.

If the pattern ends in a count, a thread that is whole copies behind a preferred one is dropped:
whatever text would take it to a match takes the other there first. So `a{10000}` needs one thread.
"""

from __future__ import annotations

from vyre import func
from vyre.library import Int32
from vyre.scanner.exact.automaton import ACCEPT, KINDS, NEXT, OTHER, TEST
from vyre.scanner.exact.memory import STAMP, Memory, clear
from vyre.scanner.exact.symbols import holds, looking_back
from vyre.scanner.exact.tables import COPIES, COPIES_END, ENTRY, PERIOD, Tables

PATTERN, BEFORE, MATCHED, THREADS = range(4)
NO_MATCH = -1
SEEDED = 1 << 30  # The origin of a new group.
_LAST_STAMP = 1 << 30


@func
def step(
    tables: Tables,
    memory: Memory,
    key: Int32,
    key_end: Int32,
    byte: Int32,
    kind: Int32,
    is_seeding: bool,
) -> Int32:
    """Draft the key that follows another at `byte`, and return where the draft ends."""
    words, draft = memory.words, memory.draft
    if words[memory.first + STAMP] > _LAST_STAMP:
        clear(memory, memory.visited, memory.stack)
        words[memory.first + STAMP] = 0
    stamp = walk = words[memory.first + STAMP] + 1
    words[memory.first + STAMP] = stamp + 1

    pattern = words[key + PATTERN]
    neighbours = KINDS * words[key + BEFORE] + kind
    entry = tables.patterns[pattern, ENTRY]
    copies, copies_end = tables.patterns[pattern, COPIES], tables.patterns[pattern, COPIES_END]
    period, leader = tables.patterns[pattern, PERIOD], Int32(-1)
    matched, group, open_group = NO_MATCH, Int32(-1), -1
    at, end = key + THREADS, draft + THREADS
    while at < key_end + is_seeding:
        if at == key_end:
            group, state = Int32(SEEDED), Int32(0)
        else:
            if words[at] < 0:
                group, at = group + 1, at + 1
            state = words[at]
        at += 1
        top = memory.stack
        while state >= 0:
            following = Int32(-1)
            if words[memory.visited + state] != walk:
                words[memory.visited + state] = walk
                test = tables.states[entry + state, TEST]
                onward = state + tables.states[entry + state, NEXT]
                other = state + tables.states[entry + state, OTHER]
                if test == ACCEPT:
                    # Ways that were cut short here must stay open to the new group.
                    matched, at, top, walk = group, key_end, memory.stack, stamp + 1
                elif test < 0:
                    if ~test >> neighbours & 1:
                        following = onward
                        if other != state:
                            words[top], top = other, top + 1
                elif not holds(tables.sets, test, byte):
                    following = other if other != state else -1
                elif words[memory.taken + onward] != stamp and not (
                    copies <= onward < leader and (leader - onward) % period == 0
                ):
                    leader = max(leader, onward) if onward < copies_end else leader
                    words[memory.taken + onward] = stamp
                    if open_group != group:
                        words[end], end, open_group = ~group, end + 1, group
                    words[end], end = onward, end + 1
            if following < 0 and top > memory.stack:
                top -= 1
                following = words[top]
            state = following
    words[draft + PATTERN] = pattern
    words[draft + BEFORE] = looking_back(tables, pattern, kind)
    words[draft + MATCHED] = matched
    return end
