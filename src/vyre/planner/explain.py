"""A plan in words, and as plain data."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from vyre.errors import printable
from vyre.planner.graph import Loop
from vyre.planner.memory import plan_memory
from vyre.planner.partition import Partition
from vyre.planner.pictures import as_dot, as_mermaid
from vyre.planner.plan import Plan
from vyre.planner.stages import Item, recipe_of


def _stages(partition: Partition, owner: Loop | None) -> Iterator[dict[str, Any]]:
    graph = partition.problem.graph
    for number in partition.sequence(owner):
        if isinstance(node := graph.nodes[number], Loop):
            flag, body = graph.tensors[node.flag].name, list(_stages(partition, node))
            yield {"loop": graph.title(node), "flag": flag, "stages": body}
            continue
        group = partition.groups[number]
        recipe = recipe_of(partition, group)
        gone = sorted(recipe.internal | {array for array, _ in recipe.producers})
        yield {
            "grid": group.grid,
            "steps": [graph.title(step) for step in recipe.members],
            "recomputes": [graph.title(step) for _, step in recipe.producers],
            "never_stores": [graph.tensors[array].name for array in gone],
        }


def as_record(plan: Plan, partition: Partition, items: Sequence[Item]) -> dict[str, Any]:
    graph = partition.problem.graph
    memory = plan_memory(graph, items)
    return {
        "name": graph.name,
        "steps": sum(not isinstance(node, Loop) for node in graph.nodes),
        "launches": plan.launches,
        "stages": list(_stages(partition, None)),
        "rejected": [
            {"first": r.first, "second": r.second, "reason": r.reason.value} for r in plan.rejected
        ],
        "memory": {
            "temporaries": len(memory.homes),
            "unshared_bytes": memory.unshared_bytes,
            "buffers": len(memory.buffers),
            "bytes": sum(memory.buffers),
        },
        "cost": plan.cost,
        "unfused_cost": plan.unfused_cost,
        "search": {
            "candidates": plan.candidates,
            "work": plan.work,
            "measurements": plan.measurements,
            "stop_reason": plan.stop_reason.value,
            "checks_on_graph": plan.checks_on_graph,
        },
    }


def _stage_lines(stages: Sequence[dict[str, Any]], indent: str) -> Iterator[str]:
    for stage in stages:
        if "loop" in stage:
            yield f"{indent}{stage['loop']}, while {stage['flag']}[0]:"
            yield from _stage_lines(stage["stages"], indent + "  ")
            continue
        yield f"{indent}over {stage['grid']}: {' + '.join(stage['steps'])}"
        if stage["recomputes"]:
            yield f"{indent}  recomputes {', '.join(stage['recomputes'])}"
        if stage["never_stores"]:
            yield f"{indent}  never stores {', '.join(stage['never_stores'])}"


def as_text(plan: Plan, partition: Partition, items: Sequence[Item]) -> str:
    record = as_record(plan, partition, items)
    memory = record["memory"]
    lines = [
        f"{record['name']}: {record['steps']} steps fused into {plan.launches} launches",
        "Stages, at the sizes that it was compiled for:",
        *_stage_lines(record["stages"], "  "),
        "Refused fusions:" if plan.rejected else "No fusion was refused.",
        *(f"  {rejection}" for rejection in plan.rejected),
        f"Memory: {memory['temporaries']} temporaries of {memory['unshared_bytes']:,} bytes "
        f"share {memory['buffers']} buffers of {memory['bytes']:,} bytes",
        f"Cost: {plan.cost:,}, from {plan.unfused_cost:,} unfused",
        f"Search: {plan.candidates} candidates, {plan.work} work, "
        f"{plan.measurements} measurements; stopped: {plan.stop_reason}",
        f"On vy.graph: {plan.checks_on_graph:,} cycle checks",
    ]
    return "\n".join(map(printable, lines))


FORMATS: dict[str, Callable[[Plan, Partition, Sequence[Item]], str]] = {
    "text": as_text,
    "mermaid": as_mermaid,
    "dot": as_dot,
}
