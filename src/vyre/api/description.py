"""Identify a function, with all that it can reach, in a way that holds in any process.

Only a closed world can be described: immutable values, the pure parts of the libraries that vyre
knows, and users' functions, kernels and modules that reach no more than those. Anything else, such
as a list, a class, an array or `print`, raises `Foreign`.
"""

from __future__ import annotations

import builtins
import dis
import hashlib
import sys
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from vyre.api.definitions import PythonDefinition
from vyre.api.kernel import Kernel
from vyre.api.library_cache import Foreign
from vyre.errors import CompileError
from vyre.frontend.edits import codes_in
from vyre.frontend.layouts import StructType, layout_of
from vyre.frontend.source import Source
from vyre.guards import ABSENT, Guard, Lookup
from vyre.ir.types import ScalarType

_LIBRARIES = "numpy", "scipy", "math", "cmath", "operator", "_operator", "itertools"
# The rest of vyre knows of devices and files.
_PURE = "vyre.frontend.", "vyre.api.gradients", "vyre.api.temporaries", "vyre.ops"
_BUILTINS = {
    *"abs all any bool callable complex dict divmod enumerate filter float int isinstance".split(),
    *"iter len list map max min next ord chr pow range reversed round slice sorted str".split(),
    *"sum tuple type zip".split(),
}
# These have an effect that a trace does not repeat, or an order that differs between processes.
_REFUSED = {"STORE_GLOBAL", "DELETE_GLOBAL", "DELETE_ATTR", "IMPORT_NAME", "LOAD_BUILD_CLASS"}
_REFUSED |= {"BUILD_SET"}
_ARRAY_ATTRIBUTES = "shape", "real", "imag"


def _package(name: object) -> str:
    return str(name).partition(".")[0]


def _is_ours(function: FunctionType) -> bool:
    return _package(function.__globals__.get("__name__")) == "vyre"


def plain_text(value: Any) -> str:
    """Of an immutable value, or of a library's function or class."""
    kind = type(value)
    if isinstance(value, tuple):
        return f"{_import_name(kind)}({', '.join(map(plain_text, value))})"
    if kind is int:
        return hex(value)  # Python refuses to write a long one in decimal.
    if kind in (float, complex) or (isinstance(value, np.number | np.bool_) and _import_name(kind)):
        return f"{kind.__name__} {np.asarray(value).tobytes().hex()}"
    if kind in (bool, str, bytes, range, ScalarType) or value is None or value is ...:
        return repr(value)
    if isinstance(value, np.dtype) and value.kind in "biufc" and not value.metadata:
        return f"dtype {value.char} {value.str}"
    return "absent" if value is ABSENT else _import_name(value)


def _import_name(value: Any) -> str:
    if isinstance(value, np.ufunc):
        homes, name = ["numpy", "scipy.special"], value.__name__
    elif callable(value):
        homes, name = [getattr(value, "__module__", "")], getattr(value, "__qualname__", "")
    else:
        raise Foreign
    for home in homes:
        is_pure = _package(home) in _LIBRARIES or str(home).startswith(_PURE)
        if isinstance(value, type):
            is_pure |= issubclass(value, tuple) and _package(home) == "vyre"
            is_pure |= issubclass(value, Exception) and home == "builtins"
        if is_pure or (home == "builtins" and name in _BUILTINS):
            if getattr(sys.modules.get(home), "__dict__", {}).get(name) is value:
                return f"{home}.{name}"
    raise Foreign


