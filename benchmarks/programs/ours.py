"""The benchmark's programs, written plainly."""

import numpy as np

import vyre as vy
from vyre import In, Out, f32, u8

SMALL_STEPS = 200


@vy.program
def chain(x, y, w):
    d = x - y
    return vy.ops.sum((d * d + 1.0) * w - 0.5 * x)


@vy.program
def normalise(x):
    centred = x - vy.ops.sum(x) / x.size
    return centred / np.sqrt(vy.ops.sum(centred * centred) / x.size + 1e-6)


@vy.kernel
def blur(image: In[f32], out: Out[f32]):
    i, j = vy.global_id(0), vy.global_id(1)
    height, width = image.shape
    total = 0.0
    for di in range(-1, 2):
        for dj in range(-1, 2):
            total += image[min(max(i + di, 0), height - 1), min(max(j + dj, 0), width - 1)]
    out[i, j] = total / 9.0


@vy.kernel
def threshold(image: In[f32], level: f32, out: Out[u8]):
    i, j = vy.global_id(0), vy.global_id(1)
    out[i, j] = 1 if image[i, j] > level else 0


@vy.program
def blur_threshold(image, level):
    blurred, mask = vy.empty_like(image), vy.empty_like(image, u8)
    blur[image.shape](image, blurred)
    threshold[image.shape](blurred, level, mask)
    return mask


@vy.kernel
def diffuse(heat: In[f32], out: Out[f32]):
    i, last = vy.global_id(), len(heat) - 1
    out[i] = 0.5 * heat[i] + 0.25 * (heat[max(i - 1, 0)] + heat[min(i + 1, last)])


@vy.program
def small_steps(heat):
    for _ in range(SMALL_STEPS):
        heat, before = vy.empty_like(heat), heat
        diffuse[heat.size](before, heat)
    return heat


@vy.kernel
def blend(a: In[f32], b: In[f32], out: Out[f32]):
    i = vy.global_id()
    out[i] = 0.5 * (a[i] + b[i])


def tangle(count):
    """A program of `count` kernels, each reading recent results; one in eight reads neighbours."""

    rng = np.random.default_rng(0)
    ages = [int(rng.integers(1, min(k + 1, 6) + 1)) if k % 8 != 7 else None for k in range(count)]

    @vy.program
    def tangled(x):
        values = [x]
        for age in ages:
            out = vy.empty_like(x)
            if age is None:
                diffuse[x.size](values[-1], out)
            else:
                blend[x.size](values[-1], values[-age], out)
            values.append(out)
        return values[-1]

    return tangled
