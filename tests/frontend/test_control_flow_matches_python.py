"""Random integer programs, run as a kernel and as plain Python. Python shares no code with vyre."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

import vyre as vy

INVOCATIONS = 24


class Writer:
    """Values stay below 1009 in size, so 32 bits and Python's integers agree."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.lines = []
        self.helpers = []
        self.serial = 0

    def fresh(self, prefix):
        self.serial += 1
        return f"{prefix}{self.serial}"

    def atom(self, names):
        return self.rng.choice(sorted(names)) if self.rng.random() < 0.75 else self.number()

    def number(self):
        return str(self.rng.randint(-3, 9))

    def test(self, names):
        a, b, c = (self.atom(names) for _ in range(3))
        return self.rng.choice(
            [
                f"({a} + i) % 3 == 0",
                f"({a} ^ i) & 1",
                f"{a} < {b}",
                f"{a} % 5 < {b} % 7 <= {c}",
                f"{a} > 2 and note(log, i, {b}) % 2",
                f"not {a} % 2 or note(log, i, {b}) > {c}",
                f"{a} % 4 in (1, {b})",
                self.rng.choice(["True", "False", "i > 100", "i >= 0"]),
            ]
        )

    def value(self, names):
        a, b, c = (self.atom(names) for _ in range(3))
        return self.rng.choice(
            [
                a,
                self.number(),
                f"({a} * {b} + {c} + i) % 1009",
                f"({a} - {b}) // 2",
                f"({a} if {self.test(names)} else {b})",
                f"({a} and {b} or {c})",
                f"min({a}, {b})",
                f"({a}, {b}, {c})[i % 3]",
            ]
        )

    def block(self, depth, names, in_loop, leave, size):
        """Write statements. Return the names that are then assigned, or None after a jump."""
        names = set(names)
        for _ in range(size):
            names = self.statement(depth, names, in_loop, leave)
            if names is None:
                return None
        return names

    def put(self, depth, text):
        self.lines.append("    " * depth + text)

    def statement(self, depth, names, in_loop, leave):
        rng = self.rng
        kinds = ["assign"] * 3 + ["swap", "note", "call"] + ["jump"] * 2 * (depth > 1)
        kind = rng.choice(kinds + ["if", "if", "if", "for", "while", "tuple"] * (depth < 5))
        first, second = rng.sample("abcdef", 2)
        if kind == "jump":
            jumps = ["break", "continue"] * 2 * in_loop
            self.put(depth, rng.choice([*jumps, leave(names)]))
            return None
        if kind in ("if", "for", "while", "tuple"):
            return getattr(self, f"write_{kind}")(depth, names, in_loop, leave)
        if kind == "note":
            self.put(depth, f"note(log, i, {self.value(names)})")
            return names
        if kind == "assign":
            self.put(depth, f"{first} = {self.value(names)}")
            return names | {first}
        right = f"{self.value(names)}, {self.atom(names)}"
        if kind == "call" and self.helpers:
            right = f"{rng.choice(self.helpers)}(log, i, {right})"
        self.put(depth, f"{first}, {second} = {right}")
        return names | {first, second}

    def write_if(self, depth, names, in_loop, leave):
        keywords = ["if", *["elif"] * self.rng.choice([0, 0, 0, 1, 2] + [18] * (depth == 2))]
        keywords += ["else"] * self.rng.randint(0, 1)
        ends = [] if "else" in keywords else [names]
        for k, keyword in enumerate(keywords):
            test = f"i == {k}" if len(keywords) > 9 and k % 6 != 5 else self.test(names)
            self.put(depth, "else:" if keyword == "else" else f"{keyword} {test}:")
            size = self.rng.randint(1, 1 if len(keywords) > 9 else 3)
            ends.append(self.block(depth + 1, names, in_loop, leave, size))
        ends = [end for end in ends if end is not None]
        return set.intersection(*ends) if ends else None

    def write_for(self, depth, names, in_loop, leave):
        index, a = self.rng.choice([self.fresh("k"), "a", "c"]), self.atom(names)
        bounds = [
            "3",
            "0",
            f"{a} % 4",
            f"{a} % 3, 5, 2",
            f"{a} % 4, -1, -1",
            "2, i % 5, i % 2 * 2 - 1",
        ]
        self.put(depth, f"for {index} in range({self.rng.choice(bounds)}):")
        self.block(depth + 1, names | {index}, True, leave, self.rng.randint(1, 4))
        return names

    def write_tuple(self, depth, names, in_loop, leave):
        self.put(depth, f"for d in ({self.atom(names)}, {self.atom(names)}):")
        self.block(depth + 1, names | {"d"}, False, leave, self.rng.randint(1, 2))
        return names

    def write_while(self, depth, names, in_loop, leave):
        fuel = self.fresh("fuel")
        self.put(depth, f"{fuel} = {self.atom(names)} % 4")
        if self.rng.random() < 0.5:
            self.put(depth, f"while ({fuel} := {fuel} - 1) >= 0 and ({self.test(names)}):")
        else:
            self.put(depth, "while True:")
            self.put(depth + 1, f"{fuel} -= 1; e = {self.value(names)}")
            self.put(depth + 1, f"if {fuel} < 0: break")
            names = names | {"e"}
        self.block(depth + 1, names | {fuel}, True, leave, self.rng.randint(1, 4))
        return names

    def function(self, leave):
        names = self.block(1, {"a", "b"}, False, leave, self.rng.randint(2, 5))
        if names is not None:
            for name in sorted(names):
                self.put(1, f"note(log, i, {name})")
            self.put(1, leave(names))

    def program(self):
        self.lines += ["@vy.func", "def note(log, i, x):"]
        self.lines += ["    log[i] = (log[i] * 31 + x + 7) % 1000003", "    return x"]
        for _ in range(self.rng.randint(0, 2)):
            name = self.fresh("helper")
            self.lines += ["@vy.func", f"def {name}(log, i, a, b):"]
            self.function(lambda names: f"return {self.value(names)}, {self.atom(names)}")
            self.helpers.append(name)
        self.lines += ["@vy.kernel", "def main(log: vy.InOut):"]
        self.lines += ["    i = vy.global_id()", "    a, b = i, 5"]
        self.function(lambda names: "return")
        return "\n".join(self.lines)


def run_in_python(text):
    log = [0] * INVOCATIONS
    ids = iter(range(INVOCATIONS))
    plain = SimpleNamespace(func=lambda f: f, kernel=lambda f: f, InOut=0, global_id=ids.__next__)
    module = {"vy": plain}
    exec(text, module)
    for _ in log:
        module["main"](log)
    return log


def check(seed):
    text = Writer(seed).program()
    log = np.zeros(INVOCATIONS, np.int32)
    vy.from_source(text)[INVOCATIONS](log)
    assert log.tolist() == run_in_python(text), text


@pytest.mark.parametrize("first", range(0, 40, 20))
def test_the_reference_runs_a_program_as_python_does(first):
    with vy.device("reference"):
        for seed in range(first, first + 20):
            check(seed)


@pytest.mark.parametrize("seed", range(200, 207))
def test_the_cpu_runs_a_program_as_python_does(seed):
    with vy.device("cpu"):
        check(seed)
