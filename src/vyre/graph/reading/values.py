"""Turn columns of text into vertices and weights, a block at a time."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.errors import Code, InputError, brief
from vyre.graph.exactness import exact_below
from vyre.graph.reading.options import CHOOSE, option
from vyre.graph.reading.text import BLANKS, Lines, as_numpy, first, trim

FAILED_CELL = r"#(?:N/A|DIV/0!|REF!|VALUE!|NUM!|NULL!|NAME\?)"  # A spreadsheet's.
_EXACT = exact_below(np.float64)
# Fields that would quietly add, split or merge vertices.
_NEVER = {
    r"\s*": ("a vertex is missing", "fill it in, or remove the line."),
    FAILED_CELL: ("{} is a spreadsheet's error, not a vertex", "correct or remove the line."),
    "-+>|--|=>|→": ("{} is not a vertex", f"remove the arrows, or {CHOOSE}."),
    r"\d[.,]\d{1,5}E\+[1-9]\d": (
        "the vertex {} has been rounded by a spreadsheet, which can merge vertices",
        "export the file again, with the column formatted as text.",
    ),
}
_NOT_AMONG_NUMBERS = {
    r"(?i:n/?a|nan|-?inf|null|none|\\n|total|sum)": (
        "{} is not a vertex like the others",
        "correct or remove the line.",
    ),
    r"-?(?:\d+\.0*|\d(?:\.\d+)?[eE]\+?\d+|[\x{FF10}-\x{FF19}]+)": (
        "the vertex {} would differ from the same whole number",
        "write every vertex in plain digits, with no decimal point or exponent.",
    ),
}


def _are(text: pa.StringArray, *patterns: str) -> NDArray[np.bool_]:
    return as_numpy(pc.match_substring_regex(text, f"^(?:{'|'.join(patterns)})$"))


class Vertices:
    """Two fields are one vertex only if their text is the same."""

    def __init__(self) -> None:
        self._blocks: list[Any] = []  # In each, the sources and then the targets.
        self._has_names = self._has_words = False
        self._doubt: InputError | None = None

    def add(self, src: pa.StringArray, dst: pa.StringArray, lines: Lines) -> None:
        ends = pa.concat_arrays([src, dst])
        if not self._has_names and (numbers := _integers(ends)) is not None:
            self._blocks.append(numbers)
            return
        self._blocks.append(coded := ends.dictionary_encode())
        self._has_names = True
        if error := _damage(coded, _NEVER, lines):
            raise error
        if not self._has_words:
            self._has_words = not _are(coded.dictionary, r"-?\d+", *_NOT_AMONG_NUMBERS).all()
            self._doubt = self._doubt or _damage(coded, _NOT_AMONG_NUMBERS, lines)

    def finish(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[Any]]:
        """The sources and targets, as positions in the sorted labels; and those labels."""
        blocks, count = self._blocks, sum(map(len, self._blocks))
        if self._has_names:
            labels = self._number_by_hashing(pa.large_string())
            if self._doubt and not self._has_words and _are(labels, r"-?\d+").any():
                raise self._doubt
            _warn_of_lookalikes(labels)
        elif min(map(np.min, blocks)) >= 0 and (top := int(max(map(np.max, blocks)))) < 2 * count:
            present = np.zeros(top + 1, bool)
            for block in blocks:
                present[block] = True
            labels, numbers = pa.array(np.flatnonzero(present)), np.cumsum(present, dtype="i4") - 1
            for k, block in enumerate(blocks):
                blocks[k] = numbers[block]
        else:
            labels = self._number_by_hashing(pa.int64())
        src, dst = np.concatenate([block.reshape(2, -1) for block in blocks], axis=1)
        return src, dst, as_numpy(labels)

    def _number_by_hashing(self, kind: pa.DataType) -> pa.Array:
        blocks = self._blocks
        for k, block in enumerate(blocks):
            if isinstance(block, np.ndarray):
                blocks[k] = pa.array(block).dictionary_encode()
        merged = pa.chunked_array([b.dictionary.cast(kind) for b in blocks]).dictionary_encode()
        distinct = merged.chunk(merged.num_chunks - 1).dictionary
        order = as_numpy(pc.sort_indices(distinct))
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order), dtype=np.int32)
        for k, part in enumerate(merged.chunks):
            blocks[k] = rank[as_numpy(part.indices)][as_numpy(blocks[k].indices)]
        return distinct.take(order)


def _integers(ends: pa.StringArray) -> NDArray[Any] | None:
    """The numbers, if each fits 64 bits and is written the one usual way: 7, but not 007."""
    if not ends[0].as_py().lstrip("-").isdigit():
        return None
    try:
        parsed = ends.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    if not parsed.cast(pa.string()).equals(ends):
        return None
    numbers = as_numpy(parsed)
    return numbers.astype(np.int32 if -(2**31) <= numbers.min() <= numbers.max() < 2**31 else int)


def _damage(
    coded: pa.DictionaryArray, kinds: dict[str, tuple[str, str]], lines: Lines
) -> InputError | None:
    if not (bad := _are(coded.dictionary, *kinds)).any():
        return None
    row, end = np.argwhere(bad[as_numpy(coded.indices)].reshape(2, -1).T)[0].tolist()
    name = coded[end * len(lines) + row].as_py()
    problem, fix = next(said for kind, said in kinds.items() if _are(pa.array([name]), kind)[0])
    return lines.error(row, Code.BAD_ROW, problem.format(brief(name)), fix)


def _warn_of_lookalikes(names: pa.Array) -> None:
    """Names that differ only in how an accent or a space is encoded look like one vertex."""
    if not pc.string_is_ascii(names).false_count:
        return
    looks = pc.replace_substring(pc.utf8_normalize(names, "NFD"), "\xa0", " ")
    codes = as_numpy(looks.dictionary_encode().indices)
    if (later := first(codes != np.arange(len(codes)))) is not None:
        pair = " and ".join(ascii(names[k].as_py()[:80]) for k in (int(codes[later]), later))
        message = f"{pair} look alike, but are two vertices; spell them one way if they are one"
        warnings.warn(message, UnicodeWarning, stacklevel=1)


class Weights:
    """Without a `decimal` mark, the first weights that have one settle it for the whole file."""

    def __init__(self, decimal: str | None, usual: str | None, fix: str) -> None:
        """`usual` is the mark that 1.234 or 1,234 is taken to have; None allows only points."""
        self._decimal, self._usual, self._fix = decimal, usual, fix
        self._has_groups, self.are_whole = bool(decimal), True
        self._blocks: list[NDArray[np.float64]] = []
        self.inexact: InputError | None = None

    def add(self, column: pa.StringArray, lines: Lines) -> None:
        text = trim(column, BLANKS) if '"' in lines.origin else column
        text = self._with_points(text, lines) if self._usual else text
        try:
            values = as_numpy(text.cast(pa.float64()))
            row = first(~np.isfinite(values))
        except pa.ArrowInvalid:
            row = first(~_are(text, r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")) or 0
        if row is not None:
            problem = f"the weight {brief(column[row].as_py())} is not a finite number"
            raise lines.error(row, Code.BAD_ROW, problem, self._fix)
        self._blocks.append(values)
        if not self.are_whole or pc.ascii_is_decimal(pc.ascii_ltrim(text, "+-")).false_count:
            self.are_whole, self.inexact = False, None
        elif not self.inexact and (row := first(np.abs(values) >= _EXACT)) is not None:
            problem = f"the weight {brief(column[row].as_py())} is too large for exact distances"
            fix = "keep whole weights below 2**53, or write one as 1.0 to allow rounding."
            self.inexact = lines.error(row, Code.BAD_WEIGHT, problem, fix)

    def finish(self) -> NDArray[Any] | None:
        if not self._blocks or self.inexact:
            return None
        kind = np.int64 if self.are_whole else np.float64
        return np.concatenate(self._blocks, dtype=kind, casting="unsafe")

    def _with_points(self, text: pa.StringArray, lines: Lines) -> pa.StringArray:
        for mark, other in ".,", ",.":
            if mark == self._decimal or mark not in lines.origin:
                continue
            if not pc.match_substring(text, mark).true_count:
                continue
            marked = _are(text, rf"[-+]?[\d.,]*[{mark}][-+\d.,eE]*")
            grouped = _are(text, rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{other}]\d*)?")
            if self._has_groups:
                text = pc.if_else(grouped, pc.replace_substring(text, mark, ""), text)
                marked = marked & ~grouped
            elif not self._decimal and (marked & (~grouped | (mark == self._usual))).any():
                self._decimal = mark
                continue
            if (row := first(marked)) is not None:
                problem = f"the decimal mark of the weight {brief(text[row].as_py())} is in doubt"
                fix = f"use one mark: {option('decimal', ',')} or {option('decimal', '.')}."
                raise lines.error(row, Code.AMBIGUOUS_FILE, problem, fix)
        return pc.replace_substring(text, ",", ".") if self._decimal == "," else text
