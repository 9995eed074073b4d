"""The two ways to define a kernel: a Python function, or IR from another front end."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol

from vyre.errors import ArgumentError, Code, CompileError, Error
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, Spec, interpret
from vyre.frontend.source import Source
from vyre.frontend.values import Array, Origin, Scalar, Term, from_python
from vyre.guards import Guard
from vyre.ir.nodes import Kernel, Outlined, Value
from vyre.ir.types import BY_DTYPE, ArrayType, ScalarType
from vyre.ir.verifier import verify
from vyre.passes.inline import inline_calls


class Definition(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def workgroup(self) -> int | None: ...
    @property
    def signature(self) -> inspect.Signature: ...
    @property
    def specs(self) -> dict[str, Spec]: ...

    def lower(self, grid_rank: int, args: Sequence[Any]) -> tuple[Kernel, list[Guard]]:
        """The IR, and the captured values on which it depends.

        `args` has each array, each constant, and the type in which each scalar is passed.
        """


@dataclass(eq=False)
class PythonDefinition:
    source: Source
    workgroup: int | None
    checks: Literal["fault", "quiet"]
    fast_math: bool

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def signature(self) -> inspect.Signature:
        return self.source.signature

    @cached_property
    def specs(self) -> dict[str, Spec]:
        return {name: self._spec(name) for name in self.signature.parameters}

    def _spec(self, name: str) -> Spec:
        try:
            if spec := interpret(self.source.annotation(name)):
                return spec
            raise CompileError(
                Code.BAD_ANNOTATION,
                f"the parameter {name} needs one of vyre's types",
                f"write, for example, {name}: f32, {name}: In[f32] or {name}: Out[f32].",
            )
        except Error as error:
            error.at(self.source.locate(self.source.parameter(name)))
            raise

    @property
    def _is_ours(self) -> bool:
        return str(self.source.function.__module__).startswith("vyre.")

    def lower(self, grid_rank: int, args: Sequence[Any]) -> tuple[Kernel, list[Guard]]:
        if not self._is_ours:
            return self._lower(grid_rank, args)
        from vyre.api import library_cache

        def inlined() -> tuple[Kernel, list[Guard]]:
            kernel, guards = self._lower(grid_rank, args)
            return inline_calls(kernel), guards

        forms = (
            (value.dtype, value.ndim) if isinstance(spec, ArraySpec) else value
            for spec, value in zip(self.specs.values(), args, strict=True)
        )
        options = grid_rank, self.workgroup, self.checks, self.fast_math
        return library_cache.lowered(self.source, (*options, *forms), inlined)

    def _lower(self, grid_rank: int, args: Sequence[Any]) -> tuple[Kernel, list[Guard]]:
        # With a warm cache, the library's kernels need none of the front end.
        from vyre.frontend.context import Unit
        from vyre.frontend.lower import lower_kernel
        from vyre.passes.narrowing import narrow_integers
        from vyre.passes.updates import settle_updates

        arguments: dict[str, Term] = {}
        for (name, spec), value in zip(self.specs.items(), args, strict=True):
            if isinstance(spec, ConstSpec):
                arguments[name] = from_python(value)
            elif isinstance(spec, ArraySpec):
                type = ArrayType(BY_DTYPE[value.dtype], (None,) * value.ndim, spec.access)
                arguments[name] = Array(Value(type, name), spec.access)
            else:
                origin = Origin.COMPUTED if isinstance(spec, NumberSpec) else Origin.NAMED
                arguments[name] = Scalar(Value(value, name), origin)
        unit = Unit(grid_rank, self.workgroup, self.fast_math)
        body = lower_kernel(unit, self.source, arguments)
        kernel = Kernel(self.name, body, grid_rank, self.workgroup, self.checks)
        finished = narrow_integers(settle_updates(kernel))
        if not self._is_ours:
            finished = Outlined.of(finished, kernel)
        return finished, list(unit.captures.guards.values())


class IrDefinition:
    def __init__(self, kernel: Kernel) -> None:
        verify(kernel)
        self.kernel = kernel
        self.name = kernel.name
        self.workgroup = kernel.workgroup
        names = [param.name for param in kernel.params]
        usable = len(set(names)) == len(names) and all(name.isidentifier() for name in names)
        names = names if usable else [f"arg{k}" for k in range(len(names))]
        self.specs: dict[str, Spec] = {
            name: p.type
            if isinstance(p.type, ScalarType)
            else ArraySpec(p.type.space, p.type.element)
            for name, p in zip(names, kernel.params, strict=True)
        }
        kind = inspect.Parameter.POSITIONAL_ONLY
        self.signature = inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def lower(self, grid_rank: int, args: Sequence[Any]) -> tuple[Kernel, list[Guard]]:
        if grid_rank != self.kernel.grid_rank:
            message = f"{self.name} needs a grid of rank {self.kernel.grid_rank}, not {grid_rank}"
            raise ArgumentError(Code.BAD_GRID, message, "give one size for each axis.")
        for name, param, value in zip(self.specs, self.kernel.params, args, strict=True):
            if isinstance(param.type, ArrayType) and value.ndim != param.type.rank:
                message = f"{name} must have rank {param.type.rank}, not {value.ndim}"
                raise ArgumentError(Code.ARGUMENT_TYPE, message, "reshape it.")
        return self.kernel, []
