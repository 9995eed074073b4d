"""Matrix Market and DIMACS files, which declare their sizes and number their vertices from 1."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vyre.errors import Code, InputError, LimitError, brief
from vyre.graph.reading.edges import Edges, miscount
from vyre.graph.reading.options import option
from vyre.graph.reading.text import BLANKS, SPACE, Lines, as_numpy, first, split
from vyre.graph.reading.values import Weights

# A declared vertex costs memory even if no edge mentions it, so a tiny file could ask for it all.
MAX_DECLARED = {"vertices": 1 << 28, "edges": 2**31 - 1}

PROBLEM = r"p\s+([A-Za-z]+)\s+(\d{1,30})\s+(\d{1,30})"
_BANNER = (
    r"(?i)%+\s*MatrixMarket\s+matrix\s+coordinate\s+(pattern|(?:unsigned-)?integer|real|double)"
    r"\s+(general|symmetric|skew-symmetric)"
)


def read_matrix_market(name: str, blocks: Iterator[Lines]) -> Edges:
    """The entry in row i and column j is an edge from i to j."""
    top, blocks = _first_line(name, (block.trimmed(BLANKS + ",;") for block in blocks), "banner")
    if kind := re.search(r"(?i)\s(?:array|complex)\s", top.line(0)):
        problem = "a dense matrix" if "y" in kind[0].lower() else "a complex matrix"
        fix = "save it in coordinate form, as scipy.io.mmwrite does for a real sparse matrix."
        raise top.error(0, Code.NOT_A_GRAPH, f"{problem} is not a list of edges", fix)
    banner = _expect(
        top, _BANNER, "a banner such as '%%MatrixMarket matrix coordinate real general'"
    )
    field, symmetry = banner[1].lower(), banner[2].lower()
    blocks = (b.where(pc.invert(b.matching("^%"))) if "%" in b.origin else b for b in blocks)
    top, blocks = _first_line(name, blocks, "line with the size of the matrix")
    size = _expect(top, r"(\d{1,30})\s+(\d{1,30})\s+(\d{1,30})", "'ROWS COLUMNS ENTRIES'")
    rows, columns, declared = map(int, size.groups())
    _check_size(top, max(rows, columns), declared)
    if rows != columns:
        problem = f"the matrix is {rows:,} by {columns:,}, but that of a graph is square"
        fix = "give rows and columns the same numbering, and declare the larger size twice."
        raise top.error(0, Code.NOT_A_GRAPH, problem, fix)
    form = "ROW COLUMN" + {"pattern": "", "real": " NUMBER", "double": " NUMBER"}.get(
        field, " INTEGER"
    )
    edges = _entries(blocks, form, rows, f"Matrix Market, {field} {symmetry}")
    if len(edges.src) != declared:
        raise miscount(declared, len(edges.src), "entries", top.place(0))
    if symmetry == "skew-symmetric":
        edges = edges.with_reverses()
        if edges.weights is not None:
            edges.weights[declared:] *= -1
    return edges._replace(directed=symmetry != "symmetric")


def read_dimacs(name: str, blocks: Iterator[Lines]) -> Edges:
    """`a` lines are arcs, `e` lines are undirected edges, and `n` lines describe a vertex."""
    blocks = (block.trimmed() for block in blocks)
    blocks = (b.where(pc.invert(b.matching(r"^(?:[c#%]|n\s)"))) for b in blocks)
    top, blocks = _first_line(name, blocks, "DIMACS problem line")
    problem = _expect(top, PROBLEM, "the DIMACS problem line, such as 'p sp VERTICES EDGES'")
    vertices, declared = int(problem[2]), int(problem[3])
    _check_size(top, vertices, declared)
    kind, form = "e" if problem[1] in ("edge", "col") else "a", "SOURCE TARGET WEIGHT"
    if body := next(filter(None, blocks), None):
        kind, blocks = "e" if body.line(0)[0] == "e" else "a", itertools.chain([body], blocks)
        form = "SOURCE TARGET" if len(body.line(0).split()) == 3 else form
    edges = _entries(blocks, f"{kind} {form}", vertices, "DIMACS")
    if (found := len(edges.src)) != declared:
        # Some writers count both directions of an edge but list one, and some do the opposite.
        pairs = np.minimum(*edges[:2]).astype(np.int64) << 32 | np.maximum(*edges[:2])
        fewer, more = sorted([found, declared])
        if kind == "a" or more != 2 * fewer or len(np.unique(pairs)) != fewer:
            raise miscount(declared, found, "edges", top.place(0))
    return edges._replace(directed=kind == "a")


def _first_line(name: str, blocks: Iterator[Lines], what: str) -> tuple[Lines, Iterator[Lines]]:
    """And the lines after it."""
    if (top := next(filter(None, blocks), None)) is None:
        problem = f"{name} is cut short: it has no {what}"
        raise InputError(Code.WRONG_COUNT, problem, "copy or download it again.")
    return top[:1], itertools.chain([top[1:]], blocks)


def _expect(top: Lines, pattern: str, what: str) -> re.Match[str]:
    if match := re.fullmatch(pattern, top.line(0)):
        return match
    fix = f"add or correct it; if this is a title, pass {option('skip', int(top.numbers[0]))}."
    raise top.error(0, Code.NOT_A_GRAPH, f"expected {what}", fix)


def _check_size(top: Lines, *counts: int) -> None:
    for count, (noun, limit) in zip(counts, MAX_DECLARED.items(), strict=True):
        if count > limit:
            problem = f"the file declares {count:,} {noun}, and the limit is {limit:,}"
            fix = "correct this line, or split the graph."
            raise LimitError(Code.FILE_LIMIT, problem, fix, top.place(0))


def _entries(blocks: Iterator[Lines], form: str, vertices: int, how: str) -> Edges:
    """Each line has the fields of `form`, which may start with a letter that stands for itself."""
    words = form.split()
    start = int(words[0].islower())
    fix = "correct the line (decimals take a point), or what the file declares."
    ends, weights = [[np.empty(0, np.int32)] for _ in range(2)], Weights(None, None, fix)
    for lines in filter(None, blocks):
        table = split(lines, SPACE)
        bad = table.widths != len(words)
        if start:
            bad |= as_numpy(pc.not_equal(table.column(0), words[0]))
        if (row := first(bad)) is not None:
            raise table.lines.error(row, Code.BAD_ROW, f"expected '{form}'", fix)
        for k, found in enumerate(ends):
            digits = column = table.column(start + k)
            is_number = pc.and_(pc.ascii_is_decimal(column), pc.less(pc.binary_length(column), 19))
            if is_number.false_count:
                digits = pc.if_else(is_number, column, "0")
            numbers = as_numpy(digits.cast(pa.int64()))
            if (row := first((numbers < 1) | (numbers > vertices))) is not None:
                problem = f"the vertex {brief(column[row].as_py())} is not a number from 1 to "
                raise table.lines.error(row, Code.BAD_ROW, problem + str(vertices), fix)
            found.append((numbers - 1).astype(np.int32))
        if len(words) == start + 3:
            weights.add(column := table.column(start + 2), table.lines)
            if words[-1] == "INTEGER" and not weights.are_whole:
                row = first(pc.match_substring_regex(column, "[.eE]")) or 0
                raise table.lines.error(row, Code.BAD_ROW, f"expected '{form}'", fix)
    src, dst = map(np.concatenate, ends)
    return Edges(src, dst, weights.finish(), np.arange(1, vertices + 1), True, how, weights.inexact)
