"""The host's side of a ring of jobs. The GIL makes one producer of all the threads that post.

The functions of four parameters are Python's built-in ones, whose `owner` is a tuple that starts
with the ring's address. No Python runs inside a step of the protocol, so Ctrl-C cannot lose a job.
"""

from __future__ import annotations

from vyre.devices.cpu.native.jobs import (
    FIRST_INPUT,
    check,
    free_results,
    payload_of,
    results_of,
    room_in,
    template_of,
)
from vyre.devices.cpu.native.pool import SPIN_NANOSECONDS, now
from vyre.devices.cpu.native.primitives import (
    atomic_load,
    atomic_store,
    c,
    compare_and_swap,
    load,
    stack,
    store,
)
from vyre.devices.cpu.native.records import Python
from vyre.devices.cpu.native.ring_records import (
    COUNTS,
    FIRST_LATENCY,
    JOBS,
    LANE_BYTES,
    LATENCIES,
    MAX_LANES,
    MAX_SLOTS,
    NEVER,
    NO_LIMIT,
    TAIL,
    Ending,
    Lane,
    Ledger,
    Ring,
    Slot,
    State,
    Template,
)
from vyre.devices.cpu.native.workers import ring_bell, slot_at, take_exception, wake

# Taking the GIL back from a busy thread costs 5 ms, so a wait keeps it for this long.
KEEPING_NANOSECONDS = 3000
# With so many jobs in the ring the workers need every core, so a waiting thread naps.
BACKLOG = 64
NAP_MICROSECONDS = 200


def post(owner: int, args: int, count: int, keywords: int) -> int:
    """post(work, job, inputs, priority, nanoseconds) is False if a routine refuses the inputs."""
    ring = ring_of(owner)
    ledger = load(ring + Ring.LEDGER)
    work = load(args)
    template = 0
    frame = 0
    if load(work + Python.TYPE) == load(ledger + Ledger.TUPLE):
        template = template_of(work)
        frame = stack(load(template + Template.FRAME_BYTES))
        verdict = check(template, load(args + 16), frame)
        if verdict < 0:
            return 0
        if not verdict:
            return c.PyBool_FromLong(0)
    if not make_room(ring):
        return 0
    slot = claim(ring)
    if template:
        store(slot + Slot.INPUTS, room_in(ring, slot, load(template + Template.INPUT_BYTES)))
        if not load(slot + Slot.INPUTS):
            add_free(ledger, slot)
            return c.PyErr_NoMemory()
        nbytes = load(template + Template.INPUT_BYTES)
        c.memcpy(load(slot + Slot.INPUTS), frame + FIRST_INPUT, nbytes)
    elif load(work + Python.TYPE) == load(ledger + Ledger.BYTES):
        store(slot + Slot.FILLED, c.PyBytes_Size(work))
        c.memcpy(payload_of(ring, slot), work + Python.BYTES_DATA, load(slot + Slot.FILLED))
    hold(slot + Slot.WORK, work)
    hold(slot + Slot.JOB, load(args + 8))
    hold(slot + Slot.KEPT, load(args + 16))
    nanoseconds = c.PyLong_AsLongLong(load(args + 32))
    if nanoseconds != NO_LIMIT:
        store(slot + Slot.DEADLINE, load(slot + Slot.POSTED_AT) + nanoseconds)
        store(slot + Slot.IS_TIMED, 1)
        add(ledger + Ledger.TIMED, 1)
    publish(ring, slot, lane_for(ring, c.PyLong_AsLongLong(load(args + 24))))
    stamp = c.PyLong_FromLongLong(load(slot + Slot.STAMP))
    c.PyObject_SetAttr(load(args + 8), load(ledger + Ledger.STAMP_NAME), stamp)
    c.PyObject_SetAttr(load(args + 8), load(ledger + Ledger.RING_NAME), load(ledger + Ledger.OWNER))
    c.Py_DecRef(stamp)
    return c.PyBool_FromLong(1)


