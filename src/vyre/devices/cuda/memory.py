"""Where arrays live in CUDA C, and the expressions that load, store and update their elements."""

from __future__ import annotations

import math
from collections.abc import Sequence

from vyre.analysis.effects import written_arrays
from vyre.analysis.ranges import Interval
from vyre.devices.clike.emitter import Emitter, Operand
from vyre.devices.cuda.arithmetic import compute
from vyre.devices.cuda.joining import JOINED
from vyre.devices.cuda.widening import WIDE, WIDEST
from vyre.ir import ops
from vyre.ir.nodes import Const, Kernel, Op, Value
from vyre.ir.types import BOOL, F32, U8, ArrayType, ScalarType

_NATIVE_ATOMICS = {
    "add": "atomicAdd",
    "min": "atomicMin",
    "max": "atomicMax",
    "and": "atomicAnd",
    "or": "atomicOr",
    "xor": "atomicXor",
    "exchange": "atomicExch",
}


class Memory:
    """The rows of the `dense` arguments have no gaps."""

    def __init__(self, kernel: Kernel, dense: set[Value]) -> None:
        self._kernel = kernel
        self._written = written_arrays(kernel.body.walk())
        self._names = {
            param: f"arg{k}"
            for k, param in enumerate(kernel.params)
            if isinstance(param.type, ArrayType)
        }
        self._dense = dense

    def declare_arguments(self, out: Emitter) -> None:
        # `restrict` would let an access move over the barrier or atomic that orders it.
        is_private = not self._kernel.uses(ops.BARRIER, ops.ATOMIC, ops.ATOMIC_CAS)
        for array, name in self._names.items():
            pointer = f"{_stored_as(array.array.element)} *"
            out.line(f"{pointer}{'__restrict__ ' * is_private}{name} = ({pointer})p.{name};")

    def declare_shared(self, out: Emitter) -> None:
        """Every shared array, in one structure that the whole block zeroes as it starts."""
        arrays = [op.result for op in self._kernel.body.walk() if op.code is ops.SHARED]
        if not arrays:
            return
        members = []
        # Alignment lets the compiler join neighbouring accesses. In this order it needs no padding.
        alignments = {array: math.gcd(array.array.nbytes, WIDEST) for array in arrays}
        for array in sorted(arrays, key=lambda array: -alignments[array]):
            name = out.fresh()
            self._names[array] = f"shared.{name}"
            members.append(f"alignas({alignments[array]}) {_declarator(array, name)};")
        out.line(f"struct alignas({WIDEST}) Shared {{ {' '.join(members)} }};")
        out.line("__shared__ Shared shared;")
        threads = self._kernel.workgroup
        count = f"sizeof(Shared) / {WIDEST}"
        with out.block(f"for (u32 k = threadIdx.x; k < {count}; k += {threads})"):
            out.line(f"((Wide<u32, {WIDEST // 4}> *)&shared)[k] = {{}};")
        out.line("__syncthreads();")

    def declare_local(self, out: Emitter, array: Value) -> None:
        self._names[array] = name = out.fresh()
        out.line(f"{_declarator(array, name)} = {{}};")

    def size(self, array: Value, axis: int) -> str:
        return str(array.array.shape[axis] or f"p.{self._names[array]}_size{axis}")

    def is_aligned(self, array: Value, lanes: int) -> str:
        """Whether each row of an argument starts at a multiple of `lanes` elements."""
        name, type = self._names[array], array.array
        words = [f"p.{name}", *(f"p.{name}_stride{axis}" for axis in range(type.rank - 1))]
        return f"({' | '.join(words)}) % {lanes * type.element.size} == 0"

    def access(self, out: Emitter, op: Op) -> None:
        array, type = op.args[0], op.args[0].array.element
        cell = self._address(out, array, op.indices)
        values = [out[value] for value in op.stored]
        if op.attr in (WIDE, JOINED):
            _wide_access(out, op, cell, values)
            return
        if op.code is ops.UNPACK:
            bits = op.result.scalar.unsigned
            word = out.temporary(bits, f"unpack<{bits}>({cell})")
            out.define(op.result, compute(ops.BITCAST, op.result.scalar, [word], True))
            return
        if op.code is ops.STORE:
            out.line(f"*({cell}) = {values[0]};")
            return
        if op.code is ops.LOAD:
            is_constant = array.array.is_argument and array not in self._written
            text = f"__ldg({cell})" if is_constant else f"*({cell})"
        elif array.array.space == "local":
            # No other thread can see it, and the hardware has no atomics for it.
            old = out.temporary(type, f"*({cell})")
            out.line(f"*({cell}) = {_updated(op, old, values)};")
            text = old.text
        else:
            text = _atomic(op, cell, values)
        out.define(op.result, f"{text} != 0" if type is BOOL else text)

    def _address(self, out: Emitter, array: Value, indices: Sequence[Value]) -> str:
        """The indices have been checked, so they fit 31 bits whatever their type."""
        name, type = self._names[array], array.array
        if not type.is_argument:
            flat = _index(out, indices[0])
            for later, size in zip(indices[1:], type.shape[1:], strict=True):
                flat = f"({flat} * {size} + {_index(out, later)})"
            return f"{name} + {flat}"
        last = f" + {_index(out, indices[-1])}" if array in self._dense else ""
        narrow = [f"(u32){out[index]}" for index in indices[: -1 if last else None]]
        if not narrow:
            return name + last
        offset = " + ".join(f"{index} * p.{name}_stride{k}" for k, index in enumerate(narrow))
        return f"({_stored_as(type.element)} *)((char *){name} + ({offset})){last}"


