"""Types, values, operations, regions and programs.

These mirror the kernel IR's nodes, and differ in one way that reaches all of them: a type or an
attribute can mention values, through its sizes. Nodes do not change once they are built.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from vyre.array.sizes import Shape, Size, Symbol, cached, result
from vyre.errors import Location
from vyre.immutable import entity, immutable
from vyre.ir import nodes as kernel_nodes
from vyre.ir.types import ScalarType

T = TypeVar("T")
Data: TypeAlias = NDArray[Any]
_NONE: frozenset[Symbol] = frozenset()


@immutable
class Type:
    """An array. A scalar is an array with no axes."""

    element: ScalarType
    shape: Shape = ()

    def __repr__(self) -> str:
        return f"{self.element}{list(self.shape) if self.shape else ''}"

    @cached
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of(self.shape)

    def substitute(self, known: Mapping[Symbol, Size]) -> Type:
        if known.keys().isdisjoint(self.symbols):
            return self
        return Type(self.element, substituted(self.shape, known))


def symbols_of(attr: object) -> frozenset[Symbol]:
    """The symbols in an attribute: a size, something that holds sizes, or a tuple of those."""
    if isinstance(attr, tuple):
        found = [symbols for part in attr if (symbols := symbols_of(part))]
        return found[0] if len(found) == 1 else _NONE.union(*found)
    return getattr(attr, "symbols", _NONE)


def substituted(attr: T, known: Mapping[Symbol, Size]) -> T:
    if isinstance(attr, tuple) and symbols_of(attr):
        return cast(T, tuple(substituted(part, known) for part in attr))
    return cast(T, attr.substitute(known)) if hasattr(attr, "substitute") else attr


class Value(Symbol):
    """A result of `op`, or a parameter if `op` is None. Only an i64 scalar may appear in a size."""

    __slots__ = ("name", "op", "type")

    def __init__(self, type: Type, name: str = "", op: Op | None = None) -> None:
        super().__init__()
        self.type = type
        self.name = name
        self.op = op

    def __repr__(self) -> str:
        return f"%{self.name or self.key[0]}"

    def __reduce__(self) -> tuple[Any, ...]:
        """Without `op`, which would make a cycle. The operation puts it back."""
        return _restored_value, (self.type, self.name, self.key[0])

    @property
    def element(self) -> ScalarType:
        return self.type.element

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    def made_by(self, *primitives: Primitive) -> Op | None:
        """The defining operation, if it is one of `primitives`."""
        return self.op if self.op is not None and self.op.primitive in primitives else None


def _restored_value(type: Type, name: str, serial: int) -> Value:
    """A program's values keep their order, and come before all that this process makes."""
    value = Value(type, name)
    value.key = (serial - 2**60,)
    return value


