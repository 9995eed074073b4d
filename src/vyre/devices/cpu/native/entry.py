"""A built-in function that recognises one kind of call, and launches it with no Python at all.

It accepts only what it can cheaply see to be right. Everything else, and so every error, goes to
the fallback.
"""

from __future__ import annotations

from vyre.devices.cpu.abi import GRID_WORDS
from vyre.devices.cpu.native.pool import run
from vyre.devices.cpu.native.primitives import as_int, c, load, load_int, stack, store
from vyre.devices.cpu.native.records import (
    Check,
    DLTensor,
    Flags,
    Kind,
    Parameter,
    Python,
    Shortcut,
)
from vyre.guards import Lookup
from vyre.ir.limits import MAX_ELEMENTS
from vyre.runtime.host import DLPACK_CPU

MAGNITUDE = (1 << 63) - 1
INFINITY = 0x7FF << 52
PY_EQ = 2


def enter(owner: int, args: int, count: int, keywords: int) -> int:
    """METH_FASTCALL | METH_KEYWORDS. `owner` is a tuple that starts with the shortcut's bytes."""
    shortcut = c.PyBytes_AsString(c.PyTuple_GetItem(owner, 0))
    words = stack(8 * load(shortcut + Shortcut.WORDS))
    if (
        keywords
        or count != 1 + load(shortcut + Shortcut.PARAMETERS)
        or not read_grid(shortcut, load(args), words)
        or not guards_hold(shortcut)
        or not read_arguments(shortcut, args + 8, words + 8 * GRID_WORDS)
    ):
        return c.PyObject_Vectorcall(load(shortcut + Shortcut.FALLBACK), args, count, keywords)
    if load(shortcut + Shortcut.TENSOR) and not note_writes(shortcut, args + 8):
        return 0
    store(load(shortcut + Shortcut.LAUNCHES), load(load(shortcut + Shortcut.LAUNCHES)) + 1)
    if run(load(shortcut + Shortcut.PROGRAM), words):
        return 0
    c.Py_IncRef(load(shortcut + Shortcut.NONE))
    return load(shortcut + Shortcut.NONE)


def read_grid(shortcut: int, grid: int, words: int) -> int:
    rank = load(shortcut + Shortcut.GRID_RANK)
    is_tuple = 0
    if load(grid + Python.TYPE) == load(shortcut + Shortcut.TUPLE):
        is_tuple = 1
        if c.PyTuple_Size(grid) != rank:
            return 0
    elif rank != 1:
        return 0
    store(words, 1)
    store(words + 8, 1)
    total = 1
    for axis in range(rank):
        size = grid
        if is_tuple:
            size = c.PyTuple_GetItem(grid, axis)
        word = words + 8 * (GRID_WORDS - rank + axis)
        if not read_integer(shortcut, size, 0, word) or load(word) < 1 or load(word) > MAX_ELEMENTS:
            return 0
        if load(word) > 1 and load(shortcut + Shortcut.SINGLE_AXES) >> axis & 1:
            return 0
        total *= load(word)
        if total > MAX_ELEMENTS:
            return 0
    workgroup = load(shortcut + Shortcut.WORKGROUP)
    if workgroup and load(words + 16) % workgroup:
        return 0
    return 1


def guards_hold(shortcut: int) -> int:
    for k in range(load(shortcut + Shortcut.GUARDS)):
        guard = shortcut + Shortcut.SIZE + k * Check.SIZE
        if look_up(guard) != load(guard + Check.VALUE):
            return 0
    return 1


def look_up(guard: int) -> int:
    """The address of the object that the guard finds now, only to compare."""
    lookup = load(guard + Check.LOOKUP)
    if lookup == Lookup.ITEM:
        return c.PyDict_GetItem(load(guard + Check.HOLDER), load(guard + Check.KEY))
    if lookup != Lookup.CONTEXT:
        return attribute(load(guard + Check.HOLDER), load(guard + Check.KEY))
    found = stack(8)
    store(found, 0)
    c.PyContextVar_Get(load(guard + Check.HOLDER), 0, found)
    return dropped(load(found))


