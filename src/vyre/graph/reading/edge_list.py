"""Edge lists: on each line a source, a target and perhaps a weight."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from vyre.errors import Code, Location, brief
from vyre.graph.reading.edges import Edges
from vyre.graph.reading.layout import (
    SAMPLE,
    Layout,
    find_layout,
    find_separator,
    is_header,
    is_number,
    named,
    named_ends,
)
from vyre.graph.reading.options import CHOOSE, Options, error
from vyre.graph.reading.statements import DIRECTIONS, as_stated
from vyre.graph.reading.text import BLANKS, SPACE, Lines, matching
from vyre.graph.reading.values import FAILED_CELL, Vertices, Weights

_SEPARATORS = {SPACE: "spaces", "\t": "tabs", ",": "commas", ";": "semicolons"}
# A lone mark in the first cell is a name, or heads a column of row numbers.
_NOT_A_COMMENT = rf'^[{BLANKS}]*(?:{FAILED_CELL}|[#%][,;][\pL\pN"])'
# As in `1 2 # note`. Between other separators than spaces, a name such as `Flat # 2` is kept.
_NOTE_AFTER_NUMBERS = r"^(\s*\d+[\s,;]+\d[-+.\deE\s,;]*)\s#(?:[^A-Z].*|[A-Z][a-z ].*)?$"
_NOTE_AFTER_WORDS = r'^([^"]*?)\s#\s.*$'
_ATTRIBUTES = r"[\s,;|]\{(?:'.*)?\}\s*$"  # NetworkX's.
_VALUE = r"(?:np\.\w+\(|Decimal\()?'?(?P<value>[-+]?[\d.][^\s,)'}]*)'?\)?[,}](?:\s|$|})"
_MAY_BE_LENGTH = r"\{.*: (?:'?[^\w']?\d|-?inf|nan|[\w.]*[(\[])"


class EdgeList:
    """The first lines settle the separator, the layout and the names of NetworkX's attributes."""

    def __init__(self, options: Options) -> None:
        self._options, self._separator = options, ""
        self._comments: list[Lines] = []
        self._keys: list[str] | None = None  # The attributes that become columns.
        self._unread: Location | None = None  # A line with another one, which may be a length.

    def read(self, name: str, blocks: Iterator[Lines]) -> Edges:
        tables, options = filter(None, map(self._rows, blocks)), self._options
        if top := next(tables, None):
            notes = [c.place(k) for c in self._comments for k in range(min(len(c), SAMPLE))]
            layout = find_layout(top[:SAMPLE], notes, self._separator, self._keys, options)
        if not (top and layout):
            fix = "put a source and a target on each line; for names like #tag, pass comments=''."
            raise error(None, f"{name} has no edges", fix, Code.NOT_A_GRAPH)
        edges, by_row = self._collect(top, tables, layout)
        if options.comments is None and not (
            edges.labels.dtype.kind == "i" and 0 in layout.columns
        ):
            self._check_comments(len(top.fields[-1]))
        if options.header is None and self._keys is None and (why := _doubt(top, layout, edges)):
            place = layout.place
            fix = f"pass header=True for a header, header=False for an edge, or skip={place.line}."
            raise error(place, f"this line may not be an edge: {why}", fix, Code.AMBIGUOUS_FILE)
        return as_stated(edges, layout.preface, by_row, options.directed)

    def _rows(self, lines: Lines) -> Lines | None:
        stated = self._options.comments
        marks = [m for m in (["#", "%", "//"] if stated is None else stated) if m in lines.origin]
        if marks:
            is_comment = matching(lines.text, f"^[{BLANKS}]*(?:{'|'.join(map(re.escape, marks))})")
            if stated is None:
                is_comment &= ~matching(lines.text, _NOT_A_COMMENT)
            self._comments.append(replace(lines[is_comment], origin=""))
            lines = lines[~is_comment]
        lines = lines.replaced(_NOTE_AFTER_NUMBERS, r"\1") if "#" in marks else lines
        if not self._separator:
            if not (lines := lines.without(f"^[{BLANKS},;]*$")):
                return None
            lines = self._settle(lines)
        if "#" in marks and self._separator == SPACE:
            lines = lines.replaced(_NOTE_AFTER_WORDS, r"\1")
        return self._with_attributes(lines).split(self._separator)

    def _settle(self, lines: Lines) -> Lines:
        if hint := re.fullmatch(r"sep=([\t,;|])[\t,;]*", lines.line(0)):  # Excel's.
            lines = lines[1:]
        top = lines[:SAMPLE]
        if not self._options.header and matching(top.text, _ATTRIBUTES).all():
            found = re.findall(rf"[{{ ]'([^'\n]+)': {_VALUE}", "\n".join(top.text.to_pylist()))
            self._keys = list(dict(found))[:20]
        top = top.replaced(_ATTRIBUTES, "")
        self._separator = self._options.separator or (hint[1] if hint else find_separator(top))
        wrapped = rf"^(?:\s*[(\[{{<][^)\]}}>]*[{self._separator}].*[)\]}}>]|\d+: \d)"
        problem, fix = "the vertices have punctuation round them", "remove it, or quote the names."
        top[-1:].refuse(matching(top[-1:].text, wrapped), problem, fix)
        return lines

    def _with_attributes(self, lines: Lines) -> Lines:
        """As columns. A weight that first comes after the sample is a field too many."""
        if self._keys is None:
            return lines
        parts = [lines.replaced(_ATTRIBUTES, "").text]
        for key in dict.fromkeys([*self._keys, "weight"]):
            value = pc.extract_regex(lines.text, f"'{re.escape(key)}': {_VALUE}")
            parts.append(pc.struct_field(value, 0).fill_null("None" if key in self._keys else ""))
        others = lines.replaced(f"'({'|'.join(map(re.escape, self._keys))})':", "")
        for row in np.flatnonzero(matching(others.text, _MAY_BE_LENGTH))[:1]:
            self._unread = self._unread or lines.place(row)
        return replace(lines, text=pc.binary_join_element_wise(*parts, self._separator))

    def _collect(self, top: Lines, rest: Iterator[Lines], layout: Layout) -> tuple[Edges, Any]:
        """The edges, and what any column says of the direction of each."""
        names, columns, start = layout.names, layout.columns, top.numbers[layout.headings]
        between = _SEPARATORS.get(self._separator, self._separator)
        fix = f"correct it, or {CHOOSE}; if the first line is a header, pass header=True."
        weights = Weights(self._options.decimal, "," if self._separator == ";" else ".", fix)
        vertices, by_row = Vertices(), [np.zeros((2, 0), bool)]
        kinds = {k: v for n, v in DIRECTIONS.items() for k in named(n, names) if k not in columns}
        heads = [names[k] for k in columns[:2] if k < len(names) and not is_number(names[k])]
        for rows in itertools.chain([top[layout.headings :]], rest):
            _check_widths(rows, layout, between, start)
            if self._separator == SPACE and len(columns) <= max(columns) < len(names):
                has_gap = (np.diff(rows.fields.offsets) < len(names)) & matching(
                    rows.text, r"\S  +\S"
                )
                rows.refuse(has_gap, "an empty field may shift the columns", 'write it as "".')
            if len(heads) == 2 and heads[0] in rows.origin:
                is_repeat = pc.and_(*map(pc.equal, map(rows.column, columns), heads))
                fix = f"remove it; for an edge, pass header=False and skip={layout.place.line}."
                rows.refuse(
                    is_repeat, "this line repeats the header", fix, code=Code.AMBIGUOUS_FILE
                )
            vertices.add(rows, *columns[:2])
            if columns[2:]:
                weights.add(rows, columns[2])
            said = [[matching(rows.column(k), f"(?i)^({v})$") for v in kinds[k]] for k in kinds]
            by_row += [np.any(said, axis=0)] if said else []
        (src, dst), labels = vertices.finish(top.file)

        def shown(k: int) -> str:
            return brief(names[k]) if any(names[k : k + 1]) else f"column {k}"

        roles = map("{} {}".format, ("source", "target", "weight"), map(shown, columns))
        how = f"an edge list from line {start}, with {between} between {', '.join(roles)}"
        edges = Edges(src, dst, weights.finish(), labels, how=how)
        if layout.lengths or (self._unread and not (columns[2:] or self._options.columns)):
            where = " or ".join(map(shown, layout.lengths[:4])) or "an attribute that was not read"
            problem = f"shortest paths need lengths, which may be in {where}"
            chosen = (*columns, layout.lengths[0] if layout.lengths else 2)
            fix = f"choose plain numbers, as in columns={chosen}, or count edges with "
            fix += f"columns={chosen[:2]}."
            place = layout.place if layout.lengths else self._unread
            edges = edges._replace(no_lengths=error(place, problem, fix, Code.BAD_COLUMNS))
        return edges, np.hstack(by_row)

    def _check_comments(self, width: int) -> None:
        """Unless the first column has numbers, the mark in `#python,#rust` may start a field."""
        for lines in self._comments:
            tight = lines[matching(lines.text, r"^\s*(?:[#%]|//)[^ \t].*[^[:punct:] \t]")]
            for row, text in enumerate(tight.text.to_pylist()):
                fields = text.split(self._separator.strip(SPACE) or None)
                fits = len(fields) == width if self._separator == SPACE else len(fields) >= 2
                if fits and not is_header(fields):
                    problem = "this line could be a comment or an edge"
                    fix = f"pass comments='{text.strip()[0]}' for a comment, or else comments=''."
                    raise error(tight.place(row), problem, fix, Code.AMBIGUOUS_FILE)


