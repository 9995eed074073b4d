"""Python's own function for a `def` that the traced code ran, which is what `vy.kernel` needs."""

from __future__ import annotations

import ast
from types import CellType, FunctionType
from typing import Any

from vyre.frontend.edits import codes_in
from vyre.trace.frames import Frame
from vyre.trace.merging import Maybe
from vyre.trace.objects import Objects
from vyre.trace.recording import OUTSIDE, UNBOUND, Place


class Definitions:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._cells: dict[Place, CellType] = {}  # For the variables that such a function reads.

    def function(
        self, frame: Frame, node: ast.FunctionDef, defaults: dict[str, Any], annotations: Any
    ) -> FunctionType:
        start = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
        _, *codes = codes_in(frame.function.__code__)
        code = next(c for c in codes if (c.co_firstlineno, c.co_name) == (start, node.name))
        cells = tuple(
            place.holder if place.born == OUTSIDE else self._cells.setdefault(place, CellType())
            for place in map(frame.place, code.co_freevars)
        )
        defaults = {name: self._objects.key(value) for name, value in defaults.items()}
        positional = code.co_varnames[: code.co_argcount]
        given = tuple(defaults.pop(name) for name in positional if name in defaults)
        function = FunctionType(code, frame.function.__globals__, None, given or None, cells)
        function.__kwdefaults__, function.__annotations__ = defaults or None, annotations
        return function

    def refresh(self) -> None:
        """Give the cells their variables' values. To a kernel those are constants."""
        for place, cell in self._cells.items():
            value = place.get()
            value = UNBOUND if isinstance(value, Maybe) else self._objects.key(value)
            Place(cell, "cell_contents", OUTSIDE, is_attribute=True).set(value)
