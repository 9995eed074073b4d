"""Run a function as Python when it cannot be followed, because it has no source, for one.

All that it finds outside itself is handed to it in a proxy, which leads back to the tracer. So its
calls of NumPy are traced too, and what it reads is guarded. Only its own `if` and loops cannot
become the program's.
"""

from __future__ import annotations

import builtins
import enum
import inspect
import operator
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from types import CellType, FunctionType
from typing import Any

import numpy as np

from vyre.dispatch import trees
from vyre.errors import Error, Location
from vyre.guards import ABSENT, Guard, Lookup, refreshed
from vyre.trace import outside
from vyre.trace.inputs import is_array
from vyre.trace.merging import OrNone
from vyre.trace.objects import Objects
from vyre.trace.recording import OUTSIDE, UNBOUND, Place
from vyre.trace.refusals import NeedsValue
from vyre.trace.values import Scalar

_PLAIN = (
    *(int, float, complex, str, bytes, range, slice, type(None), type(...), enum.Enum),
    *(np.generic, np.dtype, np.finfo, np.iinfo, BaseException),
)
_FIX = "define it in a file or a notebook, or choose with np.where."
_GENERATOR_FIX = "go through the generator with a plain `for`, or with list()."


class _Proxy:
    def __init__(self, shield: Shield, target: Any) -> None:
        vars(self).update(_shield=shield, _target=target)


def _define_proxy() -> None:
    def define(name: str, do: Callable[..., Any]) -> None:
        def method(proxy: _Proxy, /, *args: Any, **keywords: Any) -> Any:
            shield, target = vars(proxy)["_shield"], vars(proxy)["_target"]
            return shield.cover(do(shield.objects, target, *_bare(args), **_bare(keywords)))

        setattr(_Proxy, f"__{name}__", method)

    def operate(function: Any, order: int, objects: Objects, /, *operands: Any) -> Any:
        return objects.operate(function, *operands[::order])

    def apply(function: Any, objects: Objects, target: Any, /) -> Any:
        return objects.key(objects.call(function, target))

    define("call", lambda objects, /, *args, **keywords: objects.call(*args, **keywords))
    define("getattr", lambda objects, *args: objects.attribute(*args))
    define("setattr", lambda objects, *args: objects.set_attribute(*args))
    define("getitem", lambda objects, *args: objects.item(*args))
    define("setitem", lambda objects, *args: objects.set_item(*args))
    define("contains", lambda objects, *args: objects.contains(*args))
    define("iter", lambda objects, items: objects.iterate(items))
    define("enter", lambda objects, item: objects.call(objects.attribute(item, "__enter__")))
    define("exit", lambda objects, x, *args: objects.call(objects.attribute(x, "__exit__"), *args))
    define("next", lambda objects, items: objects.call(next, items))
    for function in (len, bool, int, float, str, hash):
        define(function.__name__, partial(apply, function))
    for name in "add sub mul truediv floordiv mod pow matmul and or xor".split():
        define(name, partial(operate, getattr(operator, f"__{name}__"), 1))
        define(f"r{name}", partial(operate, getattr(operator, f"__{name}__"), -1))
        define(f"i{name}", partial(operate, getattr(operator, f"__i{name}__"), 1))
    for name in "lt le gt ge eq ne neg".split():
        define(name, partial(operate, getattr(operator, name), 1))


_define_proxy()


def _bare(item: Any, seen: frozenset[int] = frozenset()) -> Any:
    """Without proxies. A container that has one is the function's own, and is changed in place."""
    if isinstance(item, _Proxy):
        return vars(item)["_target"]
    if id(item) in seen or not (tree := trees.split(item)):
        return item
    kind, old = tree
    new = [_bare(inner, seen | {id(item)}) for inner in old]
    if all(map(operator.is_, old, new)):
        return item
    if isinstance(item, tuple | slice):
        return kind.build(new)
    kind.fill(item, new)
    return item


class _Globals(dict[str, Any]):
    def __init__(self, shield: Shield, real: dict[str, Any]) -> None:
        self.shield, self.real = shield, real
        imports = vars(builtins) | {"__import__": self._import}
        self.own = {"__name__": real.get("__name__"), "__builtins__": imports}
        super().__init__(self.own)

    def _import(self, name: str, _: Any, __: Any, *rest: Any) -> Any:
        return self.shield.cover(__import__(name, self.real, {}, *rest))

    def __missing__(self, name: str) -> Any:
        value = self.shield.objects.outside.watch(Lookup.ITEM, self.real, name)
        return self.shield.cover(vars(builtins)[name] if value is ABSENT else value)


def is_shielded(function: Any) -> bool:
    """Whether a function was defined by one that runs in this way, and so needs no more."""
    return type(function) is FunctionType and isinstance(function.__globals__, _Globals)


