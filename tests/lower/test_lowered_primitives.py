"""Each primitive gives the interpreter's bits on every device, at every size, from one routine."""

import numpy as np
import pytest
from lower.building import Writer, agree, array, i0, i1, length, noise, on

import vyre as vy
from vyre.array import Const, IndexMap, Region, Type, Value, interpret
from vyre.array import primitives as p
from vyre.array.builder import TRUE
from vyre.array.faults import Fault, ShapeError
from vyre.array.functions import FUNCTIONS
from vyre.array.nodes import dependent
from vyre.array.sizes import result, size
from vyre.array.views import reshape
from vyre.errors import Location
from vyre.ir import BOOL, F32, F64, I32, I64
from vyre.lower import Unsuited


@on("cpu", "webgpu")
def test_sums_and_scans_keep_their_order(device):
    b = Writer(x := array())
    running = b.scan("add", x)
    streamed = b.reduce("add", b.op("add", b.scan("add", b.op("mul", x, 2)), 1), [0])
    compiled = b.finish(b.reduce("add", x, [0]), running, streamed)
    for n in (0, 1, 31, 33, 257, 4097, 16_385, 70_001):
        agree(compiled, noise(n))
    agree(compiled, np.full(300, -0.0, np.float32))


def test_the_longest_sums_take_every_pass():
    b = Writer(x := array())
    (in_one_invocation,) = b.loop(
        1, [Const(F32, 0)], lambda k, _: [b.reduce("add", b.part(x, [x.shape[0] - k], i0), [0])]
    )
    compiled = b.finish(b.reduce("add", x, [0]), in_one_invocation)
    for n in (0, 5, 32, 100, 5000, 16_384, 16_385, 600_000, 2_200_000):
        agree(compiled, noise(n))


@on("cpu", "reference")
def test_reductions_and_scans_along_axes(device):
    b = Writer(x := array(F32, length(), length(), length()))
    totals = [b.reduce("add", x, axes) for axes in ([2], [0], [0, 2], [0, 1, 2])]
    compiled = b.finish(*totals, b.reduce("max", x, [1]), b.scan("mul", x, 1))
    for shape in ((3, 5, 70), (40, 300, 2), (2, 0, 3)):
        agree(compiled, 1 + noise(*shape) / 9)


@on("cpu", "reference", "webgpu")
def test_views_of_strided_inputs(device):
    m, n = length(), length()
    b = Writer(x := array(F32, m, n))
    flat = b.view(b.part(x, [n, m], i1, i0), reshape((n, m), (m * n,)))
    places = b.cast(b.emit(p.IOTA, attr=IndexMap.of([m * n], [i0 * 3 - m])), F32)
    table = b.emit(p.CONSTANT, attr=p.Literal.of(np.array([2, 3], np.float32)))
    compiled = b.finish(b.op("mul", b.op("add", flat, places), b.part(table, [], 1)), x)
    data = noise(6, 40)
    for view in (data, data[1:, :33], data.T, data[::-1, ::2], data[:0]):
        agree(compiled, view)


@on("cpu", "reference", "cuda")
def test_products_of_matrices(device):
    m, k, n = length(), length(), length()
    b = Writer(x := array(F32, size(2), m, k), y := array(F32, size(2), k, n))
    whole = [b.cast(b.op("mul", v, 99), I32) for v in (x, y)]
    compiled = b.finish(b.emit(p.CONTRACT, x, y), b.emit(p.CONTRACT, *whole))
    for rows, inner, columns in ((5, 7, 35), (1, 1, 1), (3, 0, 2), (9, 40, 3), (2, 3, 150)):
        agree(compiled, noise(2, rows, inner), noise(2, inner, columns))


@on("cpu", "cuda", "webgpu")
def test_sorting_is_stable_with_nan_last(device):
    b = Writer(x := array(F32, length(), length()))
    compiled = b.finish(*b.append(p.SORT, [x]))
    for shape in ((3, 1), (2, 0), (4, 9), (2, 700)):
        data = np.round(noise(*shape) * 3)
        data[:, 3::5] = np.nan
        agree(compiled, data)


@on("cpu", "webgpu")
def test_a_filtered_array_has_its_exact_size(device):
    b = Writer(x := array())
    count, places = b.append(p.FILTER, [b.op("lt", x, 0)])
    kept = b.emit(p.GATHER, x, places)
    compiled = b.finish(count, kept, b.reduce("add", kept, [0]))
    for data in (noise(0), noise(700), abs(noise(9)), -abs(noise(256))):
        assert np.array_equal(agree(compiled, data)[1], data[data < 0])


@on("cpu", "reference", "webgpu")
def test_scatters_work_in_order(device):
    n = length()
    b = Writer(x := array(), new := array(F32, n), places := array(I64, n))
    ways = p.Scatter(), p.Scatter(FUNCTIONS["add"])
    flags = b.emit(p.SCATTER, x, Const(F32, 1), places, attr=p.Scatter())
    compiled = b.finish(*(b.emit(p.SCATTER, x, new, places, attr=how) for how in ways), flags)
    agree(compiled, noise(9), noise(100), np.arange(100) * 7 % 8)


@on("cpu", "reference")
def test_a_loop_carries_an_array_that_shrinks(device):
    b = Writer(x := array())
    types = [Type(I64), Type(BOOL), Type(I64), Type(F32, (size(result(2)),))]
    with b.inside(Region(dependent(types))) as body:
        rest = body.params[3]
        count, places = b.append(p.FILTER, [b.map("lt", b.part(rest, [], 0), rest)])
        body.yields = b.map("lt", Const(I64, 1), count), count, b.emit(p.GATHER, rest, places)
    compiled = b.finish(b.append(p.WHILE, [TRUE, b.scalar(x.shape[0]), x], None, [body])[2])
    assert agree(compiled, np.array([3, 1, 4, 1, 5, 9, 2], np.float32))[0].tolist() == [9]


