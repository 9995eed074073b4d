"""Source text of kernels of any size, in which every operation feeds the result."""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import NamedTuple


class Shape(NamedTuple):
    step: Callable[[Random], str]  # Statements that update `a` and `b`.
    operations: int  # About how many IR operations a step is.


def _arithmetic(rng: Random) -> str:
    return f"""
    a = a * {rng.getrandbits(32) | 1} + b
    b = b ^ (a >> {rng.randrange(1, 32)})"""


def _branches(rng: Random) -> str:
    return f"""
    if a & {1 << rng.randrange(32)} != 0:
        b = b + x[(a >> {rng.randrange(1, 24)}) & 255]
    else:
        b = b ^ {rng.getrandbits(32)}
    a = a * {rng.getrandbits(32) | 1} + b"""


SHAPES = {"arithmetic": Shape(_arithmetic, 4), "branches and loads": Shape(_branches, 10)}


def source(shape: Shape, operations: int, seed: int) -> str:
    """A kernel of about that many operations. It takes two u32 arrays of 256 elements."""
    rng = Random(f"{operations} {seed}")
    steps = "".join(shape.step(rng) for _ in range(operations // shape.operations))
    return f"""
@vy.kernel
def generated(x: In[u32], out: Out[u32]):
    i = vy.global_id()
    a, b = x[i], u32(i){steps}
    out[i] = a ^ b
"""
