"""The folder that a run fills, and the way from there into docs/performance.md."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import NamedTuple

from benchmarks import page
from benchmarks.cuda import npbench
from benchmarks.driver import UsageError
from benchmarks.rows import Row, mean

PASSED, FAILED, SKIPPED = STATUSES = "passed", "failed", "skipped"
MACHINE, BENCHMARKS, NPBENCH = "machine", "benchmarks", "npbench"
_RESULTS = "results.jsonl"


class Result(NamedTuple):
    step: str
    name: str
    status: str
    detail: str = ""
    seconds: float | None = None  # Since its item began.
    row: Sequence[str] | None = None  # A benchmark's figures, which only a real GPU gives.
    costs: Sequence[float] | None = None  # Of one of NPBench's programs: vyre's seconds and CuPy's.


class Folder:
    """Its files are whole after each result, so a run that is killed leaves all that it found."""

    def __init__(self, path: Path) -> None:
        self.path, self.log = path, path / "log.txt"
        self.results: list[Result] = []
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / _RESULTS).touch(exist_ok=False)
        except OSError as error:
            message = f"cannot create {error.filename}: {error.strerror}; give --out a new folder"
            raise UsageError(message) from None

    def add(self, result: Result) -> None:
        self.results.append(result)
        with (self.path / _RESULTS).open("a", encoding="utf-8") as file:
            print(json.dumps(result._asdict()), file=file)
        draft = self.path / "report.draft"
        draft.write_text("\n\n".join(_report(self.results)) + "\n", "utf-8")
        draft.replace(self.path / "report.md")


def counts(results: Sequence[Result], step: str) -> str:
    found = Counter(result.status for result in results if result.step == step)
    return ", ".join(f"{found[status]} {status}" for status in STATUSES)


def means(results: Sequence[Result]) -> list[Row]:
    """NPBench's, if any of its programs was timed."""
    costs = [(each.costs[0], {"CuPy": each.costs[1]}) for each in results if each.costs]
    work = f"NPBench: the geometric mean of {len(costs)} of {len(npbench.NAMES)} programs"
    return [mean(work, costs, npbench.TARGET)] if costs else []


def _report(results: Sequence[Result]) -> Iterator[str]:
    yield "# vyre on a GPU"
    yield from (page.paragraph(each.detail) for each in results if each.step == MACHINE)
    steps = dict.fromkeys(each.step for each in results if each.step != MACHINE)
    yield "\n".join(f"- {step}: {counts(results, step)}" for step in steps)
    rows = [[each.name, *each.row] for each in results if each.row]
    if rows := rows + [[NPBENCH, *row] for row in means(results)]:
        yield from ("## Figures", page.table(rows))
    for status in FAILED, SKIPPED:
        if chosen := [each for each in results if each.status == status]:
            yield f"## {status.title()}"
        for each in chosen:
            yield indent(f"{each.step}: {each.name}\n{each.detail.strip()}", "    ")


def _read(folder: Path) -> list[Result]:
    try:
        lines = (folder / _RESULTS).read_text("utf-8").splitlines()
        return [Result(**json.loads(line)) for line in lines]
    except (OSError, TypeError, ValueError) as error:
        raise UsageError(f"cannot read the results in {folder}: {error}") from None


def record(folders: Sequence[Path], workloads: Sequence[str], method: str) -> page.Record:
    """The figures of these runs. Where several have run a workload, the last one counts."""
    latest: dict[str, list[Result]] = {}
    about = []
    for folder in folders:
        results = _read(folder)
        if not any(each.row for each in results):
            raise UsageError(f"{folder} holds no figures; they need a real GPU, without --quick")
        about.append({each.name: each.detail for each in results if each.step == MACHINE})
        measured = [each for each in results if each.step in (BENCHMARKS, NPBENCH)]
        latest |= {
            each.name: [other for other in measured if other.name == each.name] for each in measured
        }
    if len({each["hardware"] for each in about}) > 1:
        raise UsageError("these folders come from different machines; publish one machine's")
    kept = [each for name in (*workloads, *npbench.NAMES) for each in latest.get(name, ())]
    notes = [each["run"] for each in about]
    notes += [each.detail for each in kept if each.status != FAILED and each.detail]
    if failed := [each.name for each in kept if each.status == FAILED]:
        notes.append(f"Failed: {', '.join(failed)}.")
    if absent := [name for name in workloads if name not in latest]:
        notes.append(f"Not run: {', '.join(absent)}.")
    rows = [Row(*each.row) for each in kept if each.row]
    said = " ".join(dict.fromkeys(notes))
    return page.Record(rows + means(kept), method.strip(), about[0]["hardware"], said)
