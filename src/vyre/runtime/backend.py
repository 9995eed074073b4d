"""The contract that a device implements. See docs/internals/writing-a-device.md.

A backend has one queue: steps run in the order in which they are submitted, from any thread. It
receives only checked work, and knows nothing of pools, statistics or Python kernels.
"""

from __future__ import annotations

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from vyre.errors import Code, DeviceError, brief
from vyre.guards import Guard
from vyre.ir.limits import MAX_LOCAL_BYTES, MAX_WORKGROUP
from vyre.ir.types import SCALAR_TYPES
from vyre.runtime.executable import Executable
from vyre.runtime.instructions import Routine
from vyre.runtime.pool import Pool
from vyre.runtime.steps import Buffer, Step
from vyre.runtime.variant import Variant

NewResult = Callable[[int, tuple[int, ...], Any], Any]


@dataclass(frozen=True)
class Capabilities:
    """All that the rest of vyre may know about how devices differ. Sets hold names."""

    description: str
    types: frozenset[str] = frozenset(SCALAR_TYPES)
    atomic_types: frozenset[str] = frozenset(SCALAR_TYPES)
    missing_operations: frozenset[str] = frozenset()
    shared_bytes: int = 64 << 10
    local_bytes: int = MAX_LOCAL_BYTES
    max_workgroup: int = MAX_WORKGROUP
    # The largest array, or None if only the memory limits it. A larger one is a LimitError.
    max_array_bytes: int | None = None
    # How much freed memory is worth keeping for later allocations.
    pool_bytes: int = 256 << 20
    # Whether a launch may be given NumPy arrays, which it uses in place.
    shares_host_memory: bool = False
    # Whether it takes a whole program as one step. If not, the host tests each loop's flag.
    runs_scripts: bool = False
    # Whether it wants very many small invocations, not a few long ones.
    is_gpu: bool = False
    # An interpreter or an emulator is never chosen unless it is named.
    is_emulated: bool = False
    # Whether a workgroup that has started keeps running while others wait for it. The library
    # then also counts on 48 KiB of shared memory, workgroups of 512 and atomics of 64 bits.
    keeps_running: bool = False
    # Whether reading an element that nothing has written is a fault.
    finds_unwritten: bool = False
    # Whether it compiles the operation of ir/tensor_cores.py, for products under `fast_math`.
    has_tensor_cores: bool = False


class DeviceLost(DeviceError):
    """Within a backend: it has failed for good. Users get a plain DeviceError."""


class Event(Protocol):
    """The end of some submitted steps."""

    def wait(self) -> None:
        """Block until they have run. Raises, once, a fault of these or of any earlier steps."""

    def seconds(self) -> Sequence[float]:
        """After `wait`, the device's time for each step, if they were timed."""


class Interop(Protocol):
    """What a device provides in order to share memory with other libraries.

    A subclass that only exports, and has no streams, needs just `dlpack_device` and `address`.
    """

    @property
    def dlpack_device(self) -> tuple[int, int]: ...

    @property
    def stream(self) -> int | None:
        """The queue, as the `stream` argument of `__dlpack__` names it."""
        return None

    def address(self, buffer: Buffer) -> int:
        """The address at which other libraries see the buffer."""

    def adopt(self, address: int, nbytes: int) -> Buffer:
        """A buffer for someone else's memory. It is never passed to `free`."""
        raise BufferError("its device cannot use the memory of other libraries")

    def owns(self, address: int) -> bool:
        """Whether the address lies in this device's memory."""
        return False

    def precede(self, stream: int | None) -> None:
        """Make a consumer's stream, numbered as DLPack does, wait for the steps so far."""
        return None

    def follow(self, stream: int) -> None:
        """Make later steps wait for the work so far on a producer's stream."""
        return None

    def quiesce(self) -> None:
        """Make later steps wait for the work so far of every library. The collector calls this."""
        return None


