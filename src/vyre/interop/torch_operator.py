"""A program as custom operators of PyTorch.

An operator has a fixed schema, so there is one for each way of calling the function, and one for
each derivative. All are registered when they are first needed.
"""

from __future__ import annotations

import copy
import inspect
import re
import secrets
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.symbolic_shapes import optimization_hint

from vyre.api.program import Program
from vyre.errors import ArgumentError, Code, CompileError
from vyre.frontend.annotations import ConstSpec, NumberSpec, interpret
from vyre.interop import to_torch
from vyre.interop.flat import Call, Flat, caller, rebuilt
from vyre.interop.shapes import Shaped, result_types
from vyre.ir.types import I64, ScalarType
from vyre.runtime import pytorch
from vyre.runtime.arguments import refuse_masked, unshareable

_SCHEMA_TYPES = {int: "SymInt", torch.SymInt: "SymInt", float: "float", torch.SymFloat: "float"}


def _is_leaf(item: Any) -> bool:
    if type(item) is int and not I64.min <= item <= I64.max:
        return False  # A schema has no type for it.
    return isinstance(item, torch.Tensor | np.ndarray | np.number) or type(item) in _SCHEMA_TYPES


def _schema_types(leaves: Sequence[Any]) -> tuple[str, ...]:
    return tuple([_SCHEMA_TYPES.get(type(leaf), "Tensor") for leaf in leaves])


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _conjugate(tensor: Any) -> Any:
    """PyTorch's gradient of a complex number is the conjugate of JAX's and vyre's."""
    return tensor.conj_physical() if tensor.is_complex() else tensor


