"""A file, gzipped or not, as blocks of numbered lines, and those lines cut into fields."""

from __future__ import annotations

import csv
import gzip
import io
import itertools
import re
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.errors import Code, LimitError, Location, brief
from vyre.graph.reading.options import MAX_COLUMNS, error

BLOCK = 1 << 20  # Characters.
MAX_LINE = 1 << 20
# Real graphs shrink about tenfold at best. Small files may expand as they like.
MAX_EXPANSION, FREE_EXPANSION = 200, 16 << 20

# With no-break spaces, and the byte-order marks that joining files leaves behind.
BLANKS = " \t\xa0\u202f\ufeff\x1a"
SPACE = " "  # As a separator, any run of blanks.
QUOTED = r'"(?:[^"]|"")*"'


def matching(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(text, pattern))


@dataclass(frozen=True)
class Lines:
    """Some lines of a file, and their numbers."""

    file: str
    text: pa.StringArray
    numbers: NDArray[np.int64]
    origin: str  # The block that they came from: a quick way to rule a character out.
    fields: pa.ListArray = None  # Once they are split.

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | NDArray[np.bool_]) -> Lines:
        def some(array: Any) -> Any:
            return array[rows] if isinstance(rows, slice) else array.filter(rows)

        text, fields = some(self.text), self.fields and some(self.fields)
        return replace(self, text=text, numbers=self.numbers[rows], fields=fields)

    def without(self, pattern: str) -> Lines:
        return self[~found] if (found := matching(self.text, pattern)).any() else self

    def trimmed(self, characters: str) -> Lines:
        """Without `characters` at either end, and without the lines that have nothing else."""
        lines = replace(self, text=pc.utf8_trim(self.text, characters))
        return lines[np.asarray(pc.binary_length(lines.text)) > 0]

    def replaced(self, pattern: str, by: str) -> Lines:
        return replace(self, text=pc.replace_substring_regex(self.text, pattern, by))

    def line(self, row: int) -> str:
        return str(self.text[row].as_py())

    def place(self, row: int) -> Location:
        line = self.line(row)
        line = line if len(line) <= 100 else line[:97] + "..."
        start = len(line) - len(line.lstrip())
        return Location(self.file, int(self.numbers[row]), start, len(line), line)

    def refuse(
        self, bad: Any, problem: str, fix: str, values: Any = None, code: Code = Code.BAD_ROW
    ) -> None:
        """Raise an error at the first `bad` line, with its value in place of the problem's `{}`."""
        for row in np.flatnonzero(bad)[:1]:
            problem = problem if values is None else problem.format(brief(values[row].as_py()))
            if code is Code.FILE_LIMIT:
                raise LimitError(code, problem, fix, self.place(row))
            raise error(self.place(row), problem, fix, code)

    def column(self, k: int) -> pa.StringArray:
        """It is empty where a row ends early."""
        bounds = np.asarray(self.fields.offsets)
        places = pa.array(bounds[:-1] + k, mask=np.diff(bounds) <= k)
        return self.fields.values.take(places).fill_null("")

    def split(self, separator: str) -> Lines:
        """The rows that are not blank. Blanks around a field go, unless they are in its quotes."""
        blanks = "".join(c for c in BLANKS if c == SPACE or (c != separator and c in self.origin))
        text = pc.utf8_rtrim(pc.utf8_ltrim(self.text, blanks), blanks + separator)
        if '"' in self.origin:  # Empty fields at the end of a row may be quoted too.
            text = pc.replace_substring_regex(
                text, f'(?:^|[{blanks}{separator}])(?:[{blanks}{separator}]|"")*$', ""
            )
        is_filled = np.asarray(pc.binary_length(text)) > 0
        rows, text = (self, text) if is_filled.all() else (self[is_filled], text.filter(is_filled))
        if '"' in self.origin:
            fields = _unquoted(text, separator, blanks)
            problem = "a quoted field does not end at a separator on this line"
            fix = (
                'close the quote, keep the row on one line, and write a quote within quotes as "".'
            )
            rows[len(fields) :].refuse(len(fields) < len(rows), problem, fix)
        elif separator == SPACE:
            text = (
                pc.replace_substring_regex(text, f"[{blanks}]", SPACE)
                if blanks.strip(" \t")
                else text
            )
            fields = pc.ascii_split_whitespace(text)
        else:
            fields = pc.split_pattern(text, separator)
            fields = pa.ListArray.from_arrays(fields.offsets, pc.utf8_trim(fields.values, blanks))
        too_wide = np.diff(fields.offsets) > MAX_COLUMNS
        problem = f"the line has more than {MAX_COLUMNS:,} fields"
        rows.refuse(too_wide, problem, "put one edge on each line.", code=Code.FILE_LIMIT)
        return replace(rows, fields=fields)


