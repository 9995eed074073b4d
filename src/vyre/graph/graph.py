"""The graph object, and the parts of it that queries use.

A part is made when it is first needed, and kept. An artifact's file names the parts that it takes
of a graph, so a name must keep its meaning in every later release.
"""

from __future__ import annotations

import copy
import numbers
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from vyre import device as open_device
from vyre.errors import ArgumentError, Code, CompileError, InputError, brief, nearest
from vyre.graph import checking
from vyre.graph.building import build, transpose
from vyre.graph.checking import MAX_KINDS, MAX_NODES
from vyre.graph.converting import label_array, label_key, networkx_edges, table_edges
from vyre.graph.rows import Stored
from vyre.library import (
    Place,
    Traced,
    as_numbers,
    branch,
    is_tracing,
    on_host,
    read_only,
    specialised,
    untraced,
)
from vyre.toolkit import Rows, Schedule

_MOST_LABELS_TO_SUGGEST = 10_000
REVERSED = "reversed "  # Starts the name of a part of the reversed graph.
# Each takes a graph and a place to work in. It gives a tuple of arrays, a number or a constant, or
# raises the error of a graph that does not suit the query.
Make: TypeAlias = Callable[["Graph", Place], Any]
PARTS: dict[str, Make] = {}


class Graph:
    """Vertices numbered from 0, and edges between them. It never changes once it is made.

    Make one with `Graph.from_edges`, `from_table`, `from_networkx` or `from_scipy`, or read one
    with `vy.graph.read(path)`.
    """

    _never_changes = True  # So a program takes it as a compile-time argument.
    _struct_class = Rows  # What a kernel sees of it.
    _num_edges: int
    _directed: bool
    _labels: Any
    _has_whole_weights: bool  # They were given as integers, though the rows hold floats.
    _no_lengths: InputError | None  # Only shortest paths need weights, so only they raise it.

    def __init__(self) -> None:
        fix = "use Graph.from_edges, Graph.from_scipy or vy.graph.read."
        raise ArgumentError(Code.ARGUMENT_COUNT, "a Graph is not made directly", fix)

    def _settle(self, home: Any, out: Stored, into: Stored | None) -> None:
        self._home = home
        self._out = out
        self._in = into if self._directed else out
        self._kept: dict[str, Any] = {}  # What queries have derived from the rows.
        # Working memory that queries have left clean, for the next to take.
        self._spare: dict[Any, list[Any]] = {}

    @classmethod
    def from_edges(
        cls,
        src: Any,
        dst: Any,
        weights: Any = None,
        num_nodes: int | None = None,
        directed: bool = True,
        *,
        kinds: Any = None,
        labels: Any = None,
    ) -> Graph:
        """The graph with an edge from each `src[k]` to `dst[k]`. It keeps none of the arrays.

        Duplicate edges and self-loops are kept. `num_nodes` defaults to the number of `labels`, or
        else to one more than the highest vertex. `kinds` gives each edge a number from 0 to 31.
        If any of the arrays is resident, so is the graph.
        """
        if is_tracing():
            message = "a graph cannot be built inside a program"
            raise CompileError(Code.BAD_TRACE, message, "build it first.")
        src = as_numbers("src", src, Code.BAD_VERTEX)
        given = [
            src,
            _column("dst", dst, Code.BAD_VERTEX, len(src)),
            np.empty(0, np.float32)
            if weights is None
            else _column("weights", weights, Code.BAD_WEIGHT, len(src)),
            np.empty(0, np.uint8)
            if kinds is None
            else _column("kinds", kinds, Code.BAD_GRAPH, len(src)),
        ]
        graph, place = cls.__new__(cls), Place(None, *given)
        graph._has_whole_weights = checking.are_integers(weights, given[2])
        graph._labels = None if labels is None else _checked_labels(labels)
        num_nodes = _stated_size(num_nodes, graph._labels)
        edges = src, dst, weights, kinds = tuple(map(place.hold, given))
        limit = MAX_NODES if num_nodes is None else num_nodes
        highest = max(
            checking.highest_id(place, "src", src, limit),
            checking.highest_id(place, "dst", dst, limit),
        )
        checking.highest_id(place, "kinds", kinds, MAX_KINDS, "kind")
        graph._no_lengths = checking.unusable_length(place, weights)
        graph._num_edges, graph._directed = len(src), bool(directed)
        size = highest + 1 if num_nodes is None else num_nodes
        rows = build(place, size, edges, np.promote_types(weights.dtype, "f4"), not directed)
        graph._settle(place.device if place.is_resident else None, rows.moved(place.result), None)
        return graph

    @classmethod
    def from_scipy(cls, m: Any, directed: bool = True) -> Graph:
        """The graph with an edge for each stored entry of a square sparse matrix, zeros too.

        Entries at one place are added up, as SciPy does. In an undirected graph, each mirrored pair
        of a symmetric matrix's entries is one edge.
        """
        if not hasattr(m, "tocoo"):
            message = f"expected a SciPy sparse matrix, not {type(m).__name__}"
            raise InputError(Code.BAD_GRAPH, message, "convert it with scipy.sparse.coo_array.")
        if len(m.shape) != 2 or m.shape[0] != m.shape[1]:
            message = f"a graph's matrix must be square, not of shape {m.shape}"
            raise InputError(Code.BAD_GRAPH, message, "give it a row and a column for each vertex.")
        entries = m.tocoo(copy=False)
        if (summed := entries.tocsr()).nnz < entries.nnz:  # Otherwise the edges keep their order.
            entries = summed.tocoo(copy=False)
        src, dst, weights = entries.row, entries.col, entries.data
        if m.format == "bsr":  # Its zeros only fill out the blocks.
            src, dst, weights = (column[entries.data != 0] for column in (src, dst, weights))
        if not directed and _is_symmetric(src, dst, weights):
            upper = src <= dst
            src, dst, weights = src[upper], dst[upper], weights[upper]
        return cls.from_edges(src, dst, weights, m.shape[0], directed)

    @classmethod
    def from_table(
        cls, table: Any, source: Any, target: Any, weight: Any = None, directed: bool = True
    ) -> Graph:
        """The graph with an edge for each row. The other arguments name columns.

        `table` is of pandas or Arrow, a dict of columns, or the path of a Parquet file. The values
        in `source` and `target` become the labels, which are sorted if they can be.
        """
        src, dst, weights, labels = table_edges(table, source, target, weight)
        return cls.from_edges(src, dst, weights, directed=directed, labels=labels)

    @classmethod
    def from_networkx(cls, graph: Any, weight: Any = "weight") -> Graph:
        """The same graph, with its nodes as labels, in their order.

        It has weights if any edge has the attribute `weight`, and then the others weigh 1. An
        attribute of another name than the default must be on some edge.
        """
        src, dst, weights, labels = networkx_edges(graph, weight)
        return cls.from_edges(src, dst, weights, directed=graph.is_directed(), labels=labels)

    def to_scipy(self) -> Any:
        """A CSR array with an entry for each of `targets`: its weight, or 1.

        Duplicate edges stay apart, and SciPy's arithmetic adds them up.
        """
        from scipy import sparse

        offsets, targets, weights = map(on_host, self._out[:3])
        parts = weights if len(weights) else np.ones(len(targets)), targets, offsets
        return sparse.csr_array(parts, shape=(self.num_nodes,) * 2, copy=True)

    @property
    def num_nodes(self) -> int:
        return self._out.offsets.size - 1  # type: ignore[no-any-return]

    @property
    def num_edges(self) -> int:
        """The number of edges that were given, so an undirected one counts once."""
        return self._num_edges

    @property
    def directed(self) -> bool:
        return self._directed

    @property
    def labels(self) -> np.ndarray[Any, Any]:
        """Each vertex's name, which is its number unless names were given."""
        if self._labels is None:
            self._labels = _checked_labels(np.arange(self.num_nodes, dtype=np.int32))
        return self._labels  # type: ignore[no-any-return]

    @property
    def rows(self) -> Rows:
        """The outgoing edges, as the struct that a kernel gets."""
        rows = self._out.moved(place_of(self).hold if is_tracing() else read_only)
        return rows.rows(self._has("weights"), self._has("kinds"))

    _struct = rows

    @property
    def offsets(self) -> Any:
        """The edges of vertex v are those from `offsets[v]` up to `offsets[v + 1]`."""
        return self.rows.offsets

    @property
    def targets(self) -> Any:
        """The vertex that each edge leads to. An undirected edge is in both its ends' rows."""
        return self.rows.targets

    @property
    def weights(self) -> Any:
        """The weight of each of `targets`, or None."""
        return self.rows.weights

    def _has(self, column: str) -> bool:
        return len(getattr(self._out, column)) > 0

    def _has_nodes(self) -> bool:
        return self.num_nodes > 0

    def reversed(self) -> Graph:
        """The graph with each edge turned round. It is made once, and kept."""
        if not self._directed:
            return self

        def make(_: Graph, builder: Place) -> Graph:
            is_known = self._in is not None and not self._has("weights")
            rows = self._in if is_known else None
            rows = rows or transpose(builder, self._rows(builder), True).moved(builder.result)
            graph = copy.copy(self)
            graph._settle(self._home, rows, self._out)
            self._in = self._in or rows
            return graph

        return self._keep(place_of(self), "reversed", make)  # type: ignore[no-any-return]

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        """A label that several vertices have gives -1."""
        found: dict[Any, int] = {}
        for vertex, label in enumerate(self.labels.tolist()):
            found[label] = -1 if label in found else vertex
        return found

    def index(self, label: Any) -> int:
        """The number of the vertex that has this label."""
        label = specialised(label)
        if isinstance(label, np.generic) and label.dtype.kind not in "Mm":
            label = label.item()
        try:
            vertex = self._numbers[label_key(label, self.labels.dtype)]
        except (KeyError, TypeError):
            fix = "use one of g.labels."
            if self.num_nodes <= _MOST_LABELS_TO_SUGGEST and self.labels.dtype.kind in "UTO":
                fix = nearest(str(label), map(str, self._numbers), fix)
            message = f"the graph has no vertex {brief(label)}"
            raise InputError(Code.BAD_VERTEX, message, fix) from None
        if vertex < 0:
            message = f"several vertices have the label {brief(label)}"
            raise InputError(Code.BAD_VERTEX, message, "give each its own.")
        return vertex

    def to(self, device: Any) -> Graph:
        """The same graph, resident on `device`, where its queries then run."""
        home = open_device(device)
        if home is self._home:
            return self

        def move(rows: Stored) -> Stored:
            return rows.moved(lambda array: home.array(on_host(array)))

        graph, into = copy.copy(self), self._in if self._directed else None
        graph._settle(home, move(self._out), None if into is None else move(into))
        return graph

    def __repr__(self) -> str:
        kind = "directed" if self._directed else "undirected"
        where = f" on {self._home.name}" if self._home else ""
        return f"<vyre Graph, {kind}, {self.num_nodes} nodes, {self.num_edges} edges{where}>"

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_spare", "_kept")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._settle(self._home, self._out, self._in)

    def _schedule(self, place: Place) -> Schedule:
        return place.schedule(self.num_nodes + len(self._out.targets))

    def _edges(self, place: Place, backward: bool) -> Stored:
        """The outgoing edges, or the incoming, which are sorted out when they are first needed."""
        if not backward:
            return self._out
        with untraced():
            if self._in is None:
                builder = Place(place.device, self._out.offsets)
                self._in = transpose(builder, self._rows(builder)).moved(builder.result)
        return self._in

    def _rows(self, place: Place, backward: bool = False) -> Stored:
        return self._edges(place, backward).moved(place.hold)

    def _keep(self, place: Place, name: str, make: Make) -> Any:
        """What `make` gave when it was first needed. Threads that race all get the same one."""
        if name not in self._kept:
            with untraced():
                self._kept.setdefault(name, make(self, Place(place.device, self._out.offsets)))
        return self._kept[name]

    def _derived(self, place: Place, name: str) -> Any:
        return self._keep(place, name, PARTS[name])

    def _part(self, name: str) -> Any:
        """As an argument of an artifact."""
        own = name.removeprefix(REVERSED)
        if own not in PARTS:
            message = f"the artifact needs a graph's {brief(name)}, which this vyre does not have"
            raise ArgumentError(Code.ARGUMENT_TYPE, message, "compile it again with this vyre.")
        graph = self if own == name else self.reversed()
        found = graph._derived(place_of(graph), own)
        return tuple(map(read_only, found)) if isinstance(found, tuple) else found

    @staticmethod
    def _stand_in(parts: Mapping[str, Any]) -> Graph:
        from vyre.graph.symbolic import SymbolicGraph

        return SymbolicGraph(parts)


