"""Python's operators. Between Python's own numbers they have Python's meaning, not NumPy's.

An integer is a size, and is exact: if it could need more than 64 bits, the program checks.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from vyre.array import primitives as p
from vyre.array.faults import Fault
from vyre.array.nodes import Const
from vyre.array.sizes import Atom, Call, Size, size
from vyre.ir.limits import MAX_ELEMENTS
from vyre.ir.types import F64, I64
from vyre.trace.conversions import TOO_LARGE, check, convert, result_type, size_of
from vyre.trace.current import current
from vyre.trace.dispatch import FUNCTIONS
from vyre.trace.library.ufuncs import DIVISION, known
from vyre.trace.values import Array, Traced, call, integer, python_number, traced

_UFUNCS = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide},
    **{"floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "matmul": np.matmul},
    **{"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "invert": np.invert},
    **{"lshift": np.left_shift, "rshift": np.right_shift, "neg": np.negative, "pos": np.positive},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal, "abs": np.absolute},
}
_COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_MAX_TERMS = 12  # A longer polynomial is computed, and not kept as a size.
_BY_ZERO = Fault("division", "division by zero", "test the divisor, or make it a NumPy float.")
_NEGATIVE_SHIFT = Fault("value", "a shift's count is negative", "keep it at 0 or more.")
_NEGATIVE_POWER = Fault("value", "this power of an integer is a float", "make the base a float.")
_COMPLEX_POWER = Fault("value", "this power of a negative number is complex", "use complex().")


def _operate(name: str, *operands: Any) -> Any:
    is_sequence = any(isinstance(x, list | tuple | range) for x in operands)
    is_numpys = any(_is_numpys(x) for x in operands)
    if is_sequence and not (is_numpys and (name != "mul" or any(map(_is_array, operands)))):
        return _in_python(name, *operands)
    if name == "pow" and _is_array(operands[0]) and type(operands[1]) is int and operands[1] == 2:
        return call(np.square, operands[0])
    if is_numpys:
        return call(_UFUNCS[name], *operands)
    kind = result_type(*map(_plain, operands)).kind
    if kind in "fc" or name == "truediv":
        return _on_floats(name, *operands)
    fits = all(isinstance(x, Traced) or I64.min <= x <= I64.max for x in operands)
    if name in (("and", "or", "xor") if kind == "b" else () if fits else _COMPARISONS):
        return python_number(*call(_UFUNCS[name], *operands).parts)
    return _on_integers(name, *map(size_of, operands)) if fits else _in_python(name, *operands)


def _plain(x: Any) -> Any:
    """A number of the same kind. An enum or a huge integer would have no dtype."""
    return 0 if isinstance(x, int) and not isinstance(x, bool) else x


def _is_array(x: Any) -> bool:
    return isinstance(x, Array | np.ndarray)


def _is_numpys(x: Any) -> bool:
    return not x.is_weak if isinstance(x, Traced) else isinstance(x, np.generic | np.ndarray)


def _in_python(name: str, *operands: Any) -> Any:
    plain = (x.specialised() if isinstance(x, Traced) else x for x in operands)
    return getattr(operator, f"__{name}__")(*plain)


def _update(name: str, target: Any, operand: Any) -> Any:
    if isinstance(target, list) and name in ("add", "mul"):
        target[:] = [*target, *operand] if name == "add" else target * operator.index(operand)
        return target
    if not _is_array(target):
        return _operate(name, target, operand)
    return call(_UFUNCS[name], target, operand, out=target)


def _on_floats(name: str, *operands: Any) -> Any:
    dtype = result_type(*map(_plain, operands), 0.0)
    a, b = (convert(x, dtype) for x in (operands[0], operands[-1]))
    if name in ("truediv", "floordiv", "mod"):
        divisor = traced(operands[1]) if isinstance(operands[1], Traced) else b
        if divisor.kind != "i" or not current().facts.assumes_different(size_of(divisor), 0):
            check(b != 0, _BY_ZERO)
    if name == "pow" and dtype.kind == "f":
        base, exponent = known(a), known(b)
        if not (base or (exponent is not None and exponent >= 0)):
            check((a != 0) | ~(b < 0), _BY_ZERO)
        is_whole = traced(operands[1]).kind != "f" or (exponent is not None and exponent % 1 == 0)
        if not (is_whole or (base is not None and base >= 0)):
            check(~((a < 0) & (np.floor(b) < b)), _COMPLEX_POWER)
    return python_number(*call(_UFUNCS[name], *(a, b)[: len(operands)]).parts)


def _on_integers(name: str, a: Size, b: Size | None = None) -> Any:
    recording, facts = current(), current().facts
    if b is None:
        if name == "abs":
            return integer(facts.maximum(a, exact("sub", size(0), a)))
        return integer({"pos": a, "invert": -a - 1}.get(name) or exact("sub", size(0), a))
    if name in ("add", "sub", "mul"):
        return integer(exact(name, a, b))
    if name in ("lt", "le", "eq"):
        return python_number(recording.compare(name, a, b))
    if name in ("gt", "ge"):
        return python_number(recording.compare("lt" if name == "gt" else "le", b, a))
    if name == "ne":
        return python_number(recording.map("not", recording.compare("eq", a, b)))
    if name in ("floordiv", "mod"):
        return integer(_divide(name, a, b))
    if name == "pow":
        return _power(a, b)
    if name in ("lshift", "rshift"):
        recording.require([b], _NEGATIVE_SHIFT)
        if b.constant is not None and b.constant < 63:
            return integer(
                exact("mul", a, size(1 << b.constant))
                if name == "lshift"
                else a // (1 << b.constant)
            )
        shifted = _computed("shl" if name == "lshift" else "shr", a, b)
        if name == "lshift":
            recording.check(recording.compare("eq", _computed("shr", shifted, b), a), TOO_LARGE)
        if facts.assumes(a):
            facts.learn(shifted - a if name == "lshift" else a - shifted, shifted)
        return integer(shifted)
    if name == "matmul":
        raise TypeError("unsupported operand type(s) for @: 'int' and 'int'")
    return integer(_computed(name, *((b, a) if a.constant is not None else (a, b))))


def _computed(function: str, *operands: Size) -> Size:
    return p.size_of(current().map(function, *map(current().scalar, operands)))


def _is_simple(value: Size) -> bool:
    """Calls repeat their operands, so a long chain of them must not be one size."""
    calls = [atom for atom in value.atoms if isinstance(atom, Call)]
    return len(value.terms) <= _MAX_TERMS and all(call.key[1] <= 2 for call in calls)


def _divide(name: str, a: Size, b: Size) -> Size:
    recording = current()
    if not recording.facts.assumes_different(b, 0):
        recording.check(recording.map("not", recording.compare("eq", b, 0)), DIVISION)
    if not recording.facts.proves(b) and _magnitude(a) > I64.max and name == "floordiv":
        ends = recording.compare("eq", a, I64.min), recording.compare("eq", b, -1)
        recording.check(recording.map("not", recording.map("and", *ends)), TOO_LARGE)
    # Simplifying a quotient leaves part of the dividend by itself, and that part must fit too.
    if _is_simple(a) and _is_simple(b) and (a.atom or _magnitude(a) <= I64.max):
        return a // b if name == "floordiv" else a % b
    return _computed(name, a, b)


def _power(base: Size, exponent: Size) -> Any:
    recording, facts = current(), current().facts
    if exponent.constant is not None and 0 <= exponent.constant <= 4:
        result = size(1)
        for _ in range(exponent.constant):
            result = exact("mul", result, base)
        return integer(result)
    if not facts.assumes(exponent) and facts.assumes(-exponent - 1):
        return _on_floats("pow", integer(base), integer(exponent))
    recording.require([exponent], _NEGATIVE_POWER)
    result = _computed("integer_power", base, exponent)
    # A result that has wrapped round is less than half of the true one.
    rough = recording.map(
        "pow", *(recording.cast(recording.scalar(x), F64) for x in (base, exponent))
    )
    found = recording.cast(recording.scalar(result), F64)
    error = recording.map("abs", recording.map("sub", rough, found))
    recording.check(recording.map("lt", error, Const(F64, 2.0**62)), TOO_LARGE)
    if facts.assumes(base - 1):
        facts.learn(result - 1)
    return integer(result)


def exact(name: str, a: Size, b: Size) -> Size:
    """A sum, a difference or a product, which must fit in 64 bits."""
    recording, result = current(), getattr(operator, name)(a, b)
    is_long = not _is_simple(result) or any(len(monomial) > 6 for monomial in result.terms)
    is_small = _magnitude(result) <= I64.max
    if not is_small and not recording.facts.assumes(I64.max - result, result - I64.min):
        x, y = recording.scalar(a), recording.scalar(b)
        wrapped, do = recording.map(name, x, y), recording.map
        if name == "mul":
            fits = do("eq", do("mulhi", x, y), do("shr", wrapped, Const(I64, 63)))
        else:  # It wraps round just when it moves the wrong way.
            falls = do("lt", y, Const(I64, 0)) if name == "add" else do("lt", Const(I64, 0), y)
            fits = do("eq", do("lt", wrapped, x), falls)
        recording.check(fits, TOO_LARGE)
    is_long |= any(abs(factor) > I64.max for factor in result.terms.values())
    return _computed(name, a, b) if is_long else result


def _magnitude(value: Size) -> int:
    """A quick bound on how far from zero a size can be."""
    terms = value.terms.items()
    return sum(abs(factor) * math.prod(map(_extent, monomial)) for monomial, factor in terms)


def _extent(atom: Atom) -> int:
    facts = current().facts
    if isinstance(atom, Call):
        sides = [_magnitude(atom.left), _magnitude(atom.right)]
        return (
            1 if atom.function == "lt" else sides[0] if atom.function == "floordiv" else max(sides)
        )
    if atom in facts.dimensions:
        return MAX_ELEMENTS
    if atom in facts.counts:
        return _magnitude(facts.normal(facts.counts[atom]))
    is_small = facts.assumes(MAX_ELEMENTS - size(atom), size(atom) + MAX_ELEMENTS + 1)
    return MAX_ELEMENTS + 1 if is_small else 2**63


def _register(name: str, function: Callable[..., Any], key: str) -> None:
    if hasattr(operator, key):
        FUNCTIONS[getattr(operator, key)] = partial(function, name)


for _name in _UFUNCS:
    _register(_name, _operate, f"__{_name}__")
    _register(_name, _update, f"__i{_name}__")
