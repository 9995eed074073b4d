import numpy as np
import pytest
from kernel_text import kernel
from vyre.planner.facts import is_safe

import vyre as vy
from vyre.ir import I32
from vyre.runtime.variant import Variant

SIZES = [(grid, size, k) for grid in (1, 4, 5) for size in (0, 4, 5) for k in (-1, 0, 2, 5)]


def faults(main, grid, size, k):
    try:
        with vy.device("reference"):
            main[grid](np.ones(size, np.int32), k, np.empty(grid, np.int32))
    except vy.KernelFault:
        return True
    return False


@pytest.mark.parametrize(
    "body",
    [
        "v = a[i + k]",
        "v = a[len(a) - 1 - i]",
        "v = a[max(i - 1, 0)] + a[min(i + k, len(a) - 1)]",
        "v = a[i % len(a)]",
        "v = 12 // (i - k)",
        "v = a[u8(i - k)]",
        "v = a[(i + 1) * 0x40000000 >> 30]",
        "if i > 0 and i < len(a): v = a[i - 1] + a[i]",
        "if i < k or i >= len(a): v = a[0]",
        "if not (i <= k): v = a[i - k]",
        "if i != 0: v = a[i - 1]",
        "if i < 3:\n  if i > k: v = a[(1 << i - 4) // (i - 2)]",
        "for j in range(i, k): v += a[j]",
        "for j in range(i, k, -1): v += a[j]",
        "for j in range(9):\n  if j >= len(a): break\n  v += a[j + k]",
        "for j in range(9):\n  v += a[j]\n  if j >= k: break",
    ],
)
def test_a_launch_that_is_called_safe_never_faults(body):
    main = kernel(
        "a: In[i32], k: i32, out: Out[i32]", f"i = vy.global_id()\nv = 0\n{body}\nout[i] = v"
    )
    lowered, _ = main._definition.lower(1, [np.ones(1, np.int32), I32, np.ones(1, np.int32)])
    inlined = Variant(lowered, frozenset(), {}).inlined
    safe = [(g, n, k) for g, n, k in SIZES if is_safe(inlined, (g,), ((n,), k, (g,)))]
    assert [sizes for sizes in safe if faults(main, *sizes)] == []
    assert safe or "break" in body or "<<" in body
