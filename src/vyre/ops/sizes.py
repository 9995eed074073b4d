"""Python's `min` and `max` for a program's sizes.

The library's Python runs natively, where those two would fix the outcome of their comparison.
"""

from __future__ import annotations

from typing import Any

from vyre.library import call


def smaller(a: Any, b: Any) -> Any:
    return call(min, a, b)


def larger(a: Any, b: Any) -> Any:
    return call(max, a, b)
