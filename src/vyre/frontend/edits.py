"""Tell whether a file still holds the text that Python compiled a function from."""

from __future__ import annotations

import dis
import linecache
import math
import sys
import time
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType

_IMPORTED = time.time()
_FILLERS = "NOP", "PUSH_NULL", "EXTENDED_ARG"


def may_be_edited(function: FunctionType) -> bool:
    """Call it once linecache has the lines. Those of a notebook or an archive have no time."""
    entry = linecache.cache.get(function.__code__.co_filename, ())
    if len(entry) < 2 or entry[1] is None:
        return False
    # Import hooks, such as pytest's, change code, so a difference alone shows nothing.
    is_plain = type(function.__globals__.get("__loader__")) is SourceFileLoader
    return is_plain or _IMPORTED < entry[1] <= time.time()


def codes_in(code: CodeType) -> Iterator[CodeType]:
    """`code`, and then the functions that it defines, at any depth."""
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from codes_in(inner)


@lru_cache(maxsize=16)
def _compiled(text: str) -> dict[tuple[int, str], CodeType]:
    """The functions of a file, by first line and name."""
    try:
        _, *found = codes_in(compile(text, "", "exec", dont_inherit=True))
    except (SyntaxError, ValueError):
        return {}
    return {(code.co_firstlineno, code.co_name): code for code in found}


def compiles_to(text: str, loaded: CodeType) -> bool:
    return _is_same(_compiled(text).get((loaded.co_firstlineno, loaded.co_name)), loaded)


def _is_same(a: object, b: object) -> bool:
    if type(a) is not type(b):
        return False
    if isinstance(a, CodeType) and isinstance(b, CodeType):
        return a == b or _is_same(_meaning(a), _meaning(b))
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if isinstance(a, float) and isinstance(b, float):
        # Python reads and folds literals in the floating-point mode of the thread that imports.
        is_close = math.isclose(a, b, rel_tol=1e-15, abs_tol=sys.float_info.min)
        return (is_close and math.copysign(1, a) == math.copysign(1, b)) or (a != a and b != b)
    return a == b


def _meaning(code: CodeType) -> tuple[object, ...]:
    """Without the positions, which a new comment moves, and without the way of calling a method.

    That depends on which imports were compiled with it, and an editor may run one cell of a file.
    """
    kept = [i for i in dis.get_instructions(code) if i.opname not in _FILLERS]
    offsets = [i.offset for i in kept]
    steps = [
        (
            "LOAD_ATTR" if i.opname == "LOAD_METHOD" else i.opname,
            bisect_left(offsets, i.argval) if i.opcode in dis.hasjrel else i.argval,
        )
        for i in kept
    ]
    return code.co_varnames, code.co_argcount, code.co_kwonlyargcount, *steps
