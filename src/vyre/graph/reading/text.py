"""A file, gzipped or not, as blocks of numbered lines, and those lines cut into fields."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.errors import Code, InputError, LimitError, Location
from vyre.graph.reading.options import MAX_COLUMNS

BLOCK = 1 << 20  # Characters.
MAX_LINE = 1 << 20
# Real graphs shrink about tenfold at best. Small files may expand as they like.
MAX_EXPANSION, FREE_EXPANSION = 200, 16 << 20

# With no-break spaces, and the byte-order marks that joining files leaves behind.
BLANKS = " \t\xa0\u202f\ufeff\x1a"
SPACE = " "  # As a separator, any run of blanks.
QUOTED = r'"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Lines:
    """Some lines of a file, and their numbers."""

    file: str
    text: pa.StringArray
    numbers: NDArray[np.int64]
    origin: str  # The block that they came from: a quick way to rule a character out.

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> Lines:
        return Lines(self.file, self.text[rows], self.numbers[rows], self.origin)

    def where(self, keep: pa.BooleanArray) -> Lines:
        if not keep.false_count:
            return self
        return Lines(self.file, self.text.filter(keep), self.numbers[as_numpy(keep)], self.origin)

    def trimmed(self, characters: str = BLANKS) -> Lines:
        """Without `characters` at either end, and without the lines that have nothing else."""
        text = trim(self.text, "".join(c for c in characters if c in self.origin))
        return replace(self, text=text).where(pc.not_equal(text, ""))

    def matching(self, pattern: str) -> pa.BooleanArray:
        return pc.match_substring_regex(self.text, pattern)

    def line(self, row: int) -> str:
        return str(self.text[row].as_py())

    def place(self, row: int) -> Location:
        line = self.line(row)
        line = line if len(line) <= 100 else line[:97] + "..."
        start = len(line) - len(line.lstrip())
        return Location(self.file, int(self.numbers[row]), start, len(line), line)

    def error(self, row: int, code: Code, problem: str, fix: str) -> InputError:
        return InputError(code, problem, fix, self.place(row))


def as_numpy(values: pa.Array) -> NDArray[Any]:
    return np.asarray(values.to_numpy(zero_copy_only=False))


def first(mask: pa.BooleanArray | NDArray[np.bool_]) -> int | None:
    """The position of the first true value."""
    flags = mask if isinstance(mask, np.ndarray) else as_numpy(mask)
    return int(flags.argmax()) if flags.any() else None


def trim(text: pa.StringArray, characters: str) -> pa.StringArray:
    if not characters:
        return text
    return (pc.ascii_trim if characters.isascii() else pc.utf8_trim)(text, characters)


class _Counted:
    """Counts the bytes that are read, which a pipe cannot tell."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.file, self.count = file, 0

    def read(self, size: int = -1) -> bytes:
        data = self.file.read(size)
        self.count += len(data)
        return data


def blocks(name: str, file: io.BufferedReader, skip: int) -> Generator[Lines, None, None]:
    """Every line after the first `skip`, in blocks that are not empty."""
    packed = _Counted(file) if file.peek(2)[:2] == b"\x1f\x8b" else None
    source = gzip.GzipFile(fileobj=cast(Any, packed), mode="rb") if packed else file
    number, size = 1, 0
    # Escaping bad bytes, instead of failing on them, lets the error name their line.
    with io.TextIOWrapper(source, "utf-8-sig", "surrogateescape") as stream:
        while text := _next_block(name, stream):
            size += len(text)
            if packed and size > max(FREE_EXPANSION, MAX_EXPANSION * packed.count):
                raise LimitError(
                    Code.FILE_LIMIT,
                    f"{name} expands to more than {MAX_EXPANSION} times its size",
                    "if you trust it, unpack it with gunzip and read the result.",
                )
            lines = _split(name, text, number)
            if wanted := lines[max(skip + 1 - number, 0) :]:
                yield wanted
            number += len(lines)


