"""Run a function on stand-ins for its arguments, and keep what it did as a trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from vyre.array import views
from vyre.array.nodes import Program
from vyre.array.simplify import simplify, with_sizes
from vyre.array.verifier import verify
from vyre.dispatch import Arguments, trees
from vyre.errors import ArgumentError, Code, Error, LimitError
from vyre.float_mode import in_default_mode
from vyre.guards import Guard
from vyre.ir.limits import too_deep
from vyre.runtime.device import Array as Resident
from vyre.trace import library  # noqa: F401 (Importing the library fills its table.)
from vyre.trace.current import recording_into
from vyre.trace.evaluator import Evaluator
from vyre.trace.inputs import as_input, form, identity, is_array, view_of
from vyre.trace.memory import Storage, Window
from vyre.trace.outside import reachable
from vyre.trace.recording import OUTSIDE, UNBOUND, Kind, Recording
from vyre.trace.refusals import Misguess, Missing, Mistake, Unreachable, unsupported
from vyre.trace.results import Fixed
from vyre.trace.returning import Results, part_of
from vyre.trace.small_floats import unpacked
from vyre.trace.traces import Captured, Trace
from vyre.trace.values import Array, Scalar, checked_dtype, python_number, small_dtype


@in_default_mode
def trace(
    function: Any,
    arguments: Arguments,
    kind: Kind,
    speculates: bool = True,
    repeats: Mapping[int, int] | None = None,
    dense: Collection[int] | None = None,
    fast_math: bool = False,
) -> Trace:
    """A trace that `speculates` assumes that sizes relate to each other as they do in this call.

    One that does not is slower, but suits all sizes unless Python needed the value of one.
    `repeats` says which arrays are taken for one, if not those that are in this call.

    A trace for an artifact is told which leaves to take for `dense`. The arrays that it captures
    keep their shapes, and are never taken for arguments.
    """
    repeats = arguments.repeats if repeats is None else repeats
    errors: dict[object, Exception] = {}  # The error after which each guess was given up.
    while True:
        tracer = _Tracer(speculates, kind, dense)
        recording, outside = tracer.recording, tracer.evaluator.outside
        recording.misguesses, recording.fast_math = set(errors), fast_math
        try:
            found = _run(tracer, function, arguments, repeats)
        except Exception as error:
            sites = recording.guesses - errors.keys()
            sites &= {error.site} if isinstance(error, Misguess) else sites
            if sites and not (outside.has_effects or isinstance(error, Missing | Mistake)):
                errors.update(dict.fromkeys(sites, error))
                continue
            outside.remark()
            if (place := getattr(error, "location", None)) in errors:
                raise errors[place] from None
            if errors and isinstance(error, LimitError):
                raise next(iter(errors.values())) from None
            raise
        outside.remark()
        tracer.evaluator.tallies.settle()
        recording.example.clear()  # The tracer has cycles, which must not keep the caller's arrays.
        return found


def _run(tracer: _Tracer, function: Any, arguments: Arguments, repeats: Mapping[int, int]) -> Trace:
    with recording_into(tracer.recording):
        try:
            return tracer.trace(function, arguments, repeats)
        except RecursionError:
            raise too_deep().at(tracer.recording.location) from None
        except Error as error:
            error.at(tracer.recording.location)
            raise
        except Exception as error:
            if place := tracer.recording.location:
                error.add_note("\n    ".join([f"While tracing {place}:", *place.excerpt()]))
            raise
        finally:
            tracer.recording.scopes[0].undo()


class _Tracer:
    def __init__(self, speculates: bool, kind: Kind, dense: Collection[int] | None) -> None:
        self.dense = dense
        self.recording = Recording(speculates, self.capture, kind)
        self.recording.is_for_a_file = dense is not None
        self.evaluator = Evaluator(self.recording)
        self.recording.call = self.evaluator.objects.call
        self.evaluator.outside.capture_number = self.capture_number if dense is None else None
        self.leaves: list[Any] = []  # The stand-in of each input.
        self.storages: dict[Storage, int] = {}
        self.arrays: dict[Hashable, int] = {}
        self.captured: list[Any] = []
        self.numbers: dict[int, Guard] = {}  # Where those among the captured were found.
        self.shared: dict[int, Any] = {}
        self.count = 0  # Of the inputs that are arguments.

    def add_input(self, leaf: Any, name: str, number: int | None = None) -> Any:
        """Only a leaf of the arguments has a `number`."""
        example = view_of(leaf) if is_array(leaf) else np.asarray(leaf)
        checked_dtype(example.dtype)
        rank, is_dense = example.ndim if is_array(leaf) else None, example.flags.c_contiguous
        if self.dense is not None:
            rank, is_dense = (0, is_dense) if number is None else (rank, number in self.dense)
        param = self.recording.add_input(name, view_of(as_input(leaf)), rank)
        shape, is_complex = param.shape[: example.ndim], example.dtype.kind == "c"
        maps = [part_of(shape, 0), part_of(shape, 1)] if is_complex else [views.identity(shape)]
        if is_array(leaf):
            storage = Storage(param, is_dense or not example.ndim)
            storage.born, storage.is_input, storage.small = 0, True, small_dtype(example)
            self.storages[storage] = self.arrays[identity(leaf)] = len(self.leaves)
            self.leaves.append(Array([Window(storage, map) for map in maps]))
        else:
            parts = [unpacked(self.recording.view(param, map), example.dtype) for map in maps]
            is_numpys = isinstance(leaf, np.generic)
            self.leaves.append(Scalar(parts, like=example) if is_numpys else python_number(*parts))
        return self.leaves[-1]

    def capture(self, array: Any) -> Any:
        if type(array) not in (np.ndarray, np.memmap, Resident):
            message = f"this is a {type(array).__name__}, whose operations are not an array's"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "convert it with np.asarray.")
        if identity(array) not in self.arrays:
            self.add_input(array, f"captured{len(self.captured)}")
            self.captured.append(array)
        if (number := self.arrays[identity(array)]) < self.count:
            self.shared[number] = array
        return self.leaves[number]

    def capture_number(self, source: Guard) -> Any:
        self.numbers[len(self.captured)] = source._replace(value=None)
        self.captured.append(source.value)
        return self.add_input(source.value, f"captured{len(self.captured) - 1}")

    def trace(self, function: Any, arguments: Arguments, repeats: Mapping[int, int]) -> Trace:
        recording, outside = self.recording, self.evaluator.outside
        stand_ins: list[Any] = []
        for k, (leaf, name) in enumerate(zip(arguments.leaves, arguments.names, strict=True)):
            if k not in repeats:
                stand_ins.append(self.add_input(leaf, name, k))
            elif arguments.given[k] is arguments.given[repeats[k]]:
                stand_ins.append(stand_ins[repeats[k]])
            else:
                stand_ins.append(Array(stand_ins[repeats[k]].windows))
        self.count = len(self.leaves)
        if self.dense is not None:
            self.arrays.clear()
        values, containers = arguments.rebuilt(stand_ins, stands_in=True)
        args, keywords = arguments.parameters.unbind(values)
        for container in containers:
            recording.note_birth(container)
        outside.admit((function, *arguments.constants))
        before = [trees.split(container) for container in containers]
        windows = {id(leaf): leaf.windows for leaf in self.leaves if isinstance(leaf, Array)}
        result, places, changed = None, [], []
        with suppress(Unreachable):
            result = self.evaluator.objects.call(function, *args, **keywords)
            first = recording.scopes[0].before | outside.numbers
            places = [place for place, old in first.items() if place.get() is not old]
            changed = [
                (k, now)
                for k, old in enumerate(before)
                if old and (now := trees.split(containers[k])) and not _is_same(old, now)
            ]
        outside.check_strays()
        self.evaluator.tallies.check()
        for container in containers:
            if id(container) in recording.lists:
                recording.lists[id(container)].refuse()
        if any(id(x) in windows and x.windows != windows[id(x)] for x in self.leaves):
            raise unsupported("assigning the shape of an argument", "use x = x.reshape(...).")
        kept = [place for place in places if place.get() is not UNBOUND]
        items = [result, *(place.get() for place in kept), *(x for _, t in changed for x in t[1])]
        leaves = [*stand_ins, *self.leaves[self.count :]]
        results = Results(items, leaves, containers, self.storages)
        for kept_list in results.lists:  # Its rows are copies.
            if kept_list.has_arguments:
                kept_list.refuse()
        recipes = iter(results.recipes)
        return Trace(
            self.program(arguments.parameters.name, results),
            [k for k in range(len(stand_ins)) if k not in repeats],
            *self.sources([function, *arguments.constants]),
            list(recording.decisions.values()),
            outside.volatile,
            next(recipes),
            [(place, next(recipes) if place in kept else Fixed(UNBOUND)) for place in places],
            [(k, kind, [next(recipes) for _ in held]) for k, (kind, held) in changed],
            list(self.shared.items()),
            recording.kind if recording.is_scheduled else None,
            recording.knows_layout,
            [
                (j, k, a is b)
                for a, b in recording.compared
                for j, k in product(_positions(a, stand_ins), _positions(b, stand_ins))
                if j != k
            ],
            {
                number: item
                for number, (time, item) in recording.births.items()
                if time == OUTSIDE and type(item) not in (tuple, slice) and trees.split(item)
            },
            recording.assumes_ddof,
        )

    def sources(self, constants: Sequence[Any]) -> tuple[list[Captured], list[Guard]]:
        """An array that was found by just one look-up may be another one in the next call."""
        guards, captured = list(self.evaluator.outside.guards.values()), []
        holders = [g.value for g in guards if not is_array(g.value)]
        found = [x for x in reachable(*constants, *holders) if is_array(x)]
        found += [g.value for g in guards if is_array(g.value)]
        counts = Counter(map(identity, found))
        for number, array in enumerate(self.captured):
            places = [k for k, guard in enumerate(guards) if guard.value is array]
            if number in self.numbers:
                captured.append(Captured(form(array), None, self.numbers[number]))
            elif places and counts[identity(array)] == 1:
                source = guards.pop(places[0])._replace(value=None)
                captured.append(Captured(form(array), None, source))
            else:
                captured.append(Captured(form(array), array))
        return captured, guards + self.recording.guards

    def program(self, name: str, results: Results) -> Program:
        recording, params = self.recording, self.recording.body.params
        written = {k: s.value for s, k in self.storages.items() if s.value is not params[k]}
        recording.body.yields = (*results.values, *written.values())
        program = Program(name, recording.body, tuple(written))
        if recording.facts.equal:
            program = with_sizes(program, recording.facts.equal)
        program = simplify(replace(program, requires=recording.facts.requirements()))
        verify(program)
        return program


def _positions(item: object, items: Sequence[object]) -> list[int]:
    return [k for k, each in enumerate(items) if each is item]


def _is_same(old: tuple[trees.Kind, list[Any]], new: tuple[trees.Kind, list[Any]]) -> bool:
    return old[0] == new[0] and all(a is b for a, b in zip(old[1], new[1], strict=True))
