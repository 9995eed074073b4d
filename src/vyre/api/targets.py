"""Compile a plan's kernels ahead of time, for targets such as "cpu" and "cuda:sm_90"."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from vyre.api.runner import Runner
from vyre.api.scripting import Bound, Layout
from vyre.api.signatures import Call
from vyre.errors import ArgumentError, Code, brief
from vyre.ir.nodes import Kernel
from vyre.planner import reductions
from vyre.planner.facts import Sizes
from vyre.planner.graph import Reduce
from vyre.planner.partition import Partition
from vyre.runtime import registry
from vyre.runtime.backend import Backend
from vyre.runtime.host import HostBackend
from vyre.runtime.variant import Variant

# For each target, its entries of the cache of compiled code, by name.
MachineCode: TypeAlias = Mapping[str, Mapping[str, bytes]]


class Target(NamedTuple):
    backend: type[Backend]
    architecture: str

    @property
    def is_gpu(self) -> bool:
        """The device may be absent, and then has no capability record to ask."""
        return not issubclass(self.backend, HostBackend)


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


def precompile(
    runner: Runner, call: Call, planned: Partition, targets: Mapping[str, Target]
) -> MachineCode:
    """Also optimise the kernels: for the targets, or if there are none for the call's device."""
    optimiser = runner.optimiser
    layouts = _layouts(runner, call, planned) if targets or optimiser else []

    @cache
    def kernels(is_gpu: bool) -> list[Kernel]:
        return [
            optimiser.kernel(kernel, same, is_gpu, save=True) if optimiser else kernel
            for kernel, _, same in layouts
        ]

    if not targets:
        kernels(call.device.capabilities.is_gpu)
    return {
        name: dict(
            target.backend.precompile(Variant(kernel, contiguous, dict(same)), target.architecture)
            for kernel, (_, contiguous, same) in zip(kernels(target.is_gpu), layouts, strict=True)
        )
        for name, target in targets.items()
    }


def _layouts(runner: Runner, call: Call, planned: Partition) -> list[Layout]:
    """What `call` would compile, and what it would if its arrays were dense, apart or larger."""
    found: dict[Layout, None] = {}

    def note(layout: Layout) -> Any:
        found[layout] = None

    exact, dense = runner._for_aliases(call), Sizes(call.sizes.args)
    usual = planned if exact is runner and dense == call.sizes else runner.partition(dense)
    for planner, partition, strides in ((exact, planned, call.strides), (runner, usual, {})):
        Bound(partition.problem.facts, planner.stages(partition), strides, note)
        for node in partition.problem.depths:
            for kernel in reductions.later_passes(node) if isinstance(node, Reduce) else ():
                note((kernel, frozenset([1, 2]), ()))
    return list(found)
