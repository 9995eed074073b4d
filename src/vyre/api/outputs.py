"""Put the arrays that a call returns into those that the caller gave as `out`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from vyre.errors import ArgumentError, Code
from vyre.runtime import pytorch
from vyre.runtime.arguments import overlap
from vyre.runtime.device import Array, Device
from vyre.runtime.foreign import as_array
from vyre.trace import results
from vyre.trace.inputs import as_input, identity, is_array, view_of
from vyre.trace.traces import Call


def _returned(recipe: results.Recipe) -> Iterator[results.Recipe]:
    """Those of the arrays and NumPy scalars, in order."""
    match recipe:
        case results.Tree(_, children):
            for child in children:
                yield from _returned(child)
        case results.Output() | results.View() | results.Given(is_leaf=True):
            yield recipe
        case results.Either(_, _, results.Output() | results.View() | results.Either()):
            yield recipe
        case results.Number(_, kind) if issubclass(kind, np.generic):
            yield recipe


class Outputs:
    """`direct` has the arrays that the program can write as it runs, by the number of the result.

    The others get a copy afterwards.
    """

    def __init__(self, call: Call, out: Any) -> None:
        self.trace, program = call.trace, call.trace.program
        self.given = list(out) if isinstance(out, tuple | list) else [out]
        self.recipes = list(_returned(self.trace.result))
        if len(self.given) != len(self.recipes):
            counts = f"{len(self.recipes)} arrays, and out has {len(self.given)}"
            fix = "give one for each, in a tuple."
            raise ArgumentError(Code.ARGUMENT_COUNT, f"{program.name} returns {counts}", fix)
        self.arrays = [_writable(value, call.device) for value in self.given]
        if any(overlap(a, b) for a, b in combinations(map(view_of, self.arrays), 2)):
            raise ArgumentError(Code.OVERLAP, "two arrays of out overlap", "pass separate ones.")
        self.direct: dict[int, Any] = {}
        sizes = program.bind(call.inputs) or {}
        inputs = [view_of(leaf) for leaf in call.leaves if is_array(leaf)]
        for recipe, array in zip(self.recipes, self.arrays, strict=True):
            while isinstance(recipe, results.Either):
                recipe = recipe.otherwise
            if isinstance(recipe, results.Output) and "c" not in (
                recipe.dtype.kind,
                array.dtype.kind,
            ):
                type = program.results[recipe.number].type
                if type.symbols <= sizes.keys():  # So it can be refused before anything has run.
                    _check_fit(array, recipe.dtype, [n.evaluate(sizes) for n in type.shape])
                view = view_of(array)
                is_apart = not any(np.may_share_memory(view, x) for x in inputs)
                # A result that the function also keeps must not become the caller's array.
                is_kept = self.trace.assignments or self.trace.refills
                if view.flags.carray and is_apart and not is_kept and array.dtype == recipe.dtype:
                    self.direct.setdefault(recipe.number, as_input(array))

    def finish(self, run: results.Run) -> Any:
        self.trace.finish(run)
        fill(self.arrays, [run.make(recipe) for recipe in self.recipes])
        return _result(self.trace.result, iter(self.given), run)


def _result(recipe: results.Recipe, given: Iterator[Any], run: results.Run) -> Any:
    if isinstance(recipe, results.Tree):
        return recipe.kind.build([_result(child, given, run) for child in recipe.children])
    return next(given) if any(_returned(recipe)) else run.make(recipe)


def fill(targets: Sequence[Any], sources: Sequence[Any]) -> None:
    """Copy the results that are not already where they belong."""
    copies = [(t, _as_array(s)) for t, s in zip(targets, sources, strict=True) if t is not s]
    copies = [(t, s) for t, s in copies if type(t) is not type(s) or identity(t) != identity(s)]
    for target, source in copies:
        _check_fit(target, source.dtype, source.shape)
    if len(copies) > 1:  # One may be an argument that another is about to overwrite.
        copies = [(t, s.device.array(s) if type(s) is Array else s.copy()) for t, s in copies]
    for target, source in copies:
        if isinstance(target, Array):
            target.copy_from(source)
        else:
            pytorch.note_write(target)
            np.copyto(target, np.asarray(source))


def _as_array(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    return as_array("out", value)


def _writable(value: Any, device: Device) -> Any:
    array = np.asarray(value) if isinstance(value, np.generic) else as_array("out", value)
    if isinstance(value, np.generic) or not view_of(array).flags.writeable:
        raise ArgumentError(Code.READ_ONLY, "out is read-only", "pass a writable array.")
    if isinstance(array, Array) and array.device is not device:
        message = f"out is on {array.device.name}, and the program runs on {device.name}"
        raise ArgumentError(Code.WRONG_DEVICE, message, "put the arguments there too.")
    return array


def _check_fit(array: Any, dtype: np.dtype[Any], shape: Any) -> None:
    if (array.dtype, array.shape) != (dtype, tuple(shape)):
        wanted, found = f"{dtype} of shape {tuple(shape)}", f"{array.dtype} of shape {array.shape}"
        fix = "pass such an array, or leave out out=."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"out must be {wanted}, not {found}", fix)
