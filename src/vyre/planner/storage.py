"""A graph and its plan as JSON values, and back.

Decoding checks only that each value has the right Python type; validate.py checks what they mean.
The names here are the file format, so they are spelled out instead of taken from the classes.
A field that a reader does not know is ignored, which is how a release adds an optional one.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from vyre.errors import Location
from vyre.ir.limits import MAX_NESTING
from vyre.ir.nodes import Kernel, Op
from vyre.ir.parser import parse
from vyre.ir.printer import place_text, to_placed_text
from vyre.ir.types import SCALAR_TYPES, ScalarType
from vyre.planner.facts import Sizes
from vyre.planner.graph import (
    MAX_LOOP_NESTING,
    Graph,
    Launch,
    Loop,
    Map,
    Node,
    Parameter,
    Reduce,
    Result,
    Tensor,
)
from vyre.planner.plan import Budget, Choice, Plan, Reason, Rejection, Stop
from vyre.planner.records import Record, each, entry, need, typed, within
from vyre.planner.terms import Term
from vyre.planner.validate import validate

_DOUBLE = struct.Struct(">d")
_BUDGET = "candidates", "work", "measurements"
_SPENT = "cost", "unfused_cost", "candidates", "work", "measurements"


class Planned(NamedTuple):
    """`plan` was made for arguments of the `example` sizes. With no `budget`, nothing is fused."""

    graph: Graph
    budget: Budget | None
    plan: Plan
    example: Sizes


# Writing.


def encode(planned: Planned) -> dict[str, Any]:
    graph, budget, plan, example = planned
    validate(graph, plan, example)  # What could not be loaded is not saved.
    kernels = _Kernels()
    body = [_write_node(node, kernels) for node in graph.body]
    return {
        "name": graph.name,
        "parameters": [
            {"name": p.name, "kind": p.kind, "type": p.type and p.type.name, "form": p.form}
            for p in graph.parameters
        ],
        "terms": [
            [name, _write_number(parts[0])] if name == "constant" else [name, *parts]
            for name, *parts in graph.terms
        ],
        "arrays": list(map(_write_tensor, graph.tensors)),
        "kernels": [{"ir": text, "columns": columns} for text, columns in kernels.numbers],
        "body": body,
        "result": graph.result,
        "budget": budget and _write_budget(budget),
        "plan": _write_plan(plan, graph),
        "example": {
            "sizes": [_write_number(n) if isinstance(n, int | float) else n for n in example.args],
            "scattered": sorted(example.scattered),
        },
    }


def _write_number(value: float) -> bool | str:
    """JSON's own numbers lack NaN and the infinities, and many readers round a large integer."""
    if isinstance(value, float):
        return f"float {_DOUBLE.pack(value).hex()}"
    return value if isinstance(value, bool) else f"int {int(value):x}"


def _write_tensor(tensor: Tensor) -> dict[str, Any]:
    return {
        "name": tensor.name,
        "type": tensor.element.name,
        "shape": tensor.shape,
        "argument": tensor.argument,
        "depth": tensor.depth,
    }


def _located(kernel: Kernel) -> Iterator[tuple[Op, Location]]:
    return ((op, op.location) for op in kernel.body.walk() if op.location)


class _Kernels:
    """Numbers kernels by their contents.

    The text form has no columns, but machine code tells two places on one line apart, and would
    not be recognised as the kernel's without them.
    """

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, tuple[tuple[int, int], ...]], int] = {}
        self._seen: dict[Kernel, int] = {}
        self._files: dict[str, str] = {}

    def file(self, path: str) -> str:
        """A name without folders, which would tell of the machine. No two files get the same."""
        if path not in self._files:
            name = base = os.path.basename(path)
            count = 1
            while name in self._files.values():
                name = f"{base} ({(count := count + 1)})"
            self._files[path] = name
        return self._files[path]

    def number(self, kernel: Kernel) -> int:
        if kernel not in self._seen:
            text = to_placed_text(kernel, lambda p: place_text(p._replace(file=self.file(p.file))))
            key = text, tuple((place.column, place.end) for _, place in _located(kernel))
            self._seen[kernel] = self.numbers.setdefault(key, len(self.numbers))
        return self._seen[kernel]


