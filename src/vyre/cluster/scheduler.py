"""The two things that only Dask's scheduler knows: who shares a machine, and who has left."""

from __future__ import annotations

from itertools import count
from typing import Any

from distributed import SchedulerPlugin


def parcel_name(client: str, digest: str) -> str:
    return f"vyre/{client}/{digest}"


class Steward(SchedulerPlugin):
    name = "vyre"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        self._workers = scheduler.workers
        self._seats: dict[str, tuple[str, int]] = {}
        scheduler.handlers["vyre_seat"] = self.seat

    def seat(self, worker: str) -> int:
        """The lowest number that no other worker on its machine has, so a GPU set free is next."""
        self._seats = {other: seat for other, seat in self._seats.items() if other in self._workers}
        if worker not in self._seats:
            host, taken = self._workers[worker].host, set(self._seats.values())
            self._seats[worker] = next((host, k) for k in count() if (host, k) not in taken)
        return self._seats[worker][1]

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Take back what the client sent, even if it was killed."""
        for name in list(scheduler.worker_plugins):
            if name.startswith(parcel_name(client, "")):
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)
