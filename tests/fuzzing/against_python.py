"""Random kernels beside CPython, and random programs beside NumPy, on the default device.

They are all valid, so here one of vyre's errors is a finding too.
"""

from contextlib import contextmanager

from frontend import python_numbers, test_control_flow_matches_python
from numpy_programs import generator, statements

import vyre as vy


@contextmanager
def _nothing_refused():
    try:
        yield
    except vy.Error as error:
        raise AssertionError(str(error)) from error


@_nothing_refused()
def kernels(seed):
    if seed % 4 == 0:
        test_control_flow_matches_python.check(seed)
        return "agreed"
    return "agreed" if python_numbers.check(seed) else "always overflowed"


@_nothing_refused()
def programs(seed):
    generate = (statements if seed % 4 == 0 else generator).generate
    runs = range(2 if seed % 5 == 0 else 1)  # The second finds its routines in the disk cache.
    compared = [generator.check(seed, None, seed % 3 > 0, generate) for _ in runs]
    return "agreed" if all(compared) else "gave no result"
