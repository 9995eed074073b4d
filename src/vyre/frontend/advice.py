"""What to write in place of a call that a kernel cannot make, such as NumPy's or Numba's."""

from __future__ import annotations

import inspect
from collections.abc import Iterable

import numpy as np

from vyre.frontend.values import Array, Static, Term, View, subscripted

_LOOP = "write a loop: `for k in range(start, stop, step):`."
_LOCAL = "use vy.local(T, n), a zeroed array of the invocation's own."
_RANDOM = "use vy.random_f32(seed, counter), with another counter for each number."
_NORMAL = "use vy.random_normal(seed, counter), which has mean 0 and variance 1."
_DRAWN = "compute it from vy.random_f32(seed, counter), which is uniform in [0, 1)."

# By the name that a function has in Python, NumPy or Numba.
_FIXES = {
    **dict.fromkeys(("range", "enumerate", "reversed", "zip"), _LOOP),
    **dict.fromkeys(("zeros", "empty", "zeros_like", "empty_like"), _LOCAL),
    **dict.fromkeys(("ones", "full"), "use vy.local(T, n), which is zeroed, and fill it."),
    **dict.fromkeys(("random", "rand"), _RANDOM),
    **dict.fromkeys(("randn", "normal", "standard_normal", "gauss"), _NORMAL),
    "prange": "the kernel is the loop's body: take i = vy.global_id(), and launch kernel[n](...).",
    "grid": "use vy.global_id(), or vy.global_id(axis) for each axis.",
    "syncthreads": "use vy.barrier(), with @vy.kernel(workgroup=n).",
    "array": "use a tuple, a vector such as vy.vec3(x, y, z), vy.local(T, n) or vy.shared(T, n).",
}
_SAME_MEANING = ("numpy", "numba", "scipy", "torch", "jax")
_PREFIXES = {"builtins": "", "math": "math.", "numpy": "np.", "numpy.linalg": "np.linalg."}


def instead_of(callee: Term, name: str, callable_ones: Iterable[object]) -> str:
    if not isinstance(callee, Static):
        example = subscripted(callee) if isinstance(callee, Array | View) else None
        return f"index it, as in {example}." if example else "remove the parentheses."
    target = callee.object
    library = str(getattr(target, "__module__", "")).partition(".")[0]
    if hasattr(target, "__wrapped__") and hasattr(target, "inspect"):
        return f"declare {name} with @vy.func; only Python can launch a kernel."
    if inspect.isfunction(getattr(target, "py_func", None)):
        return f"declare {name} with @vy.func."
    if name in _FIXES:
        return _FIXES[name]
    owner = type(getattr(target, "__self__", None)).__module__
    if "random" in f"{owner}.{getattr(target, '__module__', '')}".split("."):
        return _DRAWN  # Some distributions, such as gamma and power, are named like functions.
    if str(getattr(target, "__qualname__", "")).startswith("atomic."):
        name = f"atomic_{name.rstrip('_')}"
    # Another library's function of the same name may be another function.
    is_alike = library in _SAME_MEANING or isinstance(target, np.ufunc)
    for function in callable_ones if is_alike else ():
        if getattr(function, "__name__", "") == name:
            home = getattr(function, "__module__", "numpy")
            return f"use {_PREFIXES.get(home, 'vy.')}{name} instead."
    return "call only your own functions, vyre's, math's, and NumPy's for numbers and vectors."
