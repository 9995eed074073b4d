"""Remove what no effect depends on, including values that a loop carries for nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Undefined, Value
from vyre.ir.ops import Effect
from vyre.ir.rewriter import Rewriter

_EFFECTS = (Effect.WRITE, Effect.HINT, Effect.CHECK, Effect.OUTPUT)


def _live(kernel: Kernel) -> set[Op | Value]:
    needs: dict[Op | Value, Sequence[Op | Value]] = {}
    pending: list[Op | Value] = list(kernel.body.yields)

    def scan(region: Region, owner: tuple[Op, ...]) -> None:
        for op in region.ops:
            # Whether a `loop` ends is an effect too.
            if op.code.effect in _EFFECTS or op.code in (ops.BARRIER, ops.LOOP):
                pending.append(op)
            for inner in op.regions:
                scan(inner, (op,))
            if op.is_loop:
                exits, counted = op.exits, op.code is ops.FOR
                needs[op] = *owner, *op.args[: 3 * counted], *(leave.args[0] for leave in exits)
                for k, (param, result) in enumerate(zip(op.carried, op.results, strict=True)):
                    needs[param] = op.initial[k], op.body.yields[k]
                    needs[result] = op, *[param] * counted, *(leave.args[1 + k] for leave in exits)
            else:
                needs[op] = *owner, *op.args
                for k, result in enumerate(op.results):
                    needs[result] = op, *(arm.yields[k] for arm in op.regions)

    scan(kernel.body, ())
    live: set[Op | Value] = set()
    while pending:
        if (item := pending.pop()) not in live:
            live.add(item)
            pending += needs.get(item, ())
    return live


class _Pruner(Rewriter):
    def __init__(self, live: set[Op | Value]) -> None:
        super().__init__()
        self.live = live
        self.loops: list[Op] = []

    def slots(self, op: Op) -> list[int]:
        params = op.carried if op.is_loop else op.results
        pairs = enumerate(zip(params, op.results, strict=True))
        return [k for k, pair in pairs if not self.live.isdisjoint(pair)]

    def kept(self, op: Op, sources: Sequence[Value], readers: Sequence[Value]) -> Iterable[Value]:
        """The `sources` in the slots that `op` keeps, undefined where nothing reads them."""
        for k in self.slots(op):
            yield sources[k] if readers[k] in self.live else Undefined(sources[k].scalar)

    def visit(self, op: Op) -> None:
        self.location = op.location
        if op.code is ops.EXIT:
            values = self.kept(self.loops[-1], op.args[1:], self.loops[-1].results)
            self.append(ops.EXIT, self.all([op.args[0], *values]))
        elif op in self.live and op.regions:
            self.prune(op)
        elif op in self.live:
            super().visit(op)

    def prune(self, op: Op) -> None:
        slots = self.slots(op)
        if op.is_loop:
            counted = op.code is ops.FOR
            args = [*op.args[: 3 * counted], *self.kept(op, op.initial, op.carried)]
            params = (*op.body.params[:counted], *(op.carried[k] for k in slots))
            yields = tuple(self.kept(op, op.body.yields, op.carried))
            self.loops.append(op)
            regions = [self.region(Region(params, op.body.ops, yields))]
            self.loops.pop()
        else:
            args = list(op.args)
            arms = [Region((), a.ops, tuple(a.yields[k] for k in slots)) for a in op.regions]
            regions = [self.region(arm) for arm in arms]
        old = [op.results[k] for k in slots]
        new = self.append(op.code, self.all(args), [v.type for v in old], op.attr, regions)
        self.bind(old, new.results)


def remove_dead_code(kernel: Kernel) -> Kernel:
    return _Pruner(_live(kernel)).run(kernel)
