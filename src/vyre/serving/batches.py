"""On a GPU with no resident kernel, let several jobs share one wait for the device.

A job that starts also runs some that are still waiting, and leaves their outputs for their turns.
Only jobs that have no effects do so. One can therefore still be cancelled, and after an error each
can run again by itself.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from vyre.errors import Error
from vyre.ir import ops
from vyre.lower.compiled import Loaded
from vyre.runtime.device import Array, Device
from vyre.runtime.instructions import Jump, Read, Routine

_MAX_JOBS = 32
_MAX_BYTES = 128 << 10  # Of one job's arguments. A larger job hides its own wait.


def can_share(routine: Routine) -> bool:
    """Whether it has no effects, no wait of its own, and no loop that might never end."""
    steps = enumerate(routine.instructions)
    return not (
        routine.writes
        or any(type(s) is Read or (type(s) is Jump and s.place <= k) for k, s in steps)
        or any(kernel.inlined.uses(ops.LOOP, ops.PRINT) for kernel in routine.kernels)
    )


@dataclass(eq=False)
class _Member:
    loaded: Loaded
    inputs: Sequence[Any]
    outputs: list[Any] | None = None
    is_tried: bool = False


class Batches:
    """Any thread may add a job, and one worker runs them."""

    def __init__(self, device: Device, capacity: int) -> None:
        self._device = device
        self._waiting: deque[weakref.ref[_Member]] = deque(maxlen=capacity)

    def call(self, loaded: Loaded, inputs: Sequence[Any]) -> Callable[[], list[Any]]:
        """In place of `loaded.run(inputs)`, for host inputs and a routine that can share."""
        if sum(x.nbytes for x in inputs) > _MAX_BYTES:
            return partial(loaded.run, inputs)
        self._waiting.append(weakref.ref(member := _Member(loaded, inputs)))
        return partial(self._run, member)

    def _run(self, first: _Member) -> list[Any]:
        batch, is_tried, first.is_tried = [first], first.is_tried, True
        while not is_tried and self._waiting and len(batch) < _MAX_JOBS:
            if (member := self._waiting.popleft()()) and not member.is_tried:
                member.is_tried = True
                batch.append(member)
        if len(batch) > 1:
            with suppress(Error):
                self._run_together(batch)
        return first.loaded.run(first.inputs) if first.outputs is None else first.outputs

    def _run_together(self, batch: Sequence[_Member]) -> None:
        device, made = self._device, []
        try:
            for member in batch:
                inputs = [device.array(x) if x.ndim else x for x in member.inputs]
                made.append(member.loaded.run(inputs))
        except BaseException:
            device.synchronize()  # Or the next job would get their faults.
            raise
        resident = [x for outputs in made for x in outputs if type(x) is Array]
        copies = dict(zip(map(id, resident), device.run(read=resident), strict=True))
        if not any(x.size for x in resident):  # There was nothing to wait for.
            device.synchronize()
        for member, outputs in zip(batch, made, strict=True):
            member.outputs = [copies.get(id(x), x) for x in outputs]
