"""Time work on the device, with or without the host's cost of asking for it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

import vyre as vy
from benchmarks.probes import seconds
from benchmarks.suite import Run
from vyre.devices.cuda.driver import call, load

_RUNS, _ENOUGH_SECONDS = 5, 0.3
_LAUNCHES, _BATCH_SECONDS = 10, 5e-3
# Filling this much takes the fastest GPUs about 0.1 ms, and leaves nothing else in their caches.
_DELAY_BYTES = 256 << 20
_DELAYS = 16, 64, 256


class Waits(Exception):
    """The call waits for the device, so its time there cannot be told from the host's."""


def _allocate(size: int, stack: ExitStack) -> int:
    address = call("cuMemAlloc", size)
    stack.callback(call, "cuMemFree", address)
    return address


def host_seconds(
    work: Callable[[], object], run: Run, set_up: Callable[[], object] = lambda: None
) -> float:
    """The best time of a call, until the GPU has finished. `set_up` comes before each."""
    # The peers all use the default stream.
    streams = [load().CUstream(each) for each in (0, vy.device("cuda").backend.interop.stream)]

    def wait() -> None:
        for stream in streams:
            call("cuStreamSynchronize", stream)

    def finish() -> None:
        work()
        wait()

    times: list[float] = []
    for _ in run.repeats(_RUNS):
        if len(times) < 2 or sum(times) < _ENOUGH_SECONDS:
            set_up()
            wait()
            times.append(seconds(finish))
    return min(times)


def device_seconds(launch: Callable[[], object], stream: int, run: Run) -> float:
    """The best mean of a batch. The stream is kept busy until all of the batch is queued."""
    cuda, size = load(), 1 if run.quick else _DELAY_BYTES
    handle = cuda.CUstream(stream)
    count = max(1, min(_LAUNCHES, int(_BATCH_SECONDS / host_seconds(launch, run))))
    with ExitStack() as stack:
        scratch = _allocate(size, stack)
        start, end = call("cuEventCreate", 0), call("cuEventCreate", 0)
        for event in start, end:
            stack.callback(call, "cuEventDestroy", event)

        def batch(fills: int) -> float | None:
            for _ in range(fills):
                call("cuMemsetD8Async", scratch, 0, size, handle)
            call("cuEventRecord", start, handle)
            for _ in run.repeats(count):
                launch()
            call("cuEventRecord", end, handle)
            was_ahead = run.quick or cuda.cuEventQuery(start)[0] != cuda.CUresult.CUDA_SUCCESS
            call("cuEventSynchronize", end)
            return call("cuEventElapsedTime", start, end) / 1e3 / count if was_ahead else None

        for fills in _DELAYS:
            times = [batch(fills) for _ in run.repeats(_RUNS)]
            if times.count(None) <= len(times) // 2:
                return min(each for each in times if each is not None)
    raise Waits("the host could not get ahead of the GPU")


def copy_seconds(moved: int, run: Run) -> float:
    """The time of a copy in device memory that reads and writes `moved` bytes in all."""
    with ExitStack() as stack:
        size, stream = moved // 2, load().CUstream(0)
        source, target = _allocate(size, stack), _allocate(size, stack)
        call("cuMemsetD8Async", source, 0x5A, size, stream)
        return device_seconds(
            lambda: call("cuMemcpyDtoDAsync", target, source, size, stream), 0, run
        )
