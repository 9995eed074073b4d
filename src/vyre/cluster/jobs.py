"""For a command: connect to a cluster, run jobs in order, and make each failure one message."""

from __future__ import annotations

import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from vyre.cluster.connection import check_patience, explained, open_client, task_failed
from vyre.cluster.shipping import ship
from vyre.cluster.worker import Shipped
from vyre.errors import Error
from vyre.scanner.scanner import Scanner

T = TypeVar("T")

_POLL_SECONDS = 0.5
_AHEAD = 3  # Tasks for each of the workers' threads.


class Job(NamedTuple, Generic[T]):
    """`function(scanner, *args)`, on a worker. With no function, the result is None."""

    label: T
    function: Callable[..., Any] | None
    args: tuple[Any, ...]


class Workers:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._threads = 0
        self._counted = -float("inf")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            with explained(self._client, self._address):
                yield
        except Error:
            raise
        except Exception as error:
            raise task_failed(f"a task failed: {type(error).__name__}: {error}") from error

    def receive(self, scanner: Scanner, device: str | None) -> None:
        with self._explained():
            self._shipped: Shipped = ship(self._client, scanner, device)

    def _count_threads(self) -> int:
        """Workers come and go, so it asks again every so often."""
        if time.monotonic() > self._counted + _POLL_SECONDS:
            self._threads = sum(self._client.nthreads().values())
            self._counted = time.monotonic()
        return self._threads

    def _result(self, future: Any) -> Any:
        last_seen = time.monotonic()
        while True:
            try:
                future.exception(_POLL_SECONDS)  # It only waits, so timing out loses no transfer.
            except TimeoutError:
                if self._count_threads():
                    last_seen = time.monotonic()
            else:
                return future.result()
            check_patience(self._address, last_seen)

    def in_order(self, jobs: Iterable[Job[T]]) -> Iterator[tuple[T, Any]]:
        """Each job's label and result. It takes jobs only as the workers are about to need them."""
        remaining, number = iter(jobs), 0
        out: deque[tuple[T, Any]] = deque()
        while True:
            with self._explained():
                room = _AHEAD * max(self._count_threads(), 1) - len(out)
            for _, (label, function, args) in zip(range(room), remaining, strict=False):
                number += 1
                with self._explained():
                    out.append((label, function and self._submit(function, args, -number)))
            if not out:
                return
            label, future = out.popleft()
            with self._explained():
                result = future and self._result(future)
            del future  # The worker can now drop its copy.
            yield label, result

    def _submit(self, function: Callable[..., Any], args: tuple[Any, ...], priority: int) -> Any:
        task = _Task(self._shipped, function, args)
        return self._client.submit(task.scan, pure=False, priority=priority)


class _Task:
    """It hides the arguments from Dask, which would search every tuple in them for futures."""

    def __init__(self, shipped: Shipped, function: Callable[..., Any], args: tuple[Any, ...]):
        self._shipped, self._function, self._args = shipped, function, args

    def scan(self) -> Any:
        return self._shipped.apply(self._function, *self._args)


@contextmanager
def connect(address: str, scanner: Scanner, device: str | None) -> Iterator[Workers]:
    """Leaving, even by Ctrl-C, cancels the tasks that have not started."""
    with ExitStack() as stack:
        # Dask would log each failure as a traceback, beside the message that explains it.
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        workers = Workers(stack.enter_context(open_client(address)), address)
        workers.receive(scanner, device)
        yield workers
