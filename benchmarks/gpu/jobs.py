"""What the workers do. Only they open the GPU."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, TypeVar

from benchmarks import cuda, machine
from benchmarks.cuda import npbench
from benchmarks.gpu.results import FAILED, PASSED, SKIPPED
from benchmarks.gpu.workers import Link
from benchmarks.probes import ROOT
from benchmarks.rows import beside
from benchmarks.suite import Run, Unavailable, WrongResult
from vyre.cli.conform import SEEDS
from vyre.conform import checks, suite

T = TypeVar("T")


def describe(run: Run, link: Link) -> None:
    link.claim("hardware")
    try:
        device = machine.real_device("cuda", run)
    except Unavailable as reason:
        link.report(FAILED, str(reason))
        return
    link.report(PASSED, f"{cuda.describe(device)}; {machine.describe_host()}.")
    link.claim("run")
    sizes = ", at tiny sizes and without figures" if run.quick else ""
    versions = machine.versions(["numpy", *cuda.PEERS])
    link.report(PASSED, f"Run on {date.today()}{sizes}, with {versions}.")


def conform(sections: Sequence[str], match: str, link: Link) -> None:
    device = machine.open_device("cuda")
    statuses = {"passed": PASSED, "failed": FAILED, "unsupported": SKIPPED}
    for section in sections:
        for check in suite.checks(section, range(SEEDS.get(section, 0))):
            if match in (name := f"{section}: {check.name}") and link.claim(name):
                result = checks.result_of(check, device)
                link.report(statuses[result.status], f"{result.detail}\n{result.kernel}".strip())


class _Plugin:
    """Has pytest run the tests that use the GPU, if this worker can claim them."""

    def __init__(self, only_marked: bool, match: str, link: Link) -> None:
        self._only_marked, self._match, self._link = only_marked, match, link

    def _is_wanted(self, item: Any) -> bool:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        names = [*item.fixturenames, *(value for value in values if isinstance(value, str))]
        return bool(item.get_closest_marker("gpu")) or ("cuda" in names and not self._only_marked)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed and self._link.claim(report.nodeid):
            self._link.report(FAILED, report.longreprtext)

    def pytest_runtestloop(self, session: Any) -> bool:
        for item in session.items:
            if self._is_wanted(item) and self._match in item.nodeid:
                if self._link.claim(item.nodeid):
                    # Naming the session as what comes next keeps its fixtures.
                    item.config.hook.pytest_runtest_protocol(item=item, nextitem=session)
        return True

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            detail = report.longrepr[-1] if isinstance(report.longrepr, tuple) else None
            self._link.report(report.outcome, detail or report.longreprtext)


def test(files: Sequence[str], only_marked: bool, match: str, link: Link) -> None:
    import pytest

    os.chdir(ROOT)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    status = pytest.main(["-qq", *files], [_Plugin(only_marked, match, link)])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        link.report(FAILED, f"pytest ended with status {int(status)}; see the log.")


def _prepared(name: str, prepare: Callable[[], T], link: Link) -> T | None:
    if not link.claim(name):
        return None
    os.environ["VYRE_DEVICE"] = "cuda"
    try:
        prepared = prepare()
    except Unavailable as reason:
        link.report(SKIPPED, f"{name} did not run: {reason}")
        return None
    except WrongResult as error:
        link.report(FAILED, str(error))
        return None
    link.report(PASSED)
    return prepared


def measure(name: str, run: Run, link: Link) -> None:
    if (prepared := _prepared(name, lambda: list(cuda.prepare(name, run)), link)) is None:
        return
    for note in (each for each in prepared if isinstance(each, str)):
        link.report(SKIPPED if isinstance(note, cuda.Missing) else PASSED, str(note))
    link.wait_until_alone()
    for timing in filter(callable, prepared):
        row = timing()
        link.report(PASSED, row=None if run.quick else tuple(row))


def measure_npbench(name: str, run: Run, link: Link) -> None:
    if timing := _prepared(name, lambda: npbench.prepare(name, run), link):
        link.wait_until_alone()
        ours, theirs = timing()
        row = beside(f"NPBench, preset {run.preset}: {name}", ours, {"CuPy": theirs})
        link.report(PASSED, **({} if run.quick else {"row": tuple(row), "costs": (ours, theirs)}))
