import copy
import pickle

import numpy as np
import pytest
from kernel_text import assert_values, kernel, refusal

import vyre as vy
from vyre import In, Out, f32, i8, i32, i64, u8, u32, u64


def fault(kind, launch, *args):
    with pytest.raises(kind) as caught:
        launch(*args)
    assert isinstance(caught.value, vy.KernelFault)
    return caught.value


@vy.kernel
def shifted(x: In[f32], out: Out[f32]):
    i = vy.global_id()
    out[i] = x[i + 1]


def test_an_index_fault_gives_the_file_line_index_and_length(device):
    error = fault(IndexError, shifted[100], np.ones(100, f32), np.ones(100, f32))
    line = shifted.__wrapped__.__code__.co_firstlineno + 3
    assert (error.file, error.line, error.index, error.length) == (__file__, line, 100, 100)
    assert str(error) == (
        f"{__file__}:{line}: index 100 is out of range for x, of length 100 [VY0401]\n"
        "    out[i] = x[i + 1]\n"
        "             ^^^^^^^^\n"
        "Fix: check the grid against the array's size, or test the index first."
    )


@pytest.mark.parametrize(
    "index", [i32(-1), i8(-128), u8(4), u32(2**32 - 1), i64(2**32), u64(2**63)]
)
@pytest.mark.parametrize("access", ["v = x[k]", "x[k] = 1", "vy.atomic_add(x, k, 1)"])
def test_no_index_reaches_outside_the_array(device, access, index):
    memory, indices = np.zeros(12, i32), np.array([0, index], index.dtype)
    main = kernel("x: InOut, at: In", f"k = at[vy.global_id()]\n{access}")
    error = fault(IndexError, main[2], memory[4:8], indices)
    assert (error.index, error.length, error.line) == (int(index), 4, 4)
    assert not memory[:4].any() and not memory[5:].any()


@pytest.mark.parametrize(
    ("body", "kind", "message"),
    [
        ("v = m[0, n]", IndexError, "index 2 is out of range for axis 1 of m, of length 2"),
        ("v = m[-3, 0]", IndexError, "index -3 is out of range for axis 0 of m, of length 2"),
        ("a = vy.local(u8, 2)\na[n] = 1", IndexError, "index 2 is out of range for a, of length 2"),
        ("v = (4, 5)[n]", IndexError, "index 2 is out of range for a tuple, of length 2"),
        ("v = vy.unpack(i32, b, n)", IndexError, "reading 4 bytes at offset 2 is out of range"),
        ("v = 7 // 0", ZeroDivisionError, "integer division by zero"),
        ("v = 7 % (n - 2)", ZeroDivisionError, "integer division by zero"),
        ("assert n > 2", AssertionError, "assertion failed: n > 2"),
        ("assert n > 2, 'too few'", AssertionError, "assertion failed: too few"),
        ("for k in range(0, 9, n - 2): pass", AssertionError, "a range's step is zero"),
        ("for k in range(n - 2): pass\nv = k", AssertionError, "k has no value"),
    ],
)
def test_each_kind_of_fault_is_also_pythons_own_error(device, body, kind, message):
    main = kernel("m: In, b: In, n: i32", body)
    error = fault(kind, main[1], np.ones((2, 2), f32), b"abcde", 2)
    assert message in error.message
    assert error.line == 3 + body.count("\n")


def test_a_fault_in_a_helper_names_the_helpers_line(device):
    main = kernel(
        "x: In", "v = last(x)", "@vy.func\ndef last(items):\n    return items[len(items)]"
    )
    error = fault(IndexError, main[1], b"ab")
    assert (error.line, error.message) == (3, "index 2 is out of range for x, of length 2")


def test_a_kernel_runs_again_after_a_fault(device):
    x, out = np.arange(5, dtype=f32), np.zeros(5, f32)
    fault(IndexError, shifted[5], x, out)
    shifted[4](x, out)
    assert out[:4].tolist() == [1, 2, 3, 4]


def test_quiet_loads_and_divisions_give_zero_and_quiet_stores_are_dropped(device):
    memory = np.full(9, 5, i32)
    expected = {"x[n]": i32(0), "x[-9]": i32(0), "x[u64(1) << 32]": i32(0), "x[n - 1]": i32(5)}
    expected |= {"7 // (n - 3)": i32(0), "7 % (n - 3)": i32(0), "i32(7 // 0)": i32(0)}
    expected |= {"vy.atomic_add(x, n, 1)": i32(0), "vy.unpack(u32, data, n - 2)": u32(0)}
    arguments = {"x": memory[3:6], "n": i32(3), "data": u8([1, 1, 1, 1])}
    assert_values(expected, "x[n] = x[-9] = 1", options='checks="quiet"', **arguments)
    assert memory.tolist() == [5] * 9


def test_an_assert_faults_even_when_checks_are_quiet(device):
    main = kernel("n: i32", "assert n", options='checks="quiet"')
    assert fault(AssertionError, main[1], 0).code == "VY0403"


def test_every_error_is_a_vyre_error_and_survives_pickling(device):
    errors = [fault(IndexError, shifted[1], f32([1]), f32([1])), refusal("v = n + u[0]")]
    for name in vy.__all__:
        if name.endswith(("Error", "Fault")):
            errors.append(getattr(vy, name)("VY0701", "what happened", "what to do."))
    assert len(errors) >= 11
    for error in errors:
        assert isinstance(error, vy.Error)
        assert error.code in str(error) and error.fix in str(error)
        for twin in (pickle.loads(pickle.dumps(error)), copy.deepcopy(error)):
            assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))


def test_a_message_cannot_drive_the_terminal(device):
    error = fault(AssertionError, kernel("", 'assert False, "\x1b[2J"')[1])
    assert "\x1b" not in str(error) and "\\x1b[2J" in str(error)
