"""Run an engine over a stream of blocks. Matches are rows of a pattern, a start and an end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.runtime.array import Array
from vyre.runtime.device import Device, enters_devices
from vyre.scanner.blocks import Block, whole
from vyre.scanner.engine import Engine
from vyre.scanner.filter import overlaps
from vyre.scanner.filter.literals import Literals, Occurrences
from vyre.scanner.filter.sieves import NO_HITS, Crowded
from vyre.scanner.filter.work import Schedule, Work
from vyre.scanner.waiting import NO_MATCHES, Waiting, in_order

if TYPE_CHECKING:
    from vyre.scanner.exact import Carry

_MATCH = np.dtype([("pattern", np.int64), ("start", np.int64), ("end", np.int64)])


class Progress(NamedTuple):
    """Offsets count from the start of the stream, through all its pieces."""

    block: Block
    matches: HostArray  # In order, and after all earlier ones.
    settled: int  # No later match starts before this.


def structured(matches: HostArray) -> HostArray:
    """The rows, in the form that users get."""
    return matches.reshape(-1).view(_MATCH)


class _Pause(Block):
    """None of a block's bytes. It comes before the block, with matches that had to wait."""

    @property
    def goes_on(self) -> bool:
        return True


class Stream:
    """The state of one scan."""

    def __init__(self, engine: Engine, device: Device, schedule: Schedule) -> None:
        self._engine = engine
        self._device = device
        self._schedule = schedule
        self.margin = max(schedule.margin, engine.margin)
        self.block_size = schedule.block
        share = schedule.resident if engine.is_light else max(schedule.resident // 4, 1)
        self._largest = share * schedule.block
        self._size = self._largest  # It is smaller while blocks are crowded.
        self._rows = 0
        self._hits = 0  # Of the latest block.
        self._carry: Carry | None = None
        self._overhanging: dict[Literals, HostArray] = {}  # They began in earlier blocks.
        self._waiting = Waiting()

    def restarted(self) -> Stream:
        """One for another text."""
        return Stream(self._engine, self._device, self._schedule)

    def scan_whole(self, text: Any) -> Iterator[Progress]:
        is_there = isinstance(text, Array) or self._device.capabilities.shares_host_memory
        if is_there or len(text) <= self.block_size:
            yield from self.scan([whole(text)])
            return
        from vyre.scanner.uploading import uploaded

        blocks = uploaded(self._device, text, self.block_size, self.margin)
        with closing(blocks):
            yield from self.scan(blocks)

    def scan(self, blocks: Iterable[Block]) -> Iterator[Progress]:
        with closing(self._waiting):
            yield from self._scan(blocks)

    def _scan(self, blocks: Iterable[Block]) -> Iterator[Progress]:
        for rest in blocks:
            while True:
                block = rest.head(self._size, self.margin)
                try:
                    found = self._found(block) if block.stop else []
                except Crowded:
                    self._make_room(block)
                    continue
                if self._hits < self._schedule.hits // 4:
                    self._size = min(2 * self._size, self._largest)
                yield from self._release(block, found)
                if block.stop == rest.stop:
                    break
                rest = rest.after(block.stop)

    def _room(self, size: int) -> int:
        most = self._schedule.hits * max(size // (8 * self.block_size), 1)
        return max(min(4 * size + 4096, most), self._rows)

    def _make_room(self, block: Block) -> None:
        room, most = self._room(len(block.text)), self._schedule.hits
        if room < most:
            self._rows = min(4 * room, most)
        elif block.stop > self.margin:
            self._size = (block.stop + 1) // 2
        else:
            self._rows = 4 * room

    @enters_devices
    def _found(self, block: Block) -> list[HostArray]:
        with self._device:
            return self._matches(block)

    def _matches(self, block: Block) -> list[HostArray]:
        """With offsets in the block. If it raises `Crowded`, it has changed nothing."""
        engine, first_literal = self._engine, self._engine.first_literal
        work = Work(self._device, self._schedule, block.text, block.bounds)
        rows = self._room(len(block.text))
        literals: list[tuple[Literals, Occurrences]] = []
        expressions, self._hits = [], 0
        if engine.caseless.longest:
            folded, sieves = engine.folding.apply(work), engine.folded_sieves
            hits = sieves.find(folded.work, rows) if sieves else NO_HITS
            numbers, _, ends = self._overhanging.get(engine.caseless, NO_MATCHES).T
            ends, stop = folded.positions(ends), int(folded.positions(np.array(block.stop)))
            hits = engine.caseless.with_repetitive(folded.work, hits, rows, numbers, ends)
            self._hits += len(hits)
            own = engine.caseless.occurrences(folded.work, hits, stop)
            own.rows[:, 1:] = folded.original(own.rows[:, 1:])
            literals.append((engine.caseless, own))
        if engine.plain.longest or first_literal:
            hits = engine.sieves.find(work, rows) if engine.sieves else NO_HITS
            of_expressions = NO_HITS
            if first_literal:
                hits, of_expressions = hits.split(first_literal, engine.plain.longest > 0)
            numbers, _, ends = self._overhanging.get(engine.plain, NO_MATCHES).T
            hits = engine.plain.with_repetitive(work, hits, rows, numbers, ends)
            self._hits += len(hits) + len(of_expressions)
            if first_literal:
                windows = engine.windows.around(work, of_expressions, block.stop, block.goes_on)
                expressions.append(self._exact(work, block, windows, rows))
            literals.append((engine.plain, engine.plain.occurrences(work, hits, block.stop)))
        kept = [self._without_overlaps(*each, block.stop) for each in literals]
        found = kept[0] if len(kept) == 1 else in_order([NO_MATCHES, *kept])
        return [part for part in (found, *expressions) if len(part)]

    def _without_overlaps(self, literals: Literals, given: Occurrences, stop: int) -> HostArray:
        found = given.rows[: given.rows[:, 1].searchsorted(stop)]
        risky = np.flatnonzero(given.is_risky[: len(found)])
        earlier = self._overhanging.get(literals, NO_MATCHES)
        if len(risky) + len(earlier) == 0:
            return found
        rivals = np.concatenate([earlier, found.take(risky, 0)])
        losers = overlaps.losers(rivals)
        rivals[losers, 2] = 0
        self._overhanging[literals] = rivals[rivals[:, 2] > stop] - (0, stop, stop)
        return np.delete(found, risky[losers - len(earlier)], 0) if len(losers) else found

    def _exact(
        self, work: Work, block: Block, windows: tuple[HostArray, HostArray, HostArray], rows: int
    ) -> HostArray:
        bounds = np.append(block.bounds[block.bounds < block.stop], block.stop)
        (pattern, start, end), self._carry = self._engine.matcher.matches(
            self._device, work.text, bounds, windows, self._carry, block.goes_on, rows
        )
        self._hits += len(pattern)
        return in_order([np.stack([self._engine.expressions[pattern], start, end], 1)])

    def _release(self, block: Block, found: list[HostArray]) -> Iterator[Progress]:
        for part in found if block.offset else ():
            part[:, 1] += block.offset
            part[:, 2] += block.offset
        end = block.offset + block.stop
        if found:
            self._waiting.add(found[0] if len(found) == 1 else in_order(found), block.offset, end)
        pause = _Pause(block.text, block.bounds, 0, block.offset)
        settled = end - (self._carry.undecided if self._carry else 0)
        for matches, is_last in self._waiting.take(settled):
            yield Progress(block if is_last else pause, matches, self._waiting.settled)
