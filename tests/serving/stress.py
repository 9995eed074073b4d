"""Mixed jobs from eight threads, with faults, timeouts and cancellations.

`make stress` runs a million of them, and checks that memory does not grow.
"""

import argparse
import gc
import itertools
import random
import resource
from collections import Counter
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import numpy as np
from serving.served import PATIENCE, PROGRAMS, TABLE, ints

import vyre as vy

THREADS, BURST = 8, 50
_ALLOWED_GROWTH_KB = 4096


def _submit(server, rng):
    """A future, the count of its runs, the ways in which it may end, and its right result."""
    runs, priority, roll = ints(0), rng.randrange(-2, 3), rng.random()
    keys = ints(*rng.choices(range(len(TABLE)), k=rng.choice((1, 5, 300))))
    if roll < 0.2:
        x = keys.astype(np.float32) - 4
        return server.submit("positives", x, priority=priority), None, {"completed"}, x[x > 0]
    if roll < 0.202:
        return server.submit("hold", ints(0, 0, 0), timeout=0.0005), None, {"timed_out"}, None
    if roll < 0.21:
        return server.submit("look_up", TABLE), None, {"failed"}, None
    if roll < 0.26:
        return server.submit("look_up", TABLE, ints(77), runs), runs, {"failed"}, None
    future = server.submit("look_up", TABLE, keys, runs, priority=priority)
    is_cancelled = roll < 0.45 and future.cancel()
    return future, runs, {"cancelled" if is_cancelled else "completed"}, TABLE[keys]


def _ending(future, expected):
    try:
        result = future.result(PATIENCE)
    except CancelledError:
        return "cancelled"
    except vy.Error as error:
        return "timed_out" if isinstance(error, TimeoutError) else "failed"
    assert result.tolist() == expected.tolist()
    return "completed"


def _client(server, count, told, seed):
    rng, endings = random.Random(seed), Counter()
    for _ in range(count // BURST):
        jobs = [_submit(server, rng) for _ in range(BURST)]
        for future, *_ in jobs[::10]:
            future.add_done_callback(lambda _: next(told))
        for future, runs, allowed, expected in jobs:
            endings[ending := _ending(future, expected)] += 1
            assert ending in allowed
            assert runs is None or runs[0] == (ending != "cancelled")
    return endings


def stress(count, rounds=1, after_round=lambda: None):
    endings, told = Counter(), itertools.count()
    with vy.serve(PROGRAMS, capacity=128) as server, ThreadPoolExecutor(THREADS) as threads:
        for round in range(rounds):
            seeds = range(round * THREADS, (round + 1) * THREADS)
            client = partial(_client, server, count // rounds // THREADS, told)
            endings += sum(threads.map(client, seeds), Counter())
            after_round()
    stats = server.stats
    assert stats.submitted == endings.total() == count == 10 * next(told)
    assert {name: getattr(stats, name) for name in endings} == endings
    return endings


def _main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000, help="a multiple of 4,000")
    peaks = []

    def note():
        gc.collect()
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)

    endings = stress(parser.parse_args().jobs, 10, note)
    print(f"{dict(endings)}\npeak kB after each tenth: {peaks}")
    assert peaks[-1] - peaks[1] < _ALLOWED_GROWTH_KB


if __name__ == "__main__":
    _main()
