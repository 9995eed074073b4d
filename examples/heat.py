"""Time one NumPy function as it is, and with `vy.program`: heat that spreads over a plate."""

import argparse
import time

import numpy as np

import vyre as vy


def spread(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def timed(function, plate, steps):
    """The seconds that one call takes, and the plate that it leaves."""
    u = plate.copy()
    began = time.perf_counter()
    function(u, steps)
    return time.perf_counter() - began, u


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=1000, help="points along an edge (1000)")
    parser.add_argument("--steps", type=int, default=100, help="steps in time (100)")
    options = parser.parse_args()
    if not 3 <= options.side <= 10_000 or options.steps < 1:
        parser.error("--side must be from 3 to 10000, and --steps at least 1")
    plate, steps = np.random.default_rng(0).random((options.side, options.side)), options.steps
    print(f"Heat on a plate of {options.side:,} by {options.side:,} points, for {steps:,} steps")

    compiled = vy.program(spread)
    first, _ = timed(compiled, plate, 1)
    (slow, expected), (fast, found) = (
        min((timed(function, plate, steps) for _ in range(3)), key=lambda run: run[0])
        for function in (spread, compiled)
    )
    if not np.array_equal(found, expected):
        raise SystemExit("vyre's result differs from NumPy's")
    print(f"NumPy:      {slow:7.3f} s, the best of three runs")
    print(f"vy.program: {fast:7.3f} s, {slow / fast:.1f} times as fast, with the same result")
    print(f"Compiled, or loaded from the cache, in {first:.3f} s")


if __name__ == "__main__":
    main()
