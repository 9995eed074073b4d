"""Keep a stranger's routine inside its arrays, and let it find only zeros in new ones.

The array IR takes its indices and lengths on trust, so nothing is assumed here of what lowering
made of them. Every kernel tests its accesses against the shapes that it is given. What remains is
to test those shapes against the memory behind them, for which each slot gets a register that
counts its bytes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, islice
from typing import NamedTuple, assert_never

from vyre.analysis.footprint import footprint, own_element
from vyre.errors import ArtifactError, Code, printable
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Const, Kernel, Value
from vyre.ir.types import ArrayType, ScalarType
from vyre.runtime.instructions import (
    ONE,
    ZERO,
    ArrayOperand,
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
)
from vyre.runtime.variant import Variant

_LOOKAHEAD = 200  # Instructions, from an array's making to its first use.


def strays(name: str, _: object = None) -> ArtifactError:
    message = printable(f"{name} is not valid: it would reach outside its arrays")
    fix = "save it again from its source; vyre did not write it like this."
    return ArtifactError(Code.INVALID_ARTIFACT, message, fix)


def confined(routine: Routine, name: str) -> Routine:
    confiner = _Confiner(routine, name)
    groups = [confiner.replacing(k) for k in range(len(routine.instructions))]
    places = [0, *accumulate(map(len, groups))]
    for k, group in enumerate(groups):
        here = places[k + 1] - 1
        match last := group[-1]:
            case Jump():
                group[-1] = last._replace(place=places[last.place])
            case Steady():
                first, end = places[k + last.first] - here, places[k + last.end] - here
                group[-1] = last._replace(first=first, end=end)
    instructions = [instruction for group in groups for instruction in group]
    return replace(
        routine, instructions=instructions, kernels=confiner.kernels, registers=confiner.registers
    )


@cache
def _clearing(element: ScalarType) -> Variant:
    b = Builder(array := Value(ArrayType(element, (None,), "out"), "array"))
    b.do(ops.STORE, array, b.emit(ops.GLOBAL_ID, attr=0), Const(element, 0))
    return Variant(Kernel("zeros", b.body, 1), frozenset([0]), {})


class _Input(NamedTuple):
    type: ScalarType
    shape: Sequence[int]
    is_written: bool


class _Confiner:
    def __init__(self, routine: Routine, name: str) -> None:
        self.routine, self.error = routine, partial(strays, name)
        self.kernels, self.registers = list(routine.kernels), list(routine.registers)
        self.constant = cache(self.new)
        self.bytes_of = cache(self._bytes_of)
        self.inputs: dict[int, _Input] = {}  # By slot. An input's operands are as it was given.
        register = ONE + 1
        for k, (type, rank) in enumerate(routine.inputs):
            if rank is not None:
                shape = range(register + 1, register + 1 + rank)
                self.inputs[register] = _Input(type, shape, k in routine.writes)
            register += 1 + 2 * (rank or 0)
        self.landings = {each.place for each in routine.instructions if isinstance(each, Jump)}
        self.filled: set[tuple[int, int]] = set()  # A launch, and a slot that it writes in full.
        self.made: list[Instruction] = []

    def new(self, value: int = 0) -> int:
        self.registers.append(value)
        return len(self.registers) - 1

    def _bytes_of(self, slot: int) -> int:
        return self.new(
            self.routine.constants[slot].nbytes if slot in self.routine.constants else 0
        )

    def compute(self, operation: str, a: int, b: int, target: int | None = None) -> int:
        self.made.append(Compute(operation, target := target or self.new(), a, b))
        return target

    def count(self, shape: Sequence[int]) -> int:
        """The elements of an array, or one more than there may be. No product here can wrap."""
        count, too_many = ONE, self.constant(MAX_ELEMENTS + 1)
        for length in shape:
            self.made.append(Require(self.compute("le", ZERO, length), self.error))
            product = self.compute("mul", count, self.compute("min", length, too_many))
            count = self.compute("min", product, too_many)
        return count

    def require_bytes(self, count: int, type: ScalarType, slot: int, relation: str = "le") -> None:
        wanted = self.compute("mul", count, self.constant(type.size))
        self.made.append(Require(self.compute(relation, wanted, self.bytes_of(slot)), self.error))

    def require_own(self, slot: int) -> None:
        if slot in self.inputs or slot in self.routine.constants:
            raise self.error()

    def replacing(self, place: int) -> list[Instruction]:
        instruction, self.made = self.routine.instructions[place], []
        match instruction:
            case Reserve():
                self.reserve(instruction, place)
                return self.made
            case Start():
                self.start(instruction, place)
            case Read(slot=slot, type=type) | Steady(slot=slot, type=type):
                self.read(slot, type)
            case Swap(first, second):
                self.require_own(first)
                self.require_own(second)
                a, b = self.bytes_of(first), self.bytes_of(second)
                for target in (a, b, a):
                    self.compute("xor", a, b, target)
            case Compute() | Jump() | Require():
                pass
            case _:
                assert_never(instruction)
        return [*self.made, instruction]

    def read(self, slot: int, type: ScalarType) -> None:
        if slot not in self.inputs:
            self.require_bytes(ONE, type, slot)
        elif self.inputs[slot].type.size < type.size:
            raise self.error()
        else:
            self.made.append(Require(self.count(self.inputs[slot].shape), self.error))

    def reserve(self, reserve: Reserve, place: int) -> None:
        slot, type = reserve.slot, reserve.type
        self.require_own(slot)
        self.made.append(reserve)
        count = self.count(reserve.shape)
        self.compute("mul", count, size := self.constant(type.size), self.bytes_of(slot))
        if (launch := self.filling(slot, place)) is not None:
            self.filled.add((launch, slot))
            return
        if (kernel := _clearing(type)) not in self.kernels:
            self.kernels.append(kernel)
        operand = ArrayOperand(slot, (count,), (size,))
        self.made.append(Start(self.kernels.index(kernel), (count,), (operand,)))

    def filling(self, slot: int, after: int) -> int | None:
        """The slot's next use, if that is sure to come, and stores every element but reads none."""
        for place, each in islice(
            enumerate(self.routine.instructions), after + 1, after + _LOOKAHEAD
        ):
            if place in self.landings or isinstance(each, Jump | Read | Swap | Steady):
                break
            if isinstance(each, Reserve) and each.slot == slot:
                break
            if isinstance(each, Start) and (
                uses := [k for k, a in _arrays(each) if a.slot == slot]
            ):
                kernel, shape = (
                    self.kernels[each.kernel].inlined,
                    dict(_arrays(each))[uses[0]].shape,
                )
                touches = [t for t in footprint(kernel).touches if t.position in uses]
                stores = (t.certain and t.place == own_element(len(shape)) for t in touches)
                is_filled = any(stores) and not any(touch.reads for touch in touches)
                return place if is_filled and (len(uses), shape) == (1, each.grid) else None
        return None

    def start(self, start: Start, place: int) -> None:
        params = self.kernels[start.kernel].inlined.params
        for k, (slot, shape, _) in _arrays(start):
            type = params[k].array
            if type.space != "in" and not (slot in self.inputs and self.inputs[slot].is_written):
                self.require_own(slot)
            if slot not in self.inputs:
                relation = "eq" if (place, slot) in self.filled else "le"
                self.require_bytes(self.count(shape), type.element, slot, relation)


def _arrays(start: Start) -> Iterator[tuple[int, ArrayOperand]]:
    return ((k, arg) for k, arg in enumerate(start.args) if isinstance(arg, ArrayOperand))
