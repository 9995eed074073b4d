"""Give generated code only the definitions that it names."""

from __future__ import annotations

import re
from collections.abc import Mapping


def needed_by(code: str, definitions: Mapping[str, str]) -> list[str]:
    """In an order that compiles, if each of `definitions` uses only those before it."""
    needed: list[str] = []
    words = set(re.findall(r"\w+", code))
    for name, text in reversed(list(definitions.items())):
        if name in words:
            needed.insert(0, text.lstrip())
            words.update(re.findall(r"\w+", text))
    return needed
