"""Run an engine over a stream of blocks. Matches are rows of a pattern, a start and an end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from vyre import Array
from vyre.library import enters_devices
from vyre.scanner.annotations import HostArray
from vyre.scanner.blocks import Block, Reader, cut, gather, whole
from vyre.scanner.exact.carry import Carry
from vyre.scanner.filter.planes import MIN_MARGIN
from vyre.scanner.jobs import GROWTH, Job
from vyre.scanner.pipeline import Context, Taken
from vyre.scanner.waiting import NO_MATCHES, Waiting

_ANYWHERE = 2**31 - 2  # A hit that lasts to here gives a window up to the block's end.
_NOTHING_CARRIED = (
    np.empty((0, 3), np.int32),
    Taken(np.empty(0, np.int32), np.empty(0, np.int32)),
    np.empty((0, 3), np.int32),
)


class Progress(NamedTuple):
    """Offsets count from the start of the stream, through all its pieces."""

    block: Block
    matches: HostArray  # In order, and after all earlier ones.
    settled: int  # No later match starts before this.


class _Pause(Block):
    """None of a block's bytes. It comes before the block, with matches that had to wait."""

    @property
    def goes_on(self) -> bool:
        return True


def _seeds(patterns: HostArray, first: int, last: Any) -> HostArray:
    rows = np.empty((len(patterns), 3), np.int32)
    rows[:, 0], rows[:, 1], rows[:, 2] = patterns, first, last
    return rows


class Stream:
    """The state of one scan."""

    def __init__(self, job: Job) -> None:
        self._job, self._engine, self._schedule = job, job._engine, job._schedule
        schedule = self._schedule
        self.margin = max(schedule.margin, self._engine.margin)
        self.block_size = schedule.block
        share = schedule.resident if self._engine.is_light else max(schedule.resident // 4, 1)
        self._largest = share * schedule.block
        self._size = self._largest  # It is smaller while blocks are crowded.
        self._most = schedule.hits  # It is larger if even the smallest block was.
        self._carry = Carry()
        self._overhanging: HostArray = NO_MATCHES  # Literals that began in earlier blocks.
        self._waiting = Waiting()

    def restarted(self) -> Stream:
        """One for another text."""
        return Stream(self._job)

    def scan_pieces(self, text: HostArray, bounds: HostArray) -> Iterable[HostArray]:
        """The matches in whole pieces, which mostly take one run and so need not wait."""
        block = Block(text, bounds, len(text), 0)
        if 0 < len(text) <= self._largest and (found := self._found(block)) is not None:
            return [found]
        return (progress.matches for progress in self.restarted().scan([block]))

    def scan_whole(self, text: Any) -> Iterator[Progress]:
        is_there = isinstance(text, Array) or self._job.device.capabilities.shares_host_memory
        if is_there or len(text) <= self.block_size:
            return self.scan([whole(text)])
        return self._scan_copies(cut(text, self.block_size, self.margin))

    def scan_readers(self, readers: Iterable[Reader]) -> Iterator[Progress]:
        """For a device with memory of its own, it reads one block ahead."""
        if self._job.device.capabilities.shares_host_memory:
            return self.scan(gather(readers, self.block_size, self.margin))
        return self._scan_copies(gather(readers, self.block_size, self.margin, kept=1))

    def _scan_copies(self, blocks: Iterator[Block]) -> Iterator[Progress]:
        from vyre.scanner.uploading import uploaded

        copies = uploaded(self._job.device, blocks)
        with closing(copies):
            yield from self.scan(copies)

    def scan(self, blocks: Iterable[Block]) -> Iterator[Progress]:
        with closing(self._waiting):
            yield from self._scan(blocks)

    def _scan(self, blocks: Iterable[Block]) -> Iterator[Progress]:
        for rest in blocks:
            while True:
                block = rest.head(self._size, self.margin)
                found = self._found(block) if block.stop else NO_MATCHES
                if found is None:
                    if block.stop > self.margin:
                        self._size = (block.stop + 1) // 2
                    else:
                        self._most *= GROWTH
                    continue
                if len(found) < self._schedule.hits // 4:
                    self._size = min(2 * self._size, self._largest)
                yield from self._release(block, found)
                if block.stop == rest.stop:
                    break
                rest = rest.after(block.stop)

    def _context(self, block: Block) -> Context:
        engine, carry, goes_on = self._engine, self._carry, block.goes_on
        bounds = block.bounds.astype(np.int32)
        place = np.array([block.stop, carry.byte_before, goes_on], np.int32)
        if not (goes_on or len(self._overhanging) or len(carry.patterns)):
            return Context(bounds, place, *_NOTHING_CARRIED)
        numbers, _, ends = self._overhanging.T.astype(np.int32)
        taken = Taken(numbers + np.int32(engine.first_literal), ends.copy())
        # An empty window at the block's start lets carried threads go on.
        seeds = [_seeds(taken.patterns, -1, ends), _seeds(carry.patterns, -1, -1)]
        if goes_on:  # A match that starts before `stop` could have its atom past the text's end.
            unseen = max(len(block.text) - MIN_MARGIN, 0)
            far = np.flatnonzero(engine.reach > unseen - block.stop)
            seeds.append(_seeds(far, unseen, _ANYWHERE))
        return Context(bounds, place, np.vstack(seeds), taken, carry.threads())

    @enters_devices
    def _found(self, block: Block) -> HostArray | None:
        """With offsets in the block. If there is no room for them, it has changed nothing."""
        most = self._most * max(len(block.text) // (8 * self.block_size), 1)
        text = block.text if block.resident is None else block.resident
        with self._job.device:
            result = self._job._search(text, most, self._context(block))
        if result is None:
            return None
        (found, alive), stop = result, block.stop
        if self._engine.first_literal:
            self._carry.advance(found, alive, block)
        earlier, self._overhanging = self._overhanging, NO_MATCHES
        if block.goes_on:
            tail = np.vstack([earlier, found[found[:, 1].searchsorted(stop - self.margin) :]])
            tail = tail[(tail[:, 2] > stop) & self._engine.is_literal[tail[:, 0]]]
            self._overhanging = tail[tail[:, 0].argsort()] - (0, stop, stop)
        matches: HostArray = found
        return matches

    def _release(self, block: Block, found: HostArray) -> Iterator[Progress]:
        if block.offset and len(found):
            found[:, 1] += block.offset
            found[:, 2] += block.offset
        end = block.offset + block.stop
        self._waiting.add(found, block.offset, end)
        pause = _Pause(block.text, block.bounds, 0, block.offset)
        for matches, is_last in self._waiting.take(end - self._carry.undecided):
            yield Progress(block if is_last else pause, matches, self._waiting.settled)
