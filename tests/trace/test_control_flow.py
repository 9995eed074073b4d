"""Python's statements become loops and branches, or run as Python, with Python's results."""

import functools
import itertools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from numpy_programs.compare import check
from numpy_programs.staged import trace

from vyre.array import to_text

VECTORS = [np.array(x) for x in ([3.0, -1, 4, 1, -5, 9], [2.0, 7, 1, 8], [-1.0, -2, 6, 0, 2])]
CALLS = list(zip(VECTORS, (5, 2, 3), strict=True))
STAGED, PYTHON = [], []


def listed_in(functions):
    return lambda function: functions.append(function) or function


staged, python = listed_in(STAGED), listed_in(PYTHON)


@staged
def first_above(x, n):
    for i, v in enumerate(x):
        if v > n:
            return i
    return -1


@staged
def jumps(x, n):
    total, last = 0, -1
    for i in range(len(x)):
        if x[i] < 0:
            continue
        for j in range(i, -1, -1):
            if x[j] > n:
                break
            total += j
        else:
            last = i
        if total > 6:
            break
    return total, last, i


@staged
def collatz(x, n):
    steps = 0
    while True:
        if n == 1:
            return steps
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1


@staged
def returns_from_a_nest(x, n):
    for i in range(len(x)):
        k = 0
        while k < i:
            if x[i] + x[k] == n:
                x[k] = 0
                return True, (i, k)
            k += 1
        x[i] += 1
    return False, (0, 0)


@staged
def short_circuits(x, n):
    i = 0
    while i < len(x) and not (x[i] > 7 or -n < x[i] < -2):
        i += 1
    return i, bool(i < len(x) and x[i] > 0), x[0] or 1.5


@staged
def binary_search(x, n):
    x, low, high = np.sort(x), 0, len(x)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if x[middle] < n else (low, middle)
    return low


@staged
def grows_and_shrinks(x, n):
    kept = x[:0].copy()
    while x.size:
        kept = np.append(kept, x.max())
        x = x[x < x.max() - 1]
    return kept


@staged
def changes_type(x, n):
    total, best, scale = 0, None, 0.1
    for v in x:
        total = total + x * v
        scale = scale * np.float32(2) + scale * v
        if best is None or v > best:
            best = v
    return total, best, scale


@staged
def carries_containers(x, n):
    state, pair = {"u": x.copy(), "t": 0.0}, [x, 1]
    for _ in range(n):
        state["u"] = state["u"] * 0.5
        state["t"] += 0.25
        pair = [pair[0] + state["u"], pair[1] * 2]
    return state, pair


class Point(NamedTuple):
    x: object
    y: object

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    @property
    def farthest(self):
        return self.x if abs(self.x) > abs(self.y) else self.y


@dataclass
class Counter:
    count: int = 0

    def note(self, v):
        if v > 0:
            self.count += 1


class Base:
    def __init__(self, scale):
        self.scale = scale

    def __call__(self, v):
        return v * self.scale


class Shifted(Base):
    def __call__(self, v):
        return super().__call__(v) + 1


@staged
def uses_classes(x, n):
    p, counter, shifted = Point(x[0], x[1]), Counter(), Shifted(n)
    for v in x:
        p += Point(v, shifted(v))
        counter.note(v)
    return p._replace(y=p.farthest), counter


@staged
def uses_closures(x, n):
    total = 0.0

    def add(v, *rest, scale=2, **more):
        nonlocal total
        if v > 0:
            total += v * scale + len(rest) + len(more)

    for a, b in zip(x, reversed(x), strict=True):
        add(a - b, 1, scale=n, other=None)
    return total, functools.reduce(operator.add, map(lambda k: x * k, (1, 2)))  # noqa: C417


@staged
def counts_in_other_ways(x, n):
    total = 0
    for i, j in np.ndindex(n, len(x)):
        total += i * j
    for i, j in itertools.product(range(1, n), x):
        total += i * j
    for k in itertools.count(1):
        if k * k > total:
            break
    for i in range(n, 40, n):
        total += (2, 3, 5, 7)[int(abs(x[i % len(x)])) % 4]
    return total, k


@staged
def validates(x, n):
    if x.shape != (len(x),) or n < 0:
        raise TypeError(f"bad shape {x.shape}")
    assert n < 100, "too large"
    with np.errstate(divide="ignore"):
        try:
            scale = {"a": 1}["b"]
        except KeyError:
            scale = 2
        finally:
            x = x / n
    return x * scale if (top := x.max()) > 1 else x + top


