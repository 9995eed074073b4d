"""How work is divided among invocations. No result depends on it."""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.frontend.intrinsics import global_id
from vyre.frontend.source import func
from vyre.library.annotations import Int32
from vyre.library.target import for_gpu, may_wait
from vyre.runtime.backend import Capabilities


class Schedule(NamedTuple):
    """The sizes by which a kind of device divides work. A kernel takes it as a `vy.Const`."""

    lanes: int  # The grid of a kernel that shares out a list, however long the list is.
    grain: int  # The fewest items that are worth a lane.
    piece: int  # The most edges that a lane takes at a time, or a workgroup if there are any.
    narrow: int  # A step with no more work than this is quicker on one lane, without a launch.
    batch: int  # A lane appends this many vertices at a time, so lanes seldom meet at a queue.
    cached: int  # Reading at random is quick among the values of this many vertices.
    bucket_bits: int  # A counting sort takes this many bits of a key in its first pass.
    launch: int  # Launching a step costs as much as following this many edges.
    run: int = 256  # How many edges a lane copies after it has searched for their row.
    group: int = 0  # The size of the workgroups that share edges: see edges.py.
    team: int = 0  # The size of the one workgroup that is quicker than launches.
    is_fine: bool = False  # Lanes are many and slow, so they work in those workgroups.


_CPU = Schedule(
    256,
    grain=64,
    piece=256,
    narrow=1 << 14,
    batch=32,
    cached=1 << 19,
    bucket_bits=8,
    launch=1 << 14,
)
_GPU = Schedule(
    3 << 16,
    grain=1,
    piece=1024,
    narrow=4,
    batch=8,
    cached=1 << 31,
    bucket_bits=0,
    launch=1 << 18,
    run=4,
    group=256,
    team=1024,
    is_fine=True,
)
# For work that cannot fill a GPU, and for an interpreter, which runs lanes faster than loops.
_SMALL = Schedule(64, grain=1, piece=8, narrow=8, batch=8, cached=32, bucket_bits=4, launch=8)
_FILLS_A_GPU = 1 << 13
_SHARED_BYTES_A_LANE = 20


def choose(capabilities: Capabilities, size: int) -> Schedule:
    """The schedule for about `size` vertices and edges."""
    if capabilities.is_gpu and size >= _FILLS_A_GPU:
        room = min(capabilities.max_workgroup, capabilities.shared_bytes // _SHARED_BYTES_A_LANE)
        return _GPU._replace(team=min(_GPU.team, 1 << room.bit_length() - 1))
    return _SMALL if capabilities.is_gpu or capabilities.is_emulated else _CPU


def schedule_for(size: Any) -> Schedule:
    """The same for the program being traced, which may run on any device of its kind."""
    if not for_gpu():
        return _CPU
    return _GPU._replace(team=512 if may_wait() else 256) if size >= _FILLS_A_GPU else _SMALL


@func
def share(begin: Int32, end: Int32, schedule: Schedule) -> tuple[Int32, Int32]:
    """This lane's part of `range(begin, end)`, which may be empty."""
    count = end - begin
    each = max(count // schedule.lanes + 1, schedule.grain)
    lane = Int32(global_id())
    if lane > count // each:
        return end, end
    first = begin + lane * each
    return first, first + min(each, end - first)


@func
def turns(begin: Int32, end: Int32, schedule: Schedule) -> Any:
    """The arguments of this lane's `range`. On a GPU, neighbouring lanes get neighbouring items."""
    if schedule.is_fine:
        return begin + min(Int32(global_id()), end - begin), end, schedule.lanes
    first, last = share(begin, end, schedule)
    return first, last, 1
