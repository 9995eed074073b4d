"""Run an engine over a stream of blocks. Matches are rows of a pattern, a start and an end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.runtime.device import Device, enters_devices
from vyre.scanner.blocks import Block
from vyre.scanner.engine import Engine
from vyre.scanner.filter import overlaps
from vyre.scanner.filter.sieves import Crowded
from vyre.scanner.filter.work import Schedule, Work

if TYPE_CHECKING:
    from vyre.scanner.exact import Carry

NO_MATCHES = np.empty((0, 3), np.int64)
_MATCH = np.dtype([("pattern", np.int64), ("start", np.int64), ("end", np.int64)])


class Progress(NamedTuple):
    """Offsets count from the start of the stream, through all its pieces."""

    block: Block
    matches: HostArray  # In order, and after all earlier ones.
    settled: int  # No later match starts before this.


def structured(matches: HostArray) -> HostArray:
    """The rows, in the form that users get."""
    return matches.reshape(-1).view(_MATCH)


def in_order(parts: Sequence[HostArray]) -> HostArray:
    """Merge sets of matches, by start and then by pattern."""
    matches = np.concatenate(parts)
    if len(matches) == 0:
        return matches
    pattern, start = matches[:, 0], matches[:, 1] - matches[:, 1].min()
    # A stable sort is quick on runs that are in order already.
    return matches.take(np.argsort(start * (pattern.max() + 1) + pattern, kind="stable"), 0)


class Stream:
    """The state of one scan."""

    def __init__(self, engine: Engine, device: Device, schedule: Schedule) -> None:
        self._engine = engine
        self._device = device
        self._schedule = schedule
        self.margin = max(schedule.margin, engine.margin)
        self.block_size = schedule.block
        self._size = schedule.block  # It is smaller while blocks are crowded.
        self._rows = 0
        self._hits = 0  # Of the latest block.
        self._carry: Carry | None = None
        self._overhanging = NO_MATCHES  # Literals that began in earlier blocks, and go on.
        self._waiting: list[HostArray] = []  # Matches that an undecided one may precede.
        self._settled = 0

    def scan(self, blocks: Iterable[Block]) -> Iterator[Progress]:
        for rest in blocks:
            while True:
                block = rest.head(self._size, self.margin)
                try:
                    found = self._found(block) if block.stop else []
                except Crowded:
                    self._make_room(block)
                    continue
                if self._hits < self._schedule.hits // 4:
                    self._size = min(2 * self._size, self.block_size)
                yield self._release(block, found)
                if block.stop == rest.stop:
                    break
                rest = rest.after(block.stop)

    def _room(self, size: int) -> int:
        return max(min(4 * size + 4096, self._schedule.hits), self._rows)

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
        literals, expressions, self._hits = [], [], 0
        if engine.folded_sieves:
            folded = engine.folding.apply(work)
            hits = engine.folded_sieves.find(folded.work, rows)
            self._hits += len(hits.pattern)
            literals.append(engine.caseless.occurrences(folded.work, hits))
            literals[0][:, 1:] = folded.original(literals[0][:, 1:])
        if engine.sieves:
            hits = engine.sieves.find(work, rows)
            self._hits += len(hits.pattern)
            if first_literal:
                hits, of_expressions = hits.split(first_literal)
                windows = engine.windows.around(work, of_expressions, block.stop, block.goes_on)
                expressions.append(self._exact(work, block, windows))
            if len(hits.pattern):
                literals.append(engine.plain.occurrences(work, hits))
        found = literals[0] if len(literals) == 1 else in_order([NO_MATCHES, *literals])
        found = self._without_overlaps(found[: found[:, 1].searchsorted(block.stop)], block.stop)
        return [part for part in (found, *expressions) if len(part)]

    def _without_overlaps(self, found: HostArray, stop: int) -> HostArray:
        risky = np.flatnonzero(self._engine.may_overlap[found[:, 0]])
        earlier = len(self._overhanging)
        if len(risky) + earlier == 0:
            return found
        rivals = np.concatenate([self._overhanging, found.take(risky, 0)])
        losers = overlaps.losers(rivals)
        rivals[losers, 2] = 0
        self._overhanging = rivals[rivals[:, 2] > stop] - (0, stop, stop)
        return np.delete(found, risky[losers - earlier], 0) if len(losers) else found

    def _exact(
        self, work: Work, block: Block, windows: tuple[HostArray, HostArray, HostArray]
    ) -> HostArray:
        bounds = np.append(block.bounds[block.bounds < block.stop], block.stop)
        (pattern, start, end), self._carry = self._engine.matcher.matches(
            self._device, work.text, bounds, windows, self._carry, block.goes_on
        )
        return in_order([np.stack([self._engine.expressions[pattern], start, end], 1)])

    def _release(self, block: Block, found: list[HostArray]) -> Progress:
        for part in found if block.offset else ():
            part[:, 1] += block.offset
            part[:, 2] += block.offset
        self._waiting += found
        end = block.offset + block.stop
        settled = end - (self._carry.undecided if self._carry else 0)
        if settled <= self._settled or not self._waiting:
            self._settled = max(settled, self._settled)
            return Progress(block, NO_MATCHES, self._settled)
        matches = self._waiting[0] if len(self._waiting) == 1 else in_order(self._waiting)
        count = matches[:, 1].searchsorted(settled)
        self._waiting, self._settled = [matches[count:]] if count < len(matches) else [], settled
        return Progress(block, matches[:count], settled)
