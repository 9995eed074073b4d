"""Refuse a barrier or subgroup call that only part of a workgroup can reach."""

from __future__ import annotations

from vyre.analysis.ranges import Ranges
from vyre.analysis.uniformity import Uniformity
from vyre.errors import Code, CompileError
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Region
from vyre.ir.ops import Effect


def _needs_workgroup(op: Op) -> bool:
    return op.code.effect is Effect.COLLECTIVE or op.code is ops.SHARED


def check_collectives(kernel: Kernel) -> None:
    if kernel.workgroup is None or not any(map(_needs_workgroup, kernel.body.walk())):
        return
    whole_subgroups = kernel.workgroup % ops.SUBGROUP_SIZE == 0
    several = kernel.workgroup > ops.SUBGROUP_SIZE
    uniformity = Uniformity(kernel, Ranges(kernel), across_subgroups=several)

    def visit(region: Region, divergent: Op | None, in_loop: bool) -> None:
        for op in region.ops:
            if op.code.effect is Effect.COLLECTIVE:
                if divergent:
                    raise _unreachable(op, divergent)
                if op.code is not ops.BARRIER and not whole_subgroups:
                    message = f"vy.{op.code} needs a workgroup that is a multiple of 32"
                    fix = "change the size of the workgroup."
                    raise CompileError(Code.NEEDS_WORKGROUP, message, fix, op.location)
            if op.code is ops.SHARED and in_loop:
                message = "vy.shared cannot be inside a loop, as it is zeroed only once"
                raise CompileError(Code.BAD_CALL, message, "move it above the loop.", op.location)
            for inner in op.regions:
                cause = divergent or (op if uniformity.diverges(op) else None)
                visit(inner, cause, in_loop or op.is_loop)

    visit(kernel.body, None, False)


def _unreachable(op: Op, cause: Op) -> CompileError:
    error = CompileError(
        Code.DIVERGENT_COLLECTIVE,
        f"only part of a workgroup may reach this vy.{op.code}",
        "move it out of the branch or loop, and before any return that only some invocations take.",
        op.location,
    )
    kind = "loop" if cause.is_loop else "branch"
    place = f"the {kind} at {cause.location}" if cause.location else "an earlier return or jump"
    error.notes.append(f"Invocations can part at {place}")
    return error
