"""`sum`, `min`, `max`, `any` and `all` over a generator or an array, rewritten as loops."""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from vyre.errors import Code, CompileError
from vyre.frontend import conversions, lifting, numeric, operators
from vyre.frontend.context import Context
from vyre.frontend.merging import NOTHING, select
from vyre.frontend.values import Array, Literal, Origin, Scalar, Term, View
from vyre.frontend.variables import changeable
from vyre.ir.nodes import Const
from vyre.ir.types import I32

Generator: TypeAlias = ast.GeneratorExp | ast.ListComp

FUNCTIONS = sum, min, max, any, all


@dataclass
class Step:
    """What the rewritten code calls for each item."""

    lowering: lifting.Lowering


class Leave(ast.If):
    """An early end, which a loop over a tuple does without."""


class Rewritten(NamedTuple):
    """`total` must be assigned before the statements run, and so must `source` if they read it."""

    statements: list[ast.stmt]
    total: str
    source: str


class _Renamer(ast.NodeTransformer):
    def __init__(self, names: dict[str, str]) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.Name:
        node.id = self._names.get(node.id, node.id)
        return node


def _add(ctx: Context, total: Term, item: Term, seen: Term) -> Term:
    first = Scalar(Const(I32, 0), Origin.LITERAL)
    return operators.binary(ctx, ast.Add, first if total is NOTHING else total, item)


def _extreme(function: object, ctx: Context, total: Term, item: Term, seen: Term) -> Term:
    item = changeable(ctx, item)
    if total is NOTHING:
        return item
    test = conversions.typed(ctx, seen).value
    better = numeric.LOWERINGS[function](ctx, total, item)
    return lifting.each(
        ctx, lambda *both: select(ctx, test, *lifting.common(ctx, both)), better, item
    )


def needs_loop(function: object, args: Sequence[Term]) -> bool:
    """`min` and `max` of numbers or of a tuple have none."""
    return function not in (min, max) or (len(args) == 1 and isinstance(args[0], Array | View))


def start(
    ctx: Context, function: object, others: Sequence[Term], keywords: Mapping[str, Term]
) -> Term:
    """What the total is before the first item."""
    name, option = getattr(function, "__name__", ""), "start" if function is sum else None
    others = [*others, *keywords.values()]
    if len(others) > (function is sum) or keywords.keys() - {option}:
        message = f"{name} takes nothing but the items{' and a start' * (function is sum)}"
        raise CompileError(Code.BAD_CALL, message, f"call it as {name}(x for x in ...).")
    if function in (any, all):
        return Literal(function is all)
    return changeable(ctx, others[0]) if others else NOTHING


def rewritten(function: object, node: ast.expr, tag: str) -> Rewritten:
    """The loops for a generator, or for any other `node`, whose value is then the `source`.

    The names that they assign end in `tag`, so they hide none of the function's.
    """
    total, seen, source = f"total{tag}", f"seen{tag}", f"items{tag}"

    def read(name: str) -> ast.Name:
        return ast.Name(name, ast.Load())

    def assign(name: str, value: ast.expr) -> ast.stmt:
        return ast.Assign([ast.Name(name, ast.Store())], value)

    if isinstance(node, Generator):
        item, clauses = _renamed(node, tag)
    else:
        item = read(f"item{tag}")
        clauses = [ast.comprehension(ast.Name(item.id, ast.Store()), read(source), [], 0)]
    ending: list[ast.stmt] = []
    if function in (any, all):
        negated = partial(ast.UnaryOp, ast.Not())
        is_decided = read(total) if function is any else negated(read(total))
        ending = [Leave(is_decided, [ast.Break()], [])]
        body = [assign(total, negated(negated(item)))]
    else:
        step = Step(_add if function is sum else partial(_extreme, function))
        call = ast.Call(ast.Constant(step), [read(total), item, read(seen)], [])  # type: ignore[arg-type]
        body = [assign(total, call), assign(seen, ast.Constant(True))]
    for clause in reversed(clauses):
        for test in reversed(clause.ifs):
            body = [ast.If(test, body, [])]
        if ending:
            body = [ast.If(negated(is_decided), body, []), *ending]
        body = [ast.For(clause.target, clause.iter, body, [])]
    statements = [assign(seen, ast.Constant(False)), *body]
    if function in (min, max):
        message = f"{getattr(function, '__name__', '')}() has no items to choose from"
        statements.append(ast.Assert(read(seen), ast.Constant(message)))
    for statement in statements:
        ast.fix_missing_locations(ast.copy_location(statement, node))
    return Rewritten(statements, total, source)


def _renamed(node: Generator, tag: str) -> tuple[ast.expr, list[ast.comprehension]]:
    node = copy.deepcopy(node)
    targets = (part for clause in node.generators for part in ast.walk(clause.target))
    renamer = _Renamer(
        {part.id: f"{part.id}.{tag}" for part in targets if isinstance(part, ast.Name)}
    )
    # Only the first iterable is evaluated outside the generator.
    first, node.generators[0].iter = node.generators[0].iter, ast.Constant(None)
    renamer.visit(node)
    node.generators[0].iter = first
    return node.elt, node.generators
