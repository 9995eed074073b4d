"""Lay a script out for the native runtime, and run it."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

from vyre.devices.cpu.abi import GRID_WORDS
from vyre.devices.cpu.executable import Compiled, address, word_format
from vyre.devices.cpu.native.loader import pack, runtime
from vyre.devices.cpu.native.records import Item
from vyre.ir.types import I64, ScalarType
from vyre.runtime.interrupts import heed
from vyre.runtime.scripts import endless
from vyre.runtime.steps import Launch, Repeat, Script, Slot, Span


def word(value: Any, type: ScalarType) -> int:
    return (
        int(struct.unpack("q", struct.pack("d", value))[0])
        if type.is_float
        else I64.wrap(int(value))
    )


class Table:
    def __init__(self, script: Script) -> None:
        types = script.slot_types
        self.are_arrays = [type is None for type in types]
        self.layout = struct.Struct("=q" + "".join(word_format(t) if t else "q" for t in types))
        self.programs: list[Any] = []
        self.atomics: dict[int, tuple[Compiled, int]] = {}
        self.loops: dict[int, Repeat] = {}
        self.most_words = GRID_WORDS
        self.words: list[int] = []
        self._add(script.steps)
        self.memory = (ctypes.c_int64 * len(self.words))(*self.words)
        self.start = ctypes.addressof(self.memory)
        self.end = self.start + ctypes.sizeof(self.memory)

    def _add(self, steps: Sequence[Launch | Repeat]) -> None:
        for step in steps:
            start = len(self.words)
            if isinstance(step, Repeat):
                flag, bits = step.flag, 8 * step.flag.dtype.itemsize
                fields = {
                    "FLAG_SLOT": flag.buffer.number + 1,
                    "FLAG_BYTES": flag.dtype.itemsize,
                    "FLAG_MASK": I64.wrap(
                        (1 << bits - (flag.dtype.kind == "f")) - 1
                    ),  # -0.0 is zero.
                    "MAX_STEPS": min(step.max_steps, I64.max),
                }
                self.words += pack(Item, fields)
                self.loops[8 * start] = step
                self._add(step.body)
            else:
                compiled = step.executable
                assert isinstance(compiled, Compiled)
                self.programs.append(compiled.program())
                for position in compiled.atomic_positions:
                    self.atomics[step.args[position].buffer.number] = compiled, position
                pairs = _pairs(step)
                self.most_words = max(self.most_words, len(pairs))
                self.words += pack(Item, {"PROGRAM": self.programs[-1].address})
                self.words += [part for pair in pairs for part in pair]
            self.words[start + Item.HEED // 8] = id(heed)
            self.words[start + Item.BYTES // 8] = 8 * (len(self.words) - start)

    def run(self, slots: Sequence[Any]) -> None:
        for slot, (compiled, position) in self.atomics.items():
            compiled.check_alignment(position, slots[slot])
        pairs = zip(slots, self.are_arrays, strict=True)
        packed = self.layout.pack(0, *[address(v) if is_array else v for v, is_array in pairs])
        if loop := runtime().run_script(self.start, self.end, packed, self.most_words):
            raise endless(self.loops[loop - self.start])


def _pairs(step: Launch) -> list[tuple[int, int]]:
    pairs = [(size, 0) for size in (*[1] * (GRID_WORDS - len(step.grid)), *step.grid)]
    for param, arg in zip(step.executable.variant.inlined.params, step.args, strict=True):
        if isinstance(arg, Span):
            pairs += [(0, arg.buffer.number + 1), *((n, 0) for n in (*arg.shape, *arg.strides))]
        else:
            pairs.append(
                (0, arg.number + 1) if isinstance(arg, Slot) else (word(arg, param.scalar), 0)
            )
    return pairs
