"""Close a small graph and put it in order, in one launch on one lane.

Passes over a few thousand rows would take far longer to start than to run. The result is the same.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import vyre as vy
from vyre import In, InOut, Out, i32
from vyre.egraph.rows import (
    CLASS,
    DEAD,
    EMPTY,
    EQUAL,
    LEFT,
    LINK,
    OP,
    PRICE,
    RIGHT,
    SLOT,
    STAMP,
    WIDTH,
    number_row,
    place,
    restamp,
    root,
)
from vyre.library import Int32


class Old(NamedTuple):
    rows: In[i32]
    table: In[i32]
    labels: In[i32]


class New(NamedTuple):
    """Each array may be longer than it needs to be."""

    rows: InOut[i32]
    table: InOut[i32]
    labels: InOut[i32]
    spans: InOut[i32]


class Sizes(NamedTuple):
    live: Int32
    ids: Int32
    classes: Int32
    links: Int32  # They count among both the rows and the classes.


@vy.func
def _unite(forest: Any, one: Int32, other: Int32) -> bool:
    one, other = root(forest, one), root(forest, other)
    forest[max(one, other)] = min(one, other)
    return bool(one != other)


@vy.func
def _clear(table: Any) -> None:
    for slot in range(len(table)):
        table[slot] = EMPTY


@vy.func
def _close(rows: Any, table: Any, forest: Any) -> None:
    is_open = True
    while is_open:
        is_open = False
        _clear(table)
        for row in range(len(rows)):
            if rows[row, OP] != DEAD:
                for column in (LEFT, RIGHT, CLASS):
                    rows[row, column] = root(forest, rows[row, column])
                if (twin := place(rows, table, Int32(row))) >= 0:
                    is_open |= _unite(forest, rows[row, CLASS], rows[twin, CLASS])
                    rows[twin, PRICE] = min(rows[twin, PRICE], rows[row, PRICE])
                    rows[row, OP] = DEAD


@vy.func
def _is_before(these: Any, one: Int32, those: Any, other: Int32) -> Any:
    is_less = False
    for column in (RIGHT, LEFT, OP):
        a, b = these[one, column], those[other, column]
        is_less = is_less if a == b else a < b
    return is_less


@vy.func
def _insert(rows: Any, row: Int32, new: Any) -> None:
    """Add a row to the span of its class, in order."""
    first, slot = new.spans[rows[row, CLASS], 0], new.spans[rows[row, CLASS], 1]
    new.spans[rows[row, CLASS], 1] = slot + 1
    while slot > first and _is_before(rows, row, new.rows, slot - 1):
        for column in range(SLOT):
            new.rows[slot, column] = new.rows[slot - 1, column]
        slot -= 1
    for column in range(SLOT):
        new.rows[slot, column] = rows[row, column]


@vy.func
def absorb_rows(old: Any, rows: Any, added: Any, kept: Int32, stamp: Int32, new: Any) -> Any:
    """`rows` has room for the old rows, and then holds the new. `added` is a search's, or empty.

    Only the ids below `kept` stay as they are.
    """
    labels, spans, base, total = new.labels, new.spans, Int32(len(old.labels)), Int32(0)
    places = new.table  # Until the table is needed.
    for k in range(len(added)):
        places[k] = total = total + added[k]
    for name in range(len(labels)):
        labels[name] = old.labels[name] if name < base else name
        spans[name, 0] = spans[name, 1] = 0
    for row in range(len(rows)):
        if row < len(old.rows):
            for column in range(WIDTH):
                rows[row, column] = old.rows[row, column]
        elif len(added):
            number_row(rows, Int32(row), places, base, stamp)
        if rows[row, OP] == EQUAL:
            _unite(labels, rows[row, LEFT], rows[row, RIGHT])
            rows[row, OP] = DEAD
    _close(rows, new.table, labels)
    live = ids = classes = links = Int32(0)
    for row in range(len(rows)):
        if rows[row, OP] != DEAD:
            rows[row, STAMP] = stamp
            restamp(rows, Int32(row), old)
            spans[rows[row, CLASS], 1] = spans[rows[row, CLASS], 1] + 1
            links += Int32(rows[row, OP] == LINK)
    # Each label becomes the new id of its class, and each span begins empty at its place.
    for name in range(len(labels)):
        count, spans[name, 1] = spans[name, 1], 0
        labels[name] = labels[labels[name]] if name < kept else ids
        if count:
            spans[ids, 0] = spans[ids, 1] = live
        live, classes = live + count, classes + Int32(count > 0)
        ids += Int32(name < kept or count > 0)
    for row in range(len(rows)):
        if rows[row, OP] != DEAD:
            for column in (LEFT, RIGHT, CLASS):
                rows[row, column] = labels[rows[row, column]]
            _insert(rows, Int32(row), new)
    for name in range(kept, ids):
        labels[name] = name
    _clear(new.table)
    for row in range(live):
        place(new.rows, new.table, Int32(row))
    return Sizes(live, ids, classes, links)


@vy.kernel
def absorb(
    old: Old, rows: InOut[i32], added: In[i32], kept: Int32, stamp: Int32, new: New, sizes: Out[i32]
) -> None:
    for k, size in enumerate(absorb_rows(old, rows, added, kept, stamp, new)):
        sizes[k] = size
