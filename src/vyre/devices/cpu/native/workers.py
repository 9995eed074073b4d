"""The workers' side of a ring of jobs. tests/serving/ring.pml is a model of the protocol.

Every atomic operation here is sequentially consistent. The host publishes a job by its store to a
lane's tail, and a worker publishes the outcome by its stores to FINISHED and to a return cell. In
three places, each of two threads stores to one word and then loads the other's, so that one must
notice: a tail against SEARCHING and SLEEPING, and a return cell against IS_WATCHED and HAS_RUNG.
"""

from __future__ import annotations

from vyre.devices.cpu.native.jobs import run_job, template_of
from vyre.devices.cpu.native.pool import SPIN_NANOSECONDS, now, prove_long, release_gil, retake_gil
from vyre.devices.cpu.native.primitives import (
    atomic_load,
    atomic_store,
    c,
    compare_and_swap,
    fetch_add,
    load,
    stack,
    store,
    swap,
)
from vyre.devices.cpu.native.records import Caller
from vyre.devices.cpu.native.ring_records import (
    HEAD,
    LANE_BYTES,
    MAX_PASSES,
    MAX_SLOTS,
    SLOT_BYTES,
    TAIL,
    Ending,
    Lane,
    Ledger,
    Ring,
    Slot,
    State,
)

# A job that has run for so long gets the pool's threads too.
ALONE_NANOSECONDS = 200_000
# While jobs are this brief, one worker keeps up with Python, and counts as searching throughout.
BRIEF_NANOSECONDS = 2000
LOOKS_BETWEEN_YIELDS = 200


def take_jobs(ring: int) -> None:
    """Called with the GIL, which it takes again only for a job that is a callable, or fails."""
    caller = stack(Caller.SIZE)
    c.memset(caller, 0, Caller.SIZE)
    release_gil(caller)
    store(caller + Caller.RING, ring)
    latest = 0
    passes = stack(8)
    store(passes, 0)
    searching = load(ring + Ring.SEARCHING)
    fetch_add(searching, 1)
    while not atomic_load(ring + Ring.EPOCH):
        slot = take(ring, passes)
        if slot:
            store(caller + Caller.IF_LONG, stop_searching)
            if latest > BRIEF_NANOSECONDS:
                prove_long(caller)
            if compare_and_swap(slot + Slot.STATE, State.WAITING, State.RUNNING):
                latest = carry_out(ring, slot, caller)
            if not load(caller + Caller.IF_LONG):
                fetch_add(searching, 1)
            store(caller + Caller.IF_LONG, 0)
            give_back(ring, slot)
        elif not work_comes_soon(ring):
            sleep(ring)
    retake_gil(caller)


def stop_searching(ring: int) -> None:
    fetch_add(load(ring + Ring.SEARCHING), -1)
    if has_work(ring):
        wake(ring)


def slot_at(ring: int, stamp: int) -> int:
    return load(ring + Ring.SLOTS) + stamp % MAX_SLOTS * SLOT_BYTES


def take(ring: int, passes: int) -> int:
    """The next job's slot, or 0. What was read of a lane counts only if its head has stayed."""
    while True:
        best = 0
        best_head = 0
        best_stamp = 0
        oldest = 0
        is_owed = load(passes) // MAX_PASSES
        for k in range(atomic_load(ring + Ring.LANE_COUNT)):
            lane = load(ring + Ring.LANES) + k * LANE_BYTES
            head = atomic_load(lane + HEAD)
            if head < atomic_load(lane + TAIL):
                stamp = atomic_load(load(lane + Lane.CELLS) + head % load(ring + Ring.CAPACITY) * 8)
                if not best or stamp < oldest:
                    oldest = stamp
                if (
                    not best
                    or (is_owed and stamp == oldest)
                    or (not is_owed and priority_of(lane) > priority_of(best))
                ):
                    best = lane
                    best_head = head
                    best_stamp = stamp
        if not best:
            return 0
        if compare_and_swap(best + HEAD, best_head, best_head + 1):
            store(passes, load(passes) + 1)
            if best_stamp == oldest:
                store(passes, 0)
            return slot_at(ring, best_stamp)


def priority_of(lane: int) -> int:
    return atomic_load(lane + Lane.PRIORITY)


