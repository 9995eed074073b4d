"""Structured SSA: values, operations, regions, functions and kernels.

Nodes do not change once they are built; a pass makes a new kernel. Two different array values
never share memory if either is written.
"""

from __future__ import annotations

import io
import math
import pickle
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from vyre.errors import Location
from vyre.float_mode import in_default_mode
from vyre.ir import ops
from vyre.ir.ops import OpCode
from vyre.ir.types import BOOL, ArrayType, ScalarType, Type


class Value:
    """A result of `op`, or a region's parameter if `op` is None."""

    __slots__ = ("name", "op", "type")

    def __init__(self, type: Type, name: str = "", op: Op | None = None) -> None:
        self.type = type
        self.name = name
        self.op = op

    def __repr__(self) -> str:
        return f"<{self.name or (self.op.code if self.op else 'parameter')}: {self.type}>"

    @property
    def scalar(self) -> ScalarType:
        assert isinstance(self.type, ScalarType)
        return self.type

    @property
    def array(self) -> ArrayType:
        assert isinstance(self.type, ArrayType)
        return self.type

    def axis_title(self, axis: int) -> str:
        """How a fault names an axis of this array."""
        name = self.name or "an array"
        return name if self.array.rank == 1 else f"axis {axis} of {name}"

    def made_by(self, *codes: OpCode) -> Op | None:
        """The defining operation, if it is one of `codes`."""
        return self.op if self.op is not None and self.op.code in codes else None


def uncast(value: Value) -> Value:
    """The integer of which `value` is a conversion to as many bits or more, or else `value`."""
    source = cast.args[0] if (cast := value.made_by(ops.CAST)) else value
    old, new = source.scalar, value.scalar
    return source if old.is_integer and new.is_integer and old.bits <= new.bits else value


@in_default_mode
def _rounded(type: ScalarType, value: float) -> float:
    with np.errstate(over="ignore"):
        return float(type.dtype.type(value))


class Const(Value):
    """A constant operand, which belongs to no region. Equal bits make equal constants."""

    __slots__ = ("_key", "value")

    def __init__(self, type: ScalarType, value: float) -> None:
        super().__init__(type)
        self.value: Any
        if type.is_float:
            self.value = _rounded(type, value)
        else:
            self.value = bool(value) if type is BOOL else type.wrap(int(value))
        # Python's text for a NaN omits the sign, which copysign can read.
        is_negative_nan = self.value != self.value and math.copysign(1, self.value) < 0
        self._key = f"{type}(-nan)" if is_negative_nan else f"{type}({self.value!r})"

    def __repr__(self) -> str:
        return self._key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Undefined(Const):
    """A placeholder on a path that never reads it. It is zero, but a pass may pick any value."""

    __slots__ = ()

    def __init__(self, type: ScalarType) -> None:
        super().__init__(type, 0)
        self._key = f"{type}(?)"


TRUE, FALSE = Const(BOOL, True), Const(BOOL, False)


class Op:
    """One operation. `result_types` become new values."""

    __slots__ = ("args", "attr", "code", "location", "regions", "results")

    def __init__(
        self,
        code: OpCode,
        args: Sequence[Value],
        result_types: Sequence[Type] = (),
        attr: Any = None,
        regions: Sequence[Region] = (),
        location: Location | None = None,
    ) -> None:
        self.code = code
        self.args = tuple(args)
        self.results = tuple([Value(type, "", self) for type in result_types])
        self.attr = attr
        self.regions = tuple(regions)
        self.location = location

    def __repr__(self) -> str:
        return f"<{self.code} {self.args}>"

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def indices(self) -> tuple[Value, ...]:
        """The indices of a memory access."""
        return self.args[1 : 1 + self.args[0].array.rank]

    @property
    def stored(self) -> tuple[Value, ...]:
        """The values that follow the indices of a store or an atomic."""
        return self.args[1 + self.args[0].array.rank :]

    @property
    def span(self) -> int:
        """How many neighbouring elements a memory access touches."""
        return self.result.scalar.size if self.code is ops.UNPACK else 1

    @property
    def is_loop(self) -> bool:
        return self.code is ops.FOR or self.code is ops.LOOP

    @property
    def body(self) -> Region:
        return self.regions[0]

    @property
    def initial(self) -> tuple[Value, ...]:
        """The first values of what a loop carries."""
        return self.args[3:] if self.code is ops.FOR else self.args

    @property
    def carried(self) -> tuple[Value, ...]:
        """The parameters of a loop's body, without its index."""
        return self.body.params[1:] if self.code is ops.FOR else self.body.params

    @property
    def exits(self) -> list[Op]:
        return [op for op in self.body.ops if op.code is ops.EXIT]

    def walk(self) -> Iterator[Op]:
        """This operation and all inside it, in order."""
        return Region((), [self]).walk()


