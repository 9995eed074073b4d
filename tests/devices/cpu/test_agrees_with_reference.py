import itertools
import re

import numpy as np
import pytest
from devices.cpu.forcing import RUNNABLE, forced
from kernel_text import kernel

import vyre as vy
from vyre.conform.compare import differences, run
from vyre.conform.generator import generate

WIDTHS = [1, 2, 4, 8, 16, 32]
WAYS = [{}, {"outline": True}, {"stream": True}]


@pytest.mark.parametrize(
    ("seed", "width", "way"),
    [(300 + k, *pair) for k, pair in enumerate(itertools.product(WIDTHS, WAYS))],
    ids=str,
)
def test_a_random_kernel_gives_the_same_bits_at_every_width(seed, width, way):
    case = generate(seed)
    with forced(width, **way) as device:
        assert differences(run(case, "reference"), run(case, device)) == []


@pytest.mark.parametrize(("seed", "target"), list(enumerate(RUNNABLE * 2, 330)))
def test_a_random_kernel_gives_the_same_bits_with_other_instructions(seed, target):
    case = generate(seed)
    with forced(8, target) as device:
        assert differences(run(case, "reference"), run(case, device)) == []


def assert_agrees(main, grid, **how):
    """`main` takes an input and an output with the shape of the grid."""
    x = np.random.default_rng(0).integers(0, 9, grid, "i4")
    expected, found = np.zeros_like(x), np.zeros_like(x)
    with vy.device("reference"):
        main[grid](x, expected)
    with forced(**how):
        main[grid](x, found)
        listing = main.inspect(grid, x, found)
    assert found.tolist() == expected.tolist()
    return listing


def one_axis(body, above="", options=""):
    return kernel("x: In[i32], out: InOut[i32]", "i = vy.global_id()\n" + body, above, options)


@pytest.mark.parametrize(
    "bounds",
    [
        "i, i + 5",
        "i + 5, i, -2",
        "3 * i - i, 2 * i + 5",
        "2147483640 + x[i] // 2, 2147483647, 3",
        "-2147483640, -2147483648, -1 - x[i]",
        "u8(i), u8(i + 200), u8(100)",
    ],
)
def test_a_loop_visits_exactly_its_range(bounds):
    body = f"for k in range({bounds}):\n    out[i] = out[i] * 3 + i32(k)"
    assert_agrees(one_axis(body), 70, width=8)


@pytest.mark.parametrize(
    ("start", "loop"),
    [
        ("x[i]", "while z % 11 and z < x[0] + 30:\n  z, c = z + 3, c - 7"),
        ("u8(250)", "for k in range(x[i] * 40):\n  c += 3"),
        ("i64(i) << 40", "while z % 11:\n  z, c = z + 3, c + 1"),
        ("i", "for k in range(9):\n  if k == z: break\n  c += 2\n  if k * z == 14: break"),
        ("5", "while c < x[0] + 9:\n  if z == c - 5: break\n  c += 1"),
        ("i", "for k in range(z):\n  c += 2\n  if k + z == 11: return"),
    ],
    ids=["falling", "wrapping", "wider than the mask", "two exits", "uniform exit", "return"],
)
def test_a_count_is_right_in_lanes_that_leave_at_different_times(start, loop):
    body = f"z, c = x[i], {start}\n{loop}\nout[i] = i32(c) ^ i32(z)"
    assert_agrees(one_axis(body), 70, width=8)


TALLY = """
counts, last, place = vy.local(i32, 9), 0, i32(i)
for k in range({}):
    counts[x[(i + k) & 63]] += 1
    last, place = counts[x[k & 63] + {}], place + 2
out[i] = counts[x[i]] * 1000 + last + 77 * place
"""


@pytest.mark.parametrize(
    ("bounds", "how"),
    [
        ("x[0] + 20", {"width": 16}),
        ("40, x[0], -3", {"width": 2}),
        ("x[0] - 9", {"width": 4}),
        ("x[0] + 20", {"width": 8, "outline": True}),
    ],
    ids=str,
)
def test_lanes_that_share_a_scalar_loop_keep_their_own_values(bounds, how):
    listing = assert_agrees(one_axis(TALLY.format(bounds, 0)), 70, serial=True, **how)
    assert [access.pattern for access in listing.accesses].count("scalar") == 5
    # The edge of the grid takes its lanes one by one, and the interior up to four at once.
    copies = len(re.findall(r"= add i32 %v\d+, 2\n", listing.source))
    assert copies == 1 + min(how["width"], 4)


