"""A bar on the terminal, for a scan that takes a while."""

from __future__ import annotations

import os
import stat
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from vyre.cli.scan import sources
from vyre.cli.scan.printer import is_terminal

_DELAY, _INTERVAL = 0.5, 0.1
_WIDTH = 20
_ERASE = "\r\x1b[K"


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def _feeds_a_program() -> bool:
    """A pager, or any other, may be drawing on the same terminal."""
    try:
        return stat.S_ISFIFO(os.fstat(1).st_mode)
    except OSError:
        return False


class Progress:
    def __init__(self, paths: Sequence[str | None]) -> None:
        self._paths = paths
        self._is_on = is_terminal(2) and not _feeds_a_program()
        self._began = time.monotonic()
        self._due = self._began + _DELAY
        self._done = 0
        self._total: int | None = None
        self._measuring: threading.Thread | None = None
        self._is_drawn = False

    def advance(self, size: int) -> None:
        self._done += size
        if not self._is_on or (now := time.monotonic()) < self._due:
            return
        self._due = now + _INTERVAL
        if self._measuring is None:  # A short scan never pays for this second walk.
            self._measuring = threading.Thread(target=self._measure, daemon=True)
            self._measuring.start()
        elif self._total:
            share = min(self._done / self._total, 1)
            bar = ("#" * int(share * _WIDTH)).ljust(_WIDTH, "-")
            speed = _megabytes(self._done / (now - self._began))
            self._draw(f"[{bar}] {share:.0%} of {_megabytes(self._total)}, {speed}/s")
        elif self._measuring.is_alive():
            self._draw(_megabytes(self._done))

    def _measure(self) -> None:
        total = 0
        for source in sources.find(self._paths):
            if source.is_live or not self._is_on:
                return
            with suppress(OSError):
                total += 0 if source.error else os.stat(source.path or 0).st_size
        self._total = total

    def _draw(self, text: str) -> None:
        if columns := os.get_terminal_size(2).columns:
            text = text[: columns - 1]  # A line that wrapped could not be erased.
        print(_ERASE + text, end="", file=sys.stderr, flush=True)
        self._is_drawn = True

    def erase(self) -> None:
        if self._is_drawn:
            print(_ERASE, end="", file=sys.stderr, flush=True)
            self._is_drawn = False

    def close(self) -> None:
        self._is_on = False
        self.erase()
