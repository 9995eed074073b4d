"""The memory of a ring of jobs, which the host shares with CPU workers or with a CUDA kernel.

A job has a slot from when it is posted until it is collected. Its stamp is its serial number times
MAX_SLOTS, plus the number of that slot. So stamps grow with time, and none is used twice.

Each priority in use has a lane, which is a ring of stamps. Workers return slots through one more
ring, whose cell for position k holds (k + 1) * MAX_SLOTS plus the slot's number. No ring can
overflow, because each has a cell for every slot.
"""

from __future__ import annotations

from enum import IntEnum

from vyre.devices.cpu.abi import WORD, Record

MAX_SLOTS = 1 << 20
MAX_LANES = 32
# A worker that has passed over the oldest job so many times in a row takes it next.
MAX_PASSES = 32
LATENCIES = 4096
NEVER = (1 << 63) - 1  # As a deadline.
NO_LIMIT = -1  # As the nanoseconds that a job may take.


class State(IntEnum):
    FREE = 0
    WAITING = 1
    RUNNING = 2
    WITHDRAWN = 3  # It has ended, but a lane still holds its stamp.


class Ending(IntEnum):
    COMPLETED = 0
    FAILED = 1
    CANCELLED = 2
    TIMED_OUT = 3
    DECLINED = 4  # It has had no effect, and must run as an ordinary call.


class Ring(Record):
    """What seldom changes. The fields from SLOTS to PAYLOADS are addresses."""

    CAPACITY = WORD
    SLOTS = WORD
    LANES = WORD
    RETURNS = WORD
    RETURNED = WORD  # Of the count of positions that workers have claimed among the returns.
    SEARCHING = WORD  # Of the count of workers that will look at the lanes before they sleep.
    SLEEPING = WORD
    LEDGER = WORD
    PAYLOADS = WORD
    PAYLOAD_BYTES = WORD
    LANE_COUNT = WORD
    EPOCH = WORD  # Workers leave when it changes.
    # Pipes, in which a byte wakes one worker, or the thread that attends to ended jobs.
    WORK_READER = WORD
    WORK_WRITER = WORD
    BELL = WORD
    SIZE = WORD


class Ledger(Record):
    """The host's own, which the GIL guards."""

    POSTED = WORD
    COLLECTED = WORD
    FREE = WORD  # A list of slots.
    USED = WORD  # The slots from this number on have never had a job.
    TIMED = WORD  # The slots whose jobs have a deadline.
    IS_OPEN = WORD
    IS_DOZING = WORD  # The attending thread wants to hear of the next job.
    HAS_RUNG = WORD  # Workers set this too.
    # Python's objects.
    OWNER = WORD
    ATTENTION = WORD  # A list of the ended jobs that are watched, or did not complete.
    WAIT_FOR_ROOM = WORD
    RING_NAME = WORD
    STAMP_NAME = WORD
    OUTCOME_NAME = WORD
    NONE = WORD
    TUPLE = WORD
    BYTES = WORD
    SIZE = WORD


# A count for each ending follows the ledger, and then the latest latencies.
COUNTS = Ledger.SIZE
FIRST_LATENCY = COUNTS + 8 * len(Ending)


class Lane(Record):
    PRIORITY = WORD
    CELLS = WORD
    SIZE = WORD


# Each of a lane's counts has a cache line of its own. JOBS is the host's count of its slots.
TAIL, HEAD, JOBS, LANE_BYTES = 64, 128, 192, 256


class Slot(Record):
    STAMP = WORD
    STATE = WORD
    DEADLINE = WORD
    REASON = WORD  # The ending that it gets at the deadline.
    IS_WATCHED = WORD
    WORK = WORD  # A tuple for a routine, bytes for a CUDA kernel, or else a callable.
    INPUTS = WORD  # The address of a routine's.
    FILLED = WORD  # The bytes of its payload that are in use.
    # The worker's.
    FINISHED = WORD  # The stamp, once all of these are written.
    ENDING = WORD
    ENDED_AT = WORD
    OUTCOME = WORD  # A callable's result, or an exception.
    RESULTS = WORD  # A list of a routine's.
    BLOCKS = WORD  # A list of the memory that did not fit the payload.
    # The host's.
    JOB = WORD
    KEPT = WORD
    POSTED_AT = WORD
    LANE = WORD
    IS_TIMED = WORD
    NEXT = WORD
    SIZE = WORD


SLOT_BYTES = 192


class Template(Record):
    """A routine whose runs are jobs."""

    FRAME = WORD  # Each run begins with a copy.
    FRAME_BYTES = WORD
    INPUT_BYTES = WORD
    CHECKS_END = WORD  # The instructions before this one only test the inputs.
    RESULT_COUNT = WORD
    NONE = WORD
    NEW_ARRAY = WORD  # NumPy's PyArray_NewFromDescr.
    SIZE = WORD


class Result(Record):
    """Its shape follows."""

    NEXT = WORD
    ORDER = WORD
    ARRAY = WORD  # NumPy's, or else the elements are at DATA.
    DATA = WORD
    BYTES = WORD
    SIZE = WORD
