"""The memory that a call needs on a device, and the launches that use it."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.runtime.backend import Capabilities
from vyre.runtime.device import Device, enters_devices
from vyre.scanner.exact import machine, memory
from vyre.scanner.exact.carry import joined, no_rows
from vyre.scanner.exact.machine import ALIVE, FIRST_PAIR, MATCHES, NOT_RUN
from vyre.scanner.exact.shares import OWNER, Block, Columns
from vyre.scanner.exact.task import NO_ROOM
from vyre.scanner.filter.work import place

_MOST_WORDS = 1 << 25  # Of all the workers' memory, which must fit one binding on WebGPU.
_GROWTH = 8


class Schedule(NamedTuple):
    """How work is divided. No result depends on it."""

    workers: int
    grain: int  # The bytes of a share.
    cache: int  # The words of a worker's cache.
    room: int  # The words for a worker's matches, to begin with; an even number.


def choose(capabilities: Capabilities) -> Schedule:
    if capabilities.is_emulated:
        return Schedule(workers=4, grain=64, cache=1 << 12, room=1 << 10)
    if capabilities.is_gpu:
        return Schedule(workers=2048, grain=1 << 11, cache=1 << 13, room=1 << 12)
    cores = min(os.cpu_count() or 1, 64)
    cache = min(1 << 21, _MOST_WORDS * 3 // 4 // cores)
    return Schedule(workers=cores, grain=1 << 15, cache=cache, room=1 << 21)


class _Batch(NamedTuple):
    """The pairs of some shares, one share after another."""

    shares: NDArray[Any]
    counts: NDArray[Any]
    firsts: NDArray[np.int64]
    seconds: NDArray[np.int64]


class Workspace:
    """It serves one call at a time, and its caches stay valid from call to call."""

    def __init__(self, device: Device, schedule: Schedule, tables: list[Any], states: int) -> None:
        self.device, self.schedule, self._tables = device, schedule, tables
        offsets = memory.layout(states, schedule.cache)
        self._offsets, self._words_each = place(device, np.array(offsets, np.int32)), offsets[-1]
        self._most_workers = min(schedule.workers, max(_MOST_WORDS // self._words_each, 1))
        self._room_each = schedule.room
        self._words: Any = ()
        self._pairs: Any = ()

    @enters_devices
    def run(self, block: Block, most: int) -> tuple[Columns, Columns] | None:
        """(pattern, start, end) of the block's matches, and (pattern, start, state) of its threads.

        Shares for which there is no room wait for another launch. If a single task needs more than
        a worker has, fewer workers get more each. With over `most` matches, there is no result.
        """
        results = np.full((len(block.shares), 3), NOT_RUN, np.int32)
        waiting = np.arange(len(results), dtype=np.int32)
        batches, total = [], 0
        # A task has at most a match for each byte, and a thread for each state.
        enough = 2 * (min(int(block.bounds[-1] - block.bounds[0]), most) + self._words_each)
        with self.device:
            while len(waiting):
                launch = machine.run_tasks[self._staff(len(waiting))]
                space = self._offsets, self._words, self._pairs, self._room_each
                launch(*self._tables, *block, *space, waiting[:1].copy(), results)
                counts = results[waiting, MATCHES]
                done, waiting = waiting[counts >= 0], waiting[counts < 0]
                total += int(counts[counts >= 0].sum())
                if total > most or (NO_ROOM in counts and self._room_each >= enough):
                    return None
                batches.append(self._collect(done, results[done]))
                if NO_ROOM in counts:
                    self._room_each = min(self._room_each * _GROWTH, enough)
        owners = block.shares[:, OWNER]
        found, alive = zip(*batches, strict=True)
        return _in_order(found, owners), _in_order(alive, owners)

    def _staff(self, tasks: int) -> int:
        """Make room for workers, and return how many to launch."""
        affordable = max(self._most_workers * self.schedule.room // self._room_each, 1)
        workers = min(1 << (tasks - 1).bit_length(), self._most_workers, affordable)
        # NumPy's zeros take no memory until they are written.
        maker: Any = np if self.device.capabilities.shares_host_memory else self.device
        if len(self._words) < workers * self._words_each:
            self._words = maker.zeros(workers * self._words_each, np.int32)
        if len(self._pairs) < workers * self._room_each:
            self._pairs = maker.zeros(workers * self._room_each, np.int32)
        return workers

    def _collect(self, done: NDArray[Any], results: NDArray[Any]) -> tuple[_Batch, _Batch]:
        places, matches, alive = results[:, FIRST_PAIR], results[:, MATCHES], results[:, ALIVE]
        return self._gather(done, places, matches), self._gather(done, places + 2 * matches, alive)

    def _gather(self, done: NDArray[Any], places: NDArray[Any], counts: NDArray[Any]) -> _Batch:
        (used,) = counts.nonzero()
        counts = counts[used]
        firsts, seconds = np.empty((2, counts.sum()), np.int64)
        if len(used):
            copies = np.array([places[used], counts, counts.cumsum() - counts], np.int32)
            machine.gather[len(used)](self._pairs, copies, firsts, seconds)
        return _Batch(done[used], counts, firsts, seconds)


def _in_order(batches: tuple[_Batch, ...], owners: NDArray[Any]) -> Columns:
    parts = {-1: no_rows()}
    for shares, counts, firsts, seconds in batches:
        patterns = owners[shares].repeat(counts)
        if len(batches) == 1:
            return patterns, firsts, seconds
        for share, count, end in zip(shares, counts, counts.cumsum(), strict=True):
            rows = slice(end - count, end)
            parts[share] = patterns[rows], firsts[rows], seconds[rows]
    return joined([parts[share] for share in sorted(parts)])
