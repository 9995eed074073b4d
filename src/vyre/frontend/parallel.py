"""Compile the intrinsics that concern invocations and memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from vyre.errors import ArgumentError, Code, CompileError
from vyre.frontend import conversions, intrinsics, lifting, stores, views
from vyre.frontend.annotations import NumberSpec
from vyre.frontend.constants import constant_integer
from vyre.frontend.context import Context
from vyre.frontend.layouts import (
    ComplexType,
    HalfType,
    Layout,
    SmallType,
    StructType,
    element_type,
    is_struct,
)
from vyre.frontend.values import (
    NONE,
    Array,
    Complex,
    Literal,
    Origin,
    Scalar,
    Static,
    Term,
    Tuple,
    arrays,
    as_dtype,
    describe,
    type_named,
)
from vyre.ir import ops
from vyre.ir.nodes import Value
from vyre.ir.rules import ATOMIC_KINDS, MAX_RANK
from vyre.ir.types import BOOL, F32, F64, I64, U8, U32, U64, ArrayType, ScalarType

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
    name = dtype.object if isinstance(dtype, Static) else None
    element = element_type(name) if is_struct(name) or isinstance(name, SmallType) else None
    element = element or type_named(dtype)
    items = shape.items if isinstance(shape, Tuple) else (shape,)
    sizes = tuple(constant_integer(size, "the size of an array") for size in items)
    if not sizes or min(sizes) < 1:
        message = "the size of an array must be positive"
        raise CompileError(Code.BAD_CALL, message, "give it at least one element.")
    if len(sizes) > MAX_RANK:
        message = f"an array cannot have more than {MAX_RANK} axes"
        raise CompileError(Code.BAD_CALL, message, "join some of them.")
    bases = []
    for scalar, whole, origin in _columns(element, sizes):
        type = ArrayType(scalar, whole, "shared" if code is ops.SHARED else "local")
        bases.append(Array(ctx.emit(code, type=type), "inout", ctx.depth, origin))
    return views.settled(ctx, views.viewing(bases, [NONE] * len(sizes), _held(element)))


def _held(element: Layout | None) -> Layout:
    """As a dtype, each of Python's types has 64 bits."""
    match element:
        case SmallType():
            number = _held(element.element or NumberSpec(float))
            assert isinstance(number, ScalarType | HalfType | ComplexType)
            return SmallType(element.shape, number)
        case StructType():
            return StructType(element.named, tuple(map(_held, element.fields)))
        case NumberSpec():
            return F64 if element.kind is float else I64
        case None:
            message = "each field of a new array's elements needs a type"
            raise CompileError(Code.BAD_ANNOTATION, message, "annotate it, as in mass: f32.")
    return element


def _columns(
    element: Layout | None, sizes: tuple[int, ...]
) -> Iterator[tuple[ScalarType, tuple[int, ...], Origin]]:
    """The arrays of the IR that make an array of these."""
    match element:
        case SmallType():
            yield from _columns(element.element or NumberSpec(float), sizes + element.shape)
        case StructType():
            yield from (column for field in element.fields for column in _columns(field, sizes))
        case ComplexType():
            yield from [*_columns(element.part, sizes)] * 2
        case HalfType():
            yield F32, sizes, Origin.NAMED
        case _:
            held = _held(element)
            assert isinstance(held, ScalarType)
            yield held, sizes, Origin.NAMED if held is element else Origin.WIDE


def _barrier(ctx: Context) -> Term:
    _need_workgroup(ctx, "barrier")
    ctx.do(ops.BARRIER)
    return NONE


def _by_parts(ctx: Context, x: Term, function: Callable[[Term], Term], is_exact: bool) -> Term:
    """Each real number of `x` goes through the subgroup by itself."""
    return lifting.lift(
        ctx, lambda _, x: function(x), [x], lambda _, z: z.holding(map(function, z.items)), is_exact
    )


def _reduce(code: ops.OpCode, ctx: Context, x: Term) -> Term:
    _need_workgroup(ctx, code.name, ops.SUBGROUP_SIZE)
    is_sum = code is ops.SUBGROUP_SUM
    if lifting.is_lifted(x) and (is_sum or not isinstance(lifting.numbers_of(x)[0], Complex)):
        return _by_parts(ctx, x, partial(_reduce, code, ctx), is_exact=not is_sum)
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
    if lifting.is_lifted(x):
        return _by_parts(ctx, x, lambda part: _shuffle(ctx, part, lane), is_exact=True)
    source = ctx.cast(conversions.integer(ctx, lane, "a lane"), U32)
    scalar = conversions.typed(ctx, x)
    return Scalar(ctx.emit(ops.SUBGROUP_SHUFFLE, scalar.value, source), scalar.origin)


def _compress(ctx: Context, x: Term, keep: Term) -> Term:
    _need_workgroup(ctx, "subgroup_compress", ops.SUBGROUP_SIZE)
    if lifting.is_lifted(x):
        return _by_parts(ctx, x, lambda part: _compress(ctx, part, keep), is_exact=True)
    is_kept = conversions.convert(ctx, conversions.truth(ctx, keep), BOOL)
    scalar = conversions.typed(ctx, x)
    return Scalar(ctx.emit(ops.SUBGROUP_COMPRESS, scalar.value, is_kept), scalar.origin)


def _prefetch(ctx: Context, array: Term, index: Term) -> Term:
    place = views.element(ctx, views.as_view(array), index, span=None)
    while inner := views.parts(place):
        place = inner[0]
    ctx.do(ops.PREFETCH, *views.address(place))
    return NONE


def _atomic(kind: str, ctx: Context, array: Term, index: Term, value: Term) -> Term:
    target = views.as_view(array, read=True, write=True)
    type = arrays(target)[0].value.array.element
    if type.kind not in ATOMIC_KINDS[kind]:
        message = f"vy.atomic_{kind} cannot update an array of {target.named}"
        raise CompileError(Code.WRONG_TYPE, message, "use an array of integers.")

    def emit(*operands: Value) -> Value:
        return ctx.emit(ops.ATOMIC, *operands, attr=kind)

    return stores.atomically(ctx, kind, views.element(ctx, target, index), [value], emit)


def _compare_and_swap(ctx: Context, array: Term, index: Term, expected: Term, new: Term) -> Term:
    place = views.element(ctx, views.as_view(array, read=True, write=True), index)
    return stores.atomically(ctx, "cas", place, [expected, new], partial(ctx.emit, ops.ATOMIC_CAS))


def _unpack(ctx: Context, dtype: Term, data: Term, offset: Term) -> Term:
    type, source = named_type(dtype), views.as_view(data, read=True)
    is_bytes = source.named is U8 and len(source.axes) == 1 and not views.has_gaps(source)
    if not is_bytes or type is BOOL:
        message = "vy.unpack reads a number from a u8 array of one axis"
        raise CompileError(Code.WRONG_TYPE, message, "pass bytes, declared as In[u8].")
    place = views.element(ctx, source, offset, span=type.size)
    return Scalar(ctx.emit(ops.UNPACK, *views.address(place), type=type))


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
