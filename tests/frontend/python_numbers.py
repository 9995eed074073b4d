"""Random kernels on numbers without a named width, and CPython's results for the same text.

    python tests/frontend/python_numbers.py FIRST_SEED COUNT [DEVICE]

Python's integers never overflow, so the text is also watched for one that needs more than 64 bits.
A kernel may then fault. It may never give another number than Python's.
"""

import ast
import math
import random
import sys
from types import SimpleNamespace

import numpy as np

import vyre as vy

LANES, LENGTH = 11, 8
EDGES = [2**k + d for k in (7, 8, 15, 16, 24, 30, 31, 32, 33, 53, 61, 62) for d in (-1, 0, 1)]
INPUTS = {"small": "u1", "words": "i4", "unsigned": "u4", "longs": "i8"}
OUTPUTS = {
    "bytes_": "u1",
    "ints": "i4",
    "uints": "u4",
    "wide": "i8",
    "singles": "f4",
    "reals": "f8",
}

HEADER = f"""
@vy.func
def blend(a, b: int, scale=0.1):
    if a > b:
        return a - b, scale * b
    return b * 3 + a, a / 7

@vy.kernel
def main(n: int, m: int, t: float, y: In[float], {", ".join(f"{name}: In[int]" for name in INPUTS)},
         {", ".join(f"{name}: Out" for name in OUTPUTS)}):
    i = vy.global_id()
"""


