"""The kernels of ours.py for Taichi: the same algorithms, types and arguments.

Only the outermost loop of a kernel is parallel. Halving is a shift, as Taichi's `//` made those
kernels three times slower. Import this through taichi_process.py.
"""

import taichi as ti
from taichi import f32, i32, i64, u8, u32


def array(dtype, ndim=1):
    return ti.types.ndarray(dtype, ndim)


F32s, F32Grid, I32s, I32Grid = array(f32), array(f32, 2), array(i32), array(i32, 2)
U8s, U32s, I64s = array(u8), array(u32), array(i64)
# A field has its shape compiled in. Only the stencil gains clearly by that.
Field = ti.template()


def field(values):
    made = ti.field(f32, values.shape)
    made.from_numpy(values)
    return made


@ti.kernel
def mandelbrot(left: f32, top: f32, pixel: f32, limit: i32, out: I32Grid):
    for row, column in out:
        cx, cy = left + f32(column) * pixel, top + f32(row) * pixel
        x, y = 0.0, 0.0
        steps = 0
        while steps < limit and x * x + y * y <= 4.0:
            x, y = x * x - y * y + cx, 2.0 * x * y + cy
            steps += 1
        out[row, column] = steps


@ti.kernel
def entropy(data: U8s, window: i32, step: i32, out: F32s):
    for i in range(out.shape[0]):
        counts = ti.Vector.zero(i32, 256)
        for k in range(window):
            counts[i32(data[i * step + k])] += 1
        bits = 0.0
        for byte in range(256):
            if counts[byte] > 0:
                p = f32(counts[byte]) / f32(window)
                bits -= p * ti.math.log2(p)
        out[i] = bits


@ti.kernel
def collatz(starts: I64s, out: I32s):
    for i in range(out.shape[0]):
        n = starts[i]
        steps = 0
        while n != 1:
            n = ti.select(n & 1 == 0, n >> 1, 3 * n + 1)
            steps += 1
        out[i] = steps


@ti.kernel
def hash_mix(keys: U32s, out: U32s):
    for i in range(out.shape[0]):
        h = keys[i]
        h = (h ^ (h >> 16)) * u32(0x85EBCA6B)
        h = (h ^ (h >> 13)) * u32(0xC2B2AE35)
        out[i] = h ^ (h >> 16)


@ti.func
def normal_cdf(x):
    """Taichi has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7."""
    z = ti.abs(x) * 0.7071067811865476
    t = 1.0 / (1.0 + 0.3275911 * z)
    series = 1.421413741 + t * (-1.453152027 + t * 1.061405429)
    tail = 0.5 * t * (0.254829592 + t * (-0.284496736 + t * series)) * ti.exp(-z * z)
    return ti.select(x < 0, tail, 1.0 - tail)


@ti.kernel
def black_scholes(spot: F32s, strike: F32s, years: F32s, rate: f32, volatility: f32, out: F32s):
    for i in range(out.shape[0]):
        s, k, t = spot[i], strike[i], years[i]
        spread = volatility * ti.sqrt(t)
        d1 = (ti.log(s / k) + (rate + 0.5 * volatility * volatility) * t) / spread
        out[i] = s * normal_cdf(d1) - k * ti.exp(-rate * t) * normal_cdf(d1 - spread)


@ti.kernel
def nbody(position: F32Grid, mass: F32s, softening: f32, out: F32Grid):
    for i in range(mass.shape[0]):
        x, y, z = position[i, 0], position[i, 1], position[i, 2]
        ax, ay, az = 0.0, 0.0, 0.0
        for j in range(mass.shape[0]):
            dx, dy, dz = position[j, 0] - x, position[j, 1] - y, position[j, 2] - z
            squared = dx * dx + dy * dy + dz * dz + softening
            pull = mass[j] / (squared * ti.sqrt(squared))
            ax += dx * pull
            ay += dy * pull
            az += dz * pull
        out[i, 0] = ax
        out[i, 1] = ay
        out[i, 2] = az


@ti.kernel
def saxpy(a: f32, x: F32s, y: F32s, out: F32s):
    for i in range(out.shape[0]):
        out[i] = a * x[i] + y[i]


@ti.kernel
def stencil(a: Field, out: Field):
    for i in range(1, a.shape[0] - 1):
        for j in range(1, a.shape[1] - 1):
            out[i, j] = 0.2 * (a[i, j] + a[i - 1, j] + a[i + 1, j] + a[i, j - 1] + a[i, j + 1])


@ti.kernel
def binary_search(table: I32s, keys: I32s, out: I32s):
    for i in range(out.shape[0]):
        key = keys[i]
        low, high = 0, table.shape[0]
        while low < high:
            middle = (low + high) >> 1
            if table[middle] < key:
                low = middle + 1
            else:
                high = middle
        out[i] = low


@ti.kernel
def csr_matvec(starts: I32s, columns: I32s, values: F32s, x: F32s, out: F32s):
    for row in range(out.shape[0]):
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            total += values[k] * x[columns[k]]
        out[row] = total
