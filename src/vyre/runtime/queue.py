"""A backend's one queue. Steps pass through here, to be counted and timed, on their way to it."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from functools import partial

from vyre.errors import DeviceError
from vyre.runtime import shutdown
from vyre.runtime.backend import Backend, Capabilities
from vyre.runtime.executable import Executable
from vyre.runtime.interrupts import heed
from vyre.runtime.pool import Pool
from vyre.runtime.profile import recording
from vyre.runtime.scripts import unrolled
from vyre.runtime.steps import Download, Launch, Run, Step, Upload
from vyre.runtime.support import check_support
from vyre.runtime.variant import Variant


class Queue:
    """The part of a `Device` that knows only buffers and steps."""

    def __init__(self, name: str, backend: Backend) -> None:
        self.name = name
        self.backend = backend
        quiesce = backend.interop.quiesce if backend.interop else None
        self._pool = Pool(backend, backend.capabilities.pool_bytes, quiesce)
        self._launches = ctypes.c_int64()  # A shortcut counts here, from native code.
        self._counts = {"uploads": 0, "downloads": 0, "uploaded_bytes": 0, "downloaded_bytes": 0}
        self._builtins: dict[Variant, Executable] = {}
        shutdown.backends.add(backend)

    @property
    def capabilities(self) -> Capabilities:
        return self.backend.capabilities

    def synchronize(self) -> None:
        """Wait for the work so far, and raise any fault that it had."""
        self._submit((), wait=True)

    def _refuse_if_lost(self) -> None:
        if lost := self.backend.lost:
            raise DeviceError(lost.code, lost.message, lost.fix)

    def _builtin(self, variant: Variant) -> Executable:
        if variant not in self._builtins:
            check_support(variant, self.name, self.capabilities, list)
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
