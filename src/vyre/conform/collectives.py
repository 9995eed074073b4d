"""Atomics in each kind of memory, subgroup calls, tables and prefetches, on edge values."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from vyre.conform.case import ArrayArgument, Case, edge_values
from vyre.conform.checks import Check
from vyre.conform.kernels import check_case
from vyre.ir.rules import ATOMIC_KINDS
from vyre.ir.types import I64, SCALAR_TYPES, U8, ScalarType

_GROUP = 64
_PLACES = "cells, i", "near, vy.local_id()", "own, i % 3"


def _case(type: ScalarType, steps: Sequence[tuple[str, str]]) -> Case:
    """Each step is a statement, then an expression whose value is stored."""
    edges = edge_values(type)
    a, b = (np.resize(x, -(-x.size // _GROUP) * _GROUP) for x in np.meshgrid(edges, edges))
    lines = [
        f"@vy.kernel(workgroup={_GROUP})\ndef main(a: In, b: In, cells: InOut, out: Out):",
        f"near, own = vy.shared({type}, {_GROUP}), vy.local({type}, 3)",
        "i = vy.global_id()",
        "x, y = a[i], b[i]",
    ]
    for k, (first, result) in enumerate(steps):
        lines += [first, f"out[{k}, i] = {result}"]
    arrays = {"a": a, "b": b, "cells": a, "out": np.zeros((len(steps), len(a)), type.dtype)}
    arguments = {name: ArrayArgument(array) for name, array in arrays.items()}
    return Case("\n    ".join(lines) + "\n", (len(a),), arguments)


def atomics(type: ScalarType) -> Case:
    calls = [f"{kind}(@, y)" for kind, kinds in ATOMIC_KINDS.items() if type.kind in kinds]
    steps = []
    for call, place in itertools.product([*calls, "cas(@, y, x)", "cas(@, x, y)"], _PLACES):
        cell = place.replace(", ", "[") + "]"
        steps += [(f"{cell} = x", f"vy.atomic_{call.replace('@', place)}"), ("pass", cell)]
    return _case(type, steps)


def subgroups(type: ScalarType) -> Case:
    calls = ["min(x)", "max(y)", "shuffle(x, i * 7)", *["sum(x)"] * (type.kind != "b")]
    calls += ["shuffle(x, vy.local_id() % 32 ^ 5)", "compress(x, (x < y) | (i % 67 > 30))"]
    vote = f"{type}(vy.subgroup_ballot(x == y) >> (i * 5 + 3) % 32 & 1)"
    steps = [*(f"vy.subgroup_{call}" for call in calls), vote]
    return _case(type, [("pass", step) for step in steps])


def tables() -> Case:
    """Tables that are constant, the same in all lanes, and each lane's own."""
    spread = tuple(k * 37 % 256 for k in range(3, 19))
    shared = ", ".join(f"b[{k * 5}] ^ {byte}" for k, byte in enumerate(spread))
    own = ", ".join(f"y ^ {byte}" for byte in spread)
    calls = f"{spread}, x", f"({shared}), i", f"({own}), x + y", f"({shared}), len(a) - 3"
    return _case(U8, [("pass", f"vy.table_shuffle({call})") for call in calls])


def prefetches() -> Case:
    """No index is a fault."""
    places = [*_PLACES, "a, x", "b, -i", "out, (x, y)", "cells, len(a)"]
    return _case(I64, [(f"vy.prefetch({place})", "x") for place in places])


def checks() -> Iterator[Check]:
    yield Check("table shuffles", partial(check_case, tables()))
    yield Check("prefetches", partial(check_case, prefetches()))
    for type in SCALAR_TYPES.values():
        yield Check(f"atomics on {type}", partial(check_case, atomics(type)))
        yield Check(f"subgroups of {type}", partial(check_case, subgroups(type)))
