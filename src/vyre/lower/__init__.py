"""From the array IR to kernels and a routine that launches them. See docs/lowering.md."""

from vyre.lower.compiled import Compiled
from vyre.lower.refusals import Unsuited

__all__ = ["Compiled", "Unsuited"]
