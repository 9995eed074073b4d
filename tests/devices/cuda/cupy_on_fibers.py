"""The little of CuPy that the benchmark uses, with NumPy arrays and kernels on host fibers."""

import ctypes
import os
import struct
import sys
from types import SimpleNamespace

import numpy as np
from devices.cuda import simulate, stand_in

__version__ = "simulated"

asarray = asnumpy = np.array
cuda = SimpleNamespace(Device=lambda: SimpleNamespace(synchronize=lambda: None))


def install():
    """SciPy stands in for CuPy's sparse matrices, and the other peers are missing."""
    import scipy

    sys.modules.update(dict.fromkeys(["torch", "triton", "jax"]), cupy=sys.modules[__name__])
    sys.modules.update({"cupyx": SimpleNamespace(), "cupyx.scipy": scipy})


def __getattr__(name):
    return getattr(np, name)


def argsort(a):
    return np.argsort(a, kind="stable")


# Calls the kernel with one 8-byte word for each of its parameters.
_ENTRY = """
#include <utility>
struct Parameters { unsigned long long words[16]; };
template <class... T, std::size_t... k>
void spread(void (*kernel)(T...), const Parameters &p, std::index_sequence<k...>) {
  kernel(sim::bit_cast<T>(p.words[k])...);
}
template <class... T> void spread(void (*kernel)(T...), const Parameters &p) {
  spread(kernel, p, std::index_sequence_for<T...>());
}
extern "C" __global__ void vyre_kernel(const Parameters p) { spread(NAME, p); }
"""
_MATH = 'extern "C" float erff(float), expf(float), logf(float), log2f(float);\n'


class RawKernel:
    def __init__(self, code, name, options):
        source = _MATH + code + _ENTRY.replace("NAME", name)
        self._run = ctypes.CDLL(simulate.build(source, os.environ[stand_in.FOLDER])).vyre_sim_launch

    def __call__(self, grid, block, args):
        words = (struct.pack("Q", a.ctypes.data) if a.ndim else a.tobytes() for a in args)
        packed = b"".join(word.ljust(8, b"\0") for word in words).ljust(128, b"\0")
        grid, block = ((ctypes.c_uint * 3)(*(*sizes, 1, 1)[:3]) for sizes in (grid, block))
        self._run(grid, block, (ctypes.c_char_p * 1)(packed))
