"""For a command: connect to a cluster, run jobs in order, and make each failure one message."""

from __future__ import annotations

import logging
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from typing import Any, Generic, NamedTuple, TypeVar

from distributed import Client, KilledWorker
from distributed.comm.core import CommClosedError

from vyre.cluster.shipping import ship
from vyre.cluster.worker import Shipped
from vyre.errors import Code, DeviceError, Error, brief
from vyre.scanner.scanner import Scanner

T = TypeVar("T")

CONNECT_SECONDS = 4.0
IDLE_SECONDS = 15.0  # Long enough for Dask to restart a worker that died.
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
            yield
        except Error:
            raise
        except Exception as error:
            if self._client.status != "running" or isinstance(
                error, CancelledError | CommClosedError
            ):
                message = f"the connection to the scheduler at {self._address} was lost"
                fix = "check that it is still running, and run the command again."
                raise DeviceError(Code.NO_SCHEDULER, message, fix) from error
            if isinstance(error, KilledWorker):
                message = f"{error.allowed_failures + 1} workers died in turn, on the same task"
            else:
                message = f"a task failed: {type(error).__name__}: {error}"
            fix = "read the workers' logs, and check their memory limit."
            raise DeviceError(Code.TASK_FAILED, message, fix) from error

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
            if time.monotonic() > last_seen + IDLE_SECONDS:
                message = f"the scheduler at {self._address} has no workers"
                fix = f"start one with `dask worker {self._address}`."
                raise DeviceError(Code.NO_WORKERS, message, fix)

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


def _client(address: str) -> Any:
    try:
        # Given no address, or one inside this process, Dask would start a cluster of its own.
        if not address or address.startswith("inproc:"):
            raise ValueError("it is not a network address")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        cause = "nothing answered" if isinstance(error, OSError) else str(error)
        message = f"cannot reach a Dask scheduler at {brief(address)}: {cause}"
        fix = "give the address that `dask scheduler` printed, in the form tcp://HOST:8786."
        raise DeviceError(Code.NO_SCHEDULER, message, fix) from error


@contextmanager
def connect(address: str, scanner: Scanner, device: str | None) -> Iterator[Workers]:
    """Leaving, even by Ctrl-C, cancels the tasks that have not started."""
    with ExitStack() as stack:
        # Dask would log each failure as a traceback, beside the message that explains it.
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        workers = Workers(stack.enter_context(_client(address)), address)
        workers.receive(scanner, device)
        yield workers
