"""The sections of the conformance suite, in the order in which they help a device's author."""

from __future__ import annotations

from collections.abc import Iterator

from vyre.conform import arrays, collectives, functions, kernels, launches, library, operations
from vyre.conform.checks import Check


def checks(section: str, seeds: range = range(0)) -> Iterator[Check]:
    """Only the random sections use `seeds`."""
    random = {"kernels": kernels.kernel_checks, "programs": kernels.program_checks}
    fixed = {
        "arrays": arrays.checks,
        "operations": operations.checks,
        "collectives": collectives.checks,
        "launches": launches.checks,
        "math": functions.checks,
        "library": library.checks,
    }
    return random[section](seeds) if section in random else fixed[section]()
