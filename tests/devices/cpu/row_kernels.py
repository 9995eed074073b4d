"""Random kernels whose loops walk along rows, as strips, tiles and hoisted checks need."""

import random

import numpy as np

from vyre.conform.case import ArrayArgument, Case, random_values
from vyre.conform.expressions import PRELUDE, Expressions, Variable
from vyre.ir.types import BOOL, F32, I32
from vyre.runtime.backend import Capabilities

MARGIN = 3  # The columns on each side of those that a loop's index visits.
KINDS = "rows", "rows", "serial", "workgroup", "cells"


class Writer(Expressions):
    """In a kernel of "cells", the lanes are columns, and the rows `i` may share what they read."""

    def __init__(self, seed):
        rng = random.Random(seed)
        super().__init__(rng, rng.random() < 0.2, False, Capabilities(""))
        self.favourites.append(F32)
        self.kind, self.data = KINDS[seed % len(KINDS)], np.random.default_rng(seed)
        self.rows = {"serial": 1, "workgroup": 64}.get(self.kind) or self.pick(5, 16, 37, 50)
        self.n = self.pick(9, 19, 32, 35, 50, 67)
        self.arguments = {"n": self.n, "c": MARGIN + rng.randrange(self.n)}
        self.annotations, self.lines = {"n": "i32", "c": "i32"}, []
        self.inputs = {name: self.array(name, "In") for name in "abv"}
        self.outputs = {name: self.array(name, "InOut") for name in "yz"}

    def array(self, name, access):
        type, width = self.type(), self.n + 2 * MARGIN
        height = max(self.rows, width) if access == "In" else self.rows
        shape = (height * width,) if name == "v" else (height, width)
        if self.chance(0.06):  # Too short, so that a late iteration faults.
            shape = (*shape[:-1], shape[-1] - self.pick(4, 11))
        layout = self.pick("dense", "dense", "dense", "inset", "inset", "inset", "strided")
        self.arguments[name] = ArrayArgument(random_values(self.data, type, shape), layout)
        self.annotations[name] = access
        return type

    def column(self):
        if self.kind == "serial" and self.chance(0.5):  # Only a test can tell if these meet `k`.
            return self.pick("c", "k + c % 3", f"n + {2 * MARGIN - 1} - k")
        return self.pick("k", "k", "k", "k - 1", "k + 1", "k - 3", "c", f"n + {2 * MARGIN - 1} - k")

    def load(self, depth):
        if self.kind == "cells":
            text = self.pick("a[i, k]", "a[i, k + 1]", "b[k, j]", "b[k, j]", "b[j, k]", "v[k + j]")
            return text, self.inputs[text[0]]
        if self.chance(0.3):
            name = self.pick(*self.outputs)
            return f"{name}[i, {self.column()}]", self.outputs[name]
        name = self.pick(*self.inputs)
        if name != "v":
            return f"{name}[{self.pick('i', 'i', 'i', 'c')}, {self.column()}]", self.inputs[name]
        scattered = f"u32(tame(a[i, k])) % {self.pick('u32(n)', 'u32(n)', '4001')}"
        return f"v[{self.pick('k', 'i * n + k', 'i * n + k', '2 * k', scattered)}]", self.inputs[
            "v"
        ]

    def bounds(self):
        options = [f"{MARGIN}, n + {MARGIN}"] * 3 + [f"n + {MARGIN - 1}, {MARGIN - 1}, -1"] * 2
        if self.kind != "cells":
            options += [f"{MARGIN} + i % 7, c", f"i64({MARGIN}), i64(c)", f"{MARGIN}, c, 2"]
        if self.kind == "workgroup":
            options += [f"{MARGIN} + vy.local_id(), n, {self.pick(1, 4, 32)}"] * 3
        return self.pick(*options)

    def statement(self, totals):
        if self.kind != "cells" and self.chance(0.55):
            name = self.pick(*self.outputs)
            type = self.outputs[name]
            value = self.value(type, 1)
            if self.chance(0.4):
                other = self.pick(
                    "k - 1", "k + 1", "k - 2", self.column(), self.column(), self.column()
                )
                value = f"{value} {'^' if type is BOOL else '+'} {name}[i, {other}]"
            elif self.chance(0.3):
                value = f"{type}({self.pick(*totals).name})"
            return f"{name}[i, {self.pick('k', 'k', 'k', 'k + 1')}] = {value}"
        name, type, *_ = self.pick(*totals)
        term = self.value(type, self.pick(0, 1, 1, 2))
        operators = "&|^" if type is BOOL else "++-*" if type.is_float else "++^|&-"
        return self.pick(
            *[f"{name} {self.rng.choice(operators)}= {term}"] * 3,
            f"{name} = {self.pick('min', 'max')}({name}, {term})",
        )

    def case(self):
        types = [self.type() for _ in range(1 if self.kind == "cells" else 2)]
        totals = [Variable(f"t{k}", type) for k, type in enumerate(types)]
        self.variables = [Variable("i", I32), Variable("k", I32)]
        is_cells = self.kind == "cells"
        grid = (self.rows, self.n) if is_cells else (self.rows,)
        lines = ["i = vy.global_id(0)", *["j = vy.global_id(1)"] * is_cells]
        lines += [f"{name} = {type}({self.literal(type)})" for name, type, *_ in totals]
        for _ in range(self.pick(1, 2)):
            lines.append(f"for k in range({self.bounds()}):")
            for _ in range(self.pick(1, 1, 2)):
                guard = f"if {self.condition(0)}: " if self.chance(0.15) else ""
                lines.append(f"    {guard}{self.statement(totals)}")
        for name, type, *_ in totals:
            self.arguments[f"{name}s"] = ArrayArgument(np.zeros(grid, type.dtype))
            self.annotations[f"{name}s"] = "Out"
            lines.append(f"{name}s[i{', j' * is_cells}] = {name}")
        if self.kind == "rows" and self.chance(0.2):  # Some lanes are idle.
            lines[1:] = ["if i % 5 != 1:", *(f"    {line}" for line in lines[1:])]
        group = {"serial": 1, "workgroup": 32}.get(self.kind)
        options = f"workgroup={group}, checks={'quiet' if self.quiet else 'fault'!r}"
        parameters = ", ".join(f"{name}: {text}" for name, text in self.annotations.items())
        header = [PRELUDE, f"@vy.kernel({options})", f"def main({parameters}):"]
        source = "\n".join([*header, *(f"    {line}" for line in lines), ""])
        return Case(source, grid, self.arguments)
