"""Emit a loop in which each lane walks its own row, with no gather or scatter.

A block of each row is transposed into a tile on the stack, where a column is one vector. The body
runs for each column in turn, so every invocation keeps its own order. What it has stored is then
transposed back.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

from vyre.analysis.induction import Induction
from vyre.devices.cpu import llvm
from vyre.devices.cpu.lanes import Reg
from vyre.devices.cpu.llvm import Code
from vyre.devices.cpu.walks import Tile, Tiling
from vyre.ir import ops
from vyre.ir.nodes import Op
from vyre.ir.types import I32, I64

if TYPE_CHECKING:
    from vyre.devices.cpu.control import Control

_COLUMNS = 32
# Shuffles are cheap only within so many bytes of a vector.
_PIECE = 16
# Rows that are a power of two apart share a set of the cache, which holds about this many lines.
_ROWS_AT_ONCE = 8
_AHEAD = 256  # Bytes. A processor fetches ahead in only a few rows by itself.
_MAX_GANG_BYTES = 64 << 10


class _Buffer:
    """The memory of one tile. It is made where the loop's index has its first value."""

    def __init__(self, gang: Control, tile: Tile, loop: Induction) -> None:
        self.gang, self.tile, access = gang, tile, tile.leftmost
        for op in loop.computing(access.indices):
            gang.straight(op)
        self.origins = gang.lane_pointers(gang.view(access.args[0]), gang.get_all(access.indices))
        self.size = access.args[0].array.element.size
        self.halo = max(tile.offsets.values())
        self.columns = gang.private_space((_COLUMNS + self.halo) * self.size * gang.width)
        self.rows = gang.private_space(8 * gang.width)

    def column(self, start: str, number: str | int) -> str:
        return self.gang.code.offset(start, number, f"[{self.size * self.gang.width} x i8]")

    def find_rows(self, start: str) -> None:
        """Note where a block begins in each lane's row. Idle lanes get a spare row."""
        gang, type = self.gang, llvm.vector(self.gang.width, "ptr")
        rows = gang.code(f"getelementptr [{self.size} x i8], {type} {self.origins}, i64 {start}")
        if gang.mask:
            spare = gang.splat("ptr", gang.private_space((_COLUMNS + self.halo) * self.size))
            running = f"{gang.bits_type} {gang.to_bits(gang.mask)}"
            rows = gang.code(f"select {running}, {type} {rows}, {type} {spare}")
        gang.code.do(f"store {type} {rows}, ptr {self.rows}, align 8")

    def transpose(self, inward: bool, first: int, count: str) -> None:
        gang, shared = self.gang, self.gang.shared
        name = f"{'read' if inward else 'write'}_{gang.width}_rows_of_{self.size}"
        name += "_backward" * (self.tile.direction < 0)
        if not any(f"@{name}(" in function.partition("\n")[0] for function in shared.functions):
            code = _transposer(
                gang.code.sibling(), gang.width, self.size, inward, self.tile.direction
            )
            params = "ptr %tile, ptr %rows, i64 %first, i64 %count"
            header = f"define internal void @{name}({params})"
            shared.functions.append(code.definition(f"{header} noinline {gang.target.attributes}"))
        numbers = f"i64 {first}, i64 {count}"
        gang.code.do(f"call void @{name}(ptr {self.columns}, ptr {self.rows}, {numbers})")


