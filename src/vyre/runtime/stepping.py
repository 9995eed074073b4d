"""Follow a routine in Python, and give the device its launches as plain steps.

The host computes sizes and counts loops by itself. So it waits for the device only to read a
number, such as the condition of a branch or the length of a filtered array.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vyre.ir.types import BOOL, ScalarType
from vyre.runtime.array import Array
from vyre.runtime.backend import Executable
from vyre.runtime.device import Device
from vyre.runtime.instructions import (
    OPERATIONS,
    ArrayOperand,
    Compute,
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
from vyre.runtime.pool import Block
from vyre.runtime.steps import Launch, Span
from vyre.runtime.submission import Submission

# The device starts on so many launches while the host prepares more.
_BATCH = 256


class Stepper:
    """One run. `inputs` have been placed by `work`, and `constants` are on its device."""

    def __init__(
        self,
        routine: Routine,
        executables: Sequence[Executable],
        work: Submission,
        inputs: Sequence[Any],
        constants: Mapping[int, Array],
        is_resident: bool,
    ) -> None:
        self.routine, self.executables, self.work = routine, executables, work
        self.device: Device = work.device
        self.is_resident = is_resident
        self.registers: list[Any] = [0, 1]
        for value, (_, rank) in zip(inputs, routine.inputs, strict=True):
            self.registers += (value,) if rank is None else (value, *value.shape, *value.strides)
        self.registers += routine.registers[len(self.registers) :]
        for slot, array in constants.items():
            self.registers[slot] = work.borrow(array)
        self.results: list[Any] = [None] * routine.results
        # Memory that has been outgrown, until the steps that use it are in the queue.
        self.outgrown: list[Block] = []

    def run(self) -> list[Any]:
        work = self.work
        work.waits |= not self.is_resident
        try:
            self.follow()
            if not self.is_resident:
                arrays = [np.empty(result.shape, result.dtype) for result in self.results]
                self.results = list(map(work.download, map(work.borrow, self.results), arrays))
        except BaseException:
            work.waits = True  # A kernel's fault is the earlier one, so it replaces this error.
            raise
        finally:
            work.run()
        return self.results

    def follow(self) -> None:
        instructions, registers, place = self.routine.instructions, self.registers, 0
        while place < len(instructions):
            instruction, place = instructions[place], place + 1
            match instruction:
                case Compute(operation, target, left, right):
                    registers[target] = OPERATIONS[operation](registers[left], registers[right])
                case Start():
                    self.start(instruction)
                case Reserve():
                    self.reserve(instruction)
                case Jump(unless, destination) if not registers[unless]:
                    heed()
                    place = destination
                case Require(holds, error, values) if not registers[holds]:
                    raise error([int(registers[value]) for value in values])
                case Read(target, slot, type):
                    registers[target] = self.read(slot, type)
                case Swap(a, b):
                    registers[a : a + 2], registers[b : b + 2] = (
                        registers[b : b + 2],
                        registers[a : a + 2],
                    )

    def submit(self, wait: bool) -> None:
        steps, self.work.steps = self.work.steps, []
        self.device._submit(steps, wait)
        self.outgrown.clear()

    def start(self, start: Start) -> None:
        registers, executable = self.registers, self.executables[start.kernel]
        grid = tuple([registers[length] for length in start.grid])
        if not element_count(grid, "a grid"):
            return
        args = []
        for param, arg in zip(executable.variant.inlined.params, start.args, strict=True):
            if isinstance(arg, ArrayOperand):
                args.append(self.array(arg, param.array.element))
            elif (type := param.scalar).is_integer:
                args.append(type.wrap(registers[arg]))
            else:
                args.append(bool(registers[arg]) if type is BOOL else registers[arg])
        self.work.steps.append(Launch(executable, grid, args))
        if len(self.work.steps) >= _BATCH:
            self.submit(wait=False)

    def array(self, operand: ArrayOperand, element: ScalarType) -> Any:
        registers = self.registers
        held, shape = registers[operand.slot], tuple([registers[n] for n in operand.shape])
        if not isinstance(held, Span):
            return held.reshape(shape)  # Only a dense array is seen in another shape.
        strides = tuple([registers[stride] for stride in operand.strides])
        return Span(held.buffer, held.offset, element.dtype, shape, strides)

    def reserve(self, reserve: Reserve) -> None:
        (slot, type, lengths, result), registers = reserve, self.registers
        shape = tuple([registers[length] for length in lengths])
        nbytes, block = element_count(shape, "an array") * type.size, registers[slot + 1]
        if result is not None:
            self.results[result] = self.device.empty(shape, type.dtype)
            registers[slot] = self.work.borrow(self.results[result])
        elif not block or block.nbytes < nbytes:
            self.outgrown.append(block)
            block = self.device._pool.take(nbytes)
            registers[slot : slot + 2] = Span(block.buffer, 0, type.dtype, (), ()), block

    def read(self, slot: int, type: ScalarType) -> int:
        held = self.registers[slot]
        if isinstance(held, Span):
            scalar = Span(held.buffer, held.offset, type.dtype, (), ())
            held = self.work.download(scalar, np.empty((), type.dtype))
        self.submit(wait=True)
        return int(held)
