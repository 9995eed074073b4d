"""E-graphs whose rebuilding, matching, analyses and extraction are written as kernels."""

from vyre.egraph.analysis import Analysis
from vyre.egraph.constants import Constants
from vyre.egraph.egraph import EGraph
from vyre.egraph.rules import Rule

__all__ = ["Analysis", "Constants", "EGraph", "Rule"]
