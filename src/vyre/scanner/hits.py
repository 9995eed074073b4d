"""Lists of spans that kernels fill, and that are put in order where they lie.

An entry is a pattern, a first position and a last. A list that has been offered more than it has
room for says so by its length, and the scan is then run again with more.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import vyre as vy
from vyre import (
    InOut,
    atomic_add,
    atomic_max,
    atomic_min,
    clz,
    func,
    global_id,
    i32,
    i64,
    kernel,
    local,
)
from vyre.library import Int32

BATCH = 64  # A CPU's thread gathers so many entries at a time, so that threads seldom meet.
_HELD, _IS_FULL = range(2)  # A batch's first row.
_DIGIT = 11


class Hits(NamedTuple):
    """Its keys sort by first position and then pattern, or else the other way round."""

    keys: InOut[i64]
    lasts: InOut[i32]
    length: InOut[i32]
    by_position: bool

    def size(self) -> Any:
        """For a launch that adds none. A list that overflowed counts as empty."""
        return self.length[0] if self.length[0] <= len(self.keys) else i32(0)

    def get(self, k: Any) -> Any:
        high, low = i32(self.keys[k] >> 32), i32(self.keys[k])
        pattern, first = (low, high) if self.by_position else (high, low - 1)
        return pattern, first, self.lasts[k]

    def put(self, k: Any, pattern: Int32, first: Int32, last: Int32) -> None:
        high, low = (first, pattern) if self.by_position else (pattern, first + 1)
        self.keys[k], self.lasts[k] = i64(high) << 32 | i64(low), last

    def reserve(self, count: Int32) -> Any:
        """The first of so many new places, or -1 if there is no room."""
        first = atomic_add(self.length, 0, count)
        if first + count <= len(self.keys):
            return first
        atomic_min(self.length, 0, i32(len(self.keys) + 1))  # It must never wrap.
        return i32(-1)

    def add(self, pattern: Int32, first: Int32, last: Int32) -> Any:
        """Returns whether there was room. If not, the caller may as well stop."""
        if (k := self.reserve(1)) >= 0:
            self.put(k, pattern, first, last)
        return k >= 0

    def overflow(self) -> None:
        """Thousands of lanes may call it at once, so it must not add to the length."""
        atomic_max(self.length, 0, i32(len(self.keys) + 1))


def new_hits(capacity: Any, by_position: bool) -> Hits:
    """A list of a program's, whose length has yet to be set."""
    arrays = vy.empty(capacity, i64), vy.empty(capacity, i32), vy.empty(1, i32)
    return Hits(*arrays, by_position)


@func
def own_entries(hits: Any, lanes: Int32) -> tuple[Int32, Int32]:
    """Where this invocation's run of a list begins and ends, if so many `lanes` share it."""
    count = hits.size()
    each = count // max(lanes, 1) + 1
    first = min(Int32(global_id()) * each, count)
    return first, min(first + each, count)


class Batch(NamedTuple):
    """Entries on their way to a list, in a zeroed array of `BATCH + 1` rows of three."""

    hits: Any
    rows: Any

    def has_room(self) -> Any:
        return self.rows[0, _IS_FULL] == 0

    def add(self, pattern: Int32, first: Int32, last: Int32) -> Any:
        self.rows[0, _HELD] = held = self.rows[0, _HELD] + 1
        self.rows[held, 0], self.rows[held, 1], self.rows[held, 2] = pattern, first, last
        if held == BATCH:
            self.flush()
        return self.has_room()

    def flush(self) -> None:
        if held := self.rows[0, _HELD]:
            first = self.hits.reserve(held)
            for k in range(1, held + 1 if first >= 0 else 0):
                self.hits.put(first + k - 1, self.rows[k, 0], self.rows[k, 1], self.rows[k, 2])
            self.rows[0, _HELD], self.rows[0, _IS_FULL] = 0, i32(first < 0)


@func
def _is_sorted_by_insertion(keys: Any, lasts: Any, count: Int32) -> bool:
    """It gives up once that has taken more than a few moves for each entry."""
    moves = Int32(0)
    for k in range(1, count):
        key, at = keys[k], Int32(k)
        if key < keys[k - 1]:
            last = lasts[k]
            while at > 0 and keys[at - 1] > key:
                keys[at], lasts[at] = keys[at - 1], lasts[at - 1]
                at -= 1
            keys[at], lasts[at], moves = key, last, moves + Int32(k) - at
            if moves > 4 * k + 256:
                return False
    return True


@func
def _distribute(source: Any, target: Any, count: Int32, digit: Any, counts: Any) -> None:
    """One stable pass of a radix sort. A digit is cut from one half of a key, less its least."""
    (keys, lasts), (half, least, shift, bits) = source, digit
    mask = (i32(1) << bits) - 1 & len(counts) - 1
    for k in range(mask + 1):
        counts[k] = 0
    for k in range(count):
        value = i32(keys[k] >> (half & 32)) - least >> (shift & 31) & mask
        counts[value] = counts[value] + 1
    total = i32(0)
    for k in range(mask + 1):
        counts[k], total = total, total + counts[k]
    for k in range(count):
        value = i32(keys[k] >> (half & 32)) - least >> (shift & 31) & mask
        place = counts[value]
        target[0][place], target[1][place], counts[value] = keys[k], lasts[k], place + 1


@kernel(workgroup=1)
def sort(hits: Hits, keys: InOut[i64], lasts: InOut[i32], digits: Int32) -> None:
    """A sort on one lane, with spare arrays. It suits a CPU, whose lists are nearly in order.

    Its first radix sort takes only so many `digits` of a position, and leaves the rest to insert.
    """
    count, own, spare = hits.size(), (hits.keys, hits.lasts), (keys, lasts)
    for turn in range(2):
        if _is_sorted_by_insertion(hits.keys, hits.lasts, count):
            return
        counts, is_home = local(i32, 1 << _DIGIT), True
        widest = min(_DIGIT, 32 - clz(count))
        for half in range(32 if hits.by_position and turn == 0 else 0, 64, 32):
            least = most = i32((hits.keys[0] if is_home else keys[0]) >> half)
            for k in range(count):
                value = i32((hits.keys[k] if is_home else keys[k]) >> half)
                least, most = min(least, value), max(most, value)
            bits = top = 32 - clz(most - least)
            if turn == 0 and hits.by_position == (half == 32):
                bits = min(top, digits * widest)
            passes = (bits + widest - 1) // max(widest, 1)
            each = (bits + passes - 1) // max(passes, 1)
            for k in range(passes):
                digit = i32(half), least, top - bits + i32(k) * each, each
                if is_home:
                    _distribute(own, spare, count, digit, counts)
                else:
                    _distribute(spare, own, count, digit, counts)
                is_home = not is_home
        for k in range(0 if is_home else count):
            hits.keys[k], hits.lasts[k] = keys[k], lasts[k]
