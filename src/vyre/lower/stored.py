"""Keep routines in the disk cache, so that a new process neither loads nor runs the lowering."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from vyre.array.nodes import Program
from vyre.array.printer import exact_text
from vyre.ir.nodes import Kernel
from vyre.ir.printer import to_placed_text
from vyre.lower.budget import Budget
from vyre.lower.target import Target
from vyre.runtime import cache
from vyre.runtime.instructions import Routine
from vyre.runtime.variant import known_texts

# NumPy folds constants, and the library's kernels name the files that they are in.
TOOLS = f"{np.__version__} {sys.version} {__file__!r}"

digests: WeakKeyDictionary[Program | Kernel, str] = WeakKeyDictionary()


def digest(item: Program | Kernel) -> str:
    """Equal for those that are the same in every way, down to their names and source lines."""
    if item not in digests:
        if isinstance(item, Program):
            text = exact_text(item, digest)
        elif known := known_texts.get(item):
            places = dict.fromkeys(op.location for op in item.body.walk())
            text = f"{item.name!r}\n{known}{list(places)}"
        else:
            text = to_placed_text(item, repr)
        digests[item] = hashlib.sha256(text.encode()).hexdigest()
    return digests[item]


def routine(
    program: Program, target: Target, budget: Budget | None, lower: Callable[[], Routine]
) -> Routine:
    """What `lower` gives, which must depend on the other arguments alone."""
    if budget and budget.seconds is not None:  # The plan then depends on the clock too.
        return lower()
    return cache.fetch_object(f"routine {digest(program)} {target} {budget} {TOOLS}", lower)
