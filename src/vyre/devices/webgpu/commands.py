"""Record commands into one command buffer at a time, and submit each of them once."""

from __future__ import annotations

from typing import Any

from vyre.devices.webgpu.resources import PARAMETER_BYTES, Bound, Resources

_ALIGNMENT = 256  # No adapter may ask more of a uniform buffer's offset.


class Commands:
    """A launch's arguments stay on the device while there is room, so a repeat sends none."""

    def __init__(self, resources: Resources) -> None:
        self._device = resources.device
        self._queue = resources.device.queue
        self._parameters = resources.parameters
        # Since the device was last waited for.
        self.submissions = 0
        self.written_bytes = 0
        self.discard()

    def discard(self) -> None:
        """Forget what has not been submitted."""
        self._encoder: Any = None
        self._pass: Any = None
        # The buffers that the commands use, as far as a write could come after them.
        self.used: set[int] = set()
        self._offsets: dict[bytes, int] = {}
        self._sent = 0
        self._unsent = bytearray()

    def encoder(self) -> Any:
        """For a command that is not a dispatch."""
        if self._pass is not None:
            self._pass.end()
            self._pass = None
        if self._encoder is None:
            self._encoder = self._device.create_command_encoder()
        return self._encoder

    def dispatch(self, bound: Bound, parameters: bytes, across: int, down: int) -> None:
        offset = self._offsets.get(parameters)
        if offset is None:
            offset = self._place(parameters)
        compute = self._pass
        if compute is None:
            compute = self._pass = self.encoder().begin_compute_pass()
        compute.set_pipeline(bound.pipeline)
        compute.set_bind_group(0, bound.group, (offset,))
        compute.dispatch_workgroups(across, down)

    def _place(self, parameters: bytes) -> int:
        if self._sent + len(self._unsent) + len(parameters) > PARAMETER_BYTES:
            self.submit()
            self.discard()
        offset = self._offsets[parameters] = self._sent + len(self._unsent)
        self._unsent += parameters + bytes(-len(parameters) % _ALIGNMENT)
        return offset

    def write(self, buffer: Any, offset: int, data: Any) -> None:
        """Whole words. They arrive after what has been submitted, and before what has not."""
        self._queue.write_buffer(buffer, offset, data)
        self.written_bytes += len(data)

    def submit(self) -> None:
        if self._encoder is None:
            return
        if self._unsent:
            self.write(self._parameters, self._sent, self._unsent)
            self._sent += len(self._unsent)
            self._unsent = bytearray()
        # A mistake raises in `finish`, where submitting it would have aborted.
        finished = self.encoder().finish()
        self._encoder = None
        self.used.clear()
        self._queue.submit([finished])
        self.submissions += 1
