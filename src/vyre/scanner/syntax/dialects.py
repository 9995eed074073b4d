"""The ways to read a pattern. A saved scanner names its own, so no member's meaning may change."""

from __future__ import annotations

from enum import Enum


class Dialect(Enum):
    # All that RE2 takes, with RE2's meaning. Scanners of format 1 were saved in it.
    RE2 = "re2"
    # `vy.Scanner`'s: RE2 and the flag u, less the syntax that other dialects read differently.
    STRICT = "strict"
    # `vyre scan`'s: the flags m and u are on, a stray byte is a character, and what grep or ripgrep
    # adds to the syntax has their meaning.
    GREP = "grep"
