"""Bring bytes to the host, through buffers that it can map, and wait for the device."""

from __future__ import annotations

import itertools
import os
import time
from typing import Any, NamedTuple

from vyre.devices.webgpu.commands import Commands
from vyre.devices.webgpu.native import NULL, checked, direct, ffi, handle
from vyre.errors import Code
from vyre.runtime.backend import DeviceLost
from vyre.runtime.interrupts import heed
from vyre.runtime.steps import HostBytes

REOPEN = "open it again with vy.device; if it happens again, use less memory and shorter kernels."

# Downloads that fit share one buffer, which is kept.
_STAGING_BYTES = 4 << 20
# A wait polls, so that Ctrl-C can end it. After a short while it sleeps in between.
_SPIN_SECONDS = 200e-6
_LONGEST_SLEEP = 2e-3


class _Delivery(NamedTuple):
    staging: Any
    offset: int
    target: HostBytes


class Reader:
    """wgpu aborts if a command uses a mapped buffer, so one that may still be is not used again."""

    def __init__(self, device: Any, commands: Commands) -> None:
        self._device = device
        self._commands = commands
        self._staging: Any = None
        self._deliveries: list[_Delivery] = []
        # How much of each staging buffer they take.
        self._lengths: dict[Any, int] = {}
        # Whether a wait is under way, or the last was interrupted.
        self.is_waiting = False
        # The status of each mapping that has ended, by its ticket.
        self._statuses: dict[int, int] = {}
        self._tickets = itertools.count(1)
        # Ctrl-C may land in the callback, from which nothing can be raised.
        self._interruptions: list[BaseException] = []
        self._callback = ffi.callback(
            "WGPUBufferMapCallback",
            self._note_status,
            onerror=lambda kind, error, traceback: self._interruptions.append(error),
        )
        self._on_mapped = ffi.new("WGPUBufferMapCallbackInfo *")
        self._on_mapped.mode = direct.WGPUCallbackMode_AllowProcessEvents
        self._on_mapped.callback = self._callback

    def _note_status(self, status: int, message: Any, ticket: Any, unused: Any) -> None:
        self._statuses[int(ffi.cast("size_t", ticket))] = status

    def request(self, buffer: Any, offset: int, target: HostBytes) -> None:
        start, nbytes = offset // 4 * 4, -(-(offset % 4 + len(target)) // 4) * 4
        if self._staging is None:
            self._staging = self._mappable(_STAGING_BYTES)
        staging, place = self._staging, self._lengths.get(self._staging, 0)
        if place + nbytes > _STAGING_BYTES:
            staging, place = self._mappable(nbytes), 0
        self._commands.copy(buffer, start, staging, place, nbytes)
        self._deliveries.append(_Delivery(staging, place + offset % 4, target))
        self._lengths[staging] = place + nbytes

    def _mappable(self, nbytes: int) -> Any:
        return self._device.create_buffer(size=nbytes, usage="MAP_READ|COPY_DST")

    def discard(self) -> None:
        self._deliveries, self._lengths = [], {}

    def deliver(self) -> None:
        """Submit, wait, and fill the targets."""
        self._commands.submit()
        deliveries, lengths, kept = self._deliveries, self._lengths, self._staging
        self._staging, self.is_waiting = None, True
        self.discard()
        addresses = {staging: self._map(staging, length) for staging, length in lengths.items()}
        for staging, offset, target in deliveries:
            ffi.memmove(target, addresses[staging] + offset, len(target))
        for staging in lengths:
            direct.wgpuBufferUnmap(handle(staging))
        self._staging, self.is_waiting = kept, False

    def _map(self, staging: Any, length: int) -> Any:
        buffer, device, ticket = handle(staging), handle(self._device), next(self._tickets)
        self._on_mapped.userdata1 = ffi.cast("void *", ticket)
        checked.wgpuBufferMapAsync(buffer, direct.WGPUMapMode_Read, 0, length, self._on_mapped[0])
        began = time.perf_counter()
        direct.wgpuDevicePoll(device, False, NULL)
        while ticket not in self._statuses and not self._interruptions:
            if (waited := time.perf_counter() - began) > _SPIN_SECONDS:
                heed()
                time.sleep(min(waited / 16, _LONGEST_SLEEP))
            elif hasattr(os, "sched_yield"):  # A driver in software may need this core.
                os.sched_yield()
            direct.wgpuDevicePoll(device, False, NULL)
        if self._interruptions:
            raise self._interruptions.pop()
        if self._statuses.pop(ticket) != direct.WGPUMapAsyncStatus_Success:
            message = "webgpu could not read its results back, as happens when a GPU is lost"
            raise DeviceLost(Code.DEVICE_FAILED, message, REOPEN)
        return ffi.cast("char *", direct.wgpuBufferGetConstMappedRange(buffer, 0, length))