def _index(out: Emitter, index: Value) -> str:
    """A checked index with its constant term last, where it becomes part of the load or store.

    That sum is in 64 bits. The narrow one cannot have wrapped, as it would then be negative.
    """
    terms, offset, pending = [], 0, [index]
    for term in pending:
        if isinstance(term, Const):
            offset += term.value
        elif (total := term.made_by(ops.ADD)) and term.scalar.bits >= 32 and len(pending) < 8:
            pending += total.args
        else:
            terms.append(f"(u32){out[term]}")
    if not (terms and 0 < offset < 1 << 20):
        return f"(i64)(i32){out[index]}"
    return f"((i64)(i32)({' + '.join(terms)}) + {offset})"


def _wide_access(out: Emitter, op: Op, cell: str, values: Sequence[Operand]) -> None:
    type = op.args[0].array.element
    wide = f"Wide<{_stored_as(type)}, {len(op.results or values)}>"
    if op.code is ops.STORE:
        out.line(f"const {wide} {(name := out.fresh())} = {{{{{', '.join(map(str, values))}}}}};")
        out.line(f"*({wide} *)({cell}) = {name};")
        return
    loaded = f"load_run<{wide}>({cell})" if op.attr == JOINED else f"*({wide} *)({cell})"
    out.line(f"{wide} {(name := out.fresh())}; {name} = {loaded};")
    for k, result in enumerate(op.results):
        out.define(result, f"{name}.at[{k}]{' != 0' * (type is BOOL)}")


def _stored_as(type: ScalarType) -> ScalarType:
    """A bool in memory may be any byte, and C's may not."""
    return U8 if type is BOOL else type


def _declarator(array: Value, name: str) -> str:
    count = math.prod(size or 0 for size in array.array.shape)
    return f"{_stored_as(array.array.element)} {name}[{count}]"


def _updated(op: Op, old: Operand, values: Sequence[Operand]) -> str:
    if op.code is ops.ATOMIC_CAS:
        if old.type.is_float:
            return f"as_bits({old}) == as_bits({values[0]}) ? {values[1]} : {old}"
        return f"{old} == {values[0]} ? {values[1]} : {old}"
    if op.attr == "exchange":
        return values[0].text
    return compute(ops.OPCODES[op.attr], old.type, (old, values[0]), False)


def _atomic(op: Op, cell: str, values: Sequence[Operand]) -> str:
    type, value = op.result.scalar, values[0]
    if op.code is ops.ATOMIC_CAS and type is not BOOL:
        return f"swap_if({cell}, {value}, {values[1]})"
    if type.is_integer and op.attr in ("add", "or", "xor") and value.range == (0, 0):
        return f"PEEK({type}, {cell})"
    if type.is_integer and type.bits >= 32:
        # Only a comparison needs the sign, and the others lack a signed form of 64 bits.
        word = type if op.attr in ("min", "max") else type.unsigned
        return f"({type}){_NATIVE_ATOMICS[op.attr]}(({word} *)({cell}), ({word}){value})"
    if type.is_float and op.attr == "exchange":
        return f"as_float(atomicExch(({type.unsigned} *)({cell}), as_bits({value})))"
    if type.is_float and op.attr == "add":
        return f"{'add_f32' if type is F32 else 'atomicAdd'}({cell}, {value})"
    old = Operand("(old != 0)" if type is BOOL else "old", type, Interval(type.min, type.max))
    raw = _stored_as(type)
    return f"update({cell}, [=]({raw} old) -> {raw} {{ return {_updated(op, old, values)}; }})"
