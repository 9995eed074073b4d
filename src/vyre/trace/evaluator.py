"""Run a Python function from its syntax tree, with stand-ins for its arguments.

All that does not depend on a stand-in happens here and now, as in Python. An `if` or a loop that
does becomes a branch or a loop of the program. A loop whose body cannot be traced once for all its
steps, because it appends to a list, say, is run step by step if its count can be known.

`break`, `continue` and `return` set flags, which are variables like any other. The statements that
follow run in a branch on those flags, and most of the time that branch is settled while tracing.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from vyre.array.builder import FALSE, TRUE
from vyre.array.faults import KINDS, Fault
from vyre.array.sizes import ZERO, Size, size
from vyre.errors import Code, CompileError, Error, LimitError
from vyre.guards import ABSENT, Lookup
from vyre.trace import comprehensions, control, liveness, ranges
from vyre.trace.liveness import Function, Names
from vyre.trace.merging import Maybe, OrNone
from vyre.trace.objects import Objects
from vyre.trace.outside import reachable
from vyre.trace.ranges import Counted
from vyre.trace.recording import OUTSIDE, UNBOUND, Place, Recording, now
from vyre.trace.refusals import Mistake, Unmergeable, Unreachable, unsupported
from vyre.trace.source import Text, text_of
from vyre.trace.values import Array, Traced, integer, is_number

MAX_CALL_DEPTH = 48
MAX_UNROLLED = 20_000
_SHORT, _COPIES = 4, 16  # A constant count that is worth unrolling, and the most copies in a nest.
_PEELS = 2

# The variables of a frame that are not the user's.
_RESULT, _SKIPS, _LEAVES, _RETURNS = "return", "continue", "break", "has returned"
_FLAGS = _SKIPS, _LEAVES, _RETURNS

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul", ast.BitAnd: "and"},
    **{ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}
_FAULTS: dict[type, str] = {
    **{ValueError: "value", AssertionError: "assertion", ZeroDivisionError: "division"},
    **{OverflowError: "overflow", np.linalg.LinAlgError: "matrix", RuntimeError: "runtime"},
}


class Frame:
    """The variables of a call, or of a comprehension. `function` has the globals and the cells."""

    def __init__(
        self, text: Text, node: Function, function: FunctionType, parent: Frame | None = None
    ) -> None:
        self.text, self.node, self.function, self.parent = text, node, function, parent
        self.analysis = text.variables(node)
        self.locals: Collection[str] = self.analysis.locals
        self.born = now()
        self.variables: dict[str, Any] = dict.fromkeys(_FLAGS, False)
        self.loops = 0  # How many enclose the statement that is running.

    def place(self, name: str) -> Place:
        frame: Frame | None = self
        while frame and name not in frame.analysis.globals:
            if name in frame.locals or name in (_RESULT, *_FLAGS):
                return Place(frame.variables, name, frame.born, is_variable=True)
            frame = frame.parent
        names = self.function.__code__.co_freevars
        if frame is None and name in names and self.function.__closure__:
            cell = self.function.__closure__[names.index(name)]
            return Place(cell, "cell_contents", OUTSIDE, is_attribute=True)
        return Place(self.function.__globals__, name, OUTSIDE)

    def liveness(self, onward: Names, on_jump: Names) -> control.Liveness:
        def is_live(place: Place) -> bool:
            if place.holder is not self.variables or place.key in (
                *_FLAGS,
                *self.analysis.captured,
            ):
                return True
            skips, returns = self.variables[_SKIPS], self.variables[_RETURNS]
            if place.key == _RESULT or returns is True:
                return place.key == _RESULT and returns is not False
            return (skips is not True and place.key in onward) or (
                skips is not False and place.key in on_jump
            )

        return is_live


class Closure:
    """A function that the traced code defined. Native code can call it too."""

    def __init__(self, evaluator: Evaluator, frame: Frame, node: Function) -> None:
        self.evaluator, self.frame, self.node = evaluator, frame, node
        self.__name__ = getattr(node, "name", "<lambda>")
        arguments, kinds, parameters = node.args, inspect.Parameter, []
        positional = arguments.posonlyargs + arguments.args
        defaults = [None] * (len(positional) - len(arguments.defaults)) + [*arguments.defaults]
        for kind, names, given in (
            (kinds.POSITIONAL_OR_KEYWORD, positional, defaults),
            (kinds.VAR_POSITIONAL, [arguments.vararg], [None]),
            (kinds.KEYWORD_ONLY, arguments.kwonlyargs, arguments.kw_defaults),
            (kinds.VAR_KEYWORD, [arguments.kwarg], [None]),
        ):
            for name, default in zip(names, given, strict=True):
                if name:
                    value = evaluator.evaluate(frame, default) if default else kinds.empty
                    parameters.append(kinds(name.arg, kind, default=value))
        self.__signature__ = inspect.Signature(parameters)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        frame = Frame(self.frame.text, self.node, self.frame.function, self.frame)
        return self.evaluator.enter(frame, _bound(self.__signature__, args, keywords))

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class Evaluator:
    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.objects = Objects(recording, self._follow)
        self.outside = self.objects.outside
        self._calls: list[tuple[Function, int]] = []  # With the depth of scopes at each.
        self._copies = 1
        self._is_quoting = False

    # Functions.

    def _follow(self, function: FunctionType, args: Sequence[Any], keywords: Any) -> Any:
        text = text_of(function)
        if text is None or text.variables(text.tree).is_generator:
            return ABSENT
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, name):  # IPython's autoreload replaces these.
                self.outside.watch(Lookup.ATTRIBUTE, function, name)
        signature = inspect.signature(function, follow_wrapped=False)
        return self.enter(Frame(text, text.tree, function), _bound(signature, args, keywords))

    def enter(self, frame: Frame, arguments: Mapping[str, Any]) -> Any:
        recording, node = self.recording, frame.node
        if any(other is node and depth < len(recording.scopes) for other, depth in self._calls):
            message = "how deep this recursion goes depends on data"
            raise CompileError(Code.RECURSION, message, "write it as a loop.")
        if len(self._calls) == MAX_CALL_DEPTH:
            message = f"calls are nested more than {MAX_CALL_DEPTH} deep"
            raise LimitError(Code.TOO_DEEP, message, "write the recursion as a loop.")
        frame.variables.update(arguments)
        if node.args.kwarg:
            recording.note_birth(frame.variables[node.args.kwarg.arg])
        location = recording.location
        self._calls.append((node, len(recording.scopes)))
        try:
            if isinstance(node, ast.Lambda):
                result = self.evaluate(frame, node.body)
            else:
                self.block(frame, frame.analysis.body)
                result = frame.variables[_RESULT]
        finally:
            self._calls.pop()
        recording.location = location
        return result

    def load(self, frame: Frame, name: str) -> Any:
        place = frame.place(name)
        value = self._watched(place) if place.born == OUTSIDE else place.get()
        if value is UNBOUND and place.holder is frame.function.__globals__:
            value = getattr(builtins, name, UNBOUND)
        fault = Fault("name", f"{name} has no value here", "assign it on every path.")
        if value is UNBOUND and place.born != OUTSIDE and self.recording.is_conditional:
            self.recording.check(FALSE, fault)  # An earlier step of a loop may yet assign it.
        if value is UNBOUND:
            code = Code.UNKNOWN_NAME if place.born == OUTSIDE else Code.UNASSIGNED
            raise CompileError(code, fault.message, "assign it first.")
        if isinstance(value, Maybe):
            self.recording.check(value.flag, fault)
            return value.value
        return value

    def _watched(self, place: Place) -> Any:
        lookup = Lookup.ATTRIBUTE if place.is_attribute else Lookup.ITEM
        value = self.outside.watch(lookup, place.holder, place.key)
        return UNBOUND if value is ABSENT else value

    def store(self, frame: Frame, name: str, value: Any) -> None:
        place = frame.place(name)
        if place.born == OUTSIDE and self.recording.is_conditional:
            self._watched(place)  # The other path keeps it.
        self.recording.assign(place, value)

    def bind(self, frame: Frame, target: ast.expr, value: Any) -> None:
        """Assign to a target, or with UNBOUND delete it."""
        match target:
            case ast.Name(name):
                self.store(frame, name, value)
            case ast.Attribute(holder, name):
                self.objects.set_attribute(self.evaluate(frame, holder), name, value)
            case ast.Subscript(holder, key):
                container, index = self.evaluate(frame, holder), self.evaluate(frame, key)
                self.recording.location = frame.text.locate(target)
                self.objects.set_item(container, index, value)
            case ast.Tuple(targets) | ast.List(targets):
                items = [value] * len(targets) if value is UNBOUND else self._unpack(targets, value)
                for inner, item in zip(targets, items, strict=True):
                    self.bind(frame, inner.value if isinstance(inner, ast.Starred) else inner, item)

    def _unpack(self, targets: Sequence[ast.expr], value: Any) -> list[Any]:
        items = list(self.objects.iterate(value))
        for k, target in enumerate(targets):
            if isinstance(target, ast.Starred) and len(items) >= len(targets) - 1:
                rest = slice(k, k + len(items) - len(targets) + 1)
                items[rest] = [self.recording.note_birth(items[rest])]
        if len(items) != len(targets):
            raise ValueError(f"cannot unpack {len(items)} values into {len(targets)} targets")
        return items

    # Statements.

    def block(self, frame: Frame, block: Sequence[ast.stmt]) -> None:
        for k, node in enumerate(block):
            skips = frame.variables[_SKIPS]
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

    def _set_flags(self, frame: Frame, value: Any, names: Sequence[str] = _FLAGS) -> None:
        for name in names:
            if frame.variables[name] is not value:
                self.store(frame, name, value)

    def _after(self, frame: Frame, node: ast.stmt) -> control.Liveness:
        return frame.liveness(frame.analysis.after[node], frame.analysis.on_jump[node])

    def _unless_skipped(self, frame: Frame, block: Sequence[ast.stmt]) -> None:
        def run() -> None:
            self._set_flags(frame, False)
            self.block(frame, block)

        skip = partial(self._set_flags, frame, True, [_SKIPS] if frame.loops else _FLAGS)
        control.branch(frame.variables[_SKIPS], skip, run, self._after(frame, block[-1]))

    def _if(self, frame: Frame, node: ast.If, rest: Sequence[ast.stmt]) -> bool:
        """If one side ends in a jump, `rest` becomes part of the other, and the result is true."""
        test, sides, last = self.truth(frame, node.test), [node.body, node.orelse], node
        jumps = [
            bool(s) and isinstance(s[-1], ast.Return | ast.Break | ast.Continue) for s in sides
        ]
        takes_rest = bool(rest) and any(jumps) and isinstance(test, Traced)
        if takes_rest:
            sides = [
                side if jump else [*side, *rest] for side, jump in zip(sides, jumps, strict=True)
            ]
        then, otherwise = (partial(self.block, frame, side) for side in sides)
        control.branch(test, then, otherwise, self._after(frame, rest[-1] if takes_rest else last))
        return takes_rest

    def statement(self, frame: Frame, node: ast.stmt) -> None:
        evaluate = partial(self.evaluate, frame)
        match node:
            case ast.Expr(value):
                evaluate(value)
            case ast.Assign(targets, value):
                result = evaluate(value)
                for target in targets:
                    self.bind(frame, target, result)
            case ast.AnnAssign(target, _, given):
                if given:
                    self.bind(frame, target, evaluate(given))
            case ast.AugAssign():
                self._update(frame, node)
            case ast.Delete(targets):
                for target in targets:
                    self.bind(frame, target, UNBOUND)
            case ast.For(target, items):
                self._for(frame, node, self._sequence(frame, items))
            case ast.While(test):
                self._loop(frame, node, Counted(None, size), partial(self.truth, frame, test))
            case ast.Return(given):
                self.store(frame, _RESULT, evaluate(given) if given else None)
                self._set_flags(frame, True)
            case ast.Break():
                self._set_flags(frame, True, [_SKIPS, _LEAVES])
            case ast.Continue():
                self._set_flags(frame, True, [_SKIPS])
            case ast.FunctionDef(name, decorator_list=decorators):
                function = self._closure(frame, node)
                for decorator in reversed(decorators):
                    function = self.objects.call(evaluate(decorator), function)
                self.store(frame, name, function)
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
                raise _no_syntax(node)

    def _closure(self, frame: Frame, node: Function) -> Any:
        if frame.text.variables(node).is_generator:
            raise _no_syntax(ast.Yield())
        return self.recording.note_birth(Closure(self, frame, node))

    def _update(self, frame: Frame, node: ast.AugAssign) -> None:
        objects, target = self.objects, node.target
        if isinstance(target, ast.Name):
            old, put = self.load(frame, target.id), partial(self.store, frame, target.id)
        elif isinstance(target, ast.Attribute):
            where = self.evaluate(frame, target.value), target.attr
            old, put = objects.attribute(*where), partial(objects.set_attribute, *where)
        else:
            where = self.evaluate(frame, target.value), self.evaluate(frame, target.slice)
            self.recording.location = frame.text.locate(target)
            old, put = objects.item(*where), partial(objects.set_item, *where)
        operand = self.evaluate(frame, node.value)
        self.recording.location = frame.text.locate(node)
        new = objects.operate(getattr(operator, f"i{_OPERATORS[type(node.op)]}"), old, operand)
        # A captured array that was updated in place stays the caller's own object.
        put(old if new is objects.exposed(old) else new)

    def _quoted(self, frame: Frame, node: ast.expr) -> Any:
        """The message of a fault is fixed while tracing, so it cannot show traced values."""
        was_quoting, self._is_quoting = self._is_quoting, True
        try:
            return self.evaluate(frame, node)
        finally:
            self._is_quoting = was_quoting

    def _assert(self, frame: Frame, node: ast.Assert) -> None:
        holds = control.condition_of(self.truth(frame, node.test))
        if holds != TRUE:
            said = self._quoted(frame, node.msg) if node.msg else None
            text = said if isinstance(said, str) else ast.unparse(node.test)
            self.recording.location = frame.text.locate(node)
            fix = "correct the arguments, or the assertion."
            self.recording.check(holds, Fault("assertion", f"assertion failed: {text}", fix))

    def _raise(self, frame: Frame, node: ast.Raise) -> None:
        """If sizes and scalars decide whether this is reached, the exception is Python's own."""
        recording = self.recording
        if node.exc is None:
            raise sys.exception() or RuntimeError("there is no exception to raise again")
        evaluate = self._quoted if recording.is_conditional else self.evaluate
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
        caught = [self.evaluate(frame, h.type) if h.type else Exception for h in node.handlers]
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
                    self.store(frame, handler.name, error)
                self.block(frame, handler.body)
            except Unreachable:
                self._check_uncaught(recording.faults[count:], caught, location)
                raise
            else:
                self._check_uncaught(recording.faults[count:], caught, location)
                self.block(frame, node.orelse)
        finally:
            if node.finalbody:
                flags = [frame.variables[name] for name in _FLAGS]
                self._set_flags(frame, False)
                self.block(frame, node.finalbody)
                if frame.variables[_SKIPS] is not False:
                    raise unsupported("a jump out of `finally`", "move it below.").at(location)
                for name, flag in zip(_FLAGS, flags, strict=True):
                    self._set_flags(frame, flag, [name])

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
        objects, manager = self.objects, self.evaluate(frame, items[0].context_expr)
        if isinstance(manager, contextlib.suppress):
            raise unsupported("contextlib.suppress", "test for the condition instead.")
        entered = objects.call(objects.attribute(manager, "__enter__"))
        if items[0].optional_vars:
            self.bind(frame, items[0].optional_vars, entered)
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
            self.store(frame, alias.asname or first, found)

    # Loops.

    def _sequence(self, frame: Frame, node: ast.expr) -> Any:
        """What a `for` goes through. `enumerate(x)` written there is not made an iterator."""
        if not isinstance(node, ast.Call) or any(isinstance(a, ast.Starred) for a in node.args):
            return self.evaluate(frame, node)
        function = self.evaluate(frame, node.func)
        if not any(function is combiner for combiner in ranges.COMBINERS):
            return self._call(frame, node, function)
        args = [self._sequence(frame, arg) for arg in node.args]
        keywords = self._keywords(frame, node)
        if found := ranges.combined(function, args, keywords):
            return found
        args = [ranges.stepped(arg) if isinstance(arg, Counted) else arg for arg in args]
        return self.objects.call(function, *args, **keywords)

    def _for(self, frame: Frame, node: ast.For, items: Any) -> None:
        if counted := ranges.counted(items := self.objects.present(items)):
            return self._loop(frame, node, counted, lambda: True)
        self._unroll(frame, node, self.objects.iterate(items), True)
        self._finish(frame, node)

    def _step(self, frame: Frame, node: ast.For | ast.While, item: Any) -> Any:
        """Run the body once, and say whether the loop has not been left."""
        self._set_flags(frame, False)
        if isinstance(node, ast.For):
            self.bind(frame, node.target, item)
        frame.loops += 1
        try:
            self.block(frame, node.body)
        finally:
            frame.loops -= 1
        self._set_flags(frame, False, [_SKIPS])
        return self.objects.negated(frame.variables[_LEAVES])

    def _loop(
        self, frame: Frame, node: ast.For | ast.While, items: Counted, test: Callable[[], Any]
    ) -> None:
        """As a loop of the program, perhaps after a step or two, or else step by step."""
        recording, facts = self.recording, self.recording.facts
        is_live = frame.liveness(frame.analysis.at_head[node], frozenset())

        def step(first: int, index: Size) -> Any:
            stays = self._step(frame, node, items.item(index + first))
            return control.branch(stays, test, lambda: False)

        going, done, failure = test(), 0, None
        while going is not False:
            count = None if items.steps is None else facts.normal(items.steps - done)
            known = None if count is None else count.constant
            if known is not None and known <= _SHORT and known * self._copies <= _COPIES:
                break
            saved = facts.save()
            is_entered = going is True and (count is None or facts.assumes(count - 1))
            facts.restore(saved)
            may_peel, changing = is_entered and done < _PEELS, self._changing(frame, node)
            recording.location = frame.text.locate(node)
            try:
                control.loop(count, going, partial(step, done), changing, is_live, may_peel)
                going = False
            except Exception as error:
                if not control.is_recoverable(error):
                    raise
                failure = control.conditional(error)
                if not (isinstance(error, Unmergeable) and may_peel):
                    break
            if going is not False:  # What the first step leaves may keep its form from then on.
                facts.assumes(0 if count is None else count - 1)
                going, done = step(done, ZERO), done + 1
        if going is not False and items.steps is not None:
            steps = recording.scalar(facts.normal(items.steps))
            found = recording.peek(steps)
            if failure and (found is None or found.outcome > MAX_UNROLLED):
                raise failure
            indices = range(done, recording.specialise(steps))
            copies, self._copies = self._copies, self._copies * max(len(indices), 1)
            try:
                self._unroll(frame, node, (items.item(size(k)) for k in indices), going)
            finally:
                self._copies = copies
        while going is not False and items.steps is None:
            condition = control.condition_of(going)
            if failure and (done > MAX_UNROLLED or recording.peek(condition) is None):
                raise failure
            going, done = recording.specialise(condition) and step(done, ZERO), done + 1
        self._finish(frame, node)

    def _changing(self, frame: Frame, node: ast.stmt) -> list[Place]:
        """The variables that the loop is likely to give other numbers or arrays."""
        names = liveness.assigned(node)
        updates = (n.target for n in liveness.own_nodes(node) if isinstance(n, ast.AugAssign))
        updated = [target.id for target in updates if isinstance(target, ast.Name)]
        return [
            frame.place(name)
            for name in dict.fromkeys(names)
            if is_number(value := frame.variables.get(name))
            or (isinstance(value, Array) and names.count(name) > updated.count(name))
        ]

    def _unroll(self, frame: Frame, node: ast.For | ast.While, items: Any, going: Any) -> None:
        is_live = frame.liveness(frame.analysis.at_head[node], frozenset())
        for item in items:
            going = control.branch(going, partial(self._step, frame, node, item), bool, is_live)
            if going is False:
                break

    def _finish(self, frame: Frame, node: ast.For | ast.While) -> None:
        def leave() -> None:
            self._set_flags(frame, frame.variables[_RETURNS], [_SKIPS, _LEAVES])

        def otherwise() -> None:
            self._set_flags(frame, False)
            self.block(frame, node.orelse)

        if liveness.is_endless(node):
            self._set_flags(frame, True)
        elif node.orelse:
            control.branch(frame.variables[_LEAVES], leave, otherwise, self._after(frame, node))
        else:
            leave()

    # Expressions.

    def truth(self, frame: Frame, node: ast.expr) -> Any:
        """The value of a test, for which `a and b` need not be either of its operands."""
        if isinstance(node, ast.BoolOp):
            return self._chain(node, [partial(self.truth, frame, value) for value in node.values])
        return self.objects.call(bool, self.evaluate(frame, node))

    def _chain(self, node: ast.expr, operands: Sequence[Callable[[], Any]]) -> Any:
        first = operands[0]()
        if len(operands) == 1:
            return first
        test, is_or = self.objects.call(bool, first), isinstance(getattr(node, "op", 0), ast.Or)
        is_bool = isinstance(first, Traced) and first.kind == "b" and not isinstance(first, Array)
        settled = (is_or if first.is_weak else np.bool_(is_or)) if is_bool else first
        settled = settled.value if is_or and isinstance(settled, OrNone) else settled
        sides = [partial(self._chain, node, operands[1:]), lambda: settled]
        return control.branch(test, *sides[:: -1 if is_or else 1])  # type: ignore[arg-type]

    def evaluate(self, frame: Frame, node: ast.expr) -> Any:
        self.recording.location = frame.text.locate(node)
        return self.objects.exposed(self._evaluate(frame, node))

    def _all(self, frame: Frame, node: ast.AST, parts: Sequence[ast.expr | None]) -> list[Any]:
        """The values of the `parts` of `node`, which is what runs next."""
        found: list[Any] = []
        for part in parts:
            if isinstance(part, ast.Starred):
                found += self.objects.iterate(self.evaluate(frame, part.value))
            else:
                found.append(part and self.evaluate(frame, part))
        self.recording.location = frame.text.locate(node)
        return found

    def _evaluate(self, frame: Frame, node: ast.expr) -> Any:
        objects, operands, new = (
            self.objects,
            partial(self._all, frame, node),
            self.recording.note_birth,
        )
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self.load(frame, name)
            case ast.Attribute(holder, name):
                return objects.attribute(operands([holder])[0], name)
            case ast.Subscript(holder, key):
                return objects.item(*operands([holder, key]))
            case ast.Slice(lower, upper, step):
                return slice(*operands([lower, upper, step]))
            case ast.BinOp(left, op, right):
                return objects.operate(_operator(op), *operands([left, right]))
            case ast.UnaryOp(ast.Not(), operand):
                return objects.negated(self.truth(frame, operand))
            case ast.UnaryOp(unary, operand):
                return objects.operate(_operator(unary), *operands([operand]))
            case ast.BoolOp(_, parts):
                return self._chain(node, [partial(self.evaluate, frame, part) for part in parts])
            case ast.Compare():
                return self._compare(frame, node)
            case ast.IfExp(test, body, orelse):
                sides = (partial(self.evaluate, frame, side) for side in (body, orelse))
                return control.branch(self.truth(frame, test), next(sides), next(sides))
            case ast.Call(function):
                return self._call(frame, node, self.evaluate(frame, function))
            case ast.Tuple(parts):
                return tuple(operands(parts))
            case ast.List(parts):
                return new(operands(parts))
            case ast.Set(parts):
                return new(set(map(objects.key, operands(parts))))
            case ast.Dict(keys, parts):
                found: dict[Any, Any] = {}
                for given, part in zip(keys, parts, strict=True):
                    key, value = operands([given, part])
                    found.update({objects.key(key): value} if given else objects.call(dict, value))
                return new(found)
            case ast.ListComp(element) | ast.SetComp(element) | ast.GeneratorExp(element):
                items = (self.evaluate(inner, element) for inner in self._comprehend(frame, node))
                if isinstance(node, ast.SetComp):
                    return new(set(map(objects.key, items)))
                return new(list(items) if isinstance(node, ast.ListComp) else items)
            case ast.DictComp(key, part):
                pairs = (
                    self._all(inner, node, [key, part]) for inner in self._comprehend(frame, node)
                )
                return new({objects.key(k): value for k, value in pairs})
            case ast.Lambda():
                return self._closure(frame, node)
            case ast.NamedExpr(target, part):
                self.bind(frame, target, value := self.evaluate(frame, part))
                return value
            case ast.JoinedStr(parts):
                return "".join(self._evaluate(frame, part) for part in parts)
            case ast.FormattedValue(part, conversion, spec):
                value = self.evaluate(frame, part)
                if self._is_quoting and any(isinstance(x, Traced) for x in reachable(value)):
                    return "{" + ast.unparse(part) + "}"
                value = objects.key(value)
                value = {115: str, 114: repr, 97: ascii}.get(conversion, lambda x: x)(value)
                return objects.call(format, value, self._evaluate(frame, spec) if spec else "")
        raise _no_syntax(node)

    def _compare(self, frame: Frame, node: ast.Compare) -> Any:
        objects, held = self.objects, {0: self.evaluate(frame, node.left)}

        def link(k: int) -> Any:
            op, left = node.ops[k], held[k]
            held[k + 1] = right = self._all(frame, node, [node.comparators[k]])[0]
            if isinstance(op, ast.Is | ast.IsNot):
                found = objects.is_same(left, right)
            elif isinstance(op, ast.In | ast.NotIn):
                found = objects.contains(right, left)
            else:
                return objects.operate(_operator(op), left, right)
            return objects.negated(found) if isinstance(op, ast.IsNot | ast.NotIn) else found

        return self._chain(node, [partial(link, k) for k in range(len(node.ops))])

    def _keywords(self, frame: Frame, node: ast.Call) -> dict[str, Any]:
        keywords: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(frame, keyword.value)
            keywords.update({keyword.arg: value} if keyword.arg else self.objects.call(dict, value))
        return keywords

    def _call(self, frame: Frame, node: ast.Call, function: Any) -> Any:
        args: list[Any] = []
        if node.args and comprehensions.is_plain(first := node.args[0]):
            is_alone = len(node.args) == 1 and not node.keywords
            if is_alone and any(function is fold for fold in comprehensions.FOLDS):
                items = self._sequence(frame, first.generators[0].iter)
                return self._as_loop(frame, comprehensions.FOLDS[function], first, items)
            if isinstance(first, ast.ListComp) and any(
                function is f for f in comprehensions.COLLECTORS
            ):
                args = [self._rows(frame, first)]
                args += self._all(frame, node, node.args[1:])
        args = args or self._all(frame, node, node.args)
        keywords = self._keywords(frame, node)
        self.recording.location = frame.text.locate(node)
        if function is super and not args:
            args = [self.load(frame, "__class__"), self.load(frame, frame.node.args.args[0].arg)]
        if function is super:
            return super(*args)
        return self.objects.exposed(self.objects.call(function, *args, **keywords))

    def _as_loop(self, frame: Frame, template: str, node: Any, items: Any, count: Any = 0) -> Any:
        tree = comprehensions.as_function(template, node)
        inner = Frame(frame.text, tree, frame.function, frame)
        names = [parameter.arg for parameter in tree.args.args]
        given = items, count, *comprehensions.HELPERS
        return self.enter(inner, dict(zip(names, given, strict=True)))

    def _rows(self, frame: Frame, node: ast.ListComp) -> Any:
        """A list that is about to become an array: that array, if a loop can fill it."""
        clause, facts = node.generators[0], self.recording.facts
        items = self._sequence(frame, clause.iter)
        numbered = (
            None if clause.ifs or node.generators[1:] else ranges.combined(enumerate, [items], {})
        )
        if numbered and numbered.steps is not None and facts.assumes(numbered.steps - 1):
            return self._as_loop(
                frame, comprehensions.COLLECT, node, numbered, integer(numbered.steps)
            )
        items = ranges.stepped(items) if isinstance(items, Counted) else items
        return [self.evaluate(inner, node.elt) for inner in self._comprehend(frame, node, items)]

    def _comprehend(self, frame: Frame, node: Any, first: Any = UNBOUND) -> Iterator[Frame]:
        """The comprehension's own frame, once for each item. Its `first` iterable is taken now."""
        inner = Frame(frame.text, frame.node, frame.function, frame)
        targets = (name for clause in node.generators for name in ast.walk(clause.target))
        inner.locals = {name.id for name in targets if isinstance(name, ast.Name)}

        def run(clauses: Sequence[ast.comprehension], items: Any) -> Iterator[Frame]:
            for item in self.objects.iterate(items):
                self.bind(inner, clauses[0].target, item)
                if all(self.truth(inner, test) for test in clauses[0].ifs):
                    rest = clauses[1:]
                    yield from run(rest, self.evaluate(inner, rest[0].iter)) if rest else [inner]

        clauses = node.generators
        return run(clauses, self.evaluate(frame, clauses[0].iter) if first is UNBOUND else first)


def _bound(signature: inspect.Signature, args: Any, keywords: Any) -> Mapping[str, Any]:
    bound = signature.bind(*args, **keywords)
    bound.apply_defaults()
    return bound.arguments


def _operator(op: ast.AST) -> Any:
    return getattr(operator, f"__{_OPERATORS[type(op)]}__")


def _no_syntax(node: ast.AST) -> CompileError:
    name = {"ClassDef": "class"}.get(type(node).__name__, type(node).__name__.lower())
    fix = "move it to a function at the top of the module, or write it another way."
    return CompileError(Code.UNSUPPORTED_SYNTAX, f"`{name}` is not supported here", fix)
