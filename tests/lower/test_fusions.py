import numpy as np
import pytest
from numpy.testing import assert_array_equal
from program_samples import (
    difference,
    differences_of_squares,
    energy,
    floats,
    mirror,
    smooth,
    square,
    through,
)

import vyre as vy
from vyre import In, InOut, Out, f32
from vyre.array import orders


def compiled(function, *args, **options):
    return vy.compile(vy.program(function), *args, optimise=False, **options)


def test_a_producer_joins_its_consumer_and_its_result_is_never_stored(device):
    x = floats(9)
    artifact = compiled(lambda x: through(square, x) + 1, x)
    assert artifact.plan.launches == 1
    assert "0 temporaries" in artifact.explain()
    resident = device.array(x)
    out = device.empty(9, f32)
    before = device.stats.allocations, device.stats.launches
    artifact(resident, out=out)
    assert (device.stats.allocations, device.stats.launches) == (before[0], before[1] + 1)
    assert_array_equal(out.numpy(), x * x + 1)


def test_without_fusion_each_step_is_a_launch():
    plan = vy.compile(energy, floats(9), floats(9), fuse=False).plan
    assert (plan.launches, plan.rejected, plan.stop_reason) == (4, (), "fusion is off")


def test_siblings_share_a_launch(host_device):
    x = floats(9)
    artifact = compiled(lambda x: (x + 1, through(square, x)), x)
    assert artifact.plan.launches == 1
    assert_array_equal(artifact(x), [x + 1, x * x])


def test_a_chain_and_its_reduction_are_one_launch(device):
    x = floats(9)
    artifact = vy.compile(energy, x, x)
    assert artifact.plan.launches == 1
    assert artifact(x, x) == (x**3 + 1).sum()


def test_reductions_of_one_array_share_a_pass(host_device):
    artifact = compiled(lambda x: (x.min(), x.max(), (x * 2).sum()), floats(3, 3))
    assert artifact.plan.launches == 1
    assert artifact(floats(2, 5)) == (0, 9, 90)


@pytest.mark.parametrize("fuse", [True, False])
def test_a_consumer_that_reads_its_neighbour_recomputes_it(device, fuse):
    artifact = vy.compile(differences_of_squares, floats(5), fuse=fuse)
    assert artifact.plan.launches == (1 if fuse else 2)
    assert artifact(floats(5)).tolist() == [1, 3, 5, 7]


@pytest.mark.parametrize("fuse", [True, False])
def test_outputs_keep_their_own_shapes(device, fuse):
    a, b = floats(3), floats(2, 3)
    doubled, added = compiled(lambda a, b: (2 * a, a + b), a, b, fuse=fuse)(a, b)
    assert (doubled.tolist(), added.tolist()) == ((2 * a).tolist(), (a + b).tolist())


def test_a_cheap_producer_is_recomputed_for_readers_that_cannot_join(host_device):
    def spread(x):
        t = x * 2
        return t - t.max()

    artifact = compiled(spread, floats(6))
    assert "recomputes mul#0" in artifact.explain()
    assert artifact.plan.launches == 2
    assert artifact(floats(3)).tolist() == [-4, -2, 0]


def test_a_producer_is_not_recomputed_once_its_input_has_changed(host_device):
    def late(x):
        t = x * 2
        x[:] = 0
        return through(smooth, t)

    artifact = compiled(late, floats(4))
    assert "recomputes" not in artifact.explain()
    assert artifact(floats(4)).tolist() == [2, 4, 8, 10]


def test_a_long_chain_before_a_shifted_reader_compiles(host_device):
    @vy.kernel
    def tail(x: In[f32], out: Out[f32]):
        out[vy.global_id()] = x[vy.global_id() + 1]

    @vy.kernel
    def copy(x: In[f32], out: Out[f32]):
        out[vy.global_id()] = x[vy.global_id()]

    def chain(x):
        for _ in "." * 220:
            x = through(copy, x)
        tail[x.size - 1](x, out := vy.empty(x.size - 1))
        return out

    assert vy.program(chain)(floats(4)).tolist() == [1, 2, 3]


def test_a_value_that_decides_a_barrier_stays_uniform(host_device):
    @vy.kernel
    def positives(x: In[f32], out: Out[f32]):
        if x[vy.global_id()] > 0:
            out[vy.global_id()] = x[vy.global_id()]

    @vy.kernel(workgroup=4)
    def waits(x: In[f32], out: Out[f32]):
        if x[0] > 0:
            vy.barrier()
        out[vy.global_id()] = x[0]

    chain = vy.program(lambda x: through(waits, through(positives, x) + 1))
    assert chain(floats(4) + 1).tolist() == [2, 2, 2, 2]


def test_a_step_that_nothing_needs_is_dropped_unless_it_can_fault(host_device):
    def unused(x, n):
        through(mirror, through(smooth, x))
        difference[n](x, vy.empty(n))
        return x + 1

    artifact = compiled(unused, floats(4), 3)
    assert artifact.plan.launches == 2
    assert artifact(floats(4), 3).tolist() == [1, 2, 3, 4]
    with pytest.raises(IndexError) as caught:
        artifact(floats(4), 4)
    assert (caught.value.index, caught.value.length) == (4, 4)


