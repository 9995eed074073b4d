"""Passes that make optimised IR suit NVIDIA's compiler."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.effects import constant_range
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import ArrayType

# A thread has 255 registers of 4 bytes.
_REGISTER_BYTES = 512
_MAX_UNROLLED = 12_000


class _Contractor(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code in (ops.ADD, ops.SUB) and op.attr == "fast" and op.result.scalar.is_float:
            for side, term in enumerate(op.args):
                if (product := term.made_by(ops.MUL)) and product.attr == "fast":
                    (a, b), c = self.all(product.args), self[op.args[1 - side]]
                    if op.code is ops.SUB:
                        a, c = (self.emit(ops.NEG, a), c) if side else (a, self.emit(ops.NEG, c))
                    return [self.emit(ops.FMA, a, b, c)]
        return super().rewrite(op)


def contract_fast_math(kernel: Kernel) -> Kernel:
    """NVRTC's own option would also contract the math library, which depends on each rounding."""
    if not any(op.attr == "fast" for op in kernel.body.walk()):
        return kernel
    return _Contractor().run(kernel)


def register_loops(kernel: Kernel) -> set[Op]:
    """The loops to write out in full, so that a small local array can live in registers.

    For that, every index into the array has to become a constant.
    """
    # For each value that is a constant once some loops are written out, those loops.
    needs: dict[Value, frozenset[Op]] = {}
    wanted: dict[Value, set[Op] | None] = {}

    def loops_of(values: Sequence[Value]) -> frozenset[Op] | None:
        varying = [value for value in values if not isinstance(value, Const)]
        if all(value in needs for value in varying):
            return frozenset().union(*(needs[value] for value in varying))
        return None

    for op in kernel.body.walk():
        array = op.args[0].type if op.args else None
        if (trips := constant_range(op)) and not trips[_REGISTER_BYTES:]:
            needs[op.body.params[0]] = frozenset([op])
        elif op.code.meaning and (loops := loops_of(op.args)) is not None:
            needs[op.result] = loops
        elif op.code.effect in (Effect.READ, Effect.WRITE) and isinstance(array, ArrayType):
            if array.space == "local" and array.nbytes <= _REGISTER_BYTES:
                known, loops = wanted.setdefault(op.args[0], set()), loops_of(op.indices)
                wanted[op.args[0]] = None if known is None or loops is None else known | loops
    found = {loop for loops in wanted.values() for loop in loops or ()}

    def size(region: Region) -> int:
        copies = ((op, len(constant_range(op) or ()) if op in found else 1) for op in region.ops)
        return sum(1 + count * sum(map(size, op.regions)) for op, count in copies)

    return found if found and size(kernel.body) <= _MAX_UNROLLED else set()


class _Sorter(Rewriter):
    def splice(self, region: Region) -> list[Value]:
        order: list[Op] = []
        checks: list[Op] = []
        held: list[Op] = []
        loaded: set[Value] = set()
        for op in region.ops:
            effect, is_ready = op.code.effect, loaded.isdisjoint(op.args)
            if effect is Effect.PURE and is_ready:
                order.append(op)
            elif effect in (Effect.PURE, Effect.READ):
                held.append(op)
                loaded.update(op.results)
            else:
                if not (effect is Effect.CHECK and is_ready):
                    order += checks + held
                    checks, held, loaded = [], [], set()
                (checks if effect is Effect.CHECK else order).append(op)
        return super().splice(Region(region.params, order + checks + held, region.yields))


def gather_checks(kernel: Kernel) -> Kernel:
    """Put checks side by side, above the loads that they do not need.

    Neighbouring checks share a branch, and only loads with no branch between them are sure to wait
    for memory together. Checks keep their order and pass no store, so a fault is the same.
    """
    return _Sorter().run(kernel)
