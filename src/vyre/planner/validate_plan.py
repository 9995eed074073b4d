"""Check that a stored plan names real steps, and that building its kernels is bounded work.

Nothing here trusts a plan to be legal; `partition.restore` checks that for each call's sizes.
"""

from __future__ import annotations

from vyre.ir import ops
from vyre.ir.limits import MAX_OPERATIONS, weight
from vyre.ir.nodes import Kernel
from vyre.planner.graph import Graph, Loop, Reduce, array_uses
from vyre.planner.plan import Plan
from vyre.planner.records import entry, need, within

# Counting a kernel once for each step that runs it, and a recomputed step once for each load.
MAX_TOTAL_OPERATIONS = 2_000_000
# More than the search puts in one kernel. Restoring a group takes time that grows as its square.
MAX_GROUP_STEPS = 1200


def validate_plan(graph: Graph, plan: Plan) -> None:
    """`graph` is valid."""
    with within("the plan"):
        _check_choice(graph, plan)
    _check_work(graph, frozenset(plan.choice.recomputed))


def _check_choice(graph: Graph, plan: Plan) -> None:
    groups, recomputed = plan.choice.groups, plan.choice.recomputed
    numbers = [number for group in (*groups, recomputed) for number in group]
    for number in numbers:
        need(not isinstance(entry(graph.nodes, number, "a step"), Loop), "a loop is fused")
    need(len(set(numbers)) == len(numbers), "a step runs twice")
    need(all(groups), "a group is empty")
    need(all(len(group) <= MAX_GROUP_STEPS for group in groups), "a group has too many steps")
    need(all(list(group) == sorted(group) for group in groups), "a group is out of order")
    spent = plan.cost, plan.unfused_cost, plan.candidates, plan.work, plan.measurements
    need(all(0 <= number < 1 << 128 for number in spent), "a cost or a count is out of range")


def _check_work(graph: Graph, recomputed: frozenset[int]) -> None:
    """A short chain of steps that each read a recomputed one twice would be a vast kernel."""
    produced: dict[int, int] = {}  # What it takes to recompute an element of each array.
    shapes: dict[Kernel, tuple[int, list[int]]] = {}
    total = 0
    for number, node in enumerate(graph.nodes):
        if isinstance(node, Loop):
            continue
        if node.kernel not in shapes:
            shapes[node.kernel] = _size_and_loads(node.kernel)
        size, loads = shapes[node.kernel]
        reads = node.args[:1] if isinstance(node, Reduce) else [node.args[k] for k in loads]
        size += sum(produced.get(array, 0) for array in reads)
        need(size <= MAX_OPERATIONS, f"step {number} has over {MAX_OPERATIONS:,} operations")
        if number in recomputed:
            produced |= {array: size for array, writes in array_uses(node) if writes}
        total += size
        need(total <= MAX_TOTAL_OPERATIONS, f"it has over {MAX_TOTAL_OPERATIONS:,} operations")


def _size_and_loads(kernel: Kernel) -> tuple[int, list[int]]:
    """The number of operations, and the position of the parameter that each load reads."""
    positions = {param: position for position, param in enumerate(kernel.params)}
    operations = list(kernel.body.walk())
    loaded = (op.args[0] for op in operations if op.code is ops.LOAD)
    return sum(map(weight, operations)), [positions[a] for a in loaded if a in positions]
