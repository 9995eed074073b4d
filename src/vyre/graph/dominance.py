"""Dominator trees, by Lengauer and Tarjan's algorithm with path compression.

It rests on a depth-first search, so one lane runs it, in O(m log n) time whatever the graph. All
but `numbers` are indexed by a vertex's number in that search, and hold such numbers.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from vyre import In, InOut, Out, empty, func, global_id, i32, kernel, program
from vyre.errors import Code
from vyre.graph.checking import vertices
from vyre.graph.graph import Graph, place_of
from vyre.library import Int32, as_numbers, enters_devices
from vyre.toolkit import Rows

NONE = -1


class Tree(NamedTuple):
    numbers: InOut[i32]
    vertices: InOut[i32]
    parents: InOut[i32]
    reached: InOut[i32]  # Its one element is their number.


@kernel
def number(out: Rows, root: In[i32], tree: Tree, cursors: InOut[i32]) -> None:
    own, count, vertex = i32(0), i32(1), root[0]
    tree.numbers[vertex], tree.vertices[0], tree.parents[0] = 0, vertex, NONE
    cursors[0] = out.offsets[vertex]
    while own != NONE:
        position = cursors[own]
        if position == out.offsets[tree.vertices[own] + 1]:
            own = tree.parents[own]
            continue
        cursors[own], vertex = position + 1, out.targets[position]
        if tree.numbers[vertex] == NONE:
            tree.numbers[vertex], tree.vertices[count], tree.parents[count] = count, vertex, own
            cursors[count] = out.offsets[vertex]
            own, count = count, count + 1
    tree.reached[0] = count


class Forest(NamedTuple):
    """The part of the tree that has been passed, which is all from some number on."""

    ancestors: InOut[i32]
    best: InOut[i32]  # The vertex with the least semidominator on the way to its ancestor.
    semis: InOut[i32]
    buckets: InOut[i32]  # The first of a list, which goes on in `dominators`.
    dominators: InOut[i32]


@func
def least_above(forest: Any, own: Int32, passed: Int32) -> Any:
    """The `best` of the whole way to a root. Halving the path keeps later ways short."""
    ancestors, best, semis, _, _ = forest
    found = best[own]
    while own >= passed:
        above = ancestors[own]
        if above >= passed:
            if semis[best[above]] < semis[best[own]]:
                best[own] = best[above]
            ancestors[own] = above = ancestors[above]
        if semis[best[own]] < semis[found]:
            found = best[own]
        own = above
    return found


@kernel
def dominate(into: Rows, tree: Tree, forest: Forest) -> None:
    ancestors, best, semis, buckets, dominators = forest
    for own in range(tree.reached[0]):
        ancestors[own], best[own], semis[own], buckets[own] = tree.parents[own], own, own, NONE
    for own in range(tree.reached[0] - 1, 0, -1):
        semi = parent = tree.parents[own]
        for position in range(*into.span(tree.vertices[own])):
            if (other := tree.numbers[into.targets[position]]) != NONE:
                semi = min(semi, semis[least_above(forest, other, own + 1)])
        semis[own], dominators[own], buckets[semi] = semi, buckets[semi], own
        waiting, buckets[parent] = buckets[parent], NONE
        while waiting != NONE:
            later, least = dominators[waiting], least_above(forest, waiting, own)
            dominators[waiting] = least if semis[least] < semis[waiting] else parent
            waiting = later
    dominators[0] = 0
    for own in range(1, tree.reached[0]):
        if dominators[own] != semis[own]:
            dominators[own] = dominators[dominators[own]]


@kernel
def rename(tree: Tree, dominators: In[i32], result: Out[i32]) -> None:
    own = tree.numbers[global_id()]
    result[global_id()] = NONE if own == NONE else tree.vertices[dominators[own]]


@program
def find(out: Rows, into: Rows, root: Any, result: Any) -> None:
    count = out.num_nodes
    tree = Tree._make(empty(size, i32) for size in (count, count, count, 1))
    forest = Forest._make(empty(count, i32) for _ in Forest._fields)
    tree.numbers[:] = NONE
    number[1](out, root, tree, empty(count, i32))
    dominate[1](into, tree, forest)
    rename[count](tree, forest.dominators, result)


@enters_devices
def dominators(g: Graph, root: Any) -> Any:
    """For each vertex, the last one before it that is on every path to it from `root`.

    The root is its own, and a vertex that it does not reach has -1.
    """
    root = as_numbers("root", root, Code.BAD_VERTEX, ranks=(0,))
    place = place_of(g, root)
    root, result = vertices(place, "root", root, g.num_nodes), place.empty(g.num_nodes, i32)
    with place.device:
        find(g._rows(place).rows(), g._rows(place, backward=True).rows(), root, result)
    return place.result(result)
