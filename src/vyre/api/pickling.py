"""Send a program to another process, as Dask does with the function given to `map_blocks`.

As for a plain function, one that can be imported goes by name. Any other goes by value, with the
text of the kernels that it uses, which takes cloudpickle.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from vyre.frontend.source import Source


def reduced(program: Callable[..., Any], source: Source) -> str | tuple[Any, ...]:
    if name := source.importable_name(program):
        return name
    try:
        import cloudpickle
    except ImportError:
        message = f"{source.name} cannot be imported by name; install cloudpickle, or vy.compile it"
        raise pickle.PicklingError(message) from None
    return _restored, (type(program), cloudpickle.dumps(source))


@lru_cache(maxsize=32)
def _restored(kind: Callable[..., Any], source: bytes) -> Any:
    """Each of Dask's tasks brings a copy. They share one program, and so one trace."""
    restored = pickle.loads(source)
    return kind(restored.function, restored)
