"""The program object: it traces its function once for each set of types and ranks."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, update_wrapper
from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.api.artifact import Artifact, build
from vyre.api.repeats import Checked, Repeats, leaves
from vyre.api.runner import Runner
from vyre.api.signatures import KINDS, Call, classify
from vyre.api.targets import resolve
from vyre.api.trace.captures import captured_by
from vyre.api.trace.expressions import as_scalar
from vyre.api.trace.values import Symbol, TracedArray
from vyre.api.tracer import Kind, Tracer, tracing
from vyre.errors import ArgumentError, Code, CompileError, brief
from vyre.float_mode import in_default_mode
from vyre.frontend.annotations import Spec, interpret
from vyre.frontend.source import Source
from vyre.guards import Guard, fingerprint, refreshed
from vyre.ir.limits import too_deep
from vyre.ir.types import ScalarType
from vyre.planner.graph import Graph, Parameter, Result
from vyre.planner.plan import Budget
from vyre.runtime import registry
from vyre.runtime.array import Array
from vyre.runtime.lru import Lru

if TYPE_CHECKING:
    from vyre.api.optimising import Helpers


@dataclass
class _Trace:
    runner: Runner
    guards: Sequence[Guard]
    held: Sequence[Any] = field(repr=False)


def _kind_of(values: Sequence[Any]) -> Kind:
    homes = (value.device for value in values if isinstance(value, Array))
    return Kind.of(next(homes, None) or registry.current()[0])


class Program:
    """Call it like the function that it was made of."""

    def __init__(self, source: Source) -> None:
        update_wrapper(self, source.function, updated=())
        self._source = source
        self._traces: Lru[Hashable, _Trace] = Lru(64)
        self._repeats = Repeats()
        self._is_scheduled = False  # If so, each kind of device has traces of its own.

    def __repr__(self) -> str:
        return f"<vyre program {self._source.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        from vyre.api.pickling import reduced

        return reduced(self, self._source)

    @cached_property
    def _signature(self) -> inspect.Signature:
        signature = inspect.signature(self._source.function)
        if any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
            raise CompileError(
                Code.UNSUPPORTED_SYNTAX, "a program cannot take **kwargs", "list the parameters."
            )
        return signature

    @cached_property
    def _specs(self) -> dict[str, Spec | None]:
        specs = {}
        for name in self._signature.parameters:
            try:
                specs[name] = interpret(self._source.annotation(name))
            except CompileError:  # An annotation that is meant only for a type checker.
                specs[name] = None
        return specs

    @cached_property
    def _is_plain(self) -> bool:
        return all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in self._signature.parameters.values())

    def _named(
        self, args: Sequence[Any], keywords: dict[str, Any]
    ) -> list[tuple[str, Any, Spec | None]]:
        """Each argument, with its name and annotation. A *parameter gives one for each item."""
        specs = self._specs
        if self._is_plain and not keywords and len(args) == len(specs):
            return list(zip(specs, args, specs.values(), strict=True))
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            name = self._source.name
            parts = self._signature.parameters.values()
            names = (f"{p.name}=..." if p.kind is p.KEYWORD_ONLY else p.name for p in parts)
            fix = f"call it as {name}({', '.join(names)})."
            raise ArgumentError(Code.ARGUMENT_COUNT, f"cannot call {name}: {error}", fix) from None
        bound.apply_defaults()
        named = []
        for name, value in bound.arguments.items():
            if self._signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
                named += [(f"{name}{k}", item, specs[name]) for k, item in enumerate(value)]
            else:
                named.append((name, value, specs[name]))
        return named

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if tracer := tracing.get(None):
            named = self._named(args, keywords)
            return self._record(tracer, [_passed_on(tracer, *each) for each in named])
        out = keywords.pop("out", None) if "out" not in self._specs else None
        return self._repeats.run(args, keywords, out, self._checked)

    def _checked(self, args: Sequence[Any], keywords: dict[str, Any]) -> Checked:
        trace, values = self._traced(args, keywords)
        call = Call(trace.runner.graph, values)
        names = [parameter.name for parameter in trace.runner.graph.parameters]
        # The last match, since the items of a *parameter come first and may be named alike.
        places = [*range(len(args)), *(len(names) - 1 - names[::-1].index(k) for k in keywords)]
        return Checked(trace.runner, call, trace.runner.bind(call), trace.guards, places)

    def _traced(
        self,
        args: Sequence[Any],
        keywords: dict[str, Any],
        kind_for: Callable[[Sequence[Any]], Kind] = _kind_of,
    ) -> tuple[_Trace, list[Any]]:
        pairs = [classify(*named) for named in self._named(args, keywords)]
        parameters, values = [p for p, _ in pairs], [value for _, value in pairs]
        constants = [value for p, value in pairs if p.kind == "constant"]
        key = tuple(parameters), fingerprint(tuple(constants))
        trace = self._traces.get((key, self._is_scheduled and kind_for(values)))
        guards = None if trace is None else refreshed(trace.guards)
        if trace is None or guards is None:
            kind = kind_for(values)
            graph, guards, held = self._trace(parameters, values, kind)
            trace = _Trace(Runner(graph, Budget()), guards, held)
            self._traces.put((key, self._is_scheduled and kind), trace, leaves(constants))
        trace.guards = guards
        return trace, [*values, *trace.held]

    def _trace(
        self, parameters: Sequence[Parameter], values: Sequence[Any], kind: Kind
    ) -> tuple[Graph, list[Guard], list[Any]]:
        tracer, stand_ins = Tracer(len(parameters), kind), list(values)
        for k, p in enumerate(parameters):
            if p.kind == "scalar":
                stand_ins[k] = Symbol(tracer, tracer.term("argument", k), KINDS[p.form], p.type)
            elif p.kind == "array" and p.type:
                shape = [tracer.term("size", k, axis) for axis in range(p.form)]
                stand_ins[k] = tracer.new_array(p.type, shape, p.name, k)
        constants = (v for p, v in zip(parameters, values, strict=True) if p.kind == "constant")
        tracer.watch(captured_by(*constants))
        token = tracing.set(tracer)
        try:
            result = _result(tracer, self._record(tracer, stand_ins))
        except RecursionError:
            raise too_deep() from None
        finally:
            tracing.reset(token)
        if tracer.kind != kind and kind in tracer.suits:  # A resident graph has settled the device.
            return self._trace(parameters, values, tracer.kind)
        self._is_scheduled |= bool(tracer.suits)
        held = [array for array, _ in tracer.held.values()]
        hidden = (Parameter("a graph", "array", a.element, a.ndim) for _, a in tracer.held.values())
        tables = (*parameters, *hidden), tuple(tracer.terms), tuple(tracer.tensors)
        graph = Graph(self._source.name, *tables, tuple(tracer.blocks[0]), result)
        return graph, tracer.guards(), held

    def _record(self, tracer: Tracer, values: Sequence[Any]) -> Any:
        named = [name for name, p in self._signature.parameters.items() if p.kind is p.KEYWORD_ONLY]
        count = len(values) - len(named)
        tracer.watch(captured_by(self._source.function))
        keywords = dict(zip(named, values[count:], strict=True))
        return self._source.function(*values[:count], **keywords)


def _passed_on(tracer: Tracer, name: str, value: Any, spec: Spec | None) -> Any:
    """A program that another calls sees the scalar types that it would see by itself."""
    if isinstance(spec, ScalarType) and value is not None:
        return as_scalar(tracer, name, value, spec)
    return value


def _result(tracer: Tracer, value: Any) -> Result:
    if isinstance(tracer.own(value), TracedArray):
        return "array", value.number
    if isinstance(value, Symbol | int | float | np.integer | np.floating | np.bool_):
        return "term", tracer.term_of(value)
    if isinstance(value, tuple | list):
        kind = "tuple" if isinstance(value, tuple) else "list"
        return kind, *(_result(tracer, item) for item in value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return "dict", *((key, _result(tracer, item)) for key, item in value.items())
    if value is None:
        return ("none",)
    fix = "return its arrays and numbers, alone or in tuples, lists and dicts."
    raise CompileError(Code.BAD_TRACE, f"a program cannot return {brief(value)}", fix)


def program(function: Callable[..., Any]) -> Program:
    """Make a program of a function that launches kernels and computes with arrays.

    The function is traced, so its Python runs once for each set of dtypes and ranks, not on every
    call. Its steps are fused where that pays, and run as one submission.
    """
    return Program(Source(function, sys._getframe(1).f_locals, runs=True))


@in_default_mode
def compile(
    program: Program,
    /,
    *args: Any,
    targets: Iterable[str] = (),
    budget: Budget | None = None,
    fuse: bool = True,
    helpers: Helpers | None = None,
) -> Artifact:
    """What `vy.compile` does. Without `helpers`, kernels get only the plain passes."""
    from vyre.api.optimising import Optimiser  # A direct call of a program does without it.

    if not isinstance(program, Program):
        fix = "decorate a function with @vy.program; it may launch a single kernel."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(program)} is not a program", fix)
    if not isinstance(budget, Budget | None):
        fix = "write, for example, budget=vy.Budget(candidates=64)."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(budget)} is not a budget", fix)
    resolved = resolve(targets)
    only_gpus = {target.is_gpu for target in resolved.values()} == {True}
    # An artifact runs on any device, so its workgroups never wait for each other.
    trace, values = program._traced(args, {}, lambda v: Kind(only_gpus or _kind_of(v).is_gpu))
    traced = trace.runner
    if len(values) > len(program._named(args, {})):
        message = f"{traced.graph.name} queries a graph, which an artifact cannot hold"
        fix = "call the program itself, or run the query first and pass its result in."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
    optimiser = Optimiser(helpers) if helpers else None
    runner = Runner(traced.graph, (budget or Budget()) if fuse else None, (), optimiser)
    return build(runner, Call(runner.graph, values), resolved)
