"""Seeded random kernels and programs as checks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from vyre.conform import compare
from vyre.conform.case import Case
from vyre.conform.checks import Check, Disagreement, is_declared
from vyre.conform.programs import compare as programs
from vyre.conform.shrinking import shrunk
from vyre.errors import Error
from vyre.runtime.backend import Capabilities
from vyre.runtime.device import Device


def _differences(case: Case, device: Device) -> list[str]:
    expected = compare.run(case, "reference")
    try:
        return compare.differences(expected, compare.run(case, device))
    except Exception as error:
        if is_declared(error):
            raise
        return [f"the device raises {type(error).__name__}: {error}"]


def check_case(case: Case, device: Device, shrinks: bool = True) -> None:
    if not (rows := _differences(case, device)):
        return

    def is_wrong(smaller: Case) -> bool:
        nonlocal rows
        try:
            found = _differences(smaller, device)
        except Error:
            return False
        rows = found or rows
        return bool(found)

    smallest = shrunk(case, is_wrong) if shrinks else case
    raise Disagreement("\n".join(rows), str(smallest))


def kernel_checks(
    generate: Callable[[int, Capabilities], Case], seeds: Iterable[int]
) -> Iterator[Check]:
    """Only the first that fails is shrunk: the others often have the same cause."""
    has_failed = False

    def check(seed: int, device: Device) -> None:
        nonlocal has_failed
        try:
            check_case(generate(seed, device.capabilities), device, shrinks=not has_failed)
        except Disagreement:
            has_failed = True
            raise

    return (Check(f"seed {seed}", partial(check, seed), seed) for seed in seeds)


def _check_program(seed: int, device: Device) -> None:
    if report := programs.check_seed(seed, device):
        raise Disagreement(report)


def program_checks(seeds: Iterable[int]) -> Iterator[Check]:
    return (Check(f"seed {seed}", partial(_check_program, seed), seed) for seed in seeds)
