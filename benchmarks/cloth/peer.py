"""The cloth in Warp, with a state for each step, which its tape needs."""

import os

import numpy as np
import warp as wp

from benchmarks.cloth.example import DAMPING, DRAG, DT, GRAVITY

wp.config.log_level = wp.LOG_WARNING
if folder := os.environ.get("VYRE_CACHE_DIR"):  # Rather than the user's home.
    wp.config.kernel_cache_dir = os.path.join(folder, "warp")
Vectors, Floats = wp.array2d(dtype=wp.vec3), wp.array(dtype=float)


@wp.func
def pull(gap: wp.vec3, closing: wp.vec3, rest: float, spring: float):
    length = wp.length(gap)
    direction = gap * (1.0 / length)
    return direction * (spring * wp.max(length - rest, 0.0) + DAMPING * wp.dot(closing, direction))


@wp.kernel
def advance(x: Vectors, v: Vectors, stiffness: Floats, new_x: Vectors, new_v: Vectors):
    i, j = wp.tid()
    side = x.shape[0]
    spacing = 1.0 / float(side - 1)
    spring = stiffness[0] / (spacing * spacing)
    here, moving = x[i, j], v[i, j]
    acceleration = wp.vec3(0.0, -GRAVITY, 0.0) - DRAG * moving
    for down in range(-1, 2):
        for across in range(-1, 2):
            m, n = i + down, j + across
            if (down != 0 or across != 0) and m >= 0 and m < side and n >= 0 and n < side:
                rest = spacing * wp.sqrt(float(down * down + across * across))
                acceleration += pull(x[m, n] - here, v[m, n] - moving, rest, spring)
    velocity = moving + DT * acceleration
    if i == 0 and (j == 0 or j == side - 1):
        velocity = wp.vec3(0.0, 0.0, 0.0)
    new_x[i, j] = here + DT * velocity
    new_v[i, j] = velocity


@wp.kernel
def add_squares(x: Vectors, target: Vectors, loss: Floats):
    i, j = wp.tid()
    wp.atomic_add(loss, 0, wp.length_sq(x[i, j] - target[i, j]))


class Cloth:
    def __init__(self, stiffness: float, x: np.ndarray, target: np.ndarray, steps: int) -> None:
        def placed(data: np.ndarray, dtype: type) -> wp.array:
            return wp.array(data, dtype=dtype, device="cpu", requires_grad=True)

        self.states = [(placed(x, wp.vec3), placed(0 * x, wp.vec3)) for _ in range(steps + 1)]
        self.stiffness, self.loss = (placed(np.float32([n]), float) for n in (stiffness, 0))
        self.target = wp.array(target, dtype=wp.vec3, device="cpu")

    def forward(self) -> float:
        grid = self.target.shape
        self.loss.zero_()
        for old, new in zip(self.states, self.states[1:], strict=False):
            wp.launch(advance, grid, [*old, self.stiffness], new, device="cpu")
        wp.launch(add_squares, grid, [self.states[-1][0], self.target], [self.loss], device="cpu")
        return float(self.loss.numpy()[0])

    def value_and_grad(self) -> tuple[float, float]:
        with wp.Tape() as tape:
            loss = self.forward()
        tape.backward(self.loss)
        slope = float(self.stiffness.grad.numpy()[0])
        tape.zero()
        return loss, slope
