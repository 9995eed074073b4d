import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre import i32


def run(body, options="", grid=8):
    x = np.arange(grid + 1, dtype=i32)
    with vy.device("reference"):
        kernel("x: InOut[i32]", "i = vy.global_id()\n" + body, options=options)[grid](x)
    return x.tolist()


def race(*args, **keywords):
    with pytest.raises(vy.KernelFault) as caught:
        run(*args, **keywords)
    assert caught.value.code == "VY0404"
    return caught.value


def test_a_race_names_both_lines():
    error = race("v = x[i + 1]\nx[i] = v")
    assert str(error).replace(error.file, "k") == (
        "k:5: data race on x[1]: invocation 0 reads it at k:4, "
        "and invocation 1 writes it at k:5 [VY0404]\n"
        "    x[i] = v\n"
        "    ^^^^\n"
        "The other access, at k:4:\n"
        "    v = x[i + 1]\n"
        "        ^^^^^^^^\n"
        "Fix: write to a separate array, use an atomic, or put a barrier between the two."
    )


TILE = "tile, lane = vy.shared(i32, 4), vy.local_id()\n"


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("x[i // 2] = i", ""),
        ("x[i // 2] = x[i // 2] + 1", ""),
        ("x[i] = 1\nv = x[i + 1]", ""),
        ("if i == 0: x[0] = 5\nif i == 1: x[0] = 6", ""),
        ("vy.atomic_add(x, 0, 1)\nv = x[0]", ""),
        ("vy.atomic_add(x, 0, 1)\nif i == 3: x[0] = 0", ""),
        ("v = x[3]\nif i == 3: x[3] = 0", ""),
        (TILE + "tile[lane] = i\nx[i] = tile[3 - lane]", "workgroup=4"),
        (TILE + "tile[lane] = i\nvy.barrier()\ntile[lane] = tile[3 - lane]", "workgroup=4"),
        ("x[i] = 0\nvy.barrier()\nv = x[7 - i]", "workgroup=4"),
    ],
)
def test_conflicting_accesses_are_reported(body, options):
    assert race(body, options).message.startswith("data race on ")


def test_a_subgroup_call_is_not_a_barrier():
    assert race("x[i] = 0\nv = vy.subgroup_sum(i)\nv = x[i ^ 1]", "workgroup=32", 32).line == 6


def test_a_race_between_far_apart_invocations_is_found():
    error = race("if i == 0: x[0] = 7\nif i == 99_999: v = x[0]", grid=100_000)
    assert "invocation 0 writes" in error.message and "invocation 99999 reads" in error.message


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        ("x[i] += x[8]\nx[i] *= 2", "", [16, 18, 20, 22, 24, 26, 28, 30, 8]),
        ("x[0] = 9", "", [9, 1, 2, 3, 4, 5, 6, 7, 8]),
        ("vy.atomic_add(x, 0, 1)\nvy.atomic_max(x, 0, 0)", "", [8, 1, 2, 3, 4, 5, 6, 7, 8]),
        ("v = x[i ^ 1]\nvy.barrier()\nx[i] = v", "workgroup=4", [1, 0, 3, 2, 5, 4, 7, 6, 8]),
        (
            TILE + "tile[lane] = i\nvy.barrier()\nx[i] = tile[3 - lane]",
            "workgroup=4",
            [3, 2, 1, 0, 7, 6, 5, 4, 8],
        ),
    ],
)
def test_ordered_and_harmless_accesses_are_not_races(body, options, expected):
    assert run(body, options) == expected


def test_a_race_through_two_names_for_one_view_is_found():
    x = np.zeros(4, i32)
    main = kernel("a: In, b: Out", "i = vy.global_id()\nb[i] = a[3 - i]")
    with pytest.raises(vy.KernelFault, match="data race"), vy.device("reference"):
        main[4](x, x)
