"""Evaluate the expressions of a traced function, and assign to its targets."""

from __future__ import annotations

import ast
import builtins
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from types import MethodType
from typing import Any

import numpy as np

from vyre.array.builder import FALSE
from vyre.array.faults import Fault
from vyre.errors import Code, CompileError
from vyre.guards import ABSENT, Lookup
from vyre.trace import comprehensions, control, ranges
from vyre.trace.definitions import Definitions
from vyre.trace.frames import Frame, bound
from vyre.trace.generators import Generator
from vyre.trace.liveness import Function
from vyre.trace.merging import Maybe, OrNone
from vyre.trace.objects import Objects
from vyre.trace.outside import package_of, reachable
from vyre.trace.ranges import Counted
from vyre.trace.recording import OUTSIDE, UNBOUND, Place
from vyre.trace.values import Array, Listed, Scalar, Traced, integer

_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.MatMult: "matmul", ast.BitAnd: "and"},
    **{ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"},
}


class Closure:
    """A function that the traced code defined. Native code can call it too."""

    def __init__(self, expressions: Expressions, frame: Frame, node: Function) -> None:
        self.expressions, self.frame, self.node = expressions, frame, node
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
                    value = expressions.evaluate(frame, default) if default else kinds.empty
                    parameters.append(kinds(name.arg, kind, default=value))
        self.__signature__ = inspect.Signature(parameters)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        frame = Frame(self.frame.text, self.node, self.frame.function, self.frame)
        return self.expressions.begin(frame, bound(self.__signature__, args, keywords))

    def __get__(self, instance: Any, _: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class Expressions:
    """`enter` runs a function's frame with some arguments."""

    def __init__(self, objects: Objects, enter: Callable[[Frame, Mapping[str, Any]], Any]) -> None:
        self.objects, self.enter = objects, enter
        self.recording, self.outside = objects.recording, objects.outside
        self._definitions = Definitions(objects)
        self._is_quoting = False

    def begin(
        self, frame: Frame, arguments: Mapping[str, Any], as_python: Callable[[], Any] | None = None
    ) -> Any:
        """What a call gives. A generator has not run yet."""
        if not frame.analysis.is_generator:
            return self.enter(frame, arguments)
        enter = partial(self.enter, frame, arguments)
        return self.recording.note_birth(Generator(frame, enter, as_python))

    # Variables.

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

    def update(self, frame: Frame, node: ast.AugAssign) -> None:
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

    # Expressions.

    def closure(self, frame: Frame, node: Function) -> Any:
        return self.recording.note_birth(Closure(self, frame, node))

    def quoted(self, frame: Frame, node: ast.expr) -> Any:
        """The message of a fault is fixed while tracing, so it cannot show traced values."""
        was_quoting, self._is_quoting = self._is_quoting, True
        try:
            return self.evaluate(frame, node)
        finally:
            self._is_quoting = was_quoting

    def sequence(self, frame: Frame, node: ast.expr, is_driven: bool = False) -> Any:
        """What a `for` goes through. `enumerate(x)` written there is not made an iterator."""
        if not isinstance(node, ast.Call) or any(isinstance(a, ast.Starred) for a in node.args):
            return self.evaluate(frame, node)
        function = self.evaluate(frame, node.func)
        if package_of(function) == "tqdm" and node.args:  # A program shows no progress.
            if function.__name__ == "trange":
                return self.objects.call(range, *self._all(frame, node, node.args))
            return self.sequence(frame, node.args[0])
        if not any(function is combiner for combiner in ranges.COMBINERS):
            return self._call(frame, node, function)
        args = [self.sequence(frame, arg) for arg in node.args]
        keywords = self._keywords(frame, node)
        if function is enumerate and isinstance(args[0], Generator) and args[0].can_be_driven:
            if is_driven:
                self.objects.mutate(args[0])
                return args[0].numbered(args[1] if args[1:] else keywords.get("start", 0))
        if found := ranges.combined(function, args, keywords):
            return found
        args = [ranges.stepped(arg) if isinstance(arg, Counted) else arg for arg in args]
        return self.objects.call(function, *args, **keywords)

    def truth(self, frame: Frame, node: ast.expr) -> Any:
        """The value of a test, for which `a and b` need not be either of its operands."""
        if isinstance(node, ast.BoolOp):
            return self._chain(node, [partial(self.truth, frame, value) for value in node.values])
        return self.objects.call(bool, self.evaluate(frame, node))

    def _chain(self, node: ast.expr, operands: Sequence[Callable[[], Any]]) -> Any:
        first = operands[0]()
        if len(operands) == 1:
            return first
        if isinstance(first, Scalar) and first.python_type is bool:
            # In `verbose and i % 10 == 0`, the flag alone can settle what cannot be traced.
            first = first.specialised() if first.value in self.recording.origins else first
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
            case ast.ListComp() if comprehensions.is_plain(node):
                return self._list(frame, node, self.sequence(frame, node.generators[0].iter))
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
                return self.closure(frame, node)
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
        raise no_syntax(node)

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
                items = self.sequence(frame, first.generators[0].iter)
                return self._as_loop(frame, comprehensions.FOLDS[function], first, items)
            if isinstance(first, ast.ListComp) and any(
                function is f for f in comprehensions.COLLECTORS
            ):
                args = [self._rows(frame, first)]
                args += self._all(frame, node, node.args[1:])
        args = args or self._all(frame, node, node.args)
        keywords = self._keywords(frame, node)
        self.recording.location = frame.text.locate(node)
        takes_all = function is np.fromiter and len(args) < 3 and "count" not in keywords
        if args and (takes_all or any(function is f for f in (list, tuple, sum))):
            args[0] = self._drained(args[0])
        if function is super and not args:
            args = [self.load(frame, "__class__"), self.load(frame, frame.node.args.args[0].arg)]
        if function is super:
            return super(*args)
        return self.call(function, *args, **keywords)

    def call(self, function: Any, /, *args: Any, **keywords: Any) -> Any:
        if "vyre" in (package_of(function), package_of(type(function))):
            if args and isinstance(args[0], Closure) and _is_compiler(function):
                args = self._compiled_from(args[0]), *args[1:]
            if not isinstance(function, Closure):
                self._definitions.refresh()
        return self.objects.exposed(self.objects.call(function, *args, **keywords))

    def _compiled_from(self, closure: Closure) -> Any:
        frame, node, location = closure.frame, closure.node, self.recording.location
        if isinstance(node, ast.Lambda):
            return closure
        written = {n.arg: n.annotation for n in ast.walk(node.args) if isinstance(n, ast.arg)}
        annotations = {
            name: self.objects.key(self.evaluate(frame, annotation))
            for name, annotation in (written | {"return": node.returns}).items()
            if annotation
        }
        self.recording.location = location
        parameters = closure.__signature__.parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return self._definitions.function(frame, node, defaults, annotations)

    def _drained(self, items: Any) -> Any:
        if not (isinstance(items, Generator) and items.can_be_driven):
            return items
        objects, found = self.objects, self.recording.note_birth([])
        objects.mutate(items)

        def take(item: Any) -> bool:
            return objects.call(objects.attribute(found, "append"), item) is None

        items.drive(take, lambda _: True)
        return objects.exposed(found)

    def _as_loop(self, frame: Frame, template: str, node: Any, items: Any, count: Any = 0) -> Any:
        tree = comprehensions.as_function(template, node)
        inner = Frame(frame.text, tree, frame.function, frame)
        names = [parameter.arg for parameter in tree.args.args]
        given = items, count, *comprehensions.HELPERS
        return self.enter(inner, dict(zip(names, given, strict=True)))

    def _rows(self, frame: Frame, node: ast.ListComp) -> Any:
        """A list that is about to become an array: that array, if a loop can fill it."""
        clause, facts = node.generators[0], self.recording.facts
        items = self.sequence(frame, clause.iter)
        numbered = (
            None if clause.ifs or node.generators[1:] else ranges.combined(enumerate, [items], {})
        )
        if numbered and numbered.steps is not None and facts.assumes(numbered.steps - 1):
            return self._as_loop(
                frame, comprehensions.COLLECT, node, numbered, integer(numbered.steps)
            )
        return self._list(frame, node, items)

    def _list(self, frame: Frame, node: Any, items: Any) -> Any:
        """A loop that appends, if data may decide how many items there are."""
        counted, recording = ranges.counted(items), self.recording
        is_open = isinstance(items, Generator) or any(clause.ifs for clause in node.generators)
        if counted and counted.steps is not None:
            is_open |= not recording.peek(recording.scalar(recording.facts.normal(counted.steps)))
        if is_open:
            return self._as_loop(frame, comprehensions.LIST, node, items)
        items = (
            ranges.stepped(counted) if counted and isinstance(items, Counted | Listed) else items
        )
        inner = self._comprehend(frame, node, items)
        return recording.note_birth([self.evaluate(each, node.elt) for each in inner])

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


def _is_compiler(function: Any) -> bool:
    """Whether this is `vy.kernel`, with or without its options, or `vy.func`."""
    name = getattr(getattr(function, "func", function), "__qualname__", "")
    return name.partition(".")[0] in ("kernel", "func")


def _operator(op: ast.AST) -> Any:
    return getattr(operator, f"__{_OPERATORS[type(op)]}__")


def no_syntax(node: ast.AST) -> CompileError:
    name = {"ClassDef": "class"}.get(type(node).__name__, type(node).__name__.lower())
    name = "yield" if name == "yieldfrom" else name
    fix = "move it to a function at the top of the module, or write it another way."
    return CompileError(Code.UNSUPPORTED_SYNTAX, f"`{name}` is not supported here", fix)
