"""Run each suite in a process of its own, and record its rows as soon as it ends.

No suite then meets another's threads, memory or compiled kernels, and one that fails or crashes
costs only its own figures.
"""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import Sequence
from datetime import date
from importlib import import_module
from tempfile import TemporaryDirectory

from benchmarks import machine, page
from benchmarks.page import Record
from benchmarks.probes import ROOT, in_new_process
from benchmarks.rows import Row
from benchmarks.suite import Run, Suite, Unavailable, WrongResult, needing_peers

SUITES = (
    *("kernels", "programs", "npbench", "numerics", "gpt2", "optimiser", "ops", "graph", "scaling"),
    *(
        "gradients",
        "cloth",
        "scanner",
        "trees",
        "egraph",
        "serving",
        "duplicates",
        "cluster",
        "webgpu",
        "cuda",
        "endurance",
    ),
)
PORTABLE = "ops", "graph", "scanner", "egraph"  # Those that run on any device.
PAGE = ROOT / "docs" / "performance.md"


class UsageError(Exception):
    pass


def chosen(names: Sequence[str], known: Sequence[str]) -> list[str]:
    for name in names:
        if name not in known:
            raise UsageError(f"cannot run {name!r}; choose from {', '.join(known)}")
    return [name for name in known if name in names or not names]


def _threads() -> int:
    setting = os.environ.get("VYRE_NUM_THREADS") or str(machine.usable_cores())
    if not setting.isdecimal() or int(setting) < 1:
        raise UsageError(f"VYRE_NUM_THREADS cannot be {setting!r}; set it to a positive integer")
    return int(setting)


def _show(title: str, row: Row | str, quick: bool) -> None:
    if not quick:
        print(f"{title}: {row if isinstance(row, str) else ' | '.join(filter(None, row))}")
    elif isinstance(row, Row):
        print(f"{title}: {row.work}{f', beside {row.peer}' if row.peer else ''}: checked")
    sys.stdout.flush()


def _measure(name: str, title: str, run: Run, device: str, cache: str) -> Record:
    os.environ.update(VYRE_DEVICE=device, VYRE_NUM_THREADS=str(run.threads))
    if not run.quick:
        os.environ["VYRE_CACHE_DIR"] = cache
    rows, notes = [], []
    if device != "cpu":
        notes.append(f"vyre ran on {machine.real_device(device, run).capabilities.description}.")
    with needing_peers():
        suite: Suite = import_module(f"benchmarks.{name}")
        for row in suite.rows(run._replace(names=chosen(run.names, suite.WORKLOADS))):
            _show(title, row, run.quick)
            (notes if isinstance(row, str) else rows).append(row)
    versions = machine.versions(suite.PEERS)
    notes.insert(0, f"Run on {date.today()}{versions and f', with {versions}'}.")
    return Record(rows, suite.METHOD.strip(), machine.describe(run.threads), " ".join(notes))


def run_all(
    names: Sequence[str], only: Sequence[str], quick: bool, device: str, preset: str = "S"
) -> int:
    """The exit status: 1 if a suite failed, or if none could run. A missed target is no failure."""
    run, failed, finished = Run(only, quick, _threads(), preset), [], []
    writes = not (only or quick)
    if writes:
        page.read(PAGE)  # Damage is better found before the work than after.
    for name in names:
        title, began = name if device == "cpu" else f"{name} on {device}", time.perf_counter()
        if name == "npbench":
            title += f" {preset}"  # Each preset keeps its own figures.
        try:
            with TemporaryDirectory() as cache:
                record = in_new_process(_measure, name, title, run, device, cache)
        except UsageError:
            raise
        except Unavailable as reason:
            print(f"{title}: not run: {reason}", flush=True)
            record = Record([], page.paragraph(f"Not run: {reason}"))
        except Exception as error:
            detail = error if isinstance(error, WrongResult) else traceback.format_exc()
            print(f"{title}: failed: {detail}", file=sys.stderr, flush=True)
            failed.append(title)
            continue
        else:
            finished.append(title)
            if not quick:
                print(f"{title} took {time.perf_counter() - began:.0f} s", flush=True)
        if writes and (record.rows or device == "cpu"):
            page.write(PAGE, title, record, SUITES)
    if failed:
        print(f"Failed, and left as they were: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed) or not finished)
