"""A scan as one program: sift, sort the hits, make windows, match, and sort the matches.

The program depends on which stages a set needs, and on no pattern. Its lists all have one
`capacity`, and a scan that outgrows it says so.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre import In, Out, global_id, i32, i64, kernel, library
from vyre.library import Int32
from vyre.scanner import hits as listing
from vyre.scanner.engine import Form, Tables
from vyre.scanner.exact import machine
from vyre.scanner.exact.machine import BYTE_BEFORE, GOES_ON, STOP
from vyre.scanner.exact.symbols import END
from vyre.scanner.filter import overlaps, windows
from vyre.scanner.filter.literals import Filter
from vyre.scanner.filter.sieves import Text
from vyre.scanner.hits import Hits, new_hits, own_entries
from vyre.scanner.schedule import Division

OVERFLOWED = -1  # In place of the first row's pattern.
_ENTRIES_A_LANE, _MOST_LANES = 2048, 1 << 16


class Taken(NamedTuple):
    """The literals whose matches from earlier blocks end in this one, in order, and where."""

    patterns: Any
    ends: Any


class Context(NamedTuple):
    """A block's place in its stream."""

    bounds: Any
    place: Any  # See machine.py.
    seeds: Any  # Rows of hits that the sieves cannot know of.
    taken: Taken
    carried: Any  # A row of a pattern, a start and a state for each thread from the last block.


@kernel
def _begin(
    size: Int32,
    bounds: Out[i32],
    place: Out[i32],
    claimed: Out[i32],
    hits: Hits,
    found: Hits,
    alive: Hits,
) -> None:
    bounds[0], bounds[1] = 0, size
    place[STOP], place[BYTE_BEFORE], place[GOES_ON] = size, END, 0
    claimed[0] = 0
    for each in (hits, found, alive):
        # A branch would fill an array that nothing has written, on the side that leaves it alone.
        each.length[0] = each.lasts[0] = each.keys[0] = 0


@kernel
def _plant(seeds: In[i32], hits: Hits) -> None:
    hits.add(seeds[global_id(), 0], seeds[global_id(), 1], seeds[global_id(), 2])


@kernel
def _as_rows(found: Hits, lanes: Int32, rows: Out[i64]) -> None:
    for k in range(*own_entries(found, lanes)):
        key = found.keys[k]
        rows[k, 0], rows[k, 1], rows[k, 2] = i32(key), key >> 32, found.lasts[k]
    if global_id() == 0 and found.length[0] > len(found.keys):
        rows[0, 0] = rows[0, 1] = rows[0, 2] = OVERFLOWED


def _length(hits: Hits) -> Any:
    return library.call(int, hits.length[0])


class _Scan:
    """The steps of a program. With `is_static`, no size or branch depends on what is found."""

    def __init__(self, form: Form, division: Division, capacity: Any, is_static: bool) -> None:
        self.form, self.division, self.is_static = form, division, is_static
        self.capacity = capacity
        # A CPU finds hits nearly in order of position, in which it can settle literals at once.
        self.is_direct = not (division.is_gpu or form.has_expressions)
        self.hits = new_hits(capacity, self.is_direct)
        self.found = new_hits(1 if self.is_direct else capacity, True)
        self.alive = new_hits(capacity if form.has_expressions else 1, True)
        self.claimed = vy.empty(1, i32)
        lanes = capacity if division.is_gpu else capacity // _ENTRIES_A_LANE + 1
        self.lanes = library.call(min, lanes, min(division.lanes, _MOST_LANES))

    def sift(self, text: Any, eights: Any, tables: Tables, context: Context | None) -> Context:
        bounds, place = vy.empty(2, i32), vy.empty(3, i32)
        _begin[1](text.size, bounds, place, self.claimed, self.hits, self.found, self.alive)
        taken, nothing = Taken(vy.empty(0, i32), vy.empty(0, i32)), vy.empty((0, 3), i32)
        context = context or Context(bounds, place, None, taken, nothing)
        whole = Text.of(self.division, text, context.bounds, eights)
        if self.form.folded and tables.folded:
            from vyre.scanner.filter import folding

            search = partial(self._filter, self.form.folded, tables.folded)
            folding.sift(self.division, whole, tables.folding, context.taken, self.hits, search)
        self._filter(self.form.plain, tables.plain, whole, context.taken)
        if context.seeds is not None:
            _plant[context.seeds.shape[0]](context.seeds, self.hits)
        return context

    def _filter(self, forms: Filter, tables: Filter, text: Text, taken: Taken) -> None:
        forms.sieves.sift(self.division, text, tables.sieves, self.hits)
        for form, own in zip(forms.repetitive, tables.repetitive, strict=True):
            from vyre.scanner.filter import repetitive

            repetitive.sift(form, self.division, text, own, taken, self.hits, self._sort)

    def _sort(self, hits: Hits) -> None:
        if self.is_static or not self.division.is_gpu:
            # Each stretch of text gives its hits together, but its matches pattern by pattern.
            digits = 2 if hits is self.found else 1
            listing.sort[1](hits, np.empty_like(hits.keys), np.empty_like(hits.lasts), digits)
        else:
            count = _length(hits) % (self.capacity + 1)
            keys, lasts = hits.keys[:count], hits.lasts[:count]
            keys[:], lasts[:] = vy.ops.sort_by_key(keys, lasts)

    def settle(self, text: Any, tables: Tables, context: Context, scratch: Any) -> None:
        """From the hits to the matches, in order."""
        hits, found, lanes, stop = self.hits, self.found, self.lanes, context.place[STOP]
        self._sort(hits)
        if self.is_direct:
            overlaps.resolve_in_place[1](hits, stop, vy.empty(tables.literals, i32))
            return
        first_literal = tables.matcher.patterns.shape[0] if tables.matcher else 0
        if self.form.has_literals:
            overlaps.resolve[lanes](hits, first_literal, stop, lanes, found)
        if tables.matcher:
            spans = vy.empty((self.capacity, 3), i32)
            windows.around[lanes](text, tables.matcher.patterns, hits, stop, lanes, spans)
            lists = hits.length, self.claimed, found, self.alive
            room = self.division, scratch, tables.words
            machine.run(tables.matcher, text, context, spans, *room, *lists)
        self._sort(found)

    @property
    def matches(self) -> Hits:
        return self.hits if self.is_direct else self.found

    def rows(self, hits: Hits, count: Any) -> Any:
        """A list that overflowed has one more than its capacity, and gets one row."""
        size = count % (self.capacity + 1) + count // (self.capacity + 1)
        rows, lanes = vy.empty((size, 3), i64), library.call(min, self.lanes, size)
        _as_rows[lanes](hits, lanes, rows)
        return rows


