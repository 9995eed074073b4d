"""Find the separator, the header and the columns of an edge list from its first lines."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from vyre.errors import Code, InputError, brief, nearest
from vyre.graph.reading.options import CHOOSE, MAX_COLUMNS, option
from vyre.graph.reading.text import BLANKS, QUOTED, SPACE, Lines

Row = list[str]

_MAX_TITLES = 10
_THINGS = "airport", "city", "station", "user", "page", "(?<!rec)ip"
_NOUNS = f"(?:node|vertex|id|name|label|index|idx|n|code|{'|'.join(_THINGS)})*"
_PAIRS = {
    "source|src|origin|orig": "target|tgt|trg|dst|dest|destination|sink",
    "from": "to",
    "sender": "receiver|recipient",
    "parent": "child",
    "caller": "callee",
    "follower": "followee|followed",
    "(?:node|vertex|id)[1a]": "(?:node|vertex|id)[2b]",
    "u": "v",
}
# These often mean something else, so they count only in a header that has none of the pairs.
_LOOSE = (
    "|".join([*_PAIRS, "start|subject|head|tail"]),
    "|".join([*_PAIRS.values(), "end|object|head|tail"]),
)
_MAY_MEASURE = r"(?!.*\b(?:id|code|type|date|timestamp|ts|t|epoch|unix|at|start|end|lat|lon)\b).*"
# Names of a weight, the surest first. The last kind may be any word of a name, as in travel_time.
_WEIGHTS = (
    "(?:edge )?weights?",
    "(?:edge )?(?:w|wt|cost|distance|dist|length)",
    _MAY_MEASURE + r"\b(?:weight|cost|dist|distance|len|length|val|value|count|amount|score"
    "|rating|capacity|strength|price|fare|toll|duration|travel|delay|latency|km|mi|mile|m"
    r"|(?:kilo)?met(?:er|re)|hour|minute|min|second|sec|ms|freq|frequency|flow)s?\b.*",
)
_INDEX = "|id|index|key|edge|edge id|unnamed 0"
_NUMBER = r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*"
_WHOLE = r"[-+]?\d+(?:[.,]0*)?"
_QUANTITY = rf"{_NUMBER}|(?:\W*|\w{{1,3}} )\d[\d.,:' ]*(?:[^\d.,:' ]\D*)?"  # Also $5 and 5 km.
_YEAR = r"(?:19|20)\d\d"
_TIME = (
    r"\d{4}-\d\d-\d\d.*|\d\d?/\d\d?/\d{2,4}.*|\d\d?:\d\d(?::\d\d)?"
    rf"|{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d\d){{0,3}}(?:\.0*)?"
    # Unix times from 1973 on, in seconds down to nanoseconds.
    r"|(?:[1-9]|1\d)\d{8}(?:\d{3}){0,3}(?:\.\d+)?|1\.\d+[eE]\+?(?:0?9|12|15|18)"
)
# Headers that only count their columns, or name the parts of a matrix.
_PLAIN_ENDS = r"a b|i j|p q|x y|rows? col(?:umn)?s?|([a-z]*)[01] \1[12]"
_PLAIN_THIRD = r"[a-su-z]|data|(?:v|x|col|column)[23]"
# Lines that blanks divide although they hold a mark: a decimal comma, or tabs among spaces.
_SPACED = r"(?:[^\s,;|]+ +){2}[-+]?\d+,\d+$|\d+ +\d+\s|\d+\t\d+ +[\d.]+$"
_ALIGNED = r"\S+\t\t+\S+(?:\t+\S+)?$|\d+ +\d+[^\t]*$"


class Layout(NamedTuple):
    columns: list[int]  # The source, the target and any weight.
    width: int  # No row may have more fields.
    names: Row  # Empty if there is no header.
    no_lengths: InputError | None = None


def is_number(field: str) -> bool:
    return bool(re.fullmatch(_NUMBER, field[:100]))


def find_separator(sample: list[str]) -> str:
    """The mark that divides most lines, if one divides half of them; otherwise spaces."""
    lines = [re.sub(QUOTED, "q", line).strip(BLANKS) for line in sample]
    lines = [re.sub(r"\t?([;,])\t", r"\1", line) for line in lines]
    # Semicolons come before commas because they are used where the comma is the decimal mark.
    divided = {mark: sum(mark in line for line in lines) for mark in "\t;,|"}
    best = max(divided, key=divided.__getitem__)
    words = [line.split() for line in lines]
    is_spaced = (
        2 * divided[best] < len(lines)
        or (len(set(map(len, words))) == 1 and best not in lines[0] and is_header(words[0]))
        or 2 * sum(bool(re.match(_SPACED, line)) for line in lines) > len(lines)
        or (best == "\t" and any(re.match(_ALIGNED, line) for line in lines))
    )
    return SPACE if is_spaced else best


def named(pattern: str, names: Row) -> list[int]:
    """The columns whose names match, as words in lower case with one space between them."""
    words = (re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", n[:100])) for n in names)
    return [k for k, name in enumerate(words) if re.fullmatch(pattern, " ".join(name).lower())]


def named_ends(names: Row) -> list[tuple[int, int]]:
    """Each pair of columns that could be the source and the target, going by their names."""

    def find(words: str) -> list[tuple[int, str, str]]:
        pattern = re.compile(f"({_NOUNS})({words})({_NOUNS})")
        matches = (pattern.fullmatch(re.sub(r"[\W_]", "", name[:40].lower())) for name in names)
        return [(k, match[2], match[1] + match[3]) for k, match in enumerate(matches) if match]

    for kinds in _PAIRS.items(), [_LOOSE]:
        pairs = [p for s, t in kinds for p in itertools.product(find(s), find(t)) if p[0] != p[1]]
        found: dict[object, tuple[int, int]] = {}
        for s, t in [(s, t) for s, t in pairs if s[2] == t[2]] or pairs:
            # A pair of ids and a pair of names describe the same edges.
            thing = re.sub("id|name|label|code|index", "", s[2]) if s[2] == t[2] else (s, t)
            found.setdefault((frozenset([s[1], t[1]]), thing), (s[0], t[0]))
        if found:
            return list(found.values())
    return []


def is_header(row: Row) -> bool:
    """Whether it names the ends, as more than just `u` and `v`, which may as well be vertices."""
    return len("".join(row)) > 2 and bool(named_ends(row))


def count_headings(rows: list[Row]) -> int:
    """The rows above the first edge: any titles, then names of the ends or words above numbers."""
    filled = [[field for field in row if field] for row in rows]
    numbered = [all(map(is_number, row[:2])) for row in filled]
    worded = itertools.takewhile(lambda row: not is_number(row[0]), filled[: _MAX_TITLES + 1])
    for k in reversed(range(len(list(worded)))):
        row, below = rows[k], rows[k + 1 :]
        above_numbers = bool(below) and all(numbered[k + 1 :])
        follows_titles = all(len(title) != len(filled[k]) for title in filled[:k])
        if is_header(row) and not any(map(is_number, row)) and (follows_titles or above_numbers):
            return k + 1
        if above_numbers and not any(map(is_number, filled[k][:2])):
            is_heading = not (len(row) == len(below[0]) > 2 and is_number(row[-1]))
        elif len(row) > 2 and not row[0]:  # pandas leaves its row numbers unnamed.
            is_heading = bool(below) and all(is_number(r[0]) for r in below)
        else:
            is_heading = any(
                re.match(r"(?i)(?!(n/?a|nan|null|none|nil|inf|infinity)$)[^\W\d]", name)
                and 2 * sum(len(r) == len(row) and is_number(r[c]) for r in below) > len(below)
                for c, name in enumerate(row[2:], 2)
            )
        if is_heading and follows_titles and not any(map(is_header, rows[k - 1 : k])):
            return k + 1
    return 0


def find_layout(
    names: Row, rows: list[Row], stated: Sequence[int | str] | None, top: Lines, separator: str
) -> Layout:
    """`rows` are the first edges. `top` starts at the header, or else at the first of them."""

    def ask(problem: str) -> InputError:
        weighted = f", or {option('columns', (0, 1, 2))} with a weight" * (width > 2)
        return top.error(0, Code.BAD_COLUMNS, problem, f"{CHOOSE}{weighted}.")

    def values(k: int) -> Row:
        return [row[k] for row in rows if k < len(row) and row[k]]

    def are(pattern: str, k: int) -> bool:
        return all(re.fullmatch(pattern, value[:100]) for value in values(k) or [""])

    widths = Counter(map(len, rows))
    width = max(widths, key=lambda w: (w > 1, widths[w], -w))
    if 2 <= len(names) == width - 1 and (not stated or str in map(type, stated)):
        # R and pandas give the column of row names no heading. R quotes it, and pandas indents.
        is_key = len(set(values(0))) == len(rows)
        is_indented = re.match(r" \S" if not named_ends(names) else " ", top.line(0))
        if (is_key and top.line(0)[0] == top.line(1)[0] == '"') or (
            is_indented and separator == SPACE and top.line(1)[0] != " "
        ):
            names = ["", *names]
        elif is_key or (named_ends(names) and (separator != SPACE or width > 3)):
            raise ask(f"the header has {len(names)} names, but the rows have {width} fields")
    if stated:
        columns = [_position(column, names, top) for column in stated]
        if len(set(columns)) < len(columns):
            raise ask("a column is chosen twice")
        return Layout(columns, MAX_COLUMNS, names)

    pairs = named_ends(names)
    if len(names) != width and (separator == SPACE or not pairs):
        names, pairs = [], []  # It is a title, or a name of two words has shifted the others.
    blank = named("|unnamed 0", names[:1])
    used = [k for k in range(len(names) or width) if k not in blank]
    used = list(itertools.dropwhile(lambda k: not values(k), used))
    if len(pairs) > 1:
        choices = ", or ".join(f"{brief(names[s])} and {brief(names[t])}" for s, t in pairs[:3])
        raise ask(f"the source and the target could be {choices}")
    if not pairs and len(used) > 3:
        raise ask(f"there are {width} columns, and no header says which hold the edges")
    ends = list(pairs[0]) if pairs else used[:2] if len(used) > 1 else [0, 1]
    rest = sorted(set(used) - {*ends, *named(_INDEX, names)})
    is_plain = not pairs and bool(named(_PLAIN_ENDS, [" ".join(names[k] for k in ends if names)]))
    if not names or (
        is_plain and rest and rest[0] in named(_PLAIN_THIRD, names) and are(_NUMBER, rest[0])
    ):
        if rest and are(_WHOLE, ends[0]) and are(r"\W*[^\W\d].*", ends[1]) and are(_WHOLE, rest[0]):
            raise ask("the second column has words between numbers, as if it named the relation")
        if rest and are(_NUMBER, ends[0]) and not are(_WHOLE, ends[0]):
            if are(r"\d+", ends[1]) and are(r"\d+", rest[0]):
                raise ask("the first column has fractions, as if it held the weights")
        found = Layout(ends + rest, max(width, 2), names)
        return without_weight(found, top) if rest and are(_TIME, rest[0]) else found

    weights = next(filter(None, ([k for k in named(w, names) if k in rest] for w in _WEIGHTS)), [])
    period = [k for k in named("from|to|start|end", names) if are(f"{_TIME}|{_YEAR}", k)]
    if len(rest) > 1 and set(ends) <= set(period):
        raise ask(f"{brief(names[ends[0]])} and {brief(names[ends[1]])} hold times")
    # In source,user,target_user the first column may say where the row came from.
    is_uneven = any(len(set(named(f".*{thing}.*", names)) & set(ends)) == 1 for thing in _THINGS)
    if pairs and is_uneven and any(k not in weights and not are(_TIME, k) for k in rest):
        raise ask(f"{brief(names[ends[0]])} and {brief(names[ends[1]])} may not be a pair")
    if not (pairs or is_plain) and len(used) == 3:
        # The first two are the ends only if the third is a measure or another kind of value.
        a, b, c = ([are(kind, k) for kind in (_WHOLE, _NUMBER, _TIME, _YEAR)] for k in used)
        is_odd = set(ends) & set(named("|".join([_INDEX, *_WEIGHTS[:2]]), names))
        if is_odd or not (weights or a == b != c or used[2] not in named(_MAY_MEASURE, names)):
            raise ask("the header does not say which columns are the source and the target")
    width = max(len(names), 2)
    maybe = weights or [k for k in rest if any(re.fullmatch(_QUANTITY, v[:100]) for v in values(k))]
    numeric = [k for k in maybe if any(map(is_number, values(k)))]
    # Under an unknown name, whole numbers are as likely to be years, codes or times as lengths.
    for k in numeric if len(numeric) == 1 else ():
        if weights or (k in named(_MAY_MEASURE, names) and not are(rf"{_WHOLE}|{_TIME}", k)):
            return Layout([*ends, k], width, names)
    doubt = _which_weight([brief(names[k]) for k in maybe], ends, maybe[0], top) if maybe else None
    return Layout(ends, width, names, doubt)


def without_weight(found: Layout, top: Lines) -> Layout:
    """The third column is in doubt, so shortest paths ask."""
    *ends, k = found.columns
    return found._replace(columns=ends, no_lengths=_which_weight([str(k)], ends, k, top))


def _which_weight(choices: Row, ends: list[int], column: int, top: Lines) -> InputError:
    problem = f"shortest paths need lengths, which may be in column {' or '.join(choices[:4])}"
    fix = (
        f"choose a column of plain numbers, as in {option('columns', (*ends, column))}, or count "
        f"edges with {option('columns', tuple(ends))}."
    )
    return top.error(0, Code.BAD_COLUMNS, problem, fix)


def _position(column: int | str, names: Row, top: Lines) -> int:
    if not isinstance(column, str):
        return int(column)
    if names.count(column) != 1:
        problem = f"{'several columns are' if column in names else 'no column is'} named"
        fix = nearest(column, set(names) - {column}, CHOOSE + ".")
        raise top.error(0, Code.BAD_COLUMNS, f"{problem} {brief(column)}", fix)
    return names.index(column)