def has_work(ring: int) -> int:
    for k in range(atomic_load(ring + Ring.LANE_COUNT)):
        lane = load(ring + Ring.LANES) + k * LANE_BYTES
        if atomic_load(lane + HEAD) < atomic_load(lane + TAIL):
            return 1
    return 0


def work_comes_soon(ring: int) -> int:
    until = now() + SPIN_NANOSECONDS
    # One that spins is enough. More would take the core of the thread that posts.
    while now() < until and atomic_load(load(ring + Ring.SEARCHING)) == 1:
        for _ in range(LOOKS_BETWEEN_YIELDS):
            if has_work(ring):
                return 1
        c.sched_yield()
    return 0


def sleep(ring: int) -> None:
    """Whoever wakes a worker counts it as searching."""
    fetch_add(load(ring + Ring.SLEEPING), 1)
    fetch_add(load(ring + Ring.SEARCHING), -1)
    if has_work(ring):
        wake(ring)
    byte = stack(8)
    count = -1
    while count < 0:  # A signal has interrupted it.
        count = c.read(load(ring + Ring.WORK_READER), byte, 1)


def wake(ring: int) -> None:
    """One worker, unless one is searching already."""
    sleeping = load(ring + Ring.SLEEPING)
    count = atomic_load(sleeping)
    while count and not atomic_load(load(ring + Ring.SEARCHING)):
        if compare_and_swap(sleeping, count, count - 1):
            fetch_add(load(ring + Ring.SEARCHING), 1)
            c.write(load(ring + Ring.WORK_WRITER), ring, 1)
            return
        count = atomic_load(sleeping)


def carry_out(ring: int, slot: int, caller: int) -> int:
    """Returns the nanoseconds that it took."""
    began = now()
    store(caller + Caller.RAISED, 0)
    store(caller + Caller.DEADLINE, slot + Slot.DEADLINE)
    store(caller + Caller.ALONE_UNTIL, began + ALONE_NANOSECONDS)
    store(slot + Slot.ENDING, Ending.COMPLETED)
    if began >= atomic_load(slot + Slot.DEADLINE):
        store(caller + Caller.RAISED, 1)
    elif load(slot + Slot.INPUTS):
        run_job(ring, slot, template_of(load(slot + Slot.WORK)), caller)
    else:
        retake_gil(caller)
        store(slot + Slot.OUTCOME, c.PyObject_CallNoArgs(load(slot + Slot.WORK)))
        if not load(slot + Slot.OUTCOME):
            store(caller + Caller.RAISED, 1)
    store(slot + Slot.ENDED_AT, now())
    if load(caller + Caller.RAISED):
        retake_gil(caller)
        if load(slot + Slot.ENDED_AT) >= atomic_load(slot + Slot.DEADLINE):
            c.PyErr_Clear()
            store(slot + Slot.ENDING, load(slot + Slot.REASON))
        else:
            store(slot + Slot.OUTCOME, take_exception())
            store(slot + Slot.ENDING, Ending.FAILED)
    release_gil(caller)
    return load(slot + Slot.ENDED_AT) - began


def take_exception() -> int:
    parts = stack(24)
    c.PyErr_Fetch(parts, parts + 8, parts + 16)
    c.PyErr_NormalizeException(parts, parts + 8, parts + 16)
    c.Py_DecRef(load(parts))
    c.Py_DecRef(load(parts + 16))
    return load(parts + 8)


def give_back(ring: int, slot: int) -> None:
    """Once its return cell is written, the slot may have another job."""
    stamp = load(slot + Slot.STAMP)
    ending = load(slot + Slot.ENDING)
    position = fetch_add(load(ring + Ring.RETURNED), 1)
    atomic_store(slot + Slot.FINISHED, stamp)
    cell = load(ring + Ring.RETURNS) + position % load(ring + Ring.CAPACITY) * 8
    atomic_store(cell, (position + 1) * MAX_SLOTS + stamp % MAX_SLOTS)
    if ending != Ending.COMPLETED or atomic_load(slot + Slot.IS_WATCHED):
        ring_bell(ring)


def ring_bell(ring: int) -> None:
    if not swap(load(ring + Ring.LEDGER) + Ledger.HAS_RUNG, 1):
        c.write(load(ring + Ring.BELL), ring, 1)
