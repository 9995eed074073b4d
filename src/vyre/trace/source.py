"""Find the syntax tree of a Python function, and the place in its file of each node."""

from __future__ import annotations

import ast
import warnings
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from vyre.errors import CompileError, Location
from vyre.frontend.edits import codes_in
from vyre.frontend.source import Source
from vyre.trace.liveness import Function, Variables


class Text:
    """A function's tree, with what is worked out once for it and for those inside it."""

    def __init__(self, source: Source, tree: Function) -> None:
        self.tree = tree
        self.file, self.lines = source.file, source.lines  # `Source.locate` reads these.
        self._variables: dict[Function, Variables] = {}
        self._places: dict[ast.AST, Location] = {}

    def variables(self, function: Function) -> Variables:
        if function not in self._variables:
            self._variables[function] = Variables(function)
        return self._variables[function]

    def locate(self, node: Any) -> Location:
        if node not in self._places:
            self._places[node] = Source.locate(self, node)  # type: ignore[arg-type]
        return self._places[node]


_texts: WeakKeyDictionary[CodeType, dict[str, Text | None]] = WeakKeyDictionary()


def text_of(function: FunctionType, source: Source | None = None) -> Text | None:
    """None if no text is known to be the function's. A `source` has the text of an earlier time."""
    code = function.__code__
    by_file = _texts.setdefault(code, {})  # Equal code objects may come from different files.
    if code.co_filename not in by_file:
        source = source or Source(function, {}, runs=True)
        try:
            tree = (
                _lambda(code, "".join(source.lines)) if code.co_name == "<lambda>" else source.tree
            )
        except (CompileError, SyntaxError):
            tree = None
        by_file[code.co_filename] = Text(source, tree) if tree else None
    return by_file[code.co_filename]


@lru_cache(maxsize=16)
def _lambdas(text: str) -> tuple[list[ast.Lambda], list[CodeType]]:
    with warnings.catch_warnings(action="ignore"):  # Python has given them already.
        tree = ast.parse(text)
        codes = list(codes_in(compile(tree, "", "exec", dont_inherit=True)))
    return [node for node in ast.walk(tree) if isinstance(node, ast.Lambda)], codes


def _lambda(code: CodeType, text: str) -> ast.Lambda | None:
    """A line may hold several, so this takes the innermost that spans all of the code."""
    nodes, codes = _lambdas(text)
    spans = [span for span in code.co_positions() if None not in span and span[2:] != (0, 0)]

    def extent(node: ast.Lambda) -> tuple[Any, ...]:
        body = node.body
        return (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)

    def holds(node: ast.Lambda) -> bool:
        start, end = extent(node)
        return all(start <= (a, c) and (b, d) <= end for a, b, c, d in spans)

    def meaning(code: CodeType) -> tuple[Any, ...]:
        return code.co_code, code.co_names, code.co_varnames, list(code.co_positions())

    # The file may have been edited since it was loaded.
    is_loaded = any(meaning(c) == meaning(code) and c.co_consts == code.co_consts for c in codes)
    found = [node for node in nodes if node.lineno == code.co_firstlineno and holds(node)]
    return max(found, key=lambda node: extent(node)[0]) if found and spans and is_loaded else None
