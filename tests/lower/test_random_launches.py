"""Random programs of kernels, views and loops do what their steps do when run one by one.

`VYRE_TEST_ALL=1` runs many more of them.
"""

import os
import random

import numpy as np
import pytest
from lower.building import on

import vyre as vy
from vyre import In, InOut, Out, i32

N = 6
UNSPECIFIED = -99


@vy.kernel
def triple(x: In[i32], out: Out[i32]):
    i = vy.global_id()
    out[i] = x[i] * 3 % 17


@vy.kernel
def add_if_odd(x: In[i32], out: InOut[i32]):
    i = vy.global_id()
    if x[i] % 2:
        out[i] = (out[i] + x[i]) % 19


@vy.kernel
def smooth(x: In[i32], out: Out[i32]):
    i = vy.global_id()
    out[i] = x[max(i - 1, 0)] ^ x[min(i + 1, len(x) - 1)]


@vy.kernel
def mirror(x: In[i32], out: Out[i32]):
    i = vy.global_id()
    out[len(out) - 1 - i] = x[i]


@vy.kernel
def tally(x: In[i32], out: InOut[i32]):
    vy.atomic_add(out, x[vy.global_id()] % len(out), 1)


@vy.kernel(checks="quiet")
def look_up(x: In[i32], out: InOut[i32]):
    i = vy.global_id()
    out[i] = x[out[i] - 2]


@vy.kernel
def insist(x: In[i32], out: Out[i32]):
    i = vy.global_id()
    assert x[i] != 13
    out[i] = x[i] + 1


@vy.kernel
def split(x: In[i32], low: Out[i32], high: InOut[i32]):
    i = vy.global_id()
    low[i] = x[i] % 4
    high[i] = (high[i] + x[i] // 4) % 23


@vy.kernel
def cross(x: In[i32], low: Out[i32], high: InOut[i32]):
    i = vy.global_id()
    low[len(low) - 1 - i] = high[i]
    high[i] = x[i]


@vy.kernel
def count_odd(x: In[i32], count: InOut[i32]):
    vy.atomic_add(count, 0, x[vy.global_id()] % 2)


ONE_TO_ONE = "triple add_if_odd smooth mirror tally look_up insist".split()


class Writer:
    """The vectors have n elements. `grid` has three rows of them, and `long` has twice as many."""

    def __init__(self, seed):
        self.rng, self.lines, self.names = random.Random(seed), [], ["x", "y"]

    def views(self, count):
        """They are apart from each other."""
        whole = [[name] for name in self.names] + [[f"{name}[::-1]"] for name in self.names]
        parts = [["grid[0]", "grid[1]", "grid[2]"], ["long[:n]", "long[n:]"], ["long[1::2]"]]
        found, taken = [], set()
        while len(found) < count:
            group = self.rng.choice(whole[: len(self.names)] + whole + parts + parts)
            if (array := group[0].partition("[")[0]) not in taken:
                taken.add(array)
                found += self.rng.sample(group, self.rng.randint(1, len(group)))
        return self.rng.sample(found, count)

    def step(self, indent, depth):
        rng, (a, b, c) = self.rng, self.views(3)
        read = rng.choice([a, a, a, f"({a} + 1)", f"({a} ^ {b})", f"{b}.copy()"])
        line, kind = "", rng.randrange(13 if depth else 11)
        if kind < 4:
            line = f"{rng.choice(ONE_TO_ONE)}[n]({read}, {b})"
        elif kind < 6:
            line = f"{rng.choice(['split', 'cross'])}[n]({read}, {b}, {c})"
        elif kind == 6:
            line = f"{b}[:] = {rng.choice(['0', read, 'total % 7', f'{a}.max()'])}"
        elif kind == 7:
            line = f"{rng.choice(['triple', 'add_if_odd'])}[n]({a}, {a})"
        elif kind == 8:
            line = rng.choice([f"count_odd[n]({read}, total[None])", "total[...] = 0"])
        elif kind < 11:
            self.names.append(name := f"t{len(self.lines)}")
            if kind == 9:
                line = f"{name} = {rng.choice(['np.zeros(n, i32)', f'{a} + 1', f'{a}.copy()'])}"
            else:
                kernel = rng.choice(["triple", "smooth", "mirror", "insist"])
                line = f"{kernel}[n]({read}, {name} := np.empty(n, i32))"
        else:
            number, names = len(self.lines), list(self.names)
            if kind == 11:
                self.lines.append(f"{indent}for _ in range({rng.choice(['2', 'n // 2'])}):")
            else:
                self.lines.append(f"{indent}flag{number} = np.zeros(1, i32) + 2")
                self.lines.append(f"{indent}def body{number}():")
                self.lines.append(f"{indent}    flag{number}[:] -= 1")
                line = f"while_loop(flag{number}, body{number}, max_steps=3)"
            for _ in range(rng.randint(1, 4)):
                self.step(indent + "    ", depth - 1)
            self.names = names
        self.lines += [indent + line] * bool(line)

    def source(self):
        self.lines += ["def run(x, y, grid):", "    n = x.size", "    total = np.zeros((), i32)"]
        self.lines.append("    long = np.zeros(2 * n, i32)")
        if self.rng.random() < 0.5:
            self.lines.append("    y, grid = y + 1, grid.copy()")
        for _ in range(self.rng.randint(2, 7)):
            self.step("    ", 2)
        kept = self.rng.sample([*self.names, "long", "grid", "total"], 3)
        return "\n".join([*self.lines, f"    return {', '.join(f'{v} * 1' for v in kept)}\n"])


class Marking:
    """What a kernel has written when it faults is unspecified."""

    def __getitem__(self, grid):
        def launch(x, out):
            out[:] = UNSPECIFIED
            insist[grid](x, out.copy() if 13 in x else out)

        return launch


def plain_loop(flag, body, max_steps):
    while flag[0]:
        body()


def outcome(function, seed):
    """The line of the fault if there is one, and all the numbers that the caller then has."""
    data = np.random.default_rng(seed).integers(0, 14, (5, N), np.int32)
    args, results, fault = (data[0].copy(), data[1].copy(), data[2:].copy()), (), None
    try:
        results = function(*args)
    except AssertionError as error:
        fault = error.location
    return fault, np.concatenate([np.ravel(x) for x in (*results, *args)])


def compare(seed, folder):
    (path := folder / "steps.py").write_text(source := Writer(seed).source())
    ours = globals() | {"while_loop": vy.while_loop}
    plain = globals() | {"while_loop": plain_loop, "insist": Marking()}
    for names in (ours, plain):
        exec(compile(source, str(path), "exec"), names)
    fault, found = outcome(vy.program(ours["run"]), seed)
    with vy.device("reference"):
        expected_fault, expected = outcome(plain["run"], seed)
    assert fault == expected_fault, source
    assert np.all((found == expected) | (expected == UNSPECIFIED)), source


@on("reference")
@pytest.mark.parametrize("seed", range(1500 if os.environ.get("VYRE_TEST_ALL") else 25))
def test_on_the_reference(device, seed, tmp_path):
    compare(seed, tmp_path)


@on("cpu", "cuda", "webgpu")
@pytest.mark.parametrize("seed", range(2000, 2030 if os.environ.get("VYRE_TEST_ALL") else 2001))
def test_on_compiling_devices(device, seed, tmp_path):
    compare(seed, tmp_path)