class Shield:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._proxies: dict[int, _Proxy] = {}
        self._lent: dict[int, Any] = {}  # The containers that Python has with no proxy.
        self._saved: list[dict[int, tuple[Guard, Any]]] = []  # What they held, for each open call.

    def cover(self, item: Any) -> Any:
        item = self.objects.exposed(item)
        if isinstance(item, OrNone) or (isinstance(item, Scalar) and item.python_type is bool):
            return self.objects.key(item)  # Nothing can stand in for what `is` compares.
        if self._is_safe(item):
            self._lend(item)
            return item
        if type(item) is tuple:
            return tuple(map(self.cover, item))
        return self._proxies.setdefault(id(item), _Proxy(self, item))

    def _lend(self, *items: Any) -> None:
        for inner in outside.reachable(*items):
            if type(inner) in (list, dict, set):
                self._lent[id(inner)] = inner
                for saved in (saved for saved in self._saved if id(inner) not in saved):
                    saved[id(inner)] = outside.guard_on_contents(inner), inner.copy()

    def _check_lent(self, saved: Mapping[int, tuple[Guard, Any]]) -> None:
        """Tell the tracer of each container that Python has changed, and undo what it refuses."""
        changed = [(self._lent[k], old) for k, (g, old) in saved.items() if not refreshed([g])]
        try:
            for container, _ in changed:
                self.objects.mutate(container, container)
        except Error:
            for container, old in changed:
                container.clear()
                container.extend(old) if isinstance(old, list) else container.update(old)
            raise

    def _is_safe(self, item: Any) -> bool:
        def is_plain(x: Any) -> bool:
            if isinstance(x, type):
                is_numpys = issubclass(x, np.generic | np.dtype | BaseException)
                return is_numpys or (x.__module__ == "builtins" and x is not type)
            is_ours = outside.package_of(type(x)) == "vyre" and not is_array(x)
            is_container = type(x) in (tuple, list, dict, set, frozenset)
            return isinstance(x, _PLAIN) or is_ours or is_container or is_shielded(x)

        lists = self.objects.recording.lists
        return all(is_plain(x) and id(x) not in lists for x in outside.reachable(item))

    def run(self, function: FunctionType, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        code, cover = function.__code__, self.cover
        copy = function
        if not is_shielded(function):
            cells = tuple(CellType() for _ in code.co_freevars)
            scope = _Globals(self, function.__globals__)
            self.objects.outside.admit((function.__defaults__, function.__kwdefaults__))
            copy = FunctionType(code, scope, None, cover(function.__defaults__), cells)
            copy.__kwdefaults__ = {k: cover(v) for k, v in (function.__kwdefaults__ or {}).items()}
        running = partial(self._running, function, copy)
        with running():
            result = copy(*map(cover, args), **{k: cover(v) for k, v in keywords.items()})
        is_generator = code.co_flags & inspect.CO_GENERATOR
        return self.objects.made(_stepped(result, running) if is_generator else _bare(result))

    @contextmanager
    def _running(self, function: FunctionType, copy: FunctionType) -> Iterator[None]:
        """The copy's variables have the function's values, and give back any that it assigns."""
        recording, watch = self.objects.recording, self.objects.outside.watch
        code, location = function.__code__, recording.location
        cells = []  # Where each value belongs, where the copy has it, and what it is at first.
        for real, own in zip(function.__closure__ or (), copy.__closure__ or (), strict=True):
            if real is not own:
                value = watch(Lookup.ATTRIBUTE, real, "cell_contents")
                _cell(own).set(UNBOUND if value is ABSENT else self.cover(value))
                cells.append((_cell(real, OUTSIDE), _cell(own), _cell(own).get()))
        if copy is function:  # It may be a loop's body, whose assignments must be undone.
            cells = [(place, place, place.get()) for place in _variables(function)]
        saved: dict[int, tuple[Guard, Any]] = {}
        self._saved.append(saved)
        self._lend(*self._lent.values(), *(value for _, _, value in cells))
        recording.location = location or Location(code.co_filename, code.co_firstlineno)
        try:
            yield
        except Error as error:
            frames = traceback.walk_tb(error.__traceback__)
            lines = [(f.f_code, n) for f, n in frames if isinstance(f.f_globals, _Globals)]
            if isinstance(error, NeedsValue) and not error.location:
                is_generator = code.co_flags & inspect.CO_GENERATOR
                why = "its items are taken one by one" if is_generator else "it has no source"
                error.notes.append(f"{function.__name__} runs as Python, because {why}.")
                error.fix = _GENERATOR_FIX if is_generator else _FIX
            error.at(Location(lines[-1][0].co_filename, lines[-1][1]) if lines else None)
            raise
        finally:
            self._saved.pop()
        self._check_lent(saved)
        recording.location = location
        for home, place, old in cells:
            if (new := place.get()) is not old:
                place.set(old)
                recording.assign(home, new if home is place else _bare(new))
        scope: Any = copy.__globals__
        for name in [name for name in scope if name not in scope.own]:
            if recording.is_conditional:
                watch(Lookup.ITEM, scope.real, name)
            recording.assign(Place(scope.real, name, OUTSIDE), _bare(scope.pop(name)))


def _cell(cell: CellType, born: int = 0) -> Place:
    return Place(cell, "cell_contents", born, is_attribute=True)


def _variables(function: FunctionType) -> list[Place]:
    """The cells of a function, and of the functions in them."""
    places = list(map(_cell, function.__closure__ or ()))
    for place in places:
        inner = place.get().__closure__ if is_shielded(place.get()) else None
        places += [found for found in map(_cell, inner or ()) if found not in places]
    return places


def _stepped(generator: Iterator[Any], running: Callable[[], Any]) -> Iterator[Any]:
    end = object()
    while True:
        with running():
            item = next(generator, end)
        if item is end:
            return
        yield _bare(item)
