"""Write scheduled statements as the instructions of a routine, with a kernel for each grid."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import partial, reduce
from pathlib import PurePath

from vyre.array.nodes import Program, Value, symbols_of
from vyre.array.sizes import Atom, Symbol
from vyre.lower.expressions import Buffer, Expr, Invoke, Load, free_in
from vyre.lower.guards import require_not_negative
from vyre.lower.kernels import Array, Emitted, emit, emit_launch
from vyre.lower.refusals import Unsuited, bad_grid
from vyre.lower.registers import Registers
from vyre.lower.schedule import is_steady
from vyre.lower.slots import assign_slots, private_to
from vyre.lower.statements import (
    Block,
    Branch,
    Check,
    Define,
    Grid,
    Launch,
    Loop,
    Move,
    Statement,
)
from vyre.runtime.instructions import (
    ONE,
    ZERO,
    ArrayOperand,
    Compute,
    Jump,
    Reserve,
    Routine,
    Start,
    Steady,
    Swap,
)
from vyre.runtime.variant import Variant


def write_routine(program: Program, inputs: Mapping[Value, Buffer], block: Block) -> Routine:
    writer = _Writer(program, inputs, block)
    writer.block(block)
    return Routine(
        writer.registers.instructions,
        list(writer.variants.values()),
        writer.registers.values,
        [(param.element, param.rank if param in inputs else None) for param in program.params],
        program.writes,
        sorted(set(map(writer.slot_of, writer.shared))),
        {slot: b.contents.array for b, slot in writer.slots.items() if b.contents},
        len(program.results),
    )


def name_of(grid: Grid) -> str:
    """For a profile: the users' kernels in it, or else its first line."""
    invoked = dict.fromkeys(e.kernel.name for e in grid.expressions[::-1] if isinstance(e, Invoke))
    if names := list(invoked):
        return "+".join(names[:4] + ["..."] * (len(names) > 4))
    place = next((op.location for op in grid.origins if op.location), None)
    return f"{PurePath(place.file).name[-200:]}:{place.line}" if place else "totals"


def _lengths(program: Program) -> set[Atom]:
    values = (*program.params, *(value for op in program.body.walk() for value in op.results))
    return {length.atom for value in values for length in value.shape if length.atom}


