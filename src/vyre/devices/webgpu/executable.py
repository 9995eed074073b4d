"""A compiled kernel. It has a shader for each way in which its arrays have shared buffers."""

from __future__ import annotations

import json
from typing import NamedTuple

from vyre.devices.clike.sites import Site
from vyre.devices.webgpu import abi
from vyre.errors import Code, LimitError
from vyre.ir.printer import to_text
from vyre.runtime import cache
from vyre.runtime.executable import Executable
from vyre.runtime.listing import Listing
from vyre.runtime.variant import Variant

# For the flag by which a workgroup agrees to leave.
FLAG_BYTES = 16


class Target(NamedTuple):
    """What a shader must fit."""

    features: abi.Features
    slots: int
    shared_bytes: int
    parameter_bytes: int


class WebGpuExecutable(Executable):
    def __init__(self, variant: Variant, target: Target, tag: int) -> None:
        super().__init__(variant)
        self.tag = tag
        self.signature = abi.Signature(variant.inlined, target.features)
        self.sites: list[Site] = []
        self._target = target
        fix = "pass numbers in an array, and join small arrays into one."
        self._check("of arguments", self.signature.nbytes, target.parameter_bytes, fix)
        # If each array has its own buffer, and those that find no slot share the last.
        self.usual_slots = tuple(
            min(k, target.slots - 1) for k in range(len(self.signature.arrays))
        )

    def source(self, slots: abi.Slots) -> str:
        def build() -> bytes:
            from vyre.devices.webgpu.codegen import generate  # A warm cache needs no compiler.

            return json.dumps(generate(self.variant, self._target.features, slots)).encode()

        key = f"webgpu {self.variant.digest} {self._target.features} {slots}"
        text, sites, shared_bytes = json.loads(cache.fetch(key, build))
        # wgpu does not check this.
        fix = (
            "make its vy.shared arrays smaller or fewer: each is padded to 16 bytes, "
            "and subgroup operations may take 4 bytes for each invocation."
        )
        self._check("of shared memory", shared_bytes + FLAG_BYTES, self._target.shared_bytes, fix)
        self.sites = [Site(*site) for site in sites]
        return str(text)

    def listing(self) -> Listing:
        from vyre.passes.pipeline import optimise

        ir = to_text(optimise(self.variant.inlined))
        return Listing(ir, source=self.source(self.usual_slots))

    def _check(self, what: str, needed: int, allowed: int, fix: str) -> None:
        if needed > allowed:
            name = self.variant.inlined.name
            message = f"{name} needs {needed} bytes {what}, and webgpu allows {allowed}"
            raise LimitError(Code.TOO_MUCH_MEMORY, message, fix)
