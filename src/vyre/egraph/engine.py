"""Where an e-graph's arrays live, and how its work is divided. No result depends on the division.

Kernels are launched one by one, not as programs: an e-graph has new sizes at every step, and a
program is planned again for each.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

import vyre as vy
from vyre.runtime.device import Device

if TYPE_CHECKING:
    Static: TypeAlias = Any
    Int32: TypeAlias = int
else:
    Static = vy.Const  # A type checker cannot call a `Const`, or compute with one.
    Int32 = vy.i32  # It would not take an `i32` for an `int` either, though kernels do.


def runs(count: int, length: int) -> int:
    """How many runs of `length` cover `count` items."""
    return -(-count // length)


@vy.func
def own_run(count: Int32, length: Int32) -> tuple[Int32, Int32]:
    """The start and the end of this invocation's run."""
    start = Int32(vy.global_id() * length)
    return start, start + min(length, count - start)


class Schedule(NamedTuple):
    run: int  # The fewest items for an invocation, where an item is a few memory accesses.
    search_run: int  # The fewest rows at which an invocation tries the rules.
    tray: int  # Such an invocation reserves this many rows of output at a time.
    sort_run: int  # The fewest items for an invocation that scans or sorts.
    lanes: int  # The most invocations.
    lane_cost: int  # A step on one lane takes as long as this many rows of a pass over them all.
    pass_cost: int  # Starting such a pass and waiting for it takes as long as this many rows.


_CPU = Schedule(4096, 64, 16, sort_run=1 << 16, lanes=1024, lane_cost=64, pass_cost=4096)
_GPU = Schedule(1, 1, 1, sort_run=64, lanes=1 << 17, lane_cost=1 << 14, pass_cost=1 << 19)
# An interpreter runs lanes faster than loops.
_EMULATED = Schedule(1, 1, 2, sort_run=8, lanes=256, lane_cost=64, pass_cost=64)


def schedule_for(device: Device) -> Schedule:
    able = device.capabilities
    return _EMULATED if able.is_emulated else _GPU if able.is_gpu else _CPU


class Engine:
    """Arrays are NumPy's where the device shares the host's memory, as those launch quickest."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.schedule = schedule_for(device)
        self._in_place = device.capabilities.shares_host_memory

    def empty(self, shape: int | tuple[int, ...], dtype: Any = np.int32) -> Any:
        return np.empty(shape, dtype) if self._in_place else self.device.empty(shape, dtype)

    def zeros(self, shape: int | tuple[int, ...]) -> Any:
        return np.zeros(shape, np.int32) if self._in_place else self.device.zeros(shape, np.int32)

    def hold(self, array: Any) -> Any:
        return array if self._in_place else self.device.array(array)

    def copy(self, source: Any, target: Any) -> None:
        if self._in_place:
            target[...] = source
        elif len(source):
            target.copy_from(source)

    def read(self, array: Any) -> Any:
        return array.numpy() if isinstance(array, vy.Array) else array

    def divide(self, count: int, least: int = 0) -> tuple[int, int]:
        """A grid for `count` items, and the length of each invocation's run."""
        run = max(least or self.schedule.run, runs(count, self.schedule.lanes))
        return runs(count, run), run

    def narrow(self, rows: int) -> int:
        """The steps that one lane takes in the time that all lanes need to pass over the `rows`."""
        return (rows + self.schedule.pass_cost) // self.schedule.lane_cost
