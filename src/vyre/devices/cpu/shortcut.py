"""Describe a kind of call to the native entry."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from vyre.devices.cpu.abi import GRID_WORDS
from vyre.devices.cpu.native.loader import pack, runtime
from vyre.devices.cpu.native.records import Check, Kind, Parameter, Shortcut
from vyre.guards import ABSENT, Guard
from vyre.ir.types import BOOL, F32, I64, U8, ArrayType
from vyre.runtime import pytorch
from vyre.runtime.interop import dlpack_type
from vyre.runtime.variant import Variant

_TYPES = {
    **{"NONE": None, "TUPLE": tuple, "NDARRAY": np.ndarray},
    **{"INT": int, "INT32": np.int32, "INT64": np.int64},
    **{"FLOAT": float, "FLOAT32": np.float32, "FLOAT64": np.float64},
}
# The bits of the least double that rounds to an infinite f32, and of infinity itself.
_F32_OVERFLOW, _INFINITY = struct.unpack("2q", struct.pack("2d", 2.0**128 - 2.0**103, np.inf))


def _parameter(variant: Variant, position: int) -> dict[str, int]:
    type = variant.inlined.params[position].type
    if isinstance(type, ArrayType):
        first = variant.aliases.get(position, position)
        is_written = variant.inlined.params[first].array.space != "in"
        is_text = (type.element, type.rank) == (U8, 1) and position in variant.contiguous
        dtype, offset = variant._planes.get(position, (type.element.dtype, 0))
        return {
            "KIND": Kind.ARRAY,
            "OBJECT": id(dtype),
            "DLPACK_TYPE": dlpack_type(dtype),
            "WHOLE_SIZE": dtype.itemsize,
            "OFFSET": offset,
            "RANK": type.rank,
            "ITEM_SIZE": type.element.size,
            "CONTIGUOUS": position in variant.contiguous,
            "WRITTEN": is_written,
            "BYTES": id(bytes) if is_text and not is_written else 0,
            "SAME_AS": first,
        }
    if type is BOOL:
        return {"KIND": Kind.BOOL, "OBJECT": id(True), "LOW": id(False)}
    if type.is_float:
        return {"KIND": Kind.FLOAT, "HIGH": _F32_OVERFLOW if type is F32 else _INFINITY}
    high = min(type.max, I64.max)
    return {"KIND": Kind.INTEGER, "OBJECT": id(type.dtype.type), "LOW": type.min, "HIGH": high}


def _pytorch_objects(exchange: pytorch.Exchange) -> dict[str, object]:
    return {
        **dict(zip(("TENSOR", "MODEL_PARAMETER"), exchange.types, strict=True)),
        **{"IS_NEG": exchange.is_neg, "IS_CONJ": exchange.is_conj},
        "INCREMENT_VERSIONS": exchange.increment_versions,
        **{"FORWARD_MODE": exchange.forward_mode, "LEVEL_NAME": sys.intern("_current_level")},
        **{"NO_LEVEL": -1, "REQUIRES_GRAD_NAME": sys.intern("requires_grad"), "FALSE": False},
    }


def native_entry(
    variant: Variant,
    program: Any,
    constants: Mapping[int, Any],
    guards: Sequence[Guard],
    launches: ctypes.c_int64,
    fallback: Callable[..., None],
) -> Callable[..., None]:
    """`program` has an `address`, which stays valid while the object lives."""
    kernel = variant.inlined
    parameters = [_parameter(variant, position) for position in range(len(kernel.params))]
    word_count = GRID_WORDS + sum(1 + 2 * parameter.get("RANK", 0) for parameter in parameters)
    for position, value in sorted(constants.items()):
        parameters.insert(position, {"KIND": Kind.CONSTANT, "OBJECT": id(value)})
    exchange = pytorch.exchange()
    objects = _TYPES | (_pytorch_objects(exchange) if exchange else {})
    header = {
        "PROGRAM": program.address,
        "FALLBACK": id(fallback),
        "LAUNCHES": ctypes.addressof(launches),
        "GRID_RANK": kernel.grid_rank,
        "SINGLE_AXES": sum(1 << axis for axis in variant.single_axes),
        "WORKGROUP": kernel.workgroup or 0,
        "WORDS": word_count,
        "GUARDS": len(guards),
        "PARAMETERS": len(parameters),
        "DESCRIBE": exchange.describe if exchange else 0,
        **{name: id(item) for name, item in objects.items()},
    }
    words = pack(Shortcut, header)
    for lookup, holder, key, value in guards:
        found = 0 if value is ABSENT else id(value)
        words += pack(
            Check, {"LOOKUP": lookup, "HOLDER": id(holder), "KEY": id(key), "VALUE": found}
        )
    for parameter in parameters:
        words += pack(Parameter, parameter)
    table = struct.pack(f"{len(words)}q", *words)
    kept = program, dict(constants), tuple(guards), launches, fallback, objects, variant._planes
    return runtime().entry((table, *kept))