def _reduced(form: Form, division: Division) -> Form:
    def of(forms: Filter) -> Filter:
        return Filter(forms.sieves.reduced(division), tuple(f.reduced(division) for f in forms[1]))

    return form._replace(plain=of(form.plain), folded=form.folded and of(form.folded))


def _scanning(form: Form, division: Division) -> Callable[..., Any]:
    def scan(text: Any, eights: Any, capacity: Any, tables: Any, scratch: Any, block: Any) -> Any:
        steps = _Scan(form, division, capacity, is_static=False)
        context = steps.sift(text, eights, tables, block)

        def settle() -> tuple[Any, Any]:
            steps.settle(text, tables, context, scratch)
            return _length(steps.matches), _length(steps.alive) if block and tables.matcher else 0

        count, alive = library.branch(_length(steps.hits) > 0, settle, lambda: (0, 0))
        rows = steps.rows(steps.matches, count)
        return (rows, steps.rows(steps.alive, alive)) if block else rows

    return scan


def _serving(form: Form, division: Division) -> Callable[..., Any]:
    def scan_message(text: Any, capacity: Any, tables: Any, scratch: Any) -> Any:
        library.need(capacity > 0, "the capacity must be at least 1", "pass job.capacity(size).")
        steps = _Scan(form, division, capacity, is_static=True)
        steps.settle(text, tables, steps.sift(text, None, tables, None), scratch)
        rows = vy.zeros((capacity, 3), i64)
        _as_rows[steps.lanes](steps.matches, steps.lanes, rows)
        return rows, steps.matches.length

    return scan_message


def _screening(form: Form, division: Division) -> Callable[..., Any]:
    def screen(text: Any, table: Any) -> Any:
        steps = _Scan(form, division, 1, is_static=True)
        steps.sift(text, None, Tables(Filter(table, ()), None, None, None, None), None)
        return steps.hits.length

    return screen


@cache
def _program(make: Any, form: Form, division: Division) -> Any:
    return library.sealed(make(form, division))


def scanning(form: Form, division: Division) -> Any:
    """`scan(text, eights, capacity, tables, scratch, block)` gives the rows of a whole text. If
    `block` is a `Context`, it gives those of the block, and of the threads that are still alive."""
    return _program(_scanning, _reduced(form, division), division)


def serving(form: Form, division: Division) -> Any:
    """The program of a `Job`."""
    return _program(_serving, _reduced(form, division), division)


def screening(form: Form, division: Division) -> Any:
    """`screen(text, table)[0]` is 0 if the sieves find nothing. With few arguments and no rows, it
    is much quicker to call than a scan. There is none for a form that has more than sieves."""
    is_plain = not (division.is_gpu or form.folded or form.plain.repetitive)
    return _program(_screening, _reduced(form, division), division) if is_plain else None
