"""The server that users see."""

from __future__ import annotations

import atexit
import math
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from numbers import Integral
from types import MethodType
from typing import Any, Self

import numpy as np

from vyre.api.program import Program
from vyre.artifact.artifact import Artifact, each_call
from vyre.devices.cpu.native.ring_records import MAX_SLOTS, NO_LIMIT, Ending, State
from vyre.errors import ArgumentError, Code, TimeLimit, brief, nearest
from vyre.runtime import registry
from vyre.runtime.interrupts import deadlines
from vyre.runtime.timeouts import checked_seconds
from vyre.serving.collector import Collector, closed
from vyre.serving.job import Job, harvest
from vyre.serving.routes import Method, Route, Routines

_MAX_PRIORITY = 2**31 - 1

_open: set[Collector] = set()


@dataclass(frozen=True)
class Stats:
    """The counts of jobs since the server was opened. `submitted` is the sum of the next six.

    The percentiles are in seconds, from entering the ring to the end of the run, over the last
    4,096 jobs to complete. They are NaN until one has.
    """

    submitted: int
    completed: int
    failed: int
    cancelled: int
    timed_out: int
    running: int
    queue_depth: int
    p50: float
    p90: float
    p99: float


class Server:
    """Runs jobs until it is closed. `vy.serve` opens one, and any thread may use it."""

    def __init__(self, served: Mapping[str, Any], capacity: int) -> None:
        registry.device("cpu")  # Which says so if this system cannot run the ring's native code.
        self._collector = collector = Collector(registry.current_device(), capacity)
        _open.add(collector)
        try:
            self._routes = {name: _route_to(name, each, collector) for name, each in served.items()}
            collector.start()
        except BaseException:
            self._routes = {}
            self.close()
            raise

    def __repr__(self) -> str:
        return f"<vyre server of {list(self._routes)} on {self._collector.device.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        is_leaving = kind is not None and not issubclass(kind, Exception)
        self._close(_cause(kind) if kind and is_leaving else None)

    def close(self) -> None:
        """Take no more jobs, and wait for those that were accepted, as the end of `with` does."""
        self._close(None)

    def _close(self, cause: str | None) -> None:
        try:
            self._collector.close(cause)
        except BaseException as error:
            self._collector.close(_cause(type(error)))
            raise
        finally:
            if self._collector.has_ended:
                _open.discard(self._collector)
                self._routes = {}

    def submit(
        self, name: str, /, *args: Any, priority: int = 0, timeout: float | None = None
    ) -> Future[Any]:
        """Start a call of what is served as `name`, and give a `concurrent.futures.Future` for it.

        Leave the arguments alone until it is done. It holds any error, that of a wrong argument
        too. Jobs of a higher `priority` start first. One that has not ended `timeout` seconds after
        it entered the ring is stopped. If the ring is full, this waits for room.
        """
        job: Job = Job()
        limit = NO_LIMIT
        if timeout is not None or deadlines.get(()):
            limit = _limit(job, timeout)
        if type(priority) is not int or abs(priority) > _MAX_PRIORITY:
            priority = _checked_priority(priority)
        entry = self._route(name).entry
        try:
            entry(job, args, priority, limit)
        except Exception as error:
            self._refuse(job, error)
        except KeyboardInterrupt:
            self._collector.interrupt()
            raise
        return job

    def map(
        self,
        name: str,
        batch: Iterable[Sequence[Any]],
        /,
        *,
        priority: int = 0,
        timeout: float | None = None,
    ) -> list[Any]:
        """Run a job for each tuple of arguments in `batch`, and give their results in order.

        `timeout` is for each job. The first error in that order is raised, after the later jobs
        have been stopped. A job waits for the earlier ones if they write to one of its arguments.
        """
        way, priority, limit = self._route(name), _checked_priority(priority), NO_LIMIT
        is_limited = timeout is not None or deadlines.get(())
        window = self._collector.calls.capacity
        jobs: list[Job] = []
        spare: list[Job] = []
        results: list[Any] = []
        written: set[int] = set()
        try:
            for args in batch if isinstance(batch, Iterable) else [batch]:
                if type(args) is not tuple:
                    [args] = each_call([args])
                if written and not written.isdisjoint(map(id, args)):
                    harvest(jobs, len(jobs), results, spare)
                    written.clear()
                jobs.append(job := spare.pop() if spare else Job())
                try:
                    way.entry(job, args, priority, _limit(job, timeout) if is_limited else limit)
                except Exception as error:
                    self._refuse(job, error)
                    break
                if job._written:
                    written.update(job._written)
                if len(jobs) >= window:
                    harvest(jobs, -(-window // 4), results, spare)
            harvest(jobs, len(jobs), results, spare)
        except KeyboardInterrupt:
            self._collector.interrupt()
            raise
        except BaseException:
            self._collector.abandon(jobs)
            raise
        return results

    @property
    def stats(self) -> Stats:
        """Counts of jobs, the depth of the queue and percentiles of latency, at this moment."""
        collector = self._collector
        for ring in collector.rings:
            ring.collect()
        ended = np.sum([ring.endings for ring in collector.rings], axis=0).tolist()
        ended[Ending.FAILED] += collector.refused
        running = sum(ring.count(State.RUNNING) for ring in collector.rings)
        waiting = sum(ring.count(State.WAITING) for ring in collector.rings) + collector.unresolved
        counts = [*ended[: Ending.DECLINED], running, waiting]
        latencies = np.concatenate([ring.latencies for ring in collector.rings]) / 1e9
        marks = (
            np.percentile(latencies, [50, 90, 99]).tolist() if len(latencies) else [math.nan] * 3
        )
        return Stats(sum(counts), *counts, *marks)

    def _route(self, name: str) -> Route:
        if not self._collector.is_open:
            raise closed()
        try:
            return self._routes[name]
        except (KeyError, TypeError):
            fix = nearest(str(name), self._routes, f"use one of {brief(list(self._routes))}.")
            message = f"nothing is served as {brief(name)}"
            raise ArgumentError(Code.ARGUMENT_RANGE, message, fix) from None

    def _refuse(self, job: Job, error: Exception) -> None:
        """What is wrong with a job is its own affair, but what ends a wait for room is not."""
        if isinstance(error, TimeLimit) or not self._collector.is_open:
            raise error
        self._collector.refuse(job, error)


def _route_to(name: str, served: Any, collector: Collector) -> Route:
    if isinstance(served, Program | Artifact):
        return Routines(served, collector).cache
    if isinstance(served, MethodType) and isinstance(served.__func__, Program):
        return Method(served.__func__, served.__self__, collector)
    from vyre.scanner.scanner import Scanner
    from vyre.serving.scans import Scans

    if isinstance(served, Scanner):
        return Scans(served, collector)
    message = f"{brief(name)} is {brief(served)}, which is not a program, an artifact or a scanner"
    fix = "put @vy.program above a function. A kernel needs a program that launches it."
    raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def _cause(kind: type[BaseException]) -> str:
    return "Ctrl-C" if issubclass(kind, KeyboardInterrupt) else kind.__name__


def _limit(job: Job, timeout: float | None) -> int:
    """The nanoseconds that a job may take, by its own timeout or by that of a `vy.timeout`."""
    left = job._seconds = math.inf if timeout is None else checked_seconds(timeout)
    for outer in deadlines.get(()):
        if (remaining := max(outer.moment - time.monotonic(), 0)) < left:
            left, job._seconds = remaining, outer.seconds
    return NO_LIMIT if left == math.inf else round(left * 1e9)


def _checked_priority(priority: Any) -> int:
    if not isinstance(priority, Integral) or abs(int(priority)) > _MAX_PRIORITY:
        message = f"a priority cannot be {brief(priority)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use an integer that fits 32 bits.")
    return int(priority)


def serve(served: Mapping[str, Any], capacity: int = 1024) -> Server:
    """Open a server of the programs, artifacts and scanners in a dict, on the current device.

        with vy.serve({"score": score, "secrets": scanner}) as server:
            future = server.submit("score", x, priority=1, timeout=0.5)
            results = server.map("secrets", [(text,) for text in texts])

    A job's result has the bits of a direct call's. At most `capacity` jobs are in its ring at once.
    They run at the same time, except those of programs that change their own state.
    Leaving the block waits for the jobs; after Ctrl-C it stops them instead.
    """
    if not isinstance(served, Mapping) or not all(isinstance(name, str) for name in served):
        message = f"serve takes a dict from names to programs, not {brief(served)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, 'write vy.serve({"score": score}).')
    if not isinstance(capacity, Integral) or not 1 <= capacity <= MAX_SLOTS:
        fix = f"use an integer from 1 to {MAX_SLOTS:,}."
        raise ArgumentError(Code.ARGUMENT_RANGE, f"capacity cannot be {brief(capacity)}", fix)
    return Server(served, int(capacity))


@atexit.register
def _close_all() -> None:
    """An exit would free the arrays under a job that is still running."""
    while _open:
        _open.pop().close("The end of the process")


def _in_child() -> None:
    while _open:
        _open.pop().leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
