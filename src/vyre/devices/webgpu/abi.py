"""How a shader and the driver talk to each other.

Binding 0 is a uniform buffer of words: HEADER, then the arguments as passes/words.py lays them out.
Binding 1 is the fault record. It starts as zeros, the first fault claims it, and until the driver
zeroes it again later launches write nothing. The locks of 64-bit atomics follow it. Each further
binding is a slot that holds one whole buffer, which serves every array that lies in it.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from vyre.analysis.effects import written_arrays
from vyre.ir.nodes import Kernel
from vyre.ir.ops import Effect
from vyre.ir.types import ArrayType

ENTRY = "main"
FIRST_SLOT = 2
MAX_GROUPS = 65_535
LOCK_WORDS = 4096

# The zeros are there because a shader compiler cannot know them.
HEADER = "tag", "across", "total", "width", "middle", "zero0", "zero1", "zero2"

# Every invocation reads `number`, which is zero until a fault. An atomic would not be cached.
# `alarm` tells waiting loops of a fault that has yet to be reported.
RECORD_TYPE = f"""\
struct Record {{
  number: u32, tag: u32, low: u32, high: u32, length: u32, claimed: atomic<u32>, alarm: atomic<u32>,
  @align(256) locks: array<atomic<u32>, {LOCK_WORDS}>
}}"""
RECORD_BYTES = 256 + 4 * LOCK_WORDS
# The check's number, the tag, the index, the length.
RECORD = struct.Struct("<IIQI8x")

# For each parameter that is an accessed array, the slot of its buffer.
Slots: TypeAlias = tuple[int, ...]

_WORD = 2**32 - 1
_LETTERS = {"f32": "f", "f64": "d", "i64": "q", "u64": "Q", "u32": "I"}


class Features(NamedTuple):
    """What an adapter has beyond core WebGPU, and was seen to get right."""

    fused_fma: bool = False
    u64: bool = False
    subgroups: bool = False
    # The size of workgroup that suits it, for a kernel that has none.
    group_size: int = 256


@lru_cache(1024)
def geometry(grid: tuple[int, ...], group_size: int) -> tuple[int, int, tuple[int, ...]]:
    """Workgroups across and down, and the header from `across` on.

    Invocations are numbered in C order. Their groups fill as few rows as WebGPU allows.
    """
    total = math.prod(grid)
    groups = -(-total // group_size)
    down = -(-groups // MAX_GROUPS)
    across = -(-groups // down)
    return across, down, (across, total, grid[-1], (1, *grid)[-2], 0, 0, 0)


class Signature:
    """What the driver needs to know of a kernel's parameters."""

    def __init__(self, kernel: Kernel, features: Features) -> None:
        accesses = [
            op for op in kernel.body.walk() if op.code.effect in (Effect.READ, Effect.WRITE)
        ]
        accessed, written = {op.args[0] for op in accesses}, written_arrays(accesses)
        # Positions among the parameters.
        self.arrays = [k for k, param in enumerate(kernel.params) if param in accessed]
        self.written = {k for k, param in enumerate(kernel.params) if param in written}
        self.group_size = kernel.workgroup or features.group_size
        types = [param.type for param in kernel.params]
        self._is_array = [isinstance(type, ArrayType) for type in types]
        letters = "I" * len(HEADER) + "".join(
            "I" * (1 + 2 * type.rank)
            if isinstance(type, ArrayType)
            else _LETTERS.get(type.name, "i")
            for type in types
        )
        self._layout = struct.Struct(f"<{letters}{-struct.calcsize('<' + letters) % 16}x")
        self.nbytes = self._layout.size

    def written_slots(self, slots: Slots) -> list[bool]:
        written = {slot for k, slot in zip(self.arrays, slots, strict=True) if k in self.written}
        return [slot in written for slot in range(len(set(slots)))]

    def pack(self, tag: int, header: Sequence[int], args: Sequence[Any]) -> bytes:
        """Addresses wrap, so a negative stride is a large one."""
        fields = [tag, *header]
        for is_array, arg in zip(self._is_array, args, strict=True):
            if is_array:
                fields.append(arg.offset & _WORD)
                fields += arg.shape
                for stride in arg.strides:
                    fields.append(stride & _WORD)
            else:
                fields.append(arg)
        return self._layout.pack(*fields)
