"""The kernel object: it specialises on each launch's arguments, and remembers what it compiled."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, update_wrapper
from types import MethodType
from typing import Any, Literal, NamedTuple, NoReturn, overload

from vyre import ir
from vyre.analysis.single_axes import check_axes
from vyre.api.definitions import Definition, FlatDefinition, IrDefinition, PythonDefinition
from vyre.api.flattening import Flattening, holds_compound, plane_layout, plane_of
from vyre.api.plain_parameters import Plane
from vyre.dispatch import Arguments, Cache, Parameters
from vyre.dispatch.arguments import ArrayForm, ConstantForm
from vyre.dispatch.cache import Version
from vyre.dispatch.launches import LaunchShortcut
from vyre.errors import ArgumentError, Code, CompileError, LimitError, brief
from vyre.float_mode import in_default_mode
from vyre.frontend.annotations import ArraySpec, NumberSpec
from vyre.frontend.source import Source
from vyre.guards import Guard, Lookup
from vyre.ir.limits import MAX_WORKGROUP
from vyre.runtime import registry
from vyre.runtime.arguments import checked_grid, is_contiguous, need_an_axis
from vyre.runtime.device import Array, Device
from vyre.runtime.executable import Executable
from vyre.runtime.listing import Listing
from vyre.runtime.lru import Lru
from vyre.runtime.profile import recording
from vyre.runtime.submission import Submission
from vyre.runtime.variant import Variant
from vyre.trace.current import tracing

_serials = itertools.count()


class _Launch(NamedTuple):
    sizes: tuple[int, ...]
    arguments: Arguments
    version: Version[Executable]

    def add_to(self, work: Submission) -> None:
        executable, views = self.version.value, self.arguments.views
        check_axes(executable.variant.single_axes, self.sizes, self.arguments.parameters.name)
        values = [
            x if k in views or type(x) in (int, float) else x.item()
            for k, x in enumerate(self.arguments.leaves)
        ]
        work.launch(executable, self.sizes, values)


class Kernel:
    """`kernel[grid](*args)` runs `grid` invocations."""

    def __init__(self, definition: Definition) -> None:
        self.__name__ = definition.name
        self._serial = next(_serials)
        self._definition = definition
        self._cache: Cache[Executable] = Cache(self._launch)

    @cached_property
    def _parameters(self) -> Parameters:
        name, definition = self._definition.name, self._definition
        parameters = Parameters(name, definition.signature, definition.specs, f"{name}[grid]")
        if isinstance(definition, FlatDefinition):  # Its names, such as p.mass, suit no signature.
            parameters.specs = dict(definition.specs)
        return parameters

    @cached_property
    def _flat_kernels(self) -> Lru[object, Kernel]:
        return Lru(64)

    def _flattened(
        self, args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> tuple[Kernel, Flattening] | None:
        """The kernel that takes the arguments' plain parts, and those, unless all are plain."""
        how = self._definition
        if type(how) is not PythonDefinition:
            return None
        given = list(zip(how.declared.items(), self._parameters.bind(args, keywords), strict=True))
        if len(how.specs) == len(given) and (
            how.is_ours
            or not any(
                isinstance(spec, ArraySpec) and not spec.element and holds_compound(spec, value)
                for (_, spec), value in given
            )
        ):
            return None
        flat = Flattening([(name, wanted, value) for (name, wanted), value in given], len(args))
        if (kernel := self._flat_kernels.get(flat.layouts)) is None:
            options = how.workgroup, how.checks, how.fast_math
            kernel = Kernel(FlatDefinition(how.source, *options, flat.layouts))
            self._flat_kernels.put(flat.layouts, kernel)
        return kernel, flat

    def _with_planes(self, args: Sequence[Any]) -> Sequence[Any]:
        if not isinstance(self._definition, FlatDefinition):
            return args
        pairs = zip(self._definition.specs.items(), args, strict=True)
        return [plane_of(name, spec, x) if type(spec) is Plane else x for (name, spec), x in pairs]

    def __repr__(self) -> str:
        return f"<vyre kernel {self.__name__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        source = getattr(self._definition, "source", None)
        return (source and source.importable_name(self)) or (Kernel, (self._definition,))

    def __getitem__(self, grid: int | tuple[int, ...]) -> Callable[..., None]:
        # A bound method is the cheapest way to put an argument in front.
        return MethodType(self._cache.entry, "None" if grid is None else grid)

    __iter__ = None  # Python would otherwise iterate over grids for ever.

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        fix = f"give the number of invocations, as in {self.__name__}[n](...)."
        raise ArgumentError(Code.BAD_GRID, f"{self.__name__} was called without a grid", fix)

    @in_default_mode
    def inspect(self, grid: int | tuple[int, ...], /, *args: Any, **keywords: Any) -> Listing:
        """What `self[grid](*args)` would run: its IR, its assembly, and how it accesses memory."""
        if flattened := self._flattened(args, keywords):
            return flattened[0].inspect(grid, *flattened[1].values)
        return self._prepare(grid, args, keywords).version.value.listing()

    @in_default_mode
    def _launch(self, grid: object, /, *args: Any, **keywords: Any) -> None:
        if flattened := self._flattened(args, keywords):
            plain, flat = flattened[0]._cache, flattened[1]
            plain.entry(grid, *flat.values)
            if not keywords and (shortcut := flat.shortcut(plain)):
                self._cache.remember(shortcut)
            return
        if tracing.get(None):
            from vyre.api.recorded_launch import record_launch

            values = self._parameters.bind(self._with_planes(args), keywords)
            record_launch(self._definition, grid, values)
            return
        if self._parameters.is_plain and len(args) < len(self._parameters.specs):
            self._cache.entry(grid, *self._parameters.bind(args, keywords))  # Shortcuts take these.
            return
        launch = self._prepare(grid, args, keywords)
        launch.add_to(work := Submission(launch.arguments.device))
        self._remember(launch.arguments, launch.version)
        work.run()

    def _enqueue(self, device: Device, work: Submission, grid: object, args: Sequence[Any]) -> None:
        """Add a launch to a longer submission."""
        if flattened := self._flattened(args, {}):
            flattened[0]._enqueue(device, work, grid, flattened[1].values)
        else:
            self._prepare(grid, args, {}, device).add_to(work)

    def _prepare(
        self,
        grid: object,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        device: Device | None = None,
    ) -> _Launch:
        sizes = checked_grid(grid, self._definition.workgroup)
        arguments = Arguments(self._parameters, self._with_planes(args), keywords, device)
        forms: list[Any] = []  # As `Definition.lower` takes them.
        key: list[object] = [arguments.device, len(sizes)]
        written, contiguous, in_place = set(), set(), arguments.in_place
        planes = {}
        for (name, spec), form in zip(
            self._definition.specs.items(), arguments.signature, strict=True
        ):
            if isinstance(form, ConstantForm):
                forms.append(arguments.constants[form.constant])
                key.append(form.key)
            elif isinstance(form, ArrayForm) and isinstance(spec, ArraySpec):
                forms.append(view := need_an_axis(name, arguments.views[form.leaf]))
                key.append((form.dtype, form.ndim))
                if spec.access != "in":
                    written.add(form.leaf)
                if type(spec) is Plane:
                    planes[form.leaf] = plane_layout(spec, view.dtype)
                if form.leaf not in in_place or is_contiguous(view):
                    contiguous.add(form.leaf)
            else:
                number = arguments.leaves[form[0]]
                forms.append(spec.holder(name, number) if isinstance(spec, NumberSpec) else spec)
                key.append(forms[-1])
        aliases = arguments.aliases(written)
        key += frozenset(contiguous), *aliases.items()
        if (version := next(self._cache.find(tuple(key)), None)) is None:
            kernel, guards = self._definition.lower(len(sizes), forms)
            variant = Variant(kernel, frozenset(contiguous), aliases, planes)
            [executable] = registry.compile_all(arguments.device, [variant])
            version = self._cache.add(tuple(key), executable, guards, arguments.named())
        return _Launch(sizes, arguments, version)

    def _remember(self, arguments: Arguments, version: Version[Executable]) -> None:
        """Let launches like the last few skip most of the checking."""
        device, resident = arguments.device, arguments.resident
        if recording.get(()) or 0 < len(resident) < len(arguments.views):
            return
        settings = () if resident else device.backend.settings()
        guards = [Guard.take(Lookup.CONTEXT, mode) for mode in (recording, tracing)]
        guards += [*version.guards, *arguments.choice, *settings]
        kinds = [x._kind if isinstance(x, Array) else None for x in arguments.leaves]
        constants = {
            k: arguments.values[k]
            for k, form in enumerate(arguments.signature)
            if isinstance(form, ConstantForm)
        }
        self._cache.remember(
            LaunchShortcut(
                device, version.value, constants, guards, kinds if resident else None, settings
            )
        )


