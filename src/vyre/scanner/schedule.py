"""How a scan's work is divided. No result depends on it."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

WORKGROUP = 256  # Of the kernels for GPUs.


class Division(NamedTuple):
    """What a scan's program is compiled for."""

    lanes: int  # The most that share out a list, or on a GPU the text.
    grain: int  # The windows that a lane of the exact matcher claims at a time.
    span: int = 0  # The bytes that a CPU's thread sifts at a time; a multiple of 32.
    is_gpu: bool = False
    in_warps: bool = False  # Whether a worker of the exact matcher is a warp, and not one lane.


class Schedule(NamedTuple):
    division: Division
    block: int  # The bytes that one run of the program scans.
    hits: int  # A block with more is scanned in halves.
    workers: int  # Of the exact matcher.
    cache: int  # The words of a worker's cache.
    margin: int = 4096  # The fewest bytes past a block that the filter sees, if the text goes on.
    resident: int = 1  # How many blocks of resident text one run may take.


_WARPS = Division(1 << 20, 4, is_gpu=True, in_warps=True)
_GPU = Schedule(_WARPS, 32 << 20, 1 << 22, workers=2048, cache=1 << 13)
_EMULATED = Schedule(Division(64, 4, span=1 << 12), 1 << 20, 1 << 20, workers=4, cache=1 << 12)
_CPU = Division(256, 128, span=1 << 16)
_LARGEST_BLOCK = 1 << 30  # Positions have 31 bits, and kernels count a little past the end.
MOST_WORDS = 1 << 25  # Of all the workers' memory, which must fit one binding on WebGPU.


def choose(capabilities: Any) -> Schedule:
    schedule = _GPU if capabilities.is_gpu else _EMULATED
    if capabilities.is_emulated:
        # A driver in software takes over twice as long to compile the matcher for warps.
        schedule = schedule._replace(division=schedule.division._replace(in_warps=False))
        schedule = schedule._replace(workers=_EMULATED.workers, cache=_EMULATED.cache)
    elif not capabilities.is_gpu:
        cores = min(os.cpu_count() or 1, 64)
        block = min(max(cores, 8), 16) << 21  # Between blocks only one core works.
        cache = min(1 << 21, MOST_WORDS * 3 // 4 // cores)
        return Schedule(_CPU, block, 1 << 21, cores, cache, resident=8)
    # The planes take three bytes for each of the block's, and a list up to sixteen.
    most = (capabilities.max_array_bytes or 1 << 40) // 17
    block = min(schedule.block, most)
    # The host's part in a run takes as long as a GPU needs for hundreds of megabytes. The pool's
    # size follows that of the device's memory.
    largest = min(capabilities.pool_bytes, most, _LARGEST_BLOCK) if capabilities.is_gpu else block
    return schedule._replace(block=block, resident=max(largest // block, 1))