class Interpreter(Protocol):
    def run(self, inputs: Sequence[Any], new: NewResult) -> list[Any]:
        """Follow the routine to its end, and return its results.

        An input is a number, or what a launch takes for an array. `new(number, shape, dtype)`
        gives the array for a result, which is a NumPy array or a resident one.
        """

    def try_plain(self, inputs: tuple[Any, ...]) -> list[Any] | None:
        """The same for dense NumPy arrays and scalars, unchecked. None if they need checking."""


class Backend(ABC):
    """One device. Its constructor raises DeviceError, with a fix, if the device is unusable.

    The usable device with the highest `precedence` is the best: the CPU has 0, and CUDA 20. To
    share memory with other libraries, set `interop` and DLPack's number for it, `dlpack_type`.
    After failing for good, set `lost` to the error, and `vy.device` will make a new backend.
    """

    precedence: ClassVar[int] = 0
    dlpack_type: ClassVar[int | None] = None

    capabilities: Capabilities
    interop: Interop | None = None
    lost: DeviceError | None = None

    @abstractmethod
    def __init__(self, index: int) -> None: ...

    @classmethod
    def count(cls) -> int:
        """How many there are. Raises DeviceError, saying how to get one, if there is none."""
        return 1

    @classmethod
    def architectures(cls, named: str | None) -> Sequence[str]:
        """What to compile for ahead of time: for the target "kind:named", or for plain "kind".

        There is none if the device has no machine code to store. It need not be present.
        """
        if named is not None:
            message = f"this device has no architecture {brief(named)}"
            raise DeviceError(Code.NO_DEVICE, message, "leave out the part from the colon on.")
        return ()

    @classmethod
    def _has_tensor_cores(cls, architecture: str) -> bool:
        """What `Capabilities.has_tensor_cores` would be, for a device that may be absent."""
        return False

    @classmethod
    def precompile(cls, variant: Variant, architecture: str) -> tuple[str, bytes]:
        """The name and contents of the entry that `compile` will ask `cache.trusted` for."""
        raise NotImplementedError("a backend that lists architectures must compile for them")

    @abstractmethod
    def compile(self, variant: Variant) -> Executable:
        """`variant.inlined` is a kernel with no calls, within `capabilities`.

        Its `params` are in the order of a launch's arguments. `variant.contiguous` holds the
        positions of the arrays whose last axis has no gaps. `fault` makes a failed check's error.
        """

    def _compile_all(self, variants: Sequence[Variant]) -> list[Executable]:
        """Optionally, a quicker way to compile all the kernels of a program."""
        return [self.compile(variant) for variant in variants]

    @abstractmethod
    def allocate(self, nbytes: int) -> Buffer:
        """At least one byte, aligned for any type. Raises DeviceError (OUT_OF_MEMORY) if full."""

    @abstractmethod
    def free(self, buffer: Buffer) -> None:
        """Steps that are already submitted may still use it.

        The collector may call this at any moment, so it must not wait for a lock.
        """

    def forget(self, buffer: Buffer) -> None:
        """Optionally, note that a buffer is back in the pool, so that its contents mean nothing."""
        return None

    def lend(self, buffer: Buffer) -> None:
        """Optionally, note that another library may write to a buffer from now on."""
        return None

    @abstractmethod
    def run(self, steps: Sequence[Step], timed: bool = False) -> Event:
        """Submit steps, possibly none. A fault may be raised here, or by a later `wait`."""

    def _interpreter(
        self,
        routine: Routine,
        executables: Sequence[Executable],
        pool: Pool,
        launches: ctypes.c_int64,
    ) -> Interpreter | None:
        """Optionally, a quicker way to follow a routine than as steps. It counts its `launches`."""
        return None

    def drain(self) -> None:
        """At exit, wait for the launches that nothing has waited for, and raise their fault."""
        return None

    def _owes_this_thread(self) -> bool:
        """Whether the calling thread has made launches that nothing has waited for."""
        return False

    def settings(self) -> list[Guard]:
        """What a shortcut depends on besides its kernel."""
        return []
