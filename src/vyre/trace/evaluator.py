"""Run a Python function from its syntax tree, with stand-ins for its arguments.

All that does not depend on a stand-in happens here and now, as in Python. An `if` or a loop that
does becomes a branch or a loop of the program.
"""

from __future__ import annotations

import ast
import contextlib
import importlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from vyre.array.builder import FALSE, TRUE
from vyre.array.faults import KINDS, Fault
from vyre.errors import Code, CompileError, Error, LimitError
from vyre.guards import Lookup
from vyre.trace import comprehensions, control
from vyre.trace.expressions import Expressions, no_syntax
from vyre.trace.frames import FLAGS, LEAVES, RESULT, SKIPS, Frame, bound
from vyre.trace.liveness import Function
from vyre.trace.loops import Loops
from vyre.trace.objects import Objects
from vyre.trace.recording import UNBOUND, Recording
from vyre.trace.refusals import Mistake, Unreachable, unsupported
from vyre.trace.source import text_of
from vyre.trace.sourceless import Shield, is_shielded
from vyre.trace.tallies import Tallies
from vyre.trace.values import Traced

MAX_CALL_DEPTH = 48

_FAULTS: dict[type, str] = {
    **{ValueError: "value", AssertionError: "assertion", ZeroDivisionError: "division"},
    **{OverflowError: "overflow", np.linalg.LinAlgError: "matrix", RuntimeError: "runtime"},
    **{TypeError: "type", ArithmeticError: "overflow", Exception: "runtime"},
}


