"""From the array IR to kernels and a routine that launches them. See docs/internals/lowering.md.

Start at pipeline.py. stored.py keeps a routine by the exact text of the program, the `Target` and
the `Budget`. So lowering may depend on nothing else, and all that a routine holds must pickle.

A user's kernel that may fault is fused only where it still runs for every element, before anything
else can fault or write an input. Any kernel can take a window in place of an array: an expression
for the element at any indices. That is how it takes a view without a copy, and how a stencil
recomputes its producer. A dense array with rows of two to four elements is passed with one axis, so
that the kernel knows its strides and need not gather.

A loop becomes:

- a grid, if its iterations touch different elements, cannot fault and make no arrays;
- one serial kernel, if it has only scalars, arrays of at most 64 elements, and reductions whose
  length changes from step to step, or on a CPU if its arrays turn out to be tiny;
- its one grid with the loop inside, if each invocation touches only its own elements;
- on a CPU, for stencils on more than 8 MiB, bands of 2 MiB that each take six steps while cached;
- otherwise a loop of launches in the routine.

Arrays that a loop replaces or swaps exchange their memory instead of being copied, except in a
`while` on a GPU, which can run by itself only if nothing moves. A fault that a kernel finds shows
its second number only from 0 to 2**31 - 1.
"""

from typing import TYPE_CHECKING

from vyre.lazy import exports

if TYPE_CHECKING:
    from vyre.lower.compiled import Compiled
    from vyre.lower.refusals import Unsuited
else:
    _, __getattr__ = exports(
        __name__,
        {
            "lower.compiled": "Compiled",
            "lower.refusals": "Unsuited",
        },
    )

__all__ = ["Compiled", "Unsuited"]
