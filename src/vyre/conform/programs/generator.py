"""Write a random program. It has no data races, and reads no element before it is written."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from vyre.conform.programs.case import HEADER, PARAMETERS, ProgramCase, Shape, random_call

_CALLS = 4
_MAX_DEPTH = 2


class _Array(NamedTuple):
    name: str
    type: str
    shape: Shape

    def __str__(self) -> str:
        return self.name

    @property
    def memory(self) -> str:
        return "x" if self.name == "y" else self.name

    @property
    def is_exact(self) -> bool:
        return not any("?" in size for size in self.shape)


class _NoneSuits(Exception):
    """The program has no array for the chosen kind of statement."""


def _broadcast(a: Shape, b: Shape) -> Shape | None:
    sizes = []
    for first, second in zip_longest(a[::-1], b[::-1]):
        if first and second and first.rstrip("?") != second.rstrip("?"):
            return None
        sizes.append(min(filter(None, (first, second))))
    return tuple(sizes[::-1])


class _Writer:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.lines = ["@program", HEADER, "    n, m = x.size, z.size"]
        self.arrays = [_Array(name, *form) for name, form in PARAMETERS.items()]
        self.rng.shuffle(self.arrays)
        self.depth = 0
        self.least_size = self.rng.choice([0, 0, 1])
        # Each program leans to a few kinds of statement, so that they meet each other.
        self.kinds = [self.expression, self.assignment, self.pointwise, self.shifted] * 2
        rarer = [self.resized, self.grouped, self.two_axes, self.reduction, self.faulting]
        rarer += [self.loop, self.nested, self.indirect, self.reduction, self.plain_numpy]
        self.kinds += self.rng.sample(rarer + self.kinds, 4) * 2 + rarer[:4]

    def write(self, line: str) -> None:
        self.lines.append("    " * (self.depth + 1) + line)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick(self, suits: Callable[[_Array], object] = bool) -> _Array:
        """The latest arrays are the likeliest, which makes chains."""
        if not (found := list(filter(suits, self.arrays))):
            raise _NoneSuits
        return found[-1] if self.chance(0.45) else self.rng.choice(found)

    def vector(self) -> _Array:
        return self.pick(lambda a: len(a.shape) == 1 and a.is_exact)

    def define(self, text: str, type: str, shape: Shape) -> _Array:
        self.arrays.append(array := _Array(f"t{len(self.lines)}", type, shape))
        self.write(f"{array} = {text}")
        return array

    def target(self, type: str, shape: Shape, fills: bool, apart: Sequence[_Array] = ()) -> _Array:
        """A new or an old array for a kernel to write. It `fills` it if it writes every element."""
        if self.chance(0.35):
            taken = {array.memory for array in apart}
            with suppress(_NoneSuits):
                return self.pick(lambda a: a[1:] == (type, shape) and a.memory not in taken)
        maker = "empty" if fills else "zeros"
        return self.define(f"{maker}(({', '.join(shape)},), {type})", type, shape)

    def integer(self) -> str:
        cells = [array.name for array in self.arrays if array[1:] == ("i32", ())]
        return self.rng.choice(["2", "k", "k - 1", "m", *cells[-2:]])

    def operand(self, type: str, shape: Shape, inside: bool = False) -> tuple[str, Shape]:
        """Something to broadcast with `shape`, which it may have to stay `inside`."""

        def suits(array: _Array) -> bool:
            both = _broadcast(array.shape, shape)
            return both == shape if inside else both is not None

        if self.chance(0.2):
            return self.rng.choice(["3", "k", "n"] + ["s", "(s * 2)"] * (type == "f32")), shape
        array = self.pick(lambda a: suits(a) and type in (a.type, "f32"))
        text = array.name if array.type == type else f"{array}.astype(f32)"
        return text, _broadcast(array.shape, shape) or ()

    def expression(self) -> None:
        a = self.pick()
        b, shape = self.operand(a.type, a.shape)
        forms = [f"{a} + {b}", f"{b} - {a}", f"{a} * {b} - {a}", f"where({a} > {b}, {a}, -{b})"]
        forms += [f"abs({a}) / (abs({b}) + 1.5)" if a.type == "f32" else f"({a} ^ {b}) % 11"]
        if a.type == "f32" and self.chance(0.15):
            self.define(f"keep(({a} < {b}).astype(i32))", "i32", shape)
        else:
            self.define(f"keep({self.rng.choice(forms)})", a.type, shape)

    def plain_numpy(self) -> None:
        """Views, masks and scans, and the types that NumPy gives where a kernel would not."""
        a = self.pick(lambda a: a.shape and a.is_exact)
        whole = self.pick(lambda b: b.type == "i32" and _broadcast(b.shape, a.shape) == a.shape)
        forms = [
            (f"{a}[::-1] - {a}", a.type, a.shape),
            (f"{a}.T * 2", a.type, a.shape[::-1]),
            (f"({a}.astype(f32) / 7 + {whole}).astype(f32)", "f32", a.shape),
            (f"(({a} > 0) + ({whole} > 0)).astype(i32)", "i32", a.shape),
            (f"np.cumsum({a} > 0, axis=-1).astype(i32)", "i32", a.shape),
            (f"total({whole}[{whole} > 3][::2]).astype(i32)", "i32", ()),
        ]
        text, type, shape = self.rng.choice(forms)
        self.define(f"keep({text})", type, shape)

    def assignment(self) -> None:
        a = self.pick(lambda a: a.is_exact)
        b, _ = self.operand(a.type, a.shape, inside=True)
        forms = [f"{a}[...] = {b}", f"{a}[...] += {b}", f"{a}[...] = {b} - {a} * 2"]
        self.write(self.rng.choice(forms))

    def launch(self, name: str, grid: str, *args: object) -> None:
        self.write(f"{name}[{grid}]({', '.join(map(str, args))})")

    def pointwise(self) -> None:
        a = self.vector()
        b = self.pick(lambda b: b[1:] == a[1:])
        whole = ["scale", "scale", "mix", "split", "either", "measure", "table", "quiet_divide"]
        name = self.rng.choice([*whole, "accumulate", "positives", "repeat"])
        is_part = self.chance(0.15)
        out = self.target(*a[1:], fills=name in whole and not is_part)
        first: list[object] = [self.integer()] if name == "scale" else []
        first += [a, b] if name in ("mix", "split") else [a]
        self.launch(name, f"{a}.size" + " // 2" * is_part, *first, out)

    def shifted(self) -> None:
        a = self.vector()
        name = self.rng.choice(["neighbours", "behind", "window", "mirror", "quiet_shift"])
        self.launch(name, f"{a}.size", a, self.target(*a[1:], name != "quiet_shift", [a]))

    def resized(self) -> None:
        a = self.vector()
        (size,) = a.shape
        if self.chance(0.3):
            other = self.vector()
            out = self.target(a.type, other.shape, False, [a])
            self.launch("quiet_copy", f"{self.rng.choice([a, out])}.size", a, out)
        elif size.endswith(" + 1"):
            out = self.target(a.type, (size.removesuffix(" + 1"),), True)
            self.launch(self.rng.choice(["ahead", "tail"]), f"{out}.size", a, out)
        elif self.chance(0.5):
            self.launch("pad", size, a, self.target(a.type, (f"{size} + 1",), False))
        else:
            out = self.target(a.type, (f"{size} + 1",), True)
            self.launch("measure", f"{out}.size", a, out)

    def indirect(self) -> None:
        a, at = self.vector(), self.pick(lambda a: a.type == "i32" and len(a.shape) == 1)
        if self.chance(0.6):
            self.launch("gather", f"{at}.size", a, at, self.target(a.type, at.shape, True, [a]))
        else:
            self.launch("count", f"{at}.size", at, self.target("i32", a.shape, False, [at]))

    def grouped(self) -> None:
        a, name = self.vector(), self.rng.choice(["lanes", "rotate"])
        self.launch(name, f"({a}.size + 31) // 32 * 32", a, self.target(*a[1:], True, [a]))

    def two_axes(self) -> None:
        name = self.rng.choice(["scale_2d", "blur_2d", "transpose_2d", "outer_2d", "row_sums"])
        if name == "outer_2d":
            a = self.vector()
            b = self.pick(lambda b: b.type == a.type and len(b.shape) == 1 and b.is_exact)
            out = self.target(a.type, a.shape + b.shape, True)
            self.launch(name, f"{out}.shape", a, b, out)
            return
        a = self.pick(lambda a: len(a.shape) == 2 and a.is_exact)
        shape = {"transpose_2d": a.shape[::-1], "row_sums": a.shape[:1]}.get(name, a.shape)
        out = self.target(a.type, shape, True, [a] * (name != "scale_2d"))
        self.launch(name, f"{a}.shape" + "[0]" * (name == "row_sums"), a, out)

    def reduction(self) -> None:
        a = self.pick()
        forms = [f"total({a}).astype({a.type})", f"reduce(latest, {a}, 4)"]
        forms += [f"least({a})", f"greatest({a})"] * self.least_size
        self.define(f"keep({self.rng.choice(forms)})", a.type, ())

    def faulting(self) -> None:
        a, other = self.vector(), self.vector()
        match self.rng.randrange(6):
            case 0:
                out = self.target(a.type, other.shape, False, [a])
                self.launch("copy", f"np.minimum({a}.size + 1, {out}.size)", a, out)
            case 1:
                out = self.target(a.type, other.shape, True, [a])
                self.launch("pick", f"{out}.size", self.integer(), a, out)
            case 2:
                self.launch("insist", f"{a}.size", a, self.target(*a[1:], True))
            case 3:
                self.define(f"keep(get({a}, {self.rng.choice(['0', '2', 'k'])}))", a.type, ())
            case 4:
                self.write(f"put({a}, k, {self.operand(a.type, (), inside=True)[0]})")
            case 5:
                a = self.pick(lambda a: a.type == "i32")
                self.define(f"keep(floordiv(100, {a}))", a.type, a.shape)

    @contextmanager
    def function(self, parameters: str = "") -> Iterator[str]:
        name, count = f"function{len(self.lines)}", len(self.arrays)
        self.write(f"def {name}({parameters}):")
        self.depth += 1
        yield name
        self.depth -= 1
        del self.arrays[count:]

    def loop(self) -> None:
        if self.depth == _MAX_DEPTH:
            raise _NoneSuits
        flag = f"flag{len(self.lines)}"
        self.write(f"{flag} = zeros(1, i32)")
        self.write(f"{flag}[...] = {self.rng.choice(['2', '3', 'k'])}")
        with self.function() as body:
            self.statements(self.rng.randint(1, 5))
            with suppress(_NoneSuits):
                self.assignment()
            left = f"{flag} - 1"
            if self.chance(0.2):
                left = f"where(total({self.pick()}) > 0, {left}, 0)"
            self.write(f"{flag}[...] = {left}")
        self.write(f"while_loop({flag}, {body}, max_steps={2 if self.chance(0.1) else 3})")

    def nested(self) -> None:
        if self.depth == _MAX_DEPTH:
            raise _NoneSuits
        self.write("@program")
        with self.function("k") as inner:
            self.statements(self.rng.randint(1, 3))
            result = self.pick()
            self.write(f"return keep({result} + k)")
        self.define(f"{inner}(k + 1)", *result[1:])

    def statements(self, count: int) -> None:
        while count:
            with suppress(_NoneSuits):
                self.rng.choice(self.kinds)()
                count -= 1


def generate(seed: int) -> ProgramCase:
    writer = _Writer(seed)
    writer.statements(writer.rng.randint(2, 14))
    results = [writer.arrays[-1], *(writer.pick() for _ in range(writer.rng.randrange(4)))]
    writer.write(f"return {', '.join(map(str, results))},")
    rng = np.random.default_rng(seed)
    source = "\n".join(writer.lines) + "\n"
    # Past 4,096 a reduction has two blocks, but an outer product that large is slow.
    most = 130 if "outer_2d" in source else 4100
    return ProgramCase(
        source, tuple(random_call(rng, writer.least_size, most) for _ in range(_CALLS))
    )
