"""A generator of the user's. A `for` that goes through one runs its body at each `yield`.

The generator's loops and branches so become the program's. Whatever else takes its items one at a
time gets them from Python.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any, cast

from vyre.trace import control, liveness
from vyre.trace.current import current
from vyre.trace.frames import Frame
from vyre.trace.recording import Place, now
from vyre.trace.refusals import unsupported

_FIX = "go through it once, with a plain `for` or with list()."


class Generator:
    """`enter` runs the frame, and `start` gives Python's own generator."""

    def __init__(
        self, frame: Frame, enter: Callable[[], Any], start: Callable[[], Iterator[Any]] | None
    ) -> None:
        self._frame, self._enter, self._start = frame, enter, start
        self._items: Iterator[Any] | None = None
        self._is_used = False

    @property
    def can_be_driven(self) -> bool:
        """An exception of the loop's body must not reach a handler in the generator."""
        nodes = liveness.own_nodes(self._frame.node)
        return not self._is_used and not any(isinstance(n, ast.ExceptHandler) for n in nodes)

    def drive(self, take: Callable[[Any], Any], is_live: control.Liveness) -> None:
        """`take` gets each item, and says whether it wants more."""
        self._is_used, self._frame.take, self._frame.is_live_outside = True, take, is_live
        self._enter()

    def numbered(self, start: Any) -> Generator:
        """For `enumerate` of a generator that is about to be driven."""
        enter, frame = self._enter, self._frame

        def counting() -> None:
            take, count = frame.take, Place({"count": start}, "count", now())
            assert take

            def number(item: Any) -> Any:
                current().assign(count, (index := count.get()) + 1)
                return take((index, item))

            frame.take = number
            enter()

        self._is_used = True
        return cast(Generator, current().note_birth(Generator(frame, counting, None)))

    def __iter__(self) -> Generator:
        return self

    def __next__(self) -> Any:
        if self._items is None:
            if self._is_used or self._start is None:
                raise unsupported("this use of a generator", _FIX)
            self._is_used, self._items = True, self._start()
        return next(self._items)

    def send(self, _: Any) -> Any:
        raise unsupported("sending to a generator", _FIX)