class _Writer:
    def __init__(self, program: Program, inputs: Mapping[Value, Buffer], block: Block) -> None:
        self.registers = registers = Registers(self.slot_of)
        self.lengths: Collection[Atom] = _lengths(program)
        self.variants: dict[Variant | str, Variant] = {}
        self.slots: dict[Buffer, int] = {}
        self.given: dict[Buffer, ArrayOperand] = {}
        for param in program.params:
            if param not in inputs:
                registers.symbols[param] = registers.new()
                continue
            slot, *rest = range(registers.new(1 + 2 * param.rank), len(registers.values))
            self.slots[inputs[param]] = slot
            self.given[inputs[param]] = ArrayOperand(
                slot, tuple(rest[: param.rank]), tuple(rest[param.rank :])
            )
        self.shared = assign_slots(block)
        self.first_shared = registers.new(2 * len(set(self.shared.values())))
        self.guard(program, inputs)

    def guard(self, program: Program, inputs: Mapping[Value, Buffer]) -> None:
        registers, conditions = self.registers, list(program.requires)
        for symbol, (position, axis) in program.dimensions.items():
            registers.symbols[symbol] = self.given[inputs[program.params[position]]].shape[axis]
        for param, buffer in inputs.items():
            lengths = self.given[buffer].shape
            for register, length in zip(lengths, param.shape, strict=True):
                if length.constant is None and length.atom not in program.dimensions:
                    registers.symbols[actual := Symbol()] = register
                    conditions += length - actual, -length + actual
                elif (expected := registers.of(length)) != register:
                    is_equal = registers.compute("eq", register, expected)
                    registers.require(is_equal, partial(Unsuited.of, program.name))
                registers.require_length(register)
            registers.require_length(self.product(lengths))
        for param, buffer in inputs.items():
            if param in symbols_of(tuple(conditions)):
                registers.symbols[param] = registers.of(Load(buffer, ()))
        require_not_negative(registers, conditions, program.name)

    def product(self, registers: Sequence[int]) -> int:
        return reduce(partial(self.registers.compute, "mul"), registers, ONE)

    def slot_of(self, buffer: Buffer) -> int:
        if buffer in self.shared:
            return self.first_shared + 2 * self.shared[buffer]
        if buffer not in self.slots:
            self.slots[buffer] = self.registers.new(2)
        return self.slots[buffer]

    def operand(self, array: Array) -> ArrayOperand:
        buffer, registers = array.buffer, self.registers
        given, step = self.given.get(buffer), registers.constant(buffer.element.size)
        if given and not array.is_flat:
            return given
        shape = given.shape if given else tuple(map(registers.of, buffer.shape))
        if array.is_flat:
            shape = (self.product(shape),)
        strides = tuple(self.product([step, *shape[:k:-1]]) for k in range(len(shape)))
        return ArrayOperand(self.slot_of(buffer), shape, strides)

    def variant_of(self, emitted: Emitted) -> int:
        arrays = ((k, arg) for k, arg in enumerate(emitted.args) if isinstance(arg, Array))
        rows = frozenset(k for k, array in arrays if array.buffer.has_dense_rows)
        variant = Variant(emitted.kernel, rows, {})
        # Kernels that differ only in the lines of their faults must stay apart.
        key = f"{variant.digest} {emitted.kernel.name} {list(variant.locations)}"
        self.variants.setdefault(key, variant)
        return list(self.variants).index(key)

    def start(self, emitted: Emitted, grid: Sequence[int]) -> Start:
        of = self.registers.of
        args = (of(arg) if isinstance(arg, Expr) else self.operand(arg) for arg in emitted.args)
        return Start(self.variant_of(emitted), tuple(grid), tuple(args))

    def block(self, block: Block) -> None:
        for statement in block:
            self.statement(statement)
            self.registers.forget(statement.writes)

    def statement(self, statement: Statement) -> None:
        registers = self.registers
        match statement:
            case Define(buffer):
                shape = tuple(map(registers.of, buffer.shape))
                registers.add(Reserve(self.slot_of(buffer), buffer.element, shape, buffer.result))
            case Move(source, target):
                registers.add(Swap(self.slot_of(source), self.slot_of(target)))
            case Check(holds, values, origin):
                error = partial(origin.attr.error, location=origin.location)
                registers.require(registers.of(holds), error, *map(registers.of, values))
            case Grid(_, shape):
                emitted = emit(statement, name_of(statement), private_to(statement), self.lengths)
                registers.add(self.start(emitted, [registers.of(n) for n in shape] or [ONE]))
            case Launch():
                self.launch(statement)
            case Loop():
                self.loop(statement)
            case Branch(condition, then, otherwise):
                taken = registers.of(condition)
                with registers.inside() as first:
                    self.block(then)
                with registers.inside() as second:
                    self.block(otherwise)
                first += [Jump(ZERO, len(second) + 1)] * bool(second)
                registers.add(Jump(taken, len(first) + 1), *first, *second)

    def launch(self, launch: Launch) -> None:
        registers, grid = self.registers, [self.registers.of(length) for length in launch.grid]
        start = self.start(emit_launch(launch, self.lengths), grid)
        variant = list(self.variants.values())[start.kernel]
        refusal, is_empty = (
            partial(bad_grid, launch.kernel.name, variant, launch.origin.location),
            registers.compute("eq", self.product(grid), ZERO),
        )
        for axis in variant.single_axes:
            is_single = registers.compute("le", grid[axis], ONE)
            registers.require(registers.compute("or", is_single, is_empty), refusal, *grid)
        if launch.kernel.workgroup:
            rest = registers.compute("mod", grid[-1], registers.constant(launch.kernel.workgroup))
            registers.require(registers.compute("eq", rest, ZERO), refusal, *grid)
        registers.add(start)

    def loop(self, loop: Loop) -> None:
        registers = self.registers
        count = None if loop.count is None else registers.of(loop.count)
        registers.forget(loop.writes)
        with registers.inside() as body:
            registers.symbols[loop.index] = index = registers.new()
            exits = []
            if count is not None:
                registers.add(Jump(is_below := registers.compute("lt", index, count), 0))
                exits.append((len(body) - 1, is_below))
            if loop.condition:
                registers.add(Jump(is_set := registers.of(loop.condition), 0))
                exits.append((len(body) - 1, is_set))
            first = len(body)
            self.block(loop.body)
        if is_steady(loop):
            (flag,) = (each for each in free_in(loop.condition) if isinstance(each, Buffer))
            slot, place = self.slot_of(flag), loop.overrun.location if loop.overrun else None
            registers.add(Steady(slot, first + 2, len(body) + 2, flag.element, count, place))
        body += Compute("add", index, index, ONE), Jump(ZERO, -len(body) - 1)
        for k, goes_on in exits:
            body[k] = Jump(goes_on, len(body) - k)
        registers.add(Compute("add", index, ZERO, ZERO), *body)