def make_room(ring: int) -> int:
    """Returns 0 if an exception is set."""
    ledger = load(ring + Ring.LEDGER)
    while not has_room(ring):
        await_briefly(ring, next_return(ring), (load(ledger + Ledger.COLLECTED) + 1) * MAX_SLOTS)
        collect_all(ring)
        if not has_room(ring):
            result = c.PyObject_CallNoArgs(load(ledger + Ledger.WAIT_FOR_ROOM))
            c.Py_DecRef(result)
            if not result:
                return 0
    return 1


def has_room(ring: int) -> int:
    ledger = load(ring + Ring.LEDGER)
    if load(ledger + Ledger.FREE) or load(ledger + Ledger.USED) < load(ring + Ring.CAPACITY):
        return load(ledger + Ledger.IS_OPEN)
    return 0


def claim(ring: int) -> int:
    ledger = load(ring + Ring.LEDGER)
    slot = load(ledger + Ledger.FREE)
    if slot:
        number = load(slot + Slot.STAMP) % MAX_SLOTS
        store(ledger + Ledger.FREE, load(slot + Slot.NEXT))
    else:
        number = load(ledger + Ledger.USED)
        slot = slot_at(ring, number)
        add(ledger + Ledger.USED, 1)
    store(slot + Slot.STAMP, (load(ledger + Ledger.POSTED) + 1) * MAX_SLOTS + number)
    store(slot + Slot.DEADLINE, NEVER)
    store(slot + Slot.REASON, Ending.TIMED_OUT)
    store(slot + Slot.IS_WATCHED, 0)
    store(slot + Slot.INPUTS, 0)
    store(slot + Slot.FILLED, 0)
    store(slot + Slot.POSTED_AT, now())
    return slot


def lane_for(ring: int, priority: int) -> int:
    """The lane that has this priority, or else an unused one, or else the nearest."""
    count = load(ring + Ring.LANE_COUNT)
    nearest = load(ring + Ring.LANES)
    unused = 0
    for k in range(count):
        lane = load(ring + Ring.LANES) + k * LANE_BYTES
        if not distance(lane, priority):
            return lane
        if not load(lane + JOBS):
            unused = lane
        if distance(lane, priority) < distance(nearest, priority):
            nearest = lane
    if not unused:
        if count == MAX_LANES:
            return nearest
        unused = load(ring + Ring.LANES) + count * LANE_BYTES
        atomic_store(ring + Ring.LANE_COUNT, count + 1)
    atomic_store(unused + Lane.PRIORITY, priority)
    return unused


def distance(lane: int, priority: int) -> int:
    gap = load(lane + Lane.PRIORITY) - priority
    return max(gap, -gap)


def publish(ring: int, slot: int, lane: int) -> None:
    ledger = load(ring + Ring.LEDGER)
    add(ledger + Ledger.POSTED, 1)
    add(lane + JOBS, 1)
    store(slot + Slot.LANE, lane)
    store(slot + Slot.STATE, State.WAITING)
    tail = load(lane + TAIL)
    store(load(lane + Lane.CELLS) + tail % load(ring + Ring.CAPACITY) * 8, load(slot + Slot.STAMP))
    atomic_store(lane + TAIL, tail + 1)
    wake(ring)
    if load(ledger + Ledger.IS_DOZING):
        store(ledger + Ledger.IS_DOZING, 0)
        ring_bell(ring)


def collect(owner: int, args: int, count: int, keywords: int) -> int:
    """collect() gives its outcome to each job that has ended."""
    collect_all(ring_of(owner))
    return none(owner)


def wait(owner: int, args: int, count: int, keywords: int) -> int:
    """wait(job) collects, after waiting for the job if it ends very soon."""
    ring = ring_of(owner)
    stamp = stamp_of(ring, load(args))
    await_briefly(ring, slot_at(ring, stamp) + Slot.FINISHED, stamp)
    collect_all(ring)
    return none(owner)


def watch(owner: int, args: int, count: int, keywords: int) -> int:
    """watch(job) asks for attention to its end, unless that has come by the time of the return."""
    slot = slot_of(ring_of(owner), load(args))
    if slot:
        atomic_store(slot + Slot.IS_WATCHED, 1)
    return collect(owner, args, count, keywords)


