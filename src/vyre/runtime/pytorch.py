"""What DLPack does not carry between vyre and PyTorch. Nothing here imports it.

A tensor is read from its own attributes. Through DLPack, PyTorch would refuse one that is not on
its current GPU, drop a negation that it has yet to apply, and never learn of a write.
"""

from __future__ import annotations

import sys
import traceback
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from vyre.runtime.steps import Span


def is_loaded() -> bool:
    return sys.modules.get("torch") is not None


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_importing() -> bool:
    """Whether PyTorch is the consumer that is asking for a capsule."""
    frames = traceback.walk_stack(sys._getframe())
    return any(frame.f_globals.get("__name__") == "torch.utils.dlpack" for frame, _ in frames)


def is_on_cuda(tensor: Any) -> bool:
    """A build for AMD's GPUs calls them "cuda" too."""
    return bool(tensor.is_cuda) and not sys.modules["torch"].version.hip


def current_stream(index: int) -> int:
    """As the CUDA array interface numbers it, where 1 is the default stream."""
    return int(sys.modules["torch"].cuda.current_stream(index).cuda_stream) or 1


@cache
def _dtype(theirs: Any) -> np.dtype[Any]:
    name = str(theirs).removeprefix("torch.")
    if name not in np.sctypeDict or np.dtype(name).kind not in "biufc":
        raise BufferError(f"NumPy has no {name}")
    return np.dtype(name)


@dataclass(slots=True)
class View:
    """`span` has no buffer, and its offset is an address."""

    span: Span
    tensor: Any

    @property
    def __array_interface__(self) -> dict[str, Any]:
        _, address, dtype, shape, strides = self.span
        data = address or dtype.itemsize, False  # An empty tensor has none, and NumPy insists.
        return {
            "version": 3,
            "data": data,
            "typestr": dtype.str,
            "shape": shape,
            "strides": strides,
        }


def view(tensor: Any) -> View:
    if tensor.requires_grad:
        raise BufferError("it has gradients; pass its .detach()")
    if tensor.is_neg() or tensor.is_conj():
        raise BufferError("its values are still to be negated or conjugated; pass its .clone()")
    dtype, address, shape = _dtype(tensor.dtype), tensor.data_ptr(), tuple(tensor.shape)
    if not address and all(shape):
        raise BufferError("it has no memory of its own")
    strides = tuple([stride * dtype.itemsize for stride in tensor.stride()])
    # The alias keeps this storage whatever becomes of the tensor, and shares its count of writes.
    return View(Span(None, address, dtype, shape, strides), tensor.detach())


def note_write(owner: object) -> None:
    """If `owner` holds a tensor's memory, a gradient from its old values is now PyTorch's error."""
    while isinstance(owner, np.ndarray):
        owner = owner.base
    tensor = owner.tensor if type(owner) is View else owner
    if tensor is not None and is_tensor(tensor):
        sys.modules["torch"].autograd.graph.increment_version(tensor)
