"""Call a helper from Python, as a kernel of one invocation would, and so with the same bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.api.definitions import FlatDefinition
from vyre.api.flattening import Flattening
from vyre.api.kernel import Kernel
from vyre.dispatch import Parameters
from vyre.errors import Code, CompileError
from vyre.frontend.annotations import ArraySpec, NumberSpec
from vyre.frontend.layouts import layout_of
from vyre.frontend.small_arrays import BY_SHAPE
from vyre.frontend.source import Helper, Source, outside_kernel
from vyre.frontend.values import (
    Choice,
    Complex,
    Half,
    Literal,
    Scalar,
    Static,
    Term,
    Tuple,
    Vector,
    arrays,
    leaves,
)
from vyre.ir import ops, small_floats
from vyre.ir.nodes import Const, Region, Value
from vyre.ir.types import I32, U64, ScalarType
from vyre.trace.current import tracing

if TYPE_CHECKING:
    from vyre.frontend.context import Unit

_MAX_RESULTS = 1023


@dataclass(eq=False)
class _Caller(FlatDefinition):
    """Its last parameter gets which of `results` it returned, and then the bits of each number."""

    results: list[Term] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [*super().names, "the result"]

    def body(self, unit: Unit, params: Sequence[Value], arguments: Mapping[str, Term]) -> Region:
        from vyre.frontend.lower import blank_function

        ctx, (*given, _) = blank_function(unit), arguments.values()
        args, keywords = _parameters(self.source).unbind(given)
        result = ctx.call_helper(Helper(self.source), args, keywords)
        if arrays(result) or len(leaves(result)) > _MAX_RESULTS:
            message = f"{self.name} returns an array or over {_MAX_RESULTS} numbers to Python"
            raise CompileError(Code.WRONG_TYPE, message, "test it through another helper.")
        self.results.append(result)
        for k, value in enumerate([Const(I32, len(self.results) - 1), *leaves(result)]):
            if value.scalar.is_float:
                value = ctx.emit(ops.BITCAST, value, type=value.scalar.unsigned)
            ctx.do(ops.STORE, params[-1], Const(I32, k), ctx.cast(value, U64))
        ctx.body.params = tuple(params)
        return ctx.body


def _parameters(source: Source) -> Parameters:
    return Parameters(source.name, source.signature, {})


def _number(type: ScalarType, words: Iterator[Any]) -> Any:
    return next(words).astype(type.unsigned.dtype).view(type.dtype)


def _value(term: Term, words: Iterator[Any]) -> Any:
    """A number is NumPy's if its type was named, and otherwise Python's."""
    match term:
        case Scalar():
            number = _number(term.type, words)
            return number.item() if term.unnamed else number
        case Choice():
            return term.options[_number(I32, words)]
        case Literal(constant):
            return constant
        case Static(constant):
            return constant.dtype.type if isinstance(constant, ScalarType) else constant
    assert isinstance(term, Tuple | Half | Complex)
    items = [_value(item, words) for item in term.items]
    if isinstance(term, Half):
        return small_floats.dtype_of(term.named.name).type(items[0])
    if isinstance(term, Complex):
        return type(items[0] + items[1] + 0j)(complex(*items))
    if isinstance(term, Vector):
        return BY_SHAPE.get(term.shape, np.array)(items)
    return tuple.__new__(term.named or tuple, items)


def call_from_python(helper: Helper, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    source = helper._source
    if tracing.get(None):
        raise outside_kernel(source.name)
    given = []
    values = _parameters(source).bind(args, keywords)
    for name, value in zip(source.signature.parameters, values, strict=True):
        # A number keeps its type on the way in, so the annotation converts it as in any call.
        wanted = layout_of(source.annotation(name))
        is_number = isinstance(wanted, ScalarType | NumberSpec)
        given.append((name, None if is_number else wanted, value))
    flat = Flattening(given)
    key = (*flat.layouts, ArraySpec("out", U64))
    if key not in helper._kernels:
        helper._kernels[key] = Kernel(_Caller(source, None, "fault", False, key))
    kernel, words = helper._kernels[key], np.zeros(1 + _MAX_RESULTS, np.uint64)
    kernel[1](*flat.values, words)
    with np.errstate(all="ignore"):
        return _value(kernel._definition.results[words[0]], iter(words[1:]))


Helper._run = call_from_python
