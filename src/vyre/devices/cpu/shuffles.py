"""Move values between the lanes of a gang that is one subgroup."""

from __future__ import annotations

import numpy as np

from vyre.devices.cpu import llvm
from vyre.devices.cpu.lanes import Lanes, Reg
from vyre.ir import evaluate, ops
from vyre.ir.nodes import Const, Kernel, Value
from vyre.ir.ops import SUBGROUP_SIZE

_WORDS = 8  # In a vector of AVX2.


def known_lanes(kernel: Kernel) -> dict[Value, evaluate.Lanes]:
    """The integers and bools that follow from the local id, and are alike in every subgroup."""
    size = kernel.workgroup or 1
    found: dict[Value, evaluate.Lanes] = {}
    for op in kernel.body.walk():
        if op.code is ops.LOCAL_ID:
            found[op.result] = np.arange(size, dtype=np.int32)
        elif op.code.meaning and all(x in found or isinstance(x, Const) for x in op.args):
            if not any(x.scalar.is_float for x in (op.result, *op.args)):
                args = [
                    np.full(size, x.value, x.scalar.dtype) if isinstance(x, Const) else found[x]
                    for x in op.args
                ]
                with np.errstate(all="ignore"):
                    found[op.result] = op.code.evaluate(op.result.scalar, *args)
    rows = {value: lanes.reshape(-1, SUBGROUP_SIZE) for value, lanes in found.items()}
    return {value: each[0] for value, each in rows.items() if (each == each[0]).all()}


def compress(lanes: Lanes, value: Reg, is_kept: Reg) -> Reg:
    """Each part of the vector is packed, and stored where the kept lanes before it end."""
    code, target, size = lanes.code, lanes.target, value.type.size
    whole, element = lanes.memory_type(value.type, True), lanes.memory_type(value.type, False)
    stored, kept = lanes.to_memory(value), lanes.word(is_kept)
    count = min(_WORDS, 4 * _WORDS // size) if target.has("avx2") else 1
    # LLVM's own way to compress more than a register faults, with an aligned store at any address.
    if is_native := target.has_mask_registers and (size >= 4 or target.has("avx512vbmi2")):
        count = min(SUBGROUP_SIZE, target.vector_bytes // size)
        if count == SUBGROUP_SIZE:
            return lanes.from_memory(
                value.type, _compressed(code, whole, stored, kept, count), True
            )
    buffer = place = code.alloca(f"[2 x {whole}]", 64)
    type = llvm.vector(count, element)
    for first in range(0, SUBGROUP_SIZE, count):
        part = code.shuffle(whole, stored, range(first, first + count))
        bits = code(f"and i64 {code(f'lshr i64 {kept}, {first}')}, {(1 << count) - 1}")
        if is_native:
            part = _compressed(code, type, part, bits, count)
        elif count > 1:
            part = _packed(code, type, part, size, bits)
        code.do(f"store {type} {part}, ptr {place}, align 1")
        place = code.offset(place, code.call("i64", "llvm.ctpop.i64", ("i64", bits)), element)
    code.do(f"store {whole} zeroinitializer, ptr {place}, align 1")
    return lanes.load(value.type, buffer, True)


def _compressed(code: llvm.Code, type: str, part: str, bits: str, count: int) -> str:
    flags = llvm.vector(count, "i1")
    mask = code(f"bitcast i{count} {code(f'trunc i64 {bits} to i{count}')} to {flags}")
    name = f"llvm.experimental.vector.compress.{llvm.mangled(type)}"
    return code.call(type, name, (type, part), (flags, mask), (type, "zeroinitializer"))


def _packed(code: llvm.Code, type: str, part: str, size: int, bits: str) -> str:
    """AVX2 permutes words, in an order that a table has for each set of `bits`."""
    spread, words = max(size // 4, 1), llvm.vector(_WORDS, "i32")
    table, sets = f"@orders{spread}", 1 << _WORDS // spread
    if table not in code.declarations:
        rows = (sorted(range(_WORDS), key=lambda k: ~n >> k // spread & 1) for n in range(sets))
        entries = ", ".join(f"i64 {int.from_bytes(bytes(row), 'little')}" for row in rows)
        code.declarations[table] = f"{table} = private constant [{sets} x i64] [{entries}]"
    row = code(f"load <{_WORDS} x i8>, ptr {code.offset(table, bits, 'i64')}, align 8")
    order = code(f"zext <{_WORDS} x i8> {row} to {words}")
    widen, narrow = ("zext", "trunc") if size < 4 else ("bitcast", "bitcast")
    wide = code(f"{widen} {type} {part} to {words}")
    moved = code.call(words, "llvm.x86.avx2.permd", (words, wide), (words, order))
    return code(f"{narrow} {words} {moved} to {type}")
