"""What an artifact can hold machine code for: targets such as "cpu" and "cuda:sm_90"."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from vyre.errors import ArgumentError, Code, brief
from vyre.runtime import registry
from vyre.runtime.backend import Backend
from vyre.runtime.host import HostBackend
from vyre.trace.recording import Kind

# For each target, its entries of the cache of compiled code, by name.
MachineCode: TypeAlias = Mapping[str, Mapping[str, bytes]]


class Target(NamedTuple):
    backend: type[Backend]
    architecture: str

    @property
    def kind(self) -> Kind:
        """The device may be absent, and then has no capability record to ask."""
        is_gpu = not issubclass(self.backend, HostBackend)
        keeps_running = is_gpu  # As on CUDA. If not, a call compiles its own.
        return Kind(is_gpu, keeps_running, self.backend._has_tensor_cores(self.architecture))


def resolve(names: Iterable[str]) -> dict[str, Target]:
    """Each target by its full name. A device that has no machine code gives none."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        example = [names] if isinstance(names, str) else ["cpu", "cuda"]
        message = f"targets must be a list of names, not {brief(names)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, f"write targets={brief(example)}.")
    found = {}
    for name in names:
        if not isinstance(name, str):
            fix = 'write a name such as "cpu", "cuda" or "cuda:sm_90".'
            raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(name)} is not a target", fix)
        kind, colon, named = name.partition(":")
        backend = registry.backend_class(kind)
        for architecture in backend.architectures(named if colon else None):
            found[f"{kind}:{architecture}"] = Target(backend, architecture)
    return found