def attribute(holder: int, name: int) -> int:
    return dropped(c.PyObject_GetAttr(holder, name))


def dropped(result: int) -> int:
    """The address of a new reference, only to compare, or 0 in place of an error."""
    if not result:
        c.PyErr_Clear()
    c.Py_DecRef(result)
    return result


def call_with(function: int, argument: int) -> int:
    args = stack(8)
    store(args, argument)
    return c.PyObject_Vectorcall(function, args, 1, 0)


def parameters_of(shortcut: int) -> int:
    return shortcut + Shortcut.SIZE + load(shortcut + Shortcut.GUARDS) * Check.SIZE


def read_arguments(shortcut: int, args: int, words: int) -> int:
    count = load(shortcut + Shortcut.PARAMETERS)
    parameters = parameters_of(shortcut)
    # For each array: its lowest address, the address after it, and where its words are.
    extents = stack(24 * count)
    for k in range(count):
        parameter = parameters + k * Parameter.SIZE
        value = load(args + 8 * k)
        kind = load(parameter + Parameter.KIND)
        if kind == Kind.ARRAY:
            if not read_array(shortcut, parameter, value, words, extents + 24 * k):
                return 0
            for other in range(k):
                if not compatible(parameters, extents, other, k):
                    return 0
            words += 8 + 16 * load(parameter + Parameter.RANK)
        elif kind == Kind.CONSTANT:
            if not same_constant(shortcut, value, load(parameter + Parameter.OBJECT)):
                return 0
        elif read_scalar(shortcut, parameter, value, words):
            words += 8
        else:
            return 0
    return 1


def same_constant(shortcut: int, value: int, expected: int) -> int:
    if value == expected:
        return 1
    integer = load(shortcut + Shortcut.INT)
    if load(value + Python.TYPE) != integer or load(expected + Python.TYPE) != integer:
        return 0
    return as_int(c.PyObject_RichCompareBool(value, expected, PY_EQ))


def is_one_of_three(type: int, types: int) -> int:
    if type == load(types) or type == load(types + 8) or type == load(types + 16):
        return 1
    return 0


def read_integer(shortcut: int, value: int, own_type: int, word: int) -> int:
    type = load(value + Python.TYPE)
    if type != own_type and not is_one_of_three(type, shortcut + Shortcut.INT):
        return 0
    overflow = stack(8)
    store(word, c.PyLong_AsLongLongAndOverflow(value, overflow))
    if load_int(overflow):
        return 0
    return 1


def read_scalar(shortcut: int, parameter: int, value: int, word: int) -> int:
    kind = load(parameter + Parameter.KIND)
    low = load(parameter + Parameter.LOW)
    high = load(parameter + Parameter.HIGH)
    if kind == Kind.INTEGER:
        if not read_integer(shortcut, value, load(parameter + Parameter.OBJECT), word):
            return 0
        if load(word) < low or load(word) > high:
            return 0
        return 1
    if kind == Kind.BOOL:
        store(word, 0)
        if value == load(parameter + Parameter.OBJECT):
            store(word, 1)
        elif value != low:
            return 0
        return 1
    type = load(value + Python.TYPE)
    if type != load(shortcut + Shortcut.INT) and not is_one_of_three(
        type, shortcut + Shortcut.FLOAT
    ):
        return 0
    real = c.PyNumber_Float(value)
    if not real:
        c.PyErr_Clear()
        return 0
    store(word, load(real + Python.FLOAT_VALUE))
    c.Py_DecRef(real)
    if load(word) & MAGNITUDE >= high and load(word) & MAGNITUDE < INFINITY:
        return 0
    return 1


def read_bytes(text: int, words: int, extent: int) -> int:
    size = c.PyBytes_Size(text)
    if size > MAX_ELEMENTS:
        return 0
    store(words, c.PyBytes_AsString(text))
    store(words + 8, size)
    store(words + 16, 1)
    return set_extent(extent, load(words), load(words) + size, words)


