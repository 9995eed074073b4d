"""Lay a routine out for the native runtime, and do for it what only Python can."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from vyre.devices.cpu.abi import GRID_WORDS
from vyre.devices.cpu.executable import Compiled, address, thread_count, word_format
from vyre.devices.cpu.native.loader import pack, runtime
from vyre.devices.cpu.native.records import Do, Frame, Order
from vyre.ir.types import I64, ArrayType
from vyre.runtime.array import Array
from vyre.runtime.backend import Executable, NewResult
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
    Swap,
    element_count,
)
from vyre.runtime.interrupts import heed
from vyre.runtime.pool import Block, Pool

_HEADER, _ATTEND = Frame.SIZE // 8, int(Frame.ATTEND)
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
        starts = [0, *accumulate(8 * len(order) for order in orders)]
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
            case Require(holds):
                fields = Do.REQUIRE, _offset(holds), 0, number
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


class _Frame:
    """The registers and temporaries of one run at a time."""

    def __init__(self, routine: Routine, table: _Table, pool: Pool) -> None:
        self.routine, self.table, self.pool = routine, table, pool
        self.blocks: dict[int, Block] = {}  # By address, since slots exchange them.
        self.held = 0
        self.new: NewResult
        self.results: list[Any] = []
        first = ctypes.addressof(table.words)
        fields = {"FIRST": first, "END": first + ctypes.sizeof(table.words), "HEED": id(heed)}
        words = pack(Frame, {**fields, "WORDS": table.most_words})
        words += map(_word, routine.registers)
        for slot, array in routine.constants.items():
            words[_HEADER + slot] = address(array)
        self.words = (ctypes.c_int64 * len(words))(*words)
        self.address = ctypes.addressof(self.words)

    def attend(self, number: int) -> None:
        instruction, words = self.routine.instructions[number], self.words
        if type(instruction) is Reserve:
            slot, element, registers, result = instruction
            shape = tuple([words[_HEADER + register] for register in registers])
            count = element_count(shape, "an array")
            if result is None:
                self._grow(_HEADER + slot, count * element.size)
            else:  # Its capacity stays zero, so that every run comes here.
                self.results[result] = array = self.new(shape, element.dtype)
                words[_HEADER + slot] = address(
                    array._borrow()[1] if type(array) is Array else array
                )
        elif isinstance(instruction, Require):
            raise instruction.error([words[_HEADER + value] for value in instruction.values])
        elif isinstance(instruction, Start):
            element_count([words[_HEADER + length] for length in instruction.grid], "a grid")

    def _grow(self, place: int, nbytes: int) -> None:
        self.blocks.pop(self.words[place], None)
        block = self.pool.take(nbytes + 1)
        self.blocks[start := address(block.buffer)] = block
        self.words[place : place + 2] = [start, block.nbytes]
        self.held += block.nbytes

    def release(self) -> None:
        for instruction in self.routine.instructions:
            if isinstance(instruction, Reserve | Swap):
                for slot in instruction[: 2 if isinstance(instruction, Swap) else 1]:
                    self.words[_HEADER + slot : _HEADER + slot + 2] = [0, 0]
        self.blocks.clear()
        self.held = 0


class NativeInterpreter:
    def __init__(self, routine: Routine, executables: Sequence[Executable], pool: Pool) -> None:
        self._routine, self._executables, self._pool = routine, executables, pool
        self._table = _Table(routine, executables)
        self._idle: list[_Frame] = []
        self._are_arrays = [rank is not None for _, rank in routine.inputs]
        types = (
            type if rank is None else ArrayType(type, (None,) * rank, "in")
            for type, rank in routine.inputs
        )
        # After the last fields of the header come the registers that hold 0 and 1, then the inputs.
        self._pack = struct.Struct("=5q" + "".join(map(word_format, types))).pack_into
        self._run = runtime().run_routine

    def run(self, inputs: Sequence[Any], new: NewResult, launches: ctypes.c_int64) -> list[Any]:
        if self._table.threads != thread_count():
            self._table, self._idle = _Table(self._routine, self._executables), []
        idle = self._idle
        try:
            frame = idle.pop()
        except IndexError:
            frame = _Frame(self._routine, self._table, self._pool)
        attend = frame.attend
        words = [id(attend), id(heed), ctypes.addressof(launches), 0, 1]
        for value, is_array in zip(inputs, self._are_arrays, strict=True):
            words += (address(value), *value.shape, *value.strides) if is_array else (value,)
        self._pack(frame.words, _ATTEND, *words)
        frame.new, frame.results = new, [None] * self._routine.results
        self._run(frame.address)  # After an error, the frame goes and its memory with it.
        results, frame.results = frame.results, []
        if frame.held > _KEPT_BYTES:
            frame.release()
        idle.append(frame)
        return results
