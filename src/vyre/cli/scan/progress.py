"""A bar on the terminal, for a scan that takes a while."""

from __future__ import annotations

import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from vyre.cli.scan.printer import is_terminal
from vyre.cli.scan.sources import Source

_DELAY, _INTERVAL = 0.5, 0.1


def _feeds_a_program() -> bool:
    """A pager, or any other, may be drawing on the same terminal."""
    try:
        return stat.S_ISFIFO(os.fstat(1).st_mode)
    except OSError:
        return False


class Progress:
    """`sources` lists what is being scanned once more, to find how large it is."""

    def __init__(self, sources: Callable[[], Iterable[Source]], is_on: bool) -> None:
        self._sources = sources
        self._is_on = is_on and is_terminal(2) and not _feeds_a_program()
        self._due = time.monotonic() + _DELAY
        self._done = 0
        self._bar: Any = None
        self._is_drawn = False

    def advance(self, size: int) -> None:
        self._done += size
        if not self._is_on or (now := time.monotonic()) < self._due:
            return
        self._due, self._is_drawn = now + _INTERVAL, True
        if self._bar is None:  # A short scan pays for neither the import nor the second walk.
            from tqdm import tqdm

            style: Any = {"unit": "B", "unit_scale": True, "leave": False, "dynamic_ncols": True}
            tqdm.monitor_interval = 0  # Its thread would draw between two lines of the output.
            self._bar = tqdm(initial=self._done, file=sys.stderr, **style)
            threading.Thread(target=self._measure, daemon=True).start()
        else:
            self._bar.n = self._done
            self._bar.refresh()

    def _measure(self) -> None:
        total = 0
        for source in self._sources():
            if source.is_live or not self._is_on:
                self._is_on = False  # A pipe may never end.
                return
            with suppress(OSError):
                total += 0 if source.error else os.stat(source.path or 0).st_size
        self._bar.total = total

    def erase(self) -> None:
        if self._is_drawn:
            self._bar.clear()
            sys.stderr.flush()
            self._is_drawn = False

    def close(self) -> None:
        self._is_on = False
        if self._bar is not None:
            self._bar.close()
