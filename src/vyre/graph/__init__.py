"""Graphs in compressed rows, and algorithms on them that are written as kernels."""

from vyre.graph.components import connected_components
from vyre.graph.fixpoint import dataflow
from vyre.graph.graph import Graph
from vyre.graph.hops import bfs
from vyre.graph.ranking import pagerank
from vyre.graph.reading import read
from vyre.graph.shortest_paths import sssp
from vyre.graph.successors import advance
from vyre.graph.topological import topological_levels

__all__ = [
    "Graph",
    "advance",
    "bfs",
    "connected_components",
    "dataflow",
    "pagerank",
    "read",
    "sssp",
    "topological_levels",
]
