"""Check that a graph and its plan are such as tracing and the search make.

Every access in a verified kernel is tested against the shape that the kernel is given. What keeps
a stranger's graph inside its arrays is therefore the rest: that an argument's shape and type are
really the caller's, and that each kernel receives what its parameters declare.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vyre.analysis.collectives import check_collectives
from vyre.ir import ops
from vyre.ir.limits import MAX_ELEMENTS, MAX_NAME, MAX_NESTING
from vyre.ir.nodes import Kernel, Value
from vyre.ir.types import ArrayType, ScalarType
from vyre.ir.verifier import verify
from vyre.planner import terms
from vyre.planner.facts import Sizes
from vyre.planner.graph import (
    MAX_LOOP_NESTING,
    MAX_STEPS,
    Graph,
    Launch,
    Loop,
    Map,
    Node,
    Parameter,
    Reduce,
    Result,
    Step,
    Tensor,
)
from vyre.planner.plan import Plan
from vyre.planner.records import entry, need, within
from vyre.planner.validate_plan import validate_plan

MAX_RANK = 64  # NumPy's.
MAX_ENTRIES = 200_000  # Of each table: parameters, terms and arrays.
MAX_INTEGER_BITS = 8192

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def validate(graph: Graph, plan: Plan, example: Sizes) -> None:
    """Raises Invalid, or the error of a kernel that is not valid."""
    _Validator(graph).run()
    validate_plan(graph, plan)
    with within("the example sizes"):
        _check_example(graph, example)


def _kind(value: Any) -> str:
    need(isinstance(value, int | float), "a constant is not a number")
    if isinstance(value, float):
        return "float"
    need(value.bit_length() <= MAX_INTEGER_BITS, f"an integer has over {MAX_INTEGER_BITS} bits")
    return "bool" if isinstance(value, bool) else "int"


def _kind_of_type(type: ScalarType) -> str:
    return "float" if type.is_float else "int" if type.is_integer else "bool"


def _check_parameter(parameter: Parameter) -> None:
    kind, element, form = parameter.kind, parameter.type, parameter.form
    if kind == "array":
        need(element, "the array has no type")
        need(type(form) is int and 0 <= form <= MAX_RANK, f"the rank is not 0 to {MAX_RANK}")
    elif kind == "scalar":
        forms = (_kind_of_type(element),) if element else ("bool", "int", "float")
        need(form in forms, f"the scalar's form is not {' or '.join(forms)}")
    else:
        need(kind == "constant", "the kind is not array, scalar or constant")
        need(element is None and isinstance(form, str), "the constant is not a description")


class _Validator:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.kinds: list[str] = []  # Of each term so far: "bool", "int" or "float".
        self.homes: dict[int, Loop] = {}  # The loop that makes each array that has a depth.
        self.kernels: set[Kernel] = set()
        self.elementwise: set[Kernel] = set()
        self.steps = 0

    def run(self) -> None:
        graph = self.graph
        longest = max(map(len, (graph.parameters, graph.terms, graph.tensors)))
        need(longest <= MAX_ENTRIES, f"it has over {MAX_ENTRIES:,} parameters, terms or arrays")
        names = [graph.name, *(p.name for p in graph.parameters), *(t.name for t in graph.tensors)]
        need(max(map(len, names)) <= MAX_NAME, f"a name has over {MAX_NAME} characters")
        for number, parameter in enumerate(graph.parameters):
            with within(f"parameter {number}"):
                _check_parameter(parameter)
        for number, term in enumerate(graph.terms):
            with within(f"term {number}"):
                self.kinds.append(self.term(term))
        for number, tensor in enumerate(graph.tensors):
            with within(f"array {number}"):
                self.tensor(tensor)
        given = sorted(t.argument for t in graph.tensors if t.argument is not None)
        wanted = [k for k, parameter in enumerate(graph.parameters) if parameter.kind == "array"]
        need(given == wanted, "its array parameters do not have one array each")
        self.block(graph.body, ())
        with within("the result"):
            self.result(graph.result, 0)

    def term(self, term: terms.Term) -> str:
        name, *parts = term
        need(name in ("constant", "argument", "size", *terms.OPERATORS), "the operator is unknown")
        count = 1 if name in ("constant", "argument") else 2
        need(len(parts) == count, f"{name} does not have {count} operands")
        if name == "constant":
            return _kind(parts[0])
        if name in terms.OPERATORS:
            kinds = [entry(self.kinds, part, "an earlier term") for part in parts]
            if name in _COMPARISONS:
                return "bool"
            return "float" if name == "truediv" or "float" in kinds else "int"
        parameter = entry(self.graph.parameters, parts[0], "a parameter")
        if name == "argument":
            need(parameter.kind == "scalar", f"{parameter.name} is not a scalar")
            return str(parameter.form)
        need(parameter.kind == "array", f"{parameter.name} is not an array")
        entry(range(parameter.form), parts[1], "an axis")
        return "int"

    def size(self, term: int) -> None:
        need(entry(self.kinds, term, "a term") != "float", "a size is not an integer")

    def scalar(self, term: int, type: ScalarType) -> None:
        kind = entry(self.kinds, term, "a term")
        need(type.is_float or kind != "float", f"a float is passed as {type}")

    def tensor(self, tensor: Tensor) -> None:
        need(len(tensor.shape) <= MAX_RANK, f"the rank is over {MAX_RANK}")
        need(0 <= tensor.depth <= MAX_LOOP_NESTING, f"the depth is not 0 to {MAX_LOOP_NESTING}")
        for size in tensor.shape:
            self.size(size)
        if (position := tensor.argument) is not None:
            parameter = entry(self.graph.parameters, position, "a parameter")
            need(parameter.kind == "array" and not tensor.depth, "it cannot be an argument")
            need(tensor.element is parameter.type, "the type is not that of its argument")
            shape = [self.graph.terms[size] for size in tensor.shape]
            own = [("size", position, axis) for axis in range(parameter.form)]
            need(shape == own, "the shape is not that of its argument")

    def array(self, number: int, loops: Sequence[Loop]) -> Tensor:
        tensor = entry(self.graph.tensors, number, "an array")
        if tensor.depth:
            home = loops[tensor.depth - 1] if tensor.depth <= len(loops) else None
            is_home = home is not None and self.homes.setdefault(number, home) is home
            need(is_home, f"{tensor.name} is used outside the loop that makes it")
        return tensor

    def block(self, nodes: Sequence[Node], loops: tuple[Loop, ...]) -> None:
        need(len(loops) <= MAX_LOOP_NESTING, f"its loops nest over {MAX_LOOP_NESTING} deep")
        for node in nodes:
            need(self.steps < MAX_STEPS, f"it has over {MAX_STEPS:,} steps")
            with within(f"step {self.steps}"):
                if isinstance(node, Loop):
                    self.array(node.flag, loops)
                    self.size(node.max_steps)
                else:
                    self.step(node, loops)
            self.steps += 1
            if isinstance(node, Loop):
                self.block(node.body, (*loops, node))

    def step(self, node: Step, loops: Sequence[Loop]) -> None:
        kernel = node.kernel
        if kernel not in self.kernels:
            verify(kernel)
            need(not kernel.uses(ops.CALL), "the kernel is not inlined")
            check_collectives(kernel)
            self.kernels.add(kernel)
        if isinstance(node, Launch):
            need(len(node.grid) == kernel.grid_rank, "the grid's rank is not the kernel's")
            for size in node.grid:
                self.size(size)
        elif kernel not in self.elementwise:
            _check_elementwise(kernel)
            self.elementwise.add(kernel)
        if isinstance(node, Reduce):
            self.reduction(node, loops)
        else:
            self.arguments(node, loops)

    def arguments(self, node: Launch | Map, loops: Sequence[Loop]) -> None:
        params = node.kernel.params
        need(len(node.args) == len(params), "the arguments do not match the kernel's parameters")
        for param, arg in zip(params, node.args, strict=True):
            if isinstance(param.type, ScalarType):
                self.scalar(arg, param.type)
                continue
            tensor = self.array(arg, loops)
            need(tensor.element is param.type.element, f"{tensor.name} is passed as another type")
            is_alike = isinstance(node, Map) or param.type.rank == max(len(tensor.shape), 1)
            need(is_alike, f"{tensor.name} is passed with another rank")

    def reduction(self, node: Reduce, loops: Sequence[Loop]) -> None:
        need(len(node.args) == 2 and len(set(node.args)) == 2, "it needs a source and a result")
        _, result = (self.array(arg, loops) for arg in node.args)
        need(not result.shape and result.argument is None, "the result is not a new scalar")
        types = [param.type for param in node.kernel.params]
        wanted = [ArrayType(result.element, (None,), space) for space in ("in", "in", "out")]
        need(types == wanted, f"the kernel does not combine two values of {result.element}")
        self.scalar(node.start, result.element)

    def result(self, result: Result, depth: int) -> None:
        need(depth <= MAX_NESTING, f"containers nest over {MAX_NESTING} deep")
        kind, *parts = result
        if kind == "array":
            self.array(parts[0], ())
        elif kind == "term":
            entry(self.kinds, parts[0], "a term")
        elif kind == "dict":
            need(len(dict(parts)) == len(parts), "a key is repeated")
            for _, part in parts:
                self.result(part, depth + 1)
        else:
            need(kind in ("tuple", "list", "none"), "a value is of an unknown kind")
            for part in parts:
                self.result(part, depth + 1)


def _check_elementwise(kernel: Kernel) -> None:
    """Fusion takes such a kernel for a function of scalars, and drops its id and its accesses."""
    options = kernel.grid_rank, kernel.workgroup, kernel.checks
    need(options == (1, None, "fault"), "the element-wise kernel has options")
    need(kernel.params and kernel.body.ops, "the element-wise kernel is empty")
    *inputs, result = kernel.params
    arrays = {p for p in inputs if isinstance(p.type, ArrayType)}
    for param in (*arrays, result):
        type, space = param.type, "out" if param is result else "in"
        is_plain = isinstance(type, ArrayType) and (type.rank, type.space) == (1, space)
        need(is_plain, "the element-wise kernel does not take inputs of one axis, then a result")
    *body, store = kernel.body.ops
    ids = {op.result for op in body if op.code is ops.GLOBAL_ID}
    is_own = store.code is ops.STORE and store.args[0] is result and store.args[1] in ids
    need(is_own, "the element-wise kernel does not end by storing its own element")
    used: list[Value] = list(store.stored)
    for top in body:
        if top.code is ops.LOAD and top.args[0] in arrays and top.args[1] in ids:
            continue
        for op in () if top.code is ops.GLOBAL_ID else top.walk():
            need(op.code is not ops.GLOBAL_ID, "the element-wise kernel depends on its id")
            used += [*op.args, *(value for region in op.regions for value in region.yields)]
    is_pure = (arrays | ids | {result}).isdisjoint(used)
    need(is_pure, "the element-wise kernel depends on more than its own elements")


def _check_example(graph: Graph, example: Sizes) -> None:
    need(len(example.args) == len(graph.parameters), "there is not one for each parameter")
    need(example.scattered <= graph.arguments.keys(), "something else than an array has strides")
    for position, (parameter, value) in enumerate(zip(graph.parameters, example.args, strict=True)):
        if parameter.kind == "array":
            is_right = (
                isinstance(value, tuple)
                and len(value) == max(parameter.form, 1)
                and all(0 <= size <= MAX_ELEMENTS for size in value)
            )
        elif position in graph.size_arguments:
            is_right = isinstance(value, int | float) and _kind(value) == parameter.form
        else:
            is_right = value is None
        need(is_right, f"that of {parameter.name} does not suit it")