def part(name: str) -> Callable[[Make], Make]:
    """Marks the function that makes a part, which `g._derived(place, name)` then gives."""

    def register(make: Make) -> Make:
        PARTS[name] = make
        return make

    return register


@part("kind")
def _kind(g: Graph, _: Place) -> str:
    """All that an artifact takes for granted about a graph."""
    weights = f"f{8 * g._out.weights.dtype.itemsize} weights" if g._has("weights") else "unweighted"
    return ", ".join(
        ["directed" if g.directed else "undirected", weights, *["kinds"] * g._has("kinds")]
    )


@part("some vertex")
def _check_nodes(g: Graph, _: Place) -> None:
    if not g.num_nodes:
        message = "in an artifact, this query cannot take a graph that has no vertices"
        raise ArgumentError(Code.ARGUMENT_RANGE, message, "test g.num_nodes before the call.")


@part("lengths")
def _check_lengths(g: Graph, _: Place) -> None:
    if g._no_lengths:
        raise copy.copy(g._no_lengths)


PARTS["edges"] = lambda g, _: g._out
PARTS["incoming edges"] = lambda g, place: g._edges(place, backward=True)
PARTS["number of edges"] = lambda g, _: g.num_edges
PARTS["has whole weights"] = lambda g, _: g._has_whole_weights


