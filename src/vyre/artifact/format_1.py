"""Open a file of format 1, which holds a list of steps, by replaying those to the tracer.

Its sizes and scalars are terms in Python's own arithmetic, which has no 64-bit limit. So Python
still computes and checks them for each call, and the traced program takes them as arguments.
"""

from __future__ import annotations

import hashlib
import math
import numbers
import operator
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from vyre.analysis.single_axes import axes_read
from vyre.api.staged import Checked, Staged
from vyre.array import primitives as p
from vyre.array import views
from vyre.array.nodes import Value
from vyre.array.sizes import Symbol, product, size
from vyre.artifact import parameters as forms
from vyre.artifact.artifact import Artifact, Example, enter
from vyre.artifact.constants import cell_guards
from vyre.artifact.encoding import MAX_RANK, Reader, Tables
from vyre.artifact.format_2 import checked_kernel
from vyre.artifact.lowering import Options
from vyre.artifact.optimising import Optimiser
from vyre.artifact.parameters import Parameter
from vyre.artifact.records import Record, each, entry, need, typed
from vyre.dispatch import Arguments
from vyre.errors import ArgumentError, Code, LimitError, Location
from vyre.float_mode import in_default_mode
from vyre.frontend.annotations import is_int_or_float, scalar_type
from vyre.ir import ops
from vyre.ir.builder import Builder
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.nodes import Kernel
from vyre.ir.rewriter import Rewriter
from vyre.ir.types import I64, SCALAR_TYPES, ArrayType, ScalarType
from vyre.lower.budget import Budget
from vyre.lower.target import Layout, Target
from vyre.runtime import registry
from vyre.runtime.lru import Lru
from vyre.trace import steps
from vyre.trace.conversions import filled, size_of
from vyre.trace.current import current
from vyre.trace.recording import Kind
from vyre.trace.traces import Trace
from vyre.trace.tracing import trace
from vyre.trace.values import Array, integer, new_array

_MAX_BITS = 4096
_MAX_STEPS, _MAX_NESTING = 20_000, 8
_TOTALS = {"sum": "add", "min": "min", "max": "max"}


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int):
        if exponent < 0 or (abs(base).bit_length() - 1) * exponent > _MAX_BITS:
            raise OverflowError("the power of an integer is negative or too large")
    elif base < 0 and exponent % 1:
        raise OverflowError("the power is not a real number")
    return base**exponent


def _rank(nan: int, value: Any) -> tuple[Any, ...]:
    """As in a kernel, NaN propagates and -0 is below +0."""
    return nan * (value != value), value, math.copysign(1, value) if value == 0 else 0


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    **{
        n: getattr(operator, n)
        for n in "add sub mul truediv floordiv mod lt le gt ge eq ne".split()
    },
    "pow": _power,
    "min": partial(min, key=partial(_rank, -1)),
    "max": partial(max, key=partial(_rank, 1)),
    "broadcast": lambda a, b: b if a == 1 else a,
}


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        return value
    if re.fullmatch("float [0-9a-f]{16}", text := typed(value, str, "a number")):
        return struct.unpack(">d", bytes.fromhex(text[6:]))[0]
    need(re.fullmatch("int -?[0-9a-f]{1,2048}", text), f"{text[:40]!r} is not a number")
    return int(text[4:], 16)


def _describe(value: Any) -> str:
    """A constant argument, in the words of format 1."""
    if isinstance(value, tuple):
        return f"({', '.join(map(_describe, value))})"
    if not is_int_or_float(value) and (type := scalar_type(value)):
        return type.name
    name = getattr(value, "__qualname__", None) or repr(value)
    if not (
        isinstance(function := getattr(value, "__wrapped__", value), FunctionType) and "<" in name
    ):
        return name
    code, cells = function.__code__, (guard.value for guard in cell_guards(function))
    held = (*code.co_consts, *code.co_names, *(function.__defaults__ or ()), *cells)
    parts = [
        x if isinstance(x, numbers.Number | str) else getattr(x, "__name__", None) for x in held
    ]
    return f"{name} ({hashlib.sha256(code.co_code + repr(parts).encode()).hexdigest()[:8]})"


