"""A reduction with a user's function keeps the elements in order, and uses its start once."""

from functools import reduce

import numpy as np
import pytest
from lower.building import Writer, agree, array, length, noise

import vyre as vy
from vyre.array import Const
from vyre.array import primitives as p
from vyre.ir import F32, I32
from vyre.trace.combiners import combiner


@vy.func
def plus(a, b):
    return a + b


@vy.func
def quotient(a, b):
    return a // b


def in_runs(values, start):
    while True:
        runs = (values[k : k + 128] for k in range(0, len(values), 128))
        values = [reduce(np.add, run) for run in runs]
        if len(values) <= 128:
            return reduce(np.add, values, start)


def test_runs_of_128_are_folded_from_the_left_with_the_producer(device):
    b = Writer(x := array(F32, length(), length()))
    kernel, _ = combiner(plus, F32)
    compiled = b.finish(b.emit(p.ORDERED_REDUCE, b.op("mul", x, x), Const(F32, 0.3), attr=kernel))
    for shape in [(0, 3), (1, 1), (3, 43), (128, 128), (131, 127)]:
        data = noise(*shape)
        assert compiled([data]) == [in_runs(list((data * data).flat), np.float32(0.3))]
    agree(compiled, noise(3, 50))
    assert compiled.explain([data]).memory["bytes"] < data.nbytes / 100


def test_the_function_may_fault_even_if_nothing_uses_the_total(device):
    b = Writer(x := array(I32))
    b.emit(p.ORDERED_REDUCE, x, Const(I32, 1), attr=combiner(quotient, I32)[0])
    compiled = b.finish()
    assert compiled([np.array([8, 2, 2], np.int32)]) == []
    with pytest.raises(ZeroDivisionError):
        compiled([np.array([8, 0, 2], np.int32)])
