"""What there is to scan: the paths that were named, and the regular files in their folders."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from tempfile import SpooledTemporaryFile
from typing import Any

from vyre.cli.scan import marks
from vyre.errors import Code, InputError
from vyre.scanner.files import unreadable

STANDARD_INPUT = "(standard input)"
_COPY_IN_MEMORY = 64 << 20


@dataclass(eq=False, slots=True)
class Source:
    """It reads as a binary file does, but is open only from its first read to its last."""

    name: str
    path: bytes | None  # None stands for standard input.
    is_live: bool = False  # A pipe or a device, which may pause for any time.
    error: InputError | None = None  # Why it is not to be read at all.
    start: int = 0
    is_wanted: bool = True  # Once this is false, the file seems to end.
    is_raw: bool = False  # Whether a byte-order mark is just more bytes.
    has_matched: bool = field(default=False, init=False)
    _wide_mark: int = field(default=0, init=False)  # See `Recoder`.
    _copy: SpooledTemporaryFile[bytes] | None = field(default=None, init=False)
    _descriptor: int | None = field(default=None, init=False)
    _has_begun: bool = field(default=False, init=False)
    _recoder: marks.Recoder | None = field(default=None, init=False)

    @property
    def is_ready(self) -> bool:
        """Whether a read would return at once, even though the file has nothing new."""
        return self._recoder is not None and self._recoder.is_ready

    def fileno(self) -> int:
        if self._descriptor is None and self.path is None:
            self._descriptor = os.dup(0)
        elif self._descriptor is None and self.path is not None:
            # What looks like a regular file can still block, as some in /proc do.
            waiting = 0 if self.is_live else os.O_NONBLOCK
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NOCTTY | waiting)
            if self.start:
                os.lseek(self._descriptor, self.start, os.SEEK_SET)
        assert self._descriptor is not None
        return self._descriptor

    def readinto(self, target: Any) -> int:
        count = 0
        try:
            if self.is_wanted and not self.error:
                count = self._read(target)
        except UnicodeDecodeError as error:
            self.error = marks.not_text(self.name, f"is not such text ({error.reason})")
        finally:
            if not count:
                self.close()
        return count

    def _read(self, target: memoryview) -> int:
        if self._recoder is None:
            count = os.readv(descriptor := self.fileno(), [target])
            is_head, self._has_begun = not (self._has_begun or self.start or self.is_raw), True
            if not (is_head and count and marks.may_begin(target[:count])):
                return count
            read = partial(os.read, descriptor)
            self._recoder = marks.Recoder(bytes(target[:count]), read, self._keep)
            self._wide_mark = self._recoder.wide_mark
        return self._recoder.readinto(target)

    def _keep(self, undecoded: bytes) -> None:
        """What cannot be opened again is copied, for as long as it may need a second reading."""
        if (self.is_live or self.path is None) and not self.has_matched:
            self._copy = self._copy or SpooledTemporaryFile(_COPY_IN_MEMORY)
            self._copy.write(undecoded)

    def undecoded(self) -> Source | SpooledTemporaryFile[bytes] | None:
        """The bytes after the mark of UTF-16 or UTF-32, if it had one, for the caller to close."""
        if copy := self._copy:
            self._copy = None
            copy.seek(0)
            return copy
        return Source(self.name, self.path, start=self._wide_mark) if self._wide_mark else None

    def close(self) -> None:
        self._recoder, self._has_begun = None, False
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    __del__ = close


def _refused(name: str, error: OSError) -> Source:
    return Source(name, None, error=unreadable(name, error))


def _output_file() -> os.stat_result | None:
    """Scanning it would find the same matches again, until the disk was full."""
    try:
        status = os.fstat(1)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _listing(folder: bytes) -> list[os.DirEntry[bytes]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=attrgetter("name"), reverse=True)


def _walk(folder: bytes, hidden: int, output: os.stat_result | None) -> Iterator[Source]:
    """Depth first, by the bytes of the names. Names leave out the `hidden` bytes at their start."""
    try:
        pending = _listing(folder)
    except OSError as error:
        yield _refused(os.fsdecode(folder), error)
        return
    codec = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
    while pending:
        entry = pending.pop()
        name = entry.path[hidden:].decode(*codec)
        try:
            if entry.is_dir(follow_symlinks=False):
                pending += _listing(entry.path)
            elif entry.is_file(follow_symlinks=False) and not (
                output and entry.inode() == output.st_ino and os.path.samestat(entry.stat(), output)
            ):
                yield Source(name, entry.path)
        except OSError as error:
            yield _refused(name, error)


def _named(path: str, output: os.stat_result | None) -> Iterable[Source]:
    name, encoded = (STANDARD_INPUT, None) if path == "-" else (path, os.fsencode(path))
    try:
        status = os.stat(0 if encoded is None else encoded)
    except OSError as error:
        return [_refused(name, error)]
    if output and os.path.samestat(status, output):
        message, fix = f"{name!r} is also the output", "write the output to another file."
        return [Source(name, None, error=InputError(Code.INPUT_IS_OUTPUT, message, fix))]
    if stat.S_ISDIR(status.st_mode) and encoded:
        return _walk(encoded, 0, output)
    return [Source(name, encoded, is_live=not stat.S_ISREG(status.st_mode))]


def find(paths: Iterable[str | None], is_raw: bool = False) -> Iterator[Source]:
    """In the order of the output. None stands for the current folder."""
    output = _output_file()
    for path in paths:
        for source in _walk(b".", len("./"), output) if path is None else _named(path, output):
            source.is_raw = is_raw
            yield source
