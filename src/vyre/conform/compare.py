"""Run a case on a device and on the reference, and say how the results differ."""

from __future__ import annotations

import numpy as np

from vyre.api.from_source import from_source
from vyre.conform.case import Case
from vyre.errors import Code, KernelFault
from vyre.ir.evaluate import bits
from vyre.runtime import registry
from vyre.runtime.arguments import HostArray
from vyre.runtime.device import Device

Outcome = dict[str, HostArray] | KernelFault


def run(case: Case, device: str | Device) -> Outcome:
    """The case's buffers after a launch on `device`, or the fault that it raised."""
    args, buffers = case.allocate()
    try:
        with registry.device(device):
            from_source(case.source)[case.grid](*args)
    except KernelFault as fault:
        if fault.code == Code.DATA_RACE:
            raise
        return fault
    return buffers


def differences(expected: Outcome, found: Outcome) -> list[str]:
    """Any NaN matches any other. So does any fault, as invocations have no order."""
    if isinstance(expected, KernelFault) or isinstance(found, KernelFault):
        if isinstance(expected, KernelFault) and isinstance(found, KernelFault):
            return []
        if isinstance(found, KernelFault):
            return [f"only the device faults: {found}"]
        return [f"only the reference faults: {expected}"]
    rows = []
    for name, want in expected.items():
        got = found[name]
        wrong = np.argwhere((bits(want) != bits(got)) & ~(np.isnan(want) & np.isnan(got)))
        if len(wrong):
            first = tuple(wrong[0].tolist())
            rows.append(
                f"the buffer of {name} differs in {len(wrong)} of {want.size} elements; "
                f"at {list(first)} it holds {got[first]!r}, not {want[first]!r}"
            )
    return rows
