"""Let temporaries whose lifetimes do not overlap share a buffer."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from vyre.analysis.footprint import footprint, own_element
from vyre.ir.nodes import Kernel
from vyre.ir.types import ArrayType
from vyre.planner.facts import is_safe
from vyre.planner.graph import Graph
from vyre.planner.stages import Item, Repeat, Stage, View


class MemoryPlan(NamedTuple):
    buffers: list[int]  # The size of each, in bytes.
    homes: dict[int, int]  # Each temporary's buffer.
    unshared_bytes: int


def filled_first(items: Sequence[Item], as_run: Callable[[Kernel], Kernel]) -> set[int]:
    """The arrays whose first use certainly writes every element, and reads none.

    `as_run` gives the kernel that runs in place of a stage's own, which a file may have supplied.
    """
    seen: set[int] = set()
    filled: set[int] = set()

    def scan(items: Sequence[Item], is_certain: bool) -> None:
        for item in items:
            if isinstance(item, Repeat):
                seen.add(item.flag.array)
                scan(item.body, False)
                continue
            views = {k: arg for k, arg in enumerate(item.args) if isinstance(arg, View)}
            arrays = {view.array for view in views.values()}
            if is_certain and all(item.grid) and len(arrays) == len(views):
                stage = item._replace(kernel=as_run(item.kernel))
                filled.update({v.array for k, v in views.items() if _fills(stage, k)} - seen)
            seen.update(arrays)

    scan(items, True)
    return filled


def _fills(stage: Stage, position: int) -> bool:
    touches = [t for t in footprint(stage.kernel).touches if t.position == position]
    own = own_element(len(stage.grid))
    if stage.args[position].shape != stage.grid or any(t.reads for t in touches):
        return False
    if not any(t.certain and t.place == own for t in touches):
        return False
    # On a GPU, later steps may run after a fault has stopped this one halfway.
    known = (
        arg.shape if isinstance(param.type, ArrayType) else arg if type(arg) is int else None
        for param, arg in zip(stage.kernel.params, stage.args, strict=True)
    )
    return is_safe(stage.kernel, stage.grid, tuple(known))


def plan_memory(
    graph: Graph, items: Sequence[Item], may_follow: Collection[int] | None = None
) -> MemoryPlan:
    """If `may_follow` is given, only those arrays take over a buffer that another has used."""
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    sizes: dict[int, int] = {}
    clock = 0

    def scan(items: Sequence[Item], depth: int) -> set[int]:
        nonlocal clock
        used = set()
        for item in items:
            began = clock = clock + 1
            views = (
                [item.flag]
                if isinstance(item, Repeat)
                else [a for a in item.args if isinstance(a, View)]
            )
            sizes.update({v.array: v.nbytes for v in views if v.array not in graph.lasting})
            arrays = {view.array for view in views if view.array in sizes}
            if isinstance(item, Repeat):
                # What was made outside a loop lives through all of it.
                inner = scan(item.body, depth + 1)
                arrays |= {
                    a for a in inner if a < len(graph.tensors) and graph.tensors[a].depth <= depth
                }
            for array in arrays:
                first[array], last[array] = min(first.get(array, began), began), clock
            used |= arrays
        return used

    scan(items, 0)
    buffers: list[int] = []
    homes: dict[int, int] = {}
    busy: list[tuple[int, int]] = []
    idle: list[int] = []
    for array in sorted(first, key=lambda array: (first[array], -sizes[array], array)):
        while busy and busy[0][0] < first[array]:
            idle.append(heapq.heappop(busy)[1])
        candidates = idle if may_follow is None or array in may_follow else []
        if not candidates:
            idle.append(len(buffers))
            buffers.append(0)
            candidates = idle[-1:]
        # The smallest that is large enough, or else the largest, which grows.
        need = sizes[array]
        homes[array] = home = min(
            candidates, key=lambda k: (buffers[k] < need, abs(buffers[k] - need), k)
        )
        idle.remove(home)
        buffers[home] = max(buffers[home], need)
        heapq.heappush(busy, (last[array], home))
    return MemoryPlan(buffers, homes, sum(sizes.values()))
