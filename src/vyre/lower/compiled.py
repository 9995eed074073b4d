"""A program that is ready to be called, on any device and at any sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from vyre.array.nodes import Program, Value
from vyre.float_mode import in_default_mode
from vyre.lower.bufferize import Clearing
from vyre.lower.explain import Explanation
from vyre.lower.guards import Unsuited
from vyre.lower.pipeline import Layout, Lowered, Target, lower
from vyre.lower.plan import Budget
from vyre.runtime import registry
from vyre.runtime.arguments import checked_array, read_only
from vyre.runtime.array import Array
from vyre.runtime.backend import Executable, Interpreter
from vyre.runtime.device import Device
from vyre.runtime.profile import recording
from vyre.runtime.stepping import Stepper
from vyre.runtime.submission import Submission
from vyre.runtime.variant import Variant
from vyre.runtime.views import is_dense

_DEFAULT = Budget()

Compile = Callable[[Device, Variant], Executable]


class _Loaded:
    """A routine with its kernels compiled for one device."""

    def __init__(self, lowered: Lowered, device: Device, compile: Compile) -> None:
        self.routine = routine = lowered.routine
        self.executables = [compile(device, kernel) for kernel in routine.kernels]
        self.interpreter = device.backend._interpreter(
            routine, self.executables, device._pool, device._launches
        )
        self.stepper = Stepper(routine, self.executables, device)


class Compiled:
    """With no `budget`, nothing is fused.

    The program of a stranger `is_foreign`, and must not see what its memory held before.
    """

    def __init__(
        self,
        program: Program,
        budget: Budget | None = _DEFAULT,
        is_foreign: bool = False,
        compile: Compile = registry.compile_for,
    ) -> None:
        self.program, self.budget, self.is_foreign = program, budget, is_foreign
        self._compile = compile
        self._lowered: dict[Target, Lowered] = {}
        self._loaded: dict[Hashable, _Loaded] = {}
        # Those that a shortcut may give dense host arrays to.
        self.plain: dict[Device, Interpreter] = {}

    def lowered(self, inputs: Sequence[Any], device: Device) -> Lowered:
        """What a call on such inputs would run."""
        params = self.program.params
        if len(inputs) != len(params):
            raise Unsuited.of(self.program.name)
        layouts = tuple(self._layout(k, x, device) for k, x in enumerate(inputs))
        clearing = Clearing.UPDATED if device.capabilities.finds_unwritten else Clearing.NONE
        target = Target(
            layouts, Clearing.ALL if self.is_foreign else clearing, device.capabilities.is_gpu
        )
        if target not in self._lowered:
            self._lowered[target] = lower(self.program, target, self.budget)
        return self._lowered[target]

    def explain(self, inputs: Sequence[Any], device: Device | None = None) -> Explanation:
        """Nothing is compiled or run."""
        if (sizes := self.program.bind(inputs)) is None:
            raise Unsuited.of(self.program.name)
        return Explanation(self.program, self.lowered(inputs, _device_for(inputs, device)), sizes)

    def _layout(self, position: int, value: Any, device: Device) -> Layout:
        param, is_written = self.program.params[position], position in self.program.writes
        if (value.dtype, value.ndim) != (param.element.dtype, param.rank):
            raise Unsuited.of(self.program.name)
        if isinstance(value, Array):
            value = value._layout
        elif not (param.rank or is_written):
            return Layout.NUMBER
        else:
            checked_array(_name(param), value.reshape(value.shape or 1), None, is_written)
            if is_written and not value.flags.writeable:
                raise read_only(_name(param))
            if not device.capabilities.shares_host_memory:  # It gets a dense copy.
                return Layout.DENSE
        if is_dense(value) or 0 in value.shape:
            return Layout.DENSE
        has_gaps = value.shape[-1] > 1 and value.strides[-1] != value.dtype.itemsize
        return Layout.STRIDED if has_gaps else Layout.DENSE_ROWS

    @in_default_mode
    def __call__(
        self,
        inputs: Sequence[Any],
        device: Device | None = None,
        into: Mapping[int, Any] | None = None,
    ) -> list[Any]:
        """The results, as new arrays, which are resident if any input is.

        An input is a NumPy array or scalar, or a resident array. One that is written changes in
        place, and must share no memory with another. `into` offers dense arrays for some results,
        which must be apart from all the inputs.
        """
        resident = next((x for x in inputs if isinstance(x, Array)), None)
        device = _device_for(inputs, device)
        lowered = self.lowered(inputs, device)
        if (loaded := self._loaded.get((device, lowered.routine))) is None:
            self._loaded[device, lowered.routine] = loaded = _Loaded(lowered, device, self._compile)
        routine, work = loaded.routine, Submission(device)
        numbers = [k for k, (_, rank) in enumerate(routine.inputs) if rank is None]
        placed = [
            x.item() if k in numbers else work.place(x, _name(param), k in self.program.writes)
            for k, (param, x) in enumerate(zip(self.program.params, inputs, strict=True))
        ]
        hosted = [x for x in inputs if not isinstance(x, Array)]
        is_native = (
            loaded.interpreter and not recording.get(None) and all(x.flags.aligned for x in hosted)
        )

        def new(number: int, shape: tuple[int, ...], dtype: Any) -> Any:
            offered = into.get(number) if into else None
            if offered is not None and (offered.shape, offered.dtype) == (shape, dtype):
                if isinstance(offered, Array) or is_native:
                    work.place(offered, "out", written=True)
                    return offered
            return (np if resident is None and is_native else device).empty(shape, dtype)

        if loaded.interpreter and is_native:
            if resident is None and all(x.flags.c_contiguous for x in hosted):
                self.plain[device] = loaded.interpreter
            return loaded.interpreter.run(placed, new)
        return loaded.stepper.run(work, placed, resident is not None, new)


def _device_for(inputs: Sequence[Any], named: Device | None) -> Device:
    homes = (x.device for x in inputs if isinstance(x, Array))
    return named or next(homes, None) or registry.current()[0]


def _name(param: Value) -> str:
    return param.name or "an input"
