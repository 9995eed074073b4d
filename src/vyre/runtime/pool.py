"""Device memory, with a bounded pool of what has been freed.

A backend has one queue, so a freed buffer can be handed out again at once: its new steps come
after its old ones. The collector returns buffers at any moment, so this takes no lock.
"""

from __future__ import annotations

import gc
import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from typing import Protocol

from vyre.errors import Code, DeviceError
from vyre.runtime.steps import Buffer

_SMALLEST = 256
_MAX_IDLE = 256
_TAKEN = object()  # By another thread, meanwhile.


@lru_cache(1024)
def _rounded(nbytes: int) -> int:
    """Sizes come in eight steps for each doubling, so at most an eighth is wasted."""
    step = max(_SMALLEST, 1 << max(nbytes.bit_length() - 4, 0))
    return max(-(-nbytes // step), 1) * step


class Block:
    """A buffer that is in use for as long as this object lives. `owner` keeps foreign memory.

    `exported` counts those outside vyre who may be using it, such as its owner.
    """

    __slots__ = ("buffer", "exported", "nbytes", "number", "owner", "pool")

    def __init__(
        self, buffer: Buffer, nbytes: int, pool: Pool | None, owner: object = None
    ) -> None:
        self.buffer = buffer
        self.nbytes = nbytes
        self.owner = owner
        self.exported = int(pool is None)
        self.number = pool.unused_number() if pool else 0
        self.pool = pool

    def __del__(self) -> None:
        if pool := getattr(self, "pool", None):  # Ctrl-C may have stopped `__init__`.
            pool.give_back(self)


class Allocator(Protocol):
    """The part of a backend that a pool uses."""

    def allocate(self, nbytes: int) -> Buffer: ...

    def free(self, buffer: Buffer) -> None: ...

    def forget(self, buffer: Buffer) -> None: ...


class Pool:
    """It keeps at most `limit` bytes. `quiesce` waits for other libraries that may use a buffer."""

    def __init__(self, backend: Allocator, limit: int, quiesce: Callable[[], None] | None) -> None:
        self.backend, self._limit, self._quiesce = backend, limit, quiesce
        self.allocations = 0
        # By size and ticket, oldest first. Only `list(self._idle)` may iterate over it: any other
        # way lets the collector or another thread change it halfway.
        self._idle: dict[tuple[int, int], Buffer] = {}
        self._most_idle_bytes = 0  # It rises first and falls last, so it is never too low.
        self._tickets = itertools.count()
        self._numbers = itertools.count()
        self._spare_numbers: list[int] = []

    def unused_number(self) -> int:
        """A small number that no live block has."""
        try:
            return self._spare_numbers.pop()
        except IndexError:
            return next(self._numbers)

    def take(self, nbytes: int) -> Block:
        size = _rounded(nbytes)
        if size > self._limit:
            size = -(-max(nbytes, 1) // _SMALLEST) * _SMALLEST  # It will never be reused.
        for key in reversed(list(self._idle)):
            if key[0] == size and (buffer := self._idle.pop(key, _TAKEN)) is not _TAKEN:
                self._most_idle_bytes -= size
                return Block(buffer, size, self)
        try:
            buffer = self.backend.allocate(size)
        except DeviceError as error:
            if error.code != Code.OUT_OF_MEMORY or not self._make_room():
                raise
            buffer = self.backend.allocate(size)
        self.allocations += 1
        return Block(buffer, size, self)

    def _make_room(self) -> bool:
        """Free what is idle, and what only garbage holds. False if there was none."""
        before = next(self._tickets)
        gc.collect()
        found = bool(self._idle) or next(self._tickets) > before + 1
        self.trim(0)
        return found

    def give_back(self, block: Block) -> None:
        limit, ticket = self._limit, next(self._tickets)
        self._spare_numbers.append(block.number)
        # A lost device has been reported by then, and a finaliser has no one to tell.
        with suppress(DeviceError):
            if block.exported and self._quiesce:  # The collector found its loans with it.
                self._quiesce()
            if block.nbytes > limit:
                self.backend.free(block.buffer)
            else:
                self.backend.forget(block.buffer)
                self._most_idle_bytes += block.nbytes
                self._idle[block.nbytes, ticket] = block.buffer
                if self._most_idle_bytes > limit or len(self._idle) > _MAX_IDLE:
                    self.trim(limit)

    def trim(self, limit: int) -> None:
        """Free the oldest buffers until at most `limit` bytes are idle."""
        keys = list(self._idle)
        count, total = len(keys), sum(map(itemgetter(0), keys))
        for key in keys:
            if count <= _MAX_IDLE and total <= limit:
                break
            count, total = count - 1, total - key[0]
            with suppress(KeyError):
                buffer = self._idle.pop(key)
                self._most_idle_bytes -= key[0]
                self.backend.free(buffer)
