"""Resolve the names that a kernel takes from the Python around it, and remember each answer."""

from __future__ import annotations

import builtins
import math
import sys
from types import ModuleType
from typing import Any

from vyre.errors import Code, CompileError, nearest
from vyre.frontend.source import Source
from vyre.guards import ABSENT, Guard, Lookup

_FIXED_MODULES = ("vyre", "math", "numpy", "builtins")
_USUAL_IMPORTS = {"math": "import math", "np": "import numpy as np", "vy": "import vyre as vy"}
_USEFUL = "abs bool divmod float int len max min ord pow print range round True False None".split()


class Captures:
    def __init__(self) -> None:
        self.guards: dict[tuple[int, str], Guard] = {}

    def _read(self, lookup: Lookup, holder: object, key: str) -> Any:
        try:
            guard = Guard.take(lookup, holder, key)
        except Exception as error:  # A property may do anything.
            message = f"reading {key} raised {type(error).__name__}: {error}"
            fix = "pass its value as an argument."
            raise CompileError(Code.BAD_CAPTURE, message, fix) from error
        return self.guards.setdefault((id(holder), key), guard).value

    def name(self, source: Source, name: str) -> Any:
        function = source.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if source.is_library:
            value = function.__globals__.get(name, getattr(builtins, name, ABSENT))
        elif name in cells:
            value = self._read(Lookup.ATTRIBUTE, cells[name], "cell_contents")
        elif (value := self._read(Lookup.ITEM, function.__globals__, name)) is ABSENT:
            value = getattr(builtins, name, ABSENT)
        if value is ABSENT:
            known = {*source.local_names, *cells, *function.__globals__, *_USEFUL} - {name}
            fix = nearest(name, known, "define it before the launch, or make it a parameter.")
            if name in _USUAL_IMPORTS:
                fix = f"add `{_USUAL_IMPORTS[name]}`."
            for prefix, module in (("math", math), ("vy", sys.modules["vyre"])):
                if len(name) > 1 and name in getattr(module, "__all__", dir(module)):
                    fix = f"did you mean {prefix}.{name}?"
            raise CompileError(Code.UNKNOWN_NAME, f"{name} is not defined", fix)
        return value

    def watch(self, owner: type, name: str) -> None:
        """A user's class may gain, lose or change a method."""
        if not owner.__module__.startswith("vyre."):
            self._read(Lookup.ATTRIBUTE, owner, name)

    def attribute(self, holder: object, name: str) -> Any:
        if isinstance(holder, ModuleType) and holder.__name__ in _FIXED_MODULES:
            value = getattr(holder, name, ABSENT)
        else:
            value = self._read(Lookup.ATTRIBUTE, holder, name)
        if value is ABSENT:
            owner = getattr(holder, "__name__", type(holder).__name__)
            known = getattr(holder, "__all__", None) or dir(holder)
            fix = nearest(name, known, "check the spelling.")
            raise CompileError(Code.UNKNOWN_NAME, f"{owner} has no attribute {name}", fix)
        return value
