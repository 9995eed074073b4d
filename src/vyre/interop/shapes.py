"""The dtypes and shapes of a flat function's results, from its trace and without any data.

Lengths and integers may be another library's symbols. Their operators are then all that is used,
so that library learns each condition on which the answer rests.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from vyre.array.interpreter import interpret
from vyre.array.nodes import Program, Region, Value
from vyre.array.simplify import without_dead_code
from vyre.array.sizes import Size, Symbol
from vyre.errors import Location
from vyre.interop.flat import Flat
from vyre.ir.types import I64
from vyre.trace import results
from vyre.trace.values import DType

_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"add": operator.add, "mul": operator.mul, "min": min, "max": max},
    "floordiv": lambda a, b: 0 if b == 0 else a // b,
    "lt": lambda a, b: 1 if a < b else 0,
}


class Shaped(NamedTuple):
    dtype: DType
    shape: Sequence[Any]


def result_types(
    flat: Flat,
    leaves: Sequence[Any],
    unknown: Callable[[Location | None], Any],
    example: Callable[[Any], Any] = lambda number: number,
) -> list[Shaped]:
    """Each leaf is a `Shaped` or a number, and `example` gives the value that a symbol has now.

    `unknown` gives a length that depends on data, or raises an error.
    """
    examples = tuple(
        np.zeros(list(map(example, x.shape)), x.dtype) if isinstance(x, Shaped) else example(x)
        for x in leaves
    )
    prepared = flat.program._staged.prepare((examples, flat.constants), {})
    trace, inputs = prepared.call.trace, prepared.call.inputs
    program = trace.program
    if not isinstance(trace.result, results.Tree):
        prepared.run()  # The function never returns, and this raises its fault.

    # What each input is, with symbols where the caller has them.
    shapes, numbers, data = [list(x.shape) for x in inputs], {}, set()
    for position, (param, value) in enumerate(zip(program.params, inputs, strict=True)):
        leaf = trace.takes[position] if position < len(trace.takes) else len(leaves)
        given = leaves[leaf] if leaf < len(leaves) else prepared.call.leaves[position]
        if hasattr(given, "shape") and not isinstance(given, np.generic):
            shapes[position][: len(given.shape)] = given.shape
            data.add(param)
        elif param.element is I64:
            numbers[position] = given if leaf < len(leaves) else int(value)
    known: dict[Symbol, Any] = {program.params[k]: number for k, number in numbers.items()}
    known |= {symbol: shapes[k][axis] for symbol, (k, axis) in program.dimensions.items()}

    def value_of(size: Size) -> Any:
        return size.fold(int, known.__getitem__, lambda name, a, b: _OPERATIONS[name](a, b))

    # These hold, or this would not be the trace. Asking makes them the other library's guards.
    for param, shape in zip(program.params, shapes, strict=True):
        all(value_of(size) == length for size, length in zip(param.shape, shape, strict=True))
    all(value_of(size) >= 0 for size in program.requires)
    for k, axis in (source for decision in trace.decisions for source in decision.sources):
        int(numbers.get(k, 0) if axis is None else shapes[k][axis])

    @cache
    def length(size: Size) -> Any:
        for symbol in size.symbols - known.keys():
            assert isinstance(symbol, Value)
            if (found := _computed(program, symbol, data, inputs)) is None:
                return unknown(symbol.op.location if symbol.op else None)
            list(map(int, known.values()))  # The answer is only for these very numbers.
            known[symbol] = found
        return max(value_of(size), 0)

    assert isinstance(trace.result, results.Tree)
    types = []
    for output in trace.result.children:
        assert isinstance(output, results.Output)
        lengths = program.results[output.number].shape[: -1 if output.dtype.kind == "c" else None]
        types.append(Shaped(output.dtype, list(map(length, lengths))))
    return types


def _computed(
    program: Program, symbol: Value, data: set[Value], inputs: Sequence[Any]
) -> int | None:
    """The value of a scalar, unless it depends on the elements of some `data`."""
    body = Region(program.params, list(program.body.ops), (symbol,))
    part = without_dead_code(Program(program.name, body), effects=())
    used = {*part.results, *(value for op in part.body.ops for value in op.free_values())}
    if any(
        old in data and new in used for old, new in zip(program.params, part.params, strict=True)
    ):
        return None
    return int(interpret(part, inputs)[0])
