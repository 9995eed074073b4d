"""A kernel's cubin with what is needed to launch it, and the caches that hold it."""

from __future__ import annotations

import json
import struct
from dataclasses import dataclass

from vyre.devices.clike.sites import Site
from vyre.devices.cuda import abi, nvrtc
from vyre.ir.printer import to_text
from vyre.runtime import cache
from vyre.runtime.listing import Listing
from vyre.runtime.lru import Lru
from vyre.runtime.variant import Variant


@dataclass(frozen=True)
class Binary:
    """Variants with one digest share it, so it holds no file names or lines."""

    cubin: bytes
    source: str
    sites: tuple[Site, ...]
    parameters: struct.Struct
    lanes: int


_compiled: Lru[tuple[str, str], Binary] = Lru(256)


def compile_variant(variant: Variant, arch: str) -> Binary:
    """Compile for an architecture such as "sm_90". This needs neither a GPU nor a driver."""
    if stored := cache.trusted(_key(variant, arch)):
        return _load(variant, stored)
    found = _compiled.get((variant.digest, arch))
    if found is None:
        found = _load(variant, entry(variant, arch)[1])
        _compiled.put((variant.digest, arch), found)
    return found


def entry(variant: Variant, arch: str) -> tuple[str, bytes]:
    """The variant's name and contents in the disk cache."""
    key = _key(variant, arch)
    return cache.name_of(key), cache.fetch(key, lambda: _build(variant, arch))


def _key(variant: Variant, arch: str) -> str:
    return f"cuda {variant.digest} {nvrtc.options(arch)} {nvrtc.version()}"


def _load(variant: Variant, contents: bytes) -> Binary:
    line, _, cubin = contents.partition(b"\n")
    source, sites, lanes = json.loads(line)
    layout = abi.fields([param.type for param in variant.inlined.params])
    sites = tuple(Site(*site) for site in sites)
    return Binary(cubin, source, sites, abi.parameters(layout), lanes)


def _build(variant: Variant, arch: str) -> bytes:
    from vyre.devices.cuda.codegen import generate  # A warm cache needs none of the compiler.

    generated = generate(variant)
    facts = json.dumps([generated.source, generated.sites, generated.lanes])
    return facts.encode() + b"\n" + nvrtc.compile_source(generated.source, arch).cubin


def listing(variant: Variant, arch: str) -> Listing:
    """The optimised IR, the CUDA C and the PTX."""
    from vyre.devices.cuda.codegen import generate

    generated = generate(variant)
    ptx = nvrtc.compile_source(generated.source, arch).ptx
    return Listing(to_text(generated.kernel), source=generated.source, assembly=ptx)
