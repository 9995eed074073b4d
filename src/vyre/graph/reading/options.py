"""What a caller can say about a file, where the file itself leaves doubt."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import NoReturn

from vyre.errors import ArgumentError, Code, brief

MAX_COLUMNS = 1000
_SEPARATORS = " \t,;|:"


@dataclass(frozen=True)
class Options:
    """The arguments of `read`. `None` leaves the choice to the file."""

    directed: bool | None = None
    header: bool | None = None
    skip: int = 0
    separator: str | None = None
    columns: Sequence[int | str] | None = None
    decimal: str | None = None
    comments: str | None = None

    def __post_init__(self) -> None:
        for name in "directed", "header":
            if getattr(self, name) not in (None, True, False):
                self._refuse(name, "True or False")
        if not _is_count(self.skip):
            self._refuse("skip", "a number of lines, such as 1")
        if self.separator not in (None, *_SEPARATORS):
            self._refuse("separator", "a space, a tab, or one of , ; | :")
        if self.decimal not in (None, ".", ","):
            self._refuse("decimal", "'.' or ','")
        if not isinstance(self.comments, str | None):
            self._refuse("comments", "the characters that start a comment, such as '#', or ''")
        if self.columns is not None and not (
            isinstance(self.columns, tuple | list)
            and len(set(map(str, self.columns))) == len(self.columns) in (2, 3)
            and all(isinstance(c, str) or (_is_count(c) and c < MAX_COLUMNS) for c in self.columns)
        ):
            self._refuse("columns", "the source, target and any weight, by name or counting from 0")

    def _refuse(self, name: str, wanted: str) -> NoReturn:
        problem = f"{name} cannot be {brief(getattr(self, name))}"
        raise ArgumentError(Code.ARGUMENT_TYPE, problem, f"give {wanted}.")


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def option(name: str, value: bool | int | str | tuple[int, ...]) -> str:
    """An option for a message, spelled both for `read` and for the command."""
    if isinstance(value, bool):
        flag = f"--{name}" if value else f"--no-{name}"
    elif isinstance(value, tuple):
        flag = f"--{name} {','.join(map(str, value))}"
    else:
        flag = f"--{name} {value!r}"
    return f"{name}={value!r} ({flag})"


CHOOSE = "choose the source, target and any weight, by name or counting from 0, as in " + option(
    "columns", (0, 1)
)
