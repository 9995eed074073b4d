"""Connect to a cluster promptly, and turn what can go wrong with one into vyre's errors."""

from __future__ import annotations

import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

from distributed import Client, KilledWorker
from distributed.comm.core import CommClosedError

from vyre.errors import Code, DeviceError, Error, brief

CONNECT_SECONDS = 4.0
IDLE_SECONDS = 15.0  # Long enough for Dask to restart a worker that died.
_POLL_SECONDS = 0.1


def open_client(address: str) -> Any:
    try:
        # Given no address, or one inside this process, Dask would start a cluster of its own.
        if not (address and isinstance(address, str)) or address.startswith("inproc:"):
            raise ValueError("it is not a network address")
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        cause = "nothing answered" if isinstance(error, OSError) else str(error)
        message = f"cannot reach a Dask scheduler at {brief(address)}: {cause}"
        fix = "give the address that `dask scheduler` printed, in the form tcp://HOST:8786."
        raise DeviceError(Code.NO_SCHEDULER, message, fix) from error


def check_patience(address: str, last_seen: float) -> None:
    """Give up if a worker was last seen too long ago."""
    if time.monotonic() > last_seen + IDLE_SECONDS:
        message = f"the scheduler at {address} has no workers"
        raise DeviceError(Code.NO_WORKERS, message, f"start one with `dask worker {address}`.")


def task_failed(message: str) -> DeviceError:
    fix = "read the workers' logs, and check their memory limit."
    return DeviceError(Code.TASK_FAILED, message, fix)


@contextmanager
def explained(client: Any, address: str) -> Iterator[None]:
    """Errors that are not the cluster's pass as they are."""
    try:
        yield
    except Error:
        raise
    except KilledWorker as error:
        count = error.allowed_failures + 1
        raise task_failed(f"{count} workers died in turn, on the same task") from error
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        message = f"the connection to the scheduler at {address} was lost"
        fix = "check that it is still running, and try again."
        raise DeviceError(Code.NO_SCHEDULER, message, fix) from error


@contextmanager
def connect(address: str) -> Iterator[Client]:
    """A Dask client of the scheduler at `address`, once that has a worker, for a `with` block.

    No scheduler, no workers, and a cluster that fails inside the block are each a DeviceError.
    """
    with open_client(address) as client, explained(client, address):
        began = time.monotonic()
        while not client.nthreads():
            check_patience(address, began)
            time.sleep(_POLL_SECONDS)
        yield client
