"""A device as users see it: a backend with a memory pool, resident arrays and statistics."""

from __future__ import annotations

import ctypes
import math
import operator
import time
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import lru_cache, partial, wraps
from typing import Any, ParamSpec, Self, TypeVar

import numpy as np

from vyre.errors import ArgumentError, Code, DeviceError, LimitError, brief
from vyre.float_mode import in_default_mode
from vyre.ir.limits import MAX_ELEMENTS
from vyre.runtime import shutdown
from vyre.runtime.arguments import HostArray, checked_element
from vyre.runtime.array import Array, Memory
from vyre.runtime.backend import Backend, Capabilities, Executable
from vyre.runtime.interrupts import heed
from vyre.runtime.pool import Pool
from vyre.runtime.profile import recording
from vyre.runtime.scripts import unrolled
from vyre.runtime.steps import Download, Fill, Launch, Run, Span, Step, Upload
from vyre.runtime.submission import Submission, as_source
from vyre.runtime.support import check_support
from vyre.runtime.variant import Variant
from vyre.runtime.views import dense_strides

P = ParamSpec("P")
R = TypeVar("R")

# The devices of the enclosing `with` blocks, innermost last.
entered: ContextVar[tuple[Device, ...]] = ContextVar("vyre.device")


@lru_cache(maxsize=64)
def _shared(devices: tuple[Device, ...]) -> tuple[Device, ...]:
    """The same object for equal tuples, so that shortcuts recognise it."""
    return devices


def enters_devices(function: Callable[P, R]) -> Callable[P, R]:
    """For library code that writes `with device:`. Its caller's device never changes.

    Ctrl-C can arrive before the first line of any `__exit__`, so it runs in a copy of the context.
    """

    @wraps(function)
    @in_default_mode
    def contained(*args: P.args, **keywords: P.kwargs) -> R:
        return copy_context().run(function, *args, **keywords)

    return contained


@dataclass(frozen=True)
class Stats:
    """Counts since the device was opened. Memory that the pool reuses is not an allocation."""

    allocations: int
    uploads: int
    launches: int
    downloads: int
    uploaded_bytes: int
    downloaded_bytes: int


