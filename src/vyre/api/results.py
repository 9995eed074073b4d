"""The arrays that a call returns: new ones, or those that the caller gave as `out`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from vyre.api.signatures import Call
from vyre.errors import ArgumentError, Code
from vyre.planner.graph import Graph, Result, leaves
from vyre.runtime import pytorch
from vyre.runtime.arguments import HostArray, host_view, overlap
from vyre.runtime.array import Array
from vyre.runtime.foreign import as_resident


class Outputs:
    """`made` has the array that the program writes for each of the graph's outputs.

    `new` has the outputs whose arrays are not the caller's.
    """

    def __init__(
        self, call: Call, graph: Graph, shapes: Sequence[tuple[int, ...]], out: Any
    ) -> None:
        self.call = call
        self.graph = graph
        self.shapes = shapes
        self.given: list[Any] = []
        self.arrays: dict[int, Any] = {}
        # The `out` arrays that the program cannot write in place, and what goes into each.
        self.copies: list[tuple[HostArray | Array, int]] = []
        if out is not None:
            self._accept(list(out) if isinstance(out, tuple | list) else [out])
        make = call.device.empty if call.resident else np.empty
        self.new = [number for number in graph.outputs if number not in self.arrays]
        for number in self.new:
            self.arrays[number] = make(shapes[number], graph.tensors[number].element.dtype)
        self.made = [self.arrays[number] for number in graph.outputs]

    def _accept(self, given: list[Any]) -> None:
        returned = [number for kind, number in leaves(self.graph.result) if kind == "array"]
        if len(given) != len(returned):
            message = f"{self.graph.name} returns {len(returned)} arrays, and out has {len(given)}"
            raise ArgumentError(Code.ARGUMENT_COUNT, message, "give one for each, in a tuple.")
        self.given = given
        views: list[HostArray] = []
        for value, number in zip(given, returned, strict=True):
            array, view = self._checked(value, number)
            if any(overlap(view, other) for other in views):
                raise ArgumentError(
                    Code.OVERLAP, "two arrays of out overlap", "pass separate ones."
                )
            views.append(view)
            is_apart = not any(
                np.may_share_memory(view, other) for other in self.call.views.values()
            )
            if (
                is_apart
                and view.flags.c_contiguous
                and number in self.graph.outputs
                and number not in self.arrays
            ):
                self.arrays[number] = array
            else:
                self.copies.append((array, number))

    def _checked(self, value: Any, number: int) -> tuple[HostArray | Array, HostArray]:
        resident = None if isinstance(value, np.ndarray) else as_resident("out", value)
        view = host_view("out", value) if resident is None else resident._outline("out")
        dtype, shape = self.graph.tensors[number].element.dtype, self.shapes[number]
        if (view.dtype, view.shape) != (dtype, shape):
            message = (
                f"out must be {dtype} of shape {shape}, not {view.dtype} of shape {view.shape}"
            )
            raise ArgumentError(
                Code.ARGUMENT_TYPE, message, "pass such an array, or leave out out=."
            )
        if not view.flags.writeable:
            raise ArgumentError(Code.READ_ONLY, "out is read-only", "pass a writable array.")
        if resident is not None and resident.device is not self.call.device:
            message = (
                f"out is on {resident.device.name}, and the program runs on {self.call.device.name}"
            )
            raise ArgumentError(Code.WRONG_DEVICE, message, "put the arguments there too.")
        return (view if resident is None else resident), view

    def _array(self, number: int) -> Any:
        position = self.graph.tensors[number].argument
        return self.arrays[number] if position is None else self.call.given[position]

    def finish(self, values: Mapping[int, Any]) -> Any:
        if self.copies:
            self._copy()
        return self._build(self.graph.result, values, iter(self.given))

    def _copy(self) -> None:
        sources = [self._array(number) for _, number in self.copies]
        if len(sources) > 1:  # One may be an argument that another is about to overwrite.
            sources = [s.device.array(s) if isinstance(s, Array) else np.array(s) for s in sources]
        for (target, _), source in zip(self.copies, sources, strict=True):
            if isinstance(target, Array):
                target.copy_from(source)
            else:
                host = source.numpy() if isinstance(source, Array) else source
                pytorch.note_write(target)
                np.copyto(target, host_view("the result", host))

    def _build(self, result: Result, values: Mapping[int, Any], given: Iterator[Any]) -> Any:
        kind, *parts = result
        if kind == "array":
            array = self._array(parts[0])
            is_scalar = isinstance(array, np.ndarray) and not array.shape
            return next(given) if self.given else array[()] if is_scalar else array
        if kind == "dict":
            return {key: self._build(part, values, given) for key, part in parts}
        if kind in ("tuple", "list"):
            items = [self._build(part, values, given) for part in parts]
            return tuple(items) if kind == "tuple" else items
        return values[parts[0]] if kind == "term" else None
