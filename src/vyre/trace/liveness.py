"""Which local variables of a function can still be read, after each branch and around each loop.

A variable that is dead needs no merging, so it may hold quite different things on two paths.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

Names: TypeAlias = frozenset[str]
Function: TypeAlias = ast.FunctionDef | ast.Lambda
_NONE: Names = frozenset()


class _Jumps(NamedTuple):
    on_break: Names = _NONE
    on_continue: Names = _NONE
    anywhere: Names = _NONE  # What the handlers of an enclosing `try` read.


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Those inside `node`, without entering functions or the targets of comprehensions."""
    pending = [node]
    while pending:
        if (inner := pending.pop()) is not node:
            yield inner
        if isinstance(inner, ast.comprehension):
            pending += reversed([inner.iter, *inner.ifs])
        elif inner is node or not isinstance(inner, Function):
            pending += reversed(list(ast.iter_child_nodes(inner)))


def _read(node: ast.AST | None) -> Names:
    nodes = list(ast.walk(node)) if node else []
    updated = [n.target for n in nodes if isinstance(n, ast.AugAssign)]
    names = (n for n in nodes if isinstance(n, ast.Name))
    return frozenset(n.id for n in names if not isinstance(n.ctx, ast.Store) or n in updated)


def _targets(*targets: ast.expr) -> Names:
    nodes = (node for target in targets for node in ast.walk(target))
    return frozenset(
        n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    )


def assigned(node: ast.AST) -> list[str]:
    """The names that `node` binds in the function that holds it."""
    names = []
    for inner in own_nodes(node):
        if isinstance(inner, ast.Name) and not isinstance(inner.ctx, ast.Load):
            names.append(inner.id)
        elif isinstance(inner, ast.FunctionDef | ast.ExceptHandler) and inner.name:
            names.append(inner.name)
        elif isinstance(inner, ast.alias):
            names.append(inner.asname or inner.name.partition(".")[0])
    return names


def is_endless(loop: ast.stmt) -> bool:
    """Whether only `return` can leave a loop."""

    def breaks(node: ast.AST) -> bool:
        is_loop = isinstance(node, ast.For | ast.While)
        inside = getattr(node, "orelse", ()) if is_loop else ast.iter_child_nodes(node)
        return isinstance(node, ast.Break) or any(map(breaks, inside))

    if not isinstance(loop, ast.While) or not isinstance(loop.test, ast.Constant):
        return False
    return bool(loop.test.value) and not any(map(breaks, loop.body))


class Variables:
    def __init__(self, function: Function) -> None:
        nodes = list(own_nodes(function))
        self.globals = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        shared = {name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names}
        parameters = [node.arg for node in nodes if isinstance(node, ast.arg)]
        self.locals = {*parameters, *assigned(function)} - self.globals - shared
        closures = (n for n in nodes if isinstance(n, Function | ast.GeneratorExp))
        self.captured = _NONE.union(*map(_read, closures))
        self.is_generator = any(isinstance(n, ast.Yield | ast.YieldFrom) for n in nodes)
        stored = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
        self.outside = {*self.globals, *shared, *(n.attr for n in stored)}  # What it may assign.
        self.uses = Counter(n.id for n in ast.walk(function) if isinstance(n, ast.Name))
        self.after: dict[ast.stmt, Names] = {}
        self.on_jump: dict[ast.stmt, Names] = {}  # After a break or a continue in the statement.
        self.at_head: dict[ast.stmt, Names] = {}
        self.body: list[ast.stmt] = []
        if isinstance(function, ast.FunctionDef):
            self.body = [*function.body, ast.copy_location(ast.Return(None), function)]
            self._block(self.body, _NONE, _Jumps(), True)

    def _block(self, block: Sequence[ast.stmt], live: Names, jumps: _Jumps, notes: bool) -> Names:
        for node in reversed(block):
            live |= jumps.anywhere
            if notes:
                self.after[node], self.on_jump[node] = live, _NONE.union(*jumps)
            live = self._statement(node, live, jumps, notes)
        return live

    def _statement(self, node: ast.stmt, live: Names, jumps: _Jumps, notes: bool) -> Names:
        match node:
            case ast.If(test, body, orelse):
                return _read(test).union(
                    *(self._block(b, live, jumps, notes) for b in (body, orelse))
                )
            case ast.For() | ast.While():
                is_for = isinstance(node, ast.For)
                each = node.target if isinstance(node, ast.For) else node.test
                exposed = self._block(node.body, _NONE, _Jumps(live), False)
                exposed -= _targets(each) if is_for else _NONE
                head = exposed | _read(each) | self._block(node.orelse, live, jumps, notes) | live
                if notes:
                    self.at_head[node] = head
                    self._block(node.body, head, _Jumps(live, head, jumps.anywhere), True)
                return head | _read(getattr(node, "iter", None))
            case ast.With(items, body):
                return self._block(body, live, jumps, notes).union(*map(_read, items))
            case ast.Try(body, handlers, orelse, finalbody):
                jumps = jumps._replace(anywhere=jumps.anywhere | live | _read(node))
                for block in (body, orelse, finalbody, *(handler.body for handler in handlers)):
                    self._block(block, live, jumps, notes)
                return _NONE.union(*jumps)
            case ast.Break():
                return jumps.on_break
            case ast.Continue():
                return jumps.on_continue
            case ast.Return() | ast.Raise():
                return _read(node) | jumps.anywhere
            case ast.Assign(targets):
                return live - _targets(*targets) | _read(node)
            case ast.AnnAssign(target, _, value) if value:
                return live - _targets(target) | _read(target) | _read(value)
        return live | _read(node)
