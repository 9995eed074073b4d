"""The generated part of docs/performance.md.

The page is the only store of figures: it is read back into a record for each suite, one record is
replaced, and all are written again. Each remembers its machine in a comment.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from benchmarks.rows import MISSED, Row

BEGIN = "<!-- `make bench` writes from here. -->"
END = "<!-- `make bench` writes up to here. -->"
_HEADER = "Suite", "Work", "vyre", "Peer", "Peer's figure", "Ratio", "Target", "Verdict"
_SECTION = re.compile(r"^### (.+)\n\n(?:<!-- (.+) -->\n\n)?((?s:.*?))\s*(?=^### |\Z)", re.MULTILINE)
_LABEL = re.compile(r" \([A-Z]\)$")


class Record(NamedTuple):
    rows: list[Row]  # None, if the suite has never run.
    method: str
    machine: str = ""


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


def read(text: str) -> dict[str, Record]:
    generated = _parts(text)[1]
    records = {
        title: Record([], method, machine) for title, machine, method in _SECTION.findall(generated)
    }
    table = [line for line in generated.partition("\n### ")[0].splitlines() if line[:1] == "|"]
    for line in table[2:]:
        title, *cells = (cell.strip() for cell in line[1:-1].split("|"))
        records[_LABEL.sub("", title)].rows.append(Row(*cells))
    return records


def table(lines: Sequence[Sequence[str]]) -> str:
    """Cells are not padded, so that a new figure changes only its own line."""
    lines = [_HEADER, ["---"] * len(_HEADER), *lines]
    return "\n".join(f"| {' | '.join(cell.replace('|', '/') for cell in line)} |" for line in lines)


def _bullets(items: Sequence[str]) -> str:
    return "\n".join(paragraph(f"- {item}", "  ") for item in items)


def _link(title: str) -> str:
    return f"[{title}](#{title.lower().replace(' ', '-')})"


def _miss(title: str, row: Row) -> str:
    figure = f"{row.ratio} beside {row.peer}" if row.ratio else row.ours
    return f"{title}, {row.work}: {figure}; the target is {row.target}."


def _render(records: dict[str, Record]) -> str:
    machines = list(dict.fromkeys(each.machine for each in records.values() if each.rows))
    if len(machines) > 1:
        labels = {each: f" ({k})" for each, k in zip(machines, ascii_uppercase, strict=False)}
        listed = _bullets([f"{label.strip()} {each}" for each, label in labels.items()])
        hardware = ["The rows come from different machines or versions, as marked.", listed]
    else:
        labels, hardware = {}, list(map(paragraph, machines))
    rows = [
        (title + labels.get(record.machine, ""), row)
        for title, record in records.items()
        for row in record.rows
    ]
    misses = [_miss(title, row) for title, row in rows if row.verdict == MISSED]
    targets = sum(bool(row.target) for _, row in rows)
    parts = ["## Hardware and versions", *hardware]
    parts += ["## Figures", table([[title, *row] for title, row in rows])]
    if absent := [_link(title) for title, each in records.items() if not each.rows]:
        parts.append(paragraph(f"Not run: {', '.join(absent)}."))
    parts += ["## Misses", f"{targets - len(misses)} of {targets} targets are met."]
    parts += [_bullets(misses), "## Method"]
    for title, record in records.items():
        parts += [f"### {title}", record.machine and f"<!-- {record.machine} -->", record.method]
    return "\n\n".join(filter(None, parts))


def write(path: Path, title: str, record: Record, order: Sequence[str]) -> None:
    """A suite that could not run here leaves its figures from elsewhere in place."""
    text = path.read_text("utf-8")
    records, (before, _, after) = read(text), _parts(text)
    if record.rows or not (title in records and records[title].rows):
        records[title] = record
    titles = [each for name in order for each in sorted(records) if each.split()[0] == name]
    generated = _render({each: records[each] for each in titles})
    draft = path.with_suffix(".draft")
    draft.write_text(f"{before}{BEGIN}\n\n{generated}\n\n{END}{after}", "utf-8")
    draft.replace(path)
