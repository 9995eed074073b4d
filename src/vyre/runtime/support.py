"""Check a kernel against a device's capabilities, before it is compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from vyre.errors import Code, Error, LimitError, Location, UnsupportedError
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Value
from vyre.ir.types import ArrayType, ScalarType
from vyre.runtime.backend import Capabilities


def _element(value: Value) -> ScalarType:
    return value.type.element if isinstance(value.type, ArrayType) else value.type


def _missing(op: Op, has: Capabilities) -> str | None:
    """What `op` needs that the device lacks."""
    if op.code.name in has.missing_operations:
        return op.code.name
    types = [_element(value) for value in (*op.args, *op.results)]
    is_atomic = op.code in (ops.ATOMIC, ops.ATOMIC_CAS)
    if is_atomic and op.result.scalar.name not in has.atomic_types:
        return f"atomic_{op.attr or 'cas'} on {op.result.scalar}"
    return next((f"{op.code} on {type}" for type in types if type.name not in has.types), None)


def check_support(
    kernel: Kernel,
    name: str,
    has: Capabilities,
    others: Callable[[], Iterable[tuple[str, Capabilities]]],
) -> None:
    """`kernel` is inlined. `others` lists the usable devices, and is called only on a refusal."""
    operations = list(kernel.body.walk())
    if lack := _first_lack(kernel, operations, has):
        able = [other for other, theirs in others() if not _first_lack(kernel, operations, theirs)]
        fix = f"run it on {' or '.join(able)}, or do without." if able else "do without it."
        what, location = lack
        if what.startswith("atomic"):
            fix += " If it is a[j] += v, and no other invocation has a[j], write a[j] = a[j] + v."
        raise UnsupportedError(Code.UNSUPPORTED, f"{name} does not support {what}", fix, location)
    if error := _past_limit(kernel, operations, name, has):
        raise error


def _first_lack(
    kernel: Kernel, operations: list[Op], has: Capabilities
) -> tuple[str, Location | None] | None:
    types = {value.type for op in operations for value in op.args + op.results}
    codes = {op.code.name for op in operations}
    is_plain = codes.isdisjoint([*has.missing_operations, ops.ATOMIC.name, ops.ATOMIC_CAS.name])
    is_plain &= all((t.element if isinstance(t, ArrayType) else t).name in has.types for t in types)
    # A branch or loop only passes values on, so the error names what makes them, if it can.
    for op in () if is_plain else sorted(operations, key=lambda op: bool(op.regions)):
        if what := _missing(op, has):
            return what, op.location
    for param in kernel.params:
        if _element(param).name not in has.types:
            return f"{_element(param)}, the type of {param.name or 'a parameter'}", None
    return None


def _past_limit(kernel: Kernel, operations: list[Op], name: str, has: Capabilities) -> Error | None:
    if (kernel.workgroup or 1) > has.max_workgroup:
        message = f"the workgroup is {kernel.workgroup}, and {name} allows {has.max_workgroup}"
        return LimitError(Code.WORKGROUP_TOO_LARGE, message, "use a smaller workgroup.")
    for code, allowed in ((ops.SHARED, has.shared_bytes), (ops.LOCAL, has.local_bytes)):
        found = [op for op in operations if op.code is code]
        needed = sum(op.result.array.nbytes for op in found)
        if needed > allowed:
            return LimitError(
                Code.TOO_MUCH_MEMORY,
                f"{kernel.name} needs {needed} bytes of {code} memory, and {name} allows {allowed}",
                f"make its vy.{code} arrays smaller, or pass an InOut array for scratch space. "
                "The dtypes int and float take twice the room of i32 and f32.",
                found[-1].location,
            )
    return None
