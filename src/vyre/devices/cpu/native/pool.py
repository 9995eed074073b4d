"""Run a launch: on the calling thread first, and on the pool once it proves long enough.

The caller starts alone, holding the GIL, so a tiny launch costs one call. When its fuel runs out
it releases the GIL and offers the job to the pool. A caller that finds the pool busy carries on
alone, and asks again.

The grid is cut into a share for each thread. A thread starts with the same share in every launch,
so it finds in its own cache what it wrote in the one before. It claims chunks of that share in
order, and then helps with the others, which balances uneven work.
"""

from __future__ import annotations

import time

from vyre.devices.cpu.abi import FUEL_PER_MICROSECOND, SCRATCH_ALIGNMENT, Worker
from vyre.devices.cpu.native.primitives import (
    as_int,
    atomic_load,
    atomic_store,
    c,
    fetch_add,
    load,
    stack,
    store,
    swap,
)
from vyre.devices.cpu.native.records import COST_UNIT, NO_MEMORY, Caller, Job, Pool, Program

CLOCK = time.CLOCK_MONOTONIC
FUEL_ALONE = 5 * FUEL_PER_MICROSECOND
FUEL_BETWEEN_POLLS = 100 * FUEL_PER_MICROSECOND
SMALLEST_CHUNK_FUEL = 2 * FUEL_PER_MICROSECOND
LARGEST_CHUNK_FUEL = 2000 * FUEL_PER_MICROSECOND
CHUNKS_PER_THREAD = 64
# An invocation that misses the caches can take a thousand times its estimate.
LARGEST_CHUNK = 1 << 19
# After a fault, earlier chunks get this many polls to finish, so that the first fault is reported.
GRACE_POLLS = 100
SPIN_NANOSECONDS = 200_000
# Taking the GIL from a busy Python thread costs 5 ms, so signals are looked for only this often.
SIGNAL_NANOSECONDS = 100_000_000
STACK_BYTES = 8 << 20
NO_FAULT = 1 << 62
# A share is the next position to claim, and then its end. Each has a cache line of its own.
SHARE_BYTES = 64
MOST_SHARES = 64


def run(program: int, words: int) -> int:
    """Called with the GIL. Returns 1 if a Python exception is set."""
    caller = stack(Caller.SIZE)
    c.memset(caller, 0, Caller.SIZE)
    launch(program, words, caller)
    retake_gil(caller)
    return load(caller + Caller.RAISED)


def launch(program: int, words: int, caller: int) -> int:
    if load(load(program + Program.TIMEOUTS)) and not load(caller + Caller.THREAD_STATE):
        if not may_go_on(caller, load(program + Program.HEED)):
            return 1
    total = load(words) * load(words + 8) * load(words + 16)
    job = stack(Job.SIZE)
    c.memset(job, 0, Job.SIZE)
    store(job + Job.PROGRAM, program)
    store(job + Job.WORDS, words)
    store(job + Job.CALLER, caller)
    store(job + Job.TOTAL, total)
    store(job + Job.FAULT_POSITION, NO_FAULT)
    store(caller + Caller.WORK, load(caller + Caller.WORK) + total)
    fuel = total * load(program + Program.COST) // COST_UNIT
    chunk = total
    shares = 1
    if fuel > FUEL_ALONE or load(program + Program.HAS_LOOPS):
        chunk = chunk_size(program, total, load(words + 16))
        shares = min(min(load(program + Program.THREADS), MOST_SHARES), total)
    store(job + Job.CHUNK, chunk)
    store(job + Job.SHARE_COUNT, shares)
    store(job + Job.SHARES, (stack(SHARE_BYTES * (MOST_SHARES + 1)) + SHARE_BYTES) & -SHARE_BYTES)
    divide(job)
    if fuel > FUEL_ALONE:
        widen(job)
    if not work(job, 0):
        fault_at(job, 0, NO_MEMORY, 0, 0)
    if load(job + Job.OFFERED):
        withdraw(job)
    if not load(caller + Caller.RAISED) and load(job + Job.FAULT_POSITION) != NO_FAULT:
        report(job, job + Job.FAULT_SITE)
    return load(caller + Caller.RAISED)


