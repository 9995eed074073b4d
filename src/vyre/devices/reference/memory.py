"""Loads, stores and atomics on one array, watched for races and for unwritten elements."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from vyre.devices.reference.races import Actors, Kind, Shadow
from vyre.errors import Code, KernelFault
from vyre.ir import ops
from vyre.ir.evaluate import Lanes, bits
from vyre.ir.nodes import Op, Value
from vyre.ir.types import BOOL

Index = tuple[Lanes, ...]


class Memory:
    """A shared or local array has an extra first axis, and `owners` gives each lane's row.

    `written` is like `data`, and has all bits set for the elements that hold something.
    """

    def __init__(
        self, data: Lanes, value: Value, owners: Lanes | None = None, written: Lanes | None = None
    ) -> None:
        self.data = data
        self.written = written
        self.value = value
        self.owners = owners
        hidden_axes = int(owners is not None)
        self.shape = data.shape[hidden_axes:]
        watched = value.array.space not in ("in", "local")
        self.shadow = Shadow(value.name, data.shape, hidden_axes) if watched else None

    def _read(self, index: Index) -> Lanes:
        values: Lanes = self.data[index]
        return bits(values) != 0 if self.value.array.element is BOOL else values

    def _watch(self, kind: Kind, op: Op, index: Index, actors: Actors) -> None:
        if self.written is not None and kind is not Kind.WRITE:
            if (blank := ~self.written[index] != 0).any():
                element = ", ".join(str(axis[blank.argmax()]) for axis in index)
                name = self.value.name or "an array"
                message = f"{name}[{element}] is read, and nothing has written it"
                fix = "write every element first, or make the array with zeros, not empty."
                raise KernelFault(Code.UNWRITTEN, message, fix, op.location)
        if self.shadow:
            cells = np.ravel_multi_index(index, self.data.shape)
            for other in Kind:
                if other is not kind:
                    self.shadow.check(kind, other, cells, actors, op.location)
            self.shadow.note(kind, cells, actors, op.location)

    def load(self, op: Op, index: Index, actors: Actors) -> Lanes:
        self._watch(Kind.READ, op, index, actors)
        return self._read(index)

    def unpack(self, op: Op, index: Index, actors: Actors) -> Lanes:
        parts = [self.load(op, (*index[:-1], index[-1] + k), actors) for k in range(op.span)]
        dtype = op.result.scalar.dtype
        return np.stack(parts, axis=1).view(dtype.newbyteorder("<")).astype(dtype).ravel()

    def store(self, op: Op, index: Index, actors: Actors, values: Lanes) -> None:
        if self.written is not None:
            self.written[index] = np.iinfo(self.written.dtype).max
        if not self.shadow:
            self.data[index] = values
            return
        self._check_overwrite(op, index, actors, values)
        self._watch(Kind.WRITE, op, index, actors)
        self.data[index] = values
        self._check_overwrite(op, index, actors, values)

    def _check_overwrite(self, op: Op, index: Index, actors: Actors, values: Lanes) -> None:
        differing = bits(self._read(index)) != bits(values)
        if self.shadow and differing.any():
            cells = np.ravel_multi_index(index, self.data.shape)[differing]
            writers = Actors(
                actors.invocations[differing], actors.epochs[differing], actors.workgroup
            )
            self.shadow.check(Kind.WRITE, Kind.WRITE, cells, writers, op.location)

    def atomic(self, op: Op, index: Index, actors: Actors, operands: Sequence[Lanes]) -> Lanes:
        """Update in the order of the invocations: in rounds, each touching an element once."""
        self._watch(Kind.ATOMIC, op, index, actors)
        cells = np.ravel_multi_index(index, self.data.shape)
        order = np.argsort(cells, kind="stable")
        turns = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
        by_turn = order[np.argsort(turns, kind="stable")]
        old = np.empty_like(operands[0])
        for lanes in np.split(by_turn, np.cumsum(np.bincount(turns))[:-1]):
            here = tuple(axis[lanes] for axis in index)
            old[lanes] = before = self._read(here)
            self.data[here] = _updated(op, before, *(operand[lanes] for operand in operands))
        return old


def _updated(op: Op, old: Lanes, *operands: Lanes) -> Lanes:
    if op.code is ops.ATOMIC_CAS:
        return np.where(bits(old) == bits(operands[0]), operands[1], old)
    if op.attr == "exchange":
        return operands[0]
    return ops.OPCODES[op.attr].evaluate(op.result.scalar, old, operands[0])
