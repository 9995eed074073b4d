"""Time work on the device, without the host's cost of launching it."""

from __future__ import annotations

from collections.abc import Callable

import vyre as vy
from benchmarks.suite import Run
from vyre.devices.cuda.driver import call, load

_RUNS = 7
_LAUNCHES = 10
# Some milliseconds of work on the fastest GPUs.
_DELAY_BYTES, _DELAY_FILLS = 256 << 20, 64


def address(array: vy.Array) -> int:
    return array.__cuda_array_interface__["data"][0]


def device_seconds(launch: Callable[[], object], stream: int, run: Run) -> float:
    """The best mean of a batch. The stream is kept busy until all of the batch is queued."""
    size, launches = 1 if run.quick else _DELAY_BYTES, run.repeats(_LAUNCHES)
    scratch = vy.device("cuda").empty(size, vy.u8)
    target, handle = address(scratch), load().CUstream(stream)
    start, end = call("cuEventCreate", 0), call("cuEventCreate", 0)
    milliseconds = []
    for _ in run.repeats(_RUNS):
        for _ in range(_DELAY_FILLS):
            call("cuMemsetD8Async", target, 0, size, handle)
        call("cuEventRecord", start, handle)
        for _ in launches:
            launch()
        call("cuEventRecord", end, handle)
        call("cuEventSynchronize", end)
        milliseconds.append(call("cuEventElapsedTime", start, end))
    call("cuEventDestroy", start)
    call("cuEventDestroy", end)
    return min(milliseconds) / 1e3 / len(launches)
