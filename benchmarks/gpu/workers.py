"""Do work that may hang or crash in other processes, and hear each result as it comes.

A job is a function of a `Link`. It claims each item before it begins it, so several workers can
share one list, and a worker that replaces a lost one goes on after the item that was to blame.
"""

from __future__ import annotations

import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from benchmarks.gpu.results import FAILED, Result

_REAPING = 5  # Seconds. A process that is stuck inside a driver may never go.


class Link:
    """A worker's end of the line."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def claim(self, item: str) -> bool:
        """Whether this worker is the one to do `item`. Its time limit starts now."""
        self._pipe.send(("claim", item))
        return self._pipe.recv()

    def report(self, status: str, detail: str = "", **more: Any) -> None:
        """A result of the item that was claimed last."""
        self._pipe.send(("result", {"status": status, "detail": detail, **more}))

    def wait_until_alone(self) -> None:
        """Return when every other worker has ended, or is waiting here too."""
        self._pipe.send(("wait", None))
        self._pipe.recv()


Job = Callable[[Link], None]


def _work(job: Job, pipe: Connection, log: Path) -> None:
    os.setsid()  # So that its compilers and other children can be stopped with it.
    output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for stream in sys.stdout, sys.stderr:
        os.dup2(output, stream.fileno())
        stream.reconfigure(line_buffering=True)
    try:
        job(Link(pipe))
    except Exception:
        Link(pipe).report(FAILED, traceback.format_exc())
    pipe.send(("done", None))


class _Worker:
    def __init__(self, name: str, job: Job, log: Path) -> None:
        context = get_context("spawn")
        self.name, self.job, self.item = name, job, name
        self.has_claimed = self.is_waiting = self.has_waited = False
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(job, theirs, log))
        self.process.start()
        theirs.close()
        self.since = time.monotonic()

    def stop(self) -> None:
        self.process.kill()
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.join(_REAPING)
        self.pipe.close()


class Crew:
    """The workers of one step. None may spend more than `patience` seconds on an item."""

    def __init__(self, step: str, log: Path, patience: float, deadline: float) -> None:
        self._step, self._log, self._patience, self._deadline = step, log, patience, deadline
        self._claimed: set[str] = set()
        self._workers: list[_Worker] = []
        self._pending: list[tuple[str, Job]] = []

    def run(self, jobs: Sequence[tuple[str, Job]], at_once: int) -> Iterator[Result]:
        self._pending = list(jobs)
        try:
            while (self._pending or self._workers) and time.monotonic() < self._deadline:
                self._start(at_once)
                yield from self._listen()
            unfinished = [worker.item for worker in self._workers]
            for name in dict.fromkeys([*unfinished, *(name for name, _ in self._pending)]):
                yield Result(self._step, name, FAILED, "The step ran out of time.")
        finally:
            while self._workers:
                self._workers.pop().stop()

    def _start(self, at_once: int) -> None:
        if not any(worker.has_waited for worker in self._workers):
            while self._pending and len(self._workers) < at_once:
                self._workers.append(_Worker(*self._pending.pop(0), self._log))
        if all(worker.is_waiting for worker in self._workers):
            for worker in self._workers:
                worker.has_waited = True  # Nobody new starts until all of these have ended.
            first = self._workers[0]
            first.is_waiting, first.since = False, time.monotonic()
            with suppress(OSError):  # If it has died, listening finds out.
                first.pipe.send(None)

    def _listen(self) -> Iterator[Result]:
        busy = [worker for worker in self._workers if not worker.is_waiting]
        limit = min(self._deadline, min(worker.since for worker in busy) + self._patience)
        ready = wait([worker.pipe for worker in busy], max(0, limit - time.monotonic()))
        for worker in busy:
            if worker.pipe in ready:
                try:
                    yield from self._hear(worker, *worker.pipe.recv())
                except (EOFError, OSError):
                    worker.process.join(_REAPING)
                    status = worker.process.exitcode
                    yield self._lose(worker, f"Its process ended with status {status}.")
            elif time.monotonic() >= worker.since + self._patience:
                yield self._lose(worker, f"It was stopped after {self._patience:g} s.")

    def _hear(self, worker: _Worker, kind: str, content: Any) -> Iterator[Result]:
        if kind == "claim":
            if is_first := content not in self._claimed:
                self._claimed.add(content)
                worker.item, worker.since, worker.has_claimed = content, time.monotonic(), True
            worker.pipe.send(is_first)
        elif kind == "result":
            seconds = round(time.monotonic() - worker.since, 1)
            yield Result(self._step, worker.item, seconds=seconds, **content)
            if content["status"] == FAILED:  # It may have lost its device.
                self._replace(worker)
        elif kind == "wait":
            worker.is_waiting = True
        else:
            self._workers.remove(worker)
            worker.stop()

    def _lose(self, worker: _Worker, how: str) -> Result:
        self._replace(worker)
        return Result(self._step, worker.item, FAILED, how)

    def _replace(self, worker: _Worker) -> None:
        self._workers.remove(worker)
        worker.stop()
        if worker.has_claimed:  # Otherwise the next would only fail in the same way.
            self._pending.insert(0, (worker.name, worker.job))
