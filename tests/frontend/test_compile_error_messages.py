import re

import numpy as np
import pytest
from kernel_text import refusal

import vyre as vy
from vyre import In, Out, f32, i32, u32

ABOVE = """
import numpy as np
from typing import NamedTuple

class Point(NamedTuple):
    x: f32
    y: f32

class Settings:
    @property
    def broken(self):
        raise RuntimeError("no")

settings, LIST, TABLE, THREE, ONES = Settings(), [1], np.zeros(3), (1, 2, 3), (1,) * 33

unnamed = lambda a: a

@vy.func
def scale(a: f32, by: In[f32]) -> i32:
    return a

@vy.func
def forever(a):
    return forever(a)

@vy.func
def sometimes(a):
    if a:
        return 1

@vy.func
def first(p: Point):
    return p.x

@vy.func
def scratch(size: Const[int]):
    return vy.local(f32, size)

@vy.kernel
def other(x: In[f32]):
    pass
"""

# The code, the statements (with ¶ for a new line), and a part of the printed error.
MISTAKES = r"""
0103 | v = [0] * 3 | use a tuple, or vy.local(T, n)
0103 | v = {k for k in THREE} | a comprehension is not supported
0103 | v = (k for k in THREE) | a generator outside sum, min, max, any and all
0103 | v = lambda: 1 | define a @vy.func
0103 | def f(): pass | a nested def
0103 | class C: pass | class is not supported
0103 | raise ValueError | use assert
0103 | try: pass¶except: pass | try is not supported
0103 | with x: pass | with is not supported
0103 | yield 1 | yield is not supported
0103 | del i | del is not supported
0103 | import os | import it outside
0103 | global LIST | pass an InOut array
0103 | v = x @ x | write it as a loop
0103 | v = abs(**settings) | ** in a call
0103 | settings.a = 1 | cannot assign to this
0103 | out[i]: f32 = 1 | annotate only variables
0103 | for k in range(3): pass¶else: pass | else after a loop
0103 | for k in THREE: break | a loop over a tuple cannot break
0103 | for k in range(2): text = f"{k}" | an f-string outside print
0104 | total = 1¶v = totl | did you mean total?
0104 | v = sqrt(x[i]) | did you mean math.sqrt?
0104 | v = math.sqr(x[i]) | did you mean sqrt?
0104 | v = vy.globalid() | did you mean global_id?
0104 | v = x.shap[0] | did you mean shape?
0104 | v = x.sum() | use one of dtype, ndim, shape, size
0104 | v = f32.max | the type f32 has no attribute max
0104 | v = x[i].astype(i32) | f32 has no attribute astype
0104 | v = Point(1, 2).z | a Point has no attribute z
0105 | v += 1 | v is not assigned yet
0105 | if n: v = 1¶out[i] = v | v may not be assigned
0105 | for k in range(n): v = 1¶out[i] = v | v may not be assigned
0106 | v: "f32" = 1 | remove the quotes
0107 | v = unnamed(1) | a kernel cannot call a lambda
0107 | v = sum(x, 0, 1) | sum takes nothing but the items and a start
0107 | v = np.sqrt(x[i], out) | call it as sqrt(x)
0107 | other(x) | only Python can launch a kernel
0107 | v = np.zeros(3) | use vy.local(T, n)
0107 | v = np.random.rand() | use vy.random_f32(seed, counter)
0107 | v = np.random.randn() | use vy.random_normal(seed, counter)
0107 | v = np.random.gamma(2.0) | compute it from vy.random_f32
0107 | v = np.ones(2) | fill it
0107 | v = np.median(x) | call only your own functions
0107 | v = m(i) | index it, as in m[i, j]
0107 | v = x.shape() | remove the parentheses
0107 | vy.barrier | barrier is named but not called
0107 | for v in reversed(x): pass | write a loop
0107 | for k in range(): pass | range takes one to three arguments
0107 | for k in range(0, 3, 0): pass | step is zero
0107 | v = scale(1) | call it as scale(a, by)
0107 | v = Point(1) | call it as Point(x, y)
0107 | v = math.sqrt(1, 2) | call it as sqrt(x)
0107 | v = max(n, 1, key=abs) | unexpected keyword argument 'key'
0107 | v = min(1) | min needs two numbers
0107 | v = float() | converts exactly one number
0107 | v = round(x[i], 2) | can differ from Python's
0107 | v = ord(n) | one constant character
0107 | v = math.dist((1, 2), THREE) | two tuples of one length
0107 | v = vy.local(f32, 0) | must be positive
0107 | v = vy.local(f32, ONES) | more than 32 axes
0107 | print(f"{x[i]:d}") | cannot print with the format 'd'
0107 | print(f"{n:c}") | cannot print with the format 'c'
0107 | print(f"{n:99999999999}") | must be below 1000
0108 | v = forever(1) | forever calls itself
0109 | v = vy.local(f32, len(x)) | known at compile time
0109 | v = vy.global_id(n) | known at compile time
0109 | v = scratch(n) | the parameter size of scratch must be known
0109 | v = x[::n] | step must be an integer that is known
0109 | print(f"{n:{n}}") | a format must be plain text
0111 | v = LIST[0] | cannot capture a list
0111 | v = TABLE[0] | cannot capture an ndarray
0111 | v = settings.broken | reading broken raised RuntimeError: no
0201 | out[i] = m | index it, as in m[i, j]
0201 | if x: pass | expected a number, not an array
0201 | v = vy.global_id + 1 | call it, with parentheses
0201 | v = b[i] == "a" | write ord('a')
0201 | out[i] = 1j | use z.real, z.imag or abs(z)
0201 | out[...] = 0 | not an ellipsis
0201 | v = x[i / 2] | divide with // instead of /
0201 | v = n[0] | expected an array, not i32
0201 | THREE[0] = 1 | a tuple does not change
0201 | v = x[i] & 1 | needs integers, not f32
0201 | v = x[i] << 1 | needs integers, not f32
0201 | v = ~(n > 0) | write `not x`
0201 | v = n ** -1 | negative power
0201 | v = n is i | use == or !=
0201 | v = n in x | `in` needs a tuple
0201 | for v in n: pass | for k in range(n)
0201 | for v in range(x[i]): pass | must be an integer, not f32
0201 | v, w = THREE | cannot unpack a tuple of 3 into 2 targets
0201 | v, w = vy.global_id() | cannot unpack an integer
0201 | return 1 | write results to an Out array
0201 | v = scale(x, x) | the parameter a of scale is f32, not an array
0201 | v = scale(1, 2) | the parameter by of scale is an array, not an integer
0201 | v = scale(1, m) | an array of f32, not of i32
0201 | v = first((1, 2)) | the parameter p of first is a Point, not a tuple of 2
0201 | v = scratch(3) | cannot return an array that it makes
0201 | v = vy.local(3, f32) | expected a scalar type
0201 | v = vy.bitcast(f64, n) | cannot bitcast i32 to f64
0201 | v = vy.unpack(u32, x, 0) | from a u8 array
0201 | vy.atomic_or(vy.local(f32, 1), 0, 1) | use an array of integers
0202 | v = 2 ** 10 ** 10 | more than 4096 bits
0202 | v = min(10**400, 1.0) | does not fit f64
0202 | v = 1e300¶out[i] = x[i] + v | as in f64(1e+300)
0202 | v = x[10**30] | does not fit u64
0204 | out[i] = n | f32(n)
0204 | v = scale(1, x) | cannot store f32 in the result
0205 | v = sometimes(n) | an integer on one path and None on another
0205 | v = (x if n else out)[0] | cannot depend on a run-time value
0205 | t = ()¶for k in range(n): t = t + (k,) | a tuple of 0 on one path
0206 | out[:] = 0 | assign each element in a loop
0206 | v = x[::0] | step is zero
0206 | vy.prefetch(m, i) | as in m[i, j]
0206 | v = x[i, i] | x has 1 axis, not 2
0206 | v = x.shape[1] | out of range for a tuple of 1
0206 | v = vy.global_id(3) | a grid has no axis 3
0207 | x[i] = 1 | cannot write to x, which is declared In
0207 | out[i] += 1 | declare it as InOut[f32]
0207 | vy.atomic_add(out, 0, 1) | cannot read out
0207 | v = scale(1, out) | cannot read out
0209 | vy.barrier() | workgroup=256
0209 | v = vy.shared(f32, 4) | needs a workgroup
0209 | v = vy.subgroup_sum(n) | a multiple of 32
"""


