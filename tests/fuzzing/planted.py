"""Targets with faults, which show that the fuzzer can fail."""

import ctypes

import numpy as np


def misbehave(seed):
    if seed == 0:
        np.ones(3 << 30, np.uint8)
    if seed == 1:
        ctypes.string_at(0)
    while seed == 2:
        pass
    return "ran"


def artifact_with_plain_errors(seed):
    from fuzzing.artifacts import artifact  # Here, so that the other children start sooner.
    from vyre.artifact import loading

    loading.container.malformed = lambda name, reason: KeyError(reason)
    return artifact(seed)
