"""What the optimiser made of a kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from vyre.ir.nodes import Kernel


class Verdict(StrEnum):
    """The texts are part of the file format."""

    REWRITTEN = "rewritten"
    NO_CHEAPER = "no cheaper form"
    NO_INTEGER_WORK = "no integer work"
    TOO_LARGE = "too large"
    NO_CPU = "no CPU device to optimise on"


@dataclass(frozen=True)
class Outcome:
    """`rules` counts, by name, the matches that added to the e-graph."""

    verdict: Verdict
    kernel: Kernel | None = None
    before: int = 0
    after: int = 0
    rules: Mapping[str, int] = field(default_factory=dict)
