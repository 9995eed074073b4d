"""The kernels of benchmarks/kernels/ours.py for Numba CUDA: the same algorithms and arguments.

The casts keep Numba in 32-bit floats, as in benchmarks/kernels/numba_kernels.py.
"""

import math

from numba import cuda
from numpy import float32 as f32
from numpy import int32 as i32
from numpy import uint32 as u32


@cuda.jit
def mandelbrot(left, top, pixel, limit, out):
    column, row = cuda.grid(2)
    if row < out.shape[0] and column < out.shape[1]:
        cx, cy = left + f32(column) * pixel, top + f32(row) * pixel
        x, y = f32(0), f32(0)
        steps = 0
        while steps < limit and x * x + y * y <= f32(4):
            x, y = x * x - y * y + cx, f32(2) * x * y + cy
            steps += 1
        out[row, column] = steps


@cuda.jit
def entropy(data, window, step, out):
    i = cuda.grid(1)
    if i < len(out):
        counts = cuda.local.array(256, i32)
        for byte in range(256):
            counts[byte] = 0
        for k in range(window):
            counts[data[i * step + k]] += 1
        bits = f32(0)
        for byte in range(256):
            if counts[byte] > 0:
                p = f32(counts[byte]) / f32(window)
                bits -= p * math.log2(p)
        out[i] = bits


@cuda.jit
def collatz(starts, out):
    i = cuda.grid(1)
    if i < len(out):
        n = starts[i]
        steps = 0
        while n != 1:
            n = 3 * n + 1 if n & 1 else n >> 1
            steps += 1
        out[i] = steps


@cuda.jit
def hash_mix(keys, out):
    i = cuda.grid(1)
    if i < len(out):
        h = keys[i]
        h = u32(u32(h ^ (h >> u32(16))) * u32(0x85EBCA6B))
        h = u32(u32(h ^ (h >> u32(13))) * u32(0xC2B2AE35))
        out[i] = h ^ (h >> u32(16))


@cuda.jit(device=True)
def normal_cdf(x):
    return f32(0.5) * (f32(1) + math.erf(x * f32(0.7071067811865476)))


@cuda.jit
def black_scholes(spot, strike, years, rate, volatility, out):
    i = cuda.grid(1)
    if i < len(out):
        s, k, t = spot[i], strike[i], years[i]
        spread = volatility * math.sqrt(t)
        d1 = (math.log(s / k) + (rate + f32(0.5) * volatility * volatility) * t) / spread
        out[i] = s * normal_cdf(d1) - k * math.exp(-rate * t) * normal_cdf(d1 - spread)


@cuda.jit
def nbody(position, mass, softening, out):
    i = cuda.grid(1)
    if i < len(mass):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        ax, ay, az = f32(0), f32(0), f32(0)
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


@cuda.jit
def saxpy(a, x, y, out):
    i = cuda.grid(1)
    if i < len(out):
        out[i] = a * x[i] + y[i]


@cuda.jit
def stencil(a, out):
    column, row = cuda.grid(2)
    i, j = row + 1, column + 1
    if i < a.shape[0] - 1 and j < a.shape[1] - 1:
        out[i, j] = f32(0.2) * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@cuda.jit
def binary_search(table, keys, out):
    i = cuda.grid(1)
    if i < len(out):
        key = keys[i]
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) >> 1
            if table[middle] < key:
                low = middle + 1
            else:
                high = middle
        out[i] = low


@cuda.jit
def csr_matvec(starts, columns, values, x, out):
    row = cuda.grid(1)
    if row < len(out):
        total = f32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total
