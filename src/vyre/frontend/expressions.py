"""Walk the syntax of expressions."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from vyre.errors import Code, CompileError, Error
from vyre.frontend import calls, indexing, linear, methods, operators, reductions, views
from vyre.frontend.comparisons import compare
from vyre.frontend.conversions import truth
from vyre.frontend.merging import NOTHING
from vyre.frontend.printing import Formatted
from vyre.frontend.values import (
    NONE,
    Array,
    Literal,
    Scalar,
    Slice,
    Static,
    Term,
    Tuple,
    Vector,
    View,
    describe,
    from_python,
)
from vyre.frontend.variables import Variables

_INSTEAD: dict[type[ast.AST], tuple[str, str]] = {
    ast.List: ("a list", "use a tuple, or vy.local(T, n) for an array of the invocation's own."),
    ast.ListComp: ("a comprehension", "write a for loop."),
    ast.GeneratorExp: ("a generator outside sum, min, max, any and all", "write a for loop."),
    ast.Dict: ("a dict", "use a NamedTuple or an array."),
    ast.Set: ("a set", "use a tuple."),
    ast.Lambda: ("lambda", "define a @vy.func outside the kernel."),
    ast.FunctionDef: ("a nested def", "define it outside the kernel, with @vy.func."),
    ast.Raise: ("raise", "use assert."),
    ast.Global: ("global", "pass an InOut array for what the kernel changes."),
    ast.Nonlocal: ("nonlocal", "pass an InOut array for what the kernel changes."),
    ast.Import: ("import", "import it outside the kernel."),
    ast.ImportFrom: ("import", "import it outside the kernel."),
    ast.SetComp: ("a comprehension", "write a for loop."),
    ast.DictComp: ("a comprehension", "write a for loop."),
    ast.ClassDef: ("class", "define a NamedTuple outside the kernel."),
    ast.Delete: ("del", "remove it."),
    ast.Try: ("try", "test the operands first, with if."),
    ast.AnnAssign: ("an annotation on this target", "annotate only variables."),
    ast.Call: ("** in a call", "write each argument out."),
    ast.JoinedStr: ("an f-string outside print", "pass it directly to print."),
    ast.Match: ("match", "use if and elif."),
}


def unsupported(node: ast.AST) -> CompileError:
    default = type(node).__name__.lower(), "do this in Python, outside the kernel."
    what, fix = _INSTEAD.get(type(node), default)
    return CompileError(Code.UNSUPPORTED_SYNTAX, f"{what} is not supported in a kernel", fix)


class Expressions(Variables):
    @abstractmethod
    def block(self, statements: Sequence[ast.stmt]) -> None: ...

    @contextmanager
    def at(self, node: ast.expr | ast.stmt | ast.arg) -> Iterator[None]:
        """Attribute operations and errors to `node`. Those of the library go to its caller."""
        outer = self.location
        self.location = place = None if self.source.is_library else self.source.locate(node)
        try:
            yield
        except Error as error:
            error.at(place)
            raise
        finally:
            self.location = outer

    def evaluate(self, node: ast.expr) -> Term:
        if isinstance(node, ast.Constant):
            return from_python(node.value)
        with self.at(node):
            return self._evaluate(node)

    def _evaluate(self, node: ast.expr) -> Term:
        match node:
            case ast.Name(name) if name in self.source.local_names or "$" in name:
                return self.read(name)
            case ast.Name(name):
                return from_python(self.unit.captures.name(self.source, name))
            case ast.Attribute() | ast.Subscript():
                return views.settled(self, self._locate(node))
            case ast.Tuple(items):
                return Tuple(tuple(self.spread(items)))
            case ast.BinOp():
                return self._binary(node)
            case ast.UnaryOp(ast.Not(), operand):
                return operators.unary(self, ast.Not, self.condition(operand))
            case ast.UnaryOp(op, operand):
                return operators.unary(self, type(op), self.evaluate(operand))
            case ast.BoolOp():
                return self._short_circuit(node, self.evaluate)
            case ast.Compare(left, kinds, operands):
                return self._chain(self.evaluate(left), kinds, operands)
            case ast.IfExp(test, then, otherwise):
                arms = partial(self.evaluate, then), partial(self.evaluate, otherwise)
                return self._either(self.condition(test), *arms)
            case ast.Call(callee, args, keywords) if all(keyword.arg for keyword in keywords):
                return self._call(callee, args, keywords)
            case ast.NamedExpr(target, value):
                self.assign(target.id, self.evaluate(value))
                return self.read(target.id)
        raise unsupported(node)

    def _locate(self, node: ast.expr) -> Term:
        """Like `evaluate`, but an element of an array is not read yet."""
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return self.evaluate(node)
        with self.at(node):
            return self.part(self._locate(node.value), self.key(node))

    def key(self, node: ast.Attribute | ast.Subscript) -> Term | str:
        """An attribute's name, or what stands in brackets."""

        def index(part: ast.expr) -> Term:
            if not isinstance(part, ast.Slice):
                return self.evaluate(part)
            bounds = part.lower, part.upper, part.step
            return Slice(tuple(self.evaluate(bound) if bound else NONE for bound in bounds))

        if isinstance(node, ast.Attribute):
            return node.attr
        if isinstance(node.slice, ast.Tuple):
            return Tuple(tuple(self.spread(node.slice.elts, index)))
        return index(node.slice)

    def part(self, holder: Term, key: Term | str) -> Term:
        if isinstance(holder, View) and not holder.rank and not views.has_part(holder, key):
            holder = views.settled(self, holder)
        if not isinstance(key, str):
            if any(isinstance(item, Slice) for item in views.keys_of(key)):
                methods.refuse(self, holder, "__getitem__")
            own = methods.call(self, holder, "__getitem__", [key])
            return own or indexing.subscript(self, holder, key)
        if isinstance(holder, View) and not holder.rank and (found := views.field(holder, key)):
            return found
        if methods.is_property(self, holder, key) and (own := methods.call(self, holder, key)):
            return own
        methods.refuse(self, holder, key)
        return indexing.attribute(self, holder, key)

    def _call(
        self, callee: ast.expr, args: Sequence[ast.expr], keywords: Sequence[ast.keyword]
    ) -> Term:
        method, built_in = None, None
        if isinstance(callee, ast.Attribute):
            target, name = self.evaluate(callee.value), callee.attr
            if methods.defined(self, target, name) and not methods.is_property(self, target, name):
                method = name
            elif not (built_in := calls.built_in_method(target, name)):
                with self.at(callee):
                    target = views.settled(self, self.part(target, name))
        else:
            target = self.evaluate(callee)
        function = target.object if isinstance(target, Static) else None
        reduces = any(function is each for each in reductions.FUNCTIONS) and len(args) > 0
        is_lazy = reduces and isinstance(args[0], reductions.Generator)
        terms = self.spread(args[is_lazy:], self._printed if function is print else self.evaluate)
        named = {str(keyword.arg): self.evaluate(keyword.value) for keyword in keywords}
        if is_lazy:
            return self._reduce(function, args[0], NONE, terms, named)
        if reduces and terms and reductions.needs_loop(function, terms):
            return self._reduce(function, args[0], terms[0], terms[1:], named)
        if built_in:
            return calls.lower(self, name, built_in, [target, *terms], named)
        own = methods.call(self, target, method, terms, named) if method else None
        return own or calls.call(self, target, terms, named)

    def _reduce(
        self,
        function: object,
        node: ast.expr,
        source: Term,
        others: Sequence[Term],
        keywords: dict[str, Term],
    ) -> Term:
        tag, known = f"${node.lineno}_{node.col_offset}", self.inference.generators
        if (node, function) not in known:
            known[node, function] = reductions.rewritten(function, node, tag)
        loops: reductions.Rewritten = known[node, function]
        self.scope.put(loops.source, source)
        self.scope.put(loops.total, reductions.start(self, function, others, keywords))
        self.block(loops.statements)
        total = self.read(loops.total)
        self.scope.drop(tag)
        return Literal(0) if total is NOTHING else total

    def operate(
        self, kind: type[ast.operator], left: Term, right: Term, nodes: Sequence[ast.AST]
    ) -> Term:
        sides = left, right
        if kind is ast.MatMult and any(isinstance(side, Vector) for side in sides):
            if not any(isinstance(side, Tuple) and side.named for side in sides):
                return linear.matmul(self, left, right)
        return operators.binary(self, kind, left, right, nodes)

    def condition(self, node: ast.expr) -> Literal | Scalar:
        """The truth of an expression, for which the sides of `and` and `or` need no one type."""
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                return truth(self, self._short_circuit(node, self.condition))
            return truth(self, self.evaluate(node))

    def _either(
        self, test: Literal | Scalar, then: Callable[[], Term], otherwise: Callable[[], Term]
    ) -> Term:
        if isinstance(test, Literal):
            return then() if test.value else otherwise()
        return self.choose(test.value, then, otherwise)

    def _short_circuit(self, node: ast.BoolOp, evaluate: Callable[[ast.expr], Term]) -> Term:
        result = evaluate(node.values[0])
        for operand in node.values[1:]:
            arms = [partial(evaluate, operand), partial(_identity, result)]
            then, otherwise = arms if isinstance(node.op, ast.And) else arms[::-1]
            result = self._either(truth(self, result), then, otherwise)
        return result

    def _chain(self, left: Term, kinds: Sequence[ast.cmpop], operands: Sequence[ast.expr]) -> Term:
        right = self.evaluate(operands[0])
        holds = compare(self, type(kinds[0]), left, right)
        if len(kinds) == 1:
            return holds
        rest = partial(self._chain, right, kinds[1:], operands[1:])
        # A NamedTuple's own comparison may give something else than a bool.
        otherwise = Literal(False) if describe(holds) == "bool" else holds
        return self._either(truth(self, holds), rest, partial(_identity, otherwise))

    def _binary(self, node: ast.BinOp) -> Term:
        # A long sum leans to the left; following it with a loop spares Python's stack.
        spine = [node]
        while isinstance(spine[-1].left, ast.BinOp):
            spine.append(spine[-1].left)
        result = self.evaluate(spine[-1].left)
        for step in reversed(spine):
            right = self.evaluate(step.right)
            with self.at(step):
                result = self.operate(type(step.op), result, right, (step.left, step.right))
        return result

    def spread(
        self, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], Term] | None = None
    ) -> list[Term]:
        terms: list[Term] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                terms += self.items(self.evaluate(node.value))
            else:
                terms.append((evaluate or self.evaluate)(node))
        return terms

    def items(self, term: Term) -> tuple[Term, ...]:
        if not isinstance(term, Tuple):
            message = f"cannot unpack {describe(term)}"
            fix = "unpack only tuples and vectors."
            if isinstance(term, Array | View):
                fix = "read a short row as a vector first, as in vy.vec3(row)."
            raise CompileError(Code.WRONG_TYPE, message, fix)
        return term.items

    def _printed(self, node: ast.expr) -> Term:
        if isinstance(node, ast.JoinedStr):
            return Static(Formatted(map(self._formatted, node.values)))
        return self.evaluate(node)

    def _formatted(self, node: ast.expr) -> tuple[Term, str]:
        if not isinstance(node, ast.FormattedValue):
            return self.evaluate(node), ""
        pieces = node.format_spec.values if isinstance(node.format_spec, ast.JoinedStr) else []
        texts = [str(piece.value) for piece in pieces if isinstance(piece, ast.Constant)]
        if len(texts) < len(pieces):
            message = "a format must be plain text"
            raise CompileError(Code.NOT_CONSTANT, message, "write it out, as in {x:.3f}.")
        return self.evaluate(node.value), "".join(texts)


def _identity(term: Term) -> Term:
    return term
