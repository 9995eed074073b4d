"""What a program gets in place of a graph while it is traced for an artifact.

It knows nothing of the example but its kind. Its arrays and numbers are the program's own
arguments, which each call takes from the graph that it is given.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from vyre.errors import Code, CompileError
from vyre.graph.graph import REVERSED, Graph
from vyre.graph.rows import Stored
from vyre.library import MAX_ELEMENTS, Place
from vyre.toolkit import Schedule


def _refuse(what: str) -> NoReturn:
    message = f"an artifact takes any graph as this argument, so its program cannot {what}"
    fix = "do that outside the program and pass the result, or let the program capture the graph."
    raise CompileError(Code.BAD_TRACE, message, fix)


class SymbolicGraph(Graph):
    def __init__(self, parts: Mapping[str, Any], original: SymbolicGraph | None = None) -> None:
        """With an `original`, it is that graph reversed."""
        self._parts, self._original, self._home = parts, original, None
        self._kind = parts["kind"].split(", ")
        self._directed = "directed" in self._kind
        self._out = Stored(*self._part("edges"))
        self._in = None if self._directed else self._out

    def _part(self, name: str) -> Any:
        return self._parts[REVERSED + name if self._original else name]

    def _derived(self, place: Place, name: str) -> Any:
        return self._part(name)

    def _edges(self, place: Place, backward: bool) -> Stored:
        return Stored(*self._part("incoming edges")) if backward and self._directed else self._out

    def _has(self, column: str) -> bool:
        return any(word.endswith(column) for word in self._kind)

    def _schedule(self, place: Place) -> Schedule:
        return place.schedule(MAX_ELEMENTS)

    def _has_nodes(self) -> bool:
        self._part("some vertex")
        return True

    @property
    def num_edges(self) -> Any:
        return self._part("number of edges")

    def reversed(self) -> Graph:
        return (self._original or SymbolicGraph(self._parts, self)) if self._directed else self

    @property
    def labels(self) -> NoReturn:
        _refuse("use its labels")

    def index(self, label: Any) -> NoReturn:
        _refuse("look up a label")

    def to(self, device: Any) -> NoReturn:
        _refuse("move it")

    def to_scipy(self) -> NoReturn:
        _refuse("convert it")

    def __eq__(self, other: object) -> NoReturn:
        _refuse("compare it")

    def __hash__(self) -> NoReturn:
        _refuse("use it as a key")
