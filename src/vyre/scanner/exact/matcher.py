"""The host's side of the exact search: it keeps tables and caches resident, and runs the kernels."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vyre.runtime.backend import Capabilities
from vyre.runtime.device import Device
from vyre.scanner.exact import machine, memory, shares, tables
from vyre.scanner.exact.carry import Carry, joined, no_rows
from vyre.scanner.exact.machine import ALIVE, FIRST_PAIR, MATCHES, NO_ROOM, NOT_RUN
from vyre.scanner.exact.pike import END
from vyre.scanner.exact.shares import OWNER, Block, Columns
from vyre.scanner.tree import Node

_MOST_WORDS = 1 << 25  # Of all the workers' memory, which must fit one binding on WebGPU.
_GROWTH = 8


class Schedule(NamedTuple):
    """How work is divided. No result depends on it."""

    workers: int
    grain: int  # The bytes of a share.
    cache: int  # The words of a worker's cache.
    room: int  # The words for a worker's matches, to begin with.


def choose(capabilities: Capabilities) -> Schedule:
    if capabilities.is_emulated:
        return Schedule(workers=4, grain=64, cache=1 << 12, room=1 << 10)
    if capabilities.is_gpu:
        return Schedule(workers=2048, grain=1 << 11, cache=1 << 13, room=1 << 12)
    return Schedule(workers=os.cpu_count() or 1, grain=1 << 15, cache=1 << 19, room=1 << 20)


class _Workspace:
    """The memory of one call at a time. Its caches stay valid from call to call."""

    def __init__(self, device: Device, schedule: Schedule, states: int) -> None:
        self.device, self.schedule = device, schedule
        offsets = memory.layout(states, schedule.cache)
        self.offsets, self.words_each = _resident(device, np.array(offsets, np.int32)), offsets[-1]
        self.most_workers = min(schedule.workers, max(_MOST_WORDS // self.words_each, 1))
        self.room_each = schedule.room
        self.words: Any = ()
        self.pairs: Any = ()

    def staff(self, tasks: int) -> int:
        """Make room for workers, and return how many to launch."""
        total_room = self.most_workers * self.schedule.room
        workers = min(1 << (tasks - 1).bit_length(), self.most_workers)
        workers = min(workers, max(total_room // self.room_each, 1))
        if len(self.words) < workers * self.words_each:
            self.words = _zeros(self.device, workers * self.words_each, np.int32)
        if len(self.pairs) < workers * self.room_each:
            self.pairs = _zeros(self.device, workers * self.room_each, np.int32)
        return workers


def _resident(device: Device, array: NDArray[Any]) -> Any:
    return array if device.capabilities.shares_host_memory else device.array(array)


def _zeros(device: Device, size: int, dtype: Any) -> Any:
    # NumPy's zeros take no memory until they are written.
    return (np if device.capabilities.shares_host_memory else device).zeros(size, dtype)


class Matcher:
    """Finds each pattern's leftmost-first matches that do not overlap. Threads may share one."""

    def __init__(self, trees: list[Node], schedule: Schedule | None = None) -> None:
        self._tables = tables.build(trees)
        self._most_states = tables.most_states(self._tables)
        self._schedule = schedule
        self._on: dict[Device, tuple[list[Any], list[_Workspace]]] = {}

    def matches(
        self,
        device: Device,
        text: Any,
        bounds: Any,
        windows: Columns,
        carry: Carry | None = None,
        goes_on: bool = False,
    ) -> tuple[Columns, Carry | None]:
        """The final matches as (pattern, start, end), in that order, and the next block's carry.

        Piece k of the block is `text[bounds[k]:bounds[k + 1]]`. `windows` are (pattern, low, high),
        in any order, and cover every position at which a pattern matches. With a `carry`, the first
        piece continues the previous block's last, and offsets into earlier blocks count backwards.
        """
        bounds = np.ascontiguousarray(bounds, np.int32)
        begin, end = int(bounds[0]), int(bounds[-1])
        carry = carry or Carry()
        found, alive = no_rows(), no_rows()
        if len(windows[0]) or len(carry.patterns):
            resident, spare = self._home(device)
            try:
                space = spare.pop()
            except IndexError:
                schedule = self._schedule or choose(device.capabilities)
                space = _Workspace(device, schedule, self._most_states)
            planned = shares.plan(windows, carry.patterns, begin, end, space.schedule.grain)
            block = Block(text, bounds, *planned, carry.threads(), carry.byte_before, goes_on)
            with device:
                found, alive = _run(space, resident, block)
            spare.append(space)
        found = carry.advance(found, alive, begin, end)
        if not goes_on:
            return found, None
        if end > bounds[-2]:
            carry.byte_before = int(text[end - 1])
        elif len(bounds) > 2:
            carry.byte_before = END
        return found, carry

    def _home(self, device: Device) -> tuple[list[Any], list[_Workspace]]:
        if device not in self._on:
            self._on[device] = [_resident(device, table) for table in self._tables], []
        return self._on[device]


def _run(space: _Workspace, resident: list[Any], block: Block) -> tuple[Columns, Columns]:
    """The block's matches and live threads. Tasks that find no room run again, with more."""
    results = np.full((len(block.shares), 3), NOT_RUN, np.int32)
    waiting = np.arange(len(results))
    rounds = []
    while len(waiting):
        workers, claimed = space.staff(len(waiting)), waiting[:1].astype(np.int32)
        memory = space.offsets, space.words, space.pairs, space.room_each
        machine.run_tasks[workers](*resident, *block, *memory, claimed, results)
        counts = results[waiting, MATCHES]
        done, waiting = waiting[counts >= 0], waiting[counts < 0]
        rounds.append(_collect(space, done, results[done]))
        if (counts == NO_ROOM).any():
            # A task has at most a match for each byte, and a thread for each state.
            enough = 2 * (int(block.bounds[-1] - block.bounds[0]) + space.words_each)
            space.room_each = max(min(space.room_each * _GROWTH, enough), space.room_each)
    found, alive = (_in_order(list(parts), block) for parts in zip(*rounds, strict=True))
    return found, alive


def _collect(space: _Workspace, done: NDArray[Any], results: NDArray[Any]) -> tuple[Any, Any]:
    """For the matches and for the threads: the shares, how many each has, and the pairs."""
    sources = np.concatenate(
        [results[:, FIRST_PAIR], results[:, FIRST_PAIR] + 2 * results[:, MATCHES]]
    )
    counts = np.concatenate([results[:, MATCHES], results[:, ALIVE]])
    copies = np.stack([sources, counts, counts.cumsum(dtype=np.int32) - counts], axis=1)[counts > 0]
    firsts, seconds = np.empty((2, counts.sum()), np.int64)
    if len(copies):
        machine.gather[len(copies)](space.pairs, copies, firsts, seconds)
    split = results[:, MATCHES].sum()
    return (
        (done, results[:, MATCHES], firsts[:split], seconds[:split]),
        (done, results[:, ALIVE], firsts[split:], seconds[split:]),
    )


def _in_order(rounds: list[Any], block: Block) -> Columns:
    if len(rounds) == 1:
        done, counts, firsts, seconds = rounds[0]
        return block.shares[done, OWNER].repeat(counts), firsts, seconds
    tasks, firsts, seconds = joined(
        [(done.repeat(counts), *pairs) for done, counts, *pairs in rounds]
    )
    order = np.argsort(tasks, kind="stable")
    return block.shares[tasks[order], OWNER], firsts[order], seconds[order]
