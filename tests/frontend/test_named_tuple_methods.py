"""A NamedTuple's own operators and methods give Python's answer, or are refused."""

import textwrap
from collections import namedtuple
from typing import NamedTuple

import numpy as np
import pytest
from kernel_text import refusal

import vyre as vy


class V(NamedTuple):
    x: int
    y: int

    def __add__(self, other: "V") -> "V":
        return V(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return V(self.x + other[0], self.y - other[1])

    def __mul__(self, k):
        return V(self.x * k, self.y * k)

    def __rmul__(self, k):
        return V(self.x * k, self.y)

    def __matmul__(self, other):
        return self.dot(other)

    def __neg__(self):
        return V(-self.x, -self.y)

    def __abs__(self):
        return abs(self.x) + abs(self.y)

    def __divmod__(self, k):
        return self.x // k, self.y % k

    def __eq__(self, other):
        return self.x == other[0]

    def __lt__(self, other):
        return self.y < other.y

    def __bool__(self):
        return self.x > 5

    def __len__(self):
        return 7

    def __contains__(self, k):
        return self.x <= k <= self.y

    def __getitem__(self, k):
        return self.x + k

    def __call__(self, t):
        return self.x + t * self.y

    def dot(self, other, scale=1):
        return scale * (self.x * other.x + self.y * other.y)

    @property
    def area(self):
        return self.x * self.y


def answers(n):
    a, b = V(n, 2), V(10, 20 * n)
    total = a
    for _ in range(n + 2):
        total += b
    plain, alike = (5, 6), V(1, 9)
    arithmetic = *(a + b), *(plain + a), *(a * 3), *(3 * a), *(-a), *total, *divmod(b, 3)
    calls = a @ b, abs(-a), len(a), a[5], a(4), a.dot(b, scale=2), b.area
    comparisons = a == alike, a != alike, (1, 9) == a, a < b, a < b < a, 15 in b, 15 not in b
    nested = (a, 1) == (alike, 1), (a, 1) != (alike, 1), a in (b, alike), not a, 3 if b else 4
    return arithmetic + calls + comparisons + nested


def test_operators_methods_and_properties_give_pythons_answers(device):
    helper = vy.func(answers)

    @vy.kernel
    def main(n: vy.i32, out: vy.Out[vy.i32]):
        k = 0
        for value in helper(n):
            out[k] = value
            k += 1

    out = np.zeros(len(answers(1)), np.int32)
    main[1](1, out)
    assert out[:2].tolist() == [11, 22] and out.tolist() == list(answers(1))


def test_an_operator_that_is_added_after_the_first_launch_is_seen():
    pair = namedtuple("Pair", "x y")

    @vy.kernel
    def main(out: vy.Out[vy.i32]):
        out[0] = (pair(1, 2) + pair(10, 20))[1]

    def add(a, b):
        return a.x + b.x, a.y + b.y

    out = np.zeros(1, np.int32)
    with vy.device("reference"):
        main[1](out)
        assert out[0] == 2
        pair.__add__ = add
        main[1](out)
        assert out[0] == 22


@pytest.mark.parametrize(
    ("base", "member", "body"),
    [
        ("Pair", "def __iter__(self): yield 5", "a, b = P(1, 2)"),
        ("Pair", "def __iter__(self): yield 5", "a, b = ONE"),
        ("Pair", "def __new__(cls, x, y): return Pair.__new__(cls, y, x)", "a = P(1, 2)"),
        ("Pair", "def __iadd__(self, other): return self", "a = ONE\na += a"),
        ("Pair", "def __getitem__(self, k): return 5", "a = ONE[:1]"),
        ("Pair", "def __repr__(self): return 'P'", "print(ONE)"),
        ("Pair", "__add__ = lambda a, b: a", "a = ONE + ONE"),
        ("Pair", "x = property(lambda self: 5)", "a = ONE.x"),
        ("Pair", "@staticmethod\ndef half(k): return k // 2", "a = ONE.half(4)"),
        ("tuple", "def __add__(self, other): return self", "a = ONE + ONE"),
    ],
)
def test_what_cannot_be_compiled_is_refused(base, member, body):
    above = "import collections\nPair = collections.namedtuple('Pair', 'x y')\n"
    above += f"class P({base}):\n{textwrap.indent(member, '    ')}\nONE = tuple.__new__(P, (1, 2))"
    error = refusal(body, above)
    assert error.code == "VY0103" and error.message.startswith("P defines")
