import numpy as np
import pytest
from devices.cpu.forcing import RUNNABLE, forced
from devices.cpu.row_kernels import Writer
from kernel_text import kernel

from vyre.conform.compare import differences, run
from vyre.devices.cpu import codegen

# What the generated code holds if a kernel takes each way.
MARKS = {
    "strips": "\nwhole",
    "strips that may retreat": "\nstripped",
    "tiles read": "@read_",
    "tiles written": "@write_",
}
MARKS |= {"bands": "\nbanded"}


def test_random_loops_along_rows_give_the_same_bits(monkeypatch):
    texts, generate = [], codegen.generate

    def recording(*args):
        texts.append((generated := generate(*args)).text)
        return generated

    monkeypatch.setattr(codegen, "generate", recording)
    for seed in range(40):
        case = Writer(seed).case()
        how = {"outline": seed % 7 == 0, "serial": seed % 2 == 0, "strips": seed % 5 > 1}
        with forced(None, RUNNABLE[seed // 5 % len(RUNNABLE)], **how) as device:
            assert differences(run(case, "reference"), run(case, device)) == [], str(case)
    counts = {way: sum(mark in text for text in texts) for way, mark in MARKS.items()}
    assert all(counts.values()), counts


def patterns(main, grid, *args):
    return [access.pattern for access in main.inspect(grid, *args).accesses]


SUMS = """
i, total = vy.global_id(), x.dtype.type(0)
for k in range(x.shape[1]):
    total += x[i, k]
    out[i, k] = total
"""


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_a_running_sum_keeps_its_order_in_tiles_of_any_length(dtype):
    main = kernel("x: In, out: Out", SUMS)
    x = (np.random.default_rng(0).random((70, 99)) * 100).astype(dtype)
    with forced():
        assert patterns(main, 70, x, x.copy()) == ["transposed"] * 2
        for rows, n in [(3, 99), (33, 5), *((70, n) for n in range(15, 70))]:
            out, expected = np.zeros_like(x), np.zeros_like(x)
            main[rows](x[:, :n], out)
            expected[:rows, :n] = np.cumsum(x[:rows, :n], 1, dtype)
            assert out.tobytes() == expected.tobytes()


def test_idle_lanes_leave_their_rows_alone():
    body = "i = vy.global_id()\nif i % 3:\n  for k in range(38, -1, -1):\n"
    main = kernel("x: InOut[f32]", body + "    x[i, k] = x[i, k] * 0.5 + x[i, k + 1]")
    x = np.random.default_rng(0).random((32, 40), "f4")
    expected = x.copy()
    for k in range(38, -1, -1):
        expected[:, k] = expected[:, k] * np.float32(0.5) + expected[:, k + 1]
    expected[::3] = x[::3]
    with forced():
        main[32](x)
        assert "transposed" in patterns(main, 32, x)
    assert x.tobytes() == expected.tobytes()


@pytest.mark.parametrize(("step", "bounds"), [(1, "first, end"), (-1, "end - 1, first - 1, -1")])
def test_a_strip_sees_earlier_stores_and_faults_where_a_plain_loop_would(step, bounds):
    body = f"for k in range({bounds}):\n  x[k] = x[k + shift] * 3 + x[fixed] + i32(k)"
    main = kernel("x: InOut[i32], first: i32, end: i32, shift: i32, fixed: i32", body)
    cases = [(20, 80, shift, 0) for shift in range(-18, 19)] + [(3, 90, 0, k) for k in range(40)]
    cases += [(0, 101, 0, 0), (0, 99, 2, 0), (0, 99, -1, 0), (9, 2, 999, 999), (0, 9, 0, 100)]
    with forced():
        assert "scalar" not in patterns(main, 1, np.zeros(9, "i4"), 0, 0, 0, 0)
        for first, end, shift, fixed in cases:
            x, expected, index = np.arange(100, dtype="i4"), list(range(100)), None
            for k in range(first, end)[::step]:
                if bad := [at for at in (k + shift, fixed, k) if not 0 <= at < 100]:
                    index = bad[0]
                    break
                expected[k] = (expected[k + shift] * 3 + expected[fixed] + k) % 2**32
            try:
                main[1](x, first, end, shift, fixed)
                assert index is None
            except IndexError as fault:
                assert fault.index == index
            assert x.view("u4").tolist() == expected


def test_a_strip_reports_the_first_of_its_bad_indices():
    body = (
        "total = 0.0\nfor k in range(len(keys)):\n  total += math.exp(x[keys[k]])\nout[0] = total"
    )
    main = kernel("x: In[f32], keys: In[i32], out: Out[f32]", body, options="workgroup=1")
    args = np.ones(9, "f4"), np.array([*[1] * 18, 50, -3, 70, *[2] * 20], "i4"), np.ones(1, "f4")
    with forced(), pytest.raises(IndexError) as caught:
        assert "consecutive" in patterns(main, 1, *args)
        main[1](*args)
    assert caught.value.index == 50


def test_the_checks_of_a_workgroup_leave_its_loop_and_still_fault():
    body = """
    total = 0
    for k in range(vy.local_id(), n, 64):
        total += x[k]
    out[vy.global_id()] = i32(total)
    """
    main = kernel("x: In[i32], n: i32, out: Out[i32]", body, options="workgroup=64")
    x, out = np.arange(300, dtype="i4"), np.zeros(64, "i4")
    with forced():
        first_loop = main.inspect(64, x, 0, out).ir.split(" for ")[1].partition(" end ")[0]
        assert "load" in first_loop and "check_index" not in first_loop
        for n in (0, 5, 64, 100, 256, 300):
            main[64](x, n, out)
            assert out.tolist() == [sum(range(lane, n, 64)) for lane in range(64)]
        with pytest.raises(IndexError) as caught:
            main[64](x, 301, out)
    assert caught.value.index == 300


def test_a_band_of_rows_gives_each_its_own_sums_and_faults():
    body = """
    i, j, total = vy.global_id(0), vy.global_id(1), f32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total
    """
    main = kernel("a: In[f32], b: In[f32], out: Out[f32]", body)
    a, b = np.random.default_rng(0).random((2, 203, 203), "f4")
    out, expected = np.zeros_like(a), np.zeros_like(a)
    for k in range(203):
        expected += a[:, k, None] * b[k]
    with forced():
        assert MARKS["bands"] in main.inspect(out.shape, a, b, out).source
        main[out.shape](a, b, out)
        assert out.tobytes() == expected.tobytes()
        for rows in range(199, 203):
            with pytest.raises(IndexError) as caught:
                main[rows + 1, 203](a[:rows], b, out)
            assert caught.value.index == rows
