"""Derivatives of programs and plain functions, which are programs themselves."""

from __future__ import annotations

import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial, update_wrapper
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from vyre.api.program import Program
from vyre.api.pull_back import with_pull_back
from vyre.dispatch import Parameters
from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.frontend.source import Source
from vyre.guards import Guard, Lookup
from vyre.trace.current import tracing
from vyre.trace.recording import Recording


class _Kind(NamedTuple):
    """Which derivative. A "vjp" takes a cotangent and the arguments, and a "value" only those."""

    name: str
    argnums: int | tuple[int, ...] = 0
    has_aux: bool = False


class Derivative(Program):
    def __init__(self, function: Callable[..., Any], kind: _Kind) -> None:
        self._function, self._source, self._kind = function, None, kind
        self.__name__ = f"{kind.name}_{getattr(function, '__name__', type(function).__name__)}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Derivative, (self._function, self._kind)

    @property
    def _description(self) -> tuple[Any, ...]:
        return *self._kind, self._function

    @cached_property
    def _parameters(self) -> Parameters:
        inner = self._function
        if not isinstance(inner, Program) or self._kind.name in ("vjp", "jvp"):
            inner = Program(inner if isinstance(inner, MethodType) else partial(inner))
        return Parameters(self.__name__, inner._parameters.signature, inner._parameters.specs)

    def _followed(self) -> Callable[..., Any]:
        return self._traced

    def _inline(self, recording: Recording, args: Sequence[Any], keywords: Any) -> Any:
        return self._traced(*args, **keywords)

    def _traced(self, /, *args: Any, **keywords: Any) -> Any:
        from vyre.trace import derivatives

        function, (name, argnums, has_aux) = self._function, self._kind
        if name == "jvp":
            return jvp(function, *args)
        if name == "value":
            return vjp(function, *args)[0]
        if name == "vjp":
            return vjp(function, *args[1:])[1](args[0])
        positions = argnums if isinstance(argnums, tuple) else (argnums,)
        value, extra, found = derivatives.value_and_grad(
            function, args, keywords, positions, has_aux
        )
        gradient = found if isinstance(argnums, tuple) else found[0]
        if name == "grad":
            return (gradient, extra) if has_aux else gradient
        return ((value, extra) if has_aux else value), gradient


def _derivative(function: Any, kind: _Kind, names: Mapping[str, Any]) -> Derivative:
    """`names` are the caller's variables, which the function's annotations may mention."""
    if not callable(function):
        message = f"{brief(function)} is not a function"
        raise CompileError(Code.NO_SOURCE, message, "pass the function itself, without calling it.")
    if tracing.get(None):
        return Derivative(function, kind)
    slot = (
        _slot(function, kind) if isinstance(function, FunctionType | MethodType | Program) else []
    )
    if not slot:
        if isinstance(function, FunctionType):
            function = Program(function, Source(function, names, runs=True))
        slot.append(Derivative(function, kind))
    return slot[0]


@lru_cache(maxsize=64)
def _slot(function: Any, kind: _Kind) -> list[Derivative]:
    """So that `vy.grad(f)(x)` in a loop traces `f` once."""
    return []


def _positions(argnums: Any) -> int | tuple[int, ...]:
    try:
        is_several = isinstance(argnums, tuple | list | range)
        return tuple(map(operator.index, argnums)) if is_several else operator.index(argnums)
    except TypeError:
        message = f"argnums must be an integer or a tuple of them, not {brief(argnums)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "give the arguments' positions.") from None


def grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Program:
    """A program that gives the gradient of `function`, which must return one real number.

    The gradient is with respect to the argument at the position `argnums`, or is a tuple if that is
    one. With `has_aux`, the function returns a pair, whose second item comes after the gradient.

        vy.grad(lambda x: np.sum(x * x))(np.array([1.0, 2.0]))  # [2, 4]

    The gradient has the argument's containers, shapes and dtypes, with None for what is not a
    float. That of a structured array is a dict of its fields. For complex numbers, the direction of
    steepest ascent is the gradient's conjugate, as in JAX.
    """
    kind = _Kind("grad", _positions(argnums), bool(has_aux))
    return _derivative(function, kind, sys._getframe(1).f_locals)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Program:
    """Like `grad`, but the program gives what the function returns, and then the gradient.

    With `has_aux`, that is `((value, extra), gradient)`.
    """
    kind = _Kind("value_and_grad", _positions(argnums), bool(has_aux))
    return _derivative(function, kind, sys._getframe(1).f_locals)


