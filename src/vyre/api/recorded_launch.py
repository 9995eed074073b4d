"""A launch inside a program: specialise the kernel on stand-ins, and record it as a step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vyre.analysis.single_axes import check_axes, why_single
from vyre.api.definitions import Definition
from vyre.array.faults import Fault
from vyre.dispatch.parameters import check_elements, checked_constant
from vyre.errors import ArgumentError, Code, brief
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, Spec
from vyre.guards import Guard, fingerprint, refreshed
from vyre.ir.nodes import Kernel, Op
from vyre.ir.types import F64, I32, I64, U64
from vyre.runtime.arguments import checked_grid
from vyre.runtime.lru import Lru
from vyre.runtime.variant import Variant
from vyre.trace import steps
from vyre.trace.conversions import size_of
from vyre.trace.current import current
from vyre.trace.inputs import is_array
from vyre.trace.values import Scalar, Traced, traced


class _Shaped(NamedTuple):
    dtype: np.dtype[Any]
    ndim: int


class _Lowered(NamedTuple):
    kernel: Kernel
    guards: Sequence[Guard]
    single_axes: dict[int, Op | None]


_lowered: WeakKeyDictionary[Definition, Lru[object, _Lowered]] = WeakKeyDictionary()


def record_launch(definition: Definition, grid: Any, values: Sequence[Any]) -> None:
    sizes = grid if isinstance(grid, tuple) else (grid,)
    checked_grid(tuple(0 if isinstance(n, Traced) else n for n in sizes), definition.workgroup)
    given = list(zip(definition.specs.items(), values, strict=True))
    forms = [_form(name, spec, value) for (name, spec), value in given]
    key = len(sizes), *(f if isinstance(f, _Shaped) else fingerprint(f) for f in forms)
    known = _lowered.setdefault(definition, Lru(64))
    if (lowered := known.get(key)) is None or refreshed(lowered.guards) is None:
        kernel, guards = definition.lower(len(sizes), forms)
        variant = Variant(kernel, frozenset(), {})
        lowered = _Lowered(variant.inlined, guards, variant.single_axes)
        known.put(key, lowered, [f for f in forms if not isinstance(f, _Shaped)])
    _check_axes(lowered, sizes)
    passed = [value for (_, spec), value in given if not isinstance(spec, ConstSpec)]
    steps.launch(lowered.kernel, sizes, passed, lowered.guards)


def _check_axes(lowered: _Lowered, grid: Sequence[Any]) -> None:
    kernel, _, single = lowered
    check_axes(single, [1 if isinstance(size, Traced) else size for size in grid], kernel.name)
    for axis in (axis for axis in single if isinstance(grid[axis], Traced)):
        fault = Fault("shape", *why_single(single, axis, kernel.name))
        current().require([1 - size_of(grid[axis])], fault)


def _form(name: str, spec: Spec, value: Any) -> Any:
    """What the kernel's code depends on."""
    if isinstance(spec, ConstSpec):
        return checked_constant(name, specialised(value), spec.kind)
    if isinstance(spec, NumberSpec):
        if not isinstance(value, Traced):
            return spec.holder(name, value)
        if spec.kind is float or value.ndim or value.kind not in "biu":
            return F64 if spec.kind is float else I64
        if (element := value.value.element) is U64 or I32.holds(element):
            return U64 if element is U64 else I32
        number = size_of(value)
        return I32 if current().facts.assumes(I32.max - number, number - I32.min) else I64
    if not isinstance(spec, ArraySpec):
        return spec
    if not (is_array(value) or (isinstance(value, Traced) and not value.is_weak)):
        what = "a number" if isinstance(value, Traced) else brief(type(value).__name__)
        fix = "pass an array, such as one made with vy.empty or np.zeros."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{name} must be an array, not {what}", fix)
    array = traced(value)
    check_elements(name, spec, array.dtype)
    return _Shaped(array.dtype, max(array.ndim, 1))


def specialised(value: Any) -> Any:
    """A constant, with the values that its traced numbers have in this call.

    The trace then holds only for those values, and other values are traced again.
    """
    if type(value) is tuple:
        return tuple(map(specialised, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(specialised, value))
    return value.specialised() if isinstance(value, Scalar) else value
