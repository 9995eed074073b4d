"""Find the adapters that wgpu can drive, best first, and open them."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Sequence
from functools import cache
from typing import Any

from vyre.devices.webgpu import probe
from vyre.devices.webgpu.abi import Features
from vyre.errors import Code, DeviceError, install_extra

_KINDS = "DiscreteGPU", "IntegratedGPU", "Unknown", "CPU"
# A GPU is listed once for each interface that reaches it. OpenGL's compute shaders fall short.
_INTERFACES = "Vulkan", "Metal", "D3D12"
_OPTIONAL = "shader-int64", "subgroup"

# Not empty in a child of the process that started wgpu, where it would wait for lost threads.
forked: list[bool] = []


def refuse_if_forked() -> None:
    if forked:
        message = "webgpu cannot be used in a process that was forked after it was opened"
        fix = 'start processes with multiprocessing.get_context("spawn").'
        raise DeviceError(Code.DEVICE_FAILED, message, fix)


def _disown() -> None:
    forked.append(True)
    # Mesa's drivers join their threads at exit, which in a child crashes or hangs. Handlers run
    # last first, after Python has finished, so these flush C's streams and skip the drivers'.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)


def immortalise(holder: object) -> None:
    """Releasing wgpu's objects waits for the device, which after a fork never answers."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


class Adapter:
    def __init__(self, native: Any) -> None:
        self._native = native
        self._opened: tuple[Any, Features | DeviceError] | None = None
        info = native.info
        self.interface = info["backend_type"]
        self.name = f"{info['device']}, through {self.interface}"
        self.is_software = info["adapter_type"] == "CPU"

    def open(self) -> tuple[Any, Features]:
        """wgpu's device, with all the limits of the adapter. Raises if it is not sound."""
        refuse_if_forked()
        if self._opened is None:
            wanted = [name for name in _OPTIONAL if name in self._native.features]
            device = self._native.request_device_sync(required_features=wanted)
            immortalise(device)
            try:
                self._opened = device, probe.examine(device, self.name)
            except DeviceError as error:
                self._opened = device, error
        device, found = self._opened
        if isinstance(found, DeviceError):
            raise DeviceError(Code.NO_DEVICE, found.message, found.fix)
        return device, found

    def forget(self) -> None:
        """Its device is lost, so the next `open` asks for another."""
        self._opened = None

    def is_refused(self) -> bool:
        try:
            self.open()
        except Exception:  # A broken driver may not open at all.
            return True
        return False


def adapters() -> list[Adapter]:
    refuse_if_forked()
    if found := _enumerate():
        return found
    raise DeviceError(Code.NO_DEVICE, "wgpu found no adapter", probe.GET_A_DRIVER)


@cache
def _enumerate() -> list[Adapter]:
    try:
        import wgpu
    except ImportError:
        message, fix = "webgpu needs the package wgpu", install_extra("webgpu")
        raise DeviceError(Code.NO_DEVICE, message, fix) from None
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_disown)
    natives = wgpu.gpu.enumerate_adapters_sync()
    immortalise(natives)
    return ranked(natives)


def ranked(natives: Sequence[Any]) -> list[Adapter]:
    first_interface: dict[tuple[int, int], str] = {}
    kept = []
    for interface in _INTERFACES:
        for native in (n for n in natives if n.info["backend_type"] == interface):
            model = native.info["vendor_id"], native.info["device_id"]
            if first_interface.setdefault(model, interface) == interface:
                kept.append(native)
    kept.sort(key=lambda native: _KINDS.index(native.info["adapter_type"]))
    found = [Adapter(native) for native in kept]
    # A desktop often has a faulty software driver, which must not hide a sound one.
    if len(found) > 1 and found[0].is_software:
        found.sort(key=Adapter.is_refused)
    return found
