"""A tiled matrix product for GPUs, as one workgroup kernel.

    python examples/matmul.py [SIZE]

A workgroup makes a square of the result. It takes a slab of each operand through shared memory at
a time, and each invocation keeps 8 x 8 sums in a local array, which a GPU holds in registers. Each
sum is a chain of fused multiply-adds in rising k, so every device gives the same bits.
"""

import argparse
import os
import time
from typing import Any

import numpy as np

import vyre as vy
from vyre import In, Out, f32, i32

SIDE, DEPTH, GROUP, OWN = 128, 8, 256, 8
SHARE = SIDE * DEPTH // GROUP  # The elements of each slab that one invocation fetches.


@vy.func
def own(start: int, k: int) -> i32:
    """An invocation's rows and columns come in two fours, each of which is one wide load."""
    return start * 4 + k // 4 * (SIDE // 2) + k % 4


@vy.func
def fetch(a: Any, b: Any, top: i32, left: i32, depth: i32, from_a: Any, from_b: Any) -> None:
    for k in range(SHARE):
        n = i32(k * GROUP + vy.local_id())
        from_a[k] = a[top + n // DEPTH, depth + n % DEPTH]
        from_b[k] = b[depth + n // SIDE, left + n % SIDE]


# Quiet, so that a slab reads zeros past the edges, and nothing is stored there.
@vy.kernel(workgroup=GROUP, checks="quiet")
def product(a: In[f32], b: In[f32], out: Out[f32]) -> None:
    # The spare columns keep the stores of a subgroup in different banks.
    slab_a, slab_b = vy.shared(f32, (DEPTH, SIDE + 4)), vy.shared(f32, (DEPTH, SIDE))
    from_a, from_b, sums = vy.local(f32, SHARE), vy.local(f32, SHARE), vy.local(f32, (OWN, OWN))
    me, top, left = vy.local_id(), i32(vy.global_id(0) * SIDE), i32(vy.global_id(1) * SIDE)
    row, column = me // 64 * 4 + me % 32 // 8, me // 32 % 2 * 8 + me % 8
    fetch(a, b, top, left, 0, from_a, from_b)
    for depth in range(0, a.shape[1], DEPTH):
        for k in range(SHARE):
            n = k * GROUP + me
            slab_a[n % DEPTH, n // DEPTH], slab_b[n // SIDE, n % SIDE] = from_a[k], from_b[k]
        vy.barrier()
        # The next slab is on its way while this one is used.
        fetch(a, b, top, left, i32(depth + DEPTH), from_a, from_b)
        for k in range(DEPTH):
            for i in range(OWN):
                for j in range(OWN):
                    x, y = slab_a[k, own(row, i)], slab_b[k, own(column, j)]
                    sums[i, j] = vy.fma(x, y, sums[i, j])
        vy.barrier()
    for i in range(OWN):
        for j in range(OWN):
            out[top + own(row, i), left + own(column, j)] = sums[i, j]


def matmul(a: Any, b: Any, out: Any) -> None:
    """Set `out` to `a @ b`."""
    (rows, inner), columns = a.shape, b.shape[1]
    if b.shape[0] != inner or out.shape != (rows, columns):
        raise ValueError(f"cannot put {a.shape} @ {b.shape} into {out.shape}")
    product[-(-rows // SIDE), -(-columns // SIDE), GROUP](a, b, out)


def main() -> None:
    parser = argparse.ArgumentParser(description="Multiply two random square matrices.")
    parser.add_argument("size", type=int, nargs="?", default=1024)
    size, device = parser.parse_args().size, vy.device(os.environ.get("VYRE_DEVICE") or None)
    a, b = np.random.default_rng(0).standard_normal((2, size, size), np.float32)
    args = device.array(a), device.array(b), device.empty((size, size))
    for _ in range(2):  # The first call compiles.
        began = time.perf_counter()
        matmul(*args)
        device.synchronize()
    seconds = time.perf_counter() - began
    error = np.abs(args[2].numpy() - a.astype(np.float64) @ b).max(initial=0)
    print(f"{device.name}: {2 * size**3 / seconds / 1e9:,.0f} GFLOP/s, largest error {error:.1e}")


if __name__ == "__main__":
    main()
