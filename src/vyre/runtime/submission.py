"""Collect steps for one device, and run them with at most one synchronisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from vyre.errors import ArgumentError, Code
from vyre.ir.types import BY_DTYPE, ArrayType
from vyre.runtime import pytorch
from vyre.runtime.arguments import HostArray, identity, overlap, read_only
from vyre.runtime.buffers import BufferView
from vyre.runtime.copying import copy_variant
from vyre.runtime.executable import Executable
from vyre.runtime.pool import Block
from vyre.runtime.queue import Queue
from vyre.runtime.steps import Download, HostBytes, Launch, Span, Step, Upload
from vyre.runtime.views import dense_strides, in_parts, is_dense


def _bytes(array: HostArray) -> HostBytes:
    return array.reshape(-1).view(np.uint8)


class Submission:
    def __init__(self, device: Queue) -> None:
        self.device = device
        self.steps: list[Step] = []
        # The memory that the steps use, until they are in the queue or, if `waits`, done.
        self.blocks: list[Block] = []
        self.waits = False
        # The host arrays that have a copy on the device, and those of them that must come back.
        self.staged: dict[object, tuple[HostArray, Span]] = {}
        self.written: dict[object, HostArray] = {}
        self.afterwards: list[Callable[[], object]] = []

    def borrow(self, array: Any, name: str = "the array", written: bool = False) -> Span:
        if not isinstance(array, BufferView):
            message = f"expected a resident array, not {type(array).__name__}"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "make one with the device's .array().")
        if array._device is not self.device:
            array._device._refuse_if_lost()
            self.device._refuse_if_lost()
            message = f"{name} is on {array._device.name}, not on {self.device.name}"
            fix = f"copy it there, with vy.device({self.device.name!r}).array(x.numpy())."
            raise ArgumentError(Code.WRONG_DEVICE, message, fix)
        block, span = array._borrow(name)
        self.blocks.append(block)
        if block.exported:
            self.waits = True  # Another library that has this memory knows nothing of our queue.
            if written:
                if not array._memory.writable:
                    raise read_only(name)
                pytorch.note_write(block.owner)
        return span

    def scratch(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Span:
        block = self.device._pool.take(math.prod(shape) * dtype.itemsize)
        self.blocks.append(block)
        return Span(block.buffer, 0, dtype, shape, dense_strides(shape, dtype.itemsize))

    def copy(self, source: Span, target: Span) -> None:
        if source.dtype.kind == "c":
            self.copy(in_parts(source), in_parts(target))
        elif all(source.shape):
            # As integers, so that every bit is kept.
            dtype = np.dtype(f"u{source.dtype.itemsize}")
            axis = {} if source.shape else {"shape": (1,), "strides": (0,)}
            spans = [span._replace(dtype=dtype, **axis) for span in (source, target)]  # type: ignore[arg-type]
            executable = self.device._builtin(copy_variant(BY_DTYPE[dtype], spans[0].ndim))
            self.steps.append(Launch(executable, (math.prod(source.shape),), spans))

    def upload(self, target: Span, host: HostArray, is_first: bool = False) -> None:
        if host.size:
            dense = target if is_dense(target) else self.scratch(target.shape, target.dtype)
            self.steps.append(
                Upload(dense.buffer, dense.offset, _bytes(np.ascontiguousarray(host)), is_first)
            )
            if dense is not target:
                self.copy(dense, target)

    def download(self, source: Span, host: HostArray) -> HostArray:
        self.waits = True
        if host.size:
            if not is_dense(source):
                self.copy(source, source := self.scratch(source.shape, source.dtype))
            dense = host if host.flags.c_contiguous else np.empty(host.shape, host.dtype)
            self.steps.append(Download(source.buffer, source.offset, _bytes(dense)))
            if dense is not host:
                self.afterwards.append(partial(np.copyto, host, dense))
        return host

    def read(self, array: BufferView) -> HostArray:
        """A new host array, which has the elements once the steps have run."""
        span = self.borrow(array)
        return self.download(span, np.empty(span.shape, span.dtype))

    def overwrite(
        self, array: BufferView, source: BufferView | HostArray, is_first: bool = False
    ) -> None:
        target = self.borrow(array, written=True)
        given = self.borrow(source, "the source") if isinstance(source, BufferView) else source
        if (given.shape, given.dtype) != (target.shape, target.dtype):
            what, where = (f"{side.dtype} of shape {side.shape}" for side in (given, target))
            message = f"cannot copy {what} into {where}"
            fix = "convert the source with .astype, or copy into a slice that has its shape."
            raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
        if not isinstance(given, Span):
            self.upload(target, given, is_first)
            return
        if given.buffer is target.buffer:  # The views may overlap.
            self.copy(given, given := self.scratch(given.shape, given.dtype))
        self.copy(given, target)

    def place(
        self, array: HostArray | BufferView, name: str, written: bool, keeps: bool = True
    ) -> Any:
        """What a launch is given for an array: a host array is copied there and back if need be.

        A written array `keeps` the elements that are not written, so it is uploaded too.
        """
        if isinstance(array, BufferView):
            return self.borrow(array, name, written)
        self.waits = True
        if written and array.base is not None:
            pytorch.note_write(array)
        if self.device.capabilities.shares_host_memory:
            return array
        key = identity(array)
        for other, (host, _) in self.staged.items():
            if other != key and (written or other in self.written) and overlap(array, host):
                message = f"{name} overlaps a host array of an earlier launch, and one is written"
                raise ArgumentError(Code.OVERLAP, message, "make them views of a resident array.")
        if key not in self.staged:
            self.staged[key] = array, self.scratch(array.shape, array.dtype)
            if keeps:
                self.upload(self.staged[key][1], array)
        if written:
            self.written[key] = array
        return self.staged[key][1]

    def launch(self, executable: Executable, grid: tuple[int, ...], args: Sequence[Any]) -> None:
        if not all(grid):
            return
        variant, values = executable.variant, list(args)
        for position, (param, value) in enumerate(zip(variant.inlined.params, args, strict=True)):
            if position in variant.aliases:
                values[position] = values[variant.aliases[position]]
            elif isinstance(param.type, ArrayType):
                values[position] = self.place(value, param.name, param.type.space != "in")
        # With no resident array there is no later readback to raise a fault.
        self.waits |= not any(isinstance(value, BufferView) for value in args)
        self.steps.append(Launch(executable, grid, values))

    def run(self) -> None:
        if not (self.written or self.afterwards):
            if self.steps or self.waits:
                self.device._submit(self.steps, self.waits)
            return
        copies = [
            (host, self.download(self.staged[key][1], np.asarray(host, order="C")))
            for key, host in self.written.items()
        ]
        try:
            self.device._submit(self.steps, self.waits)
        finally:  # What was written before a fault comes back too, whatever the array's layout.
            for host, dense in copies:
                if not host.flags.c_contiguous:
                    np.copyto(host, dense)
        for finish in self.afterwards:
            finish()
