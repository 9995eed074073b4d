"""An invocation that faults cannot simply leave a WGSL shader, and must still do no harm."""

import re

import numpy as np
import pytest
from kernel_text import kernel

import vyre as vy
from vyre import i32

PARAMETERS = "at: In[i32], out: InOut[i32]"


def faulting(body, options="", grid=64, length=128):
    """Invocation 37 gets the index 1000. Returns the fault and what was written."""
    at, out = np.arange(grid, dtype=i32), np.zeros(length, i32)
    at[37] = 1000
    main = kernel(PARAMETERS, "i = vy.global_id()\n" + body.replace(" ;", "\n"), "", options)
    with pytest.raises(vy.KernelFault) as caught:
        main[grid](at, out)
    assert caught.value.index == 1000
    return caught.value, out


def test_a_store_out_of_range_does_not_land_on_the_last_element(webgpu):
    # The array fills its buffer exactly.
    fault, out = faulting("out[at[i]] = 1 ;out[64 + i] = 2")
    assert fault.length == 128 and out[127] in (0, 2) and out[37] == out[64 + 37] == 0
    quiet, out = (
        kernel("out: Out", "out[64 + vy.global_id()] = 1", "", 'checks="quiet"'),
        out[:64] * 0,
    )
    quiet[9](out)
    assert not out.any()


def test_the_first_fault_of_an_invocation_is_the_one_reported(webgpu):
    fault, _ = faulting("v = at[at[i]] ;out[i] = 5 // (1000 - at[i]) + v")
    assert (fault.line, fault.length) == (4, 64)


@pytest.mark.parametrize(
    "collective",
    [
        "vy.barrier()",
        "v = vy.subgroup_sum(v)",
        "if at[1] == 1: ;    vy.barrier() ;else: ;    vy.barrier()",
        "for k in range(at[3]): ;    vy.barrier()",
        "while at[0] == 0: ;    vy.barrier()",
    ],
)
def test_a_workgroup_stops_as_a_whole_at_the_next_barrier(webgpu, collective):
    _, out = faulting(f"v = at[at[i]] ;{collective} ;out[i] = v + 1", "workgroup=64")
    assert not out.any()


def test_a_fault_in_a_later_round_ends_a_loop_of_barriers(webgpu):
    body = (
        "while out[127] == 0: ;    vy.barrier() ;    out[i] += 1"
        " ;    if out[i] == 3 and at[at[i]] < 0: ;        out[127] = 1 ;    vy.barrier()"
    )
    _, out = faulting(body, "workgroup=64")
    assert out[:64].tolist() == [3] * 64


def test_junk_after_a_fault_cannot_keep_a_loop_going(webgpu):
    faulting("v = at[at[i]] ;while v != i: ;    v = (v * v) | 64 ;out[i] = v")


@pytest.mark.parametrize("guard", ["True", "i != 37"])
def test_a_loop_that_waits_for_the_faulting_invocation_ends(webgpu, guard):
    body = (
        "if i == 37: ;    vy.atomic_add(out, at[i], 1) ;    vy.atomic_add(out, 0, 1)"
        f" ;if {guard} and 36 <= i < 40: ;    while vy.atomic_add(out, 0, 0) == 0: ;        pass"
    )
    faulting(body)


@pytest.mark.parametrize("options", ["", "workgroup=32"])
def test_launches_after_a_fault_write_nothing_until_it_is_raised(webgpu, options):
    body = "out[vy.global_id()] += 1" + "\nvy.barrier()" * bool(options)
    main, out = kernel("out: InOut[i32]", body, options=options), webgpu.zeros(32, i32)
    main[32](webgpu.zeros(31, i32))
    main[32](out)
    with pytest.raises(IndexError):
        webgpu.synchronize()
    main[32](out)
    assert out.numpy().tolist() == [1] * 32


def test_no_return_lies_between_a_check_and_a_barrier_but_the_whole_workgroups(webgpu):
    body = "i = vy.global_id()\nfor k in range(at[0]):\n    out[at[i]] = 1\n    vy.barrier()"
    main = kernel(PARAMETERS, body, options="workgroup=32")
    source = main.inspect(32, np.zeros(1, i32), np.zeros(1, i32)).source
    conditions = re.findall(r"if \((.*)\) \{ return; \}", source)
    assert len(conditions) == source.count("return;")
    assert set(conditions) == {"must_leave()", "workgroupUniformLoad(&leaving) != 0u"}


def test_a_constant_index_out_of_range_is_a_fault_not_a_shader_error(webgpu):
    body = "a = vy.local(i32, 2)\nk = i32(9)\nif out[0] == 0:\n    a[k] = 1\nout[1] = a[out[0] & 1]"
    with pytest.raises(IndexError, match="index 9 "):
        kernel("out: InOut[i32]", body)[1](np.zeros(2, i32))


def test_many_branches_in_a_loop_have_no_else(webgpu):
    """With one each, SwiftShader would not finish compiling this."""
    step = "    if v & 1:\n        v = at[v % 8]\n    else:\n        v = at[v // 2 % 8] + 1\n"
    main = kernel(PARAMETERS, f"v = 5\nfor k in range(at[2]):\n{step * 40}out[0] = v")
    at, out, expected = np.arange(8, dtype=i32)[::-1], np.zeros(1, i32), np.zeros(1, i32)
    main[1](at, out)
    with vy.device("cpu"):
        main[1](at, expected)
    assert out == expected and not re.search(r"else|&&|\|\|", main.inspect(1, at, out).source)
