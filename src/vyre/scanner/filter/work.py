"""One block of text on a device, and how its work is divided. No result depends on the division."""

from __future__ import annotations

import os
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vyre.ir.limits import MAX_ELEMENTS
from vyre.runtime.arguments import HostArray
from vyre.runtime.array import Array
from vyre.runtime.backend import Capabilities
from vyre.runtime.device import Device

WORKGROUP = 256  # Of the kernels for GPUs.


class Schedule(NamedTuple):
    block: int  # The bytes that one round of launches scans.
    margin: int  # The fewest bytes past a block that the filter sees, if the text goes on.
    lanes: int  # The most that share out a list.
    hits: int  # A block with more is scanned in halves.
    is_gpu: bool = False  # Whether the sieves use their kernels for GPUs.
    resident: int = 1  # How many blocks of resident text one round may take.
    sorts_from: int = MAX_ELEMENTS  # With so many hits, a GPU puts them in order.
    # The rest are for the other kernels.
    rows: int = 1  # The words of marks that one workgroup makes.
    run: int = 1  # The words of marks that one lane confirms.
    depth: int = 2  # The marks that a lane works on together.
    batch: int = 1  # The rows of hits that a lane takes at a time; a power of two.

    def run_for(self, words: int) -> int:
        """A shorter run, if there would be too few lanes to share among threads."""
        return min(max(words // self.lanes, self.run // 8, 1), self.run)


_CPU = Schedule(
    block=16 << 20, margin=4096, lanes=256, hits=1 << 21, rows=512, run=2048, depth=128, batch=32
)
_GPU = Schedule(
    block=32 << 20, margin=4096, lanes=1 << 20, hits=1 << 22, is_gpu=True, sorts_from=1 << 12
)
_INTERPRETER = Schedule(block=1 << 20, margin=4096, lanes=1 << 16, hits=1 << 20)
_LARGEST_BLOCK = 1 << 30  # Positions have 31 bits, and kernels count a little past the end.


def choose(capabilities: Capabilities) -> Schedule:
    schedule = _GPU if capabilities.is_gpu else _INTERPRETER if capabilities.is_emulated else _CPU
    if schedule is _CPU:  # Between blocks only one core works.
        schedule = schedule._replace(block=min(max(os.cpu_count() or 1, 8), 16) << 21)
    # The matcher may need an array of sixteen bytes for each of the block's.
    most = (capabilities.max_array_bytes or 1 << 40) // 17
    block = min(schedule.block, most)
    # The host's part in a round takes as long as a GPU needs for hundreds of megabytes. The pool's
    # size follows that of the device's memory.
    largest = min(capabilities.pool_bytes, most, _LARGEST_BLOCK) if schedule.is_gpu else block
    return schedule._replace(block=block, resident=max(largest // block, 1))


def place(device: Device, tables: Any) -> Any:
    """An array, or those in a list or named tuple, where the device's launches can read them."""
    if isinstance(tables, list | tuple):
        parts = [place(device, part) for part in tables]
        return parts if isinstance(tables, list) else type(tables)(*parts)
    if isinstance(tables, np.ndarray) and not device.capabilities.shares_host_memory:
        return device.array(tables)
    return tables


class Resident:
    """Tables that go to each device once, and stay."""

    def __init__(self, tables: Any) -> None:
        self._tables = tables
        self._placed: dict[Device, Any] = {}

    def on(self, device: Device) -> Any:
        if device not in self._placed:
            self._placed[device] = place(device, self._tables)
        return self._placed[device]


class Work:
    """`text` holds pieces, such as files, from each of the `bounds` to the next."""

    def __init__(self, device: Device, schedule: Schedule, text: Any, bounds: HostArray) -> None:
        self.device = device
        self.schedule = schedule
        self.text = place(device, text)
        self.host_bounds = bounds
        self.hits: Any = None

    @cached_property
    def bounds(self) -> Any:
        """The first kernel does not need them, so they go to the device while it runs."""
        return place(self.device, self.host_bounds.astype(np.int32))

    @cached_property
    def eights(self) -> Array:
        """A GPU's text as whole words of eight bytes. One with gaps, or out of line, is copied."""
        text = self.text
        outline = text._outline("the text")
        if outline.ctypes.data % 8 or not outline.flags.c_contiguous:
            text = self.device.array(text)
        words = {"dtype": np.dtype(np.uint64), "shape": (len(text) // 8,), "strides": (8,)}
        return Array(self.device, text._memory, text._layout._replace(**words))

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Any:
        if self.device.capabilities.shares_host_memory:
            return np.empty(shape, dtype)
        return self.device.empty(shape, dtype)

    def clear_hits(self, rows: int) -> None:
        self.hits = self.empty(3 * rows + 1, np.int32)
        if isinstance(self.hits, Array):
            self.hits[:1].copy_from(np.zeros(1, np.int32))
        else:
            self.hits[0] = 0