def _next_block(name: str, stream: io.TextIOBase) -> str:
    try:
        return stream.read(BLOCK) + stream.readline(MAX_LINE + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        problem = "cut short" if isinstance(error, EOFError) else f"damaged ({error})"
        raise InputError(
            Code.UNREADABLE_FILE, f"the gzip file {name} is {problem}", "copy or download it again."
        ) from None


def _split(name: str, text: str, number: int) -> Lines:
    bad = text.find("\0")
    try:
        data = text.removesuffix("\n").encode()
    except UnicodeEncodeError as error:
        bad = error.start if bad < 0 else min(bad, error.start)
    if bad >= 0:
        raise InputError(
            Code.NOT_UTF8,
            "this is not UTF-8 text",
            "save the file as UTF-8 ('CSV UTF-8' in a spreadsheet); unpack any archive but gzip.",
            Location(name, number + text.count("\n", 0, bad)),
        )
    split = pc.split_pattern(pa.array([data], pa.string()), "\n").values
    lines = Lines(name, split, np.arange(number, number + len(split)), text)
    if (row := first(as_numpy(pc.binary_length(split)) > MAX_LINE)) is not None:
        problem = f"the line is longer than {MAX_LINE:,} bytes"
        raise LimitError(Code.FILE_LIMIT, problem, "put one edge on each line.", lines.place(row))
    return lines


class Table(NamedTuple):
    """Rows that are not blank. A row's width leaves out the empty fields at its end."""

    lines: Lines
    fields: pa.StringArray
    starts: NDArray[Any]
    widths: NDArray[Any]

    def column(self, k: int) -> pa.StringArray:
        """It is empty where a row ends early."""
        if k < self.widths.min():
            return self.fields.take(self.starts + k)
        return self.fields.take(pa.array(self.starts + k, mask=self.widths <= k)).fill_null("")

    def rows(self) -> list[list[str]]:
        spans = zip(self.starts, self.starts + self.widths, strict=True)
        return [self.fields[start:end].to_pylist() for start, end in spans]


def split(lines: Lines, separator: str) -> Table:
    """Blanks around a field are dropped, unless they are inside its quotes."""
    blanks = "".join(c for c in BLANKS if c in lines.origin)
    text, has_quotes = lines.text, '"' in lines.origin
    if separator == SPACE:
        text = trim(text, blanks)
        if has_quotes and (blanks.strip(SPACE) or "  " in lines.origin):
            text = pc.replace_substring_regex(text, f"({QUOTED}|[^{BLANKS}]+)[{BLANKS}]*", r"\1 ")
        elif blanks.strip(" \t"):
            text = pc.replace_substring_regex(text, f"[{BLANKS}]", SPACE)
    is_spaced = separator == SPACE and not has_quotes
    pieces = pc.ascii_split_whitespace(text) if is_spaced else pc.split_pattern(text, separator)
    fields, offsets = pieces.values, as_numpy(pieces.offsets)
    if has_quotes:
        fields, offsets = _unquoted(fields, offsets, separator, blanks, lines)
    elif separator != SPACE:
        fields = trim(fields, blanks.replace(separator, ""))
    starts, ends, sizes = offsets[:-1], offsets[1:], as_numpy(pc.binary_length(fields))
    if not sizes[ends - 1].all():
        ends = np.maximum.accumulate(np.arange(1, len(sizes) + 1) * (sizes > 0))[ends - 1]
    if (row := first(ends - starts > MAX_COLUMNS)) is not None:
        problem = f"the line has more than {MAX_COLUMNS:,} fields"
        raise LimitError(Code.FILE_LIMIT, problem, "put one edge on each line.", lines.place(row))
    keep = ends > starts
    return Table(lines.where(pa.array(keep)), fields, starts[keep], (ends - starts)[keep])


def _unquoted(
    pieces: pa.StringArray, offsets: NDArray[Any], separator: str, blanks: str, lines: Lines
) -> tuple[pa.StringArray, NDArray[Any]]:
    """Join the pieces of fields that have the separator in quotes, and take the quotes off."""
    odd = as_numpy(pc.count_substring(pieces, '"')) % 2 == 1
    if odd.any():
        # A quote within a piece can close a field but not open one, as in: 12" single.
        opens = odd & as_numpy(pc.starts_with(trim(pieces, blanks), '"'))
        count = np.cumsum(opens)
        is_last = (count - np.maximum.accumulate(count * (odd & ~opens))) % 2 == 0
        is_last[offsets[1:] - 1] = True
        bounds = np.append(0, np.flatnonzero(is_last) + 1)
        pieces = pc.binary_join(pa.ListArray.from_arrays(bounds, pieces), separator)
        offsets = np.searchsorted(bounds, offsets)
    fields = trim(pieces, blanks)
    quoted = pc.starts_with(fields, '"')
    inner = pc.binary_slice(fields.view(pa.binary()), 1, -1).view(pa.string())
    is_closed = pc.match_substring_regex(fields, f"^{QUOTED}$")
    if (bad := first(pc.and_not(quoted, is_closed))) is not None:
        raise lines.error(
            int(np.searchsorted(offsets, bad, "right")) - 1,
            Code.BAD_ROW,
            "a quoted field does not end at a separator on this line",
            'close the quote, keep the row on one line, and write a quote within quotes as "".',
        )
    if '""' in lines.origin:
        inner = pc.replace_substring(inner, '""', '"')
    return pc.if_else(quoted, inner, fields), offsets
