"""The kernel object: it specialises on each launch's arguments, and remembers what it compiled."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import update_wrapper
from types import MethodType
from typing import Any, Literal, NoReturn, overload

from vyre import ir
from vyre.analysis.single_axes import check_axes
from vyre.api.binding import Binding
from vyre.api.definitions import Definition, IrDefinition, PythonDefinition
from vyre.api.shortcuts import Entry, Shortcut
from vyre.api.trace.current import tracing
from vyre.errors import ArgumentError, Code, CompileError, LimitError, brief
from vyre.float_mode import in_default_mode
from vyre.frontend.source import Source
from vyre.guards import Guard, Lookup, refreshed
from vyre.ir.limits import MAX_WORKGROUP
from vyre.runtime import registry
from vyre.runtime.arguments import checked_grid
from vyre.runtime.backend import Executable
from vyre.runtime.listing import Listing
from vyre.runtime.lru import Lru
from vyre.runtime.profile import recording
from vyre.runtime.submission import Submission
from vyre.runtime.variant import Variant

_MAX_VARIANTS = 64
_MAX_SHORTCUTS = 4

_serials = itertools.count()


@dataclass
class _Compiled:
    executable: Executable
    captured: Sequence[Guard]
    constants: Sequence[Any]  # Keeps alive the objects that the key names by identity.


class Kernel:
    """`kernel[grid](*args)` runs `grid` invocations."""

    def __init__(self, definition: Definition) -> None:
        self.__name__ = definition.name
        self._serial = next(_serials)
        self._definition = definition
        self._compiled: Lru[Hashable, _Compiled] = Lru(_MAX_VARIANTS)
        self._chain([])

    def __repr__(self) -> str:
        return f"<vyre kernel {self.__name__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        source = getattr(self._definition, "source", None)
        return (source and source.importable_name(self)) or (Kernel, (self._definition,))

    def __getitem__(self, grid: int | tuple[int, ...]) -> Callable[..., None]:
        # A bound method is the cheapest way to put an argument in front.
        return MethodType(self._entry, "None" if grid is None else grid)

    __iter__ = None  # Python would otherwise iterate over grids for ever.

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        fix = f"give the number of invocations, as in {self.__name__}[n](...)."
        raise ArgumentError(Code.BAD_GRID, f"{self.__name__} was called without a grid", fix)

    @in_default_mode
    def inspect(self, grid: int | tuple[int, ...], /, *args: Any, **keywords: Any) -> Listing:
        """What `self[grid](*args)` would run: its IR, its assembly, and how it accesses memory."""
        rank = len(checked_grid(grid, self._definition.workgroup))
        binding = Binding(self._definition, args, keywords)
        return self._compile(rank, binding).executable.listing()

    @in_default_mode
    def _launch(self, grid: object, /, *args: Any, **keywords: Any) -> None:
        if tracer := tracing.get(None):
            tracer.launch(self._definition, grid, args, keywords)
            return
        sizes = checked_grid(grid, self._definition.workgroup)
        binding = Binding(self._definition, args, keywords)
        compiled = self._compile(len(sizes), binding)
        check_axes(compiled.executable.variant.single_axes, sizes, self.__name__)
        self._remember(binding, compiled)
        work = Submission(binding.device)
        work.launch(compiled.executable, sizes, binding.values)
        work.run()

    def _enqueue(self, work: Submission, grid: object, args: Sequence[Any]) -> None:
        """Add a launch to a longer submission."""
        sizes = checked_grid(grid, self._definition.workgroup)
        binding = Binding(self._definition, args, {}, work.device)
        executable = self._compile(len(sizes), binding).executable
        check_axes(executable.variant.single_axes, sizes, self.__name__)
        work.launch(executable, sizes, binding.values)

    def _compile(self, grid_rank: int, binding: Binding) -> _Compiled:
        key = binding.device, grid_rank, binding.key
        compiled = self._compiled.get(key)
        captured = None if compiled is None else refreshed(compiled.captured)
        if compiled is None or captured is None:
            kernel, captured = self._definition.lower(grid_rank, binding.all)
            variant = Variant(kernel, binding.contiguous, binding.aliases)
            constants = [binding.all[position] for position in binding.constants]
            compiled = _Compiled(registry.compile_for(binding.device, variant), captured, constants)
            self._compiled.put(key, compiled)
        compiled.captured = captured
        return compiled

    def _remember(self, binding: Binding, compiled: _Compiled) -> None:
        """Let launches like the last few skip most of the checking."""
        if recording.get(()) or (binding.resident and not binding.kinds):
            return
        guards = [Guard.take(Lookup.CONTEXT, mode) for mode in (recording, tracing)]
        guards += compiled.captured
        settings = () if binding.resident else binding.device.backend.settings()
        guards += [*binding.choice, *settings]
        shortcut = Shortcut(
            binding.device, compiled.executable, binding.constants, guards, binding.kinds, settings
        )
        shortcuts, _ = self._newest
        if any(shortcut.same_as(known) for known in shortcuts):
            return
        # Every entry is made again, for today's settings, so one that tests for others must go.
        current = (known for known in shortcuts if refreshed(known.settings) is not None)
        self._chain([*current, shortcut][-_MAX_SHORTCUTS:])

    def _chain(self, shortcuts: list[Shortcut]) -> None:
        def last(grid: object, /, *args: Any, **keywords: Any) -> None:
            # What `launch = kernel[n]` kept may be older than the shortcut for this call.
            newest, head = self._newest
            (self._launch if newest is shortcuts else head)(grid, *args, **keywords)

        entry: Entry = last
        for known in shortcuts:
            entry = known.entry(entry)
        self._newest: tuple[list[Shortcut], Entry] = shortcuts, entry
        self._entry = entry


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

    `workgroup` groups invocations so that they can share memory and wait for each other.
    `checks="quiet"` turns a bad index or divisor into a zero or a dropped store, not a fault.
    `fast_math` lets float arithmetic be contracted and reordered, so devices may differ.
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
