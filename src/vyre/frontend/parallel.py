"""Compile the intrinsics that concern invocations and memory."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from vyre.errors import ArgumentError, Code, CompileError
from vyre.frontend import conversions, indexing, intrinsics
from vyre.frontend.constants import constant_integer
from vyre.frontend.context import Context
from vyre.frontend.values import (
    NONE,
    Array,
    Literal,
    Origin,
    Scalar,
    Static,
    Term,
    Tuple,
    as_dtype,
    describe,
)
from vyre.ir import ops
from vyre.ir.rules import ATOMIC_KINDS, MAX_RANK
from vyre.ir.types import BOOL, I64, U8, U32, U64, ArrayType, ScalarType

_FIRST_AXIS = Literal(0)


def named_type(term: Term) -> ScalarType:
    if type := as_dtype(term):
        return type
    message = f"expected a scalar type, not {describe(term)}"
    raise CompileError(Code.WRONG_TYPE, message, "pass a type such as f32 or x.dtype.")


def _need_workgroup(ctx: Context, name: str, multiple: int = 1) -> None:
    size = ctx.unit.workgroup
    if size is None or size % multiple:
        kind = "a workgroup" if multiple == 1 else f"a workgroup that is a multiple of {multiple}"
        fix = "declare the kernel with, for example, @vy.kernel(workgroup=256)."
        raise CompileError(Code.NEEDS_WORKGROUP, f"vy.{name} needs {kind}", fix)


def _global_id(ctx: Context, axis: Term = _FIRST_AXIS) -> Term:
    number, rank = constant_integer(axis, "an axis"), ctx.unit.grid_rank
    if not 0 <= number < 3:
        raise CompileError(Code.BAD_INDEX, f"a grid has no axis {number}", "use 0, 1 or 2.")
    if number >= rank:
        raise ArgumentError(
            Code.BAD_GRID,
            f"the kernel uses axis {number} of a grid that has {rank}",
            f"launch it with {number + 1} sizes, as in kernel[{', '.join('lmn'[-number - 1 :])}].",
        )
    return Scalar(ctx.emit(ops.GLOBAL_ID, attr=number), Origin.COMPUTED)


def _workgroup_id(code: ops.OpCode, ctx: Context) -> Term:
    _need_workgroup(ctx, code.name)
    return Scalar(ctx.emit(code), Origin.COMPUTED)


def _allocate(code: ops.OpCode, ctx: Context, dtype: Term, shape: Term) -> Term:
    if code is ops.SHARED:
        _need_workgroup(ctx, code.name)
    element = named_type(dtype)
    items = shape.items if isinstance(shape, Tuple) else (shape,)
    sizes = tuple(constant_integer(size, "the size of an array") for size in items)
    if not sizes or min(sizes) < 1:
        message = "the size of an array must be positive"
        raise CompileError(Code.BAD_CALL, message, "give it at least one element.")
    if len(sizes) > MAX_RANK:
        message = f"an array cannot have more than {MAX_RANK} axes"
        raise CompileError(Code.BAD_CALL, message, "join some of them.")
    type = ArrayType(element, sizes, "shared" if code is ops.SHARED else "local")
    is_named = isinstance(dtype, Static) and isinstance(dtype.object, ScalarType)
    elements = Origin.NAMED if is_named else Origin.WIDE
    return Array(ctx.emit(code, type=type), "inout", ctx.depth, elements)


def _barrier(ctx: Context) -> Term:
    _need_workgroup(ctx, "barrier")
    ctx.do(ops.BARRIER)
    return NONE


def _reduce(code: ops.OpCode, ctx: Context, x: Term) -> Term:
    _need_workgroup(ctx, code.name, ops.SUBGROUP_SIZE)
    scalar = conversions.typed(ctx, x)
    kind = conversions.common_kind([scalar], "combine")
    if code is ops.SUBGROUP_SUM and (kind := conversions.numeric(kind)).is_exact:
        type = U64 if scalar.type is U64 else I64
        return kind.of(ctx.checked(code, type, ctx.cast(scalar.value, type)))
    return kind.of(ctx.emit(code, scalar.value))


def _ballot(ctx: Context, condition: Term) -> Term:
    _need_workgroup(ctx, "subgroup_ballot", ops.SUBGROUP_SIZE)
    vote = conversions.convert(ctx, conversions.truth(ctx, condition), BOOL)
    return Scalar(ctx.emit(ops.SUBGROUP_BALLOT, vote))


def _shuffle(ctx: Context, x: Term, lane: Term) -> Term:
    _need_workgroup(ctx, "subgroup_shuffle", ops.SUBGROUP_SIZE)
    source = ctx.cast(conversions.integer(ctx, lane, "a lane"), U32)
    scalar = conversions.typed(ctx, x)
    return Scalar(ctx.emit(ops.SUBGROUP_SHUFFLE, scalar.value, source), scalar.origin)


def _compress(ctx: Context, x: Term, keep: Term) -> Term:
    _need_workgroup(ctx, "subgroup_compress", ops.SUBGROUP_SIZE)
    is_kept = conversions.convert(ctx, conversions.truth(ctx, keep), BOOL)
    scalar = conversions.typed(ctx, x)
    return Scalar(ctx.emit(ops.SUBGROUP_COMPRESS, scalar.value, is_kept), scalar.origin)


def _prefetch(ctx: Context, array: Term, index: Term) -> Term:
    source = indexing.accessible(array)
    ctx.do(ops.PREFETCH, source, *indexing.indices(ctx, source, index))
    return NONE


def _atomic(kind: str, ctx: Context, array: Term, index: Term, value: Term) -> Term:
    target = indexing.accessible(array, read=True, write=True)
    type = target.array.element
    if type.kind not in ATOMIC_KINDS[kind]:
        message = f"vy.atomic_{kind} cannot update an array of {type}"
        raise CompileError(Code.WRONG_TYPE, message, "use an array of integers.")
    operands = *indexing.indices(ctx, target, index), indexing.element(ctx, target, value)
    return indexing.loaded(array, ctx.emit(ops.ATOMIC, target, *operands, attr=kind))


def _compare_and_swap(ctx: Context, array: Term, index: Term, expected: Term, new: Term) -> Term:
    target = indexing.accessible(array, read=True, write=True)
    values = [indexing.element(ctx, target, term) for term in (expected, new)]
    old = ctx.emit(ops.ATOMIC_CAS, target, *indexing.indices(ctx, target, index), *values)
    return indexing.loaded(array, old)


def _unpack(ctx: Context, dtype: Term, data: Term, offset: Term) -> Term:
    type, source = named_type(dtype), indexing.accessible(data, read=True)
    if source.array.element is not U8 or source.array.rank != 1 or type is BOOL:
        message = "vy.unpack reads a number from a u8 array of one axis"
        raise CompileError(Code.WRONG_TYPE, message, "pass bytes, declared as In[u8].")
    return Scalar(ctx.emit(ops.UNPACK, source, *indexing.indices(ctx, source, offset), type=type))


LOWERINGS: dict[object, Callable[..., Term]] = {
    intrinsics.global_id: _global_id,
    intrinsics.local_id: partial(_workgroup_id, ops.LOCAL_ID),
    intrinsics.group_id: partial(_workgroup_id, ops.GROUP_ID),
    intrinsics.shared: partial(_allocate, ops.SHARED),
    intrinsics.local: partial(_allocate, ops.LOCAL),
    intrinsics.barrier: _barrier,
    intrinsics.subgroup_sum: partial(_reduce, ops.SUBGROUP_SUM),
    intrinsics.subgroup_min: partial(_reduce, ops.SUBGROUP_MIN),
    intrinsics.subgroup_max: partial(_reduce, ops.SUBGROUP_MAX),
    intrinsics.subgroup_ballot: _ballot,
    intrinsics.subgroup_shuffle: _shuffle,
    intrinsics.subgroup_compress: _compress,
    intrinsics.prefetch: _prefetch,
    intrinsics.atomic_cas: _compare_and_swap,
    intrinsics.unpack: _unpack,
    **{getattr(intrinsics, f"atomic_{kind}"): partial(_atomic, kind) for kind in ATOMIC_KINDS},
}
