"""What a suite is, and what it is given.

A suite is a module or package of `benchmarks`, listed in driver.py. It gets a new process, on the
chosen device and with an empty disk cache, and it compares results before it times anything.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from benchmarks.probes import ROOT, seconds
from benchmarks.rows import Row

_RUNS, _SECONDS = 5, 0.5
_SLOW_RUNS, _SLOW_SECONDS = 2, 3
_PAUSE = 0.3


class Unavailable(Exception):
    """The suite cannot run on this machine, for the reason given."""


class WrongResult(Exception):
    """vyre and a peer disagree, so their times would mean nothing."""


@contextmanager
def needing_peers() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (missing := str(error.name).partition(".")[0]) in ("vyre", "benchmarks"):
            raise
        raise Unavailable(f"{missing} is not installed; `make bench` installs it.") from None


def public_data(name: str) -> Path:
    """A folder of the public test data, which is not part of the repository."""
    folder = Path(os.environ.get("VYRE_TEST_DATA", ROOT.parent / "shared" / "data")) / name
    if not folder.is_dir():
        raise Unavailable("it needs the public test data; set VYRE_TEST_DATA.")
    return folder.resolve()  # Numba's cache goes by the path.


class Run(NamedTuple):
    names: Sequence[str]  # The workloads to run.
    quick: bool = False  # The same code on tiny inputs, whose figures nobody sees.
    threads: int = 1
    preset: str = "S"  # NPBench's sizes.

    def repeats(self, count: int) -> range:
        return range(1 if self.quick else count)

    def settle(self) -> None:
        """Let idle workers fall asleep: while they spin, they slow the other runtime."""
        time.sleep(0 if self.quick else _PAUSE)

    def best(self, call: Callable[[], object], *earlier: float) -> float:
        """The shortest of several consecutive runs, and of any `earlier` ones, in seconds."""
        self.settle()
        shortest, spent, runs = min(earlier, default=float("inf")), sum(earlier), len(earlier)
        while True:
            taken = seconds(call)
            shortest, spent, runs = min(shortest, taken), spent + taken, runs + 1
            is_slow = runs >= _SLOW_RUNS and spent >= _SLOW_SECONDS
            if self.quick or is_slow or (runs >= _RUNS and spent >= _SECONDS):
                return shortest


class Suite(Protocol):
    WORKLOADS: Sequence[str]  # What `--only` chooses from.
    PEERS: Sequence[str]  # The packages whose versions are recorded.
    METHOD: str  # A paragraph or two of Markdown.

    def rows(self, run: Run) -> Iterator[Row | str]:
        """The figures. A string is a sentence about this run, which follows the method."""
