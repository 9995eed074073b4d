"""The rows that hold an e-graph's nodes, and the hash table that finds one by its contents.

Every row has two children. Class 0 stands for a missing one, and a node with more than two keeps
them in a balanced tree of LINK rows, which users never see. Links merge only by congruence, so two
wide nodes are congruent exactly when their rows are.

The low bits of a row's signature give its first slot in the table, and a second hash the stride, so
rows whose signatures collide part after one probe. An entry holds the row's number plus one under
the signature's other bits, which spare most comparisons. Only contents decide what is equal. A
row's three numbers do not fit the key of a `vy.toolkit.HashTable`, nor can that vacate a slot.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import vyre as vy
from vyre import i32, u32
from vyre.library import Int32

# The columns. PRICE ranks the cost that a file gave the node, among all of that file's costs. STAMP
# is the iteration in which the row last changed, and SLOT its place in the table.
OP, LEFT, RIGHT, CLASS, PRICE, STAMP, SLOT, WIDTH = range(8)
# The engine's own operators. An EQUAL row asks for its two children to be united.
DEAD, EQUAL, LINK, FIRST_OPERATOR = range(4)
NOTHING, NO_ID = 0, 2**31 - 1  # Below and above every id.
UNPRICED = 2**31 - 1
UNPLACED = -1
BLANK = UNPRICED, 0, UNPLACED  # The last columns of a new row.
# Entries of the table that name no row. A search goes on past the second.
EMPTY, VACATED = 0, -(2**31)
# So that the rows have fewer than 2**31 elements, with those that one iteration adds.
MAX_ROWS = 1 << 26

SIGNATURE_MASK = 2**31 - 1
_WORD = 2**32 - 1

T = TypeVar("T")


def folded(children: Sequence[T], link: Callable[[T, T], T], nothing: T) -> tuple[T, T]:
    """The two children of the row for a node with these `children`."""
    if len(children) <= 2:
        left, right = (*children, nothing, nothing)[:2]
        return left, right
    middle = len(children) // 2
    left, right = (
        half[0] if len(half) == 1 else link(*folded(half, link, nothing))
        for half in (children[:middle], children[middle:])
    )
    return left, right


def unfolded(
    left: int, right: int, arity: int, linked: Callable[[int], Sequence[int]]
) -> tuple[int, ...]:
    """The inverse of `folded`. `linked` gives the two children of a link's class."""
    if arity <= 2:
        return (left, right)[:arity]
    children: tuple[int, ...] = ()
    for child, count in (left, arity // 2), (right, arity - arity // 2):
        if count == 1:
            children += (child,)
        else:
            first, second = linked(child)
            children += unfolded(first, second, count, linked)
    return children


def hashes(op: Any, left: Any, right: Any) -> Any:
    """A signature and an odd stride, from Python's integers or from a kernel's `u32`."""
    mixed = (op * 0x2C1B3C6D + left * 0x9E3779B1 + right * 0x85EBCA77) & _WORD
    mixed = ((mixed ^ mixed >> 15) * 0xC2B2AE3D) & _WORD
    other = (op * 0x165667B1 ^ left * 0x27D4EB2F ^ right * 0xD35A2D97) & _WORD
    return (mixed ^ mixed >> 14) & SIGNATURE_MASK, other >> 7 | 1


_hashes = vy.func(hashes)


@vy.func
def probes(table: Any, op: Int32, left: Int32, right: Int32) -> Any:
    """The first slot to try, the distance from each to the next, and the entry of row 0."""
    signature, stride = _hashes(u32(op), u32(left), u32(right))
    slot = i32(signature) & i32(len(table) - 1)
    return slot, i32(stride), i32(signature) - slot + 1


@vy.func
def holder(
    rows: Any, table: Any, entry: Int32, base: Int32, op: Int32, left: Int32, right: Int32
) -> Int32:
    """The row that `entry` names if it has these contents, or else -1."""
    row = entry - base
    if u32(row) >= u32(len(table) - 1):
        return -1
    differs = rows[row, LEFT] ^ left | rows[row, RIGHT] ^ right | rows[row, OP] ^ op
    return -1 if differs else row


@vy.func
def look_up(rows: Any, table: Any, op: Int32, left: Int32, right: Int32) -> Any:
    """The row with these contents, or else `~slot` for the empty slot where it belongs."""
    slot, stride, base = probes(table, op, left, right)
    while table[slot] != EMPTY:
        if (row := holder(rows, table, table[slot], base, op, left, right)) >= 0:
            return row
        slot = (slot + stride) & i32(len(table) - 1)
    return ~slot


@vy.func
def place(rows: Any, table: Any, row: Int32) -> Any:
    """Put a row in the table, on the only lane that uses it, or else return its twin."""
    op, left, right = rows[row, OP], rows[row, LEFT], rows[row, RIGHT]
    twin = look_up(rows, table, op, left, right)
    if twin < 0:
        rows[row, SLOT], table[~twin] = ~twin, probes(table, op, left, right)[2] + row
    return twin


@vy.func
def root(forest: Any, name: Int32) -> Int32:
    """Halves the path, so no other lane may use the forest."""
    while (above := forest[name]) != name:
        forest[name] = forest[above]
        name = forest[above]
    return name


@vy.func
def number_row(rows: Any, row: Int32, places: Any, ids: Int32, stamp: Int32) -> None:
    """Move the new ids of a search's row past those of the rows before the one where it matched."""
    if rows[row, OP] != DEAD:
        first = places[rows[row, SLOT]]
        for column in (LEFT, RIGHT, CLASS):
            old = rows[row, column]
            rows[row, column] = old + (first if old >= ids else 0)
        rows[row, PRICE], rows[row, STAMP], rows[row, SLOT] = UNPRICED, stamp, UNPLACED


@vy.func
def restamp(rows: Any, row: Int32, old: Any) -> None:
    """A row that the `old` graph has too gets its stamp, whichever of its twins has survived."""
    left, right, owner = rows[row, LEFT], rows[row, RIGHT], rows[row, CLASS]
    if max(left, right, owner) < len(old.labels):
        same = look_up(old.rows, old.table, rows[row, OP], left, right)
        if same >= 0 and old.rows[same, CLASS] == owner:
            rows[row, STAMP] = old.rows[same, STAMP]


def new_rows(op: Any, left: Any, right: Any, owner: Any, count: int) -> Any:
    """A host array of `count` rows, from their columns."""
    rows = np.empty((count, WIDTH), np.int32)
    for column, values in enumerate((op, left, right, owner, *BLANK)):
        rows[:, column] = values
    return rows
