"""An analysis: what the user says about how facts follow from nodes, and how they are stored."""

from __future__ import annotations

import collections
import inspect
import numbers
import pkgutil
import sys
import typing
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

import vyre as vy
from vyre.errors import ArgumentError, Code, InputError, brief

Helper = Callable[..., Any]
_TYPES = bool, int, float, vy.bool, vy.f32, vy.f64
_TYPES += vy.i8, vy.i16, vy.i32, vy.i64, vy.u8, vy.u16, vy.u32, vy.u64  # type: ignore[assignment]


class Lattice(NamedTuple):
    """The part of an analysis for which kernels are compiled. A field is stored in one `i64`."""

    data: Any
    fields: tuple[tuple[Any, bool], ...]  # The type of each, and whether that is a float.
    seen: Any  # What a condition gets: `id`, and then the fields.
    make: Helper | None = None
    merge: Helper | None = None
    conflict: Helper | None = None
    folds: Helper | None = None


class EClass(NamedTuple):
    id: int


NO_ANALYSIS = Lattice(None, (), EClass)


@lru_cache(256)
def interned(constant: Any) -> Any:
    """The first of all that are equal. A launch is quickest with the very same constants."""
    return constant


def _refused(message: str, fix: str) -> InputError:
    return InputError(Code.BAD_ANALYSIS, message, fix)


def _field_types(data: Any) -> Any:
    if not (isinstance(data, type) and issubclass(data, tuple) and hasattr(data, "_fields")):
        fix = "give a NamedTuple class whose fields are numbers."
        raise _refused(f"an analysis's data cannot be {brief(data)}", fix)
    hints, names = typing.get_type_hints(data), data._fields
    if "id" in names or not names:
        message = f"{data.__name__} has {'a field called id' if names else 'no fields'}"
        raise _refused(message, "give it fields with other names than id, which is the class's.")
    for name in names:
        if hints.get(name) not in _TYPES:
            message = f"the field {name} of {data.__name__} has the type {brief(hints.get(name))}"
            raise _refused(message, "annotate it as bool, int, float or a type such as vy.i32.")
    return [hints[name] for name in names]


@lru_cache(64)
def _seen(data: Any) -> Any:
    """`data` with an `id` before its fields, and the same methods and properties."""
    base = collections.namedtuple(data.__name__, ["id", *data._fields])  # type: ignore[misc]
    members = {name: getattr(data, name) for name in dir(data) if not hasattr(base, name)}
    kept = {k: v for k, v in members.items() if inspect.isfunction(v) or isinstance(v, property)}
    return type(data.__name__, (base,), kept)


def _check_helper(role: str, helper: Any, parameters: str) -> None:
    function = inspect.unwrap(helper)
    if not inspect.isfunction(function) or function.__name__ == "<lambda>":
        message = f"{role} is {brief(helper)}, which a kernel cannot call"
        raise _refused(message, "write it with def, as a @vy.func.")
    try:
        inspect.signature(function).bind(*parameters.split())
    except TypeError:
        message = f"{role} is {function.__name__}{inspect.signature(function)}"
        raise _refused(message, f"give it the parameters ({parameters}).") from None


def _is_in_main(helper: Any) -> bool:
    if helper is None or inspect.isfunction(helper) or helper.__module__ != "__main__":
        return False
    return getattr(sys.modules["__main__"], helper.__name__, None) is helper


class _ByName:
    """A helper of the main script. Like the script's `leaf` and `data`, it is pickled by name."""

    def __init__(self, helper: Any) -> None:
        self._name = f"__main__:{helper.__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)


