"""Search for the cheapest plan, within a budget.

The unfused plan comes first and the greedy one next. From the best so far, the search then tries
recomputing a producer, and undoing a fusion that may have stood in the way of a better one.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from vyre.planner.graph import Node
from vyre.planner.ordering import Edge, FindDetours
from vyre.planner.partition import Partition
from vyre.planner.plan import Budget, Choice, Plan, Reason, Rejection, Stop
from vyre.planner.problem import Problem

_VISITS_PER_WORK = 64
# Refusals that an earlier fusion can cause.
_CIRCUMSTANTIAL = (
    Reason.CYCLE,
    Reason.DEVICE_LIMIT,
    Reason.FAULT_ORDER,
    Reason.OTHER_INVOCATION,
    Reason.NOT_PROFITABLE,
)


class _Move(NamedTuple):
    """The steps to recompute, and the pairs to keep apart while the rest are fused greedily."""

    recomputed: frozenset[int] = frozenset()
    apart: frozenset[Edge] = frozenset()


class _Candidate(NamedTuple):
    cost: int
    choice: Choice
    move: _Move
    partition: Partition
    fused: list[Edge]


class _Search:
    def __init__(self, problem: Problem, budget: Budget, find_detours: FindDetours | None) -> None:
        self.find_detours = find_detours
        self.batched = 0
        self.problem = problem
        self.budget = budget
        self.deadline = None if budget.seconds is None else time.monotonic() + budget.seconds
        self.work = 0
        self.stop: Stop | None = None
        self.tried: set[_Move] = set()
        unfused = Partition(problem, frozenset())
        self.unfused = _Candidate(unfused.cost, unfused.choice, _Move(), unfused, [])
        self.found = {self.unfused.choice: self.unfused}

    def spend(self, work: int) -> bool:
        if self.deadline is not None and time.monotonic() >= self.deadline:
            self.stop = Stop.SECONDS
        elif self.work + work > self.budget.work:
            self.stop = Stop.WORK
        else:
            self.work += work
        return self.stop is None

    def ranked(self) -> list[_Candidate]:
        return sorted(self.found.values(), key=lambda c: (c.cost, len(c.choice.groups), c.choice))

    def attempt(self, move: _Move) -> _Candidate | None:
        if move in self.tried or self.stop:
            return None
        if len(self.found) >= self.budget.candidates:
            self.stop = Stop.CANDIDATES
        if self.stop or not self.spend(len(self.problem.depths)):
            return None
        self.tried.add(move)
        partition, fused = Partition(self.problem, move.recomputed), list[Edge]()
        alone = self.unfused.partition.groups
        grown = (group for n, group in partition.groups.items() if group.size != alone[n].size)
        if not all(self.problem.fits(group, partition.counts) for group in grown):
            return None
        pending = partition.dependent + partition.siblings
        while pending:
            count, refused = len(fused), []
            for edge in pending:
                if (
                    partition.is_joined(edge)
                    or _separates(partition, edge, move.apart)
                    or not self.spend(1)
                ):
                    continue
                visits, merger = partition.order.visits, partition.trial(edge)
                self.spend((partition.order.visits - visits) // _VISITS_PER_WORK)
                if not isinstance(merger, Reason):
                    partition.merge(edge, *merger)
                    fused.append(edge)
                elif merger is Reason.CYCLE:  # What lay between may have been fused since.
                    refused.append(edge)
            pending = refused if len(fused) > count else []
        candidate = _Candidate(partition.cost, partition.choice, move, partition, fused)
        self.found.setdefault(candidate.choice, candidate)
        return candidate

    def run(self) -> None:
        best = self.attempt(_Move())
        while best and not self.stop:
            trials = filter(None, map(self.attempt, self.moves(best)))
            best = next((trial for trial in trials if trial.cost < best.cost), None)

    def moves(self, best: _Candidate) -> Iterator[_Move]:
        problem, partition, (recomputed, apart) = self.problem, best.partition, best.move
        nodes = problem.graph.nodes
        internal = {
            a
            for group in partition.groups.values()
            for a in problem.internal(group, partition.counts)
        }
        stored = [
            nodes[number]
            for number in sorted(partition.leaders)
            if problem.product(nodes[number]) not in internal
            and not problem.obstacle(nodes[number])
        ]
        options = [self.with_sources(node, internal) for node in stored]
        # A value that has no axes is computed once, so repeating it rarely pays.
        arrays = [
            o
            for o, node in zip(options, stored, strict=True)
            if problem.facts.shapes[problem.product(node) or 0]
        ]
        for added in [frozenset().union(*arrays), *options]:
            yield _Move(recomputed | added, apart)
        for number in sorted(recomputed):
            yield _Move(recomputed - {number}, apart)
        if not self.stop:
            self.batched += partition.foresee(self.find_detours)
        blocked = {
            partition.leaders[end]
            for edge in partition.dependent + partition.siblings
            if not partition.is_joined(edge)
            and self.spend(1)
            and partition.trial(edge) in _CIRCUMSTANTIAL
            for end in edge
        }
        for edge in reversed(best.fused):
            if partition.leaders[edge[0]] in blocked:
                yield _Move(recomputed, apart | {edge})

    def with_sources(self, node: Node, internal: set[int]) -> frozenset[int]:
        """`node`, and the steps whose results would otherwise have to be stored in its place."""
        problem, found = self.problem, {node: None}
        pending = [node]
        for current in pending:
            for array in problem.touched(current).keys() & internal:
                for source in problem.writers[array]:
                    if source not in found and not problem.obstacle(source):
                        found[source] = None
                        pending.append(source)
        return frozenset(problem.graph.numbers[source] for source in found)


def _separates(partition: Partition, edge: Edge, apart: frozenset[Edge]) -> bool:
    leaders = partition.leaders
    ends = {leaders[edge[0]], leaders[edge[1]]}
    return any({leaders.get(a), leaders.get(b)} == ends for a, b in apart)


def _rejections(problem: Problem, partition: Partition, finished: bool) -> Iterator[Rejection]:
    graph, seen = problem.graph, set()
    for edge in partition.dependent + partition.siblings:
        first, second = (graph.nodes[end] for end in edge)
        pair = frozenset(partition.leaders[end] for end in edge)
        if len(pair) == 1 or pair in seen:
            continue
        seen.add(pair)
        reason = partition.trial(edge)
        if not isinstance(reason, Reason):
            reason = Reason.NOT_PROFITABLE if finished else Reason.BUDGET
        elif reason in (Reason.OTHER_INVOCATION, Reason.DIFFERENT_GRID):
            # Recomputing would have got round these, so say what prevented that.
            obstacle = problem.obstacle(first)
            if problem.product(first) in problem.touched(second) and obstacle in (
                Reason.OUTLIVES,
                Reason.OTHER_CONSUMERS,
            ):
                reason = obstacle
        yield Rejection(graph.title(first), graph.title(second), reason)


def find_plan(
    problem: Problem,
    budget: Budget | None,
    timer: Callable[[Partition], float] | None = None,
    find_detours: FindDetours | None = None,
) -> tuple[Plan, Partition]:
    """With no budget, nothing is fused. `timer` runs a candidate, and returns its time.

    `find_detours` takes large batches of cycle checks, and changes no decision.
    """
    search = _Search(problem, budget or Budget(), find_detours)
    if budget:
        search.run()
    best, *_ = finalists = search.ranked()
    finalists = finalists[: budget.measurements] if budget and timer else []
    if timer and finalists:
        best = min(finalists, key=lambda candidate: timer(candidate.partition))
    stop = search.stop or (Stop.EXHAUSTED if budget else Stop.FUSION_OFF)
    batched = search.batched + best.partition.foresee(find_detours if budget else None)
    rejected = tuple(_rejections(problem, best.partition, stop is Stop.EXHAUSTED)) if budget else ()
    spent = len(search.found), search.work, len(finalists)
    costs = best.cost, search.unfused.cost
    return Plan(best.choice, rejected, *costs, *spent, stop, batched), best.partition
