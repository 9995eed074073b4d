"""The figures of docs/performance.md.

performance.csv, beside the page, is the store of rows, and the page keeps each suite's method. Both
are read back into a record for each suite, one record is replaced, and all are written again.
"""

from __future__ import annotations

import csv
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks import chart
from benchmarks.rows import MISSED, Row

BEGIN = "<!-- `make bench` writes from here. -->"
END = "<!-- `make bench` writes up to here. -->"
_HEADER = "Suite", "Work", "vyre", "Peer", "Peer's figure", "Ratio", "Target", "Verdict"
_SECTION = re.compile(r"^### (.+)\n\n(?:\|.*\n)*\n*((?s:.*?))\s*(?=^##|\Z)", re.MULTILINE)
_MOST_ROWS = 12  # A suite with more targets shows only its means and its misses.


class Record(NamedTuple):
    rows: list[Row]  # None, if the suite has never run.
    method: str
    machine: str = ""
    notes: str = ""  # About this run.


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def _parts(text: str) -> tuple[str, str, str]:
    before, _, rest = text.partition(BEGIN)
    generated, found, after = rest.partition(END)
    if not found:
        raise SystemExit(f"The page of figures needs the lines {BEGIN} and {END}; put them back.")
    return before, generated, after


def read(path: Path) -> dict[str, Record]:
    sections = _SECTION.findall(_parts(path.read_text("utf-8"))[1])
    records = {title: Record([], method) for title, method in sections}
    if records:
        with path.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
            for title, *cells, machine, notes in list(csv.reader(file))[1:]:
                if machine:
                    records[title] = records[title]._replace(machine=machine, notes=notes)
                records[title].rows.append(Row(*cells))
    return records


def _store(path: Path, records: dict[str, Record]) -> None:
    """A suite's first row also has its machine and the notes of its run."""
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = csv.writer(file, lineterminator="\n")
        lines.writerow([*_HEADER, "Machine", "Notes"])
        for title, (rows, _, *run) in records.items():
            lines.writerows([title, *row, *(("", "") if k else run)] for k, row in enumerate(rows))


def table(lines: Sequence[Sequence[str]], header: Sequence[str] = _HEADER) -> str:
    """Cells are not padded, so that a new figure changes only its own line."""
    lines = [header, ["---"] * len(header), *lines]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in lines)


def _figure(row: Row) -> str:
    """In the terms of its target."""
    if not row.ratio or not row.target.endswith("x"):
        return row.ours
    return ", ".join(map(" ".join, row.ratios()))


def _summary(rows: Sequence[Row]) -> str:
    shown = [row for row in rows if row.target]
    if len(shown) > _MOST_ROWS:
        shown = [row for row in shown if row.verdict == MISSED or not row.ours] or shown
    lines = [
        (
            row.work,
            _figure(row),
            f"**missed:** {row.target}" if row.verdict == MISSED else row.target,
        )
        for row in shown
    ]
    return table(lines, ("Work", "Figure", "Target"))


def _render(records: dict[str, Record]) -> str:
    verdicts = [row.verdict for each in records.values() for row in each.rows if row.target]
    parts = [f"{len(verdicts) - verdicts.count(MISSED)} of {len(verdicts)} targets are met."]
    machines: dict[str, list[str]] = {}
    for title, record in records.items():
        parts += [f"### {title}", _summary(record.rows) if record.rows else "", record.method]
        if record.rows:
            machines.setdefault(record.machine, []).append(title)
    listed = (paragraph(f"- {', '.join(each)}: {name}", "  ") for name, each in machines.items())
    return "\n\n".join(filter(None, [*parts, "## Hardware and versions", "\n".join(listed)]))


def write(path: Path, title: str, record: Record, order: Sequence[str]) -> None:
    """A suite that could not run here leaves its figures from elsewhere in place."""
    records, (before, _, after) = read(path), _parts(path.read_text("utf-8"))
    if record.rows or not (title in records and records[title].rows):
        records[title] = record
    titles = [each for name in order for each in sorted(records) if each.split()[0] == name]
    records, draft = {each: records[each] for each in titles}, path.with_suffix(".draft")
    draft.write_text(f"{before}{BEGIN}\n\n{_render(records)}\n\n{END}{after}", "utf-8")
    draft.replace(path)
    _store(draft, records)
    draft.replace(path.with_suffix(".csv"))
    chart.draw(path.with_suffix(".svg"), {title: each.rows for title, each in records.items()})
