"""The two ways to define a kernel: a Python function, or IR from another front end."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Protocol

from vyre.analysis.effects import written_arrays
from vyre.api.plain_parameters import Undeclared, plain_parameters, put_together
from vyre.errors import ArgumentError, Code, CompileError, Error
from vyre.frontend.annotations import ArraySpec, ConstSpec, NumberSpec, Spec
from vyre.frontend.layouts import Compound, Layout, layout_of
from vyre.frontend.source import Source
from vyre.frontend.values import Array, Origin, Scalar, Term, from_python
from vyre.guards import Guard
from vyre.ir.nodes import Kernel, Outlined, Region, Value
from vyre.ir.types import BY_DTYPE, ArrayType, ScalarType
from vyre.ir.verifier import verify
from vyre.passes.inline import inline_calls

if TYPE_CHECKING:
    from vyre.frontend.context import Unit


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

    @property
    def is_ours(self) -> bool:
        return str(self.source.function.__module__).startswith("vyre.")

    @cached_property
    def declared(self) -> dict[str, Layout]:
        return {name: self._layout(name) for name in self.source.signature.parameters}

    @cached_property
    def specs(self) -> dict[str, Spec]:
        """A compound parameter has none: only a `FlatDefinition` can be lowered for it."""
        return {name: own for name, own in self.declared.items() if not isinstance(own, Compound)}

    def _layout(self, name: str) -> Layout:
        try:
            if spec := layout_of(self.source.annotation(name)):
                return spec
            raise CompileError(
                Code.BAD_ANNOTATION,
                f"the parameter {name} needs one of vyre's types",
                f"write, for example, {name}: f32, {name}: In[f32] or {name}: Out[f32].",
            )
        except Error as error:
            error.at(self.source.locate(self.source.parameter(name)))
            raise

    def lower(self, grid_rank: int, args: Sequence[Any]) -> tuple[Kernel, list[Guard]]:
        if not self.is_ours:
            return self._settled(grid_rank, args)
        from vyre.api import library_cache

        def inlined() -> tuple[Kernel, list[Guard]]:
            kernel, guards = self._settled(grid_rank, args)
            return inline_calls(kernel), guards

        forms = (
            (value.dtype, value.ndim) if isinstance(spec, ArraySpec) else value
            for spec, value in zip(self.specs.values(), args, strict=True)
        )
        options = grid_rank, self.workgroup, self.checks, self.fast_math
        layouts = getattr(self, "layouts", ())
        return library_cache.lowered(self.source, (*options, *layouts, *forms), inlined)

    def _settled(self, grid_rank: int, args: Sequence[Any]) -> tuple[Kernel, list[Guard]]:
        return self._lower(grid_rank, args)

    def _lower(
        self, grid_rank: int, args: Sequence[Any], unwritten: Collection[str] = ()
    ) -> tuple[Kernel, list[Guard]]:
        # With a warm cache, the library's kernels need none of the front end.
        from vyre.frontend.context import Unit
        from vyre.passes.narrowing import narrow_integers
        from vyre.passes.updates import settle_updates

        terms: list[Term] = []
        params: list[Value] = []
        for (name, spec), value in zip(self.specs.items(), args, strict=True):
            if isinstance(spec, ConstSpec):
                terms.append(from_python(value))
            elif isinstance(spec, ArraySpec):
                access = "in" if name in unwritten else spec.access
                type = ArrayType(BY_DTYPE[value.dtype], (None,) * value.ndim, access)
                params.append(Value(type, name))
                terms.append(Array(params[-1], access))
            else:
                origin = Origin.COMPUTED if isinstance(spec, NumberSpec) else Origin.NAMED
                params.append(Value(value, name))
                terms.append(Scalar(params[-1], origin))
        unit = Unit(grid_rank, self.workgroup, self.fast_math, self.checks == "quiet")
        body = self.body(unit, params, self.arguments(terms))
        kernel = Kernel(self.name, body, grid_rank, self.workgroup, self.checks)
        finished = narrow_integers(settle_updates(kernel))
        if not self.is_ours:
            finished = Outlined.of(finished, kernel)
        return finished, list(unit.captures.guards.values())

    def arguments(self, terms: Sequence[Term]) -> dict[str, Term]:
        return dict(zip(self.specs, terms, strict=True))

    def body(self, unit: Unit, params: Sequence[Value], arguments: Mapping[str, Term]) -> Region:
        from vyre.frontend.lower import lower_kernel

        return lower_kernel(unit, self.source, params, arguments)


@dataclass(eq=False)
class FlatDefinition(PythonDefinition):
    """It takes the plain parts of arguments that have these layouts."""

    layouts: tuple[Layout, ...]

    @property
    def names(self) -> list[str]:
        return list(self.source.signature.parameters)

    @cached_property
    def specs(self) -> dict[str, Spec]:
        pairs = zip(self.names, self.layouts, strict=True)
        return {name: spec for pair in pairs for name, spec in plain_parameters(*pair)}

    @cached_property
    def signature(self) -> inspect.Signature:
        kind = inspect.Parameter.POSITIONAL_ONLY
        names = (f"arg{k}" for k in range(len(self.specs)))
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def _settled(self, grid_rank: int, args: Sequence[Any]) -> tuple[Kernel, list[Guard]]:
        """An array with no annotation is an input, unless the kernel writes it."""
        lowered = self._lower(grid_rank, args)
        if names := {name for name, spec in self.specs.items() if isinstance(spec, Undeclared)}:
            written = written_arrays(inline_calls(lowered[0]).body.walk())
            if unwritten := names - {array.name for array in written}:
                with suppress(CompileError):  # A helper declares that it may write one of them.
                    return self._lower(grid_rank, args, unwritten)
        return lowered

    def arguments(self, terms: Sequence[Term]) -> dict[str, Term]:
        plain, pairs = iter(terms), zip(self.names, self.layouts, strict=True)
        return {name: put_together(layout, plain) for name, layout in pairs}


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
