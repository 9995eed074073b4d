"""Compiled code reports a failed check by number, and its site turns that into an error."""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre.errors import KernelFault
from vyre.ir import ops
from vyre.ir.nodes import Op
from vyre.ir.types import I64
from vyre.runtime import faults
from vyre.runtime.variant import Variant


class Site(NamedTuple):
    """A check in compiled code. `location` is a number from `Variant.locations`."""

    operation: str
    attr: Any
    is_signed: bool
    location: int | None

    @staticmethod
    def of(check: Op, variant: Variant) -> Site:
        location = variant.locations[check.location] if check.location else None
        return Site(check.code.name, check.attr, check.args[0].scalar.is_signed, location)

    def error(self, variant: Variant, index: int, length: int) -> KernelFault:
        """`index` is the checked value, as an unsigned 64-bit number."""
        place = None if self.location is None else list(variant.locations)[self.location]
        values = I64.wrap(index) if self.is_signed else index, length
        return faults.fault(ops.OPCODES[self.operation], self.attr, place, values)
