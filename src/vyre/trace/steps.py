"""The steps that are vyre's own rather than NumPy's: the launch of a kernel, and `while_loop`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

from vyre.analysis.footprint import footprint, own_element
from vyre.array import primitives as p
from vyre.array.faults import Fault
from vyre.array.nodes import Type, Value
from vyre.array.sizes import size
from vyre.errors import ArgumentError, Code
from vyre.guards import Guard
from vyre.ir.nodes import Kernel
from vyre.ir.ops import Effect
from vyre.ir.types import I64, ArrayType, ScalarType
from vyre.passes.aliases import merge_aliases
from vyre.runtime.arguments import checked_scalar
from vyre.trace import control
from vyre.trace.conversions import as_array, convert, shape_of, size_of
from vyre.trace.current import current
from vyre.trace.memory import Window
from vyre.trace.values import Array, Scalar, Traced, constant, traced


def launch(kernel: Kernel, grid: Any, args: Sequence[Any], guards: Sequence[Guard] = ()) -> None:
    """Record a launch. `guards` are on what the kernel captured.

    An array with no axes is passed as one with a single element. The kernel reads each array as it
    was before the launch, unless it was given that very view to write too.
    """
    current().guards += guards
    operands = [_operand(param, arg) for param, arg in zip(kernel.params, args, strict=True)]
    windows = [x.windows if isinstance(x, Array) else k for k, x in enumerate(operands)]
    written = [windows[k] for k in p.Launch(kernel, ()).writes]
    firsts = {k: windows.index(w) for k, w in enumerate(windows) if w in written}
    aliases = {k: first for k, first in firsts.items() if first < k}
    if aliases:
        kernel = merge_aliases(kernel, aliases)
    step = p.Launch(kernel, shape_of(grid))
    writes = [k for k in step.writes if k not in aliases]
    for j, k in combinations(writes, 2):
        if not _are_apart(operands[j].windows[0], operands[k].windows[0]):
            names = f"{kernel.params[j].name} and {kernel.params[k].name}"
            message = f"{kernel.name} writes both {names}, which may overlap"
            raise ArgumentError(Code.OVERLAP, message, "pass separate arrays.")
    _assume_fitting(step, operands)
    _assume_short_rows(kernel, operands)
    results = current().append(p.LAUNCH, [x.value for x in operands], step)
    for k, result in zip(step.writes, results, strict=True):
        if k in writes:
            operands[k].write([result])


def _assume_fitting(step: p.Launch, operands: Sequence[Any]) -> None:
    """A kernel that maps arrays fuses best if their shapes are written as its grid is."""
    facts, found, own = current().facts, footprint(step.kernel), own_element(len(step.grid))
    if found.is_collective or any(touch.writes and touch.place != own for touch in found.touches):
        return
    for k in sorted({t.position for t in found.touches if t.certain and t.place == own}):
        for length, count in zip(operands[k].value.shape, step.grid, strict=True):
            is_open = length != count and count.constant is None
            if is_open and facts.in_example(facts.normal(length - count)) == 0:
                facts.assumes_equal(length, count)


def _assume_short_rows(kernel: Kernel, operands: Sequence[Any]) -> None:
    """Rows that the kernel spells out, as x, y and z, load best if their length is a constant."""
    facts, columns = current().facts, defaultdict[object, set[object]](set)
    for op in kernel.body.walk():
        if op.code.effect in (Effect.READ, Effect.WRITE) and len(op.indices) > 1:
            columns[op.args[0]].add(getattr(op.indices[-1], "value", None))
    for param, operand in zip(kernel.params, operands, strict=True):
        if (count := len(columns[param])) in (2, 3, 4) and columns[param] == set(range(count)):
            length = operand.value.shape[-1]
            if facts.in_example(facts.normal(length)) == count:
                facts.assumes_equal(length, count)


def as_scalar(name: str, arg: Any, type: ScalarType) -> Any:
    """What a parameter of that type receives. An integer must fit it, and a float is rounded."""
    if not isinstance(arg, Traced):
        return constant(checked_scalar(name, arg, type), type.dtype)
    if arg.ndim or arg.kind not in ("biuf" if type.is_float else "biu" if type.is_integer else "b"):
        message = f"{name} must be {type}, not {'an array' if arg.ndim else arg.dtype}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "pick one element, or convert it.")
    x = arg[()] if isinstance(arg, Array) else arg
    if type.is_integer and not type.holds(x.value.element):
        x = Scalar(size_of(x), is_weak=True)
    return convert(x, type.dtype)


def _operand(param: Any, arg: Any) -> Any:
    x, type = traced(arg), param.type
    if not isinstance(type, ArrayType):
        return as_scalar(param.name, x, type)
    if isinstance(x, Scalar) and not x.is_weak:
        x = as_array(x) if type.space == "in" else x.as_cell()
    if not isinstance(x, Array) or (x.dtype, max(x.ndim, 1)) != (type.element.dtype, type.rank):
        message = (
            f"{param.name} must be an array of {type.element} with {type.rank} axes, not {x!r}"
        )
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "convert it with .astype, or reshape it.")
    return x if x.ndim else x[None]


def _are_apart(a: Window, b: Window) -> bool:
    """Whether, along some axis of their storage, all of one comes before all of the other."""
    if a.storage is not b.storage:
        return b.storage not in a.storage.links
    facts, places = current().facts, []
    with facts.scope():
        for window in (a, b):
            place = [Value(Type(I64)) for _ in window.map.shape]
            for index, length in zip(place, window.map.shape, strict=True):
                facts.learn_index(index, length)
            places.append(window.map.at(list(map(size, place))))
        return any(facts.assumes_different(i, j) for i, j in zip(*places, strict=True))


def while_loop(flag: Any, body: Callable[[], object], max_steps: Any) -> None:
    """Run `body` while the first element of `flag` is not zero, which it must be in the end."""
    recording, location = current(), current().location
    flag = flag.as_cell() if isinstance(flag, Scalar) else flag
    control.repeat_while(lambda: flag.flat[0] != 0, body, max_steps)
    recording.location = location
    if max_steps is None:
        return
    message = "while_loop's flag is still set after max_steps={}"
    fault = Fault("steps", message, "raise max_steps, or check that the body clears the flag.")
    recording.check((flag.flat[0] == 0).value, fault, recording.scalar(size_of(max_steps)))
