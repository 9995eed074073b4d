"""Lower an artifact's programs, with its optimised kernels, its machine code and its distrust."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from vyre.array.nodes import Program
from vyre.artifact.optimising import Optimiser
from vyre.artifact.targets import MachineCode
from vyre.errors import Error
from vyre.lower import Compiled
from vyre.lower.budget import Budget
from vyre.lower.confinement import confined
from vyre.lower.target import Target
from vyre.runtime import cache as code_cache
from vyre.runtime import container, registry
from vyre.runtime.device import Device
from vyre.runtime.executable import Executable
from vyre.runtime.instructions import Routine
from vyre.runtime.lru import Lru
from vyre.runtime.variant import Variant

if TYPE_CHECKING:
    from vyre.lower.pipeline import Lowered


class Options:
    """With no `budget`, nothing is fused. `code` is always saved, and run only if `is_trusted`."""

    def __init__(
        self,
        budget: Budget | None,
        optimiser: Optimiser | None,
        code: MachineCode,
        is_trusted: bool,
    ) -> None:
        self.budget, self.optimiser, self.is_trusted = budget, optimiser, is_trusted
        self.code: dict[str, Mapping[str, bytes]] = {}
        self.usable: dict[str, bytes] = {}
        self._compiled: Lru[Program, Compiled] = Lru(128)
        self.use(code)

    def use(self, code: MachineCode) -> None:
        self.code.update(code)
        for pieces in code.values() if self.is_trusted else ():
            self.usable.update(pieces)

    def compiled(self, program: Program) -> Compiled:
        if (compiled := self._compiled.get(program)) is None:
            self._compiled.put(program, compiled := _Lowering(program, self))
        return compiled


class _Lowering(Compiled):
    def __init__(self, program: Program, options: Options) -> None:
        pieces = options.usable

        def compile(device: Device, variants: Sequence[Variant]) -> list[Executable]:
            token = code_cache.supplied.set(pieces)
            try:
                return registry.compile_all(device, variants)
            finally:
                code_cache.supplied.reset(token)

        super().__init__(program, options.budget, compile)
        self._optimiser, self._is_trusted = options.optimiser, options.is_trusted
        self._adapted: dict[tuple[Routine, Device], Routine] = {}

    def lowered_for(self, target: Target) -> Lowered:
        with self._blaming_the_file():
            return super().lowered_for(target)

    def routine(self, inputs: Sequence[Any], device: Device) -> Routine:
        if (key := (routine := super().routine(inputs, device), device)) not in self._adapted:
            if optimiser := self._optimiser:
                kernels = [
                    optimiser.for_device(each, device.capabilities) for each in routine.kernels
                ]
                routine = replace(routine, kernels=kernels)
            routine = routine if self._is_trusted else confined(routine, self.program.name)
            self._adapted[key] = routine
        return self._adapted[key]

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        """The verifier passes some programs that no trace gives, and lowering may trip on those."""
        try:
            yield
        except Exception as error:
            if self._is_trusted or isinstance(error, Error | MemoryError):
                raise
            raise container.malformed(
                self.program.name, f"it cannot be lowered: {error!r}"
            ) from error
