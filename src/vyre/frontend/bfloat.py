"""`vy.bf16`: the type of ml_dtypes, or without that package one that only kernels can use."""

from typing import Any

from vyre.frontend.layouts import BF16
from vyre.ir.small_floats import dtype_of

try:
    bf16: Any = dtype_of("bf16").type
except ImportError:
    bf16 = BF16