def either(test: Any, run: Callable[[bool], Any]) -> Any:
    """`run(test)`. If only the running program knows `test`, it holds the steps for both values."""
    if isinstance(test, Traced):
        return branch(test, lambda: run(True), lambda: run(False))
    return run(test)


def place_of(g: Graph, *given: Any) -> Place:
    """Where a query of `g` with these arrays runs."""
    if not isinstance(g, Graph):
        name = type(g).__name__
        fix = "make one with Graph.from_edges, Graph.from_scipy or vy.graph.read."
        if hasattr(g, "is_multigraph"):
            name, fix = f"NetworkX's {name}", "convert it with Graph.from_networkx."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"expected a Graph, not {name}", fix)
    return Place(g._home, *given)


def _column(name: str, values: Any, code: Code, count: int) -> Any:
    array = as_numbers(name, values, code)
    if len(array) != count:
        message = f"src has {count} elements, and {name} has {len(array)}"
        raise InputError(Code.BAD_GRAPH, message, "give one for each edge.")
    return array


def _is_symmetric(src: Any, dst: Any, weights: Any) -> bool:
    if np.count_nonzero(src < dst) != np.count_nonzero(src > dst):
        return False
    by_row, by_column = np.lexsort((weights, dst, src)), np.lexsort((weights, src, dst))
    pairs = (src, dst), (dst, src), (weights, weights)
    return all(np.array_equal(a[by_row], b[by_column], equal_nan=True) for a, b in pairs)


