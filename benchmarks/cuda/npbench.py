"""One of NPBench's unchanged programs on resident arrays, beside the same source on CuPy."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import vyre as vy
from benchmarks.cuda import sides
from benchmarks.cuda.timing import host_seconds
from benchmarks.npbench.cases import Answer, Case, fresh, loader, returned
from benchmarks.suite import Run, Unavailable, WrongResult, needing_peers, public_data

NAMES = loader.NAMES
TARGET = 3


class _Side:
    """Each run gets new copies of the arguments, which are not timed."""

    def __init__(
        self, function: Callable[..., Any], upload: Callable[[Any], Any], arguments: list[Any]
    ) -> None:
        self._function, self._upload, self._arguments = function, upload, arguments
        self._renew()

    def _renew(self) -> None:
        self._resident = sides.placed(self._arguments, self._upload)

    def gives(self, case: Case, answer: Answer, fetch: Callable[[Any], Any]) -> bool:
        results = returned(self._function(*self._resident))
        written = {k: fetch(self._resident[k]) for k in answer.written}
        return answer.is_given(case, list(map(fetch, results)), written)

    def seconds(self, run: Run) -> float:
        return host_seconds(lambda: self._function(*self._resident), run, self._renew)


def prepare(name: str, run: Run) -> Callable[[], tuple[float, float]]:
    """Compare both with NumPy. What it returns gives vyre's time and CuPy's."""
    warnings.simplefilter("ignore")
    case = Case(public_data("npbench").parent, name, 0 if run.quick else run.preset)
    after = fresh(arguments := case.arguments())
    results = returned(case.function()(*after))
    written = {k: new for k, new in enumerate(after) if not np.array_equal(new, arguments[k])}
    answer = Answer(results, written)

    ours = _Side(vy.program(case.function()), vy.device("cuda").array, arguments)
    if not ours.gives(case, answer, np.asarray):
        raise WrongResult(f"{name}: the result differs from NumPy's")
    with needing_peers():
        import cupy
    module = loader.module(case.source("numpy"))
    module.np = cupy
    try:
        theirs = _Side(getattr(module, case.info["func_name"]), cupy.asarray, arguments)
        is_right = theirs.gives(case, answer, cupy.asnumpy)
    except Exception as error:  # CuPy lacks some of NumPy.
        raise Unavailable(f"vyre is right, but CuPy fails with {error!r}.") from None
    if not is_right:
        raise Unavailable("vyre is right, but CuPy's result differs from NumPy's.")
    return lambda: (ours.seconds(run), theirs.seconds(run))