def read_array(shortcut: int, parameter: int, array: int, words: int, extent: int) -> int:
    if load(array + Python.TYPE) == load(parameter + Parameter.BYTES):
        return read_bytes(array, words, extent)
    if load(array + Python.TYPE) != load(shortcut + Shortcut.NDARRAY):
        return read_tensor(shortcut, parameter, array, words, extent)
    flags = load_int(array + Python.FLAGS)
    if (
        load(array + Python.DTYPE) != load(parameter + Parameter.OBJECT)
        or load_int(array + Python.NDIM) != load(parameter + Parameter.RANK)
        or not flags & Flags.ALIGNED
        or (load(parameter + Parameter.WRITTEN) and not flags & Flags.WRITEABLE)
    ):
        return 0
    store(words, load(array + Python.DATA) + load(parameter + Parameter.OFFSET))
    strides = load(array + Python.STRIDES)
    return read_layout(parameter, load(array + Python.SHAPE), strides, 1, words, extent)


def is_tensor(shortcut: int, value: int) -> int:
    type = load(value + Python.TYPE)
    if type == load(shortcut + Shortcut.TENSOR) or type == load(
        shortcut + Shortcut.MODEL_PARAMETER
    ):
        return 1
    return 0


def read_tensor(shortcut: int, parameter: int, tensor: int, words: int, extent: int) -> int:
    """It takes no tensor that `pytorch.view` refuses."""
    false = load(shortcut + Shortcut.FALSE)
    if (
        not is_tensor(shortcut, tensor)
        or attribute(tensor, load(shortcut + Shortcut.REQUIRES_GRAD_NAME)) != false
        or dropped(call_with(load(shortcut + Shortcut.IS_NEG), tensor)) != false
        or attribute(load(shortcut + Shortcut.FORWARD_MODE), load(shortcut + Shortcut.LEVEL_NAME))
        != load(shortcut + Shortcut.NO_LEVEL)
    ):
        return 0
    described = stack(DLTensor.SIZE)
    if as_int(c.call(load(shortcut + Shortcut.DESCRIBE), tensor, described)):
        c.PyErr_Clear()
        return 0
    item_size = load(parameter + Parameter.ITEM_SIZE)
    whole_size = load(parameter + Parameter.WHOLE_SIZE)
    if whole_size != item_size:
        if dropped(call_with(load(shortcut + Shortcut.IS_CONJ), tensor)) != false:
            return 0
    offset = load(described + DLTensor.BYTE_OFFSET) + load(parameter + Parameter.OFFSET)
    store(words, load(described + DLTensor.DATA) + offset)
    strides = load(described + DLTensor.STRIDES)
    if (
        load_int(described + DLTensor.DEVICE_TYPE) != DLPACK_CPU
        or load_int(described + DLTensor.DTYPE) != load(parameter + Parameter.DLPACK_TYPE)
        or load_int(described + DLTensor.NDIM) != load(parameter + Parameter.RANK)
        or not load(described + DLTensor.DATA)
        or not strides
        or load(words) & (item_size - 1)
    ):
        return 0
    return read_layout(
        parameter, load(described + DLTensor.SHAPE), strides, whole_size, words, extent
    )


def note_writes(shortcut: int, args: int) -> int:
    """Tell PyTorch of each tensor that is about to be written. 0 if that raised an exception."""
    for k in range(load(shortcut + Shortcut.PARAMETERS)):
        tensor = load(args + 8 * k)
        parameter = parameters_of(shortcut) + k * Parameter.SIZE
        is_written = load(parameter + Parameter.WRITTEN)
        if is_written and not load(parameter + Parameter.OFFSET) and is_tensor(shortcut, tensor):
            tensors = c.PyTuple_New(1)
            if not tensors:
                return 0
            c.Py_IncRef(tensor)
            c.PyTuple_SetItem(tensors, 0, tensor)
            result = call_with(load(shortcut + Shortcut.INCREMENT_VERSIONS), tensors)
            c.Py_DecRef(tensors)
            if not result:
                return 0
            c.Py_DecRef(result)
    return 1