def _check_widths(rows: Lines, layout: Layout, between: str, start: int) -> None:
    widths = np.diff(rows.fields.offsets)
    for row in np.flatnonzero((widths <= max(layout.columns)) | (widths > layout.width))[:1]:
        problem = f"the line has {widths[row]} field{'s' * int(widths[row] > 1)} between {between}"
        fix = "give it a source and a target, or name the separator, as in separator=';'"
        if widths[row] > layout.width:
            problem += f", not {layout.width}"
            fix = f"quote any field that contains {between}, or {CHOOSE}"
        elif widths[row] > max(layout.columns[:2]):
            problem, fix = "the edge has no weight", f"give it one, or leave them out: {CHOOSE}"
        if rows.numbers[row] == start:
            fix += f"; for a title or counts, pass skip={start}, and for a header, header=True"
        if rows.numbers[0] == start and not layout.names:
            fix += ". Lists of neighbours, such as METIS's, are not read"
        raise error(rows.place(row), problem, fix + ".")


def _doubt(top: Lines, layout: Layout, edges: Edges) -> str | None:
    """What the whole graph says against how its first rows were read."""
    rows, labels = top.fields[: layout.headings or 1].to_pylist(), edges.labels
    has_names = labels.dtype.kind != "i"
    if layout.headings:
        words = [row[k] for row in rows for k in layout.columns[:2] if k < len(row)]
        is_sure = not has_names or (layout.columns[2:] and is_header(rows[-1]))
        is_used = not is_sure and any(word in labels for word in words)
        return "it looks like a header, but it names a vertex" if is_used else None
    ends, src, dst = [edges.src[0], edges.dst[0]], edges.src[1:], edges.dst[1:]
    names = labels[ends].tolist()
    if all(re.fullmatch("[0-9]{1,18}", str(name)) for name in names) and len(src):
        size, count = map(int, names)
        if edges.weights is not None:  # A matrix gives its rows, its columns and its entries.
            count = edges.weights[0].item() if size == count else count * (count > 2)
        is_twice = 2 < count == len(src) / 2 and np.array_equal(np.sort(src), np.sort(dst))
        least = len(labels) - 2 if has_names else labels[max(src.max(), dst.max())]
        if (count == len(src) or is_twice) and size >= least:
            metis = ", above edges or above METIS's lists of neighbours, which are not read"
            return "it could give the numbers of vertices and edges" + metis * (size == count)
    others = [name for name in labels[:1000] if name not in names]
    alone = [labels[end] for end in ends if end not in src and end not in dst]
    if rows[0] == ["0", "1", "2"][: len(rows[0])] and len(alone) == 2 and others:
        if "2" not in map(str, others):
            return "it could number the columns, as pandas does"
    if not has_names:
        return None
    if named_ends(rows[0]) and (len(alone) == 2 if others else is_header(rows[0])):
        return "its names are those of a header"
    if others and all(map(is_number, others)) and not all(map(is_number, alone)):
        return "it has a name where the other lines have numbers"
    may_be_title = edges.weights is None or any(np.diff(top.numbers[:3], 2) < 0)  # It stands apart.
    if others and len(alone) == 2 and may_be_title and not any(map(is_number, names)):
        shapes = ["" if len(n) == 1 else re.sub(r"\d+", "0", n) for n in names + others]
        if not set(shapes[:2]) <= set(shapes[2:]):  # As n1 and n2, or single letters, would be.
            return "neither of its names is used again"
    return None