def _parameter(record: Record) -> Parameter:
    name, kind = record.get("name", str), record.get("kind", str)
    if kind == "constant":
        text = record.get("form", str)
        # It did not say how the constant was annotated. Only a float may be given as an integer.
        return Parameter(
            name, forms.Constant(text, True, float if re.fullmatch(r"-?\d+\.\d+", text) else None)
        )
    if kind == "scalar" and not record.has("type"):
        return Parameter(
            name, forms.Number(record.one_of("form", {"bool": bool, "int": int, "float": float}))
        )
    dtype = record.one_of("type", SCALAR_TYPES).dtype
    if kind == "scalar":
        return Parameter(name, forms.Number(dtype.type))
    need(
        kind == "array" and 0 <= record.get("form", int) <= MAX_RANK,
        "a parameter is of no known kind",
    )
    return Parameter(name, forms.Array(dtype, record.get("form", int)))


class _Tensor(NamedTuple):
    name: str
    element: ScalarType
    shape: tuple[int, ...]
    argument: int | None
    depth: int


class _Step(NamedTuple):
    """`sizes` are the terms of a grid or of a loop's limit. A loop's one array is its flag."""

    kind: str
    place: Location | None
    kernel: Any
    args: Sequence[int | tuple[int, ScalarType]]  # An array, or a term and its type.
    sizes: Sequence[int] = ()
    body: Sequence[_Step] = ()
    allows_empty: bool = True

    @property
    def arrays(self) -> list[int]:
        return [arg for arg in self.args if isinstance(arg, int)]


def _walk(body: Sequence[_Step]) -> Iterator[_Step]:
    for step in body:
        yield step
        yield from _walk(step.body)


def _placed(kernel: Kernel, place: Location | None, is_launch: bool) -> Kernel:
    """A copy for one step, whose line an element-wise kernel takes for its own.

    It reads every axis of its grid, since format 1 let a launch repeat its work along one.
    """
    kernel = Rewriter().run(kernel)
    for op in () if is_launch else kernel.body.walk():
        op.location = op.location or place
    with (b := Builder()).inside(kernel.body):
        for axis in sorted(set(range(kernel.grid_rank)) - axes_read(kernel)):
            b.emit(ops.GLOBAL_ID, attr=axis)
    return kernel


