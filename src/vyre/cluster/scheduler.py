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
        self._seats: dict[tuple[str, str | None], tuple[object, int]] = {}
        scheduler.handlers["vyre_seat"] = self.seat

    def seat(self, worker: str, numbering: str | None) -> int:
        """The lowest number that no neighbour has, so a GPU set free is next.

        Its neighbours are the workers on its machine that number the GPUs as it does.
        """
        self._seats = {key: seat for key, seat in self._seats.items() if key[0] in self._workers}
        if (worker, numbering) not in self._seats:
            group, taken = (self._workers[worker].host, numbering), set(self._seats.values())
            seat = next((group, k) for k in count() if (group, k) not in taken)
            self._seats[worker, numbering] = seat
        return self._seats[worker, numbering][1]

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Take back what the client sent, even if it was killed."""
        for name in list(scheduler.worker_plugins):
            if name.startswith(parcel_name(client, "")):
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, name)
