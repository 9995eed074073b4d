"""Recognise a launch that is a map: each invocation writes its own element of every result.

Such a launch fuses like any other map. Any other launch is a step of its own.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from vyre.analysis.footprint import footprint, own_element
from vyre.array.nodes import Op
from vyre.ir import ops
from vyre.ir.nodes import Kernel
from vyre.ir.types import ArrayType
from vyre.lower.plan import Reason
from vyre.passes.explicit_checks import spell_out_checks
from vyre.passes.inline import inline_calls

_MAX_OPERATIONS = 600
_MAX_LOCAL_BYTES = 1 << 10


class Pointwise(NamedTuple):
    """Positions among the kernel's parameters."""

    kernel: Kernel
    # Arrays of the grid's shape, of which an invocation needs only its own element.
    own: frozenset[int]
    # Those of them whose old contents do not matter.
    overwritten: frozenset[int]
    # The other arrays that it touches. None of them is written.
    whole: frozenset[int]


@lru_cache(maxsize=1024)
def spliceable(kernel: Kernel) -> Kernel:
    """A quiet kernel's accesses are put under tests, so that it can share a kernel that faults."""
    kernel = inline_calls(kernel)
    return spell_out_checks(kernel) if kernel.checks == "quiet" else kernel


def pointwise(op: Op) -> Pointwise | Reason:
    """The launch as a map, or why it is not one."""
    kernel, grid = spliceable(op.attr.kernel), op.attr.grid
    found, written = footprint(kernel), set(op.attr.writes)
    if found.is_collective or kernel.uses(ops.ATOMIC, ops.ATOMIC_CAS):
        return Reason.BARRIER_OR_ATOMIC
    if found.size > _MAX_OPERATIONS or found.local_bytes > _MAX_LOCAL_BYTES:
        return Reason.DEVICE_LIMIT
    arrays = {k for k, param in enumerate(kernel.params) if isinstance(param.type, ArrayType)}
    elsewhere = {t.position for t in found.touches if t.place != own_element(len(grid))}
    own = {k for k in arrays - elsewhere if op.args[k].shape == grid}
    if written & elsewhere:
        return Reason.OTHER_INVOCATION
    if kernel.workgroup or not written or written - own:
        return Reason.DIFFERENT_GRID
    read = {touch.position for touch in found.touches if touch.reads}
    stored = {touch.position for touch in found.touches if touch.writes and touch.certain}
    return Pointwise(kernel, frozenset(own), frozenset(stored - read), frozenset(arrays - own))


def may_fault(kernel: Kernel, whole: Collection[int]) -> bool:
    """Of a pointwise kernel, given the arrays that it takes whole. To print counts too."""
    found = footprint(kernel)
    is_checked = any(touch.position in whole for touch in found.touches)
    return is_checked or found.has_other_checks or found.prints
