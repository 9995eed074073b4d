"""Match the arguments of a call to a program's parameters."""

from __future__ import annotations

import hashlib
import numbers
from collections.abc import Sequence
from types import FunctionType
from typing import Any

import numpy as np

from vyre.api.binding import ArrayArguments, check_family, checked_constant
from vyre.errors import ArgumentError, Code, brief
from vyre.frontend.annotations import (
    ArraySpec,
    ConstSpec,
    NumberSpec,
    Spec,
    is_int_or_float,
    scalar_type,
)
from vyre.frontend.source import Helper
from vyre.guards import Guard, Lookup
from vyre.ir.types import BY_DTYPE, ScalarType
from vyre.planner.facts import Sizes
from vyre.planner.graph import Graph, Parameter
from vyre.runtime.arguments import checked_array, checked_scalar, host_view
from vyre.runtime.array import Array
from vyre.runtime.foreign import as_resident
from vyre.runtime.views import dense_strides

KINDS: dict[str, Any] = {"bool": bool, "int": int, "float": float}


def describe_constant(value: Any) -> str:
    """The same in every process, so that a saved program can recognise the value."""
    if isinstance(value, tuple):
        return f"({', '.join(map(describe_constant, value))})"
    if not is_int_or_float(value) and (type := scalar_type(value)):
        return type.name
    name = getattr(value, "__qualname__", None) or repr(value)
    function = getattr(value, "__wrapped__", value)
    # Lambdas and closures share their names.
    is_local = isinstance(function, FunctionType) and "<" in name
    return f"{name} ({_digest(function)})" if is_local else name


def cell_guards(function: Any) -> list[Guard]:
    """On what a closure holds, which is part of its description."""
    cells = function.__closure__ if isinstance(function, FunctionType) else None
    return [Guard.take(Lookup.ATTRIBUTE, cell, "cell_contents") for cell in cells or ()]


def _digest(function: FunctionType) -> str:
    code = function.__code__
    cells = (guard.value for guard in cell_guards(function))
    held = (*code.co_consts, *code.co_names, *(function.__defaults__ or ()), *cells)
    parts = [
        part if isinstance(part, numbers.Number | str) else getattr(part, "__name__", None)
        for part in held
    ]
    return hashlib.sha256(code.co_code + repr(parts).encode()).hexdigest()[:8]


def classify(name: str, value: Any, spec: Spec | None) -> tuple[Parameter, Any]:
    """The parameter for which `value` would be traced, and the value in its plainest form."""
    if isinstance(value, np.ndarray) and value.ndim == 0 and not isinstance(spec, ArraySpec):
        value = value[()]
    is_static = (
        value is None
        or isinstance(value, str | tuple | np.dtype | Helper)
        or callable(value)
        or hasattr(value, "_enqueue")
        or hasattr(value, "_never_changes")
    )
    if isinstance(spec, ConstSpec) or (spec is None and is_static):
        value = checked_constant(name, value, spec.kind) if spec else value
        return Parameter(name, "constant", None, describe_constant(value)), value
    if isinstance(spec, NumberSpec):
        return Parameter(name, "scalar", None, spec.kind.__name__), value
    type = spec if isinstance(spec, ScalarType) else None
    if spec is None and isinstance(value, np.generic) and not isinstance(value, float):
        type = BY_DTYPE.get(value.dtype)
    if type:
        kind = "float" if type.is_float else "int" if type.is_integer else "bool"
        return Parameter(name, "scalar", type, kind), value
    if spec is None and isinstance(value, np.float64):
        return Parameter(name, "scalar", BY_DTYPE[value.dtype], "float"), value
    for kind, python in KINDS.items():
        if spec is None and isinstance(value, python):
            return Parameter(name, "scalar", None, kind), value
    resident = None if isinstance(value, np.ndarray) else as_resident(name, value)
    array = host_view(name, value) if resident is None else resident
    element = spec.element if isinstance(spec, ArraySpec) else None
    if array.dtype not in BY_DTYPE or element not in (None, BY_DTYPE[array.dtype]):
        checked_array(name, np.empty(1, array.dtype), element, written=False)
    if isinstance(spec, ArraySpec):
        check_family(name, spec, array.dtype)
    parameter = Parameter(name, "array", BY_DTYPE[array.dtype], array.ndim)
    return parameter, value if resident is None else resident


