"""Time a program's candidate plans on example inputs, and keep the fastest."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from vyre.array.nodes import Program
from vyre.lower.budget import Budget
from vyre.lower.compiled import Compiled
from vyre.lower.search import STORE_COST, Measured
from vyre.runtime.device import Array, Device

# The likeliest first: the usual plan, ones that recompute more or less, and the unfused one.
_STORE_COSTS = STORE_COST, 4 * STORE_COST, 0, 16 * STORE_COST, None
_RUNS = 3


def measure(
    program: Program,
    budget: Budget,
    inputs: Sequence[Any],
    device: Device,
    compile: Callable[[Program, Budget], Compiled] = Compiled,
) -> Budget:
    """A budget that gives the fastest plan. The inputs are left as they are."""
    if not budget.measurements:
        return budget
    given = Measured(**{field.name: getattr(budget, field.name) for field in fields(Budget)})
    began, plans = time.monotonic(), dict[object, tuple[Measured, Compiled]]()
    for store_cost in _STORE_COSTS:
        is_late = budget.seconds is not None and time.monotonic() - began >= budget.seconds
        if plans and is_late:
            break
        compiled = compile(program, choice := replace(given, store_cost=store_cost))
        lowered = compiled.lowered(inputs, device)
        kernels = tuple(kernel.digest for kernel in lowered.routine.kernels)
        plans.setdefault((frozenset(lowered.fusion.stored), kernels), (choice, compiled))
    *fused, last = plans.values()
    # The unfused plan is always one of the candidates.
    considered = [*fused[: budget.candidates - 1], last]
    timed = considered[: budget.measurements]
    best, _ = min(timed, key=lambda plan: _seconds(plan[1], inputs, device))
    is_cut = len(considered) < len(plans)
    return replace(best, considered=len(considered), timed=len(timed), has_more_candidates=is_cut)


def _seconds(compiled: Compiled, inputs: Sequence[Any], device: Device) -> float:
    """The best of a few runs, each on its own copies of the inputs that it writes."""
    best = math.inf
    for _ in range(_RUNS + 1):
        args = list(inputs)
        for k in compiled.program.writes:
            args[k] = device.array(args[k]) if isinstance(args[k], Array) else np.array(args[k])
        loaded = compiled.loaded(args, device)
        device.synchronize()
        began = time.perf_counter()
        loaded.run(args)
        device.synchronize()
        best = min(best, time.perf_counter() - began)
    return best
