"""vy.ops beside CUB and CuPy, on arrays that no cache holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.cuda import Prepared, cub, sides
from benchmarks.ops import TINY
from benchmarks.ops.cases import CASES
from benchmarks.suite import Run

_TARGET = 0.9
_SCANNED, _SORTED = (1 << 24, 1 << 28), 1 << 26


@vy.func
def _plus(a, b):
    return a + b


def _beside_cub(
    title: str, name: str, a: Any, run: Run, ours: Callable[[Any], Any] | None = None
) -> Iterator[Prepared]:
    # CuPy would widen integers, and so move more bytes than the others.
    options = {"dtype": a.dtype} if name == "cumsum" else {}
    our = sides.ours(ours or partial(getattr(vy.ops, name), **options), a)
    makers = {
        "CUB": partial(cub.side, name, a),
        "CuPy": partial(sides.with_cupy, lambda xp, a: getattr(xp, name)(a, **options), a),
    }
    if peers := (yield from sides.agreeing(name, our, makers)):
        target = _TARGET if "CUB" in peers else None
        yield partial(sides.on_the_device, f"{title}, {len(a):,}", our, peers, target, run)


def _sums(name: str, run: Run) -> Iterator[Prepared]:
    sizes = (TINY,) if run.quick else _SCANNED
    numbers = sides.small_numbers(max(sizes))
    for size in sizes:
        yield from _beside_cub(f"{name}, f32", name, numbers[:size], run)
    if name == "sum":
        fold = partial(vy.ops.reduce, _plus, identity=0)
        yield from _beside_cub("reduce with a user's addition, f32", name, numbers, run, fold)
    else:
        yield from _beside_cub("cumsum, i32", name, numbers[:_SORTED].astype(np.int32), run)


def _count_with_atomics(xp: Any, x: Any) -> Any:
    """CuPy's `bincount` is CUB's, which wants a copy of all the bins for each block."""
    counts = xp.zeros(int(x.max()) + 1, np.uint64)
    xp.add.at(counts, x, 1)
    return counts.view(np.int64)


def _waiting(name: str, size: int, run: Run) -> Iterator[Prepared]:
    """Both sides read the size of the result back from the device."""
    case = CASES[name]
    inputs = case.inputs(size)
    our = sides.ours(partial(case.run, vy.ops), *inputs)
    theirs = _count_with_atomics if name == "bincount_wide" else case.run
    makers = {"CuPy": partial(sides.with_cupy, theirs, *inputs)}
    if peers := (yield from sides.agreeing(name, our, makers)):
        title = f"{name.partition('_')[0]}, {case.data}, {size:,}"
        yield partial(sides.with_the_host, title, our.call, {"CuPy": peers["CuPy"].call}, run)


def prepare(name: str, run: Run) -> Iterator[Prepared]:
    size = TINY if run.quick else _SORTED
    if name in ("sum", "cumsum"):
        yield from _sums(name, run)
    for case in (case for case in CASES if case.partition("_")[0] == name != "cumsum"):
        if name in ("sort", "argsort"):
            title = f"{name}, {CASES[case].data}"
            yield from _beside_cub(title, name, *CASES[case].inputs(size), run)
        else:
            yield from _waiting(case, size, run)
