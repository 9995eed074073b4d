"""Run a routine as a job: its memory comes from the C library, so that it needs no GIL."""

from __future__ import annotations

from vyre.devices.cpu.native.pool import release_gil, retake_gil
from vyre.devices.cpu.native.primitives import c, load, stack, store
from vyre.devices.cpu.native.records import Caller, Do, Frame, Order, Python
from vyre.devices.cpu.native.ring_records import MAX_SLOTS, Result, Ring, Slot, Template
from vyre.devices.cpu.native.routine import elements, perform, read_inputs

FIRST_INPUT = Frame.SIZE + 16
ALIGNMENT = 64
# A smaller result is copied when it is collected. For a larger one, the GIL costs less than that.
LARGE_RESULT = 1 << 20


def check(template: int, inputs: int, frame: int) -> int:
    """Called with the GIL. Leaves the inputs in `frame`, and returns 1 if the routine takes them.

    It returns 0 if they are not plainly right, and -1 if an exception is set.
    """
    c.memcpy(frame, load(template + Template.FRAME), load(template + Template.FRAME_BYTES))
    if not read_inputs(frame, inputs):
        return 0
    caller = stack(Caller.SIZE)
    c.memset(caller, 0, Caller.SIZE)
    store(frame + Frame.PROVIDE, provide)
    store(frame + Frame.END, load(template + Template.CHECKS_END))
    perform(frame, caller)
    retake_gil(caller)  # Which many jumps let go of.
    return 1 - 2 * load(caller + Caller.RAISED)


def run_job(ring: int, slot: int, template: int, caller: int) -> None:
    frame = stack(load(template + Template.FRAME_BYTES))
    c.memcpy(frame, load(template + Template.FRAME), load(template + Template.FRAME_BYTES))
    c.memcpy(frame + FIRST_INPUT, load(slot + Slot.INPUTS), load(template + Template.INPUT_BYTES))
    store(frame + Frame.PROVIDE, provide)
    store(frame + Frame.RING, ring)
    store(frame + Frame.SLOT, slot)
    perform(frame, caller)
    free_blocks(frame + Frame.BLOCKS)


def provide(order: int, frame: int, caller: int) -> None:
    """In place of `attend`. Only an error needs Python."""
    kind = load(order + Order.KIND)
    if kind == Do.RESERVE and reserve(order, frame):
        return
    if kind == Do.RESULT and reserve_result(order, frame, caller):
        return
    if not load(caller + Caller.RAISED):
        retake_gil(caller)
        store(frame + Frame.ATTENDED, load(order + Order.C))
        address = c.PyLong_FromVoidPtr(frame)
        result = 0
        if address:
            result = c.PyObject_CallOneArg(load(frame + Frame.ATTEND), address)
        c.Py_DecRef(address)
        c.Py_DecRef(result)
        if not result:
            store(caller + Caller.RAISED, 1)
        if load(frame + Frame.SLOT):
            release_gil(caller)