@staged
def finds_or_not(x, n):
    def first(test):
        for v in x:
            if test(v):
                return v

    best, place = -np.inf, None
    for i, v in enumerate(x):
        if i == 0:
            previous = v
        elif v - previous > max(best, n):
            best, place = v - previous, i
        previous = v
    large = first(lambda v: v > 7)
    return place, large, (large or 0.5) * x, x[place] if place is not None else x[0]


@staged
def folds_comprehensions(x, n):
    pairs = sum(a * b for i, a in enumerate(x) if a > 0 for b in x[:i])
    tests = any(v > n for v in x), all(x[i] for i in range(len(x)))
    return pairs, tests, max(abs(v - n) for v in x), sum([1 for v in x if v < 0])


@staged
def collects_comprehensions(x, n):
    table = np.array([[x[j] * i if j else 0 for j in range(len(x))] for i in range(n)])
    return table, np.stack([x + i for i in range(n)], 1), np.vectorize(lambda v: max(v, 0.0))(x)


@python
def appends(x, n):
    rows = []
    for i in range(n):
        rows.append(x * i)
    return np.stack(rows), [x[i] for i in range(n) if i % 2], {i: -i for i in range(n)}


@python
def needs_a_value_after_a_loop(x, n):
    for _ in range(n):
        x[0] += 1
    else:
        return [0] * n


@python
def recurses(x, n):
    return x if n < 2 else recurses(x, n - 1) * n


@python
def picks_by_name(x, n):
    mode = "wide" if n > 4 else "narrow" if n > 2 else None
    return {"wide": x, "narrow": x[0], None: f"n={n:02}"}[mode]


@python
def works_through_a_stack(x, n):
    pending, total = [n], x
    while pending:
        k = pending.pop()
        total = total + k
        pending += [k - 1] * (k > 1)
    return total


@pytest.mark.parametrize("speculates", [True, False])
@pytest.mark.parametrize("function", STAGED)
def test_one_trace_serves_every_size_and_trip_count(function, speculates):
    if speculates or function not in (changes_type, collects_comprehensions):
        check(function, *CALLS, speculates=speculates)


@pytest.mark.parametrize("function", PYTHON)
def test_python_that_needs_a_value_gets_it_and_the_trace_is_kept_for_that_value(function):
    check(function, *CALLS, *((x[::-1].copy(), n) for x, n in CALLS), traces=3)


def test_a_loop_that_does_not_run_leaves_an_integer_an_integer():
    def total(x):
        s = 0
        for v in x:
            s += v
        return s

    check(total, (VECTORS[0],), (VECTORS[0][:0],), (VECTORS[1],), traces=2)


def test_a_long_constant_range_is_one_loop_and_a_short_one_is_none():
    def halve(x):
        for _ in range(1_000_000):
            for k in range(2):
                x = x * 0.5 + k
        return x

    names = [op.primitive.name for op in trace(halve, VECTORS[0]).program.body.walk()]
    assert names == ["for", "map", "map", "map", "map"]


def test_a_triangular_nest_needs_no_checks_and_no_clamped_lengths():
    def substitute(L, x):
        for i in range(len(x)):
            x[i] = (x[i] - L[i, :i] @ x[:i]) / L[i, i]

    text = to_text(trace(substitute, np.eye(3), np.ones(3)).program)
    assert not any(word in text for word in ("check", "min(", "max(", "lt("))


def test_a_masked_update_or_sum_compacts_nothing():
    def damp(x, y):
        x[x > 0] = np.sqrt(x[x > 0]) + y[x > 0]
        return y[y < 1].mean()

    program = check(damp, (VECTORS[0], -VECTORS[0])).traces[0].program
    assert {op.primitive.name for op in program.body.walk()} <= {"map", "cast", "update", "reduce"}


def test_a_trace_that_assumes_nothing_serves_empty_and_broadcast_operands():
    def blend(x, y):
        return (x + y)[1:-1] * len(x[2:])

    sizes = (5, 5), (1, 4), (3, 1), (0, 1), (1, 1)
    check(blend, *((np.arange(m), np.arange(n)) for m, n in sizes), speculates=False)


def test_python_integers_are_exact():
    def mix(x, n):
        h = 17
        for v in x:
            h = (h * 1_000_003 + int(v) * n) % (2**41 - 1)
        return h, n**5 // 7, math.floor(n / 3), -n >> 1, (1 << 40) * (n % 9)

    check(mix, (VECTORS[0], 3), (VECTORS[1], 6001), (VECTORS[2], -77), traces=None)
