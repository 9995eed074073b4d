"""Open a file, recognise its format, and build the graph."""

from __future__ import annotations

import contextlib
import gzip
import itertools
import os
import re
import zlib
from collections.abc import Sequence

from vyre.errors import ArgumentError, Code, InputError, UnsupportedError, brief, install_extra
from vyre.graph.graph import Graph
from vyre.graph.reading.edges import Edges
from vyre.graph.reading.options import Options
from vyre.library import enters_devices

_OTHER_FORMAT = re.compile(
    r"<\?xml|<graphml|<gexf|\*vertices\s|graph\s*\[|(?:strict\s+)?(?:di)?graph\b[^{,;]*\{"
    r'|[\[{]\s*(?:[\[{"]|$)',
    re.IGNORECASE,
)


@enters_devices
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

    `directed=None` follows the file, and is true if the file does not say. `skip` passes over that
    many lines. The other options are for edge lists, and are needed only when an error asks:

    - `header`: whether the first row names the columns.
    - `separator`: one character; a space stands for any run of spaces and tabs.
    - `columns`: the source, the target and any weight, by name or counting from 0.
    - `decimal`: the decimal mark of the weights, `"."` or `","`.
    - `comments`: the characters that start a comment; `""` if there are no comments.
    """
    options = Options(directed, header, skip, separator, columns, decimal, comments)
    return read_edges(path, options).graph()


def read_edges(path: str | os.PathLike[str], options: Options) -> Edges:
    if not isinstance(path, str | bytes | os.PathLike):
        problem = f"{brief(path)} is not a path"
        raise ArgumentError(Code.ARGUMENT_TYPE, problem, "give a file's name.")
    name = os.fsdecode(path)
    try:
        edges = _read(name, options)
    except ModuleNotFoundError as error:
        problem = f"reading this file needs {str(error.name).split('.')[0]}, which is not installed"
        raise UnsupportedError(Code.MISSING_READER, problem, install_extra("graph")) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        state = "cut short" if isinstance(error, EOFError) else f"damaged ({error})"
        problem = f"the gzip file {name} is {state}"
        raise InputError(Code.UNREADABLE_FILE, problem, "copy or download it again.") from None
    except OSError as error:
        problem = f"cannot read {name}: {error.strerror or error}"
        fix = "name a file, and check its path and permissions."
        raise InputError(Code.UNREADABLE_FILE, problem, fix) from None
    if options.directed is None or options.directed == edges.directed:
        return edges
    return edges.with_reverses() if options.directed else edges._replace(directed=False)


def _read(name: str, options: Options) -> Edges:
    from vyre.graph.reading import counted, edge_list, text  # They need the extra.

    with contextlib.closing(text.blocks(name, options.skip)) as rest:
        first = list(itertools.islice(filter(None, rest), 1))
        blocks, start = itertools.chain(first, rest), ""
        if first:  # DIMACS has comments above its problem line.
            start = "\n".join(first[0].without(r"^\s*(?:c\s|c?$)")[:20].text.to_pylist())
        suffix = os.path.splitext(name.lower().removesuffix(".gz"))[1]
        if suffix == ".mtx" or re.search(r"(?im)^[^\w\n]{0,9}%\s*MatrixMarket\b", start):
            return counted.read_matrix_market(name, blocks)
        if suffix in (".gr", ".dimacs") or re.search(rf"(?m)^ *{counted.PROBLEM}\s*$", start):
            return counted.read_dimacs(name, blocks)
        if options.header is None and _OTHER_FORMAT.match(start.lstrip().partition("\n")[0]):
            problem = "this is not an edge list, a Matrix Market file or a DIMACS file"
            fix = "export it as an edge list or CSV."
            raise InputError(Code.NOT_A_GRAPH, problem, fix, first[0].without(r"^\s*$").place(0))
        return edge_list.EdgeList(options).read(name, blocks)
