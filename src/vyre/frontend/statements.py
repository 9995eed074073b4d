"""Walk the syntax of statements.

Regions have one exit, so what follows a `break`, `continue` or `return` that may have run is
wrapped in a branch on the flag that it set.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from vyre.errors import Code, CompileError
from vyre.frontend import calls, conversions, indexing, operators
from vyre.frontend.annotations import is_int_or_float
from vyre.frontend.expressions import Expressions, unsupported
from vyre.frontend.loops import Loop, assigned_names, lower_loop, range_of
from vyre.frontend.parallel import named_type
from vyre.frontend.scope import BREAK, FLAGS, RESULT, SKIP
from vyre.frontend.values import NONE, Array, Literal, Origin, Scalar, Static, Term, Tuple, describe
from vyre.ir import ops
from vyre.ir.limits import MAX_OPERATIONS, too_many_operations
from vyre.ir.nodes import FALSE, TRUE, Const, Value
from vyre.ir.types import BOOL, I32, ScalarType

# Past these, guards and elif chains are laid side by side, to keep within the nesting limit.
_NESTED_GUARDS = 12
_NESTED_ELIFS = 16


@dataclass
class _Binding:
    """One step of an unrolled loop over a tuple."""

    target: ast.expr
    term: Term


class Statements(Expressions):
    loop_being_lowered: Loop | None = None

    def block(self, statements: Sequence[ast.stmt | _Binding], loop: Loop | None = None) -> None:
        """Lower `statements`; `loop` is given if they stand directly in its body."""
        position = 0
        while position < len(statements) and not self.scope.is_skipped:
            if self.scope.flag(SKIP) == FALSE:
                self.statement(statements[position])
                position += 1
            else:
                end = len(statements) if self.depth < _NESTED_GUARDS else position + 1
                self._unless_skipping(statements[position:end])
                position = end
            if loop:
                loop.leave_if_asked(self)

    def _unless_skipping(self, statements: Sequence[ast.stmt | _Binding]) -> None:
        skipping = self.scope.flag(SKIP)
        implied = [name for name in FLAGS if self.scope.flag(name) == skipping]

        def run() -> None:
            self.scope.set_flags(FALSE, *FLAGS)
            self.scope.terms.pop(RESULT, None)
            self.scope.jumped.clear()
            self.block(statements)

        def skip() -> None:
            self.scope.set_flags(TRUE, *implied)
            if RESULT in self.scope.terms:
                self.scope.put(RESULT, self.scope.terms[RESULT])

        self.branch(skipping, skip, run)

    def statement(self, node: ast.stmt | _Binding) -> None:
        if isinstance(node, _Binding):
            self._bind(node.target, node.term)
            return
        before = len(self.current.ops)
        with self.at(node):
            self._statement(node)
            self.unit.operations += len(self.current.ops) - before
            if self.unit.operations > 2 * MAX_OPERATIONS:  # Stop early; the exact count is later.
                raise too_many_operations()

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                # A bare `vy.barrier` would otherwise be a race that is hard to find.
                if isinstance(term := self.evaluate(value), Static) and callable(term.object):
                    message = f"{describe(term)} is named but not called"
                    raise CompileError(Code.BAD_CALL, message, "call it, with parentheses.")
            case ast.Assign(targets, value):
                term = self.evaluate(value)
                for target in targets:
                    self._bind(target, term, value)
            case ast.AnnAssign(ast.Name(name) as target, annotation, value):
                self._declare(name, annotation)
                if value:
                    self._bind(target, self.evaluate(value), value)
            case ast.AugAssign():
                self._update(node)
            case ast.If():
                self._if(node)
            case ast.For() | ast.While():
                self._loop(node)
            case ast.Break() | ast.Continue():
                self._jump(node)
            case ast.Return(value):
                self.finish(self.evaluate(value) if value else NONE)
            case ast.Assert(test, message):
                holds = conversions.convert(self, self.condition(test), BOOL)
                self.do(ops.ASSERT, holds, attr=self._assertion_text(test, message))
                self.scope.has_failed |= holds == FALSE
            case ast.Pass():
                pass
            case _:
                raise unsupported(node)

    def _declare(self, name: str, annotation: ast.expr) -> None:
        """A scalar type fixes the variable's type. Other annotations are for type checkers."""
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            message = "a variable's annotation cannot be in quotes"
            raise CompileError(Code.BAD_ANNOTATION, message, "remove the quotes.")
        if isinstance(annotation, ast.Name | ast.Attribute):
            term = self.evaluate(annotation)
            if isinstance(term, Static) and is_int_or_float(term.object):
                self.declared[name] = term.object
            elif not isinstance(term, Static) or isinstance(term.object, ScalarType):
                self.declared[name] = named_type(term)

    def _assertion_text(self, test: ast.expr, message: ast.expr | None) -> str:
        if isinstance(message, ast.Constant) and isinstance(message.value, str):
            return message.value
        place = self.source.locate(message or test)
        return place.text[place.column : place.end]

    def finish(self, result: Term) -> None:
        """Return `result` from the function."""
        annotation = self.source.annotation("return")
        self.scope.put(RESULT, calls.annotated(self, result, annotation, "the result"))
        self.scope.set_flags(TRUE, *FLAGS)

    def _bind(self, target: ast.expr, term: Term, value: ast.expr | None = None) -> None:
        match target:
            case ast.Name(name):
                self.assign(name, term)
            case ast.Subscript():
                _, array, indices = self._place(target, read=False)
                self._store(target, array, indices, term, value)
            case ast.Tuple(parts) | ast.List(parts):
                items = self.items(term)
                stars = [k for k, part in enumerate(parts) if isinstance(part, ast.Starred)]
                if stars and (end := stars[0] + 1 + len(items) - len(parts)) >= stars[0]:
                    items = (*items[: stars[0]], Tuple(items[stars[0] : end]), *items[end:])
                if len(items) != len(parts):
                    message = f"cannot unpack {describe(term)} into {len(parts)} targets"
                    raise CompileError(Code.WRONG_TYPE, message, "give one target for each item.")
                for part, item in zip(parts, items, strict=True):
                    self._bind(part.value if isinstance(part, ast.Starred) else part, item)
            case _:
                fix = "assign to a variable or an array's element; tuples do not change."
                raise CompileError(Code.UNSUPPORTED_SYNTAX, "cannot assign to this", fix)

    def _place(self, target: ast.Subscript, read: bool) -> tuple[Term, Value, list[Value]]:
        with self.at(target):
            holder = self.evaluate(target.value)
            array = indexing.accessible(holder, read=read, write=True)
            return holder, array, indexing.indices(self, array, self.evaluate(target.slice))

    def _store(
        self, target: ast.expr, array: Value, at: list[Value], term: Term, value: ast.expr | None
    ) -> None:
        element = indexing.element(self, array, term, value)
        with self.at(target):
            self.do(ops.STORE, array, *at, element)

    def _update(self, node: ast.AugAssign) -> None:
        target, operands = node.target, (node.target, node.value)
        if not isinstance(target, ast.Subscript):
            old, change = self.evaluate(target), self.evaluate(node.value)
            self._bind(target, operators.binary(self, type(node.op), old, change, operands))
            return
        holder, array, indices = self._place(target, read=True)
        with self.at(target):
            old = indexing.loaded(holder, self.emit(ops.LOAD, array, *indices))
        load = self.current.ops[-1]
        new = operators.binary(self, type(node.op), old, self.evaluate(node.value), operands)
        self._store(target, array, indices, new, node.value)
        if array.array.space != "local":
            load.attr = self.current.ops[-1].attr = ops.UPDATE

    def _if(self, node: ast.If) -> None:
        chain = [node]
        while len(chain[-1].orelse) == 1 and isinstance(chain[-1].orelse[0], ast.If):
            chain.append(chain[-1].orelse[0])
        if len(chain) > _NESTED_ELIFS:
            self._long_chain(chain)
            return
        test = self.condition(node.test)
        if isinstance(test, Literal):
            self.block(node.body if test.value else node.orelse)
        else:
            self.branch(
                test.value, partial(self.block, node.body), partial(self.block, node.orelse)
            )

    def _long_chain(self, chain: list[ast.If]) -> None:
        """Find the first arm whose test holds, then reach it by halving."""
        arms: list[list[ast.stmt]] = []
        otherwise = chain[-1].orelse
        none = Const(I32, len(chain))
        chosen: Value = none
        for link in chain:
            searching = self.emit(ops.EQ, chosen, none)
            test = self.choose(
                searching, partial(self.condition, link.test), lambda: Literal(False)
            )
            if isinstance(test, Scalar):
                chosen = self.emit(ops.SELECT, test.value, Const(I32, len(arms)), chosen)
                arms.append(link.body)
        arms.append(otherwise)

        def dispatch(low: int, high: int) -> None:
            middle = (low + high) // 2
            if middle == low:
                self.block(arms[low])
                return
            is_low = self.emit(ops.LT, chosen, Const(I32, middle))
            self.branch(is_low, partial(dispatch, low, middle), partial(dispatch, middle, high))

        dispatch(0, len(arms))

    def _loop(self, node: ast.For | ast.While) -> None:
        if node.orelse:
            message = "else after a loop is not supported in a kernel"
            raise CompileError(Code.UNSUPPORTED_SYNTAX, message, "set a flag before the break.")
        outer, self.loop_being_lowered = self.loop_being_lowered, None
        if isinstance(node, ast.While):
            self._while(node)
        else:
            self._for(node)
        self.loop_being_lowered = outer

    def _while(self, node: ast.While) -> None:
        loop = self.loop_being_lowered = Loop(assigned_names([node.test, *node.body]))

        def body(_: Sequence[Value]) -> None:
            done = operators.unary(self, ast.Not, self.condition(node.test))
            if not (isinstance(done, Literal) and not done.value):
                loop.may_end(self.scope)
                self.scope.set_flags(conversions.typed(self, done).value, SKIP, BREAK)
                loop.leave_if_asked(self)
            self.block(node.body, loop)

        lower_loop(self, node, loop, None, body)

    def _for(self, node: ast.For) -> None:
        with self.at(node.iter):
            callee = self.evaluate(node.iter.func) if isinstance(node.iter, ast.Call) else None
            is_range = isinstance(callee, Static) and callee.object is range
            if isinstance(node.iter, ast.Call) and is_range and not node.iter.keywords:
                bounds = range_of(self, self.spread(node.iter.args))
            elif isinstance(items := self.evaluate(node.iter), Tuple):
                steps: list[ast.stmt | _Binding] = []
                for item in items.items:
                    steps += [_Binding(node.target, item), *node.body]
                self.block(steps)
                return
            else:
                stop = f"len({items.value.name})" if isinstance(items, Array) else "n"
                fix = f"write `for k in range({stop}):`."
                raise CompileError(Code.WRONG_TYPE, f"cannot loop over {describe(items)}", fix)
        loop = self.loop_being_lowered = Loop(assigned_names([node.target, *node.body]), True)

        def body(index: Sequence[Value]) -> None:
            self._bind(node.target, Scalar(index[0], Origin.COMPUTED))
            self.block(node.body, loop)

        lower_loop(self, node, loop, bounds, body)

    def _jump(self, node: ast.Break | ast.Continue) -> None:
        loop = self.loop_being_lowered
        if loop is None:
            message = "a loop over a tuple cannot break or continue"
            raise CompileError(Code.UNSUPPORTED_SYNTAX, message, "loop over range(len(...)).")
        if isinstance(node, ast.Break) or loop.is_counted:
            loop.may_end(self.scope)
        self.scope.set_flags(TRUE, *((SKIP, BREAK) if isinstance(node, ast.Break) else (SKIP,)))
