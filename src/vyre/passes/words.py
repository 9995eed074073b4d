"""Make every array one axis of u32, and every other parameter a u32.

An array parameter becomes its buffer's words, its offset in bytes, its sizes, and its strides in
bytes. A 64-bit number becomes its low and high words. Elements of 8 or 16 bits share a word with
neighbours that other invocations may be writing, so they are stored by atomics. An atomic that
unsigned words lack is a loop of compare-and-swap. If any on a 64-bit argument needs a lock, the
locks are one more parameter, the last: see passes/wide_atomics.py.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect
from vyre.ir.types import I32, U32, ArrayType, ScalarType
from vyre.passes.bytewise import unpack_bytewise
from vyre.passes.formulas import Formula, FormulaRewriter
from vyre.passes.pairs import Pair
from vyre.passes.wide_atomics import Locks, WideCell, needing_locks

_SHARED_LOCK_WORDS = 8


class _View(NamedTuple):
    words: Value
    offset: Formula
    sizes: Sequence[Formula]
    strides: Sequence[Formula]


def _changed(op: Op, operands: Sequence[Formula], old: Formula) -> Formula:
    """What an atomic makes of an element."""
    if op.code is ops.ATOMIC_CAS:
        return operands[1].where(old.bits().equals(operands[0].bits()), old)
    return operands[0] if op.attr == "exchange" else old.apply(ops.OPCODES[op.attr], operands[0])


class _Cell:
    """The element of type `type` at a byte address."""

    def __init__(self, words: Value, address: Formula, type: ScalarType) -> None:
        self.builder = address.builder
        self.words = words
        self.type = type
        self.index = address >> 2
        self.shift = (address & 3) << 3 if type.size < 4 else address.like(0)
        self.is_private = words.array.space == "local"

    def access(self, code: ops.OpCode, *operands: Formula, attr: str | None = None) -> Formula:
        """Apply an operation to the whole word."""
        args = self.words, self.index.value, *(operand.value for operand in operands)
        op = self.builder.append(code, args, [] if code is ops.STORE else [U32], attr)
        return Formula(self.builder, op.result) if op.results else operands[0]

    def extract(self, word: Formula) -> Formula:
        return (word >> self.shift).from_bits(self.type)

    def placed(self, element: Formula) -> Formula:
        return element.bits().to(U32) << self.shift

    def others(self) -> Formula:
        """The mask of the word's other elements."""
        return ~(self.type.unsigned.max << self.shift)

    def store(self, element: Formula) -> None:
        if self.type.size == 4:
            self.access(ops.STORE, self.placed(element))
        elif self.is_private:
            self.update(lambda old: element)
        else:
            # Neither step undoes the work of another invocation that stores the same value.
            self.access(ops.ATOMIC, self.others() | self.placed(element), attr="and")
            self.access(ops.ATOMIC, self.placed(element), attr="or")

    def update(self, change: Callable[[Formula], Formula]) -> Formula:
        """Atomically, and return the old element."""
        builder, first = self.builder, self.access(ops.LOAD)

        def changed(word: Formula) -> Formula:
            return word & self.others() | self.placed(change(self.extract(word)))

        if self.is_private:
            self.access(ops.STORE, changed(first))
            return self.extract(first)
        with builder.inside(Region((Value(U32),))) as attempt:
            seen = Formula(builder, attempt.params[0])
            wanted = changed(seen)
            builder.append(ops.EXIT, [wanted.equals(seen).value, seen.value])
            found = self.access(ops.ATOMIC_CAS, seen, wanted)
            builder.append(ops.EXIT, [found.equals(seen).value, seen.value])
            attempt.yields = (found.value,)
        return self.extract(Formula(builder, builder.loop([first.value], attempt)[0]))

    def atomic(self, op: Op, operands: Sequence[Formula]) -> Formula:
        type = self.type
        moves_bits = op.code is ops.ATOMIC_CAS or op.attr == "exchange"
        is_unsigned = type is U32 or (type is I32 and op.attr not in ("min", "max"))
        if type.size == 4 and (moves_bits or is_unsigned) and not self.is_private:
            return self.extract(self.access(op.code, *map(self.placed, operands), attr=op.attr))
        return self.update(partial(_changed, op, operands))


