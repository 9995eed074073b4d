"""How the launch of a user's kernel uses its arrays, which decides how it fuses.

A launch is a map if each invocation writes its own element of every result, and it then fuses like
any other map. Any other launch is a kernel of its own, but may still compute what it reads.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from vyre.analysis.effects import constant_range
from vyre.analysis.footprint import footprint, own_element
from vyre.analysis.single_axes import single_axes
from vyre.array import primitives as p
from vyre.array.nodes import Const, Op, Program, Value
from vyre.array.rewriter import Rewriter
from vyre.array.sizes import Shape, Size, size
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Region
from vyre.ir.types import I64, ArrayType
from vyre.lower.bounds import cannot_fault
from vyre.lower.plan import Reason
from vyre.passes.explicit_checks import spell_out_checks
from vyre.passes.inline import inline_calls

_MAX_OPERATIONS = 600
_MAX_LOCAL_BYTES = 1 << 10
MANY = 1 << 20


class Usage(NamedTuple):
    """Arrays are named by their positions among the kernel's parameters."""

    kernel: Kernel
    # Why the launch is not a map, or None if it is one.
    obstacle: Reason | None
    # The arrays of the grid's shape of which an invocation needs only its own element.
    own: frozenset[int]
    # Those of them whose old contents do not matter.
    overwritten: frozenset[int]
    # How many elements of each array an invocation loads, or MANY.
    loads: Mapping[int, int]
    # The arrays that it reads several bytes at a time, which must be in memory.
    packed: frozenset[int]
    is_collective: bool
    # To print counts too.
    may_fault: bool

    @property
    def is_map(self) -> bool:
        return self.obstacle is None


@lru_cache(maxsize=1024)
def spliceable(kernel: Kernel) -> Kernel:
    """A quiet kernel's accesses are put under tests, so that it can share a kernel that faults."""
    kernel = inline_calls(kernel)
    return spell_out_checks(kernel) if kernel.checks == "quiet" else kernel


def usage(op: Op) -> Usage:
    """Of a launch, or of the function of an ordered reduction."""
    if op.primitive is p.ORDERED_REDUCE:
        return _usage(op.attr, one := (size(1),), (one,) * 3)
    found = _usage(op.attr.kernel, op.attr.grid, tuple([x.shape or _size(x) for x in op.args]))
    return found._replace(obstacle=Reason.DEVICE_LIMIT) if type(op.attr) is _Exact else found


class _Exact(p.Launch):
    """It must load no element that its kernel does not."""


def with_exact_loads(program: Program) -> Program:
    """For a device that faults on reading what nothing has written.

    A fused map loads its own elements before it starts, even those that it then passes over.
    """
    return _Marker().run(program) if any(map(_loads_more, program.body.walk())) else program


class _Marker(Rewriter):
    def rewrite(self, op: Op) -> Sequence[Value]:
        if not _loads_more(op):
            return super().rewrite(op)
        launch = _Exact(op.attr.kernel, self.renamed(op.attr.grid))
        return self.append(p.LAUNCH, self.all(op.args), launch)


def _loads_more(op: Op) -> bool:
    if op.primitive is not p.LAUNCH or not (launch := usage(op)).is_map:
        return False
    certain = {touch.position for touch in footprint(launch.kernel).touches if touch.certain}
    return not launch.own <= certain


def _size(scalar: Value) -> Size | None:
    """The integer that a scalar holds, provided that this fits its type."""
    if not scalar.element.is_integer:
        return None
    if isinstance(scalar, Const):
        return size(scalar.value)
    source = cast.args[0] if (cast := scalar.made_by(p.CAST)) else scalar
    return p.size_of(source) if source.element is I64 else None


@lru_cache(maxsize=1024)
def _usage(original: Kernel, grid: Shape, args: tuple[Shape | Size | None, ...]) -> Usage:
    kernel = spliceable(original)
    found, types = footprint(kernel), list(enumerate(param.type for param in kernel.params))
    spaces = {k: type.space for k, type in types if isinstance(type, ArrayType)}
    written = {k for k, space in spaces.items() if space != "in"}
    elsewhere = {t.position for t in found.touches if t.place != own_element(len(grid))}
    own = frozenset(k for k in spaces.keys() - elsewhere if args[k] == grid)
    is_large = found.size > _MAX_OPERATIONS or found.local_bytes > _MAX_LOCAL_BYTES
    obstacle = None
    if found.is_collective or kernel.uses(ops.ATOMIC, ops.ATOMIC_CAS):
        obstacle = Reason.BARRIER_OR_ATOMIC
    elif written & elsewhere:
        obstacle = Reason.OTHER_INVOCATION
    elif kernel.workgroup or not written or written - own:
        obstacle = Reason.DIFFERENT_GRID
    elif is_large:
        obstacle = Reason.DEVICE_LIMIT
    read = {touch.position for touch in found.touches if touch.reads}
    stored = {touch.position for touch in found.touches if touch.writes and touch.certain}
    # The host refuses a grid that does not suit these.
    is_fussy = kernel.workgroup or any(grid[axis] != 1 for axis in single_axes(kernel))
    is_safe = not (is_large or is_fussy) and cannot_fault(kernel, grid, args)
    loads, packed = _loads(kernel)
    overwritten = own & (stored - read)
    return Usage(
        kernel, obstacle, own, overwritten, loads, packed, found.is_collective, not is_safe
    )


def _loads(kernel: Kernel) -> tuple[Mapping[int, int], frozenset[int]]:
    positions = {param: k for k, param in enumerate(kernel.params)}
    counts, packed = Counter[int](), set[int]()

    def visit(region: Region, times: int) -> None:
        for op in region.ops:
            if op.code in (ops.LOAD, ops.UNPACK) and op.args[0] in positions:
                k = positions[op.args[0]]
                counts[k] = min(counts[k] + times, MANY)
                packed.update([k] if op.code is ops.UNPACK else [])
            trips = constant_range(op) if op.is_loop else range(1)
            for inner in op.regions:
                visit(inner, times * (MANY if trips is None else len(trips[:MANY])))

    visit(kernel.body, 1)
    return counts, frozenset(packed)