def _write_node(node: Node, kernels: _Kernels) -> dict[str, Any]:
    place = node.location
    record: dict[str, Any] = {
        "place": place
        and {"file": kernels.file(place.file), "line": place.line, "columns": place[2:4]}
    }
    if isinstance(node, Loop):
        body = [_write_node(inner, kernels) for inner in node.body]
        return record | {
            "kind": "loop",
            "flag": node.flag,
            "max_steps": node.max_steps,
            "body": body,
        }
    record |= {"kernel": kernels.number(node.kernel), "args": node.args}
    if isinstance(node, Launch):
        return record | {"kind": "launch", "grid": node.grid}
    if isinstance(node, Map):
        return record | {"kind": "map"}
    options = {"start": node.start, "ordered": node.ordered, "allows_empty": node.allows_empty}
    return record | {"kind": "reduce", **options}


def _write_budget(budget: Budget) -> dict[str, Any]:
    values = {name: getattr(budget, name) for name in (*_BUDGET, "seconds")}
    return {name: None if value is None else _write_number(value) for name, value in values.items()}


def _write_plan(plan: Plan, graph: Graph) -> dict[str, Any]:
    numbers = {graph.title(node): number for number, node in enumerate(graph.nodes)}
    return {
        "groups": plan.choice.groups,
        "recomputed": plan.choice.recomputed,
        "rejected": [
            {"first": numbers[r.first], "second": numbers[r.second], "reason": r.reason.value}
            for r in plan.rejected
        ],
        "stop_reason": plan.stop_reason.value,
        "checks_on_graph": plan.checks_on_graph,
        **{name: getattr(plan, name) for name in _SPENT},
    }


# Reading.


def decode(record: Record) -> Planned:
    """Raises Invalid, or the error of a kernel or a budget that is not valid."""
    kernels = []
    for number, kernel in enumerate(record.records("kernels")):
        with within(f"kernel {number}"):
            kernels.append(_read_kernel(kernel))
    graph = Graph(
        record.get("name", str),
        tuple(map(_read_parameter, record.records("parameters"))),
        tuple(map(_read_term, record.each("terms", list))),
        tuple(map(_read_tensor, record.records("arrays"))),
        _read_block(record, kernels, 0),
        _read_result(record.get("result", list), 0),
    )
    with within("the plan"):
        plan = _read_plan(record.record("plan"), graph)
    example = _read_example(record.record("example"))
    validate(graph, plan, example)
    budget = _read_budget(record.record("budget")) if record.has("budget") else None
    return Planned(graph, budget, plan, example)


def _read_number(value: Any) -> Any:
    if isinstance(value, bool):
        return value
    text = typed(value, str, "a number")
    if re.fullmatch("float [0-9a-f]{16}", text):
        return _DOUBLE.unpack(bytes.fromhex(text[6:]))[0]
    need(re.fullmatch("int -?[0-9a-f]+", text), f"{text[:40]!r} is not a number")
    return int(text[4:], 16)


def _read_columns(value: Any) -> tuple[int, ...]:
    columns = each(value, int, "a pair of columns")
    need(len(columns) == 2, "a place does not have two columns")
    return columns


def _read_kernel(record: Record) -> Kernel:
    kernel, columns = parse(record.get("ir", str)), record.each("columns", list)
    located = list(_located(kernel))
    need(len(columns) == len(located), "the columns do not match the operations")
    for (op, place), (column, end) in zip(located, map(_read_columns, columns), strict=True):
        op.location = place._replace(column=column, end=end)
    return kernel


def _read_parameter(record: Record) -> Parameter:
    kind: Any = record.get("kind", str)
    element: ScalarType | None = record.one_of("type", SCALAR_TYPES) if record.has("type") else None
    return Parameter(record.get("name", str), kind, element, record.fields.get("form"))


