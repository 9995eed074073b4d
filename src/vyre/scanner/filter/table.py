"""The one array of integers that holds a set of sieves. Its parts name each other by address.

It begins with the number of gram sieves and of plane sieves, and then the address of each.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre.scanner.annotations import HostArray

GRAM_SIEVES, PLANE_SIEVES, FIRST_SIEVE = range(3)


class Table:
    def __init__(self, sieves: int) -> None:
        self.header = np.zeros(FIRST_SIEVE + sieves, np.int32)
        self._parts, self.end = [self.header], len(self.header)

    def add(self, words: Any) -> int:
        """Returns their address. Unsigned ones keep their bits."""
        words = np.asarray(words).ravel()
        self._parts.append(words if words.itemsize == 4 else words.astype(np.int32))
        self.end += len(words)
        return self.end - len(words)

    def joined(self) -> HostArray:
        return np.concatenate([part.view(np.int32) for part in self._parts])
