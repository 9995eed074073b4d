"""Compile for the CPU in ways that it would not choose, and that small kernels would not reach."""

from contextlib import contextmanager

import pytest

from vyre.devices.cpu import binary, outlining, schedule, streaming
from vyre.devices.cpu.backend import CpuBackend
from vyre.devices.cpu.target import Target, host
from vyre.runtime.device import Device
from vyre.runtime.lru import Lru

_X86 = host().triple if host().is_x86 else "x86_64-unknown-linux-gnu"
_AVX = "+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt,+avx"
_AVX512 = f"{_AVX},+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512cd"

TARGETS = {
    "host": host(),
    "sse2": Target(_X86, "x86-64", "+sse2"),
    "avx": Target(_X86, "x86-64", _AVX),
    "avx512": Target(_X86, "x86-64", _AVX512),
    "skylake": Target(_X86, "skylake-avx512", _AVX512),
    "aarch64": Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
}


class _WithMaskRegisters(Target):
    """Gets the IR that is written for AVX-512, which LLVM can lower for any processor."""

    has_mask_registers = True
    slows_at_512_bits = False

    def has_gathers(self, element_bytes):
        return element_bytes >= 4


TARGETS["masks"] = _WithMaskRegisters(host().triple, host().cpu, host().features)


def _can_run(target):
    needed = (feature[1:] for feature in target.features.split(",") if feature[:1] == "+")
    return target.triple == host().triple and all(map(host().has, needed))


RUNNABLE = [name for name, target in TARGETS.items() if _can_run(target)]


@contextmanager
def forced(width=None, target="host", outline=False, stream=False, serial=False, strips=None):
    """A CPU device, entered. The caches know nothing of these choices, so they are left out."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(binary, "host", lambda: TARGETS[target])
        patch.setattr(binary, "_loaded", Lru(1))
        patch.setattr(binary.cache, "fetch", lambda key, build: build())
        if outline:
            patch.setattr(outlining, "_MAX_INLINE", 12)
            patch.setattr(outlining, "_PART", 5)
        if serial:
            patch.setattr(schedule, "_GATHER", 1000)
        if strips is not None:
            patch.setattr(schedule, "_STRIP_COST", 1000 * strips)
        if stream:
            patch.setattr(streaming, "_MIN_BYTES", 0)
            patch.setattr(streaming, "_MIN_ROW_BYTES", 1)
        with Device("cpu", CpuBackend(0, width)) as device:
            yield device
