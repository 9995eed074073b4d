"""What a function reads from outside itself, so that a trace is never used when it is stale.

Globals, cells, attributes and the contents of plain containers get guards. Anything else that could
change, such as a pandas Series or a clock, makes the trace volatile: it is good for one call only.
"""

from __future__ import annotations

import enum
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from vyre.array.nodes import Data
from vyre.errors import Location
from vyre.guards import Guard, Lookup
from vyre.trace.current import untraced
from vyre.trace.inputs import is_plain_number
from vyre.trace.recording import OUTSIDE, Place, Recording
from vyre.trace.refusals import unsupported
from vyre.trace.values import Traced

_IMMUTABLE = (
    *(int, float, complex, str, bytes, range, type(None), type(...), Fraction, PurePath),
    *(enum.Enum, type, np.generic, np.dtype, np.finfo, np.iinfo, np.ufunc),
)
_CODE = CodeType, FunctionType, BuiltinFunctionType, MethodType, ModuleType, partial, type(np.sum)
MUTABLE = list, dict, set, deque, OrderedDict, defaultdict, bytearray


def is_immutable(item: object) -> bool:
    return isinstance(item, _IMMUTABLE) or isinstance(item, _CODE)


def contents(item: Any) -> tuple[Any, ...] | None:
    """All that a plain container holds."""
    if type(item) in MUTABLE or isinstance(item, tuple | frozenset):
        return (*item, *item.values()) if isinstance(item, dict) else tuple(item)
    if isinstance(item, partial):
        return item.func, item.args, item.keywords
    if isinstance(item, np.vectorize):
        return (item.pyfunc,)
    if isinstance(item, MethodType):
        return (item.__self__,)
    return (item.start, item.stop, item.step) if isinstance(item, slice) else None


def reachable(*items: Any) -> Iterator[Any]:
    """The items, and all that is in them through plain containers."""
    pending, seen = list(items), set()
    while pending:
        item = pending.pop()
        if id(item) not in seen:
            seen.add(id(item))
            yield item
            pending += contents(item) or ()


def package_of(function: Any) -> str:
    module = getattr(function, "__module__", None) or type(function).__module__
    return str(module).partition(".")[0]


def is_users(function: Any) -> bool:
    """Whether a function or a class is one whose source should be followed."""
    package = package_of(function)
    if package in ("builtins", "numpy", "scipy", "pandas", "pyarrow", "vyre"):
        return False
    if package in sys.stdlib_module_names:  # A user's module may have such a name too.
        file = getattr(sys.modules.get(package), "__file__", None) or sys.base_prefix
        return not file.startswith(sys.base_prefix)
    return True


class _Contents:
    """Gives a guard something to look up that changes when a container does."""

    def __init__(self, container: Any) -> None:
        self.container = container

    @property
    def items(self) -> object:
        return contents(self.container)


def guard_on_contents(container: Any) -> Guard:
    return Guard.take(Lookup.ATTRIBUTE, _Contents(container), "items")


class _Answer:
    """Gives a guard something to look up that is what a call gives."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.call = call

    @property
    def value(self) -> object:
        with untraced():
            return self.call()


class Outside:
    capture_number: Callable[[Guard], Any] | None = None  # Makes an input of what a guard finds.

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.guards: dict[tuple[int, object], Guard] = {}
        self.volatile: str | None = None  # The reason.
        self.has_effects = False  # Whether tracing again would do something twice.
        self.changing: set[str] = set()  # The variables and attributes that the code assigns.
        self.numbers: dict[Place, Any] = {}  # The stand-in that each such number had at first.
        self.remarks: list[Callable[[], object]] = []
        self._strays: dict[int, tuple[Data, bytes, Location | None]] = {}
        self._namespaces: dict[type, Any] = {}

    def namespace(self, kind: type) -> Any:
        """`vars` gives a new object each time."""
        return self._namespaces.setdefault(kind, vars(kind))

    def owns(self, item: object) -> bool:
        return self.recording.birth(item) == OUTSIDE

    def watch(self, lookup: Lookup, holder: Any, key: Any) -> Any:
        """Look something up, and guard it unless the function has assigned it already."""
        guard = Guard.take(lookup, holder, key)
        if (id(holder), key) not in self.guards and not self._was_assigned(holder, key):
            if key in self.changing and (number := self._as_input(guard)) is not None:
                return number
            self.guards[id(holder), key] = guard
            self.admit(guard.value)
        return guard.value

    def _as_input(self, guard: Guard) -> Any:
        """A number that the function changes, such as a count of steps, is new in each call."""
        holder, is_attribute = guard.holder, guard.lookup is Lookup.ATTRIBUTE
        kind: Any = type(holder)
        is_plain = kind is SimpleNamespace or kind.__setattr__ is object.__setattr__
        is_own = is_plain and guard.key in getattr(holder, "__dict__", ())
        is_own |= kind in (dict, CellType)
        if not (is_own and self.capture_number and is_plain_number(guard.value)):
            return None
        place = Place(holder, guard.key, OUTSIDE, is_attribute)
        self.recording.scopes[0].before[place] = guard.value
        place.set(number := self.numbers.setdefault(place, self.capture_number(guard)))
        return number

    def recall(self, call: Callable[[], Any]) -> Any:
        """What a function with a cache gives, which is as good as a captured value."""
        return self.watch(Lookup.ATTRIBUTE, _Answer(call), "value")

    def is_used(self, place: Place) -> bool:
        is_read = (id(place.holder), place.key) in self.guards
        return is_read or self._was_assigned(place.holder, place.key)

    def _was_assigned(self, holder: Any, key: Any) -> bool:
        places = (place for scope in self.recording.scopes for place in scope.before)
        return any(place.holder is holder and place.key == key for place in places)

    def admit(self, item: Any) -> None:
        """Note that `item` was there before the trace, as was all that is in it."""
        for inner in reachable(item):
            is_new = not isinstance(inner, Traced | int | float | str)
            if is_new and id(inner) not in self.recording.births:
                self.recording.note_birth(inner, OUTSIDE)
                if type(inner) in MUTABLE:
                    self.guards[id(inner), _Contents] = guard_on_contents(inner)
                elif package_of(type(inner)) == "vyre":  # A program may wrap a callable object.
                    self.admit(getattr(inner, "_function", None))

    def is_opaque(self, item: object) -> bool:
        """Whether native code that is given `item` could read something that has no guard."""
        is_guarded = is_immutable(item) or contents(item) is not None
        return self.owns(item) and not is_guarded and package_of(type(item)) != "vyre"

    def remark(self) -> None:
        """Print what the function printed. A try at a trace that is given up prints nothing."""
        for remark in self.remarks:
            remark()

    def take_in(self, array: Data) -> None:
        """For an array from native code, such as an iterator, which may go on to change it."""
        self.lose_track("it gets an array from code that vyre cannot follow")
        self._strays.setdefault(id(array), (array, array.tobytes(), self.recording.location))

    def check_strays(self) -> None:
        """The program reads an array only after all the Python has run."""
        for array, first, location in self._strays.values():
            if array.tobytes() != first:
                what = "changing an array in code that vyre cannot follow"
                raise unsupported(what, "make a new array each time.").at(location)

    def lose_track(self, reason: str, has_effect: bool = False) -> None:
        self.has_effects |= has_effect
        self.volatile = self.volatile or reason