@on("cpu", "webgpu")
def test_carried_arrays_may_change_places(device):
    n = length()
    b = Writer(x := array(F32, n), y := array(F32, n), steps := Value(Type(I64)))

    def step(k, u, v):
        backward = b.part(u, [n], n - 1 - i0)
        is_even = b.map("eq", b.scalar(k % 2), Const(I64, 0))
        (w,) = b.branch(
            is_even,
            lambda: [b.op("add", backward, v)],
            lambda: [b.put(v, [], [0], b.part(u, [], 0))],
        )
        return w, u

    compiled = b.finish(*b.loop(steps, [x, y], step), requires=(n - 1,))
    for count in (-1, 0, 1, 2, 5):
        agree(compiled, noise(40), noise(40) + 1, np.int64(count))


def test_a_fault_leaves_the_earlier_writes_and_names_its_line(device):
    b = Writer(x := array(I64), steps := Value(Type(I64)))
    count = b.scalar(x.shape[0])

    def step(k, version):
        b.location, index = Location("user.py", 7), b.scalar(k)
        b.check(b.map("lt", index, count), Fault("index", "{} of {}", "stop."), index, count)
        return [b.put(version, [], [k], index)]

    compiled, data = b.finish(writes={x: b.loop(steps, [x], step)[0]}), np.full(3, 7)
    with pytest.raises(IndexError, match=r"user\.py:7: 3 of 3") as caught:
        compiled([data, np.int64(5)])
    assert (data.tolist(), caught.value.index, caught.value.length) == ([0, 1, 2], 3, 3)


@pytest.mark.parametrize("bad", [-(2**63), -1, 0, 2**63 - 1])
def test_a_fault_on_the_device_shows_its_value(device, bad):
    b = Writer(x := array(I64))
    b.check(b.op("eq", x, 5), Fault("shape", 'a "{}"', "mend it."), x)
    with pytest.raises(ShapeError, match=f'a "{bad}"'):
        b.finish()([np.array([5] * 40 + [bad])])


def test_inputs_that_do_not_suit_are_refused_before_anything_runs(host_device):
    n = length()
    b = Writer(x := array(F32, n), y := array(F32, n))
    compiled = b.finish(writes={x: b.put(x, [n], [i0], y)}, requires=(n - 2,))
    agree(compiled, noise(3), noise(3) + 1)
    for other in (noise(4), noise(3, 1), noise(3, dtype=np.float64)):
        with pytest.raises(Unsuited):
            compiled([data := noise(3), other])
        assert np.array_equal(data, noise(3))
    with pytest.raises(Unsuited):
        compiled([noise(1), noise(1)])


def test_an_array_past_the_limit_is_refused_even_if_it_is_never_stored(host_device):
    b = Writer(n := Value(Type(I64)))
    ones = b.broadcast(Const(F32, 1), (size(n), size(n)))
    for compiled in (b.finish(ones), b.finish(b.reduce("add", ones, [0, 1]))):
        with pytest.raises(vy.LimitError, match="2,147,483,647"):
            compiled([np.int64(70_000)])


def test_resident_inputs_give_resident_results(device):
    b = Writer(x := array(), scale := Value(Type(F32)))
    doubled = b.op("mul", x, scale)
    compiled = b.finish(b.reduce("max", doubled, [0]), writes={x: b.put(x, x.shape, [i0], doubled)})
    data = device.array(noise(50))
    (largest,) = compiled([data[::2], device.array(np.array(2, np.float32))])
    expected = noise(50)
    expected[::2] *= 2
    assert np.array_equal(data.numpy(), expected) and largest.numpy() == expected[::2].max()


def test_every_function_can_be_lowered():
    """The interpreter uses NumPy's math, which may round in another way."""
    for element, data in ((F32, [0.25, 0.5]), (F64, [0.25, 0.5]), (I32, [2, 3])):
        b = Writer(x := array(element))
        chosen = [f for f in FUNCTIONS.values() if element.kind in f.kinds and f.arity < 3]
        compiled = b.finish(*(b.map(f.name, *[x] * f.arity) for f in chosen))
        data = np.array(data, element.dtype)
        results = compiled([data], vy.device("reference"))
        for ours, right in zip(results, interpret(compiled.program, [data]), strict=True):
            np.testing.assert_allclose(ours, right, rtol=1e-6)


def test_requirements_are_exact_past_64_bits(host_device):
    b = Writer(m := Value(Type(I64)), n := Value(Type(I64)))
    product = size(m) * n
    compiled = b.finish(requires=(2**63 - product, size(n) - 2))
    for pair in ((0, 2), (2**62, 2), (-(2**63), 2**63 - 1), (3, 4)):
        assert compiled(list(map(np.int64, pair))) == []
    for pair in ((0, 1), (2**32, 2**32), (2**62 + 1, 2), (0, -(2**63))):
        with pytest.raises(Unsuited):
            compiled(list(map(np.int64, pair)))


def test_a_float_argument_is_rounded_before_it_reaches_an_f32_kernel(device):
    b = Writer(x := array(), scale := Value(Type(F64)))
    compiled = b.finish(b.op("mul", x, b.cast(scale, F32)))
    for factor in (0.1, -1e300, 1e-42, 1 + 2**-24):
        agree(compiled, noise(5), np.float64(factor))
    (variant,) = compiled.lowered([noise(5), np.float64(1)], device).routine.kernels
    assert F64 not in [param.type for param in variant.kernel.params]
