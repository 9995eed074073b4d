"""A ring of jobs as Python sees it. native/ring_records.py describes its memory."""

from __future__ import annotations

import ctypes
import os
import sys
from collections import deque
from collections.abc import Callable, Sequence
from functools import cache as once
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from vyre.devices.cpu import binding, jit
from vyre.devices.cpu.executable import thread_count
from vyre.devices.cpu.native import ring_records as records
from vyre.devices.cpu.native.loader import FASTCALL, Method, pack
from vyre.devices.cpu.native.ring_records import (
    COUNTS,
    FIRST_LATENCY,
    LANE_BYTES,
    LATENCIES,
    MAX_LANES,
    MAX_SLOTS,
    SLOT_BYTES,
    Ending,
    Lane,
    Ledger,
    Slot,
    State,
)
from vyre.devices.cpu.routines import job_template
from vyre.devices.cpu.target import host
from vyre.errors import Error
from vyre.runtime import cache
from vyre.runtime.device import Device
from vyre.runtime.executable import Executable
from vyre.runtime.instructions import Routine
from vyre.runtime.serving import Post
from vyre.runtime.steps import HostBytes

_OF_A_JOB = "wait", "watch", "cancel", "stop"
_FUNCTIONS = "post", "collect", "answer", "jobs", "abandon", *_OF_A_JOB
_NAMES = {f"{name.upper()}_NAME": sys.intern(f"_{name}") for name in ("ring", "stamp", "outcome")}
_LINE = 64
# Enough for the inputs and results of a tiny job, which then allocates nothing.
_PAYLOAD_BYTES = 512


def _build() -> bytes:
    from vyre.devices.cpu.native import jobs, pool, posting, routine, translator, workers

    modules = pool, routine, jobs, workers, posting
    return jit.object_code(translator.translate(*modules, hot=None), host())


class _Code:
    """Only a process that serves compiles this. It has its own copy of the routines' runner."""

    def __init__(self) -> None:
        code = cache.fetch(f"ring {host()} {binding.version()} {sys.version}", _build)
        self._loaded = jit.Loaded(code, *(f"vyre_{name}" for name in (*_FUNCTIONS, "take_jobs")))
        found = self._loaded.addresses
        self.methods = {n: Method(n.encode(), found[f"vyre_{n}"], FASTCALL) for n in _FUNCTIONS}
        self.take_jobs = ctypes.PYFUNCTYPE(None, ctypes.c_int64)(found["vyre_take_jobs"])
        # The pool's threads may run this code until the process ends, which is after Python does.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))


_code = once(_Code)


