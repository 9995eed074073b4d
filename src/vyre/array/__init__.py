"""The array IR: whole programs as operations on arrays. See docs/internals/lowering.md.

A scalar is an array with no axes, and a complex array is two real ones. An array of f16 is one of
f32 whose elements `round_f16` has rounded. As an input or a result it is one of u16, with
`unpack_f16` and `pack_f16` between the two. bf16 has the same three functions.

Two shapes agree only if they are written alike. Where they are equal for another reason, a `view`
gives one the other's shape. Operands that must have one shape may also be scalars, and any other
broadcasting is a `view`.

Every loop's index counts up from zero. A `while` goes on as long as its first carried value is
true, and may have a limit too, which is how a `for` with a `break` is written. The shape of a
result may mention an earlier result of the same operation, so a loop can carry an array whose
length changes, beside that length.

A symbol in the inputs' shapes is defined by the first axis that has it as its length. No input that
is written may share memory with another. Only `check`, `launch` and `ordered_reduce` can fault.
Every other primitive takes for granted that its indices are in range, so it must stay after the
checks that come before it. After a fault, a written input holds its latest version, as it would in
NumPy.

The interpreter gives the bits that every device must give, except in functions of the math library,
where it uses NumPy's.
"""

from typing import TYPE_CHECKING

from vyre.lazy import exports

if TYPE_CHECKING:
    from vyre.array.builder import Builder
    from vyre.array.interpreter import interpret
    from vyre.array.nodes import Const, Op, Program, Region, Type, Value
    from vyre.array.printer import to_text
    from vyre.array.sizes import Size
    from vyre.array.verifier import verify
    from vyre.array.views import IndexMap
else:
    _, __getattr__ = exports(
        __name__,
        {
            "array.builder": "Builder",
            "array.interpreter": "interpret",
            "array.nodes": "Const Op Program Region Type Value",
            "array.printer": "to_text",
            "array.sizes": "Size",
            "array.verifier": "verify",
            "array.views": "IndexMap",
        },
    )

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
