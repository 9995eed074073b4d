"""What there is to scan: the paths that were named, and the regular files in their folders."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from vyre.cli.scan.sources import Reading, Source
from vyre.errors import Code, InputError
from vyre.scanner.files import unreadable

if TYPE_CHECKING:
    from vyre.cli.scan.selection import Selection

STANDARD_INPUT = "(standard input)"
_CODEC = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()  # os.fsdecode is slower.
Filter = Callable[[list[str]], list[bool]]  # Whether to leave out each of a folder's entries.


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
        return sorted(entries, key=attrgetter("name"))


class _Walk:
    def __init__(
        self, reading: Reading, selection: Selection | None, filter: Filter | None
    ) -> None:
        self._leaves_out = filter
        self._reading, self._selection, self._output = reading, selection, _output_file()

    def _enter(self, folder: bytes, name: str, outer: Any, stack: list[Any]) -> list[Source]:
        """Put a folder's entries on the stack, and return its errors."""
        try:
            entries = _listing(folder)
        except OSError as error:
            return [_refused(name, error)]
        if self._leaves_out:
            are_out = self._leaves_out([os.fsdecode(entry.path) for entry in entries])
            entries = [entry for entry, is_out in zip(entries, are_out, strict=True) if not is_out]
        selection = self._selection
        ignored, errors = selection.entering(os.fsdecode(folder), outer) if selection else ((), [])
        stack.append((iter(entries), ignored))
        return [_refused(str(error.filename), error) for error in errors]

    def below(self, root: str, hidden: int = 0) -> Iterator[Source]:
        """Depth first, by the bytes of the names. Names leave out `hidden` leading characters."""
        reading, selection, output = self._reading, self._selection, self._output
        stack: list[Any] = []
        yield from self._enter(os.fsencode(root), root, None, stack)
        while stack:
            entries, ignored = stack[-1]
            for entry in entries:
                path = entry.path.decode(*_CODEC)
                try:
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if selection and not selection.keeps(path, is_folder, ignored):
                        continue
                    if is_folder:
                        yield from self._enter(entry.path, path[hidden:], ignored, stack)
                        break
                    if entry.is_file(follow_symlinks=False) and not (
                        output
                        and entry.inode() == output.st_ino
                        and os.path.samestat(entry.stat(), output)
                    ):
                        yield Source(path[hidden:], entry.path, reading)
                except OSError as error:
                    yield _refused(path[hidden:], error)
            else:
                stack.pop()

    def named(self, path: str) -> Iterable[Source]:
        name, encoded = (STANDARD_INPUT, None) if path == "-" else (path, os.fsencode(path))
        try:
            status = os.stat(0 if encoded is None else encoded)
        except OSError as error:
            return [_refused(name, error)]
        is_folder = stat.S_ISDIR(status.st_mode)
        if encoded and self._selection and not self._selection.keeps_named(path, is_folder):
            return []
        if self._output and os.path.samestat(status, self._output):
            message, fix = f"{name!r} is also the output", "write the output to another file."
            return [Source(name, None, error=InputError(Code.INPUT_IS_OUTPUT, message, fix))]
        if is_folder and encoded:
            return self.below(path)
        return [Source(name, encoded, self._reading, is_live=not stat.S_ISREG(status.st_mode))]


def find(
    paths: Iterable[str | None],
    reading: Reading,
    selection: Selection | None,
    filter: Filter | None = None,
) -> Iterator[Source]:
    """In the order of the output. None stands for the current folder."""
    walk = _Walk(reading, selection, filter)
    for path in paths:
        yield from walk.below(".", len("./")) if path is None else walk.named(path)