class Pipe:
    """It is open for as long as anything might write to it."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe()

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        for end in vars(self).values():
            close(end)


class Collector(Protocol):
    """What attends to the ends of jobs. A job is any object that takes attributes."""

    attention: list[Any]
    declined: deque[Any]  # The jobs that wait for room among the calls.
    bell: Pipe

    def wait_for_room(self) -> None:
        """Wait a little, or raise."""


def _zeros(nbytes: int) -> HostBytes:
    raw = np.zeros(nbytes + _LINE, np.uint8)
    return raw[-raw.ctypes.data % _LINE :][:nbytes]


class Ring:
    """The functions of native/posting.py are its attributes, and keep its memory alive."""

    post: Callable[[Any, Any, Any, int, int], bool]
    collect: Callable[[], None]
    answer: Callable[[], None]
    jobs: Callable[[], list[Any]]
    abandon: Callable[[], None]
    wait: Callable[[Any], None]
    watch: Callable[[Any], None]
    cancel: Callable[[Any], None]
    stop: Callable[[Any, int], None]

    def __init__(
        self,
        capacity: int,
        collector: Collector,
        payload_bytes: int = _PAYLOAD_BYTES,
        zeros: Callable[[int], HostBytes] = _zeros,
    ) -> None:
        self.capacity, self.collector, self._work = capacity, collector, Pipe()
        cells = -(-8 * capacity // _LINE) * _LINE
        sizes = {
            **{"HEADER": 4 * _LINE, "RETURNED": _LINE, "SEARCHING": _LINE, "SLEEPING": _LINE},
            **{"LANES": MAX_LANES * LANE_BYTES, "SLOTS": capacity * SLOT_BYTES, "RETURNS": cells},
            **{"CELLS": MAX_LANES * cells, "PAYLOADS": capacity * payload_bytes},
        }
        memory = zeros(sum(sizes.values()))
        starts = np.cumsum([0, *sizes.values()]).tolist()
        parts = dict(
            zip(sizes, np.split(memory.view(np.int64), [n // 8 for n in starts[1:-1]]), strict=True)
        )
        places = {name: memory.ctypes.data + n for name, n in zip(sizes, starts, strict=False)}
        self.address = places.pop("HEADER")
        lanes = parts["LANES"].reshape(MAX_LANES, -1)
        lanes[:, Lane.CELLS // 8] = places.pop("CELLS") + cells * np.arange(MAX_LANES)
        self._slots: NDArray[np.int64] = parts["SLOTS"].reshape(capacity, -1)

        objects = {"OWNER": self, "ATTENTION": collector.attention, **_NAMES}
        objects |= {"WAIT_FOR_ROOM": collector.wait_for_room}
        objects |= {"NONE": None, "TUPLE": tuple, "BYTES": bytes}
        self._ledger = (ctypes.c_int64 * (FIRST_LATENCY // 8 + LATENCIES))()
        words = pack(Ledger, {"IS_OPEN": 1, **{name: id(each) for name, each in objects.items()}})
        self._ledger[: len(words)] = [*words]
        fields = {
            **{"CAPACITY": capacity, "PAYLOAD_BYTES": payload_bytes, **places},
            **{"LEDGER": ctypes.addressof(self._ledger), "BELL": collector.bell.writer},
            **{"WORK_READER": self._work.reader, "WORK_WRITER": self._work.writer},
        }
        self._header: NDArray[np.int64] = parts["HEADER"][: records.Ring.SIZE // 8]
        self._header[:] = pack(records.Ring, fields)
        owner = self.address, memory, objects, self._work, collector.bell
        for name, method in _code().methods.items():
            setattr(self, name, method.bound(owner))

    def take_jobs(self) -> None:
        """Be a worker, until `dismiss`."""
        _code().take_jobs(self.address)

    @property
    def epoch(self) -> int:
        return int(self._header[records.Ring.EPOCH // 8])

    def dismiss(self, sleepers: int = 0) -> None:
        """Make the present workers leave, once they have finished the jobs that they have."""
        self._header[records.Ring.EPOCH // 8] += 1
        os.write(self._work.writer, bytes(sleepers))

    def close(self) -> None:
        """From now on, `post` finds no room."""
        self._ledger[Ledger.IS_OPEN // 8] = 0

    def doze(self) -> None:
        """Have the bell rung for the next job that is posted."""
        self._ledger[Ledger.IS_DOZING // 8] = 1

    def retire(self, error: Callable[[], Error]) -> None:
        """Let go of the memory without touching it, which the child of a fork might not have."""

        def fail(job: Any, *_: int) -> None:
            if job._outcome is None:
                job._outcome = error()

        def refuse(*_: object) -> bool:
            raise error()

        self.close()
        vars(self).update(dict.fromkeys(_FUNCTIONS, list), **dict.fromkeys(_OF_A_JOB, fail))
        self.post = refuse
        self._header = np.zeros(len(self._header), np.int64)
        self._slots = np.zeros((0, SLOT_BYTES // 8), np.int64)
        del self._work

    @property
    def posted(self) -> int:
        return int(self._ledger[Ledger.POSTED // 8])

    @property
    def endings(self) -> list[int]:
        """How many jobs have had each."""
        return list(self._ledger[COUNTS // 8 : FIRST_LATENCY // 8])

    @property
    def pending(self) -> int:
        ended = sum(self.endings)  # First, so that other threads cannot make this too small.
        return self.posted - ended

    @property
    def occupied(self) -> int:
        """The slots that have not come back from the workers."""
        returned = self._ledger[Ledger.COLLECTED // 8]
        return self.posted - int(returned)

    @property
    def latencies(self) -> NDArray[np.int64]:
        """In nanoseconds, of the latest jobs to complete."""
        found = self._ledger[FIRST_LATENCY // 8 :]
        return np.array(found[: self.endings[Ending.COMPLETED]], np.int64)

    def count(self, state: State) -> int:
        states = self._slots[: self._ledger[Ledger.USED // 8], Slot.STATE // 8]
        return int(np.count_nonzero(states == state))

    def field(self, job: Any, offset: int) -> int:
        """Of the job's slot, or -1 if it has none."""
        for slot in self._slots[job._stamp % MAX_SLOTS :][:1].tolist():
            if slot[Slot.STAMP // 8] == job._stamp:
                return int(slot[offset // 8])
        return -1


class NativeWorkers:
    """On the CPU, the threads that make a server's calls also run its routines, without the GIL."""

    def __init__(self, device: Device, calls: Ring) -> None:
        self.ring, self.threads, self._device = calls, thread_count(), device

    def admit(self, routine: Routine, executables: Sequence[Executable], *_: Any) -> Post:
        return partial(self.ring.post, job_template(routine, executables, self._device))

    def tend(self) -> None:
        """The ring wakes its workers itself."""

    def close(self) -> None:
        """The threads are the server's."""