def tiled_loop(gang: Control, op: Op, tiling: Tiling, fuel: int) -> None:
    code, loop = gang.code, tiling.loop
    gang.define(loop.index, gang.get(op.args[0]))
    buffers = [_Buffer(gang, tile, loop) for tile in tiling.tiles]
    first, end = (gang.cast(gang.get(bound), I64).text for bound in op.args[:2])
    onward = "add" if loop.step > 0 else "sub"
    trips = code(f"sub i64 {end}, {first}" if loop.step > 0 else f"sub i64 {first}, {end}")
    block, head, tail, done = map(code.label, ("block", "column", "blocked", "left"))
    inside = [inner for inner in loop.inside if not any(inner in b.tile.offsets for b in buffers)]
    changing = {*op.body.params, *(result for inner in loop.inside for result in inner.results)}
    begun = dict(gang.begun)
    gang.begin_addresses(inside, loop.index, changing)
    skipped = gang.edge(op.initial, op.results)
    entry = [Reg(I64, first), Reg(I64, trips), *gang.edge(op.initial, op.carried)[0]], code.block
    code.branch(code(f"icmp sgt i64 {trips}, 0"), block, done)

    code.start(block)
    (start, left, *carried), outer = gang.phis([entry])
    count = gang.apply(ops.MIN, left, gang.constant(I64, _COLUMNS)).text
    gang.burn(code(f"mul i64 {count}, {fuel}"))
    last, behind = code(f"sub i64 {count}, 1"), code(f"sub i64 {trips}, {left.text}")
    back = code(f"sub i64 0, {behind}")
    for buffer in buffers:
        buffer.find_rows(behind if buffer.tile.direction > 0 else code(f"sub i64 {back}, {last}"))
        if buffer.tile.is_read:
            buffer.transpose(True, 0, code(f"add i64 {count}, {buffer.halo}"))

    (step, *carried), inner_phis = gang.phis([([Reg(I64, "0"), *carried], code.enter(head))])
    position = code(f"{onward} i64 {start.text}, {step.text}")
    index = gang.convert("trunc", Reg(I64, position), I32)
    gang.define_all(op.body.params, [index, *carried])
    gang.wide[index.text] = position
    places: dict[Op, str] = {}
    for buffer in buffers:
        number = step.text if buffer.tile.direction > 0 else code(f"sub i64 {last}, {step.text}")
        column = buffer.column(buffer.columns, number)
        places |= {access: buffer.column(column, k) for access, k in buffer.tile.offsets.items()}
    for inner in op.body.ops:
        if inner not in places:
            gang.operation(inner)
            continue
        gang.shared.accesses.append((inner, "transposed"))
        if inner.code is ops.LOAD:
            gang.define(inner.result, gang.load(inner.result.scalar, places[inner], True))
        else:
            gang.store(gang.vector(gang.get(inner.stored[0])), places[inner])
    del gang.wide[index.text]
    gang.begun = begun
    following, carried = (
        code(f"add i64 {step.text}, 1"),
        [*gang.edge(op.body.yields, op.carried)[0]],
    )
    for phi, reg in zip(inner_phis, [Reg(I64, following), *carried], strict=True):
        phi.add(reg.text, code.block)
    code.branch(code(f"icmp slt i64 {following}, {count}"), head, tail)

    code.start(tail)
    for buffer in buffers:
        for offset in buffer.tile.stored:
            buffer.transpose(False, offset, count)
    rest, ran = code(f"sub i64 {left.text}, {count}"), gang.edge(op.body.yields, op.results)
    state = [code(f"{onward} i64 {start.text}, {count}"), rest, *(reg.text for reg in carried)]
    for phi, text in zip(outer, state, strict=True):
        phi.add(text, code.block)
    code.branch(code(f"icmp sgt i64 {rest}, 0"), block, done)
    code.start(done)
    gang.define_all(op.results, gang.phis([skipped, ran])[0])


