"""A program's launches, prepared once for each set of arrays and numbers that it is called with."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from vyre.devices.webgpu.launches import Dispatch, prepare
from vyre.runtime.lru import Lru
from vyre.runtime.scripts import filled
from vyre.runtime.steps import Launch, Repeat, Run, Span

_KEPT = 4


class Loop(NamedTuple):
    repeat: Repeat
    flag: Span
    body: Sequence[Dispatch | Loop]


def _prepared(steps: Sequence[Launch | Repeat], slots: Sequence[Any]) -> list[Dispatch | Loop]:
    return [
        prepare(step._replace(args=[filled(arg, slots) for arg in step.args]))
        if isinstance(step, Launch)
        else Loop(step, filled(step.flag, slots), _prepared(step.body, slots))
        for step in steps
    ]


def stages(run: Run) -> Sequence[Dispatch | Loop]:
    script, slots = run
    if script.prepared is None:
        script.prepared = Lru(_KEPT)
    known: Lru[Hashable, list[Dispatch | Loop]] = script.prepared
    # The text tells 0.0 from -0.0.
    key = tuple([slot[:2] if type(slot) is Span else repr(slot) for slot in slots])
    if (found := known.get(key)) is None:
        known.put(key, found := _prepared(script.steps, slots))
    return found
