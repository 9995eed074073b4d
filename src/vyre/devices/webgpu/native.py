"""The standard C interface, webgpu.h, of the library that wgpu has loaded.

wgpu's classes cost as much again as the calls that they wrap. So they make the objects that last,
and what happens at every launch or wait uses the C functions, with those objects' handles.
"""

from __future__ import annotations

from typing import Any

from wgpu.backends.wgpu_native import _api

ffi: Any = _api.ffi
NULL: Any = ffi.NULL
# A mistake in a `direct` call makes its encoder invalid. A `checked` call raises.
direct: Any = _api.lib
checked: Any = _api.libf


def handle(wrapper: Any) -> Any:
    """It is valid for as long as the wrapper lives."""
    return wrapper._internal
