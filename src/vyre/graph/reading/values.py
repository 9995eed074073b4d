"""Turn columns of text into vertices and weights, a block at a time."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.errors import Code, Location, brief
from vyre.graph.reading.options import CHOOSE, error
from vyre.graph.reading.text import BLANKS, Lines, matching

FAILED_CELL = r"#(?:N/A|DIV/0!|REF!|VALUE!|NUM!|NULL!|NAME\?)"  # A spreadsheet's.
_LARGEST = 2.0**62  # A whole weight that is cut down to this is still too large for `sssp`.
# Names that would quietly add, split or merge vertices: anywhere, or if the others are numbers.
_NEVER = {
    r"\s*": "a vertex is missing",
    FAILED_CELL: "{} is a spreadsheet's error, not a vertex",
    r"\d[.,]\d{1,5}E\+[1-9]\d": "the vertex {} has been rounded by a spreadsheet",
    "-+>|--|=>|→": "{} is an arrow, not a vertex",
}
_NOT_AMONG_NUMBERS = {
    r"(?i:n/?a|nan|-?inf|null|none|\\n|total|sum)": "{} is not a vertex like the others",
    r"-?(?:\d+\.0*|\d(?:\.\d+)?[eE]\+?\d+|[\x{FF10}-\x{FF19}]+)": (
        "the vertex {} would differ from the same whole number in plain digits"
    ),
}


class Vertices:
    """Two fields are one vertex only if their text is the same, so 7 and 007 differ."""

    def __init__(self) -> None:
        self._blocks: list[Any] = []  # In each, the sources and then the targets.
        self._lines: list[NDArray[np.int64]] = []  # Only those with names can be at fault.

    def add(self, rows: Lines, source: int, target: int) -> None:
        ends, lines = pa.concat_arrays([rows.column(source), rows.column(target)]), rows.numbers
        with contextlib.suppress(pa.ArrowInvalid):
            ends[:9].cast(pa.int64())  # A long cast is slow to fail.
            if (numbers := ends.cast(pa.int64())).cast(pa.string()).equals(ends):
                ends, lines = np.asarray(numbers), np.broadcast_to(0, len(rows))
                ends = ends.astype(np.uint32) if 0 <= ends.min() <= ends.max() < 2**32 else ends
        self._blocks.append(ends)
        self._lines.append(lines)

    def finish(self, file: str) -> tuple[NDArray[np.int32], NDArray[Any]]:
        """A row of sources and one of targets, as positions in the sorted labels; and those."""
        blocks, room = self._blocks, 2 * sum(map(len, self._blocks))
        has_names = not all(isinstance(block, np.ndarray) for block in blocks)
        if not has_names and all(b.dtype == np.uint32 and b.max() < room for b in blocks):
            is_used = np.zeros(max(map(np.max, blocks)) + 1, bool)  # It is quicker than hashing.
            for block in blocks:
                is_used[block] = True
            labels, rank = np.flatnonzero(is_used), np.cumsum(is_used, dtype=np.int32) - 1
        else:
            kind = pa.large_string() if has_names else pa.int64()
            coded = pa.chunked_array([pa.array(b).cast(kind) for b in blocks]).dictionary_encode()
            order = pc.sort_indices(distinct := coded.chunks[-1].dictionary)
            labels, rank = distinct.take(order), np.argsort(order).astype(np.int32)
            blocks[:] = [np.asarray(block.indices) for block in coded.chunks]
        for k, block in enumerate(blocks):
            blocks[k] = rank[block].reshape(2, -1)
        ends = np.hstack(blocks)
        if has_names:
            self._check(labels, ends, file)
            _warn_of_lookalikes(labels)
        return ends, np.asarray(labels)

    def _check(self, names: pa.Array, ends: NDArray[np.int32], file: str) -> None:
        is_whole = matching(names, r"^-?\d+$")
        is_odd = matching(names, f"^(?:{'|'.join(_NOT_AMONG_NUMBERS)})$")
        are_numbers = is_whole.any() and (is_whole | is_odd).all()
        for pattern, problem in (_NEVER | _NOT_AMONG_NUMBERS if are_numbers else _NEVER).items():
            if (bad := matching(names, f"^(?:{pattern})$")).any():
                edge, end = np.argwhere(bad[ends].T)[0]
                place = Location(file, int(np.concatenate(self._lines)[edge]))
                fix = f"correct the line, export vertices as text, or {CHOOSE}."
                raise error(place, problem.format(brief(names[ends[end, edge]].as_py())), fix)


def _warn_of_lookalikes(names: pa.Array) -> None:
    """Names that differ only in how an accent or a space is encoded look like one vertex."""
    if pc.string_is_ascii(names).false_count:
        looks = pc.replace_substring(pc.utf8_normalize(names, "NFD"), "\xa0", " ")
        codes = np.asarray(looks.dictionary_encode().indices)
        for later in np.flatnonzero(codes != np.arange(len(codes)))[:1]:
            pair = " and ".join(ascii(names[k].as_py()[:80]) for k in (codes[later], later))
            message = f"{pair} look alike, but are two vertices; spell them one way if they are one"
            warnings.warn(message, UnicodeWarning, stacklevel=1)


class Weights:
    """Without a `decimal` mark, the first weights that have one settle it for the whole file."""

    def __init__(self, decimal: str | None, usual: str | None, fix: str) -> None:
        """`usual` is the mark that 1.234 or 1,234 is taken to have; None allows only points."""
        self._decimal, self._usual, self._fix = decimal, usual, fix
        self._has_groups, self._are_whole = bool(decimal), True
        self._blocks: list[NDArray[np.float64]] = []

    def add(self, rows: Lines, column: int) -> None:
        text = given = rows.column(column)
        text = pc.utf8_trim(text, BLANKS) if '"' in rows.origin else text
        text = self._with_points(text, rows) if self._usual else text
        try:
            self._blocks.append(np.asarray(text.cast(pa.float64())))
            bad = ~np.isfinite(self._blocks[-1])
        except pa.ArrowInvalid:
            bad = ~matching(text, r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$")
        rows.refuse(bad, "the weight {} is not a finite number", self._fix, given)
        self._are_whole &= not pc.ascii_is_decimal(pc.ascii_ltrim(text, "+-")).false_count

    def finish(self) -> NDArray[Any] | None:
        """Integers, which give exact distances, if all are written as such."""
        if not self._blocks:
            return None
        weights = np.concatenate(self._blocks)
        return weights.clip(-_LARGEST, _LARGEST).astype(np.int64) if self._are_whole else weights

    def _with_points(self, text: pa.StringArray, rows: Lines) -> pa.StringArray:
        for mark, other in ".,", ",.":
            if mark == self._decimal or mark not in rows.origin:
                continue
            if not pc.match_substring(text, mark).true_count:
                continue
            marked = matching(text, rf"^[-+]?[\d.,]*[{mark}][-+\d.,eE]*$")
            grouped = matching(text, rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?$")
            if self._has_groups:
                text = pc.if_else(grouped, pc.replace_substring(text, mark, ""), text)
                marked = marked & ~grouped
            elif not self._decimal and (marked & (~grouped | (mark == self._usual))).any():
                self._decimal = mark
                continue
            fix = "use one mark: decimal=',' or decimal='.'."
            problem = "the decimal mark of the weight {} is in doubt"
            rows.refuse(marked, problem, fix, text, Code.AMBIGUOUS_FILE)
        return pc.replace_substring(text, ",", ".") if self._decimal == "," else text
