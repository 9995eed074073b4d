"""Write `sum(f(i) for i in range(n))` and `np.array([f(i) for i in range(n)])` as loops.

A comprehension runs as Python, which needs a value for `n`. When it goes straight into one of a few
functions, no list is ever seen, so it can be a loop of the program instead.
"""

from __future__ import annotations

import ast
from functools import lru_cache
from typing import Any, TypeGuard

import numpy as np

from vyre.array.faults import Fault
from vyre.array.nodes import Const
from vyre.ir.types import BOOL
from vyre.trace.conversions import convert
from vyre.trace.current import current
from vyre.trace.library.creation import empty, put_row
from vyre.trace.merging import OrNone

_EXTREME = """
result = None
for TARGET in items:
    item = ELEMENT
    if result is None or item {} result:
        result = item
return present(result)
"""
_SEARCH = "for TARGET in items:\n    if {} ELEMENT:\n        return {}\nreturn {}"
FOLDS: dict[Any, str] = {
    sum: "result = 0\nfor TARGET in items:\n    result = result + ELEMENT\nreturn result",
    any: _SEARCH.format("", True, False),
    all: _SEARCH.format("not", False, True),
    min: _EXTREME.format("<"),
    max: _EXTREME.format(">"),
}
# These make an array of their first argument before they do anything else.
COLLECTORS = np.array, np.asarray, np.stack, np.sum, np.mean, np.min, np.max
COLLECT = """
result = None
for index, TARGET in items:
    result = put(result, count, index, array(ELEMENT))
return result
"""
LIST = "result = []\nfor TARGET in items:\n    result.append(ELEMENT)\nreturn result"
_OWN = "items", "count", "put", "array", "present", "result", "item", "index"


def put(rows: Any, count: Any, index: Any, row: Any) -> Any:
    """The rows so far, in an array for all of them, with one more."""
    if rows is None:
        rows = empty((count, *row.shape), row.dtype)
    rows = convert(rows, np.promote_types(rows.dtype, row.dtype))
    put_row(rows, index, row)
    return rows


def present(result: Any) -> Any:
    fault = Fault("value", "there is no least or greatest of no items", "test for that first.")
    current().check(
        result.flag if isinstance(result, OrNone) else Const(BOOL, result is not None), fault
    )
    return result.value if isinstance(result, OrNone) else result


HELPERS = put, np.array, present


@lru_cache(maxsize=256)
def delegating(node: ast.YieldFrom) -> ast.FunctionDef:
    """`yield from`, as a generator of its own that has the loop written out."""
    (function,) = ast.parse("def items(items):\n    for item in items:\n        yield item").body
    for inner in ast.walk(function):
        ast.copy_location(inner, node)
    assert isinstance(function, ast.FunctionDef)
    return function


def is_plain(node: ast.expr) -> TypeGuard[ast.ListComp | ast.GeneratorExp]:
    """Whether this is a comprehension that means the same inside a function of its own."""
    is_comprehension = isinstance(node, ast.ListComp | ast.GeneratorExp)
    return is_comprehension and not any(isinstance(n, ast.NamedExpr) for n in ast.walk(node))


@lru_cache(maxsize=256)
def as_function(template: str, node: ast.ListComp | ast.GeneratorExp) -> ast.FunctionDef:
    """A function of the first iterable, the number of its items, and then the `HELPERS`."""
    lines = template.strip().replace("\n", "\n    ")
    (function,) = ast.parse(f"def comprehension({', '.join(_OWN[:5])}):\n    {lines}").body
    assert isinstance(function, ast.FunctionDef)
    for inner in ast.walk(function):
        ast.copy_location(inner, node)
        # No name of the user's has a space in it.
        if isinstance(inner, ast.Name) and inner.id in _OWN:
            inner.id = f"the {inner.id}"
        elif isinstance(inner, ast.arg):
            inner.arg = f"the {inner.arg}"

    class Filling(ast.NodeTransformer):
        def visit_Name(self, name: ast.Name) -> ast.expr:
            return {"TARGET": node.generators[0].target, "ELEMENT": node.elt}.get(name.id, name)

    loop = next(inner for inner in Filling().visit(function).body if isinstance(inner, ast.For))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            loop.body = [ast.copy_location(ast.If(test, loop.body, []), test)]
        if clause is not node.generators[0]:
            loop.body = [
                ast.copy_location(ast.For(clause.target, clause.iter, loop.body, []), node)
            ]
    return function
