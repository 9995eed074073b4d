"""The CUDA device. Importing this needs neither cuda-bindings nor a driver."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vyre.devices.cuda import abi, binary, driver, hardware, nvrtc
from vyre.devices.cuda.interop import CudaInterop
from vyre.devices.cuda.queue import Queue
from vyre.errors import DeviceError
from vyre.ir.limits import MAX_WORKGROUP
from vyre.runtime.backend import Backend, Capabilities, Event
from vyre.runtime.device import Device
from vyre.runtime.executable import Executable
from vyre.runtime.interop import DLPACK_CUDA
from vyre.runtime.serving import Resident
from vyre.runtime.steps import Buffer, Step
from vyre.runtime.variant import Variant

# For the target "cuda" on a machine with no GPU: the A100, the L4 and RTX 40, and the H100.
_COMMON_ARCHITECTURES = "sm_80", "sm_89", "sm_90"


class CudaBackend(Backend):
    precedence = 20
    dlpack_type = DLPACK_CUDA

    def __init__(self, index: int) -> None:
        self.gpu = gpu = hardware.describe(index)
        self._queue = Queue(gpu)
        self.interop = CudaInterop(self._queue)
        self.capabilities = Capabilities(
            f"{gpu.model}, {gpu.arch}, with {gpu.memory_bytes / 2**30:.0f} GiB",
            shared_bytes=min(abi.SHARED_BYTES, gpu.shared_bytes),
            max_workgroup=min(MAX_WORKGROUP, gpu.max_threads),
            # Other libraries cannot reclaim what we keep.
            pool_bytes=min(gpu.memory_bytes // 16, 1 << 30),
            runs_scripts=True,
            is_gpu=True,
            keeps_running=True,
            has_tensor_cores=self._has_tensor_cores(gpu.arch),
        )
        self.run = self._queue.run  # type: ignore[method-assign]  # One call fewer for a launch.

    @classmethod
    def count(cls) -> int:
        driver.load()
        if found := int(driver.call("cuDeviceGetCount")):
            return found
        raise driver.no_gpu()

    @classmethod
    def architectures(cls, named: str | None) -> Sequence[str]:
        if named is not None:
            nvrtc.options(named)  # Refuses one that it does not know.
            return [named]
        known = nvrtc.architectures()
        try:
            return sorted({hardware.describe(index).arch for index in range(cls.count())})
        except DeviceError:
            return [arch for arch in _COMMON_ARCHITECTURES if arch in known] or known[:1]

    @classmethod
    def _has_tensor_cores(cls, architecture: str) -> bool:
        return architecture != "sm_75"  # The oldest that vyre supports has none for TF32.

    @classmethod
    def precompile(cls, variant: Variant, architecture: str) -> tuple[str, bytes]:
        return binary.entry(variant, architecture)

    @property
    def lost(self) -> DeviceError | None:  # type: ignore[override]
        return self._queue.context.lost

    def compile(self, variant: Variant) -> Executable:
        return self._queue.load(variant, binary.compile_variant(variant, self.gpu.arch))

    def allocate(self, nbytes: int) -> Buffer:
        return self._queue.allocate(nbytes)

    def free(self, buffer: Buffer) -> None:
        self._queue.free(buffer)

    def forget(self, buffer: Buffer) -> None:
        self._queue.forget(buffer)

    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        return self._queue.run(steps, timed)

    def _resident(self, device: Device, calls: Any) -> Resident:
        from vyre.devices.cuda.resident import ResidentKernel

        return ResidentKernel(device, self._queue, calls)

    def drain(self) -> None:
        self._queue.drain()

    def _owes_this_thread(self) -> bool:
        return not self.lost and self._queue.bystanders.has_noted()


BACKEND = CudaBackend
