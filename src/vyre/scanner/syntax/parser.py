"""The structure of a pattern: groups, flags, alternatives and repeats.

The parser keeps its open groups in a list, and so never recurses. It checks the size of each node
as it makes it, which refuses a huge pattern before any repeat has been written out.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby
from string import digits, punctuation
from unicodedata import category

from vyre.errors import Code
from vyre.scanner.syntax import classes
from vyre.scanner.syntax.characters import LAST, Characters, complement, encode, union
from vyre.scanner.syntax.cursor import Cursor
from vyre.scanner.tree import Anchor, Boundary, Node, Repeat, Sequence, choice, sequence

MAX_LENGTH = 1_000_000
MAX_COUNT = 10_000
MAX_NESTING = 100
MAX_SIZE = 2_000_000
MAX_RANGES = 250_000
# A level of nesting is a repeat of a choice of sequences; a class adds its own few levels.
_MAX_DEPTH = 3 * MAX_NESTING + 12
_MOST_DIGITS = 100

_SPECIAL = frozenset("\\.+*?()|[{^$")
_SIGNS: dict[str, tuple[int, int | None]] = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ANCHORS = {
    "A": Boundary.TEXT_START,
    "z": Boundary.TEXT_END,
    "b": Boundary.WORD,
    "B": Boundary.NOT_WORD,
}
_ANY: Characters = ((0, LAST),)
_NOT_NEWLINE = complement(((10, 10),))
_IN_NAMES = ("Lu", "Ll", "Lt", "Lm", "Lo", "Nl", "Mn", "Mc", "Nd", "Pc")


def parse(pattern: str | bytes, number: int, ignore_case: bool = False) -> Node:
    """The tree of a regular expression. `number` names it in an `InputError`."""
    return _Parser(pattern, number, ignore_case).whole(is_literal=False)


def literal_tree(pattern: str | bytes, number: int, ignore_case: bool = False) -> Node:
    """The tree of a pattern in which no character is special."""
    return _Parser(pattern, number, ignore_case).whole(is_literal=True)


def plain_literal(pattern: str | bytes) -> str | bytes | None:
    """The text of a pattern that is only characters and escaped punctuation, or else None."""
    text = pattern if isinstance(pattern, str) else pattern.decode("latin-1")
    if _SPECIAL.isdisjoint(text):
        return pattern or None
    first, *rest = text.split("\\")
    if not _SPECIAL.isdisjoint(first):
        return None
    for part in rest:
        if not part or part[0] not in punctuation + " " or not _SPECIAL.isdisjoint(part[1:]):
            return None
    text = "".join([first, *rest])
    return text if isinstance(pattern, str) else text.encode("latin-1")


@dataclass
class _Group:
    start: int
    flags: frozenset[str]
    captures: bool = False
    # A set of characters stays one until it is known whether it will join a neighbour's.
    alternatives: list[Node | Characters] = field(default_factory=list)
    items: list[Node | Characters] = field(default_factory=list)


class _Parser:
    def __init__(self, pattern: str | bytes, number: int, ignore_case: bool) -> None:
        self.cursor = Cursor(pattern, number)
        self.group = _Group(0, frozenset("i" if ignore_case else ""))
        self.outer: list[_Group] = []
        self.ranges = 0  # Of all the classes so far.
        self.last_repeat = (-1, -1)  # Where the latest repeat's sign starts and ends.

    def whole(self, is_literal: bool) -> Node:
        cursor = self.cursor
        self._check_text()
        if is_literal:
            self._add_text(cursor.text)
            cursor.at = len(cursor.text)
        while cursor.peek():
            self._step()
        if self.outer:
            cursor.at = self.group.start + 1
            fix = r"add ), or write \( to match a parenthesis."
            raise cursor.error(Code.BAD_GROUP, self.group.start, "this ( is never closed", fix)
        tree = self._node(self._finish_group())
        if tree.shortest == 0:
            problem = "it can match the empty text" if cursor.text else "it is empty"
            fix = "make it need a character, as a+ does and a* does not, or remove it."
            raise cursor.error(Code.EMPTY_MATCH, 0, problem, fix)
        return tree

    def _check_text(self) -> None:
        cursor = self.cursor
        if len(cursor.text) > MAX_LENGTH:
            problem = f"it is longer than {MAX_LENGTH:,} characters"
            raise cursor.error(Code.PATTERN_LIMIT, MAX_LENGTH, problem, "split it into several.")
        try:
            cursor.text.encode()
        except UnicodeEncodeError as error:
            problem = "a lone surrogate is not a character"
            fix = "give the pattern as bytes to match what is not UTF-8."
            raise cursor.error(Code.BAD_ESCAPE, error.start, problem, fix) from None

    def _step(self) -> None:
        cursor, group = self.cursor, self.group
        start, sign = cursor.at, cursor.peek()
        if sign == "\\":
            self._escape()
            return
        if sign == "[":
            self._add_class(classes.bracketed_class(cursor, "i" in group.flags), start)
            return
        if sign not in _SPECIAL:
            self._add_text(cursor.take_until(_SPECIAL))
            return
        cursor.at += 1
        if sign == "(":
            self._open(start)
        elif sign == ")":
            self._close(start)
        elif sign == "|":
            self._finish_alternative()
        elif sign == ".":
            group.items.append(_ANY if "s" in group.flags else _NOT_NEWLINE)
        elif sign == "^":
            kind = Boundary.LINE_START if "m" in group.flags else Boundary.TEXT_START
            group.items.append(Anchor(kind))
        elif sign == "$":
            kind = Boundary.LINE_END if "m" in group.flags else Boundary.TEXT_END
            group.items.append(Anchor(kind))
        elif counts := _SIGNS.get(sign) or self._counts():
            self._repeat(start, *counts)
        else:
            cursor.at = start + 1
            self._add_text(sign)

    def _add_text(self, text: str) -> None:
        ignore_case, utf8 = "i" in self.group.flags, self.cursor.utf8
        self.group.items += [classes.single(character, ignore_case, utf8) for character in text]

    def _add_class(self, characters: Characters, start: int) -> None:
        self.ranges += len(characters)
        if self.ranges > MAX_RANGES:
            problem = f"its classes have more than {MAX_RANGES:,} ranges of characters"
            fix = r"write a class once with a count, as in \pL{9}, or split the pattern."
            raise self.cursor.error(Code.PATTERN_LIMIT, start, problem, fix)
        self.group.items.append(characters)

    def _escape(self) -> None:
        cursor, items, start = self.cursor, self.group.items, self.cursor.at
        if (kind := _ANCHORS.get(cursor.peek(1))) is not None:
            cursor.at += 2
            items.append(Anchor(kind))
        elif cursor.take(r"\C"):
            items.append(encode(_ANY, False))
        elif cursor.take(r"\Q"):
            end = cursor.text.find(r"\E", cursor.at)
            quoted = cursor.text[cursor.at : None if end < 0 else end]
            self._add_text(quoted)
            cursor.at += len(quoted)
            cursor.take(r"\E")
        elif (characters := classes.escaped_class(cursor, "i" in self.group.flags)) is not None:
            self._add_class(characters, start)
        else:
            self._add_text(chr(classes.character(cursor)))

    def _counts(self) -> tuple[int, int | None] | None:
        """Read the rest of {n}, {n,} or {n,m}. Anything else after a brace is plain text."""
        cursor = self.cursor
        low = high = cursor.take_run(digits, _MOST_DIGITS)
        if cursor.take(","):
            high = cursor.take_run(digits, _MOST_DIGITS)
        is_padded = any(count.startswith("0") and count != "0" for count in (low, high))
        if not low or is_padded or not cursor.take("}"):
            return None
        return int(low), int(high) if high else None

    def _repeat(self, start: int, low: int, high: int | None) -> None:
        cursor, items = self.cursor, self.group.items
        greedy = cursor.take("?") == ("U" in self.group.flags)
        sign = cursor.since(start)
        if self.last_repeat[1] == start:
            problem = f"{cursor.since(self.last_repeat[0])} repeats a repeat"
            fix = "put the first in a group, as in (?:a{2})+; possessive repeats are not supported."
            raise cursor.error(Code.BAD_REPEAT, self.last_repeat[0], problem, fix)
        if not items:
            fix = rf"write .* for any text, or \{sign[0]} to match the sign itself."
            raise cursor.error(Code.BAD_REPEAT, start, f"{sign} has nothing to repeat", fix)
        if max(low, high or 0) > MAX_COUNT:
            problem = f"{sign} counts past {MAX_COUNT:,}"
            raise cursor.error(Code.PATTERN_LIMIT, start, problem, "lower the count, or use +.")
        if high is not None and high < low:
            fix = "put the lower count first."
            raise cursor.error(Code.BAD_REPEAT, start, f"{sign} counts backwards", fix)
        self.last_repeat = start, cursor.at
        items[-1] = self._checked(_repeated(self._node(items[-1]), low, high, greedy), start)

    def _open(self, start: int) -> None:
        cursor, flags, captures = self.cursor, self.group.flags, True
        if cursor.take("?=", "?!", "?<=", "?<!"):
            problem = f"look-arounds such as {cursor.since(start)} are not supported"
            fix = r"match the neighbouring text too, or use \b, ^ or $."
            raise cursor.error(Code.NOT_REGULAR, start, problem, fix)
        if cursor.take("?P="):
            problem = "back-references such as (?P=name) are not supported"
            raise cursor.error(Code.NOT_REGULAR, start, problem, classes.NO_BACK_REFERENCE)
        if cursor.take("?P<", "?<"):
            self._name(start)
        elif cursor.take("?"):
            flags, captures = self._flags(start), False
            if cursor.next() == ")":
                self.group.flags = flags
                return
        if len(self.outer) == MAX_NESTING:
            problem = f"groups are nested more than {MAX_NESTING} deep"
            raise cursor.error(Code.PATTERN_LIMIT, start, problem, "split it into several.")
        self.outer.append(self.group)
        self.group = _Group(start, flags, captures)

    def _name(self, start: int) -> None:
        cursor = self.cursor
        first = cursor.at
        while cursor.peek() and category(cursor.peek()) in _IN_NAMES:
            cursor.at += 1
        if cursor.at == first or not cursor.take(">"):
            cursor.next()
            problem = f"{cursor.since(start)} does not name a group"
            fix = "use letters, digits and _, as in (?P<first_word>...)."
            raise cursor.error(Code.BAD_GROUP, start, problem, fix)

    def _flags(self, start: int) -> frozenset[str]:
        """Read up to the colon or parenthesis of (?i-s: or (?i-s)."""
        cursor = self.cursor
        added = cursor.take_run("imsU", 64)
        removed = cursor.take_run("imsU", 64) if cursor.take("-") else None
        if removed == "" or cursor.peek() not in (":", ")"):
            cursor.next()
            problem = f"{cursor.since(start)} is not a supported group or flag"
            fix = (
                "use (?:...), (?P<name>...), or the flags i, m, s and U, as in (?i) or (?s-i:...)."
            )
            raise cursor.error(Code.BAD_GROUP, start, problem, fix)
        return self.group.flags.union(added).difference(removed or "")

    def _close(self, start: int) -> None:
        if not self.outer:
            fix = r"remove it, or write \) to match a parenthesis."
            raise self.cursor.error(Code.BAD_GROUP, start, "this ) closes no group", fix)
        inner = self._finish_group()
        if self.group.captures:
            inner = self._node(inner)
        self.group = self.outer.pop()
        self.group.items.append(inner)

    def _finish_alternative(self) -> None:
        group = self.group
        items, group.items = group.items, []
        group.alternatives.append(items[0] if len(items) == 1 else sequence(map(self._node, items)))

    def _finish_group(self) -> Node | Characters:
        self._finish_alternative()
        merged: list[Node | Characters] = []
        for is_set, run in groupby(self.group.alternatives, lambda item: isinstance(item, tuple)):
            if is_set:
                merged.append(union(p for item in run if isinstance(item, tuple) for p in item))
            else:
                merged += run
        if len(merged) == 1 and isinstance(merged[0], tuple):
            return merged[0]
        return self._checked(choice([self._node(item) for item in merged]), self.group.start)

    def _node(self, item: Node | Characters) -> Node:
        return encode(item, self.cursor.utf8) if isinstance(item, tuple) else item

    def _checked(self, node: Node, start: int) -> Node:
        if node.size > MAX_SIZE:
            problem = f"with its repeats written out, it has more than {MAX_SIZE:,} states"
            fix = "lower its counts, or use + or *."
            raise self.cursor.error(Code.PATTERN_LIMIT, start, problem, fix)
        if node.depth > _MAX_DEPTH:
            problem = f"repeats are nested more than {MAX_NESTING} deep"
            raise self.cursor.error(Code.PATTERN_LIMIT, start, problem, "remove some of them.")
        return node


def _repeated(item: Node, low: int, high: int | None, greedy: bool) -> Node:
    if high == 0:
        return Sequence(())
    return item if low == high == 1 else Repeat(item, low, high, greedy)
