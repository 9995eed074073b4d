"""Seeded random NumPy programs, whose oracle is NumPy running the same function.

They have overlapping views, updates in place, loops and branches on sizes and on data, variables
that come to alias each other, empty arrays, arrays with no axes, and mixed dtypes. Every float is a
small multiple of a power of two, so no order of summation can round, and results must be equal.

A statement is kept only if NumPy runs it on the first call's arguments. Later calls have other
sizes, so they may well raise an error, and then the traced program must raise one of the same kind.
"""

import contextlib
import copy
import linecache
import random
import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy_programs.compare import assert_same
from numpy_programs.staged import Staged

import vyre as vy
from vyre.array import interpret

DTYPES = "bool", "int8", "uint8", "int32", "int64", "float32", "float64", "complex128"
_ERRORS = IndexError, ValueError, ZeroDivisionError, OverflowError, UnboundLocalError
_PARAMETERS = "a", "b", "c", "d", "n", "s"


class Case(NamedTuple):
    source: str
    function: Any
    calls: list


def compiled(lines, results, name="<generated>", parameters=_PARAMETERS):
    header = f"def generated({', '.join(parameters)}):"
    source = "\n".join([header, *("    " + line for line in lines), f"    return {results}\n"])
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"np": np, "__name__": "generated"}
    exec(compile(source, name, "exec"), scope)
    return source, scope["generated"]


def _numpy(function, args):
    """NumPy's result. Whatever it would only warn about is an error here."""
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        return function(*args)


def _is_tame(item):
    """Whether a value is so small and so round that what is made of it is still exact."""
    x = np.asarray(item)
    if x.size > 200 or x.ndim > 4 or x.dtype.kind not in "biufc" or x.dtype == np.float16:
        return False
    parts = np.stack([x.real, x.imag]).astype(float)
    return bool(np.all(np.abs(parts) < 300) and np.all(parts * 4 == np.rint(parts * 4)))


