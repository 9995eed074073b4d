"""Check the patterns that a user gives, and tell the literals from the regular expressions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

from vyre.errors import ArgumentError, Code, InputError, brief
from vyre.scanner.filter.literals import Literal, is_repetitive
from vyre.scanner.filter.overlaps import LONGEST_ALTERNATIVE
from vyre.scanner.syntax import literal_tree, plain_literal, unicode
from vyre.scanner.syntax.dialects import Dialect
from vyre.scanner.syntax.parser import MAX_LENGTH, parse_and_count
from vyre.scanner.tree import Node

MAX_PATTERNS = 4_000_000
MAX_TOTAL_LENGTH = 50_000_000
MAX_TOTAL_SIZE = 10_000_000
_FEW_CHARACTERS = 512  # Of literals that are quicker as expressions than in a folded text.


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
    total: int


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


def _needs_folding(literal: Literal) -> bool:
    """Whether it has a case beyond ASCII."""
    if not (literal.ignores_case and isinstance(literal.text, str)):
        return False
    cases = (unicode.fold(((code, code),), True) for code in map(ord, set(literal.text)))
    return any(each[-1][1] >= 0x80 and each[0][0] != each[-1][1] for each in cases)


def _alternatives(pattern: Any, number: int, ignore_case: bool) -> list[Literal]:
    """The literals of a choice in which at most one can match at a place, or else none."""
    texts = [
        plain_literal(part) for part in pattern.split("|" if isinstance(pattern, str) else b"|")
    ]
    literals = [Literal(number, text, ignore_case) for text in texts if text]
    if len(literals) < len(texts) or any(map(_needs_folding, literals)):
        return []
    values = sorted(literal.atom().value for literal in literals)
    is_unfit = any(len(value) > LONGEST_ALTERNATIVE or is_repetitive(value) for value in values)
    return [] if is_unfit or any(b.startswith(a) for a, b in pairwise(values)) else literals


def classify(patterns: Written, are_literal: bool, ignore_case: bool) -> Patterns:
    found, states = Patterns([], {}, {}, len(patterns.texts)), 0
    for number, pattern in enumerate(patterns):
        text, has_flag = (pattern, False) if are_literal else literal_in(pattern)
        is_caseless, is_sound = ignore_case or has_flag, _is_sound(pattern)
        if text is not None and is_sound:
            found.literals.append(Literal(number, text, is_caseless))
        elif are_literal:
            literal_tree(pattern, number, ignore_case)  # It says what is wrong.
        elif is_sound and (choice := _alternatives(pattern[4 * has_flag :], number, is_caseless)):
            found.literals.extend(choice)
        else:
            tree, groups = parse_and_count(pattern, number, ignore_case, patterns.dialect)
            if groups:
                found.groups[number] = groups
            found.trees[number], states = tree, states + tree.size
            _check_limit(f"states by pattern {number}", states, MAX_TOTAL_SIZE)
    caseless = [each for each in found.literals if each.ignores_case and isinstance(each.text, str)]
    if sum(len(literal.text) for literal in caseless) <= _FEW_CHARACTERS:
        moved = {each.number: each.text for each in caseless if _needs_folding(each)}
        found.trees.update({k: literal_tree(text, k, True) for k, text in moved.items()})
        found.literals[:] = [each for each in found.literals if each.number not in moved]
    return found
