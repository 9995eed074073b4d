"""Where each buffer lives: in a kernel's registers, or in a slot that it shares by lifetime."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from vyre.lower.expressions import Buffer, free_in
from vyre.lower.statements import (
    Block,
    Define,
    Grid,
    Loop,
    Move,
    Statement,
    rehomed,
    walk,
    with_blocks,
)


def host_steps(block: Block) -> list[Statement]:
    """The statements that are outside every kernel, each loop before its body."""
    return [
        step
        for statement in block
        for step in (statement, *(() if type(statement) is Grid else host_steps(statement.inner)))
    ]


def _used_by(step: Statement) -> set[Buffer]:
    if isinstance(step, Grid) or not step.inner:
        return set(step.buffers)
    return {item for item in free_in(step.operands) if isinstance(item, Buffer)}


def users_of(block: Block) -> dict[Buffer, list[Statement]]:
    users: defaultdict[Buffer, list[Statement]] = defaultdict(list)
    for step in host_steps(block):
        for buffer in _used_by(step):
            users[buffer].append(step)
    return users


def private_to(grid: Grid) -> set[Buffer]:
    return {inner.buffer for inner in walk(grid.body) if isinstance(inner, Define)}


def with_own_scalars(grid: Grid) -> Grid:
    """A scalar that two kernels shared would have to live in memory."""
    return rehomed(grid, {scalar: Buffer(scalar.element) for scalar in private_to(grid)})


def define_shared_outside(block: Block) -> Block:
    """A scalar stays defined in its kernel, and so in a register, unless another step uses it."""
    users = users_of(block)

    def is_shared(statement: Statement) -> bool:
        buffer = statement.buffer if isinstance(statement, Define) else None
        return buffer is not None and (len(users[buffer]) > 1 or not buffer.is_temporary)

    def visit(block: Block) -> Block:
        result: list[Statement] = []
        for statement in block:
            if isinstance(statement, Grid):
                result += filter(is_shared, statement.body)
                rest = tuple(inner for inner in statement.body if not is_shared(inner))
                result.append(Grid(statement.axes, statement.shape, rest))
            else:
                result.append(with_blocks(statement, visit))
        return tuple(result)

    return visit(block)


class _Life(NamedTuple):
    first: int
    last: int


def assign_slots(block: Block) -> dict[Buffer, int]:
    """Number the temporaries, so that two with one number are never needed at once."""
    steps, users = host_steps(block), users_of(block)
    times = {step: time for time, step in enumerate(steps)}
    loops = [_Life(times[s], times[s] + len(host_steps(s.body))) for s in steps if type(s) is Loop]
    made = (
        s.buffer if isinstance(s, Define) else s.target
        for s in steps
        if isinstance(s, Define | Move)
    )
    slots: dict[Buffer, int] = {}
    tenants: list[tuple[Buffer, int]] = []  # The latest of each slot, and when it leaves.
    for buffer in dict.fromkeys(buffer for buffer in made if buffer.is_temporary):
        first, last = times[users[buffer][0]], times[users[buffer][-1]]
        # What enters a loop is needed again in its next iteration.
        last = max([last, *(loop.last for loop in loops if first < loop.first <= last)])
        free = [k for k, (_, leaves) in enumerate(tenants) if leaves < first]
        fitting = (k for k in free if tenants[k][0].shape == buffer.shape)
        alike = (k for k in free if bool(tenants[k][0].shape) == bool(buffer.shape))
        slots[buffer] = slot = next(fitting, next(alike, len(tenants)))
        tenants[slot : slot + 1] = [(buffer, last)]
    return slots
