"""Scan files as one stream, and hand back each one's matches as they become final."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from io import FileIO, TextIOBase
from typing import Any, NamedTuple

import numpy as np

from vyre.errors import ArgumentError, Code, InputError
from vyre.library import file_name
from vyre.scanner import blocks
from vyre.scanner.annotations import HostArray
from vyre.scanner.jobs import structured
from vyre.scanner.stream import Progress, Stream


class Part(NamedTuple):
    """A stretch of one file. Every file has at least one, and a file's parts come together.

    Its text may be overwritten once the next part is asked for.
    """

    source: Any  # As it was given.
    offset: int  # In the file.
    size: int
    block: HostArray  # It holds the text, from `at`.
    at: int
    matches: HostArray  # With offsets in the file. They may start in earlier parts.
    settled: int  # No later match of the file starts before this.
    is_last: bool
    error: InputError | None  # In the last part, if the file could not be read to its end.

    @property
    def text(self) -> HostArray:
        return self.block[self.at : self.at + self.size]

    @property
    def text_and_margin(self) -> HostArray:
        """It goes on as far as any of the matches does."""
        return self.block[self.at :]


def unreadable(name: str, error: Exception) -> InputError:
    message = f"cannot read {name!r}: {getattr(error, 'strerror', None) or error}"
    return InputError(Code.UNREADABLE_TEXT, message, "check the path, and your access to it.")


class _File:
    __slots__ = "end", "error", "has_ended", "opened", "source", "start"

    def __init__(self, source: Any, start: int) -> None:
        self.source = self.opened = source
        self.start = self.end = start  # In the stream.
        self.has_ended = False
        self.error: InputError | None = None

    def fail(self, error: Exception) -> None:
        is_open = hasattr(self.source, "readinto")
        name = getattr(self.source, "name", "the stream") if is_open else file_name(self.source)
        self.error = unreadable(name, error)
        self.error.__cause__ = error.with_traceback(None)  # Its frames hold a whole block.

    def read(self, target: memoryview) -> int:
        try:
            count: int | None = self.opened.readinto(target)
            if count is None:
                raise ValueError("it does not wait for input")
        except (OSError, ValueError) as error:
            self.fail(error)
            return 0
        self.end += count
        return count


def _readers(sources: Iterable[Any], files: deque[_File]) -> Generator[blocks.Reader, None, None]:
    start = 0
    for source in sources:
        files.append(file := _File(source, start))
        if hasattr(source, "readinto"):
            yield file.read
        elif isinstance(source, TextIOBase):
            message = "a file to be scanned is open in text mode"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, 'open it with "rb", or pass its path.')
        else:
            try:
                file.opened = FileIO(file_name(source))
            except (OSError, ValueError) as error:
                file.fail(error)
            else:
                with file.opened:
                    yield file.read
        file.has_ended, start = True, file.end


def _parts(progress: Progress, files: deque[_File]) -> Iterator[Part]:
    """A block may hold many thousands of files, so one with no match must cost little."""
    (text, _, size, offset, _), matches, settled = progress
    stop, nothing = offset + size, structured(matches[:0].copy())
    starts, taken = np.append(matches[:, 1], stop), 0
    upcoming = int(starts[0])
    while files and files[0].start <= stop:
        file = files[0]
        start, end = file.start, file.end
        is_last = file.has_ended and end <= stop
        first, end = start if start > offset else offset, end if end < stop else stop
        own = nothing
        if upcoming < end:
            rows = matches[taken : (taken := int(starts.searchsorted(end)))]
            own, upcoming = structured(rows - (0, start, start)), int(starts[taken])
        known = end - start if end <= settled else max(settled - start, 0)
        place = first - start, end - first, text, first - offset
        yield Part(file.source, *place, own, known, is_last, file.error if is_last else None)
        if not is_last:
            return
        files.popleft()


def scan(stream: Stream, sources: Iterable[Any]) -> Iterator[Part]:
    """A source is a path, or a binary file that is open. One is read at a time."""
    files: deque[_File] = deque()
    with closing(_readers(sources, files)) as readers:
        for progress in stream.scan_readers(readers):
            yield from _parts(progress, files)
