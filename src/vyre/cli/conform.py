"""Check that a device gives the reference's answers."""

from __future__ import annotations

import argparse
import json
import math
import shlex
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Any

from vyre import __version__
from vyre.errors import ArgumentError, Code, brief, printable
from vyre.runtime import registry
from vyre.runtime.device import Device

if TYPE_CHECKING:
    from vyre.conform.checks import Result, Status

SECTIONS = """
    arrays operations collectives launches math short kernels programs library large
""".split()
SEEDS = {"short": 100, "kernels": 30, "programs": 10}  # How many random ones, by default.
_STATUSES: tuple[Status, ...] = "passed", "failed", "unsupported"
_SHOWN = 10  # Failures, in each section.


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 19):
        raise argparse.ArgumentTypeError(f"{brief(text)} is not a whole number of 0 or more")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", metavar="NAME", help="the default is VYRE_DEVICE, or the CPU")
    add(
        "--only",
        choices=SECTIONS,
        nargs="+",
        action="extend",
        metavar="SECTION",
        help=f"run only these, of: {', '.join(SECTIONS)}",
    )
    add("--match", default="", metavar="TEXT", help="run only the checks with this in their names")
    add("--seed", type=_count, default=0, metavar="N", help="the first seed (default 0)")
    kinds = "short random kernels", "long random kernels", "random programs"
    for (section, count), kind in zip(SEEDS.items(), kinds, strict=True):
        add(
            f"--{section}",
            type=_count,
            default=count,
            metavar="N",
            help=f"{kind} (default {count})",
        )
    add("--size", type=_count, metavar="N", help="elements in the largest inputs of `large`")
    add("--json", action="store_true", help="print JSON, with a record for each check")


def run(options: argparse.Namespace) -> int:
    device = registry.current()[0] if options.device is None else registry.device(options.device)
    chosen = [section for section in SECTIONS if section in (options.only or SECTIONS)]
    results = {section: list(_results(section, device, options)) for section in chosen}
    results = {section: found for section, found in results.items() if found}
    if not results:
        fix = "leave out --match, or ask for at least one kernel or program."
        raise ArgumentError(Code.ARGUMENT_RANGE, "these options select no check", fix)
    if options.json:
        print(json.dumps(_record(device, results), indent=2))
    else:
        for line in _lines(device, results, options.size):
            print("\n".join(map(printable, line.split("\n"))))
    return int(any(r.status == "failed" for found in results.values() for r in found))


def _results(section: str, device: Device, options: argparse.Namespace) -> Iterator[Result]:
    from vyre.conform import checks, suite  # It loads the whole library.

    seeds = range(options.seed, options.seed + getattr(options, section, 0))
    for check in suite.checks(section, seeds, options.size):
        if options.match in check.name:
            # If the device takes the process down, this line says where.
            _show_progress(f"{section}: {check.name}")
            yield checks.result_of(check, device)
    _show_progress("")


def _show_progress(text: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)


def _worst(results: Sequence[Result]) -> Result | None:
    measured = (result for result in results if result.ulps is not None)
    return max(measured, key=lambda result: result.ulps or 0, default=None)


def _again(device: Device, section: str, result: Result, size: int | None) -> str:
    which = ["--match", result.name, *(["--size", str(size)] if size else [])]
    if result.seed is not None:
        which = ["--seed", str(result.seed), f"--{section}", "1"]
    return shlex.join(["vyre", "conform", "--device", device.name, "--only", section, *which])


def _lines(device: Device, results: dict[str, list[Result]], size: int | None) -> Iterator[str]:
    for section, found in results.items():
        failures = [result for result in found if result.status == "failed"]
        for result in failures[:_SHOWN]:
            yield f"FAILED {section}: {result.name}"
            yield indent("\n\n".join(filter(None, (result.detail, result.kernel.strip()))), "    ")
            yield f"    To run it again: {_again(device, section, result, size)}\n"
        if len(failures) > _SHOWN:
            yield f"{len(failures) - _SHOWN} more failed in {section}; --json has them all.\n"
    yield f"{device.name}: {device.capabilities.description}\n"
    yield f"{'Section':12} Passed  Failed  Unsupported  Worst float error"
    everything = [result for found in results.values() for result in found]
    for section, found in {**results, "total": everything}.items():
        counts, worst, error = Counter(result.status for result in found), _worst(found), ""
        if worst:
            error = f"{worst.ulps:,.0f} ULP" + (f", in {worst.name}" if worst.ulps else "")
        passed, failed, unsupported = (counts[status] for status in _STATUSES)
        yield f"{section:12} {passed:6}  {failed:6}  {unsupported:11}  {error}".rstrip()


def _number(ulps: float | None) -> int | str | None:
    return None if ulps is None else "infinite" if math.isinf(ulps) else int(ulps)


def _record(device: Device, results: dict[str, list[Result]]) -> dict[str, Any]:
    everything = [result for found in results.values() for result in found]
    counts, worst = Counter(result.status for result in everything), _worst(everything)
    return {
        "vyre": __version__,
        "device": device.name,
        "description": device.capabilities.description,
        **{status: counts[status] for status in _STATUSES},
        "worst_ulps": _number(worst.ulps if worst else None),
        "checks": [
            {"section": section, **result._asdict(), "ulps": _number(result.ulps)}
            for section, found in results.items()
            for result in found
        ],
    }
