"""The host's side of the kernel that serves jobs. megakernel.py has the kernel.

It has a stream of its own, and never needs the queue's lock. It leaves when it has been idle for a
moment or has had its slice, so it holds up nothing that waits for the whole context. Whoever then
finds jobs in the ring launches it again.
"""

from __future__ import annotations

import ctypes
import math
import os
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from vyre.devices.cpu.executable import word_format
from vyre.devices.cpu.native.ring_records import NO_LIMIT
from vyre.devices.cpu.ring import Ring
from vyre.devices.cuda import driver, megakernel
from vyre.devices.cuda.modules import load_function
from vyre.devices.cuda.queue import Queue
from vyre.errors import DeviceError
from vyre.ir.types import ArrayType
from vyre.runtime.backend import DeviceLost
from vyre.runtime.device import Array, Device
from vyre.runtime.executable import Executable
from vyre.runtime.instructions import Routine
from vyre.runtime.lru import Lru
from vyre.runtime.serving import Post
from vyre.runtime.steps import HostBytes
from vyre.runtime.variant import Variant
from vyre.runtime.views import dense_strides

SLICE_NANOSECONDS = 20_000_000
IDLE_NANOSECONDS = 1_000_000
PAYLOAD_BYTES = 128 << 10
_MAX_SLOTS = 256
_MAX_BLOCKS = 16
_MAX_ROUTINES = 64
_MAPPED = 2  # CU_MEMHOSTALLOC_DEVICEMAP
_LINE = 64
_NAP_SECONDS = 0.0002