def cancel(owner: int, args: int, count: int, keywords: int) -> int:
    """cancel(job) withdraws one that has not started."""
    ring = ring_of(owner)
    slot = slot_of(ring, load(args))
    if slot:
        withdraw_slot(ring, slot, Ending.CANCELLED)
    return none(owner)


def stop(owner: int, args: int, count: int, keywords: int) -> int:
    """stop(job, ending) ends it soon, whether or not it has started."""
    ring = ring_of(owner)
    slot = slot_of(ring, load(args))
    if slot:
        store(slot + Slot.REASON, c.PyLong_AsLongLong(load(args + 8)))
        atomic_store(slot + Slot.DEADLINE, 0)
        withdraw_slot(ring, slot, load(slot + Slot.REASON))
    return none(owner)


def answer(owner: int, args: int, count: int, keywords: int) -> int:
    """answer() collects, ends the jobs that have waited too long, and lets the bell ring again."""
    ring = ring_of(owner)
    ledger = load(ring + Ring.LEDGER)
    collect_all(ring)
    if load(ledger + Ledger.TIMED):
        moment = now()
        for number in range(load(ledger + Ledger.USED)):
            if load(slot_at(ring, number) + Slot.DEADLINE) <= moment:
                withdraw_slot(ring, slot_at(ring, number), Ending.TIMED_OUT)
    atomic_store(ledger + Ledger.HAS_RUNG, 0)
    return collect(owner, args, count, keywords)


def jobs(owner: int, args: int, count: int, keywords: int) -> int:
    """jobs() lists those that have a slot."""
    ring = ring_of(owner)
    found = c.PyList_New(0)
    for number in range(load(load(ring + Ring.LEDGER) + Ledger.USED)):
        if found and load(slot_at(ring, number) + Slot.STATE) != State.FREE:
            c.PyList_Append(found, load(slot_at(ring, number) + Slot.JOB))
    return found


def abandon(owner: int, args: int, count: int, keywords: int) -> int:
    """abandon() frees the slots of withdrawn jobs, once the workers have left."""
    ring = ring_of(owner)
    for number in range(load(load(ring + Ring.LEDGER) + Ledger.USED)):
        if load(slot_at(ring, number) + Slot.STATE) == State.WITHDRAWN:
            release(ring, slot_at(ring, number))
    return none(owner)


def withdraw_slot(ring: int, slot: int, ending: int) -> None:
    if compare_and_swap(slot + Slot.STATE, State.WAITING, State.WITHDRAWN):
        conclude(ring, slot, ending, 0)


def next_return(ring: int) -> int:
    position = load(load(ring + Ring.LEDGER) + Ledger.COLLECTED)
    return load(ring + Ring.RETURNS) + position % load(ring + Ring.CAPACITY) * 8


def collect_all(ring: int) -> None:
    """Making or dropping an object may let another thread in, which then goes on from here."""
    collected = load(ring + Ring.LEDGER) + Ledger.COLLECTED
    cell = atomic_load(next_return(ring))
    while cell // MAX_SLOTS == load(collected) + 1:
        add(collected, 1)
        slot = slot_at(ring, cell)
        if load(slot + Slot.STATE) != State.WITHDRAWN:
            deliver(ring, slot)
        release(ring, slot)
        cell = atomic_load(next_return(ring))


def deliver(ring: int, slot: int) -> None:
    ledger = load(ring + Ring.LEDGER)
    store(slot + Slot.STATE, State.RUNNING)  # A CUDA kernel does not say so.
    ending = load(slot + Slot.ENDING)
    outcome = load(slot + Slot.OUTCOME)
    store(slot + Slot.OUTCOME, 0)
    if ending == Ending.COMPLETED:
        if load(slot + Slot.INPUTS):
            outcome = results_of(slot)
        elif not outcome:
            outcome = c.PyBytes_FromStringAndSize(payload_of(ring, slot), load(slot + Slot.FILLED))
            store(slot + Slot.ENDED_AT, now())
        if outcome:
            place = load(ledger + COUNTS + 8 * Ending.COMPLETED) % LATENCIES
            latency = load(slot + Slot.ENDED_AT) - load(slot + Slot.POSTED_AT)
            store(ledger + FIRST_LATENCY + 8 * place, latency)
        else:
            ending = Ending.FAILED
            outcome = take_exception()
    conclude(ring, slot, ending, outcome)


