"""A quick test of the text beside an atom, which turns most false alarms away.

A guard is the nearest 31 positions of a chain, run as a bit-parallel automaton: bit `k` of the
state says that the text so far can end at position `k`. It errs only by letting a place through.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from vyre import func, u32
from vyre.library import Int32
from vyre.scanner.filter.chains import ANY, Step
from vyre.scanner.filter.rarity import as_flags
from vyre.scanner.filter.table import Table

# For each position: its class, whether it may be left out, and whether it may repeat.
Guard: TypeAlias = tuple[tuple[int, bool, bool], ...]

_POSITIONS = 31
_MAX_OPTIONAL = 3
_MAX_WALK = 80
# A guard's row has a mask of positions for each byte, and then these masks.
_OPTIONAL, _REPEATS, _FINAL = 256, 257, 258
_ROW = 259


def guard_of(steps: Iterable[Step], edge: int) -> Guard:
    """`steps` lead away from the atom, and a byte of the class `edge` follows them."""
    positions: list[tuple[int, bool, bool]] = []
    for members, low, high in (*steps, Step(edge)):
        positions += [(members, False, False)] * min(low, _POSITIONS)
        if high is not None and high - low <= _MAX_OPTIONAL:
            positions += [(members, True, False)] * (high - low)
        elif low:
            positions[-1] = members, False, True
        else:
            positions.append((members, True, True))
        if len(positions) >= _POSITIONS:
            break
    del positions[_POSITIONS:]
    while positions and (positions[-1][1] or positions[-1][0] == ANY):
        positions.pop()
    return tuple(positions)


def tabulate(target: Table, guards: list[Guard]) -> dict[Guard, int]:
    """Add their rows, and return the address of each. An empty guard has none, and gets -1."""
    distinct = [guard for guard in dict.fromkeys(guards) if guard]
    table = np.zeros((len(distinct), _ROW), np.uint32)
    for row, guard in zip(table, distinct, strict=False):
        classes, optional, repeats = zip(*guard, strict=True)
        bits = 2 << np.arange(len(guard))
        row[:256] = bits @ np.array([as_flags(members) for members in classes])
        row[_OPTIONAL], row[_REPEATS], row[_FINAL] = bits @ optional, bits @ repeats, bits[-1]
    first = target.add(table)
    return {(): -1} | {guard: first + k * _ROW for k, guard in enumerate(distinct)}


@func
def allows(guards: Any, row: Int32, text: Any, at: Int32, room: Int32, direction: Int32) -> bool:
    """Whether the text from `at` may suit the guard. Past `room` bytes, anything may."""
    if row < 0:
        return True
    optional, repeats = u32(guards[row + _OPTIONAL]), u32(guards[row + _REPEATS])
    state, final = u32(1), u32(guards[row + _FINAL])
    for k in range(min(room, _MAX_WALK)):
        following = state << 1
        # The sum's carry runs through each row of optional positions, to the one after it.
        following |= ((following & optional) + optional) ^ optional
        state = (following | state & repeats) & u32(guards[row + text[at + Int32(k) * direction]])
        if state == 0 or state >= final:
            break
    return bool(state != 0)