@dataclass(eq=False)
class Region:
    """Operations that run in order. Values of enclosing regions are in scope."""

    params: tuple[Value, ...] = ()
    ops: list[Op] = field(default_factory=list)
    yields: tuple[Value, ...] = ()

    def walk(self) -> Iterator[Op]:
        """Every operation, nested ones included, in order."""
        pending = self.ops[::-1]
        while pending:
            op = pending.pop()
            yield op
            for region in reversed(op.regions):
                pending += reversed(region.ops)

    def free_values(self) -> list[Value]:
        """The values that the region uses and does not define, constants aside."""
        defined = set(self.params)
        used = list(self.yields)
        for op in self.walk():
            defined.update(op.results)
            used += op.args
            for region in op.regions:
                defined.update(region.params)
                used += region.yields
        return [v for v in dict.fromkeys(used) if v not in defined and not isinstance(v, Const)]


@dataclass(frozen=True, eq=False)
class Function:
    """A helper: its body's parameters and yields are its own."""

    name: str
    body: Region


class LibraryFunction(Function):
    """One of the math library's, which its name identifies."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """What each invocation of a grid runs. A workgroup spans the grid's last axis."""

    name: str
    body: Region
    grid_rank: int = 1
    workgroup: int | None = None
    checks: Literal["fault", "quiet"] = "fault"

    @property
    def params(self) -> tuple[Value, ...]:
        return self.body.params

    def uses(self, *codes: OpCode) -> bool:
        return any(op.code in codes for op in self.body.walk())

    def __getstate__(self) -> dict[str, Any]:
        """The IR is unpickled when it is first read. With a warm cache, most never is."""
        state = dict(vars(self))
        graph = {name: state.pop(name) for name in ("body", "outline") if name in state}
        state.pop("_loaded", None)
        if "_graph" not in state:  # Every process still reads it, and checks its sum.
            state["_graph"] = zlib.compress(_in_one_piece(graph), 1)
        return state

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            state = vars(self)
            if name in ("body", "outline") and "_graph" in state:
                if "_loaded" not in state:  # Threads must agree on one copy.
                    state.setdefault("_loaded", pickle.loads(zlib.decompress(state["_graph"])))
                state.update(state["_loaded"])
            return object.__getattribute__(self, name)


@dataclass(frozen=True, eq=False, kw_only=True)
class Outlined(Kernel):
    """A kernel with the front end's form of it, whose calls are not inlined yet.

    The two have the same parameters. A gradient needs `exp` as a call, and not as its bit tricks.
    """

    outline: Kernel

    @classmethod
    def of(cls, kernel: Kernel, outline: Kernel) -> Outlined:
        options = kernel.grid_rank, kernel.workgroup, kernel.checks
        return cls(kernel.name, kernel.body, *options, outline=outline)


def _in_one_piece(graph: object) -> bytes:
    """An outline shares values with its kernel, so it must not be pickled by itself."""

    def reduced(kernel: Kernel) -> tuple[Any, ...]:
        state = {each.name: getattr(kernel, each.name) for each in fields(kernel)}
        return object.__new__, (type(kernel),), state

    pickler = pickle.Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = {Kernel: reduced, Outlined: reduced}
    pickler.dump(graph)
    return file.getvalue()
