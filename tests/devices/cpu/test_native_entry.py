"""A repeated launch skips Python, and must still do whatever a first launch would."""

import gc
import math
import sys

import numpy as np
import pytest

import vyre as vy
from vyre import Const, In, InOut, Out, f32, i8
from vyre.api.kernel import Kernel
from vyre.devices.cpu.backend import CpuBackend

OFFSET = 1.0


def make():
    @vy.kernel
    def affine(a: f32, b: i8, flag: bool, c: Const[int], x: In[f32], out: Out[f32]):
        i = vy.global_id()
        out[i] = a * x[i] + f32(b) + c if flag else OFFSET

    return affine


def usual():
    memory = np.arange(32, dtype="f4")
    arrays = {"x": memory[:8], "out": memory[16:24]}
    return memory, {"grid": 8, "a": 2.0, "b": 3, "flag": True, "c": 1000, **arrays}


def read_only(array):
    array.flags.writeable = False
    return array


def repeated(array):
    return np.lib.stride_tricks.as_strided(array, (8,), (0,))


CHANGES = {
    "dtype": lambda m: {"x": m[:8].view("i4")},
    "byte order": lambda m: {"x": m[:8].view(">f4")},
    "rank 2": lambda m: {"x": m[:8].reshape(2, 4)},
    "rank 0": lambda m: {"x": m[:1].reshape(())},
    "list": lambda m: {"x": [1.0] * 8},
    "buffer": lambda m: {"x": memoryview(m[:8])},
    "strided": lambda m: {"x": m[:16:2]},
    "reversed": lambda m: {"out": m[23:15:-1]},
    "unaligned": lambda m: {"x": m.view("u1")[1:33].view("f4")},
    "short": lambda m: {"x": m[:7], "out": m[16:16]},
    "huge": lambda m: {"x": np.broadcast_to(m[:1], 2**31)},
    "broadcast input": lambda m: {"x": repeated(m[3:])},
    "broadcast output": lambda m: {"out": repeated(m[16:])},
    "read-only input": lambda m: {"x": read_only(m[:8])},
    "read-only output": lambda m: {"out": read_only(m[16:24])},
    "same view": lambda m: {"out": m[:8]},
    "overlap": lambda m: {"out": m[7:15]},
    "same start": lambda m: {"out": m[:9]},
    "adjacent": lambda m: {"out": m[8:16]},
    **{
        f"{name}={value!r:.20}": lambda m, change={name: value}: change
        for name, values in {
            "a": [
                3,
                1e39,
                -1e39,
                10**400,
                math.inf,
                np.float32(2),
                np.float64(1e39),
                "2",
                None,
                1j,
            ],
            "b": [
                127,
                128,
                -128,
                -129,
                2**64,
                1.0,
                True,
                np.int64(200),
                np.int8(-3),
                np.uint8(255),
            ],
            "flag": [False, 1, 0, np.False_, None],
            "c": [1001, int("1000"), 1000.0, np.int64(7), True],
            "grid": [0, -1, 3, 2**31, 2**64 + 8, 8.0, True, (8,), (8, 1), (), [8], np.int64(5)],
        }.items()
        for value in values
    },
}


def outcome(kernel, change=lambda memory: {}):
    memory, call = usual()
    grid, *args = {**call, **change(memory)}.values()
    try:
        kernel[grid](*args)
    except vy.Error as error:
        return type(error), str(error)
    return memory.tobytes()


@pytest.fixture
def slow_launches(monkeypatch):
    """Grows by one for each launch that Python handles."""
    launches, launch = [], Kernel._launch

    def counted(self, /, *args, **keywords):
        launches.append(self)
        launch(self, *args, **keywords)

    monkeypatch.setattr(Kernel, "_launch", counted)
    return launches


@pytest.fixture
def warm(slow_launches):
    kernel = make()
    assert outcome(kernel) == outcome(kernel)
    assert len(slow_launches) == 1
    return kernel


def test_a_launcher_that_is_kept_learns_each_kind_of_call_once(slow_launches):
    @vy.kernel
    def count(out: InOut):
        out[vy.global_id()] += 1

    launchers = []
    for kinds, dtype in enumerate(("i4", "f8", "u1"), 1):
        out = np.zeros(8, dtype)
        launchers.append(count[8])
        for launch in launchers * 2:
            launch(out)
        assert (len(slow_launches), out.tolist()) == (kinds, [2 * kinds] * 8)


@pytest.mark.parametrize("name", CHANGES)
def test_a_changed_call_does_what_it_would_do_as_a_first_call(name, warm):
    expected = outcome(make(), CHANGES[name])
    assert outcome(warm, CHANGES[name]) == expected
    assert outcome(warm, CHANGES[name]) == expected
    assert outcome(warm) == outcome(make())


def test_keywords_and_wrong_counts_are_not_taken_for_the_usual_call(warm):
    x, out = np.ones(8, "f4"), np.zeros(8, "f4")
    warm[8](2.0, 3, True, 1000, out=out, x=x)
    assert out.tolist() == [1005] * 8
    for extra, keywords in (((), {}), ((out, out), {}), ((out,), {"a": 1.0})):
        with pytest.raises(vy.ArgumentError, match="cannot call"):
            warm[8](2.0, 3, True, 1000, x, *extra, **keywords)


def test_two_views_are_not_taken_for_one(warm):
    for _ in range(2):
        outcome(kernel := make(), CHANGES["same view"])
        assert outcome(kernel) == outcome(warm)
        assert outcome(kernel, CHANGES["same start"])[0] is vy.ArgumentError


