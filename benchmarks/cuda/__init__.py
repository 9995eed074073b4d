"""The ten kernels on the first GPU, beside CUDA C and Numba CUDA."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks import machine
from benchmarks.kernels.workloads import NAMES
from benchmarks.rows import Row
from benchmarks.suite import Run
from vyre.devices.cuda import driver, nvrtc

WORKLOADS = *NAMES, "bandwidth", "launch"
PEERS = "cupy-cuda13x", "numba", "numba-cuda"
METHOD = """
Device time between CUDA events, as the best mean of 10 launches. Only vyre checks bounds. vyre and
the CUDA C, which CuPy compiles, do not contract multiplies and adds; Numba does. The copy moves as
many bytes as saxpy, in device memory. A launch is the host's best mean of 200 calls in a row,
without waiting for the device, beside CuPy's `RawKernel`.
"""


def rows(run: Run) -> Iterator[Row | str]:
    device = machine.real_device("cuda", run)
    # Without a GPU, that is a better reason to give than a missing CuPy.
    from benchmarks.cuda import launch, throughput

    others = {"bandwidth": throughput.bandwidth, "launch": launch.tiny}
    for name in run.names:
        yield others[name](run) if name in others else throughput.kernel(name, run)
    major, minor = divmod(driver.call("cuDriverGetVersion") // 10, 100)
    software = f"a driver for CUDA {major}.{minor} and NVRTC {nvrtc.version()}"
    yield f"The GPU was {device.capabilities.description}, with {software}."
