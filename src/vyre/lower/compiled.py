"""A program that is ready to be called, on any device and at any sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from vyre.array.nodes import Program
from vyre.float_mode import in_default_mode
from vyre.lower import stored
from vyre.lower.budget import Budget
from vyre.lower.refusals import Unsuited
from vyre.lower.target import Clearing, Layout, Target
from vyre.runtime import registry
from vyre.runtime.arguments import is_contiguous
from vyre.runtime.device import Array, Device
from vyre.runtime.executable import Executable
from vyre.runtime.instructions import Routine
from vyre.runtime.profile import recording
from vyre.runtime.submission import Submission
from vyre.runtime.variant import Variant
from vyre.runtime.views import is_dense
from vyre.trace.recording import Kind

# A routine that is in the disk cache needs none of the compiler.
if TYPE_CHECKING:
    from vyre.lower.explain import Explanation
    from vyre.lower.pipeline import Lowered
    from vyre.runtime.stepping import Stepper

_DEFAULT = Budget()

Compile = Callable[[Device, Sequence[Variant]], list[Executable]]


class Loaded:
    """A routine with its kernels compiled for one device. It takes its inputs' layouts on trust."""

    def __init__(
        self, program: Program, routine: Routine, device: Device, compile: Compile
    ) -> None:
        self.device = device
        executables = compile(device, routine.kernels)
        self.interpreter = device.backend._interpreter(
            routine, executables, device._pool, device._launches
        )
        self._parts = routine, executables, device
        # For each input its name, or None for a number, and whether it is written.
        self._inputs = [
            (None if rank is None else param.name or "an input", k in program.writes)
            for k, (param, (_, rank)) in enumerate(zip(program.params, routine.inputs, strict=True))
        ]

    @cached_property
    def _stepper(self) -> Stepper:
        from vyre.runtime.stepping import Stepper

        return Stepper(*self._parts)

    @in_default_mode
    def run(self, inputs: Sequence[Any], into: Mapping[int, Any] | None = None) -> list[Any]:
        work, placed = Submission(self.device), []
        is_resident, native = False, None if recording.get(None) else self.interpreter
        for x, (name, is_written) in zip(inputs, self._inputs, strict=True):
            placed.append(x.item() if name is None else work.place(x, name, is_written))
            if type(x) is Array:
                is_resident = True
            elif name and not x.flags.aligned:
                native = None

        def new(number: int, shape: tuple[int, ...], dtype: Any) -> Any:
            offered = into.get(number) if into else None
            if offered is not None and (offered.shape, offered.dtype) == (shape, dtype):
                if native or isinstance(offered, Array):
                    work.place(offered, "out", written=True)
                    return offered
            return (np if native and not is_resident else self.device).empty(shape, dtype)

        if native:
            return native.run(placed, new)
        return self._stepper.run(work, placed, is_resident, new)


class Compiled:
    """With no `budget`, nothing is fused."""

    def __init__(
        self,
        program: Program,
        budget: Budget | None = _DEFAULT,
        compile: Compile = registry.compile_all,
    ) -> None:
        self.program, self.budget = program, budget
        self._compile = compile
        self._lowered: dict[Target, Lowered] = {}
        self._routines: dict[Target, Routine] = {}
        self._loaded: dict[Hashable, Loaded] = {}

    def lowered(self, inputs: Sequence[Any], device: Device) -> Lowered:
        return self.lowered_for(self.target(inputs, device))

    def routine(self, inputs: Sequence[Any], device: Device) -> Routine:
        """What a call on such inputs would run."""
        return self.routine_for(self.target(inputs, device))

    def target(self, inputs: Sequence[Any], device: Device) -> Target:
        params = self.program.params
        if len(inputs) != len(params):
            raise Unsuited.of(self.program.name)
        layouts = tuple(self._layout(k, x, device) for k, x in enumerate(inputs))
        clearing = Clearing.UPDATED if device.capabilities.finds_unwritten else Clearing.NONE
        return Target(layouts, clearing, *Kind.of(device))

    def lowered_for(self, target: Target) -> Lowered:
        from vyre.lower.pipeline import lower

        if target not in self._lowered:
            self._lowered[target] = lower(self.program, target, self.budget)
        return self._lowered[target]

    def routine_for(self, target: Target) -> Routine:
        if target not in self._routines:
            self._routines[target] = stored.routine(
                self.program, target, self.budget, lambda: self.lowered_for(target).routine
            )
        return self._routines[target]

    def explain(self, inputs: Sequence[Any], device: Device | None = None) -> Explanation:
        """Nothing is compiled or run."""
        from vyre.lower.explain import Explanation

        if (sizes := self.program.bind(inputs)) is None:
            raise Unsuited.of(self.program.name)
        return Explanation(self.program, self.lowered(inputs, _device_for(inputs, device)), sizes)

    def _layout(self, position: int, value: Any, device: Device) -> Layout:
        param = self.program.params[position]
        if (value.dtype, value.ndim) != (param.element.dtype, param.rank):
            raise Unsuited.of(self.program.name)
        if isinstance(value, Array):
            value = value._layout
            is_packed = is_dense(value)
        elif not (param.rank or position in self.program.writes):
            return Layout.NUMBER
        else:  # A device that has memory of its own gets a dense copy.
            is_packed = value.flags.c_contiguous or not device.capabilities.shares_host_memory
        if is_packed:
            return Layout.DENSE
        return Layout.DENSE_ROWS if is_contiguous(value) else Layout.STRIDED

    @in_default_mode
    def loaded(self, inputs: Sequence[Any], device: Device) -> Loaded:
        routine = self.routine(inputs, device)
        if (loaded := self._loaded.get((device, routine))) is None:
            loaded = Loaded(self.program, routine, device, self._compile)
            self._loaded[device, routine] = loaded
        return loaded

    def __call__(
        self,
        inputs: Sequence[Any],
        device: Device | None = None,
        into: Mapping[int, Any] | None = None,
    ) -> list[Any]:
        """The results, as new arrays, which are resident if any input is.

        An input is a NumPy array or scalar, or a resident array. One that is written changes in
        place, and must be writable and share no memory with another. `into` offers dense arrays for
        some results, which must be apart from all the inputs.
        """
        return self.loaded(inputs, _device_for(inputs, device)).run(inputs, into)


def _device_for(inputs: Sequence[Any], named: Device | None) -> Device:
    homes = (x.device for x in inputs if isinstance(x, Array))
    return named or next(homes, None) or registry.current()[0]
