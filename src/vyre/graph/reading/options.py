"""What a caller can say about a file, where the file leaves doubt, and errors that ask for it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from vyre.errors import ArgumentError, Code, InputError, Location, brief

MAX_COLUMNS = 1000
_COLUMNS = "the source, target and any weight, by name or counting from 0"
CHOOSE = f"choose {_COLUMNS}, as in columns=(0, 1)"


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
        for name, is_valid, wanted in (
            ("directed", self.directed in (None, True, False), "True or False"),
            ("header", self.header in (None, True, False), "True or False"),
            ("skip", _is_count(self.skip), "a number of lines, such as 1"),
            ("separator", self.separator in (None, *" \t,;|:"), "a space, a tab or one of , ; | :"),
            ("decimal", self.decimal in (None, ".", ","), "'.' or ','"),
            ("comments", isinstance(self.comments, str | None), "characters such as '#', or ''"),
            ("columns", self.columns is None or _are_columns(self.columns), _COLUMNS),
        ):
            if not is_valid:
                problem = f"{name} cannot be {brief(getattr(self, name))}"
                raise ArgumentError(Code.ARGUMENT_TYPE, problem, f"give {wanted}.")


def _are_columns(value: object) -> bool:
    return (
        isinstance(value, tuple | list)
        and len(set(map(str, value))) == len(value) in (2, 3)
        and all(isinstance(c, str) or (_is_count(c) and c < MAX_COLUMNS) for c in value)
    )


def _is_count(value: object) -> bool:
    return isinstance(value, Integral) and int(value) >= 0


def error(place: Location | None, problem: str, fix: str, code: Code = Code.BAD_ROW) -> InputError:
    """An option in the `fix`, such as `skip=1`, gains the command's spelling after it."""

    def spelled(option: re.Match[str]) -> str:
        name, value = option[1], re.sub("[() ]", "", option[2])
        flag = {"True": name, "False": "undirected" if name == "directed" else f"no-{name}"}
        return f"{option[0]} (--{flag.get(value, f'{name} {value}')})"

    fix = re.sub(rf"\b({'|'.join(Options.__annotations__)})=(\w+|\(.*?\)|'.?')", spelled, fix)
    return InputError(code, problem, fix, place)
