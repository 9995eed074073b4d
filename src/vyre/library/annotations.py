"""`vy.Const` and `vy.i32`, under names that a type checker can compute with."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

from vyre.frontend.annotations import Const, i32

if TYPE_CHECKING:
    Static: TypeAlias = Any
    Int32: TypeAlias = int
else:
    Static, Int32 = Const, i32
