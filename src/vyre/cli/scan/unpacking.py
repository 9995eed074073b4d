"""Read a compressed file as its contents, up to a limit on how far it expands.

The libraries' own file classes pass over a damaged stream that follows a sound one, and put no
limit on xz's memory, so this drives their decompressors itself.
"""

from __future__ import annotations

import bz2
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from vyre.errors import Code, InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ALWAYS_ALLOWED = 64 << 20
_MAX_XZ_MEMORY = 256 << 20
_PORTION, _INPUT = 1 << 20, 1 << 16
_HEAD = 10  # Enough to tell the formats apart.


class _Gzip:
    """zlib's decompressor, with the interface of the others."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, data: bytes, most: int) -> bytes:
        text = self._zlib.decompress(self._zlib.unconsumed_tail + data, most)
        self.needs_input = len(text) < most
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        return text


_BZIP2 = [b"BZh%d%s" % (n, block) for n in range(1, 10) for block in (b"1AY&SY", b"\x17rE8P\x90")]
_FORMATS: list[tuple[str, tuple[bytes, ...], Callable[[], Any] | None]] = [
    ("gzip", (b"\x1f\x8b\x08",), _Gzip),
    ("bzip2", tuple(_BZIP2), bz2.BZ2Decompressor),
    ("xz", (b"\xfd7zXZ\0",), partial(lzma.LZMADecompressor, memlimit=_MAX_XZ_MEMORY)),
    ("LZMA", (b"]\0\0\x80\0",), partial(lzma.LZMADecompressor, memlimit=_MAX_XZ_MEMORY)),
    ("Zstandard", (b"(\xb5/\xfd", b"P*M\x18"), zstd.ZstdDecompressor),
    ("LZ4", (b'\x04"M\x18',), None),
    ("compress", (b"\x1f\x9d\x90",), None),
]
_BEGINNINGS = [magic for _, magics, _ in _FORMATS for magic in magics]


def _streams(new: Callable[[], Any], data: bytes, read: Callable[[], bytes]) -> Iterator[bytes]:
    """Files that were joined are one file. Zeros may pad each."""
    while data:
        if data := data.lstrip(b"\0"):
            decompressor = new()
            while not decompressor.eof:
                if decompressor.needs_input and not (data := data or read()):
                    raise EOFError("it is cut short")
                text, data = decompressor.decompress(data, _PORTION), b""
                if text:
                    yield text
            data = decompressor.unused_data
        data = data or read()


def contents(name: str, read: Callable[[int], bytes], size: int, ratio: int) -> Iterator[bytes]:
    """In portions, none of them empty. A file that is not compressed is its own contents.

    A pipe has no `size`, and is judged by as much of it as has been read.
    """
    taken = given = 0

    def more() -> bytes:
        nonlocal taken
        taken += len(data := read(_INPUT))
        return data

    head = more()
    while 0 < len(head) < _HEAD and any(m.startswith(head) for m in _BEGINNINGS):
        if not (rest := more()):
            break
        head += rest
    kind, new = next(
        ((k, new) for k, magics, new in _FORMATS if head.startswith(magics)), ("", None)
    )
    if not kind:
        yield from [head] if head else []
        yield from iter(partial(read, _PORTION), b"") if head else []
        return
    if new is None:
        message = f"cannot unpack {name!r}: -z does not read the {kind} format"
        raise InputError(Code.DAMAGED_ARCHIVE, message, "unpack it into a pipe to vyre scan.")
    try:
        for text in _streams(new, head, more):
            given += len(text)
            if given > max(_ALWAYS_ALLOWED, ratio * max(size, taken)):
                message = f"{name!r} expands to more than {ratio:,} times its size"
                raise InputError(Code.SCAN_LIMIT, message, "pass a larger --max-expansion.")
            yield text
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        message = f"cannot unpack the {kind} file {name!r}: {error}"
        raise InputError(Code.DAMAGED_ARCHIVE, message, "get a sound copy of it.") from None
