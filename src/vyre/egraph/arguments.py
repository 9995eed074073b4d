"""Check what users pass to an e-graph: class ids, one or many, and limits."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from vyre.egraph.contents import Contents
from vyre.egraph.rows import MAX_ROWS, NOTHING
from vyre.errors import ArgumentError, Code, InputError, brief


def is_many(value: Any) -> bool:
    return isinstance(value, (list, tuple, range)) or getattr(value, "ndim", 0) > 0


def class_id(contents: Contents, value: Any) -> int:
    if type(value) is not int:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            fix = "pass the id that add returned."
            raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(value)} is not a class id", fix)
        value = int(value)
    if not NOTHING < value < contents.staging.ids or value in contents.links:
        fix = "use an id that this graph gave out."
        raise InputError(Code.NO_SUCH_CLASS, f"the e-graph has no class {brief(value)}", fix)
    return int(value)


def class_ids(contents: Contents, values: Any) -> Any:
    if not is_many(values):
        return np.array(class_id(contents, values))
    ids = np.asarray(values) if hasattr(values, "__array__") else None
    if ids is None or ids.dtype.kind not in "iu" or np.ma.is_masked(values):
        return np.array([class_id(contents, value) for value in values], np.int32)
    if ids.size:
        links = contents.links.intersection(ids.ravel().tolist()) if contents.links else ()
        for suspect in ids.min(), ids.max(), *links:
            class_id(contents, suspect)
    return ids


def listed_ids(contents: Contents, values: Any) -> list[int]:
    is_whole = isinstance(values, str) or hasattr(values, "ndim")
    values = list(values) if isinstance(values, Iterable) and not is_whole else values
    return list(np.ravel(class_ids(contents, values)).tolist())


def common_length(*arrays: Any) -> int:
    shapes = {array.shape for array in arrays} - {()} or {(1,)}
    if len(shapes) > 1 or len(min(shapes)) > 1:
        message = f"the arguments have the shapes {', '.join(map(str, sorted(shapes)))}"
        fix = "give single values, or lists and flat arrays of one length."
        raise ArgumentError(Code.BAD_SHAPE, message, fix)
    return int(shapes.pop()[0])


def limit(name: str, value: Any, least: int, most: int = MAX_ROWS) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not value >= least or (value != math.inf and value != int(value)):
        fix = f"give a whole number that is {least} or more, or math.inf."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"{name} cannot be {brief(value)}", fix)
    return int(min(value, most))


def duration(seconds: Any) -> float:
    if seconds is None:
        return math.inf
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float | np.integer | np.floating)
        or not 0 <= seconds
    ):
        fix = "give a number that is 0 or more, or None."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"seconds cannot be {brief(seconds)}", fix)
    return float(seconds) if seconds < 2**62 else math.inf


def pair_of_ids(contents: Contents, goal: Any) -> tuple[int, int] | None:
    if goal is None:
        return None
    if not is_many(goal) or len(goal) != 2:
        fix = "give the ids of two classes, as in goal=(g.add(start), g.add(end))."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"goal cannot be {brief(goal)}", fix)
    return class_id(contents, goal[0]), class_id(contents, goal[1])
