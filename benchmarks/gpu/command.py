"""Check and measure vyre on an NVIDIA GPU, from a bare checkout, most important first."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks import cuda, driver, machine, page
from benchmarks.cuda import npbench
from benchmarks.gpu import jobs, results
from benchmarks.gpu.results import BENCHMARKS, FAILED, MACHINE, NPBENCH, PASSED, Folder, Result
from benchmarks.gpu.workers import Crew, Job
from benchmarks.probes import ROOT
from benchmarks.suite import Run
from vyre.cli.conform import SECTIONS

STEPS = "hangs", "conform", "interop", BENCHMARKS, NPBENCH
_HANGS = "codegen_faults", "driver_ctrl_c", "driver_scripts", "driver_printing"
_TEST_WORKERS = 4


class Step(NamedTuple):
    name: str
    jobs: Sequence[tuple[str, Job]]
    at_once: int
    share: float  # The most that it may take of the time that is left.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks gpu", description=__doc__)
    add, action = parser.add_argument, parser.add_mutually_exclusive_group(required=True)
    parts = (
        f"steps ({', '.join(STEPS)}), sections of `vyre conform`, NPBench's programs, or workloads"
    )
    add("parts", nargs="*", metavar="PART", help=f"{parts} ({', '.join(cuda.WORKLOADS)})")
    action.add_argument("--out", type=Path, metavar="FOLDER", help="where to write the results")
    action.add_argument(
        "--publish",
        type=Path,
        nargs="+",
        metavar="FOLDER",
        help="run nothing, and put the figures of these runs into docs/performance.md",
    )
    add("--match", default="", metavar="TEXT", help="only tests and checks with this in the name")
    add("--quick", action="store_true", help="benchmarks only compare results, at tiny sizes")
    add("--preset", choices=("S", "M", "L"), default="S", help="NPBench's sizes (default S)")
    add("--jobs", type=int, metavar="N", help="processes at a time; fewer need less GPU memory")
    add("--patience", type=float, default=90, metavar="SECONDS", help="for one item (default 90)")
    add("--deadline", type=float, default=450, metavar="SECONDS", help="for all (default 450)")
    return parser


def _steps(options: argparse.Namespace) -> Iterator[Step]:
    parts = driver.chosen(options.parts, (*STEPS, *SECTIONS, *cuda.WORKLOADS, *npbench.NAMES))
    cores, run = (
        options.jobs or machine.usable_cores(),
        Run((), options.quick, preset=options.preset),
    )

    def shared(step: str, job: Job, count: int, share: float) -> Step:
        return Step(step, [(step, job)] * count, count, share)

    def tests(step: str, files: Sequence[Path], only_marked: bool, share: float) -> Step:
        job = partial(jobs.test, list(map(str, files)), only_marked, options.match)
        return shared(step, job, min(cores, _TEST_WORKERS), share)

    yield shared(MACHINE, partial(jobs.describe, run), 1, 1)
    hangs = [ROOT / f"tests/devices/cuda/test_{name}.py" for name in _HANGS]
    if "hangs" in parts:
        yield tests("hangs", hangs, False, 0.3)
    if sections := [each for each in SECTIONS if {each, "conform"} & set(parts)]:
        # The last sections have the longest checks, which should not be the last to start.
        yield shared("conform", partial(jobs.conform, sections[::-1], options.match), cores, 0.5)
    if "interop" in parts:
        # Collecting the other files would import packages that a bare machine lacks.
        others = sorted(set(ROOT.glob("tests/**/test_*.py")) - set(hangs))
        marked = [path for path in others if "pytest.mark.gpu" in path.read_text("utf-8")]
        yield tests("interop", marked, True, 0.4)
    if names := [each for each in cuda.WORKLOADS if {each, BENCHMARKS} & set(parts)]:
        work = [(name, partial(jobs.measure, name, run)) for name in names]
        yield Step(BENCHMARKS, work, options.jobs or 2 * cores, 1)
    if names := [each for each in npbench.NAMES if {each, NPBENCH} & set(parts)]:
        work = [(name, partial(jobs.measure_npbench, name, run)) for name in names]
        yield Step(NPBENCH, work, cores, 1)


def _show(result: Result) -> None:
    if result.row:
        print(" | ".join(filter(None, result.row)), flush=True)
    elif result.status != PASSED:
        print(f"{result.step}: {result.name}: {result.status}: {result.detail}", flush=True)
    elif result.detail:
        print(result.detail, flush=True)


def _run(steps: Sequence[Step], folder: Folder, patience: float, seconds: float) -> int:
    deadline = time.monotonic() + seconds
    for step in steps:
        began = time.monotonic()
        crew = Crew(step.name, folder.log, patience, began + step.share * (deadline - began))
        for result in crew.run(step.jobs, step.at_once):
            folder.add(result)
            _show(result)
            if step.name == MACHINE and result.status == FAILED:
                return 1
        if step.name != MACHINE:
            counts = results.counts(folder.results, step.name)
            print(f"{step.name}: {counts}, in {time.monotonic() - began:.0f} s", flush=True)
    for row in results.means(folder.results):
        _show(Result(NPBENCH, NPBENCH, PASSED, row=row))
    statuses = {result.status for result in folder.results if result.step != MACHINE}
    return int(FAILED in statuses or PASSED not in statuses)


def main(arguments: Sequence[str]) -> int:
    """The exit status: 1 if anything failed, or nothing ran. A missed target is no failure."""
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if not (options.patience > 0 and options.deadline > 0) or (options.jobs or 0) < 0:
        parser.error("--jobs, --patience and --deadline must be positive")
    try:
        if options.publish:
            record = results.record(options.publish, cuda.WORKLOADS, cuda.METHOD)
            page.write(driver.PAGE, "cuda", record, driver.SUITES)
            return 0
        steps = list(_steps(options))
        folder = Folder(options.out.resolve())
    except driver.UsageError as error:
        parser.error(str(error))
    # Workers have process groups of their own, so they must be stopped from here.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with TemporaryDirectory() as cache:
        os.environ.setdefault("VYRE_CACHE_DIR", cache)
        return _run(steps, folder, options.patience, options.deadline)
