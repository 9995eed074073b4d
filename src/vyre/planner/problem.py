"""A graph at known sizes, as the search sees it: live steps, their order, and costs."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vyre.analysis.footprint import Index, Touch, is_inside, is_private, own_element
from vyre.ir import ops
from vyre.ir.types import ArrayType
from vyre.planner import groups
from vyre.planner.facts import Facts, Use
from vyre.planner.graph import Launch, Loop, Map, Node, Reduce, Step, array_uses, by_array
from vyre.planner.groups import Group, Usage
from vyre.planner.plan import Reason

_LARGE = 1 << 20
# The most that a step may cost, in operations, and still be repeated by its readers.
_MAX_RECOMPUTED_WORK = 64


class Problem:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.graph = graph = facts.graph
        # The live nodes of the program's body and of each loop's, and each node's depth in loops.
        self.blocks: dict[Loop | None, list[Node]] = {}
        self.depths: dict[Node, int] = {}
        self._keep_live(None, graph.body, set(graph.lasting), 0)
        self.users: defaultdict[int, list[Node]] = defaultdict(list)
        self.writers: defaultdict[int, list[Node]] = defaultdict(list)
        for node in sorted(self.depths, key=graph.numbers.__getitem__):
            for array, writes in self.touched(node).items():
                self.users[array].append(node)
                self.writers[array] += [node] * writes
        self.owners = {node: owner for owner, nodes in self.blocks.items() for node in nodes}
        self._obstacles: dict[Node, Reason | None] = {}
        self._groups: dict[Node, Group] = {}

    def touched(self, node: Node) -> dict[int, bool]:
        """The arrays that `node` itself touches, and whether it writes them."""
        if isinstance(node, Loop):
            return {node.flag: False}
        return by_array((array, touch.writes) for array, touch in self.facts.uses[node])

    def _keep_live(
        self, owner: Loop | None, nodes: Sequence[Node], read: set[int], depth: int
    ) -> None:
        live = []
        for node in reversed(nodes):
            if isinstance(node, Loop):
                # A later iteration may read what an earlier one wrote.
                tensors = self.graph.tensors
                read.update(array for array, _ in array_uses(node) if tensors[array].depth <= depth)
                self._keep_live(node, node.body, read, depth + 1)
            elif not (
                self.is_observable(node)
                or any(w and a in read for a, w in self.touched(node).items())
            ):
                continue
            else:
                read.update(array for array, touch in self.facts.uses[node] if touch.reads)
            live.append(node)
            self.depths[node] = depth
        self.blocks[owner] = live[::-1]

    def is_observable(self, node: Node) -> bool:
        """Whether it may fault or print, and so must keep its place among those that do."""
        return (
            isinstance(node, Loop)
            or self.facts.may_fault(node)
            or self.facts.footprint(node).prints
        )

    def product(self, node: Node) -> int | None:
        """The one array that `node` writes."""
        written = [array for array, writes in self.touched(node).items() if writes]
        return written[0] if len(written) == 1 else None

    def obstacle(self, node: Node) -> Reason | None:
        """Why the readers of what `node` writes cannot compute it themselves, if they cannot."""
        if node not in self._obstacles:
            self._obstacles[node] = self._find_obstacle(node)
        return self._obstacles[node]

    def _find_obstacle(self, node: Node) -> Reason | None:
        facts, numbers, array = self.facts, self.graph.numbers, self.product(node)
        if isinstance(node, Loop | Reduce) or array is None or self.is_observable(node):
            return Reason.OTHER_INVOCATION
        known, grid = facts.footprint(node), facts.grids[node]
        own = [touch for used, touch in facts.uses[node] if used == array]
        if (
            known.work > _MAX_RECOMPUTED_WORK
            or node.kernel.workgroup
            or node.kernel.uses(ops.LOCAL)
            or grid != facts.held[array]
            or not all(t.writes and t.place == own_element(len(grid)) for t in own)
            or not (
                any(t.certain for t in own) or self.graph.tensors[array].depth == self.depths[node]
            )
        ):
            return Reason.OTHER_INVOCATION
        for source in self.touched(node).keys() - {array}:
            if any(numbers[writer] > numbers[node] for writer in self.writers[source]):
                return Reason.OTHER_INVOCATION
        if array in self.graph.lasting:
            return Reason.OUTLIVES
        first, *readers = self.users[array]
        for reader in readers:
            if isinstance(reader, Loop) or self.owners[reader] is not self.owners[node]:
                return Reason.OTHER_CONSUMERS
            if reader.kernel.uses(ops.UNPACK):
                return Reason.OTHER_CONSUMERS
            # A load from one place is known to be uniform, and what replaces it may not be.
            if facts.footprint(reader).needs_uniformity:
                return Reason.BARRIER_OR_ATOMIC
        return None if first is node and self.writers[array] == [node] else Reason.OTHER_CONSUMERS

    def nominal(self, sizes: Sequence[int], cells: int) -> int:
        fixed = all(self.graph.terms[size][0] == "constant" for size in sizes)
        return cells if fixed else max(cells, _LARGE)

    def singletons(self, recomputed: frozenset[int]) -> dict[Node, Group]:
        """A group for each live step that is not recomputed, with those that are folded in."""
        found: dict[Node, Group] = {}
        producers: dict[int, tuple[Group, list[Use]]] = {}
        for node in sorted(self.depths, key=self.graph.numbers.__getitem__):
            if isinstance(node, Loop):
                continue
            touched = (array for array, _ in self.facts.uses[node])
            if self.graph.numbers[node] not in recomputed and producers.keys().isdisjoint(touched):
                found[node] = self._plain(node)
                continue
            group, uses = self._plain(node), list[Use]()
            for array, touch in dict.fromkeys(self.facts.uses[node]):
                if array not in producers:
                    uses.append(Use(array, touch))
                    continue
                source, reads = producers[array]
                uses += [
                    Use(a, t._replace(place=_composed(t.place, touch.place))) for a, t in reads
                ]
                # One access of an unknown kind stands for any number of them.
                copies = 1 if touch.place else self._loads(node, array)
                group = replace(
                    group,
                    size=group.size + copies * source.size,
                    work=group.work
                    + source.work * (1 if touch.place else max(copies, group.work / group.size)),
                    scalars=group.scalars | source.scalars,
                    is_flat=group.is_flat and source.is_flat,
                    depth=max(group.depth, source.depth + 1),
                )
            uses = list(dict.fromkeys(uses))
            if (
                self.graph.numbers[node] in recomputed
                and (product := self.product(node)) is not None
            ):
                producers[product] = group, [use for use in uses if not use.touch.writes]
            else:
                found[node] = replace(group, usage=_usage(uses))
        return found

    def _plain(self, node: Step) -> Group:
        """Its group if nothing is folded in, which most of a search's candidates share."""
        if node not in self._groups:
            usage = _usage(list(dict.fromkeys(self.facts.uses[node])))
            self._groups[node] = replace(self._alone(node), usage=usage)
        return self._groups[node]

    def _loads(self, node: Step, array: int) -> int:
        if not isinstance(node, Launch):
            return 1
        params = {p for p, arg in zip(node.kernel.params, node.args, strict=True) if arg == array}
        return sum(op.code is ops.LOAD and op.args[0] in params for op in node.kernel.body.walk())

    def _alone(self, node: Step) -> Group:
        facts, tensors = self.facts, self.graph.tensors
        known, grid, uses = facts.footprint(node), facts.grids[node], facts.uses[node]
        if isinstance(node, Launch):
            sizes = node.grid
        else:
            sizes = tensors[node.args[0 if isinstance(node, Reduce) else -1]].shape
        pairs = () if isinstance(node, Reduce) else zip(node.kernel.params, node.args, strict=True)
        whole = own_element(len(grid))
        return Group(
            members=(self.graph.numbers[node],),
            grid=grid,
            workgroup=node.kernel.workgroup,
            usage={},
            invocations=self.nominal(sizes, math.prod(grid)),
            size=known.size + 1,
            work=known.work,
            scalars=frozenset(arg for param, arg in pairs if not isinstance(param.type, ArrayType)),
            local_bytes=known.local_bytes,
            is_collective=known.is_collective,
            may_fault=facts.may_fault(node),
            changes_arguments=any(t.writes and tensors[a].argument is not None for a, t in uses),
            reductions=frozenset([node.ordered] if isinstance(node, Reduce) else []),
            is_flat=isinstance(node, Map | Reduce)
            and all(
                not facts.shapes[a] or (t.place == whole and facts.is_dense(a)) for a, t in uses
            ),
        )

    def user_counts(self, singletons: dict[Node, Group]) -> Counter[int]:
        counts = Counter(array for group in singletons.values() for array in group.usage)
        counts.update(node.flag for node in self.depths if isinstance(node, Loop))
        return counts

    def internal(self, group: Group, counts: Counter[int]) -> Iterator[int]:
        """The temporaries that need no memory, because each invocation keeps its own element."""
        depth = self.depths[self.graph.nodes[group.members[0]]]
        for array, usage in group.usage.items():
            if (
                usage.users != counts[array]
                or len(usage.indices) > 1
                or array in self.graph.lasting
            ):
                continue
            (index,) = usage.indices
            carried = usage.reads and self.graph.tensors[array].depth < depth
            if usage.writes and not carried and is_private(index, len(group.grid)):
                if is_inside(index, group.grid, self.facts.held[array]):
                    yield array

    def cost(self, group: Group, counts: Counter[int]) -> float:
        total, internal = group.compute_cost(), set(self.internal(group, counts))
        for array, usage in group.usage.items():
            if array not in internal:
                tensor = self.graph.tensors[array]
                cells = self.nominal(tensor.shape, math.prod(self.facts.held[array]))
                cells = cells if None in usage.indices else min(cells, group.invocations)
                total += cells * tensor.element.size * (usage.reads + usage.writes)
        return total

    def fits(self, group: Group, counts: Counter[int]) -> bool:
        if group.size > groups.MAX_OPERATIONS or group.local_bytes > groups.MAX_LOCAL_BYTES:
            return False
        if group.depth > groups.MAX_RECOMPUTED_DEPTH:
            return False
        held = self.facts.held
        # An array that becomes internal may still leave its sizes behind as arguments.
        passed = (
            a
            for a, usage in group.usage.items()
            if usage.users != counts[a] or a in self.graph.lasting
        )
        return (
            len(group.scalars) + sum(1 + 3 * len(held[a]) for a in passed)
            <= groups.MAX_ARGUMENT_WORDS
        )


def _composed(inner: Index, outer: Index) -> Index:
    """Where a producer reads, when it is asked for its element at `outer`."""
    if inner is None:
        return None
    parts = []
    for axis, offset in inner:
        if axis is not None and outer is None:
            return None
        base = outer[axis] if axis is not None and outer is not None else (None, 0)
        parts.append((base[0], base[1] + offset))
    return tuple(parts)


def _usage(uses: Sequence[Use]) -> dict[int, Usage]:
    touches: defaultdict[int, list[Touch]] = defaultdict(list)
    for array, touch in uses:
        touches[array].append(touch)
    return {
        array: Usage(
            frozenset(touch.place for touch in found),
            any(touch.reads for touch in found),
            any(touch.writes for touch in found),
            any(touch.writes and touch.certain and not touch.atomic for touch in found),
            any(touch.atomic for touch in found),
            1,
        )
        for array, found in touches.items()
    }