@pytest.mark.parametrize("culprit", [16, 19, 22])
def test_a_fault_in_a_shared_scalar_loop_has_the_index_of_its_own_lane(culprit):
    main = one_axis(TALLY.format("x[0] + 20", "out[i]"))
    out = np.zeros(64, "i4")
    out[culprit] = 100 + culprit
    with forced(8, serial=True), pytest.raises(IndexError) as caught:
        main[64](np.zeros(64, "i4"), out)
    assert (caught.value.index, caught.value.length) == (100 + culprit, 9)


ROWS = "ends: In, shift: In, x: In[u8], out: InOut[i32]"
ALONG_ROWS = """
i = vy.global_id()
for k in range(ends[i], ends[i + 1]):
    out[i] = out[i] * 3 + x[k + shift[0]] - vy.unpack(u16, x, k)
"""


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("dtype", ["i4", "i8", "u4"])
def test_a_row_that_is_tested_in_advance_gives_the_same_values_and_faults(dtype, width):
    main, x = kernel(ROWS, ALONG_ROWS), np.random.default_rng(0).integers(0, 256, 4200, "u1")
    top = np.iinfo(dtype).max

    def expected(start, stop, shift):
        total = 0
        for k in range(start, stop):
            for index, span in [(k + shift, 1), (k, 2)]:
                if not 0 <= index <= len(x) - span:
                    return "fault", index
            total = (total * 3 + int(x[k + shift]) - int(x[k]) - 256 * int(x[k + 1])) % 2**32
        return "value", total

    rows = [(0, 9, 0), (9, 9, 9999), (9, 2, 0), (0, 4096, 3), (0, 4097, 3), (4190, 4199, 1)]
    rows += [(4190, 4200, 0), (4190, 4199, 2), (top - 3, top, 0), (5, top, 0), (top, 0, 0)]
    rows += [(-1, 5, 1), (0, 5, -1), (1, 5, -1), (-top - 1, top, 0)] * (dtype != "u4")
    with forced(width, serial=True):
        for start, stop, shift in rows:
            # Only the first row can have any length.
            ends, out = np.array([start, *[stop] * 4], dtype), np.zeros(4, "i4")
            args = ends, np.array([shift], dtype), x, out
            try:
                main[4](*args)
                found = "value", int(out[0]) % 2**32
            except IndexError as fault:
                found = "fault", fault.index
            assert found == expected(start, stop, shift)
        assert '"rare"' in main.inspect(4, *args).ir


def test_an_atomic_extreme_returns_the_old_element_whether_or_not_it_wins():
    body = "for k in range(len(x)):\n  old[k] = vy.atomic_max(best, 0, x[k])"
    main = kernel("x: In[f32], best: InOut[f32], old: Out[f32]", body)
    x, old = np.array([-3, -0.0, 0, -0.0, 2, 1, np.nan, 5], "f4"), np.zeros(8, "f4")
    best = np.array([-1], "f4")
    with forced():
        main[1](x, best, old)
        assert "load atomic" in main.inspect(1, x, best, old).source
    assert repr([*old.tolist(), best.item()]) == "[-1.0, -1.0, -0.0, 0.0, 0.0, 2.0, 2.0, nan, nan]"


@pytest.mark.parametrize("width", [1, 8])
def test_a_test_of_both_ends_of_a_range_holds_for_negative_numbers(width):
    body = "k, n = x[i] - 4, x[69 - i] - 4\n"
    body += "out[i] = (0 <= k and k < 3) + 2 * (0 <= k and k < n) + 4 * (1 <= k and k < len(x))"
    assert assert_agrees(one_axis(body), 70, width=width).ir.count("= and ") == 2


def test_a_kernel_that_prints_at_one_place_runs_every_invocation(capsys):
    assert_agrees(one_axis("if i == 5:\n    print(i)\nout[i] = i"), 70)
    assert capsys.readouterr().out == "5\n5\n"


@pytest.mark.parametrize("grid", [(37, 1), (37, 3), (3, 19, 2), (5, 8)])
def test_a_grid_with_short_rows_runs_each_cell_once(grid):
    ids = ", ".join(f"vy.global_id({axis})" for axis in range(len(grid)))
    main = kernel("x: In[i32], out: InOut[i32]", f"out[{ids}] += x[{ids}] + 1")
    assert "across" in assert_agrees(main, grid, width=16).source


