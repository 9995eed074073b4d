"""Recognise arguments that another library keeps on a device, and view them as resident arrays."""

from __future__ import annotations

from typing import Any

from vyre.errors import ArgumentError, Code, Error
from vyre.runtime import columns, interop, pytorch, registry
from vyre.runtime.arguments import unshareable
from vyre.runtime.array import Array, Memory
from vyre.runtime.device import Device

# Plain and pinned host memory.
_HOST_TYPES = 1, 3


def as_resident(name: str, value: Any) -> Array | None:
    """`value` as an Array, with no copy, or None if it is not on a device."""
    if isinstance(value, Array):
        return value
    if columns.is_column(value):  # Arrow refuses even to name the device of one with nulls.
        return None
    try:
        found = _locate(name, value)
    except Error:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError, KeyError) as error:
        raise unshareable(name, error) from None
    if found is None:
        return None
    device, foreign = found
    block, span = foreign.adopted(interop.sharing(device))
    return Array(device, Memory(block, foreign.writable), span)


def _locate(name: str, value: Any) -> tuple[Device, interop.Foreign] | None:
    if pytorch.is_tensor(value) and pytorch.is_on_cuda(value):
        view, index = pytorch.view(value), value.get_device()
        for device in registry.with_dlpack_type(interop.DLPACK_CUDA):
            if (shared := interop.sharing(device)).dlpack_device[1] == index:
                shared.follow(pytorch.current_stream(index))
                return device, interop.Foreign(view.span, True, view)
    if hasattr(value, "__dlpack_device__"):
        type, index = map(int, value.__dlpack_device__())
        if type in _HOST_TYPES:
            return None
        for device in registry.with_dlpack_type(type):
            if (shared := interop.sharing(device)).dlpack_device == (type, index):
                return device, interop.from_dlpack(value, shared)
    # Managed memory has a DLPack type of its own, and is found this way.
    if described := getattr(value, "__cuda_array_interface__", None):
        for device in registry.with_dlpack_type(interop.DLPACK_CUDA):
            shared, address = interop.sharing(device), described["data"][0]
            if not address or shared.owns(address):
                return device, interop.from_cuda_interface(value, described, shared)
    elif not hasattr(value, "__dlpack_device__"):
        return None
    message = f"{name} is on a device that vyre cannot use"
    raise ArgumentError(Code.WRONG_DEVICE, message, "copy it to the host first.")
