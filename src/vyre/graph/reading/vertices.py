"""Number the vertices of an edge list. Two fields are one vertex only if their text is the same."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.errors import Code, Error, brief
from vyre.graph.reading.layout import CHOOSE
from vyre.graph.reading.text import FAILED_CELL, Lines, as_numpy, first

_NOT_A_VERTEX = r"(?i)^(?:n/?a|nan|null|none|\\n|total|sum)$"
# A whole number as 7.0 or 7., as R's 1e+05 or Java's 1.0E7, or in full-width digits.
_RESPELLED = r"^-?(?:\d+\.0*|\d(?:\.\d+)?[eE]\+?\d+|[\x{FF10}-\x{FF19}]+)$"


class Vertices:
    """Collects both ends of the edges, a block at a time, as integers or as coded names."""

    def __init__(self) -> None:
        self._blocks: list[Any] = []  # In each, the sources and then the targets.
        self._has_names = False
        # A field such as NA or 7.0 is a mistake only if the file's other fields are whole numbers.
        self._has_whole = self._has_words = False
        self._doubt: Error | None = None

    def add(self, src: pa.StringArray, dst: pa.StringArray, lines: Lines) -> None:
        ends = pa.concat_arrays([src, dst])
        if not self._has_names and (numbers := _integers(ends)) is not None:
            self._blocks.append(numbers)
            self._has_whole = True
            return
        coded = ends.dictionary_encode()
        self._refuse_damage(coded, lines)
        self._blocks.append(coded)
        self._has_names = True

    def finish(self) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[Any]]:
        """The sources and targets, as positions in the sorted labels; and those labels."""
        if self._doubt and self._has_whole and not self._has_words:
            raise self._doubt
        total = sum(map(len, self._blocks)) // 2
        labels = self._number_names() if self._has_names else self._number_integers(total)
        src, dst = np.empty(total, np.int32), np.empty(total, np.int32)
        while self._blocks:
            starts, ends = np.split(self._blocks.pop(), 2)
            src[total - len(ends) : total], dst[total - len(ends) : total] = starts, ends
            total -= len(ends)
        return src, dst, labels

    def _number_integers(self, edges: int) -> NDArray[Any]:
        blocks = self._blocks
        low, high = min(int(b.min()) for b in blocks), max(int(b.max()) for b in blocks)
        if low >= 0 and high <= 4 * edges:
            present = np.zeros(high + 1, bool)
            for block in blocks:
                present[block] = True
            numbers = np.cumsum(present, dtype=np.int32) - 1
            for k, block in enumerate(blocks):
                blocks[k] = numbers[block]
            return np.flatnonzero(present)
        for k, block in enumerate(blocks):
            blocks[k] = pa.array(block, pa.int64()).dictionary_encode()
        return as_numpy(self._number_codes(pa.int64())).copy()

    def _number_names(self) -> NDArray[Any]:
        for k, block in enumerate(self._blocks):
            if isinstance(block, np.ndarray):
                self._blocks[k] = pa.array(block).dictionary_encode()
        names = self._number_codes(pa.large_string())
        _warn_of_lookalikes(names)
        return as_numpy(names)

    def _number_codes(self, kind: pa.DataType) -> pa.Array:
        parts = [block.dictionary.cast(kind) for block in self._blocks]
        merged = pa.chunked_array(parts).dictionary_encode()
        distinct = merged.chunk(merged.num_chunks - 1).dictionary
        order = as_numpy(pc.sort_indices(distinct))
        rank = np.empty(len(order), np.int32)
        rank[order] = np.arange(len(order), dtype=np.int32)
        for k, part in enumerate(merged.chunks):
            self._blocks[k] = rank[as_numpy(part.indices)][as_numpy(self._blocks[k].indices)]
        return distinct.take(order)

    def _refuse_damage(self, coded: pa.DictionaryArray, lines: Lines) -> None:
        """Refuse fields that would quietly add, split or merge vertices."""
        names, codes = coded.dictionary, as_numpy(coded.indices)

        def matching(pattern: str) -> NDArray[Any]:
            return as_numpy(pc.match_substring_regex(names, pattern))

        def error_at(bad: NDArray[Any], problem: str, fix: str) -> Error | None:
            if not bad.any():
                return None
            ends = codes.reshape(2, -1)
            row = first(bad[ends].any(axis=0)) or 0
            name = names[int(ends[int(not bad[ends[0, row]]), row])].as_py()
            return lines.error(row, Code.BAD_ROW, problem.format(brief(name)), fix)

        def refuse(bad: NDArray[Any], problem: str, fix: str) -> None:
            if error := error_at(bad, problem, fix):
                raise error

        refuse(matching(r"^\s*$"), "a vertex is missing", "fill it in, or remove the line.")
        failed = matching(f"^{FAILED_CELL}$")
        refuse(failed, "{} is a spreadsheet's error, not a vertex", "correct or remove the line.")
        arrows = matching("^(?:-+>|--|=>|→)$")
        refuse(arrows, "{} is not a vertex", f"remove the arrows, or {CHOOSE}.")
        refuse(
            matching(r"^\d[.,]\d{1,5}E\+[1-9]\d$"),
            "the vertex {} has been rounded by a spreadsheet, which can merge vertices",
            "export the file again, with the column formatted as text.",
        )
        if self._has_words:
            return
        whole, absent, respelled = map(matching, (r"^-?\d+$", _NOT_A_VERTEX, _RESPELLED))
        self._has_whole |= bool(whole.any())
        self._has_words = not (whole | absent | respelled).all()
        fix = "write every vertex in plain digits, with no decimal point or exponent."
        self._doubt = (
            self._doubt
            or error_at(absent, "{} is not a vertex like the others", "correct or remove the line.")
            or error_at(respelled, "the vertex {} would differ from the same whole number", fix)
        )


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
