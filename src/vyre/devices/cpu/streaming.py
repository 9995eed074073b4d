"""Write a large output past the caches, which saves reading each line before it is overwritten."""

from __future__ import annotations

from collections.abc import Sequence

from vyre.devices.cpu.lanes import Lanes, Reg
from vyre.devices.cpu.llvm import Code
from vyre.ir.nodes import Value

# A smaller output may still be in the last cache when the next kernel wants it.
_MIN_BYTES = 16 << 20
_MIN_ROW_BYTES = 2048
LINE = 64
_ALIGNMENT = 16
# A kernel with such an output waits for its inputs too, so they are asked for this far ahead.
_AHEAD = 768


def prefetch(code: Code, source: str, length: int) -> None:
    """For a loop that has just read so many bytes at `source`, and goes on from there."""
    for offset in range(_AHEAD, _AHEAD + length, LINE):
        code.prefetch(code.offset(source, offset))


def bulk_of(code: Code, grid: Sequence[str]) -> str:
    """The number of cells, or less if the rows are short, so that a loop needs only one test."""
    total = code(f"mul i64 {code(f'mul i64 {grid[0]}, {grid[1]}')}, {grid[2]}")
    scaled = code(f"mul i64 {grid[2]}, {_MIN_BYTES // _MIN_ROW_BYTES}")
    return code.call("i64", "llvm.smin.i64", ("i64", total), ("i64", scaled))


class Streams:
    """The streaming stores of one kernel function, whose grid has the `bulk` of `bulk_of`.

    Such a store must be aligned. If the first one is not, it cuts the current span short by
    zeroing `stop`, and sets `edge_lanes` so that the next gang ends where the alignment is right.
    """

    def __init__(self, bulk: str, stop: str, edge_lanes: str) -> None:
        self.bulk = bulk
        self.stop = stop
        self.edge_lanes = edge_lanes
        self.used = False
        # For each row that every gang has read from so far: an address, and the gang's bytes.
        self.sources: dict[tuple[Value, ...], tuple[str, int]] = {}

    def store(self, lanes: Lanes, value: Reg, pointer: str) -> None:
        code, size = lanes.code, value.type.size
        large, stream, plain = code.label("large"), code.label("stream"), code.label("plain")
        skewed, done = code.label("skewed"), code.label("written")
        type, stored = lanes.memory_type(value.type, True), lanes.to_memory(value)
        code.branch(code(f"icmp sge i64 {self.bulk}, {_MIN_BYTES // size}"), large, plain)
        code.start(large)
        negated = code(f"sub i64 0, {code(f'ptrtoint ptr {pointer} to i64')}")
        # Lines are best written whole, but a span can be cut to suit only one array.
        alignment = _ALIGNMENT if self.used else min(size * lanes.width, LINE)
        gap = code(f"and i64 {negated}, {alignment - 1}")
        code.branch(code(f"icmp eq i64 {gap}, 0"), stream, plain if self.used else skewed)
        code.start(stream)
        code.do(f"store {type} {stored}, ptr {pointer}, align {alignment}, !nontemporal !{{i32 1}}")
        for source, length in self.sources.values():
            prefetch(code, source, length)
        self.sources = {}
        code.jump(done)
        if not self.used:
            # No number of lanes helps an array whose elements are not aligned themselves.
            cut = code.label("cut")
            code.start(skewed)
            code.branch(code(f"icmp eq i64 {code(f'and i64 {gap}, {size - 1}')}, 0"), cut, plain)
            code.start(cut)
            code.do(f"store i64 0, ptr {self.stop}")
            code.do(f"store i64 {code(f'udiv i64 {gap}, {size}')}, ptr {self.edge_lanes}")
            code.jump(plain)
        code.start(plain)
        code.do(f"store {type} {stored}, ptr {pointer}, align 1")
        code.enter(done)
        self.used = True
