"""Random array IR, which uses old versions and shares values more freely than a trace does.

The reference device needs no compiling, and finds races and reads of unwritten memory too.
"""

import random

import numpy as np
import pytest
from lower.building import Writer, agree, array, i0, i1, length, noise

import vyre as vy
from vyre.array import Const
from vyre.array import primitives as p
from vyre.array.functions import FUNCTIONS
from vyre.ir import F32, I64


class Generator:
    """Every array is n or n by n. `target` is the latest version of the input that is written."""

    def __init__(self, seed):
        self.random, self.n = random.Random(seed), length()
        n = self.n
        self.b = Writer(array(F32, n, n), array(F32, n, n), array(F32, n), array(I64, n))
        *self.values, self.places = self.b.body.params
        self.target, self.indices = self.values[0], [0, 1, n - 1]

    def pick(self, rank):
        choices = [value for value in self.values if value.rank == rank]
        if not choices or self.random.random() < 0.3:
            return self.view((self.n,) * rank)
        return self.random.choice(choices[-4:] if self.random.random() < 0.7 else choices)

    def view(self, shape):
        x = self.random.choice([value for value in self.values if value.rank])
        options = list(self.indices)
        for place, count in zip((i0, i1), shape, strict=False):
            options += [place, place, place + self.n - count, self.n - 1 - place] * 2
        return self.b.part(x, shape, *(self.random.choice(options) for _ in x.shape))

    def updated(self, x):
        b, n, choose = self.b, self.n, self.random.choice
        if x.rank == 1 and self.random.random() < 0.3:
            how = p.Scatter(choose([None, FUNCTIONS["add"]]))
            return b.emit(p.SCATTER, x, self.pick(choose([0, 1])), self.places, attr=how)
        shape, indices = [], []
        for _ in x.shape:
            place, k = (i0, i1)[len(shape)], choose(self.indices[1:])
            count, index = choose(
                [(None, k), (None, k), (n, place), (n - k, place + k), (k, place)]
            )
            shape += [] if count is None else [count]
            indices.append(index)
        new = b.op("add", choose([b.part(x, shape, *indices), self.view(shape)]), self.view(shape))
        return b.put(x, shape, indices, b.op("mul", new, choose([self.pick(0), 0.5])))

    def nested(self, carried, count):
        """The next versions of the target and of `carried`, after some steps in a region."""
        outer = self.values, self.target
        self.target, *own = carried
        self.values = [*self.values, *carried]
        for _ in range(count):
            self.step()
        choose = self.random.choice
        ways = [lambda x: self.pick(x.rank), lambda x: self.updated(x) if x.rank else x]
        yields = [self.target, *(choose(ways)(x) for x in own)]
        self.values, self.target = outer
        return yields

    def control(self):
        b, choose = self.b, self.random.choice
        carried = [self.target, *(self.pick(choose([0, 1, 2])) for _ in range(choose([0, 1, 2])))]

        def step(index, *params):
            self.indices.append(index)
            yields = self.nested(params, choose([0, 1, 1, 2, 3]))
            self.indices.pop()
            return yields

        if self.random.random() < 0.6:
            return b.loop(choose([self.n, self.indices[-1]]), carried, step)
        arms = [lambda: self.nested(carried, choose([0, 1, 2]))] * 2
        return b.branch(b.map("lt", self.pick(0), Const(F32, 0)), *arms)

    def step(self):
        b, choose, kind = self.b, self.random.choice, self.random.random()
        rank = choose([1, 2])
        if kind < 0.25:
            self.target = new = self.updated(self.target)
        elif kind < 0.4:
            new = self.updated(self.pick(rank))
        elif kind < 0.55 and len(self.indices) < 5:
            self.target, *others = self.control()
            self.values += others
            new = self.target
        elif kind < 0.65:
            new = b.reduce(
                choose(["add", "max"]), self.pick(rank), choose([[0], [rank - 1], range(rank)])
            )
        elif kind < 0.7:
            new = b.scan("add", self.pick(rank), rank - 1)
        elif kind < 0.75:
            new = b.emit(p.GATHER, self.pick(1), self.places)
        elif kind < 0.78:
            new = b.emit(p.CONTRACT, self.pick(2), self.pick(2))
        else:
            rank = choose([0, rank, rank])
            new = b.map(
                choose(["add", "sub", "min"]), self.pick(rank), self.pick(choose([0, rank]))
            )
        self.values.append(new)

    def compiled(self):
        for _ in range(self.random.randint(2, 9)):
            self.step()
        results = [self.values[-1], *(self.pick(self.random.choice([0, 1, 2])) for _ in range(2))]
        writes = {self.b.body.params[0]: self.target}
        return self.b.finish(*results, writes=writes, requires=(self.n - 2,))


def check(seed, n=3):
    inputs = noise(n, n), noise(n, n).T.copy() / 2, noise(n), np.arange(n) * 2 % n // 2
    agree(Generator(seed).compiled(), *inputs)


@pytest.mark.parametrize("first", [0, 20])
def test_random_programs_agree_with_the_interpreter(first):
    with vy.device("reference"):
        for seed in range(first, first + 20):
            check(seed)