def _call(function: Any) -> Callable[[Sequence[Any]], tuple[Any, None]]:
    from vyre.trace.current import current

    return lambda args: (current().call(function, *args), None)


def vjp(function: Callable[..., Any], /, *args: Any) -> tuple[Any, Callable[[Any], Any]]:
    """The result of `function(*args)`, and its pull-back.

    The pull-back takes a cotangent like the result, and gives a tuple with a gradient for each
    argument, which is None for one that has no floats.

    Outside a program, the pull-back keeps copies of the arguments and runs the function again, so
    later changes to them do not reach it. Inside a program it shares the forward pass.
    """
    if tracing.get(None):
        from vyre.trace import derivatives

        return derivatives.vjp(_call(function), args)[:2]
    names = sys._getframe(1).f_locals
    forward, backward = (_derivative(function, _Kind(name), names) for name in ("value", "vjp"))
    return with_pull_back(forward, backward, args)


def jvp(
    function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[Any, Any]:
    """The result of `function(*primals)`, and its derivative in the direction of `tangents`.

    There is a tangent for each argument. None stands for zero.
    """
    if not all(isinstance(x, tuple | list) for x in (primals, tangents)):
        fix = "call it as vy.jvp(f, (x,), (dx,))."
        raise ArgumentError(
            Code.ARGUMENT_TYPE, "the arguments and their tangents must be tuples", fix
        )
    if len(primals) != len(tangents):
        message = f"there are {len(primals)} arguments, and {len(tangents)} tangents"
        raise ArgumentError(Code.ARGUMENT_COUNT, message, "give one for each, or None for zero.")
    if tracing.get(None):
        from vyre.trace import derivatives

        return derivatives.jvp(_call(function), primals, tangents)
    program = _derivative(function, _Kind("jvp"), sys._getframe(1).f_locals)
    result, tangent = program(tuple(primals), tuple(tangents))
    return result, tangent


class custom_vjp:
    """Decorate a function whose gradient is written by hand, and then call its `defvjp`.

    The function may not write to its arguments, and each value that is being differentiated must
    reach it as an argument. Forward mode and higher orders follow from the two passes; forward mode
    needs a backward pass that is linear in its cotangent. That pass gets a cotangent of zero for
    elements that were not used, and must give no NaN for them.
    """

    _parameters = None  # The tracer calls what has this attribute directly.

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self._function, self._passes = function, tuple[Any, ...]()

    def defvjp(self, forward: Callable[..., Any], backward: Callable[[Any, Any], Any]) -> None:
        """`forward(*args)` gives the function's result, and whatever `backward` will need of it.

        `backward(that, cotangent)` gives a tuple with a gradient, or None, for each argument.
        """
        self._passes = forward, backward

    def __get__(self, instance: object, _: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        if not (recording := tracing.get(None)):
            return self._function(*args, **keywords)
        if not recording.order:
            return recording.call(self._function, *args, **keywords)
        from vyre.trace.rules import with_gradient

        if not self._passes:
            message = f"{getattr(self, '__name__', 'this function')} has no gradient yet"
            fix = "call its defvjp(forward, backward)."
            raise CompileError(Code.NO_DERIVATIVE, message, fix)
        recording.guards.append(Guard.take(Lookup.ATTRIBUTE, self, "_passes"))
        bound = inspect.signature(self._function).bind(*args, **keywords)
        bound.apply_defaults()
        if bound.kwargs:
            message = "a function with a custom gradient cannot have keyword-only arguments"
            raise CompileError(Code.BAD_CALL, message, "make them positional.")
        forward, backward = (partial(recording.call, each) for each in self._passes)
        return with_gradient(forward, backward, *bound.args)
