import array
import ctypes
import mmap
from fractions import Fraction

import numpy as np
import pytest
from kernel_text import TYPES, kernel
from numpy.lib.stride_tricks import as_strided

import vyre as vy
from vyre import In, InOut, Out, f32, f64, i32, u8


@vy.kernel
def saxpy(a: f32, x: In[f32], y: In[f32], out: Out[f32]):
    i = vy.global_id()
    out[i] = a * x[i] + y[i]


@vy.kernel
def copy(source: In, target: Out):
    i = vy.global_id()
    target[i] = source[i]


@vy.kernel
def fill(target: Out[u8], value: u8 = 7):
    target[vy.global_id()] = value


def refused(launch, *args, kind=vy.ArgumentError, **keywords):
    with pytest.raises(kind) as caught:
        launch(*args, **keywords)
    return caught.value


def test_exactly_the_grid_runs_and_the_rest_keeps_its_value(device):
    for n in (0, 1, 33, np.int64(5), (40,)):
        out = np.full(70, 9, u8)
        fill[n](out)
        assert out.tolist() == [7] * np.prod(n) + [9] * (70 - np.prod(n))


def test_an_empty_grid_does_nothing_even_with_empty_arrays(host_device, capfd):
    main = kernel("x: InOut", "x[0] = 1\nprint('ran')")
    for grid in (0, (3, 0), (0, 2, 2)):
        main[grid](np.zeros(0, f32))
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    "grid", [-1, 2.0, None, True, (), (1, 1, 1, 1), [2], (2, -1), "2", slice(2)]
)
def test_a_bad_grid_is_refused(device, grid):
    out = np.zeros(2, u8)
    fill[2](out, 7)
    assert refused(fill[grid], out, 7).code == "VY0306"


def test_the_grid_must_suit_the_kernel(device):
    grouped = kernel("", "pass", options="workgroup=32")
    assert refused(grouped[33]).fix.startswith("round it up to 64")
    assert "kernel[m, n]" in refused(kernel("", "j = vy.global_id(1)")[4]).fix
    assert "fill[n](...)" in refused(fill, np.zeros(1, u8)).fix


def test_arguments_bind_as_in_python(device):
    out = np.zeros(2, u8)
    fill[2](value=3, target=out)
    assert out.tolist() == [3, 3]
    for args, keywords in [((), {}), ((out, 1, 2), {}), ((out,), {"valeu": 1})]:
        assert refused(fill[2], *args, **keywords).code == "VY0301"


class OnlyDlpack:
    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


def test_any_buffer_is_read_and_written_in_place(device, tmp_path):
    (tmp_path / "file").write_bytes(b"abcd")
    with open(tmp_path / "file", "rb") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            for source in (b"abcd", memoryview(b"a-b-c-d-")[::2], mapped):
                target = bytearray(4)
                copy[4](source, target)
                assert target == b"abcd"
    with mmap.mmap(-1, 4) as anonymous:
        copy[4](np.memmap(tmp_path / "file", mode="r"), anonymous)
        assert anonymous[:] == b"abcd"
    for target in (array.array("d", [0, 0]), (ctypes.c_double * 2)()):
        copy[2](array.array("h", [1, -2]), target)
        assert list(target) == [1, -2]
    target = np.zeros(2, np.longlong)
    copy[2](OnlyDlpack(i32([1, 0, 2])[::2]), OnlyDlpack(target))
    assert target.tolist() == [1, 2]


def unaligned(values):
    view = np.zeros(values.nbytes + 1, u8)[1:].view(values.dtype)
    view[:] = values
    return view