class Const(Value):
    """A scalar that belongs to no region. `scalar` is the same constant in the kernel IR."""

    __slots__ = ("data", "scalar")

    def __init__(self, element: ScalarType, value: float) -> None:
        super().__init__(Type(element))
        self.scalar = kernel_nodes.Const(element, value)
        self.data: Data = np.asarray(self.scalar.value, element.dtype)

    @property
    def value(self) -> Any:
        return self.scalar.value

    def __repr__(self) -> str:
        return repr(self.scalar)

    def __reduce__(self) -> tuple[Any, ...]:
        return Const, (self.element, self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self.scalar == other.scalar

    def __hash__(self) -> int:
        return hash(self.scalar)


@entity
class Primitive:
    """`rule(args, attr, regions)` gives the types of the results, or raises Mismatch.

    `meaning(machine, op, *arrays)` computes the results with NumPy.
    """

    name: str
    rule: Callable[[Sequence[Value], Any, Sequence[Region]], Sequence[Type]]
    meaning: Callable[..., Sequence[Data]]
    # Whether it must run even if nothing uses its results.
    has_effect: bool = False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _primitive_named, (self.name,)


PRIMITIVES: dict[str, Primitive] = {}  # primitives.py fills it.


def _primitive_named(name: str) -> Primitive:
    return PRIMITIVES[name]


class Op:
    """One operation. Making it applies the primitive's rule, so it is always well typed."""

    __slots__ = ("args", "attr", "location", "primitive", "regions", "results")

    def __init__(
        self,
        primitive: Primitive,
        args: Sequence[Value],
        attr: Any = None,
        regions: Sequence[Region] = (),
        location: Location | None = None,
    ) -> None:
        self.primitive = primitive
        self.args = tuple(args)
        self.attr = attr
        self.regions = tuple(regions)
        self.location = location
        self.results = dependent(primitive.rule(self.args, attr, self.regions), self)

    def __repr__(self) -> str:
        return f"<{self.primitive} {self.args}>"

    def __getstate__(self) -> tuple[Any, ...]:
        return self.primitive, self.args, self.attr, self.regions, self.location, self.results

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.primitive, self.args, self.attr, self.regions, self.location, self.results = state
        for value in self.results:
            value.op = self

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def body(self) -> Region:
        return self.regions[0]

    @property
    def has_effect(self) -> bool:
        return any(op.primitive.has_effect for op in self.walk())

    def uses(self) -> list[Value]:
        """The operands, and the values in their shapes and in the attribute; not in regions."""
        return _with_sizes(self.args, self.attr)

    def free_values(self) -> list[Value]:
        """All that the operation and its regions use from outside, constants aside."""
        return Region((), [self]).free_values()

    def walk(self) -> Iterator[Op]:
        """This operation and all inside it, in order."""
        yield self
        for region in self.regions:
            yield from region.walk()


def dependent(types: Sequence[Type], op: Op | None = None) -> tuple[Value, ...]:
    """New values of `types`, in which `sizes.result(k)` stands for the kth of them."""
    values: list[Value] = []
    earlier: dict[Symbol, Size] = {}
    for k, type in enumerate(types):
        values.append(Value(type.substitute(earlier) if k else type, "", op))
        if len(types) > 1:
            earlier[result(k)] = Size({(values[k],): 1})
    return tuple(values)


def _with_sizes(values: Sequence[Value], attr: object = None) -> list[Value]:
    symbols = symbols_of((attr, *(value.type for value in values)))
    return [*values, *sorted((s for s in symbols if isinstance(s, Value)), key=lambda s: s.key)]


@dataclass(eq=False)
class Region:
    """Operations that run in order. Values of enclosing regions are in scope."""

    params: tuple[Value, ...] = ()
    ops: list[Op] = field(default_factory=list)
    yields: tuple[Value, ...] = ()

    def walk(self) -> Iterator[Op]:
        """Every operation, nested ones included, in order."""
        for op in self.ops:
            yield from op.walk()

    def free_values(self) -> list[Value]:
        """The values that the region uses and does not define, constants aside."""
        defined = set(self.params)
        used = _with_sizes(self.params + self.yields)
        for op in self.ops:
            defined.update(op.results)
            used += op.uses()
            for region in op.regions:
                used += region.free_values()
        return [v for v in dict.fromkeys(used) if v not in defined and not isinstance(v, Const)]


@entity
class Program:
    """A function of arrays. Its inputs are the body's parameters.

    `writes` has the positions of the inputs that it changes. The body yields the results, and then
    the last version of each of those. The program is only for inputs that make every size in
    `requires` zero or more.
    """

    name: str
    body: Region
    writes: tuple[int, ...] = ()
    requires: tuple[Size, ...] = ()

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.params

    @property
    def results(self) -> tuple[Value, ...]:
        return self.body.yields[: len(self.body.yields) - len(self.writes)]

    @property
    def written(self) -> dict[Value, Value]:
        """The last version of each parameter that is changed."""
        last = self.body.yields[len(self.results) :]
        return {self.params[k]: value for k, value in zip(self.writes, last, strict=True)}

    @cached
    def dimensions(self) -> dict[Value, tuple[int, int]]:
        """The symbols that the inputs' shapes define, each with the first input and axis it is."""
        found: dict[Value, tuple[int, int]] = {}
        for position, param in enumerate(self.params):
            for k, length in enumerate(param.shape):
                if isinstance(length.atom, Value) and length.atom not in self.params:
                    found.setdefault(length.atom, (position, k))
        return found

    def bind(self, inputs: Sequence[Any]) -> dict[Symbol, int] | None:
        """The symbols that `inputs` define, or None if the program is not for such inputs."""
        if len(inputs) != len(self.params):
            return None
        pairs = list(zip(self.params, inputs, strict=True))
        if any(x.dtype != p.element.dtype or len(x.shape) != p.rank for p, x in pairs):
            return None
        known: dict[Symbol, int] = {
            p: int(x) for p, x in pairs if not p.shape and p.element.name == "i64"
        }
        known.update((s, inputs[k].shape[axis]) for s, (k, axis) in self.dimensions.items())
        if any(tuple(n.evaluate(known) for n in p.shape) != tuple(x.shape) for p, x in pairs):
            return None
        return known if all(size.evaluate(known) >= 0 for size in self.requires) else None
