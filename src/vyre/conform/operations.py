"""Every operation of the IR on every type, on each pair of edge values.

The forms come from the table of operations, so a new one is covered as soon as it is declared.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from vyre.api.kernel import kernel
from vyre.conform.case import edge_values, random_values
from vyre.conform.checks import Check, Disagreement, expect
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Kernel, Region, Value
from vyre.ir.ops import OpCode
from vyre.ir.printer import to_text
from vyre.ir.rules import Mismatch
from vyre.ir.types import I32, SCALAR_TYPES, ArrayType, ScalarType
from vyre.runtime.device import Device

_RANDOM = 500


class Form(NamedTuple):
    code: OpCode
    operand: ScalarType
    arity: int
    result: ScalarType


def forms(type: ScalarType) -> Iterator[Form]:
    for code in ops.OPCODES.values():
        targets = list(SCALAR_TYPES.values()) if code in (ops.CAST, ops.BITCAST) else [None]
        for count, asked in itertools.product((1, 2, 3), targets if code.meaning else ()):
            try:
                result = code.rule([type] * count, None, asked)
            except Mismatch:
                continue
            assert isinstance(result, ScalarType)
            yield Form(code, type, count, result)


def applying(chosen: Sequence[Form]) -> Kernel:
    """A kernel that applies forms of one type to three arrays, with an output for each form."""
    inputs = [Value(ArrayType(chosen[0].operand, (None,), "in"), name) for name in "abc"]
    outputs = [Value(ArrayType(form.result, (None,), "out"), "out") for form in chosen]
    build = Builder()
    with build.inside(Region((*inputs, *outputs))) as body:
        i = build.emit(ops.GLOBAL_ID, attr=0)
        operands = [build.emit(ops.LOAD, array, i) for array in inputs]
        for form, output in zip(chosen, outputs, strict=True):
            value = build.emit(form.code, *operands[: form.arity], type=form.result)
            build.do(ops.STORE, output, i, value)
    return Kernel("operations", body)


def _operands(type: ScalarType) -> list[Any]:
    a, b = (axis.ravel() for axis in np.meshgrid(edge_values(type), edge_values(type)))
    rng = np.random.default_rng(0)
    return [np.append(x, random_values(rng, type, (_RANDOM,))) for x in (a, b, np.roll(a, 5))]


def _apply(chosen: Sequence[Form]) -> dict[Form, Any]:
    operands = _operands(chosen[0].operand)
    found = {form: np.zeros(len(operands[0]), form.result.dtype) for form in chosen}
    kernel(applying(chosen))[len(operands[0])](*operands, *found.values())
    return found


@lru_cache(1)
def _together(device: Device, type: ScalarType) -> dict[Form, Any] | Exception:
    """One kernel for all the forms that the device says it has, since compiling takes the time."""
    has = device.capabilities
    chosen = [
        form
        for form in forms(type)
        if {type.name, form.result.name} <= has.types
        and form.code.name not in has.missing_operations
    ]
    try:
        return _apply(chosen or list(forms(type)))
    except Exception as error:
        return error


def _check_together(type: ScalarType, device: Device) -> None:
    """A device may fail on this kernel and yet run each form alone."""
    if isinstance(together := _together(device, type), Exception):
        raise together


def _check_form(form: Form, device: Device) -> float | None:
    code, type, count, result = form
    together = _together(device, type)
    if isinstance(together, Exception) or form not in together:
        together = _apply([form])  # So that only the guilty forms fail.
    operands = _operands(type)[:count]
    with np.errstate(all="ignore"):
        expected = code.evaluate(result, *operands)
    try:
        return expect(together[form], expected, code.name, operands)
    except Disagreement as error:
        error.kernel = to_text(applying([form]))
        raise


def _check_constants(type: ScalarType, device: Device) -> None:
    edges, out = edge_values(type), Value(ArrayType(type, (None,), "out"), "out")
    build = Builder()
    with build.inside(Region((out,))) as body:
        for k, value in enumerate(edges):
            build.do(ops.STORE, out, Const(I32, k), Const(type, value))
    found = np.zeros_like(edges)
    kernel(Kernel("constants", body))[1](found)
    expect(found, edges, "the constant")


def checks() -> Iterator[Check]:
    _together.cache_clear()
    for type in SCALAR_TYPES.values():
        yield Check(f"constants of {type}", partial(_check_constants, type))
        yield Check(f"all operations of {type} in one kernel", partial(_check_together, type))
        for form in forms(type):
            target = f" to {form.result}" if form.code in (ops.CAST, ops.BITCAST) else ""
            yield Check(f"{form.code} of {type}{target}", partial(_check_form, form))
