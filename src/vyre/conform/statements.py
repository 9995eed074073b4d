"""Write random statements. Every loop ends soon, and a whole workgroup reaches each collective."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from vyre.conform.accesses import Accesses, Input
from vyre.conform.expressions import INTEGERS, Variable
from vyre.ir.rules import ATOMIC_KINDS
from vyre.ir.types import BOOL, I32, U32, ScalarType
from vyre.runtime.backend import Capabilities

_MAX_LOOPS = 3


class Helper(NamedTuple):
    name: str
    arrays: list[str]
    parameters: list[ScalarType]
    results: list[ScalarType]
    loops: int  # How deeply its loops nest.


class Statements(Accesses):
    max_depth = 4

    def __init__(self, rng: random.Random, quiet: bool, library: bool, has: Capabilities) -> None:
        super().__init__(rng, quiet, library, has)
        self.lines: list[str] = []
        self.depth = 0
        self.serials = count()
        self.helpers: list[Helper] = []
        self.counters: list[tuple[Input, str]] = []  # Arrays that one kind of atomic updates.
        self.workgroup = 0  # Not zero while collectives may be written.
        self.divergent = False
        self.loops: list[bool] = []  # For each enclosing loop, whether it must stay uniform.
        self.deepest = 0
        self.leave: Callable[[], None] | None = None  # Writes a return, where one is allowed.

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.serials)}"

    @contextmanager
    def suite(self, header: str, divergent: bool) -> Iterator[None]:
        self.line(header)
        known, outer = len(self.variables), self.divergent
        self.depth, self.divergent = self.depth + 1, outer or divergent
        yield
        self.depth, self.divergent = self.depth - 1, outer
        del self.variables[known:]

    def define(self, type: ScalarType, text: str, uniform: bool = False) -> str:
        name = self.fresh("v")
        self.line(f"{name} = {text}")
        self.variables.append(Variable(name, type, uniform, assignable=True))
        return name

    def declare(self) -> None:
        type, uniform = self.type(), not self.divergent and self.chance(0.25)
        with self.uniformly(uniform):
            self.define(type, self.value(type), uniform)

    def block(self, size: int) -> None:
        """Statements whose results all count, as they end up in the variable `digest`."""
        known = len(self.variables)
        for _ in range(size):
            self._statement()
        if self.depth > 1:
            self.digest(self.variables[known:])

    def digest(self, variables: list[Variable]) -> None:
        for name, type, *_ in variables:
            bits = f"vy.bitcast({type.unsigned}, tame({name}))" if type.is_float else name
            folded = f"{bits} ^ ({bits} >> 32)" if type.bits == 64 else bits
            self.line(f"digest = digest * 31 + u32({folded})")

    def _statement(self) -> None:
        options = [self.declare, self._assign, self._assign, self._assign, self._swap]
        options += [self.store, self.store, self._atomic, self._call, self._jump]
        if self.depth < self.max_depth:
            options += [self._if, self._if]
            options += [self._for, self._for, self._while] * (len(self.loops) < _MAX_LOOPS)
        if self.workgroup and not self.divergent:
            options += [self._share, self._share, self._subgroup, self._subgroup]
        self.rng.choice(options)()

    def _targets(self) -> list[Variable]:
        return [v for v in self.variables if v.assignable and not (v.uniform and self.divergent)]

    def _update(self, target: str, type: ScalarType, readable: bool = True) -> None:
        operators = "^|" if type is BOOL else "+-*" if type.is_float else "++-*^|"
        operator = self.rng.choice(operators) if readable and self.chance(0.6) else ""
        self.line(f"{target} {operator}= {self.value(type, self.pick(0, 1, 2, 3))}")

    def _assign(self) -> None:
        target = self.rng.choice(self._targets())
        with self.uniformly(target.uniform or self.chance(0.15)):
            self._update(target.name, target.type)

    def _swap(self) -> None:
        a, b = self.rng.choices([v for v in self._targets() if not v.uniform], k=2)
        self.line(f"{a.name}, {b.name} = {a.type}({b.name}), {self.value(b.type, 1)}")

    def store(self) -> None:
        targets = [array for array in self.owned if array.writable]
        if not targets:
            return self._assign()
        name, type, index, readable, _, atomic = self.rng.choice(targets)
        if not (atomic and type in self.atomic_types and self.chance(0.3)):
            return self._update(f"{name}[{index()}]", type, readable)
        kind = self.pick(*(kind for kind, kinds in ATOMIC_KINDS.items() if type.kind in kinds))
        operands = f"{name}, ({index()})"
        if type.is_integer and self.chance(0.3):
            kind, operands = "cas", f"{operands}, {self.pick(f'{name}[{index()}]', '1')}"
        self.define(type, f"vy.atomic_{kind}({operands}, {self.value(type, 1)})")

    def commuting_atomic(self, type: ScalarType) -> str:
        """A kind of atomic whose order does not show in the array."""
        if type.is_float:
            return self.pick("min", "max")
        return self.pick("and", "or", "xor", *["add", "add", "min", "max"] * type.is_integer)

    def _atomic(self) -> None:
        if not self.counters:
            return self.store()
        array, kind = self.rng.choice(self.counters)
        if self.chance(0.1):
            self.line(f"vy.prefetch({array.name}, ({self.anywhere(array)}))")
        with self.uniformly(self.chance(0.3)):
            index = self.anywhere(array)
        self.line(f"vy.atomic_{kind}({array.name}, ({index}), {self.value(array.type, 1)})")

    def _call(self) -> None:
        options = [h for h in self.helpers if h.loops + len(self.loops) <= _MAX_LOOPS]
        if not options:
            return self.declare()
        helper = self.rng.choice(options)
        self.deepest = max(self.deepest, helper.loops + len(self.loops))
        args = ["t", "n", "w", *helper.arrays, *(self.value(t, 1) for t in helper.parameters)]
        results = [Variable(self.fresh("v"), type, assignable=True) for type in helper.results]
        self.line(f"{', '.join(v.name for v in results)} = {helper.name}({', '.join(args)})")
        self.variables += results

    def _test(self, uniform: bool) -> str:
        with self.uniformly(uniform):
            return self.condition()

    def _if(self) -> None:
        uniform = self.chance(0.6 if self.workgroup else 0.3)
        for keyword in self.pick(["if"], ["if"], ["if", "else"], ["if", "elif", "else"]):
            header = "else:" if keyword == "else" else f"{keyword} {self._test(uniform)}:"
            with self.suite(header, not uniform):
                self.block(self.pick(1, 1, 2))
                if keyword == "if" and self.chance(0.25):
                    self._take_jump()

    def _jump(self) -> None:
        uniform = self.loops[-1:] == [True] or self.chance(0.2)
        with self.suite(f"if {self._test(uniform)}:", not uniform):
            if self.chance(0.5):
                self._assign()
            self._take_jump()

    def _take_jump(self) -> None:
        in_loop = bool(self.loops) and not (self.loops[-1] and self.divergent)
        if in_loop and self.chance(0.8):
            self.line(self.pick("break", "continue"))
        elif self.leave and self.chance(0.6):
            self.leave()
        else:
            self._assign()

    def _range(self) -> tuple[str, ScalarType, int | None]:
        """Arguments for a short range, the type of its index, and a bound on that if any."""
        trips = self.pick(3, 4, 8 if not self.loops else 3)
        stop, start = self.small(trips + 1), self.small(3, 0)
        step = self.pick("1", "2", "3", f"{self.small(3, 0)} + 1")
        if self.chance(0.7):
            down = f"{stop} - 1, {start} - 1, -({step})"
            return self.pick(stop, str(trips), f"{start}, {stop}, {step}", down), I32, trips
        if self.chance(0.3):
            return f"{stop}, {start}, (2 if {self.condition(0)} else -1)", I32, trips + 1
        if not self.uniform and self.chance(0.5):
            options = f"t, min(t + {trips}, n)", "max(t - 2, 0), t + 1", "t, n, n // 3 + 1"
            return self.rng.choice(options), I32, None
        # A range that ends at the top of its type must not wrap round.
        type = self.type([type for type in INTEGERS if type.bits >= 32])
        return f"{type}({type.max}) - {type}({stop}), {type.max}, {type}({step})", type, None

    @contextmanager
    def _loop(self, header: str, uniform: bool) -> Iterator[None]:
        self.loops.append(uniform and not self.divergent and self.chance(0.7))
        self.deepest = max(self.deepest, len(self.loops))
        with self.suite(header, not self.loops[-1]):
            yield
            self.block(self.pick(1, 2, 3))
            if self.chance(0.3):
                self._jump()
                self._assign()
        self.loops.pop()

    def _for(self) -> None:
        uniform, name = self.chance(0.7 if self.workgroup else 0.4), self.fresh("k")
        with self.uniformly(uniform):
            bounds, type, below = self._range()
        with self._loop(f"for {name} in range({bounds}):", uniform):
            self.variables.append(Variable(name, type, not self.divergent, below=below))

    def _while(self) -> None:
        uniform, fuel = self.chance(0.6 if self.workgroup else 0.3), self.fresh("fuel")
        with self.uniformly(uniform):
            self.line(f"{fuel} = {self.small(5)}")
            test = self.pick("True", f"{fuel} > 0", f"{fuel} > 0 and {self.condition(0)}")
        with self._loop(f"while {test}:", uniform):
            self.line(f"{fuel} -= 1")
            if test == "True":
                with self.suite(f"if {fuel} < 0:", divergent=False):
                    self.line("break")
            self.variables.append(Variable(fuel, I32, not self.divergent, below=4))

    def _share(self) -> None:
        """Write to a shared array between two barriers, so that all other code may read it."""
        array, size = self.rng.choice(self.shared), self.workgroup
        value = self.define(array.type, self.value(array.type))
        test = self.define(BOOL, self.condition()) if self.chance(0.4) else "True"
        place = self.pick("lane", f"{size - 1} - lane", f"(lane + w) % {size}")
        place += "" if array.rank == 1 else self.pick(", 0", ", 1", ", lane & 1")
        write = f"{array.name}[{place}] = {value}"
        if array.type in self.atomic_types and self.chance(0.3):
            index = ", ".join([self.define(I32, self.small(size)), "1"][: array.rank])
            write = (
                f"vy.atomic_{self.commuting_atomic(array.type)}({array.name}, ({index}), {value})"
            )
        self.line("vy.barrier()")
        with self.suite(f"if {test}:", divergent=True):
            self.line(write)
        self.line("vy.barrier()")
        self.define(array.type, f"{array.name}[{self.anywhere(array)}]")

    def _subgroup(self) -> None:
        if self.workgroup % 32:
            return self._share()
        type, kind = self.type(), self.pick("sum", "min", "max", "ballot", "shuffle", "compress")
        operands = self.value(type)
        if kind == "compress":
            operands += ", " + self.condition()
        if kind == "shuffle":
            operands += ", " + self.pick("3", "lane ^ 1", "lane - 1", "w", self.value(I32, 1))
        result = U32 if kind == "ballot" else I32 if (kind, type) == ("sum", BOOL) else type
        self.define(result, f"vy.subgroup_{kind}({operands})")
