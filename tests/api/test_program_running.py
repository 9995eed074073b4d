import numpy as np
import pytest
from program_samples import energy, floats, mirror, through

import vyre as vy
from vyre.devices.cpu.native import loader


@vy.program
def stages(x):
    flag = vy.zeros(1, vy.i32)
    flag[0] = 5
    y = through(mirror, x)

    def body():
        y[:] = through(mirror, y) + 1
        flag[:] -= 1

    vy.while_loop(flag, body, max_steps=5)
    return y, y.sum()


def test_host_arrays_in_give_numpy_out(device):
    y, total = stages(floats(3))
    assert (type(y), type(total)) == (np.ndarray, np.float32)
    assert (y.tolist(), total) == ([5, 6, 7], 18)


def test_resident_arrays_in_give_resident_arrays_out_with_no_transfer(device):
    x = device.array(floats(4))
    before = device.stats.uploads, device.stats.downloads
    total = energy(x, x)
    assert (device.stats.uploads, device.stats.downloads) == before
    assert (type(total), total.device, total.shape) == (vy.Array, device, ())
    assert total.numpy() == 40
    assert vy.program(lambda x, s: x / s)(floats(2), total).numpy()[1] == np.float32(1 / 40)


def test_on_the_cpu_stages_and_loops_are_one_native_call(monkeypatch):
    cpu, calls = vy.device("cpu"), []
    real = loader.runtime().run_routine
    monkeypatch.setattr(loader.runtime(), "run_routine", lambda *a: calls.append(1) or real(*a))
    monkeypatch.setattr(type(cpu), "_submit", None)
    assert vy.program(stages.__wrapped__)(floats(3))[1] == 18
    assert calls == [1]


def test_a_written_argument_may_be_strided_and_must_be_writable(device):
    @vy.program
    def bump(x):
        x += 1

    whole = floats(2, 4)
    bump(whole[:, ::-2])
    assert whole.tolist() == [[0, 2, 2, 4], [4, 6, 6, 8]]
    with pytest.raises(vy.ArgumentError, match="read-only"):
        bump(b"abc")


def test_a_written_argument_may_not_partly_overlap_another():
    x = floats(5)
    with pytest.raises(vy.ArgumentError, match="overlap"):
        vy.program(lambda a, b: np.add(a, 1, out=b))(x[1:], x[:-1])
    assert x.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("fuse", [True, False])
def test_reading_an_element_that_is_not_there_faults_at_its_line(device, fuse):
    def fourth(x):
        return x[3] + 1

    with pytest.raises(IndexError) as caught:
        vy.compile(vy.program(fourth), floats(9), fuse=fuse)(floats(2))
    fault = caught.value
    line = fourth.__code__.co_firstlineno + 1
    assert (fault.file, fault.line, fault.index, fault.length) == (__file__, line, 3, 2)
