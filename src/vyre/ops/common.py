"""Ways for a kernel to walk an array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from vyre.api.trace.current import tracing
from vyre.frontend.annotations import Const, i32
from vyre.frontend.intrinsics import clz, global_id
from vyre.frontend.source import func

if TYPE_CHECKING:
    Static: TypeAlias = Any
else:
    Static = Const  # A type checker cannot call a `Const`, or compute with one.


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
def own_run(count: int, length: int) -> tuple[Any, Any]:
    """The start and the end of this invocation's run, each an i32."""
    start = i32(global_id() * length)
    return start, start + min(i32(length), i32(count - start))


@func
def place(a: Any, position: int) -> Any:
    """The index of the element at a `position` in C order."""
    index: Any = ()
    for size in a.shape[:0:-1]:
        index = (position % size, *index)
        position //= size
    return (position, *index)
