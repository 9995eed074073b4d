"""`print` gives the CPU's text, in the CPU's order."""

import numpy as np
import pytest
from devices.cuda.samples import numbers, scale
from kernel_text import kernel

import vyre as vy
from vyre import InOut, i32
from vyre.conform.case import edge_values
from vyre.devices.cuda import printing
from vyre.ir.types import SCALAR_TYPES


@vy.kernel
def count_down(a: InOut[i32]):
    print("at", a[vy.global_id()])
    a[vy.global_id()] -= 1


def test_values_of_every_type_print_as_numpy_does_and_text_stays_out_of_the_code(cuda, capsys):
    arrays = [np.resize(edge_values(type), 70) for type in SCALAR_TYPES.values()]
    names = [f"x{k}" for k in range(len(arrays))]
    text = '*/ "%s" \\ é'
    body = f"print({text!r}, {', '.join(f'{name}[vy.global_id()]' for name in names)})"
    show = kernel(", ".join(f"{name}: In" for name in names), body)
    show[70](*arrays)
    rows = zip(*arrays, strict=True)
    assert capsys.readouterr().out.splitlines() == [" ".join([text, *map(str, r)]) for r in rows]
    assert "%s" not in show.inspect(70, *arrays).source


def test_lines_come_by_workgroup_then_barrier_then_invocation(cuda, capsys):
    @vy.kernel(workgroup=64)
    def show():
        for step in range(2):
            print(vy.global_id(0), vy.global_id(1), end=" ")
            print(f"{step:02d}")
            vy.barrier()

    show[3, 192]()
    assert capsys.readouterr().out.splitlines() == [
        f"{row} {first + lane} {step:02d}"
        for row in range(3)
        for first in range(0, 192, 64)
        for step in range(2)
        for lane in range(64)
    ]


def test_launches_batches_and_loops_print_before_they_return(cuda, capsys):
    @vy.program
    def until_zero(a):
        vy.while_loop(a, lambda: count_down[1](a), 9)

    a = cuda.array(numbers(1) + 9)
    for _ in range(2):
        count_down[1](a)
    for _ in range(2):
        cuda.run([(count_down, 1, (a,))] * 2)
    until_zero(a)
    assert capsys.readouterr().out == "".join(f"at {n}\n" for n in range(9, 0, -1))


def test_what_precedes_a_fault_is_printed_and_later_launches_print_nothing(cuda, capsys):
    a = cuda.array(numbers(1) + 9)
    scale[2](a, 1, 0)
    count_down[1](a)
    with pytest.raises(IndexError):
        cuda.synchronize()
    with pytest.raises(IndexError):
        kernel("a: InOut[i32]", "print('before')\na[1] = 0\nprint('after')")[1](numbers(1))
    assert capsys.readouterr().out == "before\n"


def test_more_than_the_buffer_holds_is_an_error(cuda, capsys, monkeypatch):
    monkeypatch.setattr(printing, "BUFFER_BYTES", 8 + 24 * 10)
    show = kernel("first: i32", "print(first + vy.global_id(), 'of few')")
    with pytest.raises(vy.LimitError, match=r"printed 11 times, and a launch on cuda keeps 10"):
        show[11](0)
    assert len(set(capsys.readouterr().out.splitlines())) == 10
    show[10](5)
    assert capsys.readouterr().out == "".join(f"{n} of few\n" for n in range(5, 15))
