"""Find a cloth's stiffness from its motion, by gradient descent through the simulation.

    python examples/cloth.py fit.png [--side 24] [--stiffness 60] [--guess 15]

A square of particles hangs from two corners, and springs join each to its eight neighbours. The
observed motion is that of a cloth with --stiffness, which the search is not told. The kernel is
written only forwards: `vy.value_and_grad` differentiates it, and the loops around it.

The springs pull but do not push. If they pushed, the cloth would buckle chaotically, and the
gradient of a long run would be too large to be of use.
"""

import argparse
import math
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import vyre as vy
from vyre import In, Out, f32, vec3

DT, GRAVITY, DAMPING, DRAG = 0.001, 9.81, 20.0, 1.5
OBSERVED, GUESSED, FITTED = "#b4b4b4", "#d9622b", "#1f5fbf"
PANEL = 400


@vy.func
def pull(gap: vec3, closing: vec3, rest: f32, spring: f32) -> vec3:
    """The acceleration that a damped spring gives one of its ends. A thread cannot push."""
    length = np.linalg.norm(gap)
    direction = gap * (1.0 / length)
    return direction * (spring * max(length - rest, 0.0) + DAMPING * np.dot(closing, direction))


@vy.kernel
def advance(x: In[vec3], v: In[vec3], stiffness: f32, new_x: Out[vec3], new_v: Out[vec3]) -> None:
    i, j, side = vy.global_id(0), vy.global_id(1), len(x)
    spacing = 1.0 / f32(side - 1)
    spring = stiffness / (spacing * spacing)
    here, moving = x[i, j], v[i, j]
    acceleration = vec3(0.0, -GRAVITY, 0.0) - DRAG * moving
    for down in range(-1, 2):
        for across in range(-1, 2):
            m, n = i + down, j + across
            if (down != 0 or across != 0) and 0 <= m < side and 0 <= n < side:
                rest = spacing * math.sqrt(f32(down * down + across * across))
                acceleration += pull(x[m, n] - here, v[m, n] - moving, rest, spring)
    velocity = moving + DT * acceleration
    if i == 0 and (j == 0 or j == side - 1):
        velocity = vec3(0.0, 0.0, 0.0)
    new_x[i, j], new_v[i, j] = here + DT * velocity, velocity


def flat(side: int) -> Any:
    """The positions of a level square, one metre wide."""
    depth, width = np.indices((side, side), f32) / f32(side - 1)
    return np.stack([width, np.zeros_like(width), depth], axis=-1)


def run(x: Any, v: Any, stiffness: Any, steps: int) -> tuple[Any, Any]:
    for _ in range(steps):
        new_x, new_v = np.empty_like(x), np.empty_like(v)
        advance[x.shape[:2]](x, v, stiffness, new_x, new_v)
        x, v = new_x, new_v
    return x, v


@vy.program
def motion(stiffness: Any, x: Any, frames: int, steps: int) -> Any:
    """The positions after every so many steps, from rest."""
    film, v = np.empty((frames, *x.shape), f32), np.zeros_like(x)
    for frame in range(frames):
        x, v = run(x, v, stiffness, steps)
        film[frame] = x
    return film


def misfit(stiffness: Any, x: Any, observed: Any, steps: int) -> Any:
    return np.mean((motion(stiffness, x, len(observed), steps) - observed) ** 2)


def fit(guess: float, x: Any, observed: Any, steps: int, rounds: int) -> list[tuple[float, float]]:
    """Each stiffness that was tried, with its misfit."""
    with_slope, tried = vy.value_and_grad(misfit), []
    for _ in range(rounds):
        loss, slope = map(float, with_slope(f32(guess), x, observed, steps))
        tried.append((guess, loss))
        print(f"stiffness {guess:8.3f}   misfit {loss:.3e}   slope {slope:+.3e}")
        if not (loss > 1e-11 and slope):
            break
        # A parabola with this slope would touch zero so far away, on a logarithmic scale.
        guess *= math.exp(-np.clip(2 * loss / (slope * guess), -0.5, 0.5))
    return tried


def draw_cloth(pen: ImageDraw.ImageDraw, x: Any, left: int, colour: str, width: int) -> None:
    seen = x @ [[0.9, 0.1], [0, -0.95], [0.45, -0.3]] * PANEL * 0.55 + (left + 60, 70)
    for thread in (*seen, *seen.swapaxes(0, 1)):
        pen.line(thread.ravel().tolist(), colour, width)


def picture(observed: Any, first: Any, last: Any, tried: list[tuple[float, float]]) -> Image.Image:
    """The first guess and the fit, each over the observed cloth, and the misfit on the way."""
    image = Image.new("RGB", (3 * PANEL, PANEL), "white")
    pen = ImageDraw.Draw(image)
    for left, x, colour, title in (
        (0, first, GUESSED, f"First guess: stiffness {tried[0][0]:.1f}"),
        (PANEL, last, FITTED, f"Fit: stiffness {tried[-1][0]:.1f}"),
    ):
        draw_cloth(pen, observed, left, OBSERVED, 3)
        draw_cloth(pen, x, left, colour, 1)
        pen.text((left + 20, 15), f"{title}, over the observed cloth", "black")
    pen.text((2 * PANEL + 20, 15), "Misfit after each step of the descent", "black")
    logs = np.log10([loss + 1e-14 for _, loss in tried])
    across = np.linspace(2 * PANEL + 40, 3 * PANEL - 70, len(tried))
    down = 60 + (logs.max() - logs) / max(np.ptp(logs), 1) * (PANEL - 110)
    pen.line(list(zip(across, down, strict=True)), FITTED, 2)
    for a, d, (_, loss) in zip(across, down, tried, strict=True):
        pen.circle((a, d), 3, FITTED)
        pen.text((a + 6, d - 14), f"{loss:.0e}", "black")
    return image


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit a cloth's stiffness to its motion.")
    add = parser.add_argument
    add("picture", help="where to write the PNG")
    add("--side", type=int, default=24, help="particles along an edge, from 2 to 64")
    add("--stiffness", type=float, default=60, help="of the observed cloth, from 5 to 100")
    add("--guess", type=float, default=15, help="where the search starts, from 5 to 100")
    add("--steps", type=int, default=100, help="milliseconds between the six observed frames")
    add("--rounds", type=int, default=12, help="the most steps of the descent")
    options = parser.parse_args()
    limits = {"side": (2, 64), "stiffness": (5, 100), "guess": (5, 100)}
    for name, (low, high) in {**limits, "steps": (1, 10**4), "rounds": (1, 10**3)}.items():
        if not low <= getattr(options, name) <= high:
            parser.error(f"--{name} must be from {low} to {high}")
    x, frames, steps = flat(options.side), 6, options.steps
    observed = motion(f32(options.stiffness), x, frames, steps)
    tried = fit(options.guess, x, observed, steps, options.rounds)
    first, last = (motion(f32(tried[k][0]), x, frames, steps)[-1] for k in (0, -1))
    try:
        picture(observed[-1], first, last, tried).save(options.picture, "PNG")
    except OSError as error:
        parser.error(f"cannot write {options.picture}: {error.strerror}")
    print(f"The stiffness is {tried[-1][0]:.2f}")


if __name__ == "__main__":
    main()
