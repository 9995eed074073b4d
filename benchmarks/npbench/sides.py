"""What runs in each side's process. The arguments and NumPy's answer travel in a folder."""

from __future__ import annotations

import os
import pickle
import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.npbench.cases import Answer, Case, fresh, loader, returned
from benchmarks.npbench.workers import LeftOut, time_limit
from benchmarks.probes import peak_bytes, seconds, timed
from benchmarks.suite import WrongResult

_RUNS, _SECONDS = 5, 0.25
_SLOW_RUNS, _SLOW_SECONDS = 2, 1
_HOPELESS, _HOPELESS_SECONDS = 3, 0.3


def read(folder: Path, name: str) -> Any:
    with (folder / name).open("rb") as file:
        return pickle.load(file)


def write(folder: Path, name: str, value: Any) -> None:
    with (folder / name).open("wb") as file:
        pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)


def best(function: Callable[..., Any], arguments: list[Any], to_beat: float = np.inf) -> float:
    """Each run gets new copies of the arguments, which are not timed."""
    began, taken = time.perf_counter(), list[float]()
    while True:
        taken.append(seconds(partial(function, *fresh(arguments))))
        runs, spent = len(taken), time.perf_counter() - began
        if (
            (runs >= _RUNS and spent >= _SECONDS)
            or (runs >= _SLOW_RUNS and spent >= _SLOW_SECONDS)
            or min(taken) > max(_HOPELESS * to_beat, _HOPELESS_SECONDS)
        ):
            return min(taken)


def numpy(case: Case, folder: Path) -> tuple[float, int]:
    """Leaves the arguments and the answer for the others, and gives the time and peak memory."""
    warnings.simplefilter("ignore")
    function, arguments = case.function(), case.arguments()
    after = fresh(arguments)
    result, first = timed(partial(function, *after))
    written = {k: new for k, new in enumerate(after) if not np.array_equal(new, arguments[k])}
    if result is None and not written:  # A solver that starts at its solution.
        names, outputs = case.info["input_args"], case.info["output_args"]
        written = {k: after[k] for k in map(names.index, outputs)}
    write(folder, "arguments", arguments)
    write(folder, "answer", Answer(returned(result), written))
    del result, after, written
    return min(first, best(function, arguments)), peak_bytes(partial(function, *fresh(arguments)))


@contextmanager
def first_call_of_a_peer() -> Iterator[None]:
    warnings.simplefilter("ignore")
    try:
        with time_limit():
            yield
    except LeftOut:
        raise
    except Exception as error:
        raise LeftOut(f"fails with {type(error).__name__}") from None


def _numba_function(case: Case, version: str) -> Any:
    from numba import get_num_threads
    from numba.extending import is_jitted

    get_num_threads()  # Starts the pool, which cached code can take for granted.
    module = loader.module(case.source(version))
    sys.modules[module.__name__] = module  # The cache finds a function's globals there.
    for value in filter(is_jitted, vars(module).values()):
        value.enable_caching()
    return getattr(module, case.info["func_name"])


def compile_numba(case: Case, version: str) -> None:
    arguments = case.arguments()
    with first_call_of_a_peer():
        _numba_function(case, version)(*arguments)


def numba(case: Case, version: str, folder: Path, to_beat: float) -> float:
    after = fresh(arguments := read(folder, "arguments"))
    with first_call_of_a_peer():
        function = _numba_function(case, version)
        result = function(*after)
    if not read(folder, "answer").is_given(case, result, after):
        raise LeftOut("is wrong")
    return best(function, arguments, to_beat)


def jax(case: Case, version: str, folder: Path, to_beat: float) -> float:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.clear_caches()
    arguments = [
        jax.device_put(each) if isinstance(each, np.ndarray) else each
        for each in read(folder, "arguments")
    ]
    with first_call_of_a_peer():
        function = getattr(loader.module(case.source(version)), case.info["func_name"])
        result = jax.block_until_ready(function(*arguments))
    if not read(folder, "answer").is_among(case, result):
        raise LeftOut("is wrong")
    return best(lambda *args: jax.block_until_ready(function(*args)), arguments, to_beat)


def _first_call(case: Case, folder: Path, arguments: list[Any]) -> tuple[Any, float]:
    os.environ["VYRE_CACHE_DIR"] = str(folder / "cache")
    import vyre as vy

    function, after, began = case.function(), fresh(arguments), time.perf_counter()
    result = (program := vy.program(function))(*after)
    first = time.perf_counter() - began
    if not read(folder, "answer").is_given(case, result, after):
        if _is_chaotic(case, folder, arguments):
            raise LeftOut("NumPy's own result changes with its arguments' last bits")
        raise WrongResult(f"{case.name}: the result differs from NumPy's")
    return program, first


def _is_chaotic(case: Case, folder: Path, arguments: list[Any]) -> bool:
    nudged = [
        np.nextafter(x, np.inf) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x
        for x in fresh(arguments)
    ]
    result = case.function()(*nudged)
    return not read(folder, "answer").is_given(case, result, nudged)


def vyre_cold(case: Case, folder: Path) -> tuple[float, float]:
    """The first call of a new process with an empty cache, and the best of the later ones."""
    program, first = _first_call(case, folder, arguments := read(folder, "arguments"))
    return first, best(program, arguments)


def vyre_warm(case: Case, folder: Path) -> tuple[float, int]:
    """The first call of the next process, and the peak memory of a call.

    A program keeps temporaries for its next call, so those are added to what that one allocates.
    """
    first = _first_call(case, folder, arguments := read(folder, "arguments"))[1]
    import vyre as vy

    vy.device("cpu")._pool.trim(0)
    program, once, again = vy.program(case.function()), fresh(arguments), fresh(arguments)
    tracemalloc.start()
    program(*once)
    traces = tracemalloc.take_snapshot().traces
    kept = sum(each.size for each in traces if each.domain == np.lib.tracemalloc_domain)
    tracemalloc.reset_peak()
    before = tracemalloc.get_traced_memory()[0]
    program(*again)
    return first, kept + tracemalloc.get_traced_memory()[1] - before
