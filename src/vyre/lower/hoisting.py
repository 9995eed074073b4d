"""Move ahead of a loop the arrays and checks that every iteration would compute alike."""

from __future__ import annotations

from dataclasses import replace

from vyre.lower.dependence import can_fault
from vyre.lower.expressions import Buffer, free_in, is_positive
from vyre.lower.statements import (
    Block,
    Branch,
    Check,
    Define,
    Grid,
    Loop,
    Statement,
    walk,
    with_blocks,
)


def hoist_invariants(block: Block) -> Block:
    result: list[Statement] = []
    for old in block:
        new = old if isinstance(old, Grid) else with_blocks(old, hoist_invariants)
        result += _hoisted(new) if isinstance(new, Loop) else [new]
    return tuple(result)


def _hoisted(loop: Loop) -> Block:
    if loop.count is None or loop.condition:
        return (loop,)
    before: list[Statement] = []
    rest, place = list(loop.body), 0
    while rest and isinstance(rest[0], Check) and _is_fixed(rest[0], loop):
        before.append(rest.pop(0))
    # What follows any other check relies on it.
    while place < len(rest) and not can_fault(*rest[: place + 1]):
        end = place + 1 + isinstance(rest[place], Define)
        part, others = rest[place:end], rest[:place] + rest[end:]
        if _is_invariant(part, others, loop):
            before, rest = before + part, others
        else:
            place += 1
    if not before:
        return (loop,)
    # Its indices may be in range only if the loop runs.
    return Branch(is_positive(loop.count), tuple(before), is_ours=True), replace(
        loop, body=tuple(rest)
    )


def _is_fixed(check: Statement, loop: Loop) -> bool:
    return loop.index not in free_in(check.operands) and check.reads.isdisjoint(loop.writes)


def _is_invariant(part: list[Statement], others: list[Statement], loop: Loop) -> bool:
    made = {s.buffer for s in walk(part) if isinstance(s, Define)}
    written = frozenset[Buffer]().union(*(s.writes for s in part))
    if written != made or not all(b.shape and b.is_temporary for b in made) or can_fault(*part):
        return False
    used = free_in(tuple(s.operands for s in walk(part))).union(*(s.buffers for s in part))
    is_work = any(isinstance(s, Grid) for s in walk(part))
    return is_work and loop.index not in used and all(used.isdisjoint(s.writes) for s in others)
