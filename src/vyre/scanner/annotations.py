"""Names for annotations, with which a type checker can compute."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from vyre import Const, i32

HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]

if TYPE_CHECKING:
    Static: TypeAlias = Any
    Int32: TypeAlias = int
else:
    Static, Int32 = Const, i32