def divide(job: int) -> None:
    total = load(job + Job.TOTAL)
    chunk = load(job + Job.CHUNK)
    count = load(job + Job.SHARE_COUNT)
    begin = 0
    for k in range(count):
        share = load(job + Job.SHARES) + k * SHARE_BYTES
        store(share, begin)
        begin = total
        if k < count - 1:
            begin = min((total // count * (k + 1) + chunk // 2) // chunk * chunk, total)
        store(share + 8, begin)


def chunk_size(program: int, total: int, columns: int) -> int:
    threads = load(program + Program.THREADS)
    cost = load(program + Program.COST)
    chunk = total // (threads * CHUNKS_PER_THREAD)
    if threads == 1:
        chunk = total
    if not load(program + Program.HAS_LOOPS):
        chunk = max(chunk, SMALLEST_CHUNK_FUEL * COST_UNIT // cost)
    chunk = min(min(chunk, LARGEST_CHUNK), LARGEST_CHUNK_FUEL * COST_UNIT // cost)
    grain = load(program + Program.GRAIN)
    if total < grain * threads:
        finest = load(program + Program.FINEST)
        return (total + threads * finest - 1) // (threads * finest) * finest
    if chunk >= columns:
        grain = columns
    return max(chunk // grain, 1) * grain


def work(job: int, thread: int) -> int:
    """Run chunks until none is left. The caller is thread 0. Returns 0 if memory is short."""
    program = load(job + Job.PROGRAM)
    memory = 0
    if load(program + Program.SCRATCH):
        memory = c.malloc(load(program + Program.SCRATCH) + SCRATCH_ALIGNMENT)
        if not memory:
            return 0
    worker = stack(Worker.SIZE)
    store(worker + Worker.FUEL, FUEL_ALONE)
    store(worker + Worker.POLL, poll)
    store(worker + Worker.FAULT, fault)
    store(worker + Worker.PRINT, output)
    store(worker + Worker.SCRATCH, (memory + SCRATCH_ALIGNMENT - 1) & -SCRATCH_ALIGNMENT)
    store(worker + Worker.JOB, job)
    store(worker + Worker.GRACE, GRACE_POLLS)
    store(worker + Worker.IS_CALLER, 1 - min(thread, 1))
    count = load(job + Job.SHARE_COUNT)
    for k in range(count):
        work_on(worker, load(job + Job.SHARES) + (thread + k) % count * SHARE_BYTES)
    if memory:
        c.free(memory)
    return 1


def work_on(worker: int, share: int) -> None:
    """Claims grow while they prove short, since the cost of a kernel's loops is not known."""
    job = load(worker + Worker.JOB)
    program = load(job + Job.PROGRAM)
    chunk = load(job + Job.CHUNK)
    last = load(share + 8)
    claim = chunk
    while atomic_load(share) < last and load(worker + Worker.GRACE) >= 0:
        begin = fetch_add(share, claim)
        end = min(begin + claim, last)
        # What lies before a fault still runs, so that the first fault is the one reported.
        if begin >= min(last, atomic_load(job + Job.FAULT_POSITION)):
            return
        store(worker + Worker.POSITION, begin)
        store(worker + Worker.GRACE, GRACE_POLLS)
        before = load(worker + Worker.FUEL)
        c.call(load(program + Program.CODE), worker, load(job + Job.WORDS), begin, end)
        burnt = max(end - begin, (end - begin) * load(program + Program.COST) // COST_UNIT)
        fuel = load(worker + Worker.FUEL) - burnt
        # A kernel takes negative fuel as the order to stop, and other shares may yet have work.
        store(worker + Worker.FUEL, max(fuel, 0))
        if fuel < 0 and end < load(job + Job.TOTAL):
            refuel(worker)
        if before <= fuel or before - fuel > 2 * SMALLEST_CHUNK_FUEL or 2 * claim > last - end:
            claim = max(claim >> 1, chunk)
        elif before - fuel < SMALLEST_CHUNK_FUEL:
            claim += claim


def refuel(worker: int) -> None:
    job = load(worker + Worker.JOB)
    if load(worker + Worker.IS_CALLER):
        widen(job)
        heed_signals(job)
    store(worker + Worker.FUEL, FUEL_BETWEEN_POLLS)


def poll(worker: int) -> None:
    job = load(worker + Worker.JOB)
    refuel(worker)
    if atomic_load(job + Job.STOPPING):
        store(worker + Worker.GRACE, load(worker + Worker.GRACE) - 1)
        fault_position = atomic_load(job + Job.FAULT_POSITION)
        if load(worker + Worker.GRACE) < 0 or load(worker + Worker.POSITION) >= fault_position:
            store(worker + Worker.FUEL, -1)


def widen(job: int) -> None:
    """Release the GIL, and ask the pool for help if there is work to share."""
    release_gil(load(job + Job.CALLER))
    prove_long(load(job + Job.CALLER))
    program = load(job + Job.PROGRAM)
    pool = load(program + Program.POOL)
    helpers = load(program + Program.THREADS) - 1
    if load(job + Job.OFFERED) or not helpers:
        return
    alone_until = load(load(job + Job.CALLER) + Caller.ALONE_UNTIL)
    if alone_until and now() < alone_until:
        return
    if not has_unclaimed(job) or swap(pool + Pool.OWNED, 1):
        return
    store(job + Job.OFFERED, 1)
    store(job + Job.SEATS, helpers)
    atomic_store(pool + Pool.JOB, job)
    fetch_add(pool + Pool.EPOCH, 1)
    if atomic_load(pool + Pool.SLEEPERS):
        c.pthread_mutex_lock(load(pool + Pool.MUTEX))
        c.pthread_cond_broadcast(load(pool + Pool.CONDITION))
        c.pthread_mutex_unlock(load(pool + Pool.MUTEX))
    while load(pool + Pool.THREADS) < helpers and start_thread(pool):
        store(pool + Pool.THREADS, load(pool + Pool.THREADS) + 1)


def has_unclaimed(job: int) -> int:
    for k in range(load(job + Job.SHARE_COUNT)):
        share = load(job + Job.SHARES) + k * SHARE_BYTES
        if atomic_load(share) < load(share + 8):
            return 1
    return 0


def start_thread(pool: int) -> int:
    thread = stack(8)
    attributes = stack(256)
    c.pthread_attr_init(attributes)
    c.pthread_attr_setstacksize(attributes, STACK_BYTES)
    failed = as_int(c.pthread_create(thread, attributes, serve, pool))
    c.pthread_attr_destroy(attributes)
    if failed:
        return 0
    return 1


def serve(pool: int) -> None:
    """A thread of the pool. It spins briefly between jobs, because launches come in bursts."""
    seen = 0
    thread = fetch_add(pool + Pool.STARTED, 1) + 1
    while True:
        deadline = now() + SPIN_NANOSECONDS
        while not changes_soon(pool + Pool.EPOCH, seen) and now() < deadline:
            c.sched_yield()
        if atomic_load(pool + Pool.EPOCH) == seen:
            c.pthread_mutex_lock(load(pool + Pool.MUTEX))
            fetch_add(pool + Pool.SLEEPERS, 1)
            while atomic_load(pool + Pool.EPOCH) == seen:
                c.pthread_cond_wait(load(pool + Pool.CONDITION), load(pool + Pool.MUTEX))
            fetch_add(pool + Pool.SLEEPERS, -1)
            c.pthread_mutex_unlock(load(pool + Pool.MUTEX))
        seen = atomic_load(pool + Pool.EPOCH)
        fetch_add(pool + Pool.ACTIVE, 1)
        job = atomic_load(pool + Pool.JOB)
        if job and fetch_add(job + Job.SEATS, -1) > 0:
            work(job, thread)
        fetch_add(pool + Pool.ACTIVE, -1)


def changes_soon(address: int, value: int) -> int:
    for _ in range(4000):
        if atomic_load(address) != value:
            return 1
    return 0


def withdraw(job: int) -> None:
    """Wait for the threads that joined the job. One that wakes too late finds none."""
    pool = load(load(job + Job.PROGRAM) + Program.POOL)
    atomic_store(pool + Pool.JOB, 0)
    deadline = now() + 10 * SPIN_NANOSECONDS
    active = atomic_load(pool + Pool.ACTIVE)
    while active:
        if not changes_soon(pool + Pool.ACTIVE, active):
            if now() < deadline:
                c.sched_yield()
            else:
                c.usleep(50)
                heed_signals(job)
        active = atomic_load(pool + Pool.ACTIVE)
    atomic_store(pool + Pool.OWNED, 0)


def prove_long(caller: int) -> None:
    function = load(caller + Caller.IF_LONG)
    if function:
        store(caller + Caller.IF_LONG, 0)
        c.call(function, load(caller + Caller.RING))


def release_gil(caller: int) -> None:
    if not load(caller + Caller.THREAD_STATE):
        store(caller + Caller.THREAD_STATE, c.PyEval_SaveThread())
        store(caller + Caller.SIGNALS_SEEN, now())


def retake_gil(caller: int) -> None:
    if load(caller + Caller.THREAD_STATE):
        prove_long(caller)
        c.PyEval_RestoreThread(load(caller + Caller.THREAD_STATE))
        store(caller + Caller.THREAD_STATE, 0)


def look_for_signals(caller: int, heed: int) -> None:
    """The GIL has been released."""
    if load(caller + Caller.DEADLINE):
        prove_long(caller)
        if now() >= atomic_load(load(caller + Caller.DEADLINE)):
            store(caller + Caller.RAISED, 1)
        return
    waited = now() - load(caller + Caller.SIGNALS_SEEN)
    if waited > SIGNAL_NANOSECONDS and not load(caller + Caller.RAISED):
        retake_gil(caller)
        may_go_on(caller, heed)
        release_gil(caller)


def may_go_on(caller: int, heed: int) -> int:
    """Called with the GIL."""
    result = 0
    if not as_int(c.PyErr_CheckSignals()):
        result = c.PyObject_CallNoArgs(heed)
    c.Py_DecRef(result)
    if not result:
        store(caller + Caller.RAISED, 1)
    return result


def heed_signals(job: int) -> None:
    look_for_signals(load(job + Job.CALLER), load(load(job + Job.PROGRAM) + Program.HEED))
    if load(load(job + Job.CALLER) + Caller.RAISED):
        fault_at(job, -1, 0, 0, 0)


def fault(worker: int, site: int, index: int, length: int) -> None:
    store(worker + Worker.FUEL, -1)
    fault_at(load(worker + Worker.JOB), load(worker + Worker.POSITION), site, index, length)


def fault_at(job: int, position: int, site: int, index: int, length: int) -> None:
    while swap(job + Job.FAULT_LOCK, 1):
        c.sched_yield()
    if position < load(job + Job.FAULT_POSITION):
        atomic_store(job + Job.FAULT_POSITION, position)
        store(job + Job.FAULT_SITE, site)
        store(job + Job.FAULT_INDEX, index)
        store(job + Job.FAULT_LENGTH, length)
    atomic_store(job + Job.FAULT_LOCK, 0)
    atomic_store(job + Job.STOPPING, 1)


def output(worker: int, record: int) -> None:
    """A kernel that prints has one thread, so this is the caller's."""
    job = load(worker + Worker.JOB)
    if not load(load(job + Job.CALLER) + Caller.RAISED):
        report(job, record)


def report(job: int, record: int) -> None:
    caller = load(job + Job.CALLER)
    was_released = load(caller + Caller.THREAD_STATE)
    retake_gil(caller)
    address = c.PyLong_FromVoidPtr(record)
    result = 0
    if address:
        result = c.PyObject_CallOneArg(load(load(job + Job.PROGRAM) + Program.REPORT), address)
    c.Py_DecRef(address)
    c.Py_DecRef(result)
    if was_released:
        c.PyEval_SaveThread()
        store(caller + Caller.THREAD_STATE, was_released)
    if not result:
        store(caller + Caller.RAISED, 1)
        fault_at(job, -1, 0, 0, 0)


def now() -> int:
    moment = stack(16)
    c.clock_gettime(CLOCK, moment)
    return load(moment) * 1_000_000_000 + load(moment + 8)
