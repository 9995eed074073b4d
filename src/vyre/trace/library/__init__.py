"""NumPy's functions and Python's, in terms of the primitives. Each module adds to the table.

They are written as NumPy code on stand-ins, so they can call each other by NumPy's names.
"""

from vyre.trace.library import (
    arithmetic,
    builtins,
    complex_numbers,
    creation,
    decompositions,
    fourier,
    indexing,
    joining,
    linalg,
    numerical,
    products,
    reductions,
    searching,
    shapes,
    statistics,
    ufunc_methods,
    ufuncs,
)

__all__ = [
    "arithmetic",
    "builtins",
    "complex_numbers",
    "creation",
    "decompositions",
    "fourier",
    "indexing",
    "joining",
    "linalg",
    "numerical",
    "products",
    "reductions",
    "searching",
    "shapes",
    "statistics",
    "ufunc_methods",
    "ufuncs",
]