@pytest.mark.parametrize("outline", [False, True])
def test_values_survive_barriers_serial_loops_and_outlining(outline):
    body = """
tile, own, lane = vy.shared(i32, 64), vy.local(i32, 4), vy.local_id()
odd, kept = x[i] % 2 == 1, x[i] * 7 + i * i - (x[i] << 3) + (i ^ 5) * x[i]
for step in range(x[0] + 2):
    tile[lane] = i32(kept + step)
    vy.barrier()
    for k in range(x[i]):
        own[(k + i) % 4] += tile[(lane * k + x[k]) % 64] + i32((k * k ^ step) * (kept | 1))
    vy.barrier()
    kept += own[step % 4] if odd else 1
out[i] = i32(kept)
"""
    listing = assert_agrees(one_axis(body, "", "workgroup=64"), 128, width=8, outline=outline)
    assert ("@part" in listing.source) == outline
    assert "scalar" in {access.pattern for access in listing.accesses}


def test_a_barrier_that_was_accepted_is_still_uniform_after_folding():
    body = "lane = vy.local_id()\nfor k in range(i32(i64(u32(lane + 5) - 3) - i64(lane))):\n"
    assert_agrees(one_axis(body + "    vy.barrier()\n    out[i] += 1", "", "workgroup=64"), 128)


def test_a_race_on_the_count_of_a_loop_with_a_barrier_still_compiles():
    body = "count = vy.shared(i32, 1)\ncount[0] = x[i]\nfor k in range(count[0]):\n"
    main = one_axis(body + "    vy.barrier()\n    out[i] += 1", "", "workgroup=64")
    out = np.zeros(64, "i4")
    with forced(8):
        main[64](np.full(64, 2, "i4"), out)
    assert out.tolist() == [2] * 64


@pytest.mark.parametrize("dtype", ["u1", "f4", "i8"])
def test_streamed_stores_are_right_at_every_alignment(dtype):
    main = kernel("x: In, a: Out, b: Out", "i = vy.global_id()\na[i] = x[i]\nb[i] = x[i] + x[i]")
    x = np.arange(101).astype(dtype)
    with forced(16, stream=True):
        for offset in range(65):
            a, b = (np.zeros(1024, "u1") for _ in "ab")
            main[101](x, a[offset:][: x.nbytes].view(dtype), b[16:][: x.nbytes].view(dtype))
            assert a.tobytes() == (bytes(offset) + x.tobytes()).ljust(1024, b"\0")
            assert b.tobytes() == (bytes(16) + (x + x).tobytes()).ljust(1024, b"\0")


def test_edges_that_are_narrower_than_the_interior_run_each_cell_once():
    main = kernel("x: In[i64], out: Out[u8]", "i = vy.global_id()\nout[i] = u8(x[i] * x[i] + x[i])")
    x = np.arange(150)
    with forced(32, stream=True):
        for offset, n in enumerate(range(117, 150)):
            out = np.zeros(200, "u1")
            main[n](x, out[offset:])
            expected = bytes(offset) + (x * x + x)[:n].astype("u1").tobytes()
            assert out.tobytes() == expected.ljust(200, b"\0")


def test_a_streamed_store_may_follow_loads_in_branches():
    body = "i = vy.global_id()\nz = i\nif x[0] > 3:\n  z += x[i]\nout[i] = z"
    main = kernel("x: In[i32], out: Out[i32]", body)
    assert_agrees(main, 70, width=8, stream=True)


@pytest.mark.parametrize("target", RUNNABLE)
def test_vector_registers_survive_polls(target):
    body = """
    i = vy.global_id()
    a, b, c = u32(i), u32(3 * i), u32(5 * i)
    for k in range(n):
        a, b, c = a + u32(i), b + u32(7 * i), c + u32(i * i)
    out[i, 0], out[i, 1], out[i, 2] = a, b, c
    """
    out, n, i = np.zeros((32, 3), "u4"), 1_000_000, np.arange(32)
    with forced(16, target):
        kernel("n: i32, out: Out[u32]", body)[32](n, out)
    assert out.T.tolist() == (np.array([i + n * i, 3 * i + 7 * n * i, 5 * i + n * i * i])).tolist()


@pytest.mark.parametrize("head", ["for k{} in range(min(x[i], 1)):", "if x[i] < {}:"])
def test_the_deepest_nesting_compiles(head):
    above = ""
    for number in range(4):  # Python itself allows twenty blocks in a function.
        lines = ["@vy.func", f"def level{number}(x, out, i):"]
        for depth in range(1, 17):
            lines += [" " * depth + head.format(depth + 5), " " * depth + " out[i] += x[1]"]
        inner = f"level{number + 1}(x, out, i)" if number < 3 else "pass"
        above += "\n".join([*lines, " " * 17 + inner, ""])
    assert assert_agrees(one_axis("level0(x, out, i)", above), 20, width=4).width == 4