def test_a_grid_must_still_be_a_multiple_of_the_workgroup():
    @vy.kernel(workgroup=4)
    def count(out: InOut[i8]):
        out[vy.global_id()] += 1

    out = np.zeros(8, "i1")
    count[8](out)
    with pytest.raises(vy.ArgumentError, match="workgroup"):
        count[6](out)
    assert out.tolist() == [1] * 8


def test_a_changed_global_is_seen(warm, monkeypatch):
    out = np.zeros(1, "f4")
    monkeypatch.setitem(globals(), "OFFSET", 5.0)
    warm[1](2.0, 3, False, 1000, np.zeros(1, "f4"), out)
    assert out[0] == 5


def test_a_changed_closure_is_seen():
    @vy.kernel
    def fill(out: Out[f32]):
        out[0] = value

    out = np.zeros(1, "f4")
    for value in (1.0, 1.0, 2.0, 1.0):
        fill[1](out)
        assert out[0] == value


def test_a_changed_device_is_seen(warm, monkeypatch):
    reference = vy.device("reference")
    before = reference.stats.launches
    with reference:
        outcome(warm)
    outcome(warm)
    monkeypatch.setenv("VYRE_DEVICE", "reference")
    outcome(warm)
    assert reference.stats.launches == before + 2


def test_a_changed_thread_count_is_seen(warm, monkeypatch):
    monkeypatch.setenv("VYRE_NUM_THREADS", "none")
    assert outcome(warm)[0] is vy.DeviceError


def test_native_launches_are_counted(warm):
    before = vy.device("cpu").stats.launches
    outcome(warm)
    assert vy.device("cpu").stats.launches == before + 1


def test_sizes_never_recompile_or_leave_the_native_path(warm, slow_launches, monkeypatch):
    monkeypatch.delattr(CpuBackend, "compile")
    for n in (1, 2, 15, 16, 17, 1000, 100_003):
        out = np.zeros(n, "f4")
        warm[n](0.5, n % 100, True, 1000, np.full(n, 2, "f4"), out)
        assert (out == 1001 + n % 100).all()
    assert len(slow_launches) == 1


@pytest.mark.parametrize("name", ["adjacent", "short", "overlap", "a=1e+39", "b=128", "c=1001"])
def test_no_reference_or_object_is_leaked(name, warm):
    memory, call = usual()
    grid, *args = {**call, "a": float("2.5"), **CHANGES[name](memory)}.values()
    watched = [args[0], args[3], *args[4:], memory.dtype, OFFSET]

    def counts_after(launches):
        for _ in range(launches):
            try:
                warm[grid](*args)
            except vy.Error:
                pass
        gc.collect()
        sys._clear_type_cache()  # It keeps up to 4,096 of the names that ctypes and NumPy look up.
        loose = sys.getrefcount(None), sys.getallocatedblocks()
        return [sys.getrefcount(value) for value in watched], np.array(loose)

    before, after = counts_after(20), counts_after(600)
    assert after[0] == before[0]
    assert np.abs(after[1] - before[1]).max() < 100


def test_nested_device_blocks_still_skip_python(slow_launches):
    kernel = make()
    for _ in range(3):
        with vy.device("cpu"):
            with vy.device("cpu"):
                outcome(kernel)
            outcome(kernel)
    assert len(slow_launches) == 2


def test_bytes_skip_python_only_where_they_are_read_as_one_axis_of_u8(slow_launches):
    @vy.kernel
    def copy(text: In, out: Out):
        out[vy.global_id()] = text[vy.global_id()]

    out = np.zeros(3, "u1")
    for text in (b"abc", b"xyz!", np.frombuffer(b"123", "u1")):
        copy[3](text, out)
        assert out.tobytes() == bytes(text[:3])
    with pytest.raises(IndexError, match="of length 0"):
        copy[3](b"", out)
    assert len(slow_launches) == 1
    with pytest.raises(vy.ArgumentError, match="read-only"):
        copy[3](b"abc", b"xyz")
    copy[3](np.ones(3, "f4"), floats := np.zeros(3, "f4"))
    copy[3](b"\2\3\4", floats)
    assert floats.tolist() == [2, 3, 4]


def test_interleaved_views_skip_python_only_if_they_share_no_byte(slow_launches):
    @vy.kernel
    def main(x: In[f32], out: Out[f32]):
        out[0, 0] = x[0, 0]

    memory, random = np.zeros(400, "f4"), np.random.default_rng(0)
    records = memory[:336].view([("a", "f4", 3), ("b", "f4", 4)])
    for _ in range(2):
        main[1](records["a"], records["b"])
    assert len(slow_launches) == 1

    def view():
        rows = random.choice([-12, -6, 6, 8, 12])
        start, shape = random.integers(100, 112), random.integers(1, 5, 2)
        return np.lib.stride_tricks.as_strided(memory[start:], shape, (4 * rows, 4))

    refused = 0
    for x, out in ((view(), view()) for _ in range(400)):
        if np.shares_memory(x, out) and x.__array_interface__ != out.__array_interface__:
            with pytest.raises(vy.ArgumentError, match="overlap"):
                main[1](x, out)
            refused += 1
        main[1](records["a"], records["b"])
    assert refused > 50


def test_an_empty_table_shares_the_code_of_a_full_one(slow_launches):
    @vy.kernel
    def area(table: In[f32], out: Out[int]):
        out[0] = table.shape[0] * table.shape[1]

    out = np.zeros(1, int)
    for rows in (0, 3, 0):
        area[1](np.zeros((rows, 5), f32), out)
        assert (out[0], len(slow_launches)) == (5 * rows, 1)
