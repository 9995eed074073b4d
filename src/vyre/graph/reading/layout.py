"""Find the separator, the header and the columns of an edge list from its first lines."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

from vyre.errors import Code, Location, brief, nearest
from vyre.graph.reading.options import CHOOSE, MAX_COLUMNS, Options, error
from vyre.graph.reading.text import BLANKS, QUOTED, SPACE, Lines

Row = list[str]

SAMPLE = 200  # The rows from which the layout is found.
_MAX_TITLES = 10
_CHOOSE = f"{CHOOSE} or columns=(0, 1, 2)."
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
# Names of a weight, the surest first. The third kind may be any word of a name, as in travel_time.
_WEIGHTS = (
    "(?:edge )?weights?",
    "(?:edge )?(?:w|wt|cost|distance|dist|length)",
    _MAY_MEASURE + r"\b(?:weight|cost|dist|distance|len|length|val|value|count|amount|score"
    "|rating|capacity|strength|price|fare|toll|duration|travel|delay|latency|km|mi|mile|m"
    r"|(?:kilo)?met(?:er|re)|hour|minute|min|second|sec|ms|freq|frequency|flow)s?\b.*",
    "n",
)
_INDEX = "|id|index|key|edge|edge id|unnamed 0"
_NUMBER = r"\s*[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?\s*"
_WORD = r"(?i)(?!(n/?a|nan|null|none|nil|inf|infinity)$)[^\W\d]"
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
_PLAIN = r"(?:a b|i j|p q|x y|rows? col(?:umn)?s?|([a-z]*)[01] \1[12]) .*"
_PLAIN_WEIGHT = rf"(?={_PLAIN})\w+ \w+ (?:[a-su-z]|data|(?:v|x|col|column)?[23])"
_UNWEIGHTED = r"(?i)\bunweighted\b|weighted\W+false"
# Lines that blanks divide although they hold a mark: a decimal comma, or tabs among spaces.
_SPACED = r"(?:[^\s,;|]+ +){2}[-+]?\d+,\d+$|\d+ +\d+\s|\d+\t\d+ +[\d.]+$"
_ALIGNED = r"\S+\t\t+\S+(?:\t+\S+)?$|\d+ +\d+[^\t]*$"


class Layout(NamedTuple):
    headings: int  # The rows above the first edge.
    place: Location  # The last of them, or else that edge.
    preface: list[Location]  # The comments and titles above it.
    names: Row  # Empty if there is no header.
    width: int  # No row may have more fields.
    columns: list[int]  # The source, the target and any weight.
    lengths: list[int]  # Columns that may or may not be weights.


def is_number(field: str) -> bool:
    return bool(re.fullmatch(_NUMBER, field[:100]))


def find_separator(sample: Lines) -> str:
    """The mark that divides most lines, if one divides half of them; otherwise spaces."""
    lines = [re.sub(QUOTED, "q", line[:2000]).strip(BLANKS) for line in sample.text.to_pylist()]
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
        """Each column with one of the words, that word, and the kind of thing that it holds."""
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


def find_layout(
    top: Lines, comments: list[Location], separator: str, keys: Row | None, options: Options
) -> Layout | None:
    """None if the rows have no edge. `keys` name the columns that were NetworkX's attributes."""
    rows, names = top.fields.to_pylist(), [] if keys is None else ["source", "target", *keys]
    is_known = options.header is not None or keys is not None
    is_by_name = str in map(type, options.columns or ())
    headings = int(bool(options.header)) if is_known else _count_headings(rows)
    if not is_known and len(rows) > 1 and len(rows[1]) == len(rows[0]) + 1:
        # pandas numbers its unnamed columns, and leaves the row numbers' heading blank.
        numbered = " " + " ".join(map(str, range(len(rows[0]))))
        headings = headings or int(top.line(0).rstrip() == numbered and top.line(1)[0] != " ")
    if not (is_known or headings):
        for place in [note for note in comments if note.line < top.numbers[0]][-1:]:
            # SNAP and NumPy write the header as a comment.
            words = [w.strip() for w in place.text.lstrip("#%/ ").split(separator.strip() or None)]
            names = words if len(words) == len(rows[0]) and named_ends(words[:2]) else []
        headings = int(is_by_name and not names)
    if not (body := rows[headings:]):
        return None
    titles = [top.place(k) for k in range(headings) if not is_header(rows[k])]
    preface = [place for place in comments + titles if place.line < top.numbers[headings]]
    names, place = rows[headings - 1] if headings else names, top.place(max(headings - 1, 0))
    width = mode(sorted(len(row) for row in body if len(row) > 1) or [2])
    if 2 <= len(names) == width - 1 and (is_by_name or not options.columns):
        names = _over_row_names(names, body, top[max(headings - 1, 0) :], separator)
    if options.columns:
        columns = _as_chosen(options.columns, names, place)
        return Layout(headings, place, preface, names, MAX_COLUMNS, columns, [])
    if len(names) != width and (separator == SPACE or not named_ends(names)):
        names = []  # It is a title, or a name of two words has shifted the others.
    columns, lengths = _find_columns(names, body, width := len(names) or width, place)
    if not names and any(re.search(_UNWEIGHTED, line.text) for line in preface):
        columns, lengths = columns[:2], lengths or columns[2:]
    return Layout(headings, place, preface, names, width, columns, lengths)


def _refuse(is_in_doubt: object, place: Location, problem: str, fix: str = _CHOOSE) -> None:
    if is_in_doubt:
        raise error(place, problem, fix, Code.BAD_COLUMNS)


