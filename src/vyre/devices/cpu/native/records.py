"""The structures of the native runtime."""

from __future__ import annotations

from enum import IntEnum, auto

from vyre.devices.cpu.abi import WORD, Record


class Pool(Record):
    """The threads of the process. They serve one launch at a time."""

    MUTEX = WORD
    CONDITION = WORD
    THREADS = WORD
    STARTED = WORD  # Numbers them.
    OWNED = WORD
    JOB = WORD
    EPOCH = WORD  # Counts the jobs that have been offered.
    ACTIVE = WORD  # Threads that may be looking at JOB.
    SLEEPERS = WORD
    SIZE = WORD


class Program(Record):
    """A compiled kernel."""

    POOL = WORD
    CODE = WORD
    THREADS = WORD
    GRAIN = WORD  # A chunk is a multiple of this many invocations...
    FINEST = WORD  # ...or of this many, if there would be too few chunks.
    COST = WORD  # Fuel for COST_UNIT invocations, with each loop run once.
    HAS_LOOPS = WORD
    SCRATCH = WORD
    REPORT = WORD  # A Python callable that takes the address of a record.
    HEED = WORD  # A Python callable that raises if the launch is to stop.
    TIMEOUTS = WORD  # The address of a count. Unless it is zero, each launch begins by heeding.
    SIZE = WORD


COST_UNIT = 256
NO_MEMORY = -1  # The site that is reported if there is no memory for scratch space.


class Caller(Record):
    """The Python thread that makes one call, of a launch or of a whole routine."""

    THREAD_STATE = WORD  # While it does not hold the GIL.
    SIGNALS_SEEN = WORD  # When.
    RAISED = WORD  # A Python exception is set.
    WORK = WORD  # Invocations since a routine last looked for signals.
    # For a server's job, which hears no signals: the address of the time at which it must stop,
    # and the time until which it leaves the other cores to other jobs.
    DEADLINE = WORD
    ALONE_UNTIL = WORD
    # A function to call, once, with the next word, if the job proves long or needs the GIL.
    IF_LONG = WORD
    RING = WORD
    SIZE = WORD


class Frame(Record):
    """One run of a routine. Its registers follow, and each slot's is followed by its capacity."""

    FIRST = WORD  # The instructions, and their end.
    END = WORD
    WORDS = WORD  # The most that a launch takes.
    ATTEND = WORD  # A Python callable that takes the number of an instruction, and performs it.
    HEED = WORD
    LAUNCHES = WORD  # The address of a counter.
    INPUTS = WORD  # A record for each, and how many.
    INPUT_COUNT = WORD
    NDARRAY = WORD
    EMPTY = WORD  # np.empty.
    RESULTS = WORD  # The list in which to put new NumPy arrays, or 0 to leave results to Python.
    # Only for a server's job. See jobs.py.
    PROVIDE = WORD
    ATTENDED = WORD
    RING = WORD
    SLOT = WORD
    BLOCKS = WORD
    SIZE = WORD


class Input(Record):
    """What a routine's input must be, if native code is to read it."""

    DTYPE = WORD
    RANK = WORD
    FLAGS = WORD
    # For a number: NumPy's type for one, its bytes, and how to widen it to a word.
    SCALAR = WORD
    BYTES = WORD
    IS_SIGNED = WORD
    IS_F32 = WORD
    SIZE = WORD


class Order(Record):
    """An instruction. Registers are given by their offsets in the frame, and more may follow."""

    KIND = WORD
    BYTES = WORD  # With what follows.
    A = WORD
    B = WORD
    C = WORD
    SIZE = WORD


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

    PROGRAM = WORD
    WORDS = WORD
    TOTAL = WORD
    CHUNK = WORD
    SHARES = WORD
    SHARE_COUNT = WORD
    SEATS = WORD
    OFFERED = WORD
    CALLER = WORD
    STOPPING = WORD
    FAULT_LOCK = WORD
    FAULT_POSITION = WORD
    FAULT_SITE = WORD
    FAULT_INDEX = WORD
    FAULT_LENGTH = WORD
    SIZE = WORD


class Shortcut(Record):
    """The calls that run a program without Python. Guards and then parameters follow it."""

    PROGRAM = WORD
    FALLBACK = WORD
    LAUNCHES = WORD  # The address of a counter.
    NONE = WORD
    TUPLE = WORD
    NDARRAY = WORD
    GRID_RANK = WORD
    SINGLE_AXES = WORD  # A bit for each axis whose size must be 1.
    WORKGROUP = WORD
    WORDS = WORD
    GUARDS = WORD
    PARAMETERS = WORD
    INT = WORD  # With the next two, the types that may stand for an integer.
    INT32 = WORD
    INT64 = WORD
    FLOAT = WORD  # With the next two and INT, those that may stand for a float.
    FLOAT32 = WORD
    FLOAT64 = WORD
    # PyTorch's, or zeros. See `pytorch.Exchange`.
    TENSOR = WORD
    MODEL_PARAMETER = WORD
    DESCRIBE = WORD
    IS_NEG = WORD
    IS_CONJ = WORD
    INCREMENT_VERSIONS = WORD
    FORWARD_MODE = WORD
    LEVEL_NAME = WORD
    NO_LEVEL = WORD
    REQUIRES_GRAD_NAME = WORD
    FALSE = WORD
    SIZE = WORD


class Check(Record):
    """A guard."""

    LOOKUP = WORD
    HOLDER = WORD
    KEY = WORD
    VALUE = WORD  # 0 for none.
    SIZE = WORD


class Kind(IntEnum):
    CONSTANT = auto()
    BOOL = auto()
    INTEGER = auto()
    FLOAT = auto()
    ARRAY = auto()


class Parameter(Record):
    KIND = WORD
    OBJECT = WORD  # A constant, True, an integer's own NumPy type, or an array's dtype.
    LOW = WORD  # An integer's range; for a bool, False.
    HIGH = WORD  # For a float, the bits of the least magnitude that overflows.
    RANK = WORD
    DLPACK_TYPE = WORD
    WHOLE_SIZE = WORD  # Of an argument's element, of which the kernel may take one part.
    OFFSET = WORD  # Of that part.
    ITEM_SIZE = WORD
    CONTIGUOUS = WORD
    WRITTEN = WORD
    BYTES = WORD  # The type `bytes`, if it may stand for the array.
    SAME_AS = WORD  # The first parameter that receives the same view, which may be this one.
    SIZE = WORD


class DLTensor:
    """Offsets in DLPack's description of an array, whose strides count elements."""

    DATA = 0
    DEVICE_TYPE = 8
    NDIM = 16
    DTYPE = 20
    SHAPE = 24
    STRIDES = 32
    BYTE_OFFSET = 40
    SIZE = 48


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
    ITEM_SIZE = _HEAD + 24  # Of a dtype.
    FIRST_ITEM = tuple.__basicsize__
    BYTES_DATA = bytes.__basicsize__ - 1


class Flags:
    C_CONTIGUOUS = 0x1
    OWNS_DATA = 0x4
    ALIGNED = 0x100
    WRITEABLE = 0x400
