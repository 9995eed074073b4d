"""Run a graph algorithm on an edge list, a Matrix Market file or a DIMACS file."""

from __future__ import annotations

import argparse
import contextlib
import re
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import vyre as vy
from vyre.cli.messages import complain
from vyre.cli.tables import write_csv, write_json
from vyre.errors import Code, InputError, brief, nearest, printable

if TYPE_CHECKING:
    from vyre.graph import Graph

# The help of each algorithm, and the name of its column.
_ALGORITHMS = {
    "bfs": ("Count the edges from the nearest source to each vertex.", "level"),
    "sssp": ("Find the shortest distance from a source to each vertex.", "distance"),
    "components": ("Name each vertex's weakly connected component.", "component"),
    "pagerank": ("Find the PageRank of each vertex.", "rank"),
    "strong-components": ("Name each vertex's strongly connected component.", "component"),
    "dominators": ("Find the immediate dominator of each vertex.", "dominator"),
    "triangles": ("Count the triangles that each vertex is in.", "triangles"),
    "clustering": ("Find the local clustering coefficient of each vertex.", "clustering"),
    "cores": ("Find the core number of each vertex.", "core"),
    "levels": ("Find the longest path that ends at each vertex, without cycles.", "level"),
    "betweenness": ("Find the betweenness of each vertex, not normalised.", "betweenness"),
    "communities": ("Name each vertex's community, by label propagation.", "community"),
}
_READING = "header", "skip", "separator", "columns", "decimal", "comments"


def configure(parser: argparse.ArgumentParser) -> None:
    algorithms = parser.add_subparsers(title="algorithms", dest="algorithm", required=True)
    for name, (summary, _) in _ALGORITHMS.items():
        command = algorithms.add_parser(name, help=summary, description=summary)
        add = command.add_argument
        add("file", metavar="FILE", help="the graph, which may be gzipped")
        if name in ("bfs", "sssp"):
            about = "where to start, as the file names it; repeat for several"
            add("-s", "--source", action="append", required=True, metavar="VERTEX", help=about)
        if name == "betweenness":
            about = "count only the paths from here; repeat for several (all vertices)"
            add("-s", "--source", action="append", metavar="VERTEX", help=about)
        if name == "dominators":
            add("--root", required=True, metavar="VERTEX", help="where every path starts")
        if name == "communities":
            add("--iterations", type=int, default=10, metavar="N", help="how many (10)")
        if name == "pagerank":
            add("--weighted", action="store_true", help="share rank by the edges' weights")
            add("--damping", type=float, default=0.85, metavar="D", help="from 0 to 1 (0.85)")
            add("--iterations", type=int, metavar="N", help="how many (until it converges)")
        direction = command.add_mutually_exclusive_group().add_argument
        for flag, value, about in (
            ("--directed", True, "follow edges one way (default, unless the file is undirected)"),
            ("--undirected", False, "follow edges both ways"),
        ):
            direction(flag, dest="directed", action="store_const", const=value, help=about)
        add("--device", metavar="NAME", help="where to run; see vyre devices")
        add("--json", action="store_true", help="print JSON instead of CSV")
        _configure_reading(command)


def _configure_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("if a message says that the file is ambiguous").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="the first row names the columns")
    add("--skip", type=int, default=0, metavar="N", help="pass over the first N lines")
    add("--separator", type=_separator, metavar="CHAR", help="one of , ; | : tab space")
    add(
        "--columns",
        type=_columns,
        metavar="SOURCE,TARGET[,WEIGHT]",
        help="by name, or counting from 0",
    )
    add("--decimal", metavar="CHAR", help="the decimal mark of the weights: . or ,")
    add("--comments", metavar="CHARS", help="the characters that start a comment; '' for none")


def _separator(text: str) -> str:
    return {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)


def _columns(text: str) -> list[int | str]:
    names = [name.strip() for name in text.split(",")]
    return [int(name) if re.fullmatch(r"\d{1,9}", name) else name for name in names]


def run(options: argparse.Namespace) -> int:
    # Opening the device first reports a wrong name before a long read.
    with contextlib.nullcontext() if options.device is None else vy.device(options.device):
        g = _read(options)
        values = _solve(g, options)
    columns = {"vertex": g.labels, _ALGORITHMS[options.algorithm][1]: values}
    if options.json:
        write_json(columns, absent={"level": -1})
    else:
        write_csv(columns)
    return 0


def _read(options: argparse.Namespace) -> Graph:
    from vyre.graph.reading.formats import read_edges
    from vyre.graph.reading.options import Options

    reading = Options(options.directed, **{name: getattr(options, name) for name in _READING})
    with warnings.catch_warnings(record=True, action="always", category=UnicodeWarning) as caught:
        edges = read_edges(options.file, reading)
    kind = "directed" if edges.directed else "undirected"
    weight = "unweighted" if edges.weights is None else "weighted"
    counts = f"vertices: {len(edges.labels):,}; {kind}, {weight} edges: {len(edges.src):,}"
    complain(printable(f"vyre: read {options.file} as {edges.how}; {counts}"))
    for warning in caught or ():
        complain(printable(f"vyre: {warning.message}"))
    return edges.graph()


def _solve(g: Graph, options: argparse.Namespace) -> Any:
    graph = vy.graph
    sources = getattr(options, "source", None)
    sources = sources and [_vertex(g, label, options.file) for label in sources]
    solvers: dict[str, Callable[[], Any]] = {
        "bfs": lambda: graph.bfs(g, sources),
        "sssp": lambda: graph.sssp(g, sources),
        "components": lambda: g.labels[graph.connected_components(g)],
        "pagerank": lambda: graph.pagerank(
            g, options.damping, options.iterations, weighted=options.weighted
        ),
        "strong-components": lambda: g.labels[graph.strongly_connected_components(g)],
        "dominators": lambda: _named(
            g, graph.dominators(g, _vertex(g, options.root, options.file))
        ),
        "triangles": lambda: graph.triangles(g),
        "clustering": lambda: graph.clustering(g),
        "cores": lambda: graph.core_numbers(g),
        "levels": lambda: graph.topological_levels(g),
        "betweenness": lambda: graph.betweenness(g, sources),
        "communities": lambda: g.labels[graph.label_propagation(g, options.iterations)],
    }
    return solvers[options.algorithm]()


def _named(g: Graph, vertices: Any) -> Any:
    """Their labels, with None for -1."""
    names = g.labels[vertices].astype(object)
    names[vertices < 0] = None
    return names


def _vertex(g: Graph, label: str, file: str) -> int:
    # A search, where `g.index` would build a dictionary of every label.
    is_integer = g.labels.dtype.kind == "i" and re.fullmatch(r"0|-?[1-9][0-9]{0,18}", label)
    if is_integer or g.labels.dtype.kind != "i":
        (found,) = (g.labels == (int(label) if is_integer else label)).nonzero()
        if len(found):
            return int(found[0])
    some = [str(name) for name in g.labels[:10_000]]
    fix = (
        f"use one of the file's own names, such as {', '.join(map(brief, g.labels[:3].tolist()))}."
    )
    if g.labels.dtype.kind != "i":
        alike = [name for name in some if name.casefold() == label.casefold()]
        fix = f"did you mean {alike[0]}?" if alike else nearest(label, some, fix)
    shown = label if is_integer else brief(label)
    raise InputError(Code.BAD_VERTEX, f"{file} has no vertex {shown}", fix)
