"""Cut a kernel down for as long as it still shows a fault of the device."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from vyre.conform.case import Case, SameAs

# A count and not a time, so that the result does not depend on the machine.
_MAX_TRIALS = 400


class _Shrinker:
    def __init__(self, case: Case, is_wrong: Callable[[Case], bool]) -> None:
        self.case = case
        self.tree = ast.parse(case.source)
        self.is_wrong = is_wrong
        self.trials = 0

    def replace(self, node: ast.AST, field: str, new: Any, **changes: Any) -> bool:
        """Keep the change if the device is still wrong."""
        old = getattr(node, field)
        setattr(node, field, new)
        smaller = replace(self.case, source=ast.unparse(self.tree) + "\n", **changes)
        self.trials += 1
        if self.trials <= _MAX_TRIALS and self.is_wrong(smaller):
            self.case = smaller
            return True
        setattr(node, field, old)
        return False

    def statements(self, node: ast.AST, field: str) -> None:
        """Drop halves, then quarters, and so on. Uses follow definitions, so the end goes first."""
        size = len(getattr(node, field))
        while size:
            for end in range(len(getattr(node, field)), 0, -size):
                block, start = getattr(node, field), max(end - size, 0)
                rest = block[:start] + block[end:] or [ast.Pass()] * (field == "body")
                if all(map(_may_go, block[start:end])):
                    self.replace(node, field, rest)
            size //= 2
        for k, inner in reversed(list(enumerate(getattr(node, field)))):
            if isinstance(inner, ast.If) and _may_go(inner):
                block = getattr(node, field)
                for branch in filter(None, (inner.body, inner.orelse)):
                    if self.replace(node, field, [*block[:k], *branch, *block[k + 1 :]]):
                        break

    def blocks(self, node: ast.AST) -> None:
        for field in ("body", "orelse"):
            if getattr(node, field, None):
                self.statements(node, field)
                for inner in reversed(getattr(node, field)):
                    if _may_go(inner):
                        self.blocks(inner)

    def expressions(self) -> None:
        for node in list(ast.walk(self.tree)):
            if isinstance(node, ast.Assign | ast.AugAssign) and not _is_fuel(node):
                while any(self.replace(node, "value", part) for part in _parts(node.value)):
                    pass

    def parameters(self) -> None:
        main = self.tree.body[-1]
        assert isinstance(main, ast.FunctionDef)
        used = {node.id for node in ast.walk(main) if isinstance(node, ast.Name)}
        used |= {value.name for value in self.case.arguments.values() if isinstance(value, SameAs)}
        arguments = {name: value for name, value in self.case.arguments.items() if name in used}
        kept = [parameter for parameter in main.args.args if parameter.arg in used]
        self.trials = min(self.trials, _MAX_TRIALS - 1)
        self.replace(main.args, "args", kept, arguments=arguments)


def _is_fuel(node: ast.AST) -> bool:
    """Whether it sets, counts down or tests what keeps a random loop from going on for ever."""
    return ast.unparse(node).startswith("fuel")


def _may_go(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If) and isinstance(statement.body[0], ast.Break):
        return not _is_fuel(statement.test)
    return not (isinstance(statement, ast.Pass) or _is_fuel(statement))


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    inner = node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return (part for part in inner if isinstance(part, ast.expr))


def shrunk(case: Case, is_wrong: Callable[[Case], bool]) -> Case:
    """`is_wrong` must be false for a kernel that does not compile."""
    shrinker, before = _Shrinker(case, is_wrong), None
    while shrinker.case is not before and shrinker.trials < _MAX_TRIALS:
        before = shrinker.case
        shrinker.blocks(shrinker.tree)
        shrinker.expressions()
    shrinker.parameters()
    return shrinker.case
