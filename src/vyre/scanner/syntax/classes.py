"""The parts of a pattern that stand for one character: escapes, and classes of every kind."""

from __future__ import annotations

from functools import lru_cache
from string import hexdigits, octdigits
from typing import NamedTuple

from vyre.errors import Code, nearest
from vyre.scanner.syntax import unicode
from vyre.scanner.syntax.characters import LAST, Characters, complement, union
from vyre.scanner.syntax.cursor import Cursor
from vyre.scanner.syntax.dialects import Dialect


class Mode(NamedTuple):
    """What the flags at a place say about characters."""

    ignores_case: bool
    utf8: bool  # Otherwise a character is a byte.
    is_unicode: bool  # Whether \w, \d and \s reach past ASCII.


def _pairs(ends: str) -> Characters:
    return union(zip(map(ord, ends[::2]), map(ord, ends[1::2]), strict=True))


_POSIX = {
    "alnum": _pairs("09AZaz"),
    "alpha": _pairs("AZaz"),
    "ascii": _pairs("\0\x7f"),
    "blank": _pairs("\t\t  "),
    "cntrl": _pairs("\0\x1f\x7f\x7f"),
    "digit": _pairs("09"),
    "graph": _pairs("!~"),
    "lower": _pairs("az"),
    "print": _pairs(" ~"),
    "punct": _pairs("!/:@[`{~"),
    "space": _pairs("\t\r  "),
    "upper": _pairs("AZ"),
    "word": _pairs("09AZ__az"),
    "xdigit": _pairs("09AFaf"),
}
_PERL = {"d": _POSIX["digit"], "s": _pairs("\t\n\f\r  "), "w": _POSIX["word"]}
_UNICODE = {"d": unicode.digit, "s": unicode.space, "w": unicode.word}
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_LONGEST_NAME = 64
# What to write for the escapes of other dialects.
_INSTEAD = {
    "Z": r"write \z for the end of the text.",
    "u": r"write a code point as \x{20AC}.",
    "U": r"write a code point as \x{1F600}.",
    "e": r"write \x1B.",
    "h": r"write [ \t].",
    "R": r"write \r?\n.",
    "b": r"write \x08 for a backspace; a word boundary cannot be in a class.",
    "E": r"begin the quoted text with \Q, outside any class.",
}
NO_BACK_REFERENCE = "write the group's pattern again, and compare the two parts of each match."


@lru_cache(maxsize=4096)
def cased(characters: Characters, mode: Mode, negated: bool) -> Characters:
    """Cases are added before negation, so that (?i)[^k] matches no kind of k."""
    characters = unicode.fold(characters, mode.utf8) if mode.ignores_case else characters
    return complement(characters) if negated else characters


@lru_cache(maxsize=4096)
def single(letter: str, mode: Mode) -> Characters:
    return cased(((ord(letter), ord(letter)),), mode, False)


def check_typed(cursor: Cursor, start: int, mode: Mode) -> None:
    """The text from `start` to here stands for itself."""
    is_raw = isinstance(cursor.pattern, str) and not mode.utf8
    if is_raw and not cursor.text[start : cursor.at].isascii():
        problem = f"under (?-u) a character is one byte, and {cursor.since(start)} has more"
        fix = r"clear the flag only where it is needed, as in (?-u:\b)."
        raise cursor.error(Code.BAD_ESCAPE, start, problem, fix)


def character(cursor: Cursor, mode: Mode) -> int:
    """Read one character, which may be an escape."""
    start = cursor.at
    if (letter := cursor.next()) != "\\":
        check_typed(cursor, start, mode)
        return ord(letter)
    letter = cursor.next()
    if not letter:
        raise cursor.error(
            Code.BAD_ESCAPE, start, "it ends with a backslash", r"write \\ to match a backslash."
        )
    if letter.isascii() and not letter.isalnum():
        return ord(letter)
    if letter in _CONTROLS:
        return _CONTROLS[letter]
    if letter == "x":
        code = _hexadecimal(cursor, start)
    elif letter in octdigits and ((rest := cursor.take_run(octdigits, 2)) or letter == "0"):
        code = int(letter + rest, 8)
    elif letter in "123456789" or (letter in "gk" and cursor.peek() in ("<", "{", "'")):
        problem = f"back-references such as {cursor.since(start)} are not supported"
        raise cursor.error(Code.NOT_REGULAR, start, problem, NO_BACK_REFERENCE)
    else:
        fix = _INSTEAD.get(letter, r"remove the backslash, or write \\ to match one.")
        raise cursor.error(Code.BAD_ESCAPE, start, f"{cursor.since(start)} is no escape here", fix)
    if code > (LAST if mode.utf8 else 0xFF):
        what, fix = "a code point", r"write at most \x{10FFFF}."
        if not mode.utf8:
            what, fix = "a byte", r"write at most \xFF, or use a str pattern without (?-u)."
        problem = f"{cursor.since(start)} is too large for {what}"
        raise cursor.error(Code.BAD_ESCAPE, start, problem, fix)
    return code


def _hexadecimal(cursor: Cursor, start: int) -> int:
    if cursor.take("{"):
        digits = cursor.take_run(hexdigits, _LONGEST_NAME)
        if digits and cursor.take("}"):
            return int(digits, 16)
    elif len(digits := cursor.take_run(hexdigits, 2)) == 2:
        return int(digits, 16)
    fix = r"write two hexadecimal digits, as in \x0A, or any number in braces, as in \x{20AC}."
    raise cursor.error(Code.BAD_ESCAPE, start, f"{cursor.since(start)} is not complete", fix)


