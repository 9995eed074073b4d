"""Give a value another derivative than that of the steps which compute it.

Outside a derivative, none of this leaves anything in the program.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from vyre.array import primitives as p
from vyre.array.nodes import Region, Value
from vyre.autodiff.marks import CUSTOM, FOLLOW, Rule
from vyre.errors import brief
from vyre.trace import floats
from vyre.trace.conversions import convert, filled
from vyre.trace.current import current
from vyre.trace.recording import now
from vyre.trace.refusals import bad_type, unsupported
from vyre.trace.values import Array


def following(value: Any, formula: Callable[[], Any]) -> Any:
    """For a value with a special case at one point, whose slope there is that of `formula()`."""
    recording = current()
    if not recording.order or not floats.is_float(value):
        return value
    others = filled(convert(formula(), value.dtype), value.lengths)
    # The formula may have shown that some lengths are equal, so the value is filled after it.
    pairs = zip(filled(value, value.lengths), others, strict=True)
    return floats.like(value, [recording.emit(p.MAP, *pair, attr=FOLLOW) for pair in pairs])


@contextmanager
def _one_order_less() -> Iterator[None]:
    current().order -= 1
    try:
        yield
    finally:
        current().order += 1


def _on_copies(function: Callable[..., Any], args: Sequence[Any]) -> tuple[list[Value], Any]:
    """The copies tell what a function takes as arguments from what it finds by itself."""
    inputs = [current().map("copy", value) for value in floats.floats_in(tuple(args))]
    copies = floats.with_floats(tuple(args), inputs)
    result = function(*copies)
    arrays = (x for x in floats.leaves_of(copies) if isinstance(x, Array) and floats.is_float(x))
    if any(window.storage.value not in inputs for x in arrays for window in x.windows):
        what = "writing to an argument of a function with a custom gradient"
        raise unsupported(what, "write to a copy, and return that.")
    return inputs, result


def _marked(
    result: Any,
    inputs: Sequence[Value],
    pull_back: Region | None,
    refusal: str = "",
    batch: int = 0,
) -> Any:
    outputs = floats.floats_in(result)
    kept = tuple(pull_back.free_values() if pull_back else ())
    rule = Rule(len(outputs), len(inputs), pull_back, kept, refusal, batch)
    return floats.with_floats(result, current().append(CUSTOM, [*outputs, *inputs, *kept], rule))


def with_gradient(
    forward: Callable[..., Any], backward: Callable[[Any, Any], Any], *args: Any, batch: int = 0
) -> Any:
    """Under a derivative, the result of `forward`, with `backward` as its pull-back.

    `forward(*args)` gives a result and something to keep. `backward(kept, cotangent)` gives a
    gradient for each argument. See `Rule` for `batch`.
    """
    recording, location, start = current(), current().location, now()
    with _one_order_less():
        inputs, pair = _on_copies(forward, args)
        if not (isinstance(pair, tuple) and len(pair) == 2):
            message = f"a custom forward pass must return a pair, not {brief(pair)}"
            raise bad_type(message, "return the result, and then what the backward pass needs.")
        result = floats.with_traced_floats(pair[0])
        floats.refuse_hiding_places(result, start)
        types = [value.type for value in floats.floats_in(result)]
        with recording.scope() as scope:
            scope.region.params = tuple(map(Value, types))
            cotangent = floats.as_derivatives(result, scope.region.params, are_cotangents=True)
            found = backward(pair[1], cotangent)
            recording.location = location
            if not isinstance(found, tuple | list) or len(found) != len(args):
                message = f"a custom backward pass must return a tuple of {len(args)} gradients"
                raise bad_type(message, "return one for each argument, as in (dx,), or None.")
            gradients = floats.derivatives_in(args, tuple(found), "a gradient", are_cotangents=True)
            scope.region.yields = tuple(gradients)
    return _marked(result, inputs, scope.region, batch=batch)


def without_derivative(what: str, function: Callable[..., Any], *args: Any) -> Any:
    """A call whose steps would give a wrong derivative, so that one is refused."""
    if not current().order:
        return function(*args)
    inputs, result = _on_copies(function, args)
    return _marked(result, inputs, None, what)