class _Writer:
    def __init__(self, rng, args, dtypes):
        self.rng, self.args, self.dtypes = rng, args, dtypes
        self.lines, self.count = [], 0
        self.known = dict(zip(_PARAMETERS, args, strict=True))
        self.indices = []

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def name(self, *kinds):
        names = [name for name, x in self.known.items() if isinstance(x, kinds)]
        return self.rng.choice(names or ["a"])

    def integer(self):
        return self.pick(
            *map(str, (0, 1, 1, 2, -1, -2)),
            "n",
            *self.indices * 4,
            *(f"{i} {self.pick('+', '-')} 1" for i in self.indices),
            lambda: self.name(int),
            lambda: f"len({self.name(np.ndarray)}) - {self.pick(1, 1, 2)}",
            lambda: f"int({self.view()}.sum().real) % 2",
        )

    def span(self):
        start, stop = (self.pick("", "", self.integer) for _ in range(2))
        return f"{start}:{stop}" + self.pick("", "", "", ":2", ":-1", ":-2")

    def subscript(self, name, *more):
        rank = np.ndim(self.known[name])
        options = self.span, self.span, self.integer, ":", *more
        entries = [self.pick(*options) for _ in range(self.rng.randint(min(rank, 1), rank))]
        if not entries or self.rng.random() < 0.2:
            entries.insert(self.rng.randint(0, len(entries)), self.pick("...", "None"))
        return f"{name}[{', '.join(entries)}]"

    def view(self):
        name = self.name(np.ndarray)
        part = self.pick(name, name, lambda: self.subscript(name))
        tails = ".T", ".reshape(-1)", ".ravel()", ".real", "[..., None]", ".swapaxes(0, -1)"
        return part + (self.pick(*tails) if self.rng.random() < 0.25 else "")

    def places(self):
        return self.pick(
            "[0, -1, 0]",
            "[[1], [0]]",
            lambda: f"np.arange({self.integer()})",
            lambda: f"({self.view()}.real > 0).astype(np.int32)",
        )

    def selection(self):
        name = self.name(np.ndarray)
        return self.pick(
            lambda: self.subscript(name, self.places, self.places),
            lambda: f"{name}[{name}.real > {self.number()}]",
            lambda: f"{name}[{self.view()}.real > 0]",
        )

    def number(self):
        return self.pick(
            *("1", "2", "0.5", "-1.5", "True", "s", self.integer),
            lambda: self.name(int, float, np.generic),
            lambda: f"{self.view()}.{self.pick('sum', 'max', 'min')}()",
            lambda: f"{self.name(np.ndarray)}.flat[{self.integer()}]",
        )

    def expression(self, depth=2):
        if depth == 0:
            return self.pick(self.view, self.view, self.view, self.number, self.selection)

        def inner():
            return self.expression(self.rng.randrange(depth))

        def axis():
            return self.pick("0", "-1", "None")

        def twice(template):
            return template.format(self.view())

        operators = "+", "+", "-", "*", "//", "%", "<", ">=", "==", "&", "^", "@"
        return self.pick(
            *[lambda: f"({inner()} {self.pick(*operators)} {inner()})"] * 8,
            lambda: f"np.{self.pick('maximum', 'minimum', 'add.outer')}({inner()}, {inner()})",
            lambda: f"np.{self.pick('negative', 'floor', 'sign', 'conj', 'copy')}({inner()})",
            lambda: f"np.where({self.mask()}, {inner()}, {inner()})",
            lambda: f"np.{self.pick('sum', 'max', 'any', 'argmin')}({inner()}, axis={axis()})",
            lambda: f"np.{self.pick('cumsum', 'sort', 'flip')}({inner()}, axis={axis()})",
            lambda: f"np.roll({inner()}, {self.integer()}, {axis()})",
            lambda: f"np.concatenate([{inner()}, {inner()}], {axis()})",
            lambda: f"np.asarray({inner()}).astype(np.{self.pick(*self.dtypes)})",
            lambda: f"np.{self.pick('zeros', 'ones')}_like({inner()})",
            lambda: twice("({0}[1:] - {0}[:-1])"),
            lambda: twice("({0}[{0}.real > 0] * 2).sum()"),
        )

    def mask(self):
        return f"{self.view()}.real {self.pick('>', '<=', '!=')} {self.pick('0', '1', 's')}"

    def valid(self, write):
        """Code that NumPy can run by itself, since even a path that is never taken is traced."""
        while True:
            scope = {"np": np, **copy.deepcopy(self.known), **dict.fromkeys(self.indices, 1)}
            with contextlib.suppress(Exception):
                _numpy(exec, [code := write(), scope])
                return code

    def test(self):
        return self.valid(self.any_test)

    def any_test(self):
        return self.pick(
            *[lambda: f"{self.integer()} {self.pick('<', '>=', '==')} {self.integer()}"] * 2,
            *[lambda: f"{self.view()}.sum().real {self.pick('>', '<')} {self.pick(0, 2, 's')}"] * 3,
            lambda: f"({self.test()} {self.pick('and', 'or')} not {self.test()})",
        )

    def update(self):
        name, operator = self.name(np.ndarray), self.pick("=", "=", "+=", "-=", "*=")
        target = self.pick(*[lambda: self.subscript(name)] * 3, self.selection)
        mask = f"{name}[{name}.real > 0]"
        return self.pick(
            *[lambda: f"{target} {operator} {self.pick(self.number, self.expression)}"] * 4,
            lambda: f"{name}[1:] {operator} {name}[:-1]",
            lambda: f"{name}[...] {operator} {name}{self.pick('.T', '[::-1]', '[0]')}",
            lambda: f"{mask} {operator} 1 - {mask}",
            lambda: f"{name} {self.pick('+=', '-=')} {self.pick(self.number, self.expression)}",
            lambda: f"np.add({self.view()}, {self.number()}, out={self.view()})",
            lambda: f"np.add.at({name}, {self.places()}, {self.number()})",
        )

    def rebinding(self):
        """Each keeps its variable's type, as a variable that a loop or a branch assigns must."""
        x = self.name(np.ndarray)
        kind = np.result_type(self.known[x]), np.ndim(self.known[x])
        arrays = {k: v for k, v in self.known.items() if isinstance(v, np.ndarray)}
        y = self.rng.choice([k for k, v in arrays.items() if (v.dtype, v.ndim) == kind])
        options = [f"{x}, {y} = {y}, {x}"] * 2 + [f"{x} = {y}", f"{x} = {x}.copy()"]
        options += [f"{x} = np.concatenate([{x}, {y}[:1]])", f"{x} = {x}[1:].copy()"]
        options += [f"{x} = {x}[{x}.real > -2]"] * (kind[1] == 1)
        options += [f"{x} = np.array({x} - {self.number()}, {x}.dtype)"] * 2
        return self.pick(*options, f"{self.name(int)} += {self.integer()}")

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            lines += self.statement(depth, in_loop)
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop=False):
        kind = self.pick(*["update"] * 4, "rebinding", *["if", "for", "while"] * (depth > 0))
        if in_loop and self.rng.random() < 0.15:
            return [f"if {self.test()}:", "    " + self.pick("break", "continue")]
        if kind == "if":
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            return lines + ["else:", *self.block(depth - 1, in_loop)] * self.pick(0, 1)
        if kind in ("update", "rebinding"):
            return [self.valid(getattr(self, kind))]
        self.count += 1
        index, length = f"i{self.count}", self.valid(lambda: self.pick("n", "len(a)", "len(d)"))
        if kind == "for":
            bounds = self.pick(length, f"1, {length}", f"{length} - 1, -1, -1", f"0, {length}, 2")
            header = [f"for {index} in range({bounds}):"]
        else:
            header = [f"{index} = -1", f"while {index} < 1 and {self.test()}:", f"    {index} += 1"]
        self.indices.append(index)
        body = self.block(depth - 1, True)
        self.indices.pop()
        return header + body

    def add(self):
        """Try statements until NumPy can run one, and it leaves every value tame."""
        role = self.pick("view", "value", "value", "update", "update", "nest", "nest", "nest")
        for _ in range(40):
            self.count += 1
            names, new = list(self.known), f"v{self.count}"
            if role in ("view", "value"):
                made = self.view() if role == "view" else self.expression()
                lines, names = [f"{new} = {made}"], [*names, new]
            else:
                lines = self.statement(0 if role == "update" else 2)
            if role == "nest" and len(lines) == 1:
                continue
            try:
                with warnings.catch_warnings(action="error"):
                    function = compiled(self.lines + lines, ", ".join(names))[1]
                values = _numpy(function, copy.deepcopy(self.args))
            except Exception:
                continue
            if all(map(_is_tame, values)):
                self.lines += lines
                self.known = dict(zip(names, values, strict=True))
                return