class Writer:
    """Writes statements on integers `a` to `d`, doubles `p` and `q`, and an f32 `s`."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.indices = []
        self.lines = []

    def chance(self, probability):
        return self.random.random() < probability

    def literal(self):
        size = self.pick(EDGES) if self.chance(0.15) else self.random.randrange(12)
        return f"({-size})" if self.chance(0.2) else str(size)

    def changing(self):
        return self.pick([*"abcdabcdiinm", "len(y)", *self.indices, *self.indices])

    def element(self):
        return f"{self.pick([*INPUTS, 'small', 'words'])}[{self.integer(0)} % {LENGTH}]"

    def operand(self, depth):
        """An element has a named type, and may only stand beside an unnamed integer."""
        return self.pick([self.literal, self.literal, self.element, lambda: self.integer(depth)])()

    def integer(self, depth=2):
        if depth <= 0:
            return self.changing()
        a, b = self.integer(depth - 1), self.operand(depth - 1)
        one, other = (a, b) if self.chance(0.6) else (b, a)
        forms = [
            *[lambda: f"({one} {self.pick('++--*')} {other})"] * 5,
            lambda: f"({one} {self.pick('&&|^')} {other})",
            lambda: (
                f"({a} {self.pick(['//', '%', '%'])} {self.pick([3, 8, -5, 1000, 2**31, 2**40])})"
            ),
            lambda: f"({a} {self.pick(['//', '%'])} ({self.integer(depth - 1)} | 1))",
            lambda: f"({a} {self.pick(['<<', '>>'])} {self.pick([1, 5, 24, 31, 32, 40])})",
            lambda: (
                f"({a} {self.pick(['<<', '>>'])} ({self.changing()} & {self.pick([7, 31, 63])}))"
            ),
            lambda: f"{self.pick(['min', 'max'])}({one}, {other})",
            lambda: f"min(max({a}, {self.literal()}), {self.literal()})",
            lambda: f"{self.pick(['abs', '-', '~'])}({a})",
            lambda: f"({a} if {self.condition(depth - 1)} else {b})",
            lambda: f"({a} + ({self.condition(depth - 1)}))",
            lambda: f"int({self.pick([self.element, lambda: self.double(depth - 1)])()})",
            lambda: f"int({self.pick(['u32', 'i32', 'u8'])}({a}))",
            lambda: f"({a} ** 2)",
            lambda: f"((7, {self.literal()})[{a} & 1] * {self.element()})",
            lambda: f"blend({a}, {b})[0]",
        ]
        return self.pick(forms)()

    def double(self, depth=2):
        if depth <= 0:
            return self.pick(["p", "q", "t", "tenth", "pair[1]"])
        # Python divides larger integers without rounding them first.
        a, whole = self.double(depth - 1), f"({self.integer(depth - 1)} % {2**53})"
        forms = [
            *[lambda: f"({a} {self.pick('+-*')} {self.double(depth - 1)})"] * 2,
            lambda: f"({a} {self.pick('+-*')} {self.operand(depth - 1).replace('longs', 'words')})",
            lambda: f"({whole} / {self.pick(['len(y)', '3', '(i + 1)'])})",
            lambda: f"({whole} * {self.pick(['0.1', '1e-3', '0.5'])})",
            lambda: f"math.sqrt({whole})",
            lambda: f"float({self.single(depth - 1)})",
            lambda: f"blend({self.changing()} % 1000, {whole})[1]",
            lambda: f"({a} if {self.condition(depth - 1)} else 0.3)",
        ]
        return self.pick(forms)()

    def single(self, depth=2):
        if depth <= 0:
            return f"y[{self.changing()} % {LENGTH}]"
        # Without `float`, a double that comes from `longs` would not be rounded.
        double = f"float({self.double(depth - 1)})"
        other = self.pick([double, f"({self.changing()} % {2**40})", "s", "0.1"])
        return f"({self.single(depth - 1)} {self.pick('+-*')} {other})"

    def condition(self, depth=1):
        a, order = self.integer(depth), self.pick(["<", "<=", ">", ">=", "==", "!="])
        forms = [
            *[lambda: f"{a} {order} {self.operand(depth)}"] * 3,
            lambda: f"{self.literal()} <= {a} < {self.literal()}",
            lambda: f"{a} {order} {self.double(0)}",
            lambda: f"not {a}",
        ]
        first = self.pick(forms)()
        return (
            f"{first} {self.pick(['and', 'or'])} {self.condition(0)}" if self.chance(0.2) else first
        )

    def block(self, depth, in_loop=False):
        for _ in range(self.random.randint(1, 3) + (depth == 1)):
            self.statement(depth, in_loop)

    def statement(self, depth, in_loop):
        def write(text):
            self.lines.append("    " * depth + text)

        kind, name = self.random.randrange(12 if depth < 4 else 7), self.pick("abcd")
        if kind < 2:
            write(f"{name} = {self.literal() if self.chance(0.3) else self.integer()}")
        elif kind < 5:
            write(f"{name} {self.pick('+++--*^')}= {self.pick(['1', self.operand(1)])}")
        elif kind == 5:
            write(
                self.pick(
                    [f"p += {self.double()}", f"q = {self.double()}", f"s += {self.single()}"]
                )
            )
        elif kind == 6:
            jump = self.pick(["break", "continue"]) if in_loop else "return"
            write(f"if {self.condition()} and i % 3 == 1: {jump}")
        elif kind < 9:
            write(f"if {self.condition()}:")
            self.block(depth + 1, in_loop)
            if self.chance(0.4):
                write("else:")
                self.block(depth + 1, in_loop)
        else:
            self.loop(depth, write)

    def loop(self, depth, write):
        index, start, count = f"k{depth}", self.integer(1), f"{self.changing()} % 5"
        ranges = [count, "4", "len(y)", f"{start}, {start} + {count}", f"{start}, {start} - 7, -2"]
        if self.chance(0.7):
            write(f"for {index} in range({self.pick(ranges)}):")
        else:
            write(f"{index} = 0")
            write(f"while {index} < {count} and ({self.condition()}):")
            write(f"    {index} += 1")
        self.indices.append(index)
        self.block(depth + 1, in_loop=True)
        self.indices.pop()

    def text(self):
        self.lines = [
            "    a = b = c = d = 0",
            "    p = q = s = 0.0",
            "    tenth, pair = 0.1, (3, 1e-9)",
        ]
        self.lines += ["    a, b, p, q = i, n, t, 0.7"]
        self.lines += ["    c = d = 1", "    s += y[0]"]
        self.block(1)
        stored = {
            "wide": "a ^ b ^ c ^ d",
            "reals": "p + q + float(s)",
            "singles": self.pick([self.double, self.single])(),
            self.pick(["bytes_", "ints", "ints", "uints"]): self.integer(1)
            + " % 200" * self.chance(0.6),
        }
        return HEADER + "\n".join(
            [*self.lines, *(f"    {k}[i] = {v}" for k, v in stored.items()), ""]
        )


class Watch(ast.NodeTransformer):
    def generic_visit(self, node):
        node = super().generic_visit(node)
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Call):
            return ast.Call(ast.Name("watch", ast.Load()), [node], [])
        if isinstance(node, ast.AugAssign):
            return [node, ast.parse(f"watch({node.target.id})").body[0]]
        return node


class Python:
    """Runs a kernel's text as plain Python, with lists in place of integer arrays."""

    def __init__(self, text):
        self.id, self.is_too_large = 0, False
        plain = SimpleNamespace(func=lambda f: f, kernel=lambda f: f, global_id=lambda: self.id)
        self.scope = {"vy": plain, "math": math, "In": list, "Out": list, "watch": self.watch}
        self.scope |= {name: self.wrapping(getattr(vy, name)) for name in ("u32", "i32", "u8")}
        exec(
            compile(ast.fix_missing_locations(Watch().visit(ast.parse(text))), "", "exec"),
            self.scope,
        )

    @staticmethod
    def wrapping(dtype):
        return lambda n: int(np.uint64(n % 2**64).astype(dtype))

    def watch(self, value):
        if isinstance(value, int) and not -(2**63) <= value < 2**63:
            self.is_too_large = True
            if value.bit_length() > 1000:
                raise OverflowError
        return value

    def run(self, scalars, inputs):
        """The outputs, or None if Python raises an error for a number."""
        outputs, self.is_too_large = empty_outputs(), False
        arrays = [inputs[0], *(array.tolist() for array in inputs[1:])]
        try:
            with np.errstate(all="ignore"):
                for self.id in range(LANES):
                    self.scope["main"](*scalars, *arrays, *outputs)
        except (OverflowError, ValueError):
            return None
        return outputs


