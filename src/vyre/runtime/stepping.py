"""Follow a routine in Python, and give the device its launches.

The host computes sizes and counts loops by itself. So it waits for the device only to read a
number, such as the condition of a branch or the length of a filtered array. A run that reads none
is kept as a script, which a later call at the same sizes submits as one step.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vyre.errors import Error
from vyre.ir.nodes import Const
from vyre.ir.types import BOOL, F32, F64, I64, ScalarType
from vyre.runtime.backend import NewResult
from vyre.runtime.device import Array, Device
from vyre.runtime.executable import Executable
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
    Steady,
    Swap,
    element_count,
)
from vyre.runtime.interrupts import heed
from vyre.runtime.lru import Lru
from vyre.runtime.pool import Block
from vyre.runtime.scripts import filled
from vyre.runtime.steps import Launch, Repeat, Run, Script, Slot, Span
from vyre.runtime.submission import Submission

# The device starts on so many launches while the host prepares more.
_BATCH = 1024
_KEPT_SCRIPTS = 16


class _Need(NamedTuple):
    """The memory of one slot of a script."""

    shape: tuple[int, ...]
    type: ScalarType
    result: int | None


class _Number(NamedTuple):
    """The integer or bool in one slot of a script."""

    value: int
    type: ScalarType


class _Recording(NamedTuple):
    script: Script
    needs: Sequence[_Need | _Number]


class Stepper:
    def __init__(self, routine: Routine, executables: Sequence[Executable], device: Device) -> None:
        self.routine, self.executables, self.device = routine, executables, device
        self._recordings: Lru[Hashable, _Recording] = Lru(_KEPT_SCRIPTS)
        self._scripts: Lru[Hashable, Script] = Lru(_KEPT_SCRIPTS)
        self.takes_integers = any(rank is None and not t.is_float for t, rank in routine.inputs)

    def script(
        self, steps: Sequence[Launch | Repeat], types: Sequence[ScalarType | None]
    ) -> Script:
        """Runs that differ only in their slots share a script, and what the device made of it."""
        key = tuple(steps), tuple(types)
        if (script := self._scripts.get(key)) is None:
            self._scripts.put(key, script := Script(*key))
        return script

    @cached_property
    def constants(self) -> list[Array]:
        return [self.device.array(array) for array in self.routine.constants.values()]

    def run(
        self, work: Submission, inputs: Sequence[Any], is_resident: bool, new: NewResult
    ) -> list[Any]:
        """`inputs` have been placed by `work`, and `new` gives resident arrays."""
        run, key = _Run(self, work, inputs, new), tuple(map(_describe, inputs))
        work.waits |= not is_resident
        try:
            if recording := self._recordings.get(key):
                for need in recording.needs:
                    run.provide(need)
                work.steps.append(Run(recording.script, run.slots))
            else:
                run.follow(0, len(self.routine.instructions))
                if run.is_whole:
                    script = self.script(run.pending, run.slot_types)
                    self._recordings.put(key, _Recording(script, run.needs))
                run.flush()
            if is_resident:
                return run.results
            return list(map(work.read, run.results))
        except BaseException:
            run.flush()
            work.waits = True  # A kernel's fault is the earlier one, so it replaces this error.
            raise
        finally:
            work.run()


def _describe(value: Any) -> Hashable:
    """All that the host's instructions can learn from an input."""
    if isinstance(value, int | float):
        return None if isinstance(value, float) else value
    return value.shape, value.strides


