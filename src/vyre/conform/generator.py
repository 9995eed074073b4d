"""Put together a whole random kernel: its grid, its arguments, its helpers and its body."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from vyre.conform.accesses import MARGIN, ROOM, Input, Owned
from vyre.conform.case import LAYOUTS, ArrayArgument, Case, SameAs, random_values
from vyre.conform.expressions import PRELUDE, Variable
from vyre.conform.statements import Helper, Statements
from vyre.ir.types import I32, U8, U32, ScalarType
from vyre.runtime.backend import Capabilities

_SIZES = (1, 7, 31, 33, 64, 100, 257, 257, 1000, 4099)
_WORKGROUPS = (1, 4, 7, 32, 32, 48, 64, 64, 96, 256)


def generate(seed: int, has: Capabilities | None = None) -> Case:
    """The case for `seed`, which is the same on every run. It keeps to the types a device `has`."""
    return Generator(seed, has or Capabilities("")).case()


class Generator(Statements):
    def __init__(self, seed: int, has: Capabilities) -> None:
        rng = random.Random(seed)
        library = rng.random() < 0.25
        super().__init__(rng, quiet=rng.random() < 0.25, library=library, has=has)
        self.data = np.random.default_rng(seed)
        self.group = self.rng.choice(_WORKGROUPS) if self.chance(0.25) else 0
        leading = self.pick((), (), (), (self.pick(1, 3, 7),), (self.pick(2, 33),), (2, 3), (5, 1))
        sizes = [self.group * k for k in (1, 2, 5)] if self.group else _SIZES
        fitting = [size for size in sizes if size * math.prod(leading) <= 9000]
        self.grid = (*leading, self.rng.choice(fitting))
        self.total = math.prod(self.grid)
        self.width = self.pick(1, 3, 8, 13, 32, 100)
        self.annotations: dict[str, str] = {}
        self.arguments: dict[str, Any] = {}

    def case(self) -> Case:
        self._sizes()
        for _ in range(self.pick(2, 3, 4)):
            self._input()
        for _ in range(self.pick(0, 1, 1, 2)):
            self._helper()
        return self._kernel()

    def _sizes(self) -> None:
        self._parameter("n", "i32", self.total)
        self._parameter("w", self.pick("i32", "i32", "Const[int]"), self.width)

    def _kernel(self) -> Case:
        start = len(self.lines)
        self._body()
        options = [f"workgroup={self.group}"] * bool(self.group) + ['checks="quiet"'] * self.quiet
        parameters = ", ".join(f"{name}: {text}" for name, text in self.annotations.items())
        self.lines[start:start] = [f"@vy.kernel({', '.join(options)})", f"def main({parameters}):"]
        return Case("\n".join([PRELUDE, *self.lines, ""]), self.grid, self.arguments)

    def _parameter(self, name: str, annotation: str, argument: Any) -> None:
        self.annotations[name], self.arguments[name] = annotation, argument

    def _array(self, name: str, access: str, type: ScalarType, shape: tuple[int, ...]) -> None:
        argument = ArrayArgument(random_values(self.data, type, shape), self.rng.choice(LAYOUTS))
        self._parameter(name, access if self.chance(0.1) else f"{access}[{type}]", argument)

    def _input(self) -> None:
        name, kind = self.fresh("x"), self.pick("roomy", "roomy", "exact", "grid", "any")
        type = U8 if kind == "roomy" and self.chance(0.25) else self.type()
        shape = {
            "roomy": (ROOM * self.total + MARGIN,),
            "exact": (self.total,),
            "grid": self.grid,
            "any": self.pick((1,), (5,), (256,), (3, 17), (4, 2, 9)),
        }[kind]
        self._array(name, "In", type, shape)
        self.inputs.append(Input(name, type, kind, len(shape)))

    def _ownership(self) -> tuple[tuple[int, ...], Callable[[], str]]:
        """A shape, and a writer of indices into it that no two invocations share."""
        n, slots, w = self.total, self.pick(2, 3, 4), self.width
        options: list[tuple[tuple[int, ...], str]] = [
            ((n,), "t"),
            ((n,), "t"),
            ((n,), "n - 1 - t"),
            ((n,), "(t + 3) % n"),
            ((n,), "order[t]"),
            ((n + 5,), "t + 5"),
            ((n * slots,), f"t * {slots} + SLOT"),
            ((n * slots,), "SLOT * n + t"),
            ((n, slots), "t, SLOT"),
            ((slots, n), "SLOT, t"),
            ((n // w + 1, w), "t // w, t % w"),
            (self.grid, ", ".join(self.axes)),
            (self.grid[::-1], ", ".join(self.axes[::-1])),
        ]
        if self.quiet:
            options += [((n // 2 + 1,), "t - 2"), ((n,), "2 * t"), ((n,), "n - 3 - t")]
        shape, index = self.rng.choice(options)
        if "order" in index:
            order = self.data.permutation(n).astype(self.pick("i4", "u4", "i8", "u2"))
            self._parameter("order", "In", ArrayArgument(order))
        return shape, lambda: index.replace("SLOT", self.small(slots, -1))

    def _output(self, type: ScalarType, readable: bool) -> Owned:
        name, (shape, index) = self.fresh("y"), self._ownership()
        self._array(name, "InOut" if readable else "Out", type, shape)
        return Owned(name, type, index, readable, atomic=readable)

    def _locals(self) -> None:
        """Begin a function with its digest, a few variables, and perhaps an array."""
        self.variables += [Variable("t", I32), Variable("n", I32, True), Variable("w", I32, True)]
        self.line("digest = u32(t)")
        self.define(I32, self.value(I32, 1))
        if self.chance(0.25):
            name, type, shape = self.fresh("a"), self.type(), self.pick((1,), (4,), (19,), (2, 3))
            self.line(f"{name} = vy.local({type}, {shape})")
            self.owned.append(
                Owned(name, type, lambda: ", ".join(self.small(k, -1) for k in shape))
            )
        for _ in range(self.pick(1, 2, 3)):
            self.declare()

    def _helper(self) -> None:
        name, arrays = self.fresh("helper"), [array.name for array in self.inputs]
        self.variables = [Variable(self.fresh("p"), self.type(), False, True) for _ in range(2)]
        types, results = [v.type for v in self.variables], [self.type() for _ in range(2)]
        results = [U32, *results[: self.pick(0, 1, 2)]]
        declared = [self.pick(v.name, f"{v.name}: {v.type}") for v in self.variables]
        self.leave = lambda: self.line(
            "return " + ", ".join(["digest", *(self.value(type, 1) for type in results[1:])])
        )
        self.deepest = 0
        self.line("@vy.func")
        with self.suite(f"def {name}({', '.join(['t, n, w', *arrays, *declared])}):", False):
            self._locals()
            self.block(self.pick(1, 2, 3))
            self.digest(self.variables)
            self.leave()
        self.line("")
        self.helpers.append(Helper(name, arrays, types, results, self.deepest))
        self.variables, self.owned, self.leave = [], [], None

    def _invocation(self) -> None:
        self.axes = ["i", "j", "k"][: len(self.grid)]
        flat = "i"
        for axis, name in enumerate(self.axes):
            self.line(f"{name} = vy.global_id({axis})")
            self.variables.append(Variable(name, I32, axis < len(self.grid) - 1))
            if axis:
                self._parameter(f"size{axis}", self.pick("i32", "Const[int]"), self.grid[axis])
                flat = f"({flat}) * size{axis} + {name}"
        self.line(f"t = {flat}")
        self.line("w = i32(w)")  # As a Const it would take the type of whatever it meets.
        if self.group:
            self.line("lane, group = vy.local_id(), vy.group_id()")
            self.variables += [
                Variable("lane", I32, below=self.group),
                Variable("group", I32, True),
            ]
            for _ in range(self.pick(1, 2)):
                name, type, rank = self.fresh("s"), self.type(), self.pick(1, 1, 2)
                self.line(f"{name} = vy.shared({type}, {(self.group, 2)[:rank]})")
                self.shared.append(Input(name, type, "any", rank))

    def _parameters(self) -> None:
        for _ in range(self.pick(1, 2)):
            name, type = self.fresh("c"), self.type()
            self._parameter(name, type.name, random_values(self.data, type, (1,)).item())
            self.variables.append(Variable(name, type, uniform=True))
        for _ in range(self.pick(1, 2)):
            self.owned.append(array := self._output(self.type(), self.chance(0.6)))
            if self.chance(0.2):
                twin = array._replace(
                    name=self.fresh("y"), readable=True, writable=self.chance(0.3)
                )
                access = "InOut" if twin.writable else "In"
                self._parameter(twin.name, access, SameAs(array.name))
                self.owned.append(twin)
        if self.chance(0.3):
            name, type = self.fresh("z"), self.type(self.atomic_types)
            shape = self.pick((1,), (7,), (300,), (3, 5))
            self._array(name, "InOut", type, shape)
            self.counters.append(
                (Input(name, type, "any", len(shape)), self.commuting_atomic(type))
            )

    def _body(self) -> None:
        self.depth = 1
        self._invocation()
        self._parameters()
        self._locals()
        self._array("digests", "Out", U32, (self.total,))
        if self.group:
            self.workgroup = self.group
            self._share()
            self.block(self.pick(2, 3, 4))
            self.workgroup = 0
        self.leave = lambda: self.line("digests[t] = ~digest; return")
        self.block(self.pick(1, 2) if self.group else self.pick(2, 4, 6))
        assigned = [variable for variable in self.variables if variable.assignable]
        self.digest(assigned[:-4])
        for name, type, *_ in assigned[-4:]:
            array = self._output(type, readable=False)
            self.line(f"{array.name}[{array.place()}] = {name}")
        self.line("digests[t] = digest")
