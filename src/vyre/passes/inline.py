"""Replace each call with the body of its function."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from vyre.errors import Location
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region, Value
from vyre.ir.rewriter import Rewriter


class _Inliner(Rewriter):
    # The math library has no locations of its own, so its faults name the user's line.
    call_site: Location | None = None

    def copy(self, op: Op, regions: Sequence[Region] = ()) -> tuple[Value, ...]:
        results = super().copy(op, regions)
        self.current.ops[-1].location = op.location or self.call_site
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if op.code is not ops.CALL:
            return super().rewrite(op)
        outer, self.call_site = self.call_site, op.location or self.call_site
        self.bind(op.attr.body.params, self.all(op.args))
        results = self.splice(op.attr.body)
        self.call_site = outer
        return results


def would_have(kernel: Kernel, is_wanted: Callable[[Op], bool]) -> bool:
    """Whether the kernel has such an operation once it is inlined, without inlining it."""
    bodies, seen = [kernel.body], {kernel.body}
    for body in bodies:
        for op in body.walk():
            if is_wanted(op):
                return True
            if op.code is ops.CALL and op.attr.body not in seen:
                seen.add(op.attr.body)
                bodies.append(op.attr.body)
    return False


def inline_calls(kernel: Kernel) -> Kernel:
    return _Inliner().run(kernel) if kernel.uses(ops.CALL) else kernel
