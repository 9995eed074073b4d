"""The pull-back that `vy.vjp` gives outside a program.

It runs the function again, so it keeps copies of all that the function read.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vyre.api.program import Program
from vyre.dispatch import trees
from vyre.dispatch.arguments import is_array
from vyre.errors import Code, CompileError
from vyre.guards import refreshed
from vyre.runtime.device import Array
from vyre.trace.current import tracing


def _copied(item: Any) -> Any:
    if tree := trees.split(item):
        return tree[0].build(list(map(_copied, tree[1])))
    if isinstance(item, Array):
        (kept := item.device.empty(item.shape, item.dtype)).copy_from(item)
        return kept
    return copy.deepcopy(item) if is_array(item) else item


def _refusal(message: str) -> CompileError:
    fix = "call vy.vjp and its pull-back together, inside one program."
    return CompileError(Code.NO_DERIVATIVE, message, fix)


def with_pull_back(forward: Program, backward: Program, args: Sequence[Any]) -> tuple[Any, Any]:
    """`backward` takes a cotangent, and then the arguments."""
    args = _copied(tuple(args))
    first = forward._staged.prepare(args, {})
    guards, captured = first.call.trace.guards, _copied(list(first.call.captured))
    if reason := first.call.trace.volatile:
        raise _refusal(f"the function may not do the same when it runs again, since {reason}")

    def pull_back(cotangent: Any) -> Any:
        """The gradient for each argument, given a cotangent like the result."""
        if tracing.get(None):
            raise _refusal("a pull-back from outside a program cannot be called inside one")
        if refreshed(guards) is not None:
            prepared = backward._staged.prepare((cotangent, *args), {})
            call = prepared.call
            leaves = [*call.leaves[: len(call.trace.takes)], *captured]
            call = replace(call, captured=captured, leaves=leaves)
            if call.is_suited():
                return prepared._replace(call=call).run()
        raise _refusal("a variable that the function reads has changed since vy.vjp was called")

    return first.run(), pull_back
