"""Give each invocation a run of neighbouring elements."""

from __future__ import annotations

from typing import Any

from vyre.frontend.intrinsics import global_id
from vyre.frontend.source import func
from vyre.library.annotations import Int32


def runs(count: Any, length: Any) -> Any:
    """How many runs of `length` cover `count` elements."""
    return (count + length - 1) // length


@func
def own_run(count: Int32, length: Int32) -> tuple[Int32, Int32]:
    """The start and the end of this invocation's run."""
    start = Int32(global_id() * length)
    return start, start + min(length, count - start)
