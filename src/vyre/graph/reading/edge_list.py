"""Edge lists: on each line a source, a target and perhaps a weight."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vyre.errors import Code, InputError, Location, brief
from vyre.graph.reading import layout
from vyre.graph.reading.comments import Comments, as_stated, says_unweighted
from vyre.graph.reading.edges import Edges
from vyre.graph.reading.layout import Layout, Row, is_header, is_number, named, named_ends
from vyre.graph.reading.options import CHOOSE, Options, option
from vyre.graph.reading.text import BLANKS, SPACE, Lines, Table, as_numpy, first, split
from vyre.graph.reading.values import Vertices, Weights

SAMPLE = 200  # The lines from which the layout is found.

_SEPARATORS = {SPACE: "spaces", "\t": "tabs", ",": "commas", ";": "semicolons"}
_ATTRIBUTES = r"[\s,;|]\{(?:'.*)?\}\s*$"  # NetworkX's.
_VALUE = r"(?:np\.\w+\(|Decimal\()?'?(?P<value>[-+]?[\d.][^\s,)'}]*)'?\)?[,}](?:\s|$|})"
_MAY_BE_LENGTH = r"\{.*: (?:'?[^\w']?\d|-?inf|nan|[\w.]*[(\[])"
_YES, _NO = "true|t|yes|y|1", "false|f|no|n|0"
# By a column's name, its values for an undirected edge and for a directed one.
_DIRECTIONS = {
    "(?:edge )?type|direction": ("undirected", "directed"),
    "(?:is )?directed": (_NO, _YES),
    "(?:is )?undirected": (_YES, _NO),
}


def no_edges(name: str) -> InputError:
    fix = "give a file with a source and a target on each line; if its names start like comments,"
    problem = f"{name} has no edges"
    return InputError(Code.NOT_A_GRAPH, problem, f"{fix} pass {option('comments', '')}.")


def read_edge_list(name: str, blocks: Iterator[Lines], options: Options) -> Edges:
    comments = Comments(options.comments)
    unread: list[Location] = []
    blocks = map(comments.remove, blocks)
    separator, keys, tables = _tables(name, blocks, comments, options, unread)
    top = next(tables)
    rows, lines = top.rows(), top.lines
    is_known = options.header is not None or keys is not None
    headings = int(bool(options.header)) if is_known else layout.count_headings(rows)
    names = [] if keys is None else ["source", "target", *keys]
    if not (is_known or headings or not rows):
        for place in [c for c in comments.first if c.line < lines.numbers[0]][-1:]:
            # SNAP and NumPy write the header as a comment.
            words = [w.strip() for w in place.text.lstrip("#%/ ").split(separator.strip() or None)]
            names = words if len(words) == len(rows[0]) and named_ends(words[:2]) else []
        headings = int(not names and str in map(type, options.columns or ()))
    if headings >= len(rows):
        raise no_edges(name)
    last, start = max(headings - 1, 0), lines.numbers[headings]
    names = rows[last] if headings else names
    found = layout.find_layout(names, rows[headings:], options.columns, lines[last:], separator)
    titles = [lines.place(k) for k in range(headings) if not is_header(rows[k])]
    preface = [place for place in comments.first + titles if place.line < start]
    if len(found.columns) == 3 and not (options.columns or names) and says_unweighted(preface):
        found = layout.without_weight(found, lines[last:])

    body = Table(lines[headings:], top.fields, top.starts[headings:], top.widths[headings:])
    edges, by_column = _collect(itertools.chain([body], tables), found, separator, options)
    is_sure = options.columns or "weight" in [names[k] for k in found.columns if k < len(names)]
    if unread and not (is_sure or edges.no_lengths):
        problem = "shortest paths need lengths, which may be in an attribute that was not read"
        fix = f"give every edge a plain number named 'weight', or {CHOOSE} to count edges."
        doubt = InputError(Code.BAD_COLUMNS, problem, fix, unread[0])
        edges = edges._replace(weights=None, no_lengths=doubt)
    if edges.labels.dtype.kind != "i":
        comments.check_none_is_an_edge(separator, len(rows[-1]))
    if not is_known and (reason := _doubt(rows[: last + 1], bool(headings), found, edges)):
        fix = (
            f"pass {option('header', True)} for a header, {option('header', False)} for an edge, "
            f"or {option('skip', int(lines.numbers[last]))} for a title or counts."
        )
        raise lines.error(last, Code.AMBIGUOUS_FILE, f"this line may not be an edge: {reason}", fix)
    edges = edges._replace(how=f"an edge list from line {start}, {edges.how}")
    return as_stated(edges, preface, options.directed, by_column)


def _tables(
    name: str, blocks: Iterator[Lines], comments: Comments, options: Options, unread: list[Location]
) -> tuple[str, Row | None, Iterator[Table]]:
    """The separator, the names of NetworkX's attributes if any, and the rows, sample first.

    `unread` gets the first line with another attribute that could be a length.
    """
    (sample, blocks), separator, keys = _sample(name, blocks), options.separator, None
    if hint := re.fullmatch(r"sep=([\t,;|])[\t,;]*", sample.line(0)):  # Excel's.
        sample, separator = sample[1:], separator or hint[1]
    bare = comments.remove_trailing(sample, None)
    if not options.header and not bare.matching(_ATTRIBUTES).false_count:
        keys = list(dict(re.findall(rf"[{{ ]'([^'\n]+)': {_VALUE}", sample.origin)))[:20]
    texts = [t[:2000] for t in pc.replace_substring_regex(bare.text, _ATTRIBUTES, "").to_pylist()]
    separator = separator or layout.find_separator(texts)
    if texts and re.match(rf"\s*[(\[{{<][^)\]}}>]*[{separator}].*[)\]}}>]|\d+: \d", texts[-1]):
        problem, fix = "the vertices have punctuation round them", "remove it, or quote the names."
        raise sample.error(len(texts) - 1, Code.BAD_ROW, problem, fix)

    def table(lines: Lines) -> Table:
        lines = comments.remove_trailing(lines, separator)
        if keys is not None:  # A weight that first comes after the sample is a field too many.
            parts = [pc.replace_substring_regex(lines.text, _ATTRIBUTES, "")]
            for key in dict.fromkeys([*keys, "weight"]):
                value = pc.extract_regex(lines.text, f"'{re.escape(key)}': {_VALUE}")
                parts.append(pc.struct_field(value, 0).fill_null("None" if key in keys else ""))
            others = pc.replace_substring_regex(
                lines.text, f"'({'|'.join(map(re.escape, keys))})':", ""
            )
            row = None if unread else first(pc.match_substring_regex(others, _MAY_BE_LENGTH))
            unread.extend([] if row is None else [lines.place(row)])
            lines = replace(lines, text=pc.binary_join_element_wise(*parts, separator))
        return split(lines, separator)

    return separator, keys, map(table, itertools.chain([sample], blocks))


def _sample(name: str, blocks: Iterator[Lines]) -> tuple[Lines, Iterator[Lines]]:
    """The first lines that are not blank, and the blocks after them."""
    texts: list[str] = []
    numbers: list[int] = []
    for block in blocks:
        lines = block.where(pc.not_equal(pc.utf8_trim(block.text, BLANKS + ",;"), ""))
        taken, rest = lines[: SAMPLE - len(texts)], lines[SAMPLE - len(texts) :]
        texts, numbers = texts + taken.text.to_pylist(), [*numbers, *taken.numbers]
        if len(texts) == SAMPLE or sum(map(len, texts)) > 1 << 20:
            break
    if not texts:
        raise no_edges(name)
    sample = Lines(name, pa.array(texts), np.array(numbers), "\n".join(texts))
    return sample, itertools.chain([rest], blocks)


def _collect(
    tables: Iterator[Table], found: Layout, separator: str, options: Options
) -> tuple[Edges, bool | None]:
    """The edges, and whether a column says that they are directed, if one says either."""
    names, columns, between = found.names, found.columns, _SEPARATORS.get(separator, separator)
    fix = f"correct it, or {CHOOSE}; if the first line is a header, pass {option('header', True)}."
    vertices, weights = Vertices(), Weights(options.decimal, "," if separator == ";" else ".", fix)
    kinds = {
        k: v for name, v in _DIRECTIONS.items() for k in named(name, names) if k not in columns
    }
    said: list[NDArray[np.bool_]] = []
    heads = [names[k] for k in columns[:2] if k < len(names) and not is_number(names[k])]
    for count, table in enumerate(table for table in tables if table.lines):
        _check_widths(table, found, between, count == 0 and not names)
        src, dst, *weight = map(table.column, columns)
        if len(heads) == 2 and heads[0] in table.lines.origin:
            _refuse_repeat(pc.and_(pc.equal(src, heads[0]), pc.equal(dst, heads[1])), table.lines)
        vertices.add(src, dst, table.lines)
        if weight:
            weights.add(weight[0], table.lines)
        each = [[_holds(table, k, values) for values in pair] for k, pair in kinds.items()]
        said += [np.any(each, axis=0)] if each else []
    shown = [brief(names[k]) if k < len(names) and names[k] else f"column {k}" for k in columns]
    roles = map(" ".join, zip(("source", "target", "weight"), shown, strict=False))
    (src, dst, labels), how = vertices.finish(), f"with {between} between {', '.join(roles)}"
    no_lengths = found.no_lengths or weights.inexact
    edges = Edges(src, dst, weights.finish(), labels, True, how, no_lengths)
    if options.directed is False or not any(map(np.any, said)):
        return edges, None
    both = np.concatenate(said, axis=1)[0]
    if both.all():
        return edges._replace(directed=False), False
    return edges.with_reverses(both), True


def _holds(table: Table, column: int, values: str) -> NDArray[np.bool_]:
    return as_numpy(pc.match_substring_regex(table.column(column), f"(?i)^({values})$"))


def _refuse_repeat(is_header_again: pa.BooleanArray, lines: Lines) -> None:
    if (row := first(is_header_again)) is not None:
        fix = f"remove it; for an edge, pass {option('header', False)} and {option('skip', 1)}."
        raise lines.error(row, Code.AMBIGUOUS_FILE, "this line repeats the header", fix)


def _check_widths(table: Table, found: Layout, between: str, is_first: bool) -> None:
    row = first((table.widths <= max(found.columns)) | (table.widths > found.width))
    if row is None:
        return
    width = int(table.widths[row])
    problem = f"the line has {width} field{'s' * (width > 1)} between {between}"
    fix = f"give it a source and a target, or name the separator: {option('separator', ';')}"
    if width > found.width:
        problem += f", not {found.width}"
        fix = f"quote any field that contains {between}, or {CHOOSE}"
    elif width > max(found.columns[:2]):
        problem, fix = "the edge has no weight", f"give it one, or leave the weights out: {CHOOSE}"
    if is_first and row == 0:
        fix += f"; for a title or counts, pass {option('skip', int(table.lines.numbers[0]))}"
        fix += f", and for a header, {option('header', True)}"
    if is_first:
        fix += ". Lists of neighbours, such as METIS's, are not read"
    raise table.lines.error(row, Code.BAD_ROW, problem, fix + ".")


def _doubt(rows: list[Row], are_headings: bool, found: Layout, edges: Edges) -> str | None:
    """What the whole graph says against how `rows` were read: as headings, or as the first edge."""
    has_numbers = edges.labels.dtype.kind == "i"
    if are_headings:
        words = [row[k] for row in rows for k in found.columns[:2] if k < len(row)]
        if has_numbers or (len(found.columns) == 3 and is_header(rows[-1])):
            return None
        is_used = any((edges.labels == word).any() for word in words)
        return "it looks like a header, but it names a vertex" if is_used else None
    ends, src, dst = [edges.src[0], edges.dst[0]], edges.src[1:], edges.dst[1:]
    names = edges.labels[ends].tolist()
    if all(re.fullmatch("[0-9]{1,18}", str(name)) for name in names) and len(src):
        size, count = map(int, names)
        if edges.weights is not None:  # A matrix gives its rows, its columns and its entries.
            count = edges.weights[0].item() if size == count else count * (count > 2)
        is_twice = 2 < count == len(src) / 2 and np.array_equal(np.sort(src), np.sort(dst))
        if count == len(src) or is_twice:
            highest = edges.labels[max(src.max(), dst.max())]
            if size >= (highest if has_numbers else len(edges.labels) - 2):
                metis = ", above edges or above METIS's lists of neighbours, which are not read"
                return "it could give the numbers of vertices and edges" + metis * (size == count)
    if has_numbers:
        return None
    others = [name for name in edges.labels[:1000] if name not in names]
    alone = [n for n, end in zip(names, ends, strict=True) if end not in src and end not in dst]
    if named_ends(rows[0]) and (len(alone) == 2 or not others) and (others or is_header(rows[0])):
        return "its names are those of a header"
    if others and all(map(is_number, others)) and not all(map(is_number, alone)):
        return "it has a name where the other lines have numbers"
    if others and len(alone) == 2 and edges.weights is None and not any(map(is_number, names)):
        shapes = ["" if len(n) == 1 else re.sub(r"\d+", "0", n) for n in names + others]
        if not set(shapes[:2]) <= set(shapes[2:]):  # As n1 and n2, or single letters, would be.
            return "neither of its names is used again"
    return None