def _unquoted(text: pa.StringArray, separator: str, blanks: str) -> pa.ListArray:
    """The fields of each line, up to the first whose quotes are wrong."""
    marks = blanks if separator == SPACE else separator
    field = f'{QUOTED}|[^"{blanks}{marks}](?:[^{marks}]*[^{blanks}{marks}])?' + "|" * (
        marks != blanks
    )
    tidy = f"^(?:(?:{field})(?:[{separator}]|$))*$"
    if not (is_tidy := matching(text, tidy)).all():  # csv would keep the blanks around a field.
        padded = f"({QUOTED}|.*?)(?:[{blanks}]*[{marks}][{blanks}]*|$)"
        text = pc.utf8_rtrim(pc.replace_substring_regex(text, padded, rf"\1{separator}"), separator)
        is_tidy = matching(text, tidy)
    lines = list(itertools.compress(text.to_pylist(), np.logical_and.accumulate(is_tidy)))
    csv.field_size_limit(max([csv.field_size_limit(), *map(len, lines)]))
    return pa.array(list(csv.reader(lines, delimiter=separator)), pa.list_(pa.string()))


class _Counted(io.BufferedReader):
    """Counts the bytes that gzip reads, which a pipe cannot tell."""

    count = 0

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self.count += len(data)
        return data


def blocks(name: str, skip: int) -> Generator[Lines, None, None]:
    """The lines after the first `skip`."""
    with _Counted(io.FileIO(name)) as file:
        source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        number, size = 1, 0
        # Escaping bad bytes, instead of failing on them, lets the error name their line.
        with io.TextIOWrapper(source, "utf-8-sig", "surrogateescape") as stream:
            while text := stream.read(BLOCK) + stream.readline(MAX_LINE + 1):
                size += len(text)
                if source is not file and size > max(FREE_EXPANSION, MAX_EXPANSION * file.count):
                    problem = f"{name} expands to more than {MAX_EXPANSION} times its size"
                    fix = "if you trust it, unpack it with gunzip and read the result."
                    raise LimitError(Code.FILE_LIMIT, problem, fix)
                lines = _numbered(name, text, number)
                yield lines[max(skip + 1 - number, 0) :]
                number += len(lines)


def _numbered(name: str, text: str, first: int) -> Lines:
    if ("\0" in text or not text.isascii()) and (bad := re.search("[\0\udc80-\udcff]", text)):
        fix = "save the file as UTF-8 ('CSV UTF-8' in a spreadsheet); unpack any archive but gzip."
        place = Location(name, first + text.count("\n", 0, bad.start()))
        raise error(place, "this is not UTF-8 text", fix, Code.NOT_UTF8)
    split = pc.split_pattern(pa.array([text.removesuffix("\n")]), "\n").values
    lines = Lines(name, split, np.arange(first, first + len(split)), text)
    too_long = np.asarray(pc.binary_length(split)) > MAX_LINE
    problem = f"the line is longer than {MAX_LINE:,} bytes"
    lines.refuse(too_long, problem, "put one edge on each line.", code=Code.FILE_LIMIT)
    return lines
