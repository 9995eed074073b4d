"""The hardware, threads and versions behind a measurement."""

from __future__ import annotations

import os
import platform
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from benchmarks.suite import Run, Unavailable


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def versions(packages: Sequence[str]) -> str:
    """Of those that are installed."""
    found = ((name, next(iter(distributions(name=name)), None)) for name in packages)
    return ", ".join(f"{name} {package.version}" for name, package in found if package)


def _host() -> str:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{usable_cores()} cores, {memory:.0f} GiB, {platform.system()}"


def describe_host() -> str:
    """Of a GPU."""
    return f"{_processor()}, {_host()}; Python {platform.python_version()}"


def describe(threads: int) -> str:
    from llvmlite.binding import get_host_cpu_name

    return (
        f"{_processor()} ({get_host_cpu_name()}), {_host()}; VYRE_NUM_THREADS={threads}; "
        f"Python {platform.python_version()}, {versions(['vyre', 'llvmlite', 'numpy'])}."
    )


def chosen_device() -> Any:
    """The one that the driver set for this process."""
    return open_device(os.environ.get("VYRE_DEVICE", "cpu"))


def open_device(name: str) -> Any:
    import vyre as vy

    try:
        return vy.device(name)
    except vy.Error as error:
        raise Unavailable(f"{error.message}.") from None


def real_device(name: str, run: Run) -> Any:
    """An emulated device can compare results, but gives no figures."""
    device = open_device(name)
    has = device.capabilities
    if (has.is_emulated or "stand-in" in has.description) and not run.quick:
        raise Unavailable(f"{has.description} is emulated, and figures need a real device.")
    return device
