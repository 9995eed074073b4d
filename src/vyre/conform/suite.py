"""The sections of the conformance suite, in the order in which they help a device's author."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from vyre.conform import (
    arrays,
    collectives,
    functions,
    generator,
    kernels,
    launches,
    library,
    operations,
    short,
)
from vyre.conform.checks import Check


def checks(section: str, seeds: range = range(0)) -> Iterator[Check]:
    """Only the random sections use `seeds`."""
    random: dict[str, Callable[[range], Iterator[Check]]] = {
        "short": partial(kernels.kernel_checks, short.generate),
        "kernels": partial(kernels.kernel_checks, generator.generate),
        "programs": kernels.program_checks,
    }
    fixed = {
        "arrays": arrays.checks,
        "operations": operations.checks,
        "collectives": collectives.checks,
        "launches": launches.checks,
        "math": functions.checks,
        "library": library.checks,
    }
    return random[section](seeds) if section in random else fixed[section]()