def _arguments(rng, kinds, lengths):
    numbers = np.random.default_rng(rng.getrandbits(32))

    def array(dtype, axes):
        shape = [lengths[axis] for axis in axes]
        data = numbers.integers(0 if dtype == "uint8" else -3, 4, shape)
        if dtype == "complex128":
            return np.array(data + 1j * numbers.integers(-2, 3, shape))
        return np.array(data > 0 if dtype == "bool" else data, dtype)

    return (*(array(*kind) for kind in kinds), rng.randint(0, 3), rng.choice([0.5, -1.0, 2.0]))


def generate(seed, statements=6, dtypes=DTYPES):
    rng = random.Random(seed)
    shapes = [rng.choice([(0,), (0, 1), (0, 0)]), rng.choice([(), (1,), (0,), (1, 0), (0, 1, 0)])]
    kinds = [(rng.choice(dtypes), shape) for shape in (*shapes, rng.choice(shapes))]
    kinds.insert(1, kinds[0])
    sizes = [[rng.randint(2, 4) for _ in "mn"] for _ in range(2)]
    sizes.append([rng.randint(0, 2) for _ in "mn"])
    calls = [_arguments(rng, kinds, lengths) for lengths in sizes]
    writer = _Writer(rng, calls[0], dtypes)
    for _ in range(statements):
        writer.add()
    return Case(*compiled(writer.lines, ", ".join(writer.known), f"<program {seed}>"), calls)


def check(seed, run=interpret, speculates=True, generate=generate, **options):
    """Compare a program's calls with NumPy's, and say how many gave a result to compare.

    The tracer may refuse a write to memory whose sharing it cannot follow, and an empty mask for
    an axis that is not empty, which NumPy lets pass.
    """
    case, compared = generate(seed, **options), 0
    staged = Staged(case.function, run, speculates)
    for args in case.calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        try:
            expected = _numpy(case.function, theirs)
        except _ERRORS as error:
            expected = error
        except (ArithmeticError, Warning, TypeError):
            continue
        is_error = isinstance(expected, Exception)
        if not all(map(_is_tame, theirs if is_error else expected)):
            continue
        note = f"\nSeed {seed}, with {args}:\n{case.source}"
        try:
            found = staged(*ours)
        except ZeroDivisionError as error:  # Of constants, it is Python's own, while tracing.
            assert is_error, f"{error}{note}"
            continue
        except vy.Error as error:
            if "may or may not share" in error.message or "mask of length 0" in error.message:
                continue
            assert is_error and isinstance(error, _ERRORS), f"{error}{note}"
            assert_same(ours, theirs, f"the arguments after a fault{note}", exact=True)
            continue
        assert not is_error, f"NumPy raises {expected!r}{note}"
        assert_same((found, ours), (expected, theirs), f"{note}the outcome", exact=True)
        compared += 1
    return compared
