"""Lay a routine out for the native runtime, and do for it what only Python can."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from itertools import accumulate, takewhile
from typing import Any

import numpy as np

from vyre.devices.cpu.abi import GRID_WORDS
from vyre.devices.cpu.executable import Compiled, address, thread_count, word_format
from vyre.devices.cpu.native.loader import pack, runtime
from vyre.devices.cpu.native.records import Do, Flags, Frame, Input, Order
from vyre.devices.cpu.native.ring_records import Template
from vyre.guards import ABSENT
from vyre.ir.types import F32, I64, ArrayType
from vyre.runtime.backend import NewResult
from vyre.runtime.device import Array, Device
from vyre.runtime.executable import Executable
from vyre.runtime.host import out_of_memory
from vyre.runtime.instructions import (
    ONE,
    Compute,
    Instruction,
    Jump,
    Read,
    Require,
    Reserve,
    Routine,
    Start,
    Steady,
    Swap,
    element_count,
)
from vyre.runtime.interrupts import heed
from vyre.runtime.pool import Block, Pool
from vyre.runtime.registry import setting_guard

_HEADER = Frame.SIZE // 8
# Up to so much, temporaries stay with a frame, so that a small call allocates nothing.
_KEPT_BYTES = 1 << 20


def _offset(register: int) -> int:
    return 8 * (_HEADER + register)


class _Table:
    """The instructions, for one number of threads."""

    def __init__(self, routine: Routine, executables: Sequence[Executable]) -> None:
        self.threads = thread_count()
        self.programs = [each.program() for each in executables if isinstance(each, Compiled)]
        orders = [self._order(k, each) for k, each in enumerate(routine.instructions)]
        self.starts = starts = [0, *accumulate(8 * len(order) for order in orders)]
        for k, (order, instruction) in enumerate(zip(orders, routine.instructions, strict=True)):
            order[Order.BYTES // 8] = 8 * len(order)
            if isinstance(instruction, Jump):
                order[Order.B // 8] = starts[instruction.place] - starts[k]
        self.most_words = max(map(len, orders), default=0)
        self.words = (ctypes.c_int64 * (starts[-1] // 8))(*(w for order in orders for w in order))

    def _order(self, number: int, instruction: Instruction) -> list[int]:
        more: list[int] = []
        match instruction:
            case Compute(operation, target, left, right):
                fields = Do[operation.upper()], _offset(target), _offset(left), _offset(right)
            case Jump(unless):
                fields = Do.JUMP, _offset(unless), 0, 0
            case Read(target, slot, type):
                fields = Do.READ, _offset(target), _offset(slot), type.size
            case Swap(first, second):
                fields = Do.SWAP, _offset(first), _offset(second), 0
            case Steady():
                fields = Do.JUMP, _offset(ONE), 0, 0
            case Require(holds):
                fields = Do.REQUIRE, _offset(holds), 0, number
            case Reserve(slot, type, shape, int(result)):
                head = {"KIND": Do.RESULT, "A": _offset(slot), "B": id(type.dtype), "C": number}
                return [*pack(Order, head), result, *map(_offset, shape)]
            case Reserve(slot, type, shape):
                fields, more = (Do.RESERVE, _offset(slot), type.size, number), list(shape)
            case Start(kernel, grid, args):
                fields = Do.START, 0, self.programs[kernel].address, number
                more = [*[ONE] * (GRID_WORDS - len(grid)), *grid]
                for arg in args:
                    more += [arg] if isinstance(arg, int) else [arg.slot, *arg.shape, *arg.strides]
        named = dict(zip(("KIND", "A", "B", "C"), fields, strict=True))
        return [*pack(Order, named), *map(_offset, more)]


def _word(value: float) -> int:
    if isinstance(value, float):
        return int(struct.unpack("q", struct.pack("d", value))[0])
    return I64.wrap(value)


def _wanted(routine: Routine, position: int) -> list[int]:
    type, rank = routine.inputs[position]
    fields = {"DTYPE": id(type.dtype), "RANK": rank or 0}
    if rank is None:
        fields |= {"SCALAR": id(type.dtype.type), "BYTES": type.size}
        return pack(Input, {**fields, "IS_SIGNED": type.is_signed, "IS_F32": type is F32})
    # An array that does not own its data may be PyTorch's, which must hear of each write.
    written = (Flags.WRITEABLE | Flags.OWNS_DATA) * (position in routine.writes)
    return pack(Input, {**fields, "FLAGS": Flags.C_CONTIGUOUS | Flags.ALIGNED | written})


class _Frame:
    """The registers and temporaries of one run at a time."""

    def __init__(self, routine: Routine, table: _Table, pool: Pool, launches: ctypes.c_int64):
        self.table = table
        wanted = [word for k in range(len(routine.inputs)) for word in _wanted(routine, k)]
        self.wanted = (ctypes.c_int64 * len(wanted))(*wanted)
        self.words = words = (ctypes.c_int64 * (_HEADER + len(routine.registers)))()
        self.address = ctypes.addressof(words)
        self.attendant = _Attendant(routine, words, pool)
        first = ctypes.addressof(table.words)
        fields = {
            **{"FIRST": first, "END": first + ctypes.sizeof(table.words)},
            **{"WORDS": table.most_words, "LAUNCHES": ctypes.addressof(launches)},
            **{"INPUTS": ctypes.addressof(self.wanted), "INPUT_COUNT": len(routine.inputs)},
            **{"ATTEND": id(self.attendant), "HEED": id(heed)},
            **{"NDARRAY": id(np.ndarray), "EMPTY": id(np.empty)},
        }
        words[:] = [*pack(Frame, fields), *map(_word, routine.registers)]
        for slot, array in routine.constants.items():
            words[_HEADER + slot] = address(array)


def _on_the_host(number: int, shape: tuple[int, ...], dtype: Any) -> Any:
    return np.empty(shape, dtype)


class _Attendant:
    """Performs the instructions that need memory or raise an error."""

    def __init__(self, routine: Routine, words: ctypes.Array[ctypes.c_int64], pool: Pool) -> None:
        self.routine, self.words, self.pool = routine, words, pool
        self.blocks: dict[int, Block] = {}  # By address, since slots exchange them.
        self.held = 0
        self.new: NewResult = _on_the_host
        self.results: list[Any] = []

    def __call__(self, number: int) -> None:
        instruction, words = self.routine.instructions[number], self.words
        if isinstance(instruction, Reserve):
            slot, element, registers, result = instruction
            shape = tuple([words[_HEADER + register] for register in registers])
            count = element_count(shape, "an array")
            if result is None:
                self._grow(_HEADER + slot, count * element.size)
            else:
                self.results[result] = made = self.new(result, shape, element.dtype)
                words[_HEADER + slot] = address(made._borrow()[1] if type(made) is Array else made)
        elif isinstance(instruction, Require):
            if error := instruction.error([words[_HEADER + k] for k in instruction.values]):
                raise error
        elif isinstance(instruction, Start):
            element_count([words[_HEADER + length] for length in instruction.grid], "a grid")

    def _grow(self, place: int, nbytes: int) -> None:
        if old := self.blocks.pop(self.words[place], None):
            self.held -= old.nbytes
            del old
        block = self.pool.take(nbytes + 1)
        self.blocks[start := address(block.buffer)] = block
        self.words[place : place + 2] = [start, block.nbytes]
        self.held += block.nbytes

    def release(self) -> None:
        for slot in self.routine.temporaries:
            self.words[_HEADER + slot : _HEADER + slot + 2] = [0, 0]
        self.blocks.clear()
        self.held = 0


def job_template(routine: Routine, executables: Sequence[Executable], device: Device) -> Any:
    """The work of a ring's job: the bytes of a Template, and all that they refer to."""
    table = _Table(routine, executables)
    frame = _Frame(routine, table, device._pool, device._launches)
    attend = partial(_explain, routine, device._pool)
    frame.words[Frame.ATTEND // 8] = id(attend)
    checks = takewhile(lambda item: _only_checks(*item), enumerate(routine.instructions))
    fields = {
        **{"FRAME": frame.address, "FRAME_BYTES": ctypes.sizeof(frame.words)},
        "INPUT_BYTES": sum(8 + 16 * (rank or 0) for _, rank in routine.inputs),
        "CHECKS_END": ctypes.addressof(table.words) + table.starts[len(list(checks))],
        **{"RESULT_COUNT": routine.results, "NONE": id(None), "NEW_ARRAY": _new_array()},
    }
    words = pack(Template, fields)
    return struct.pack(f"{len(words)}q", *words), frame, attend, executables


def _only_checks(number: int, instruction: Instruction) -> bool:
    is_forward = isinstance(instruction, Jump) and instruction.place > number
    return is_forward or isinstance(instruction, Compute | Require | Read)


def _new_array() -> int:
    """The address of PyArray_NewFromDescr, from the table that NumPy's stable ABI consists of."""
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    capsule = import_module("numpy._core._multiarray_umath")._ARRAY_API
    table = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return ctypes.c_int64.from_address(table + 8 * 94).value


def _explain(routine: Routine, pool: Pool, frame: int) -> None:
    """Raise the error, if any, of an instruction that a job could not perform by itself."""
    words = (ctypes.c_int64 * (_HEADER + len(routine.registers))).from_address(frame)
    instruction = routine.instructions[number := words[Frame.ATTENDED // 8]]
    if isinstance(instruction, Reserve):
        count = element_count([words[_HEADER + k] for k in instruction.shape], "an array")
        raise out_of_memory(count * instruction.type.size)
    _Attendant(routine, words, pool)(number)


class NativeInterpreter:
    def __init__(
        self,
        routine: Routine,
        executables: Sequence[Executable],
        pool: Pool,
        launches: ctypes.c_int64,
    ) -> None:
        self._routine, self._executables = routine, executables
        self._pool, self._launches = pool, launches
        self._lay_out()
        self._setting = setting_guard("VYRE_NUM_THREADS")
        types = (
            type if rank is None else ArrayType(type, (None,) * rank, "in")
            for type, rank in routine.inputs
        )
        self._pack = struct.Struct("=" + "".join(map(word_format, types))).pack_into
        self._run = runtime().run_routine

    def _lay_out(self) -> None:
        self._table, self._idle = _Table(self._routine, self._executables), list[_Frame]()

    def _take(self) -> _Frame:
        """After an error the frame does not come back, and its memory goes with it."""
        try:
            return self._idle.pop()
        except IndexError:
            return _Frame(self._routine, self._table, self._pool, self._launches)

    def _give_back(self, frame: _Frame) -> None:
        if frame.attendant.held > _KEPT_BYTES:
            frame.attendant.release()
        if frame.table is self._table:
            self._idle.append(frame)

    def try_plain(self, inputs: tuple[Any, ...]) -> list[Any] | None:
        _, settings, name, value = self._setting
        if settings.get(name, ABSENT) is not value:
            return None
        frame, results = self._take(), [None] * self._routine.results
        has_run = self._run(frame.address, id(inputs), id(results))
        self._give_back(frame)
        return results if has_run else None

    def run(self, inputs: Sequence[Any], new: NewResult) -> list[Any]:
        if self._table.threads != thread_count():
            self._lay_out()
        self._setting = setting_guard("VYRE_NUM_THREADS")
        frame, words = self._take(), []
        for value, (_, rank) in zip(inputs, self._routine.inputs, strict=True):
            words += [value] if rank is None else [address(value), *value.shape, *value.strides]
        self._pack(frame.words, _offset(ONE + 1), *words)
        frame.attendant.new, frame.attendant.results = new, [None] * self._routine.results
        self._run(frame.address, 0, 0)
        results = frame.attendant.results
        frame.attendant.new, frame.attendant.results = _on_the_host, []
        self._give_back(frame)
        return results
