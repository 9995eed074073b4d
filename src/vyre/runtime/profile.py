"""Where the time of launches and copies goes."""

from __future__ import annotations

import json
import os
import threading
import time
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from vyre.errors import printable
from vyre.runtime.steps import Launch, Step

recording: ContextVar[tuple[Profile, ...]] = ContextVar("vyre.profile")


@dataclass(frozen=True)
class Entry:
    """One step. Times are in seconds, and `start` counts from the start of the profile."""

    name: str
    device: str
    start: float
    wall: float
    device_time: float
    thread: int


class Profile:
    """While it is entered, each submission is waited for, so that its time can be known."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._began = time.perf_counter()

    def __enter__(self) -> Self:
        recording.set((*recording.get(()), self))
        return self

    def __exit__(self, *exception: object) -> None:
        recording.set(tuple(other for other in recording.get(()) if other is not self))

    def _record(
        self,
        device: str,
        steps: Sequence[Step],
        began: float,
        ended: float,
        seconds: Sequence[float],
    ) -> None:
        # The steps of one submission share what it cost beyond their own times.
        overhead = max(ended - began - sum(seconds), 0) / max(len(steps), 1)
        start = began - self._began
        for step, taken in zip(steps, seconds, strict=True):
            name = f"[{type(step).__name__.lower()}]"
            name = step.executable.variant.kernel.name if isinstance(step, Launch) else name
            self.entries.append(
                Entry(name, device, start, taken + overhead, taken, threading.get_native_id())
            )
            start += taken + overhead

    def table(self) -> str:
        """A row for each kernel and kind of copy, the dearest first."""
        groups: dict[tuple[str, str], list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault((printable(entry.name), entry.device), []).append(entry)
        rows = [("kernel", "device", "calls", "wall ms", "device ms")]
        for key, group in sorted(groups.items(), key=lambda item: -sum(e.wall for e in item[1])):
            wall, busy = sum(e.wall for e in group), sum(e.device_time for e in group)
            rows.append((*key, str(len(group)), f"{1e3 * wall:.3f}", f"{1e3 * busy:.3f}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        layout = "  ".join(
            f"{{:{side}{width}}}" for side, width in zip("<<>>>", widths, strict=True)
        )
        return "\n".join(layout.format(*row) for row in rows)

    __str__ = table

    def chrome_trace(self, path: str | os.PathLike[str] | None = None) -> dict[str, Any]:
        """The trace that Perfetto and chrome://tracing read, also saved as JSON if given a path."""
        events = [
            {
                "name": entry.name,
                "cat": entry.device,
                "ph": "X",
                "ts": 1e6 * entry.start,
                "dur": 1e6 * entry.wall,
                "pid": os.getpid(),
                "tid": entry.thread,
                "args": {"device_us": 1e6 * entry.device_time},
            }
            for entry in self.entries
        ]
        trace = {"traceEvents": events}
        if path is not None:
            Path(path).write_text(json.dumps(trace))
        return trace


def profile() -> Profile:
    """`with vy.profile() as p:` records the launches and copies that the block makes.

    Afterwards, print `p.table()` for the time of each kernel, or save a timeline with
    `p.chrome_trace(path)`. Compiling is left out.
    """
    return Profile()
