"""Walk the syntax of statements.

Regions have one exit, so what follows a `break`, `continue` or `return` that may have run is
wrapped in a branch on the flag that it set.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from vyre.errors import Code, CompileError
from vyre.frontend import conversions, indexing, numeric, operators, stores, structs, views
from vyre.frontend.annotations import is_int_or_float
from vyre.frontend.expressions import Expressions, unsupported
from vyre.frontend.layouts import NumberType, SmallType
from vyre.frontend.loops import Loop, assigned_names, lower_loop, range_of
from vyre.frontend.reductions import Leave
from vyre.frontend.scope import BREAK, FLAGS, RESULT, SKIP
from vyre.frontend.source import is_read_after
from vyre.frontend.values import (
    NONE,
    Array,
    Literal,
    Origin,
    Scalar,
    Static,
    Term,
    Tuple,
    View,
    describe,
    type_named,
)
from vyre.frontend.variables import is_held_by_value
from vyre.ir import ops
from vyre.ir.limits import MAX_OPERATIONS, too_many_operations
from vyre.ir.nodes import FALSE, TRUE, Const, Value
from vyre.ir.types import BOOL, I32

# Past these, guards and elif chains are laid side by side, to keep within the nesting limit.
_NESTED_GUARDS = 12
_NESTED_ELIFS = 16


@dataclass
class _Binding:
    """One step of an unrolled loop over a tuple."""

    target: ast.expr
    term: Term


class _Part(NamedTuple):
    """A part of a variable's value: each term on the way to it, with the key of the next."""

    root: ast.expr
    steps: list[tuple[Term, Term | str]]


