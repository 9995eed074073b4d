"""The benchmark's vyre kernels, written plainly and with bounds checks on."""

import math

import vyre as vy
from vyre import In, InOut, Out, f32, i32, i64, u8, u32


@vy.kernel
def mandelbrot(left: f32, top: f32, pixel: f32, limit: i32, out: Out[i32]):
    row, column = vy.global_id(0), vy.global_id(1)
    cx, cy = left + f32(column) * pixel, top + f32(row) * pixel
    x, y = 0.0, 0.0
    steps = 0
    while steps < limit and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        steps += 1
    out[row, column] = steps


@vy.kernel
def entropy(data: In[u8], window: i32, step: i32, out: Out[f32]):
    i = vy.global_id()
    counts = vy.local(i32, 256)
    for k in range(window):
        counts[data[i * step + k]] += 1
    bits = 0.0
    for byte in range(256):
        if counts[byte] > 0:
            p = f32(counts[byte]) / f32(window)
            bits -= p * math.log2(p)
    out[i] = bits


@vy.kernel
def collatz(starts: In[i64], out: Out[i32]):
    i = vy.global_id()
    n = starts[i]
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    out[i] = steps


@vy.kernel
def hash_mix(keys: In[u32], out: Out[u32]):
    """The finaliser of MurmurHash3."""
    i = vy.global_id()
    h = keys[i]
    h = (h ^ (h >> 16)) * 0x85EBCA6B
    h = (h ^ (h >> 13)) * 0xC2B2AE35
    out[i] = h ^ (h >> 16)


@vy.func
def normal_cdf(x: f32):
    return 0.5 * (1.0 + math.erf(x * 0.7071067811865476))


@vy.kernel
def black_scholes(
    spot: In[f32], strike: In[f32], years: In[f32], rate: f32, volatility: f32, out: Out[f32]
):
    """The price of a European call."""
    i = vy.global_id()
    s, k, t = spot[i], strike[i], years[i]
    spread = volatility * math.sqrt(t)
    d1 = (math.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
    out[i] = s * normal_cdf(d1) - k * math.exp(-rate * t) * normal_cdf(d1 - spread)


@vy.kernel
def nbody(position: In[f32], mass: In[f32], softening: f32, out: Out[f32]):
    """Each body's acceleration, summed over all pairs."""
    i = vy.global_id()
    x, y, z = position[i, 0], position[i, 1], position[i, 2]
    ax, ay, az = 0.0, 0.0, 0.0
    for j in range(len(mass)):
        dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
        squared = dx * dx + dy * dy + dz * dz + softening
        pull = mass[j] / (squared * math.sqrt(squared))
        ax += dx * pull
        ay += dy * pull
        az += dz * pull
    out[i, 0] = ax
    out[i, 1] = ay
    out[i, 2] = az


@vy.kernel
def saxpy(a: f32, x: In[f32], y: In[f32], out: Out[f32]):
    i = vy.global_id()
    out[i] = a * x[i] + y[i]


@vy.kernel
def stencil(a: In[f32], out: Out[f32]):
    """A five-point mean. The grid is the interior of `a`."""
    i, j = vy.global_id(0) + 1, vy.global_id(1) + 1
    out[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@vy.kernel
def binary_search(table: In[i32], keys: In[i32], out: Out[i32]):
    """The first position in `table` that is not below each key."""
    i = vy.global_id()
    key = keys[i]
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle] < key:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@vy.kernel
def csr_matvec(starts: In[i32], columns: In[i32], values: In[f32], x: In[f32], out: Out[f32]):
    row = vy.global_id()
    total = 0.0
    for k in range(starts[row], starts[row + 1]):
        total += values[k] * x[columns[k]]
    out[row] = total


@vy.kernel
def softmax(x: In[f32], out: InOut[f32]):
    i, n = vy.global_id(), x.shape[1]
    top = f32(-math.inf)
    for k in range(n):
        top = max(top, x[i, k])
    total = 0.0
    for k in range(n):
        out[i, k] = math.exp(x[i, k] - top)
        total += out[i, k]
    for k in range(n):
        out[i, k] /= total


@vy.kernel
def layer_norm(x: In[f32], gain: In[f32], bias: In[f32], out: Out[f32]):
    i, n = vy.global_id(), x.shape[1]
    total, squares = 0.0, 0.0
    for k in range(n):
        total += x[i, k]
    mean = total / f32(n)
    for k in range(n):
        squares += (x[i, k] - mean) * (x[i, k] - mean)
    scale = 1.0 / math.sqrt(squares / f32(n) + 1e-5)
    for k in range(n):
        out[i, k] = (x[i, k] - mean) * scale * gain[k] + bias[k]


@vy.kernel
def smooth(x: In[f32], weight: f32, out: InOut[f32]):
    """An exponential moving average along each row."""
    i = vy.global_id()
    out[i, 0] = x[i, 0]
    for k in range(1, x.shape[1]):
        out[i, k] = weight * x[i, k] + (1.0 - weight) * out[i, k - 1]


@vy.kernel
def floyd_warshall(lengths: In[i32], via: i32, out: Out[i32]):
    """One step: the shortest paths that may also pass through the vertex `via`."""
    i = vy.global_id()
    for j in range(lengths.shape[1]):
        out[i, j] = min(lengths[i, j], lengths[i, via] + lengths[via, j])


@vy.kernel
def matmul(a: In[f32], b: In[f32], out: Out[f32]):
    i, j = vy.global_id(0), vy.global_id(1)
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total
