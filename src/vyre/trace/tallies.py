"""`runs += 1` and `seen.append(x.dtype)`, on a captured variable that the function never reads.

Such a statement is there to count or to list the traces, so it happens once for each. To repeat it
in every call, as other assignments are, would make the function's own Python run again.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from vyre.errors import Location
from vyre.guards import Guard, Lookup
from vyre.trace.expressions import Expressions
from vyre.trace.frames import Frame
from vyre.trace.outside import is_immutable, reachable
from vyre.trace.recording import OUTSIDE, Place
from vyre.trace.refusals import Misguess


class _Tally(NamedTuple):
    site: Location
    variable: Place
    held: Any
    change: Callable[[], object]


def _count(place: Place) -> None:
    place.set(place.get() + 1)


class Tallies:
    def __init__(self, expressions: Expressions) -> None:
        self._expressions, self._pending = expressions, list[_Tally]()
        self._recording, self._outside = expressions.recording, expressions.outside

    def takes(self, frame: Frame, node: ast.stmt) -> bool:
        """Whether this has dealt with the statement. A tally is put off until the trace is made."""
        method = ""
        match node:
            case ast.AugAssign(ast.Name(name), ast.Add(), ast.Constant(1)):
                kinds: tuple[type, ...] = (int,)
            case ast.AugAssign(
                ast.Subscript(ast.Name(name), ast.Constant(key)), ast.Add(), ast.Constant(1)
            ):
                kinds = list, dict
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "add" as method), [x])):
                kinds = list, set
            case _:
                return False
        recording, variable, site = self._recording, frame.place(name), frame.text.locate(node)
        if variable.born != OUTSIDE or recording.is_conditional or frame.analysis.uses[name] > 1:
            return False
        if type(held := variable.get()) not in kinds or not recording.guess(site):
            return False
        change: Callable[[], object]
        if method:
            item, objects = self._expressions.evaluate(frame, x), self._expressions.objects
            if not all(is_immutable(inner) or type(inner) is tuple for inner in reachable(item)):
                objects.call(getattr(self._expressions.load(frame, name), method), item)
                return True
            change = partial(getattr(held, method), item)
        else:
            counter = variable if type(held) is int else Place(held, key, OUTSIDE)
            if type(counter.get()) is not int:
                return False
            change = partial(_count, counter)
        if type(held) is not int:  # A new list starts a new tally.
            lookup = Lookup.ATTRIBUTE if variable.is_attribute else Lookup.ITEM
            recording.guards.append(Guard.take(lookup, variable.holder, variable.key))
        self._pending.append(_Tally(site, variable, held, change))
        return True

    def check(self) -> None:
        for site, variable, held, _ in self._pending:
            is_read = type(held) is not int and id(held) in self._recording.births
            if is_read or self._outside.is_used(variable):
                message = "a function with side effects cannot both add to this and read it"
                raise Misguess(site, message, "pass it as an argument.").at(site)

    def settle(self) -> None:
        for tally in self._pending:
            tally.change()
