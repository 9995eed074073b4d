"""The WebGPU device. Importing this needs neither wgpu nor a driver."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.devices.webgpu.adapters import adapters
from vyre.devices.webgpu.executable import FLAG_BYTES, Target
from vyre.errors import DeviceError
from vyre.ir import ops
from vyre.ir.limits import MAX_WORKGROUP
from vyre.runtime.backend import Backend, Capabilities, Event
from vyre.runtime.executable import Executable
from vyre.runtime.steps import Buffer, Step
from vyre.runtime.variant import Variant

# WGSL promises an invocation 2,048 words, and wgpu sets no limit. This is as many 64-bit numbers.
_LOCAL_BYTES = 16 << 10
# A shader's addresses have 32 bits.
_MAX_BUFFER_BYTES = 1 << 32
# SwiftShader pads a buffer, and then cannot allocate one of the size that it advertises.
_ALLOCATION_SLACK = 1 << 20
_MAX_PARAMETER_BYTES = 64 << 10
_MAX_SLOTS = 64
# Metal has 31 buffers in all, with the arguments, the fault record and wgpu's table of sizes. It
# silently skips a launch whose workgroup needs too many registers, which wgpu does not check.
_METAL_SLOTS, _METAL_WORKGROUP = 28, 256
# WebGPU pads each shared array to 16 bytes.
_PADDING_BYTES = 256 - FLAG_BYTES


class WebGpuBackend(Backend):
    precedence = 10

    def __init__(self, index: int) -> None:
        adapter = adapters()[index]
        device, features = adapter.open()
        from vyre.devices.webgpu.queue import Queue

        limits, is_metal = device.limits, adapter.interface == "Metal"
        slots, workgroup = (
            (_METAL_SLOTS, _METAL_WORKGROUP) if is_metal else (_MAX_SLOTS, MAX_WORKGROUP)
        )
        self.target = target = Target(
            features,
            slots=min(limits["max-storage-buffers-per-shader-stage"] - 1, slots),
            shared_bytes=limits["max-compute-workgroup-storage-size"],
            parameter_bytes=min(limits["max-uniform-buffer-binding-size"], _MAX_PARAMETER_BYTES),
        )
        buffer_bytes = min(limits["max-buffer-size"], _MAX_BUFFER_BYTES) - _ALLOCATION_SLACK
        array_bytes = min(limits["max-storage-buffer-binding-size"], buffer_bytes) // 256 * 256
        widest = "max-compute-invocations-per-workgroup", "max-compute-workgroup-size-x"
        self.capabilities = Capabilities(
            adapter.name,
            missing_operations=frozenset({ops.PRINT.name}),
            shared_bytes=target.shared_bytes - _PADDING_BYTES - FLAG_BYTES,
            local_bytes=_LOCAL_BYTES,
            max_workgroup=min(workgroup, *(limits[name] for name in widest)),
            max_array_bytes=array_bytes,
            # The pool rounds up what it keeps, which must not pass the largest array.
            pool_bytes=min(256 << 20, array_bytes // 2),
            runs_scripts=True,
            is_gpu=True,
            is_emulated=adapter.is_software,
        )
        self._queue = Queue(device, target, array_bytes, adapter.forget)
        self.run = self._queue.run  # type: ignore[method-assign]  # One call fewer for a launch.

    @classmethod
    def count(cls) -> int:
        return len(adapters())

    @property
    def lost(self) -> DeviceError | None:  # type: ignore[override]
        return self._queue.lost

    def compile(self, variant: Variant) -> Executable:
        return self._queue.load(variant)

    def allocate(self, nbytes: int) -> Buffer:
        return self._queue.allocate(nbytes)

    def free(self, buffer: Buffer) -> None:
        self._queue.free(buffer)

    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        return self._queue.run(steps, timed)

    def drain(self) -> None:
        self._queue.drain()

    def _owes_this_thread(self) -> bool:
        return not self.lost and self._queue.bystanders.has_noted()


BACKEND = WebGpuBackend
