"""Text that begins with a byte-order mark is scanned as UTF-8, without the mark."""

from __future__ import annotations

import codecs
from collections.abc import Callable

from vyre.errors import Code, InputError

# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_BEGINNINGS = frozenset(mark[:length] for mark in _MARKS for length in (1, 2))
LONGEST = max(map(len, _MARKS))
_PORTION = 1 << 20


def may_begin(head: memoryview) -> bool:
    return head[:2].tobytes() in _BEGINNINGS


def split(data: bytes) -> tuple[str | None, bytes]:
    """The encoding that the data's mark names, if it has one, and what follows the mark."""
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding, data[len(mark) :]
    return None, data


def not_text(name: str, reason: str) -> InputError:
    message = f"{name!r} has the byte-order mark of UTF-16 or UTF-32, but {reason}"
    return InputError(Code.UNREADABLE_TEXT, message, "pass --raw to scan its bytes.")


class Recoder:
    """It reads on from the `head` of a file. `read` gives up to so many more of its bytes.

    `keep` is given all the bytes that are decoded.
    """

    def __init__(
        self, head: bytes, read: Callable[[int], bytes], keep: Callable[[bytes], None], is_raw: bool
    ) -> None:
        self._read, self._keep, self._has_ended = read, keep, False
        # A pipe may deliver a mark in parts.
        while not self._has_ended and any(m.startswith(head) and m != head for m in _MARKS):
            head += self._more()
        encoding, rest = (None, head) if is_raw else split(head)
        self._decoder = None  # UTF-8 needs none, and so keeps its stray bytes.
        self.wide_mark = 0  # The length of the mark, if it is that of UTF-16 or UTF-32.
        if encoding not in (None, "utf-8"):
            self._decoder = codecs.getincrementaldecoder(str(encoding))()
            self.wide_mark = len(head) - len(rest)
        self._ready = self._recoded(rest)

    @property
    def is_ready(self) -> bool:
        """Whether the next read has its answer without the file."""
        return bool(self._ready) or self._has_ended

    def has_nul(self, count: int) -> bool:
        """Whether the text that has come so far has one among its first `count` bytes."""
        return 0 in self._ready[:count].tobytes()

    def readinto(self, target: memoryview) -> int:
        while not self.is_ready:
            self._ready = self._recoded(self._more())
        count = min(len(self._ready), len(target))
        target[:count], self._ready = self._ready[:count], self._ready[count:]
        return count

    def _more(self) -> bytes:
        data = self._read(_PORTION)
        self._has_ended = not data
        return data

    def _recoded(self, data: bytes) -> memoryview:
        if self._decoder:
            self._keep(data)
            data = self._decoder.decode(data, self._has_ended).encode()
        return memoryview(data)
