"""The CPU device."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from vyre.devices.cpu import binary
from vyre.devices.cpu.executable import Compiled, thread_count
from vyre.devices.cpu.native.loader import runtime
from vyre.devices.cpu.routines import NativeInterpreter
from vyre.devices.cpu.target import host
from vyre.errors import Code, DeviceError, brief
from vyre.guards import Guard
from vyre.runtime.backend import Capabilities, Interpreter
from vyre.runtime.device import Device
from vyre.runtime.executable import Executable
from vyre.runtime.host import HostBackend
from vyre.runtime.instructions import Routine
from vyre.runtime.interrupts import in_threads
from vyre.runtime.pool import Pool
from vyre.runtime.registry import setting_guard
from vyre.runtime.serving import Resident
from vyre.runtime.variant import Variant

# A third of compiling is Python, so more threads would only take more memory.
_COMPILERS = 4


class CpuBackend(HostBackend):
    """`width` overrides the number of lanes that the compiler would choose."""

    def __init__(self, index: int, width: int | None = None) -> None:
        if os.name != "posix" or sys.maxsize < 1 << 32:
            fix = 'use 64-bit Linux or macOS (on Windows, WSL), or the "reference" device.'
            raise DeviceError(Code.NO_DEVICE, "the CPU device needs a 64-bit POSIX system", fix)
        self._width = width
        description = f"{host().cpu}, with vectors of up to {host().vector_bytes * 8} bits"
        self.capabilities = Capabilities(description, shares_host_memory=True)

    @classmethod
    def architectures(cls, named: str | None) -> Sequence[str]:
        if named not in (None, host().cpu):
            message = f"vyre compiles only for this processor, {host().cpu}, not {brief(named)}"
            raise DeviceError(Code.NO_DEVICE, message, 'use the target "cpu".')
        return [host().cpu]

    @classmethod
    def precompile(cls, variant: Variant, architecture: str) -> tuple[str, bytes]:
        return binary.entry(variant, None)

    def settings(self) -> list[Guard]:
        return [setting_guard("VYRE_NUM_THREADS")]

    def _interpreter(
        self,
        routine: Routine,
        executables: Sequence[Executable],
        pool: Pool,
        launches: ctypes.c_int64,
    ) -> Interpreter:
        return NativeInterpreter(routine, executables, pool, launches)

    def _resident(self, device: Device, calls: Any) -> Resident:
        from vyre.devices.cpu.ring import NativeWorkers

        return NativeWorkers(device, calls)

    def compile(self, variant: Variant) -> Executable:
        return Compiled(variant, self._width)

    def _compile_all(self, variants: Sequence[Variant]) -> list[Executable]:
        missing = [each for each in variants if not binary.is_built(each, self._width)]
        made = {}
        if len(missing) > 1 and (cores := thread_count()) > 1:
            missing.sort(key=lambda each: -sum(1 for _ in each.inlined.body.walk()))
            calls: list[Callable[[], Any]] = [partial(self.compile, each) for each in missing]
            calls.append(runtime)
            # One more than the cores, because a thread often waits for the GIL.
            made = dict(zip(missing, in_threads(calls, min(cores + 1, _COMPILERS)), strict=False))
        return [made.get(each) or self.compile(each) for each in variants]


BACKEND = CpuBackend
