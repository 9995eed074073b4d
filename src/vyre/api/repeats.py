"""Recognise a call of a program that is like an earlier one, and skip most of its checking.

As with a kernel's shortcuts, only a call that is plainly right is taken, so every error comes from
the one place that checks everything.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.api.runner import Runner
from vyre.api.signatures import Call, checked_number, describe_constant
from vyre.guards import Guard, Lookup, refreshed
from vyre.ir.types import ScalarType
from vyre.runtime.array import Array

# Their values may change from call to call. An int often decides a size, so it is part of the key.
_VARYING = float, np.generic
_FIXED = int, float, str, np.dtype, ScalarType, type(None)


def call_key(args: Sequence[Any], keywords: Mapping[str, Any]) -> Hashable:
    return *keywords, *map(_key, args), *map(_key, keywords.values())


def _key(value: Any) -> object:
    kind = type(value)
    if kind is np.ndarray:
        return value.dtype, value.shape, value.strides, value.flags.writeable
    if kind is Array:
        return value._device, value._layout[2:], _is_ours(value)
    if kind is int or kind is bool:
        return kind, value
    return kind if isinstance(value, _VARYING) else id(value)


class Known(NamedTuple):
    """A checked call, without its arrays. `sources` maps a given argument to its parameter."""

    runner: Runner
    call: Call
    guards: Sequence[Guard]
    sources: Mapping[int, int]
    apart: Sequence[tuple[int, int]]  # The parameters that must not share memory.
    constants: Sequence[Any]  # Keeps alive what the key names by identity.

    def again(self, given: Sequence[Any]) -> Call | None:
        """The call on arguments that have the same key, unless it needs the full checks."""
        if refreshed(self.guards) is None:
            return None
        call = self.call.with_values(list(self.call.values), list(self.call.numbers))
        values, parameters = call.values, self.runner.graph.parameters
        for source, k in self.sources.items():
            if parameters[k].kind == "array":
                values[k] = given[source]
            else:
                values[k] = call.numbers[k] = checked_number(parameters[k], given[source])
        return None if any(_may_overlap(values[a], values[b]) for a, b in self.apart) else call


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


def remembered(
    runner: Runner, call: Call, guards: Sequence[Guard], given: Sequence[Any], places: Sequence[int]
) -> Known | None:
    """`places` holds the parameter of each `given` argument. None if the key says too little."""
    graph, sources, constants = runner.graph, {}, []
    values = list(call.values)
    for source, (value, k) in enumerate(zip(given, places, strict=True)):
        parameter, is_varying = graph.parameters[k], isinstance(value, _VARYING)
        if parameter.kind == "array":
            is_plain = _is_ours(value) if type(value) is Array else type(value) is np.ndarray
            if not (is_plain and value.ndim):
                return None
            sources[source], values[k] = k, None
        elif parameter.kind == "scalar" and is_varying and k not in graph.size_arguments:
            sources[source] = k
        elif type(value) not in (int, bool):
            if parameter.kind == "scalar" or is_varying or isinstance(value, np.ndarray | Array):
                return None
            constants.append(value)
    arrays = call.views
    # A default or a graph's array could be freed or changed unseen.
    if call.aliases or any(values[k] is not None for k in arrays):
        return None
    apart = [(a, b) for a in graph.written_arguments for b in arrays if a != b]
    described = (
        Guard(Lookup.ATTRIBUTE, _Described(value), "text", parameter.form)
        for parameter, value in zip(graph.parameters, values, strict=True)
        if parameter.kind == "constant"
        and not (isinstance(value, _FIXED) or hasattr(value, "__qualname__"))
    )
    bare = call.with_values(values, call.numbers)
    return Known(runner, bare, [*guards, *call.choice, *described], sources, apart, constants)


def _is_ours(array: Array) -> bool:
    """Memory that another library has may overlap anything."""
    block = array._memory.block
    return block is not None and block.pool is not None and not block.exported