class _Operator:
    """It takes the leaves of a flat function, and returns a list of tensors.

    The last result is a stamp of the function's readings, which a derivative takes last. As a
    tensor, it reaches the backward pass under `torch.compile` too.
    """

    def __init__(self, flat: Flat, types: Sequence[str]) -> None:
        self.flat = flat
        self._derivatives: dict[Flat, _Operator] = {}
        # torch.compile keeps code on disk by an operator's name, so a name must never come again.
        name = re.sub(r"[^A-Za-z0-9]+", "_", flat.name).strip("_0123456789") or "program"
        schema = ", ".join(f"{type} a{k}" for k, type in enumerate(types))
        self.definition = torch.library.custom_op(
            f"vyre::{name}_{secrets.token_hex(6)}",
            self._run,
            mutates_args=(),
            schema=f"({schema}) -> Tensor[]",
        )
        self.definition.register_fake(self._fake)
        self.definition.register_autograd(self._backward, setup_context=_save)
        self.definition.register_vmap(self._batched)
        self.overload = self.definition._opoverload

    def __call__(self, *leaves: Any) -> Sequence[Any]:
        is_plain = forward_ad._current_level < 0 and not torch._C._are_functorch_transforms_active()
        found: Sequence[Any] = (
            self.overload(*leaves) if is_plain else _Transformed.apply(self, *leaves)
        )
        return found

    def _without_stamp(self, leaves: Sequence[Any]) -> Sequence[Any]:
        return leaves[:-1] if self.flat.is_derivative else leaves

    def _derived(self, flat: Flat, ctx: Any, more: Iterable[Any]) -> Sequence[Any]:
        *saved, stamp = _saved(ctx)
        leaves = [*self._without_stamp(saved), *more, stamp]
        if flat not in self._derivatives:
            self._derivatives[flat] = _Operator(flat, _schema_types(leaves))
        return self._derivatives[flat](*leaves)[:-1]

    def _run(self, *leaves: Any) -> list[Any]:
        flat = self.flat
        if flat.is_derivative:
            flat.readings.confirm(stamp := int(leaves[-1]))
        else:
            stamp = flat.readings.stamp()
        given = [x.detach() if torch.is_tensor(x) else x for x in self._without_stamp(leaves)]
        return [*flat.run(given), torch.from_numpy(np.array([stamp], np.int64))]

    def _fake(self, *leaves: Any) -> list[Any]:
        def described(leaf: Any) -> Any:
            if not torch.is_tensor(leaf):
                return float(leaf) if isinstance(leaf, torch.SymFloat) else leaf
            try:
                return Shaped(pytorch.dtype_of(leaf.dtype), leaf.shape)
            except BufferError as error:
                raise unshareable("an argument", error) from None

        leaves = tuple(self._without_stamp(leaves))
        types = result_types(
            self.flat,
            list(map(described, leaves)),
            lambda _: torch.library.get_ctx().new_dynamic_size(),
            lambda number: optimization_hint(number) if type(number) is torch.SymInt else number,
        )
        home = min(filter(torch.is_tensor, leaves), key=lambda tensor: tensor.is_cpu)
        found = [home.new_empty(shape, dtype=getattr(torch, dtype.name)) for dtype, shape in types]
        return [*found, home.new_empty(1, dtype=torch.int64, device="cpu")]

    def _batched(self, info: Any, axes: Sequence[int | None], *leaves: Any) -> tuple[Any, Any]:
        pairs = list(zip(leaves, axes, strict=True))
        rows = [
            self.overload(*(x if axis is None else x.select(axis, k) for x, axis in pairs))
            for k in range(info.batch_size)
        ]
        results = [torch.stack(column) for column in zip(*rows, strict=True)]
        return results, [0] * len(results)

    def _backward(self, ctx: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        return self.gradients(ctx, ctx.needs_input_grad, cotangents)

    def gradients(
        self, ctx: Any, wanted: Sequence[bool], cotangents: Sequence[Any]
    ) -> tuple[Any, ...]:
        inputs = tuple(k for k, is_wanted in enumerate(wanted) if is_wanted)
        given = (_conjugate(cotangents[k]) for k in ctx.outputs)
        found = self._derived(self.flat.pulled_back(inputs, ctx.outputs), ctx, given)
        gradients = dict(zip(inputs, map(_conjugate, found), strict=True))
        return tuple(map(gradients.get, range(len(wanted))))

    def tangents(self, ctx: Any, given: Sequence[Any]) -> tuple[Any, ...]:
        inputs = tuple(k for k, x in enumerate(given) if x is not None and _is_inexact(x))
        tangents = (given[k] for k in inputs)
        found = self._derived(self.flat.pushed_forward(inputs, ctx.outputs), ctx, tangents)
        return tuple(map(dict(zip(ctx.outputs, found, strict=True)).get, range(ctx.count)))


def _save(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
    inputs = [*inputs, output[-1]]
    tensors = [x if torch.is_tensor(x) else None for x in inputs]
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)
    ctx.numbers = [None if torch.is_tensor(x) else x for x in inputs]
    ctx.outputs = tuple(k for k, result in enumerate(output) if _is_inexact(result))
    ctx.count = len(output)


def _saved(ctx: Any) -> list[Any]:
    return [n if x is None else x for x, n in zip(ctx.saved_tensors, ctx.numbers, strict=True)]


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    """By itself, a custom operator refuses `torch.func`, and drops tangents without a word."""

    generate_vmap_rule = True

    @staticmethod
    def forward(operator: _Operator, *leaves: Any) -> tuple[Any, ...]:
        return tuple(operator.overload(*leaves))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        ctx.operator = inputs[0]
        _save(ctx, inputs[1:], output)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        return None, *ctx.operator.gradients(ctx, ctx.needs_input_grad[1:], cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        return ctx.operator.tangents(ctx, tangents)


class Layer(torch.library.CustomOpDef):  # type: ignore[misc]
    """Call it like the function. As an operator, it is the one for `_plain_arguments`."""

    _call: Callable[..., Any]
    _function: Callable[..., Any]
    _pickled: Callable[..., Any]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._call(*args, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return to_torch, (self._pickled,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Callable[..., Any]:
        """In a copy of a model, a method must read the copy's attributes."""
        function = copy.deepcopy(self._function, memo)
        return self if function is self._function else to_torch(function)


def _for_pytorch(leaf: Any) -> Any:
    """PyTorch cannot see a write to a NumPy array that it has saved, so it gets a copy."""
    if not isinstance(leaf, np.ndarray | np.generic):
        return leaf
    refuse_masked("an argument", leaf, ArgumentError, Code.ARGUMENT_TYPE)
    return pytorch.as_tensor(leaf.copy() if torch.is_grad_enabled() else leaf)


def _plain_arguments(program: Program) -> list[Any]:
    """For each parameter that has no default, a number if it is annotated so, or else a tensor."""
    arguments = []
    for name, parameter in program._parameters.signature.parameters.items():
        spec, kind = None, None
        with suppress(CompileError):
            spec = interpret(program._source and program._source.annotation(name))
        if isinstance(spec, NumberSpec | ConstSpec):
            kind = spec.kind
        elif isinstance(spec, ScalarType):
            kind = float if spec.is_float else int
        is_positional = parameter.kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD
        if is_positional and parameter.default is parameter.empty:
            arguments.append(kind() if kind in (int, float) else np.empty(0))
    return arguments


def layer(program: Program) -> Layer:
    operators: dict[Hashable, _Operator] = {}

    def operator_for(call: Call) -> _Operator:
        types = _schema_types(call.leaves)
        if (found := operators.get(key := (call.key, types))) is None:
            flat = Flat(program.__name__, caller(call.recipe), (*call.constants, program))
            found = operators.setdefault(key, _Operator(flat, types))
        return found

    def apply(*args: Any, **keywords: Any) -> Any:
        call = Call.of(args, keywords, _is_leaf)
        if not any(map(torch.is_tensor, call.leaves)):
            message = f"the operator {program.__name__} was given no tensor"
            raise ArgumentError(
                Code.ARGUMENT_TYPE, message, "pass one, or call the program itself."
            )
        operator = operator_for(call)
        results = operator(*map(_for_pytorch, call.leaves))
        assert operator.flat.result is not None
        return rebuilt(operator.flat.result, results)

    made: Layer = operator_for(Call.of(_plain_arguments(program), {}, _is_leaf)).definition
    made.__class__ = Layer
    # Dynamo cannot follow vyre's tracer. The stage after it runs `apply`, and finds the operator.
    made._call = torch.compiler.allow_in_graph(apply)
    made._function, source = program._function, program._source
    made._pickled = (
        source.function if source and source.importable_name(source.function) else program
    )
    return made