def _transposer(code: Code, width: int, size: int, inward: bool, direction: int) -> Code:
    """Copy `%count` columns from `%first` on, between the `%rows` and the `%tile`."""
    side, element = min(_PIECE // size, width), f"i{8 * size}"
    height = min(width, max(side, _ROWS_AT_ONCE))
    pair, across = min(height, 2 * side), max(side, min(2 * side, _ROWS_AT_ONCE))
    end, done = code("add i64 %first, %count"), code.label("done")
    squares, singles = code.label("squares"), code.label("singles")
    code.branch(code(f"icmp sge i64 %count, {across}"), squares, singles)

    def in_tile(column: str, lane: str) -> str:
        start = code.offset("%tile", column, f"[{width} x {element}]")
        return code.offset(start, lane, element)

    code.start(squares)
    last = code(f"sub i64 {end}, {across}")
    with code.counting("0", str(width), height) as top:
        table = code.offset("%rows", top, "ptr")
        rows = [code(f"load ptr, ptr {code.offset(table, 8 * k)}") for k in range(height)]
        ahead = _distance_ahead(code, rows, width, direction)
        for row in rows:
            for offset in range(0, _COLUMNS * size, 64):
                code.prefetch(code.offset(code.offset(row, ahead), direction * offset))
        with code.counting("%first", end, across) as due:
            # The last square overlaps the one before.
            column = code.call("i64", "llvm.smin.i64", ("i64", due), ("i64", last))
            if direction < 0:  # A processor fetches ahead only if the addresses go one way.
                column = code(f"sub i64 {code(f'add i64 %first, {last}')}, {column}")
            corner = in_tile(column, top)
            for lane, k in product(range(0, height, pair), range(0, across, side)):
                starts = (code.offset(row, column, element) for row in rows[lane : lane + pair])
                pieces = [code.offset(start, k * size) for start in starts]
                columns = [
                    code.offset(corner, (c * width + lane) * size) for c in range(k, k + side)
                ]
                _copy_squares(code, element, pieces, columns, inward)
    code.jump(done)

    code.start(singles)
    with code.counting("%first", end, 1) as column:
        type, place = llvm.vector(width, element), in_tile(column, "")
        vector = code(f"load {type}, ptr {place}, align 1")
        for lane in range(width):
            pointer = code.offset(
                code(f"load ptr, ptr {code.offset('%rows', 8 * lane)}"), column, element
            )
            if inward:
                value = code(f"load {element}, ptr {pointer}, align 1")
                vector = code(f"insertelement {type} {vector}, {element} {value}, i64 {lane}")
            else:
                value = code(f"extractelement {type} {vector}, i64 {lane}")
                code.do(f"store {element} {value}, ptr {pointer}, align 1")
        if inward:
            code.do(f"store {type} {vector}, ptr {place}, align 1")
    code.enter(done)
    code.do("ret void")
    return code


def _distance_ahead(code: Code, rows: Sequence[str], width: int, direction: int) -> str:
    """To the next gang's rows if they would stay in the cache until then, or else along these."""
    first, second = (code(f"ptrtoint ptr {row} to i64") for row in rows[:2])
    gap = code(f"mul i64 {code(f'sub i64 {second}, {first}')}, {width}")
    is_near = code(f"icmp ule i64 {gap}, {_MAX_GANG_BYTES}")
    return code(f"select i1 {is_near}, i64 {gap}, i64 {direction * _AHEAD}")


def _copy_squares(
    code: Code, element: str, pieces: Sequence[str], columns: Sequence[str], inward: bool
) -> None:
    """One square, or two that lie in the halves of the same vectors."""
    side, height = len(columns), len(pieces)
    piece, whole = llvm.vector(side, element), llvm.vector(height, element)
    if inward:
        loaded = [code(f"load {piece}, ptr {pointer}, align 1") for pointer in pieces]
        pairs = zip(loaded, loaded[side:], strict=False)
        vectors = [code.shuffle(piece, a, range(height), b) for a, b in pairs] or loaded
    else:
        vectors = [code(f"load {whole}, ptr {pointer}, align 1") for pointer in columns]
    # Interleaving the first half of the vectors with the second, log2(side) times, transposes.
    half = side // 2
    low = [k - k % side + k % side // 2 + k % 2 * height for k in range(height)]
    orders = low, [k + half for k in low]
    for _ in range(side.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [code.shuffle(whole, a, order, b) for a, b in pairs for order in orders]
    for k, pointer in enumerate(columns if inward else pieces):
        value, type = vectors[k % side], whole if inward else piece
        if not inward:
            value = code.shuffle(whole, value, range(k - k % side, k - k % side + side))
        code.do(f"store {type} {value}, ptr {pointer}, align 1")
