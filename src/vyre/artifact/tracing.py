"""Trace a program for all the calls that its artifact may get, since that cannot trace again."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import combinations, islice
from typing import Any

import numpy as np

from vyre.api.program import Program as Function
from vyre.array import primitives as p
from vyre.array.nodes import Op, Program, Region, Value
from vyre.array.rewriter import Rewriter
from vyre.array.sizes import result, size
from vyre.artifact.encoding import Reader, Writer
from vyre.artifact.versions import Version
from vyre.dispatch import Arguments, trees
from vyre.errors import ArgumentError, Code
from vyre.trace import results
from vyre.trace.inputs import as_input, is_array
from vyre.trace.recording import Kind
from vyre.trace.results import Recipe
from vyre.trace.traces import Trace

# Ways of passing one array twice are traced, the simplest first, up to so many or so many steps.
_MAX_ALIASINGS = 32
_MAX_ALIASED_STEPS = 1_000

Repeats = Mapping[int, int]


def versions_of(function: Function, arguments: Arguments, is_gpu: bool) -> list[Version]:
    """The first is the one for `arguments` themselves."""
    tracer = _Tracer(function, arguments)
    dense = [k for k, view in arguments.views.items() if view.flags.c_contiguous]
    first = tracer.version(is_gpu, arguments.repeats, True, dense)
    kept = {k for j, k, is_same in first.identities if is_same} | set(first.written)
    own: Repeats = {k: j for k, j in arguments.repeats.items() if kept & {j, k}}
    if own != arguments.repeats:
        first = tracer.version(is_gpu, own, True, dense)
    if tracer.is_volatile and not tracer.same(first, tracer.version(is_gpu, own, True, dense)):
        # Each trace would have values of its own, such as random numbers.
        return [tracer.most_general(is_gpu, own, dense) or first]
    versions = list[Version]()
    for repeats in [own, {}] if own else [own]:
        for kind in (is_gpu, not is_gpu):
            if kind == is_gpu or any(version.is_gpu is not None for version in versions):
                last = tracer.attempt(kind, repeats, True, dense) if versions else first
                tracer.add(versions, last)
                if not last or last.decisions or _assumes(last.program):
                    tracer.add(versions, general := tracer.attempt(kind, repeats, False, dense))
                    last = general or last
                if last and last.dense:
                    tracer.add(versions, tracer.attempt(kind, repeats, False, []))
    watched = {k for version in versions for k in version.watched}
    steps = _steps(versions[-1])
    for repeats in islice(_aliasings(arguments, watched), _MAX_ALIASINGS):
        if steps > _MAX_ALIASED_STEPS:
            break
        if repeats != own:
            tracer.add(versions, version := tracer.most_general(is_gpu, repeats, dense, True))
            steps += _steps(version or first)
    return versions


def _assumes(program: Program) -> bool:
    """Whether there are sizes that it does not suit."""
    lengths = [length.atom for param in program.params for length in param.shape]
    return bool(program.requires) or lengths != list(program.dimensions)


def _steps(version: Version) -> int:
    return sum(1 for _ in version.program.body.walk())


def _aliasings(arguments: Arguments, watched: set[int]) -> Iterator[Repeats]:
    """Each way to take some arrays for one, where that matters."""
    found: list[dict[int, int]] = [{}]
    for repeats in found:
        changed = {repeats.get(k, k) for k in watched}
        for j, k in combinations([k for k in arguments.views if k not in repeats], 2):
            a, b = arguments.views[j], arguments.views[k]
            if changed & {j, k} and (a.dtype, a.ndim) == (b.dtype, b.ndim):
                merged = {later: j if first == k else first for later, first in repeats.items()}
                if (merged := merged | {k: j}) not in found:
                    found.append(merged)
                    yield merged


class _Tracer:
    def __init__(self, function: Function, arguments: Arguments) -> None:
        self.function, self.arguments = function, arguments
        self.is_volatile = False
        self.writer = Writer()
        self.texts: dict[Program, Any] = {}

    def version(
        self,
        is_gpu: bool,
        repeats: Repeats,
        speculates: bool,
        dense: Sequence[int],
        is_one_object: bool = False,
    ) -> Version:
        """If `is_one_object`, a repeat is the very object, whatever it is in the example."""
        arguments = copy(self.arguments)
        if is_one_object:
            arguments.given = [
                arguments.given[repeats.get(k, k)] for k in range(len(arguments.given))
            ]
        # An artifact runs on any device, so its workgroups never wait for each other.
        trace = self.function._trace(arguments, Kind(is_gpu), speculates, repeats, dense)
        self.is_volatile |= bool(trace.volatile)
        if trace.assignments:
            message = f"{trace.program.name} changes a variable or an object outside itself"
            fix = "return the new value instead; an artifact keeps no Python state."
            raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
        freezer = _Freezer(trace, len(self.arguments.leaves))
        result = freezer.recipe(trace.result)
        refills = [(k, kind, tuple(map(freezer.recipe, items))) for k, kind, items in trace.refills]
        decisions = [
            replace(each, program=self.as_read(each.program), outcome=each.outcome[()])
            for each in trace.decisions
        ]
        program, kind = self.as_read(freezer.program()), trace.kind and is_gpu
        dense = dense if trace.knows_layout else []
        return Version(
            program,
            result,
            decisions,
            refills,
            sorted(repeats.items()),
            dense,
            kind,
            sorted(set(trace.identities)),
        )

    def attempt(self, *options: Any) -> Version | None:
        """Whatever stops this trace, those calls get another one or an error of their own."""
        with suppress(Exception):
            return self.version(*options)
        return None

    def most_general(
        self, is_gpu: bool, repeats: Repeats, dense: Sequence[int], is_one_object: bool = False
    ) -> Version | None:
        options = (False, ()), (False, dense), (True, dense)
        return next(
            filter(None, (self.attempt(is_gpu, repeats, *each, is_one_object) for each in options)),
            None,
        )

    def as_read(self, program: Program) -> Program:
        """`program` as a file would give it back.

        The order in which values were made decides how sizes are written, and so what kernels they
        lower to. Stored code is found only if it was made from values in the order of the file.
        """
        text = self.writer.program(program)
        self.texts[program := Reader(self.writer.tables).program(text)] = text
        return program

    def same(self, a: Version, b: Version) -> bool:
        def key(version: Version) -> object:
            decisions = [
                (self.texts[d.program], d.sources, d.outcome.tobytes()) for d in version.decisions
            ]
            return (
                self.texts[version.program],
                decisions,
                version.result,
                version.refills,
                version.repeats,
                version.identities,
            )

        return key(a) == key(b)

    def add(self, versions: list[Version], new: Version | None) -> None:
        """An earlier version that is the same takes on the new one's calls too."""
        for k, old in enumerate(versions if new else ()):
            if new and old.is_gpu == new.is_gpu and self.same(old, new):
                versions[k] = replace(old, dense=min(old.dense, new.dense, key=len))
                return
        versions += [new] if new else []


