"""vy.compile and vy.load: the api's own, given the parts of the compiler that use the library.

Those are imported only when they have work to do. Each runs in a context of its own, away from the
caller's device, trace, profile and trusted code.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any

from vyre.api import artifact
from vyre.api import program as programs
from vyre.api.optimising import Helpers, Outcome
from vyre.errors import ArgumentError, Code, DeviceError, brief
from vyre.ir.nodes import Kernel
from vyre.lower.plan import Budget
from vyre.planner.ordering import Edge

if TYPE_CHECKING:
    from vyre.runtime.container import FilePath


def _optimise(kernel: Kernel, kind: str) -> Outcome:
    from vyre.selfhost.optimiser import optimised

    return Context().run(optimised, kernel, kind)


def _find_detours(after: Mapping[int, set[int]], pairs: Sequence[Edge]) -> list[bool] | None:
    from vyre.selfhost.reachability import find_detours

    try:
        return Context().run(find_detours, after, pairs)
    except DeviceError:  # This system has no CPU device.
        return None


HELPERS = Helpers(_optimise, _find_detours)


def compile(
    program: programs.Program,
    /,
    *args: Any,
    targets: Iterable[str] = (),
    budget: Budget | None = None,
    fuse: bool = True,
    optimise: bool = True,
) -> artifact.Artifact:
    """Trace, plan and optimise `program` for arguments like `args`, which it does not change.

    The artifact takes any sizes, and runs on any device. It also stores machine code for each of
    `targets`, such as "cpu", "cuda" or "cuda:sm_90". With `optimise=False`, its kernels get only
    the passes that every kernel gets.
    """
    if not isinstance(optimise, bool):
        message = f"optimise cannot be {brief(optimise)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use True or False.")
    helpers = HELPERS if optimise else None
    return programs.compile(
        program, *args, targets=targets, budget=budget, fuse=fuse, helpers=helpers
    )


def load(path: FilePath, trust_native: bool = False) -> artifact.Artifact:
    """Open a saved program. Its IR is verified, and is compiled here when it is first called.

    With `trust_native`, stored machine code is run instead if it suits this vyre and this device.
    Such code can do anything, so trust only a file that you would run as an executable.
    """
    return artifact.load(path, trust_native, HELPERS)
