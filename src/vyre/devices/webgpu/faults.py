"""Faults in WGSL, where an invocation may not leave while its workgroup has barriers ahead.

So one that fails a check notes the fault in `site`, and goes on harmlessly: it stores nothing,
leaves each loop, and reports at the end. Its arithmetic is total, and WebGPU keeps its loads inside
their buffer. Its values are junk, though. So before a barrier, and before a condition that leads to
one, the workgroup finds out whether any of it has faulted, and then leaves as a whole.
"""

from __future__ import annotations

from collections.abc import Sequence

from vyre.analysis.effects import written_arrays
from vyre.devices.clike.emitter import POLL_PERIOD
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
    "fail_if": """
fn fail_if(failed: bool, number: u32, low: u32, high: u32, length: i32) {
  let is_first = failed & (site == 0u);
  site = select(site, number, is_first);
  detail = select(detail, vec3u(low, high, u32(length)), is_first);
}""",
    "raise_alarm": """
fn raise_alarm() { if (site != 0u) { atomicStore(&record.alarm, 1u); } }""",
    "ticks": "var<private> ticks: u32;",
    "poll": f"""
// One that has faulted is about to leave the loop, while its neighbours stay.
fn poll() {{
  ticks++;
  if ((ticks % {POLL_PERIOD}u == 0u) | (site != 0u)) {{
    let alarm = atomicOr(&record.alarm, u32(site != 0u));
    site = select(site, STOPPED, (site == 0u) & (alarm != 0u));
  }}
}}""",
    "report": """
fn report() {
  if ((site != 0u) & (site != STOPPED)) {
    atomicStore(&record.alarm, 1u);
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


def waiting_loops(kernel: Kernel) -> set[Op]:
    """The loops without a bound that read what another thread may write."""
    visible = {a for a in written_arrays(kernel.body.walk()) if a.array.space != "local"}
    reads = ops.LOAD, ops.ATOMIC, ops.ATOMIC_CAS
    return {
        loop
        for loop in kernel.body.walk()
        if loop.code is ops.LOOP
        and any(op.code in reads and op.args[0] in visible for op in loop.walk())
    }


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
        # Those before which it must raise the alarm: a neighbour in lock step may start waiting.
        self.alarmed: set[Op] = set()
        self._region(kernel.body, False, False)

    def _region(self, region: Region, is_unsure: bool, is_collective: bool) -> bool:
        for op in region.ops:
            gathers = is_collective if op.code is ops.EXIT else _contains(op, Effect.COLLECTIVE)
            if gathers and is_unsure:
                self.agreed.add(op)
                is_unsure = False
            may_wait = bool(op.regions) and not self.polled.isdisjoint(op.walk())
            if is_unsure and may_wait:
                self.alarmed.add(op)
            if op.code is ops.IF:
                then, otherwise = (self._region(arm, is_unsure, False) for arm in op.regions)
                is_unsure = then or otherwise
            elif op.is_loop:
                is_unsure |= _contains(op, Effect.CHECK) or may_wait
                if is_unsure and not gathers:
                    self.guarded.add(op)
                self._region(op.body, is_unsure, gathers)
            elif op.code is FAIL_IF:
                is_unsure = True
            elif is_unsure and op.code.effect is Effect.WRITE:
                self.guarded.add(op)
        return is_unsure
