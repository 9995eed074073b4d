"""NVIDIA's driver, reached through cuda-bindings, and its failures as DeviceErrors."""

from __future__ import annotations

import ctypes
import os
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from vyre.errors import Code, DeviceError, install_extra
from vyre.runtime.backend import DeviceLost
from vyre.runtime.steps import HostBytes

MAKE_ROOM = "free some arrays, stop other work on the GPU, or work on the data in parts."
_OTHERWISE = 'or use the "cpu" device.'
_NO_GPU = f"check that nvidia-smi lists one that CUDA_VISIBLE_DEVICES allows, {_OTHERWISE}"
RESTART = "restart the process. If it happens again, look at the GPU with nvidia-smi -q."
_REOPEN = "open it again with vy.device, or restart the process"

# These may set aside a kernel's local memory, for all the threads that the GPU can hold at once.
_RESERVE_LOCALS = "cuLaunchKernel", "cuGraphInstantiate", "cuGraphLaunch"
_SHRINK_LOCALS = f"use smaller vy.local arrays, of which every thread has a copy; or {MAKE_ROOM}"

# After one of these, every later call in the context fails too.
_STICKY = frozenset(
    """ASSERT CONTAINED CONTEXT_IS_DESTROYED DEINITIALIZED ECC_UNCORRECTABLE EXTERNAL_DEVICE
    HARDWARE_STACK_ERROR ILLEGAL_ADDRESS ILLEGAL_INSTRUCTION INVALID_ADDRESS_SPACE INVALID_PC
    LAUNCH_FAILED LAUNCH_TIMEOUT MISALIGNED_ADDRESS MPS_CLIENT_TERMINATED NVLINK_UNCORRECTABLE
    TENSOR_MEMORY_LEAK""".split()
)
_FIXES = {
    "OUT_OF_MEMORY": MAKE_ROOM,
    "LAUNCH_TIMEOUT": f"{_REOPEN}, and shorten the kernel: a display GPU limits its time.",
    "LAUNCH_OUT_OF_RESOURCES": "use a smaller workgroup, or smaller vy.local arrays.",
    "DEVICE_UNAVAILABLE": "stop the process that has the GPU to itself, or choose another GPU.",
    "SYSTEM_DRIVER_MISMATCH": "restart the machine, so that the driver's parts are of one version.",
    "STUB_LIBRARY": "take the CUDA toolkit's stubs folder out of LD_LIBRARY_PATH.",
}

_started_by: int | None = None


class NotSupported(DeviceError):
    """This driver, or the way that the GPU is shared, does not offer a call."""


def forked() -> DeviceError:
    message = "CUDA cannot be used in a process that was forked after its parent had used it"
    fix = 'start processes with multiprocessing.get_context("spawn"), or fork before using CUDA.'
    return DeviceError(Code.DEVICE_FAILED, message, fix)


def no_gpu() -> DeviceError:
    return DeviceError(Code.NO_DEVICE, "the NVIDIA driver found no GPU", _NO_GPU)


def reason(status: Any) -> str:
    return str(status.name).removeprefix("CUDA_ERROR_")


def failure(call: str, status: Any) -> DeviceError:
    name, said = reason(status), f"{call} gave {status.name}"
    if name in _STICKY:
        message = f"the GPU has failed, and its arrays are lost: {said}"
        return DeviceLost(Code.DEVICE_FAILED, message, _FIXES.get(name, f"{_REOPEN}."))
    if name == "OUT_OF_MEMORY":
        fix = _SHRINK_LOCALS if call in _RESERVE_LOCALS else MAKE_ROOM
        return DeviceError(Code.OUT_OF_MEMORY, f"CUDA is out of memory: {said}", fix)
    if name == "NOT_SUPPORTED":
        fix = f"install a newer NVIDIA driver, {_OTHERWISE}"
        return NotSupported(Code.DEVICE_FAILED, f"the driver lacks a feature: {said}", fix)
    return DeviceError(Code.DEVICE_FAILED, f"the driver failed: {said}", _FIXES.get(name, RESTART))


def _version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


@cache
def _initialised() -> Any:
    global _started_by
    try:
        cuda = import_module("cuda.bindings.driver")
    except ImportError as error:
        fix = install_extra("cuda")
        raise DeviceError(Code.NO_DEVICE, "cuda-bindings is not installed", fix) from error
    # Any driver of the same major version runs the cubins of a newer toolkit.
    needed = cuda.CUDA_VERSION // 1000 * 1000
    fix = f"install an NVIDIA driver for CUDA {_version(needed)} or later, {_OTHERWISE}"
    try:
        status, found = cuda.cuDriverGetVersion()
    except RuntimeError as error:  # There is no library, or it predates cuGetProcAddress_v2.
        raise DeviceError(Code.NO_DEVICE, "no usable NVIDIA driver is installed", fix) from error
    if not status and found < needed:
        message = f"the NVIDIA driver is too old: it supports CUDA {_version(found)}"
        raise DeviceError(Code.NO_DEVICE, message, fix)
    (status,) = cuda.cuInit(0)
    if reason(status) == "NO_DEVICE":
        raise no_gpu()
    if reason(status) == "NOT_INITIALIZED":  # The parent's user of CUDA was another library.
        raise forked()
    if status:
        message = f"the NVIDIA driver cannot start: cuInit gave {status.name}"
        raise DeviceError(Code.NO_DEVICE, message, _FIXES.get(reason(status), _NO_GPU))
    _started_by = os.getpid()
    return cuda


def load() -> Any:
    """The module cuda.bindings.driver, with the driver initialised."""
    if _started_by not in (None, os.getpid()):
        raise forked()
    return _initialised()


def call(name: str, *args: Any) -> Any:
    """The result of a driver call, or None if it has none."""
    status, *results = getattr(_initialised(), name)(*args)
    if status:
        raise failure(name, status)
    return results[0] if results else None


def attempt(name: str, *args: Any) -> None:
    """A call that cleans up, whose failure would only hide an earlier one or be reported later."""
    getattr(_initialised(), name)(*args)


def pinned(nbytes: int, flags: int = 0) -> tuple[int, HostBytes]:
    """The address of new pinned memory, and a view of it."""
    address = int(call("cuMemHostAlloc", nbytes, flags))
    return address, np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))
