"""Python source to IR. `lower.lower_kernel` is the way in.

Vectors, structs, views, small floats and complex numbers are all one class of term, `Composite`, so
that variables, branches, loops and calls flatten them in one way. An element of an array is a view
with no axes left, which is read only when its value is needed, so `particles[j].mass` cannot race
with a write to another field. A generator is rewritten as the loops that it stands for.

A loop's `exit` operations stand directly in its body. What leaves a loop is thus separate from what
it carries, so a counter stays scalar in a divergent loop. An `int` argument that fits 32 bits is
passed as an i32, so that `i * n + k` provably needs no test, and a larger one compiles another
variant.
"""
