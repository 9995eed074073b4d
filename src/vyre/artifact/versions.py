"""The traces that an artifact holds, and which of them a call gets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from vyre.array import interpret, primitives
from vyre.array.nodes import Const, Program, Region, Type, Value
from vyre.array.sizes import Symbol, result, size
from vyre.artifact import parameters as forms
from vyre.artifact.constants import guards_of
from vyre.artifact.parameters import Parameter
from vyre.artifact.records import entry, need
from vyre.dispatch import Arguments, trees
from vyre.errors import ArgumentError, Code, Error, brief
from vyre.ir import small_floats
from vyre.ir.types import BOOL, I64
from vyre.trace import results
from vyre.trace.inputs import as_input, is_array
from vyre.trace.recording import Decision, Kind
from vyre.trace.results import Recipe
from vyre.trace.traces import Call, Trace


@dataclass(frozen=True, eq=False)
class Version:
    """A trace that depends on nothing but its arguments. Those are numbered as leaves."""

    program: Program
    result: Recipe
    decisions: Sequence[Decision] = ()
    refills: Sequence[tuple[int, trees.Kind, Sequence[Recipe]]] = ()
    repeats: Sequence[tuple[int, int]] = ()  # Arrays that must be the very view of an earlier one.
    dense: Sequence[int] = ()  # Arrays that must be in C order.
    is_gpu: bool | None = None  # What it is best on, if that matters. It is right anywhere.
    identities: Sequence[tuple[int, int, bool]] = ()  # What `is` must say of two arrays.

    @property
    def takes(self) -> list[int]:
        repeats = dict(self.repeats)
        return [k for k in range(len(self.program.params) + len(repeats)) if k not in repeats]

    @property
    def written(self) -> list[int]:
        takes = self.takes
        return [takes[k] for k in self.program.writes]

    @property
    def watched(self) -> set[int]:
        """The arrays for which it matters whether they are passed twice."""
        return {*self.written, *(k for identity in self.identities for k in identity[:2])}

    def has_aliases_of(self, arguments: Arguments) -> bool:
        given = arguments.given
        if any((given[j] is given[k]) != is_same for j, k, is_same in self.identities):
            return False
        first = [arguments.repeats.get(k, k) for k in range(len(arguments.leaves))]
        taken = [first[k] for k in self.takes]
        is_repeated = all(first[k] == first[earlier] for k, earlier in self.repeats)
        return is_repeated and all(taken.count(first[k]) == 1 for k in self.written)

    def holds_for(self, inputs: Sequence[Any]) -> bool:
        is_bound = self.program.bind(inputs) is not None
        return is_bound and all(decision.holds_for(inputs) for decision in self.decisions)

    def inputs(self, arguments: Arguments) -> list[Any]:
        return [as_input(arguments.leaves[k]) for k in self.takes]


class _Unless(NamedTuple):
    """As a decision, it keeps a general version from the calls that a quicker one suits."""

    quicker: Version

    def holds_for(self, inputs: Sequence[Any]) -> bool:
        return not self.quicker.holds_for(inputs)


def choose(versions: Sequence[Version], arguments: Arguments) -> Trace:
    """The first that suits, of those for the device's kind if any does."""
    name, kind = arguments.parameters.name, Kind.of(arguments.device)
    candidates = [version for version in versions if version.has_aliases_of(arguments)]
    if not candidates:
        names = (
            f"{arguments.names[j]} and {arguments.names[k]}" for k, j in arguments.repeats.items()
        )
        told = f"one array as {', '.join(names)}" if arguments.repeats else "separate arrays"
        message = f"{name} was not compiled for {told}"
        fix = "pass a copy for one of them, or compile it with arrays that repeat as these do."
        raise ArgumentError(Code.OVERLAP, message, fix)
    candidates.sort(key=lambda version: version.is_gpu not in (None, kind.is_gpu))
    passed: list[Version] = []
    for version in candidates:
        gaps = [k for k in version.dense if not arguments.views[k].flags.c_contiguous]
        if not gaps and version.holds_for(version.inputs(arguments)):
            unless = (_Unless(other) for other in passed if other.repeats == version.repeats)
            decisions: list[Any] = [*version.decisions, *unless]
            guards = [guard for value in arguments.named() for guard in guards_of(value)]
            trace = Trace(
                version.program, version.takes, (), guards, decisions, None, version.result
            )
            is_for_all = all(each.is_gpu is None for each in versions)
            return replace(trace, refills=version.refills, kind=None if is_for_all else kind)
        passed += [version] * (not gaps)
    if passed:
        raise _other_values(passed[-1], arguments)
    given = arguments.names[gaps[0]]
    message = f"{name} was compiled for {given} in C order, since a reshape of it must be a view"
    raise ArgumentError(Code.ARGUMENT_TYPE, message, f"pass np.ascontiguousarray({given}).")


