"""The programs that the tests of serving share, so that each is compiled once."""

import time
from contextlib import contextmanager

import numpy as np

import vyre as vy
from vyre import In, InOut, Out, i32

PATIENCE = 120
WEIGHTS = np.linspace(-1, 1, 40 * 3, dtype=np.float32).reshape(40, 3)


@vy.program
def score(x, scale):
    """Several stages, a temporary, a captured array, and results of three kinds."""
    hidden = np.tanh(x @ WEIGHTS) * scale
    return {"rows": hidden - hidden.max(axis=0), "total": hidden.sum()}


@vy.program
def positives(x):
    return x[x > 0]


@vy.kernel
def _look_up(table: In[i32], keys: In[i32], out: Out[i32], runs: InOut[i32]):
    i = vy.global_id()
    if i == 0:
        runs[0] += 1
    out[i] = table[keys[i]]


@vy.program
def look_up(table, keys, runs):
    """It counts its runs, and faults on a key that is out of range."""
    out = vy.empty_like(keys)
    _look_up[len(keys)](table, keys, out, runs)
    return out


@vy.kernel
def _hold(gate: InOut[i32]):
    vy.atomic_add(gate, 1, 1)
    while vy.atomic_add(gate, gate[2], 0) == 0:
        pass


@vy.program
def hold(gate):
    """It sets gate[1], and runs until gate[0] is set."""
    _hold[1](gate)


@vy.program
def take_turn(clock):
    clock += 1
    return clock[0]


PROGRAMS = {each.__name__: each for each in (score, positives, look_up, hold, take_turn)}
TABLE = np.arange(10, dtype=np.int32) ** 2


def ints(*values):
    return np.array(values, np.int32)


def until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.001)


@contextmanager
def held(server):
    """Keep one of the CPU's workers busy."""
    future = server.submit("hold", gate := ints(0, 0, 0))
    try:
        until(lambda: gate[1])
        yield future
    finally:
        gate[0] = 1


def bits(result):
    if isinstance(result, dict):
        return {name: bits(item) for name, item in result.items()}
    return type(result), result.dtype, result.shape, np.asarray(result).tobytes()