def conclude(ring: int, slot: int, ending: int, outcome: int) -> None:
    """It takes over the reference to the outcome. A job without one gets its ending instead."""
    ledger = load(ring + Ring.LEDGER)
    if not outcome:
        outcome = c.PyLong_FromLongLong(ending)
    c.PyObject_SetAttr(load(slot + Slot.JOB), load(ledger + Ledger.OUTCOME_NAME), outcome)
    c.Py_DecRef(outcome)
    add(ledger + COUNTS + 8 * ending, 1)
    if ending != Ending.COMPLETED or load(slot + Slot.IS_WATCHED):
        c.PyList_Append(load(ledger + Ledger.ATTENTION), load(slot + Slot.JOB))
        ring_bell(ring)


def release(ring: int, slot: int) -> None:
    ledger = load(ring + Ring.LEDGER)
    job = load(slot + Slot.JOB)
    work = load(slot + Slot.WORK)
    kept = load(slot + Slot.KEPT)
    free_results(slot)
    add(load(slot + Slot.LANE) + JOBS, -1)
    add(ledger + Ledger.TIMED, -load(slot + Slot.IS_TIMED))
    store(slot + Slot.IS_TIMED, 0)
    add_free(ledger, slot)
    c.Py_DecRef(job)
    c.Py_DecRef(work)
    c.Py_DecRef(kept)


def add_free(ledger: int, slot: int) -> None:
    store(slot + Slot.STATE, State.FREE)
    store(slot + Slot.NEXT, load(ledger + Ledger.FREE))
    store(ledger + Ledger.FREE, slot)


def await_briefly(ring: int, address: int, least: int) -> None:
    """Wait a moment for a word to reach a value."""
    if atomic_load(address) >= least:
        return
    began = now()
    ledger = load(ring + Ring.LEDGER)
    returned = max(atomic_load(load(ring + Ring.RETURNED)), load(ledger + Ledger.COLLECTED))
    is_busy = (load(ledger + Ledger.POSTED) - returned) // BACKLOG
    while not is_busy and now() < began + KEEPING_NANOSECONDS:
        if atomic_load(address) >= least:
            return
    thread = c.PyEval_SaveThread()
    while atomic_load(address) < least and now() < began + SPIN_NANOSECONDS:
        if is_busy:
            c.usleep(NAP_MICROSECONDS)
        else:
            c.sched_yield()
    c.PyEval_RestoreThread(thread)


def ring_of(owner: int) -> int:
    return c.PyLong_AsVoidPtr(load(owner + Python.FIRST_ITEM))


def stamp_of(ring: int, job: int) -> int:
    found = c.PyObject_GetAttr(job, load(load(ring + Ring.LEDGER) + Ledger.STAMP_NAME))
    stamp = c.PyLong_AsLongLong(found)
    c.Py_DecRef(found)
    if stamp % MAX_SLOTS >= load(ring + Ring.CAPACITY):  # The job has moved to another ring.
        return 0
    return stamp


def slot_of(ring: int, job: int) -> int:
    """0 if the job no longer has one."""
    slot = slot_at(ring, stamp_of(ring, job))
    if load(slot + Slot.JOB) == job and load(slot + Slot.STATE) != State.FREE:
        return slot
    return 0


def none(owner: int) -> int:
    found = load(load(ring_of(owner) + Ring.LEDGER) + Ledger.NONE)
    c.Py_IncRef(found)
    return found


def hold(field: int, item: int) -> None:
    c.Py_IncRef(item)
    store(field, item)


def add(address: int, amount: int) -> None:
    store(address, load(address) + amount)
