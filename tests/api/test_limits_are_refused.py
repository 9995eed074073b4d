import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre import i32, ir, u8


def limit_code(launch, *args):
    with pytest.raises(vy.LimitError) as caught:
        launch(*args)
    return caught.value.code


def test_a_grid_has_at_most_2_to_the_31_minus_1_invocations(device):
    main = kernel("", "assert False")
    for grid in (2**31, 2**31 + 8, (2**16, 2**15), 2**64 + 1):
        assert limit_code(main[grid]) == "VY0501"


def test_an_array_has_at_most_2_to_the_31_minus_1_elements(device):
    main, out = kernel("x: In, out: Out", "out[0] = x.size"), np.zeros(1, i32)
    for shape in (2**31, (2**16, 2**15)):
        assert limit_code(main[1], np.broadcast_to(u8(1), shape), out) == "VY0501"


def test_the_largest_grid_and_array_are_accepted(host_device):
    """A simulated GPU would start every invocation, and be sent every byte."""
    with pytest.raises(AssertionError):
        kernel("", "assert vy.global_id() < 0")[2**31 - 1]()
    out = np.zeros(1, i32)
    kernel("x: In, out: Out", "out[0] = x.size")[1](np.broadcast_to(u8(1), 2**31 - 1), out)
    assert out[0] == 2**31 - 1


@pytest.mark.parametrize("space", ["shared", "local"])
def test_arrays_together_may_fill_the_devices_memory_and_no_more(device, space):
    body = f"a, b = vy.{space}(u8, size), vy.{space}(u8, size)\nb[size - 1] = 1\n"
    main = kernel(
        "out: Out, size: Const[int]", body + "out[0] = a[0] + b[size - 1]", "", "workgroup=1"
    )
    allowed, out = getattr(device.capabilities, f"{space}_bytes"), np.zeros(1, u8)
    main[1](out, allowed // 2)
    assert out[0] == 1
    for size in (allowed // 2 + 1, allowed * 3 // 4):
        with pytest.raises(vy.LimitError, match=f"needs {2 * size} bytes .* allows {allowed}"):
            main[1](out, size)


def test_a_workgroup_has_at_most_1024_invocations(device):
    size = device.capabilities.max_workgroup
    out = np.zeros(size, i32)
    kernel("out: Out", "out[vy.local_id()] = 1", options=f"workgroup={size}")[size](out)
    assert out.all() and (size == 1024 or device.name == "webgpu")
    assert limit_code(kernel, "", "pass", "", "workgroup=1025") == "VY0505"


def doubling(levels):
    """`f{levels}` adds 2**levels, in that many calls."""
    text = "@vy.func\ndef f0(x):\n    return x + 1\n"
    for k in range(levels):
        text += f"@vy.func\ndef f{k + 1}(x):\n    return f{k}(f{k}(x))\n"
    return text


def test_operations_are_counted_as_if_helpers_were_inlined(device):
    out = np.zeros(1, i32)
    kernel("out: InOut", "out[0] = f8(out[0])", doubling(8))[1](out)
    assert out[0] == 256
    for levels in (16, 40):
        main = kernel("out: InOut", f"out[0] = f{levels}(out[0])", doubling(levels))
        assert limit_code(main[1], out) == "VY0503"


def nested_branches(depth):
    lines = [" " * k + f"if out[0] < {100 - k}:" for k in range(depth)]
    return kernel("out: InOut", "\n".join([*lines, " " * depth + "out[0] = 1"]))


def nested_calls(depth, warmed=False):
    """With `warmed`, each helper has been compiled before the next one reaches it."""
    above = "@vy.func\ndef f1(x):\n    return x + 1\n"
    above += "".join(f"@vy.func\ndef f{k + 1}(x):\n    return f{k}(x)\n" for k in range(1, depth))
    calls = "".join(f"f{k}(out[0])\n" for k in range(1, depth) if warmed)
    return kernel("out: InOut", f"{calls}out[0] = f{depth}(out[0])", above)


@pytest.mark.parametrize("nested", [nested_branches, nested_calls, lambda n: nested_calls(n, True)])
def test_nesting_stops_at_64(device, nested):
    out = np.zeros(1, i32)
    nested(64)[1](out)
    assert out[0] == 1
    for depth in (65, 150):
        assert limit_code(lambda depth=depth: nested(depth)[1](out)) == "VY0504"


@pytest.mark.parametrize(
    "text", ["-" * 900 + "n", "abs(" * 300 + "n" + ")" * 300, "n" + " + n" * 20000], ids=len
)
def test_an_expression_too_deep_for_python_is_a_limit_error(text):
    """How deep that is depends on Python's version, so the right value will do too."""
    out = np.zeros(1, i32)
    try:
        with vy.device("reference"):
            kernel("n: i32, out: Out", f"out[0] = {text}")[1](1, out)
    except vy.LimitError as error:
        assert error.code == "VY0504"
    else:
        assert out[0] == 1 + text.count("+")


def test_a_long_sum_is_not_nesting(device):
    out = np.ones(1, i32)
    kernel("out: InOut", "n = out[0]\nout[0] = n" + " + n" * 499)[1](out)
    assert out[0] == 500


def last_of(count):
    out = ir.Value(ir.ArrayType(ir.I32, (None,), "out"))
    b = ir.Builder(out, *(ir.Value(ir.I32) for _ in range(count)))
    b.do("store", out, ir.Const(ir.I32, 0), b.body.params[-1])
    vy.kernel(ir.Kernel("last", b.body))[1](found := np.zeros(1, i32), *range(1, count + 1))
    return found[0]


def test_arguments_may_take_32764_bytes_on_cuda_and_more_on_the_cpu(cuda):
    assert limit_code(last_of, 8192) == "VY0502"
    with vy.device("cpu"):
        assert last_of(8192) == 8192
