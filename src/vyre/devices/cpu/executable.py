"""A kernel that is compiled for the CPU: launching it, and hearing back from it."""

from __future__ import annotations

import ctypes
import os
import re
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from vyre.devices.cpu import jit
from vyre.devices.cpu.abi import GRID_WORDS
from vyre.devices.cpu.binary import Binary, binary
from vyre.devices.cpu.native.loader import pack, runtime
from vyre.devices.cpu.native.records import NO_MEMORY, Program, Python
from vyre.devices.cpu.shortcut import native_entry
from vyre.devices.cpu.target import host
from vyre.errors import ArgumentError, Code, DeviceError, brief
from vyre.guards import Guard
from vyre.ir import ops
from vyre.ir.printer import to_text
from vyre.ir.types import SCALAR_TYPES, ArrayType, Type
from vyre.runtime import faults
from vyre.runtime.host import HostExecutable
from vyre.runtime.interrupts import heed, interruptibly, open_timeouts
from vyre.runtime.listing import Access, Listing
from vyre.runtime.steps import Span
from vyre.runtime.variant import Variant

_WORD = ctypes.c_int64.from_address
_MAX_THREADS = 1024
_THREADS_KEY = os.environ.encodekey("VYRE_NUM_THREADS")
_DATA = Python.DATA


def address(array: Any) -> int:
    """Of the first element of a NumPy array or a span. NumPy's own ways take a microsecond."""
    if isinstance(array, Span):
        return _WORD(id(array.buffer) + _DATA).value + array.offset
    return _WORD(id(array) + _DATA).value


def thread_count() -> int:
    """Every launch asks, so this reads the dict behind os.environ, which is quick."""
    if chosen := _chosen_threads(os.environ._data.get(_THREADS_KEY)):  # type: ignore[attr-defined]
        return chosen
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(16)
def _chosen_threads(raw: bytes | None) -> int | None:
    if not (setting := os.fsdecode(raw or b"").strip()):
        return None
    if not (re.fullmatch("[0-9]{1,8}", setting) and 1 <= int(setting) <= _MAX_THREADS):
        fix = f"set it to a number from 1 to {_MAX_THREADS}, or unset it to use every core."
        raise DeviceError(Code.BAD_SETTING, f"VYRE_NUM_THREADS is {brief(setting)}", fix)
    return int(setting)


class _Program:
    """A binary as the native runtime sees it."""

    def __init__(self, variant: Variant, binary: Binary, threads: int) -> None:
        self.binary = binary
        self.variant = variant
        self.threads = threads
        self._report = self.report
        workgroup = variant.inlined.workgroup
        words = pack(
            Program,
            {
                "POOL": runtime().pool,
                "CODE": binary.code.addresses["kernel"],
                "THREADS": 1 if ops.PRINT.name in variant.summary.operations else threads,
                "GRAIN": workgroup or binary.width,
                "FINEST": workgroup or 1,
                "COST": binary.cost,
                "HAS_LOOPS": binary.has_loops,
                "SCRATCH": binary.scratch_bytes,
                "REPORT": id(self._report),
                "HEED": id(heed),
                "TIMEOUTS": ctypes.addressof(open_timeouts),
            },
        )
        self._words = (ctypes.c_int64 * len(words))(*words)
        self.address = ctypes.addressof(self._words)

    def report(self, record: int) -> None:
        """Print, or raise a fault."""
        site = ctypes.c_int64.from_address(record).value
        if site == NO_MEMORY:
            message = f"cannot allocate {self.binary.scratch_bytes} bytes of scratch space"
            raise DeviceError(
                Code.OUT_OF_MEMORY, message, "free some memory, or use smaller arrays."
            )
        name, attr, type_names, place = self.binary.sites[site]
        raw = ctypes.string_at(record + 8, 8 * len(type_names))
        values = []
        for k, type in enumerate(SCALAR_TYPES[name] for name in type_names):
            word = np.frombuffer(raw, "f8" if type.is_float else "i8", 1, 8 * k)
            values.append(word.astype(type.dtype)[0])
        if name == ops.PRINT.name:
            sys.stdout.write(faults.printed(attr, values))
            return
        location = None if place is None else list(self.variant.locations)[place]
        raise faults.fault(ops.OPCODES[name], attr, location, values)


def word_format(type: Type) -> str:
    if isinstance(type, ArrayType):
        return f"{1 + 2 * type.rank}q"
    return "d" if type.is_float else "q" if type.is_signed else "Q"


class Compiled(HostExecutable):
    def __init__(self, variant: Variant, width: int | None) -> None:
        super().__init__(variant)
        self.width = width
        self.binary = binary(variant, width)
        self._program: _Program | None = None
        params, self.atomic_positions = variant.summary.params, variant.summary.atomic_positions
        self.layout = struct.Struct("=3q" + "".join(word_format(param.type) for param in params))

    def program(self) -> _Program:
        program, threads = self._program, thread_count()
        if program is None or program.threads != threads:
            program = self._program = _Program(self.variant, self.binary, threads)
        return program

    def launch(self, grid: tuple[int, ...], args: Sequence[Any]) -> None:
        words = [*[1] * (GRID_WORDS - len(grid)), *grid]
        for value in args:
            is_number = isinstance(value, int | float)
            words += (value,) if is_number else (address(value), *value.shape, *value.strides)
        for position in self.atomic_positions:
            self.check_alignment(position, args[position])
        program = self.program()
        runtime().run(program.address, self.layout.pack(*words))

    def check_alignment(self, position: int, array: Any) -> None:
        if isinstance(array, np.ndarray) and not array.flags.aligned:
            name = self.variant.inlined.params[position].name
            message = f"{name} is updated atomically, and is not aligned"
            raise ArgumentError(
                Code.ARGUMENT_TYPE, message, f"pass a copy of {name}, and read the results from it."
            )

    def shortcut(
        self,
        constants: Mapping[int, Any],
        guards: Sequence[Guard],
        launches: ctypes.c_int64,
        fallback: Callable[..., None],
    ) -> Callable[..., None]:
        return native_entry(self.variant, self.program(), constants, guards, launches, fallback)

    def listing(self) -> Listing:
        from vyre.devices.cpu.codegen import generate

        generated = generate(self.variant, host(), self.width)
        accesses = (
            Access(*(op.location or ("", 0))[:2], op.args[0].name, op.code.name, pattern)
            for op, pattern in generated.accesses
        )
        return Listing(
            to_text(generated.kernel),
            generated.schedule.width,
            generated.text,
            interruptibly(jit.assembly, generated.text, host()),
            tuple(dict.fromkeys(accesses)),
        )
