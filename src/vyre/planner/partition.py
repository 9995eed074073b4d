"""The steps of a program divided into groups, which can be merged while their order allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from vyre.planner import ordering
from vyre.planner.graph import Loop, Node, array_uses, by_array
from vyre.planner.groups import Group, conflict
from vyre.planner.ordering import Edge, FindDetours, Ordering
from vyre.planner.plan import Choice, Reason
from vyre.planner.problem import Problem


class Partition:
    """Starts with each step alone. A group goes by the number of one member, its leader."""

    def __init__(self, problem: Problem, recomputed: frozenset[int]) -> None:
        self.problem = problem
        self.recomputed = recomputed
        numbers = problem.graph.numbers
        alone = problem.singletons(recomputed)
        self.counts = problem.user_counts(alone)
        self.groups = {numbers[node]: group for node, group in alone.items()}
        self.costs = {
            leader: problem.cost(group, self.counts) for leader, group in self.groups.items()
        }
        self.leaders = {number: number for number in self.groups}
        self.order = Ordering()  # Of leaders and loops.
        # The pairs worth fusing: dependent ones first, then those that share an input or a grid.
        self.dependent: list[Edge] = []
        self.siblings: list[Edge] = []
        for nodes in problem.blocks.values():
            self._order([node for node in nodes if numbers[node] not in recomputed])

    def _order(self, nodes: Sequence[Node]) -> None:
        problem, graph = self.problem, self.problem.graph
        writer: dict[int, int] = {}
        readers: defaultdict[int, list[int]] = defaultdict(list)
        on_grid: dict[object, int] = {}
        observed: list[int] = []  # The last step that may fault,
        changing: list[int] = []  # and the later ones that change arguments.
        for node in nodes:
            number = graph.numbers[node]
            group = self.groups.get(number)
            uses = ((a, u.writes) for a, u in group.usage.items()) if group else array_uses(node)
            earlier, alike = [], []
            for array, writes in by_array(uses).items():
                earlier += [writer[array]] if array in writer else []
                if writes:
                    earlier += readers.pop(array, [])
                    writer[array] = number
                else:
                    alike += readers[array][-2:]
                    readers[array].append(number)
            if group:
                alike += [on_grid.get((group.grid, group.workgroup), number)]
                on_grid[group.grid, group.workgroup] = number
                self.dependent += [(a, number) for a in dict.fromkeys(earlier) if a in self.groups]
                others = (a for a in dict.fromkeys(alike) if a != number and a not in earlier)
                self.siblings += [(a, number) for a in others if a in self.groups]
            if problem.is_observable(node):
                earlier += observed + changing
                observed, changing = [number], []
            elif group and group.changes_arguments:
                earlier += observed
                changing.append(number)
            self.order.add(number, earlier)

    def _pair(self, edge: Edge) -> Edge:
        a, b = self.leaders[edge[0]], self.leaders[edge[1]]
        return (b, a) if self.order.places[b] < self.order.places[a] else (a, b)

    def is_joined(self, edge: Edge) -> bool:
        return self.leaders[edge[0]] == self.leaders[edge[1]]

    def foresee(self, find: FindDetours | None) -> int:
        """Prepare for a trial of every pair. Returns how many cycle checks went to `find`."""
        if find is None:
            return 0
        edges = self.dependent + self.siblings
        pairs = dict.fromkeys(self._pair(edge) for edge in edges if not self.is_joined(edge))
        if self.order.span(pairs) < ordering.BATCH_VISITS:
            return 0
        merged, groups = self.problem.graph.merged, self.groups
        legal = [(a, b) for a, b in pairs if not conflict(groups[a], groups[b], merged)]
        return self.order.foresee(legal, find)

    def trial(self, edge: Edge, restoring: bool = False) -> tuple[Group, float] | Reason:
        """The merger of the groups at the ends of `edge` and its cost, or why there is none."""
        problem, (a, b) = self.problem, self._pair(edge)
        first, second = self.groups[a], self.groups[b]
        if reason := conflict(first, second, problem.graph.merged):
            return reason
        if self.order.has_detour(a, b):
            return Reason.CYCLE
        merged = first.then(second)
        if not restoring and not problem.fits(merged, self.counts):
            return Reason.DEVICE_LIMIT
        cost = problem.cost(merged, self.counts)
        return (
            Reason.NOT_PROFITABLE
            if not restoring and cost >= self.costs[a] + self.costs[b]
            else (merged, cost)
        )

    def merge(self, edge: Edge, merged: Group, cost: float) -> None:
        a, b = self._pair(edge)
        keep, drop = (
            (a, b) if len(self.groups[a].members) >= len(self.groups[b].members) else (b, a)
        )
        self.leaders.update(dict.fromkeys(self.groups.pop(drop).members, keep))
        self.groups[keep], self.costs[keep] = merged, cost
        del self.costs[drop]
        self.order.merge(a, b, keep)

    def sequence(self, owner: Loop | None) -> list[int]:
        """The leaders and loops of a block, in an order in which they can run."""
        numbers, places = self.problem.graph.numbers, self.order.places
        present = (numbers[node] for node in self.problem.blocks[owner])
        return sorted(filter(places.__contains__, present), key=places.__getitem__)

    @property
    def cost(self) -> int:
        return round(sum(sorted(self.costs.values())))

    @property
    def choice(self) -> Choice:
        groups = sorted(tuple(sorted(group.members)) for group in self.groups.values())
        return Choice(tuple(groups), tuple(sorted(self.recomputed)))


def restore(problem: Problem, choice: Choice) -> Partition | None:
    """The partition that `choice` describes, if it is legal for the problem's sizes."""
    nodes = problem.graph.nodes
    live = [nodes[n] in problem.depths for n in choice.recomputed]
    if not all(live) or any(problem.obstacle(nodes[n]) for n in choice.recomputed):
        return None
    partition = Partition(problem, frozenset(choice.recomputed))
    if sorted(partition.groups) != sorted(n for group in choice.groups for n in group):
        return None
    for first, *rest in choice.groups:
        for number in rest:
            if problem.owners[nodes[first]] is not problem.owners[nodes[number]]:
                return None
            # A part of a group may need more arguments than the whole.
            merger = partition.trial((first, number), restoring=True)
            if isinstance(merger, Reason):
                return None
            partition.merge((first, number), *merger)
    grown = (group for group in partition.groups.values() if len(group.members) > 1 or group.depth)
    return partition if all(problem.fits(group, partition.counts) for group in grown) else None
