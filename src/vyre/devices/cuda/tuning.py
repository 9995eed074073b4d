"""Passes that make optimised IR suit NVIDIA's compiler."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter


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


def is_unseen(op: Op) -> bool:
    """Whether it changes nothing that outlasts its thread, and cannot fault."""
    is_private = op.code is ops.STORE and op.args[0].array.space == "local"
    return is_private or op.code.effect in (Effect.PURE, Effect.READ)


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
            elif is_unseen(op):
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
    for memory together. Checks keep their order and pass only stores to local arrays, so a fault
    is the same.
    """
    return _Sorter().run(kernel)
