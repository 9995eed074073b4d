"""What the runtime knows of a resident array: whose memory it is, and which part of it."""

from __future__ import annotations

from vyre.errors import ArgumentError, Code
from vyre.runtime.arguments import is_contiguous
from vyre.runtime.pool import Block
from vyre.runtime.queue import Queue
from vyre.runtime.steps import Span
from vyre.runtime.views import Outline, outline

# Where a device has no addresses, each block gets a range of made-up ones, larger than any array.
_MADE_UP_BASE = 1 << 62
_MADE_UP_RANGE = 1 << 35


class Memory:
    """What an array and its views share. `block` is None once they are freed."""

    __slots__ = ("block", "writable")

    def __init__(self, block: Block, writable: bool = True) -> None:
        self.block: Block | None = block
        self.writable = writable


class BufferView:
    """The part of an `Array` that submissions and other libraries are given."""

    __slots__ = ("_device", "_kind", "_layout", "_lent", "_memory")
    _lent: object  # The loan, once a consumer has taken the CUDA array interface.

    def __init__(self, device: Queue, memory: Memory, span: Span) -> None:
        self._device = device
        self._memory = memory
        # Without its buffer, which `free` must be able to release.
        self._layout = span if span.buffer is None else span._replace(buffer=None)
        # Arrays of one kind suit the same compiled code.
        self._kind = device, span.dtype, span.ndim, not span.shape or is_contiguous(span)

    def _borrow(self, name: str = "the array") -> tuple[Block, Span]:
        """The memory, which stays valid while the caller holds the block."""
        block = self._memory.block
        if block is None:
            fix = "call .free() only after its last use."
            raise ArgumentError(Code.FREED, f"{name} has been freed", fix)
        # A NamedTuple's own constructor is three times as slow.
        _, offset, dtype, shape, strides = self._layout
        return block, tuple.__new__(Span, (block.buffer, offset, dtype, shape, strides))

    def _outline(self, name: str) -> Outline:
        self._device._refuse_if_lost()
        block, span = self._borrow(name)
        shared = self._device.backend.interop
        made_up = _MADE_UP_BASE + block.number * _MADE_UP_RANGE
        address = shared.address(block.buffer) if shared else made_up
        return outline(span, address, self._memory.writable)
