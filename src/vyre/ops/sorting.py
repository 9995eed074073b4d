"""Stable sorting, in NumPy's order."""

from __future__ import annotations

from typing import Any

from vyre.api.kernel import kernel
from vyre.api.program import program
from vyre.api.temporaries import empty
from vyre.errors import Code, brief
from vyre.frontend.annotations import Out, i32, i64, u8
from vyre.frontend.intrinsics import global_id
from vyre.ops import radix_sweeps, radix_tiles, sample_sort
from vyre.ops.arguments import array, checked, flat, refuse, vector
from vyre.ops.common import Static, for_gpu, may_wait
from vyre.ops.radix import Pairs


def in_order(keys: Any, values: Any = None) -> Pairs:
    """Sorted copies of a program's `keys`, and of the `values` that go with them."""
    paired = values is not None
    given = Pairs(keys, values if paired else empty(0, u8))
    result, spare = (Pairs(*(empty(a.size, a.dtype) for a in given)) for _ in range(2))
    method = radix_sweeps if may_wait() else radix_tiles if for_gpu() else sample_sort
    method.sort_pairs(given, result, spare, paired)
    return result


def _along(value: Any, axis: Any) -> Any:
    a = array(value, "a")
    if axis is None:
        return flat(a, "a")
    if a.ndim != 1 or axis not in (0, -1):
        message = f"cannot sort along axis {brief(axis)} of an array of rank {a.ndim}"
        refuse(Code.BAD_SHAPE, message, "pass one row at a time, or axis=None to sort it all.")
    return a


@program
def sort(a: Any, axis: Static = -1) -> Any:
    """A sorted copy, with NaN last. It has one axis: `axis=None` flattens an array of more."""
    return in_order(_along(a, axis)).keys


@kernel
def _positions(result: Out[i32]) -> None:
    result[global_id()] = global_id()


@program
def argsort(a: Any, axis: Static = -1) -> Any:
    """The indices that sort `a`. Equal elements keep their order."""
    a = _along(a, axis)
    positions = empty(a.size, i32)
    _positions[a.size](positions)
    return in_order(a, positions).values.astype(i64)


@kernel
def _check_lengths(keys: i32, values: i32) -> None:
    assert keys == values, "keys and values differ in length; pass one value for each key"


@checked
def sort_by_key(keys: Any, values: Any) -> Any:
    """The keys in order, and the values in the order of their keys. Equal keys keep theirs."""
    keys, values = vector(keys, "keys"), vector(values, "values")
    _check_lengths[1](keys.size, values.size)
    return tuple(in_order(keys, values))
