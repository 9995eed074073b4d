import numpy as np
import pytest
from kernel_text import assert_values, kernel

import vyre as vy
from vyre import f32, f64, i32, i64, u8, u32

YES, NO = np.True_, np.False_


def test_floor_division_is_the_same_folded_and_loaded(device):
    expected = {"i32(-11 // 4)": -3, "i32(-11 % 4)": 1, "x[0] // x[1]": -3, "x[0] % x[1]": 1}
    expected |= {"i32(-11) // i32(4)": -3, "x[0] // 4": -3, "x[0] % 4": 1, "x[2] // x[3]": -(2**31)}
    expected |= {"x[2] // -1": -(2**31), "x[2] % x[3]": 0}
    assert_values({k: i32(v) for k, v in expected.items()}, x=i32([-11, 4, -(2**31), -1]))


def test_an_assignment_that_is_live_only_through_continue_is_kept(device):
    setup = """
        v = s = 0
        for k in range(3):
            s += v
            v = x[k]
            if x[k] < 0:
                continue
            v = 50
    """
    assert_values({"s": i64(49)}, setup, x=i32([2, -1, 3]))


def test_an_operand_that_is_not_reached_cannot_fault(device):
    expected = {
        "n < len(x) and x[n] > 0": NO,
        "n >= len(x) or x[n] > 0": YES,
        "x[n] if n < len(x) else -1": i32(-1),
        "0 < n < len(x) < x[n]": NO,
        "x[0] and n // x[0]": i32(0),
        "x[0] or n": i32(9),
    }
    assert_values(expected, x=i32([0]), n=i32(9))


def test_operands_are_evaluated_once_and_in_pythons_order(device):
    above = """
        @vy.func
        def tick(clock):
            clock[0] += 1
            return clock[0]
    """
    setup = """
        x[tick(clock)] = tick(clock)
        x[tick(clock)] += 10
        between = 3 < tick(clock) < 5
        x[0], x[1] = x[1], x[0]
    """
    expected = {f"x[{k}]": i32(v) for k, v in enumerate([6, 5, 1, 18])}
    expected |= {"between": YES, "clock[0]": i32(4)}
    assert_values(expected, setup, above, x=i32([5, 6, 7, 8]), clock=i32([0]))


def test_tuples(device):
    setup = """
        t = (n, 0.5, (u8(n), 2))
        first, *rest = t
        _, (byte, two) = rest
        at = 0
        total = 0
        for item in (n, 10, 100):
            total += item
        pair: tuple[int, int] = (n, 1)
    """
    expected = {
        "first": i32(3),
        "byte": u8(3),
        "t[-2]": f64(0.5),
        "t[at]": i32(3),
        "len(t + pair)": i64(5),
        "t[::-1][2]": i32(3),
        "max(*pair, 2)": i32(3),
        "min(pair)": i32(1),
        "pair == (3, 1)": YES,
        "n not in pair": NO,
        "not t[3:]": YES,
        "total": i64(113),
        "SQUARES[n * 100]": i64(90000),
        "((1, 2.5), (3, 4.5))[n - 2][1]": f64(4.5),
    }
    assert_values(expected, setup, "SQUARES = tuple(k * k for k in range(400))", n=i32(3))


def test_named_tuples(device):
    above = """
        from typing import NamedTuple

        class Point(NamedTuple):
            x: f64
            y: f64 = 0.1

        class Ray(NamedTuple):
            start: Point
            hits: int

        ORIGIN = Point(0.0, 0.0)

        @vy.func
        def moved(p: Point, by) -> Point:
            return Point(y=p.y + by.y, x=p.x + by.x)
    """
    setup = """
        ray = Ray(Point(n), 0)
        for _ in range(n):
            ray = Ray(moved(ray.start, Point(1, 0)), ray.hits + 1)
        x, y = ray.start if n else ORIGIN
    """
    assert_values({"x": f64(4), "y": f64(0.1), "ray.hits": i64(2)}, setup, above, n=i32(2))


def test_helpers_take_and_return_every_kind_of_value(device):
    above = """
        @vy.func
        def add(a, b=1, *, times=1):
            return (a + b) * times

        @vy.func
        def fold(op, items: In, start=None):
            total = items[0] if start is None else start
            for k in range(start is None, len(items)):
                total = op(total, items[k])
            return total

        @vy.func
        def find(items, wanted):
            for k in range(len(items)):
                if items[k] == wanted:
                    return True, k
            return False, -1

        @vy.func
        def fill(arrays, value):
            for array in arrays:
                array[0] = value
            return arrays[0]

        @vy.func
        def scratch_size(n: Const[int]):
            return len(vy.local(f32, n + 1))

        @vy.func
        def maybe(x, op=None):
            return op(x) if op else x

        @vy.func
        def sign(x):
            if x < 0:
                return -1
            return 1
    """
    setup = "a, b = vy.local(u8, 1), vy.local(f32, 1)\nside = 4"
    expected = {
        "add(x[0])": u8(201),
        "add(b=0.5, a=x[0], times=2)": f64(401),
        "fold(add, x)": u8(44),
        "fold(add, x, u32(0))": u32(300),
        "fold(max, x)": u8(200),
        "find(x, 100)[1]": i64(1),
        "find(x, 7)[0]": NO,
        "fill((a, b), 9)[0] + b[0]": f32(18),
        "scratch_size(side * side)": i64(17),
        "maybe(3) + maybe(3, add)": i64(7),
        "sign(x[0]) * f64(0.1)": f64(0.1),
    }
    assert_values(expected, setup, above, x=u8([200, 100]))


