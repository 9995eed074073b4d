"""Group a lowered program's kernels into the stages that a user is shown.

A stage is a launch together with those that only finish its work, such as a reduction's passes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from vyre.array.nodes import Op
from vyre.array.sizes import Shape
from vyre.lower.expressions import Buffer
from vyre.lower.fusion import Fusion, is_free
from vyre.lower.grids import has_subgroups
from vyre.lower.statements import Block, Branch, Grid, Launch, Loop


@dataclass(eq=False)
class Stage:
    grid: Shape
    # The operations that it runs, each with whether it puts the result in memory.
    steps: dict[Op, bool] = field(default_factory=dict)


@dataclass(eq=False)
class Control:
    """A loop has one part, and a branch two."""

    statement: Loop | Branch
    parts: Sequence[Sequence[Item]]


Item: TypeAlias = Stage | Control


def all_stages(items: Sequence[Item]) -> Iterator[Stage]:
    for item in items:
        if isinstance(item, Stage):
            yield item
        else:
            yield from (stage for part in item.parts for stage in all_stages(part))


def _shape_of(step: Grid | Launch) -> Shape:
    if isinstance(step, Launch):
        return step.grid
    return step.shape[:-1] if has_subgroups(step) else step.shape


def _are_alike(*arms: Block) -> bool:
    """Whether they are forms of the same operations, for different sizes."""
    first, second = ({op for step in arm for op in step.origins} for arm in arms)
    return first == second and not any(map(is_free, first))


def find_stages(block: Block, fusion: Fusion) -> list[Item]:
    begun: dict[Op, Stage] = {}
    partials: dict[Buffer, Stage] = {}

    def visit(block: Block) -> Iterator[Item]:
        for step in block:
            if isinstance(step, Branch) and step.is_ours:
                yield from visit(step.otherwise or step.then)
            elif isinstance(step, Loop | Branch):
                arms = (step.body,) if isinstance(step, Loop) else (step.then, step.otherwise)
                parts = [list(visit(arm)) for arm in arms]
                if isinstance(step, Branch) and _are_alike(*arms):
                    yield from (item for part in parts for item in part)
                elif any(parts):
                    yield Control(step, parts)
            elif isinstance(step, Grid | Launch) and (origins := step.origins):
                feeders = [stage for buffer, stage in partials.items() if buffer in step.reads]
                if all(op in begun for op in origins):
                    feeders.append(begun[origins[0]])
                stage = feeders[-1] if feeders else None
                if stage is None:
                    yield (stage := Stage(_shape_of(step)))
                add(stage, origins)
                partials.update({b: stage for b in step.writes if b.name == "partials"})

    def add(stage: Stage, origins: list[Op]) -> None:
        found = [op for op in origins if op not in begun]
        for op in found:
            inlined = (arg.op for arg in op.args if arg not in fusion.stored)
            fresh = (each for each in dict.fromkeys(inlined) if each and each not in found)
            found += [each for each in fresh if each not in begun and each not in fusion.dead]
        for op in found:
            if op in origins or not is_free(op):
                stage.steps[op] = op in origins
        begun.update({op: stage for op in origins if op not in begun and not is_free(op)})

    return list(visit(block))
