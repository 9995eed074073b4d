"""What a kernel, a program or an artifact takes, and the checks that each annotation asks for."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.frontend.annotations import ArraySpec, NumberSpec, Spec, scalar_type
from vyre.frontend.values import from_python
from vyre.ir.types import BY_DTYPE, F64, ScalarType
from vyre.runtime.arguments import checked_scalar, conversion_fix


class Parameters:
    """A parameter with no spec takes whatever it is given. `usage` is how a call begins."""

    # Only an artifact has these: the names of the parts that it takes of each argument with parts.
    parts: Mapping[int, Sequence[str]] | None = None

    def __init__(
        self,
        name: str,
        signature: inspect.Signature,
        specs: Mapping[str, Spec | None],
        usage: str = "",
    ) -> None:
        self.name, self.signature, self.usage = name, signature, usage or name
        self.specs = {key: specs.get(key) for key in signature.parameters}
        self.kinds = [p.kind for p in signature.parameters.values()]
        self.is_plain = all(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in self.kinds)

    def takes(self, keyword: str) -> bool:
        return keyword in self.specs or inspect.Parameter.VAR_KEYWORD in self.kinds

    def bind(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Sequence[Any]:
        """A value for each parameter. That of `*rest` is a tuple, and that of `**rest` a dict."""
        if self.is_plain and not keywords and len(args) == len(self.specs):
            return args
        try:
            bound = self.signature.bind(*args, **keywords)
        except TypeError as error:
            parts = self.signature.parameters.values()
            names = (f"{p.name}=..." if p.kind is p.KEYWORD_ONLY else p.name for p in parts)
            message = f"cannot call {self.name}: {error}"
            fix = f"call it as {self.usage}({', '.join(names)})."
            raise ArgumentError(Code.ARGUMENT_COUNT, message, fix) from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def unbind(self, values: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The arguments and keywords that `bind` would make these values of."""
        bound = self.signature.bind_partial()
        bound.arguments.update(zip(self.specs, values, strict=True))
        return bound.args, bound.kwargs


def check_elements(name: str, spec: ArraySpec, dtype: np.dtype[Any]) -> None:
    if dtype not in BY_DTYPE or not spec.admits(BY_DTYPE[dtype]):
        wanted = spec.holds if spec.element or spec.family else "bools, integers or floats"
        fix = conversion_fix(name, dtype, spec.element, spec.access != "in")
        if spec.family and dtype in BY_DTYPE:
            fix = f"pass such an array, or leave out [{spec.family.__name__}] to accept any type."
        message = f"{name} must hold {wanted}, not {BY_DTYPE.get(dtype, dtype)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def checked_number(name: str, value: Any, spec: ScalarType | NumberSpec) -> Any:
    """A NumPy scalar for a type that has a width, and otherwise a number of Python's."""
    if isinstance(spec, ScalarType):
        return spec.dtype.type(checked_scalar(name, value, spec))
    return checked_scalar(name, value, F64 if spec.kind is float else spec.holder(name, value))


def checked_constant(name: str, value: Any, kind: type | None) -> Any:
    if kind is int and isinstance(value, numbers.Integral):
        return int(value)
    if kind is float and isinstance(value, numbers.Real):
        return float(value)
    if kind is bool and isinstance(value, bool | np.bool_):
        return bool(value)
    if kind and issubclass(kind, np.generic) and (type := scalar_type(kind)):
        return kind(checked_scalar(name, value, type))
    try:
        from_python(value)
    except CompileError:
        pass
    else:
        if kind is None or isinstance(value, kind):
            return value
    wanted = f"a constant {kind.__name__}" if kind else "a constant"
    fix = "pass such a value, or change the parameter's annotation."
    raise ArgumentError(Code.ARGUMENT_TYPE, f"{name} must be {wanted}, not {brief(value)}", fix)