def reserve(order: int, frame: int) -> int:
    """A temporary that is outgrown stays until the job ends, so its successor is twice as large."""
    register = frame + load(order + Order.A)
    count = elements(order + Order.SIZE, (load(order + Order.BYTES) - Order.SIZE) // 8, frame)
    if count < 0:
        return 0
    nbytes = max(count * load(order + Order.B) + 1, 2 * load(register + 8))
    store(register, new_block(frame + Frame.BLOCKS, nbytes))
    store(register + 8, nbytes)
    return load(register)


def reserve_result(order: int, frame: int, caller: int) -> int:
    ring = load(frame + Frame.RING)
    slot = load(frame + Frame.SLOT)
    template = template_of(load(slot + Slot.WORK))
    lengths = order + Order.SIZE + 8
    rank = rank_of(order)
    count = elements(lengths, rank, frame)
    result = room_in(ring, slot, Result.SIZE + 8 * rank)
    if count < 0 or not result:
        return 0
    for k in range(rank):
        store(result + Result.SIZE + 8 * k, load(frame + load(lengths + 8 * k)))
    store(result + Result.ORDER, order)
    store(result + Result.BYTES, count * load(load(order + Order.B) + Python.ITEM_SIZE))
    array = 0
    if load(result + Result.BYTES) < LARGE_RESULT:
        data = room_in(ring, slot, load(result + Result.BYTES))
    else:
        retake_gil(caller)
        array = new_array(template, result)
        release_gil(caller)
        if not array:
            store(caller + Caller.RAISED, 1)
            return 0
        data = load(array + Python.DATA)
    store(result + Result.ARRAY, array)
    store(result + Result.DATA, data)
    store(result + Result.NEXT, load(slot + Slot.RESULTS))
    store(slot + Slot.RESULTS, result)
    store(frame + load(order + Order.A), data)
    return data


def template_of(work: int) -> int:
    """A job's work is a tuple that starts with the template's bytes. Neither can change."""
    return load(work + Python.FIRST_ITEM) + Python.BYTES_DATA


def rank_of(order: int) -> int:
    return (load(order + Order.BYTES) - Order.SIZE) // 8 - 1


def new_array(template: int, result: int) -> int:
    order = load(result + Result.ORDER)
    dtype = load(order + Order.B)
    c.Py_IncRef(dtype)
    ndarray = load(load(template + Template.FRAME) + Frame.NDARRAY)
    make = load(template + Template.NEW_ARRAY)
    return c.call(make, ndarray, dtype, rank_of(order), result + Result.SIZE, 0, 0, 0, 0)


def results_of(slot: int) -> int:
    """Called with the GIL. A new list of arrays, or 0 if an exception is set."""
    template = template_of(load(slot + Slot.WORK))
    arrays = c.PyList_New(load(template + Template.RESULT_COUNT))
    result = load(slot + Slot.RESULTS)
    while result and arrays:
        position = load(load(result + Result.ORDER) + Order.SIZE)
        if not c.PyList_GetItem(arrays, position):  # The newest comes first.
            array = load(result + Result.ARRAY)
            c.Py_IncRef(array)
            if not array:
                array = new_array(template, result)
                if not array:
                    c.Py_DecRef(arrays)
                    return 0
                data = load(result + Result.DATA)
                c.memcpy(load(array + Python.DATA), data, load(result + Result.BYTES))
            c.PyList_SetItem(arrays, position, array)
        result = load(result + Result.NEXT)
    for k in range(load(template + Template.RESULT_COUNT)):
        if arrays and not c.PyList_GetItem(arrays, k):
            c.Py_IncRef(load(template + Template.NONE))
            c.PyList_SetItem(arrays, k, load(template + Template.NONE))
    return arrays


def free_results(slot: int) -> None:
    """Called with the GIL."""
    result = load(slot + Slot.RESULTS)
    while result:
        c.Py_DecRef(load(result + Result.ARRAY))
        result = load(result + Result.NEXT)
    store(slot + Slot.RESULTS, 0)
    free_blocks(slot + Slot.BLOCKS)


def payload_of(ring: int, slot: int) -> int:
    number = load(slot + Slot.STAMP) % MAX_SLOTS
    return load(ring + Ring.PAYLOADS) + number * load(ring + Ring.PAYLOAD_BYTES)


def room_in(ring: int, slot: int, nbytes: int) -> int:
    """Memory that lasts until the job is collected, or 0 if there is none."""
    start = (load(slot + Slot.FILLED) + 15) & -16
    if start + nbytes >= load(ring + Ring.PAYLOAD_BYTES):
        return new_block(slot + Slot.BLOCKS, nbytes)
    store(slot + Slot.FILLED, start + nbytes)
    return payload_of(ring, slot) + start


def new_block(blocks: int, nbytes: int) -> int:
    """Aligned memory that is added to a list, or 0 if there is none."""
    block = c.malloc(nbytes + 8 + ALIGNMENT)
    if not block:
        return 0
    store(block, load(blocks))
    store(blocks, block)
    return (block + 7 + ALIGNMENT) & -ALIGNMENT


def free_blocks(blocks: int) -> None:
    while load(blocks):
        block = load(blocks)
        store(blocks, load(block))
        c.free(block)
