"""The functions that `map` applies to each element.

Each is an operation of the kernel IR, or a function of the kernels' math library, under the same
name. All are total, and their operands have one type, apart from the condition of `select`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre.immutable import entity
from vyre.ir import evaluate, ops, small_floats
from vyre.ir.types import BOOL, F32, U16, ScalarType


@entity
class Function:
    """`kinds` has NumPy's letters for the types that it takes.

    `code` is None for `copy`, and for the math library, which may round unlike `meaning`.
    """

    name: str
    arity: int
    kinds: str
    meaning: Callable[..., Any]
    code: ops.OpCode | None = None
    result: ScalarType | None = None  # If not the operands' type.

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


def _named(name: str) -> Function:
    return FUNCTIONS[name]


FUNCTIONS = {"copy": Function("copy", 1, "biuf", np.copy)}


def _operations(names: str, arity: int, kinds: str, result: ScalarType | None = None) -> None:
    for name in names.split():
        code = ops.OPCODES[name]
        assert code.meaning is not None
        FUNCTIONS[name] = Function(name, arity, kinds, code.meaning, code, result)


def _math(arity: int, kinds: str = "f", **meanings: Callable[..., Any]) -> None:
    FUNCTIONS.update((name, Function(name, arity, kinds, f)) for name, f in meanings.items())


def _from_python(function: Callable[[float], float]) -> Callable[..., Any]:
    return lambda x: np.vectorize(function, otypes=[x.dtype])(x)


def _multiply_high(a: Any, b: Any) -> Any:
    high = evaluate.multiply_high(np.atleast_1d(a), np.atleast_1d(b))
    return high.reshape(np.broadcast(a, b).shape)


def _fused_multiply_add(*args: Any) -> Any:
    a, b, c = np.broadcast_arrays(*args)
    return evaluate.fused_multiply_add(a.ravel(), b.ravel(), c.ravel()).reshape(a.shape)


def _log_base(x: Any, base: Any) -> Any:
    return (np.log(x, dtype=np.float64) / np.log(base, dtype=np.float64)).astype(x.dtype)


def _integer_power(base: Any, exponent: Any) -> Any:
    return np.power(base, np.maximum(exponent, 0))


def _chain(derivative: Any, factor: Any) -> Any:
    """A product in which -0.0 stands for no derivative at all; see autodiff/terms.py."""
    return np.where((derivative == 0) & np.signbit(derivative), derivative, derivative * factor + 0)


_operations("add sub mul", 2, "iuf")
_operations("neg abs", 1, "iuf")
_operations("min max", 2, "biuf")
_operations("div", 2, "f")
FUNCTIONS["fma"] = Function("fma", 3, "f", _fused_multiply_add, ops.FMA)
_operations("sqrt floor ceil trunc round", 1, "f")
_operations("floordiv mod shl shr", 2, "iu")
FUNCTIONS["mulhi"] = Function("mulhi", 2, "iu", _multiply_high, ops.MULHI)
_operations("popcount", 1, "iu")
_operations("and or xor", 2, "biu")
_operations("not", 1, "biu")
_operations("eq ne lt le", 2, "biuf", BOOL)
_operations("select", 3, "biuf")
_math(1, exp=np.exp, exp2=np.exp2, expm1=np.expm1, cbrt=np.cbrt)
_math(1, log=np.log, log2=np.log2, log10=np.log10, log1p=np.log1p)
_math(1, sin=np.sin, cos=np.cos, tan=np.tan, asin=np.arcsin, acos=np.arccos, atan=np.arctan)
_math(1, sinh=np.sinh, cosh=np.cosh, tanh=np.tanh)
_math(1, asinh=np.arcsinh, acosh=np.arccosh, atanh=np.arctanh)
_math(1, erf=_from_python(math.erf), erfc=_from_python(math.erfc))
_math(2, atan2=np.arctan2, hypot=np.hypot, pow=np.power, log_base=_log_base)
_math(2, copysign=np.copysign, nextafter=np.nextafter, chain=_chain)
_math(2, floor_divide=np.floor_divide, floor_mod=np.remainder, fmod=np.fmod)
_math(2, "iu", integer_power=_integer_power)  # A negative exponent counts as zero.

for _small in small_floats.NAMES:
    for _name, _kinds, _meaning, _result in (
        (f"round_{_small}", "f", small_floats.rounded, None),
        (f"pack_{_small}", "f", small_floats.pack, U16),
        (f"unpack_{_small}", "u", small_floats.unpack, F32),
    ):
        FUNCTIONS[_name] = Function(_name, 1, _kinds, partial(_meaning, _small), None, _result)

# What `reduce`, `scan` and `scatter` can combine elements with.
COMBINERS = frozenset(FUNCTIONS[name] for name in ("add", "mul", "min", "max", "and", "or", "xor"))


def neutral(function: Function, element: ScalarType) -> float:
    """The value that a reduction starts from."""
    if function.name in ("min", "max"):
        if element.is_float:
            return math.inf if function.name == "min" else -math.inf
        return element.max if function.name == "min" else element.min
    return {"mul": 1, "and": -1}.get(function.name, 0)
