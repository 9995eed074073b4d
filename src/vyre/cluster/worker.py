"""The worker's side: hold what clients have sent, compile it once, and run it on one device.

All of this state can be rebuilt. Dask gives a new worker every parcel before its first task, so a
task can run again anywhere when a worker dies.
"""

from __future__ import annotations

import copy
import os
import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

from distributed import WorkerPlugin, get_worker
from distributed.utils import sync

import vyre
from vyre.artifact.artifact import Artifact
from vyre.dispatch import trees
from vyre.errors import Code, DeviceError, Error
from vyre.runtime import registry
from vyre.runtime.device import Device

_compiling = threading.Lock()
_by_digest: WeakValueDictionary[str, Any] = WeakValueDictionary()


class Parcel(WorkerPlugin):
    """A pickled artifact or scanner. Opening it waits for a task, which can report a failure."""

    idempotent = True

    def __init__(self, digest: str, data: bytes) -> None:
        self._digest, self._data = digest, data
        self._opened: Any = None

    def open(self) -> Any:
        with _compiling:
            if self._opened is None:
                self._opened = _by_digest.get(self._digest) or pickle.loads(self._data)
                _by_digest[self._digest] = self._opened
        return self._opened


def check_version(machine: str, found: str | None, wanted: str) -> None:
    if found != wanted:
        has = f"vyre {found}" if found else "no vyre"
        raise DeviceError(
            Code.VERSION_MISMATCH,
            f"{machine} has {has}, and the client has vyre {wanted}",
            "install the same version on every machine, and restart Dask's processes.",
        )


def try_device(asked: str | None, dask_worker: Any) -> Error | None:
    """Why this worker has no such device, if so. It opens none, as that would claim GPU memory."""
    name = asked or registry.default_name()
    try:
        registry.device(name) if ":" in name else registry.count_of(name)
    except Error as error:
        return _placed(error, dask_worker)
    return None


def _placed(error: Error, worker: Any) -> Error:
    error.notes.append(f"It happened on the worker {worker.address}")
    return error


def own_device(name: str, seat: Callable[[], int]) -> Device:
    """Of several devices of the named kind, the one for this worker's seat on its machine."""
    if ":" in name or (count := registry.count_of(name)) == 1:
        return registry.device(name)
    device = registry.device(f"{name}:{seat() % count}")
    # WebGPU lists software adapters after the real ones.
    if device.capabilities.is_emulated and not registry.device(name).capabilities.is_emulated:
        return registry.device(name)
    return device


_devices: dict[tuple[str, str], Device] = {}


def _device(worker: Any, asked: str | None) -> Device:
    name = asked or registry.default_name()

    def seat() -> int:
        # dask-cuda gives each worker another order, with its own GPU first.
        numbering = os.environ.get("CUDA_VISIBLE_DEVICES") if name == "cuda" else None
        ask = worker.scheduler.vyre_seat
        return int(sync(worker.loop, ask, worker=worker.address, numbering=numbering))

    key = worker.address, name
    if key not in _devices or _devices[key].backend.lost:
        _devices[key] = own_device(name, seat)
    return _devices[key]


def _call(artifact: Any, *args: Any) -> Any:
    if not isinstance(artifact, Artifact):
        return artifact.scan(*args)
    # Dask gives the same array to other tasks, and to this one again if it is repeated.
    changed, copies = artifact._changed(), dict[int, Any]()
    for parameter, arg in zip(artifact._parameters, args, strict=False):
        if parameter.name in changed:
            copy.deepcopy(arg, copies)
    # An array that is passed again, alone or in a container, stays one with its copy.
    return artifact(*(_with(copies, arg) for arg in args))


def _with(copies: dict[int, Any], arg: Any) -> Any:
    if id(arg) in copies or not (tree := trees.split(arg)):
        return copies.get(id(arg), arg)
    return tree[0].build([_with(copies, item) for item in tree[1]])


@dataclass(frozen=True)
class Shipped:
    """Stands for an artifact or a scanner that the workers hold. Call it in a Dask task."""

    _parcel: str
    _device: str | None
    _version: str

    def __call__(self, *args: Any) -> Any:
        return self.apply(_call, *args)

    def call(self, args: Sequence[Any]) -> Any:
        return self.apply(_call, *args)

    def apply(self, function: Callable[..., Any], *args: Any) -> Any:
        """The result of `function(artifact, *args)`, with the worker's device current."""
        try:
            worker: Any = get_worker()
        except ValueError:
            message = "what was shipped to a cluster can be called only in one of its tasks"
            fix = "pass it to client.submit, or to map_blocks with a dtype."
            raise DeviceError(Code.NOT_SHIPPED, message, fix) from None
        check_version(f"the worker {worker.address}", vyre.__version__, self._version)
        if self._parcel not in worker.plugins:
            message = f"the worker {worker.address} does not hold the artifact or scanner"
            fix = "keep the client that shipped it connected, and use that client's cluster."
            raise DeviceError(Code.NOT_SHIPPED, message, fix)
        # Dask runs a task on each of the worker's threads, so one thread a task fills its cores.
        if not os.environ.get("VYRE_NUM_THREADS", "").strip():
            os.environ["VYRE_NUM_THREADS"] = "1"
        try:
            with _device(worker, self._device):
                return function(worker.plugins[self._parcel].open(), *args)
        except Error as error:
            _placed(error, worker)
            raise