class Analysis:
    """A fact about each class, which is a `data`: a `NamedTuple` of numbers.

    Python calls `leaf(name)` for the fact of a leaf. Kernels call `make(node)` for that of any
    other node, and `merge(a, b)` for what two facts about one class say together. `node.op` is the
    position of the node's operator in `operators`, or -1; `operators` may also be a function of
    the name. Uniting classes whose facts `conflict(a, b)` is an error. A class whose fact `folds`
    gets the leaf that Python's `literal(fact)` names, and rules then match only its leaves.
    """

    def __init__(
        self,
        data: type[Any],
        leaf: Callable[[str], Any],
        make: Helper,
        merge: Helper,
        operators: Sequence[str] | Callable[[str], int] = (),
        *,
        conflict: Helper | None = None,
        folds: Helper | None = None,
        literal: Callable[[Any], str | int] | None = None,
    ) -> None:
        self._types: Any = _field_types(data)
        _check_helper("make", make, "node")
        _check_helper("merge", merge, "a, b")
        for role, helper, parameters in ("conflict", conflict, "a, b"), ("folds", folds, "fact"):
            if helper is not None:
                _check_helper(role, helper, parameters)
        if not callable(leaf):
            raise _refused(f"leaf is {brief(leaf)}", "give a function of a leaf's name.")
        if (literal is not None or folds is not None) and not (folds and callable(literal)):
            message = f"folds is {brief(folds)}, and literal is {brief(literal)}"
            raise _refused(message, "give a function for both, or for neither.")
        is_listed = isinstance(operators, list | tuple) and all(type(k) is str for k in operators)
        if not (is_listed or callable(operators)):
            fix = 'give names such as ["+", "*"], or a function from a name to an integer.'
            raise _refused(f"operators is {brief(operators)}", fix)
        self._data: Any = data
        self._helpers = make, merge, conflict, folds
        self._leaf, self._literal = leaf, literal
        self._operators = operators if callable(operators) else tuple(operators)
        self._is_float = [np.dtype(each).kind == "f" for each in self._types]

    def __repr__(self) -> str:
        return f"<vyre Analysis of {self._data.__name__}>"

    def __deepcopy__(self, memo: Any) -> Analysis:
        """It never changes, and copies of its helpers would be compiled again."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        helpers = (_ByName(each) if _is_in_main(each) else each for each in self._helpers)
        return vars(self) | {"_helpers": tuple(helpers)}

    @property
    def _lattice(self) -> Any:
        fields = tuple(zip(self._types, self._is_float, strict=True))
        return interned(Lattice(self._data, fields, _seen(self._data), *self._helpers))

    def _code(self, name: str) -> int:
        """What `node.op` is."""
        if not callable(self._operators):
            return self._operators.index(name) if name in self._operators else -1
        code: Any = self._operators(name)
        if not (isinstance(code, numbers.Integral) and abs(int(code)) < 2**31):
            message = f"operators({brief(name)}) gave {brief(code)}"
            raise _refused(message, "return an integer of 32 bits.")
        return int(code)

    def _words(self, name: str) -> list[int]:
        """The fact of a leaf, as it is stored."""
        fact, words = self._leaf(name), []
        if not isinstance(fact, self._data):
            message = f"leaf({brief(name)}) gave {brief(fact)}"
            raise _refused(message, f"return a {self._data.__name__}.")
        for field, value, each in zip(fact._fields, fact, self._types, strict=True):
            kind = np.dtype(each)
            if kind.kind == "f" and isinstance(value, numbers.Real):
                words.append(int(np.float64(kind.type(value)).view(np.int64)))
                continue
            low, high = (np.iinfo(kind).min, np.iinfo(kind).max) if kind.kind in "iu" else (0, 1)
            if not (isinstance(value, numbers.Integral | np.bool_) and low <= int(value) <= high):
                message = f"leaf({brief(name)}) gave {brief(value)} for {field}, which is {kind}"
                raise _refused(message, "return a value that fits, or change the field's type.")
            words.append((int(value) + 2**63) % 2**64 - 2**63)
        return words

    def _fact(self, words: Any) -> Any:
        """The inverse of `_words`, in Python's numbers."""
        floats, fields = words.view(np.float64), enumerate(self._types)
        values = (floats[k] if self._is_float[k] else words[k].astype(each) for k, each in fields)
        return self._data(*(value.item() for value in values))


def checked_analysis(analysis: Any) -> Analysis | None:
    if analysis is not None and not isinstance(analysis, Analysis):
        fix = "give an instance, as in analysis=vy.egraph.Constants()."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{brief(analysis)} is not an analysis", fix)
    return analysis