def test_sizes_that_were_equal_by_accident_may_differ_later(host_device):
    def squares(a, b, n):
        square[n](a, t := vy.zeros_like(b))
        return t + 1

    artifact = compiled(squares, floats(4), floats(4), 4)
    assert artifact.plan.launches == 1
    assert artifact(floats(3), floats(3), 3).tolist() == [1, 2, 5]
    assert artifact(floats(5), floats(4), 3).tolist() == [1, 2, 5, 1]
    with pytest.raises(IndexError, match="index 2 is out of range for x"):
        artifact(floats(2), floats(3), 3)


@vy.kernel
def outer(rows: In[f32], columns: In[f32], sums: Out[f32], products: Out[f32]):
    i, j = vy.global_id(0), vy.global_id(1)
    sums[i, j], products[i, j] = rows[i] + columns[j], rows[i] * columns[j]


def test_a_kernel_of_two_axes_and_two_results_joins_a_reduction(host_device):
    def total(a, b):
        sums, products = vy.empty((a.size, b.size)), vy.empty((a.size, b.size))
        outer[sums.shape](a, b, sums, products)
        return (sums - products).sum()

    artifact, (a, b) = compiled(total, floats(3), floats(4)), (floats(3), floats(11))
    assert artifact.plan.launches == 1
    assert artifact(a, b) == (np.add.outer(a, b) - np.outer(a, b)).sum()


def test_a_kernel_over_a_flattened_array_fuses(host_device):
    def squares(x):
        square[x.size](x.ravel(), (t := vy.empty_like(x)).reshape(-1))
        return t + x

    artifact = compiled(squares, x := floats(2, 3))
    assert artifact.plan.launches == 1
    assert_array_equal(artifact(x), x * x + x)


def test_a_kernel_that_is_not_a_map_computes_what_it_reads(device):
    artifact = compiled(lambda x: through(mirror, through(square, x[::2]) + 1), floats(8))
    assert artifact.plan.launches == 1 and "0 temporaries" in artifact.explain()
    assert artifact(floats(5)).tolist() == [17, 5, 1]


def test_a_stencil_that_cannot_fault_joins_a_step_that_writes_an_argument(host_device):
    def smoothed(x, y):
        y[:] = through(smooth, x)

    artifact, y = compiled(smoothed, floats(8), floats(8)), floats(3)
    assert artifact.plan.launches == 1 and "0 temporaries" in artifact.explain()
    artifact(floats(3), y)
    assert y.tolist() == [1, 2, 3]


def test_the_steps_of_a_short_loop_fuse(host_device):
    def filtered(x, taps):
        total = np.zeros(x.size - 2, np.float32)
        for k in range(3):
            total += taps[k] * x[k : x.size - 2 + k]
        return total

    artifact = compiled(filtered, floats(9), floats(3))
    assert artifact.plan.launches == 1 and "for 3" not in artifact.explain()
    assert artifact(floats(5), floats(3)).tolist() == [5, 8, 11]


def test_a_sum_over_views_takes_the_elements_in_c_order(host_device):
    total = vy.program(lambda x: (x[1:, 1:, 1:] * x[0, 0, 1:]).sum())
    for shape in [(3, 3, 2), (4, 3, 33), (3, 5, 1000)]:
        x = np.random.default_rng(0).random(shape, np.float32)
        terms = (x[1:, 1:, 1:] * x[0, 0, 1:]).ravel()
        assert total(x) == orders.reduced(np.add, np.float32(0), terms)


def test_a_size_may_become_one_and_be_broadcast(host_device):
    artifact = compiled(lambda a, b: (a * 2 + b).sum(), floats(2, 3), floats(2, 3))
    for a, b in [(floats(2, 1), floats(1, 3)), (floats(3, 2).T, floats(2, 3))]:
        assert artifact(a, b) == (a * 2 + b).sum()


def test_one_view_passed_twice_keeps_the_order_of_the_steps(host_device):
    def shuffle(x, y):
        y[:] = through(mirror, x) + 1

    x = floats(4)
    compiled(shuffle, floats(4), floats(4))(x, x)
    assert x.tolist() == [4, 3, 2, 1]


def test_a_store_through_an_alias_can_make_a_kernel_fault(host_device):
    @vy.kernel
    def chase(a: In[vy.i32], b: InOut[vy.i32]):
        if 0 <= a[0] < len(b):
            b[0] = 99
            b[a[0]] = 1

    def unused(x):
        t = vy.zeros(2, vy.i32)
        chase[1](t, t)
        return x + 1

    with pytest.raises(IndexError) as caught:
        vy.program(unused)(np.ones(1))
    assert caught.value.index == 99


def test_a_race_on_a_temporary_names_it_as_the_kernel_does():
    @vy.kernel
    def scatter(x: In[f32], bins: Out[f32]):
        bins[vy.global_id() // 2] = x[vy.global_id()]

    @vy.program
    def racy(x):
        halves = vy.zeros(x.shape, f32)
        scatter[x.shape[0]](x * 2, halves)
        return halves + 1

    x = np.arange(8, dtype=np.float32)
    with vy.device("reference"), pytest.raises(vy.KernelFault, match=r"race on bins\[0\]"):
        racy(x)


def test_the_reference_finds_no_read_that_a_kernel_does_not_make():
    @vy.kernel
    def evens(out: Out[f32]):
        out[2 * vy.global_id()] = 1

    @vy.kernel
    def odds(out: Out[f32]):
        if vy.global_id() % 2:
            out[vy.global_id()] = 2

    @vy.program
    def striped(x):
        evens[x.size // 2](t := vy.empty_like(x))
        odds[x.size](t)
        return t + x

    with vy.device("reference"):
        assert striped(floats(4)).tolist() == [1, 3, 3, 5]
