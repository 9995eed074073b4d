"""The variables of a call that is being traced.

`break`, `continue` and `return` set flags, which are variables like any other. The statements that
follow run in a branch on those flags, and most of the time that branch is settled while tracing.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from types import FunctionType
from typing import Any

from vyre.trace import control
from vyre.trace.current import current
from vyre.trace.liveness import Function, Names
from vyre.trace.recording import OUTSIDE, Place, now
from vyre.trace.source import Text

# The variables of a frame that are not the user's.
RESULT, SKIPS, LEAVES, RETURNS = "return", "continue", "break", "has returned"
FLAGS = SKIPS, LEAVES, RETURNS


class Frame:
    """The variables of a call, or of a comprehension. `function` has the globals and the cells."""

    def __init__(
        self, text: Text, node: Function, function: FunctionType, parent: Frame | None = None
    ) -> None:
        self.text, self.node, self.function, self.parent = text, node, function, parent
        self.analysis = text.variables(node)
        self.locals: Collection[str] = self.analysis.locals
        self.born = now()
        self.variables: dict[str, Any] = dict.fromkeys(FLAGS, False)
        self.loops = 0  # How many enclose the statement that is running.
        # A generator's items go to `take`, which runs in a frame with variables of its own.
        self.take: Callable[[Any], Any] | None = None
        self.is_live_outside: control.Liveness = lambda _: True

    def place(self, name: str) -> Place:
        frame: Frame | None = self
        while frame and name not in frame.analysis.globals:
            if name in frame.locals or name in (RESULT, *FLAGS):
                return Place(frame.variables, name, frame.born, is_variable=True)
            frame = frame.parent
        names = self.function.__code__.co_freevars
        if frame is None and name in names and self.function.__closure__:
            cell = self.function.__closure__[names.index(name)]
            return Place(cell, "cell_contents", OUTSIDE, is_attribute=True)
        return Place(self.function.__globals__, name, OUTSIDE)

    def liveness(self, onward: Names, on_jump: Names) -> control.Liveness:
        def is_live(place: Place) -> bool:
            if place.holder is not self.variables:
                return self.is_live_outside(place)
            if place.key in (*FLAGS, *self.analysis.captured):
                return True
            skips, returns = self.variables[SKIPS], self.variables[RETURNS]
            if place.key == RESULT or returns is True:
                return place.key == RESULT and returns is not False
            return (skips is not True and place.key in onward) or (
                skips is not False and place.key in on_jump
            )

        return is_live

    def after(self, node: ast.stmt) -> control.Liveness:
        return self.liveness(self.analysis.after[node], self.analysis.on_jump[node])

    def set_flags(self, value: Any, names: Sequence[str] = FLAGS) -> None:
        for name in names:
            if self.variables[name] is not value:
                current().assign(self.place(name), value)


def bound(signature: inspect.Signature, args: Any, keywords: Any) -> Mapping[str, Any]:
    given = signature.bind(*args, **keywords)
    given.apply_defaults()
    return given.arguments
