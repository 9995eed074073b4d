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
# As KONECT writes it, or as in "Undirected graph", "The graph is undirected" and "directed: no".
_DIRECTION = re.compile(
    r"(?i)%\s*(a?sym|bip)(?: +\w+)?\s*$|\W*(?:(?:this|the|an?|is|are|graph|network|edges|type"
    r"|simple|weighted|unweighted)\W+)*(un)?directed\b(\W+(?:false|no|0)\W*$)?"
)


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


def as_stated(edges: Edges, preface: list[Location], directed: bool | None) -> Edges:
    """Follow the comments and titles above the first edge. The first to give a direction counts."""
    for place in preface:
        # SNAP counts an undirected edge once even if it is listed twice, so more is no error.
        count = re.match(r"#\s*Nodes:\s*\d+\s+Edges:\s*(\d+)", place.text)
        if count and len(edges.src) < int(count[1]):
            raise miscount(int(count[1]), len(edges.src), "edges", place)
    for place in preface:
        if said := _DIRECTION.match(place.text):
            if said[1] == "bip" and np.isin(edges.src, edges.dst).any():
                problem = "the graph is bipartite, and its two sides use the same names"
                fix = f"name them apart; if they are one set, pass {option('skip', place.line)}."
                raise InputError(Code.AMBIGUOUS_FILE, problem, fix, place)
            if said[1] in ("sym", "bip") or bool(said[2]) != bool(said[3]):
                return edges._replace(
                    directed=False, how=f"{edges.how}; direction on line {place.line}"
                )
            return edges
    for place in preface:
        if directed is None and edges.directed and "undirected" in place.text.lower():
            fix = "pass directed=False (--undirected) or directed=True (--directed)."
            problem = "this line may say that the graph is undirected"
            raise InputError(Code.AMBIGUOUS_FILE, problem, fix, place)
    return edges
