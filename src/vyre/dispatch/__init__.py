"""From a call of a kernel, a program or an artifact to the code that was compiled for it."""

from vyre.dispatch.arguments import Arguments
from vyre.dispatch.cache import Cache
from vyre.dispatch.parameters import Parameters

__all__ = ["Arguments", "Cache", "Parameters"]
