"""Sets of small integers, packed into u32 words: k is bit k % 32 of word k // 32."""

from __future__ import annotations

from typing import Any

import numpy as np

from vyre import In, Out, empty, global_id, i64, kernel, program, u32
from vyre.errors import Code
from vyre.library import as_long_as, need, size_of
from vyre.ops.arguments import checked_early, flat, refuse, vector
from vyre.ops.packing import WORD, pack_runs

__all__ = ["count", "difference", "intersection", "pack", "union", "unpack"]


def _words(value: Any, name: str) -> Any:
    words = vector(value, name)
    if words.dtype != u32:
        message = f"{name} must hold u32 words, not {words.dtype.name}"
        refuse(Code.ARGUMENT_TYPE, message, "make it with vy.ops.bitset.pack(mask).")
    return words


@program
def pack(mask: Any) -> Any:
    """The set of the flat indices at which `mask` is not zero. Spare bits are clear."""
    return pack_runs(flat(mask, "mask"))[0]


@kernel
def _unpack(words: In[u32], mask: Out[bool]) -> None:
    k = global_id()
    mask[k] = bool((words[k // WORD] >> (k % WORD)) & 1)


@checked_early
def _unpacked(words: Any, size: Any) -> Any:
    words, mask = _words(words, "words"), empty(size, bool)
    need(size <= words.size * WORD, "size is more than the set has bits", "pass the mask's size.")
    _unpack[size](words, mask)
    return mask


def unpack(words: Any, size: Any) -> Any:
    """The first `size` bits, as bools."""
    return _unpacked(words, size_of(size, "size"))


def _pair(a: Any, b: Any) -> tuple[Any, Any]:
    a, b = _words(a, "a"), _words(b, "b")
    return a, as_long_as(a, b, "the sets differ in length", "pack them from masks of one size.")


@checked_early
def union(a: Any, b: Any) -> Any:
    """The members of either set."""
    return np.bitwise_or(*_pair(a, b))


@checked_early
def intersection(a: Any, b: Any) -> Any:
    """The members of both sets."""
    return np.bitwise_and(*_pair(a, b))


@checked_early
def difference(a: Any, b: Any) -> Any:
    """The members of `a` that are not in `b`."""
    a, b = _pair(a, b)
    return a & ~b


@program
def count(words: Any) -> Any:
    """The number of members, as an i64."""
    return np.bitwise_count(_words(words, "words")).sum(dtype=i64)
