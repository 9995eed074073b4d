"""Keep small local arrays in registers. For that, every index has to become a constant."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.effects import constant_range
from vyre.devices.cuda import abi
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.types import ArrayType

# A thread has at most 255 registers of 4 bytes, and the threads of a multiprocessor share these.
_MAX_BYTES, _ALL_REGISTERS = 512, 1 << 16
_MAX_TRIPS, _MAX_OPERATIONS = 128, 12_000
# With this many registers in arrays, a kernel is taken to need only so many others.
_MANY, _OTHERS = 32, 40
_LARGE_BLOCK = 512
_MANY_ARRAYS = 8  # A workgroup that walks so many needs more than 32 registers.


def _is_short(op: Op) -> bool:
    return bool((trips := constant_range(op)) and not trips[_MAX_TRIPS:])


def _arrays(kernel: Kernel) -> dict[Value, frozenset[Op]]:
    """The arrays that can be in registers, each with the loops that must be written out for it."""
    # For each value that is a constant once some loops are written out, those loops.
    needs: dict[Value, frozenset[Op]] = {}
    found: dict[Value, frozenset[Op]] = {}

    def loops_of(values: Sequence[Value]) -> frozenset[Op] | None:
        varying = [value for value in values if not isinstance(value, Const)]
        if all(value in needs for value in varying):
            return frozenset().union(*(needs[value] for value in varying))
        return None

    for op in kernel.body.walk():
        if _is_short(op):
            needs[op.body.params[0]] = frozenset([op])
        elif op.code.meaning and (loops := loops_of(op.args)) is not None:
            needs[op.result] = loops
        elif op.code is ops.LOCAL and op.result.array.nbytes <= _MAX_BYTES:
            found[op.result] = frozenset()
        elif op.code.effect in (Effect.READ, Effect.WRITE) and op.args[0] in found:
            known, loops = found.pop(op.args[0]), loops_of(op.indices)
            if loops is not None:
                found[op.args[0]] = known | loops
    return found


def _size(region: Region, unrolled: set[Op]) -> int:
    copies = ((op, len(constant_range(op) or ()) if op in unrolled else 1) for op in region.ops)
    return sum(1 + n * sum(_size(inner, unrolled) for inner in op.regions) for op, n in copies)


def register_loops(kernel: Kernel) -> set[Op]:
    """The loops to write out in full."""
    needed = {loop for loops in _arrays(kernel).values() for loop in loops}
    if not needed:
        return needed
    # With the short loops round them too, loads overlap the arithmetic of the iteration before.
    around = {op for op in kernel.body.walk() if _is_short(op) and not needed.isdisjoint(op.walk())}
    fitting = (loops for loops in (around, needed) if _size(kernel.body, loops) <= _MAX_OPERATIONS)
    return next(fitting, set())


def launch_bounds(kernel: Kernel) -> tuple[int, ...]:
    """The threads of a block, and perhaps how many blocks a multiprocessor must have room for.

    Left alone, the compiler may take two registers too many, and so halve that number. Or it may
    spill, in order to fit two of the largest blocks, or every thread of a multiprocessor.
    """
    threads = kernel.workgroup or abi.BLOCK_THREADS
    held = sum(array.array.nbytes for array in _arrays(kernel)) // 4
    blocks = _ALL_REGISTERS // (threads * (held + _OTHERS))
    if held >= _MANY and blocks > 1:
        return threads, min(blocks, 16)
    arrays = sum(isinstance(param.type, ArrayType) for param in kernel.params)
    is_crowded = threads > _LARGE_BLOCK or (kernel.workgroup and arrays >= _MANY_ARRAYS)
    return (threads, 1) if is_crowded else (threads,)
