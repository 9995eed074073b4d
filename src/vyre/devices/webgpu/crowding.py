"""Launch a kernel whose arrays lie in more buffers than a shader can bind.

The smallest arrays are copied side by side into one buffer, and those that are written are copied
back afterwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from vyre.devices.webgpu.abi import Signature
from vyre.runtime.steps import Span

# Each choice of arrays needs its own shader, so those below this size count as equal.
_SMALL_BYTES = 64 << 10


class Move(NamedTuple):
    """The words of `buffer` that a launch may use, and their `place` in the common buffer."""

    buffer: int
    extent: range
    place: int
    is_written: bool


def _extent(spans: Sequence[Span]) -> range:
    ends = []
    for span in (span for span in spans if all(span.shape)):
        reaches = [
            (size - 1) * stride for size, stride in zip(span.shape, span.strides, strict=True)
        ]
        ends.append(span.offset + sum(reach for reach in reaches if reach < 0))
        ends.append(
            span.offset + sum(reach for reach in reaches if reach > 0) + span.dtype.itemsize
        )
    return range(min(ends) // 4 * 4, -(-max(ends) // 4) * 4) if ends else range(0)


def plan_moves(signature: Signature, args: Sequence[Any], slots: int) -> list[Move]:
    spans: dict[int, list[Span]] = {}
    for k in signature.arrays:
        spans.setdefault(args[k].buffer, []).append(args[k])
    extents = {buffer: _extent(views) for buffer, views in spans.items()}
    written = {args[k].buffer for k in signature.written}
    moves, place = [], 0
    by_size = sorted(extents, key=lambda buffer: -max(len(extents[buffer]), _SMALL_BYTES))
    for buffer in by_size[slots - 1 :]:
        moves.append(Move(buffer, extents[buffer], place, buffer in written))
        place += len(extents[buffer])
    return moves


def moved(args: Sequence[Any], moves: Sequence[Move], common: int) -> list[Any]:
    shifts = {move.buffer: move.place - move.extent.start for move in moves}
    return [
        arg._replace(buffer=common, offset=arg.offset + shifts[arg.buffer])
        if isinstance(arg, Span) and arg.buffer in shifts
        else arg
        for arg in args
    ]
