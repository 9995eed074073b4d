"""Kernels that a device may give several elements a thread, at the edges of doing so."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.conform.checks import Disagreement, expect
from vyre.conform.large.inputs import Checks, numbers, sizes
from vyre.errors import KernelFault
from vyre.frontend.annotations import In, InOut, Out, f32, i32, i64, u8
from vyre.frontend.intrinsics import global_id
from vyre.runtime.device import Device

_SHORT = 1, 3, 4, 5, 15, 16, 17, 1023, 1024, 1025
# Where two inputs and the output start, in elements from an aligned address.
_OFFSETS = (0, 0, 0), (1, 1, 1), (0, 1, 0), (0, 0, 3), (2, 4, 8), (16, 32, 16)
_MARGIN, _SHIFTED = 64, 2**19 + 1


@kernel
def _mix(a: In[Any], b: In[Any], out: Out[Any]) -> None:
    i = global_id()
    out[i] = a[i] * 3 + b[i]


@kernel
def _widen(a: In[u8], b: In[f32], out: Out[i64]) -> None:
    i = global_id()
    out[i] = i64(a[i]) * i + i64(b[i])


@kernel
def _larger_neighbour(a: In[i32], b: In[i32], out: InOut[i32]) -> None:
    i = global_id()
    if a[i + 1] > b[i]:
        out[i] += a[i + 1]


@kernel
def _rows(a: In[f32], out: Out[f32]) -> None:
    i, j = global_id(0), global_id(1)
    out[i, j] = a[i, j] + a[i + 1, j + 1]


@kernel(checks="quiet")
def _quiet(a: In[i32], out: Out[i32]) -> None:
    i = global_id()
    out[i] = a[i] + 1


@kernel
def _risky(a: In[i32], divisors: In[i32], out: Out[i32]) -> None:
    i = global_id()
    assert divisors[i] >= 0, "negative"
    out[i] = a[i] // divisors[i]


def _launches(main: Any, model: Any, dtypes: Any, device: Device, largest: int) -> None:
    """The arrays are longer than the grid, and all of the output is compared."""
    hosts = [numbers(dtype, largest + _MARGIN, seed) for seed, dtype in enumerate(dtypes)]
    a, b = device.array(hosts[0]), device.array(hosts[1])
    for size in (*(size for size in _SHORT if size < largest), *sizes(largest)):
        for offsets in _OFFSETS if size <= _SHIFTED else _OFFSETS[:2]:
            expected = hosts[2][: size + _MARGIN].copy()
            out = device.array(expected)
            main[size](*(each[k:] for each, k in zip((a, b, out), offsets, strict=True)))
            x, y, old = (each[k:] for each, k in zip((*hosts[:2], expected), offsets, strict=True))
            old[:size] = model(x[:size], y[:size], old[:size], x[1 : size + 1])
            expect(out, expected, f"with a grid of {size:,} and offsets {offsets}, the output")


def _views(dtype: str, device: Device, largest: int) -> None:
    size = min(largest, _SHIFTED)
    host = numbers(dtype, 2 * size)
    resident, s = device.array(host), np.s_
    for keys in (
        (s[:size], s[size:], s[:size]),
        (s[size:], s[size:], s[size:]),
        (s[::2], s[::2], s[1::2]),
        (s[: size - 1 : -1], s[size:], s[:size]),
    ):
        _mix[size](*(resident[key] for key in keys))
        host[keys[2]] = host[keys[0]] * 3 + host[keys[1]]
        expect(resident, host, f"after a launch on {keys}, the array")


def _two_axes(device: Device, largest: int) -> None:
    for width in 5, 64, 257, 1024, 1027:
        height = max(2, min(largest, _SHIFTED) // width)
        a, expected = (numbers("f4", height * width, k).reshape(height, width) for k in (0, 1))
        out = device.array(expected)
        _rows[height - 1, width - 1](device.array(a), out)
        expected[:-1, :-1] = a[:-1, :-1] + a[1:, 1:]
        expect(out, expected, f"with rows of {width}, the output")


def _quiet_ends(device: Device, largest: int) -> None:
    size = min(largest, _SHIFTED)
    host = numbers("i4", size)
    for read, written in (size // 2 + 1, size - size // 7), (size, size // 3):
        out, expected = device.zeros(size, i32), np.ones(size, np.int32)
        _quiet[size](device.array(host)[:read], out[:written])
        expected[:read] += host[:read]
        expected[written:] = 0
        expect(out, expected, f"with {read:,} to read and {written:,} to write, the output")


def _fault(device: Device, size: int, *args: Any) -> str:
    try:
        _risky[size](*args)
        device.synchronize()
    except KernelFault as fault:
        return fault.message
    return "nothing"


def _faults(device: Device, size: int) -> None:
    """One invocation faults. Any of the others may have run, but nothing else may be written."""
    host, middle, last = numbers("i4", size), size // 2 | 1, size - 1
    a, unwritten = device.array(host), np.full(size, np.iinfo(np.int32).max, np.int32)
    for culprit, divisor, read, written, told in (
        (middle, 0, size, size, "zero"),
        (middle + 1, -1, size, size, "negative"),
        (last, 2, last, size, f"index {last} "),
        (last, 2, size, last, f"index {last} "),
    ):
        divisors, out = np.full(size, 2, np.int32), device.array(unwritten)
        divisors[culprit] = divisor
        message = _fault(device, size, a[:read], device.array(divisors), out[:written])
        if told not in message:
            raise Disagreement(f"invocation {culprit:,} should report {told!r}, not {message!r}")
        found = out.numpy()
        expected = np.where(found == unwritten, unwritten, host // 2)
        expected[culprit] = unwritten[culprit]
        expect(found, expected, f"after {message!r}, the output")


def checks() -> Checks:
    for name in "u8", "i16", "f32", "i64":
        dtype = f"{name[0]}{int(name[1:]) // 8}"
        mixing = partial(_launches, _mix, lambda a, b, *_: a * 3 + b, [dtype] * 3)
        yield f"element-wise on {name}", mixing
        yield f"aliases and strides of {name}", partial(_views, dtype)

    def widened(a: Any, b: Any, *_: Any) -> Any:
        return a * np.arange(len(a)) + b.astype(np.int64)

    def larger(_: Any, b: Any, old: Any, after: Any) -> Any:
        return np.where(after > b, old + after, old)

    yield "element-wise on three widths", partial(_launches, _widen, widened, ["u1", "f4", "i8"])
    yield "a store under a condition", partial(_launches, _larger_neighbour, larger, ["i4"] * 3)
    yield "rows of many widths", _two_axes
    yield "quiet accesses past the ends", _quiet_ends
    yield "a fault in a large grid", _faults
