"""A user's function of two scalars, as the kernel that `ordered_reduce` takes."""

from __future__ import annotations

from vyre.errors import Code, CompileError
from vyre.frontend.elementwise import lower_elementwise
from vyre.frontend.source import Helper
from vyre.guards import Guard
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Outlined
from vyre.ir.types import ScalarType
from vyre.passes.inline import inline_calls
from vyre.passes.narrowing import narrow_integers


def combiner(helper: Helper, element: ScalarType) -> tuple[Kernel, list[Guard]]:
    """The guards are on what the function captured."""
    name = helper._source.name
    outline, guards = lower_elementwise(name, helper, element, 2)
    kernel = Outlined.of(inline_calls(narrow_integers(outline)), outline)
    if sum(op.code is ops.GLOBAL_ID for op in kernel.body.walk()) > 1:
        message = f"{name} combines values, so it has no vy.global_id()"
        raise CompileError(Code.BAD_CALL, message, "use only its arguments.")
    return kernel, guards
