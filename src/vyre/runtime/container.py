"""The envelope of a saved file: a header with a checksum, then parts that mean nothing here.

The header is the same in every version of every kind of file, so any release can tell a newer file
from a damaged one. docs/internals/file-formats.md gives the layout.
"""

from __future__ import annotations

import errno
import hashlib
import os
import stat
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from vyre.errors import ArgumentError, ArtifactError, Code, brief
from vyre.runtime import replacing

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

MAX_BYTES = 256 << 20
MAX_PARTS = 1 << 17

# As in PNG, a transfer that treats the file as text is sure to change these bytes.
_MAGIC = b"\x89VYRE\r\n\x1a\n"
_FIELDS = struct.Struct("<9s11sIQ")  # The magic, the kind, its version and the file's length.
_HEADER_BYTES = _FIELDS.size + hashlib.sha256().digest_size
_LENGTH = struct.Struct("<Q")

_OPENERS = {"program": "vy.load", "scanner": "vy.Scanner.load"}
_COPY_AGAIN = "copy it again, or save it again from its source."


class Format(NamedTuple):
    """A kind of file, and the version that this release writes. It reads the earlier ones too."""

    kind: str
    version: int


class Opened(NamedTuple):
    version: int
    parts: list[bytes]


def malformed(name: str, cause: str) -> ArtifactError:
    """For a file that is as it was written, and makes no sense."""
    fix = "save it again from its source; vyre did not write it like this."
    return ArtifactError(Code.INVALID_ARTIFACT, f"{name} is not valid: {cause}", fix)


def check_limit(what: str, size: int, limit: int, unit: str = "bytes") -> None:
    if size > limit:
        message = f"{what} is too large: it has {size:,} {unit}, and the limit is {limit:,}"
        fix = "check that it is the right file, or save less in each: fewer steps or targets."
        raise ArtifactError(Code.ARTIFACT_TOO_LARGE, message, fix)


def _checksum(fields: bytes, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(fields)
    digest.update(body)
    return digest.digest()


def pack(format: Format, parts: Sequence[bytes]) -> bytes:
    length = _HEADER_BYTES + sum(_LENGTH.size + len(part) for part in parts)
    check_limit(f"the {format.kind}", length, MAX_BYTES)
    check_limit(f"the {format.kind}", len(parts), MAX_PARTS, "parts")
    fields = _FIELDS.pack(_MAGIC, format.kind.encode(), format.version, length)
    body = b"".join(_LENGTH.pack(len(part)) + part for part in parts)
    return fields + _checksum(fields, body) + body


def unpack(format: Format, data: bytes, name: str) -> Opened:
    """`name` is what errors call the data."""
    _check_start(data, name)
    _, kind, version, length = _FIELDS.unpack_from(data)
    if len(data) < length:
        message = f"{name} is cut short: it has {len(data):,} of its {length:,} bytes"
        raise ArtifactError(Code.TRUNCATED_ARTIFACT, message, _COPY_AGAIN)
    if len(data) > length:
        message = f"{name} has been altered: it has {len(data):,} bytes, not {length:,}"
        raise ArtifactError(Code.ALTERED_ARTIFACT, message, _COPY_AGAIN)
    body = memoryview(data)[_HEADER_BYTES:]
    if data[_FIELDS.size : _HEADER_BYTES] != _checksum(data[: _FIELDS.size], body):
        message = f"{name} has been altered or corrupted: its checksum does not match"
        error = ArtifactError(Code.ALTERED_ARTIFACT, message, _COPY_AGAIN)
        if version > format.version:
            error.notes.append(f"It also claims a newer format version, {version}")
        raise error
    if (kind := kind.rstrip(b"\0").decode("latin-1")) != format.kind:
        message = f"{name} holds a saved {kind}, not a saved {format.kind}"
        fix = f"open it with {_OPENERS[kind]}." if kind in _OPENERS else "open it as what it is."
        raise ArtifactError(Code.NOT_AN_ARTIFACT, message, fix)
    if version > format.version:
        message = f"{name} has the format version {version}, which is newer than {format.version}"
        fix = "upgrade vyre, or save it again with this release."
        raise ArtifactError(Code.NEWER_ARTIFACT, message, fix)
    if version == 0:
        raise malformed(name, "there is no format version 0")
    return Opened(version, _split(body, name))


def _check_start(data: bytes, name: str) -> None:
    fix = "give a file that vyre saved."
    if not data:
        raise ArtifactError(Code.NOT_AN_ARTIFACT, f"{name} is empty", fix)
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        # The first byte may have become several, or none.
        if any(mark in data[:16] for mark in (b"\x89VYRE\n", b"VYRE\r", b"VYRE\n\x1a")):
            message = f"{name} has been altered: its line endings or encoding were converted"
            fix = "copy it as binary; for Git, put `*.vyre binary` in .gitattributes."
            raise ArtifactError(Code.ALTERED_ARTIFACT, message, fix)
        raise ArtifactError(Code.NOT_AN_ARTIFACT, f"{name} is not a vyre artifact", fix)
    if len(data) < _HEADER_BYTES:
        message = f"{name} is cut short: its header has {len(data)} of {_HEADER_BYTES} bytes"
        raise ArtifactError(Code.TRUNCATED_ARTIFACT, message, _COPY_AGAIN)


def _split(body: memoryview, name: str) -> list[bytes]:
    parts: list[bytes] = []
    while body:
        end = _LENGTH.size + int.from_bytes(body[: _LENGTH.size], "little")
        if end > len(body):
            raise malformed(name, f"part {len(parts)} runs past the end")
        if len(parts) == MAX_PARTS:
            raise malformed(name, f"it has more than {MAX_PARTS:,} parts")
        parts.append(bytes(body[_LENGTH.size : end]))
        body = body[end:]
    return parts


def file_name(path: FilePath) -> str:
    """A path as text. Anything else is refused with a message."""
    try:
        return os.fsdecode(path)
    except TypeError:
        message = f"{brief(path)} is not a file's name"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "pass a str or a Path.") from None


def _inaccessible(verb: str, name: str, error: Exception) -> ArtifactError:
    message = f"cannot {verb} {name!r}: {getattr(error, 'strerror', None) or error}"
    fix = "check the path, and your access to it."
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        fix = "make room on that disk, or save to another; any old file is as it was."
    return ArtifactError(Code.FILE_ACCESS, message, fix)


def _regular_size(name: str) -> int:
    """Opening a pipe would wait for its other end, and a device must not be replaced."""
    found = os.stat(name)
    if stat.S_ISDIR(found.st_mode):
        raise ValueError("it is a folder, not a file")
    if not stat.S_ISREG(found.st_mode):
        raise ValueError("it is a pipe, a socket or a device, not a regular file")
    return found.st_size


def read(name: str) -> bytes:
    try:
        check_limit(name, _regular_size(name), MAX_BYTES)
        with open(name, "rb") as file:
            _check_start(start := file.read(_HEADER_BYTES), name)
            # The file that is open may have replaced the one that was measured.
            check_limit(name, size := os.fstat(file.fileno()).st_size, MAX_BYTES)
            return start + file.read(size)
    except (OSError, ValueError) as error:
        raise _inaccessible("read", name, error) from None


def write(name: str, data: bytes) -> None:
    """Whatever happens, `name` holds either all of `data` or what it held before."""
    try:
        with suppress(FileNotFoundError):
            _regular_size(name)
        if not os.path.basename(name):
            raise ValueError("it does not end with a file's name")
        replacing.replace(os.path.realpath(name), data, is_kept=True)
    except (OSError, ValueError) as error:
        raise _inaccessible("write", name, error) from None
