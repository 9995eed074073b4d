"""vy.compile and vy.load: those of vyre.artifact, given the optimiser, which uses the library.

It is imported only when it has work to do, and runs in a context of its own, away from the
caller's device, trace, profile and trusted code.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import Context
from typing import TYPE_CHECKING, Any

from vyre.api.program import Program
from vyre.artifact import loading
from vyre.artifact.artifact import Artifact
from vyre.artifact.optimising import Outcome
from vyre.errors import ArgumentError, Code, brief
from vyre.ir.nodes import Kernel
from vyre.lower.budget import Budget

if TYPE_CHECKING:
    from vyre.runtime.container import FilePath


def _optimise(kernel: Kernel, kind: str) -> Outcome:
    from vyre.selfhost.optimiser import optimised

    return Context().run(optimised, kernel, kind)


def compile(
    program: Program,
    /,
    *args: Any,
    targets: Iterable[str] = (),
    budget: Budget | None = None,
    fuse: bool = True,
    optimise: bool = True,
) -> Artifact:
    """Trace, plan and optimise `program` for arguments like `args`, which it does not change.

    The artifact takes any sizes, and runs on any device. It also stores machine code for each of
    `targets`, such as "cpu", "cuda" or "cuda:sm_90". With `optimise=False`, its kernels get only
    the passes that every kernel gets.
    """
    if not isinstance(optimise, bool):
        message = f"optimise cannot be {brief(optimise)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use True or False.")
    from vyre.artifact import compiling  # A process that only loads needs none of it.

    return compiling.compile(program, args, targets, budget, fuse, _optimise if optimise else None)


def load(path: FilePath, trust_native: bool = False) -> Artifact:
    """Open a saved program. Its IR is verified, and is compiled here when it is first called.

    With `trust_native`, stored machine code is run instead if it suits this vyre and this device.
    Such code can do anything, so trust only a file that you would run as an executable.
    """
    return loading.load(path, trust_native, _optimise)
