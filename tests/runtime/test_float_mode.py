"""The caller's floating-point mode changes no result and no cache entry, and is restored."""

import ctypes
import os
import platform
import subprocess
import sys
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
import pytest

import vyre as vy
from vyre.float_mode import is_default_mode

LIBC = ctypes.CDLL(None)
# Where glibc's fenv_t has MXCSR or FPCR, and the bits of each mode.
WORD, MODES = {
    "x86_64": (7, {"flush": 0x8000, "denormals": 0x40, "down": 0x2000, "up": 0x4000}),
    "aarch64": (0, {"flush": 1 << 24, "zero": 3 << 22, "down": 2 << 22, "up": 1 << 22}),
}[platform.machine()]
TINY = np.float32(1e-20) * np.float32(1e-20)
# To the nearest f32, the first of these rounds up and the second down.
FACTORS = 0.1, 0.7, 1e-40, TINY


def environment():
    words = (ctypes.c_uint32 * 8)()
    LIBC.fegetenv(words)
    return words


@contextmanager
def mode(name):
    saved, changed = environment(), environment()
    changed[WORD] |= MODES[name]
    LIBC.fesetenv(changed)
    try:
        yield
        assert not is_default_mode()
        assert environment()[WORD] >> 6 == changed[WORD] >> 6
    finally:
        LIBC.fesetenv(saved)


@vy.kernel
def scale(a: vy.f32, x: vy.In[vy.f32], out: vy.Out[vy.f32]):
    out[vy.global_id()] = a * x[vy.global_id()]


@vy.program
def scaled(a, x):
    return x * (a / 3), a / 3


def same_bits(found, expected):
    return np.asarray(found).tobytes() == np.asarray(expected).tobytes()


@pytest.mark.parametrize("name", MODES)
def test_first_and_repeated_launches_on_host_and_resident_arrays(device, name):
    x = np.random.default_rng(0).random(64, np.float32)
    there, out = device.array(x), device.zeros(64)
    for a in FACTORS:
        results = np.zeros((5, 64), np.float32)
        with mode(name):
            for k in range(2):
                scale[64](a, x, results[k])
                scale[64](a, there, out)
                results[2 + k] = out.numpy()
            results[4] = device.run([(scale, 64, (a, there, out))], read=[out])[0]
        assert same_bits(results, [np.float32(a) * x] * 5)


@pytest.mark.parametrize("name", MODES)
def test_programs_and_artifacts_and_their_scalar_terms(host_device, name, tmp_path):
    x = np.random.default_rng(0).random(64, np.float32)
    for a in (1.0, 5.0, 1e-39):
        third = float(Fraction(a) / 3)
        with mode(name):
            vy.compile(scaled, a, x).save(tmp_path / "scaled.vyre")
            loaded = vy.load(tmp_path / "scaled.vyre")
            results = [scaled(a, x), scaled(a, x), loaded(a, x), loaded.cached()(a, x)]
            results += [*loaded.map([(a, x)]), loaded.submit(a, x).result()]
        for array, term in results:
            assert term == third and same_bits(array, x * np.float32(third))


@pytest.mark.parametrize("name", MODES)
def test_constants_of_ir(name):
    with mode(name):
        constants = [vy.ir.Const(vy.ir.F32, a) for a in FACTORS]
    assert [c.value for c in constants] == [float(np.float32(a)) for a in FACTORS]


def test_the_mode_is_restored_after_a_fault(host_device):
    x = np.ones(4, np.float32)
    scale[4](1.0, x, x)
    with mode("flush"), pytest.raises(vy.KernelFault):
        scale[5](1.0, x, x)


FIRST_RUN = """
import ctypes, math, sys
import numpy as np

x = np.zeros(1 << 21, np.float32)
x[1::2] = np.float32(1e-40)
word, bits = map(int, sys.argv[1:])
libc, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
libc.fegetenv(environment)
environment[word] |= bits
libc.fesetenv(environment)

import vyre as vy

ratio = vy.from_source('''
@vy.kernel
def ratio(x: In[f32], out: Out[f32]):
    i = vy.global_id()
    tiny = f32(1e-20) * f32(1e-20)
    out[i] = x[i] / (x[i] + tiny) + math.exp(x[i]) * (f32(7) / f32(10))
''')
out = np.empty_like(x)
ratio[len(x)](x, out)
print(*np.unique(out.view(np.uint32)))
"""


def test_folded_constants_pool_threads_and_the_cache(tmp_path):
    def run(folder, bits):
        command = [sys.executable, "-B", "-c", FIRST_RUN, str(WORD), str(bits)]
        settings = {"VYRE_CACHE_DIR": str(tmp_path / folder), "VYRE_NUM_THREADS": "3"}
        printed = subprocess.check_output(command, env=os.environ | settings)
        entries = {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}
        return np.array(printed.split(), np.uint32).view(np.float32).tolist(), entries

    odd = run("odd", MODES["flush"] | MODES["up"] | MODES.get("denormals", 0))
    assert odd[0] == [np.float32(0.7), np.float32(0.5) + np.float32(0.7)]
    assert odd == run("usual", 0)
