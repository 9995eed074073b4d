"""The limits that hold on every device."""

from __future__ import annotations

from typing import NamedTuple

from vyre.errors import Code, LimitError
from vyre.ir import ops
from vyre.ir.nodes import Function, Op, Region

MAX_ELEMENTS = 2**31 - 1
MAX_OPERATIONS = 100_000
MAX_NESTING = 64
MAX_WORKGROUP = 1024
MAX_NAME = 255  # Characters. A name is repeated wherever its owner is used.
MAX_LOCAL_BYTES = 64 << 10


def too_many_operations() -> LimitError:
    return LimitError(
        Code.TOO_MANY_OPERATIONS,
        f"the kernel has more than {MAX_OPERATIONS:,} operations, counting each call of a helper",
        "split it into several kernels, or replace repeated code with a loop.",
    )


def too_deep() -> LimitError:
    return LimitError(
        Code.TOO_DEEP,
        f"the kernel nests branches, loops, calls or expressions more than {MAX_NESTING} deep",
        "flatten it, for example by naming intermediate values or joining conditions.",
    )


def weight(op: Op) -> int:
    """How many operations `op` counts as: one, unless copying it is as much work as several."""
    values = len(op.args) + len(op.results)
    if op.attr is not None and op.code in (ops.ASSERT, ops.PRINT, ops.CHECK_INDEX):
        values += len(str(op.attr)) // 16
    return 1 + values // 64


class _Size(NamedTuple):
    operations: int
    regions: int  # How deeply they nest.
    calls: int


def check_size(body: Region) -> None:
    """Refuse a body that would be too large or deep once inlined, without inlining it."""
    functions: dict[Function, _Size] = {}

    def measure(region: Region, depth: int, call_depth: int) -> _Size:
        count, regions, calls = sum(map(weight, region.ops)), 0, 0
        for op in region.ops:
            sizes = []
            if op.regions and depth >= MAX_NESTING:
                raise too_deep().at(op.location)
            for inner in op.regions:
                size = measure(inner, depth + 1, call_depth)
                sizes.append(size._replace(regions=size.regions + 1))
            if op.code is ops.CALL and isinstance(op.attr, Function):
                if call_depth >= MAX_NESTING:
                    raise too_deep().at(op.location)
                if op.attr not in functions:
                    functions[op.attr] = measure(op.attr.body, depth, call_depth + 1)
                sizes.append(functions[op.attr]._replace(calls=functions[op.attr].calls + 1))
            for size in sizes:
                count += size.operations
                regions, calls = max(regions, size.regions), max(calls, size.calls)
                if max(depth + regions, call_depth + calls) > MAX_NESTING:
                    raise too_deep().at(op.location)
        if count > MAX_OPERATIONS:
            raise too_many_operations()
        return _Size(count, regions, calls)

    measure(body, 0, 0)
