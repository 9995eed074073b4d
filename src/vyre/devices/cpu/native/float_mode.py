"""The ways into the native runtime, which run in the default floating-point mode.

The pool's threads are started from inside, so they inherit that mode, and they keep it. Reading the
mode takes a few cycles, and only a caller that is in another mode pays for writing it.
"""

from __future__ import annotations

from vyre.devices.cpu.native.entry import enter
from vyre.devices.cpu.native.pool import run
from vyre.devices.cpu.native.primitives import DEFAULT_MODE, MODE_BITS, float_mode, set_float_mode
from vyre.devices.cpu.native.routine import run_routine


def enter_in_default_mode(owner: int, args: int, count: int, keywords: int) -> int:
    mode = replace_mode()
    return restore_mode(mode, enter(owner, args, count, keywords))


def run_in_default_mode(program: int, words: int) -> int:
    mode = replace_mode()
    return restore_mode(mode, run(program, words))


def run_routine_in_default_mode(frame: int, inputs: int, results: int) -> int:
    mode = replace_mode()
    return restore_mode(mode, run_routine(frame, inputs, results))


def replace_mode() -> int:
    mode = float_mode()
    if mode & MODE_BITS != DEFAULT_MODE:
        set_float_mode(DEFAULT_MODE)
    return mode


def restore_mode(mode: int, result: int) -> int:
    if mode & MODE_BITS != DEFAULT_MODE:
        set_float_mode(mode)
    return result
