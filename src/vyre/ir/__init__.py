"""The intermediate representation, which other front ends can build. See docs/internals/ir.md."""

from vyre.ir.builder import Builder
from vyre.ir.nodes import Const, Function, Kernel, Region, Value
from vyre.ir.parser import parse
from vyre.ir.printer import to_text
from vyre.ir.types import BOOL, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, ArrayType
from vyre.ir.verifier import verify

__all__ = [
    "BOOL",
    "F32",
    "F64",
    "I8",
    "I16",
    "I32",
    "I64",
    "U8",
    "U16",
    "U32",
    "U64",
    "ArrayType",
    "Builder",
    "Const",
    "Function",
    "Kernel",
    "Region",
    "Value",
    "parse",
    "to_text",
    "verify",
]
