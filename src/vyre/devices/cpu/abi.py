"""How a compiled kernel and the native runtime talk to each other.

    void kernel(Worker *worker, int64 *words, int64 begin, int64 end)

runs the invocations from `begin` to `end`, numbered in C order. `words` holds three grid sizes
(padded with ones in front), then for each scalar its value (a float as a double), and for each
array its address, its sizes, and its strides in bytes.
"""

from __future__ import annotations

GRID_WORDS = 3
# A kernel burns fuel as it loops, at roughly this rate, and polls the runtime when none is left.
FUEL_PER_MICROSECOND = 8000
SCRATCH_ALIGNMENT = 64

WORD: int = -1  # Declares a field of a record.


class Record:
    """A structure of 64-bit fields, each named by its offset in bytes. An enum is slow to make."""

    SIZE: int

    def __init_subclass__(cls) -> None:
        fields = [name for name, value in vars(cls).items() if value == WORD]
        for number, name in enumerate(fields):
            setattr(cls, name, 8 * number)


class Worker(Record):
    """One thread's part in one launch."""

    FUEL = WORD
    POLL = WORD  # poll(worker) refills the fuel, or leaves it negative to stop the kernel
    FAULT = WORD  # fault(worker, site, index, length), which also leaves the fuel negative
    PRINT = WORD  # print(worker, record), where a record is a site's number and its values
    SCRATCH = WORD
    # The rest is the runtime's own.
    JOB = WORD
    POSITION = WORD
    GRACE = WORD
    IS_CALLER = WORD
    SIZE = WORD
