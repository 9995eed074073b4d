"""Each launch that is refused here follows a good one, so a shortcut has had its chance."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from runtime.samples import assert_same, counting, double, floats, increment, refused, saxpy, work

import vyre as vy
from vyre import In, InOut, Out, f32, f64, i32, u8


def test_a_launch_on_resident_arrays_moves_nothing(device):
    x, out = device.array(floats(9)), device.empty(9)
    with counting(device) as changes, vy.device("tiny:1"):
        for _ in range(3):
            saxpy[9](2.0, x, x, out)
    assert changes == {"launches": 3}
    assert_same(out, 3 * floats(9))


def test_host_and_resident_arguments_mix(device):
    x, out, host = device.array(floats(5)), device.empty(5), np.full(12, -1, np.float32)
    saxpy[5](2.0, x, floats(10)[::-2], out)
    assert_same(out, 2 * floats(5) + floats(10)[::-2])
    double[5](x, host[::2])
    assert host.tolist() == [0, -1, 2, -1, 4, -1, 6, -1, 8, -1, -1, -1]


def test_sizes_layouts_and_types_may_change_between_launches(device):
    keys = np.s_[:], np.s_[3:40], np.s_[::2], np.s_[::-1], np.s_[7:8], np.s_[:0], np.s_[:]
    for dtype in ("f4", "i2", "f4"):
        for key in keys:
            host = np.arange(50, dtype=dtype)
            array = device.array(host)
            for _ in range(2):
                increment[len(host[key])](array[key])
            host[key] += 2
            assert_same(array, host)


def test_a_new_size_does_not_recompile(tiny):
    for n in (2, 3, 100):
        increment[n](tiny.zeros(n))
    assert tiny.backend.compiles == 1


def test_a_kernel_sees_the_shape_of_a_view(device):
    @vy.kernel
    def transpose(a: In[i32], out: Out[i32]):
        i, j = vy.global_id(0), vy.global_id(1)
        out[j, i] = a[i, j] + 100 * a.shape[1]

    host = np.arange(60, dtype=np.int32).reshape(2, 5, 6)
    array = device.array(host)
    for key in np.s_[1], np.s_[0, 1:4, 2:], np.s_[:, ::-2, 3], np.s_[1, 2, :, None]:
        out = device.empty(host[key].shape[::-1], i32)
        transpose[host[key].shape](array[key], out)
        assert_same(out, host[key].T + 100 * host[key].shape[1])


def test_the_same_view_may_be_passed_twice(device):
    x, y, z = (device.array(floats(8)) for _ in range(3))
    for _ in range(2):
        saxpy[8](1.0, x, y, z)
        saxpy[8](1.0, x, y, y)
        saxpy[8](1.0, x, y[:], y[:])
        saxpy[8](1.0, x, x, x)
    assert [a.numpy()[1] for a in (x, y, z)] == [4, 7, 5]


def test_any_other_overlap_with_a_written_view_is_refused(device):
    a, b = device.array(floats(8)), device.zeros(8)
    for _ in range(2):
        double[4](a[:4], b[:4])
        saxpy[4](1.0, a[:4], b, b)
    for source, target in (a[:4], a[1:5]), (a, a[::-1]), (a[:4], a), (a[::2], a[:4]):
        with refused("VY0305", "x and out overlap"):
            double[4](source, target)
        with refused("VY0305"):
            saxpy[4](1.0, source, target, target)
    assert_same(a, floats(8))


def test_views_that_do_not_meet_may_share_an_array(device):
    a = device.array(floats(8))
    double[4](a[:4], a[4:])
    double[4](a[::2], a[1::2])
    assert a.numpy().tolist() == [0, 0, 2, 4, 0, 0, 4, 8]


def test_arrays_of_a_device_without_addresses_never_seem_to_overlap(tiny):
    arrays = [tiny.empty(1) for _ in range(300)]
    del arrays[::3]
    arrays += [tiny.empty(1) for _ in range(300)]
    starts = sorted(array._outline("a").__array_interface__["data"][0] for array in arrays)
    assert min(np.diff(starts)) >= 8 * 2**31


def test_scalars_are_checked_and_rounded_at_every_launch(device):
    @vy.kernel
    def note(real: f32, byte: u8, flag: bool, out: Out[f64]):
        out[0], out[1], out[2] = real, byte, f64(flag)

    out = device.empty(3, f64)
    for real, byte in (0.5, 1), (0.1, 255), (3, np.uint8(7)), (np.inf, 0), (np.float32(0.3), True):
        note[1](real, byte, byte == 1, out)
        assert out.numpy().tolist() == [float(np.float32(real)), byte, byte == 1]
    for real, byte in (1e39, 0), (0.0, 256), (0.0, -1):
        with refused("VY0303"):
            note[1](real, byte, True, out)
    for byte, flag in (1.0, True), (1, 1):
        with refused("VY0302"):
            note[1](0.0, byte, flag, out)


def test_constants_and_captured_values_are_current(device):
    offset = 100

    @vy.kernel
    def scale(factor: vy.Const[int], x: In[i32], step: i32, out: Out[i32]):
        out[0] = factor * x[0] + step + offset

    x, out = device.array(np.ones(1, np.int32)), device.empty(1, i32)
    for step, (factor, offset) in enumerate([(2, 100), (2, 100), (3, 100), (3, 200), (2, 100)] * 2):
        scale[1](factor, x, step, out)
        assert int(out[0]) == factor + step + offset
    scale[1](out=out, step=0, x=x, factor=2)
    assert int(out[0]) == 102


def test_a_bad_launch_after_good_ones_is_still_refused(device):
    x, out, freed = device.array(floats(4)), device.zeros(4), device.zeros(4)
    for _ in range(2):
        saxpy[4](1.0, x, x, freed)
    freed.free()
    for code, grid, args in [
        ("VY0307", 4, (x, x, freed)),
        ("VY0302", 4, (x, device.zeros(4, i32), out)),
        ("VY0302", 4, (x, x[0], out)),
        ("VY0308", 4, (x, vy.device("tiny:1").zeros(4), out)),
        ("VY0301", 4, (x, out)),
        ("VY0306", -1, (x, x, out)),
        ("VY0306", 4.0, (x, x, out)),
        ("VY0306", True, (x, x, out)),
        ("VY0501", 2**31 + 8, (x, x, out)),
    ]:
        with refused(code, kind=vy.Error):
            saxpy[grid](1.0, *args)
    with counting(device) as changes:
        saxpy[0](1.0, x, x, out)
    assert changes == {}
    assert not out.numpy().any()


def test_the_grid_stays_a_multiple_of_the_workgroup(device):
    @vy.kernel(workgroup=4)
    def lanes(out: InOut[i32]):
        out[vy.global_id()] += vy.local_id()

    out = device.zeros(8, i32)
    lanes[8](out)
    lanes[4](out)
    with refused("VY0306"):
        lanes[6](out)
    assert out.numpy().tolist() == [0, 2, 4, 6, 0, 1, 2, 3]


def test_a_fault_is_raised_once_by_the_next_readback_and_stays_in_the_view(device):
    array = device.zeros(8)
    increment[4](array[:4])
    with pytest.raises(IndexError, match="index 4 is out of range for x, of length 4") as caught:
        increment[5](array[:4])
        array.numpy()
    assert caught.value.file.endswith("samples.py")
    assert not array.numpy()[4:].any()


def test_a_fault_on_host_arrays_is_raised_at_the_call(device):
    with pytest.raises(vy.KernelFault):
        double[5](device.zeros(4), floats(5))


def test_threads_launch_on_their_own_arrays(device):
    def count(start):
        array = device.array(floats(16) + start)
        for _ in range(10):
            increment[16](array)
        return array.numpy()

    with counting(device) as changes, ThreadPoolExecutor(4) as threads:
        results = list(threads.map(count, range(8)))
    assert_same(np.array(results), floats(16) + floats(8)[:, None] + 10)
    assert work(changes)["launches"] == 80


@pytest.mark.parametrize("is_resident", [True, False])
def test_an_empty_view_with_gaps_leaves_no_shortcut_for_a_full_one(host_device, is_resident):
    @vy.kernel
    def last(table: vy.In, out: vy.Out):
        out[0] = table[len(table) - 1, 2] if len(table) else 0

    doubled = vy.program(lambda table: table * 2)
    host = np.arange(24, dtype="i4").reshape(4, 6)
    place = host_device.array if is_resident else np.array
    table, out = place(host), place(np.zeros(1, "i4"))
    for rows in (0, 0, 4, 4):
        last[1](table[:rows, ::2], out)
        assert np.asarray(out).tolist() == [22 if rows else 0]
        assert np.asarray(doubled(table[:rows, ::2])).tolist() == (host[:rows, ::2] * 2).tolist()
