"""Kernels that between them take every path of the translation, each with its launch.

A sample is a function of `x` and `w`, two vectors of f64 with the same even length.
"""

import math

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, f64, i64

SAMPLES, KERNELS = {}, {}


def inputs(n=6):
    return tuple(np.random.default_rng(n).uniform(0.2, 1.4, (2, n)) * [[1], [-1]] + [[0], [1]])


def sample(kernel):
    def launch(x, w):
        out = w * 0.5
        kernel[len(x)](x, w, out)
        return out

    SAMPLES[kernel.__name__], KERNELS[kernel.__name__] = launch, kernel
    return kernel


@vy.func
def soft_root(a):
    if a <= 0.0:
        return math.exp(a) * a
    return math.sqrt(a) + math.log(a, 3.0)


@sample
@vy.kernel
def branches(x: In[f64], w: In[f64], out: InOut[f64]):
    i = vy.global_id()
    if i == 2:
        return
    y = soft_root(w[i])
    if x[i] > 1.0 and i > 0:
        y = vy.fma(y, x[i - 1], math.sin(y))
    out[i] *= y


@sample
@vy.kernel
def stencil(x: In[f64], w: In[f64], out: InOut[f64]):
    i, total = vy.global_id(), 0.0
    for k in range(-1, 2):
        if k == 0 or not 0 <= i + k < len(x):
            continue
        total += (x[i + k] - x[i]) / abs(x[i + k] - x[i]) ** 0.5
    if 2 * i + 1 < len(out):
        out[2 * i + 1] = total * w[len(w) - 1 - i]


@sample
@vy.kernel
def ragged_loops(x: In[f64], w: In[f64], out: InOut[f64]):
    i, total = vy.global_id(), 1.0
    for k in range(len(x) - 1, i, -2):
        if w[k] > 0.6:
            break
        total = total * x[k] + w[i]
    y = x[i] + 2.0
    while y > 0.9:
        y = math.sqrt(y - 0.9)  # The invocations that have left would make a NaN.
        if y < 0.5:
            out[i] = y
            return
    out[i] = total * y


@sample
@vy.kernel
def overwrites(x: In[f64], w: In[f64], out: InOut[f64]):
    i, cells = vy.global_id(), vy.local(f64, 3)
    for k in range(len(x)):
        if k != i:
            cells[(i + k) % 3] = cells[k % 3] * w[k] + x[k]
        out[i] = out[i] * x[k] + cells[1]


@sample
@vy.kernel
def irregular(x: In[f64], w: In[f64], out: InOut[f64]):
    i = vy.global_id()
    j = i64(x[i] * 9.0)
    if j < len(w):
        vy.atomic_add(out, j // 2 + 1, w[j] * x[i])
    out[0] += x[i * i % len(x)] ** 2 * vy.clz(vy.u32(i))


@sample
@vy.kernel
def equal_stores(x: In[f64], w: In[f64], out: InOut[f64]):
    i = vy.global_id()
    if i < 4:
        out[i // 2] = x[i // 2] * w[0]


@sample
@vy.kernel(checks="quiet")
def quiet(x: In[f64], w: In[f64], out: InOut[f64]):
    i = vy.global_id()
    out[i + 1] = x[i - 3] * x[i] + w[i * i] * w[len(w) - 2] + x[len(x)]


@vy.kernel(workgroup=32)
def _collectives(x: In[f64], w: In[f64], out: Out[f64]):
    i, lane, tile = vy.global_id(), vy.local_id(), vy.shared(f64, 32)
    y = x[i % len(x)] * (1.0 + 0.01 * i)
    tile[lane] = y * w[i % len(w)]
    vy.barrier()
    moved = vy.subgroup_shuffle(y, lane * 3) + vy.subgroup_compress(y, y > 1.0)
    out[i] = tile[31 - lane] * vy.subgroup_sum(y) + moved * vy.subgroup_max(y)


def collectives(x, w):
    _collectives[64](x, w, out := np.empty(64))
    return out


@vy.func
def damped_sum(a, b):
    return a + b + 0.01 * a * b if a < 9.0 else a + b


def ordered(x, w):
    return vy.ops.reduce(damped_sum, x * w, 0.25)


SAMPLES.update(collectives=collectives, ordered=ordered)
