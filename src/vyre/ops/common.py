"""Ways for a kernel to walk an array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from vyre.frontend.annotations import Const, i32
from vyre.frontend.intrinsics import clz, global_id, local_id
from vyre.frontend.source import func
from vyre.trace.current import tracing

if TYPE_CHECKING:
    Static: TypeAlias = Any
    Int32: TypeAlias = int
else:
    Static = Const  # A type checker cannot call a `Const`, or compute with one.
    Int32 = i32  # It would not take an `i32` for an `int` either, though kernels do.

LANES = 32  # Of a subgroup.
GROUP = tuple(range(8))  # The steps of a loop that `in_groups` takes at once.


def for_gpu() -> bool:
    """Whether the program being traced wants very many small invocations, not a few long ones."""
    recording = tracing.get()
    return bool(recording and recording.for_gpu())


def may_wait() -> bool:
    """Whether the program being traced is for a device with `Capabilities.keeps_running`."""
    recording = tracing.get()
    return bool(recording and recording.may_wait())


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
def for_lanes(array: Any, start: Int32, count: Int32) -> Any:
    """An element from `start` on for each lane of a subgroup. Any past `count` get the first."""
    lane = i32(local_id())
    if count >= LANES:
        return array[start + lane]
    return array[start + lane] if lane < count else array[start]


@func
def in_groups(step: Any, start: Int32, end: Int32, length: Int32, args: Any) -> None:
    """Call `step` with tuples of the indices from `start` to `end`, which is within `length`.

    A processor may make a load wait until it knows where all earlier stores go. So a step that
    scatters finds all its places before it stores at any.
    """
    # The clamps change nothing but spare the code its checks.
    for k in range(max(start, 0), min(end - GROUP[-1], length - GROUP[-1]), len(GROUP)):
        group: Any = ()
        for j in GROUP:
            group += (k + j,)
        step(group, *args)
    for k in range(end - (end - start) % len(GROUP), end):
        step((k,), *args)
