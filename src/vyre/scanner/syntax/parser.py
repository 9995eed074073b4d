"""The structure of a pattern: groups, flags, alternatives and repeats.

The parser keeps its open groups in a list, and so never recurses. It checks the size of each node
as it makes it, which refuses a huge pattern before any repeat has been written out.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby
from string import ascii_letters, digits, punctuation
from unicodedata import category

from vyre.errors import Code
from vyre.scanner.syntax import boundaries, classes, unicode
from vyre.scanner.syntax.characters import ANY, Characters, complement, union
from vyre.scanner.syntax.cursor import Cursor
from vyre.scanner.syntax.dialects import Dialect
from vyre.scanner.syntax.encoding import as_byte, as_utf8
from vyre.scanner.tree import Anchor, Boundary, Capture, Node, Repeat, Sequence, choice, sequence

MAX_LENGTH = 1_000_000
MAX_COUNT = 10_000
MAX_NESTING = 100
MAX_SIZE = 2_000_000
MAX_RANGES = 250_000
# A level of nesting is a repeat of a choice of sequences; a class adds its own few levels.
_MAX_DEPTH = 3 * MAX_NESTING + 14
_MOST_DIGITS = 100
_REPEAT_DISCOUNT = 32

_SPECIAL = frozenset("\\.+*?()|[{^$")
_SIGNS: dict[str, tuple[int, int | None]] = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ENDS = {"A": Boundary.TEXT_START, "z": Boundary.TEXT_END}
_WORD_EDGES = {r"\b": Boundary.WORD, r"\B": Boundary.NOT_WORD}
_GREP_EDGES = {
    r"\<": Boundary.WORD_START,
    r"\>": Boundary.WORD_END,
    r"\b{start}": Boundary.WORD_START,
    r"\b{end}": Boundary.WORD_END,
    r"\b{start-half}": Boundary.AFTER_NO_WORD,
    r"\b{end-half}": Boundary.BEFORE_NO_WORD,
}
_LITERAL_ESCAPES = frozenset(punctuation + " ") - frozenset("<>")
_NO_UNICODE = "-u"  # Among the flags once u has been cleared, which differs from never setting it.
_NOT_NEWLINE = complement(((10, 10),))
_IN_NAMES = ("Lu", "Ll", "Lt", "Lm", "Lo", "Nl", "Mn", "Mc", "Nd", "Pc")


def parse(
    pattern: str | bytes, number: int, ignore_case: bool = False, dialect: Dialect = Dialect.STRICT
) -> Node:
    """The tree of a regular expression. `number` names it in an `InputError`."""
    return parse_and_count(pattern, number, ignore_case, dialect)[0]


def parse_and_count(
    pattern: str | bytes, number: int, ignore_case: bool, dialect: Dialect
) -> tuple[Node, int]:
    """The same, and the number of its capture groups."""
    parser = _Parser(pattern, number, ignore_case, dialect)
    tree = parser.whole(is_literal=False)
    if parser.ascii_edges and any(map(unicode.has_wide_letter, parser.encoded)):
        _Outliner(pattern, number, ignore_case, dialect).check()
    return tree, parser.groups


def tree_with_captures(
    pattern: str | bytes, number: int, ignore_case: bool, dialect: Dialect
) -> Node:
    return _Capturer(pattern, number, ignore_case, dialect).whole(is_literal=False)


def literal_tree(pattern: str | bytes, number: int, ignore_case: bool = False) -> Node:
    """The tree of a pattern in which no character is special."""
    return _Parser(pattern, number, ignore_case, Dialect.STRICT).whole(is_literal=True)


def plain_literal(pattern: str | bytes) -> str | bytes | None:
    """The text of a pattern that is only characters and escaped punctuation, or else None."""
    text = pattern if isinstance(pattern, str) else pattern.decode("latin-1")
    if _SPECIAL.isdisjoint(text):
        return pattern or None
    first, *rest = text.split("\\")
    if not _SPECIAL.isdisjoint(first):
        return None
    for part in rest:
        if not part or part[0] not in _LITERAL_ESCAPES or not _SPECIAL.isdisjoint(part[1:]):
            return None
    text = "".join([first, *rest])
    return text if isinstance(pattern, str) else text.encode("latin-1")


@dataclass
class _Group:
    start: int
    flags: frozenset[str]
    number: int = 0  # If it captures.
    # A set of characters stays one until it is known whether it will join a neighbour's.
    alternatives: list[Node | Characters] = field(default_factory=list)
    items: list[Node | Characters] = field(default_factory=list)


class _Parser:
    most_states, most_levels = MAX_SIZE, _MAX_DEPTH

    def __init__(
        self, pattern: str | bytes, number: int, ignore_case: bool, dialect: Dialect
    ) -> None:
        self.cursor = Cursor(pattern, number, dialect)
        self.is_str, self.is_grep = isinstance(pattern, str), dialect is Dialect.GREP
        flags = "i" * ignore_case + ("m" + "u" * self.is_str) * self.is_grep
        self.group = _Group(0, frozenset(flags))
        self.outer: list[_Group] = []
        self.groups = 0  # That capture.
        self.ranges = 0  # Of all the classes so far.
        self.counted: set[Characters] = set()
        self.last_repeat = (-1, -1)  # Where the latest repeat's sign starts and ends.
        self.has_unicode = "u" in flags  # Anywhere so far.
        self.nested: int | None = None  # Where a class had a bracket that a later ] could close.
        self.ascii_edges: dict[Anchor, int] = {}  # Each \b that no flag speaks of, and its place.
        self.encoded: set[Characters] = set()

    @property
    def mode(self) -> classes.Mode:
        flags = self.group.flags
        is_raw = self.is_grep and _NO_UNICODE in flags  # As in ripgrep.
        return classes.Mode("i" in flags, self.is_str and not is_raw, "u" in flags)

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
            characters, opening = classes.bracketed_class(cursor, self.mode)
            self.nested = self.nested or opening
            self._add_class(characters, start)
            return
        if sign not in _SPECIAL:
            self._plain_text(start)
            return
        cursor.at += 1
        if sign == "(":
            self._open(start)
        elif sign == ")":
            self._close(start)
        elif sign == "|":
            self._finish_alternative()
        elif sign == ".":
            self._add([ANY if "s" in group.flags else _NOT_NEWLINE])
        elif sign == "^":
            kind = Boundary.LINE_START if "m" in group.flags else Boundary.TEXT_START
            group.items.append(Anchor(kind))
        elif sign == "$":
            kind = Boundary.LINE_END if "m" in group.flags else Boundary.TEXT_END
            group.items.append(Anchor(kind))
        elif counts := _SIGNS.get(sign) or self._counts(start):
            self._repeat(start, *counts)
        else:
            cursor.at = start + 1
            self._add_text(sign)

    def _plain_text(self, start: int) -> None:
        cursor = self.cursor
        text = cursor.take_until(_SPECIAL)
        classes.check_typed(cursor, start, self.mode)
        if self.nested and "]" in text and cursor.dialect is not Dialect.RE2:
            cursor.at = self.nested + 1
            fix = r"list all the characters in one class, or write \[ and \] to match brackets."
            cursor.refuse_ambiguous(self.nested, "opens an inner class in other dialects", fix)
        self._add_text(text)

    def _add(self, sets: list[Characters]) -> None:
        is_raw = self.is_str and not self.mode.utf8
        self.group.items += map(as_byte, sets) if is_raw else sets

    def _add_text(self, text: str) -> None:
        mode = self.mode
        self._add([classes.single(character, mode) for character in text])

    def _add_class(self, characters: Characters, start: int) -> None:
        self._count_ranges(characters, start)
        self._add([characters])

    def _count_ranges(self, characters: Characters, start: int) -> None:
        # A long list of alternatives may have a \w in each, and only the first takes much work.
        is_known = self.has_unicode and characters in self.counted
        self.counted.add(characters)
        self.ranges += len(characters) // (_REPEAT_DISCOUNT if is_known else 1)
        if self.ranges > MAX_RANGES:
            problem = f"its classes have more than {MAX_RANGES:,} ranges of characters"
            fix = r"write a class once with a count, as in \pL{9}, or split the pattern."
            raise self.cursor.error(Code.PATTERN_LIMIT, start, problem, fix)

    def _escape(self) -> None:
        cursor, items, start = self.cursor, self.group.items, self.cursor.at
        if (kind := _ENDS.get(cursor.peek(1))) is not None:
            cursor.at += 2
            items.append(Anchor(kind))
        elif (kind := self._word_edge(start)) is not None:
            items.append(anchor := Anchor(kind, "u" in self.group.flags))
            is_default = self.group.flags.isdisjoint(["u", _NO_UNICODE])
            if is_default and self.is_str and cursor.dialect is Dialect.STRICT:
                self.ascii_edges[anchor] = start
        elif cursor.take(r"\C"):
            items.append(as_byte(ANY))
        elif cursor.take(r"\Q"):
            end = cursor.text.find(r"\E", cursor.at)
            quoted = cursor.text[cursor.at : None if end < 0 else end]
            self._add_text(quoted)
            cursor.at += len(quoted)
            classes.check_typed(cursor, start, self.mode)
            cursor.take(r"\E")
        elif (characters := classes.escaped_class(cursor, self.mode)) is not None:
            self._add_class(characters, start)
        else:
            self._add_text(chr(code := classes.character(cursor, self.mode)))
            written = cursor.text[start : cursor.at]
            if self.is_grep and (written == r"\`" or (written == r"\'" and not cursor.peek())):
                fix = f"write ^ or $ for an end of a line, or {written[1]} alone to match it."
                cursor.refuse_ambiguous(start, "an anchor to grep", fix)
            if cursor.at == start + 3 and cursor.text[start + 1] in "1234567":
                fix = rf"write \x{code:02X} for that character; back-references are not supported."
                cursor.refuse_ambiguous(start, "a back-reference in other dialects", fix)

    def _word_edge(self, start: int) -> Boundary | None:
        cursor = self.cursor
        if cursor.dialect is not Dialect.RE2 and cursor.take(*_GREP_EDGES):
            if not self.is_grep:
                written = cursor.text[start : cursor.at]
                plain = written[1:] if len(written) == 2 else rf"\b\{written[2:]}"
                fix = rf"write \b for the edge of a word, or {plain} to match the text."
                cursor.refuse_ambiguous(start, "an edge of a word to ripgrep", fix)
            return _GREP_EDGES[cursor.text[start : cursor.at]]
        if not cursor.take(*_WORD_EDGES):
            return None
        end = cursor.at
        if cursor.take("{") and cursor.take_run(ascii_letters + "-", 16) and cursor.take("}"):
            fix = r"write \b alone for the edge of a word, or \{ to match the brace."
            cursor.refuse_ambiguous(start, "a kind of boundary in other dialects", fix)
        cursor.at = end
        return _WORD_EDGES[cursor.text[start:end]]

    def _counts(self, start: int) -> tuple[int, int | None] | None:
        """Read the rest of {n}, {n,} or {n,m}, unless the brace is plain text."""
        cursor = self.cursor
        inside = cursor.take_run(digits + ", ", 2 * _MOST_DIGITS + 1)
        numbers = [number.strip() for number in inside.split(",")]
        is_count = len(numbers) <= 2 and all(
            " " not in n and len(n) <= _MOST_DIGITS for n in numbers
        )
        if not (is_count and inside.strip() and cursor.take("}")):
            return None
        usual = ",".join([str(int(numbers[0] or 0)), *(n and str(int(n)) for n in numbers[1:])])
        # grep and ripgrep disagree only about spaces.
        if inside != usual and (" " in inside or not self.is_grep):
            fix = rf"write {{{usual}}} for the count, or \{{ to match the brace."
            cursor.refuse_ambiguous(start, "a count in other dialects", fix)
            return None
        return int(numbers[0] or 0), int(numbers[-1]) if numbers[-1] else None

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
        self.groups += captures
        self.group = _Group(start, flags, self.groups if captures else 0)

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
        added = cursor.take_run("imsuU", 64)
        removed = cursor.take_run("imsuU", 64) if cursor.take("-") else None
        if removed == "" or cursor.peek() not in (":", ")"):
            cursor.next()
            problem = f"{cursor.since(start)} is not a supported group or flag"
            fix = "use (?:...), (?P<name>...), or the flags i, m, s, u and U, as in (?s-i:...)."
            raise cursor.error(Code.BAD_GROUP, start, problem, fix)
        flags = self.group.flags.union(added).difference(removed or "")
        if "u" in flags and not self.is_str:
            problem = "the flag u is for text, and this pattern is bytes"
            raise cursor.error(Code.BAD_GROUP, start, problem, "give it as a str, or remove the u.")
        self.has_unicode |= "u" in flags
        if "u" in (removed or ""):
            return flags | {_NO_UNICODE}
        return flags - {_NO_UNICODE} if "u" in added else flags

    def _close(self, start: int) -> None:
        if not self.outer:
            fix = r"remove it, or write \) to match a parenthesis."
            raise self.cursor.error(Code.BAD_GROUP, start, "this ) closes no group", fix)
        inner = self._finish_group()
        if self.group.number:
            inner = self._captured(self._node(inner))
        self.group = self.outer.pop()
        self.group.items.append(inner)

    def _captured(self, inner: Node) -> Node:
        return inner

    def _finish_alternative(self) -> None:
        group = self.group
        items, group.items = group.items, []
        group.alternatives.append(items[0] if len(items) == 1 else sequence(map(self._node, items)))

    def _finish_group(self) -> Node | Characters:
        self._finish_alternative()
        merged: list[Node | Characters] = []
        for is_set, run in groupby(self.group.alternatives, lambda item: isinstance(item, tuple)):
            if is_set:
                joined = union(p for item in run if isinstance(item, tuple) for p in item)
                if self.has_unicode:
                    self._count_ranges(joined, self.group.start)
                merged.append(joined)
            else:
                merged += run
        if len(merged) == 1 and isinstance(merged[0], tuple):
            return merged[0]
        return self._checked(choice([self._node(item) for item in merged]), self.group.start)

    def _node(self, item: Node | Characters) -> Node:
        if not isinstance(item, tuple):
            return item
        if not self.is_str:
            return as_byte(item)
        self.encoded.add(item)
        return as_utf8(item, self.is_grep, self.has_unicode)

    def _checked(self, node: Node, start: int) -> Node:
        if node.size > self.most_states:
            problem = f"with its repeats written out, it has more than {self.most_states:,} states"
            fix = "lower its counts, or use + or *."
            raise self.cursor.error(Code.PATTERN_LIMIT, start, problem, fix)
        if node.depth > self.most_levels:
            problem = f"repeats are nested more than {MAX_NESTING} deep"
            raise self.cursor.error(Code.PATTERN_LIMIT, start, problem, "remove some of them.")
        return node


class _Capturer(_Parser):
    """It keeps the ends of each group, which take states and levels of their own."""

    most_states, most_levels = 4 * MAX_SIZE, 2 * _MAX_DEPTH

    def _captured(self, inner: Node) -> Node:
        slot = 2 * self.group.number
        return sequence([Capture(slot), inner, Capture(slot + 1)])


class _Outliner(_Parser):
    """It reads the pattern again, to see which characters are neighbours of its boundaries."""

    def _node(self, item: Node | Characters) -> Node:
        if not isinstance(item, tuple):
            return item
        return boundaries.LETTER if unicode.has_wide_letter(item) else boundaries.OTHER

    def check(self) -> None:
        if anchor := boundaries.beside_a_letter(self.whole(is_literal=False), self.ascii_edges):
            cursor, start = self.cursor, self.ascii_edges[anchor]
            cursor.at = start + 2
            sign = cursor.since(start)
            problem = f"{sign} knows only ASCII, and stands beside a letter that is not ASCII"
            fix = f"begin the pattern with (?u), or write (?-u:{sign}) to keep to ASCII."
            raise cursor.error(Code.AMBIGUOUS_PATTERN, start, problem, fix)


def _repeated(item: Node, low: int, high: int | None, greedy: bool) -> Node:
    if high == 0:
        return Sequence(())
    return item if low == high == 1 else Repeat(item, low, high, greedy)
