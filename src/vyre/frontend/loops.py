"""Loops: the variables that they carry, and their exits.

A `break` or `return` anywhere in a statement sets a flag, and one exit after that statement tests
it. The exits are written last, when the types of the variables that leave the loop are known.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce

from vyre.errors import Code, CompileError
from vyre.frontend import conversions
from vyre.frontend.merging import conform, join
from vyre.frontend.scope import BREAK, FLAGS, RESULT, RETURN, SKIP, Paths, Scope, title
from vyre.frontend.source import assigned_in_part, own_nodes
from vyre.frontend.values import (
    Literal,
    Number,
    Origin,
    Scalar,
    Term,
    Tuple,
    leaves,
    number,
    plain,
    rebuild,
    shape_of,
)
from vyre.frontend.variables import Variables, is_held_by_value
from vyre.ir import ops
from vyre.ir.nodes import FALSE, TRUE, Const, Op, Region, Undefined, Value
from vyre.ir.types import I32, I64

Range = tuple[Value, Value, Value]


@dataclass
class Loop:
    """A loop that is being lowered."""

    names: list[str]  # What it assigns.
    is_counted: bool = False
    exits: list[tuple[int, Value, dict[str, Term]]] = field(default_factory=list)
    sure: set[str] | None = None  # What is assigned wherever it may end; None if it cannot.

    def may_end(self, scope: Scope) -> None:
        self.sure = {
            n for n in (self.names if self.sure is None else self.sure) if scope.is_sure(n)
        }

    def leave_if_asked(self, ctx: Variables) -> None:
        """Follow a statement that stands directly in the body."""
        scope = ctx.scope
        leaving = scope.flag(BREAK)
        if leaving == FALSE:
            return
        self.exits.append((len(ctx.current.ops), leaving, self.state(scope, Paths.BROKEN)))
        if scope.flag(SKIP) == leaving != TRUE:
            scope.set_flags(FALSE, SKIP)
        scope.set_flags(FALSE, BREAK, RETURN)
        scope.terms.pop(RESULT, None)
        scope.jumped = {key: t for key, t in scope.jumped.items() if key[1] is Paths.CONTINUED}

    def state(self, scope: Scope, paths: Paths) -> dict[str, Term]:
        terms = {name: scope.held(name, paths) for name in self.names}
        terms.update((name, scope.terms.get(name)) for name in (RETURN, RESULT))
        return {name: term for name, term in terms.items() if term}


def assigned_names(scope: Scope, nodes: Sequence[ast.AST]) -> list[str]:
    found = (node for node in own_nodes(nodes) if isinstance(node, ast.Name))
    names = [node.id for node in found if isinstance(node.ctx, ast.Store)]
    names += [name for name in assigned_in_part(nodes) if is_held_by_value(scope.terms.get(name))]
    return list(dict.fromkeys(names))


def range_of(ctx: Variables, args: Sequence[Term]) -> Range:
    if not 1 <= len(args) <= 3:
        fix = "write range(stop), range(start, stop) or range(start, stop, step)."
        raise CompileError(Code.BAD_CALL, "range takes one to three arguments", fix)
    terms: list[Number] = [number(term) for term in args]
    terms = ([Literal(0)] * (len(terms) == 1) + terms + [Literal(1)])[:3]
    bounds = [
        Scalar(conversions.integer(ctx, t, "a range's bound"), Origin.COMPUTED) for t in terms
    ]
    type = conversions.common_kind(bounds, "make a range of").type
    start, stop, step = (conversions.promote(ctx, bound, type) for bound in bounds)
    if not isinstance(step, Const):
        ctx.do(ops.ASSERT, ctx.emit(ops.NE, step, Const(type, 0)), attr="a range's step is zero")
    elif not step.value:
        raise CompileError(Code.BAD_CALL, "a range's step is zero", "use another step.")
    return start, stop, step


def _runs(ctx: Variables, bounds: Range) -> Value:
    start, stop, step = bounds
    if isinstance(start, Const) and isinstance(stop, Const) and isinstance(step, Const):
        return TRUE if range(start.value, stop.value, step.value) else FALSE
    rising = ctx.emit(ops.LT, Const(step.scalar, 0), step)
    return ctx.emit(
        ops.SELECT, rising, ctx.emit(ops.LT, start, stop), ctx.emit(ops.LT, stop, start)
    )


def lower_loop(
    ctx: Variables,
    node: ast.For | ast.While,
    loop: Loop,
    bounds: Range | None,
    lower_body: Callable[[Sequence[Value]], None],
) -> None:
    """Emit a loop. `lower_body` receives the index, if the loop has `bounds`."""
    outer, inner = ctx.scope, ctx.scope.fork()
    visit = ctx.visits[node] = ctx.visits[node] + 1
    starts = {name: outer.terms[name] for name in loop.names if outer.is_sure(name)}
    patterns = {
        name: join(_starting(start), ctx.inference.carried.get((node, visit, name)), title(name))
        for name, start in starts.items()
    }
    params = {name: [Value(leaf.type) for leaf in leaves(p)] for name, p in patterns.items()}
    for name in loop.names:
        inner.forget(name)
    for name, pattern in patterns.items():
        inner.put(name, rebuild(pattern, iter(params[name])))
    inner.written.clear()
    index = [Value(bounds[0].type)] if bounds else []
    body = Region(tuple(index))
    ctx.enter(body, inner, lambda: lower_body(index))
    ctx.enter(body, inner, ctx.rejoin)
    if bounds and not inner.is_skipped:
        loop.may_end(inner)

    repeats = all(leaving != TRUE for _, leaving, _ in loop.exits)
    inner.set_flags(FALSE, SKIP)
    last: dict[str, Term] = loop.state(inner, Paths.RUNNING) if repeats else {RETURN: Scalar(FALSE)}
    states = [terms for _, _, terms in loop.exits] + [last]

    def joined(name: str, first: Term | None, among: Sequence[dict[str, Term]] = states) -> Term:
        found = [terms[name] for terms in among if name in terms]
        term = reduce(lambda a, b: join(a, b, title(name)), found, first or found[0])
        return ctx.escaping(term, name)

    # A variable that has another type only where it leaves is carried twice.
    inside: dict[str, tuple[Term, list[Value]]] = {}
    for name, pattern in patterns.items():
        patterns[name] = joined(name, pattern)
        if shape_of(patterns[name]) == shape_of(pattern):
            continue
        if shape_of(needed := joined(name, pattern, [last])) != shape_of(pattern):
            ctx.inference.wider[node, visit, name] = needed
        inside[name] = pattern, params[name]
        params[name] = [Value(leaf.type) for leaf in leaves(patterns[name])]

    # What has no value before the loop is carried only in order to leave it.
    runs = _runs(ctx, bounds) if bounds else TRUE
    counter = (
        node.target.id if isinstance(node, ast.For) and isinstance(node.target, ast.Name) else ""
    )
    fresh = [n for n in loop.names if n in (loop.sure or ()) and (runs == TRUE or n == counter)]
    returns = any(RESULT in terms for terms in states)
    for name in fresh + [RETURN, RESULT] * returns:
        if name not in patterns:
            patterns[name] = joined(name, None)
            params[name] = [Value(leaf.type) for leaf in leaves(patterns[name])]

    def flatten(terms: dict[str, Term], stays: bool = True) -> list[Value]:
        pairs = [(terms.get(name), pattern) for name, pattern in patterns.items()]
        pairs += [(terms.get(name) if stays else None, p) for name, (p, _) in inside.items()]
        return [value for term, pattern in pairs for value in conform(ctx, term, pattern)]

    body.params += tuple(param for name in patterns for param in params[name])
    body.params += tuple(param for _, own in inside.values() for param in own)
    with ctx.inside(body):
        body.yields = tuple(flatten(last))
    for position, leaving, terms in reversed(loop.exits):
        with ctx.inside(Region()) as converting:
            values = flatten(terms, stays=False)
        leave = Op(ops.EXIT, [leaving, *values], location=ctx.location)
        body.ops[position:position] = [*converting.ops, leave]
    initial = flatten({RETURN: Scalar(FALSE), **starts})
    results = iter(ctx.for_(*bounds, initial, body) if bounds else ctx.loop(initial, body))

    for name in loop.names:
        outer.forget(name)
    for name, pattern in patterns.items():
        term = rebuild(pattern, results)
        if name == counter and name not in starts and runs != TRUE:
            if not isinstance(term, Scalar):
                continue
            term = Scalar(term.value, term.origin, valid=runs)
        outer.put(name, term)
    if not bounds and loop.sure is None:
        outer.set_flags(TRUE, *FLAGS)
    elif returns:
        outer.set_flags(outer.flag(RETURN), SKIP, BREAK)


def _starting(term: Term) -> Term:
    """The first guess at a loop's variable. An unnamed integer will nearly always need an i64."""
    if isinstance(term, Tuple):
        return term.holding(map(_starting, term.items))
    if isinstance(term, Scalar) and term.unnamed and term.type is I32:
        return Scalar(Undefined(I64), term.origin)
    return plain(term)
