"""Matrix Market and DIMACS files, which declare their sizes and number their vertices from 1."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from vyre.errors import Code
from vyre.graph.reading.edges import Edges, miscount
from vyre.graph.reading.options import error
from vyre.graph.reading.text import BLANKS, SPACE, Lines, matching
from vyre.graph.reading.values import Weights

# A declared vertex costs memory even if no edge mentions it, so a tiny file could ask for it all.
MAX_DECLARED = {"vertices": 1 << 28, "edges": 2**31 - 1}

PROBLEM = r"p[ \t]+[A-Za-z]+[ \t]+(\d{1,30})[ \t]+(\d{1,30})"
_BANNER = (
    r"(?i)%+\s*MatrixMarket\s+matrix\s+(coordinate|array)"
    r"\s+(pattern|(?:unsigned-)?integer|real|double|complex)\s+(general|(?:skew-)?symmetric|hermitian)"
)
_FIELDS = {
    "a": "a",
    "e": "e",
    "NUMBER": r"\S+",
    "WEIGHT": r"\S+",
    "INTEGER": r"[-+]?\d+",
}  # Others are vertices.


def read_matrix_market(name: str, blocks: Iterator[Lines]) -> Edges:
    """The entry in row i and column j is an edge from i to j."""
    blocks = (block.trimmed(BLANKS + ",;") for block in blocks)
    what = "a banner such as '%%MatrixMarket matrix coordinate real general'"
    top, (form, field, symmetry), blocks = _expect(name, blocks, _BANNER, what)
    if form == "array" or field == "complex" or symmetry == "hermitian":
        problem = f"a {'dense' if form == 'array' else 'complex'} matrix is not a list of edges"
        fix = "save it in coordinate form, as scipy.io.mmwrite does for a real sparse matrix."
        raise error(top.place(0), problem, fix, Code.NOT_A_GRAPH)
    blocks = (block.without("^%") if "%" in block.origin else block for block in blocks)
    size = r"\s+".join([r"(\d{1,30})"] * 3)
    top, sizes, blocks = _expect(name, blocks, size, "the line 'ROWS COLUMNS ENTRIES'")
    rows, columns, declared = map(int, sizes)
    if rows != columns:
        problem = f"the matrix is {rows:,} by {columns:,}, but that of a graph is square"
        fix = "give rows and columns the same numbering, and declare the larger size twice."
        raise error(top.place(0), problem, fix, Code.NOT_A_GRAPH)
    weight = "" if field == "pattern" else " INTEGER" if "integer" in field else " NUMBER"
    edges = _entries(top, blocks, "ROW COLUMN" + weight, rows, declared)
    if len(edges.src) != declared:
        raise miscount(declared, len(edges.src), "entries", top.place(0))
    if symmetry == "skew-symmetric":
        edges = edges.with_reverses(sign=-1)
    return edges._replace(
        directed=symmetry != "symmetric", how=f"Matrix Market, {field} {symmetry}"
    )


def read_dimacs(name: str, blocks: Iterator[Lines]) -> Edges:
    """`a` lines are arcs, `e` lines are undirected edges, and `n` lines describe a vertex."""
    blocks = (block.trimmed(BLANKS).without(r"^(?:[c#%]|n\s)") for block in blocks)
    what = "the DIMACS problem line, such as 'p sp VERTICES EDGES'"
    top, sizes, blocks = _expect(name, blocks, PROBLEM, what)
    vertices, declared = map(int, sizes)
    words = top.line(1).split() if len(top) > 1 else [""]
    kind = "e" if words[0] == "e" or (not declared and re.search("edge|col", top.line(0))) else "a"
    form = f"{kind} SOURCE TARGET" + " WEIGHT" * (len(words) != 3)
    edges = _entries(top, blocks, form, vertices, declared)
    if (found := len(edges.src)) != declared:
        # Some writers count both directions of an edge but list one, and some do the opposite.
        pairs = np.minimum(*edges[:2]).astype(np.int64) << 32 | np.maximum(*edges[:2])
        fewer, more = sorted([found, declared])
        if kind == "a" or more != 2 * fewer or len(np.unique(pairs)) != fewer:
            raise miscount(declared, found, "edges", top.place(0))
    return edges._replace(directed=kind == "a", how="DIMACS")


def _expect(
    name: str, blocks: Iterator[Lines], pattern: str, what: str
) -> tuple[Lines, list[str], Iterator[Lines]]:
    """The next block, the groups of the pattern in its first line, and all lines after that."""
    if (top := next(filter(None, blocks), None)) is None:
        raise error(
            None, f"{name} is cut short: it lacks {what}", "copy it again.", Code.WRONG_COUNT
        )
    if not (match := re.fullmatch(pattern, top.line(0))):
        fix = f"add or correct it; if this is a title, pass skip={top.numbers[0]}."
        raise error(top.place(0), f"expected {what}", fix, Code.NOT_A_GRAPH)
    return top, [group.lower() for group in match.groups()], itertools.chain([top[1:]], blocks)


def _entries(top: Lines, blocks: Iterator[Lines], form: str, vertices: int, count: int) -> Edges:
    """Each line has the fields of `form`, which may start with a letter that stands for itself."""
    for size, (noun, limit) in zip((vertices, count), MAX_DECLARED.items(), strict=True):
        problem = f"the file declares {size:,} {noun}, and the limit is {limit:,}"
        top.refuse(size > limit, problem, "correct it, or split the graph.", code=Code.FILE_LIMIT)
    words, start = form.split(), int(form[0].islower())
    pattern = f"[{BLANKS}]+".join(_FIELDS.get(word, r"\d{1,18}") for word in words)
    fix = "correct the line (decimals take a point), or what the file declares."
    ends, weights = [np.empty((2, 0), np.int32)], Weights(None, None, fix)
    for lines in filter(None, blocks):
        problem = f"expected '{form}', with vertices from 1 to {vertices}"
        lines.refuse(~matching(lines.text, f"^{pattern}$"), problem, fix)
        rows = lines.split(SPACE)
        pair = np.array([rows.column(start + k).cast(pa.int64()) for k in (0, 1)])
        rows.refuse(((pair < 1) | (pair > vertices)).any(axis=0), problem, fix)
        ends.append((pair - 1).astype(np.int32))
        if len(words) == start + 3:
            weights.add(rows, start + 2)
    src, dst = np.concatenate(ends, axis=1)
    return Edges(src, dst, weights.finish(), np.arange(1, vertices + 1))
