"""The last gang of a row may overlap the one before, but no invocation takes effect twice."""

import numpy as np
import pytest

import vyre as vy
from vyre import In, InOut, Out, i32


@vy.kernel
def copied(a: In[i32], b: Out[i32]):
    i, j = vy.global_id(0), vy.global_id(1)
    b[i, j + 1] = a[i, j] + 1


@vy.kernel
def updated(a: InOut[i32], b: Out[i32]):
    i, j = vy.global_id(0), vy.global_id(1)
    b[i, b.shape[1] - 1 - j] = a[i, j]
    for _ in range(i):
        a[i, j] = a[i, j] * 3 + 1


@vy.kernel
def moved(a: InOut[i32], b: Out[i32]):
    i, j = vy.global_id(0), vy.global_id(1)
    b[i, a[i, j]] = j  # A second run would be out of range.
    a[i, j] = -1


@vy.kernel
def sometimes(a: InOut[i32], b: InOut[i32]):
    i, j = vy.global_id(0), vy.global_id(1)
    a[i, j] = a[i, j] + 1
    if a[i, j] % 2:
        b[i, j] = b[i, j] + 1


@pytest.mark.parametrize("kernel", [copied, updated, moved, sometimes])
def test_every_length_of_row_gives_what_the_reference_gives(kernel):
    for length in (1, 15, 17, 33, 47, 64, 100):
        results = []
        for name in ("cpu", "reference"):
            a = np.tile(np.arange(length + 1, dtype=i32), (3, 1))
            with vy.device(name):
                kernel[3, length](a, b := np.zeros_like(a))
            results.append((a, b))
        np.testing.assert_equal(*results)
