"""The kernel of examples/cloth.py, with each vector written out as three scalars."""

import math

import vyre as vy
from benchmarks.cloth.example import DAMPING, DRAG, DT, GRAVITY
from vyre import In, Out, f32


@vy.kernel
def advance(x: In[f32], v: In[f32], stiffness: f32, new_x: Out[f32], new_v: Out[f32]) -> None:
    i, j, side = vy.global_id(0), vy.global_id(1), len(x)
    spacing = 1.0 / f32(side - 1)
    spring = stiffness / (spacing * spacing)
    px, py, pz = x[i, j, 0], x[i, j, 1], x[i, j, 2]
    wx, wy, wz = v[i, j, 0], v[i, j, 1], v[i, j, 2]
    ax, ay, az = 0.0 - DRAG * wx, -GRAVITY - DRAG * wy, 0.0 - DRAG * wz
    for down in range(-1, 2):
        for across in range(-1, 2):
            m, n = i + down, j + across
            if (down != 0 or across != 0) and 0 <= m < side and 0 <= n < side:
                rest = spacing * math.sqrt(f32(down * down + across * across))
                dx, ux = x[m, n, 0] - px, v[m, n, 0] - wx
                dy, uy = x[m, n, 1] - py, v[m, n, 1] - wy
                dz, uz = x[m, n, 2] - pz, v[m, n, 2] - wz
                length = math.sqrt(dx * dx + dy * dy + dz * dz)
                scale = 1.0 / length
                dx, dy, dz = dx * scale, dy * scale, dz * scale
                size = spring * max(length - rest, 0.0) + DAMPING * (ux * dx + uy * dy + uz * dz)
                ax, ay, az = ax + dx * size, ay + dy * size, az + dz * size
    vx, vy_, vz = wx + DT * ax, wy + DT * ay, wz + DT * az
    if i == 0 and (j == 0 or j == side - 1):
        vx, vy_, vz = 0.0, 0.0, 0.0
    new_x[i, j, 0], new_v[i, j, 0] = px + DT * vx, vx
    new_x[i, j, 1], new_v[i, j, 1] = py + DT * vy_, vy_
    new_x[i, j, 2], new_v[i, j, 2] = pz + DT * vz, vz