class _Run:
    """A register that stands for memory or for a float holds a Slot, to be filled in later."""

    def __init__(
        self, stepper: Stepper, work: Submission, inputs: Sequence[Any], new: NewResult
    ) -> None:
        self.routine, self.executables, self.work = stepper.routine, stepper.executables, work
        self.stepper, self.device, self.new = stepper, stepper.device, new
        self.slots: list[Any] = []
        self.slot_types: list[ScalarType | None] = []
        self.registers: list[Any] = [0, 1]
        for value, (type, rank) in zip(inputs, self.routine.inputs, strict=True):
            if rank is None:
                self.registers.append(self.slot(value, type) if type.is_float else value)
                if type is F64:  # The next slot is for the kernels that take it as an f32.
                    self.slot(Const(F32, value).value, F32)
            else:
                self.registers += self.slot(value), *value.shape, *value.strides
        self.registers += self.routine.registers[len(self.registers) :]
        for register, array in zip(self.routine.constants, stepper.constants, strict=True):
            self.registers[register] = self.slot(work.borrow(array))
        self.results: list[Any] = [None] * self.routine.results
        self.needs: list[_Need | _Number] = []
        self.blocks: dict[int, Block | Array] = {}
        self.outgrown: list[int] = []
        self.pending: list[Launch | Repeat] = []
        self.is_whole = True  # Whether every launch so far is pending.
        self.is_repeating = False

    def slot(self, contents: Any, type: ScalarType | None = None) -> Slot:
        self.slots.append(contents)
        self.slot_types.append(type)
        return Slot(len(self.slots) - 1)

    def provide(self, need: _Need | _Number) -> Slot:
        if isinstance(need, _Number):
            return self.slot(*need)
        shape, type, result = need
        if result is None:
            block = self.device._pool.take(element_count(shape, "an array") * type.size)
            self.blocks[len(self.slots)] = block
            return self.slot(Span(block.buffer, 0, type.dtype, (), ()))
        self.blocks[len(self.slots)] = self.results[result] = self.new(result, shape, type.dtype)
        return self.slot(self.results[result]._borrow()[1])

    def follow(self, place: int, end: int) -> None:
        instructions, registers = self.routine.instructions, self.registers
        while place < end:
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
                    if refusal := error([int(registers[value]) for value in values]):
                        raise refusal
                case Read(target, slot, type):
                    registers[target] = self.read(slot, type)
                case Swap(a, b):
                    first, second = slice(a, a + 2), slice(b, b + 2)
                    registers[first], registers[second] = registers[second], registers[first]
                case Steady(_, first, last) if self.device.capabilities.runs_scripts:
                    if self.repeat(instruction, place - 1 + first, place - 1 + last):
                        place += last + 1

    def repeat(self, loop: Steady, first: int, end: int) -> bool:
        """Leave a whole loop to the device, unless the host would refuse one of its steps."""
        outer, is_inner = self.pending, self.is_repeating
        self.pending, self.is_repeating = [], True
        try:
            self.follow(first, end)
            flag = Span(self.registers[loop.slot], 0, loop.type.dtype, (1,), (loop.type.size,))
            limit = I64.max if loop.limit is None else max(self.registers[loop.limit], 0)
            outer.append(Repeat(flag, tuple(self.pending), limit, loop.location))
        except Error:
            if is_inner:
                raise
            return False  # Only the flag says whether that step is reached.
        finally:
            self.pending, self.is_repeating = outer, is_inner
        return True

    def flush(self) -> None:
        """Turn what is pending into steps."""
        pending, self.pending, slots = self.pending, [], self.slots
        if any(isinstance(step, Repeat) for step in pending):
            self.work.steps.append(Run(self.stepper.script(pending, self.slot_types), list(slots)))
            return
        for step in pending:
            assert isinstance(step, Launch)
            self.work.steps.append(step._replace(args=[filled(arg, slots) for arg in step.args]))

    def submit(self, wait: bool) -> None:
        steps, self.work.steps, self.is_whole = self.work.steps, [], False
        self.device._submit(steps, wait)
        while self.outgrown:  # The steps that use them are in the queue.
            del self.blocks[self.outgrown.pop()]

    def start(self, start: Start) -> None:
        registers, executable = self.registers, self.executables[start.kernel]
        grid = tuple([registers[length] for length in start.grid])
        if not element_count(grid, "a grid"):
            return
        args: list[Any] = []
        for param, arg in zip(executable.variant.inlined.params, start.args, strict=True):
            if isinstance(arg, ArrayOperand):
                shape, strides = (tuple([registers[k] for k in part]) for part in arg[1:])
                args.append(Span(registers[arg.slot], 0, param.array.element.dtype, shape, strides))
            elif (type := param.scalar) is F32 and self.holds_f64(registers[arg]):
                args.append(Slot(registers[arg].number + 1))
            elif type.is_float:
                args.append(registers[arg])
            else:
                value = bool(registers[arg]) if type is BOOL else type.wrap(registers[arg])
                args.append(self.number(value, type))
        self.pending.append(Launch(executable, grid, tuple(args)))
        if len(self.pending) >= _BATCH and not self.is_repeating:
            self.flush()
            self.submit(wait=False)

    def holds_f64(self, held: Any) -> bool:
        return isinstance(held, Slot) and self.slot_types[held.number] is F64

    def number(self, value: int, type: ScalarType) -> int | Slot:
        """One that may follow from an integer argument gets a slot, in a run that may be kept."""
        if not (self.stepper.takes_integers and self.is_whole):
            return value
        self.needs.append(need := _Number(value, type))
        return self.provide(need)

    def reserve(self, reserve: Reserve) -> None:
        (slot, type, lengths, result), registers = reserve, self.registers
        need = _Need(tuple([registers[length] for length in lengths]), type, result)
        nbytes = element_count(need.shape, "an array") * type.size
        if not registers[slot] or result is not None or registers[slot + 1] < nbytes:
            self.outgrown += [registers[slot].number] if registers[slot] else []
            self.needs.append(need)
            registers[slot : slot + 2] = self.provide(need), nbytes

    def read(self, slot: int, type: ScalarType) -> int:
        self.flush()
        held = filled(Span(self.registers[slot], 0, type.dtype, (), ()), self.slots)
        waits = self.work.waits
        if isinstance(held, Span):
            held = self.work.download(held, np.empty((), type.dtype))
        self.submit(wait=True)
        self.work.waits = waits  # The download is over, so it is no reason to wait at the end.
        return int(held.item())
