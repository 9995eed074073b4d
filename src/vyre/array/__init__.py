"""The array IR: whole programs as operations on arrays. See docs/array-ir.md."""

from vyre.array.builder import Builder
from vyre.array.interpreter import interpret
from vyre.array.nodes import Const, Op, Program, Region, Type, Value
from vyre.array.printer import to_text
from vyre.array.sizes import Size
from vyre.array.verifier import verify
from vyre.array.views import IndexMap

__all__ = [
    "Builder",
    "Const",
    "IndexMap",
    "Op",
    "Program",
    "Region",
    "Size",
    "Type",
    "Value",
    "interpret",
    "to_text",
    "verify",
]
