"""The public face of the scanner."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

import vyre as vy
from vyre.errors import ArgumentError, Code, Error, InputError, brief
from vyre.library import FilePath, container, current_device, flag
from vyre.scanner import blocks, files, many, saving, schedule
from vyre.scanner.annotations import HostArray
from vyre.scanner.engine_cache import engine_for
from vyre.scanner.hosting import as_text
from vyre.scanner.jobs import Job, structured
from vyre.scanner.patterns import checked
from vyre.scanner.stream import Progress, Stream
from vyre.scanner.waiting import NO_MATCHES

if TYPE_CHECKING:
    from vyre.scanner.groups import Groups

_BYTE = np.dtype(np.uint8)


def _check_many(name: str, items: Any, *singles: type) -> None:
    """`singles` are more types that can be iterated over, but stand for one item."""
    singles += str, bytes, bytearray, os.PathLike
    if isinstance(items, singles) or not isinstance(items, Iterable):
        message = f"{name} must be a list or another iterable, not {type(items).__name__}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "put it in a list.")


class Scanner:
    """Finds many patterns at once: for each, its leftmost-first matches that do not overlap.

    A pattern is a regular expression in RE2's syntax or, with `literal`, plain text. A str matches
    UTF-8, and bytes match bytes. Matches are a structured array with the fields `pattern`, `start`
    and `end`, in order of start and then pattern. Threads may share a scanner.

    With `cache`, the disk cache keeps its tables for later processes, however few the patterns are.
    """

    def __init__(
        self,
        patterns: Iterable[str | bytes],
        literal: bool = False,
        ignore_case: bool = False,
        *,
        cache: bool = False,
    ) -> None:
        flags = flag("literal", literal), flag("ignore_case", ignore_case)
        self._saved = saving.Saved(checked(patterns), *flags)
        self._engine = engine_for(*self._saved, flag("cache", cache))
        self._jobs: dict[Any, Job] = {}

    def __repr__(self) -> str:
        count = len(self.patterns)
        return f"<vyre Scanner of {count:,} pattern{'s' * (count != 1)}>"

    @property
    def patterns(self) -> tuple[str | bytes, ...]:
        """As they were given. A match's `pattern` is an index into them."""
        return tuple(self._saved.patterns)

    def scan(self, data: Any) -> HostArray:
        """The matches in bytes, another buffer, or a host or resident array of u8."""
        text: Any
        if type(data) is bytes:
            text, device = np.frombuffer(data, _BYTE), current_device()
        elif type(text := as_text("data", data)) is vy.Array:
            device = text.device
        else:
            device = current_device()
        job = self._jobs.get(device) or self.job(device)
        if 0 < len(text) <= job.longest:
            if type(data) is not bytes and type(text) is not vy.Array:
                text = np.ascontiguousarray(text)
            if (matches := job._scan_alone(text)) is not None:
                return matches
        return _all_matches(Stream(job).scan_whole(text))

    def job(self, device: Any = None) -> Job:
        """The scanner as one program, with its tables on a device: by default the current one."""
        device = current_device() if device is None else vy.device(device)
        if device not in self._jobs:
            self._jobs[device] = Job(self._engine, device, schedule.choose(device.capabilities))
        return self._jobs[device]

    def scan_many(self, texts: Iterable[Any]) -> HostArray:
        """The matches in each of many buffers, or in each row of an Arrow column of strings.

        A match has one more field, `text`, and its offsets count from the start of that text.
        A null has no matches.
        """
        _check_many("texts", texts, memoryview)
        return many.scan(new_stream(self), many.batches(texts))

    @cached_property
    def group_counts(self) -> tuple[int, ...]:
        """How many capture groups each pattern has."""
        return tuple(self._engine.groups.get(k, 0) for k in range(len(self.patterns)))

    def groups(self, data: Any, matches: HostArray) -> HostArray:
        """The spans of the capture groups of some matches, from `scan(data)` or `scan_many(data)`.

        The result has the shape (matches, groups + 1, 2), for the pattern with the most groups.
        Group 0 is the whole match, and a group that took no part has the span (-1, -1).
        """
        if "text" in (getattr(getattr(matches, "dtype", None), "names", None) or ()):
            _check_many("data", data, memoryview)
            return self._groups.in_batches(many.batches(data), matches)
        return self._groups.in_text(as_text("data", data), matches)

    @cached_property
    def _groups(self) -> Groups:
        from vyre.scanner.groups import Groups

        return Groups(self._saved.patterns, self._saved.ignore_case, self._engine.groups)

    def scan_chunks(self, chunks: Iterable[Any]) -> HostArray:
        """The matches in the chunks, as if they were joined. It holds only a few blocks of text."""
        _check_many("chunks", chunks)
        return _all_matches(new_stream(self).scan_readers([blocks.chunk_reader(chunks)]))

    def scan_files(
        self, paths: Iterable[Any], on_error: Callable[[Any, InputError], object] | None = None
    ) -> Iterator[tuple[Any, HostArray]]:
        """Each path with its file's matches, in the order given. Binary files may stand for paths.

        A file that cannot be read is left out, and is passed to `on_error(path, error)`. Without
        that function, the first such error is raised after all the other files' results.
        """
        _check_many("paths", paths, io.IOBase)
        if not (on_error is None or callable(on_error)):
            message = f"on_error must be a function, not {brief(on_error)}"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "pass one of a path and an error.")
        return _by_file(files.scan(new_stream(self), paths), on_error)

    def save(self, path: FilePath) -> None:
        """Write a file that `Scanner.load` opens. A failure leaves the old file as it was."""
        container.write(container.file_name(path), saving.to_bytes(self._saved))

    @staticmethod
    def load(path: FilePath) -> Scanner:
        """Open a file that `save` wrote. It holds no code, so a stranger's file is safe."""
        name = container.file_name(path)
        return from_bytes(container.read(name), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (saving.to_bytes(self._saved), "the pickled scanner")


def new_stream(scanner: Scanner) -> Stream:
    return Stream(scanner.job())


def from_bytes(data: bytes, name: str) -> Scanner:
    saved = saving.from_bytes(data, name)
    try:
        return Scanner(*saved)
    except Error as error:
        raise container.malformed(name, error.message) from None


def _all_matches(steps: Iterable[Progress]) -> HostArray:
    found = [progress.matches for progress in steps]
    return structured(found[0] if len(found) == 1 else np.concatenate([NO_MATCHES, *found]))


def _by_file(
    parts: Iterator[files.Part], on_error: Callable[[Any, InputError], object] | None
) -> Iterator[tuple[Any, HostArray]]:
    found: list[HostArray] = []
    errors: list[InputError] = []
    for part in parts:
        found.append(part.matches)
        if not part.is_last:
            continue
        if part.error is None:
            yield part.source, found[0] if len(found) == 1 else np.concatenate(found)
        elif on_error:
            on_error(part.source, part.error)
        else:
            errors.append(part.error)
        found = []
    if errors:
        if len(errors) > 1:
            errors[0].notes.append(f"{len(errors):,} files in all could not be read")
        raise errors[0]
