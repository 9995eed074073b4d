"""What a backend adds to its contract in order to serve jobs without a call for each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

from vyre.runtime.device import Device
from vyre.runtime.executable import Executable
from vyre.runtime.instructions import Routine

# Puts a job in a ring, given its future, a routine's inputs, its priority and the nanoseconds that
# it may take. It returns False if it cannot take such inputs.
Post = Callable[[Any, tuple[Any, ...], int, int], bool]


class Resident(Protocol):
    """Code that stays on a device, and takes jobs from a ring. See docs/guides/serving.md."""

    ring: Any  # A `vyre.devices.cpu.ring.Ring`, which may be the one that has the server's calls.
    threads: int  # How many host threads are to take jobs from that one.

    def admit(
        self,
        routine: Routine,
        executables: Sequence[Executable],
        check: Callable[[Sequence[Any]], None],
        as_call: Post,
    ) -> Post | None:
        """How to post the routine, or None if it must run as a call.

        `check` raises if the routine does not suit some inputs. `as_call` takes a declined job.
        """

    def tend(self) -> None:
        """Called often while jobs are pending, from any thread. Raises if the device is lost."""

    def close(self) -> None:
        """Every job has ended. When this returns, the device has stopped reading the ring."""


@runtime_checkable
class Serves(Protocol):
    def _resident(self, device: Device, calls: Any) -> Resident:
        """A quicker way to serve jobs than as the calls in the ring `calls`."""