def _other_values(version: Version, arguments: Arguments) -> Error:
    program, inputs, takes = version.program, version.inputs(arguments), version.takes
    origins: dict[Symbol, tuple[int, int | None]] = {}
    origins.update(program.dimensions.items())
    origins |= {p: (k, None) for k, p in enumerate(program.params) if p.type == Type(I64)}

    def value_at(k: int, axis: int | None) -> Any:
        return np.asarray(inputs[k]).item() if axis is None else inputs[k].shape[axis]

    known = {symbol: value_at(*origin) for symbol, origin in origins.items()}
    broken = [each for each in program.requires if each.evaluate(known) < 0]
    found = {
        origin
        for each in version.decisions
        if not each.holds_for(inputs)
        for origin in each.sources
    }
    for k, param in enumerate(program.params):
        for axis, length in enumerate(param.shape):
            if length.evaluate(known) != inputs[k].shape[axis]:
                broken.append(length)
                found.add((k, axis))
    found |= {origins[symbol] for each in broken for symbol in each.symbols}
    told = []
    for origin in found:
        part = "" if origin[1] is None else f".shape[{origin[1]}]"
        told.append(f"{arguments.names[takes[origin[0]]]}{part}={brief(value_at(*origin))}")
    message = (
        f"{program.name} was not compiled for {', '.join(sorted(told)[:8]) or 'these arguments'}"
    )
    fix = "compile it again for these; its Python needed their values, and so fixed them."
    return ArgumentError(Code.ARGUMENT_RANGE, message, fix)


def check_shapes(call: Call) -> None:
    """Raise now what a run would, if it is sure to meet shapes that do not agree."""
    program = call.trace.program
    numbers = tuple([k for k, leaf in enumerate(call.leaves) if not is_array(leaf)])
    if checks := _shape_checks(program, numbers):
        inputs = call.inputs
        lengths = [inputs[k].shape[axis] for k, axis in program.dimensions.values()]
        interpret(checks, [*map(np.asarray, lengths), *(inputs[k] for k in numbers)])


@lru_cache(maxsize=8)
def _shape_checks(program: Program, numbers: Sequence[int]) -> Program | None:
    """Those that depend only on the inputs' lengths, and on the inputs that are `numbers`."""
    body = Region((*program.dimensions, *(program.params[k] for k in numbers)))
    defined = set(body.params)
    for op in program.body.ops:
        is_check = op.primitive is primitives.CHECK and op.attr.kind == "shape"
        is_scalar = not (op.regions or op.has_effect or any(value.rank for value in op.results))
        if (is_check or is_scalar) and all(v in defined or type(v) is Const for v in op.uses()):
            body.ops.append(op)
            defined.update(op.results)
    return Program(program.name, body) if any(op.has_effect for op in body.ops) else None


def _as_input(dtype: np.dtype[Any], rank: int) -> tuple[np.dtype[Any], int]:
    """A complex array has one more axis, for its two parts."""
    dtype = small_floats.stored(dtype)
    return (np.dtype(f"f{dtype.itemsize // 2}"), rank + 1) if dtype.kind == "c" else (dtype, rank)


def _holds(value: Value, dtype: np.dtype[Any], rank: int | None = None) -> bool:
    part, axes = _as_input(dtype, rank or 0)
    has_parts = dtype.kind != "c" or value.shape[-1:] == (size(2),)
    return value.element.dtype == part and has_parts and (rank is None or value.rank == axes)


