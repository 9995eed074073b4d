"""Check the patterns that a user gives, and tell the literals from the regular expressions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from vyre.errors import ArgumentError, Code, InputError, brief
from vyre.scanner.filter.literals import Literal
from vyre.scanner.syntax import literal_tree, plain_literal
from vyre.scanner.syntax.dialects import Dialect
from vyre.scanner.syntax.parser import MAX_LENGTH, parse_and_count
from vyre.scanner.tree import Node

MAX_PATTERNS = 4_000_000
MAX_TOTAL_LENGTH = 50_000_000
MAX_TOTAL_SIZE = 10_000_000


@dataclass(frozen=True)
class Written:
    """Patterns as they were given, with the dialect that they are written in."""

    texts: tuple[str | bytes, ...]
    dialect: Dialect

    def __iter__(self) -> Iterator[str | bytes]:
        return iter(self.texts)


class Patterns(NamedTuple):
    literals: list[Literal]
    trees: dict[int, Node]  # By number.
    groups: dict[int, int]  # How many each pattern has, if any.


def _check_limit(what: str, size: int, limit: int) -> None:
    if size > limit:
        message = f"the set has more than {limit:,} {what}"
        raise InputError(Code.PATTERN_SET_LIMIT, message, "share it among several scanners.")


def checked(patterns: Any) -> Written:
    if isinstance(patterns, str | bytes | bytearray) or not isinstance(patterns, Iterable):
        message = f"patterns must be a list, not {brief(patterns)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "put it in a list: Scanner([pattern]).")
    listed = tuple(islice(patterns, MAX_PATTERNS + 1))
    _check_limit("patterns", len(listed), MAX_PATTERNS)
    for number, pattern in enumerate(listed):
        if not isinstance(pattern, str | bytes):
            message = f"pattern {number} must be str or bytes, not {brief(pattern)}"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "pass the pattern's text.")
    _check_limit("characters", sum(map(len, listed)), MAX_TOTAL_LENGTH)
    return Written(listed, patterns.dialect if isinstance(patterns, Written) else Dialect.STRICT)


def _is_sound(text: str | bytes) -> bool:
    """Whether the parser would accept it as a literal."""
    if not 0 < len(text) <= MAX_LENGTH:
        return False
    return (
        text.isascii()
        or isinstance(text, bytes)
        or not any("\ud800" <= c <= "\udfff" for c in text)
    )


def literal_in(pattern: str | bytes) -> tuple[str | bytes | None, bool]:
    """The plain text that an expression stands for, if any, and whether it begins with (?i)."""
    has_flag = pattern[:4] == ("(?i)" if isinstance(pattern, str) else b"(?i)")
    return plain_literal(pattern[4:] if has_flag else pattern), has_flag


def classify(patterns: Written, are_literal: bool, ignore_case: bool) -> Patterns:
    found, states = Patterns([], {}, {}), 0
    for number, pattern in enumerate(patterns):
        text, has_flag = (pattern, False) if are_literal else literal_in(pattern)
        if text is not None and _is_sound(pattern):
            found.literals.append(Literal(number, text, ignore_case or has_flag))
        elif are_literal:
            literal_tree(pattern, number, ignore_case)  # It says what is wrong.
        else:
            tree, groups = parse_and_count(pattern, number, ignore_case, patterns.dialect)
            if groups:
                found.groups[number] = groups
            found.trees[number], states = tree, states + tree.size
            _check_limit(f"states by pattern {number}", states, MAX_TOTAL_SIZE)
    return found
