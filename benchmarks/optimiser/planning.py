"""The planner's questions about its graph of steps, answered in Python and on vy.graph."""

from __future__ import annotations

import time
from itertools import chain

import numpy as np
from vyre.api.signatures import Call
from vyre.planner.facts import Facts
from vyre.planner.groups import conflict
from vyre.planner.partition import Partition
from vyre.planner.problem import Problem
from vyre.selfhost.reachability import find_detours

import vyre as vy
from benchmarks.programs.ours import blend, diffuse
from benchmarks.rows import beside, duration
from benchmarks.suite import WrongResult


def adjoint(count):
    """A simulation of about `count` steps, whose backward sweep reads each forward state."""

    @vy.program
    def there_and_back(x):
        states = [x]
        for _ in range(count // 3):
            states.append(vy.empty_like(x))
            diffuse[x.size](*states[-2:])
        gradient = x
        for state in reversed(states[1:]):
            mixed, spread = vy.empty_like(x), vy.empty_like(x)
            blend[x.size](gradient, state, mixed)
            diffuse[x.size](mixed, gradient := spread)
        return gradient

    return there_and_back


def _graph(after):
    tails = np.repeat(list(after), [len(heads) for heads in after.values()])
    heads = np.fromiter(chain.from_iterable(after.values()), np.int32)
    return vy.graph.Graph.from_edges(tails, heads, num_nodes=len(after))


def _levels(before):
    levels = []
    for earlier in before.values():
        levels.append(max([levels[step] + 1 for step in earlier], default=0))
    return levels


def _live(before):
    live = [False] * (len(before) - 1) + [True]
    for step in reversed(before):
        for earlier in before[step] if live[step] else ():
            live[earlier] = True
    return live


def questions(count):
    """Each question by name, with its two ways to be answered."""
    trace, values = adjoint(count)._traced([np.zeros(64, np.float32)], {})
    graph = trace.runner.graph
    partition = Partition(Problem(Facts(graph, Call(graph, values).sizes)), frozenset())
    order, groups, last = partition.order, partition.groups, len(graph.nodes) - 1
    edges = partition.dependent + partition.siblings
    pairs = [(a, b) for a, b in edges if not conflict(groups[a], groups[b], graph.merged)]
    return {
        "cycle checks": (
            lambda: [order.has_detour(*pair) for pair in pairs],
            lambda: find_detours(order._after, pairs),
        ),
        "stage levels": (
            lambda: _levels(order._before),
            lambda: vy.graph.topological_levels(_graph(order._after)).tolist(),
        ),
        "live steps": (
            lambda: _live(order._before),
            lambda: (vy.graph.bfs(_graph(order._before), last) >= 0).tolist(),
        ),
    }


def _timed(call):
    began = time.process_time()
    return call(), time.process_time() - began


def rows(run):
    """It must come first in its process, to see what the first use of each algorithm costs."""
    count = 30 if run.quick else 6000
    for name, (in_python, on_graph) in questions(count).items():
        expected, python = _timed(in_python)
        found, first = _timed(on_graph)
        if found != expected:
            raise WrongResult(f"{name}: vy.graph and Python disagree")
        again = min(_timed(on_graph)[1] for _ in range(3))
        figures = f"{duration(again)}, first {duration(first)}"
        if name == "cycle checks":
            row = beside(f"The planner's {name}, {count:,} steps", again, {"Python": python})
            yield row._replace(ours=figures)
        else:
            yield f"The planner's {name} take {duration(python)} in Python; `vy.graph`: {figures}."
