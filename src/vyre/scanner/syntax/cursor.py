"""A place in the text of a pattern, and the errors that point at one."""

from __future__ import annotations

from vyre.errors import Code, InputError, brief, printable
from vyre.scanner.syntax.dialects import Dialect

_SHOWN = 30  # The characters on each side of a mistake that its message shows.


class Cursor:
    def __init__(self, pattern: str | bytes, number: int, dialect: Dialect) -> None:
        self.pattern = pattern
        self.number = number
        self.dialect = dialect
        self.text = pattern if isinstance(pattern, str) else pattern.decode("latin-1")
        self.at = 0
        self.last_posix_end = self.text.rfind(":]")

    def peek(self, ahead: int = 0) -> str:
        """A character, or the empty string past the end."""
        return self.text[self.at + ahead : self.at + ahead + 1]

    def next(self) -> str:
        character = self.peek()
        self.at += len(character)
        return character

    def take(self, *expected: str) -> bool:
        """Step over the first of these that comes next, if one does."""
        for text in expected:
            if self.text.startswith(text, self.at):
                self.at += len(text)
                return True
        return False

    def take_run(self, allowed: str, most: int) -> str:
        """Step over up to `most` characters, while they are among `allowed`."""
        ahead = self.text[self.at : self.at + most]
        run = ahead[: len(ahead) - len(ahead.lstrip(allowed))]
        self.at += len(run)
        return run

    def take_until(self, stops: frozenset[str]) -> str:
        text, start, end = self.text, self.at, self.at
        while end < len(text) and text[end] not in stops:
            end += 1
        self.at = end
        return text[start:end]

    def since(self, start: int) -> str:
        """The text from `start` to here, short enough for a message."""
        text = self.text[start : self.at]
        return self._shown(text if len(text) <= _SHOWN else text[:_SHOWN] + "...")

    def error(self, code: Code, start: int, problem: str, fix: str) -> InputError:
        """An error about the text from `start` to here."""
        message = f"pattern {self.number}, {brief(self.pattern)}, at position {start}: {problem}"
        error = PatternError(code, message, fix)
        error.pattern, error.position, error.problem = self.number, start, problem
        end = min(max(self.at, start + 1), start + _SHOWN)
        before = self._shown(self.text[max(start - _SHOWN, 0) : start])
        marked = self._shown(self.text[start:end])
        error.notes = [
            f"    {before}{marked}{self._shown(self.text[end : end + _SHOWN])}",
            f"    {' ' * len(before)}{'^' * max(len(marked), 1)}",
        ]
        return error

    def refuse_ambiguous(self, start: int, other: str, fix: str) -> None:
        """For syntax that RE2 reads as plain text, and whose `other` meaning the user may want."""
        if self.dialect is not Dialect.RE2:
            problem = f"{self.since(start)} is plain text to RE2, but {other}"
            raise self.error(Code.AMBIGUOUS_PATTERN, start, problem, fix)

    def _shown(self, text: str) -> str:
        is_str = isinstance(self.pattern, str)
        return printable(text if is_str else text.encode("ascii", "backslashreplace").decode())


class PatternError(InputError):
    """`pattern` is the pattern's number, and `position` counts its characters from 0."""

    pattern: int
    position: int
    problem: str
