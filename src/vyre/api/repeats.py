"""Recognise a call of a program that is like an earlier one, and skip most of its checking.

As with a kernel's shortcuts, only a call that is plainly right is taken, so every error comes from
the one place that checks everything.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.api.runner import Runner
from vyre.api.scripting import Bound
from vyre.api.signatures import Call, checked_number, describe_constant
from vyre.float_mode import in_default_mode
from vyre.guards import Guard, Lookup, fingerprint, refreshed
from vyre.ir.types import ScalarType
from vyre.runtime.array import Array
from vyre.runtime.lru import Lru

# Their values may change from call to call. An int often decides a size, so it is part of the key.
_VARYING = float, np.generic
_FIXED = int, float, str, np.dtype, ScalarType, type(None)


class Checked(NamedTuple):
    """A call that is ready to run. `places` holds the parameter of each argument that was given."""

    runner: Runner
    call: Call
    bound: Bound
    guards: Sequence[Guard]
    places: Sequence[int]


class Repeats:
    """The latest kinds of call of one program or artifact."""

    def __init__(self) -> None:
        self._known: Lru[Hashable, _Known] = Lru(64)

    @in_default_mode
    def run(
        self, args: Sequence[Any], keywords: dict[str, Any], out: Any, check: Callable[..., Checked]
    ) -> Any:
        """Run a call, which goes through `check(args, keywords)` unless it is a repeat."""
        given = (*args, *keywords.values())
        key = *keywords, *map(_key, given)
        if out is None and (known := self._known.get(key)) and (call := known.again(given)):
            return known.runner.run(call, None, known.bound)
        checked = check(args, keywords)
        if out is None and (known := _remembered(checked, given)):
            constants = (value for value in given if type(value) not in (np.ndarray, Array))
            self._known.put(key, known, leaves(constants))
        return checked.runner.run(checked.call, out, checked.bound)


def leaves(constants: Iterable[Any]) -> Iterator[Any]:
    """The constants, and the items of those that are tuples."""
    for value in constants:
        yield from leaves(value) if isinstance(value, tuple) else [value]


def _key(value: Any) -> object:
    kind = type(value)
    if kind is np.ndarray:
        return value.dtype, value.shape, value.strides, value.flags.writeable
    if kind is Array:
        return value._device, value._layout[2:], _is_ours(value)
    if kind is int or kind is bool:
        return kind, value
    if isinstance(value, _VARYING):
        return kind
    return fingerprint(value) if isinstance(value, tuple) else id(value)


class _Known(NamedTuple):
    """A checked call, without its arrays and constants."""

    runner: Runner
    call: Call
    bound: Bound
    guards: Sequence[Guard]
    # The arguments that may change, each with its parameter.
    arrays: Sequence[tuple[int, int]]
    scalars: Sequence[tuple[int, int]]
    apart: Sequence[tuple[int, int]]  # The parameters that must not share memory.

    def again(self, given: Sequence[Any]) -> Call | None:
        """The call on arguments that have the same key, unless it needs the full checks."""
        if refreshed(self.guards) is None:
            return None
        values, numbers = self.call.values.copy(), self.call.numbers.copy()
        for source, k in self.arrays:
            values[k] = given[source]
        for source, k in self.scalars:
            values[k] = numbers[k] = checked_number(self.runner.graph.parameters[k], given[source])
        for a, b in self.apart:
            if _may_overlap(values[a], values[b]):
                return None
        return self.call.with_values(values, numbers)


class _Described(NamedTuple):
    """A trace is for a constant's description too, and an object's `repr` may change."""

    constant: Any

    @property
    def text(self) -> str:
        return describe_constant(self.constant)


def _may_overlap(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    return a._memory is b._memory if type(a) is Array else bool(np.may_share_memory(a, b))


def _remembered(checked: Checked, given: Sequence[Any]) -> _Known | None:
    """None if the key says too little."""
    runner, call, bound, guards, places = checked
    graph, arrays, scalars = runner.graph, [], []
    values, numbers = list(call.values), list(call.numbers)
    for source, (value, k) in enumerate(zip(given, places, strict=True)):
        parameter, is_varying = graph.parameters[k], isinstance(value, _VARYING)
        if parameter.kind == "array":
            is_plain = _is_ours(value) if type(value) is Array else type(value) is np.ndarray
            if not (is_plain and value.ndim):
                return None
            arrays.append((source, k))
            values[k] = None
        elif parameter.kind == "scalar" and is_varying and k not in graph.size_arguments:
            scalars.append((source, k))
        elif type(value) not in (int, bool):
            if parameter.kind == "scalar" or is_varying or isinstance(value, np.ndarray | Array):
                return None
            values[k] = numbers[k] = None
    # A default or a graph's array could be freed or changed unseen.
    if call.aliases or any(values[k] is not None for k in call.views):
        return None
    apart = [(a, b) for a in graph.written_arguments for b in call.views if a != b]
    pairs = zip(graph.parameters, call.values, strict=True)
    described = (
        Guard.take(Lookup.ATTRIBUTE, _Described(value), "text")
        for value in leaves(value for parameter, value in pairs if parameter.kind == "constant")
        if not isinstance(value, _FIXED)
        and not (hasattr(value, "__qualname__") or hasattr(value, "_never_changes"))
    )
    guards = [*guards, *call.choice, *described]
    return _Known(runner, call.with_values(values, numbers), bound, guards, arrays, scalars, apart)


def _is_ours(array: Array) -> bool:
    """Memory that another library has may overlap anything."""
    block = array._memory.block
    return block is not None and block.pool is not None and not block.exported
