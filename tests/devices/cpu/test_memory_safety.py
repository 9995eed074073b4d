"""Faults happen exactly where the reference has them, and nothing beyond an array is touched."""

import numpy as np
import pytest
from devices.cpu.forcing import RUNNABLE, forced
from devices.cpu.processes import python, script
from kernel_text import kernel

import vyre as vy
from vyre import ir

LAST = 2**31 - 1


def test_random_indices_at_the_ends_of_fenced_arrays_fault_as_on_the_reference():
    assert python("-m", "devices.cpu.brink", 0, 25).endswith("agreed\n")


def test_no_pattern_of_access_strays_onto_the_next_page(tmp_path):
    program = """
    import itertools
    import numpy as np
    from devices.cpu.brink import fenced
    from devices.cpu.forcing import RUNNABLE, forced
    from kernel_text import kernel

    INDICES = ["i - a", "n - 1 - i", "2 * (i - a)", "3 * (n - 1 - i)", "(i - a) * 5", "n - 1 - a"]
    body = "i = vy.global_id()\\nif a <= i < n:\\n" + "".join(
        f"    out{k}[{index}] = x{k}[{index}]\\n" for k, index in enumerate(INDICES)
    )
    names = ", ".join(f"x{k}: In, out{k}: Out" for k in range(len(INDICES)))
    copy, patterns = kernel(f"a: i32, n: i32, {names}", body), set()
    for target, dtype in zip(RUNNABLE * 2, ["u1", "f4", "i8"] * 2):
        with forced(16, target):
            for a, n, at_end in itertools.product([0, 3], [4, 32, 35], [False, True]):
                places = [eval(index, {"i": np.arange(a, n), "a": a, "n": n}) for index in INDICES]
                arrays = [
                    fenced(make(np.max(place) + 1, dtype=dtype), at_end)
                    for place in places
                    for make in (np.arange, np.zeros)
                ]
                copy[n + a](a, n, *arrays)
                for place, x, out in zip(places, arrays[::2], arrays[1::2]):
                    assert out.tolist() == np.where(np.isin(x, place), x, 0).tolist()
            patterns = patterns or {x.pattern for x in copy.inspect(n, a, n, *arrays).accesses}
    print(*sorted(patterns))
    """
    expected = "consecutive gather interleaved reversed scatter uniform\n"
    assert script(tmp_path, program) == expected


def test_gathers_with_few_possible_indices_stay_apart(tmp_path):
    program = """
    import numpy as np
    from devices.cpu.forcing import RUNNABLE, forced
    from kernel_text import kernel

    body = "i = vy.global_id()\\nout[i] = u64(x[(i & 7) + 1])"
    main = kernel("x: In[i32], out: Out[u64]", body)
    x, out = np.arange(9, dtype="i4"), np.zeros(32, "u8")
    for target in RUNNABLE:
        for width in (4, 8):
            with forced(width, target):
                main[32](x, out)
            assert out.tolist() == [*range(1, 9)] * 4
    print("agreed")
    """
    assert script(tmp_path, program) == "agreed\n"


@pytest.mark.parametrize(
    ("index", "far", "reported"),
    [
        ("i + i32(far)", LAST - 3, LAST - 3),
        ("i32(far) - i", -LAST, -LAST),
        ("u32(i) - u32(far)", 1, 2**32 - 1),
        ("i64(i) + far", 2**32, 2**32),
        ("i64(i) + far", 2**63 - 4, 2**63 - 4),
        ("u64(i) + u64(far)", -4, 2**64 - 4),
        ("i8(i + i32(far))", 120, -128),
    ],
)
def test_a_fault_names_the_index_even_where_it_wraps(index, far, reported):
    main = kernel("x: In[u8], out: Out[u8], far: i64", f"i = vy.global_id()\nout[i] = x[{index}]")
    with forced(8), pytest.raises(IndexError) as caught:
        main[64](bytes(200), np.zeros(64, "u1"), far)
    assert (caught.value.index, caught.value.length) == (reported, 200)


def test_the_last_invocations_of_the_largest_grid_have_the_right_ids():
    body = (
        "i = vy.global_id()\nif i >= 2147483647 - 40:\n    out[i - (2147483647 - 40)] = i64(i) + 9"
    )
    out = np.zeros(40, "i8")
    with forced(32):
        kernel("out: Out[i64]", body)[LAST](out)
    assert out.tolist() == list(range(LAST - 31, LAST + 9))


@pytest.mark.parametrize("target", RUNNABLE)
def test_idle_lanes_may_index_past_the_end_of_the_largest_array(target):
    body = """
    i = vy.global_id()
    if i >= 3:
        out[i, 0] = x[len(x) - 1 - (i - 3)]
    if i < 13:
        out[i, 1] = x[len(x) - 13 + i]
    """
    x, out = np.zeros(LAST, "u1"), np.zeros((16, 2), "u1")  # Only the last page is ever touched.
    x[-13:] = np.arange(1, 14)
    with forced(16, target):
        kernel("x: In[u8], out: Out[u8]", body)[16](x, out)
    assert out.T.tolist() == [[0, 0, 0, *range(13, 0, -1)], [*range(1, 14), 0, 0, 0]]


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_idle_lanes_neither_fault_nor_trap(dtype):
    body = """
    i = vy.global_id()
    if a[i] >= 0 and b[i] != 0:
        out[i] = a[i] // b[i] + table[a[i]]
    """
    a = np.array([np.iinfo(dtype).min, 2, 2**31 - 1, 1] * 5, dtype)
    b = np.array([-1, -1, 0, 1] * 5, dtype)
    out = np.zeros(20, dtype)
    with forced(8):
        kernel("a: In, b: In, table: In, out: Out", body)[20](a, b, np.full(3, 10, dtype), out)
    assert out.tolist() == [0, 8, 0, 11] * 5


@pytest.mark.parametrize(("lengths", "faults"), [(99, False), (-1, True), ([99] * 15 + [3], True)])
def test_an_explicit_check_takes_any_length(lengths, faults):
    x = ir.Value(ir.ArrayType(ir.I32, (None,), "in"), "x")
    b = ir.Builder(x)
    i = b.emit("global_id", attr=0)
    b.do("check_index", i, b.emit("load", x, i), attr=("a table", 1))
    with forced(8):
        try:
            vy.kernel(ir.Kernel("k", b.body))[16](np.full(16, lengths, "i4"))
        except IndexError:
            assert faults
        else:
            assert not faults


def test_a_kernel_with_thousands_of_live_values_runs_on_a_small_stack(tmp_path):
    program = """
    import threading
    import numpy as np
    from devices.cpu.forcing import forced
    from kernel_text import kernel

    lines = [f"v{k} = x[i] + {k}" for k in range(1200)] + [f"s ^= v{k}" for k in range(1200)]
    body = "\\n".join(["i = vy.global_id()", "s = x[i]", *lines, "out[i] = s"])
    main, x, out = kernel("x: In, out: Out", body), np.arange(40), np.zeros(40, int)

    def launch():
        with device:
            main[40](x, out)

    with forced(16) as device:
        main[1](x, out)
        threading.stack_size(128 << 10)
        thread = threading.Thread(target=launch)
        thread.start()
        thread.join()
    print((out == x ^ np.bitwise_xor.reduce(x + np.arange(1200)[:, None])).all())
    """
    assert script(tmp_path, program) == "True\n"