class _Items(NamedTuple):
    """What a `for` goes through, other than a range. A literal `length` has it unrolled."""

    length: Term
    at: Callable[[Term], Term]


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
            case Leave() if not self.loop_being_lowered:
                pass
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
        """A number's or a vector's type fixes the variable's. The rest are for type checkers."""
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            message = "a variable's annotation cannot be in quotes"
            raise CompileError(Code.BAD_ANNOTATION, message, "remove the quotes.")
        term: Term = NONE
        if isinstance(annotation, ast.Subscript):
            with suppress(CompileError):
                term = self.evaluate(annotation.value)
        is_small = isinstance(term, Static) and isinstance(term.object, SmallType)
        if is_small or isinstance(annotation, ast.Name | ast.Attribute):
            term = self.evaluate(annotation)
        if isinstance(term, Static) and isinstance(term.object, NumberType | SmallType):
            self.declared[name] = term.object
        elif not isinstance(term, Static) or is_int_or_float(term.object):
            self.declared[name] = type_named(term)

    def _assertion_text(self, test: ast.expr, message: ast.expr | None) -> str:
        if isinstance(message, ast.Constant) and isinstance(message.value, str):
            return message.value
        place = self.source.locate(message or test)
        return place.text[place.column : place.end]

    def finish(self, result: Term) -> None:
        """Return `result` from the function."""
        annotation = self.source.annotation("return")
        self.scope.put(RESULT, structs.annotated(self, result, annotation, "the result"))
        self.scope.set_flags(TRUE, *FLAGS)

    def _bind(self, target: ast.expr, term: Term, value: ast.expr | None = None) -> None:
        match target:
            case ast.Name(name):
                self.assign(name, term)
            case ast.Subscript() | ast.Attribute():
                self._put(target, self._place(target, read=False), term, value)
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
                raise unsupported(target)

    def _place(self, target: ast.Subscript | ast.Attribute, read: bool) -> View | _Part:
        nodes = [target]
        while isinstance(inner := nodes[-1].value, ast.Subscript | ast.Attribute):
            nodes.append(inner)
        holder, steps = self.evaluate(inner), []
        for node in reversed(nodes):
            with self.at(node):
                if node is target and isinstance(holder, Array | View):
                    view, key = views.as_view(holder, read=read, write=True), self.key(node)
                    if not isinstance(key, str):
                        return views.indexed(self, view, key)
                    return views.field(view, key) or _Part(inner, [(holder, key)])
                steps.append((holder, key := self.key(node)))
                holder = holder if node is target else self.part(holder, key)
        return _Part(inner, steps)

    def _put(
        self,
        target: ast.expr,
        place: View | _Part,
        term: Term,
        value: ast.expr | None,
        mark: str | None = None,
    ) -> None:
        if isinstance(place, View):
            writes = stores.writes(self, place, term, value)
            with self.at(target):
                stores.emit_stores(self, writes, mark)
            return
        with self.at(target):
            for holder, key in reversed(place.steps):
                term = stores.with_part(self, holder, key, term)
            self.assign(self._changed_variable(place.root, term), term)

    def _changed_variable(self, root: ast.expr, term: Term) -> str:
        if not (isinstance(root, ast.Name) and root.id in self.source.local_names):
            message = "cannot assign to a part of this value, which is in no local variable"
            raise CompileError(Code.UNSUPPORTED_SYNTAX, message, "copy it to a variable first.")
        is_struct = isinstance(term, Tuple) and term.named
        if is_struct and (
            root.id in self.source.signature.parameters or not is_held_by_value(term)
        ):
            why = "is a parameter" if is_held_by_value(term) else "holds arrays"
            message = f"cannot assign to a field of {root.id}, which {why}"
            fix = f"make a changed copy with {root.id}._replace(...)."
            raise CompileError(Code.UNSUPPORTED_SYNTAX, message, fix)
        if not is_read_after(self.source.tree, root):
            message = f"this changes only its own copy of {root.id}, which nothing reads afterwards"
            fix = (
                f"{root.id} is a value, not a view: return it, or store it, as in a[i] = {root.id}."
            )
            raise CompileError(Code.WRONG_TYPE, message, fix)
        return root.id

    def _update(self, node: ast.AugAssign) -> None:
        target, kind = node.target, type(node.op)

        def changed(old: Term, change: Term | None = None) -> Term:
            return self.operate(
                kind, old, change or self.evaluate(node.value), (target, node.value)
            )

        def update(place: View, change: Term | None = None) -> None:
            if stores.is_separable(place, kind):
                for pair in stores.paired(self, place, change or self.evaluate(node.value)):
                    update(*pair)
                return
            mark = stores.update_mark(place)
            with self.at(target):
                old = views.load(self, place, mark)
            self._put(target, place, changed(old, change), node.value, mark)

        if isinstance(target, ast.Name):
            self._bind(target, changed(self.evaluate(target)))
        elif isinstance(place := self._place(target, read=True), View):
            update(place)
        else:
            with self.at(target):
                old = views.settled(self, self.part(*place.steps[-1]))
            self._put(target, place, changed(old), node.value)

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
        loop = self.loop_being_lowered = Loop(assigned_names(self.scope, [node.test, *node.body]))

        def body(_: Sequence[Value]) -> None:
            done = operators.unary(self, ast.Not, self.condition(node.test))
            if not (isinstance(done, Literal) and not done.value):
                loop.may_end(self.scope)
                self.scope.set_flags(conversions.typed(self, done).value, SKIP, BREAK)
                loop.leave_if_asked(self)
            self.block(node.body, loop)

        lower_loop(self, node, loop, None, body)

    def _for(self, node: ast.For) -> None:
        items = None
        with self.at(node.iter):
            call = self._call_of(range, node.iter)
            if not call or call.keywords:
                items = self._items(node.iter)
                if isinstance(items.length, Literal):
                    steps: list[ast.stmt | _Binding] = []
                    for k in range(items.length.value):
                        steps += [_Binding(node.target, items.at(Literal(k))), *node.body]
                    self.block(steps)
                    return
            bounds = range_of(
                self, [items.length] if items else self.spread(call.args if call else ())
            )
        names = assigned_names(self.scope, [node.target, *node.body])
        loop = self.loop_being_lowered = Loop(names, True)

        def body(index: Sequence[Value]) -> None:
            position = Scalar(index[0], Origin.COMPUTED)
            self._bind(node.target, items.at(position) if items else position)
            self.block(node.body, loop)

        lower_loop(self, node, loop, bounds, body)

    def _call_of(self, function: object, node: ast.expr) -> ast.Call | None:
        """`node`, if it calls that function."""
        if not isinstance(node, ast.Call):
            return None
        callee: Term = NONE
        if not any(isinstance(inner, ast.Call) for inner in ast.walk(node.func)):
            with suppress(CompileError):  # A method has no value of its own.
                callee = self.evaluate(node.func)
        return node if isinstance(callee, Static) and callee.object is function else None

    def _option(self, call: ast.Call, name: str, given: Sequence[ast.expr] = ()) -> Term | None:
        """The one option of `zip` or `enumerate`."""
        nodes = [*given, *(keyword.value for keyword in call.keywords)]
        if len(nodes) > 1 or any(keyword.arg != name for keyword in call.keywords):
            raise CompileError(
                Code.BAD_CALL, f"the only option here is {name}", "remove the others."
            )
        return self.evaluate(nodes[0]) if nodes else None

    def _items(self, node: ast.expr) -> _Items:
        if (call := self._call_of(zip, node)) and call.args:
            sides = list(map(self._items, call.args))
            lengths = Tuple(tuple(side.length for side in sides))
            least, most = (numeric.LOWERINGS[end](self, lengths) for end in (min, max))
            if strict := self._option(call, "strict"):
                gap = operators.binary(self, ast.Sub, most, least)
                is_uneven = conversions.truth(self, operators.binary(self, ast.Mult, gap, strict))
                is_even = conversions.typed(self, operators.unary(self, ast.Not, is_uneven)).value
                self.do(ops.ASSERT, is_even, attr="the arguments of zip differ in length")
            return _Items(least, lambda k: Tuple(tuple(side.at(k) for side in sides)))
        if (call := self._call_of(enumerate, node)) and call.args:
            inner, start = self._items(call.args[0]), self._option(call, "start", call.args[1:])
            counted = partial(operators.binary, self, ast.Add, start) if start else lambda k: k
            return _Items(inner.length, lambda k: Tuple((counted(k), inner.at(k))))
        term = self.evaluate(node)
        if not isinstance(term, Tuple | Array | View):
            fix = "write `for k in range(n):`."
            raise CompileError(Code.WRONG_TYPE, f"cannot loop over {describe(term)}", fix)
        is_tuple = isinstance(term, Tuple)
        count = Literal(len(self.items(term))) if is_tuple else numeric.LOWERINGS[len](self, term)
        return _Items(count, lambda k: views.settled(self, indexing.subscript(self, term, k)))

    def _jump(self, node: ast.Break | ast.Continue) -> None:
        loop = self.loop_being_lowered
        if loop is None:
            message = "a loop over a tuple cannot break or continue"
            raise CompileError(Code.UNSUPPORTED_SYNTAX, message, "loop over range(len(...)).")
        if isinstance(node, ast.Break) or loop.is_counted:
            loop.may_end(self.scope)
        self.scope.set_flags(TRUE, *((SKIP, BREAK) if isinstance(node, ast.Break) else (SKIP,)))
