"""Follow all the instructions of a routine in one call."""

from __future__ import annotations

from vyre.devices.cpu.abi import GRID_WORDS
from vyre.devices.cpu.native.pool import (
    LARGEST_CHUNK,
    launch,
    look_for_signals,
    release_gil,
    retake_gil,
)
from vyre.devices.cpu.native.primitives import (
    c,
    fetch_add,
    load,
    load_int,
    stack,
    store,
    widen_float,
)
from vyre.devices.cpu.native.records import Caller, Do, Frame, Input, Order, Python
from vyre.ir.limits import MAX_ELEMENTS

WORK_OF_A_JUMP = LARGEST_CHUNK // 256


def run_routine(frame: int, inputs: int, results: int) -> int:
    """Called with the GIL, and a tuple and a list, or zeros if Python has read the inputs.

    Returns 0 if nothing has run, because the inputs are not plainly right.
    """
    if inputs and not read_inputs(frame, inputs):
        return 0
    store(frame + Frame.RESULTS, results)
    caller = stack(Caller.SIZE)
    c.memset(caller, 0, Caller.SIZE)
    perform(frame, caller)
    retake_gil(caller)
    return 1


def perform(frame: int, caller: int) -> None:
    words = stack(8 * load(frame + Frame.WORDS))
    order = load(frame + Frame.FIRST)
    while order < load(frame + Frame.END) and not load(caller + Caller.RAISED):
        kind = load(order + Order.KIND)
        a = frame + load(order + Order.A)
        step = load(order + Order.BYTES)
        if kind < Do.JUMP:
            left = load(frame + load(order + Order.B))
            store(a, calculate(kind, left, load(frame + load(order + Order.C))))
        elif kind == Do.JUMP:
            if not load(a):
                step = load(order + Order.B)
                pause(frame, caller)
        elif kind == Do.START:
            start(order, frame, words, caller)
        elif kind == Do.RESERVE:
            count = elements(order + Order.SIZE, (step - Order.SIZE) // 8, frame)
            if count < 0 or count * load(order + Order.B) >= load(a + 8):
                attend(order, frame, caller)
        elif kind == Do.RESULT:
            make_result(order, frame, caller)
        elif kind == Do.REQUIRE:
            if not load(a):
                attend(order, frame, caller)
        elif kind == Do.READ:
            store(a, 0)
            c.memcpy(a, load(frame + load(order + Order.B)), load(order + Order.C))
        else:
            exchange(a, frame + load(order + Order.B))
            exchange(a + 8, frame + load(order + Order.B) + 8)
        order += step


def read_inputs(frame: int, inputs: int) -> int:
    if c.PyTuple_Size(inputs) != load(frame + Frame.INPUT_COUNT):
        return 0
    register = frame + Frame.SIZE + 16
    for k in range(load(frame + Frame.INPUT_COUNT)):
        wanted = load(frame + Frame.INPUTS) + k * Input.SIZE
        value = c.PyTuple_GetItem(inputs, k)
        rank = load(wanted + Input.RANK)
        data = value + Python.SCALAR_VALUE
        if load(value + Python.TYPE) != load(wanted + Input.SCALAR):
            if (
                load(value + Python.TYPE) != load(frame + Frame.NDARRAY)
                or load(value + Python.DTYPE) != load(wanted + Input.DTYPE)
                or load_int(value + Python.NDIM) != rank
                or (load_int(value + Python.FLAGS) & load(wanted + Input.FLAGS))
                != load(wanted + Input.FLAGS)
            ):
                return 0
            data = load(value + Python.DATA)
        store(register, data)
        if load(wanted + Input.SCALAR):
            read_number(wanted, data, register)
        elif rank:
            c.memcpy(register + 8, load(value + Python.SHAPE), 8 * rank)
            c.memcpy(register + 8 + 8 * rank, load(value + Python.STRIDES), 8 * rank)
        register += 8 + 16 * rank
    return 1


def read_number(wanted: int, data: int, register: int) -> None:
    store(register, 0)
    c.memcpy(register, data, load(wanted + Input.BYTES))
    spare = 64 - 8 * load(wanted + Input.BYTES)
    if load(wanted + Input.IS_SIGNED):
        store(register, load(register) << spare >> spare)
    if load(wanted + Input.IS_F32):
        store(register, widen_float(load(register)))


def calculate(kind: int, a: int, b: int) -> int:
    if kind == Do.ADD:
        return a + b
    if kind == Do.MUL:
        return a * b
    if kind == Do.MIN:
        return min(a, b)
    if kind == Do.MAX:
        return max(a, b)
    if kind == Do.FLOORDIV:
        return floor_quotient(a, b)
    if kind == Do.SUB:
        return a - b
    if kind == Do.MOD and b:
        return a - floor_quotient(a, b) * b
    if kind == Do.AND:
        return a & b
    if kind == Do.OR:
        return a | b
    if kind == Do.XOR:
        return (a | b) - (a & b)
    if kind == Do.SHL and b >= 0 and b < 64:
        return a << b
    if (kind == Do.LT and a < b) or (kind == Do.LE and a <= b):
        return 1
    if (kind == Do.EQ and a == b) or (kind == Do.NE and a != b):
        return 1
    return 0


def floor_quotient(a: int, b: int) -> int:
    """Here `//` is C's, which rounds toward zero and can trap."""
    if b == 0 or b == -1:
        return a * b
    if (a % b < 0 and b > 0) or (a % b > 0 and b < 0):
        return a // b - 1
    return a // b


def exchange(a: int, b: int) -> None:
    first = load(a)
    store(a, load(b))
    store(b, first)


def elements(registers: int, rank: int, frame: int) -> int:
    """The product of some registers, or -1 if that is no count of elements."""
    count = 1
    for k in range(rank):
        length = load(frame + load(registers + 8 * k))
        if length < 0 or length > MAX_ELEMENTS:
            return -1
        count = min(count * length, MAX_ELEMENTS + 1)
    if count > MAX_ELEMENTS:
        return -1
    return count


def start(order: int, frame: int, words: int, caller: int) -> None:
    count = elements(order + Order.SIZE, GRID_WORDS, frame)
    if count < 0:
        attend(order, frame, caller)
    elif count:
        for k in range((load(order + Order.BYTES) - Order.SIZE) // 8):
            store(words + 8 * k, load(frame + load(order + Order.SIZE + 8 * k)))
        fetch_add(load(frame + Frame.LAUNCHES), 1)
        launch(load(order + Order.B), words, caller)


def make_result(order: int, frame: int, caller: int) -> None:
    lengths = order + Order.SIZE + 8
    rank = (load(order + Order.BYTES) - Order.SIZE) // 8 - 1
    if not load(frame + Frame.RESULTS) or elements(lengths, rank, frame) < 0:
        attend(order, frame, caller)
        return
    retake_gil(caller)
    shape = c.PyTuple_New(rank)
    array = 0
    if shape:
        for k in range(rank):
            c.PyTuple_SetItem(shape, k, c.PyLong_FromVoidPtr(load(frame + load(lengths + 8 * k))))
        args = stack(16)
        store(args, shape)
        store(args + 8, load(order + Order.B))
        if not c.PyErr_Occurred():
            array = c.PyObject_Vectorcall(load(frame + Frame.EMPTY), args, 2, 0)
        c.Py_DecRef(shape)
    if array:
        store(frame + load(order + Order.A), load(array + Python.DATA))
        c.PyList_SetItem(load(frame + Frame.RESULTS), load(order + Order.SIZE), array)
    else:
        store(caller + Caller.RAISED, 1)


def attend(order: int, frame: int, caller: int) -> None:
    if load(frame + Frame.PROVIDE):
        c.call(load(frame + Frame.PROVIDE), order, frame, caller)
        return
    retake_gil(caller)
    number = c.PyLong_FromVoidPtr(load(order + Order.C))
    result = 0
    if number:
        result = c.PyObject_CallOneArg(load(frame + Frame.ATTEND), number)
    c.Py_DecRef(number)
    c.Py_DecRef(result)
    if not result:
        store(caller + Caller.RAISED, 1)


def pause(frame: int, caller: int) -> None:
    """Many short launches are a long wait too, though none of them polls."""
    store(caller + Caller.WORK, load(caller + Caller.WORK) + WORK_OF_A_JUMP)
    if load(caller + Caller.WORK) >= LARGEST_CHUNK:
        store(caller + Caller.WORK, 0)
        release_gil(caller)
        look_for_signals(caller, load(frame + Frame.HEED))