@pytest.mark.parametrize("row", MISTAKES.strip().splitlines())
def test_a_mistake_gets_its_code_a_caret_and_advice(row):
    code, body, part = row.split(" | ")
    error = refusal(body.replace("¶", "\n"), ABOVE)
    text = str(error)
    assert (error.code, part in text) == (f"VY{code}", True), text
    assert re.fullmatch(r"<source \w+>:\d+: .+ \[VY\d+\]\n    .+\n +\^+\n(.+\n)*Fix: .+", text)
    assert not re.search(r"vyre\.[a-z]+\.|Scalar|Static|Literal|\bctx\b|\$|0x[0-9a-f]{8}", text)


def printed(kernel, *args):
    """The error, with this file's name and its lines counted from the kernel's decorator."""
    with pytest.raises(vy.CompileError) as caught, vy.device("reference"):
        kernel[1](*args)
    first = kernel.__wrapped__.__code__.co_firstlineno
    place = re.escape(__file__) + r":(\d+)"
    return re.sub(place, lambda found: f"here:{int(found[1]) - first}", str(caught.value))


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        ("numba.prange(n)", "the kernel is the loop's body"),
        ("cuda.grid(1)", "use vy.global_id()"),
        ("cuda.syncthreads()", "use vy.barrier()"),
        ("cuda.shared.array(4, f32)", "vy.shared(T, n)"),
        ("cuda.atomic.add(out, 0, 1)", "use vy.atomic_add instead"),
        ("jitted(n)", "declare jitted with @vy.func"),
    ],
)
def test_a_call_from_numba_is_told_its_counterpart(call, advice):
    above = "import numba\nfrom numba import cuda\n@numba.njit\ndef jitted(a): return a\n"
    assert advice in str(refusal(f"v = {call}", above))