class _Graph:
    """The document. A mistake that this lets through fails in the replay, or in the verifier."""

    def __init__(self, document: Record) -> None:
        self.name = document.get("name", str)
        self.parameters = list(map(_parameter, document.records("parameters")))
        self.terms: list[tuple[Any, ...]] = []
        for term in document.each("terms", list):
            self.terms.append(self.term(term))
        self.tensors = [
            _Tensor(
                *(r.get("name", str), r.one_of("type", SCALAR_TYPES), r.each("shape", int)),
                *(r.get("argument", int) if r.has("argument") else None, r.get("depth", int)),
            )
            for r in document.records("arrays")
        ]
        self.reader = Reader(Tables(list(map(self.kernel, document.records("kernels"))), (), ()))
        self.count = 0
        self.body = self.block(document, 0)
        self.steps = list(_walk(self.body))
        self.result = document.get("result", list)
        self.returned: dict[str, list[int]] = {"array": [], "term": []}
        self.build(self.result, lambda kind, number: self.returned[kind].append(number))

    def term(self, term: list[Any]) -> tuple[Any, ...]:
        match term:
            case ["constant", value]:
                return "constant", _number(value)
            case ["argument", k]:
                is_number = isinstance(entry(self.parameters, k, "a parameter").form, forms.Number)
                need(is_number, "a term takes an array for a number")
            case ["size", k, axis]:
                form = entry(self.parameters, k, "a parameter").form
                entry(range(getattr(form, "rank", 0)), axis, "an axis")
            case _:
                need(len(term) == 3 and term[0] in _OPERATORS, "a term is of no known kind")
                for part in term[1:]:
                    entry(self.terms, part, "an earlier term")
        return tuple(term)

    def kernel(self, record: Record) -> Kernel:
        kernel = checked_kernel(record.get("ir", str))
        located = [op for op in kernel.body.walk() if op.location]
        for op, columns in zip(located, record.each("columns", list), strict=True):
            column, end = each(columns, int, "columns")
            op.location = op.location and op.location._replace(column=column, end=end)
        return kernel

    def block(self, owner: Record, depth: int) -> list[_Step]:
        self.count += len(records := owner.records("body"))
        need(depth <= _MAX_NESTING and self.count <= _MAX_STEPS, "it has too many steps or loops")
        return [self.step(record, depth) for record in records]

    def step(self, record: Record, depth: int) -> _Step:
        kind, place = record.get("kind", str), None
        if record.has("place") and (at := record.record("place")):
            column, end = at.each("columns", int)
            place = Location(at.get("file", str), at.get("line", int), column, end)
        if kind == "loop":
            flag, limit = record.get("flag", int), record.get("max_steps", int)
            return _Step(kind, place, None, [flag], [limit], self.block(record, depth + 1))
        need(kind in ("launch", "map", "reduce"), f"a step has the unknown kind {kind[:40]!r}")
        kernel = self.reader.kernel(record.get("kernel", int))
        kernel, args = _placed(kernel, place, kind == "launch"), record.each("args", int)
        if kind == "reduce":
            (source, total), kind = args, "ordered" if record.get("ordered", bool) else "total"
            start = record.get("start", int), self.tensors[total].element
            return _Step(
                kind,
                place,
                kernel,
                [source, total, start],
                (),
                (),
                record.get("allows_empty", bool),
            )
        pairs = zip(kernel.params, args, strict=True)
        typed_args = [
            arg if isinstance(param.type, ArrayType) else (arg, param.type) for param, arg in pairs
        ]
        return _Step(
            kind, place, kernel, typed_args, record.each("grid", int) if kind == "launch" else ()
        )

    def build(self, result: Any, leaf: Callable[[str, int], Any]) -> Any:
        kind, *parts = result
        if kind in ("array", "term"):
            entry(self.tensors if kind == "array" else self.terms, parts[0], "a result")
            return leaf(kind, parts[0])
        if kind == "dict":
            return {typed(key, str, "a key"): self.build(part, leaf) for key, part in parts}
        items = [self.build(part, leaf) for part in parts]
        return {"tuple": tuple(items), "list": items, "none": None}[kind]

    def evaluate(self, wanted: Sequence[int], args: Sequence[Any]) -> dict[int, Any]:
        """`args` has an array's shape for it."""
        values: dict[int, Any] = {}
        for number in wanted:
            name, *parts = self.terms[number]
            if name not in _OPERATORS:
                value = parts[0] if name == "constant" else args[parts[0]]
                values[number] = value[parts[1]] if name == "size" else value
                continue
            try:
                values[number] = value = _OPERATORS[name](values[parts[0]], values[parts[1]])
                if isinstance(value, int) and value.bit_length() > _MAX_BITS:
                    raise OverflowError("the result is too large")
            except ArithmeticError as error:
                message = f"the program's arithmetic on sizes and scalars failed: {error}"
                fix = "check for an empty array or a zero argument before the call."
                raise ArgumentError(Code.ARGUMENT_RANGE, message, fix) from None
        return values

    def needed_for(self, roots: Sequence[int]) -> list[int]:
        found = set(roots)
        for number, (name, *parts) in reversed(list(enumerate(self.terms))):
            found.update(parts if number in found and name in _OPERATORS else ())
        return sorted(found)

    def check(self, values: dict[int, Any]) -> None:
        """Errors in shapes are raised before any step runs."""
        shapes = [
            _shape([values[n] for n in t.shape], f"the shape of {t.name}") for t in self.tensors
        ]
        for step in self.steps:
            sizes, arrays, place = (
                [values[n] for n in step.sizes],
                [shapes[k] for k in step.arrays],
                step.place,
            )
            if step.kind == "loop" and not (
                isinstance(sizes[0], int) and sizes[0] >= 0 and all(arrays[0])
            ):
                message = "while_loop needs a flag that is not empty, and max_steps of 0 or more"
                raise ArgumentError(Code.ARGUMENT_RANGE, message, "correct them.", place)
            if not (step.allows_empty or all(arrays[0])):
                fix = "test for it before the call, or use vy.ops.reduce with a start value."
                raise ArgumentError(
                    Code.ARGUMENT_RANGE, f"an empty array has no {step.kernel.name}", fix, place
                )
            if step.kind == "launch":
                grid, group = (
                    _shape(sizes, f"the grid of {step.kernel.name}", place),
                    step.kernel.workgroup,
                )
                if group and grid[-1] % group:
                    message = f"the grid's last size, {grid[-1]}, is not a multiple of {group}"
                    fix = f"round it up, as in (n + {group - 1}) // {group} * {group}."
                    raise ArgumentError(Code.BAD_GRID, message, fix, place)
            for shape in arrays[:-1] if step.kind == "map" else ():
                full = arrays[-1] or (1,)
                pairs = zip(shape[::-1], full[::-1], strict=False)
                if len(shape) > len(full) or any(have not in (1, want) for have, want in pairs):
                    message = f"cannot broadcast the shapes {shape} and {arrays[-1]}"
                    fix = "make each pair of sizes equal, or one of them 1."
                    raise ArgumentError(Code.BAD_SHAPE, message, fix, place)