class _Addresser(FormulaRewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self._locked = needing_locks(kernel)
        # By whether they are the arguments'.
        self._locks: dict[bool, Locks] = {}
        self.params: list[Value] = []
        self._views: dict[Value, _View] = {}

    def word(self) -> Formula:
        self.params.append(Value(U32))
        return self.formula(self.params[-1])

    def receive(self, param: Value, is_contiguous: bool) -> None:
        if isinstance(type := param.type, ScalarType):
            bits = Pair(self.word(), self.word()).joined() if type.size == 8 else self.word()
            self.mapping[param] = bits.from_bits(type).value
            return
        # Storing a narrow element reads its word too.
        words = Value(ArrayType(U32, (None,), "in" if type.space == "in" else "inout"), param.name)
        self.params.append(words)
        offset = self.word()
        sizes = [(self.word() & I32.max).to(I32) for _ in type.shape]  # The mask gives the range.
        strides = [self.word() for _ in type.shape]
        if is_contiguous:
            strides[-1] = offset.like(type.element.size)
        self._views[param] = _View(words, offset, sizes, strides)

    def receive_locks(self, lock_words: int) -> None:
        kinds = {op.args[0].array.is_argument for op in self._locked}
        if True in kinds:
            self.params.append(Value(ArrayType(U32, (None,), "inout"), "locks"))
            self._locks[True] = Locks(self.params[-1], lock_words)
        if False in kinds:
            words = self.emit(ops.SHARED, type=ArrayType(U32, (_SHARED_LOCK_WORDS,), "shared"))
            self._locks[False] = Locks(words, _SHARED_LOCK_WORDS)

    def visit(self, op: Op) -> None:
        if op.code.effect is not Effect.ALLOCATE:
            return super().visit(op)
        self.location, type = op.location, op.result.array
        words = self.emit(op.code, type=ArrayType(U32, (-(-type.nbytes // 4),), type.space))
        shape = [size or 0 for size in type.shape]
        strides = [type.element.size * math.prod(shape[k + 1 :]) for k in range(type.rank)]
        self._views[op.result] = _View(
            words,
            self.constant(U32, 0),
            [self.constant(I32, size) for size in shape],
            [self.constant(U32, stride) for stride in strides],
        )

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is ops.DIM:
            return [self._views[op.args[0]].sizes[op.attr].value]
        if op.code.effect not in (Effect.READ, Effect.WRITE):
            return super().rewrite(op)
        view, operands = self._views[op.args[0]], self.operands(op)[1:]
        address, stored = view.offset, operands[len(view.strides) :]
        for index, stride in zip(operands, view.strides, strict=False):
            address += index.to(U32) * stride
        if op.code is ops.UNPACK:
            return [self._unpack(view.words, address, op.result.scalar).value]
        type = op.args[0].array.element
        if type.size == 8:
            return self._wide(op, [_Cell(view.words, address + k, U32) for k in (0, 4)], stored)
        cell = _Cell(view.words, address, type)
        if op.code is ops.STORE:
            cell.store(stored[0])
            return ()
        found = cell.atomic(op, stored) if stored else cell.extract(cell.access(ops.LOAD))
        return [found.value]

    def _wide(self, op: Op, cells: Sequence[_Cell], stored: Sequence[Formula]) -> Sequence[Value]:
        type, cell = op.args[0].array.element, WideCell(cells[0].words, cells[0].index)

        def load() -> Formula:
            return Pair(*(half.access(ops.LOAD) for half in cells)).joined().from_bits(type)

        def store(element: Formula) -> None:
            for half, word in zip(cells, Pair.of(element.bits()).words, strict=True):
                half.store(word)

        if op.code is ops.LOAD:
            return [load().value]
        if op.code is ops.STORE:
            store(stored[0])
            return ()
        if cells[0].is_private:
            store(_changed(op, stored, old := load()))
            return [old.value]
        if op not in self._locked:
            cell.gather(op.attr, Pair.of(stored[0].bits()))
            return [Undefined(type)]
        locks = self._locks[op.args[0].array.is_argument]
        old = cell.update(locks, lambda bits: _changed(op, stored, bits.from_bits(type)).bits())
        return [old.from_bits(type).value]

    def _unpack(self, words: Value, address: Formula, type: ScalarType) -> Formula:
        """Each word of the result comes from the two that hold its first and last bytes."""
        shift, parts = (address & 3) << 3, []
        for start in range(0, type.size, 4):
            ends = start, min(start + 4, type.size) - 1
            first, last = (_Cell(words, address + end, U32).access(ops.LOAD) for end in ends)
            parts.append(first >> shift | last << 32 - shift)
        return (Pair(*parts).joined() if type.size == 8 else parts[0]).from_bits(type)


def address_words(kernel: Kernel, contiguous: Collection[int], lock_words: int) -> Kernel:
    """Checks are explicit already. `contiguous` is as in a Variant."""
    packed = {kernel.params[position] for position in contiguous}
    kernel = unpack_bytewise(kernel, lambda array: array in packed or not array.array.is_argument)
    addresser = _Addresser(kernel)
    for param in kernel.params:
        addresser.receive(param, param in packed)
    addresser.receive_locks(lock_words)
    addresser.splice(kernel.body)
    return replace(kernel, body=Region(tuple(addresser.params), addresser.body.ops))
