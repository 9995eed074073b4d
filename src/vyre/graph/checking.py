"""Turn a user's values into arrays, and find the first that is not valid."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from vyre import In, InOut, Out, atomic_max, atomic_min, func, global_id, i32, kernel
from vyre.errors import Code, InputError, brief
from vyre.library import (
    MAX_ELEMENTS,
    Int32,
    Place,
    Static,
    enters_devices,
    on_host,
    specialised,
    untraced,
)
from vyre.toolkit import turns

# A graph's offsets have one element more than it has vertices, and sizes are rounded up to blocks.
MAX_NODES = MAX_ELEMENTS - (1 << 16)
MAX_KINDS = 32
ALL_KINDS = (1 << MAX_KINDS) - 1
# The host checks this many of its own numbers sooner than it could wait for a device.
_FEW = 1 << 12


@func
def is_id(value: Any, least: Int32, limit: Int32) -> Any:
    return least <= value < limit and i32(value) == value


@kernel
def survey(
    values: In[Any], limit: i32, are_ids: Static, report: InOut[i32], schedule: Static
) -> None:
    """Report the position of the first bad value, and the highest id."""
    highest = i32(-1)
    for k in range(*turns(0, len(values), schedule)):
        value = values[k]
        if not (is_id(value, 0, limit) if are_ids else value >= 0):
            atomic_min(report, 0, k)
            return
        if are_ids:
            highest = max(highest, i32(value))
    if highest >= 0:
        atomic_max(report, 1, highest)


@kernel
def convert(values: In[Any], out: Out[Any]) -> None:
    out[global_id()] = out.dtype(values[global_id()])


@kernel
def admit(ids: In[Any], least: i32, limit: i32, out: Out[i32]) -> None:
    value = ids[global_id()]
    assert is_id(value, least, limit), "an id is not a vertex of the graph"
    out[global_id()] = i32(value)


@enters_devices
def _survey(place: Place, values: Any, limit: int, are_ids: bool) -> tuple[int | None, int]:
    count = len(values)
    report, schedule = np.array([count, -1], i32), place.schedule(count)
    if count:
        with place.device:
            survey[schedule.lanes](values, limit, are_ids, report, schedule)
    return None if report[0] == count else int(report[0]), int(report[1])


def _value_at(values: Any, position: int) -> Any:
    return on_host(values[position : position + 1])[0].item()


def _refuse_mask(name: str, dtype: Any, code: Code = Code.BAD_VERTEX) -> None:
    if dtype == np.bool_:
        fix = "give numbers; np.flatnonzero turns a mask into them."
        raise InputError(code, f"{name} holds bools", fix)


def highest_id(place: Place, name: str, ids: Any, limit: int, what: str = "vertex") -> int:
    """The highest of `ids`, or -1. Each must be a whole number from 0 and below `limit`."""
    code = Code.BAD_VERTEX if what == "vertex" else Code.BAD_GRAPH
    if len(ids):
        _refuse_mask(name, ids.dtype, code)
    position, highest = _survey(place, ids, limit, True)
    if position is not None:
        message = f"{name}[{position}] is {_value_at(ids, position)}, which is not a {what}"
        fix = f"use whole numbers from 0 to {limit - 1}." if limit else "the graph has no vertices."
        raise InputError(code, message, fix)
    return highest


def are_integers(values: Any, array: Any) -> bool:
    """`array` is `as_numbers` of `values`, which makes floats of integers that fit no one type.

    An `inf` among them only stands for an edge that cannot be used.
    """
    if array.dtype.kind != "f":
        return True
    can_look = isinstance(array, np.ndarray) and isinstance(values, Iterable)
    return can_look and all(isinstance(v, numbers.Integral) or v == np.inf for v in values)


def unusable_length(place: Place, weights: Any) -> InputError | None:
    """The error for the first weight that is negative or NaN."""
    position, _ = _survey(place, weights, 0, False)
    if position is None:
        return None
    value = _value_at(weights, position)
    message = f"weights[{position}] is {value}, which cannot be the length of an edge"
    return InputError(Code.BAD_WEIGHT, message, "use weights of 0 or more; bfs ignores them.")


@enters_devices
def as_type(place: Place, values: Any, dtype: Any) -> Any:
    if values.dtype == dtype:
        return values
    out = place.empty(len(values), dtype)
    with place.device:
        convert[len(values)](values, out)
    return out


def vertices(place: Place, name: str, ids: Any, num_nodes: int, least: int = 0) -> Any:
    """`ids`, which has at most one axis, as checked i32.

    Inside a program it is checked at each run, since even an array that was captured may change.
    There it may hold numbers from `least` on.
    """
    ids = ids[None] if ids.ndim == 0 else ids
    if not place.is_traced:
        is_handy = isinstance(ids, np.ndarray) and ids.dtype.kind in "iu" and 0 < len(ids) <= _FEW
        if is_handy and ids.min() >= 0 and ids.max() < num_nodes:
            return place.hold(ids.astype(i32))
        ids = place.hold(ids)
        highest_id(place, name, ids, num_nodes)
        return as_type(place, ids, i32)
    # A mistake that is known now gets the better message.
    if isinstance(ids, np.ndarray) and isinstance(num_nodes, int):
        with untraced():
            known = np.where(ids == least, ids.dtype.type(0), ids) if num_nodes else ids
            highest_id(Place(place.device), name, known, num_nodes)
    _refuse_mask(name, ids.dtype)
    ids = place.hold(ids)
    checked = place.empty(ids.size, i32)
    admit[ids.size](ids, least, num_nodes, checked)
    return checked


def mask_of(kinds: Any) -> int:
    """A bit for each of the kinds."""
    if kinds is None:
        return ALL_KINDS
    fix = f"list the kinds to follow, as integers from 0 to {MAX_KINDS - 1}."
    kinds = specialised(kinds)
    if not np.iterable(kinds):
        raise InputError(Code.BAD_GRAPH, f"kinds must be a list, not {brief(kinds)}", fix)
    mask = 0
    for position, kind in enumerate(map(specialised, kinds)):
        is_integer = isinstance(kind, numbers.Integral) and not isinstance(kind, bool)
        if not (is_integer and 0 <= kind < MAX_KINDS):
            message = f"kinds[{position}] is {brief(kind)}, which is not a kind"
            raise InputError(Code.BAD_GRAPH, message, fix)
        mask |= 1 << int(kind)
    return mask
