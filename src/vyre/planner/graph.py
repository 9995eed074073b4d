"""A traced program: its arrays, and the steps that run on them, in order.

Arrays and terms are named by their positions in the graph's tables. Kernels are inlined, and each
of their arguments is the number of an array or of a term, as the parameter's type says.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from vyre.errors import Location
from vyre.ir.nodes import Kernel
from vyre.ir.types import ArrayType, ScalarType
from vyre.planner import terms
from vyre.planner.terms import Term

MAX_STEPS = 20_000
MAX_LOOP_NESTING = 8


@dataclass(frozen=True)
class Parameter:
    """`type` is an array's element, or that of a scalar that has one; a Python number has none.

    `form` is an array's rank, a scalar's Python type ("bool", "int" or "float"), or a description
    of the compile-time value that the program was traced with.
    """

    name: str
    kind: Literal["array", "scalar", "constant"]
    type: ScalarType | None
    form: Any


@dataclass(frozen=True)
class Tensor:
    """An argument, at position `argument`, or else an array that the program makes."""

    name: str
    element: ScalarType
    shape: tuple[int, ...]
    argument: int | None = None
    # How many loops enclose the place that makes it. Each iteration makes it anew.
    depth: int = 0


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    args: tuple[int, ...]
    grid: tuple[int, ...]
    location: Location | None = None


@dataclass(frozen=True, eq=False)
class Map:
    """An element-wise step, with broadcasting. Its last argument is the result.

    The kernel is written for one axis: it loads each input once and ends with its one store, all
    outside any branch.
    """

    kernel: Kernel
    args: tuple[int, ...]
    location: Location | None = None


@dataclass(frozen=True, eq=False)
class Reduce:
    """`args` are the source, and a result that has no axes.

    `kernel` is like a Map's, and combines two values of the result's type. If it is not `ordered`
    it commutes and `start`, a term, is neutral; otherwise `start` is used exactly once.
    """

    kernel: Kernel
    args: tuple[int, int]
    start: int
    ordered: bool
    allows_empty: bool = True
    location: Location | None = None


@dataclass(frozen=True, eq=False)
class Loop:
    """Run `body` while the first element of `flag` is not zero. `max_steps` is a term."""

    flag: int
    body: tuple[Node, ...]
    max_steps: int
    location: Location | None = None


Step: TypeAlias = Launch | Map | Reduce
Node: TypeAlias = Launch | Map | Reduce | Loop

# ("array", number), ("term", number), ("none",), ("tuple", *results), ("list", *results), or
# ("dict", *(key, result)).
Result: TypeAlias = tuple[Any, ...]


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        if isinstance(node, Loop):
            yield from walk(node.body)


def array_uses(node: Node) -> Iterator[tuple[int, bool]]:
    """Each array that `node` is given, and whether it may write it."""
    if isinstance(node, Loop):
        yield node.flag, False
        for inner in node.body:
            yield from array_uses(inner)
    elif isinstance(node, Reduce):
        yield from zip(node.args, (False, True), strict=True)
    else:
        for param, arg in zip(node.kernel.params, node.args, strict=True):
            if isinstance(param.type, ArrayType):
                yield arg, param.type.space != "in"


def by_array(uses: Iterable[tuple[int, bool]]) -> dict[int, bool]:
    """For each array, whether any of its uses writes it."""
    found: dict[int, bool] = {}
    for array, writes in uses:
        found[array] = found.get(array, False) or writes
    return found


def leaves(result: Result) -> Iterator[Result]:
    kind, *parts = result
    if kind in ("array", "term"):
        yield result
    for part in parts if kind in ("tuple", "list", "dict") else ():
        yield from leaves(part[1] if kind == "dict" else part)


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    parameters: tuple[Parameter, ...]
    terms: tuple[Term, ...]
    tensors: tuple[Tensor, ...]
    body: tuple[Node, ...]
    result: Result
    # The arguments that stand for several, because a call passed the same view twice.
    merged: frozenset[int] = frozenset()

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """A node's number is its position here."""
        return tuple(walk(self.body))

    @cached_property
    def numbers(self) -> dict[Node, int]:
        return {node: number for number, node in enumerate(self.nodes)}

    @cached_property
    def arguments(self) -> dict[int, int]:
        """The array of each position that has one."""
        return {t.argument: k for k, t in enumerate(self.tensors) if t.argument is not None}

    @cached_property
    def outputs(self) -> tuple[int, ...]:
        """The arrays that the program makes and returns."""
        returned = (number for kind, number in leaves(self.result) if kind == "array")
        return tuple(k for k in dict.fromkeys(returned) if self.tensors[k].argument is None)

    @cached_property
    def lasting(self) -> frozenset[int]:
        """The arrays that outlive a call."""
        return frozenset([*self.arguments.values(), *self.outputs])

    @cached_property
    def written_arguments(self) -> frozenset[int]:
        """The positions of the arguments that the program may change."""
        written = {array for node in self.body for array, writes in array_uses(node) if writes}
        return frozenset(k for k, array in self.arguments.items() if array in written)

    @cached_property
    def size_terms(self) -> list[int]:
        """The terms that shapes, grids and loop bounds depend on, and those of sizes alone."""
        roots = [size for tensor in self.tensors for size in tensor.shape]
        for node in self.nodes:
            roots += node.grid if isinstance(node, Launch) else ()
            roots += [node.max_steps] if isinstance(node, Loop) else ()
        known = set(terms.reachable(self.terms, roots))
        for number, term in enumerate(self.terms):
            if term[0] != "argument" and known.issuperset(terms.operands(term)):
                known.add(number)
        return sorted(known)

    @cached_property
    def size_arguments(self) -> frozenset[int]:
        """The positions of the scalars that count as sizes."""
        return frozenset(
            self.terms[k][1] for k in self.size_terms if self.terms[k][0] == "argument"
        )

    def title(self, node: Node) -> str:
        name = "while_loop" if isinstance(node, Loop) else node.kernel.name
        return f"{name}#{self.numbers[node]}"

    def with_aliases(self, aliases: Mapping[int, int]) -> Graph:
        """The graph in which each argument at a key of `aliases` is the one at its value."""
        same = {self.arguments[later]: self.arguments[first] for later, first in aliases.items()}

        def renamed(node: Node) -> Node:
            if isinstance(node, Loop):
                return replace(
                    node, flag=same.get(node.flag, node.flag), body=tuple(map(renamed, node.body))
                )
            if isinstance(node, Reduce):
                return replace(node, args=(same.get(node.args[0], node.args[0]), node.args[1]))
            pairs = zip(node.kernel.params, node.args, strict=True)
            args = (
                same.get(arg, arg) if isinstance(p.type, ArrayType) else arg for p, arg in pairs
            )
            return replace(node, args=tuple(args))

        return replace(self, body=tuple(map(renamed, self.body)), merged=frozenset(same.values()))
