"""Turn a variant into WGSL: legalise its IR until only 32-bit words are left, then write it out."""

from __future__ import annotations

from typing import NamedTuple

from vyre.devices.clike.emitter import Emitter
from vyre.devices.clike.helpers import needed_by
from vyre.devices.clike.sites import Site
from vyre.devices.webgpu import abi, arithmetic, faults, floats
from vyre.devices.webgpu.dialect import Wgsl
from vyre.devices.webgpu.faults import waiting_loops
from vyre.ir.nodes import Kernel
from vyre.ir.types import ArrayType
from vyre.passes.float_bits import lower_floats_to_bits
from vyre.passes.narrow_integers import widen_narrow_integers
from vyre.passes.pipeline import optimise
from vyre.passes.reroll import reroll_f64
from vyre.passes.routines import TIDY
from vyre.passes.subgroups import lower_subgroups
from vyre.passes.vector_operations import expand_vector_operations
from vyre.passes.wide_integers import split_wide_integers
from vyre.passes.words import address_words
from vyre.runtime.variant import Variant


class Shader(NamedTuple):
    source: str
    sites: list[Site]
    shared_bytes: int


def _legalise(kernel: Kernel, contiguous: frozenset[int], features: abi.Features) -> Kernel:
    """Each pass may use what a later one removes."""
    kernel = reroll_f64(kernel)
    kernel = lower_subgroups(kernel, features.subgroups)
    kernel = address_words(kernel, contiguous, abi.LOCK_WORDS)
    kernel = lower_floats_to_bits(kernel)
    kernel = widen_narrow_integers(kernel)
    kernel = split_wide_integers(kernel, features.u64)
    return optimise(kernel, TIDY)


def generate(variant: Variant, features: abi.Features, slots: abi.Slots) -> Shader:
    signature = abi.Signature(variant.inlined, features)
    optimised = optimise(expand_vector_operations(variant.inlined))
    numbered, checks = faults.number_checks(optimised)
    kernel = _legalise(numbered, variant.contiguous, features)

    positions = [k for k, p in enumerate(optimised.params) if isinstance(p.type, ArrayType)]
    arrays = [param for param in kernel.params if isinstance(param.type, ArrayType)]
    words = dict(zip(positions, arrays, strict=False))
    bound = {words[k]: f"slot{slot}" for k, slot in zip(signature.arrays, slots, strict=True)}
    bound |= dict.fromkeys(arrays[len(positions) :], "record.locks")
    # The loops that legalising adds wait for nobody.
    dialect = Wgsl(kernel, bound, signature.group_size, may_wait=bool(waiting_loops(optimised)))
    out = Emitter(kernel, dialect)
    dialect.functions(out)
    body = "\n".join(dialect.routines() + out.lines)

    helpers = arithmetic.FUNCTIONS | (arithmetic.WIDE_FUNCTIONS if features.u64 else {})
    parts = [
        abi.RECORD_TYPE,
        f"@group(0) @binding(0) var<uniform> p: array<vec4u, {signature.nbytes // 16}>;",
        "@group(0) @binding(1) var<storage, read_write> record: Record;",
        *dialect.memory.declarations(signature.written_slots(slots)),
        faults.DECLARATIONS,
        floats.CONSTANTS,
        *needed_by(body, helpers | floats.functions(features) | faults.FUNCTIONS),
        body,
    ]
    sites = [Site.of(check, variant) for check in checks]
    return Shader("\n".join(parts) + "\n", sites, dialect.memory.shared_bytes)
