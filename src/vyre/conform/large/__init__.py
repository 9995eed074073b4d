"""The code that only large inputs reach. The reference is too slow for them, so NumPy judges."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from vyre.conform.checks import Check
from vyre.conform.large import elementwise, graphs, matrices, ops, texts
from vyre.runtime.device import Device

# Past 256**3, which a scan needs to reach all of its levels, and no multiple of a tile.
_FULL, _EMULATED = 2**24 + 2**17 + 13, 2**16 + 2**12 + 13


def _sized(check: Callable[[Device, int], None], size: int | None, device: Device) -> None:
    check(device, size or (_EMULATED if device.capabilities.is_emulated else _FULL))


def checks(size: int | None) -> Iterator[Check]:
    """No input has many more elements than `size`."""
    for module in graphs, texts, ops, matrices, elementwise:
        yield from (Check(name, partial(_sized, check, size)) for name, check in module.checks())
