"""Recognise arguments that another library keeps on a device, and view them as resident arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.runtime import interop, registry
from vyre.runtime.arguments import HostArray, host_view
from vyre.runtime.device import Array


def as_resident(name: str, value: Any) -> Array | None:
    """`value` as an Array, with no copy, or None if it is not on a device."""
    if isinstance(value, Array):
        return value
    if isinstance(value, np.ndarray):
        return None
    found = interop.adopt(name, value, registry.with_dlpack_type, "a device that vyre cannot use")
    return None if found is None else Array(*found)


def as_array(name: str, value: Any) -> Array | HostArray:
    """A view of `value`, wherever it is."""
    resident = as_resident(name, value)
    return host_view(name, value) if resident is None else resident
