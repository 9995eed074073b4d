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
from vyre.ir.printer import to_text
from vyre.ir.types import ArrayType
from vyre.runtime.backend import Capabilities, Executable
from vyre.runtime.host import HostBackend, HostExecutable, as_numpy
from vyre.runtime.listing import Listing
from vyre.runtime.variant import Variant

# Bounds on the size of a batch: its lanes, and the bytes that their values and arrays take.
_BATCH_LANES = 1 << 16
_BATCH_BYTES = 1 << 28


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
        bound = [
            Memory(as_numpy(value), param) if isinstance(param.type, ArrayType) else value
            for param, value in zip(self.kernel.params, args, strict=True)
        ]
        total = math.prod(grid)
        with np.errstate(all="ignore"):
            for first in range(0, total, self.lanes):
                invocations = np.arange(first, min(first + self.lanes, total))
                Batch(self.kernel, grid, invocations).run(bound)

    def listing(self) -> Listing:
        return Listing(to_text(self.kernel))


class ReferenceBackend(HostBackend):
    def __init__(self, index: int) -> None:
        description = "the interpreter that defines what kernels mean, and detects data races"
        self.capabilities = Capabilities(description, shares_host_memory=True, is_emulated=True)

    def compile(self, variant: Variant) -> Executable:
        return _Interpreted(variant)


BACKEND = ReferenceBackend
