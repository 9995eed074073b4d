"""Print columns of numbers and names as CSV or JSON, a slice at a time."""

from __future__ import annotations

import csv
import io
import json
import re
import sys
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.cli.messages import complain
from vyre.errors import brief, printable

Columns = Mapping[str, NDArray[Any]]

_ROWS = 1 << 16
# Terminal controls, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"\s*(?![-+]?\d+(?:\.\d+)?$)[-+=@]")
# Other dialects of CSV would split such a name or trim it, so its row is quoted.
_NEEDS_QUOTES = re.compile(r";|^\s|\s$")


def write_csv(columns: Columns) -> None:
    """A name that a terminal or a spreadsheet would act on is altered, with a note saying so."""
    altered: list[str] = []

    def cell(name: str | int | None) -> str:
        if not isinstance(name, str):
            return "" if name is None else str(name)
        safe = _CONTROL.sub(lambda match: printable(match[0]), name)
        safe = "'" + safe if _FORMULA.match(safe) else safe
        if safe != name and not altered:
            altered.append(name)
        return safe

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    plain = csv.writer(sys.stdout or io.StringIO(), lineterminator="\n")
    quoted = csv.writer(sys.stdout or io.StringIO(), lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(columns)
    for part in _slices(columns):
        cells = [[*map(cell, c.tolist())] if _is_text(c) else _numbers(c) for c in part.values()]
        names = [texts for texts, c in zip(cells, part.values(), strict=True) if _is_text(c)]
        rows = zip(*cells, strict=True)
        if any(map(_NEEDS_QUOTES.search, chain(*names))):
            for row in rows:
                (quoted if any(map(_NEEDS_QUOTES.search, row)) else plain).writerow(row)
        else:
            plain.writerows(rows)
    if altered:
        complain(
            f"vyre: names such as {brief(altered[0])} were altered: control characters are "
            "escaped, and ' precedes what a spreadsheet would run. --json prints exact names."
        )


def write_json(columns: Columns, absent: Mapping[str, int]) -> None:
    """A list of records. An infinity is null, and so is the `absent` value of a column."""

    def cells(name: str, column: NDArray[Any]) -> list[str]:
        if _is_text(column):
            return list(map(json.dumps, column.tolist()))
        texts = _numbers(column)
        for row in np.flatnonzero(~np.isfinite(column) | (column == absent.get(name, np.inf))):
            texts[row] = "null"
        return texts

    record = "  {" + ", ".join(f"{json.dumps(name)}: %s" for name in columns) + "}"
    print("[", end="")
    for k, part in enumerate(_slices(columns)):
        rows = zip(*(cells(name, column) for name, column in part.items()), strict=True)
        print(",\n" if k else "\n", ",\n".join(record % row for row in rows), sep="", end="")
    print("\n]")


def _slices(columns: Columns) -> Iterator[Columns]:
    for start in range(0, len(next(iter(columns.values()))), _ROWS):
        yield {name: column[start : start + _ROWS] for name, column in columns.items()}


def _is_text(column: NDArray[Any]) -> bool:
    return column.dtype.kind not in "iuf"


def _numbers(column: NDArray[Any]) -> list[str]:
    """As Python's floats, 32-bit ones would gain digits that mean nothing."""
    return list(map(str, column if column.dtype == np.float32 else column.tolist()))
