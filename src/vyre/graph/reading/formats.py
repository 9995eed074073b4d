"""Open a file, recognise its format, and build the graph."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from vyre.errors import ArgumentError, Code, InputError, UnsupportedError, brief, install_extra
from vyre.float_mode import in_default_mode
from vyre.graph.graph import Graph
from vyre.graph.reading.edges import Edges
from vyre.graph.reading.options import Options

if TYPE_CHECKING:
    from vyre.graph.reading.text import Lines

_MATRIX_MARKET = re.compile(r"^\W*%\s*MatrixMarket\b", re.IGNORECASE | re.MULTILINE)
_DIMACS = re.compile(r"p\s+[A-Za-z]+\s+\d+\s+\d+\s*$")
_OTHER_FORMAT = re.compile(
    r"<\?xml|<graphml|<gexf|\*vertices\s|graph\s*\[|(?:strict\s+)?(?:di)?graph\b[^{,;]*\{|[\[{]\s*(?:[\[{\"]|$)",
    re.IGNORECASE,
)


@in_default_mode
def read(
    path: str | os.PathLike[str],
    directed: bool | None = None,
    *,
    header: bool | None = None,
    skip: int = 0,
    separator: str | None = None,
    columns: Sequence[int | str] | None = None,
    decimal: str | None = None,
    comments: str | None = None,
) -> Graph:
    """The graph in an edge list, a Matrix Market file or a DIMACS file, which may be gzipped.

    `directed=None` follows the file; an edge list is directed. `skip` passes over that many lines.
    The other options are for edge lists, and are needed only when an error asks for one:

    - `header`: whether the first row names the columns.
    - `separator`: one character; a space stands for any run of spaces and tabs.
    - `columns`: the source, the target and any weight, by name or counting from 0.
    - `decimal`: the decimal mark of the weights, `"."` or `","`.
    - `comments`: the characters that start a comment; `""` if there are no comments.
    """
    options = Options(directed, header, skip, separator, columns, decimal, comments)
    edges = read_edges(path, options)
    return Graph.from_edges(
        edges.src, edges.dst, edges.weights, len(edges.labels), edges.directed, labels=edges.labels
    )


def read_edges(path: str | os.PathLike[str], options: Options) -> Edges:
    if not isinstance(path, str | bytes | os.PathLike):
        raise ArgumentError(
            Code.ARGUMENT_TYPE, f"{brief(path)} is not a path", "give a file's name."
        )
    name = os.fsdecode(path)
    with _needing_the_extra():
        from vyre.graph.reading import text
    try:
        with open(name, "rb") as file:
            with contextlib.closing(text.blocks(name, file, options.skip)) as blocks:
                return _read_blocks(name, blocks, options)
    except OSError as error:
        problem = f"cannot read {name}: {error.strerror or error}"
        fix = "name a file, and check its path and permissions."
        raise InputError(Code.UNREADABLE_FILE, problem, fix) from None


def _read_blocks(name: str, blocks: Iterator[Lines], options: Options) -> Edges:
    from vyre.graph.reading.dimacs import read_dimacs
    from vyre.graph.reading.edge_list import read_edge_list

    top = next(blocks, None)
    if top is None:
        return read_edge_list(name, blocks, options)
    blocks, top = itertools.chain([top], blocks), top.trimmed()
    start = top.where(top.matching(r"^(?:[^c]|c\S)"))[:20].text.to_pylist()
    if any(map(_MATRIX_MARKET.match, start)) or _has_suffix(name, ".mtx"):
        with _needing_the_extra():
            from vyre.graph.reading.matrix_market import read_matrix_market
        return read_matrix_market(name, blocks, options)
    if any(map(_DIMACS.match, start)) or _has_suffix(name, ".gr", ".dimacs"):
        return read_dimacs(name, blocks, options)
    if top and options.header is None and _OTHER_FORMAT.match(top.line(0)):
        problem = "this is not an edge list, a Matrix Market file or a DIMACS file"
        raise top.error(0, Code.NOT_A_GRAPH, problem, "export the graph as an edge list or CSV.")
    return read_edge_list(name, blocks, options)


def _has_suffix(name: str, *suffixes: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(suffixes)


@contextlib.contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            Code.MISSING_READER,
            f"reading this file needs {str(error.name).partition('.')[0]}, which is not installed",
            install_extra("graph"),
        ) from None
