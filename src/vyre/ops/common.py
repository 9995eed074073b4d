"""Ways for a kernel to walk an array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from vyre.api.trace.current import tracing
from vyre.frontend.annotations import Const, i32
from vyre.frontend.intrinsics import clz, global_id
from vyre.frontend.source import func

if TYPE_CHECKING:
    Static: TypeAlias = Any
    Int32: TypeAlias = int
else:
    Static = Const  # A type checker cannot call a `Const`, or compute with one.
    Int32 = i32  # It would not take an `i32` for an `int` either, though kernels do.


def for_gpu() -> bool:
    """Whether the program being traced wants very many small invocations, not a few long ones."""
    return bool(tracing.get().for_gpu())


def may_wait() -> bool:
    """Whether the program being traced is for a device with `Capabilities.keeps_running`."""
    return bool(tracing.get().may_wait())


def runs(count: Any, length: Any) -> Any:
    """How many runs of `length` cover `count` elements."""
    return (count + length - 1) // length


@func
def bit_length(x: Any) -> Any:
    return 8 * x.dtype.itemsize - i32(clz(x))


@func
def own_run(count: Int32, length: Int32) -> tuple[Int32, Int32]:
    """The start and the end of this invocation's run."""
    start = Int32(global_id() * length)
    return start, start + min(length, count - start)


@func
def place(a: Any, position: Int32) -> Any:
    """The index of the element at a `position` in C order."""
    index: Any = ()
    for size in a.shape[:0:-1]:
        position, rest = divmod(position, Int32(size))
        index = (rest, *index)
    return (position, *index)
