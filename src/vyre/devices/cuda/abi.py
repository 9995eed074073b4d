"""How a compiled kernel and the driver talk to each other.

A kernel has one parameter, a structure passed by value, and needs no dynamic shared memory:

    parameters.pack(record, tag, *geometry.words, *arguments)

`record` is the device address of the fault record, and `tag` is any 32-bit number by which the
driver will know the executable again. `arguments` holds each scalar's value, and each array's
address, sizes and strides in bytes. Addresses and strides are multiples of the element's size.

The fault record is FAULT_BYTES of device memory, and starts as zeros. The first fault claims it.
Until the driver zeroes it again, later launches write nothing. printing.py has what follows it.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from vyre.devices.clike.sites import Site
from vyre.errors import KernelFault
from vyre.ir.types import SCALAR_TYPES, ArrayType, Type
from vyre.runtime.variant import Variant

ENTRY = "vyre_kernel"
SHARED_BYTES = 48 << 10
# From this architecture on, barriers and warp intrinsics do not wait for threads that have left.
OLDEST_ARCH = 70
MAX_PARAMETER_BYTES = 32_764
# The most threads in a block of a kernel that has no workgroup.
BLOCK_THREADS = 256
WARP = 32

_MAX_BLOCKS_YZ = 65_535


class Geometry(NamedTuple):
    blocks: tuple[int, int, int]
    threads: tuple[int, int, int]
    # The parameter's fields from `width` to `shift`.
    words: tuple[int, ...]


@lru_cache(1024)
def geometry(grid: tuple[int, ...], workgroup: int | None, lanes: int = 1) -> Geometry:
    """CUDA's dimensions for a grid that is not empty.

    The last axis lies along x. The others are numbered together as rows, which lie along y and
    spill into z. A kernel splits a row's number as `(2 * row * magic) >> (32 + shift)`.
    A thread takes `lanes` invocations of a row, if the rows are long enough to fill a warp so.
    """
    outer, middle, cells = (1, 1, *grid)[-3:]
    width = -(-cells // lanes) if cells >= WARP * lanes else cells
    rows = outer * middle
    if workgroup or len(grid) == 1:
        x, y = workgroup or BLOCK_THREADS, 1
    else:
        # Tiles let neighbouring rows share cache lines. Narrow rows follow each other in a warp.
        y = min(rows, BLOCK_THREADS // (width if width < 2 * WARP else WARP))
        x = width if width < 2 * WARP else min(width, BLOCK_THREADS // y // WARP * WARP)
    tiles = -(-rows // y)
    layers = -(-tiles // _MAX_BLOCKS_YZ)
    shift = (middle - 1).bit_length()
    magic = -(-(1 << (31 + shift)) // middle)
    blocks = -(-width // x), -(-tiles // layers), layers
    return Geometry(blocks, (x, y, 1), (cells, rows, middle, magic, shift))


_HEADER = {"record": "Q"} | dict.fromkeys(("tag", "width", "rows", "middle", "magic", "shift"), "I")
_LETTERS = dict(zip(SCALAR_TYPES, "?bhiqBHIQfd", strict=True))
FIELD_TYPES = {letter: SCALAR_TYPES[name] for name, letter in _LETTERS.items()}


def fields(types: Sequence[Type]) -> dict[str, str]:
    """The name and `struct` letter of each field, for a kernel with parameters of `types`."""
    found = dict(_HEADER)
    for k, type in enumerate(types):
        if isinstance(type, ArrayType):
            found[f"arg{k}"] = "Q"
            found |= {f"arg{k}_size{axis}": "i" for axis in range(type.rank)}
            found |= {f"arg{k}_stride{axis}": "q" for axis in range(type.rank)}
        else:
            found[f"arg{k}"] = _LETTERS[type.name]
    return found


def parameters(layout: Mapping[str, str]) -> struct.Struct:
    """Packs the fields with C's padding, which is the same on the host and the device."""
    return struct.Struct("".join(layout.values()) + "0Q")


# The site's number plus one, the tag, the index, the length.
_RECORD = struct.Struct("<IIQq")
FAULT_BYTES = _RECORD.size


def fault_tag(record: bytes) -> int | None:
    """The tag of the launch that faulted, or None if none did."""
    site, tag, _, _ = _RECORD.unpack(record)
    return int(tag) if site else None


def fault_index(record: bytes) -> int:
    return int(_RECORD.unpack(record)[2])


def fault_error(record: bytes, sites: Sequence[Site], variant: Variant) -> KernelFault:
    """The error in a claimed record, given the sites and variant of the tagged executable."""
    number, _, index, length = _RECORD.unpack(record)
    return sites[int(number) - 1].error(variant, index, length)