def empty_outputs():
    return [np.zeros(LANES, dtype) for dtype in OUTPUTS.values()]


def arguments(rng, bits):
    """Integers of up to so many bits, many of them near a power of two."""

    def integer(dtype):
        info = np.iinfo(dtype)
        size = rng.choice([n for n in EDGES if n >> bits == 0] + [rng.getrandbits(bits)] * 8)
        return max(info.min, min(size * rng.choice([1, 1, -1]), info.max))

    y = np.array([rng.uniform(-3, 3) for _ in range(LENGTH)], np.float32)
    arrays = [np.array([integer(t) for _ in range(LENGTH)], t) for t in INPUTS.values()]
    return (integer("i4"), integer("i8"), rng.uniform(-1, 1) * 2**bits), [y, *arrays]


def check(seed, sizes=(3, 12, 31, 32, 63)):
    """Compare the current device with Python. Returns how many launches gave results."""
    text, rng, finished = Writer(seed).text(), random.Random(seed), 0
    main, python = vy.from_source(text), Python(text)
    for bits in sizes:
        scalars, inputs = arguments(rng, bits)
        expected, found = python.run(scalars, inputs), empty_outputs()
        context = f"seed {seed}, {scalars}, {inputs}\n{text}"
        try:
            main[LANES](*scalars, *inputs, *found)
        except OverflowError as fault:
            assert isinstance(fault, vy.KernelFault)
            assert expected is None or python.is_too_large, f"{fault}\n{context}"
            continue
        assert expected is not None, f"only Python raises an error, for {context}"
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, theirs, context)
        finished += 1
    return finished


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    with vy.device(sys.argv[3] if sys.argv[3:] else "reference"):
        print(sum(check(seed) for seed in range(first, first + count)), "launches agree")
