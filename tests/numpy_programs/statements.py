"""Seeded random programs of Python's integers: nests with jumps, indices, slices and ranges.

Pass `generate` to `generator.check`.
"""

import random

import numpy as np
from numpy_programs.generator import Case, compiled

_FORMS = (
    *("({} + {})", "({} - {})", "({} * {} % 11)", "({} // {})", "({} % {})", "({} & {})"),
    *("min({}, {})", "max({}, {})", "abs({} // -2)", "({} >> 1)", "({} % 3)"),
    *("int(x[{} % len(x)])", "int(x[{}])", "len(x[{}:{}])", "int(x[{}:{}:-2].sum())"),
    *("int(x[{}:{}:m].sum())", "len(range({}, {}, 3))", "len(range({}, {}, -2))"),
)
_RANGES = "n", "len(x)", "3", "6", "1, m", "n, -2, -1", "m, n + 4, 2", "{} % 4", "{} % 3, len(x)"


class _Writer:
    def __init__(self, rng, is_narrow=False):
        self.rng, self.loops = rng, 0
        self.forms = _FORMS + ("x[{} % len(x)]",) * 5 * is_narrow  # Numbers of two types then meet.

    def number(self, names, depth=2):
        if depth == 0:
            return self.rng.choice([*names, *names, "1", "2", "-1", "-5", "len(x)", "n", "m"])
        a, b = (self.number(names, self.rng.randrange(depth)) for _ in "ab")
        if self.rng.random() < 0.06:
            return f"({a} if {self.test(names, 0)} else {b})"
        return self.rng.choice(self.forms).format(a, b)

    def test(self, names, depth=1):
        if depth and self.rng.random() < 0.4:
            join = self.rng.choice(["and", "or", "and not"])
            return f"({self.test(names, 0)} {join} {self.test(names, 0)})"
        comparison = self.rng.choice(["<", "<=", "==", "!=", ">"])
        return f"{self.number(names, depth)} {comparison} {self.number(names, depth)}"

    def block(self, names, depth, in_loop, may_jump=False):
        lines = []
        for _ in range(self.rng.randint(1, 3)):
            lines += self.statement(names, depth, in_loop)
        if may_jump and self.rng.random() < 0.5:
            jumps = ["break", "continue"] * 2 * in_loop
            lines.append(self.rng.choice([f"return ({self.number(names, 1)},)", *jumps]))
        return ["    " + line for line in lines]

    def statement(self, names, depth, in_loop):
        choice = self.rng.choice
        nests = ["if", "if", "for", "for", "while"] * (depth > 0)
        kind = choice(["assign", "assign", "assign", "store", *nests])
        if kind == "assign":
            return [f"{choice('abc')} {choice(['=', '+=', '-='])} {self.number(names)}"]
        if kind == "store":
            return [f"x[{self.number(names, 1)} % len(x)] = {self.number(names, 1)} % 7"]
        if kind == "if":
            lines = [f"if {self.test(names)}:", *self.block(names, depth - 1, in_loop, True)]
        else:
            self.loops += 1
            i = f"i{self.loops}"
            if kind == "for":
                lines = [f"for {i} in range({choice(_RANGES).format(self.number(names, 1))}):"]
            else:
                lines = [f"{i} = 0", f"while {i} < 3 and {self.test(names)}:", f"    {i} += 1"]
            lines += self.block([*names, i, i], depth - 1, True)
        if self.rng.random() < 0.3:
            lines += ["else:", *self.block(names, depth - 1, in_loop, True)]
        return lines


def generate(seed):
    rng = random.Random(seed)
    writer, lines = _Writer(rng, is_narrow := seed % 2), ["a, b, c = 0, 1, n"]
    for depth in (2, 3, 1):
        lines += writer.statement(list("abc"), depth, False)

    def arguments():
        x = np.array([rng.randint(-3, 6) for _ in range(rng.randint(1, 7))])
        return (
            x.astype(np.int16 if is_narrow else int),
            rng.randint(-1, 4),
            rng.choice([1, 2, 3, -1, 0]),
        )

    made = compiled(lines, "(a + 3 * b + 7 * c,)", f"<statements {seed}>", ["x", "n", "m"])
    return Case(*made, [arguments() for _ in range(5)])
