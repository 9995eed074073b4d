"""Record commands into one command buffer at a time, and submit each of them once."""

from __future__ import annotations

from typing import Any

from vyre.devices.webgpu.native import NULL, checked, direct, ffi, handle
from vyre.devices.webgpu.resources import PARAMETER_BYTES, Bound, Resources

_ALIGNMENT = 256  # No adapter may ask more of a uniform buffer's offset.


class Commands:
    """A launch's arguments stay on the device while there is room, so a repeat sends none.

    A handle is forgotten before it is released, so that Ctrl-C cannot have it released twice.
    """

    def __init__(self, resources: Resources) -> None:
        self._device = handle(resources.device)
        self._queue = handle(resources.device.queue)
        self._parameters = resources.parameters
        self._encoder: Any = None
        self._pass: Any = None
        # Since the device was last waited for.
        self.submissions = 0
        self.written_bytes = 0
        self.discard()

    def discard(self) -> None:
        """Forget what has not been submitted."""
        compute, encoder, self._pass, self._encoder = self._pass, self._encoder, None, None
        if compute is not None:
            direct.wgpuComputePassEncoderRelease(compute)
        if encoder is not None:
            direct.wgpuCommandEncoderRelease(encoder)
        # The buffers that the commands use, as far as a write could come after them.
        self.used: set[int] = set()
        self._offsets: dict[bytes, Any] = {}
        self._sent = 0
        self._unsent = bytearray()

    def _outside_pass(self) -> Any:
        compute, self._pass = self._pass, None
        if compute is not None:
            direct.wgpuComputePassEncoderEnd(compute)
            direct.wgpuComputePassEncoderRelease(compute)
        if self._encoder is None:
            self._encoder = direct.wgpuDeviceCreateCommandEncoder(self._device, NULL)
        return self._encoder

    def dispatch(self, bound: Bound, parameters: bytes, across: int, down: int) -> None:
        offset = self._offsets.get(parameters)
        if offset is None:
            offset = self._place(parameters)
        compute = self._pass
        if compute is None:
            compute = direct.wgpuCommandEncoderBeginComputePass(self._outside_pass(), NULL)
            self._pass = compute
        direct.wgpuComputePassEncoderSetPipeline(compute, bound.pipeline)
        direct.wgpuComputePassEncoderSetBindGroup(compute, 0, bound.group, 1, offset)
        direct.wgpuComputePassEncoderDispatchWorkgroups(compute, across, down, 1)

    def _place(self, parameters: bytes) -> Any:
        if self._sent + len(self._unsent) + len(parameters) > PARAMETER_BYTES:
            self.submit()
            self.discard()
        offset = self._offsets[parameters] = ffi.new("uint32_t *", self._sent + len(self._unsent))
        self._unsent += parameters + bytes(-len(parameters) % _ALIGNMENT)
        return offset

    def copy(self, source: Any, start: int, target: Any, place: int, nbytes: int) -> None:
        ends = handle(source), start, handle(target), place
        direct.wgpuCommandEncoderCopyBufferToBuffer(self._outside_pass(), *ends, nbytes)

    def clear(self, buffer: Any, offset: int, nbytes: int) -> None:
        direct.wgpuCommandEncoderClearBuffer(self._outside_pass(), handle(buffer), offset, nbytes)

    def write(self, buffer: Any, offset: int, data: Any) -> None:
        """Whole words. They arrive after what has been submitted, and before what has not."""
        place = handle(buffer), offset
        checked.wgpuQueueWriteBuffer(self._queue, *place, ffi.from_buffer(data), len(data))
        self.written_bytes += len(data)

    def submit(self) -> None:
        if self._encoder is None:
            return
        if self._unsent:
            self.write(self._parameters, self._sent, self._unsent)
            self._sent += len(self._unsent)
            self._unsent = bytearray()
        # An invalid encoder raises here. Submitting it would abort the process.
        finished = checked.wgpuCommandEncoderFinish(self._outside_pass(), NULL)
        encoder, self._encoder = self._encoder, None
        direct.wgpuCommandEncoderRelease(encoder)
        self.used.clear()
        self.submissions += 1
        direct.wgpuQueueSubmit(self._queue, 1, (finished,))
        direct.wgpuCommandBufferRelease(finished)