class _Freezer:
    """Makes constants of the arrays that a trace has captured."""

    def __init__(self, trace: Trace, leaves: int) -> None:
        self.trace, self.leaves, self.count = trace, leaves, len(trace.takes)
        self.ops: list[Op] = []
        self.results = list(trace.program.results)
        self.constants = [self.constant(each.fetch()) for each in trace.captured]
        self.made: dict[int, Recipe] = {}
        if max(trace.program.writes, default=-1) >= self.count:
            last = trace.program.written[trace.program.params[max(trace.program.writes)]]
            message = f"{trace.program.name} writes an array that it captured"
            fix = "pass that array as an argument, since an artifact's own copy never changes."
            raise ArgumentError(Code.READ_ONLY, message, fix, last.op.location if last.op else None)

    def constant(self, array: Any) -> Value:
        host = array if isinstance(array, np.ndarray) else array.numpy()
        self.ops.append(Op(p.CONSTANT, (), p.Literal.of(as_input(host))))
        return self.ops[-1].result

    def output(self, value: Value) -> int:
        self.results.append(value)
        return len(self.results) - 1

    def recipe(self, recipe: Recipe) -> Recipe:
        if id(recipe) not in self.made:
            self.made[id(recipe)] = self._new_recipe(recipe)
        return self.made[id(recipe)]

    def _new_recipe(self, recipe: Recipe) -> Recipe:
        match recipe:
            case results.Tree(kind, children):
                return results.Tree(kind, tuple(map(self.recipe, children)))
            case results.Rows(first):
                return replace(recipe, first=tuple(map(self.recipe, first)))
            case results.Either(flag, then, otherwise):
                return results.Either(flag, self.recipe(then), self.recipe(otherwise))
            case results.Given(number, is_leaf=True) if number >= self.leaves:
                dtype = self.trace.captured[number - self.leaves].fetch().dtype
                return results.Output(self.output(self.constants[number - self.leaves]), dtype)
            case results.View(number, is_input, shown, symbols):
                if is_input and number >= self.count:
                    number, is_input = self.output(self.constants[number - self.count]), False
                shown = shown.substitute({symbol: size(result(k)) for symbol, k in symbols})
                symbols = tuple((result(k), k) for _, k in symbols)
                return replace(recipe, number=number, is_input=is_input, map=shown, symbols=symbols)
            case results.Fixed(item) if is_array(item):
                return results.Output(self.output(self.constant(item)), item.dtype)
            case results.Fixed(item) if tree := trees.split(item):
                items = (self._new_recipe(results.Fixed(each)) for each in tree[1])
                return results.Tree(tree[0], tuple(items))
        return recipe

    def program(self) -> Program:
        old = self.trace.program
        if not self.ops:
            return old
        rewriter = Rewriter()
        rewriter.bind(old.params[self.count :], self.constants)
        body = Region((), old.body.ops, (*self.results, *old.written.values()))
        with rewriter.inside(Region(old.params[: self.count], list(self.ops))) as new:
            new.yields = tuple(rewriter.splice(body))
        return replace(old, body=new)
