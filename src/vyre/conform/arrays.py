"""The contract of resident arrays, with NumPy's arrays as the model."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from vyre.api.kernel import kernel
from vyre.conform.checks import Check, Disagreement, expect
from vyre.errors import IndexFault
from vyre.frontend.annotations import In, Out, i32
from vyre.frontend.intrinsics import global_id
from vyre.ir.types import SCALAR_TYPES, ScalarType
from vyre.runtime.device import Device

_SHAPES = [(), (1,), (7,), (3, 5), (2, 3, 4), (2, 3, 1, 4), (0,), (0, 3), (3, 0), (2, 0, 2)]
_S = np.s_
_KEYS: list[Any] = [
    *(_S[2], _S[-1], _S[1, 2], _S[1, -2, 3], _S[np.int64(1)], _S[()]),
    *(_S[...], _S[..., 1], _S[1, ..., ::2], _S[1:3], _S[:, 1:4, 2:]),
    *(_S[::2], _S[::-1], _S[::-1, ::-1, ::-1], _S[3:0:-2, ::3, -2::-3]),
    *(_S[2:2], _S[9:], _S[:, 4:1], _S[-99:99], _S[:: 10**30], _S[-9::-1, 4]),
    *(_S[None], _S[:, None, 2], _S[1, 2, ..., None]),
]


@kernel
def _double(x: In[i32], out: Out[i32]) -> None:
    out[global_id()] = 2 * x[global_id()]


def _numbered(*shape: int) -> Any:
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def _round_trips(type: ScalarType, device: Device) -> None:
    for shape in _SHAPES:
        host = np.random.default_rng(1).integers(0, 100, shape).astype(type.dtype)
        array = device.array(host)
        expect(array, host, f"the copy of shape {shape}")
        array.free()  # So that the zeros get memory that has been used.
        expect(device.zeros(shape, type.dtype), np.zeros_like(host), f"zeros of shape {shape}")


def _keeps_bits(type: ScalarType, device: Device) -> None:
    raw = np.random.default_rng(2).integers(0, 2 if type.kind == "b" else 256, 320, np.uint8)
    host, words = raw.view(type.dtype), raw.view(f"u{type.size}")
    if type.is_float:  # A signalling NaN.
        words[-1] = np.array(np.inf, type.dtype).view(words.dtype) + 1
    expect(device.array(host)[::-3].numpy().view(words.dtype), words[::-3], "the view's word")


def _reading_views(device: Device) -> None:
    host = _numbered(4, 5, 6)
    array = device.array(host)
    for key in _KEYS:
        expect(array[key], host[key], f"the view {key}")
        if host[key].ndim:
            expect(array[key][::-2], host[key][::-2], f"a view of the view {key}")


def _writing_views(device: Device) -> None:
    for key in _KEYS:
        host = _numbered(4, 5, 6)
        array = device.array(host)
        array[key].copy_from(np.asarray(-1 - host[key]))
        host[key] = -1 - host[key]
        expect(array, host, f"the array written at {key}")


def _writing_bytes(device: Device) -> None:
    for key in (_S[1::2], _S[1:4], _S[3:6], _S[4:]):
        host = np.arange(7, dtype=np.uint8)
        array = device.array(host)
        array[key].copy_from(b"abc")
        host[key] = list(b"abc")
        expect(array, host, f"the bytes written at {key}")


def _overlapping_copies(device: Device) -> None:
    for target, source in (_S[1:], _S[:-1]), (_S[:-1], _S[1:]), (_S[:], _S[::-1]):
        host = _numbered(300)
        array = device.array(host)
        array[target].copy_from(array[source])
        host[target] = host[source].copy()
        expect(array, host, f"the copy from {source} to {target}")


def _no_shared_memory(device: Device) -> None:
    host = _numbered(4)
    array = device.array(host)
    host[:] = -1
    array.numpy()[:] = -2
    expect(array, _numbered(4), "the array, after its copies changed,")


def _launches_on_views(device: Device) -> None:
    host = _numbered(200)
    array = device.array(host)
    for source, target in (_S[:90], _S[101:191]), (_S[::2], _S[1::2]), (_S[199:99:-1], _S[:100]):
        _double[len(host[source])](array[source], array[target])
        host[target] = 2 * host[source]
    expect(array, host, "the array")


def _queued_work_and_freed_memory(device: Device) -> None:
    x, out = device.array(_numbered(64)), device.empty(64, i32)
    _double[64](x, out)
    x.free()
    view = out[10:20]
    del out
    device.zeros(64, i32)
    expect(view, 2 * _numbered(64)[10:20], "the result")


def _batches(device: Device) -> None:
    x, y = device.zeros(8, i32), device.zeros(8, i32)
    for start in range(3):  # A device may record a sequence that it has seen before.
        host = _numbered(8) + start
        launches = [(_double, 8, (x, y)), (_double, 8, (y, x))]
        found = device.run(launches, upload=[(x, host)], read=[x, y[2:]])
        expect(np.concatenate(found), np.append(4 * host, 2 * host[2:]), "what was read")


def _a_fault_is_raised_once(device: Device) -> None:
    x, out = device.array(_numbered(8)), device.zeros(9, i32)
    with suppress(IndexFault):
        _double[9](x, out)
        device.synchronize()
        raise Disagreement("a load past the end of a resident array raised nothing")
    _double[8](x, out)
    expect(out[:8], 2 * _numbered(8), "the next result")


def checks() -> Iterator[Check]:
    for type in SCALAR_TYPES.values():
        yield Check(f"copies of {type}", partial(_round_trips, type))
        yield Check(f"bits of {type}", partial(_keeps_bits, type))
    for check in (
        *(_reading_views, _writing_views, _writing_bytes, _overlapping_copies, _no_shared_memory),
        *(_launches_on_views, _queued_work_and_freed_memory, _batches, _a_fault_is_raised_once),
    ):
        yield Check(check.__name__.replace("_", " ").strip(), check)