def test_the_caret_spans_the_operation():
    @vy.kernel
    def blur(counts: In[u32], offset: i32):
        i = vy.global_id()
        total = offset + counts[i]
        print(total)

    assert printed(blur, u32([1]), 1) == (
        "here:3: cannot add i32 and u32 [VY0203]\n"
        "    total = offset + counts[i]\n"
        "            ^^^^^^^^^^^^^^^^^^\n"
        "Fix: convert one side, as in i64(counts[i]), or u32(offset) if its value fits."
    )


def test_the_caret_counts_characters_and_not_bytes():
    @vy.kernel
    def main(größe: f32):
        print("é", größe + grösse)  # noqa: F821

    assert printed(main, 1) == (
        "here:2: grösse is not defined [VY0104]\n"
        '    print("é", größe + grösse)  # noqa: F821\n'
        "                       ^^^^^^\n"
        "Fix: did you mean größe?"
    )


def test_an_error_in_a_helper_names_the_call():
    @vy.func
    def put(y, value):
        y[0] = value

    @vy.kernel
    def main(y: Out[i32]):
        put(y, f32(1))

    assert printed(main, i32([0])) == (
        "here:-2: cannot store f32 in the i32 array y without losing information [VY0204]\n"
        "    y[0] = value\n"
        "    ^^^^^^^^^^^^\n"
        "In put, called at here:2\n"
        "Fix: use a type that holds it, or accept the loss with i32(value)."
    )


def test_a_divergent_barrier_names_the_branch():
    @vy.kernel(workgroup=1)
    def main(n: i32):
        if vy.local_id() < n:
            vy.barrier()

    assert printed(main, 1) == (
        "here:3: only part of a workgroup may reach this vy.barrier [VY0208]\n"
        "    vy.barrier()\n"
        "    ^^^^^^^^^^^^\n"
        "Invocations can part at the branch at here:2\n"
        "Fix: move it out of the branch or loop, "
        "and before any return that only some invocations take."
    )


def test_a_parameter_needs_a_type():
    @vy.kernel
    def main(n: i32, x: np.ndarray):
        pass

    assert printed(main, 1, f32([1])) == (
        "here:1: the parameter x needs one of vyre's types [VY0106]\n"
        "    def main(n: i32, x: np.ndarray):\n"
        "                     ^^^^^^^^^^^^^\n"
        "Fix: write, for example, x: f32, x: In[f32] or x: Out[f32]."
    )


def test_a_missing_import_is_named():
    @vy.kernel
    def main(y: Out[f32]):
        y[0] = math.pi  # noqa: F821

    assert printed(main, f32([1])).endswith("Fix: add `import math`.")


@pytest.mark.parametrize("function", [lambda x: x, print, 3, "text", vy.In])
@pytest.mark.parametrize("decorator", [vy.kernel, vy.func])
def test_only_a_def_can_be_decorated(decorator, function):
    with pytest.raises(vy.CompileError, match="is not a function made with def"):
        decorator(function)


def test_intrinsics_cannot_be_called_from_python_nor_helpers_from_a_program():
    @vy.func
    def helper():
        pass

    for function in (vy.program(lambda: helper()), vy.global_id, vy.barrier):
        with pytest.raises(vy.CompileError, match="only inside a kernel"):
            function()
