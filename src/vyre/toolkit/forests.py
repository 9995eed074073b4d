"""Disjoint sets that many lanes may unite at once: a forest in which parents are smaller."""

from __future__ import annotations

from typing import Any

from vyre.frontend.intrinsics import atomic_min
from vyre.frontend.source import func
from vyre.library import Int32


@func
def join(forest: Any, a: Int32, b: Int32) -> None:
    """Hang the larger under the smaller. If it already hung elsewhere, join those two instead."""
    while a != b:
        high, low = max(a, b), min(a, b)
        old = atomic_min(forest, high, low)
        a, b = low if old == high else old, low
