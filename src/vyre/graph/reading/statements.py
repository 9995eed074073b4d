"""What an edge list states about its graph, in the lines above its edges or in a column."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from vyre.errors import Code, Location
from vyre.graph.reading.edges import Edges, miscount
from vyre.graph.reading.options import error

_YES, _NO = "true|t|yes|y|1", "false|f|no|n|0"
# By a column's name, its values for an undirected edge and for a directed one.
DIRECTIONS = {
    "(?:edge )?type|direction": ("undirected|mutual", "directed"),
    "(?:is )?directed": (_NO, _YES),
    "(?:is )?undirected": (_YES, _NO),
}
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


def as_stated(edges: Edges, preface: list[Location], by_row: Any, directed: bool | None) -> Edges:
    """`by_row` has two rows of flags: the edges that a column calls undirected, and directed."""
    said: dict[bool | None, Location] = {}  # Whether it is directed; None for a line in doubt.
    for place in reversed(preface):
        line = re.sub(r"^\W*(?:un)?directed(?: graph)? converted to ", "", place.text.lower())
        # SNAP counts an undirected edge once even if it is listed twice, so more is no error.
        count = re.match(r"#\s*nodes:\s*\d+\s+edges:\s*(\d+)", line)
        if count and len(edges.src) < int(count[1]):
            raise miscount(int(count[1]), len(edges.src), "edges", place)
        if konect := re.fullmatch(r"%\s*(a?sym|bip)(?: +\w+)?\s*", line):
            said[konect[1] == "asym"] = place
            if konect[1] == "bip" and np.isin(edges.src, edges.dst).any():
                problem = "the graph is bipartite, and its two sides use the same names"
                fix = f"name them apart; if they are one set, pass skip={place.line}."
                raise error(place, problem, fix, Code.AMBIGUOUS_FILE)
        elif line.count("directed") == 1 and (
            match := _SETTING.fullmatch(line) or _PHRASE.fullmatch(line)
        ):
            said[bool(match["negated"]) == bool(match.groupdict().get("denied"))] = place
        elif _DOUBTFUL.search(line):
            said[None] = place
    by_column = {not by_row[0].all()} if by_row.any() else set()
    stated = by_column | (said.keys() - {None} if by_column or True in said else said.keys())
    if directed is None and (None in stated or len(stated) > 1):
        place = said.get(None if None in stated else False) or said[True]
        doubt = "leaves it in doubt" if None in stated else "disagrees with another or a column"
        problem, fix = (
            f"this line about the direction {doubt}",
            "pass directed=False or directed=True.",
        )
        raise error(place, problem, fix, Code.AMBIGUOUS_FILE)
    if stated == {False}:
        where = f"; direction on line {said[False].line}" if False in said else ""
        return edges._replace(directed=False, how=edges.how + where)
    return edges.with_reverses(by_row[0]) if by_column and directed is not False else edges
