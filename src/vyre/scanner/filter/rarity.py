"""Guesses at how rare bytes are, and at what the filter's steps cost. No result depends on them.

Rarity is in bits: each halves the number of places at which to expect something. Costs are
nanoseconds on one core.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from vyre.scanner.annotations import HostArray

# To look at one place that a gram sieve has marked, and one that the planes have.
CANDIDATE_COST, PLANE_CANDIDATE_COST = 50.0, 100.0
# For each byte of text: to compute a class's plane, to test a probe, and to read an atom's marks.
PLANE_COST, PROBE_COST, MARKS_COST = 0.06, 0.008, 0.04

# Neighbouring bytes are far from independent, so each tells less than its frequency suggests.
_INDEPENDENCE = 0.82
_LETTERS = b"etaoinsrhldcumfpgwybvkxjqz"  # By falling frequency in English.


def _frequencies() -> HostArray:
    """Roughly the largest share that each byte has of prose, source code, logs or binaries."""
    shares = np.full(256, 0.002)
    shares[0x80:0xC0] = 0.015  # In UTF-8, the letters of a script share a few first bytes.
    shares[[0xCE, 0xCF, 0xD0, 0xD1, 0xD7, 0xD8, 0xD9, 0xE0, 0xE3]] = 0.2
    shares[[0xC3, *range(0xE4, 0xEE)]] = 0.04
    shares[list(_LETTERS)] = falling = 0.08 * 0.89 ** np.arange(26)
    shares[list(_LETTERS.upper())] = 0.001 + falling / 12
    shares[list(b"123456789.,_-/:\"'()=\t\r")] = 0.012
    shares[list(b"0\n\xff")] = 0.025
    shares[list(b" \0")] = 0.16
    return shares


_FREQUENCIES = _frequencies()


@lru_cache(maxsize=4096)
def as_flags(members: int) -> HostArray:
    """A set of bytes, as 256 bools."""
    packed = np.frombuffer(members.to_bytes(32, "little"), np.uint8)
    return np.unpackbits(packed, bitorder="little").view(bool)


@lru_cache(maxsize=4096)
def of_class(members: int) -> float:
    share = _FREQUENCIES[as_flags(members)].sum()
    most = 1 if members >> ord(" ") & 1 else 0.75  # Long rows of bytes with no space are rare.
    return float(-_INDEPENDENCE * np.log2(np.clip(share, 1e-4, most)))


def of_bytes(sample: HostArray, fold: int) -> HostArray:
    """The rarity of each byte, in text that resembles a `sample` of the patterns.

    Bytes that differ only in the bits of `fold` count as one.
    """
    seen = np.bincount(sample[:: len(sample) // 65_536 + 1], minlength=256)
    folded = np.arange(256) | fold
    shares = np.maximum(
        np.bincount(folded, _FREQUENCIES), np.bincount(folded, seen / (seen.sum() + 32))
    )
    rarities: HostArray = -_INDEPENDENCE * np.log2(np.minimum(shares[folded], 1))
    return rarities.astype(np.float32)


def of_low_halves(rarities: HostArray) -> HostArray:
    """The same for a test of only a byte's low four bits, which the commonest such byte passes."""
    return np.tile(rarities.reshape(16, 16).min(0), 16)