def _shape(sizes: Sequence[Any], what: str, place: Location | None = None) -> tuple[int, ...]:
    shape = tuple(sizes)
    if not all(isinstance(n, int) and n >= 0 for n in shape):
        fix = "pass larger arrays, or keep the size from going below zero with np.maximum(n, 0)."
        raise ArgumentError(Code.BAD_GRID, f"{what} would be {shape}", fix, place)
    if max((*shape, math.prod(shape))) > MAX_ELEMENTS:
        message = f"{what} would be {shape}, which is more than {MAX_ELEMENTS:,} elements"
        raise LimitError(Code.TOO_MANY_ELEMENTS, message, "call it on parts of the data.", place)
    return shape


class _Replay:
    """The graph as a function of its `arrays`, then of the terms in `sizes` and in `scalars`."""

    def __init__(self, graph: _Graph) -> None:
        self.graph, terms = graph, graph.terms
        self.arrays = {t.argument: k for k, t in enumerate(graph.tensors) if t.argument is not None}
        roots = [
            n
            for part in (*graph.tensors, *graph.steps)
            for n in part[2 if type(part) is _Tensor else 4]
        ]
        self.size_terms = graph.needed_for(roots)
        # Sums and products of lengths stay so, which lets steps fuse and indices be proved.
        self.lengths = {n: Symbol() for n in self.size_terms if terms[n][0] == "size"}
        self.polynomials = {n: size(symbol) for n, symbol in self.lengths.items()}
        for n in self.size_terms:
            name, *parts = terms[n]
            if name == "constant" and isinstance(parts[0], int) and abs(parts[0]) <= MAX_ELEMENTS:
                self.polynomials[n] = size(int(parts[0]))
            elif name in ("add", "sub", "mul") and all(k in self.polynomials for k in parts):
                found = _OPERATORS[name](*(self.polynomials[k] for k in parts))
                if len(found.terms) <= 8 and all(
                    len(m) <= 4 and abs(f) <= MAX_ELEMENTS for m, f in found.terms.items()
                ):
                    self.polynomials[n] = found
        limits = [step.sizes[0] for step in graph.steps if step.kind == "loop"]
        self.sizes = sorted((set(roots) - self.polynomials.keys()) | set(limits))
        passed = (arg for step in graph.steps for arg in step.args if isinstance(arg, tuple))
        self.scalars = [arg for arg in dict.fromkeys(passed) if terms[arg[0]][0] != "constant"]
        self.wanted = graph.needed_for(
            [*roots, *(n for n, _ in self.scalars), *graph.returned["term"]]
        )

    def parameters(self) -> list[Parameter]:
        graph = self.graph
        names = (
            graph.parameters[t[1]].name if (t := graph.terms[n])[0] == "argument" else "scalar"
            for n, _ in self.scalars
        )
        return [
            *(graph.parameters[position] for position in self.arrays),
            *(Parameter("size", forms.Number(int)) for _ in self.sizes),
            *(
                Parameter(name, forms.Number(t.dtype.type))
                for name, (_, t) in zip(names, self.scalars, strict=True)
            ),
        ]

    def __call__(self, *args: Any) -> tuple[Any, ...]:
        graph, given = self.graph, iter(args)
        arrays: dict[int, Any] = dict(zip(self.arrays.values(), given, strict=False))
        lengths = {
            s: arrays[self.arrays[graph.terms[n][1]]].lengths[graph.terms[n][2]]
            for n, s in self.lengths.items()
        }
        sizes = {n: size_of(next(given)) for n in self.sizes}
        sizes |= {
            n: each.substitute(lengths) for n, each in self.polynomials.items() if n not in sizes
        }
        scalars = dict(zip(self.scalars, given, strict=True))

        def block(body: Sequence[_Step], used: Sequence[int], depth: int) -> None:
            """The arrays of a loop's body are made anew in each iteration."""
            for k in sorted(set(used) - set(self.arrays.values())):
                if (tensor := graph.tensors[k]).depth == depth:
                    shape = tuple(current().facts.normal(sizes[n]) for n in tensor.shape)
                    current().facts.learn(*shape)
                    arrays[k] = new_array([current().empty(tensor.element, shape)])
            for step in body:
                current().location = step.place
                operands = [
                    arrays[arg] if isinstance(arg, int) else scalar(*arg) for arg in step.args
                ]
                if step.kind == "loop":
                    inside = [k for inner in _walk(step.body) for k in inner.arrays]
                    repeated = partial(block, step.body, inside, depth + 1)
                    steps.while_loop(operands[0], repeated, integer(sizes[step.sizes[0]]))
                elif step.kind == "launch":
                    steps.launch(step.kernel, [integer(sizes[n]) for n in step.sizes], operands)
                else:
                    (_map if step.kind == "map" else _reduce)(step, *operands)

        def scalar(term: int, type: ScalarType) -> Any:
            return steps.as_scalar(
                "a scalar", scalars.get((term, type), graph.terms[term][1]), type
            )

        block(graph.body, range(len(graph.tensors)), 0)
        return tuple(x if (x := arrays[k]).ndim else x[()] for k in graph.returned["array"])