class ResidentKernel:
    threads = 1  # The calls share the device's one queue.

    def __init__(self, device: Device, queue: Queue, calls: Ring) -> None:
        self.device, self.queue, self._context = device, queue, queue.context
        self._admitted: dict[Routine, Sequence[Variant]] = {}
        self._admitting, self._launching = threading.Lock(), threading.Lock()
        self._module = self._function = None
        self._launches = self._threads = 0
        self.ring: Ring = queue.locked(self._open, calls)

    def _open(self, calls: Ring) -> Ring:
        context = self._context
        attribute = context.cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
        processors = driver.call("cuDeviceGetAttribute", attribute, context.gpu.handle)
        self._blocks = min(max(processors // 4, 1), _MAX_BLOCKS)
        with ExitStack() as undo:
            self._stream = context.new_stream()
            undo.callback(driver.attempt, "cuStreamDestroy", self._stream)
            arenas = self._blocks * megakernel.ARENA_BYTES
            self._arenas = int(driver.call("cuMemAlloc", arenas + megakernel.COUNTS_BYTES))
            undo.callback(driver.attempt, "cuMemFree", self._arenas)
            self._counts = self._arenas + arenas
            driver.call("cuMemsetD8Async", self._counts, 0, megakernel.COUNTS_BYTES, self._stream)
            ring = Ring(
                min(calls.capacity, _MAX_SLOTS), calls.collector, PAYLOAD_BYTES, self._zeros
            )
            self._undo = undo.pop_all()
        return ring

    def _zeros(self, nbytes: int) -> HostBytes:
        """Pinned memory. It holds on to the context, which would take it along if it were lost."""
        gpu = self._context.gpu.handle
        address, memory = driver.pinned(nbytes + _LINE, _MAPPED)
        handle = driver.call("cuDevicePrimaryCtxRetain", gpu)
        weakref.finalize(memory, _unpin, address, handle, gpu, os.getpid()).atexit = False
        memory[:] = 0
        # The number of the latest launch to have ended.
        self._ended_at, self._ended = address + nbytes, memory[nbytes:].view(np.int64).data
        return memory[:nbytes]

    @contextmanager
    def _driving(self) -> Iterator[None]:
        try:
            with self._context.current():
                yield
        except DeviceLost as error:
            self.queue.locked(_raise, error)

    def admit(
        self,
        routine: Routine,
        executables: Sequence[Executable],
        check: Callable[[Sequence[Any]], None],
        as_call: Post,
    ) -> Post | None:
        kernels = [each.variant for each in executables]
        with self._admitting:
            if routine not in self._admitted:
                if len(self._admitted) == _MAX_ROUTINES or not megakernel.can_hold(
                    routine, kernels
                ):
                    return None
                self._replace(admitted := {**self._admitted, routine: kernels})
                self._admitted = admitted
            number = list(self._admitted).index(routine)
        return _Poster(self, number, routine, check, as_call)

    def _replace(self, admitted: dict[Routine, Sequence[Variant]]) -> None:
        """The old kernel goes on serving while the new one compiles."""
        cubin = megakernel.cubin(megakernel.source(list(admitted.items())), self._context.gpu.arch)
        with self._launching, self._driving():
            self._dismiss()
            old, (self._module, self._function) = self._module, load_function(cubin)
            self._threads = megakernel.threads_for([k for own in admitted.values() for k in own])
            if old is not None:
                driver.attempt("cuModuleUnload", old)

    def _is_running(self) -> bool:
        (status,) = self._context.cuda.cuStreamQuery(self._stream)
        if status and driver.reason(status) != "NOT_READY":
            raise driver.failure("cuStreamQuery", status)
        return bool(status)

    def _dismiss(self) -> None:
        """That takes at most a slice."""
        self.ring.dismiss()
        while self._is_running():
            time.sleep(_NAP_SECONDS)

    def start(self) -> None:
        """Launch the kernel, unless it is there or another thread is about to see to that."""
        if self._ended[0] == self._launches and self._launching.acquire(blocking=False):
            try:
                if self._ended[0] == self._launches and self._function is not None:
                    self._launch()
            finally:
                self._launching.release()

    def _launch(self) -> None:
        places = self.ring.address, self._ended_at, self._counts, self._arenas
        numbers = self.ring.epoch, self._launches + 1, SLICE_NANOSECONDS, IDLE_NANOSECONDS
        words = ctypes.create_string_buffer(megakernel.PARAMETERS.pack(*places, *numbers))
        pointer = ctypes.c_void_p(ctypes.addressof(words))
        shape = self._blocks, 1, 1, self._threads, 1, 1, 0
        with self._driving():
            where = ctypes.addressof(pointer)
            driver.call("cuLaunchKernel", self._function, *shape, self._stream, where, 0)
            self._launches += 1
            self.device._launches.value += 1
            self._is_running()  # A driver may hold work back until it is asked.

    def tend(self) -> None:
        if self.ring.occupied:
            self.start()
            if self._launching.acquire(blocking=False):
                try:
                    if self._function is not None:
                        with self._driving():
                            self._is_running()
                finally:
                    self._launching.release()

    def close(self) -> None:
        with self._admitting, self._launching:
            self._function = None
            with suppress(DeviceError), self._driving():  # A lost context frees all of it.
                self._dismiss()
                if self._module is not None:
                    driver.attempt("cuModuleUnload", self._module)
                self._undo.close()
            self._module, self._ended = None, np.array([-1]).data


def _raise(error: DeviceError) -> NoReturn:
    raise error


def _unpin(address: int, context: Any, gpu: Any, process: int) -> None:
    if os.getpid() == process:
        driver.attempt("cuCtxPushCurrent", context)
        driver.attempt("cuMemFreeHost", address)
        driver.attempt("cuCtxPopCurrent")
        driver.attempt("cuDevicePrimaryCtxRelease", gpu)


class _Layout(NamedTuple):
    """Of the payloads for inputs of some sizes."""

    offsets: Sequence[int]  # Of each input, or 0 for one that is not copied.
    nbytes: int


class _Poster:
    def __init__(
        self,
        kernel: ResidentKernel,
        number: int,
        routine: Routine,
        check: Callable[[Sequence[Any]], None],
        as_call: Post,
    ) -> None:
        self._kernel, self._number, self._routine = kernel, number, routine
        self._check, self._as_call = check, as_call
        self._results = megakernel.results_of(routine)
        self._layouts: Lru[Any, _Layout] = Lru(256)
        self._constants = [kernel.device.array(array) for array in routine.constants.values()]
        self._addresses = [array._borrow()[1].buffer for array in self._constants]
        if self._constants:
            kernel.device.synchronize()
        types = (t if n is None else ArrayType(t, (None,) * n, "in") for t, n in routine.inputs)
        words = "".join(map(word_format, types))
        self._header = struct.Struct(f"=q{words}{len(self._constants)}q")

    def __call__(self, job: Any, inputs: tuple[Any, ...], priority: int, limit: int) -> bool:
        kernel, ring = self._kernel, self._kernel.ring
        kernel.device._refuse_if_lost()
        offsets, nbytes = self._layout(inputs)
        if nbytes > PAYLOAD_BYTES:
            return False
        payload, words, blocks = bytearray(nbytes), [], []
        for k, (x, offset) in enumerate(zip(inputs, offsets, strict=True)):
            is_written = k in self._routine.writes
            if self._routine.inputs[k][1] is None:
                words.append(x.item())
            elif type(x) is Array:
                block, span = x._borrow()
                # The kernel follows no stream, and a job that it declines must have had no effect.
                if is_written or block.exported or not kernel.queue.is_idle:
                    return False
                blocks.append(block)
                words += span.buffer + span.offset, *span.shape, *span.strides
            elif is_written and not x.flags.owndata:  # It may be PyTorch's, which must hear of it.
                return False
            else:
                payload[offset : offset + x.nbytes] = x.tobytes()
                words += ~offset, *x.shape, *dense_strides(x.shape, x.itemsize)
        self._header.pack_into(payload, 0, self._number, *words, *self._addresses)
        while len(ring.collector.declined) >= ring.capacity:
            ring.collector.wait_for_room()
        job._unpack = partial(self._unpack, inputs, bool(blocks) and not job._wants_host)
        job._retry = partial(self._retry, job, inputs, priority, limit, time.monotonic_ns())
        ring.post(bytes(payload), job, (blocks, self), priority, limit)
        with suppress(DeviceError):  # The job is in the ring, so `tend` will tell it.
            kernel.start()
        return True

    def _layout(self, inputs: Sequence[Any]) -> _Layout:
        """The kernel could only decline inputs that do not suit it, so they are checked here."""
        key = tuple(
            [
                (x.shape, type(x))
                if x.ndim or type(x) is Array or x.dtype.kind == "f"
                else x.item()
                for x in inputs
            ]
        )
        if (layout := self._layouts.get(key)) is None:
            self._check(inputs)
            offsets, end = [], self._header.size
            for x, (_, rank) in zip(inputs, self._routine.inputs, strict=True):
                is_copied = rank is not None and type(x) is not Array
                offsets.append(-(-end // 16) * 16 * is_copied)
                end = offsets[-1] + x.nbytes if is_copied else end
            self._layouts.put(key, layout := _Layout(offsets, end))
        return layout

    def _retry(self, job: Any, inputs: Any, priority: int, limit: int, began: int) -> None:
        left = limit if limit == NO_LIMIT else max(limit - (time.monotonic_ns() - began), 0)
        self._as_call(job, inputs, priority, left)

    def _unpack(self, inputs: Sequence[Any], is_resident: bool, reply: bytes) -> list[Any]:
        place = 0

        def read(dtype: Any, shape: Sequence[int]) -> Any:
            nonlocal place
            array = np.frombuffer(reply, dtype, math.prod(shape), place).reshape(shape)
            place += -(-array.nbytes // 8) * 8
            return array

        outputs = [
            read(t.dtype, read(np.int64, (rank,)).tolist()).copy() for t, rank in self._results
        ]
        for written in (inputs[k] for k in sorted(self._routine.writes)):
            written[...] = read(written.dtype, written.shape)
        if is_resident and outputs:
            outputs = list(map(self._kernel.device.array, outputs))
            self._kernel.device.synchronize()
        return outputs
