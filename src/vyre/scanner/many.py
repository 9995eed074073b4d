"""Many short texts, laid end to end so that they share their launches."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from vyre.errors import ArgumentError, Code
from vyre.scanner.annotations import HostArray
from vyre.scanner.hosting import as_text
from vyre.scanner.stream import Stream

_MATCH = np.dtype([(name, np.int64) for name in ("pattern", "start", "end", "text")])
_TEXTS = 1 << 14  # That are taken from an iterable at a time.
_JOINED_BYTES = 1 << 21  # So many are still in a processor's cache when they are scanned.


class Batch(NamedTuple):
    """Text `first + k` is `text[bounds[k]:bounds[k + 1]]`."""

    first: int
    text: HostArray
    bounds: HostArray


def _as_bytes(text: Any, number: int) -> Any:
    if text is None or type(text) is bytes:
        return text or b""
    return np.ascontiguousarray(as_text(f"texts[{number}]", text)).tobytes()


def _of_buffers(texts: Iterable[Any]) -> Iterator[Batch]:
    first, remaining = 0, iter(texts)
    if not (type(texts) in (list, tuple) and {*map(type, texts)} <= {bytes}):
        # Each is copied as it comes, since its owner may reuse it for the next.
        remaining = (_as_bytes(text, k) for k, text in enumerate(remaining))
    while some := list(islice(remaining, _TEXTS)):
        bounds = np.zeros(len(some) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, some), np.int64, len(some)), out=bounds[1:])
        cuts = np.flatnonzero(np.diff(bounds[:-1] // _JOINED_BYTES)) + 1
        for low, high in pairwise([0, *cuts.tolist(), len(some)]):
            own = bounds[low : high + 1] - bounds[low]
            yield Batch(first + low, np.frombuffer(b"".join(some[low:high]), np.uint8), own)
        first += len(some)


def _of_column(arrow: Any, column: Any) -> Iterator[Batch]:
    kind = column.type.value_type if arrow.types.is_dictionary(column.type) else column.type
    if not any(word in str(kind).partition("<")[0] for word in ("string", "binary", "null")):
        message = f"texts must be a column of strings or bytes, not of {column.type}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "cast it to strings first.")
    first = 0
    for chunk in getattr(column, "chunks", [column]):
        if arrow.types.is_dictionary(column.type):
            chunk = chunk.dictionary.cast(arrow.large_binary()).take(chunk.indices)
        # This copies no text of a plain column. A null may hide bytes of its own.
        chunk = chunk.cast(arrow.large_binary())
        chunk = chunk.fill_null(b"") if chunk.null_count else chunk
        if len(chunk):
            _, offsets, text = chunk.buffers()
            bounds = np.frombuffer(offsets, np.int64, len(chunk) + 1, 8 * chunk.offset)
            text = np.frombuffer(text or b"", np.uint8)[bounds[0] : bounds[-1]]
            yield Batch(first, text, bounds - bounds[0])
        first += len(chunk)


def batches(texts: Iterable[Any]) -> Iterator[Batch]:
    arrow = sys.modules.get("pyarrow")
    if arrow and hasattr(texts, "__arrow_c_stream__") and not isinstance(texts, arrow.ChunkedArray):
        texts = arrow.chunked_array(texts)
    if arrow and isinstance(texts, arrow.Array | arrow.ChunkedArray):
        return _of_column(arrow, texts)
    return _of_buffers(texts)


def _matches(stream: Stream, batch: Batch) -> list[HostArray]:
    (first, text, bounds), parts = batch, []
    is_new = bounds[1:] != bounds[:-1]
    distinct = bounds if is_new.all() else bounds[np.append(True, is_new)]
    for matches in stream.scan_pieces(text, distinct):
        owners = bounds[1:].searchsorted(matches[:, 1], "right")
        parts.append(rows := np.empty((len(matches), 4), np.int64))
        lows, rows[:, 0], rows[:, 3] = bounds.take(owners), matches[:, 0], first + owners
        for column in (1, 2):
            np.subtract(matches[:, column], lows, out=rows[:, column])
    return parts


def scan(stream: Stream, batches: Iterable[Batch]) -> HostArray:
    # Nothing holds a batch while the next is joined, which so gets the same pages of memory.
    parts = list(chain.from_iterable(map(partial(_matches, stream), batches)))
    rows = parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, 4), np.int64), *parts])
    return rows.reshape(-1).view(_MATCH)