def read_layout(
    parameter: int, shape: int, strides: int, unit: int, words: int, extent: int
) -> int:
    """The first of the words has the address. The strides count units of so many bytes."""
    rank = load(parameter + Parameter.RANK)
    item_size = load(parameter + Parameter.ITEM_SIZE)
    low = load(words)
    high = low + item_size
    elements = 1
    nested = 1  # Whether each axis steps over all the later ones, so that no two elements overlap.
    for k in range(rank):
        axis = rank - 1 - k
        size = load(shape + 8 * axis)
        stride = load(strides + 8 * axis) * unit
        store(words + 8 + 8 * axis, size)
        store(words + 8 + 8 * (rank + axis), stride)
        elements *= size
        if size > MAX_ELEMENTS or elements > MAX_ELEMENTS:
            return 0
        if size > 1:
            if max(stride, -stride) < high - low:
                nested = 0
            low += min(stride, 0) * (size - 1)
            high += max(stride, 0) * (size - 1)
    if load(parameter + Parameter.WRITTEN) and not nested:
        if not is_transposed(words, rank, item_size):
            return 0
    if load(words + 16 * rank) == item_size:
        # Code for any stride is right for a contiguous array too, but slower than it need be.
        if not load(parameter + Parameter.CONTIGUOUS):
            return 0
    elif load(parameter + Parameter.CONTIGUOUS) and elements and load(words + 8 * rank) > 1:
        return 0
    return set_extent(extent, low, high, words)


def is_transposed(words: int, rank: int, step: int) -> int:
    """Whether the elements follow each other in Fortran's order."""
    for axis in range(rank):
        size = load(words + 8 + 8 * axis)
        if size > 1 and load(words + 8 + 8 * (rank + axis)) != step:
            return 0
        step *= size
    return 1


def set_extent(extent: int, low: int, high: int, words: int) -> int:
    store(extent, low)
    store(extent + 8, high)
    store(extent + 16, words)
    return 1


def compatible(parameters: int, extents: int, first: int, second: int) -> int:
    """Whether two arguments are the same view, or are apart, as the program expects."""
    a = parameters + first * Parameter.SIZE
    b = parameters + second * Parameter.SIZE
    if load(a + Parameter.KIND) != Kind.ARRAY:
        return 1
    x = extents + 24 * first
    y = extents + 24 * second
    if load(a + Parameter.SAME_AS) == load(b + Parameter.SAME_AS):
        for k in range(1 + 2 * load(a + Parameter.RANK)):
            if load(load(x + 16) + 8 * k) != load(load(y + 16) + 8 * k):
                return 0
    elif load(a + Parameter.WRITTEN) or load(b + Parameter.WRITTEN):
        if load(x) < load(y + 8) and load(y) < load(x + 8):
            return interleave(a, load(x + 16), b, load(y + 16))
    return 1


def interleave(a: int, a_words: int, b: int, b_words: int) -> int:
    """Whether each keeps to its own part of some stride, as the fields of a structured array do."""
    rank = load(a + Parameter.RANK)
    parts = stack(32)
    for axis in range(rank):
        stride = load(a_words + 8 + 8 * (rank + axis))
        period = max(stride, -stride)
        if period:
            find_part(a, a_words, period, parts)
            find_part(b, b_words, period, parts + 16)
            gap = ((load(parts + 16) - load(parts)) % period + period) % period
            if load(parts + 8) <= gap and gap + load(parts + 24) <= period:
                return 1
    return 0


def find_part(parameter: int, words: int, period: int, part: int) -> int:
    """Where an array's bytes start and how many they span, if whole periods are left out."""
    rank = load(parameter + Parameter.RANK)
    store(part, load(words))
    store(part + 8, load(parameter + Parameter.ITEM_SIZE))
    for axis in range(rank):
        stride = load(words + 8 + 8 * (rank + axis))
        if stride % period:
            reach = stride * max(load(words + 8 + 8 * axis) - 1, 0)
            store(part, load(part) + min(reach, 0))
            store(part + 8, load(part + 8) + max(reach, -reach))
    return 1
