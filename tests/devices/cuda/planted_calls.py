"""Calls of each bad shape, in the form of hot_calls.py."""

import numpy as np

import vyre as vy
from vyre import In, Out, i32

N = 1 << 12


@vy.kernel
def _copy(x: In[i32], out: Out[i32]):
    out[vy.global_id()] = x[vy.global_id()]


@vy.kernel
def _copy_runs(x: In[i32], out: Out[i32], length: i32):
    first = vy.global_id() * length
    for k in range(first, first + length):
        out[k] = x[k]


@vy.kernel(workgroup=32)
def _copy_with_one_lane(x: In[i32], out: Out[i32]):
    column = vy.shared(i32, (32, 32))
    column[vy.local_id(), 0] = vy.global_id()
    vy.barrier()
    for k in range(32 if vy.local_id() == 0 else 0):
        out[column[k, 0]] = x[column[k, 0]]


@vy.kernel
def _chase(links: In[i32], out: Out[i32], steps: i32):
    at = vy.global_id()
    for _ in range(steps):
        at = links[at]
    out[vy.global_id()] = at


# A block of this size leaves each thread 64 registers, for 80 values.
_HOARD = """
@vy.kernel(workgroup=1024, checks="quiet")
def hoard(x: InOut[i32]):
    i = vy.global_id()
    {names} = {loads}
    vy.barrier()
    last = x[i]
    x[i] = {products}
""".format(
    names=", ".join(f"v{k}" for k in range(80)),
    loads=", ".join(f"x[i + {1024 * (k + 1)}]" for k in range(80)),
    products=" + ".join(f"(v{k} ^ last) * v{79 - k}" for k in range(80)),
)


def _arrays(gpu):
    return gpu.zeros(N, np.int32), gpu.empty(N, np.int32)


def runs_for_each_thread(gpu):
    x, out = _arrays(gpu)
    return lambda: _copy_runs[N // 16](x, out, 16), 4 * N, 4 * N


def one_lane(gpu):
    x, out = _arrays(gpu)
    return lambda: _copy_with_one_lane[N](x, out), 4 * N, 4 * N


def two_passes(gpu):
    x, out = _arrays(gpu)

    def call():
        _copy[N](x, out)
        gpu.synchronize()
        _copy[N](x, out)

    return call, 4 * N, 4 * N


def chase(gpu):
    links, out = _arrays(gpu)
    return lambda: _chase[N](links, out, 4), 4 * N, 4 * N


def spills(gpu):
    x, hoard = gpu.zeros(81 * 1024, np.int32), vy.from_source(_HOARD)
    return lambda: hoard[1024](x), x.nbytes, 4096