def field(values):
    records = np.zeros(len(values), [("tag", u8), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


@pytest.mark.parametrize(
    "view",
    [lambda a: a[::-1], lambda a: a.repeat(3)[::3], lambda a: a.repeat(2)[::-2], unaligned, field],
)
def test_any_strides_and_alignment(device, view):
    x, out = view(np.arange(70, dtype=f32)), view(np.zeros(70, f32))
    saxpy[70](2, x, np.broadcast_to(f32(1), 70), out)
    assert out.tolist() == (2 * x + 1).tolist()


def test_rank_and_order_come_from_the_argument(device):
    main = kernel("x: In, y: Out", "i, j = vy.global_id(0), vy.global_id(1)\ny[j, i] = x[i, 1, j]")
    x = np.arange(3 * 2 * 35, dtype=i32).reshape(3, 2, 35)
    for source, order in [(x, "C"), (np.asfortranarray(x), "F"), (x[::-1, :, ::-1], "F")]:
        y = np.zeros((35, 3), i32, order)
        main[3, 35](source, y)
        assert (y == source[:, 1].T).all()


def test_any_byte_but_zero_is_a_true_bool(device):
    y = np.zeros(3, i32)
    copy[3](u8([0, 2, 255]).view(bool), y)
    assert y.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("bad", "part"),
    [
        (np.zeros(2), "x must hold f32, not float64"),
        (np.zeros(2, np.dtype(f32).newbyteorder()), "x has the wrong byte order"),
        (np.zeros(2, object), "x must hold f32, not object"),
        (np.zeros((), f32), "x must be an array with at least one axis"),
        (np.ma.zeros(2, f32), "x is a masked array"),
        (bytes(8), "np.frombuffer(x, np.float32)"),
        ([1.0, 2.0], "x must be an array, not list"),
        ("text", "x must be an array, not str"),
        (None, "x must be an array, not NoneType"),
        (1.0, "x must be an array, not float"),
    ],
)
def test_a_wrong_array_is_refused_by_name(device, bad, part):
    good, out = np.ones(2, f32), np.zeros(2, f32)
    saxpy[2](1.0, good, good, out)
    assert part in str(refused(saxpy[2], 1.0, bad, good, out))


@pytest.mark.parametrize("dtype", [object, "M8[s]", "S1"])
def test_a_generic_kernel_takes_only_numbers(device, dtype):
    assert "source must hold" in refused(copy[1], np.zeros(1, dtype), f64([0])).message


def test_a_read_only_buffer_is_not_written(device):
    frozen = np.zeros(4, u8)
    fill[4](frozen, 0)
    frozen.flags.writeable = False
    for target in (bytes(4), frozen, memoryview(bytearray(4)).toreadonly()):
        error = refused(fill[4], target, 7)
        assert error.message == "target is written, and its buffer is read-only"
        assert bytes(target) == bytes(4)


@pytest.mark.parametrize("name", TYPES)
def test_a_scalar_must_fit_its_type(device, name):
    dtype = TYPES[name]
    main, out = kernel(f"value: {name}, out: Out", "out[0] = value"), np.zeros(1, dtype)
    if dtype.kind == "f":
        good = [
            0.1,
            -3,
            np.inf,
            f32(0.1),
            f64(2),
            np.float16(1),
            np.int8(-128),
            Fraction(1, 4),
            True,
        ]
        bad = [10**400, *[1e39, f64(-1e39)] * (name == "f32")]
    elif dtype.kind == "b":
        good, bad = [True, np.False_], [2, 0.0]
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        good, bad = [low, high, np.uint64(5), np.array(6), True], [low - 1, high + 1, 1.0, f32(1)]
    for value in good:
        main[1](value, out)
        assert out[0] == dtype.type(value)
    for value in [*bad, None, "1", 1j, np.ones(2), np.timedelta64(1, "s")]:
        assert refused(main[1], value, out).message.startswith("value ")


def test_the_same_view_may_be_passed_twice(device):
    x, y = np.arange(50, dtype=f32), np.ones(50, f32)
    saxpy[50](2.0, x, y, y)
    saxpy[50](2.0, y, y[:], y)
    assert y.tolist() == (6 * x + 3).tolist()


def test_a_write_shows_through_the_other_name_of_a_view(device):
    @vy.kernel
    def main(a: InOut[i32], b: In[i32]):
        before = b[0]
        a[0] = 5
        a[1] = b[0] + before

    a, b = i32([1, 0]), i32([1, 0])
    main[1](a, b)
    main[1](b, b)
    assert (a[1], b[1]) == (2, 6)


def test_any_other_overlap_with_a_written_argument_is_refused(device):
    a = np.arange(8, dtype=f32)
    copy[4](a[:4], a[4:])
    copy[4](a[::2], a[1::2])
    saxpy[4](1.0, a[:4], a[1:5], np.zeros(4, f32))
    before = a.copy()
    for source, target in [(a[:4], a[3:7]), (a[::-1], a), (a[:4], a), (a.view(u8), a)]:
        assert refused(copy[4], source, target).message.startswith("source and target overlap")
    assert refused(copy[4], a[:4], as_strided(a[4:], (4,), (0,))).code == "VY0305"
    assert (a == before).all()


@pytest.mark.parametrize(
    ("dtype", "annotation", "advice"),
    [
        ("complex128", "In[float]", "x.real and x.imag"),
        ("complex64", "In[f32]", "x.real and x.imag"),
        ("datetime64[ns]", "In", "x.view(np.int64)"),
        ("timedelta64[s]", "In[f32]", "x.view(np.int64)"),
        ("i4,f8", "In", "x['f0']"),
        ("float16", "In[f32]", "x.astype(np.float32)"),
        (">i8", "In", "x.astype(np.int64)"),
        ("float32", "In[f64]", "x.astype(np.float64)"),
        ("float64", "In[f32]", "declare the parameter with f64"),
        ("int64", "In[f64]", "declare the parameter with i64"),
        ("float32", "Out[f64]", "the results would go to a converted copy"),
    ],
)
def test_the_fix_for_a_wrong_dtype_loses_nothing(dtype, annotation, advice):
    kernel = vy.from_source(f"@vy.kernel\ndef idle(x: {annotation}):\n    pass")
    with pytest.raises(vy.ArgumentError) as caught:
        kernel[1](np.zeros(1, dtype))
    assert advice in caught.value.fix
    assert ("astype" in advice) == ("astype" in caught.value.fix)


def test_a_repeated_launch_with_keywords_or_defaults_takes_the_shortcut(monkeypatch):
    @vy.kernel
    def ramp(out: vy.Out[vy.i32], start: vy.i32 = 10, step: vy.i32 = 1):
        out[vy.global_id()] = start + step * vy.global_id()

    out = np.zeros(3, np.int32)
    with vy.device("cpu"):
        ramp[3](out, step=2)
        assert out.tolist() == [10, 12, 14]
        monkeypatch.setattr(ramp, "_prepare", None)
        ramp[3](step=3, start=1, out=out)
        assert out.tolist() == [1, 4, 7]
        ramp[3](out)
        assert out.tolist() == [10, 11, 12]
