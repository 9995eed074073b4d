"""A kernel's machine code with what is needed to run it, and the caches that hold it."""

from __future__ import annotations

import json
from typing import Any

from vyre.devices.cpu import binding, jit
from vyre.devices.cpu.native.records import COST_UNIT
from vyre.devices.cpu.target import host
from vyre.forks import new_lock
from vyre.immutable import immutable
from vyre.ir import ops
from vyre.runtime import cache
from vyre.runtime.interrupts import interruptibly
from vyre.runtime.lru import Lru
from vyre.runtime.variant import Variant


@immutable
class Binary:
    code: jit.Loaded
    width: int
    cost: int
    scratch_bytes: int
    has_loops: bool
    # For each check and print: its operation, attribute, operand types and location's number.
    sites: list[tuple[str, Any, list[str], int | None]]


_loaded: Lru[tuple[str, int | None], Binary] = Lru(256)
# Threads that shared the GIL would all finish late, and leave the other cores idle until then.
_generating = new_lock()


def binary(variant: Variant, width: int | None) -> Binary:
    if stored := cache.trusted(_key(variant, width)):
        return _load(stored)
    found = _loaded.get((variant.digest, width))
    if found is None:
        found = _load(entry(variant, width)[1])
        _loaded.put((variant.digest, width), found)
    return found


def is_built(variant: Variant, width: int | None) -> bool:
    """Whether `binary` is likely to have nothing to compile."""
    return bool(_loaded.get((variant.digest, width))) or cache.holds(_key(variant, width))


def entry(variant: Variant, width: int | None) -> tuple[str, bytes]:
    """The variant's name and contents in the disk cache."""
    key = _key(variant, width)
    return cache.name_of(key), cache.fetch(key, lambda: _build(variant, width))


def _key(variant: Variant, width: int | None) -> str:
    return f"cpu {variant.digest} {width} {host()} {binding.version()}"


def _load(contents: bytes) -> Binary:
    facts, _, code = contents.partition(b"\n")
    return Binary(jit.Loaded(code, "kernel"), **json.loads(facts))


def _build(variant: Variant, width: int | None) -> bytes:
    from vyre.devices.cpu.codegen import generate  # A warm cache needs none of the compiler.

    with _generating:
        generated = generate(variant, host(), width)
    facts = {
        "width": generated.schedule.width,
        "cost": max(round(generated.schedule.cost * COST_UNIT), 1),
        "scratch_bytes": generated.scratch_bytes,
        "has_loops": generated.kernel.uses(ops.FOR, ops.LOOP),
        "sites": [
            (
                op.code.name,
                op.attr,
                [arg.scalar.name for arg in op.args],
                variant.locations[op.location] if op.location else None,
            )
            for op in generated.sites
        ],
    }
    code = interruptibly(jit.object_code, generated.text, host())
    return json.dumps(facts).encode() + b"\n" + code