@overload
def kernel(function: Callable[..., Any] | ir.Kernel, /) -> Kernel: ...
@overload
def kernel(
    *,
    workgroup: int | None = None,
    checks: Literal["fault", "quiet"] = "fault",
    fast_math: bool = False,
) -> Callable[[Callable[..., Any]], Kernel]: ...
def kernel(
    function: Callable[..., Any] | ir.Kernel | None = None,
    /,
    *,
    workgroup: int | None = None,
    checks: Literal["fault", "quiet"] = "fault",
    fast_math: bool = False,
) -> Kernel | Callable[[Callable[..., Any]], Kernel]:
    """Make a kernel of a typed Python function, or of a `vyre.ir.Kernel`.

    Launch it as `kernel[grid](*args)`. It runs once for each point of the grid, which is an integer
    or a tuple of up to three. Keyword arguments and defaults work as in Python.

        @vy.kernel
        def double(x: vy.In[vy.f32], out: vy.Out[vy.f32]):
            out[vy.global_id()] = 2 * x[vy.global_id()]

        double[len(x)](x, out)

    - `workgroup` groups invocations so that they can share memory and wait for each other.
    - `checks="quiet"` turns a bad index or divisor into a zero or a dropped store, not a fault.
    - `fast_math` lets float arithmetic be contracted and reordered, so devices may differ.

    The source is read when the function is decorated, so editing the file later changes nothing. A
    function that makes kernels keeps the text that it first compiled. If that text was edited
    before then, the launch is a CompileError until you reload the module; only an edit to a local
    variable's annotation goes unseen. A helper without `@vy.func` in another file is read at the
    first launch, and is refused if it was edited since its import.
    """
    _check_options(workgroup, checks, fast_math)
    if isinstance(function, ir.Kernel):
        if (workgroup, checks, fast_math) != (None, "fault", False):
            message = "a kernel made of IR takes its options from the IR"
            raise CompileError(Code.BAD_OPTION, message, "set them on the vyre.ir.Kernel.")
        return Kernel(IrDefinition(function))
    caller_locals = sys._getframe(1).f_locals

    def decorate(function: Callable[..., Any]) -> Kernel:
        source = Source(function, caller_locals)
        size = None if workgroup is None else int(workgroup)
        made = Kernel(PythonDefinition(source, size, checks, fast_math))
        update_wrapper(made, function, updated=())
        return made

    return decorate if function is None else decorate(function)


def _check_options(workgroup: object, checks: object, fast_math: object) -> None:
    def refuse(name: str, value: object, wanted: str) -> NoReturn:
        raise CompileError(Code.BAD_OPTION, f"{name} cannot be {brief(value)}", f"use {wanted}.")

    if checks not in ("fault", "quiet"):
        refuse("checks", checks, '"fault" or "quiet"')
    if not isinstance(fast_math, bool):
        refuse("fast_math", fast_math, "True or False")
    if workgroup is None:
        return
    if not isinstance(workgroup, numbers.Integral) or isinstance(workgroup, bool) or workgroup < 1:
        refuse("workgroup", workgroup, "a positive integer, such as 256")
    if int(workgroup) > MAX_WORKGROUP:
        message = f"a workgroup of {brief(workgroup)} is above the limit of {MAX_WORKGROUP}"
        raise LimitError(Code.WORKGROUP_TOO_LARGE, message, "use a smaller workgroup.")
