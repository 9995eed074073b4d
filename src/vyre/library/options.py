"""Check a library's options. Unlike arguments.py, this needs none of the compiler."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.errors import ArgumentError, Code, brief


def flag(name: str, value: Any) -> bool:
    """An option that must be True or False, so that the string "no" cannot mean yes."""
    if not isinstance(value, bool | np.bool_):
        message = f"{name} cannot be {brief(value)}"
        raise ArgumentError(Code.ARGUMENT_TYPE, message, "use True or False.")
    return bool(value)