def _read_term(term: list[Any]) -> Term:
    need(term and isinstance(term[0], str), "a term has no operator")
    name, *parts = term
    return name, *(map(_read_number, parts) if name == "constant" else each(parts, int, "a term"))


def _read_tensor(record: Record) -> Tensor:
    return Tensor(
        record.get("name", str),
        record.one_of("type", SCALAR_TYPES),
        record.each("shape", int),
        record.get("argument", int) if record.has("argument") else None,
        record.get("depth", int),
    )


def _read_block(owner: Record, kernels: Sequence[Kernel], depth: int) -> tuple[Node, ...]:
    need(depth <= MAX_LOOP_NESTING, f"its loops nest over {MAX_LOOP_NESTING} deep")
    return tuple(_read_node(record, kernels, depth) for record in owner.records("body"))


def _read_place(record: Record) -> Location:
    column, end = _read_columns(record.get("columns", list))
    return Location(record.get("file", str), record.get("line", int), column, end)


def _read_node(record: Record, kernels: Sequence[Kernel], depth: int) -> Node:
    kind = record.get("kind", str)
    place = _read_place(record.record("place")) if record.has("place") else None
    if kind == "loop":
        body = _read_block(record, kernels, depth + 1)
        return Loop(record.get("flag", int), body, record.get("max_steps", int), place)
    need(kind in ("launch", "map", "reduce"), f"a step has the unknown kind {kind[:40]!r}")
    kernel, args = entry(kernels, record.get("kernel", int), "a kernel"), record.each("args", int)
    if kind == "launch":
        return Launch(kernel, args, record.each("grid", int), place)
    if kind == "map":
        return Map(kernel, args, place)
    need(len(args) == 2, "a reduction does not have a source and a result")
    ordered, allows_empty = record.get("ordered", bool), record.get("allows_empty", bool)
    return Reduce(
        kernel, (args[0], args[1]), record.get("start", int), ordered, allows_empty, place
    )


def _read_result(result: Any, depth: int) -> Result:
    need(depth <= MAX_NESTING, f"the result nests over {MAX_NESTING} deep")
    match result:
        case ["array" | "term" as kind, int(number)]:
            return kind, number
        case ["tuple" | "list" as kind, *parts]:
            return kind, *(_read_result(part, depth + 1) for part in parts)
        case ["dict", *pairs] if all(type(pair) is list and len(pair) == 2 for pair in pairs):
            return "dict", *((typed(k, str, "a key"), _read_result(v, depth + 1)) for k, v in pairs)
    need(result == ["none"], "the result has a value of an unknown kind")
    return ("none",)


def _read_budget(record: Record) -> Budget:
    names = [*_BUDGET, "seconds"] if record.has("seconds") else _BUDGET
    return Budget(**{name: _read_number(record.fields.get(name)) for name in names})


def _read_plan(record: Record, graph: Graph) -> Plan:
    groups = tuple(each(group, int, "a group") for group in record.each("groups", list))
    reasons = {reason.value: reason for reason in Reason}
    titles, rejected = list(map(graph.title, graph.nodes)), []
    for refusal in record.records("rejected"):
        first, second = (entry(titles, refusal.get(k, int), "a step") for k in ("first", "second"))
        rejected.append(Rejection(first, second, refusal.one_of("reason", reasons)))
    return Plan(
        choice=Choice(groups, record.each("recomputed", int)),
        rejected=tuple(rejected),
        stop_reason=record.one_of("stop_reason", {stop.value: stop for stop in Stop}),
        checks_on_graph=record.get("checks_on_graph", int) if record.has("checks_on_graph") else 0,
        **{name: record.get(name, int) for name in _SPENT},
    )


def _read_example(record: Record) -> Sizes:
    def read(size: Any) -> Any:
        if isinstance(size, list):
            return each(size, int, "a shape")
        return None if size is None else _read_number(size)

    return Sizes(
        tuple(map(read, record.get("sizes", list))), frozenset(record.each("scattered", int))
    )
