"""What the scanner needs of the runtime: views of users' texts, and arrays on a device."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import Array
from vyre.errors import ArgumentError, Code
from vyre.library import as_words, view_of


def as_text(name: str, data: Any) -> Any:
    """A row of bytes that shares the memory of `data`."""
    if isinstance(data, bytes | bytearray):
        return np.frombuffer(data, np.uint8)
    if isinstance(data, str):
        fix = f"pass {name}.encode(), or open the file in binary mode. Offsets count bytes."
        raise ArgumentError(Code.ARGUMENT_TYPE, f"{name} must be bytes, not str", fix)
    view = view_of(name, data)
    if isinstance(view, np.ndarray) and view.dtype in (np.int8, "S1"):
        view = view.view(np.uint8)
    if view.dtype != np.uint8 or view.ndim != 1:
        message = f"{name} must be one row of u8, not {view.dtype} of shape {view.shape}"
        fix = "to scan an array's memory, pass array.reshape(-1).view(np.uint8)."
        raise ArgumentError(Code.ARGUMENT_TYPE, message, fix)
    return view


def as_eights(text: Array) -> tuple[Array, Array]:
    """A GPU's text, and its words of eight bytes. One with gaps, or out of line, is copied."""
    if (eights := as_words(text, np.uint64)) is None:
        return as_eights(text.device.array(text))
    return text, eights


def place(device: Any, tables: Any) -> Any:
    """An array, or those in some tuples, where the device's launches can read them."""
    if isinstance(tables, tuple):
        return tuple.__new__(type(tables), [place(device, part) for part in tables])
    if not isinstance(tables, np.ndarray):
        return tables
    # A call sees at once that arrays which own their memory do not overlap.
    is_shared = device.capabilities.shares_host_memory
    return np.require(tables, requirements="O") if is_shared else device.array(tables)
