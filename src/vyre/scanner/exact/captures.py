"""Find a capture group within a match, by a Pike machine whose threads carry the group's span.

Threads start only at the match's start. Of those that accept at its end, the most preferred is the
match. A lane follows one group at a time, so its memory does not grow with their number.
"""

from __future__ import annotations

from typing import Any

from vyre import In, InOut, Out, func, global_id, i32, kernel, u8, u32
from vyre.library import Int32
from vyre.scanner.exact.automaton import ACCEPT, CAPTURE, KINDS, NEXT, OTHER, TEST
from vyre.scanner.exact.symbols import END, Piece, decode, holds, kind_before, kind_of
from vyre.scanner.exact.tables import DECODES, Tables

ABSENT, NO_MATCH = -1, -2
# A lane's memory has rows of a state and a span: two lists of threads, and then a stack. The fourth
# part has the last step that came by each state.
_STACK, _VISITED, PARTS = 2, 3, 4


@func
def _put(memory: Any, row: Int32, state: Int32, low: Int32, high: Int32) -> Int32:
    memory[row, 0], memory[row, 1], memory[row, 2] = state, low, high
    return row + 1


@func
def _span(
    tables: Tables, piece: Piece, start: Int32, end: Int32, group: Int32, memory: Any, base: Int32
) -> tuple[Int32, Int32]:
    states, size = tables.states, Int32(len(tables.states))
    stack, visited = base + _STACK * size, base + _VISITED * size
    for k in range(size):
        memory[visited + Int32(k), 0] = -1
    first, last = base, _put(memory, base, 0, ABSENT, ABSENT)
    low = high = Int32(NO_MATCH)
    for place in range(start, end + 1):
        at = Int32(place)
        byte = Int32(piece.text[at]) if at < piece.end else END
        kind = kind_of(byte)
        if byte >> 7 == 1 and tables.patterns[0, DECODES]:
            kind = decode(tables, 0, piece, at)[0]
        neighbours = KINDS * kind_before(tables, 0, piece, at) + kind
        following = filled = base + size if first == base else base
        top = stack
        while top > stack or first < last:
            if top > stack:
                top = row = top - 1
            else:
                row, first = first, first + 1
            state, opened, closed = memory[row, 0], memory[row, 1], memory[row, 2]
            while memory[visited + state, 0] != at:
                memory[visited + state, 0] = at
                test, onward = states[state, TEST], state + states[state, NEXT]
                other = state + states[state, OTHER]
                if test == ACCEPT:
                    if at == end:
                        low, high = opened, closed
                elif test <= CAPTURE:
                    opened = at if CAPTURE - test == 2 * group else opened
                    closed = at if CAPTURE - test == 2 * group + 1 else closed
                    state = onward
                elif test < 0:
                    if ~test >> neighbours & 1:
                        if other != state:
                            top = _put(memory, top, other, opened, closed)
                        state = onward
                elif holds(tables.sets, test, byte):
                    filled = _put(memory, filled, onward, opened, closed)
                else:
                    state = other
        first, last = following, filled
    return low, high


@kernel(workgroup=1)
def find_spans(
    patterns: In[i32],
    states: In[i32],
    sets: In[u32],
    text: In[u8],
    places: In[i32],
    lanes: Int32,
    memory: InOut[i32],
    spans: Out[i32],
) -> None:
    """A row of `places` is where a match's text begins, where the match starts and ends, and where
    the text ends. `spans` has a column for each group from 1."""
    tables, groups = Tables(patterns, states, sets, None), spans.shape[1]
    base = Int32(global_id() * PARTS * len(states))
    for task in range(global_id(), len(places) * groups, max(lanes, 1)):
        k, group = divmod(Int32(task), Int32(groups))
        piece = Piece(text, places[k, 0], places[k, 3], END)
        span = _span(tables, piece, places[k, 1], places[k, 2], group + 1, memory, base)
        spans[k, group, 0], spans[k, group, 1] = span
