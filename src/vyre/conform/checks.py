"""What a check is, and how its result is judged."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from traceback import walk_tb
from typing import Any, Literal, NamedTuple

import numpy as np

from vyre.errors import Error, UnsupportedError
from vyre.ir.evaluate import bits
from vyre.runtime.device import Device
from vyre.runtime.support import check_support

Status = Literal["passed", "failed", "unsupported"]


class Disagreement(Exception):
    """The device's answer is wrong. `kernel` is text that shows it."""

    def __init__(self, what: str, kernel: str = "", ulps: float | None = None) -> None:
        super().__init__(what)
        self.kernel = kernel
        self.ulps = ulps


class Check(NamedTuple):
    name: str
    run: Callable[[Device], float | None]  # Returns its worst float error, if it measures one.
    seed: int | None = None


class Result(NamedTuple):
    name: str
    status: Status
    seed: int | None = None
    ulps: float | None = None
    detail: str = ""
    kernel: str = ""


def is_declared(error: Exception) -> bool:
    """Whether it reports a lack or a limit that the device's capabilities state."""
    *_, (raiser, _) = walk_tb(error.__traceback__)
    return isinstance(error, Error) and raiser.f_code is check_support.__code__


def result_of(check: Check, device: Device) -> Result:
    name, run, seed = check
    try:
        with device:
            return Result(name, "passed", seed, run(device))
    except Disagreement as error:
        return Result(name, "failed", seed, error.ulps, str(error), error.kernel)
    except Exception as error:  # A device under construction may raise anything.
        if isinstance(error, Error) and is_declared(error):
            return Result(name, "unsupported", seed, None, error.message)
        if isinstance(error, UnsupportedError):
            detail = f"the device refuses what its capabilities allow: {error.message}"
            return Result(name, "failed", seed, None, detail)
        return Result(name, "failed", seed, None, f"{type(error).__name__}: {error}")


def ulps_apart(expected: Any, found: Any) -> Any:
    """How many floats lie between each pair. A NaN is infinitely far from all but another."""
    sign = 1 << 8 * expected.itemsize - 1
    (a, a_sign), (b, b_sign) = ((bits(x) & sign - 1, bits(x) >= sign) for x in (expected, found))
    apart = np.where(a_sign == b_sign, np.maximum(a, b) - np.minimum(a, b), a + b + 1)
    nans = np.isnan(expected), np.isnan(found)
    return np.where(nans[0] & nans[1], 0, np.where(nans[0] | nans[1], math.inf, apart))


def expect(found: Any, expected: Any, what: str, operands: Sequence[Any] = ()) -> float | None:
    """Require the same bits, NaN payloads aside. For floats, return the worst error in ULP."""
    found, expected = np.asarray(found), np.asarray(expected)
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        sides = (f"{side.dtype}{list(side.shape)}" for side in (found, expected))
        raise Disagreement(f"{what} is {', not '.join(sides)}")
    found, expected, is_float = found.ravel(), expected.ravel(), found.dtype.kind == "f"
    if found.tobytes() == expected.tobytes():  # Much quicker than measuring errors.
        return 0.0 if is_float else None
    if found.dtype == bool:  # NumPy would take any byte but zero for True.
        found, expected = found.view(np.uint8), expected.view(np.uint8)
    errors = ulps_apart(expected, found) if is_float else np.where(found == expected, 0, math.inf)
    worst = float(errors.max(initial=0))
    if worst:
        k = int(errors.argmax())
        where = f"of {', '.join(str(x[k]) for x in operands)}" if operands else f"at {k}"
        count = f"{np.count_nonzero(errors)} of {found.size} are wrong"
        message = f"{what} {where} is {found[k]}, not {expected[k]}; {count}"
        raise Disagreement(message, ulps=worst if is_float else None)
    return worst if is_float else None
