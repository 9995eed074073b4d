"""Checks in CUDA C: a run of them costs a comparison each, and one branch that is not taken."""

from __future__ import annotations

from itertools import groupby
from typing import NamedTuple

from vyre.devices.clike.emitter import Emitter
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op
from vyre.ir.ops import Effect
from vyre.ir.types import U32, U64

_MAX_RUN = 8


class _Test(NamedTuple):
    """C expressions: whether a check fails, and what the fault record then gets."""

    failed: str
    site: str
    value: str
    length: str


class Checks:
    def __init__(self, kernel: Kernel) -> None:
        # The checks that have been written, in the order of their numbers.
        self.sites: list[Op] = []
        self._runs: dict[Op, list[Op]] = {}
        for region in (kernel.body, *(r for op in kernel.body.walk() for r in op.regions)):
            for effect, group in groupby(region.ops, lambda op: op.code.effect):
                run = list(group) if effect is Effect.CHECK else []
                self._runs |= {run[k]: run[k : k + _MAX_RUN] for k in range(0, len(run), _MAX_RUN)}

    def write(self, out: Emitter, op: Op, give_up: str) -> None:
        """Write the whole run that `op` starts, if it starts one."""
        tests = [self._test(out, check) for check in self._runs.get(op, ())]
        if not tests:
            return
        details = [
            "".join(f"{test.failed} ? {test[k]} : " for test in tests[:-1]) + tests[-1][k]
            for k in (1, 2, 3)
        ]
        # Each run has its own exit. With a shared one, warps would not reconverge until the end.
        with out.block(f"if (__builtin_expect({' | '.join(t.failed for t in tests)}, 0))"):
            out.line(f"fail(p.record, p.tag, {', '.join(details)});")
            out.line(give_up)

    def _test(self, out: Emitter, op: Op) -> _Test:
        self.sites.append(op)
        site, value = str(len(self.sites)), out[op.args[0]]
        if op.code is not ops.CHECK_INDEX:
            return _Test(f"!{value}", site, "0", "0")
        length, span = out[op.args[1]], op.attr[1]
        word = U64 if value.type.bits == 64 else U32
        limit = f"({length} < {span} ? 0 : {length} - {span - 1})" if span > 1 else length
        # As an unsigned number, a negative index is above every length.
        return _Test(f"(({word}){value} >= (u32){limit})", site, f"(u64){value}", length.text)
