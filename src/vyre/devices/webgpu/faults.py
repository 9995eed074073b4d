"""Faults in WGSL, where an invocation may not leave while its workgroup has barriers ahead.

So one that fails a check notes the fault in `site`, and goes on harmlessly: it stores nothing,
leaves each loop, and reports at the end. Its arithmetic is total, and WebGPU keeps its loads inside
their buffer. Its values are junk, though. So before a barrier, and before a condition that leads to
one, the workgroup finds out whether any of it has faulted, and then leaves as a whole.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.devices.clike.waiting import waiting_loops
from vyre.ir import ops, rules
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.ops import Effect, OpCode
from vyre.ir.types import BOOL, I32, U32, U64
from vyre.passes.formulas import FormulaRewriter
from vyre.passes.pairs import Pair

# Any check: whether it fails, the words of the index, and the length. The attribute is its number.
FAIL_IF = OpCode("fail_if", Effect.CHECK, rules.fixed(BOOL, U32, U32, I32))

DECLARATIONS = """\
// The site of an invocation that stops for another's fault.
const STOPPED = 0xffffffffu;
var<private> site: u32;
var<private> detail: vec3u;"""

FUNCTIONS = {
    "report": """
fn report() {
  if ((site != 0u) & (site != STOPPED)) {
    if (atomicExchange(&record.claimed, 1u) == 0u) {
      record.number = site;
      record.tag = p[0][0];
      record.low = detail.x;
      record.high = detail.y;
      record.length = detail.z;
    }
  }
}""",
    "leaving": "var<workgroup> leaving: u32;",
    "must_leave": """
// It is a barrier too.
fn must_leave() -> bool {
  if (site != 0u) { leaving = 1u; }
  return workgroupUniformLoad(&leaving) != 0u;
}""",
}


class _Numberer(FormulaRewriter):
    def __init__(self) -> None:
        super().__init__()
        self.checks: list[Op] = []

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code.effect is not Effect.CHECK:
            return super().rewrite(op)
        self.checks.append(op)
        value, *rest = self.operands(op)
        if op.code is ops.CHECK_INDEX:
            (length,), span = rest, op.attr[1]
            limit = (length - (span - 1)).apply(ops.MAX, 0) if span > 1 else length
            # As an unsigned number, a negative index is above every length.
            word = U64 if value.type.bits == 64 else U32
            failed, index = value.to(word) >= limit.to(word), Pair.of(value.to(word))
            if word is U32 and value.type.is_signed:
                index = Pair(index.low, (value.to(I32) >> 31).to(U32))
        else:
            failed, index = value.equals(0), Pair.of(self.constant(U32, 0))
            length = self.constant(I32, 0)
        self.append(FAIL_IF, [failed.value, *index.values, length.value], (), len(self.checks))
        return ()


def number_checks(kernel: Kernel) -> tuple[Kernel, list[Op]]:
    """The kernel with FAIL_IF for each check, and the checks, the first of which is number 1."""
    numberer = _Numberer()
    return numberer.run(kernel), numberer.checks


def _contains(op: Op, effect: Effect) -> bool:
    return any(inner.code.effect is effect for inner in op.walk())


class Precautions:
    """Which operations an invocation may reach with a fault that its workgroup has not heard of."""

    def __init__(self, kernel: Kernel, may_wait: bool) -> None:
        # The loops that look for a fault elsewhere, because they might be waiting for its work.
        self.polled = waiting_loops(kernel) if may_wait and kernel.uses(FAIL_IF) else set()
        # The stores and atomics that it must skip, and the loops that it must leave.
        self.guarded: set[Op] = set()
        # The operations before which the workgroup must find out.
        self.agreed: set[Op] = set()
        self._region(kernel.body, False, False)

    def _region(self, region: Region, is_unsure: bool, is_collective: bool) -> bool:
        for op in region.ops:
            gathers = is_collective if op.code is ops.EXIT else _contains(op, Effect.COLLECTIVE)
            if gathers and is_unsure:
                self.agreed.add(op)
                is_unsure = False
            if op.code is ops.IF:
                then, otherwise = (self._region(arm, is_unsure, False) for arm in op.regions)
                is_unsure = then or otherwise
            elif op.is_loop:
                is_unsure |= _contains(op, Effect.CHECK) or not self.polled.isdisjoint(op.walk())
                if is_unsure and not gathers:
                    self.guarded.add(op)
                self._region(op.body, is_unsure, gathers)
            elif op.code is FAIL_IF:
                is_unsure = True
            elif is_unsure and op.code.effect is Effect.WRITE:
                self.guarded.add(op)
        return is_unsure