class Call(ArrayArguments):
    """Checked arguments. An array with no axes is held as one with a single element."""

    def __init__(self, graph: Graph, args: Sequence[Any]) -> None:
        super().__init__()
        if len(args) != len(graph.parameters):
            message = f"{graph.name} takes {len(graph.parameters)} arguments, not {len(args)}"
            fix = f"call it as {graph.name}({', '.join(p.name for p in graph.parameters)})."
            raise ArgumentError(Code.ARGUMENT_COUNT, message, fix)
        self.given = args
        # What the terms see: for an array its shape.
        self.numbers: list[Any] = []
        for position, (parameter, value) in enumerate(zip(graph.parameters, args, strict=True)):
            if parameter.kind == "array":
                value = self._array(parameter, value, position in graph.written_arguments)
            elif parameter.kind == "scalar":
                value = checked_number(parameter, value)
            else:
                _check_constant(graph, parameter, value)
            self.values.append(value)
            self.numbers.append(value.shape if parameter.kind == "array" else value)
        self.settle(None)
        self.strides = {
            k: view.strides if k in self.in_place else dense_strides(view.shape, view.itemsize)
            for k, view in self.views.items()
        }
        scattered = (
            k for k, v in self.views.items() if k in self.in_place and not v.flags.c_contiguous
        )
        sizes = (
            n if k in self.views or k in graph.size_arguments else None
            for k, n in enumerate(self.numbers)
        )
        self.sizes = Sizes(tuple(sizes), frozenset(scattered))

    def with_values(self, values: list[Any], numbers: list[Any]) -> Call:
        """A call on other arguments of the same kinds and layouts. It has only what a run needs."""
        call = object.__new__(Call)
        call.device, call.resident = self.device, self.resident
        call.values, call.given, call.numbers = values, values, numbers
        return call

    def _array(self, parameter: Parameter, value: Any, written: bool) -> Any:
        name, rank = parameter.name, parameter.form
        if rank == 0 and getattr(value, "ndim", None) == 0:
            resident = as_resident(name, value)
            value = np.asarray(value).reshape(1) if resident is None else single_element(resident)
            rank = 1
        elif rank == 0:
            rank = -1
        array = self.add_array(name, value, parameter.type, written)
        if array.ndim != rank:
            message = f"{name} must have {parameter.form} axes, not {array.ndim}"
            raise ArgumentError(
                Code.ARGUMENT_TYPE, message, "reshape it, or compile the program for this rank."
            )
        return array


def single_element(array: Array) -> Array:
    span = array._layout._replace(shape=(1,), strides=(array.dtype.itemsize,))
    return Array(array.device, array._memory, span)


def _check_constant(graph: Graph, parameter: Parameter, value: Any) -> None:
    if isinstance(value, np.generic) and not parameter.form.startswith("np."):
        value = value.item()
    if describe_constant(value) != parameter.form:
        wanted = f"{parameter.name}={parameter.form}"
        message = f"{graph.name} was compiled for {wanted}, not {brief(value)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "compile it again for this value.")


def checked_number(parameter: Parameter, value: Any) -> Any:
    if parameter.type:
        return checked_scalar(parameter.name, value, parameter.type)
    if type(value) is KINDS[parameter.form]:
        return value
    accepted = {"bool": bool | np.bool_, "int": numbers.Integral, "float": numbers.Real}
    try:
        if isinstance(value, accepted[parameter.form]):
            return KINDS[parameter.form](value)
    except OverflowError:
        pass
    message = f"{parameter.name} must be of the type {parameter.form}, not {brief(value)}"
    raise ArgumentError(
        Code.ARGUMENT_TYPE, message, "pass such a number, or compile the program for this one."
    )
