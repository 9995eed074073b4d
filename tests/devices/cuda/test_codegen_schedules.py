"""Wide accesses and batched loops give what the plain kernel gives, at every edge and fault."""

import numpy as np
import pytest

import vyre as vy
from vyre import In, InOut, Out, f32, i32, u8, u32, u64

SIZES = 1, 127, 128, 131, 1024, 2051


def numbers(size, dtype):
    return np.random.default_rng(size).integers(0, 100, size).astype(dtype)


def source_of(kernel, grid, *args):
    return kernel.inspect(grid, *args).source


@vy.kernel
def blend(x: In, y: InOut, odd: Out[bool], count: i32):
    i = vy.global_id()
    if i < count:
        y[i] = y[i] + y.dtype(x[i]) + y.dtype(x[i + 1]) * y.dtype(x[0])
        odd[i] = x[i + 16] % 2 == 1


@pytest.mark.parametrize(("narrow", "wide"), [("u1", "u1"), ("i2", "f4"), ("i4", "f8")])
def test_neighbouring_invocations_share_wide_accesses(cuda, narrow, wide):
    for size in SIZES:
        for skip, count in ((0, size), (1, size), (0, size // 2 + 1)):
            x, y, odd = numbers(size + 16, narrow), numbers(size + 1, wide), np.zeros(size, bool)
            args = cuda.array(x), cuda.array(y)[skip:], cuda.array(odd), count
            blend[size](*args)
            y = y[skip:]
            y[:count] += x[:count].astype(wide) + x[1 : count + 1].astype(wide) * y.dtype.type(x[0])
            odd[:count] = x[16 : count + 16] % 2
            np.testing.assert_array_equal(args[1].numpy(), y)
            np.testing.assert_array_equal(args[2].numpy(), odd)
    assert "Wide<u8, " in source_of(blend, size, *args)


@vy.kernel
def add_row(a: In[f32], row: In[f32], out: Out[f32]):
    i, j = vy.global_id(0), vy.global_id(1)
    out[i, j] = a[i, j] + row[j] + a[i, 0]


@pytest.mark.parametrize(("width", "pitch"), [(3, 3), (256, 256), (258, 260), (258, 259)])
def test_rows_are_wide_only_if_every_one_is_aligned(cuda, width, pitch):
    a, row = numbers(11 * pitch, "f4").reshape(11, pitch), numbers(width, "f4")
    out = cuda.zeros((11, pitch))
    add_row[11, width](cuda.array(a), cuda.array(row), out)
    np.testing.assert_array_equal(out.numpy()[:, :width], a[:, :width] + row + a[:, :1])
    assert not out.numpy()[:, width:].any()


@vy.kernel
def look_up(keys: In[i32], table: In[i32], out: Out[i32]):
    i = vy.global_id()
    out[i] = table[keys[i]]


def test_a_wide_kernel_reports_the_invocation_that_faults(cuda):
    keys, table, out = numbers(1024, "i4"), numbers(100, "i4"), np.zeros(1024, "i4")
    look_up[1024](keys, table, out)
    np.testing.assert_array_equal(out, table[keys])
    assert "Wide<i32, 4>" in source_of(look_up, 1024, keys, table, out)
    with pytest.raises(IndexError, match="index 1023 is out of range for keys, of length 1023"):
        look_up[1024](keys[:-1], table, out)
    keys[514] = -7
    with pytest.raises(IndexError, match="index -7 is out of range for table"):
        look_up[1024](keys, table, out)


@vy.kernel
def hash_rows(a: In, starts: In[i32], stops: In[i32], limit: i32, out: Out[u32]):
    i, total = vy.global_id(), u32(0)
    for k in range(starts[i], stops[i]):
        if k < limit:
            total = total * 31 + u32(a[i, k])
    out[i] = total


def hashed(row):
    return sum(int(x) * 31**k for k, x in enumerate(row[::-1])) % 2**32


@pytest.mark.parametrize("dtype", ["u1", "u4", "u8"])
def test_a_batched_loop_keeps_its_order_whatever_its_bounds(cuda, dtype):
    a, out = numbers(70 * 90, dtype).reshape(70, 90), np.zeros(70, "u4")
    ragged = numbers(70, "i4") // 5, 90 - numbers(71, "i4")[1:] // 3
    whole = np.zeros(70, "i4"), np.full(70, 90, "i4")
    for (starts, stops), limit in ((whole, 90), (ragged, 90), (whole, 47), (ragged[::-1], 90)):
        hash_rows[70](a, starts, stops, limit, out)
        rows = (
            row[start : min(stop, limit)] for row, start, stop in zip(a, starts, stops, strict=True)
        )
        assert out.tolist() == list(map(hashed, rows))
    assert ("__shfl_sync" in source_of(hash_rows, 70, a, *whole, 0, out)) == (dtype != "u1")
    whole[1][37] = 200
    with pytest.raises(IndexError, match="index 90 is out of range for axis 1 of a"):
        hash_rows[70](a, *whole, 200, out)


def test_lanes_do_not_load_rows_that_their_neighbours_have_written(cuda):
    @vy.kernel
    def doubled(a: InOut[f32], out: Out[f32]):
        i, total = vy.global_id(), 0.0
        for k in range(a.shape[1]):
            a[i, k] *= 2
        for k in range(a.shape[1]):
            total += a[i, k]
        out[i] = total

    assert "__shfl" not in source_of(doubled, 1, np.zeros((1, 1), "f4"), np.zeros(1, "f4"))


@vy.kernel
def running(x: In[i32], start: i32, stop: i32, out: Out[i32]):
    total = 0
    for k in range(start, stop, 3):
        total += x[k - start]
        out[k - start] = total


@pytest.mark.parametrize("start", [0, -(2**31), 2**31 - 101])
def test_a_batched_loop_stops_at_the_ends_of_its_type_and_at_a_fault(cuda, start):
    x, out = numbers(100, "i4"), np.zeros(100, "i4")
    running[1](x, start, start + 100, out)
    np.testing.assert_array_equal(out[::3], np.cumsum(x[::3]))
    out[:] = 0
    with pytest.raises(IndexError, match="index 72 is out of range for x"):
        running[1](x[:70], start, start + 100, out)
    assert out[::3].tolist() == [*np.cumsum(x[:70:3]), *[0] * 10]


@vy.kernel
def words(data: In[u8], short: Out[vy.i16], middle: Out[f32], long: Out[u64]):
    i = vy.global_id()
    short[i] = vy.unpack(vy.i16, data, i + 6)
    middle[i] = vy.unpack(f32, data, i + 4)
    long[i] = vy.unpack(u64, data, i)


@pytest.mark.parametrize("skip", [0, 3])
def test_unpack_reads_whole_words_at_any_offset(cuda, skip):
    data = numbers(40, "u1")
    count = len(data) - skip - 7
    results = [np.zeros(count, dtype) for dtype in ("i2", "f4", "u8")]
    words[count](cuda.array(data)[skip:], *results)
    for result, first in zip(results, (6, 4, 0), strict=True):
        offsets = range(skip + first, skip + first + count)
        assert result.tolist() == [np.frombuffer(data, result.dtype, 1, k)[0] for k in offsets]
