"""Python's object model for a traced function: calls, attributes, items, operators and iteration.

Whatever involves a stand-in goes to the library, and the user's own functions and methods are
followed into their source. The rest runs natively, once it is known that running it once, now, is
the same as running it whenever the program would.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

import numpy as np

from vyre.array.builder import FALSE
from vyre.array.faults import Fault
from vyre.dispatch import trees
from vyre.dispatch.parts import is_stand_in
from vyre.dispatch.records import StructuredArray
from vyre.errors import Code, CompileError
from vyre.guards import ABSENT, Lookup
from vyre.runtime.device import Array as Resident
from vyre.trace import control, dispatch, lists, outside, values
from vyre.trace.current import leaked
from vyre.trace.merging import OrNone
from vyre.trace.mixed import Mixed
from vyre.trace.outside import Outside, is_users, package_of
from vyre.trace.recording import UNBOUND, Place, Recording
from vyre.trace.refusals import NeedsValue, missing, unsupported
from vyre.trace.values import Array, Listed, Scalar, Traced

_PURE_PACKAGES = {
    *"builtins cmath collections _collections contextlib copy dataclasses enum fractions".split(),
    *"functools _functools itertools math _operator operator types typing vyre warnings".split(),
}
# What is in these may call a function that it is given.
_CALLING = "collections", "_collections", "contextlib", "itertools"
_CACHED = type(functools.cache(len))
_IMPURE = {"open", "input", "id", "exec", "eval", "globals", "locals", "vars"}
_MUTATORS = {
    *"add append appendleft clear discard extend extendleft insert move_to_end pop".split(),
    *"popitem popleft remove reverse rotate setdefault sort update".split(),
    *"difference_update intersection_update symmetric_difference_update".split(),
    *"__setitem__ __delitem__ __iadd__ __imul__ __ior__ __setattr__".split(),
}
# These say something about types or shapes, and compute with no array.
METADATA = np.dtype, np.finfo, np.iinfo, np.issubdtype, np.isdtype, np.promote_types
# These call their first argument.
_HIGHER_ORDER = (
    *(map, filter, functools.reduce, np.fromfunction, np.apply_along_axis, np.vectorize),
)
# To these, a list of arrays is not the same as one array.
_NESTING = np.block, np.histogramdd, np.piecewise, np.trim_zeros
_LOOKING_UP = operator.attrgetter, operator.methodcaller
_CONSULTING = "sorted sort index count remove set frozenset hash str repr format join".split()
_SPECIAL = {f"__{name}__" for name in "lt le gt ge eq hash bool len float str repr".split()}
_REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_DRAW = "draw the numbers outside the program, and pass them in."
_IN_A_BODY = "in a loop or a branch that depends on data"

Follow = Callable[[FunctionType, Sequence[Any], Mapping[str, Any]], Any]


def _is_written(item: Any) -> bool:
    """Whether this is a function or a method of the user's. A dataclass's own are not."""
    function = item.__func__ if isinstance(item, MethodType) else item
    if not isinstance(function, FunctionType):
        return False
    is_generated = "_tuple_new" in function.__globals__
    is_generated |= function.__code__.co_qualname.startswith("__create_fn__")
    return is_users(function) and not is_generated


def _is_always_true(args: Sequence[Any]) -> bool:
    return not any(hasattr(type(x), name) for x in args for name in ("__bool__", "__len__"))


def _equals_only_itself(item: Any) -> bool:
    return not any("__eq__" in vars(base) for base in type(item).__mro__[:-1])


class Objects:
    """`follow` runs a function of the user's."""

    def __init__(self, recording: Recording, follow: Follow) -> None:
        self.recording = recording
        self.outside = Outside(recording)
        self.follow = follow

    def exposed(self, item: Any) -> Any:
        """A real array never reaches the function: it becomes an input of the program."""
        if isinstance(item, (Scalar, Array)) and item.born < self.recording.born:
            raise leaked()
        if isinstance(item, Resident):
            return self.recording.capture(item)
        if not isinstance(item, np.ndarray):
            return self.recording.lists.get(id(item), item)
        if not self.outside.owns(item):
            self.outside.take_in(item)
        return self.recording.capture(item)

    def present(self, item: Any) -> Any:
        """For an operand, which must not be None."""
        if type(item) is tuple and any(isinstance(inner, OrNone) for inner in item):
            return tuple(map(self.present, item))
        return item.present() if isinstance(item, OrNone) else self.exposed(item)

    # Calls.

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        args = tuple(map(self.exposed, args))
        if isinstance(function, functools.partial):
            return self.call(function.func, *function.args, *args, **function.keywords | keywords)
        if type(function) is np.vectorize and not (function.excluded or function.signature):
            function = self.call(np.vectorize, function.pyfunc, function.otypes)
        if isinstance(function, MethodType) and is_users(function.__func__):
            return self.call(function.__func__, function.__self__, *args, **keywords)
        if package_of(type(function)) == "vyre" and hasattr(function, "_parameters"):
            return function(*args, **keywords)  # A program, which calls its function through here.
        if isinstance(function, FunctionType) and is_users(function):
            return self.follow(function, args, keywords)
        if isinstance(function, _CACHED):
            return self._recalled(function, args, keywords)
        if function is print:
            return self._print(args, keywords)
        if type(getattr(function, "__self__", None)) is lists.List:
            args = self.present(args)
        if (found := lists.called(function, args, keywords)) is not UNBOUND:
            return found
        if package_of(function) in ("numpy", "scipy"):
            use = "refuse" if any(function is f for f in _NESTING) else "as_array"
            args = tuple(getattr(x, use)() if isinstance(x, Listed) else x for x in args)
        if any(function is f for f in _HIGHER_ORDER) and args and args[0] is not None:
            args = (functools.partial(self.call, args[0]), *args[1:])
        if callable(keywords.get("key")) and package_of(function) == "builtins":
            keywords["key"] = functools.partial(self.call, keywords["key"])
        if (special := self._special_call(function, args, keywords)) is not UNBOUND:
            return special
        if function is bool and args and isinstance(found := args[0], OrNone):
            truth = functools.partial(self.call, bool, found.value)
            return control.branch(values.python_number(found.flag), truth, bool)
        if dispatch.implementation_of(function):
            args, keywords = self.present(args), {k: self.present(v) for k, v in keywords.items()}
            if function not in (isinstance, type) and not (
                function is bool and _is_always_true(args)
            ):
                self._hand_over([*args, *keywords.values()])
            if function not in (isinstance, type, len, bool):
                lists.check_current(*args, *keywords.values())
                self._consult(*(() if "key" in keywords else args))
            return self.made(values.call(function, *args, **keywords))
        if isinstance(function, type) and is_users(function):
            return self._instance(function, args, keywords)
        if method := self._users_method(function, "__call__"):
            return self.call(method, function, *args, **keywords)
        return self.native(function, args, keywords)

    def _recalled(self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        """A cache that outlives the trace must never get a stand-in, which it would keep."""
        with contextlib.suppress(NeedsValue):
            args, keywords = self.key(tuple(args)), {k: self.key(v) for k, v in keywords.items()}
            call = functools.partial(function, *args, **keywords)
            if self.recording.birth(function) > 0:
                if not self.recording.is_conditional:
                    return call()
            elif not any(
                isinstance(x, Traced) or (self.recording.birth(x) > 0 and type(x) is not tuple)
                for x in outside.reachable(*args, *keywords.values())
            ):
                return self.outside.recall(call)
        return self.call(function.__wrapped__, *args, **keywords)

    def _seen(self, item: Any) -> Any:
        """With sizes and scalars as they are in this call, for which alone the trace is good."""
        if isinstance(item, Scalar) and item.kind != "c":
            if found := self.recording.peek(item.value):
                self.outside.lose_track("it reports a size or a scalar")
                return item.python_type(found.outcome)
        tree = trees.split(item)
        if tree and any(isinstance(x, Scalar) for x in outside.reachable(item)):
            return tree[0].build(list(map(self._seen, tree[1])))
        return item

    def _print(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> None:
        if self.recording.is_conditional:
            raise unsupported(f"print {_IN_A_BODY}", "print from a kernel, or after the program.")
        lists.check_current(*(args := self._seen(tuple(args))))
        if any(isinstance(x, Traced | Listed | OrNone) for x in outside.reachable(args)):
            raise missing("print of a result", "print from a kernel, or return the values.")
        self._hand_over(args)
        print(*args, **{**keywords, "file": (text := io.StringIO())})
        options = {name: keywords[name] for name in keywords.keys() & {"file", "flush"}}
        self.outside.remarks.append(functools.partial(print, text.getvalue(), end="", **options))

    def _special_call(self, function: Any, args: Sequence[Any], keywords: Any) -> Any:
        """The functions that are another spelling of syntax."""
        name = getattr(function, "__name__", "") if package_of(function) in _PURE_PACKAGES else ""
        if keywords or not args or not isinstance(name, str):
            return UNBOUND
        if function is getattr or function is hasattr:
            try:
                found = self.attribute(*args[:2])
            except AttributeError:
                if function is getattr and len(args) == 2:
                    raise
                return function is getattr and args[2]
            return found if function is getattr else True
        spellings: dict[Any, Callable[..., Any]] = {
            setattr: self.set_attribute,
            delattr: functools.partial(self.set_attribute, value=UNBOUND),
            operator.getitem: self.item,
            operator.setitem: self.set_item,
            operator.delitem: functools.partial(self.set_item, value=UNBOUND),
        }
        if name and function in spellings:
            return spellings[function](*args)
        if function is sum and not isinstance(args[0], Array):
            add = functools.partial(self.operate, operator.add)
            return functools.reduce(add, self.iterate(args[0]), args[1] if args[1:] else 0)
        if function is getattr(operator, name, None) and hasattr(Array, f"__{name.strip('_')}__"):
            return self.operate(function, *args)
        if function in (len, abs, float, int, bool):
            if method := self._users_method(args[0], f"__{name}__"):
                return self.call(method, *args)
        return UNBOUND

    def _instance(self, kind: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        is_made_plainly = type(kind).__call__ is type.__call__ and kind.__new__ is object.__new__
        start = self._class_attribute(kind, "__init__") if is_made_plainly else None
        has_hook = _is_written(self._class_attribute(kind, "__post_init__"))
        if _is_written(start) or (start and has_hook and kind.__setattr__ is object.__setattr__):
            instance = self.recording.note_birth(object.__new__(kind))
            self.call(start, instance, *args, **keywords)
            return instance
        hooks = (getattr(kind, name, None) for name in ("__new__", "__init__", "__post_init__"))
        return self.native(kind, args, keywords, is_pure=not any(map(_is_written, hooks)))

    def native(
        self, function: Any, args: Sequence[Any], keywords: Mapping[str, Any], is_pure: bool = False
    ) -> Any:
        title, owner = dispatch.title(function), getattr(function, "__self__", None)
        if isinstance(function, BuiltinMethodType | MethodWrapperType | MethodType):
            owner = None if isinstance(owner, ModuleType) else owner
        else:  # Perhaps a method that is called through its class.
            owner = args[0] if args and hasattr(function, "__objclass__") else None
        package = package_of(function if owner is None else type(owner))
        if self._is_seeded(function, owner, args, keywords):
            return self._drawn(function, owner, args, keywords)
        if package in ("numpy", "scipy"):
            if not (any(function is f for f in METADATA) or isinstance(owner, np.generic)):
                raise missing(title, _DRAW) if ".random." in title else missing(title)
        elif not is_pure and (
            title in _IMPURE
            or self.outside.is_opaque(owner)
            or (package not in _PURE_PACKAGES and not isinstance(owner, tuple))
        ):
            if self.recording.is_conditional:
                raise unsupported(f"calling {title} {_IN_A_BODY}", "call it before or after that.")
            self.outside.lose_track(f"it calls {title}", has_effect=package != "time")
        if owner is not None and getattr(function, "__name__", "") in _MUTATORS:
            if self.outside.owns(owner) and not self.recording.is_conditional:
                args = self._seen(tuple(args))
            self.mutate(owner, *args)
        given = [owner, *args, *keywords.values()]
        if package in ("copy", "dataclasses"):
            given = list(outside.reachable(*given))
        elif is_pure or function is callable or type(owner) in outside.MUTABLE:
            given = [item for item in given if isinstance(item, Iterable)]
        if not (isinstance(owner, dict) or is_pure):
            lists.check_current(*given)
        if getattr(function, "__name__", "") in _CONSULTING and "key" not in keywords:
            self._consult(*given)
        if type(function) in _LOOKING_UP or title in ("str.format", "str.format_map"):
            if any(
                isinstance(x, ModuleType | type | FunctionType) for x in outside.reachable(*given)
            ):
                self.outside.lose_track(f"it reads attributes with {title}")
        is_opaque = self._hand_over(given)
        if package in _CALLING:
            args = [functools.partial(self.call, x) if _is_written(x) else x for x in args]
        if not is_pure and type(owner) not in outside.MUTABLE and package != "vyre":
            args = self.present(tuple(args))
        try:
            result = function(*args, **keywords)
        except CompileError as error:
            if error.message.startswith(values.HANDING_OVER):
                raise unsupported(f"handing an array to {title}") from None
            raise
        if is_opaque:
            self.outside.admit(result)
        return self.made(result)

    def _is_seeded(self, function: Any, owner: Any, args: Sequence[Any], keywords: Any) -> bool:
        """Whether this makes a random generator from a seed, or draws from one that it made."""
        if "numpy.random" not in sys.modules:  # It takes long to import.
            return False
        if function is np.random.default_rng or function is np.random.RandomState:
            seeds = [*args, *keywords.values()]
            return bool(seeds) and all(map(values.is_number, seeds))
        is_generator = isinstance(owner, np.random.Generator | np.random.RandomState)
        return is_generator and self.recording.birth(owner) > 0 and function.__name__ != "seed"

    def _drawn(self, function: Any, owner: Any, args: Sequence[Any], keywords: Any) -> Any:
        """Every call would draw the same numbers, so they are constants of the program."""
        if owner is not None:
            self.mutate(owner)
        given = list(outside.reachable(*args, *keywords.values()))
        if (
            any(isinstance(x, Array | np.ndarray | Listed) for x in given)
            or "shuffle" in function.__name__
        ):
            raise unsupported(f"{dispatch.title(function)} of an array or a list", _DRAW)
        lists.check_current(*given)
        result = function(*self.key(tuple(args)), **{k: self.key(v) for k, v in keywords.items()})
        return values.literal(result) if isinstance(result, np.ndarray) else self.made(result)

    def _hand_over(self, items: Sequence[Any]) -> bool:
        """Note that native code is about to read `items`, and say whether one has no guard."""
        for item in items:
            if isinstance(item, Iterator):
                self.mutate(item)
        # What is deeper in a container is looked at when it comes out.
        opaque = [item for item in items if self.outside.is_opaque(item)]
        if opaque:
            self.outside.lose_track(f"it reads inside {dispatch.title(type(opaque[0]))}")
        return bool(opaque)

    def _consult(self, *items: Any) -> None:
        """Native code may call the special methods of these, and of whatever they hold."""
        for item in outside.reachable(*items):
            bases = () if outside.is_immutable(item) else filter(is_users, type(item).__mro__)
            if any(_SPECIAL & vars(base).keys() for base in bases):
                self.outside.lose_track(f"it compares or converts {dispatch.title(type(item))}")

    def made(self, result: Any) -> Any:
        if id(result) not in self.recording.births:
            for item in outside.reachable(result):
                if not isinstance(item, Traced | np.ndarray) and not outside.is_immutable(item):
                    self.recording.note_birth(item)
        return result

    def mutate(self, container: Any, *given: Any) -> None:
        """Native code is about to change `container`, which cannot be undone."""
        name = type(container).__name__
        self._check_not_copied(container)
        if self.recording.is_conditional:
            if self.recording.birth(container) < self.recording.scopes[-1].born:
                fix = "make an array beforehand, and assign to its elements."
                raise unsupported(f"changing an older {name} {_IN_A_BODY}", fix)
        elif self.outside.owns(container):
            if any(isinstance(item, Traced) for item in outside.reachable(*given)):
                raise unsupported(f"adding a result to a captured {name}", "return it instead.")
            self.outside.lose_track(f"it changes a captured {name}", has_effect=True)

    def _check_not_copied(self, container: Any) -> None:
        if id(container) in self.recording.copied:
            name = type(container).__name__
            message = f"this changes a {name} that may or may not be the same as another"
            raise CompileError(Code.BAD_TRACE, message, f"make a new {name} instead.")

    def _class_attribute(self, kind: type, name: str) -> Any:
        """As it is in the class's own dict. A subclass that comes to override it is noticed too."""
        for base in kind.__mro__:
            if is_users(base):
                found = self.outside.watch(Lookup.ITEM, self.outside.namespace(base), name)
            else:
                found = vars(base).get(name, ABSENT)
            if found is not ABSENT:
                return found
        return ABSENT

    def _users_method(self, item: Any, name: str) -> FunctionType | None:
        if isinstance(item, Traced) or not is_users(type(item)):
            return None
        method = self._class_attribute(type(item), name)
        return method if _is_written(method) else None

    # Attributes and items.

    def attribute(self, item: Any, name: str) -> Any:
        item = self.present(item)
        is_fixed = outside.is_immutable(item) and not isinstance(item, ModuleType | type)
        if isinstance(item, np.generic) and name in dispatch.METHODS:
            item = values.traced(item)
        if isinstance(item, Listed):
            return getattr(item, name)
        if isinstance(item, Array) and name == "tolist" and item.ndim == 1:
            return functools.partial(lists.listed, item, are_weak=True)
        if isinstance(item, Traced):
            if not hasattr(item.python_type, name):
                raise AttributeError(f"{item.python_type.__name__!r} has no attribute {name!r}")
            is_pythons = item.is_weak and name not in ("real", "imag", "conjugate")
            return getattr(item.specialised() if is_pythons else item, name)
        if is_fixed and not is_users(type(item)) and not callable(item):
            return getattr(item, name)
        for base in getattr(item, "__self_class__", object).__mro__ if type(item) is super else ():
            self._class_attribute(base, name)
        if isinstance(item, ModuleType) and item.__name__.partition(".")[0] in (
            "numpy",
            "math",
            "vyre",
        ):
            return getattr(item, name)
        inherited = ABSENT if isinstance(item, type) else self._class_attribute(type(item), name)
        if isinstance(inherited, property) and is_users(inherited.fget):
            return self.call(inherited.fget, item)
        if isinstance(inherited, functools.cached_property) and name not in vars(item):
            if self.outside.owns(item):
                self.outside.watch(Lookup.ITEM, vars(item), name)
            value = self.call(inherited.func, item)
            self.recording.assign(Place(vars(item), name, self.recording.birth(item)), value)
        try:
            found = getattr(item, name)
        except AttributeError:
            found = ABSENT
        if isinstance(found, MethodType | BuiltinMethodType) and found is not getattr(item, name):
            if isinstance(item, type):
                self._class_attribute(item, name)
        elif self.outside.owns(item) and isinstance(inherited, functools.cached_property):
            found = self.outside.watch(Lookup.ITEM, vars(item), name)
        elif self.outside.owns(item) or isinstance(item, ModuleType | type):
            found = self.outside.watch(Lookup.ATTRIBUTE, item, name)
        return getattr(item, name) if found is ABSENT else found

    def set_attribute(self, item: Any, name: str, value: Any) -> None:
        if isinstance(item, Array) and name == "shape":
            if item.born < self.recording.scopes[-1].born:
                raise unsupported(f"assigning a shape {_IN_A_BODY}", "use x = x.reshape(...).")
            item.windows = item.reshape(value).windows
        elif isinstance(item, Traced):
            if name not in ("real", "imag"):
                raise unsupported(f"assigning an array's {name}")
            getattr(item, name)[...] = value
        elif isinstance(slot := self._class_attribute(type(item), name), property) and slot.fset:
            self.call(slot.fset, item, value)
        else:
            self._check_not_copied(item)
            if self.recording.is_conditional and self.outside.owns(item):
                self.outside.watch(Lookup.ATTRIBUTE, item, name)
            self.recording.assign(Place(item, name, self.recording.birth(item), True), value)

    def item(self, container: Any, key: Any) -> Any:
        container, key = self.present(container), self.present(key)
        if isinstance(container, Traced | np.generic):
            lists.check_current(key)
            return values.call(operator.getitem, container, key)
        if package_of(type(container)) == "vyre":  # A kernel, whose grid stays symbolic.
            return container[key]
        method = getattr(type(container), "__getitem__", None)
        if self._users_method(container, "__getitem__") or dispatch.implementation_of(method):
            return self.call(method, container, key)
        if isinstance(container, list | tuple) and isinstance(key, Scalar):
            key = values.traced(values.call(operator.index, key)) if key.options else key
            is_table = len({type(x) for x in container}) == 1 and values.is_number(container[0])
            if is_table and not isinstance(container[0], Traced):
                if self.recording.peek(key.value) is None:
                    found = values.call(np.array, container)[key]
                    return found if isinstance(container[0], np.generic) else found.item()
            if container and not lists.is_countable(key):
                return lists.chosen(list(map(self.exposed, container)), key)
        if isinstance(container, collections.defaultdict) and key not in container:
            self.mutate(container)
        is_opaque = self._hand_over([container])
        result = container[self.key(key)]
        if is_opaque:
            self.outside.admit(result)
        return result

    def key(self, key: Any) -> Any:
        if isinstance(key, OrNone):
            return self.key(key.value) if self.recording.specialise(key.flag) else None
        if isinstance(key, Scalar):
            return key.specialised()
        return tuple(map(self.key, key)) if type(key) is tuple else key

    def set_item(self, container: Any, key: Any, value: Any) -> None:
        """UNBOUND deletes the item."""
        container, key = self.present(container), self.present(key)
        if type(container) is list and isinstance(key, Scalar) and values.is_number(value):
            if key.options or not self.recording.peek(key.value):
                lists.take_over(container, value)
        if isinstance(container, Traced | lists.List | StructuredArray) and value is not UNBOUND:
            lists.check_current(key, value := self.present(value))
            container[key] = value
        elif method := self._users_method(container, "__setitem__" * (value is not UNBOUND)):
            self.call(method, container, key, value)
        elif value is UNBOUND:
            self.native(container.__delitem__, [self.key(key)], {})
        elif isinstance(container, dict) or (type(container) is list and type(key) is not slice):
            self._check_not_copied(container)
            key = self.key(key) if isinstance(container, dict) else range(len(container))[key]
            self.recording.assign(Place(container, key, self.recording.birth(container)), value)
        else:
            self.native(container.__setitem__, [self.key(key), value], {})

    # Operators and iteration.

    def operate(self, function: Any, *operands: Any) -> Any:
        operands = tuple(map(self.present, operands))
        lists.check_current(*operands)
        name = function.__name__.strip("_")
        if any(isinstance(x, Array) for x in operands) and not isinstance(operands[0], Listed):
            operands = tuple(x.as_array() if isinstance(x, Listed) else x for x in operands)
        for x in operands:
            if isinstance(x, lists.List):
                x.refuse()
        plain = name[1:] if name.startswith("i") and name != "invert" else name
        reflected = _REFLECTED.get(plain, f"r{plain}")
        for method_name, order in ((name, 1), (plain, 1), (reflected, -1)):
            if method := self._users_method(operands[::order][0], f"__{method_name}__"):
                if (result := self.call(method, *operands[::order])) is not NotImplemented:
                    return result
        if any(isinstance(x, Traced) for x in operands):
            if name in ("eq", "ne") and any(x is None or isinstance(x, str) for x in operands):
                (x,) = (x for x in operands if isinstance(x, Traced))
                if isinstance(x, Array):
                    return np.full_like(x, name == "ne", bool)[()]
            if all(map(values.is_operand, operands)):
                if name != plain and type(operands[0]) is list:
                    self.mutate(operands[0], *operands[1:])
                return self.made(values.call(function, *operands))
        elif name != plain and hasattr(type(operands[0]), f"__{name}__"):
            self.mutate(*operands)
        elif name in ("eq", "ne") and {*map(type, operands)} in ({tuple}, {list}):
            if all(map(values.is_number, (*operands[0], *operands[1]))):
                return self._compare_sequences(name == "eq", *operands)
        is_comparison = name in ("eq", "ne")
        if name in _REFLECTED or isinstance(operands[0], str):
            self._consult(*(x for x in operands if outside.contents(x)))
        self._hand_over([x for x in operands if not (is_comparison and _equals_only_itself(x))])
        try:
            with np.errstate(all="ignore"):
                return self.made(function(*operands))
        except ZeroDivisionError:
            if self.recording.is_conditional:  # The program may never come this way.
                self.recording.check(FALSE, Fault("division", "division by zero", "test for it."))
            raise

    def _compare_sequences(self, wanted: bool, a: Sequence[Any], b: Sequence[Any]) -> Any:
        """Comparing two shapes does not specialise the program on them."""
        pairs = zip(a, b, strict=False)
        equal = (self.call(bool, self.operate(operator.eq, x, y)) for x, y in pairs)
        same = functools.reduce(
            functools.partial(self.operate, operator.and_), equal, len(a) == len(b)
        )
        return same if wanted else self.negated(same)

    def negated(self, item: Any) -> Any:
        truth = self.call(bool, item)
        if isinstance(truth, Traced):
            return values.python_number(self.recording.map("not", truth.value))
        return not truth

    def contains(self, container: Any, item: Any) -> Any:
        container, item = self.present(container), self.present(item)
        if isinstance(container, lists.List) and values.is_number(item) and not container.is_tuple:
            container = container.as_array()
        if isinstance(container, Array):
            return self.call(bool, (container == item).any())
        if method := self._users_method(container, "__contains__"):
            return self.call(bool, self.call(method, container, item))
        is_plain = isinstance(container, tuple | list | set | frozenset) and any(
            isinstance(x, Traced) for x in (item, *container)
        )
        if is_plain and values.is_number(item) and all(map(values.is_number, container)):
            equal = (self.call(bool, self.operate(operator.eq, item, x)) for x in container)
            return functools.reduce(functools.partial(self.operate, operator.or_), equal, False)
        self._hand_over([container])
        self._consult(item, *(container if isinstance(container, dict) else [container]))
        return self.key(item) in container

    def is_same(self, a: Any, b: Any) -> Any:
        for x, y in ((a, b), (b, a)):
            if isinstance(x, OrNone) and y is None:
                return self.negated(values.python_number(x.flag))
        a, b = (x.present() if isinstance(x, OrNone) else x for x in (a, b))
        if isinstance(a, Array) and isinstance(b, Array):
            if b.windows[0].storage in a.windows[0].storage.links:
                raise unsupported("`is` between arrays that a loop or a branch may have made one")
            self.recording.compared.append((a, b))
        for x, y in ((a, b), (b, a)):
            if is_stand_in(x) and x is not y and hasattr(type(y), "_stand_in"):
                raise unsupported("`is` between an artifact's graph and another", "pass a flag.")
            if isinstance(x, Mixed) and x is not y:
                return x.each(functools.partial(self.is_same, y))
            if isinstance(x, Scalar) and x.is_weak and x.kind in "bi" and x is not y:
                is_alike = (y.python_type if isinstance(y, Traced) else type(y)) is x.python_type
                return is_alike and x == y
        return a is b

    def iterate(self, items: Any) -> Iterator[Any]:
        items = self.present(items)
        if self._users_method(items, "__iter__"):
            items = self.call(type(items).__iter__, items)
        is_opaque = self._hand_over([items])
        for item in items:
            if is_opaque:
                self.outside.admit(item)
            yield self.exposed(item)
