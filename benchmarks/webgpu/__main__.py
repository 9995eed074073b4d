"""Measure what the host pays for a launch on webgpu, beside plain wgpu on the same adapter."""

from __future__ import annotations

import argparse
import itertools
import platform
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from typing import NamedTuple

import numpy as np

import vyre as vy
from benchmarks.kernels import saxpy
from benchmarks.tables import at_most, duration, table
from benchmarks.webgpu.plain import Saxpy
from vyre.devices.webgpu.adapters import adapters

_TARGET = 1.3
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

    yield Case("On alternating arrays", 2, alternate, lambda: (plain.launch(1), plain.launch(0)))
    yield Case(
        "With a readback",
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
        "With a new scalar",
        1,
        lambda: saxpy[_SIZE](next(our_factors), x, y, out),
        lambda: (plain.set_factor(next(their_factors)), plain.launch(0)),
    )


def measure(calls: int, rounds: int) -> str:
    device, host = vy.device("webgpu"), np.arange(3 * _SIZE, dtype=np.float32).reshape(3, _SIZE)
    arrays = [device.array(row) for row in host]
    native, features = adapters()[0].open()
    plain, rows = Saxpy(native, features.group_size, 2.0, *host[:2]), []
    for case in _cases(plain, arrays):
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(timeit.timeit(case.ours, number=calls))
            found = arrays[2].numpy()
            theirs.append(timeit.timeit(case.theirs, number=calls))
            np.testing.assert_array_equal(found, plain.read())
        times = [min(side) / calls / case.launches for side in (ours, theirs)]
        rows.append([case.title, *map(duration, times), *at_most(times[0] / times[1], _TARGET)])
    header = ["A launch of saxpy", "vyre", "Plain wgpu", "Ratio", "Target", "Result"]
    note = (
        f"{device.capabilities.description}; Python {platform.python_version()}, "
        f"wgpu {version('wgpu')}. The best mean of {calls} calls in a row."
    )
    return table("Dispatch on WebGPU", header, rows, note)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.webgpu", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a few calls, to see that it works")
    options = parser.parse_args()
    try:
        print(measure(2, 1) if options.quick else measure(_CALLS, _ROUNDS))
    except vy.DeviceError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
