"""The math library: written once, in the kernel language, so every device gives the same bits.

A new function is a `@func` in the module of its family, with its name in `_MODULES` here and in
frontend/numeric.py. `python tools/fit_math.py` derives every coefficient and rewrites constants.py.
"""

from __future__ import annotations

from importlib import import_module

from vyre.frontend.source import Helper

# A module is imported and parsed only when a kernel calls one of its functions.
_MODULES = {
    "angles": "acos asin atan atan2 degrees radians",
    "complex_functions": """
        complex_cos complex_cosh complex_divide complex_exp complex_log complex_power complex_sin
        complex_sinh complex_sqrt complex_tan complex_tanh
    """,
    "division": "floor_divide floor_mod fmod remainder",
    "error_function": "erf erfc",
    "exponential": "exp exp2 expm1",
    "floats": "chain copysign frexp isclose isfinite isinf isnan ldexp modf nextafter ulp",
    "formats": "pack_bf16 pack_f16 round_bf16 round_f16 unpack_bf16 unpack_f16",
    "gamma_function": "gamma lgamma",
    "hyperbolic": "acosh asinh atanh cosh sinh tanh",
    "integers": "integer_power",
    "logarithm": "log log10 log1p log2 log_base",
    "philox": "random_f32 random_f64 random_normal random_u32",
    "power": "cbrt hypot pow",
    "trigonometric": "cos sin tan",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}


def find(name: str) -> Helper:
    helper: Helper = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return helper
