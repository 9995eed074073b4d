"""Record the launches of kernels, and the reading and writing of single elements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vyre.analysis.single_axes import check_axes, single_axes, why_single
from vyre.api.binding import check_family, checked_constant, in_order
from vyre.api.definitions import Definition
from vyre.api.trace import expressions, scalars
from vyre.api.trace.values import Symbol, Traced, TracedArray
from vyre.errors import ArgumentError, Code, Error, Location
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, Spec
from vyre.guards import fingerprint
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Kernel, Region, Value
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import F64, I32, I64, ArrayType, ScalarType
from vyre.planner.graph import Launch
from vyre.runtime.arguments import checked_grid, conversion_fix
from vyre.runtime.variant import Variant

if TYPE_CHECKING:
    from vyre.api.tracer import Tracer


class _Shaped(NamedTuple):
    dtype: np.dtype[Any]
    ndim: int


def launch(
    tracer: Tracer, definition: Definition, grid: Any, args: Sequence[Any], keywords: dict[str, Any]
) -> None:
    try:
        parts = grid if isinstance(grid, tuple) else (grid,)
        checked_grid(tuple(0 if isinstance(p, Traced) else p for p in parts), definition.workgroup)
        given = list(
            zip(definition.specs.items(), in_order(definition, args, keywords), strict=True)
        )
        forms = [_form(tracer, name, spec, value) for (name, spec), value in given]
        kernel = _lowered(tracer, definition, len(parts), forms)
        passed = [(name, value) for (name, spec), value in given if not isinstance(spec, ConstSpec)]
        sizes = tracer.sizes(grid, "a grid")
        _check_axes(tracer, kernel, parts)
        _record(tracer, kernel, sizes, passed)
    except Error as error:
        error.at(tracer.here())
        raise


def _check_axes(tracer: Tracer, kernel: Kernel, grid: Sequence[Any]) -> None:
    single = single_axes(kernel)
    check_axes(single, [1 if isinstance(size, Traced) else size for size in grid], kernel.name)
    for axis in (axis for axis in single if isinstance(grid[axis], Traced)):
        check = _axis_check("; ".join(why_single(single, axis, kernel.name)), tracer.here())
        _record(tracer, check, (tracer.term("constant", 1),), [("a grid", grid[axis])])


@lru_cache(maxsize=256)
def _axis_check(message: str, place: Location | None) -> Kernel:
    """For a size that is not known until the program is called."""
    builder = Builder(size := Value(I64, "size"))
    builder.location = place
    builder.do(ops.ASSERT, builder.emit(ops.LE, size, Const(I64, 1)), attr=message)
    return Kernel("check_grid", builder.body)


def _form(tracer: Tracer, name: str, spec: Spec, value: Any) -> Any:
    """What the kernel's code depends on."""
    if isinstance(spec, ConstSpec):
        if isinstance(value, Traced):
            fix = "annotate the program's parameter with vy.Const too."
            value.refuse(f"{name} must be known at compile time", fix)
        return checked_constant(name, value, spec.kind)
    if isinstance(spec, NumberSpec):
        if not isinstance(value, Traced):
            return spec.holder(name, value)
        return F64 if spec.kind is float else I32 if _is_small(tracer, value) else I64
    if not isinstance(spec, ArraySpec):
        return spec
    array = tracer.array(value, name)
    check_family(name, spec, array.dtype)
    if spec.element not in (None, array.element):
        message = f"{name} must hold {spec.element}, not {array.element}"
        fix = conversion_fix(name, array.dtype, spec.element, spec.access != "in")
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
    return _Shaped(array.dtype, max(array.ndim, 1))


def _is_small(tracer: Tracer, value: Any) -> bool:
    """Whether a traced integer fits an i32 in every call."""
    if isinstance(value, Symbol):
        return I32.holds(value.type) if value.type else tracer.terms[value.number][0] == "size"
    return isinstance(value, TracedArray) and I32.holds(value.element)


def _lowered(tracer: Tracer, definition: Definition, grid_rank: int, forms: list[Any]) -> Kernel:
    key = (
        id(definition),
        grid_rank,
        *(f if isinstance(f, _Shaped) else fingerprint(f) for f in forms),
    )
    if known := tracer.lowered(key):
        return known
    kernel, guards = definition.lower(grid_rank, forms)
    inlined = Variant(kernel, frozenset(), {}).inlined
    return tracer.remember(key, inlined, guards, named=(definition, forms))


def _record(
    tracer: Tracer, kernel: Kernel, grid: tuple[int, ...], passed: Sequence[tuple[str, Any]]
) -> None:
    args, cells = [], []
    for position, (param, (name, value)) in enumerate(zip(kernel.params, passed, strict=True)):
        if isinstance(param.type, ArrayType):
            args.append(value.number)
        elif isinstance(value, TracedArray):
            # This is a copy, since the kernel may also be given the array to write.
            args.append(expressions.as_scalar(tracer, name, value, param.type).number)
            cells.append(position)
        else:
            args.append(scalars.term_for(tracer, name, value, param.type))
    kernel = _loading_scalars(kernel, tuple(cells)) if cells else kernel
    tracer.add(Launch(kernel, tuple(args), grid, tracer.here()))


@lru_cache(maxsize=256)
def _loading_scalars(kernel: Kernel, positions: tuple[int, ...]) -> Kernel:
    """`kernel`, taking an array of one element in place of the scalar at each of `positions`."""
    params, rewriter = list(kernel.params), Rewriter()
    for k in positions:
        params[k] = Value(ArrayType(params[k].scalar, (None,), "in"), params[k].name)
    with rewriter.inside(Region(tuple(params))) as body:
        for k in positions:
            rewriter.bind([kernel.params[k]], [rewriter.emit(ops.LOAD, params[k], Const(I32, 0))])
        rewriter.splice(kernel.body)
    return replace(kernel, body=body)


def element(tracer: Tracer, array: TracedArray, indices: Sequence[Any], *value: Any) -> TracedArray:
    """Read one element, or with a `value` write it."""
    cell = tracer.new_array(tracer.own(array).element, ())
    if value:
        expressions.apply(tracer, "copy", value, into=cell)
    name, place = array.tensor.name, tracer.here()
    kernel = _element_kernel(array.element, len(indices), name, bool(value), place)
    passed = [("an index", given) for given in (array, cell, *indices)]
    _record(tracer, kernel, (tracer.term("constant", 1),), passed)
    return cell


@lru_cache(maxsize=256)
def _element_kernel(
    element: ScalarType, rank: int, name: str, writes: bool, place: Location | None
) -> Kernel:
    array = Value(ArrayType(element, (None,) * rank, "out" if writes else "in"), name)
    cell = Value(ArrayType(element, (None,), "in" if writes else "out"), "element")
    indices = [Value(I64, f"index{axis}") for axis in range(rank)]
    builder = Builder(array, cell, *indices)
    builder.location = place
    places = (array, *indices), (cell, builder.emit(ops.GLOBAL_ID, attr=0))
    builder.do(ops.STORE, *places[not writes], builder.emit(ops.LOAD, *places[writes]))
    return Kernel("set_element" if writes else "get_element", builder.body)