def validate(version: Version, parameters: Sequence[Parameter]) -> None:
    """See that a stranger's version fits the parameters, and its recipes fit its program."""
    program, leaves = version.program, [form for _, form in forms.leaves(parameters)]
    containers = forms.containers(parameters)
    takes = version.takes
    need(
        len(takes) == len(program.params) == len(leaves) - len(version.repeats),
        "a program has other inputs than its parameters",
    )
    types = [np.dtype(form[0]) for form in leaves]
    for param, k in zip(program.params, takes, strict=True):
        rank = getattr(entry(leaves, k, "an argument"), "rank", 0)
        need(_holds(param, types[k], rank), "an input does not have the type of its parameter")
    for k in (*version.dense, *version.watched, *(k for pair in version.repeats for k in pair)):
        need(type(entry(leaves, k, "an argument")) is forms.Array, "a number is taken for an array")
    for decision in version.decisions:
        need(isinstance(decision.outcome, np.generic), "a decision has no outcome")
        need(
            len(decision.program.results) == 1 > len(decision.program.writes),
            "a decision is not of one value",
        )
        for k, axis in decision.sources:
            param = entry(program.params, k, "an input")
            need(
                type(leaves[takes[k]]) is forms.Number if axis is None else 0 <= axis < param.rank,
                "a decision has a wrong source",
            )
    for number, kind, items in version.refills:
        entry(containers, number, "a container")
        _check_count(kind, items)
    for recipe in recipes([version.result, *(r for _, _, items in version.refills for r in items)]):
        match recipe:
            case results.Given(number, is_leaf):
                entry(leaves if is_leaf else containers, number, "an argument")
            case results.Tree(kind, children):
                _check_count(kind, children)
            case results.Rows(_, columns):
                found = [
                    entry(program.results, c.number, "a result")
                    if type(c) is results.Output
                    else None
                    for c, _ in columns
                ]
                lengths = {column and column.shape[:1] for column in found}
                need(len(lengths) == 1 and all(lengths), "a list's columns are not of one length")
            case results.Either(flag):
                need(
                    entry(program.results, flag, "a result").type == Type(BOOL),
                    "a flag is not a bool",
                )
            case results.Number(number, kind):
                need(isinstance(kind, type), "a number has no type")
                need(
                    _holds(entry(program.results, number, "a result"), np.dtype(kind), 0),
                    "a number has another type",
                )
            case results.Output(number, dtype):
                need(
                    _holds(entry(program.results, number, "a result"), dtype),
                    "a result has another type",
                )
            case results.View(number, is_input, map, symbols, dtype):
                base = entry(program.params if is_input else program.results, number, "an array")
                is_typed = _holds(base, dtype) and not (
                    is_input and dtype.kind == "c" != types[takes[number]].kind
                )
                is_whole = dtype.kind != "c" or map.indices[-1:] == (size(0),)
                need(
                    is_typed and is_whole and len(map.indices) == base.rank,
                    "a view does not fit its array",
                )
                need(map.symbols <= {result(k) for _, k in symbols}, "a view has an unknown size")
                for symbol, k in symbols:
                    is_size = entry(program.results, k, "a result").type == Type(I64)
                    need(is_size and symbol is result(k), "a view has an unknown size")


def _check_count(kind: trees.Kind, items: Sequence[Recipe]) -> None:
    count = kind.keys if isinstance(kind.keys, int) else len(kind.keys)
    need(
        count == len(items) and (kind.type is not slice or count == 3),
        "a container has other items than it says",
    )


def recipes(roots: Sequence[Recipe]) -> Iterator[Recipe]:
    """Those, and all that are inside them."""
    pending = list(roots)
    for recipe in pending:
        yield recipe
        match recipe:
            case results.Tree(_, children):
                pending += children
            case results.Either(_, then, otherwise):
                pending += then, otherwise
            case results.Rows(first, columns):
                pending += [*first, *(column for column, _ in columns)]
