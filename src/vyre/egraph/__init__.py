"""E-graphs whose rebuilding, matching and extraction are written as kernels."""

from vyre.egraph.egraph import EGraph
from vyre.egraph.rules import Rule

__all__ = ["EGraph", "Rule"]
