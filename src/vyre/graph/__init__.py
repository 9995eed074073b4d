"""Graphs in compressed rows, and algorithms on them that are written as kernels."""

from vyre.graph.centrality import betweenness
from vyre.graph.communities import label_propagation
from vyre.graph.components import connected_components
from vyre.graph.cores import core_numbers
from vyre.graph.dominance import dominators
from vyre.graph.fixpoint import dataflow
from vyre.graph.graph import Graph
from vyre.graph.hops import bfs
from vyre.graph.ranking import pagerank
from vyre.graph.reading import read
from vyre.graph.shortest_paths import sssp
from vyre.graph.strong_components import strongly_connected_components
from vyre.graph.successors import advance
from vyre.graph.topological import topological_levels
from vyre.graph.triangle_counts import clustering, triangles

__all__ = [
    "Graph",
    "advance",
    "betweenness",
    "bfs",
    "clustering",
    "connected_components",
    "core_numbers",
    "dataflow",
    "dominators",
    "label_propagation",
    "pagerank",
    "read",
    "sssp",
    "strongly_connected_components",
    "topological_levels",
    "triangles",
]
