"""The IR of short kernels, ways to look into it, and a reference that runs it after passes."""

import copy
from collections import Counter

import numpy as np
from kernel_text import kernel

import vyre as vy
from vyre import ir
from vyre.devices.reference.backend import ReferenceBackend
from vyre.ir import ops
from vyre.passes.pipeline import PASSES, optimise
from vyre.runtime.device import Device

PARAMETERS = "x: In[i32], y: InOut[i32], z: InOut[i32], n: i32, u: u32, big: i64, r: f32"


def arguments(length=8, n=3):
    x = np.arange(length, dtype="i4")
    return [x, x * 0 + 1, x * 0 + 2, n, 5, 7, 1.5]


def written(body, above="", options=""):
    """`body` has PARAMETERS and an i32 id `i`. A semicolon after a space starts a new line."""
    return kernel(
        PARAMETERS, "i = i32(vy.global_id())\n" + body.replace(" ;", "\n"), above, options
    )


def lowered(body, above="", options=""):
    with vy.device("reference"):
        return ir.parse(written(body, above, options).inspect(64, *arguments()).ir)


def optimised(body, above="", options="", passes=PASSES):
    result = optimise(lowered(body, above, options), passes)
    ir.verify(result)
    return result


def counts(kernel):
    return Counter(op.code.name for op in kernel.body.walk())


def in_loops(kernel):
    """The counts of the operations that are inside some loop."""
    inside = {o for op in kernel.body.walk() if op.is_loop for o in op.body.walk()}
    return Counter(op.code.name for op in inside)


def printed(kernel):
    """The value that the kernel's first `print` is given."""
    return next(op for op in kernel.body.walk() if op.code is ops.PRINT).args[0]


class _AfterPasses(ReferenceBackend):
    def __init__(self, passes):
        super().__init__(0)
        self.passes = passes

    def compile(self, variant):
        variant = copy.copy(variant)
        for step in self.passes:
            variant.kernel = variant.inlined = step(variant.inlined)
            ir.verify(variant.kernel)
        return super().compile(variant)


def reference_after(passes):
    """A device that interprets what `passes` make of a kernel, verified after each one."""
    return Device("reference", _AfterPasses(passes))
