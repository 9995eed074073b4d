"""A file to scan, and how its bytes become its text."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Any, NamedTuple

from vyre.cli.scan import marks
from vyre.errors import InputError

OPENING = os.O_RDONLY | os.O_NOCTTY
_COPY_IN_MEMORY = 64 << 20
_BINARY_HEAD = 64 << 10


class Reading(NamedTuple):
    is_raw: bool = False  # Whether a byte-order mark is just more bytes.
    skips_binary: bool = False
    expansion: int | None = None  # How far a compressed file may grow. With None, it stays packed.


RAW = Reading(is_raw=True)


@dataclass(eq=False, slots=True)
class Source:
    """It reads as a binary file does, but is open only from its first read to its last."""

    name: str
    path: bytes | None  # None stands for standard input.
    reading: Reading = RAW
    is_live: bool = False  # A pipe or a device, which may pause for any time.
    error: InputError | None = None  # Why it is not to be read at all.
    start: int = 0
    is_wanted: bool = True  # Once this is false, the file seems to end.
    is_binary: bool = field(default=False, init=False)  # If so, it seems to be empty.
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
            self._descriptor = os.open(self.path, OPENING | waiting)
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
        except InputError as error:
            self.error = error.with_traceback(None)
        finally:
            if not count:
                self.close()
        return count

    def _read(self, target: memoryview) -> int:
        if self._recoder is not None:
            return self._recoder.readinto(target)
        descriptor = self.fileno()
        if self._has_begun:
            return os.readv(descriptor, [target])
        self._has_begun, head = True, b""
        is_raw, skips_binary, expansion = self.reading
        if expansion is None and not skips_binary:
            count = os.readv(descriptor, [target])
            if is_raw or not (count and marks.may_begin(target[:count])):
                return count
            head = bytes(target[:count])
        self._recoder = marks.Recoder(head, self._reader(descriptor), self._keep, is_raw)
        self._wide_mark = self._recoder.wide_mark
        self.is_binary = skips_binary and self._recoder.has_nul(_BINARY_HEAD)
        return 0 if self.is_binary else self._recoder.readinto(target)

    def _reader(self, descriptor: int) -> Callable[[int], bytes]:
        read = partial(os.read, descriptor)
        if self.reading.expansion is None:
            return read
        from vyre.cli.scan.unpacking import contents

        portions = contents(self.name, read, os.fstat(descriptor).st_size, self.reading.expansion)
        return lambda _: next(portions, b"")

    def _keep(self, undecoded: bytes) -> None:
        """What cannot be opened again is copied, for as long as it may need a second reading."""
        is_fleeting = self.is_live or self.path is None or self.reading.expansion is not None
        if is_fleeting and not self.has_matched:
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
