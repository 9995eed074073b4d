"""Check a kernel against a device's capabilities, before it is compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from vyre.errors import Code, LimitError, Location, UnsupportedError
from vyre.ir import ops
from vyre.ir.nodes import Kernel, Op, Value
from vyre.ir.types import ArrayType, ScalarType
from vyre.runtime.backend import Capabilities
from vyre.runtime.variant import Summary, Variant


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


def _has_all(needs: Summary, has: Capabilities) -> bool:
    return (
        needs.operations.isdisjoint(has.missing_operations)
        and needs.types.issubset(has.types)
        and needs.atomic_types.issubset(has.atomic_types)
    )


def check_support(
    variant: Variant,
    name: str,
    has: Capabilities,
    others: Callable[[], Iterable[tuple[str, Capabilities]]],
) -> None:
    """`others` lists the usable devices. Only a refusal calls it, or reads the kernel's IR."""
    kernel, needs = variant.inlined, variant.summary
    if not _has_all(needs, has):
        able = [other for other, theirs in others() if _has_all(needs, theirs)]
        fix = f"run it on {' or '.join(able)}, or do without." if able else "do without it."
        what, location = next(_lacks(kernel, has))
        if what.startswith("atomic"):
            fix += " If it is a[j] += v, and no other invocation has a[j], write a[j] = a[j] + v."
        raise UnsupportedError(Code.UNSUPPORTED, f"{name} does not support {what}", fix, location)
    if (kernel.workgroup or 1) > has.max_workgroup:
        message = f"the workgroup is {kernel.workgroup}, and {name} allows {has.max_workgroup}"
        raise LimitError(Code.WORKGROUP_TOO_LARGE, message, "use a smaller workgroup.")
    for code, needed, allowed in (
        (ops.SHARED, needs.shared_bytes, has.shared_bytes),
        (ops.LOCAL, needs.local_bytes, has.local_bytes),
    ):
        if needed > allowed:
            raise LimitError(
                Code.TOO_MUCH_MEMORY,
                f"{kernel.name} needs {needed} bytes of {code} memory, and {name} allows {allowed}",
                f"make its vy.{code} arrays smaller, or pass an InOut array for scratch space. "
                "The dtypes int and float take twice the room of i32 and f32.",
                [op.location for op in kernel.body.walk() if op.code is code][-1],
            )


def _lacks(kernel: Kernel, has: Capabilities) -> Iterator[tuple[str, Location | None]]:
    # A branch or loop only passes values on, so the error names what makes them, if it can.
    for op in sorted(kernel.body.walk(), key=lambda op: bool(op.regions)):
        if what := _missing(op, has):
            yield what, op.location
    for param in kernel.params:
        if _element(param).name not in has.types:
            yield f"{_element(param)}, the type of {param.name or 'a parameter'}", None
