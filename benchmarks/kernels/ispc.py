"""Compile kernels.ispc with the `ispc` on the PATH, and call its functions."""

from __future__ import annotations

import ctypes
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.kernels.workloads import Workload
from benchmarks.suite import Unavailable
from vyre.devices.cpu.target import host

_SOURCE = Path(__file__).with_name("kernels.ispc")
_OPTIONS = "-O3", "--pic", "--woff", "--opt=disable-assertions"


def version() -> str:
    for program in ("ispc", "cc"):
        if not shutil.which(program):
            raise Unavailable(f"`{program}` is not on the PATH.")
    text = subprocess.run(["ispc", "--version"], check=True, capture_output=True, text=True).stdout
    return re.findall(r"\d+\.\d+\.\d+", text)[0]


def _targets() -> tuple[str, ...]:
    """The gang sizes that may suit this processor. Those of several vectors hide latency."""
    if host().has_mask_registers:
        sizes = "i32x16", "i32x8", "i16x32", "i8x64"
        return *(f"avx512skx-{size}" for size in sizes), "avx2-i32x16"
    if host().has("avx2"):
        return "avx2-i32x8", "avx2-i32x16", "avx2-i8x32", "avx2-i64x4"
    return ("sse4-i32x4", "sse4-i32x8") if host().is_x86 else ("neon-i32x4", "neon-i32x8")


def libraries(quick: bool, contracts: bool) -> list[ctypes.CDLL]:
    """If it `contracts` multiplies and adds, its math library is quicker and its bits differ."""
    found, options = [], _OPTIONS if contracts else (*_OPTIONS, "--opt=disable-fma")
    with TemporaryDirectory() as folder:
        for target in _targets()[: 1 if quick else None]:
            code, library = (f"{folder}/{target}.{suffix}" for suffix in ("o", "so"))
            subprocess.run(
                ["ispc", *options, f"--target={target}", _SOURCE, "-o", code], check=True
            )
            subprocess.run(["cc", "-shared", code, "-o", library], check=True)
            found.append(ctypes.CDLL(library))
    return found


def _words(work: Workload) -> Iterator[Any]:
    for value in work.args:
        if isinstance(value, np.ndarray):
            yield from (value.ctypes.data_as(ctypes.c_void_p), *value.shape)
        else:
            yield ctypes.c_float(value) if isinstance(value, float) else value


def launch(library: ctypes.CDLL, name: str, work: Workload) -> Callable[[], object]:
    """A function takes the kernel's arguments, with each array followed by its sizes."""
    return partial(getattr(library, name), *_words(work))
