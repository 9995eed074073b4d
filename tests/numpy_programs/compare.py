"""Compare a traced function with NumPy running the same function."""

import copy
import dataclasses
import warnings

import numpy as np
from numpy_programs.staged import Staged

from vyre.array import interpret


def assert_same(found, expected, where="the result", exact=False):
    """Types, dtypes and shapes must be equal, and floats close."""
    assert type(found) is type(expected), f"{where} is {type(found)}, not {type(expected)}"
    if dataclasses.is_dataclass(expected):
        found, expected = vars(found), vars(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected), where
        found, expected = list(found.values()), list(expected.values())
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected), where
        for k, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{where}[{k}]", exact)
    elif isinstance(expected, np.ndarray | np.number | float | complex):
        found, expected = np.asarray(found), np.asarray(expected)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), where
        if exact or expected.dtype.kind not in "fc":
            np.testing.assert_array_equal(found, expected, where)
        else:
            rtol = 2e-4 if np.finfo(expected.dtype).bits == 32 else 1e-9
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(found, expected, rtol, rtol * scale * 0.1, err_msg=where)
    else:
        assert found == expected or not isinstance(expected, int | str | np.bool_), where


def run_both(staged, *args, exact=False):
    """Check the result and the changed arguments of one call, and give the result."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        expected = staged.function(*theirs)
    found = staged(*ours)
    assert_same(found, expected, exact=exact)
    assert_same(ours, theirs, "the arguments", exact)
    return found


def check(function, *calls, run=interpret, traces=1, speculates=True):
    """Each call is a tuple of arguments. Together they must need just so many `traces`."""
    staged = Staged(function, run, speculates)
    for args in calls:
        run_both(staged, *args)
    assert traces is None or len(staged.traces) == traces
    return staged
