"""Read edge lists, Matrix Market and DIMACS files.

What a file states is honoured, and what has one reading is accepted. Anything else is an error that
names the line, and the option that settles it.
"""

from vyre.graph.reading.formats import read

__all__ = ["read"]
