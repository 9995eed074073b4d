"""The processor to compile for."""

from __future__ import annotations

from functools import cache, cached_property

from vyre.devices.cpu import binding
from vyre.immutable import immutable


@immutable
class Target:
    triple: str
    cpu: str
    features: str
    max_vector_bytes: int = 64

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self._features

    @cached_property
    def _features(self) -> frozenset[str]:
        return frozenset(self.features.split(","))

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_mask_registers(self) -> bool:
        return self.has("avx512bw") and self.has("avx512vl")

    @property
    def vector_bytes(self) -> int:
        widest = 64 if self.has_mask_registers else 32 if self.has("avx2") else 16
        return min(widest, self.max_vector_bytes)

    @property
    def slows_at_512_bits(self) -> bool:
        """Whether the widest instructions lower the clock, also for the code around them."""
        return self.cpu in ("skylake-avx512", "cascadelake", "cooperlake")

    @property
    def has_jump_erratum(self) -> bool:
        """Whether a jump at a 32-byte boundary keeps its loop out of the decoded-code cache."""
        return self.cpu in ("skylake", "skylake-avx512", "cascadelake")

    @property
    def attributes(self) -> str:
        """For each function that holds vector code."""
        bits = self.vector_bytes * 8
        return f'nounwind "prefer-vector-width"="{bits}" "min-legal-vector-width"="{bits}"'

    @property
    def byte_shuffle(self) -> tuple[str, int] | None:
        """The intrinsic that looks up bytes in a table of 16, and how many it takes at once."""
        if self.has("avx2"):
            return "llvm.x86.avx2.pshuf.b", 32
        if self.has("ssse3"):
            return "llvm.x86.ssse3.pshuf.b.128", 16
        is_arm = self.triple.startswith(("aarch64", "arm64"))
        return ("llvm.aarch64.neon.tbl1.v16i8", 16) if is_arm else None

    def has_gathers(self, element_bytes: int) -> bool:
        """Quick ones, as from Sapphire Rapids on. Skylake's make a search twice as slow."""
        return self.has("avx512fp16") and self.has_mask_registers and element_bytes >= 4

    def has_masked_access(self, element_bytes: int) -> bool:
        return self.has_mask_registers or (self.has("avx2") and element_bytes >= 4)


@cache
def host() -> Target:
    # LLVM cannot list the features on some systems; the CPU's name then implies them.
    features = sorted(binding.text("GetHostCPUFeatures").split(","), key=lambda each: each[1:])
    triple, cpu = binding.text("GetProcessTriple"), binding.text("GetHostCPUName")
    return Target(triple, cpu, ",".join(filter(None, features)))
