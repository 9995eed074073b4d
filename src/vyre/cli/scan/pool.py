"""Share a large scan among processes on this machine, as `remote` would among a cluster's.

Opening and reading files takes longer than scanning them, and one Python process can do neither on
several cores. Each worker is a fork, so it has the scanner already and scans on one thread.
"""

from __future__ import annotations

import os
import pickle
import select
import signal
import sys
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, NoReturn, TypeVar

from vyre.cli.scan import local
from vyre.cli.scan.events import Event, Query
from vyre.cli.scan.sources import Source
from vyre.devices.cpu.executable import thread_count
from vyre.runtime import registry
from vyre.scanner.scanner import Scanner

T = TypeVar("T")

_MANY_FILES, _MANY_BYTES = 2000, 128 << 20  # For less, forking costs more than it saves.
_MOST_WORKERS = 12
_AHEAD = 3  # Jobs for each worker, counting those whose results wait for their turn.
_RESULT_BYTES = 16 << 20


class _Worker(NamedTuple):
    process: int
    jobs: BinaryIO
    results: BinaryIO

    def fileno(self) -> int:
        return self.results.fileno()


def _serve(scanner: Scanner, jobs: BinaryIO, results: BinaryIO) -> NoReturn:
    """A worker says nothing. If it fails, the parent does its job and meets the same error."""
    try:
        os.environ["VYRE_NUM_THREADS"] = "1"
        while True:
            function, args = pickle.load(jobs)
            pickle.dump(function(scanner, *args), results, pickle.HIGHEST_PROTOCOL)
            results.flush()
    finally:
        os._exit(0)


class Pool:
    def __init__(self, scanner: Scanner, count: int) -> None:
        self._scanner = scanner
        self._workers: list[_Worker] = []
        # Python warns of a fork beside threads, which vyre's own are made to survive.
        with suppress(OSError), warnings.catch_warnings(action="ignore"):
            for _ in range(count):
                self._fork()

    def _fork(self) -> None:
        jobs, results = ((open(r, "rb"), open(w, "wb")) for r, w in (os.pipe(), os.pipe()))
        with jobs[0], results[1]:
            if not (process := os.fork()):
                for worker in *self._workers, _Worker(0, jobs[1], results[0]):
                    worker.jobs.close()  # It then ends when its parent does.
                    worker.results.close()
                _serve(self._scanner, jobs[0], results[1])
        self._workers.append(_Worker(process, jobs[1], results[0]))

    def in_order(
        self, jobs: Iterable[tuple[T, Callable[..., Any] | None, tuple[Any, ...]]]
    ) -> Iterator[tuple[T, Any]]:
        """Each job's label and result. The result is None if no worker did the job."""
        remaining, idle = iter(jobs), list(self._workers)
        out: deque[list[Any]] = deque()  # A label, and its result once there is one.
        busy: dict[_Worker, list[Any]] = {}
        job = next(remaining, None)
        while job or out:
            while job and (idle or not busy) and len(out) <= _AHEAD * len(self._workers):
                out.append(entry := [job[0], None])
                if job[1] and idle:
                    with suppress(OSError):
                        pickle.dump(job[1:], (worker := idle.pop()).jobs)
                        worker.jobs.flush()
                        busy[worker] = entry
                job = next(remaining, None)
            is_awaited = any(entry is out[0] for entry in busy.values())
            for worker in select.select(list(busy), [], [], None if is_awaited else 0)[0]:
                entry = busy.pop(worker)
                with suppress(EOFError, pickle.UnpicklingError):
                    entry[1] = pickle.load(worker.results)
                    idle.append(worker)
            if not is_awaited:
                label, result = out.popleft()
                yield label, result

    def close(self) -> None:
        for process, jobs, results in self._workers:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)
            results.close()
            with suppress(OSError):
                jobs.close()
        for worker in self._workers:
            with suppress(ChildProcessError):
                os.waitpid(worker.process, 0)


def _first(sources: Iterator[Source]) -> tuple[list[Source], bool]:
    """Enough of the sources to tell whether the scan is large, and the answer."""
    first, size = [], 0
    for source in sources:
        first.append(source)
        with suppress(OSError):
            size += os.stat(source.path).st_size if source.path else 0
        if len(first) >= _MANY_FILES or size >= _MANY_BYTES:
            return first, True
    return first, False


def scan(
    scanner: Scanner, sources: Iterator[Source], query: Query
) -> Generator[tuple[Source, Event], None, None]:
    is_possible = sys.platform == "linux" and registry.current()[0].name == "cpu"
    count = min(thread_count(), _MOST_WORKERS) if is_possible else 1
    first, is_large = _first(sources) if count > 1 else ([], False)
    if not is_large:
        yield from local.scan(scanner, chain(first, sources), query)
        return
    from vyre.cli.scan import remote

    sizes = remote.SIZES._replace(result=_RESULT_BYTES, is_one_machine=True)
    with closing(Pool(scanner, count)) as pool:
        yield from remote.scan(pool, scanner, chain(first, sources), query, sizes)
