"""A function in the form that a framework's operator has: arrays and numbers in, new arrays out.

Its derivatives have that form too, so they are operators in their turn, to any order.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vyre.api.gradients import jvp, vjp
from vyre.api.program import Program
from vyre.dispatch import Arguments, trees
from vyre.dispatch.arguments import constant_key
from vyre.errors import Code, CompileError
from vyre.frontend.source import Source
from vyre.interop.readings import Readings
from vyre.trace.conversions import convert
from vyre.trace.current import tracing
from vyre.trace.results import Fixed, Given, Recipe, Run, Tree
from vyre.trace.traces import Trace
from vyre.trace.values import Array, DType, is_number, new_array, traced

Items = Sequence[Any]
Places = tuple[int, ...]


def _taken_apart(item: Any, take: Callable[[Any], Recipe]) -> Recipe:
    if recording := tracing.get(None):  # A loop of the program may have taken a list over.
        item = recording.lists.get(id(item), item)
    tree = trees.split(item)
    return Tree(tree[0], tuple([_taken_apart(x, take) for x in tree[1]])) if tree else take(item)


def rebuilt(recipe: Recipe, leaves: Items, constants: Items = ()) -> Any:
    return Run(leaves, constants, (), (), {}).make(recipe)


class Call(NamedTuple):
    """The `recipe` makes the arguments and the keywords of the leaves and the constants."""

    recipe: Recipe
    leaves: list[Any]
    constants: tuple[Any, ...]

    @staticmethod
    def of(args: Items, keywords: Mapping[str, Any], is_leaf: Callable[[Any], bool]) -> Call:
        leaves: list[Any] = []
        constants: list[Any] = []

        def take(item: Any) -> Recipe:
            (items := leaves if is_leaf(item) else constants).append(item)
            return Given(len(items) - 1, items is leaves)

        return Call(_taken_apart((tuple(args), dict(keywords)), take), leaves, tuple(constants))

    @property
    def key(self) -> Hashable:
        """Equal for calls that differ only in their leaves, as long as the constants live."""
        return self.recipe, *map(constant_key, self.constants)


def caller(recipe: Recipe) -> Callable[[Items, Items], Any]:
    """The program is the last of the constants, so that a trace guards what it holds."""

    def compute(leaves: Items, constants: Items) -> Any:
        args, keywords = rebuilt(recipe, leaves, constants)
        return constants[-1](*args, **keywords)

    return compute


class _Pure(Program):
    """A framework may run an operator twice, or not at all, and keeps its inputs for later."""

    readings: Readings | None = None  # They learn of each trace.

    def _trace_for(self, arguments: Arguments) -> Trace:
        trace = super()._trace_for(arguments)
        if self.readings:
            self.readings.add(trace)
        return trace

    def _trace(self, *args: Any, **keywords: Any) -> Trace:
        trace = super()._trace(*args, **keywords)
        program, name = trace.program, self.__name__
        for position in program.writes:
            op = program.written[program.params[position]].op
            what = "an argument" if position < len(trace.takes) else "an array that it captured"
            message = f"{name} writes {what}, which an operator of PyTorch or JAX must not"
            fix = "work on a .copy() of the array, and return that."
            raise CompileError(Code.BAD_TRACE, message, fix, op.location if op else None)
        if trace.assignments:
            message = f"{name} assigns to something outside itself, which an operator must not"
            raise CompileError(Code.BAD_TRACE, message, "return the value instead.")
        return trace


class Flat:
    """`compute` takes stand-ins for the leaves, and the constants, and may return containers.

    Once it has been traced, `result` makes those containers of the arrays that `run` gives.
    A derivative is given the `readings` of its function.
    """

    def __init__(
        self,
        name: str,
        compute: Callable[[Items, Items], Any],
        constants: tuple[Any, ...],
        retype: Callable[[DType], DType] = np.dtype,
        readings: Readings | None = None,
    ) -> None:
        self.is_derivative, self.readings = readings is not None, readings or Readings(name)
        self.name, self.constants = name, constants
        self.result: Recipe | None = None
        self._compute, self._retype = compute, retype
        self._derivatives: dict[Hashable, Flat] = {}

        def flat(arguments: Items, constants: Items) -> tuple[Any, ...]:
            return self._arrays(arguments, constants)

        flat.__name__ = name
        self.program = _Pure(flat, Source(flat, {}, runs=True))
        self.program.readings = None if self.is_derivative else self.readings

    def run(self, leaves: Items, **out: Any) -> tuple[Any, ...]:
        results: tuple[Any, ...] = self.program(tuple(leaves), self.constants, **out)
        return results

    def _arrays(self, leaves: Items, constants: Items) -> tuple[Any, ...]:
        """None shares memory with an argument or with another, and each is in C order."""
        arrays: list[Any] = []

        def take(item: Any) -> Recipe:
            if item is None or isinstance(item, str):
                return Fixed(item)
            if not (is_number(item) or isinstance(item, Array | np.ndarray)):
                message = f"{self.name} returns something other than arrays and numbers"
                fix = "return those, in tuples, lists or dicts that data does not change."
                raise CompileError(Code.BAD_TRACE, message, fix)
            x = convert(item, self._retype(traced(item).dtype))
            arrays.append(new_array(x.parts, x))
            return Given(len(arrays) - 1, True)

        found = _taken_apart(self._compute(leaves, constants), take)
        if self.result not in (None, found):
            message = f"{self.name} returns other containers than it did in an earlier call"
            fix = "stack what varies into one array, or make a new operator for these arguments."
            raise CompileError(Code.BAD_TRACE, message, fix)
        self.result = found
        return tuple(arrays)

    def _partial(
        self, leaves: Items, constants: Items, inputs: Places, outputs: Places
    ) -> Callable[..., tuple[Any, ...]]:
        """Some of the results, as a function of some of the leaves."""

        def function(*given: Any) -> tuple[Any, ...]:
            new = dict(zip(inputs, given, strict=True))
            results = self._arrays([new.get(k, x) for k, x in enumerate(leaves)], constants)
            return tuple(results[k] for k in outputs)

        return function

    def _derived(self, name: str, key: Hashable, compute: Callable[[Items, Items], Any]) -> Flat:
        if (found := self._derivatives.get((name, key))) is None:
            made = Flat(f"{self.name}_{name}", compute, self.constants, readings=self.readings)
            found = self._derivatives.setdefault((name, key), made)
        return found

    def pulled_back(self, inputs: Places, outputs: Places) -> Flat:
        """From the leaves and cotangents for `outputs`, to the gradients for `inputs`."""

        def compute(leaves: Items, constants: Items) -> Any:
            own, cotangents = leaves[: -len(outputs)], leaves[-len(outputs) :]
            function = self._partial(own, constants, inputs, outputs)
            return vjp(function, *(own[k] for k in inputs))[1](tuple(cotangents))

        return self._derived("backward", (inputs, outputs), compute)

    def pushed_forward(self, inputs: Places, outputs: Places) -> Flat:
        """From the leaves and tangents for `inputs`, to the tangents of `outputs`."""

        def compute(leaves: Items, constants: Items) -> Any:
            own, tangents = leaves[: -len(inputs)], leaves[-len(inputs) :]
            function = self._partial(own, constants, inputs, outputs)
            return jvp(function, tuple(own[k] for k in inputs), tuple(tangents))[1]

        return self._derived("tangent", (inputs, outputs), compute)
