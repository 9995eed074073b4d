"""Record element-wise operations and reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.api.trace import scalars
from vyre.api.trace.values import Symbol, TracedArray
from vyre.errors import ArgumentError, Code, CompileError, Error
from vyre.frontend import elementwise
from vyre.frontend.elementwise import Operand, Operation
from vyre.frontend.source import Helper
from vyre.guards import fingerprint
from vyre.ir import ops
from vyre.ir.nodes import Kernel
from vyre.ir.types import BOOL, BY_DTYPE, I64, U64, ScalarType
from vyre.passes.narrowing import narrow_integers
from vyre.planner.graph import Map, Reduce
from vyre.runtime.arguments import checked_scalar
from vyre.runtime.variant import Variant

if TYPE_CHECKING:
    from vyre.api.tracer import Tracer

_conversion = lru_cache(elementwise.calling)


def _operand(tracer: Tracer, value: Any) -> Operand:
    if isinstance(tracer.own(value), Symbol):
        return Operand(value.type, value=None if value.type else value.kind(1))
    if isinstance(value, np.generic) and value.dtype in BY_DTYPE:
        return Operand(BY_DTYPE[value.dtype])
    if isinstance(value, int | float):
        return Operand(None, value=value, is_literal=True)
    return Operand(tracer.array(value, "an operand").element, is_array=True)


def _kernel(
    tracer: Tracer,
    name: str,
    operation: Operation | Helper,
    operands: Sequence[Operand],
    into: ScalarType | None,
) -> Kernel:
    forms = tuple((o.type, o.is_array, o.is_literal, fingerprint(o.value)) for o in operands)
    key = name, operation, into, forms
    if known := tracer.lowered(key):
        return known
    try:
        kernel, guards = elementwise.lower_elementwise(name, operation, operands, into)
        kernel = Variant(narrow_integers(kernel), frozenset(), {}).inlined
        if sum(op.code is ops.GLOBAL_ID for op in kernel.body.walk()) > 1:
            message = f"{name} combines values, so it has no vy.global_id()"
            raise CompileError(Code.BAD_CALL, message, "use only its arguments.")
    except Error as error:
        if error.location is None and error.code in (Code.LOSSY_STORE, Code.MIXED_INTEGERS):
            # Only an i64 holds both kinds of integer, as far as anything does.
            error.fix = f"convert it, as in x.astype({I64}), if its values fit."
            if into and error.code == Code.LOSSY_STORE:
                error.fix = f"use a type that holds it, or accept the loss with x.astype({into})."
        error.at(tracer.here())
        raise
    return tracer.remember(key, kernel, guards)


def _broadcast(tracer: Tracer, values: Sequence[Any]) -> list[int]:
    shape: list[int] = []
    for value in values:
        sizes = value.tensor.shape if isinstance(value, TracedArray) else ()
        shape[:0] = sizes[: max(len(sizes) - len(shape), 0)]
        for back, size in enumerate(reversed(sizes), 1):
            shape[-back] = tracer.broadcast(shape[-back], size)
    return shape


def apply(
    tracer: Tracer,
    name: str,
    values: Sequence[Any],
    into: TracedArray | None = None,
    operation: Operation | None = None,
) -> Any:
    """An element-wise operation, by NumPy's name. The result is new unless it goes `into` one."""
    values = [v[()] if isinstance(v, np.ndarray) and v.ndim == 0 else v for v in values]
    operands = [_operand(tracer, value) for value in values]
    is_early = into is None and name in scalars.ON_THE_HOST
    if is_early and not any(operand.type for operand in operands):
        return scalars.untyped(tracer, name, *values)
    operation = operation or elementwise.OPERATIONS.get(name)
    if operation is None:
        message = f"np.{name} is not available inside a program"
        raise CompileError(Code.BAD_TRACE, message, "write it as a kernel.", tracer.here())
    wanted = None if into is None else tracer.own(into).element
    kernel = _kernel(tracer, name, operation, operands, wanted)
    element = kernel.params[-1].array.element
    if is_early and name not in ("divide", "power") and not any(o.is_array for o in operands):
        if float not in map(scalars.kind_of, values):
            return scalars.typed(tracer, name, values, element)
    result = tracer.new_array(element, _broadcast(tracer, values)) if into is None else into
    args = [
        value.number if operand.is_array else tracer.term_of(value)
        for value, operand in zip(values, operands, strict=True)
        if not operand.is_literal
    ]
    tracer.add(Map(kernel, (*args, result.number), tracer.here()))
    return result


def convert(tracer: Tracer, value: Any, type: ScalarType) -> TracedArray:
    result: TracedArray = apply(tracer, "astype", [value], operation=_conversion(type))
    return result


def as_scalar(tracer: Tracer, name: str, value: Any, type: ScalarType) -> Any:
    """`value` as a parameter of `type` receives it. An array with no axes counts as a scalar."""
    if isinstance(tracer.own(value), TracedArray):
        if value.ndim or not (type.is_float or type.holds(value.element)):
            what = "an array" if value.ndim else value.element
            fix = f"pass one element, of a type that {type} holds, or widen the parameter."
            message = f"{name} must be {type}, not {what}"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, fix, tracer.here())
        return convert(tracer, value, type)
    if not isinstance(value, Symbol):
        value = checked_scalar(name, value, type)
    elif value.type is type:
        return value
    kind = float if type.is_float else bool if type is BOOL else int
    result = Symbol(tracer, scalars.term_for(tracer, name, value, type), kind, type)
    # A term is not rounded until a kernel takes it, and the next one might take a wider type.
    return convert(tracer, result, type) if type.is_float and isinstance(value, Symbol) else result


def total(tracer: Tracer, array: Any, name: str) -> TracedArray:
    """A sum, a minimum or a maximum, with NumPy's type."""
    array = _as_array(tracer, array)
    type = array.element
    if name == "sum":
        type = type if type.is_float else U64 if type.kind == "u" else I64
        return _reduce(tracer, name, elementwise.OPERATIONS["add"], array, type, 0)
    ends = (-math.inf, math.inf) if type.is_float else (type.min, type.max)
    start = bool(ends[name == "min"]) if type is BOOL else ends[name == "min"]
    operation = elementwise.OPERATIONS[f"{name}imum"]
    return _reduce(tracer, name, operation, array, type, start, allows_empty=False)


def fold(tracer: Tracer, helper: Helper, array: Any, start: Any) -> TracedArray:
    array = _as_array(tracer, array)
    return _reduce(tracer, helper._source.name, helper, array, array.element, start)


def _as_array(tracer: Tracer, value: Any) -> TracedArray:
    return tracer.array(apply(tracer, "copy", [value]) if isinstance(value, Symbol) else value, "a")


def _reduce(
    tracer: Tracer,
    name: str,
    operation: Operation | Helper,
    array: TracedArray,
    type: ScalarType,
    start: Any,
    allows_empty: bool = True,
) -> TracedArray:
    kernel = _kernel(tracer, name, operation, [Operand(type, is_array=True)] * 2, type)
    result, ordered = tracer.new_array(type, ()), isinstance(operation, Helper)
    term = scalars.term_for(tracer, "the identity", start, type)
    args = array.number, result.number
    tracer.add(Reduce(kernel, args, term, ordered, allows_empty, tracer.here()))
    return result
