"""The comments of an edge list: which lines they are, and what they state about the graph."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from vyre.errors import Code, InputError, Location
from vyre.graph.reading.edges import Edges, miscount
from vyre.graph.reading.layout import is_header
from vyre.graph.reading.options import option
from vyre.graph.reading.text import BLANKS, SPACE, Lines
from vyre.graph.reading.values import FAILED_CELL

_KEPT = 200
# A lone mark in the first cell is a name, or heads a column of row numbers.
_NOT_A_COMMENT = rf'^[{BLANKS}]*(?:{FAILED_CELL}|[#%][,;][\pL\pN"])'
_KONECT = re.compile(r"(?i)%\s*(a?sym|bip)(?: +\w+)?\s*$")
_WORDS = r"(?:this|the|an?|is|are|graph|network|node|edges|type|simple|weighted|unweighted)"
_DIRECTED = r"(?P<negated>un-?|non[- ]?|not )?directed"
# As in "directed=False weighted=True", and as in "The graph is undirected".
_SETTING = re.compile(
    rf"(?:\W*|.*[,;] *|.*[:=] *\w+ +)\W*(?:is_?)?{_DIRECTED}(?: graph(?!: \d))?['\"]?\s*[:= ]\s*"
    r"(?:true|yes|1|(?P<denied>false|no|0))\s*(?:[,;()}].*|\.?|\s\w+\s*[:=].*)"
)
_PHRASE = re.compile(
    rf"\W*(?:{_WORDS}\W+)*{_DIRECTED}(?:\W+{_WORDS})*(?:[\s.]*|(?<!directed)\s*[:(,].*)"
)
_DOUBTFUL = re.compile(r"(?:un|non|\bnot\b.*|n't.*)\W?directed|directed\W*(?:[:=?]|false|no\b)")


class Comments:
    def __init__(self, marks: str | None) -> None:
        self._are_stated = marks is not None
        self._marks = ["#", "%", "//"] if marks is None else list(marks)
        self._tight: list[Lines] = []  # Such as `#python,#rust`, where the mark may start a name.
        self.first: list[Location] = []

    def remove(self, lines: Lines) -> Lines:
        marks = [re.escape(mark) for mark in self._marks if mark[0] in lines.origin]
        if not marks:
            return lines
        mark = f"^[{BLANKS}]*(?:{'|'.join(marks)})"
        is_comment = lines.matching(mark)
        if not self._are_stated and is_comment.true_count:
            is_comment = pc.and_not(is_comment, lines.matching(_NOT_A_COMMENT))
        found = replace(lines.where(is_comment), origin="")
        if not self._are_stated:
            self._tight.append(found.where(found.matching(rf"{mark}[^ \t].*[^[:punct:] \t]")))
        self.first += map(found.place, range(min(len(found), _KEPT - len(self.first))))
        return lines.where(pc.invert(is_comment))

    def remove_trailing(self, lines: Lines, separator: str | None) -> Lines:
        """`1 2 # note`. Between other separators than spaces, a name such as `Flat # 2` is kept."""
        if "#" not in self._marks or "#" not in lines.origin:
            return lines
        after_numbers = r"^(\s*\d+[\s,;]+\d[-+.\deE\s,;]*)\s#(?:[^A-Z].*|[A-Z][a-z ].*)?$"
        text = pc.replace_substring_regex(lines.text, after_numbers, r"\1")
        if separator == SPACE:
            text = pc.replace_substring_regex(text, r'^([^"]*?)\s#\s.*$', r"\1")
        return replace(lines, text=text)

    def check_none_is_an_edge(self, separator: str, width: int) -> None:
        """For a file whose vertices are names."""
        for lines in self._tight:
            for row, text in enumerate(lines.text.to_pylist()):
                fields = text.split(None if separator == SPACE else separator)
                fits = len(fields) == width if separator == SPACE else len(fields) >= 2
                if fits and not is_header(fields):
                    fix = (
                        f"pass {option('comments', text.strip(BLANKS)[0])} if it is a comment, "
                        f"or {option('comments', '')} if it is an edge."
                    )
                    problem = "this line could be a comment or an edge"
                    raise lines.error(row, Code.AMBIGUOUS_FILE, problem, fix)


def as_stated(
    edges: Edges, preface: list[Location], directed: bool | None, by_column: bool | None
) -> Edges:
    """Follow the lines above the first edge. `by_column` is whether a column says "directed"."""
    for place in preface:
        # SNAP counts an undirected edge once even if it is listed twice, so more is no error.
        count = re.match(r"#\s*Nodes:\s*\d+\s+Edges:\s*(\d+)", place.text)
        if count and len(edges.src) < int(count[1]):
            raise miscount(int(count[1]), len(edges.src), "edges", place)
        konect = _KONECT.match(place.text)
        if konect and konect[1].lower() == "bip" and np.isin(edges.src, edges.dst).any():
            problem = "the graph is bipartite, and its two sides use the same names"
            fix = f"name them apart; if they are one set, pass {option('skip', place.line)}."
            raise InputError(Code.AMBIGUOUS_FILE, problem, fix, place)
    said = [(place, _says_directed(place.text.lower())) for place in preface]
    stated = {says: place for place, says in reversed(said) if says is not None}
    unclear = [place for place, says in said if says is None and "directed" in place.text.lower()]
    if len({*stated, by_column} - {None}) > 1:
        place = stated.get(False) or stated[True]
        problem = "another line or a column disagrees with this line about the direction"
    elif False in stated and (directed is not None or not unclear):
        how = f"{edges.how}; direction on line {stated[False].line}"
        return edges._replace(directed=False, how=how)
    else:
        doubts = [p for p in unclear if False in stated or _DOUBTFUL.search(p.text.lower())]
        if not doubts or True in stated or not edges.directed:
            return edges
        place, problem = doubts[0], "this line leaves in doubt whether the graph is directed"
    if directed is not None:
        return edges
    fix = "pass directed=False (--undirected) or directed=True (--directed)."
    raise InputError(Code.AMBIGUOUS_FILE, problem, fix, place)


def _says_directed(line: str) -> bool | None:
    """None unless the line gives a direction, and has only one reading."""
    if konect := _KONECT.match(line):
        return konect[1] == "asym"
    line = re.sub(r"^\W*(?:un)?directed(?: graph)? converted to ", "", line)
    said = line.count("directed") == 1 and (_SETTING.fullmatch(line) or _PHRASE.fullmatch(line))
    return bool(said["negated"]) == bool(said.groupdict().get("denied")) if said else None


def says_unweighted(preface: list[Location]) -> bool:
    return any(re.search(r"(?i)\bunweighted\b|weighted\W+false", place.text) for place in preface)