def _checked_labels(labels: Any) -> Any:
    array = label_array(labels) if isinstance(labels, list | tuple) else np.array(labels)
    if array.ndim != 1:
        raise InputError(Code.BAD_GRAPH, "labels must have one axis", "give one for each vertex.")
    if array.dtype == object:
        try:
            hash(tuple(array))
        except TypeError as error:
            message = f"labels cannot be looked up: {error}"
            raise InputError(Code.BAD_GRAPH, message, "use numbers, strings or tuples.") from None
    array.flags.writeable = False
    return array


def _stated_size(num_nodes: Any, labels: Any) -> int | None:
    if num_nodes is None:
        return None if labels is None else len(labels)
    is_integer = isinstance(num_nodes, numbers.Integral) and not isinstance(num_nodes, bool)
    if not (is_integer and 0 <= num_nodes <= MAX_NODES):
        fix = f"use an integer from 0 to {MAX_NODES}."
        raise InputError(Code.BAD_GRAPH, f"num_nodes cannot be {brief(num_nodes)}", fix)
    if labels is not None and len(labels) != num_nodes:
        message = f"num_nodes is {num_nodes}, and there are {len(labels)} labels"
        raise InputError(Code.BAD_GRAPH, message, "give one for each vertex.")
    return int(num_nodes)
