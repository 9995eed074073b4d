"""Count a graph's vertices at each distance from one, with a breadth-first search of our own."""

import argparse
from typing import NamedTuple

import numpy as np

import vyre as vy


class Search(NamedTuple):
    levels: vy.Out[vy.i32]

    def visit(self, edge):
        return True  # Any edge will do. This one could test edge.weight or edge.kind.

    def enter(self, vertex, step):
        self.levels[vertex] = step


@vy.program
def bfs(g, source):
    levels = np.full(g.num_nodes, -1, np.int32)
    vy.toolkit.traverse(g, source, Search(levels), once=True, reverse=g.reversed())
    return levels


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the graph; the search starts from its first label")
    try:
        levels = bfs(vy.graph.read(parser.parse_args().file), 0)
    except vy.Error as error:
        parser.exit(2, f"{error}\n")
    for level, count in enumerate(np.bincount(levels[levels >= 0])):
        print(level, count)
