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
    large,
    launches,
    library,
    operations,
    short,
)
from vyre.conform.checks import Check


def checks(section: str, seeds: range = range(0), size: int | None = None) -> Iterator[Check]:
    """Only the random sections use `seeds`, and only the large one uses `size`."""
    random: dict[str, Callable[[range], Iterator[Check]]] = {
        "short": partial(kernels.kernel_checks, short.generate),
        "kernels": partial(kernels.kernel_checks, generator.generate),
        "programs": kernels.program_checks,
    }
    fixed: dict[str, Callable[[], Iterator[Check]]] = {
        "arrays": arrays.checks,
        "operations": operations.checks,
        "collectives": collectives.checks,
        "launches": launches.checks,
        "math": functions.checks,
        "library": library.checks,
        "large": partial(large.checks, size),
    }
    return random[section](seeds) if section in random else fixed[section]()
