"""Shannon entropy, as gitleaks computes it: a character's frequency is its count per byte."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, f64, i32, u32


@vy.kernel
def _entropy(
    codes: In[u32], bounds: In[i32], sizes: In[i32], slots: InOut[u32], bits: Out[f64]
) -> None:
    """Each text counts its characters in a hash table of its own, which is at most half full."""
    text = vy.global_id()
    first, count = 2 * int(bounds[text]), 2 * int(bounds[text + 1] - bounds[text])
    for k in range(bounds[text], bounds[text + 1]):
        slot = first + int(vy.mulhi(codes[k] * u32(0x9E3779B1), u32(count)))
        while slots[slot, 1] != 0 and slots[slot, 0] != codes[k]:
            slot = slot + 1 if slot + 1 < first + count else first
        slots[slot, 0], slots[slot, 1] = codes[k], slots[slot, 1] + 1
    total = f64(0)
    for slot in range(first, first + count):
        if slots[slot, 1] != 0:
            frequency = f64(slots[slot, 1]) * (1 / f64(sizes[text]))
            total -= frequency * math.log2(frequency)
    bits[text] = total


def entropies(texts: Sequence[bytes]) -> list[float]:
    """In bits for each byte."""
    strings = [text.decode(errors="replace") for text in texts]
    codes = np.frombuffer("".join(strings).encode("utf-32-le"), u32)
    bounds = np.cumsum([0, *map(len, strings)], dtype=i32)
    sizes, bits = np.array([*map(len, texts)], i32), np.zeros(len(texts))
    if len(codes):
        _entropy[len(texts)](codes, bounds, sizes, np.zeros((2 * len(codes), 2), u32), bits)
    return bits.tolist()
