"""Write any run of bytes to a device whose copies move only whole, aligned words."""

from __future__ import annotations

import struct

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
            self._commands.clear(target, whole.start, len(whole))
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