def escaped_class(cursor: Cursor, mode: Mode) -> Characters | None:
    r"""Read a class such as \d or \p{Greek}, if one comes next."""
    start, letter = cursor.at, cursor.peek(1)
    if cursor.peek() != "\\" or not letter or letter not in "dDsSwWpP":
        return None
    cursor.at += 2
    negated = letter.isupper()
    if letter not in "pP" and mode.is_unicode:
        # Each of these sets has all the cases of its members already.
        return cased(_UNICODE[letter.lower()](), mode._replace(ignores_case=False), negated)
    if letter not in "pP":
        return cased(_PERL[letter.lower()], mode, negated)
    if (name := cursor.next()) == "{":
        end = cursor.text.find("}", cursor.at)
        if end < 0:
            problem = f"{cursor.since(start)} is never closed"
            raise cursor.error(Code.BAD_CLASS, start, problem, r"add }, as in \p{Greek}.")
        name, cursor.at = cursor.text[cursor.at : end], end + 1
    if name.startswith("^"):
        name, negated = name[1:], not negated
    if (characters := unicode.named(name)) is None:
        otherwise = r"name a category or a script, as in \p{Lu} or \p{Greek}."
        fix = nearest(name[:_LONGEST_NAME].title(), unicode.names(), otherwise)
        raise cursor.error(Code.BAD_CLASS, start, f"{cursor.since(start)} is no class", fix)
    return cased(characters, mode, negated)


def _posix_class(cursor: Cursor, mode: Mode) -> Characters | None:
    start = cursor.at
    if not cursor.text.startswith("[:", start) or start + 2 > cursor.last_posix_end:
        return None
    end = cursor.text.index(":]", start + 2)
    name, cursor.at = cursor.text[start + 2 : end], end + 2
    if (characters := _POSIX.get(name.removeprefix("^"))) is None:
        fix = nearest(name[:_LONGEST_NAME], _POSIX, f"use one of {', '.join(_POSIX)}.")
        raise cursor.error(Code.BAD_CLASS, start, f"{cursor.since(start)} is no class", fix)
    return cased(characters, mode, name.startswith("^"))


def bracketed_class(cursor: Cursor, mode: Mode) -> tuple[Characters, int | None]:
    """The class, and where it has a bracket that would open another class in other dialects."""
    start, opening = cursor.at, None
    cursor.at += 1
    negated = cursor.take("^")
    ranges: list[tuple[int, int]] = []
    classes: dict[int, Characters] = {}  # By identity, so that a repeated one is added once.
    first = cursor.at
    while cursor.at == first or not cursor.take("]"):
        if not cursor.peek():
            fix = r"add ], or write \[ to match a bracket."
            cursor.at = start + 1
            raise cursor.error(Code.BAD_CLASS, start, "this [ is never closed", fix)
        if cursor.at > first:
            _refuse_operator(cursor)
        inner = _posix_class(cursor, mode)
        if inner is not None or (inner := escaped_class(cursor, mode)) is not None:
            classes[id(inner)] = inner
        else:
            member = cursor.at
            ranges.append(_range(cursor, mode))
            is_bracket = cursor.text[member] == "[" or cursor.text.endswith("-[", member, cursor.at)
            if is_bracket and cursor.peek() != "]" and opening is None:
                opening = cursor.text.index("[", member)
    if cursor.text[first] == ":" == cursor.text[cursor.at - 2] and not negated:
        name = cursor.text[first + 1 : cursor.at - 2]
        if name.removeprefix("^") in _POSIX:
            fix = f"put it in a class, as in [[:{name}:]]."
            cursor.refuse_ambiguous(start, "looks like a named class", fix)
    return _joined(cased(union(ranges), mode, False), tuple(classes.values()), negated), opening


@lru_cache(maxsize=4096)
def _joined(listed: Characters, classes: tuple[Characters, ...], negated: bool) -> Characters:
    characters = union(pair for part in (listed, *classes) for pair in part)
    return complement(characters) if negated else characters


def _refuse_operator(cursor: Cursor) -> None:
    start, sign = cursor.at, cursor.peek()
    is_doubled = sign in ("&", "-", "~") and cursor.peek(1) == sign and cursor.peek(2) != "]"
    if is_doubled and cursor.dialect is not Dialect.RE2:
        cursor.at += 2
        fix = rf"list the characters that you want, or write \{sign} to match the sign."
        cursor.refuse_ambiguous(start, "an operation on classes to ripgrep", fix)


def _range(cursor: Cursor, mode: Mode) -> tuple[int, int]:
    start = cursor.at
    low = high = character(cursor, mode)
    if cursor.peek() == "-" and cursor.peek(1) not in ("]", ""):
        _refuse_operator(cursor)
        cursor.at += 1
        fix = r"put the lower character first, or write \- to match a hyphen."
        if escaped_class(cursor, mode) is not None:
            problem = f"the range {cursor.since(start)} ends in a class"
            raise cursor.error(Code.BAD_CLASS, start, problem, r"write \- to match a hyphen.")
        if (high := character(cursor, mode)) < low:
            problem = f"the range {cursor.since(start)} runs backwards"
            raise cursor.error(Code.BAD_CLASS, start, problem, fix)
    return low, high