def test_what_an_array_tells_about_itself(device):
    expected = {
        "len(x)": i64(2),
        "x.shape[-1]": i64(4),
        "x.size": i64(24),
        "x.ndim": i64(3),
        "x.dtype(300)": u8(44),
        "x.dtype == u8": YES,
        "x.dtype is not np.float32": YES,
        "x.dtype.itemsize": i64(1),
        "x[1, 2, 3]": u8(23),
        "x[where]": u8(23),
    }
    x = np.arange(24, dtype=u8).reshape(2, 3, 4)
    assert_values(expected, "where = 1, 2, 3", "import numpy as np", x=x)


def test_a_branch_that_is_decided_at_compile_time_is_not_typed(device):
    half = kernel("x: InOut", 'x[0] = x[0] / 2 if x.dtype.kind == "f" else x[0] >> 1')
    real, whole = f32([5]), u8([5])
    half[1](real)
    half[1](whole)
    assert (real[0], whole[0]) == (2.5, 2)


def test_a_local_array_is_zeroed_each_time_it_is_made(device):
    body = """
        i = vy.global_id()
        for k in range(3):
            counts = vy.local(i32, (2, 2))
            counts[i % 2, 1] += i + k
            y[i] += counts[0, 1] + counts[1, 1]
    """
    y = np.zeros(37, i32)
    kernel("y: InOut", body)[37](y)
    assert y.tolist() == [3 * i + 3 for i in range(37)]


def test_bitcast_and_unpack(device):
    data = np.frombuffer(bytes(range(200, 212)), u8).copy()
    expected = {"vy.bitcast(u32, 1.0)": u32(0x3F800000), "vy.bitcast(f32, u32(n) << 31)": f32(-0.0)}
    expected["vy.bitcast(u32, vy.bitcast(f32, u32(0xFFC00123)))"] = u32(0xFFC00123)
    for name in "i8 u16 i16 u32 i32 u64 i64 f32 f64".split():
        dtype = np.dtype(getattr(vy, name)).newbyteorder("<")
        expected[f"vy.unpack({name}, data, n + 2)"] = np.frombuffer(data, dtype, 1, 3)[0]
    assert_values(expected, data=data, n=i32(1))


def test_a_long_elif_chain_and_many_guards_stay_within_the_nesting_limit(host_device):
    chain = "".join(
        f"    {'el' * bool(k)}if n == {k}:\n        return {k * k}\n" for k in range(70)
    )
    guards = "".join(f"    if n == {k}:\n        return {k * k}\n" for k in range(70))
    above = f"@vy.func\ndef chain(n):\n{chain}    return -1\n"
    above += f"@vy.func\ndef guards(n):\n{guards}    return -1\n"
    y = np.zeros((72, 2), i32)
    kernel("y: Out", "i = vy.global_id()\ny[i, 0], y[i, 1] = chain(i), guards(i)", above)[72](y)
    assert y.T.tolist() == [[k * k for k in range(70)] + [-1, -1]] * 2


def test_print_writes_what_python_would(host_device, capfd):
    above = "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')"
    body = """
        i = vy.global_id()
        print("row", i, x[i], i > 0, (i, 2), Pair(i, None), sep=None, flush=True)
        if i:
            print(f"{x[i]:.2f} {i=} {u8(65 + i):c} {255:#x} 100%", "{}", sep="|", end="!")
    """
    kernel("x: In[f32]", body, above)[2](f32([0.1, 2]))
    assert capfd.readouterr().out == (
        "row 0 0.1 False (0, 2) Pair(a=0, b=None)\n"
        "row 1 2.0 True (1, 2) Pair(a=1, b=None)\n"
        "2.00 i=1 B 0xff 100%|{}!"
    )


@pytest.mark.parametrize("grid", [(5,), (3, 33), (2, 3, 7)])
def test_each_axis_of_the_grid_has_its_id(device, grid):
    ids = ", ".join(f"vy.global_id({axis})" for axis in range(len(grid)))
    y = np.zeros((*grid, len(grid)), i32)
    body = f"at = ({ids},)\nfor k in range(len(at)):\n    y[(*at, k)] += at[k] + 1"
    kernel("y: InOut", body)[grid](y)
    assert (y == np.moveaxis(np.indices(grid), 0, -1) + 1).all()


def test_bytes_do_not_damage_their_neighbours(device):
    x = u8([250, 1, 2, 3, 4, 9])
    kernel("x: InOut[u8]", "x[vy.global_id()] += 10")[5](x)
    assert x.tolist() == [4, 11, 12, 13, 14, 9]
