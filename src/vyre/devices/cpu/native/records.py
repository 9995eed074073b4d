"""The structures of the native runtime."""

from __future__ import annotations

from enum import IntEnum, auto

from vyre.devices.cpu.abi import Record


class Pool(Record):
    """The threads of the process. They serve one launch at a time."""

    MUTEX = auto()
    CONDITION = auto()
    THREADS = auto()
    OWNED = auto()
    JOB = auto()
    EPOCH = auto()  # Counts the jobs that have been offered.
    ACTIVE = auto()  # Threads that may be looking at JOB.
    SLEEPERS = auto()
    SIZE = auto()


class Program(Record):
    """A compiled kernel."""

    POOL = auto()
    CODE = auto()
    THREADS = auto()
    GRAIN = auto()  # A chunk is a multiple of this many invocations...
    FINEST = auto()  # ...or of this many, if there would be too few chunks.
    COST = auto()  # Fuel for COST_UNIT invocations, with each loop run once.
    HAS_LOOPS = auto()
    SCRATCH = auto()
    REPORT = auto()  # A Python callable that takes the address of a record.
    HEED = auto()  # A Python callable that raises if the launch is to stop.
    SIZE = auto()


COST_UNIT = 256
NO_MEMORY = -1  # The site that is reported if there is no memory for scratch space.


class Caller(Record):
    """The Python thread that makes one call, of a launch or of a whole script."""

    THREAD_STATE = auto()  # While it does not hold the GIL.
    SIGNALS_SEEN = auto()  # When.
    RAISED = auto()  # A Python exception is set.
    WORK = auto()  # Invocations since a script last looked for signals.
    ENDLESS = auto()  # The loop that reached its limit.
    SIZE = auto()


class Item(Record):
    """A launch of a script, followed by its words, or else a loop, followed by its body."""

    BYTES = auto()  # With what follows.
    PROGRAM = auto()
    FLAG_SLOT = auto()
    FLAG_BYTES = auto()
    FLAG_MASK = auto()
    MAX_STEPS = auto()
    HEED = auto()
    SIZE = auto()


class Frame(Record):
    """One run of a routine. Its registers follow, and each slot's is followed by its capacity."""

    FIRST = auto()  # The instructions, and their end.
    END = auto()
    WORDS = auto()  # The most that a launch takes.
    ATTEND = auto()  # A Python callable that takes the number of an instruction, and performs it.
    HEED = auto()
    LAUNCHES = auto()  # The address of a counter.
    INPUTS = auto()  # A record for each, and how many.
    INPUT_COUNT = auto()
    NDARRAY = auto()
    EMPTY = auto()  # np.empty.
    RESULTS = auto()  # The list in which to put new NumPy arrays, or 0 to leave results to Python.
    SIZE = auto()


class Input(Record):
    """What a routine's input must be, if native code is to read it."""

    DTYPE = auto()
    RANK = auto()
    FLAGS = auto()
    # For a number: NumPy's type for one, its bytes, and how to widen it to a word.
    SCALAR = auto()
    BYTES = auto()
    IS_SIGNED = auto()
    IS_F32 = auto()
    SIZE = auto()


class Order(Record):
    """An instruction. Registers are given by their offsets in the frame, and more may follow."""

    KIND = auto()
    BYTES = auto()  # With what follows.
    A = auto()
    B = auto()
    C = auto()
    SIZE = auto()


class Do(IntEnum):
    """The kinds of instruction. For those before JUMP, A becomes the result for B and C."""

    ADD = auto()
    MUL = auto()
    MIN = auto()
    MAX = auto()
    LT = auto()
    LE = auto()
    EQ = auto()
    FLOORDIV = auto()
    SUB = auto()
    MOD = auto()
    NE = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    SHL = auto()
    JUMP = auto()  # If A is zero, go B bytes from here.
    START = auto()  # The program at B, on the words that follow.
    RESERVE = auto()  # Slot A needs B bytes for each element of the shape that follows.
    RESULT = auto()  # Slot A needs a new array of the dtype B. Its position and shape follow.
    REQUIRE = auto()  # That A is not zero.
    READ = auto()  # A becomes the first C bytes of slot B.
    SWAP = auto()
    # Those from START to REQUIRE have their number in C, and leave what is not routine to Python.


class Job(Record):
    """A launch."""

    PROGRAM = auto()
    WORDS = auto()
    TOTAL = auto()
    CHUNK = auto()
    NEXT = auto()
    SEATS = auto()
    OFFERED = auto()
    CALLER = auto()
    STOPPING = auto()
    FAULT_LOCK = auto()
    FAULT_POSITION = auto()
    FAULT_SITE = auto()
    FAULT_INDEX = auto()
    FAULT_LENGTH = auto()
    SIZE = auto()


class Shortcut(Record):
    """The calls that run a program without Python. Guards and then parameters follow it."""

    PROGRAM = auto()
    FALLBACK = auto()
    LAUNCHES = auto()  # The address of a counter.
    NONE = auto()
    TUPLE = auto()
    NDARRAY = auto()
    GRID_RANK = auto()
    SINGLE_AXES = auto()  # A bit for each axis whose size must be 1.
    WORKGROUP = auto()
    WORDS = auto()
    GUARDS = auto()
    PARAMETERS = auto()
    INT = auto()  # With the next two, the types that may stand for an integer.
    INT32 = auto()
    INT64 = auto()
    FLOAT = auto()  # With the next two and INT, those that may stand for a float.
    FLOAT32 = auto()
    FLOAT64 = auto()
    SIZE = auto()


class Check(Record):
    """A guard."""

    LOOKUP = auto()
    HOLDER = auto()
    KEY = auto()
    VALUE = auto()  # 0 for none.
    SIZE = auto()


class Kind(IntEnum):
    CONSTANT = auto()
    BOOL = auto()
    INTEGER = auto()
    FLOAT = auto()
    ARRAY = auto()


class Parameter(Record):
    KIND = auto()
    OBJECT = auto()  # A constant, True, an integer's own NumPy type, or an array's dtype.
    LOW = auto()  # An integer's range; for a bool, False.
    HIGH = auto()  # For a float, the bits of the least magnitude that overflows.
    RANK = auto()
    ITEM_SIZE = auto()
    CONTIGUOUS = auto()
    WRITTEN = auto()
    BYTES = auto()  # The type `bytes`, if it may stand for the array.
    SAME_AS = auto()  # The first parameter that receives the same view, which may be this one.
    SIZE = auto()


_HEAD = object.__basicsize__


class Python:
    """Offsets in Python's objects. Those of an ndarray are part of NumPy's stable ABI."""

    TYPE = _HEAD - 8
    FLOAT_VALUE = _HEAD
    SCALAR_VALUE = _HEAD
    DATA = _HEAD
    NDIM = _HEAD + 8
    SHAPE = _HEAD + 16
    STRIDES = _HEAD + 24
    DTYPE = _HEAD + 40
    FLAGS = _HEAD + 48


class Flags:
    C_CONTIGUOUS = 0x1
    CONTIGUOUS = 0x3  # In either order.
    OWNS_DATA = 0x4
    ALIGNED = 0x100
    WRITEABLE = 0x400
