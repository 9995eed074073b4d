"""Programs built by hand, through the verifier and the interpreter."""

from fractions import Fraction

import numpy as np
import pytest

import vyre as vy
from vyre.array import (
    Builder,
    Const,
    IndexMap,
    Program,
    Region,
    Type,
    Value,
    interpret,
    to_text,
    verify,
)
from vyre.array import primitives as p
from vyre.array.builder import TRUE
from vyre.array.faults import Fault
from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import dependent
from vyre.array.rewriter import Rewriter
from vyre.array.sizes import ONE, axis, result, size
from vyre.ir import BOOL, F32, F64, I64


def array(element, rank=1):
    return Value(Type(element, tuple(size(Value(Type(I64))) for _ in range(rank))))


def run(b, yields, *inputs, writes=()):
    b.body.yields = tuple(yields)
    program = Program("test", b.body, writes)
    copy = Rewriter().run(program)
    verify(program), verify(copy)
    assert to_text(copy) == to_text(program)
    return interpret(copy, inputs)


def at(*indices):
    return IndexMap.of((), indices)


def test_a_loop_carries_an_array_that_shrinks():
    b = Builder(x := array(F64))
    types = [Type(I64), Type(BOOL), Type(I64), Type(F64, (size(result(2)),))]
    with b.inside(Region(dependent(types))) as body:
        rest = body.params[3]
        count, places = b.append(p.FILTER, [b.map("lt", b.view(rest, at(0)), rest)])
        goes_on = b.map("lt", Const(I64, 1), count)
        body.yields = goes_on, count, b.emit(p.GATHER, rest, places)
    results = b.append(p.WHILE, [TRUE, b.scalar(x.shape[0]), x], None, [body])
    assert run(b, results[2:], np.array([3.0, 1, 4, 1, 5, 9, 2]))[0].tolist() == [9]


def test_a_fault_leaves_the_earlier_writes_in_an_input():
    b = Builder(x := array(I64))
    with b.inside(Region((Value(Type(I64)), Value(x.type)))) as body:
        index, version = body.params
        length = b.scalar(x.shape[0])
        b.check(b.map("lt", index, length), Fault("index", "{} of {}", "stop."), index, length)
        body.yields = (b.update(version, at(index), index),)
    data = np.full(3, 7)
    with pytest.raises(IndexError, match="3 of 3"):
        run(b, b.append(p.FOR, [x], size(5), [body]), data, writes=(0,))
    assert data.tolist() == [0, 1, 2]


@pytest.mark.parametrize("length", [0, 1, 128, 129, 5000, 70_000])
def test_sums_and_scans_have_the_bits_of_the_library(length):
    b = Builder(x := array(F32))
    scan = b.emit(p.SCAN, x, attr=p.Fold(FUNCTIONS["add"], (0,)))
    data = np.random.default_rng(length).standard_normal(length, np.float32)
    total, running = run(b, [b.reduce("add", x, [0]), scan], data)
    assert total == vy.ops.sum(data)
    assert np.array_equal(running, vy.ops.cumsum(data))


def test_a_matrix_product_rounds_once_for_each_term():
    a = array(F64, 2)
    b = Builder(a, c := Value(Type(F64, (a.shape[1], ONE))))
    left, right = np.random.default_rng(0).standard_normal((2, 20))
    expected = 0.0
    for x, y in zip(left, right, strict=True):
        expected = float(Fraction(x) * Fraction(y) + Fraction(expected))
    assert run(b, [b.emit(p.CONTRACT, a, c)], left[None], right[:, None])[0] == expected


@pytest.mark.parametrize(("combine", "expected"), [(None, [9, 2, 1]), ("add", [9, 11, 10])])
def test_a_scatter_works_in_order(combine, expected):
    b = Builder(x := array(I64), places := array(I64))
    new = b.emit(p.IOTA, attr=IndexMap.of(places.shape, [axis(0)]))
    done = b.emit(p.SCATTER, x, new, places, attr=p.Scatter(FUNCTIONS.get(combine)))
    assert run(b, [done], np.full(3, 9), np.array([1, 2, 1]))[0].tolist() == expected


def test_mistakes_in_the_ir_are_refused():
    b = Builder(x := array(F64), y := array(F64))
    data = np.ones(2), np.ones(2)
    with pytest.raises(vy.CompileError, match="needs operands of one shape"):
        b.map("add", x, y)
    with pytest.raises(vy.CompileError, match="does not come from it"):
        run(b, [b.map("neg", x)], *data, writes=(0,))
    with pytest.raises(vy.CompileError, match="needs indices in range"):
        run(b, [b.view(x, at(-1))], *data)
    with pytest.raises(vy.CompileError, match="is not in scope"):
        run(b, [b.view(x, at(Value(Type(I64))))], *data)


def test_a_program_is_only_for_the_inputs_that_it_requires():
    x = array(F64)
    program = Program("test", Region((x, Value(x.type))), requires=(x.shape[0] - 2,))
    assert list(program.bind([np.ones(2), np.ones(2)]).values()) == [2]
    for inputs in [(2, 3), (1, 1), (2, (2, 1)), (2,)]:
        assert program.bind([np.ones(shape) for shape in inputs]) is None
