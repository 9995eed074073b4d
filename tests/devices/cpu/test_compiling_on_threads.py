import threading

import numpy as np
import pytest

import vyre as vy
from vyre.devices.cpu import binary, jit
from vyre.devices.cpu.native.loader import runtime
from vyre.devices.cpu.target import host
from vyre.runtime.lru import Lru

X, Y = np.arange(3), np.arange(5.0)


@pytest.fixture
def program(monkeypatch, tmp_path):
    """Of two kernels, which no cache has."""
    runtime()
    monkeypatch.setenv("VYRE_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("VYRE_NUM_THREADS", "2")
    monkeypatch.setattr(binary, "_loaded", Lru(2))
    return vy.program(lambda x, y: (x + 1, y * 2))


def test_two_kernels_are_in_llvm_at_once(program, monkeypatch):
    both, compile = threading.Barrier(2, timeout=60), jit._Compiler.compile

    def together(*args, **keywords):
        both.wait()
        return compile(*args, **keywords)

    monkeypatch.setattr(jit._Compiler, "compile", together)
    assert [each.tolist() for each in program(X, Y)] == [[1, 2, 3], [0, 2, 4, 6, 8]]


def test_a_threads_error_reaches_the_caller_who_can_try_again(program, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(jit, "_BYTES_PER_CHARACTER", 1 << 40)
        with pytest.raises(vy.DeviceError, match="compiling needs"):
            program(X, Y)
    assert program(X, Y)[0].tolist() == [1, 2, 3]


def test_llvms_complaint_is_an_exception():
    with pytest.raises(RuntimeError, match="expected top-level entity"):
        jit.object_code("nonsense", host())
    assert not jit._running
