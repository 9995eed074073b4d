"""One block of text on a device, and how its work is divided. No result depends on the division."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from vyre.runtime.arguments import HostArray
from vyre.runtime.array import Array
from vyre.runtime.backend import Capabilities
from vyre.runtime.device import Device


class Schedule(NamedTuple):
    block: int  # The bytes that one round of launches scans.
    margin: int  # The fewest bytes past a block that the filter sees, if the text goes on.
    rows: int  # The words of marks that one workgroup makes.
    run: int  # The words of marks that one lane confirms.
    lanes: int  # The most that share out a list.
    depth: int  # The marks that a lane works on together.
    batch: int  # The rows of hits that a lane takes at a time; a power of two.
    hits: int  # A block with more is scanned in halves.

    def run_for(self, words: int) -> int:
        """A shorter run, if there would be too few lanes to share among threads."""
        return min(max(words // self.lanes, self.run // 8, 1), self.run)


_CPU = Schedule(
    block=16 << 20, margin=4096, rows=512, run=2048, lanes=256, depth=128, batch=32, hits=1 << 21
)
_GPU = Schedule(
    block=32 << 20, margin=4096, rows=32, run=2, lanes=1 << 16, depth=2, batch=1, hits=1 << 22
)
_INTERPRETER = Schedule(
    block=1 << 20, margin=4096, rows=1, run=1, lanes=1 << 16, depth=2, batch=1, hits=1 << 20
)


def choose(capabilities: Capabilities) -> Schedule:
    schedule = _GPU if capabilities.is_gpu else _INTERPRETER if capabilities.is_emulated else _CPU
    if schedule is _CPU:  # Between blocks only one core works.
        schedule = schedule._replace(block=min(max(os.cpu_count() or 1, 8), 16) << 21)
    # The matcher may need an array of sixteen bytes for each of the block's.
    most = (capabilities.max_array_bytes or 1 << 40) // 17
    return schedule._replace(block=min(schedule.block, most))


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
        self.bounds = place(device, bounds.astype(np.int32))
        self.hits: Any = None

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
