"""Take values out of a stranger's JSON, and say where it is wrong."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")

_JSON_NAMES = {dict: "an object", list: "a list", str: "text", int: "an integer", bool: "a bool"}
_JSON_NAMES[type(None)] = "null"


class Invalid(Exception):
    """Says what is wrong, as a clause."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Invalid(otherwise)


def entry(table: Sequence[T], number: Any, what: str) -> T:
    """Unlike indexing, refuses a negative number."""
    need(type(number) is int and 0 <= number < len(table), f"it names {what} that does not exist")
    found: T = table[number]
    return found


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(f"in {place}, {error}") from None


def typed(value: Any, kind: type[T], what: str) -> T:
    need(type(value) is kind, f"{what} is not {_JSON_NAMES[kind]}")
    found: T = value
    return found


def each(values: Any, kind: type[T], what: str) -> tuple[T, ...]:
    item = f"an item of {what}"
    return tuple([typed(value, kind, item) for value in typed(values, list, what)])


class Record:
    """A JSON object. A field that is missing reads as null."""

    def __init__(self, value: Any, what: str) -> None:
        self.fields: dict[str, Any] = typed(value, dict, what)

    def get(self, name: str, kind: type[T]) -> T:
        return typed(self.fields.get(name), kind, f'"{name}"')

    def has(self, name: str) -> bool:
        return self.fields.get(name) is not None

    def each(self, name: str, kind: type[T]) -> tuple[T, ...]:
        return each(self.fields.get(name), kind, f'"{name}"')

    def record(self, name: str) -> Record:
        return Record(self.fields.get(name), f'"{name}"')

    def records(self, name: str) -> list[Record]:
        return [Record(value, name) for value in self.each(name, dict)]

    def one_of(self, name: str, known: Mapping[str, T]) -> T:
        text = self.get(name, str)
        need(text in known, f'"{name}" has the unknown value {text[:40]!r}')
        return known[text]