class Evaluator:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.objects = Objects(recording, self._follow)
        self.outside = self.objects.outside
        self._calls: list[tuple[Function, int]] = []  # With the depth of scopes at each.
        self.expressions = Expressions(self.objects, self.enter)
        self.tallies = Tallies(self.expressions)
        self._shield = Shield(self.objects)
        self.loops = Loops(self.expressions, self.block)

    # Functions.

    def _follow(self, function: FunctionType, args: Sequence[Any], keywords: Any) -> Any:
        text = None if is_shielded(function) else text_of(function)
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):  # IPython's autoreload replaces these.
                self.outside.watch(Lookup.ATTRIBUTE, function, name)
        as_python = partial(self._shield.run, function, args, keywords)
        if text is None:
            return as_python()
        signature = inspect.signature(function, follow_wrapped=False)
        frame = Frame(text, text.tree, function)
        return self.expressions.begin(frame, bound(signature, args, keywords), as_python)

    def enter(self, frame: Frame, arguments: Mapping[str, Any]) -> Any:
        recording, node = self.recording, frame.node
        if any(other is node and depth < len(recording.scopes) for other, depth in self._calls):
            message = "how deep this recursion goes depends on data"
            raise CompileError(Code.RECURSION, message, "write it as a loop.")
        if len(self._calls) == MAX_CALL_DEPTH:
            message = f"calls are nested more than {MAX_CALL_DEPTH} deep"
            raise LimitError(Code.TOO_DEEP, message, "write the recursion as a loop.")
        frame.variables.update(arguments)
        self.outside.changing |= frame.analysis.outside
        if node.args.kwarg:
            recording.note_birth(frame.variables[node.args.kwarg.arg])
        location = recording.location
        self._calls.append((node, len(recording.scopes)))
        try:
            if isinstance(node, ast.Lambda):
                result = self.expressions.evaluate(frame, node.body)
            else:
                self.block(frame, frame.analysis.body)
                result = None if frame.take else frame.variables[RESULT]
        finally:
            self._calls.pop()
        recording.location = location
        return result

    # Statements.

    def block(self, frame: Frame, block: Sequence[ast.stmt]) -> None:
        for k, node in enumerate(block):
            skips = frame.variables[SKIPS]
            if skips is True:
                return
            if skips is not False:
                return self._unless_skipped(frame, block[k:])
            self.recording.location = frame.text.locate(node)
            if isinstance(node, ast.If):
                if self._if(frame, node, block[k + 1 :]):
                    return
            else:
                self.statement(frame, node)

    def _unless_skipped(self, frame: Frame, block: Sequence[ast.stmt]) -> None:
        def run() -> None:
            frame.set_flags(False)
            self.block(frame, block)

        skip = partial(frame.set_flags, True, [SKIPS] if frame.loops else FLAGS)
        control.branch(frame.variables[SKIPS], skip, run, frame.after(block[-1]))

    def _if(self, frame: Frame, node: ast.If, rest: Sequence[ast.stmt]) -> bool:
        """If one side ends in a jump, `rest` becomes part of the other, and the result is true."""
        test, sides, last = self.expressions.truth(frame, node.test), [node.body, node.orelse], node
        jumps = [
            bool(s) and isinstance(s[-1], ast.Return | ast.Break | ast.Continue) for s in sides
        ]
        takes_rest = bool(rest) and any(jumps) and isinstance(test, Traced)
        if takes_rest:
            sides = [
                side if jump else [*side, *rest] for side, jump in zip(sides, jumps, strict=True)
            ]
        then, otherwise = (partial(self.block, frame, side) for side in sides)
        control.branch(test, then, otherwise, frame.after(rest[-1] if takes_rest else last))
        return takes_rest

    def statement(self, frame: Frame, node: ast.stmt) -> None:
        evaluate = partial(self.expressions.evaluate, frame)
        match node:
            case ast.Expr(ast.Yield(given)) if frame.take:
                self._yield(frame, evaluate(given) if given else None)
            case ast.Expr(ast.YieldFrom(items) as source) if frame.take:
                self._yield_from(frame, source, self.expressions.sequence(frame, items))
            case ast.Expr() | ast.AugAssign() if self.tallies.takes(frame, node):
                pass
            case ast.Expr(value):
                evaluate(value)
            case ast.Assign(targets, value):
                result = evaluate(value)
                for target in targets:
                    self.expressions.bind(frame, target, result)
            case ast.AnnAssign(target, _, given):
                if given:
                    self.expressions.bind(frame, target, evaluate(given))
            case ast.AugAssign():
                self.expressions.update(frame, node)
            case ast.Delete(targets):
                for target in targets:
                    self.expressions.bind(frame, target, UNBOUND)
            case ast.For():
                self.loops.run_for(frame, node)
            case ast.While():
                self.loops.run_while(frame, node)
            case ast.Return(given):
                self.expressions.store(frame, RESULT, evaluate(given) if given else None)
                frame.set_flags(True)
            case ast.Break():
                frame.set_flags(True, [SKIPS, LEAVES])
            case ast.Continue():
                frame.set_flags(True, [SKIPS])
            case ast.FunctionDef(name, decorator_list=decorators):
                function = self.expressions.closure(frame, node)
                for decorator in reversed(decorators):
                    function = self.expressions.call(evaluate(decorator), function)
                self.expressions.store(frame, name, function)
            case ast.Assert():
                self._assert(frame, node)
            case ast.Raise():
                self._raise(frame, node)
            case ast.Try():
                self._try(frame, node)
            case ast.With(items, body):
                self._with(frame, items, body)
            case ast.Import() | ast.ImportFrom():
                self._import(frame, node)
            case ast.Pass() | ast.Global() | ast.Nonlocal():
                pass
            case _:
                raise no_syntax(node)

    def _yield(self, frame: Frame, item: Any) -> Any:
        assert frame.take
        calls, self._calls = self._calls, [c for c in self._calls if c[0] is not frame.node]
        try:
            goes_on = frame.take(item)
        finally:
            self._calls = calls
        frame.set_flags(self.objects.negated(goes_on))
        return goes_on

    def _yield_from(self, frame: Frame, node: ast.YieldFrom, items: Any) -> None:
        inner = Frame(frame.text, comprehensions.delegating(node), frame.function, frame)
        inner.take, inner.is_live_outside = partial(self._yield, frame), frame.is_live_outside
        self.enter(inner, {"items": items})

    def _assert(self, frame: Frame, node: ast.Assert) -> None:
        holds = control.condition_of(self.expressions.truth(frame, node.test))
        if holds != TRUE:
            said = self.expressions.quoted(frame, node.msg) if node.msg else None
            text = said if isinstance(said, str) else ast.unparse(node.test)
            self.recording.location = frame.text.locate(node)
            fix = "correct the arguments, or the assertion."
            self.recording.check(holds, Fault("assertion", f"assertion failed: {text}", fix))

    def _raise(self, frame: Frame, node: ast.Raise) -> None:
        """If sizes and scalars decide whether this is reached, the exception is Python's own."""
        recording = self.recording
        if node.exc is None:
            raise sys.exception() or RuntimeError("there is no exception to raise again")
        evaluate = (
            self.expressions.quoted if recording.is_conditional else self.expressions.evaluate
        )
        error = evaluate(frame, node.exc)
        error = error() if isinstance(error, type) else error
        recording.location, condition = frame.text.locate(node), recording.scopes[-1].condition
        if recording.is_conditional and not (condition and recording.peek(condition)):
            if type(error) not in _FAULTS:
                what = f"raising {type(error).__name__} depending on data"
                raise unsupported(what, "raise ValueError or RuntimeError, or use assert.")
            recording.check(
                FALSE, Fault(_FAULTS[type(error)], str(error), "correct the arguments.")
            )
        raise error

    def _try(self, frame: Frame, node: ast.Try) -> None:
        """Only what is raised while tracing can be caught."""
        recording = self.recording
        caught = [
            self.expressions.evaluate(frame, h.type) if h.type else Exception for h in node.handlers
        ]
        count, location = len(recording.faults), frame.text.locate(node)
        try:
            try:
                self.block(frame, node.body)
            except Exception as error:
                is_pythons = isinstance(error, Mistake) or not isinstance(error, Error)
                pairs = zip(node.handlers, caught, strict=True)
                handler = next((h for h, kind in pairs if isinstance(error, kind)), None)
                if handler is None or not is_pythons:
                    raise
                self._check_uncaught(recording.faults[count:], caught, location)
                if handler.name:
                    self.expressions.store(frame, handler.name, error)
                self.block(frame, handler.body)
            except Unreachable:
                self._check_uncaught(recording.faults[count:], caught, location)
                raise
            else:
                self._check_uncaught(recording.faults[count:], caught, location)
                self.block(frame, node.orelse)
        finally:
            if node.finalbody:
                flags = [frame.variables[name] for name in FLAGS]
                frame.set_flags(False)
                self.block(frame, node.finalbody)
                if frame.variables[SKIPS] is not False:
                    raise unsupported("a jump out of `finally`", "move it below.").at(location)
                for name, flag in zip(FLAGS, flags, strict=True):
                    frame.set_flags(flag, [name])

    def _check_uncaught(
        self, faults: Sequence[Fault], caught: Sequence[Any], location: Any
    ) -> None:
        for fault in faults:
            if issubclass(KINDS[fault.kind][0], tuple(caught)):
                what = "catching a fault of the running program"
                raise unsupported(what, "test for the condition instead.").at(location)

    def _with(self, frame: Frame, items: Sequence[ast.withitem], body: Sequence[ast.stmt]) -> None:
        if not items:
            return self.block(frame, body)
        objects, manager = self.objects, self.expressions.evaluate(frame, items[0].context_expr)
        if isinstance(manager, contextlib.suppress):
            raise unsupported("contextlib.suppress", "test for the condition instead.")
        entered = objects.call(objects.attribute(manager, "__enter__"))
        if items[0].optional_vars:
            self.expressions.bind(frame, items[0].optional_vars, entered)
        try:
            self._with(frame, items[1:], body)
        finally:
            location = self.recording.location
            objects.call(objects.attribute(manager, "__exit__"), None, None, None)
            self.recording.location = location

    def _import(self, frame: Frame, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            first = alias.name.partition(".")[0]
            if isinstance(node, ast.Import):
                importlib.import_module(alias.name)
                found = sys.modules[alias.name if alias.asname else first]
            else:
                module = __import__(
                    node.module or "", frame.function.__globals__, {}, [first], node.level
                )
                found = self.objects.attribute(module, first)
            self.expressions.store(frame, alias.asname or first, found)
