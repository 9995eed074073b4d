"""One of NPBench's programs at one size: its arguments, and what counts as its right result."""

from __future__ import annotations

import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from benchmarks.probes import ROOT

loader = SimpleNamespace(**runpy.run_path(str(ROOT / "tests" / "numpy_programs" / "npbench.py")))


def fresh(arguments: Sequence[Any]) -> list[Any]:
    return [each.copy("K") if isinstance(each, np.ndarray) else each for each in arguments]


def returned(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [] if result is None else [result]


class Case(NamedTuple):
    data: Path
    name: str
    size: str | int  # A preset, or 0 for tiny arguments.

    @property
    def info(self) -> dict[str, Any]:
        return loader.describe(self.data, self.name)

    def source(self, version: str) -> Path:
        return loader.source(self.data, self.name, version)

    def function(self) -> Callable[..., Any]:
        return loader.load(self.data, self.name)[0]

    def arguments(self) -> list[Any]:
        return loader.load(self.data, self.name)[1](self.size)

    def is_close(self, found: Any, expected: Any) -> bool:
        """NPBench's test: element by element, or else in norm."""
        found, expected, info = np.asarray(found), np.asarray(expected), self.info
        if found.shape != expected.shape:
            return False
        if np.allclose(expected, found, info.get("rtol", 1e-5), info.get("atol", 1e-8), True):
            return True
        wide = expected.astype(np.result_type(expected, np.float64))
        allowed = info.get("norm_error", 1e-5) * np.linalg.norm(wide)
        return bool(np.linalg.norm(found - wide) < allowed)


class Answer(NamedTuple):
    """What NumPy made of the arguments."""

    results: list[Any]
    written: dict[int, Any]  # The arguments that it wrote, by position.

    def is_given(self, case: Case, result: Any, arguments: Sequence[Any]) -> bool:
        results = returned(result)
        return (
            len(results) == len(self.results)
            and all(map(case.is_close, results, self.results))
            and all(case.is_close(arguments[k], array) for k, array in self.written.items())
        )

    def is_among(self, case: Case, result: Any) -> bool:
        """JAX cannot write an argument, so its versions return those, in orders of their own."""
        return all(
            any(case.is_close(found, expected) for found in returned(result))
            for expected in self.results or self.written.values()
        )
