"""A decorated Python function: its text, syntax tree, annotations and source locations."""

from __future__ import annotations

import ast
import inspect
import linecache
import re
import sys
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, update_wrapper
from types import FunctionType
from typing import Any, ClassVar

from vyre.errors import Code, CompileError, Location, brief, nearest
from vyre.forks import new_lock
from vyre.frontend import edits
from vyre.ir.limits import too_deep

_parsing = new_lock()  # Two threads in `catch_warnings` would leave every warning ignored.


@lru_cache(maxsize=16)
def _definitions(text: str) -> dict[tuple[int, str], ast.FunctionDef]:
    """The functions of a file, by first line (a decorator's, if it has one) and name."""
    with _parsing, warnings.catch_warnings(action="ignore"):  # Python has given them already.
        pending: list[ast.AST] = [ast.parse(text)]
    found = {}
    for node in pending:
        if isinstance(node, ast.FunctionDef):
            found[min([node.lineno, *(d.lineno for d in node.decorator_list)]), node.name] = node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            pending += getattr(node, field, ())
    return found


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """As `ast.walk` gives them, but for a generator's variables, which are not the function's."""
    for root in roots:
        pending = [root]
        for node in pending:
            is_clause = isinstance(node, ast.comprehension)
            pending += list(ast.iter_child_nodes(node))[is_clause:]
            yield node


def assigned_in_part(roots: Iterable[ast.AST]) -> list[str]:
    """The names such as `v` in `v[0] = 1` and in `v.x += 1`."""
    found = {}
    for node in own_nodes(roots):
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            while isinstance(node, ast.Subscript | ast.Attribute):
                node = node.value
            if isinstance(node, ast.Name):
                found[node.id] = True
    return list(found)


def is_read_after(function: ast.AST, use: ast.Name) -> bool:
    """Whether a variable may be read once the statement that has this use of it has run."""
    around = [
        node for node in ast.walk(function) if isinstance(node, ast.stmt) and use in ast.walk(node)
    ]
    reads = [
        _start(node)
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and node.id == use.id and node is not use
        if isinstance(node.ctx, ast.Load)
    ]
    reads += (
        _start(node)
        for node in ast.walk(function)
        if isinstance(node, ast.AugAssign) and _binds(node.target, use.id)
    )
    spans = [(_end(around[-1]), _end(around[0]))]
    for loop in around:
        if isinstance(loop, ast.For) and _binds(loop.target, use.id):
            continue
        if isinstance(loop, ast.For | ast.While):  # Its next turn, until the variable is replaced.
            assignments = (node for node in loop.body if isinstance(node, ast.Assign))
            fresh = (a for a in assignments if any(_binds(target, use.id) for target in a.targets))
            spans.append((_start(loop), _end(next(fresh, loop))))
    return any(start <= read <= end for read in reads for start, end in spans)


def _binds(target: ast.expr, name: str) -> bool:
    if isinstance(target, ast.Tuple):
        return any(_binds(part, name) for part in target.elts)
    return isinstance(target, ast.Name) and target.id == name