class Description:
    """`guards` has every look-up that went into it, in an order that the digest determines."""

    def __init__(self, *values: Any) -> None:
        self.guards: list[Guard] = []
        self._lines: list[str] = []
        self._numbers: dict[int, tuple[int, object]] = {}
        self._attributes: set[str] = set()
        self._modules: list[tuple[ModuleType, set[str]]] = []  # With the names that were tried.
        for value in values:
            self._add(value)
        # A module may be passed around, so any of the functions may ask it for an attribute.
        while pending := [each for each in self._modules if self._attributes - each[1]]:
            for module, tried in pending:
                for name in sorted(self._attributes - tried):
                    tried.add(name)
                    self._attribute(module, name)
        text = "\n".join(self._lines)
        self.digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()

    def _look_up(self, lookup: Lookup, holder: Any, key: str) -> Any:
        self.guards.append(guard := Guard.take(lookup, holder, key))
        self._lines.append(f"{key!r} =")
        return guard.value

    def _add(self, value: Any) -> None:
        # A helper or a program. The module of the latter imports this one.
        source = (
            getattr(value, "_source", None) if _package(type(value).__module__) == "vyre" else None
        )
        if _package(type(value).__module__) == "vyre" and hasattr(type(value), "_description"):
            self._add((type(value).__name__, *value._description))
        elif type(value) is tuple:
            self._lines.append(f"tuple {len(value)}")
            for item in value:
                self._add(item)
        elif not (source or isinstance(value, FunctionType | ModuleType | Kernel)):
            self._lines.append(plain_text(value))
        elif id(value) in self._numbers:
            self._lines.append(f"same {self._numbers[id(value)][0]}")
        else:
            self._numbers[id(value)] = len(self._numbers), value
            if isinstance(value, ModuleType):
                self._module(value)
            elif isinstance(value, FunctionType):
                self._function(value)
            elif isinstance(value, Kernel) and type(how := value._definition) is PythonDefinition:
                self._add(("kernel", how.workgroup, how.checks, how.fast_math))
                self._decorated(how.source)
            elif isinstance(source, Source):
                self._add((type(value).__name__, getattr(value, "__name__", None)))
                self._decorated(source)
            else:
                raise Foreign

    def _module(self, module: ModuleType) -> None:
        name = module.__name__
        self._lines.append(f"module {name!r}")
        if _package(name) == "vyre" and name != "vyre":
            if not name.startswith(_PURE):
                raise Foreign
        elif _package(name) in sys.stdlib_module_names and name not in _LIBRARIES:
            raise Foreign
        elif type(module) is ModuleType:
            self._modules.append((module, set()))
        else:
            raise Foreign

    def _attribute(self, module: ModuleType, name: str) -> None:
        held = vars(module)
        if module.__name__ == "vyre":  # Its source is in every key.
            home = held["_LAZY"].get(name) or getattr(held.get(name), "__module__", "vyre")
            is_pure = home.startswith(_PURE) or home in ("numpy", "builtins", "vyre.errors")
            if not is_pure and (name in held or name in held["_LAZY"]):
                raise Foreign
        elif name in held:
            value = self._look_up(Lookup.ATTRIBUTE, module, name)
            is_index_trick = type(value).__module__ == "numpy.lib._index_tricks_impl"
            self._add(type(value).__name__ if module is np and is_index_trick else value)

    def _decorated(self, source: Source) -> None:
        for name in () if _is_ours(source.function) else source.function.__annotations__:
            with suppress(CompileError):  # Such as one that is only for a type checker.
                annotation = source.annotation(name)
                self._lines.append(repr((name, annotation, layout := layout_of(annotation))))
                struct = getattr(layout, "element", layout)
                if isinstance(struct, StructType) and struct.named:  # Its methods would be missed.
                    raise Foreign
        self._written(source)

    def _function(self, function: FunctionType) -> None:
        package = _package(function.__module__)
        if package in ("vyre", *_LIBRARIES, *sys.stdlib_module_names):
            self._lines.append(_import_name(function))
        else:
            self._written(Source(function, {}, runs=True))

    def _written(self, source: Source) -> None:
        function, code = source.function, source.function.__code__
        # The text that this process read, which the file may no longer hold.
        text = hashlib.sha256("".join(source.lines).encode(errors="surrogatepass")).hexdigest()
        names = function.__module__, function.__name__, function.__qualname__
        self._lines.append(repr(("function", *names, source.file, code.co_firstlineno, text)))
        self._look_up(Lookup.ATTRIBUTE, function, "__code__")
        self._add(self._look_up(Lookup.ATTRIBUTE, function, "__defaults__"))
        keywords = self._look_up(Lookup.ATTRIBUTE, function, "__kwdefaults__") or {}
        self._add(tuple(keywords.items()))
        for cell in function.__closure__ or ():
            self._add(self._look_up(Lookup.ATTRIBUTE, cell, "cell_contents"))
        if _is_ours(function):
            return
        for name in self._globals_of(code):
            if (value := self._look_up(Lookup.ITEM, function.__globals__, name)) is ABSENT:
                value = self._look_up(Lookup.ITEM, vars(builtins), name)
            self._add(value)

    def _globals_of(self, outer: CodeType) -> list[str]:
        """Describes the code too, since the text may be missing."""
        found = set()
        for code in codes_in(outer):
            counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
            names = code.co_name, code.co_names, code.co_varnames, code.co_freevars
            tables = code.co_code, code.co_linetable, code.co_exceptiontable
            self._lines.append(repr((code.co_flags, counts, names, code.co_cellvars, tables)))
            self._add(tuple(None if type(c) is CodeType else c for c in code.co_consts))
            for step in dis.get_instructions(code):
                kind, name = step.opname, step.argval
                if kind in ("LOAD_GLOBAL", "LOAD_NAME"):
                    found.add(name)
                elif kind in ("LOAD_ATTR", "LOAD_METHOD") and not name.startswith("__"):
                    self._attributes.add(name)
                elif (
                    kind in (*_REFUSED, "LOAD_ATTR", "LOAD_METHOD")
                    or (kind == "STORE_ATTR" and name not in _ARRAY_ATTRIBUTES)
                    or (kind in ("STORE_DEREF", "DELETE_DEREF") and name in outer.co_freevars)
                ):
                    raise Foreign
        return sorted(found)