def _over_row_names(names: Row, rows: list[Row], top: Lines, separator: str) -> Row:
    """R and pandas give the column of row names no heading. R quotes it, and pandas indents."""
    header, first, are_ends = top.line(0), top[:2].line(-1), named_ends(names)
    is_key = len({row[0] for row in rows}) == len(rows)
    is_indented = separator == SPACE and re.match(" " if are_ends else r" \S", header)
    if (is_key and header[0] == first[0] == '"') or (is_indented and first[0] != " "):
        return ["", *names]
    problem = f"the header has {len(names)} names, but the rows have {len(names) + 1} fields"
    _refuse(is_key or (are_ends and (separator != SPACE or names[2:])), top.place(0), problem)
    return names


def _as_chosen(chosen: Sequence[int | str], names: Row, place: Location) -> list[int]:
    for name in chosen:
        if isinstance(name, str) and (count := names.count(name)) != 1:
            problem = f"{'several columns are' if count else 'no column is'} named {brief(name)}"
            _refuse(True, place, problem, nearest(name, set(names) - {name}, _CHOOSE))
    columns = [names.index(c) if isinstance(c, str) else int(c) for c in chosen]
    _refuse(len(set(columns)) < len(columns), place, "a column is chosen twice")
    return columns


def _count_headings(rows: list[Row]) -> int:
    """The rows above the first edge: any titles, then names of the ends or words above numbers."""
    filled = [[field for field in row if field] or [""] for row in rows]
    worded = itertools.takewhile(lambda row: not is_number(row[0]), filled[: _MAX_TITLES + 1])
    for k in reversed(range(len(list(worded)))):
        row, below = rows[k], rows[k + 1 :]
        above_ids = bool(below) and all(is_number(f) for r in filled[k + 1 :] for f in r[:2])
        follows_titles = all(len(title) != len(filled[k]) for title in filled[:k])
        if is_header(row) and not any(map(is_number, row)) and (follows_titles or above_ids):
            return k + 1
        if above_ids and not any(map(is_number, filled[k][:2])):
            is_heading = not (len(row) == len(below[0]) > 2 and is_number(row[-1]))
        else:  # A word above numbers, or no name above pandas' row numbers.
            is_heading = len(row) > 2 and any(
                (c > 1 and re.match(_WORD, name) if c else not name)
                and 2 * sum(len(r) == len(row) and is_number(r[c]) for r in below) > len(below)
                for c, name in enumerate(row)
            )
        if is_heading and follows_titles and not any(map(is_header, rows[k - 1 : k])):
            return k + 1
    return 0


def _find_columns(
    names: Row, rows: list[Row], width: int, place: Location
) -> tuple[list[int], list[int]]:
    """The source, the target and any weight; and the columns that may or may not be weights."""
    values = [[row[k][:100] for row in rows if k < len(row) and row[k]] for k in range(width)]

    def are(pattern: str, k: int) -> bool:
        return all(re.fullmatch(pattern, value) for value in values[k] or [""])

    def have(pattern: str, k: int) -> bool:
        return any(re.fullmatch(pattern, value) for value in values[k])

    pairs, first = named_ends(names), len(named("|unnamed 0", names[:1]))
    used = list(itertools.dropwhile(lambda k: not values[k], range(first, width)))
    ends = list(pairs[0]) if pairs else used[:2] if len(used) > 1 else [0, 1]
    rest = sorted(set(used) - {*ends, *named(_INDEX, names)})
    weights = next(filter(None, ([k for k in named(w, names) if k in rest] for w in _WEIGHTS)), [])
    measures, heading = named(_MAY_MEASURE, names), [" ".join(names[k] for k in used if names)]
    if pairs:
        shown = ", or ".join(f"{brief(names[s])} and {brief(names[t])}" for s, t in pairs[:3])
        _refuse(len(pairs) > 1, place, f"the source and the target could be {shown}")
        rivals = [k for k in rest if k not in weights and not are(_TIME, k)]
        period = [k for k in named("from|to|start|end", names) if are(f"{_TIME}|{_YEAR}", k)]
        _refuse(rivals[1:] and set(ends) <= set(period), place, f"{shown} hold times")
        # In source,user,target_user the first column may say where the row came from.
        things = [set(named(f".*{thing}.*", names)) for thing in _THINGS]
        is_uneven = any(len(t & set(ends)) == 1 and t & set(rivals) for t in things)
        _refuse(is_uneven, place, f"{shown} may not be a pair")
    elif len(used) > 2:
        _refuse(used[3:], place, f"no header says which of {width} columns hold the edges")
        a, b, c = ([are(kind, k) for kind in (_WHOLE, _NUMBER, _TIME, _YEAR)] for k in used)
        if not names or (named(_PLAIN_WEIGHT, heading) and c[1]):
            is_relation = a[0] and c[0] and are(r"\W*[^\W\d].*", used[1])
            _refuse(is_relation, place, "the second column has words between numbers")
            is_weight = a[1] and not a[0] and are(r"\d+", used[1]) and are(r"\d+", used[2])
            _refuse(is_weight, place, "the first column has fractions, as if it held the weights")
            return (ends, used[2:]) if are(_TIME, used[2]) else (used, [])
        # The first two are the ends only if the third is a measure or another kind of value.
        is_odd = set(ends) & set(named("|".join([_INDEX, *_WEIGHTS[:2]]), names))
        is_other = weights or a == b != c or used[2] not in measures or named(_PLAIN, heading)
        _refuse(is_odd or not is_other, place, "the header does not say which are the ends")
    lengths = weights or [k for k in rest if have(_QUANTITY, k)]
    match [k for k in lengths if have(_NUMBER, k)]:
        # Under an unknown name, whole numbers are as likely to be years, codes or times as lengths.
        case [k] if weights or (k in measures and have(f"(?!(?:{_WHOLE}|{_TIME})$){_NUMBER}", k)):
            return [*ends, k], []
    return ends, lengths
