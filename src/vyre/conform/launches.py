"""Faults, and the grids and arguments at which a device's own limits would show."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from textwrap import indent
from typing import Any

import numpy as np

from vyre.api.from_source import from_source
from vyre.conform import compare
from vyre.conform.case import ArrayArgument, Case, SameAs
from vyre.conform.checks import Check, Disagreement, expect
from vyre.errors import KernelFault
from vyre.runtime.device import Device

_MANY = 40


def _case(grid: Any, body: str, options: str = "", /, **given: Any) -> Case:
    """Every argument is an array that may be read and written."""
    parameters = ", ".join(f"{name}: InOut" for name in given)
    lines = indent(f"i = vy.global_id()\n{body}\n", "    ")
    arguments = {
        name: ArrayArgument(value) if isinstance(value, np.ndarray) else value
        for name, value in given.items()
    }
    source = f"@vy.kernel({options})\ndef main({parameters}):\n{lines}"
    return Case(source, grid if isinstance(grid, tuple) else (grid,), arguments)


def _cases() -> dict[str, Case]:
    """Each fault is met by one invocation, so there is one right report."""
    x, octets = np.arange(64, dtype=np.int32), np.array([250, 1, 2, 3, 4], np.uint8)
    quiet, grouped = 'checks="quiet"', "workgroup=64"
    meeting = "near = vy.shared(i32, 64)\nnear[i] = {}\nvy.barrier()\nx[i] = near[63 - i]"
    many = {f"x{k}": np.arange(k, k + 3, dtype=np.int32) for k in range(_MANY)}
    return {
        "a load past the end": _case(64, "x[i] = y[i + 1]", x=x, y=x),
        "a store before the start": _case(64, "x[i - 1] = i", x=x),
        "an index beyond 32 bits": _case(1, "x[(i64(x[1]) << 32) + 3] = 0", x=x),
        "an integer that does not fit": _case(64, "x[i] = i * 40_000_000", x=x),
        "an integer beyond 64 bits": _case(3, "x[i] = (i * x[63] << 57) % 1000", x=x),
        "an index past a row": _case(9, "x[0, i] = 1", x=x.reshape(8, 8)),
        "an index into no elements": _case(1, "x[0] = y[0]", x=x, y=x[:0]),
        "an atomic past the end": _case(65, "vy.atomic_add(x, i, 1)", x=x),
        "an unaligned read past the end": _case(3, "x[i] = vy.unpack(i32, b, i)", x=x, b=octets),
        "a local index past the end": _case(5, "own = vy.local(i32, 4)\nx[i] = own[x[i]]", x=x),
        "a division by zero": _case(64, "x[i] = 7 // (x[i] - 9)", x=x),
        "a failed assertion": _case(64, 'assert x[i] != 40, "not forty"', x=x),
        "a fault before a barrier": _case(64, meeting.format("7 % x[i]"), grouped, x=x),
        "a fault in a loop": _case(1, "k = 0\nwhile x[k] >= 0:\n    k += 1\nx[0] = k", x=x),
        "quiet accesses": _case(70, "x[i - 3] = y[i + 2] + 7 // y[i]", quiet, x=x, y=x),
        "a barrier for two subgroups": _case(64, meeting.format("i + 1"), grouped, x=x),
        "bytes and their neighbours": _case(5, "b[i] += 10", b=octets),
        "contended bytes": _case(1000, "vy.atomic_add(b, i % 3 + 1, 1)", b=octets),
        "contended floats": _case(1000, "vy.atomic_add(f, i % 3, 0.5)", f=np.zeros(3, "f4")),
        "an empty argument": _case(64, "x[i] = len(y)", x=x, y=x[:0]),
        "an empty grid": _case(0, "x[i] = 5", x=x),
        "one array twice": _case(64, "x[i] += 1\ny[i] *= 2\nx[i] += y[i]", x=x, y=SameAs("x")),
        f"{_MANY} arrays": _case(3, f"x0[i] = {' + '.join(f'{k}[i]' for k in many)}", **many),
        "70,000 workgroups": _case(
            70_000, "x[i] = vy.group_id()", "workgroup=1", x=np.zeros(70_000, "i4")
        ),
        "70,000 rows": _case(
            (70_000, 1, 2),
            "x[i, vy.global_id(2)] = i + vy.global_id(1)",
            x=np.zeros((70_000, 2), "i4"),
        ),
    }


def _told(fault: KernelFault) -> tuple[object, ...]:
    return type(fault), fault.line, fault.message


def _check(case: Case, device: Device) -> None:
    expected, found = (compare.run(case, place) for place in ("reference", device))
    rows = compare.differences(expected, found)
    if isinstance(expected, KernelFault) and isinstance(found, KernelFault):
        if _told(expected) != _told(found):
            rows = [f"the device reports\n{found}\nand the reference\n{expected}"]
    if rows:
        raise Disagreement("\n".join(rows), str(case))


def _long_loop(device: Device) -> None:
    """Some drivers cut a loop short in silence. The reference would take too long over it."""
    steps, x = 70_000, np.array([0, -1], np.int32)
    case = _case(1, f"for k in range({steps}):\n    x[0] += (k & x[1]) % 7", x=x)
    from_source(case.source)[1](x)
    expect(x[0], np.int32(sum(k % 7 for k in range(steps))), f"the sum of {steps:,} steps")


def checks() -> Iterator[Check]:
    yield Check("a long loop", _long_loop)
    yield from (Check(name, partial(_check, case)) for name, case in _cases().items())
