"""Short ways to write the array IR by hand, and to compare its lowering with the interpreter."""

import numpy as np
import pytest

import vyre as vy
from vyre.array import Builder, Const, IndexMap, Program, Region, Type, Value, interpret, verify
from vyre.array import primitives as p
from vyre.array.functions import FUNCTIONS
from vyre.array.sizes import axis, size
from vyre.ir import F32, I64
from vyre.lower import Compiled
from vyre.runtime import registry

i0, i1, i2 = (size(axis(k)) for k in range(3))


def on(*names):
    """Compiling is what a test costs, so the larger ones share the devices out."""
    return pytest.mark.parametrize("device", names, indirect=True)


def length():
    return size(Value(Type(I64)))


def array(element=F32, *shape):
    return Value(Type(element, shape or (length(),)))


class Writer(Builder):
    def part(self, x, shape, *indices):
        return self.view(x, IndexMap.of(shape, indices))

    def put(self, x, shape, indices, new):
        return self.update(x, IndexMap.of(shape, indices), new)

    def op(self, name, x, *others):
        args = [v if isinstance(v, Value) else Const(x.element, v) for v in others]
        return self.map(name, x, *args)

    def scan(self, name, x, along=0):
        return self.emit(p.SCAN, x, attr=p.Fold(FUNCTIONS[name], (along,)))

    def loop(self, count, initial, step):
        params = Value(Type(I64)), *(Value(x.type) for x in initial)
        with self.inside(Region(params)) as body:
            body.yields = tuple(step(size(params[0]), *params[1:]))
        return self.append(p.FOR, initial, size(count), [body])

    def branch(self, condition, then, otherwise):
        regions = []
        for arm in (then, otherwise):
            with self.inside(Region()) as region:
                region.yields = tuple(arm())
            regions.append(region)
        return self.append(p.COND, [condition], tuple(v.type for v in region.yields), regions)

    def launch(self, kernel, grid, *args):
        samples = [np.zeros((1,) * v.rank, v.element.dtype)[()] for v in args]
        with vy.device("reference"):
            text = kernel.inspect((1,) * len(grid), *samples).ir
        return self.append(p.LAUNCH, args, p.Launch(vy.ir.parse(text), tuple(map(size, grid))))

    def finish(self, *results, writes=None, requires=()):
        writes = writes or {}
        body = Region(self.body.params, list(self.body.ops), (*results, *writes.values()))
        positions = tuple(body.params.index(param) for param in writes)
        verify(program := Program("test", body, positions, requires))
        return Compiled(program)


def on_reference(kernel, grid, args):
    with vy.device("reference"):
        vy.kernel(kernel)[grid](*(arg if arg.ndim else arg[()] for arg in args))


def agree(compiled, *inputs):
    """The results, which must have the interpreter's bits, as must the inputs afterwards."""
    theirs = [np.array(x) for x in inputs]
    expected = interpret(compiled.program, theirs, on_reference)
    results = compiled(inputs)
    for ours, right in zip([*results, *inputs], [*expected, *theirs], strict=True):
        assert (ours.dtype, ours.shape) == (right.dtype, right.shape)
        np.testing.assert_array_equal(ours, right)
        if ours.dtype.kind == "f":
            assert np.all((np.signbit(ours) == np.signbit(right)) | np.isnan(right))
    return results


def launches(compiled, *inputs):
    device = registry.current()[0]
    agree(compiled, *inputs)
    before = device.stats.launches
    compiled(inputs)
    return device.stats.launches - before


def noise(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)
