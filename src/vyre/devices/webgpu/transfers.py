"""Move any run of bytes to and from a device whose copies move only whole, aligned words."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import numpy as np

from vyre.devices.webgpu import abi
from vyre.devices.webgpu.commands import Commands
from vyre.devices.webgpu.resources import Pipeline, Resources
from vyre.runtime.steps import HostBytes

# Replaces some bytes of one word. No executable has its tag.
_PATCH_TAG = 0
_PATCH_PARAMETERS = struct.Struct("<I4s4s4x")
_PATCH = f"""
struct Patch {{ index: u32, mask: u32, bytes: u32 }}
@group(0) @binding(0) var<uniform> p: Patch;
@group(0) @binding({abi.FIRST_SLOT}) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1)
fn {abi.ENTRY}() {{ words[p.index] = (words[p.index] & ~p.mask) | p.bytes; }}
"""
# Downloads that fit share one buffer, which is kept.
_STAGING_BYTES = 4 << 20


def _pieces(offset: int, nbytes: int) -> tuple[range, list[range]]:
    """The whole words of a run of bytes, and the parts of words at its ends."""
    end = offset + nbytes
    first = min(-(-offset // 4) * 4, end)
    last = max(end // 4 * 4, first)
    return range(first, last), [part for part in (range(offset, first), range(last, end)) if part]


class Writer:
    def __init__(self, resources: Resources, commands: Commands) -> None:
        self._resources = resources
        self._commands = commands
        self._pipeline: Pipeline | None = None

    def upload(self, buffer: int, offset: int, source: HostBytes) -> None:
        whole, ends = _pieces(offset, len(source))
        if whole:
            if buffer in self._commands.used:  # The write would overtake those commands.
                self._commands.submit()
            words = source[whole.start - offset : whole.stop - offset]
            self._commands.write(self._resources.buffers[buffer], whole.start, words)
        for part in ends:
            data = source[part.start - offset : part.stop - offset].tobytes()
            self._patch(buffer, part.start, data)

    def fill(self, buffer: int, offset: int, nbytes: int, byte: int) -> None:
        if byte:
            return self.upload(buffer, offset, np.full(nbytes, byte, np.uint8))
        whole, ends = _pieces(offset, nbytes)
        if whole:
            target = self._resources.buffers[buffer]
            self._commands.encoder().clear_buffer(target, whole.start, len(whole))
            self._commands.used.add(buffer)
        for part in ends:
            self._patch(buffer, part.start, bytes(len(part)))

    def _patch(self, buffer: int, offset: int, data: bytes) -> None:
        resources, key, skipped = self._resources, (_PATCH_TAG, buffer), bytes(offset % 4)
        if self._pipeline is None:
            self._pipeline = resources.compile(_PATCH, [True], _PATCH_PARAMETERS.size)
        bound = resources.bound.get(key) or resources.bind(key, self._pipeline)
        mask = skipped + b"\xff" * len(data)
        self._commands.dispatch(
            bound, _PATCH_PARAMETERS.pack(offset // 4, mask, skipped + data), 1, 1
        )
        self._commands.used.add(buffer)


class _Delivery(NamedTuple):
    staging: Any
    offset: int
    target: HostBytes


class Reader:
    """Copies to buffers that the host can map. wgpu aborts if a command uses one that is mapped."""

    def __init__(self, device: Any, commands: Commands) -> None:
        self._device = device
        self._commands = commands
        self._staging: Any = None
        self._deliveries: list[_Delivery] = []
        # How much of each staging buffer they take.
        self._lengths: dict[Any, int] = {}
        # The mappings that an interrupted wait left behind. wgpu will yet call them back.
        self.unfinished: list[Any] = []

    def request(self, buffer: Any, offset: int, target: HostBytes) -> None:
        start, nbytes = offset // 4 * 4, -(-(offset % 4 + len(target)) // 4) * 4
        if self._staging is None:
            self._staging = self._mappable(_STAGING_BYTES)
        staging, place = self._staging, self._lengths.get(self._staging, 0)
        if place + nbytes > _STAGING_BYTES:
            staging, place = self._mappable(nbytes), 0
        self._commands.encoder().copy_buffer_to_buffer(buffer, start, staging, place, nbytes)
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
        self._staging = None  # Until it is known to be unmapped again.
        self.discard()
        views = {}
        for staging, length in lengths.items():
            # The plain "READ" submits an empty command buffer first.
            self.unfinished.append(mapping := staging.map_async("READ_NOSYNC", 0, length))
            mapping.sync_wait()
            views[staging] = staging.read_mapped(copy=False)
        self.unfinished.clear()
        for staging, offset, target in deliveries:
            target.data[:] = views[staging][offset : offset + len(target)]
        for staging in lengths:
            staging.unmap()
        self._staging = kept