def _map(step: _Step, *operands: Any) -> None:
    """Its kernel is written for one axis."""
    recording, target = current(), operands[-1]
    shape = target.lengths
    count = product(shape)

    def flat(x: Any) -> Value:
        return recording.view(filled(x, shape)[0], views.reshape(shape, (count,)))

    inputs = [flat(x) if isinstance(x, Array) else x.value for x in operands[:-1]]
    blank = recording.empty(step.kernel.params[-1].array.element, (count,))
    (result,) = recording.append(p.LAUNCH, [*inputs, blank], p.Launch(step.kernel, (count,)))
    target.write([recording.view(result, views.reshape((count,), shape))])


def _reduce(step: _Step, source: Any, target: Any, start: Any) -> None:
    recording = current()
    x = recording.cast((source if source.ndim else source[None]).value, start.value.element)
    if step.kind == "ordered":
        target.write([recording.emit(p.ORDERED_REDUCE, x, start.value, attr=step.kernel)])
    else:
        target.write([recording.reduce(_TOTALS[step.kernel.name], x, range(x.rank))])


class Steps(Artifact):
    """It is saved as the very bytes that it came from. Its machine code is for another compiler."""

    def __init__(
        self,
        document: Record,
        parts: Sequence[bytes],
        data: bytes,
        is_trusted: bool,
        optimise: bool,
    ) -> None:
        self._graph = graph = _Graph(document)
        self._replay = replay = _Replay(graph)
        self._data, self._checked_sizes = data, Lru[tuple[Any, ...], bool](64)
        self._binder = forms.binder(graph.name, graph.parameters)
        stored = document.record("code")
        code = {
            target: {
                key: entry(parts, k, "a piece of machine code")
                for key, k in stored.record(target).fields.items()
            }
            for target in stored.fields
        }
        entries = document.records("optimised") if document.has("optimised") else ()
        optimiser = Optimiser(optimise) if any(each.has("ir") for each in entries) else None
        budget = None
        if document.has("budget"):
            budget = Budget(
                *(_number(document.record("budget").fields.get(k)) for k in ("candidates", "work"))
            )
        options = Options(budget, optimiser, code, is_trusted)
        inner = forms.binder(graph.name, replay.parameters())
        self._staged = Staged(inner, partial(_trace, replay), options.compiled)
        example = self._sample(document.record("example").get("sizes", list))
        super().__init__(graph.name, graph.parameters, options, example)
        self._options.compiled(example.program).routine_for(example.target)

    def _sample(self, stored: list[Any]) -> Example:
        graph, replay = self._graph, self._replay
        numbers = [n if n is None or isinstance(n, list) else _number(n) for n in stored]
        graph.check(values := graph.evaluate(replay.size_terms, numbers))
        arrays = [
            np.broadcast_to(np.empty((), tensor.element.dtype), [values[n] for n in tensor.shape])
            for tensor in map(graph.tensors.__getitem__, replay.arrays.values())
        ]
        args = [
            *arrays,
            *(min(int(values[n]), I64.max) for n in replay.sizes),
            *(False for _ in replay.scalars),
        ]
        arguments = Arguments(self._staged.parameters, args, {}, registry.device("reference"))
        call = trace(replay, arguments, Kind(), repeats={}).bound(arguments)
        program = call.trace.program
        is_array = [
            bool(param.rank) or k in program.writes for k, param in enumerate(program.params)
        ]
        layouts = tuple(Layout.DENSE if each else Layout.NUMBER for each in is_array)
        return Example(program, Target(layouts), program.bind(call.inputs) or {})

    def _call(self, args: Sequence[Any], out: Any) -> Any:
        _, inner, finish = self._translated(args)
        return finish(enter(self._staged, inner, out))

    def _prepare(self, args: Sequence[Any]) -> Checked:
        arguments, inner, finish = self._translated(args)
        return Checked(arguments, self._staged.prepare(inner, {}), finish)

    @in_default_mode
    def _translated(self, args: Sequence[Any]) -> tuple[Arguments, list[Any], Callable[[Any], Any]]:
        """The arguments, those of the replay, and how to make the result of what that returns."""
        graph, replay = self._graph, self._replay
        arguments = Arguments(self._binder, args, {})
        forms.check(graph.parameters, arguments, _describe, takes_any_int=True)
        given = arguments.rebuilt(arguments.leaves)[0]
        numbers = [x.item() if isinstance(x, np.generic) else getattr(x, "shape", x) for x in given]
        values = graph.evaluate(replay.wanted, numbers)
        if not self._checked_sizes.get(sizes := tuple([values[n] for n in replay.size_terms])):
            graph.check(values)
            self._checked_sizes.put(sizes, True)
        inner = [
            *(args[position] for position in replay.arrays),
            *(min(int(values[n]), I64.max) for n in replay.sizes),
            *(values[n] for n, _ in replay.scalars),
        ]

        def finish(results: Sequence[Any]) -> Any:
            arrays = iter(results)
            return graph.build(
                graph.result, lambda kind, n: values[n] if kind == "term" else next(arrays)
            )

        return arguments, inner, finish

    def _changed(self) -> list[str]:
        positions = list(self._replay.arrays)
        return [self._parameters[positions[k]].name for k in sorted(self._example.program.writes)]

    def _returns_nothing(self) -> bool:
        return not any(self._graph.returned.values())

    def _to_bytes(self) -> bytes:
        return self._data


def _trace(replay: _Replay, arguments: Arguments) -> Trace:
    return trace(replay, arguments, Kind())
