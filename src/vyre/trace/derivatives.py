"""Trace a function apart from the rest of the program, and add its derivative to the program."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from vyre.array import primitives as p
from vyre.array import views
from vyre.array.builder import Builder
from vyre.array.nodes import Region, Value
from vyre.array.rewriter import Rewriter
from vyre.autodiff.copier import Copier
from vyre.autodiff.forward import Forward
from vyre.autodiff.reverse import Reverse
from vyre.autodiff.stand_ins import Function, prepared
from vyre.errors import brief
from vyre.trace import control, floats
from vyre.trace.current import current
from vyre.trace.floats import described, is_float, leaves_of, mapped
from vyre.trace.refusals import Unreachable, bad_type, bad_value
from vyre.trace.values import Traced, integer

Call = Callable[[Sequence[Any]], tuple[Any, Any]]


class _Recorded(NamedTuple):
    """The region yields the floats of `result`, and then all else that is in it and in `extra`."""

    function: Function
    primals: list[Value]
    active: int
    result: Any
    extra: Any

    def rebuilt(self, values: Sequence[Value]) -> tuple[Any, Any]:
        first, rest = iter(values[: self.active]), iter(values[self.active :])

        def change(source: Any, x: Any) -> Any:
            if not isinstance(x, Traced):
                return x
            parts = floats.taken(x, source if is_float(x) else rest)
            is_int = x.is_weak and x.kind == "i"
            return integer(p.size_of(parts[0])) if is_int else floats.like(x, parts)

        return mapped(partial(change, first), self.result), mapped(
            partial(change, rest), self.extra
        )


def _record(call: Call, args: Sequence[Any], orders: int = 1) -> _Recorded:
    """What `call` changes is undone afterwards, so it works on copies of all that it can reach."""
    recording, primals = current(), floats.floats_in(args)
    recording.order += orders
    try:
        with recording.scope() as scope:
            scope.runs_once, region = True, scope.region
            region.params = tuple(Value(primal.type) for primal in primals)
            result, extra = call(floats.with_floats(args, region.params))
            result, extra = floats.with_traced_floats(result), mapped(lambda x: x, extra)
            floats.refuse_hiding_places((result, extra), scope.born)
            others = [x for x in leaves_of(result) if not is_float(x)] + leaves_of(extra)
            active = floats.floats_in(result)
            region.yields = (
                *active,
                *(v for x in others if isinstance(x, Traced) for v in x.parts),
            )
    except Unreachable:  # The check that always fails belongs in the program all the same.
        copier = Copier(is_nested=recording.order > orders)
        copier.bind(region.params, primals)
        _emit(copier, partial(copier.splice, region))
        raise
    finally:
        recording.order -= orders
    region = _with_known_sizes(region)
    function = prepared(region, len(active), recording.facts, is_nested=recording.order > 0)
    return _Recorded(function, _shaped(primals, region.params), len(active), result, extra)


def _with_known_sizes(region: Region) -> Region:
    """Lengths that have turned out to be equal are written alike, so that they need no views."""
    equal, rewriter = current().facts.equal, Rewriter()
    rewriter.sizes.update(equal)
    with rewriter.inside(Region(rewriter.parameters(region.params))) as new:
        for value in region.free_values():
            if value in equal:
                rewriter.mapping[value] = rewriter.scalar(equal[value])
            elif value.rank:
                shape = rewriter.renamed(value.shape)
                rewriter.mapping[value] = rewriter.view(value, views.identity(shape))
        new.yields = tuple(rewriter.splice(region))
    return new


def _shaped(values: Iterable[Value], like: Sequence[Value]) -> list[Value]:
    pairs = zip(values, like, strict=True)
    return [current().view(value, views.identity(other.shape)) for value, other in pairs]


def _emit(builder: Builder, build: Callable[[], Any]) -> Any:
    with builder.inside(Region()) as region:
        made = build()
    current().current.ops += region.ops
    return made


def vjp(call: Call, args: Sequence[Any]) -> tuple[Any, Callable[[Any], Any], Any]:
    """`call` gives a result, and something extra that is not differentiated."""
    args = floats.with_traced_floats(tuple(args))
    recorded = control.attempted(partial(_record, call, args))
    reverse = Reverse(recorded.function)
    result, extra = recorded.rebuilt(_emit(reverse, partial(reverse.start, recorded.primals)))
    # Whatever the caller does to its containers, these keep their forms.
    forms = mapped(lambda x: floats.like(x, x.parts) if is_float(x) else None, (args, result))

    def pull_back(cotangent: Any) -> Any:
        seeds = floats.derivatives_in(forms[1], cotangent, "the cotangent", are_cotangents=True)
        found = _emit(reverse, partial(reverse.pull, seeds))
        return floats.as_derivatives(forms[0], found, are_cotangents=True)

    return result, pull_back, extra


def jvp(call: Call, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    args = floats.with_traced_floats(tuple(args))
    for arg, tangent in zip(args, tangents, strict=False):
        if tangent is not None and not any(map(is_float, leaves_of(arg))):
            raise floats.not_a_float(arg, floats.NO_TANGENT)
    seeds = floats.derivatives_in(args, tuple(tangents), "a tangent", are_cotangents=False)
    # Forward mode differentiates the backward pass of a custom gradient, which is one order more.
    recorded = control.attempted(partial(_record, call, args, orders=2))
    forward, seeds = Forward(recorded.function), _shaped(seeds, recorded.function.region.params)
    values, found = _emit(forward, partial(forward.push, recorded.primals, seeds, recorded.active))
    result, _ = recorded.rebuilt(values)
    return result, floats.as_derivatives(result, found, are_cotangents=False)


def value_and_grad(
    function: Any,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    positions: Sequence[int],
    has_aux: bool,
) -> tuple[Any, Any, tuple[Any, ...]]:
    """The value, what else the function returned, and a gradient for each of `positions`."""
    if not all(-len(args) <= k < len(args) for k in positions):
        message = f"argnums names argument {max(positions, key=abs)}, and there are {len(args)}"
        raise bad_value(message, "count from 0, and pass those arguments by position.")
    positions = [k % len(args) for k in positions]
    distinct = list(dict.fromkeys(positions))
    for k in distinct:
        if not any(map(is_float, leaves_of(floats.with_traced_floats(args[k])))):
            raise floats.not_a_float(args[k], "make it a float, as in 3.0 or x.astype(float).")

    def call(chosen: Sequence[Any]) -> tuple[Any, Any]:
        given = dict(zip(distinct, chosen, strict=True))
        result = current().call(
            function, *(given.get(k, x) for k, x in enumerate(args)), **keywords
        )
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            message = f"with has_aux, the function must return a pair, not {brief(result)}"
            raise bad_type(message, "return the value, and then all the rest in one tuple.")
        return tuple(result) if has_aux else (result, None)

    value, pull_back, extra = vjp(call, [args[k] for k in distinct])
    if not is_float(value) or value.ndim or value.kind == "c":
        message = f"a gradient is of one real number, and the function returns {described(value)}"
        raise bad_type(message, "return a float such as a sum, or use has_aux=True or vy.vjp.")
    gradients = dict(zip(distinct, pull_back(1.0), strict=True))
    return value, extra, tuple(gradients[k] for k in positions)
