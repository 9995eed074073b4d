"""The client's side: check the workers, send them an artifact or a scanner, and submit calls."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from distributed import Client, Future

import vyre
from vyre.artifact.artifact import Artifact, each_call
from vyre.cluster import worker
from vyre.cluster.scheduler import Steward, parcel_name
from vyre.cluster.worker import Parcel, Shipped
from vyre.errors import ArgumentError, Code, brief
from vyre.scanner.scanner import Scanner
from vyre.secrets import Rules

# Pickling a large set of patterns again for each call would cost more than the call.
_shipped: WeakKeyDictionary[Client, WeakKeyDictionary[Any, dict[str | None, Shipped]]]
_shipped = WeakKeyDictionary()


def _refuse(message: str, fix: str) -> ArgumentError:
    return ArgumentError(Code.ARGUMENT_TYPE, message, fix)


def _check_arguments(client: Any, artifact: Any, device: Any) -> None:
    if not isinstance(client, Client):
        raise _refuse(f"{brief(client)} is not a Dask client", "pass distributed.Client(address).")
    if client.asynchronous:
        raise _refuse("the Dask client is asynchronous", "make it without asynchronous=True.")
    if client.status != "running":
        message = f"the Dask client is {client.status}"
        raise vyre.DeviceError(Code.NO_SCHEDULER, message, "connect again, with a new client.")
    if not isinstance(artifact, Artifact | Scanner | Rules):
        fix = "pass a vy.Scanner, or the result of vy.compile(program, *arguments)."
        raise _refuse(f"{brief(artifact)} is not an artifact or a scanner", fix)
    if isinstance(artifact, Artifact) and artifact._changed() and artifact._returns_nothing():
        message = f"{artifact._name} returns nothing, and on a worker it would write only to copies"
        raise _refuse(message, "return the arrays that it writes.")
    if not isinstance(device, str | None):
        message = f"device must be a name, not {brief(device)}"
        raise _refuse(message, 'write one such as "cuda", which each worker opens for itself.')


def _check_versions(client: Any) -> None:
    def version() -> str | None:
        """A nested function is pickled whole, so this runs whatever vyre is there, or none."""
        try:
            return str(__import__("vyre").__version__)
        except ImportError:
            return None

    # A worker that fails to answer has just died, and its tasks would check again anyway.
    for address, found in client.run(version, on_error="ignore").items():
        worker.check_version(f"the worker {address}", found, vyre.__version__)
    worker.check_version("the scheduler", client.run_on_scheduler(version), vyre.__version__)


def ship(
    client: Client, artifact: Artifact | Scanner | Rules, device: str | None = None
) -> Shipped:
    """Send `artifact` to every worker, present or future, for as long as `client` is connected.

    The result is a small function for Dask's tasks, which calls the artifact, or else its `scan`.
    It runs on the `device` of that name, or else on that of the worker's own VYRE_DEVICE.

    With a name such as "cuda", the workers of one machine take cuda:0, cuda:1 and so on, and a new
    worker takes the one that a dead worker freed. Workers with different CUDA_VISIBLE_DEVICES count
    separately. Another version of vyre or a missing device raises at once, or in the tasks of a
    worker that joins later.
    """
    _check_arguments(client, artifact, device)
    known = _shipped.setdefault(client, WeakKeyDictionary()).setdefault(artifact, {})
    if device not in known:
        _check_versions(client)
        client.register_plugin(Steward())
        for outcome in client.run(worker.try_device, device, on_error="ignore").values():
            if outcome:
                raise outcome
        data = pickle.dumps(artifact)
        digest = hashlib.sha256(data).hexdigest()
        name = parcel_name(client.id, digest)
        client.register_plugin(Parcel(digest, data), name)
        known[device] = Shipped(name, device, vyre.__version__)
    return known[device]


def map(
    client: Client,
    artifact: Artifact | Scanner | Rules,
    argument_tuples: Iterable[Sequence[Any]],
    device: str | None = None,
) -> list[Future[Any]]:
    """A Dask future for each tuple of arguments, in order. An argument may itself be a future.

    Each worker receives and compiles the artifact, or the scanner, once. See `ship` for `device`.
    """
    calls = []
    for args in each_call(argument_tuples):
        if any(isinstance(value, vyre.Array) for value in args):
            raise _refuse("a resident array cannot go to a worker", "pass array.numpy().")
        calls.append(list(args))
    shipped = ship(client, artifact, device)
    # Not pure: Dask would otherwise hash every argument, and merge equal calls.
    return client.map(shipped.call, calls, pure=False) if calls else []
