"""Compile a random program two ways, and say how each differs from its steps run one by one."""

from __future__ import annotations

import linecache
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from vyre import ops
from vyre.api import program, temporaries
from vyre.artifact import compiling
from vyre.conform.case import Case
from vyre.conform.compare import differences
from vyre.conform.programs import eager
from vyre.conform.programs.generator import generate
from vyre.conform.programs.kernels import KERNELS, latest
from vyre.errors import Code, KernelFault, LimitError
from vyre.runtime import registry
from vyre.runtime.arguments import HostArray
from vyre.runtime.device import Device

_TRACED = {
    **KERNELS,
    **{"program": program.program, "while_loop": temporaries.while_loop, "keep": np.asarray},
    **{"empty": temporaries.empty, "zeros": temporaries.zeros, "where": ops.where},
    **{"total": ops.sum, "reduce": ops.reduce, "latest": latest},
    **{"least": ops.min, "greatest": ops.max},
    **{"get": operator.getitem, "put": operator.setitem, "floordiv": operator.floordiv},
}

_FILE = "<random program>"
_SIDES = {True: "fused and optimised", False: "with fuse=False and optimise=False"}


class Outcome(NamedTuple):
    """The buffers behind the arguments, then the results, if there was no fault."""

    arrays: dict[str, HostArray]
    fault: tuple[object, ...] | None


def define(source: str, vocabulary: dict[str, Any] = _TRACED) -> Any:
    names = {"__name__": "case", "np": np, "f32": np.float32, "i32": np.int32, **vocabulary}
    # The tracer follows a function's text, as it does for one in a file.
    linecache.cache[_FILE] = len(source), None, source.splitlines(keepends=True), _FILE
    exec(compile(source, _FILE, "exec"), names)
    return names["main"]


def run(function: Callable[..., Any], call: Case, device: str | Device) -> Outcome:
    args, arrays = call.allocate()
    try:
        with registry.device(device), np.errstate(all="ignore"):
            results = function(*args)
    except (KernelFault, LimitError) as error:
        if error.code == Code.DATA_RACE:
            raise
        numbers = (getattr(error, name, None) for name in ("index", "length"))
        return Outcome(arrays, (type(error).__name__, error.file, error.line, *numbers))
    return Outcome(arrays | {f"result {k}": np.asarray(r) for k, r in enumerate(results)}, None)


def expectation(source: str, call: Case) -> Outcome:
    """It leaves out what a kernel was writing when it faulted."""
    unfinished: list[Any] = []
    arrays, fault = run(define(source, eager.vocabulary(unfinished)), call, "reference")
    spoilt = {k for k, a in arrays.items() for part in unfinished if np.may_share_memory(a, part)}
    return Outcome({name: a for name, a in arrays.items() if name not in spoilt}, fault)


def disagreements(expected: Outcome, found: Outcome) -> list[str]:
    if expected.fault != found.fault:
        return [f"the fault is {found.fault}, not {expected.fault}"]
    for name, want in expected.arrays.items():
        got = found.arrays[name]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return [f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"]
    flat = [{k: side.arrays[k].ravel() for k in expected.arrays} for side in (expected, found)]
    return differences(*flat)


def check_seed(seed: int, device: str | Device) -> str | None:
    """A report with the program's source if `device` gets it wrong, else None."""
    case, rows = generate(seed), []
    try:
        main, (example, _) = define(case.source), case.calls[0].allocate()
        with registry.device(device):
            artifacts = {
                on: compiling.compile(main, *example, fuse=on, optimise=on) for on in _SIDES
            }
        for call in case.calls:
            expected = expectation(case.source, call)
            for on, artifact in artifacts.items():
                if found := disagreements(expected, run(artifact, call, device)):
                    rows += [str(call), f"seed {seed} on {device}, {_SIDES[on]}:", *found]
    except Exception as error:
        error.add_note(f"seed {seed}:\n{case.source}")
        raise
    return "\n".join([case.source, *rows]) if rows else None
