"""A program's faults as the text of a kernel's check, which every device knows how to report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from vyre.errors import Error, Location

if TYPE_CHECKING:
    from vyre.array.faults import Fault

_MARK = "vyre.fault:"


def as_text(fault: Fault, count: int, is_flipped: bool = False) -> str:
    """`count` values go as an index and a length. If `is_flipped`, the index is the complement."""
    return _MARK + json.dumps([fault.kind, fault.message, fault.fix, count, is_flipped])


def from_text(attr: Any, place: Location | None, values: Sequence[Any]) -> Error | None:
    """None if the attribute is that of a kernel's own check."""
    text = attr[0] if isinstance(attr, tuple | list) else attr
    if not (isinstance(text, str) and text.startswith(_MARK)):
        return None
    from vyre.array.faults import Fault  # A process that only runs kernels never needs it.

    with suppress(ValueError, TypeError, LookupError, AttributeError):  # A user's text, after all.
        kind, message, fix, count, is_flipped = json.loads(text.removeprefix(_MARK))
        shown = [int(value) for value in values[:count]]
        if is_flipped:
            shown[0] = ~shown[0]
        return Fault(kind, message, fix).error(shown, place)
    return None
