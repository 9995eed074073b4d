"""Scan files as one stream, and hand back each one's matches as they become final."""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from vyre.errors import ArgumentError, Code, InputError
from vyre.runtime.arguments import HostArray
from vyre.runtime.container import file_name
from vyre.scanner import blocks
from vyre.scanner.engine import Progress, Stream, structured


class Part(NamedTuple):
    """A stretch of one file. Every file has at least one, and a file's parts come together."""

    source: Any  # As it was given.
    offset: int  # Of `text`, in the file.
    text: HostArray
    text_and_margin: HostArray  # It goes on as far as any of the matches does.
    matches: HostArray  # With offsets in the file. They may start in earlier parts.
    settled: int  # No later match of the file starts before this.
    is_last: bool
    error: InputError | None  # In the last part, if the file could not be read to its end.


@dataclass
class _File:
    source: Any
    start: int  # In the stream.
    size: int = 0
    has_ended: bool = False
    error: InputError | None = None

    def fail(self, error: Exception) -> None:
        is_open = hasattr(self.source, "readinto")
        name = getattr(self.source, "name", "the stream") if is_open else file_name(self.source)
        message = f"cannot read {name!r}: {getattr(error, 'strerror', None) or error}"
        self.error = InputError(
            Code.UNREADABLE_TEXT, message, "check the path, and your access to it."
        )
        self.error.__cause__ = error

    def read(self, opened: Any, target: HostArray) -> int:
        try:
            count = opened.readinto(target)
            if count is None:
                raise ValueError("it does not wait for input")
        except (OSError, ValueError) as error:
            self.fail(error)
            return 0
        self.size += count
        return int(count)


def _readers(sources: Iterable[Any], files: deque[_File]) -> Any:
    start = 0
    for source in sources:
        if isinstance(source, io.TextIOBase):
            message = "a file to be scanned is open in text mode"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, 'open it with "rb", or pass its path.')
        files.append(file := _File(source, start))
        try:
            is_open = hasattr(source, "readinto")
            context = nullcontext(source) if is_open else open(file_name(source), "rb", 0)
        except (OSError, ValueError) as error:
            file.fail(error)
        else:
            with context as opened:
                yield partial(file.read, opened)
        file.has_ended, start = True, start + file.size


def _parts(progress: Progress, files: deque[_File]) -> Iterator[Part]:
    block, matches, settled = progress
    stop = block.offset + block.stop
    starts, taken, nothing = matches[:, 1].copy(), 0, structured(matches[:0].copy())
    while files and files[0].start <= stop:
        file = files[0]
        first, end = max(file.start, block.offset), min(file.start + file.size, stop)
        is_last = file.has_ended and end == file.start + file.size
        own = nothing
        if taken < len(starts) and starts[taken] < end:
            rows = matches[taken : (taken := int(starts.searchsorted(end)))]
            own = structured(rows - (0, file.start, file.start))
        yield Part(
            file.source,
            first - file.start,
            block.text[first - block.offset : end - block.offset],
            block.text[first - block.offset :],
            own,
            max(min(settled, end) - file.start, 0),
            is_last,
            file.error if is_last else None,
        )
        if not is_last:
            return
        files.popleft()


def scan(stream: Stream, sources: Iterable[Any]) -> Iterator[Part]:
    """A source is a path, or a binary file that is open. One is read at a time."""
    files: deque[_File] = deque()
    with closing(_readers(sources, files)) as readers:
        for progress in stream.scan(blocks.gather(readers, stream.block_size, stream.margin)):
            yield from _parts(progress, files)
