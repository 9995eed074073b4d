"""Run kernels in the interpreter, a batch of invocations at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre.devices.reference.interpreter import Batch
from vyre.devices.reference.memory import Memory
from vyre.float_mode import in_default_mode
from vyre.ir import ops
from vyre.ir.evaluate import Lanes
from vyre.ir.printer import to_text
from vyre.ir.types import ArrayType
from vyre.runtime.backend import Capabilities
from vyre.runtime.copying import COPY
from vyre.runtime.executable import Executable
from vyre.runtime.host import HostBackend, HostExecutable, as_numpy
from vyre.runtime.interrupts import heed
from vyre.runtime.listing import Listing
from vyre.runtime.steps import Buffer, Fill, Span, Step, Upload
from vyre.runtime.variant import Variant

# Bounds on the size of a batch: its lanes, and the bytes that their values and arrays take.
_BATCH_LANES = 1 << 16
_BATCH_BYTES = 1 << 28
_WRITTEN = 0xFF


class _Watched(np.ndarray[Any, Any]):
    """A buffer. `written` marks each byte that holds something, unless another library has it."""

    written: Lanes | None = None


def _written(array: Any) -> Lanes | None:
    """For each element of an array in one of this device's buffers, the marks of its bytes."""
    if not isinstance(array, Span) or array.buffer.written is None:
        return None
    marks = array._replace(buffer=array.buffer.written, dtype=np.dtype(f"u{array.dtype.itemsize}"))
    return np.asarray(as_numpy(marks))


class _Interpreted(HostExecutable):
    def __init__(self, variant: Variant) -> None:
        super().__init__(variant)
        self.kernel = kernel = variant.kernel
        lane_bytes = sum(
            op.result.array.nbytes if op.code.effect is ops.Effect.ALLOCATE else 8
            for op in variant.inlined.body.walk()
        )
        group = kernel.workgroup or 1
        self.lanes = max(min(_BATCH_LANES, _BATCH_BYTES // (lane_bytes + 1)) // group, 1) * group

    @in_default_mode
    def launch(self, grid: tuple[int, ...], args: Sequence[Any]) -> None:
        is_copy = self.kernel.name == COPY  # The runtime's, which may move what holds nothing.
        bound = [
            Memory(as_numpy(value), param, None, None if is_copy else _written(value))
            if isinstance(param.type, ArrayType)
            else value
            for param, value in zip(self.kernel.params, args, strict=True)
        ]
        if is_copy and (target := _written(args[1])) is not None:
            source = _written(args[0])
            target[...] = np.iinfo(target.dtype).max if source is None else source
        total = math.prod(grid)
        with np.errstate(all="ignore"):
            for first in range(0, total, self.lanes):
                heed()
                invocations = np.arange(first, min(first + self.lanes, total))
                Batch(self.kernel, grid, invocations).run(bound)

    def listing(self) -> Listing:
        return Listing(to_text(self.kernel))


class ReferenceBackend(HostBackend):
    def __init__(self, index: int) -> None:
        description = "the interpreter that defines what kernels mean, and detects data races"
        self.capabilities = Capabilities(
            description, shares_host_memory=True, is_emulated=True, finds_unwritten=True
        )

    def allocate(self, nbytes: int) -> Buffer:
        buffer = super().allocate(nbytes).view(_Watched)
        self.forget(buffer)
        return buffer

    def forget(self, buffer: Buffer) -> None:
        buffer.fill(0)  # A copy to the host is not checked, and must not show another array's data.
        buffer.written = np.zeros(len(buffer), np.uint8)

    def lend(self, buffer: Buffer) -> None:
        buffer.written = None

    def step(self, step: Step) -> None:
        if isinstance(step, Upload | Fill) and step.buffer.written is not None:
            nbytes = len(step.source) if isinstance(step, Upload) else step.nbytes
            step.buffer.written[step.offset : step.offset + nbytes] = _WRITTEN
        super().step(step)

    def compile(self, variant: Variant) -> Executable:
        return _Interpreted(variant)


BACKEND = ReferenceBackend
