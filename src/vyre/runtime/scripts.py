"""Run a script through the plain steps, for a device that has no better way, or to time each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vyre.errors import Code, LimitError
from vyre.runtime.interrupts import heed
from vyre.runtime.steps import Download, Launch, Repeat, Run, Slot, Span, Step


def endless(loop: Repeat) -> LimitError:
    return LimitError(
        Code.TOO_MANY_STEPS,
        f"while_loop's flag is still set after max_steps={loop.max_steps}",
        "raise max_steps, or check that the body clears the flag.",
        loop.location,
    )


def filled(arg: Any, slots: Sequence[Any]) -> Any:
    """An argument of a script's launch, given what its slots hold."""
    if isinstance(arg, Slot):
        return slots[arg.number]
    if not isinstance(arg, Span):
        return arg
    held = slots[arg.buffer.number]
    if isinstance(held, Span):
        return Span(held.buffer, held.offset, *arg[2:])
    if held.size > 1 and math.prod(arg.shape) == 1:  # A flag, which is the first element.
        held = held[(slice(1),) * held.ndim]
    return held.reshape(arg.shape)  # Only a dense array is seen in another shape.


def unrolled(steps: Sequence[Step], run_and_wait: Callable[[list[Step]], None]) -> list[Step]:
    """`steps` without scripts. What precedes each test of a loop's flag is run, not returned."""
    pending: list[Step] = []

    def is_set(flag: Any) -> bool:
        value = np.empty(1, flag.dtype)
        if isinstance(flag, Span):
            pending.append(Download(flag.buffer, flag.offset, value.view(np.uint8)))
        run_and_wait(pending.copy())
        pending.clear()
        return bool(value[0] if isinstance(flag, Span) else flag.flat[0])

    for step in steps:
        if isinstance(step, Run):
            _follow(step.script.steps, step.slots, pending, is_set)
        else:
            pending.append(step)
    return pending


def _follow(
    items: Sequence[Launch | Repeat],
    slots: Sequence[Any],
    pending: list[Step],
    is_set: Callable[[Any], bool],
) -> None:
    for item in items:
        if isinstance(item, Launch):
            pending.append(item._replace(args=[filled(arg, slots) for arg in item.args]))
            continue
        count = 0
        while is_set(filled(item.flag, slots)):
            if count == item.max_steps:
                raise endless(item)
            heed()
            _follow(item.body, slots, pending, is_set)
            count += 1
