"""What the host pays for a launch on webgpu, beside plain wgpu on the same adapter."""

from __future__ import annotations

import itertools
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import vyre as vy
from benchmarks import machine
from benchmarks.kernels.ours import saxpy
from benchmarks.rows import Row, beside
from benchmarks.suite import Run
from benchmarks.webgpu.plain import Saxpy
from vyre.devices.webgpu.adapters import adapters

WORKLOADS = ("dispatch",)
PEERS = ("wgpu",)
METHOD = """
What the host pays for a launch of saxpy on 8 elements, beside plain wgpu on the same adapter with
all that can be made in advance. It is the best mean of 50 calls in a row, over 40 rounds in which
the two take turns. vyre may cost 1.3 times as much. A driver in software serves for this.
"""

_TARGET = 1 / 1.3
_SIZE, _STAGES = 8, 10
_CALLS, _ROUNDS = 50, 40


class Case(NamedTuple):
    title: str
    launches: int  # In each call of a side.
    ours: Callable[[], object]
    theirs: Callable[[], object]


@vy.program
def _stages(x, y, out):
    """The grids differ, so that nothing is fused."""
    for _ in range(_STAGES // 2):
        saxpy[x.size - 1](2.0, y, x, out)
        saxpy[x.size](2.0, x, y, out)


def _cases(plain: Saxpy, arrays: list[vy.Array]) -> Iterator[Case]:
    x, y, out = arrays

    def alternate() -> None:
        saxpy[_SIZE](2.0, y, x, out)
        saxpy[_SIZE](2.0, x, y, out)

    yield Case(
        "A launch on alternating arrays", 2, alternate, lambda: (plain.launch(1), plain.launch(0))
    )
    yield Case(
        "A launch with a readback",
        1,
        lambda: (saxpy[_SIZE](2.0, y, x, out), out.numpy()),
        lambda: (plain.launch(1), plain.read()),
    )
    artifact, sides = vy.compile(_stages, *arrays), (1, 0) * (_STAGES // 2)
    assert artifact.plan.launches == _STAGES
    for name, call in ("a program", _stages), ("an artifact", artifact):
        ours, theirs = partial(call, x, y, out), partial(plain.launch, *sides)
        yield Case(f"One of {_STAGES} stages of {name}", _STAGES, ours, theirs)
    our_factors, their_factors = itertools.count(3.0), itertools.count(3.0)
    yield Case(
        "A launch with a new scalar",
        1,
        lambda: saxpy[_SIZE](next(our_factors), x, y, out),
        lambda: (plain.set_factor(next(their_factors)), plain.launch(0)),
    )


def rows(run: Run) -> Iterator[Row | str]:
    device, calls = machine.open_device("webgpu"), 2 if run.quick else _CALLS
    host = np.arange(3 * _SIZE, dtype=np.float32).reshape(3, _SIZE)
    arrays = [device.array(row) for row in host]
    native, features = adapters()[0].open()
    plain = Saxpy(native, features.group_size, 2.0, *host[:2])
    for case in _cases(plain, arrays):
        ours, theirs = [], []
        for _ in run.repeats(_ROUNDS):
            ours.append(timeit.timeit(case.ours, number=calls))
            found = arrays[2].numpy()
            theirs.append(timeit.timeit(case.theirs, number=calls))
            np.testing.assert_array_equal(found, plain.read())
        vyre, wgpu = (min(side) / calls / case.launches for side in (ours, theirs))
        yield beside(case.title, vyre, {"plain wgpu": wgpu}, _TARGET)
    yield f"The adapter was {device.capabilities.description}."