def _start(node: ast.stmt | ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


# By the id of a code object, the lines that it is known to have been compiled from.
_confirmed: dict[int, list[str]] = {}


class Source:
    """The text is taken at decoration, so that editing the file later cannot change a kernel.

    A factory may decorate long after the import, so the text is also compared with the loaded code.
    """

    def __init__(
        self, function: object, caller_locals: Mapping[str, Any], runs: bool = False
    ) -> None:
        """A function that Python `runs`, as it does a program's, may be a lambda."""
        if not isinstance(function, FunctionType) or (function.__name__ == "<lambda>" and not runs):
            raise CompileError(
                Code.NO_SOURCE,
                f"{brief(function)} is not a function made with def",
                "put the decorator directly above a def.",
            )
        self.function = function
        self.name = function.__name__
        self.file = function.__code__.co_filename
        self.is_library = str(function.__module__).startswith("vyre.frontend.mathlib")
        self.lines, self.may_be_edited = _confirmed.get(id(function.__code__), []), False
        if not self.lines:
            linecache.checkcache(self.file)
            self.lines = linecache.getlines(self.file, function.__globals__)
            self.may_be_edited = edits.may_be_edited(function)
        # A postponed annotation may name a local of the enclosing function that no cell holds.
        written = " ".join([a for a in function.__annotations__.values() if isinstance(a, str)])
        self.annotation_scope = {
            name: value for name, value in caller_locals.items() if written and name in written
        }

    def recall(self, earlier: Source) -> None:
        """Take the text that the file had for `earlier`, if this function was compiled from it."""
        if earlier.file == self.file and earlier.lines != self.lines:
            with _parsing, warnings.catch_warnings(action="ignore"):
                if edits.compiles_to("".join(earlier.lines), self.function.__code__):
                    self.lines = earlier.lines

    def importable_name(self, decorated: object) -> str | None:
        """The name by which another process can find what the decorator made, if there is one."""
        module = self.function.__module__
        found = getattr(sys.modules.get(module), self.function.__qualname__, None)
        return self.function.__qualname__ if found is decorated and module != "__main__" else None

    def __getstate__(self) -> dict[str, Any]:
        """A pickled function keeps only the globals that its body uses, not its annotations."""
        written = [a for a in self.function.__annotations__.values() if isinstance(a, str)]
        names = sorted(
            set(re.findall(r"\w+", " ".join(written))) & self.function.__globals__.keys()
        )
        scope = {name: self.function.__globals__[name] for name in names} | self.annotation_scope
        kept = "function", "name", "file", "is_library", "lines", "may_be_edited"
        return {name: getattr(self, name) for name in kept} | {"annotation_scope": scope}

    @cached_property
    def tree(self) -> ast.FunctionDef:
        code = self.function.__code__
        place = Location(self.file, code.co_firstlineno)
        text = "".join(self.lines)
        try:
            if self.may_be_edited:
                self._confirm(text)
            return _definitions(text)[code.co_firstlineno, code.co_name]
        except (RecursionError, MemoryError):
            raise too_deep().at(place) from None
        except (SyntaxError, KeyError):
            raise CompileError(
                Code.NO_SOURCE,
                f"cannot read the source of {self.name} as a plain def",
                "define it in a file or a notebook, or pass its text to vy.from_source.",
                place,
            ) from None

    def _confirm(self, text: str) -> None:
        code = self.function.__code__
        with _parsing, warnings.catch_warnings(action="ignore"):
            is_loaded = edits.compiles_to(text, code)
        if not is_loaded:
            message = f"the file of {self.name} has been edited since Python loaded it"
            fix = "reload its module, or restart Python."
            raise CompileError(
                Code.NO_SOURCE, message, fix, Location(self.file, code.co_firstlineno)
            )
        if _confirmed.setdefault(id(code), self.lines) is self.lines:
            weakref.finalize(code, _confirmed.pop, id(code), None).atexit = False

    @cached_property
    def local_names(self) -> frozenset[str]:
        code = self.function.__code__
        return frozenset(code.co_varnames + code.co_cellvars)

    @cached_property
    def reassigned(self) -> frozenset[str]:
        """The variables that are given a value in more than one place.

        The call is one such place, and all the `for` statements together are one.
        """
        counts: Counter[str] = Counter(list(self.signature.parameters))
        looped: set[str] = set()
        for node in own_nodes([self.tree]):
            match node:
                case ast.Name(name, ast.Store()):
                    counts[name] += 1
                case ast.AnnAssign(ast.Name(name), value=None):
                    counts[name] -= 1
                case ast.For(target):
                    names = [each.id for each in ast.walk(target) if isinstance(each, ast.Name)]
                    counts.subtract(looped.intersection(names))
                    looped.update(names)
        return frozenset(name for name, count in counts.items() if count > 1)

    @cached_property
    def assigned_in_part(self) -> frozenset[str]:
        return frozenset(assigned_in_part([self.tree]))

    @cached_property
    def signature(self) -> inspect.Signature:
        is_starred = self.function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        if is_starred and (star := self.tree.args.vararg or self.tree.args.kwarg):
            raise CompileError(
                Code.UNSUPPORTED_SYNTAX,
                "*args and **kwargs are not supported",
                "list the parameters, or pass a tuple to a helper.",
                self.locate(star),
            )
        return inspect.signature(self.function, follow_wrapped=False)

    def parameter(self, name: str) -> ast.arg:
        arguments = self.tree.args
        nodes = arguments.posonlyargs + arguments.args + arguments.kwonlyargs
        return next(node for node in nodes if node.arg == name)

    def annotation(self, name: str) -> object:
        """The annotation of a parameter or of "return", or None."""
        written = self.function.__annotations__.get(name)
        if not isinstance(written, str):
            return written
        try:
            return eval(written, self.function.__globals__, self.annotation_scope)
        except Exception as error:
            known = [*self.function.__globals__, *self.annotation_scope]
            known = dir(error.obj) if isinstance(error, AttributeError) else known
            fix = nearest(
                getattr(error, "name", None) or "", known, "import the names that it uses."
            )
            place = self.locate(self.tree if name == "return" else self.parameter(name))
            message = f"cannot evaluate the annotation {written}: {error}"
            raise CompileError(Code.BAD_ANNOTATION, message, fix, place) from None

    def locate(self, node: ast.expr | ast.stmt | ast.arg) -> Location:
        text = self.lines[node.lineno - 1]
        start, end = node.col_offset, node.end_col_offset
        if not text.isascii():  # The syntax tree counts UTF-8 bytes.
            raw = text.encode()
            start, end = (len(raw[:n].decode(errors="ignore")) for n in (start, end))
        if node.end_lineno != node.lineno or end is None:
            end = len(text.rstrip())
        return Location(self.file, node.lineno, start, end, text)


def outside_kernel(name: str) -> CompileError:
    return CompileError(
        Code.BAD_CALL,
        f"{name} can be called only inside a kernel or a helper",
        "call it from a @vy.kernel, and launch that with kernel[grid](...).",
    )


class Helper:
    """A function that kernels may call. It is compiled for the types of each call."""

    # What runs one for Python. It needs a device, so api/helper_calls.py supplies it.
    _run: ClassVar[Callable[..., Any]]

    def __init__(self, source: Source) -> None:
        update_wrapper(self, source.function)
        self._source = source
        self._kernels: dict[object, Any] = {}

    def __repr__(self) -> str:
        return f"<vyre helper {self._source.name}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self._source.importable_name(self) or (Helper, (self._source,))

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return Helper._run(self, args, keywords)


def func(function: Callable[..., Any]) -> Helper:
    """Declare a helper that kernels and other helpers can call, and that Python can test.

    A plain function can be a helper too. With this decorator its source is read at once, and a call
    from Python runs it on the current device and gives the bits that a kernel gets. A Python number
    then arrives as it does in an `int` or `float` parameter, and a NumPy scalar keeps its type. An
    annotation such as `f32` converts its argument.
    """
    return Helper(Source(function, sys._getframe(1).f_locals))
