"""The program object: it traces its function for each kind of call."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, update_wrapper
from operator import attrgetter
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from vyre.api import stored_traces
from vyre.api.staged import Staged
from vyre.dispatch import Arguments, Parameters
from vyre.errors import Code, CompileError, brief
from vyre.frontend.annotations import ConstSpec, NumberSpec, Spec, interpret
from vyre.frontend.source import Source
from vyre.ir.types import ScalarType
from vyre.trace.recording import Kind, Recording
from vyre.trace.traces import Trace


class Program:
    """Call it like the function that it was made of. Only a `def` or a lambda has a `source`."""

    _fast_math = False

    def __init__(self, function: Callable[..., Any], source: Source | None = None) -> None:
        self.__name__ = type(function).__name__
        update_wrapper(self, function, updated=())
        self._function, self._source = function, source

    def __repr__(self) -> str:
        return f"<vyre program {self.__name__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        from vyre.api.pickling import reduced

        return reduced(self, self._source) if self._source else (type(self), (self._function,))

    def __get__(self, instance: object, _: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @cached_property
    def _parameters(self) -> Parameters:
        is_written = self._source or inspect.ismethod(self._function)
        function = self._function if is_written else lambda *args, **keywords: None
        signature = inspect.signature(function, follow_wrapped=False)
        specs = {name: self._spec(name) for name in signature.parameters}
        return Parameters(self.__name__, signature, specs)

    def _spec(self, name: str) -> Spec | None:
        """Python ignores `int`, `float` and `bool` as annotations, and so does a program."""
        with suppress(CompileError):  # An annotation that is meant only for a type checker.
            annotation = self._source and self._source.annotation(name)
            if annotation is not bool and not isinstance(spec := interpret(annotation), NumberSpec):
                return spec
        return None

    @cached_property
    def _staged(self) -> Staged:
        return Staged(self._parameters, self._trace_for, inline=self._inline)

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **keywords: Any) -> Any: ...

    else:  # A method would add a sixth to the time of a small call.
        __call__ = property(attrgetter("_staged.cache.entry"))

    def _trace_for(self, arguments: Arguments) -> Trace:
        kind = Kind.of(arguments.device)
        found = stored_traces.trace(self, arguments, kind, lambda: self._trace(arguments, kind))
        kind = Kind.of(found.bound(arguments).device)  # A captured array may have settled it.
        return found if found.kind in (None, kind) else self._trace(arguments, kind)

    def _trace(
        self,
        arguments: Arguments,
        kind: Kind,
        speculates: bool = True,
        repeats: Mapping[int, int] | None = None,
        dense: Collection[int] | None = None,
    ) -> Trace:
        from vyre.trace.tracing import trace  # A trace from the disk cache needs no tracer.

        return trace(self._followed(), arguments, kind, speculates, repeats, dense, self._fast_math)

    def _followed(self) -> Callable[..., Any]:
        """The function, with the text that it had when it was decorated."""
        from vyre.trace.outside import is_users
        from vyre.trace.source import text_of

        if self._source and is_users(self._function):
            text_of(self._source.function, self._source)
        return self._function

    def _inline(self, recording: Recording, args: Sequence[Any], keywords: Any) -> Any:
        """A program that another calls sees the types that it would see by itself."""
        parameters = self._parameters
        values = [
            _passed_on(name, value, spec)
            for (name, spec), value in zip(
                parameters.specs.items(), parameters.bind(args, keywords), strict=True
            )
        ]
        args, keywords = parameters.unbind(values)
        outer, recording.fast_math = recording.fast_math, recording.fast_math or self._fast_math
        try:
            return recording.call(self._followed(), *args, **keywords)
        finally:
            recording.fast_math = outer


class FastProgram(Program):
    """The option is in the type, by which programs are pickled and described to the disk cache."""

    _fast_math = True


def _passed_on(name: str, value: Any, spec: Spec | None) -> Any:
    from vyre.api.recorded_launch import specialised
    from vyre.trace.steps import as_scalar

    if isinstance(spec, ScalarType) and isinstance(value, tuple):  # Of a *parameter.
        return tuple(as_scalar(name, item, spec) for item in value)
    if isinstance(spec, ScalarType) and value is not None:
        return as_scalar(name, value, spec)
    return specialised(value) if isinstance(spec, ConstSpec) else value


if TYPE_CHECKING:
    P = ParamSpec("P")
    R = TypeVar("R")

    class Typed(Program, Generic[P, R]):
        """A call has the annotated result only if its arguments have the annotated types."""

        @overload
        def __call__(self, /, *args: P.args, **keywords: P.kwargs) -> R: ...
        @overload
        def __call__(self, /, *args: Any, **keywords: Any) -> Any: ...
        def __call__(self, /, *args: Any, **keywords: Any) -> Any: ...


@overload
def program(function: Callable[P, R], *, fast_math: bool = False) -> Typed[P, R]: ...
@overload
def program(*, fast_math: bool) -> Callable[[Callable[P, R]], Typed[P, R]]: ...
def program(function: Any = ..., *, fast_math: bool = False) -> Any:
    """Compile a function that computes with NumPy, and perhaps launches kernels.

        @vy.program
        def distance(a, b):
            return np.sqrt(np.sum((a - b) ** 2))

    It gives what the function gives. Its Python runs once for each set of dtypes, ranks and
    constants, not on every call. Its steps are fused where that pays. `fast_math` lets its products
    of `f32` matrices use tensor cores, so devices may differ.

    A parameter annotated with a type such as `f32` or `In[f32]` is checked as a kernel's is, and
    Python's own annotations change nothing. A number keeps its own type on each path, except that
    Python's numbers, int64, float64 and complex128 all get the type of their sum. A change inside
    NumPy itself does not trace the function again.

    A pandas Series or Index, or an Arrow column, is a read-only array of its values, so `s[0]` goes
    by position. `.std()` and `.var()` need `ddof=`, since pandas has another default. A null, which
    to pandas includes NaN, is an ArgumentError, as are two Series of one length with different
    indexes.

    float16 and bfloat16 are promoted as in NumPy, and each operation rounds its result. Sums,
    products, means, running totals and matrix products accumulate in f32 and round once, so they
    can be more accurate than NumPy's. A temporary array of them takes four bytes an element.
    `np.nansum` and its kin see the NaNs of bfloat16, which NumPy's do not. The factorisations of
    `np.linalg` refuse float16.
    """
    if not isinstance(fast_math, bool):
        message = f"fast_math cannot be {brief(fast_math)}"
        raise CompileError(Code.BAD_OPTION, message, "use True or False.")
    kind = FastProgram if fast_math else Program

    def made(function: Callable[..., Any], depth: int = 1) -> Program:
        if isinstance(function, kind):
            return function
        if not callable(function):
            message = f"{brief(function)} is not a function"
            raise CompileError(Code.NO_SOURCE, message, "put the decorator directly above a def.")
        if isinstance(function, FunctionType):
            return kind(function, Source(function, sys._getframe(depth).f_locals, runs=True))
        return kind(function)

    return made if function is ... else made(function, 2)
