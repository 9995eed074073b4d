"""An engine on one device: its program, its tables, and the memory that its scans reuse."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from vyre import Array
from vyre.library import on_host
from vyre.scanner import pipeline
from vyre.scanner.annotations import HostArray
from vyre.scanner.engine import Engine
from vyre.scanner.exact.memory import words_for
from vyre.scanner.hosting import as_eights, place
from vyre.scanner.pipeline import OVERFLOWED, Context
from vyre.scanner.schedule import MOST_WORDS, Schedule

MATCH = np.dtype([("pattern", np.int64), ("start", np.int64), ("end", np.int64)])
GROWTH = 4
_LEAST_CAPACITY, _BYTES_A_HIT = 256, 128
_BYTES_A_WORKER = 1 << 11
# Short texts are screened first while their credit is high. One with a match costs so much of it.
_SHORT, _CREDIT, _MATCH_COST = 2048, 32, 2


def structured(matches: HostArray) -> HostArray:
    """The rows, in the form that users get."""
    # A view takes several times as long.
    return np.ndarray(len(matches), MATCH, matches) if len(matches) else np.empty(0, MATCH)


class Job:
    """A scanner as one program, for a server that keeps it resident.

    `rows, count = job.program(text, capacity, job.tables, scratch)` scans one row of at most
    `job.longest` bytes, and `job.matches(rows, count)` gives what `Scanner.scan` would. Each call
    in flight needs a `scratch` of its own, from `job.scratch()`.
    """

    def __init__(self, engine: Engine, device: Any, schedule: Schedule) -> None:
        self.device, self.longest = device, schedule.block
        self._engine, self._schedule = engine, schedule
        self._is_gpu = schedule.division.is_gpu
        self._scan = pipeline.scanning(engine.form, schedule.division)
        self._screen, self._credit = pipeline.screening(engine.form, schedule.division), 0
        self._words = words_for(engine.most_states, schedule.cache)
        words = self._words if engine.first_literal else None
        self.tables = place(device, engine.tables._replace(words=words))
        self._workers = min(schedule.workers, max(MOST_WORDS // self._words, 1))
        self._spare: list[Any] = []
        self._density = 1  # How many times the usual hits to a byte the texts so far have had.

    @cached_property
    def program(self) -> Any:
        """Its sizes follow from those of its arguments, unless the scanner folds cases."""
        return pipeline.serving(self._engine.form, self._schedule.division)

    def capacity(self, size: int) -> int:
        """One that is likely to suffice for a text of so many bytes."""
        return _LEAST_CAPACITY + size * self._density // _BYTES_A_HIT

    def scratch(self, workers: int = 1) -> Any:
        """The exact matcher's cache. Drop one that a call was using when it was stopped."""
        size = workers * self._words if self._engine.first_literal else 1
        # NumPy's zeros take no memory until they are written.
        maker = np if self.device.capabilities.shares_host_memory else self.device
        return maker.zeros(size, np.int32)

    def _with_cache(self, cache: int) -> Any:
        """The tables for a scratch whose cache has so many words. Their `words` is its length."""
        words = self.tables.words and words_for(self._engine.most_states, cache)
        return self.tables._replace(words=words)

    def matches(self, rows: Any, count: Any) -> HostArray | None:
        """None if the capacity was too small. Run the job again with four times as much."""
        size = int(on_host(count)[0])
        return None if size > len(rows) else np.array(rows[:size]).reshape(-1).view(MATCH)

    def _scratch_for_gpu(self, size: int, scratch: Any) -> Any:
        workers = min(self._workers, 1 << (size // _BYTES_A_WORKER).bit_length())
        is_enough = scratch is not None and len(scratch) >= workers * self._words
        return scratch if is_enough else self.scratch(workers)

    def _scan_alone(self, text: Any) -> HostArray | None:
        """The matches in a whole text, or None if it needs a stream."""
        size, credit = len(text), self._credit
        is_short = size <= _SHORT and self._screen and type(text) is np.ndarray
        if is_short and credit >= _CREDIT and not self._screen(text, self.tables.plain.sieves)[0]:
            self._credit = credit + (credit < 2 * _CREDIT)
            return np.empty(0, MATCH)
        if (rows := self._search(text, self._schedule.hits)) is None:
            return None
        if is_short:  # A text that passed the screen has cost as much as one with a match.
            is_costly = len(rows) or credit >= _CREDIT
            self._credit = max(credit - _MATCH_COST, 0) if is_costly else credit + 1
        return structured(rows)

    def _search(self, text: Any, most: int, context: Context | None = None) -> Any:
        """The program's results on the host, or None if they need a capacity of over `most`."""
        size, scratch, eights = len(text), None, None
        if has_scratch := self._engine.first_literal:
            try:
                scratch = self._spare.pop()
            except IndexError:
                scratch = None if self._is_gpu else self.scratch(self._workers)
        if self._is_gpu:
            scratch = self._scratch_for_gpu(size, scratch) if has_scratch else None
            text, eights = as_eights(text if isinstance(text, Array) else self.device.array(text))
        capacity = self.capacity(size)
        while True:
            capacity = capacity if capacity < most else most
            result = self._scan(text, eights, capacity, self.tables, scratch, context)
            rows = result[0] if context else result
            rows = rows if type(rows) is np.ndarray else on_host(rows)
            has_room = not len(rows) or rows[0, 0] != OVERFLOWED
            if has_room or capacity == most:
                break
            self._density = min(GROWTH * self._density, _BYTES_A_HIT * GROWTH)
            capacity = max(GROWTH * capacity, self.capacity(size))
        if has_scratch:  # After an interruption it is dropped, as it may be half written.
            self._spare.append(scratch)
        return ((rows, on_host(result[1])) if context else rows) if has_room else None