class Device:
    """`with device:` runs launches on host arrays there."""

    def __init__(self, name: str, backend: Backend) -> None:
        self.name = name
        self.backend = backend
        self._pool = Pool(backend)
        self._launches = ctypes.c_int64()  # A shortcut counts here, from native code.
        self._counts = {"uploads": 0, "downloads": 0, "uploaded_bytes": 0, "downloaded_bytes": 0}
        self._builtins: dict[Variant, Executable] = {}
        shutdown.backends.add(backend)

    def __repr__(self) -> str:
        return f"<vyre device {self.name}>"

    def __enter__(self) -> Self:
        entered.set(_shared((*entered.get(()), self)))
        return self

    def __exit__(self, *exception: object) -> None:
        entered.set(_shared(entered.get()[:-1]))

    @property
    def capabilities(self) -> Capabilities:
        return self.backend.capabilities

    @property
    def stats(self) -> Stats:
        """The counts at this moment."""
        return Stats(self._pool.allocations, launches=self._launches.value, **self._counts)

    def empty(self, shape: int | Iterable[int], dtype: Any = np.float32) -> Array:
        """An array whose elements are whatever the memory held."""
        nbytes, span = _dense(_sizes(shape), checked_element(dtype))
        return Array(self, Memory(self._pool.take(nbytes)), span)

    def zeros(self, shape: int | Iterable[int], dtype: Any = np.float32) -> Array:
        """An array on this device, filled with zeros."""
        array = self.empty(shape, dtype)
        if array.size:
            self._submit([Fill(array._borrow()[1].buffer, 0, array.nbytes, 0)], wait=False)
        return array

    def array(self, source: Any) -> Array:
        """A copy of a host array, or of an array on this device."""
        source = as_source(source)
        array = self.empty(source.shape, source.dtype)
        work = Submission(self)
        work.overwrite(array, source, is_first=True)
        work.run()
        return array

    @in_default_mode
    def run(
        self,
        launches: Iterable[tuple[Any, Any, Sequence[Any]]] = (),
        *,
        upload: Iterable[tuple[Array, Any]] = (),
        read: Iterable[Array] = (),
    ) -> list[HostArray]:
        """Do each `(array, source)` upload, then each `(kernel, grid, args)` launch, then read.

        Everything is checked before anything runs, and the device is waited for at most once.
        """
        work = Submission(self)
        for array, source in _records(upload, "(array, source)"):
            work.overwrite(array, source)
        for kernel, grid, args in _records(launches, "(kernel, grid, args)"):
            if not (hasattr(kernel, "_enqueue") and isinstance(args, tuple | list)):
                fix = "write it as (saxpy, n, (2.0, x, y, out))."
                raise ArgumentError(Code.ARGUMENT_TYPE, "a launch is (kernel, grid, args)", fix)
            kernel._enqueue(work, grid, args)
        spans = [work.borrow(array) for array in _listed(read, "arrays")]
        results = [work.download(span, np.empty(span.shape, span.dtype)) for span in spans]
        work.run()
        return results

    def synchronize(self) -> None:
        """Wait for the work so far, and raise any fault that it had."""
        self._submit((), wait=True)

    def _refuse_if_lost(self) -> None:
        if lost := self.backend.lost:
            raise DeviceError(lost.code, lost.message, lost.fix)

    def _builtin(self, variant: Variant) -> Executable:
        if variant not in self._builtins:
            check_support(variant.inlined, self.name, self.capabilities, list)
            self._builtins[variant] = self.backend.compile(variant)
        return self._builtins[variant]

    def _count(self, kind: str, nbytes: int) -> None:
        # With no call between a read and its write, no other thread can come between them.
        self._counts[f"{kind}s"] += 1
        self._counts[f"{kind}ed_bytes"] += nbytes

    def _submit(self, steps: Sequence[Step], wait: bool) -> None:
        profiles = recording.get(())
        if profiles or not self.capabilities.runs_scripts:
            if any(isinstance(step, Run) for step in steps):
                steps = unrolled(steps, partial(self._submit, wait=True))
        for step in steps:
            if isinstance(step, Launch):
                heed()
                self._launches.value += 1
            elif isinstance(step, Run):
                heed()
                self._launches.value += step.script.launches
            elif isinstance(step, Upload):
                self._count("upload", len(step.source))
            elif isinstance(step, Download):
                self._count("download", len(step.target))
        began = time.perf_counter()
        event = self.backend.run(steps, bool(profiles))
        if wait or profiles:
            event.wait()
        ended = time.perf_counter()
        for profile in profiles:
            profile._record(self.name, steps, began, ended, event.seconds())


def _listed(items: Any, what: str) -> list[Any]:
    if isinstance(items, Array) or not isinstance(items, Iterable):
        message = f"expected a list of {what}, not {type(items).__name__}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "put it in a list.")
    return list(items)


def _records(items: Any, form: str) -> list[Any]:
    records = _listed(items, form)
    if not all(isinstance(r, tuple | list) and len(r) == form.count(",") + 1 for r in records):
        raise ArgumentError(
            Code.ARGUMENT_TYPE, f"expected a list of {form}", "write each as such a tuple."
        )
    return records


def _sizes(shape: Any) -> tuple[int, ...]:
    try:
        is_several = type(shape) is tuple or (type(shape) is not int and np.iterable(shape))
        return tuple(map(operator.index, shape if is_several else [shape]))
    except TypeError:
        raise _not_a_shape(shape) from None


def _not_a_shape(shape: object) -> ArgumentError:
    fix = "give an integer that is not negative, or a tuple of them."
    return ArgumentError(Code.ARGUMENT_TYPE, f"{brief(shape)} is not a shape", fix)


@lru_cache(1024)
def _dense(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, Span]:
    """The bytes and the layout of a new array."""
    if min(shape, default=0) < 0 or len(shape) > 32:
        raise _not_a_shape(shape)
    if max((*shape, count := math.prod(shape))) > MAX_ELEMENTS:
        message = f"an array of shape {brief(shape)} has more than {MAX_ELEMENTS:,} elements"
        raise LimitError(Code.TOO_MANY_ELEMENTS, message, "split it into several arrays.")
    return count * dtype.itemsize, Span(None, 0, dtype, shape, dense_strides(shape, dtype.itemsize))
