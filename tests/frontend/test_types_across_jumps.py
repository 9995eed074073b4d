"""A path that has jumped or failed has no say in the types of the paths that carry on."""

import textwrap

import numpy as np
import pytest
from kernel_text import kernel, refusal

import vyre as vy

ODD = 2**24 + 1  # The first integer that an f32 cannot hold.

# Each fills `exact` where x is an integer, and `rounded` where it may be a float.
BODIES = {
    "break": """
        x = n
        for k in range(4):
            if k == i:
                x = 0.5
                break
            exact[i, k] = x
            x += 2
        rounded[i, 0] = x
    """,
    "continue": """
        x = n
        for k in range(4):
            rounded[i, k] = f32(x)
            x = n + k
            if k == i:
                x = 0.5
                continue
            exact[i, k] = x
        rounded[i, 4] = x
    """,
    "both, nested": """
        x, y = n, (n, 1)
        for k in range(4):
            exact[i, k] = x
            if k >= i - 1:
                if k == 2:
                    x, y = 0.5, (1.5, 2)
                    break
                elif k == 1:
                    x += 2
                    continue
                exact[i, 4] = x + y[0]
            x += 4
        rounded[i, 0], rounded[i, 1] = x, y[0]
    """,
    "at the end": """
        x = n
        while x > i + n - 3:
            exact[i, 0] = x
            x = 0.5
            break
        rounded[i, 0] = x
    """,
    "a float that only the running path has": """
        x = n
        for k in range(4):
            if k < i:
                x = 0.5
            elif k == 1:
                continue
            elif k == 2:
                break
            rounded[i, k] = f32(x)
            x = n + 2 * k
        exact[i, 0] = x
    """,
    "a float that only a return has": """
        x = n
        for k in range(i):
            x = k / 2
            if k == 2:
                return
            x = n + 2
        for k in range(i - 1):
            x = k / 2
            return
        exact[i, 0] = x
    """,
}


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_an_integer_stays_one_beside_a_jump_that_takes_a_float(host_device, body):
    body, found = textwrap.dedent(body), [np.zeros((5, 5), "i4"), np.zeros((5, 5), "f4")]
    expected = {"exact": found[0].copy(), "rounded": found[1].copy()}
    for i in range(5):
        program = "def run():" + textwrap.indent(body, "    ") + "run()"
        exec(program, {"i": i, "n": ODD, "f32": vy.f32, **expected})
    main = kernel("exact: Out, rounded: Out, n: i32", "i = vy.global_id()" + body)
    main[5](*found, ODD)
    assert [array.tolist() for array in found] == [array.tolist() for array in expected.values()]


def test_a_name_may_be_another_array_where_the_loop_is_left():
    body = """
        row = a
        for k in range(2):
            if a[k] < 0:
                row = out
                break
            out[k] = row[k]
    """
    out = np.zeros(2, "i4")
    with vy.device("reference"):
        kernel("a: In, out: Out", body)[1](np.array([7, -1], "i4"), out)
    assert out.tolist() == [7, 0]


SIGN = """
@vy.func
def sign(v):
    if v > 0:
        return 1
    if v < 0:
        return -1
    assert False, "zero"
"""


def test_assert_false_ends_a_path(device):
    body = """
        v = a[vy.local_id()]
        if v < 5:
            x = n * sign(v)
        elif v < 9:
            x = n
        else:
            x = 0.5
            assert False, "large"
        if v < 9:
            y = x
        else:
            assert 0
        vy.barrier()
        a[vy.local_id()] = y
    """
    main, a = kernel("a: InOut, n: i32", body, SIGN, "workgroup=3"), np.array([-2, 2, 7], "i4")
    main[3](a, ODD)
    assert a.tolist() == [-ODD, ODD, ODD]
    for value, message in (0, "zero"), (9, "large"):
        with pytest.raises(AssertionError, match=message):
            main[3](np.array([1, value, 1], "i4"), ODD)


def test_an_assertion_that_may_hold_ends_nothing():
    assert refusal("if n:\n    y = 1.0\nelse:\n    assert n\nout[0] = y").code == "VY0105"


def test_a_helper_that_fails_for_its_types_still_has_a_result():
    above = "@vy.func\ndef half(v):\n    assert v.dtype == f32, 'not f32'\n    return v / 2"
    assert "not f32" in refusal("out[0] = half(n)", above, kind=AssertionError).message
