"""`print` on a GPU. Threads append numbers to a buffer, and the host turns those into text.

The address of the buffer follows the fault record. Its first word counts the entries, those that
did not fit included. An entry has the invocation and how many barriers it has passed, the number
of a format, and the bits of each value. So no text of the user's is in the generated code.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from vyre.devices.cuda.abi import FAULT_BYTES
from vyre.errors import Code, LimitError
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op
from vyre.ir.types import ScalarType
from vyre.runtime import faults

if TYPE_CHECKING:
    from vyre.devices.clike.emitter import Emitter

BUFFER_BYTES = 64 << 20
WORD = 8
_HEADER_WORDS = 2


def _format(op: Op) -> tuple[tuple[str, ...], tuple[ScalarType, ...]]:
    return op.attr, tuple(value.scalar for value in op.args)


class Formats:
    """The prints of an inlined kernel. No pass alters one, so the host needs no compiler."""

    def __init__(self, kernel: Kernel) -> None:
        prints = [op for op in kernel.body.walk() if op.code is ops.PRINT]
        self._formats = list(dict.fromkeys(map(_format, prints)))
        self._name, self._rank, self._workgroup = kernel.name, kernel.grid_rank, kernel.workgroup
        self._location = prints[0].location if prints else None
        self.width = _HEADER_WORDS + max((len(op.args) for op in prints), default=0)
        self.capacity = (BUFFER_BYTES // WORD - 1) // self.width

    def __bool__(self) -> bool:
        return bool(self._formats)

    def declare(self, out: Emitter) -> None:
        if self:
            out.line(f"u64 *const output = *(u64 **)(p.record + {FAULT_BYTES});")
            out.line("u32 barriers = 0;")

    def count_barrier(self, out: Emitter) -> None:
        if self:
            out.line("barriers++;")

    def write(self, out: Emitter, op: Op) -> None:
        invocation = f"{'row * p.width + ' * (self._rank > 1)}id{self._rank - 1}"
        words = [f"(u64)({invocation}) << 32 | barriers", str(self._formats.index(_format(op)))]
        words += [f"(u64)as_bits({out[value]})" for value in op.args]
        with out.block("if (!stopped)"):
            out.line("const u64 entry = atomicAdd(output, (u64)1);")
            with out.block(f"if (entry < {self.capacity})"):
                for k, word in enumerate(words, 1):
                    out.line(f"output[entry * {self.width} + {k}] = {word};")

    def show(self, entries: NDArray[np.uint64]) -> None:
        """In the CPU's order: by workgroup, then by the barriers passed, then by invocation."""
        invocations, barriers = np.divmod(entries[:, 0], np.uint64(1 << 32))
        order = np.lexsort((invocations, barriers, invocations // np.uint64(self._workgroup or 1)))
        for entry in entries[order]:
            texts, types = self._formats[entry[1]]
            values = [_value(entry, _HEADER_WORDS + k, type) for k, type in enumerate(types)]
            sys.stdout.write(faults.printed(texts, values))

    def overflow(self, count: int) -> LimitError:
        message = (
            f"{self._name} printed {count:,} times, and a launch on cuda keeps {self.capacity:,}"
        )
        fix = "print in fewer invocations, or write the values to an array."
        return LimitError(Code.TOO_MUCH_MEMORY, message, fix, self._location)


def _value(entry: NDArray[np.uint64], position: int, type: ScalarType) -> Any:
    return np.frombuffer(entry, type.dtype, 1, position * WORD)[0]
