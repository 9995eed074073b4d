"""Trace a function for some arguments, and use the trace for any others that it suits."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vyre.array import views
from vyre.array.nodes import Data, Program
from vyre.array.simplify import simplify, with_sizes
from vyre.array.verifier import verify
from vyre.errors import ArgumentError, Code, Error
from vyre.float_mode import in_default_mode
from vyre.guards import Guard, refreshed
from vyre.ir.limits import too_deep
from vyre.trace import library, trees  # noqa: F401 (Importing the library fills its table.)
from vyre.trace.arguments import Arguments, as_input, check_written, form, identity
from vyre.trace.evaluator import Evaluator
from vyre.trace.memory import Storage, Window
from vyre.trace.outside import reachable
from vyre.trace.recording import UNBOUND, Decision, Place, Recording, recording_into
from vyre.trace.refusals import Unreachable, unsupported
from vyre.trace.results import Fixed, Recipe, Results, Run, part_of
from vyre.trace.values import Array, Scalar, checked_dtype, python_number

_KEPT = 64  # Traces of one function.
# Runs a program, as `vyre.array.interpret` does.
Runner = Callable[[Program, Sequence[Data]], Sequence[Data]]


class Captured(NamedTuple):
    """An array that the function found by itself: always `array`, or whatever `source` finds."""

    form: object
    array: Data | None
    source: Guard | None = None

    def fetch(self) -> Any:
        return self.source.retake().value if self.source else self.array


@dataclass(frozen=True)
class Trace:
    """A program, the calls that it is right for, and how to make their results.

    Its inputs are the leaves of the arguments, and then the arrays that the function `captured`.
    """

    program: Program
    signature: Hashable
    constants: Sequence[Any]  # The signature names some by their addresses.
    captured: Sequence[Captured]
    guards: Sequence[Guard]
    decisions: Sequence[Decision]
    volatile: str | None  # Why the function must be traced again for each call.
    result: Recipe
    assignments: Sequence[tuple[Place, Recipe]]  # To what is outside the function.
    refills: Sequence[tuple[int, trees.Kind, Sequence[Recipe]]]  # Of the arguments' containers.
    shared: Sequence[tuple[int, Data]] = ()  # The leaves that were captured arrays too.

    def inputs(self, *args: Any, **keywords: Any) -> list[Data]:
        return list(map(as_input, self._leaves(Arguments(args, keywords))))

    def _leaves(self, arguments: Arguments) -> list[Any]:
        return [*arguments.leaves, *(captured.fetch() for captured in self.captured)]

    def suits(self, *args: Any, **keywords: Any) -> bool:
        arguments = Arguments(args, keywords)
        if self.volatile or arguments.signature != self.signature or refreshed(self.guards) is None:
            return False
        leaves = self._leaves(arguments)
        arrays = [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]
        return (
            [form(x) for x in leaves[len(arguments.leaves) :]] == [c.form for c in self.captured]
            and all(identity(leaves[k]) == identity(array) for k, array in self.shared)
            and len(set(map(identity, arrays))) == len(arrays)
            and self.program.bind(inputs := list(map(as_input, leaves))) is not None
            and all(decision.holds_for(inputs) for decision in self.decisions)
        )

    def call(self, run: Runner, /, *args: Any, **keywords: Any) -> Any:
        """What the function gives for arguments that the trace suits, with all its effects."""
        arguments = Arguments(args, keywords)
        leaves = self._leaves(arguments)
        inputs = list(map(as_input, leaves))
        check_written(inputs, [param.name for param in self.program.params], self.program.writes)
        outputs = run(self.program, inputs)
        done = Run(leaves, arguments.containers, inputs, outputs, {})
        for number, kind, items in self.refills:
            kind.fill(arguments.containers[number], [done.make(item) for item in items])
        for place, recipe in self.assignments:
            place.set(done.make(recipe))
        return done.make(self.result)


def trace(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Trace:
    return trace_call(function, args, keywords)


@in_default_mode
def trace_call(
    function: Any, args: Sequence[Any], keywords: Mapping[str, Any], speculates: bool = True
) -> Trace:
    """A trace that `speculates` assumes that sizes relate to each other as they do in this call.

    One that does not is slower, but suits all sizes unless Python needed the value of one.
    """
    tracer = _Tracer(speculates)
    with recording_into(tracer.recording):
        try:
            return tracer.trace(function, Arguments(args, keywords))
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
    def __init__(self, speculates: bool) -> None:
        self.recording = Recording(speculates, self.capture)
        self.evaluator = Evaluator(self.recording)
        self.leaves: list[Any] = []  # The stand-in of each input.
        self.storages: dict[Storage, int] = {}
        self.arrays: dict[Hashable, int] = {}
        self.captured: list[Data] = []
        self.shared: dict[int, Data] = {}
        self.count = 0  # Of the inputs that are arguments.

    def add_input(self, leaf: Any, name: str) -> None:
        is_array, is_complex = isinstance(leaf, np.ndarray), np.iscomplexobj(leaf)
        if is_array and type(leaf) not in (np.ndarray, np.memmap):
            message = f"{name} is a {type(leaf).__name__}, whose operations are not an array's"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "convert it with np.asarray.")
        checked_dtype(np.asarray(leaf).dtype)
        param = self.recording.add_input(name, as_input(leaf), leaf.ndim if is_array else None)
        shape = param.shape[: np.ndim(leaf)]
        maps = [part_of(shape, 0), part_of(shape, 1)] if is_complex else [views.identity(shape)]
        if not is_array:
            parts = [self.recording.view(param, map) for map in maps]
            is_numpys = isinstance(leaf, np.generic)
            self.leaves.append(Scalar(parts) if is_numpys else python_number(*parts))
            return
        storage = Storage(param, leaf.flags.c_contiguous)
        storage.born, storage.is_input = 0, True
        self.storages[storage] = self.arrays[identity(leaf)] = len(self.leaves)
        self.leaves.append(Array([Window(storage, map) for map in maps]))

    def capture(self, array: Data) -> Any:
        if identity(array) not in self.arrays:
            self.add_input(array, f"captured{len(self.captured)}")
            self.captured.append(array)
        if (number := self.arrays[identity(array)]) < self.count:
            self.shared[number] = array
        return self.leaves[number]

    def trace(self, function: Any, arguments: Arguments) -> Trace:
        recording, outside = self.recording, self.evaluator.outside
        for leaf, name in zip(arguments.leaves, _names(function, arguments), strict=True):
            self.add_input(leaf, name)
        self.count = len(self.leaves)
        (args, keywords), containers = arguments.rebuilt(self.leaves)
        for container in containers:
            recording.note_birth(container)
        outside.admit((function, *arguments.constants))
        before = [trees.split(container) for container in containers]
        windows = {id(leaf): leaf.windows for leaf in self.leaves if isinstance(leaf, Array)}
        result, places, changed = None, [], []
        with suppress(Unreachable):
            result = self.evaluator.objects.call(function, *args, **keywords)
            places = [p for p, old in recording.scopes[0].before.items() if p.get() is not old]
            changed = [
                (k, now)
                for k, old in enumerate(before)
                if old and (now := trees.split(containers[k])) and not _is_same(old, now)
            ]
        outside.check_strays()
        if any(id(x) in windows and x.windows != windows[id(x)] for x in self.leaves):
            raise unsupported("assigning the shape of an argument", "use x = x.reshape(...).")
        kept = [place for place in places if place.get() is not UNBOUND]
        items = [result, *(place.get() for place in kept), *(x for _, t in changed for x in t[1])]
        results = Results(items, self.leaves, containers, self.storages)
        recipes = iter(results.recipes)
        return Trace(
            self.program(getattr(function, "__name__", "program"), results),
            arguments.signature,
            arguments.constants,
            *self.sources([function, *arguments.constants]),
            list(recording.decisions.values()),
            outside.volatile,
            next(recipes),
            [(place, next(recipes) if place in kept else Fixed(UNBOUND)) for place in places],
            [(k, kind, [next(recipes) for _ in held]) for k, (kind, held) in changed],
            list(self.shared.items()),
        )

    def sources(self, constants: Sequence[Any]) -> tuple[list[Captured], list[Guard]]:
        """An array that was found by just one look-up may be another one in the next call."""
        guards, captured = list(self.evaluator.outside.guards.values()), []
        holders = [g.value for g in guards if not isinstance(g.value, np.ndarray)]
        found = [x for x in reachable(*constants, *holders) if isinstance(x, np.ndarray)]
        found += [g.value for g in guards if isinstance(g.value, np.ndarray)]
        counts = Counter(map(identity, found))
        for array in self.captured:
            places = [k for k, guard in enumerate(guards) if guard.value is array]
            if places and counts[identity(array)] == 1:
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


def _is_same(old: tuple[trees.Kind, list[Any]], new: tuple[trees.Kind, list[Any]]) -> bool:
    return old[0] == new[0] and all(a is b for a, b in zip(old[1], new[1], strict=True))


def _names(function: Any, arguments: Arguments) -> list[str]:
    """For each leaf, the parameter in which it is first found."""
    markers = [object() for _ in arguments.leaves]
    (args, keywords), _ = arguments.rebuilt(markers)
    try:
        named = inspect.signature(function).bind(*args, **keywords).arguments
    except (TypeError, ValueError):
        named = {"argument": (args, keywords)}
    names: dict[int, str] = {}
    for name, given in named.items():
        pending = [given]
        for item in pending:
            names.setdefault(id(item), name)
            pending += (trees.split(item) or (None, []))[1]
    return [names[id(marker)] for marker in markers]


class Staged:
    """A function that is traced as its calls need, and whose programs `run` runs."""

    def __init__(self, function: Callable[..., Any], run: Runner, speculates: bool = True) -> None:
        self.function, self.run, self.speculates = function, run, speculates
        self.traces: list[Trace] = []

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        found = next((t for t in reversed(self.traces) if t.suits(*args, **keywords)), None)
        if found is None:
            found = trace_call(self.function, args, keywords, self.speculates)
            self.traces = [*self.traces[-_KEPT:], found] if not found.volatile else self.traces
        return found.call(self.run, *args, **keywords)
