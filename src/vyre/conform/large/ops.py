"""vy.ops on many tiles, at ragged sizes and on views."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre import ops
from vyre.conform.checks import expect
from vyre.conform.large import orders
from vyre.conform.large.inputs import Checks, numbers, parts
from vyre.frontend.source import func
from vyre.ir.types import SCALAR_TYPES
from vyre.runtime.device import Device

_SORTED = 2**22 + 5003  # NumPy takes seconds to sort more.
_IDENTITY = 1 << 16


@func
def _plus(a: Any, b: Any) -> Any:
    return a + b


@func
def _then(f: Any, g: Any) -> Any:
    """Composes maps x -> m * x + c of 16 bits, so every element matters, and so does its place."""
    return (f >> 16) * (g >> 16) << 16 | (f * (g >> 16) + g) & 0xFFFF


def _composed(f: Any, g: Any) -> Any:
    scale = g >> 16
    return (f >> 16) * scale << 16 | (f * scale + g) & 0xFFFF


def _maps(count: int) -> Any:
    """An even multiplier would soon wipe out what came before it."""
    return numbers("u4", count) | np.uint32(_IDENTITY)


def _fold(maps: Any) -> Any:
    maps = np.append(maps, np.uint32(_IDENTITY))
    while len(maps) > 1:
        maps = np.append(_composed(maps[:-1:2], maps[1::2]), maps[len(maps) // 2 * 2 :])
    return maps[0]


def _reductions(dtype: Any, device: Device, size: int) -> None:
    for name, host, a in parts(device, numbers(dtype, size)):
        total = orders.sum(host) if dtype.kind == "f" else host.sum()
        expect(ops.sum(a), total, f"the sum of {name}")
        expect(ops.max(a), host.max(), f"the greatest of {name}")
        expect(ops.argmin(a), host.argmin(), f"the argmin of {name}")


def _scans(dtype: Any, device: Device, size: int) -> None:
    for name, host, a in parts(device, numbers(dtype, size)):
        sums = orders.cumsum(host) if dtype.kind == "f" else host.cumsum()
        expect(ops.cumsum(a), sums, f"the cumsum of {name}")


def _own_operator(device: Device, size: int) -> None:
    for name, host, a in parts(device, _maps(size)):
        expect(ops.reduce(_then, a, _IDENTITY), _fold(host), f"the fold of {name}")
        found = ops.accumulate(_then, a).numpy()
        steps = np.append(host[0], _composed(found[:-1], host[1:]))
        expect(found, steps, f"given the result before it, the scan of {name}")


def _own_addition(device: Device, size: int) -> None:
    for name, host, a in parts(device, numbers("f4", size)):
        expect(ops.reduce(_plus, a, 0), orders.reduce(host), f"the fold of {name}")


def _segments(device: Device, size: int) -> None:
    maps = _maps(size)
    cuts = numbers("u4", 300) % np.uint32(size) >> numbers("u4", 300, 1) % np.uint32(16)
    offsets = np.sort(np.append(cuts, size)).astype(np.int32)
    expected = [_fold(part) for part in np.split(maps, offsets)[1:-1]]
    expect(ops.segment_reduce(_then, maps, offsets, _IDENTITY), expected, "the segment's fold")


def _keys(dtype: Any, size: int) -> Any:
    """Random, but for a stretch in order, one that is all the same, and one of few values."""
    keys = numbers(dtype, min(size, _SORTED))
    few = [0.0, -0.0, np.nan, np.inf, -np.inf, 1.0] if dtype.kind == "f" else keys[:6]
    ordered, same, repeated = np.array_split(keys, 8)[2:7:2]
    ordered.sort()
    same[:] = keys[0]
    repeated[:] = np.random.default_rng(0).choice(few, len(repeated))
    return keys


def _sorts(dtype: Any, device: Device, size: int) -> None:
    for name, host, a in parts(device, _keys(dtype, size)):
        order = np.argsort(host, kind="stable")
        expect(ops.sort(a), host[order], f"the sort of {name}")
        expect(ops.argsort(a), order, f"the argsort of {name}")


def _pairs(device: Device, size: int) -> None:
    """Keys that differ in few bits take fewer passes."""
    wide = _keys(np.dtype("u4"), size)
    values = numbers("i2", len(wide))
    for bits in 32, 19, 9, 0:
        keys = (wide & np.uint32((1 << bits) - 1)) ^ np.uint32(1 << 30)
        order, found = np.argsort(keys, kind="stable"), ops.sort_by_key(keys, values)
        expect(found[0], keys[order], f"the key of {bits} bits")
        expect(found[1], values[order], f"with keys of {bits} bits, the value")


def _compaction(device: Device, size: int) -> None:
    """From a stretch where all is kept to one where next to nothing is."""
    mask = numbers("u1", size) <= 255 >> np.arange(size) * 9 // size
    values = numbers("u4", size)
    resident = device.array(values)
    for name, host, a in parts(device, mask):
        expect(ops.flatnonzero(a), np.flatnonzero(host), f"the index in {name}")
        kept = ops.compress(a, resident[: len(host)])
        expect(kept, values[: len(host)][host], f"what is kept of {name}")


def _counts(device: Device, size: int) -> None:
    keys = _keys(np.dtype("u4"), size)
    for bins in 2, 1000, len(keys):
        x = keys % np.uint32(bins)
        expect(ops.bincount(x), np.bincount(x), f"of {bins:,} bins, the count")
        expect(ops.unique(x), np.flatnonzero(np.bincount(x)).astype(x.dtype), "the unique element")


def checks() -> Checks:
    typed: dict[str, Callable[[Any, Device, int], None]]
    typed = {"sorts": _sorts, "scans": _scans, "reductions": _reductions}
    for kind, check in typed.items():
        for name in "u8", "i32", "f32", "i64", "f64":
            yield f"{kind} of {name}", partial(check, SCALAR_TYPES[name].dtype)
    yield "sort_by_key", _pairs
    yield "an operator that does not commute", _own_operator
    yield "the order of reduce", _own_addition
    yield "segments of many lengths", _segments
    yield "compaction", _compaction
    yield "bincount and unique", _counts
