"""Write a launch's arguments as the kernel's one parameter."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from vyre.devices.cuda.abi import geometry
from vyre.devices.cuda.allocator import Borrowed
from vyre.devices.cuda.binary import Binary
from vyre.errors import ArgumentError, Code
from vyre.ir.nodes import Kernel, Value
from vyre.ir.types import ArrayType
from vyre.runtime.steps import Span

# Takes the words of the geometry, and the arguments.
Writer: TypeAlias = Callable[[tuple[int, ...], Sequence[Any]], None]


class Parameters:
    """The memory that the driver copies a launch's parameter from. `pointers` is its `void **`."""

    def __init__(self, compiled: Binary, kernel: Kernel, record: int, tag: int) -> None:
        layout = compiled.parameters
        self.memory = bytearray(layout.size)
        self._view = (ctypes.c_char * layout.size).from_buffer(self.memory)
        self._pointer = ctypes.c_void_p(ctypes.addressof(self._view))
        self.pointers = ctypes.addressof(self._pointer)
        self._write = _writer(layout, kernel.params, self.memory, record, tag)
        self._workgroup, self._lanes = kernel.workgroup, compiled.lanes
        self._grid: tuple[int, ...] = ()
        self._args: object = None
        self._dimensions: tuple[int, ...] = ()

    def hold(self, grid: tuple[int, ...], args: Sequence[Any]) -> tuple[int, ...]:
        """Make the memory hold a launch. Returns its blocks, then its threads, on each axis."""
        if args is not self._args or grid is not self._grid:
            self._args = None
            blocks, threads, words = geometry(grid, self._workgroup, self._lanes)
            self._write(words, args)
            self._grid, self._dimensions = grid, blocks + threads
            if type(args) is tuple:  # A list might change.
                self._args = args
        return self._dimensions


def _writer(
    layout: struct.Struct, params: Sequence[Value], memory: bytearray, record: int, tag: int
) -> Writer:
    """Straight-line code for these parameters, because a loop over them costs twice as much."""
    lines = ["width, rows, middle, magic, shift = words"]
    lines.append(f"[{', '.join(f'a{k}' for k in range(len(params)))}] = args")
    fields = ["memory", "0", str(record), str(tag), "width, rows, middle, magic, shift"]
    for k, param in enumerate(params):
        if not isinstance(param.type, ArrayType):
            fields.append(f"a{k}")
            continue
        sizes, strides = ([f"{c}{k}_{axis}" for axis in range(param.type.rank)] for c in "ns")
        lines.append(f"b{k}, o{k}, _, [{', '.join(sizes)}], [{', '.join(strides)}] = a{k}")
        lines.append(f"if type(b{k}) is Borrowed: check(names[{k}], a{k})")
        fields += [f"b{k} + o{k}", *sizes, *strides]
    lines.append(f"pack({', '.join(fields)})")
    scope: dict[str, Any] = {
        "pack": layout.pack_into,
        "memory": memory,
        "Borrowed": Borrowed,
        "check": _check_alignment,
        "names": [param.name for param in params],
    }
    exec("\n    ".join(["def write(words, args):", *lines]), scope)
    write: Writer = scope.pop("write")
    return write


def _check_alignment(name: str, span: Span) -> None:
    """A misaligned access would end the context, for every library in the process."""
    steps = [stride for stride, size in zip(span.strides, span.shape, strict=True) if size > 1]
    if all(span.shape) and any(
        n % span.dtype.itemsize for n in (span.buffer + span.offset, *steps)
    ):
        message = f"the elements of {name} are not aligned, which a GPU needs"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "pass a contiguous copy of it.")
