"""The kernels of ours.py for Numba: the same algorithms, types and arguments.

Numba widens float32 to float64 beside a Python float, and uint32 to 64 bits in any arithmetic.
The casts keep it in the narrow types, where its code is fastest and its results match.
"""

import math

import numpy as np
from numba import njit, prange
from numpy import float32 as f32
from numpy import uint32 as u32

serial = njit(error_model="numpy")
parallel = njit(error_model="numpy", parallel=True)


@parallel
def mandelbrot(left, top, pixel, limit, out):
    for row in prange(out.shape[0]):
        for column in range(out.shape[1]):
            cx, cy = left + f32(column) * pixel, top + f32(row) * pixel
            x, y = f32(0), f32(0)
            steps = 0
            while steps < limit and x * x + y * y <= f32(4):
                x, y = x * x - y * y + cx, f32(2) * x * y + cy
                steps += 1
            out[row, column] = steps


@parallel
def entropy(data, window, step, out):
    for i in prange(len(out)):
        counts = np.zeros(256, np.int32)
        for k in range(window):
            counts[data[i * step + k]] += 1
        bits = f32(0)
        for byte in range(256):
            if counts[byte] > 0:
                p = f32(counts[byte]) / f32(window)
                bits -= p * np.log2(p)
        out[i] = bits


@parallel
def collatz(starts, out):
    for i in prange(len(out)):
        n = starts[i]
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        out[i] = steps


@parallel
def hash_mix(keys, out):
    for i in prange(len(out)):
        h = keys[i]
        h = u32(u32(h ^ (h >> u32(16))) * u32(0x85EBCA6B))
        h = u32(u32(h ^ (h >> u32(13))) * u32(0xC2B2AE35))
        out[i] = h ^ (h >> u32(16))


@serial
def normal_cdf(x):
    return f32(0.5) * (f32(1) + math.erf(x * f32(0.7071067811865476)))


@parallel
def black_scholes(spot, strike, years, rate, volatility, out):
    for i in prange(len(out)):
        s, k, t = spot[i], strike[i], years[i]
        spread = volatility * math.sqrt(t)
        d1 = (math.log(s / k) + (rate + f32(0.5) * volatility * volatility) * t) / spread
        out[i] = s * normal_cdf(d1) - k * math.exp(-rate * t) * normal_cdf(d1 - spread)


@parallel
def nbody(position, mass, softening, out):
    for i in prange(len(mass)):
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


@parallel
def saxpy(a, x, y, out):
    for i in prange(len(out)):
        out[i] = a * x[i] + y[i]


@serial
def serial_saxpy(a, x, y, out):
    for i in range(len(out)):
        out[i] = f32(a) * x[i] + y[i]


@parallel
def stencil(a, out):
    for i in prange(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = f32(0.2) * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@parallel
def binary_search(table, keys, out):
    for i in prange(len(out)):
        key = keys[i]
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < key:
                low = middle + 1
            else:
                high = middle
        out[i] = low


@parallel
def csr_matvec(starts, columns, values, x, out):
    for row in prange(len(out)):
        total = f32(0)
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total


@parallel
def softmax(x, out):
    for i in prange(len(x)):
        top, total = f32(-np.inf), f32(0)
        for k in range(x.shape[1]):
            top = max(top, x[i, k])
        for k in range(x.shape[1]):
            out[i, k] = math.exp(x[i, k] - top)
            total += out[i, k]
        for k in range(x.shape[1]):
            out[i, k] /= total


@parallel
def layer_norm(x, gain, bias, out):
    n = x.shape[1]
    for i in prange(len(x)):
        total, squares = f32(0), f32(0)
        for k in range(n):
            total += x[i, k]
        mean = total / f32(n)
        for k in range(n):
            squares += (x[i, k] - mean) * (x[i, k] - mean)
        scale = f32(1) / math.sqrt(squares / f32(n) + f32(1e-5))
        for k in range(n):
            out[i, k] = (x[i, k] - mean) * scale * gain[k] + bias[k]


@parallel
def smooth(x, weight, out):
    for i in prange(len(x)):
        out[i, 0] = x[i, 0]
        for k in range(1, x.shape[1]):
            out[i, k] = weight * x[i, k] + (f32(1) - weight) * out[i, k - 1]


@parallel
def floyd_warshall(lengths, via, out):
    for i in prange(len(out)):
        first = lengths[i, via]
        for j in range(lengths.shape[1]):
            out[i, j] = min(lengths[i, j], np.int32(first + lengths[via, j]))


@parallel
def matmul(a, b, out):
    """The same sums, with the loops in the order that Numba can vectorise."""
    for i in prange(len(a)):
        out[i] = 0
        for k in range(a.shape[1]):
            factor = a[i, k]
            for j in range(b.shape[1]):
                out[i, j] += factor * b[k, j]
