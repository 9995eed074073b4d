"""A program as a callback of XLA's, with a rule for reverse mode."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from functools import partial
from typing import Any, NoReturn

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.experimental.buffer_callback import buffer_callback

from vyre.api.program import Program
from vyre.errors import Code, CompileError, Location
from vyre.guards import fingerprint
from vyre.immutable import immutable
from vyre.interop.flat import Call, Flat, Items, caller, rebuilt
from vyre.interop.shapes import Shaped, result_types


@immutable
class _Bound:
    """A flat function with its Python numbers, which JAX takes for static. None marks an array."""

    flat: Flat
    numbers: tuple[Any, ...] = field(compare=False)
    key: Hashable

    @staticmethod
    def of(flat: Flat, numbers: Sequence[Any]) -> _Bound:
        return _Bound(flat, tuple(numbers), fingerprint(tuple(numbers)))

    def leaves(self, arrays: Sequence[Any]) -> list[Any]:
        rest = iter(arrays)
        return [next(rest) if number is None else number for number in self.numbers]


def _is_array(item: Any) -> bool:
    return isinstance(item, jax.Array | np.ndarray | np.generic)


def _is_leaf(item: Any) -> bool:
    return _is_array(item) or type(item) in (int, float, complex)


@partial(jax.jit, static_argnums=0)
def _run(bound: _Bound, arrays: Sequence[Any]) -> tuple[Any, ...]:
    flat = bound.flat

    def refuse(location: Location | None) -> NoReturn:
        message = f"a result of {flat.name} has a length that depends on data, and JAX's cannot"
        fix = "pad it, or use np.where. If a number decides it, name that in jit's static_argnums."
        raise CompileError(Code.BAD_TRACE, message, fix, location)

    found = result_types(flat, bound.leaves([Shaped(x.dtype, x.shape) for x in arrays]), refuse)
    types = tuple(jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in found)

    def in_place(_: object, out: Sequence[Any], *buffers: Any) -> None:
        flat.run(bound.leaves(list(map(np.asarray, buffers))), out=tuple(map(np.asarray, out)))

    def through_the_host(*copies: Any) -> tuple[Any, ...]:
        return tuple(map(np.asarray, flat.run(bound.leaves(list(map(np.asarray, copies))))))

    results: tuple[Any, ...] = jax.lax.platform_dependent(
        *arrays,
        cpu=buffer_callback(in_place, types, vmap_method="sequential"),
        default=partial(jax.pure_callback, through_the_host, types, vmap_method="sequential"),
    )
    return results


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _differentiable(bound: _Bound, arrays: Sequence[Any]) -> Any:
    return _run(bound, arrays)


def _forward(bound: _Bound, primals: Sequence[Any]) -> Any:
    """The keys of a dict stay Python's, so they can say which arrays need gradients.

    The stamp of the function's readings is taken when it runs, which under `jit` is later.
    """
    arrays = [primal.value for primal in primals]
    wanted = dict.fromkeys(k for k, primal in enumerate(primals) if primal.perturbed)
    results = _differentiable(bound, arrays)
    readings, type = bound.flat.readings, jax.ShapeDtypeStruct((), np.int32)
    if any(isinstance(x, jax.core.Tracer) for x in results):
        # A program is first traced when it runs, and only then are its readings known.
        stamp = jax.pure_callback(
            lambda _: np.int32(readings.stamp()),
            type,
            [jax.lax.stop_gradient(x).ravel()[:1] for x in results],
            vmap_method="sequential",
        )
    else:
        stamp = np.int32(readings.stamp())
    return results, (arrays, wanted, stamp)


def _backward(bound: _Bound, saved: Any, cotangents: Sequence[Any]) -> Any:
    arrays, wanted = saved[0], [k for k in sorted(saved[1]) if _is_inexact(saved[0][k])]
    places = [k for k, number in enumerate(bound.numbers) if number is None]
    given = {
        k: x for k, x in enumerate(cotangents) if type(x) is not SymbolicZero and _is_inexact(x)
    }
    gradients = {}
    if given and wanted:
        confirm, stamp = bound.flat.readings.confirm, saved[2]
        if isinstance(stamp, jax.core.Tracer):
            jax.debug.callback(lambda found: confirm(int(found)), stamp)
        else:
            confirm(int(stamp))
        flat = bound.flat.pulled_back(tuple(places[k] for k in wanted), tuple(given))
        backward = _Bound.of(flat, [*bound.numbers, *[None] * len(given)])
        found = _differentiable(backward, [*arrays, *given.values()])
        gradients = dict(zip(wanted, found, strict=True))
    return (list(map(gradients.get, range(len(arrays)))),)


def _is_inexact(array: Any) -> bool:
    return bool(jax.dtypes.issubdtype(array.dtype, np.inexact))


_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)


def wrapped(program: Program) -> Callable[..., Any]:
    flats: dict[Hashable, Flat] = {}

    def flat_for(call: Call) -> Flat:
        # JAX makes weak arrays of Python's numbers, and the function gets numbers again.
        weak = tuple([getattr(x, "weak_type", False) and not x.ndim for x in call.leaves])
        if (found := flats.get(key := (call.key, weak, jax.config.jax_enable_x64))) is None:
            inner = caller(call.recipe)

            def compute(leaves: Items, constants: Items) -> Any:
                pairs = zip(leaves, weak, strict=True)
                return inner([x.item() if is_weak else x for x, is_weak in pairs], constants)

            wide = np.float64, np.int64, np.uint64, np.complex128
            narrow = {np.dtype(kind): jax.dtypes.canonicalize_dtype(kind) for kind in wide}
            made = Flat(
                program.__name__, compute, (*call.constants, program), lambda t: narrow.get(t, t)
            )
            found = flats.setdefault(key, made)
        return found

    def apply(*args: Any, **keywords: Any) -> Any:
        call = Call.of(args, keywords, _is_leaf)
        flat = flat_for(call)
        bound = _Bound.of(flat, [None if _is_array(x) else x for x in call.leaves])
        results = _differentiable(bound, list(filter(_is_array, call.leaves)))
        assert flat.result is not None
        return rebuilt(flat.result, results)

    apply.__name__ = apply.__qualname__ = program.__name__
    apply.__doc__ = program.__doc__
    return apply
